//! The part of a folder or a commit to read.

use std::collections::BTreeSet;

use crate::config::{Files, is_tree_file};
use crate::model::is_within;

#[derive(Clone, Debug)]
pub struct Selection {
    /// Subfolders, from the top. None means all of it.
    pub paths: Vec<String>,
    pub fence: Fence,
    /// The JSON files that the config names. No other is read.
    pub documents: BTreeSet<String>,
    /// For a folder: what an editor has of some files, in place of what is on disk.
    pub unsaved: Files,
    pub max_file_bytes: usize,
    /// Of all its files together. A small repository can unpack to any size.
    pub max_bytes: usize,
    /// Passes over what cannot be read. It is only for finding out which folders are the root's.
    pub is_lenient: bool,
}

/// Where files may lie, and links may lead.
#[derive(Clone, Debug)]
pub enum Fence {
    /// For the root: anywhere but in the folders of its trees.
    Without(BTreeSet<String>),
    /// For a declared tree: in its paths.
    Within,
}

/// A mounted ConfigMap keeps its files in a folder such as `..2024_01_31`, and shows them through links.
fn as_shown(real_path: &str) -> &str {
    if real_path.starts_with("..") { real_path.split_once('/').map_or("", |(_, rest)| rest) } else { real_path }
}

impl Selection {
    /// Whether a file that is reached by this path is read.
    pub(super) fn wants(&self, path: &str) -> bool {
        is_tree_file(path) || self.documents.contains(path)
    }

    /// Whether what lies there is of the tree.
    pub(super) fn admits(&self, real_path: &str) -> bool {
        let path = as_shown(real_path);
        match &self.fence {
            Fence::Without(folders) if folders.is_empty() => true,
            Fence::Without(folders) => {
                !path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]).any(|above| folders.contains(above))
            }
            Fence::Within => self.paths.is_empty() || self.paths.iter().any(|folder| is_within(path, folder)),
        }
    }

    /// Whether it is of the tree, or on the way to it.
    pub(super) fn may_pass(&self, real_path: &str) -> bool {
        self.admits(real_path)
            || matches!(self.fence, Fence::Within) && self.paths.iter().any(|it| is_within(it, as_shown(real_path)))
    }

    /// How the user has named the paths.
    pub(super) fn field(&self) -> &'static str {
        if matches!(self.fence, Fence::Within) { "the path" } else { "--path" }
    }
}
