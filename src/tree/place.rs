//! Where a tree is read from, and by which declaration.

use std::path::Path;
use std::sync::Arc;

use super::{Address, Reader};
use crate::model::{Definition, Limits, State, Tree, TreeName};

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

    pub fn reader(&self, cache: &Path, limits: &Limits) -> Reader {
        match self.declaration() {
            Some(tree) => Reader::of_tree(&self.address, cache, limits, &self.tree, tree),
            None => Reader::new(&self.address, cache, limits),
        }
    }
}
