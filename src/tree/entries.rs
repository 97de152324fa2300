//! What folders and commits have in common, and how links are followed in both.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Selection, SourceError};

/// As many links as Linux follows in one path.
pub const MAX_LINK_HOPS: usize = 40;

/// These may lie in the tree's folder, but are no part of it, and can hold credentials.
const PRIVATE_FOLDERS: [&str; 2] = [".git", ".hookwright"];

/// Raw access to a tree. The rules about what to load are in [`super::walk`].
pub trait Tree {
    type Node: Clone;
    type Error: From<SourceError>;

    /// A folder's entries, sorted by name.
    fn list(&mut self, folder: &Self::Node) -> Result<Listing<Self::Node>, Self::Error>;

    /// A file's content, or `None` if it is longer than `limit`.
    fn read(&mut self, file: &Self::Node, limit: usize) -> Result<Option<Arc<[u8]>>, Self::Error>;

    /// Whether the link at this path, which cannot be followed within the tree, is known not to stand for a folder.
    fn is_link_to_file(&self, _real_path: &str) -> bool {
        false
    }
}

pub type Listing<N> = Arc<[Entry<N>]>;

pub struct Entry<N> {
    pub name: String,
    pub kind: Kind<N>,
}

pub enum Kind<N> {
    File(N),
    Folder(N),
    Link(Target),
    Submodule,
    /// A pipe, socket or device.
    Special,
}

pub enum Target {
    Relative(String),
    FromRoot(String),
    Outside,
}

/// A file or folder, with the path to it that has no link in it.
#[derive(Clone)]
pub struct Place<N> {
    pub node: N,
    pub real_path: String,
}

pub enum Resolved<N> {
    File(Place<N>),
    Folder(Place<N>),
    /// Completes the sentence "this path …".
    Broken(&'static str),
}

pub const LEAVES: &str = "leads out of the tree";
pub const MISSING: &str = "leads to nothing that exists";

/// Lists each folder once, so that all links through a ConfigMap's `..data` see the same version.
pub struct Resolver<'a, T: Tree> {
    pub tree: T,
    selection: &'a Selection,
    root: Place<T::Node>,
    listings: HashMap<String, Listing<T::Node>>,
}

impl<'a, T: Tree> Resolver<'a, T> {
    pub fn new(tree: T, root: T::Node, selection: &'a Selection) -> Self {
        Self { tree, selection, root: Place { node: root, real_path: String::new() }, listings: HashMap::new() }
    }

    pub fn root(&self) -> Place<T::Node> {
        self.root.clone()
    }

    pub fn list(&mut self, folder: &Place<T::Node>) -> Result<Listing<T::Node>, T::Error> {
        if let Some(listing) = self.listings.get(&folder.real_path) {
            return Ok(listing.clone());
        }
        let listing = self.tree.list(&folder.node)?;
        self.listings.insert(folder.real_path.clone(), listing.clone());
        Ok(listing)
    }

    /// Follows a path from the root, through any links that stay inside the tree.
    pub fn resolve(&mut self, path: &str) -> Result<Resolved<T::Node>, T::Error> {
        let mut ahead: Vec<String> = segments(path).rev().map(String::from).collect();
        let mut here = self.root();
        let mut above = Vec::new();
        let mut hops = 0;
        while let Some(name) = ahead.pop() {
            if name == ".." {
                let Some(parent) = above.pop() else { return Ok(Resolved::Broken(LEAVES)) };
                here = parent;
                continue;
            }
            let real_path = join(&here.real_path, &name);
            if PRIVATE_FOLDERS.contains(&name.as_str()) || !self.selection.may_pass(&real_path) {
                return Ok(Resolved::Broken(LEAVES));
            }
            let listing = self.list(&here)?;
            let Some(entry) = find(&listing, &name) else { return Ok(Resolved::Broken(MISSING)) };
            let target = match &entry.kind {
                Kind::Folder(node) => {
                    above.push(std::mem::replace(&mut here, Place { node: node.clone(), real_path }));
                    continue;
                }
                Kind::File(_) if !self.selection.admits(&real_path) => return Ok(Resolved::Broken(LEAVES)),
                Kind::File(node) if ahead.is_empty() => {
                    return Ok(Resolved::File(Place { node: node.clone(), real_path }));
                }
                Kind::File(_) => return Ok(Resolved::Broken(MISSING)),
                Kind::Submodule => return Ok(Resolved::Broken("leads into a submodule, and those are not read")),
                Kind::Special => return Ok(Resolved::Broken("is a pipe, socket or device")),
                Kind::Link(Target::Outside) => return Ok(Resolved::Broken(LEAVES)),
                Kind::Link(Target::Relative(target)) => target,
                Kind::Link(Target::FromRoot(target)) => {
                    here = self.root();
                    above.clear();
                    target
                }
            };
            hops += 1;
            if hops > MAX_LINK_HOPS {
                return Ok(Resolved::Broken("leads into a loop of links"));
            }
            ahead.extend(segments(target).rev().map(String::from));
        }
        Ok(Resolved::Folder(here))
    }
}

pub fn find<'a, N>(listing: &'a [Entry<N>], name: &str) -> Option<&'a Entry<N>> {
    listing.get(listing.binary_search_by(|entry| entry.name.as_str().cmp(name)).ok()?)
}

pub fn sorted<N>(mut entries: Vec<Entry<N>>) -> Listing<N> {
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    entries.into()
}

/// Escapes a name that is not UTF-8, so that two such names stay distinct.
pub fn name_from(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string(), String::from)
}

pub fn segments(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|segment| !matches!(*segment, "" | "."))
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { [folder, "/", name].concat() }
}
