//! Where a config tree comes from: a folder or a Git commit, read into a set of files.

mod entries;
pub mod folder;
pub mod git;
mod ignore_rules;
mod reader;
mod walk;
pub mod watch;

pub use reader::{Address, DefaultBranch, Reader, SourceId, Tree, shell_word};

#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;

/// Why a source gave no files. Messages never hold credentials.
#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    /// The tree could not be fetched or read.
    #[error("{0}")]
    Unreachable(String),
    /// The tree is there, but cannot be loaded as it stands.
    #[error("{0}")]
    Invalid(String),
}

/// The part of a tree to read.
#[derive(Clone, Debug)]
pub struct Selection {
    /// Subfolders, from the tree's root. None means the whole tree.
    pub paths: Vec<String>,
    pub max_file_bytes: usize,
}

/// What was found in that part.
#[derive(Debug, Default, PartialEq)]
pub struct Contents {
    pub files: crate::config::Files,
    /// The paths of the submodules that were neither read nor ignored.
    pub submodules: Vec<String>,
}

impl From<SourceError> for crate::base::Error {
    fn from(error: SourceError) -> Self {
        Self::invalid(error.to_string())
    }
}
