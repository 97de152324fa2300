//! One process writes a SQLite store. It holds the [`Lock`], and if it is a daemon it leaves a [`Beacon`] for commands.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result};

const DEFAULT_FOLDER: &str = ".hookwright";

/// The path of a file that belongs to the store.
pub fn beside(store: &Path, suffix: &str) -> PathBuf {
    let mut path = fs::canonicalize(store).unwrap_or_else(|_| store.into()).into_os_string();
    path.push(suffix);
    path.into()
}

fn open_private(path: &Path) -> Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path).map_err(Error::io("create", path))
}

/// The kernel releases it when the process ends, however that happens.
pub struct Lock {
    store: PathBuf,
    _file: File,
}

impl Lock {
    /// `None` if another process has it. Creates the store's folder.
    pub fn try_take(store: &Path) -> Result<Option<Self>> {
        let store = std::path::absolute(store).map_err(Error::io("find", store))?;
        if let Some(folder) = store.parent() {
            fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
            let ignore = folder.join(".gitignore");
            if folder.ends_with(DEFAULT_FOLDER) && !ignore.exists() {
                fs::write(&ignore, "*\n").map_err(Error::io("write", &ignore))?;
            }
        }
        let path = beside(&store, ".lock");
        let file = open_private(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { store, _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(Error::io("lock", &path)(cause)),
        }
    }

    pub fn store(&self) -> &Path {
        &self.store
    }
}

/// How commands on this machine reach the daemon, as `owner`.
#[derive(Serialize, Deserialize)]
pub struct Beacon {
    pub url: String,
    pub token: String,
    pub pid: u32,
}

/// Takes the beacon away when dropped.
pub struct BeaconGuard {
    path: PathBuf,
    _file: File,
}

impl Beacon {
    const SUFFIX: &str = ".daemon";

    /// The file stays locked while the daemon lives, so one that a crash left behind is never believed.
    pub fn light(&self, store: &Path) -> Result<BeaconGuard> {
        let (draft, path) = (beside(store, ".daemon.new"), beside(store, Self::SUFFIX));
        let mut file = open_private(&draft)?;
        let written = file.lock().and_then(|()| file.write_all(super::sql::to_json(self).as_bytes()));
        written.and_then(|()| fs::rename(&draft, &path)).map_err(Error::io("write", &path))?;
        Ok(BeaconGuard { path, _file: file })
    }

    /// That of the daemon that is running on the store, if one is.
    pub fn find(store: &Path) -> Option<Self> {
        let file = File::open(beside(store, Self::SUFFIX)).ok()?;
        let is_live = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        is_live.then(|| serde_json::from_reader(std::io::BufReader::new(file)).ok()).flatten()
    }
}

impl Drop for BeaconGuard {
    fn drop(&mut self) {
        // One that is left behind is unlocked, and so harmless.
        let _ = fs::remove_file(&self.path);
    }
}
