//! A folder or a repository behind one interface, and the identity by which two are told apart.

use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::git::{Access, Mirror, display_url};
use super::{Contents, Selection, SourceError, folder};
use crate::base::words;
use crate::config::Files;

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
    url: String,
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

    fn new(medium: Medium, url: &str, paths: &[String], reference: Option<String>) -> Self {
        let tidy =
            |path: &String| path.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/");
        let mut paths: Vec<String> = paths.iter().map(tidy).collect();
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

pub struct Tree {
    pub files: Files,
    pub submodules: Vec<String>,
    pub commit: Option<String>,
    /// Whether the commit does not descend from the last applied one.
    pub rewrites_history: bool,
}

pub struct Reader {
    root: PathBuf,
    pub selection: Selection,
    /// Set for a Git source.
    pub mirror: Option<Mirror>,
}

impl Reader {
    pub fn new(address: &Address, cache: &Path, max_file_bytes: usize) -> Self {
        Self {
            root: address.url.clone().into(),
            selection: Selection { paths: address.id.paths.clone(), max_file_bytes },
            mirror: address.id.is_git().then(|| Mirror::new(cache, &address.url)),
        }
    }

    /// Fetches first, if it is a repository. `applied` is the last applied commit.
    pub fn read(
        &mut self,
        reference: Option<&str>,
        applied: Option<&str>,
        access: impl FnOnce() -> Result<Access, SourceError>,
    ) -> Result<Tree, SourceError> {
        let Some(mirror) = &mut self.mirror else {
            let Contents { files, submodules } = folder::read(&self.root, &self.selection)?;
            return Ok(Tree { files, submodules, commit: None, rewrites_history: false });
        };
        let commit = match reference {
            Some(_) => mirror.fetch(reference, &access()?)?,
            None => mirror.choose(applied, &access()?)?.commit,
        };
        let Contents { files, submodules } = mirror.contents(&commit, &self.selection)?;
        let line = applied.map(|applied| mirror.since(applied, &commit)).transpose()?;
        Ok(Tree { files, submodules, commit: Some(commit), rewrites_history: line == Some(None) })
    }
}
