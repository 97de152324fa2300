//! The bare repository on disk. All of it can be fetched again, so any damage is mended by discarding it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use git2::{Repository, RepositoryInitOptions};
use sha2::{Digest, Sha256};

use crate::tree::SourceError;

/// Each fetch with news adds a pack, each pack costs an open file, and libgit2 never merges them.
const MAX_PACKS: usize = 200;
/// The last commit fetched. It tells the remote what need not be sent again.
pub const LAST_FETCHED: &str = "refs/last-fetched";

/// A ref or a commit id of the remote, and its name in the cache. Both may end in `*`.
pub struct Refspec {
    pub from: String,
    pub to: String,
}

pub struct Cache {
    path: PathBuf,
    repository: Option<Repository>,
}

impl Cache {
    pub fn new(cache_dir: &Path, url: &str) -> Cache {
        let name = format!("{}.git", hex::encode(&Sha256::digest(url)[..16]));
        Cache { path: cache_dir.join(name), repository: None }
    }

    /// Keeps other processes from changing the cache until the file is dropped. A command may share it with a daemon.
    pub fn lock(&self) -> Result<File, SourceError> {
        let lock = || {
            self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let file = File::create(self.path.with_extension("lock"))?;
            file.lock().map(|()| file)
        };
        lock().map_err(|error| self.unusable(&error))
    }

    pub fn open(&mut self) -> Result<&Repository, git2::Error> {
        let repository = self.repository.take().map_or_else(|| Repository::open_bare(&self.path), Ok)?;
        Ok(self.repository.insert(repository))
    }

    /// The caller holds the lock.
    pub fn open_or_create(&mut self) -> Result<&Repository, git2::Error> {
        if self.repository.is_none() && !self.path.exists() {
            self.repository = Some(self.create()?);
        }
        self.open()
    }

    pub fn close(&mut self) {
        self.repository = None;
    }

    fn create(&self) -> Result<Repository, git2::Error> {
        let repository =
            Repository::init_opts(&self.path, RepositoryInitOptions::new().bare(true).external_template(false))?;
        // libgit2 would offer the token to whichever host a redirect names. Redirects within a host still work.
        repository.config()?.set_bool("http.followRedirects", false)?;
        Ok(repository)
    }

    pub fn is_fragmented(&self) -> bool {
        let files = fs::read_dir(self.path.join("objects/pack")).into_iter().flatten().flatten();
        files.filter(|file| file.path().extension().is_some_and(|extension| extension == "pack")).count() > MAX_PACKS
    }

    pub fn discard(&mut self) -> Result<(), SourceError> {
        self.close();
        let removed = if self.path.is_dir() { fs::remove_dir_all(&self.path) } else { fs::remove_file(&self.path) };
        match removed {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(self.unusable(&error)),
            _ => Ok(()),
        }
    }

    fn unusable(&self, error: &io::Error) -> SourceError {
        SourceError::Unreachable(format!(
            "cannot write the Git cache {:?}: {error}; check its permissions and the free space",
            self.path
        ))
    }
}
