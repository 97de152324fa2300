//! A folder or a repository, and the identity by which two are told apart.

use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::git::display_url;
use crate::base::words;
use crate::model::{self, tidy_path};

words! {
    Medium {
        Folder = "folder",
        Git = "git",
    }
}

/// Names a source. It holds no credentials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceId {
    pub medium: Medium,
    /// An absolute path, or a URL.
    pub location: String,
    #[serde(default)]
    pub paths: Vec<String>,
    /// The branch, tag or commit. It is not part of the identity.
    #[serde(default, rename = "ref")]
    pub reference: Option<String>,
}

impl SourceId {
    pub fn is_git(&self) -> bool {
        self.medium == Medium::Git
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let real = |id: &Self| std::fs::canonicalize(&id.location).ok();
        let same_folder = || !self.is_git() && real(self).is_some_and(|path| Some(path) == real(other));
        self.medium == other.medium && self.paths == other.paths && (self.location == other.location || same_folder())
    }

    /// The ref to fetch. A default branch is spelt in full, so that a tag of its name cannot stand in for it.
    pub fn reference_or(&self, default: Option<&DefaultBranch>) -> Option<String> {
        let means_it =
            |it: &&DefaultBranch| it.is_of(self) && self.reference.as_ref().is_none_or(|name| *name == it.name);
        default.filter(means_it).map(|it| format!("refs/heads/{}", it.name)).or_else(|| self.reference.clone())
    }

    /// The arguments that name this source on the command line, at the given ref.
    pub fn arguments(&self, reference: Option<&str>) -> String {
        let mut words = if self.is_git() { vec!["--git", &self.location] } else { vec![&*self.location] };
        words.extend(reference.into_iter().flat_map(|reference| ["--ref", reference]));
        words.extend(self.paths.iter().flat_map(|path| ["--path", path]));
        words.into_iter().map(shell_word).collect::<Vec<_>>().join(" ")
    }
}

/// The word as it must be typed into a shell.
pub fn shell_word(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:@+=,".contains(c)) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', "'\\''"))
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.location)?;
        if self.paths.is_empty() { Ok(()) } else { write!(f, " ({})", self.paths.join(", ")) }
    }
}

/// The branch that stands for a repository when no ref is named. It is chosen once, and kept in the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DefaultBranch {
    pub location: String,
    pub name: String,
}

impl DefaultBranch {
    pub fn is_of(&self, source: &SourceId) -> bool {
        source.is_git() && self.location == source.location
    }
}

/// A source as the user gave it. A Git URL here may hold credentials.
#[derive(Clone)]
pub struct Address {
    pub id: SourceId,
    pub(super) url: String,
}

impl Address {
    pub fn folder(root: &Path, paths: &[String]) -> Self {
        // Links are not resolved, since the daemon has to follow one that is swapped.
        let absolute: PathBuf = std::path::absolute(root).unwrap_or_else(|_| root.into()).components().collect();
        Self::new(Medium::Folder, &absolute.to_string_lossy(), paths, None)
    }

    pub fn git(url: &str, paths: &[String], reference: Option<String>) -> Self {
        Self::new(Medium::Git, url, paths, reference)
    }

    /// That of a declared tree. One that lies in the root has none unless the root has.
    pub fn of_tree(tree: &model::Tree, root: Option<&Self>) -> Option<Self> {
        let paths = Vec::from_iter(tree.paths.iter().cloned());
        match &tree.git {
            Some(url) => Some(Self::git(url, &paths, tree.reference.clone())),
            None => root.map(|root| root.with_paths(paths)),
        }
    }

    pub fn with_paths(&self, paths: Vec<String>) -> Self {
        Self { id: SourceId { paths, ..self.id.clone() }, url: self.url.clone() }
    }

    pub fn at(self, reference: Option<String>) -> Self {
        Self { id: SourceId { reference: reference.or(self.id.reference), ..self.id }, ..self }
    }

    fn new(medium: Medium, url: &str, paths: &[String], reference: Option<String>) -> Self {
        let mut paths: Vec<String> = paths.iter().map(|path| tidy_path(path)).collect();
        paths.sort();
        paths.dedup();
        if paths.first().is_some_and(String::is_empty) {
            paths.clear();
        }
        let location = if medium == Medium::Git { display_url(url) } else { url.into() };
        Self { id: SourceId { medium, location, paths, reference }, url: url.into() }
    }
}

impl From<SourceId> for Address {
    fn from(id: SourceId) -> Self {
        Self { url: id.location.clone(), id }
    }
}
