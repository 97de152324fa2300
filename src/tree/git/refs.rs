//! From the name that the user gave to a commit of the remote.

use std::fmt::Display;

use git2::{ErrorCode, ObjectType, Oid, Reference, Repository};

use super::address::Address;
use super::cache::{LAST_FETCHED, Refspec};
use super::{Access, Choice, Fault, history, remote};
use crate::tree::SourceError;

/// Emptied before each fetch, so that what it holds afterwards is what the remote has now.
const INCOMING: &str = "refs/incoming";

const FULL_ID_DIGITS: usize = 40;

/// Best first. Not the remote's `HEAD`, or deleting `main` would put any branch in its place.
pub const DEFAULT_BRANCHES: [&str; 2] = ["main", "master"];

impl Refspec {
    fn incoming(from: &str, to: impl Display) -> Self {
        Self { from: from.into(), to: format!("{INCOMING}/{to}") }
    }
}

pub fn fetch(repository: &Repository, address: &Address, access: &Access, name: Option<&str>) -> Result<Oid, Fault> {
    let (candidates, field) = (candidates(name, access)?, access.ref_field());
    let id = name.filter(|name| is_commit_id(name));
    let mut refspecs: Vec<_> =
        candidates.iter().enumerate().map(|(rank, candidate)| Refspec::incoming(candidate, rank)).collect();
    if id.is_some() {
        refspecs
            .extend(["heads", "tags"].map(|kind| Refspec::incoming(&format!("refs/{kind}/*"), format!("{kind}/*"))));
    }
    for reference in repository.references_glob(&format!("{INCOMING}/*"))? {
        reference?.delete()?;
    }
    remote::download(repository, address, access, &refspecs)?;

    let name = name.unwrap_or("main");
    let mut by_id = id.map(|id| find_commit(repository, id)).transpose()?.flatten();
    if by_id.is_none() && id.is_some_and(|id| id.len() == FULL_ID_DIGITS) {
        // It is on no branch, as a pull request's head may be. A refusal is reported below, as a missing commit.
        if remote::download(repository, address, access, &[Refspec::incoming(name, "commit")]).is_ok() {
            by_id = find_commit(repository, name)?;
        }
    }
    let commit = match (by_id, first_fetched(repository, candidates.len(), name, access)?) {
        (Some(commit), Some(other)) if commit != other => {
            return Err(unreachable(format!(
                "{name:?} is both a commit id and a branch or tag; give the full id, or a name that starts with refs/"
            )));
        }
        (Some(commit), _) | (None, Some(commit)) => commit,
        (None, None) => {
            let wanted = match name.strip_prefix("refs/heads/") {
                Some(branch) => format!("branch {branch:?}, and no other stands in for it"),
                None => format!("branch, tag or commit {name:?}"),
            };
            return Err(unreachable(format!("{} has no {wanted}; push it, or name another with {field}", address.url)));
        }
    };
    if repository.refname_to_id(LAST_FETCHED).ok() != Some(commit) {
        repository.reference(LAST_FETCHED, commit, true, "")?;
    }
    Ok(commit)
}

/// The refs that a name can mean, best first. A branch beats a tag, since branches are what forges protect.
fn candidates(name: Option<&str>, access: &Access) -> Result<Vec<String>, Fault> {
    Ok(match name {
        None => DEFAULT_BRANCHES.map(|name| format!("refs/heads/{name}")).into(),
        Some(name) if name.contains('\0') || !Reference::is_valid_name(&format!("refs/heads/{name}")) => {
            return Err(unreachable(format!(
                "{} {name:?} is not the name of a branch, tag or commit",
                access.ref_field()
            )));
        }
        Some(name) if name.len() == FULL_ID_DIGITS && is_commit_id(name) => Vec::new(),
        Some(name) if name == "HEAD" || name.starts_with("refs/") => vec![name.into()],
        Some(name) => vec![format!("refs/heads/{name}"), format!("refs/tags/{name}")],
    })
}

fn first_fetched(
    repository: &Repository,
    candidates: usize,
    name: &str,
    access: &Access,
) -> Result<Option<Oid>, Fault> {
    (0..candidates).find_map(|rank| fetched(repository, rank, name, access).transpose()).transpose()
}

fn fetched(repository: &Repository, rank: usize, name: &str, access: &Access) -> Result<Option<Oid>, Fault> {
    let reference = match repository.find_reference(&format!("{INCOMING}/{rank}")) {
        Err(error) if error.code() == ErrorCode::NotFound => return Ok(None),
        other => other?,
    };
    let object = reference.peel(ObjectType::Any)?;
    if object.kind() != Some(ObjectType::Commit) {
        return Err(unreachable(format!(
            "{name:?} does not point to a commit; name another with {}",
            access.ref_field()
        )));
    }
    Ok(Some(object.id()))
}

/// Which of the default branches that were just fetched goes on from the commit `applied`. `None` if neither does.
pub fn choose(repository: &Repository, applied: Option<Oid>, access: &Access) -> Result<Option<Choice>, Fault> {
    let mut fitting = Vec::new();
    for (rank, name) in DEFAULT_BRANCHES.into_iter().enumerate() {
        let Some(head) = fetched(repository, rank, name, access)? else { continue };
        if applied.map_or(Ok(true), |applied| history::since(repository, applied, head).map(|line| line.is_some()))? {
            fitting.push((name, head));
        }
    }
    // A branch that was made from the followed one holds the applied commit too, but has gone on from it.
    fitting.sort_by_key(|(_, head)| Some(*head) != applied);
    if let (Some(applied), [(_, first), (_, second)]) = (applied, &fitting[..])
        && ![applied, *second].contains(first)
    {
        return Err(unreachable(format!(
            "main and master both go on from the last applied commit {applied}; name the one to follow with {}",
            access.ref_field()
        )));
    }
    Ok(fitting.first().map(|(name, head)| Choice { commit: head.to_string(), branch: Some(name) }))
}

/// Whether it can be one, full or abbreviated.
pub fn is_commit_id(text: &str) -> bool {
    (4..=FULL_ID_DIGITS).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Looks up a full or abbreviated id.
pub fn find_commit(repository: &Repository, id: &str) -> Result<Option<Oid>, Fault> {
    if !is_commit_id(id) {
        return Ok(None);
    }
    match repository.find_commit_by_prefix(id) {
        Ok(commit) => Ok(Some(commit.id())),
        Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
        Err(error) if error.code() == ErrorCode::Ambiguous => {
            Err(unreachable(format!("several objects have ids that start with {id}; give more digits")))
        }
        Err(error) => Err(error.into()),
    }
}

fn unreachable(message: String) -> Fault {
    SourceError::Unreachable(message).into()
}

#[cfg(test)]
mod tests;
