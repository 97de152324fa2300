//! Commits and their ancestry.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use git2::{Oid, Repository};

use super::Commit;
use crate::model::is_within;
use crate::model::key::Signature;
use crate::tree::entries::{join, name_from};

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

/// The first-parent commits after `base`, oldest first, and whether that was among them. If not, they are all there are.
pub fn line(repository: &Repository, base: Option<Oid>, head: Oid) -> Result<(Vec<Oid>, bool), git2::Error> {
    let (mut line, mut next) = (Vec::new(), Some(head));
    while let Some(id) = next.filter(|_| next != base) {
        line.push(id);
        next = repository.find_commit(id)?.parent_ids().next();
    }
    line.reverse();
    Ok((line, next.is_some()))
}

/// `trees` are those at `path`. What is no tree, or cannot be read, differs as a whole.
pub fn differences(
    repository: &Repository,
    trees: [Option<Oid>; 2],
    path: &str,
    folders: &BTreeSet<String>,
) -> Vec<String> {
    if trees[0] == trees[1] {
        return Vec::new();
    }
    let leads_on = !folders.contains(path) && folders.iter().any(|folder| is_within(folder, path));
    let [Some(old), Some(new)] = trees.map(|id| repository.find_tree(id.filter(|_| leads_on)?).ok()) else {
        return vec![path.into()];
    };
    let mut entries = BTreeMap::<_, [_; 2]>::new();
    for (side, tree) in [old, new].iter().enumerate() {
        tree.iter()
            .for_each(|entry| entries.entry(name_from(entry.name_bytes())).or_default()[side] = Some(entry.id()));
    }
    entries.into_iter().flat_map(|(name, trees)| differences(repository, trees, &join(path, &name), folders)).collect()
}

/// Goes by parents alone, and not by dates, which a committer chooses. Each commit is read at most twice.
pub fn since(repository: &Repository, base: Oid, head: Oid) -> Result<Option<Vec<Oid>>, git2::Error> {
    let (mut line, has_base) = line(repository, Some(base), head)?;
    if has_base {
        return Ok(Some(line));
    }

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
