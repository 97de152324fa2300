//! What `status` says about a refused sync: what is wrong, and the commands that get past it.

use crate::config::Diagnostic;
use crate::model::{Key, Kind, Permission, State, SyncOutcome};
use crate::ops::{Authority, RefusedChange, SyncFailure};
use crate::plan::edit::stop_command;
use crate::plan::walk::Objection;
use crate::tree::SourceId;

/// `status` shows only so many problems, and the advice after these must be among them.
const MOST_OBJECTIONS: usize = 50;

pub fn how_to_accept(source: &SourceId, commit: Option<&str>, deletes_much: bool) -> Diagnostic {
    let (source, flag) = (source.arguments(commit), if deletes_much { " --allow-mass-delete" } else { "" });
    Diagnostic::new(format!("revert it, or to accept it on your own authority, run `hookwright apply {source}{flag}`"))
}

fn refused_whole(source: &SourceId, head: &str, problem: String) -> SyncFailure {
    let command = format!("to apply the head, run `hookwright apply {}`", source.arguments(Some(head)));
    SyncFailure::new(SyncOutcome::Refused, Some(head), vec![Diagnostic::new(problem), Diagnostic::new(command)])
}

pub fn no_known_signer(source: &SourceId, head: &str) -> SyncFailure {
    let problem = "no commit has been applied yet, so no signer is known; apply one once by hand, or serve with \
                   --trust-root COMMIT, or with --as SUBJECT to rely on branch protection";
    refused_whole(source, head, problem.into())
}

pub fn rewritten_history(source: &SourceId, base: &str, head: &str) -> SyncFailure {
    let problem = format!(
        "the head {head} does not descend from the last applied commit {base}, so history was rewritten or another \
         branch was applied; merge that commit back in, or have someone who holds * apply the head"
    );
    refused_whole(source, head, problem)
}

pub fn inactive_subject(stored: &State, authority: &Authority) -> Option<Diagnostic> {
    let Authority::Subject(subject) = authority else { return None };
    let fault = stored.inactive(subject)?;
    Some(Diagnostic::new(format!("the daemon syncs --as {subject}, who {fault} in the store, and so may do nothing")))
}

pub fn refused_commits(
    source: &SourceId,
    head: &str,
    (stored, wanted): (&State, &State),
    objections: Vec<(Key, Vec<Objection>)>,
) -> SyncFailure {
    let (mut problems, mut refusals, mut unplaced_merge) = (Vec::new(), Vec::new(), None);
    for (key, objections) in objections {
        if objections.is_empty() {
            problems.push(Diagnostic::about(&key, "the head differs from the store, and no new commit says why"));
        }
        for Objection { commit, signer, missing, is_unplaced_merge } in objections {
            if is_unplaced_merge {
                unplaced_merge.get_or_insert_with(|| commit.clone());
            }
            let missing: Vec<String> = missing.iter().map(Permission::to_string).collect();
            let lacks = missing.join(", ");
            let problem = format!("commit {commit} changes it, and is judged as {signer}, who lacks {lacks}");
            problems.push(Diagnostic::about(&key, problem));
            refusals.push(RefusedChange { signer, action: format!("change {key} in commit {commit}"), missing });
        }
    }
    if problems.len() > MOST_OBJECTIONS {
        let more = Diagnostic::new(format!("{} more changes are refused", problems.len() - MOST_OBJECTIONS));
        problems.splice(MOST_OBJECTIONS.., [more]);
        refusals.truncate(MOST_OBJECTIONS);
    }
    problems.extend(unplaced_merge.map(|commit| {
        Diagnostic::new(format!(
            "the forge does not vouch for the author of {commit}, since that is not known to be a merge into the \
             followed branch: it may be an update of a proposal, or a merge into another branch"
        ))
    }));
    problems.push(how_to_accept(source, Some(head), false));
    problems.extend(held_up_disablings(stored, wanted));
    SyncFailure { refusals, ..SyncFailure::new(SyncOutcome::Refused, Some(head), problems) }
}

/// Whoever turns a hook or a principal off may be in a hurry, and must not think that it has happened.
pub fn held_up_disablings<'a>(stored: &'a State, wanted: &'a State) -> impl Iterator<Item = Diagnostic> {
    let is_on = |state: &State, key: &Key| match key.kind {
        Kind::Hook => state.is_firing(key),
        Kind::Principal => state.inactive(&key.name).is_none(),
        _ => false,
    };
    stored.entries.keys().filter(move |key| is_on(stored, key) && !is_on(wanted, key)).map(|key| {
        let command = stop_command(key);
        Diagnostic::about(key, format!("the source turns it off, which is held up too; to do so now, run `{command}`"))
    })
}
