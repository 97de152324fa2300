//! A config tree in a commit. Neighbouring commits share most objects, so those are kept between reads.

use std::collections::HashMap;
use std::sync::Arc;

use git2::{FileMode, ObjectType, Oid, Repository, TreeEntry};

use super::Fault;
use crate::tree::entries::{Entry, Kind, Listing, Target, Tree, name_from, sorted};
use crate::tree::walk::walk;
use crate::tree::{Contents, Selection, SourceError};

/// Linux's `PATH_MAX`.
const MAX_LINK_BYTES: usize = 4096;

#[derive(Default)]
pub struct Objects {
    blobs: Recent<Arc<[u8]>>,
    trees: Recent<Listing<Oid>>,
}

impl Objects {
    pub fn contents(&mut self, repository: &Repository, commit: Oid, selection: &Selection) -> Result<Contents, Fault> {
        let root = repository.find_commit(commit)?.tree_id();
        let contents = walk(Reader { repository, objects: self }, root, selection);
        self.blobs.end_read();
        self.trees.end_read();
        contents
    }

    /// Each of a hundred trees would otherwise keep a list of the hundred's folders.
    pub fn forget_folders(&mut self) {
        self.trees = Recent::default();
    }
}

struct Reader<'a> {
    repository: &'a Repository,
    objects: &'a mut Objects,
}

impl Reader<'_> {
    fn entry(&mut self, entry: &TreeEntry) -> Result<Entry<Oid>, Fault> {
        let kind = match entry.kind() {
            Some(ObjectType::Tree) => Kind::Folder(entry.id()),
            Some(ObjectType::Blob) if entry.filemode() == i32::from(FileMode::Link) => {
                Kind::Link(match self.read(&entry.id(), MAX_LINK_BYTES)? {
                    Some(target) if !target.starts_with(b"/") => Target::Relative(name_from(&target)),
                    _ => Target::Outside,
                })
            }
            Some(ObjectType::Blob) => Kind::File(entry.id()),
            _ => Kind::Submodule,
        };
        Ok(Entry { name: name_from(entry.name_bytes()), kind })
    }
}

impl Tree for Reader<'_> {
    type Node = Oid;
    type Error = Fault;

    fn list(&mut self, id: &Oid) -> Result<Listing<Oid>, Fault> {
        if let Some(listing) = self.objects.trees.get(id) {
            return Ok(listing);
        }
        let tree = self.repository.find_tree(*id)?;
        let listing = sorted(tree.iter().map(|entry| self.entry(&entry)).collect::<Result<_, _>>()?);
        // Git never writes such a tree, and it would let one file hide behind another in a review.
        if listing.iter().any(|entry| entry.name.contains('/')) || !listing.is_sorted_by(|a, b| a.name < b.name) {
            let message = format!("the Git tree {id} repeats a name or has a slash in one; check it with `git fsck`");
            return Err(SourceError::Invalid(message).into());
        }
        Ok(self.objects.trees.insert(*id, listing))
    }

    fn read(&mut self, id: &Oid, limit: usize) -> Result<Option<Arc<[u8]>>, Fault> {
        if let Some(content) = self.objects.blobs.get(id) {
            return Ok((content.len() <= limit).then_some(content));
        }
        let (size, _) = self.repository.odb()?.read_header(*id)?;
        if size > limit {
            return Ok(None);
        }
        Ok(Some(self.objects.blobs.insert(*id, self.repository.find_blob(*id)?.content().into())))
    }
}

/// Holds what the last few reads used, so its size follows that of a tree and not that of the history.
#[derive(Default)]
struct Recent<V> {
    values: HashMap<Oid, (V, u64)>,
    read: u64,
}

impl<V: Clone> Recent<V> {
    const READS_KEPT: u64 = 4;

    fn get(&mut self, id: &Oid) -> Option<V> {
        let (value, last_used) = self.values.get_mut(id)?;
        *last_used = self.read;
        Some(value.clone())
    }

    fn insert(&mut self, id: Oid, value: V) -> V {
        self.values.insert(id, (value.clone(), self.read));
        value
    }

    fn end_read(&mut self) {
        self.values.retain(|_, (_, last_used)| self.read - *last_used < Self::READS_KEPT);
        self.read += 1;
    }
}
