//! Where a config tree comes from: a folder or a Git commit, read into a set of files.

mod entries;
pub mod folder;
pub mod git;
mod ignore_rules;
pub mod offline;
mod place;
mod reader;
mod selection;
mod source;
mod walk;
pub mod watch;

pub use place::Place;
pub use reader::{Reader, Tree};
pub use selection::{Fence, Selection};
pub use source::{Address, DefaultBranch, SourceId, shell_word};

#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;

/// Why a source gave no files. Messages never hold credentials.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SourceError {
    /// The tree could not be fetched or read.
    #[error("{0}")]
    Unreachable(String),
    /// The tree is there, but cannot be loaded as it stands.
    #[error("{0}")]
    Invalid(String),
    /// It is invalid for lack of a folder that it is to lie in.
    #[error("{0}")]
    Missing(String),
}

/// What was found in the part of a source that was read.
#[derive(Clone, Debug, Default, PartialEq)]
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
