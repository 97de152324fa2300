//! What a daemon knows of its sources, and how its sync loop is told to look.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::scheduler::Wake;
use crate::base::{Error, Result, Time, spawn};
use crate::model::{Limits, TreeName};
use crate::runtime::now;
use crate::tree::git::Mirror;
use crate::tree::{Address, Place, Reader, SourceError};

/// How long a request for all trees waits for those in other repositories, once the root's has been synced.
const OTHERS_PATIENCE: Duration = Duration::from_secs(2);

pub struct Syncing {
    /// The source that `serve` names. Without one, only trees that have their own repositories are synced.
    pub root: Option<Address>,
    /// Whose permissions the root is applied with, if not `owner`'s or each signer's.
    pub(super) subject: Option<String>,
    pub(super) trust_root: Option<String>,
    cache: Result<PathBuf>,
    pub(super) wake: Sender<Wake>,
    /// When the store last agreed with each tree's source, or else when the tree began to be followed.
    pub(super) last_synced: Mutex<HashMap<TreeName, Time>>,
}

/// It is dropped once a sync that began after the request has ended, and is told if the store failed.
pub(super) type Waiter = Sender<Error>;

/// A sync that has been asked for.
pub struct Requested {
    named: Receiver<Error>,
    others: Receiver<Error>,
}

impl Requested {
    pub fn wait(self) -> Result<()> {
        self.named.recv().or_else(|_| self.others.recv_timeout(OTHERS_PATIENCE)).map_or(Ok(()), Err)
    }

    pub(super) fn wait_at_most(self, patience: Duration) {
        let end = Instant::now() + patience;
        drop(self.named.recv_timeout(patience));
        drop(self.others.recv_timeout(end.saturating_duration_since(Instant::now()).min(OTHERS_PATIENCE)));
    }
}

impl Syncing {
    /// `cache` is the folder for Git's objects, which a daemon without repositories can do without.
    pub fn new(
        root: Option<Address>,
        cache: Result<PathBuf>,
        subject: Option<String>,
        trust_root: Option<String>,
    ) -> Result<(Self, Receiver<Wake>)> {
        if root.as_ref().is_some_and(|root| root.id.is_git()) {
            cache.clone()?;
        }
        let (wake, wakes) = mpsc::channel();
        Ok((Self { root, subject, trust_root, cache, wake, last_synced: Mutex::default() }, wakes))
    }

    /// For one tree, or for all.
    pub fn request(&self, tree: Option<TreeName>) -> Result<Requested> {
        let ((done, named), (others_done, others)) = (mpsc::channel(), mpsc::channel());
        self.wake.send(Wake::Now { tree, done, others_done }).map_err(|_| Error::unavailable("syncing has ended"))?;
        Ok(Requested { named, others })
    }

    pub fn last_synced(&self, tree: &TreeName) -> Time {
        *self.last_synced.lock().entry(tree.clone()).or_insert_with(now)
    }

    /// On a thread of its own, since a fetch that hangs may hold the cache's lock.
    pub(super) fn delete_cache_of(&self, url: &str) {
        let Ok(cache) = self.cache.clone() else { return };
        let url = url.to_owned();
        drop(spawn("delete cache", move || {
            if let Err(error) = Mirror::new(&cache, &url).delete() {
                tracing::warn!("{error}");
            }
        }));
    }

    pub fn reader(&self, place: &Place, limits: &Limits) -> std::result::Result<Reader, SourceError> {
        match &self.cache {
            Err(error) if place.address.id.is_git() => Err(SourceError::Unreachable(error.to_string())),
            cache => Ok(place.reader(cache.as_deref().unwrap_or(Path::new("")), limits)),
        }
    }
}
