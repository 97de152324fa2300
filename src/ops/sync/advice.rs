//! What `status` says about a refused sync: what is wrong, and the commands that get past it.

use super::outcome::SyncFailure;
use crate::config::Diagnostic;
use crate::model::{Key, Kind, Permission, State, SyncOutcome};
use crate::ops::offers::{Authority, Offer};
use crate::ops::{Obstacle, RefusedChange, Report};
use crate::plan::edit::stop_command;
use crate::plan::walk::Objection;
use crate::tree::Place;

/// `status` shows only so many problems, and the advice after these must be among them.
const MOST_OBJECTIONS: usize = 50;

/// Advice about one tree.
#[derive(Clone, Copy)]
pub struct Adviser<'a> {
    pub place: &'a Place,
    pub stored: &'a State,
}

impl Adviser<'_> {
    /// The command that applies this tree by hand, and no other.
    fn apply(self, commit: Option<&str>) -> String {
        let Place { tree, address, .. } = self.place;
        let arguments = match (tree.is_root(), commit) {
            (true, _) if self.stored.has_trees() => format!("{} --tree {tree}", address.id.arguments(commit)),
            (true, _) => address.id.arguments(commit),
            (false, Some(commit)) => format!("--tree {tree} --ref {commit}"),
            (false, None) => format!("--tree {tree}"),
        };
        format!("hookwright apply {arguments}")
    }

    fn how_to_accept(self, commit: Option<&str>, deletes_much: bool) -> Diagnostic {
        let (apply, flag) = (self.apply(commit), if deletes_much { " --allow-mass-delete" } else { "" });
        Diagnostic::new(format!("revert it, or to accept it on your own authority, run `{apply}{flag}`"))
    }

    fn refused_whole(self, head: &str, problem: String) -> SyncFailure {
        let command = format!("to apply the head, run `{}`", self.apply(Some(head)));
        SyncFailure::new(SyncOutcome::Refused, Some(head), vec![Diagnostic::new(problem), Diagnostic::new(command)])
    }

    pub fn no_known_signer(self, head: &str) -> SyncFailure {
        let problem = "no commit has been applied yet, so no signer is known; apply one once by hand, or serve with \
                       --trust-root COMMIT, or with --as SUBJECT to rely on branch protection";
        self.refused_whole(head, problem.into())
    }

    pub fn rewritten_history(self, base: &str, head: &str) -> SyncFailure {
        let problem = format!(
            "the head {head} does not descend from the last applied commit {base}, so history was rewritten or another \
             branch was applied; merge that commit back in, or have someone who holds * apply the head"
        );
        self.refused_whole(head, problem)
    }

    /// For a file that a team wrote, and that the root would take as its own.
    pub fn stray_file(self, file: &str, commit: Option<&str>) -> SyncFailure {
        let problem = format!(
            "{file} lies in a folder that this takes from a tree, and has variables or what that tree has not applied; \
             delete the file, or move it out of that folder"
        );
        SyncFailure::new(
            SyncOutcome::Refused,
            commit,
            vec![Diagnostic::new(problem), self.how_to_accept(commit, false)],
        )
    }

    /// For an offer that its plan has turned away.
    pub fn of_report(self, offer: &Offer, report: Report) -> SyncFailure {
        let (Report { errors: mut problems, refusals, obstacle, .. }, commit) = (report, offer.commit.as_deref());
        if obstacle == Some(Obstacle::Errors) {
            return SyncFailure::new(SyncOutcome::Invalid, commit, problems);
        }
        problems.truncate(MOST_OBJECTIONS);
        if let Authority::Subject(subject) = &offer.authority
            && let Some(fault) = self.stored.inactive(subject)
        {
            let problem = format!("the daemon syncs --as {subject}, who {fault} in the store, and so may do nothing");
            problems.push(Diagnostic::new(problem));
        }
        let deletes_much = obstacle == Some(Obstacle::MassDelete);
        problems.extend(match obstacle {
            Some(Obstacle::Shortfall) => Some(Diagnostic::new("revert it, or have the root grant what is missing")),
            Some(Obstacle::Conflict) => None,
            _ => Some(self.how_to_accept(commit, deletes_much)),
        });
        // A tree that has lost most of its files turns everything off, and hardly on purpose.
        let wanted = self.stored.with_tree(offer.tree(), &offer.draft.state);
        problems.extend(held_up_disablings(self.stored, &wanted).filter(|_| !deletes_much));
        SyncFailure { refusals, ..SyncFailure::new(SyncOutcome::Refused, commit, problems) }
    }

    /// `is_from_the_start` says that the whole history was judged, for lack of a trust root.
    pub fn refused_commits(
        self,
        head: &str,
        wanted: &State,
        objections: Vec<(Key, Vec<Objection>)>,
        is_from_the_start: bool,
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
        problems.extend(is_from_the_start.then(|| {
            Diagnostic::new(
                "signers are judged from the first commit on; give the tree a trust_root to begin later, or set \
             signatures: false to rely on branch protection",
            )
        }));
        problems.push(self.how_to_accept(Some(head), false));
        problems.extend(held_up_disablings(self.stored, wanted));
        SyncFailure { refusals, ..SyncFailure::new(SyncOutcome::Refused, Some(head), problems) }
    }
}

/// Whoever turns a hook or a principal off may be in a hurry, and must not think that it has happened.
fn held_up_disablings<'a>(stored: &'a State, wanted: &'a State) -> impl Iterator<Item = Diagnostic> {
    let is_on = |state: &State, key: &Key| match key.kind {
        Kind::Hook => state.is_firing(key),
        Kind::Principal => state.inactive(&key.name).is_none(),
        _ => false,
    };
    let is_claimed = |key: &Key| stored.tree_of(key).zip(wanted.tree_of(key)).is_some_and(|(from, to)| from != to);
    stored.entries.keys().filter(move |key| is_on(stored, key) && !is_on(wanted, key) && !is_claimed(key)).map(|key| {
        let command = stop_command(key);
        Diagnostic::about(key, format!("the source turns it off, which is held up too; to do so now, run `{command}`"))
    })
}
