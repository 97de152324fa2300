//! Commits and their ancestry.

use std::collections::HashSet;

use git2::{Oid, Repository};

use super::Commit;
use crate::model::key::Signature;

pub fn commit(repository: &Repository, id: Oid) -> Result<Commit, git2::Error> {
    let commit = repository.find_commit(id)?;
    // The commit has been read, so a failure means a missing or malformed signature, and not a damaged cache.
    let signature = repository.extract_signature(&id, None).ok();
    let signature = signature.map(|(armored, signed_data)| Signature::new(armored.to_vec(), signed_data.to_vec()));
    Ok(Commit {
        parents: commit.parent_ids().map(|id| id.to_string()).collect(),
        subject: String::from_utf8_lossy(commit.message_bytes()).lines().next().unwrap_or_default().into(),
        author_email: String::from_utf8_lossy(commit.author().email_bytes()).into_owned(),
        signature,
    })
}

/// Goes by parents alone, and not by dates, which a committer chooses. Each commit is read at most twice.
pub fn since(repository: &Repository, base: Oid, head: Oid) -> Result<Option<Vec<Oid>>, git2::Error> {
    let mut line = Vec::new();
    let mut next = Some(head);
    while let Some(id) = next {
        if id == base {
            line.reverse();
            return Ok(Some(line));
        }
        line.push(id);
        next = repository.find_commit(id)?.parent_ids().next();
    }
    line.reverse();

    // The base is off the line. The oldest commit that reaches it brought it in, and all later ones descend from that.
    let mut seen = HashSet::new();
    for (position, &start) in line.iter().enumerate() {
        let mut pending = vec![start];
        while let Some(id) = pending.pop() {
            if id == base {
                return Ok(Some(line.split_off(position)));
            }
            if seen.insert(id) {
                pending.extend(repository.find_commit(id)?.parent_ids());
            }
        }
    }
    Ok(None)
}
