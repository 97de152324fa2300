//! Where a tree is read from, and by which declaration.

use std::path::Path;
use std::sync::Arc;

use super::ignore_rules::IGNORE_FILE;
use super::{Address, Reader};
use crate::model::{Definition, Limits, State, Tree, TreeName, is_within};

#[derive(Clone)]
pub struct Place {
    pub tree: TreeName,
    /// `None` for the root.
    pub definition: Option<Arc<Definition>>,
    pub address: Address,
}

impl Place {
    /// `None` if there is no such tree, or it is or lies in a root that has no address.
    pub fn of(tree: &TreeName, declaring: &State, root: Option<&Address>) -> Option<Self> {
        let definition = declaring.get(&tree.key()).cloned();
        let address =
            if tree.is_root() { root?.clone() } else { Address::of_tree(definition.as_ref()?.tree()?, root)? };
        Some(Self { tree: tree.clone(), definition, address })
    }

    pub fn declaration(&self) -> Option<&Tree> {
        self.definition.as_ref()?.tree()
    }

    /// Its declaration, if it has a repository of its own.
    pub fn remote(&self) -> Option<&Tree> {
        self.declaration().filter(|tree| tree.git.is_some())
    }

    /// Whether the state declares it just so.
    pub fn is_current_in(&self, declaring: &State) -> bool {
        declaring.get(&self.tree.key()).map(|it| &it.hash) == self.definition.as_ref().map(|it| &it.hash)
    }

    /// Whether a change at any of these paths, of the tree's own folder or repository, may be one to the tree.
    pub fn is_touched_by(&self, changed: &[String], declaring: &State) -> bool {
        let Some(tree) = self.declaration() else {
            let folders = declaring.paths_of_trees();
            return changed.iter().any(|path| !folders.iter().any(|folder| is_within(path, folder)));
        };
        // An ignore file holds for all of its folder, and a ConfigMap's hidden one for everything.
        let mut reach = changed.iter().map(|path| match path.strip_suffix(IGNORE_FILE) {
            _ if path.starts_with("..") => "",
            folder => folder.map_or(&**path, |folder| folder.trim_end_matches('/')),
        });
        reach
            .any(|path| tree.paths.is_empty() || tree.paths.iter().any(|it| is_within(path, it) || is_within(it, path)))
    }

    pub fn reader(&self, cache: &Path, limits: &Limits) -> Reader {
        match self.declaration() {
            Some(tree) => Reader::of_tree(&self.address, cache, limits, &self.tree, tree),
            None => Reader::new(&self.address, cache, limits),
        }
    }
}
