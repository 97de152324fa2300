//! What has another answer when several processes share the store.

use super::{Service, SyncRecord};
use crate::base::Result;
use crate::model::{State, TreeName};
use crate::store::Duty;
use crate::tree::{Place, SourceId};

impl Service {
    /// Whether it is this process's turn at a duty. With no replicas it always is.
    pub fn leads(&self, duty: Duty) -> bool {
        self.store.cluster().is_none_or(|cluster| cluster.leads(duty))
    }

    /// Whether any daemon works on the store.
    pub fn has_daemon(&self) -> Result<bool> {
        Ok(self.public_url.is_some() || self.store.cluster().map_or(Ok(false), |cluster| cluster.has_replicas())?)
    }

    /// Where this process reads a tree from, if it is a daemon that does.
    pub(super) fn place_of(&self, tree: &TreeName, declaring: &State) -> Option<Place> {
        Place::of(tree, declaring, self.syncing.as_ref()?.root.as_ref())
    }

    /// Whether this process is to sync now. Where no replica has a source, each follows the trees that have their own.
    pub(super) fn has_sync_turn(&self) -> Result<bool> {
        let is_without_source = self.syncing.as_ref().is_some_and(|syncing| syncing.root.is_none());
        let cluster = self.store.cluster().filter(|_| is_without_source);
        cluster.map_or(Ok(self.leads(Duty::Sync)), |cluster| Ok(!cluster.is_syncing()?))
    }

    /// Whether this daemon, or any on its store, syncs a tree.
    pub fn is_followed(&self, tree: &TreeName) -> Result<bool> {
        let snapshot = self.snapshot();
        let is_remote = snapshot.state().tree(tree).is_some_and(|tree| tree.git.is_some());
        Ok(match self.store.cluster() {
            _ if self.place_of(tree, snapshot.state()).is_some() => true,
            Some(cluster) => cluster.is_syncing()? || is_remote && cluster.has_replicas()?,
            None => false,
        })
    }

    /// The source that it syncs the tree from.
    pub(super) fn followed_source(&self, tree: &TreeName, record: &SyncRecord) -> Result<Option<SourceId>> {
        let own = self.place_of(tree, self.snapshot().state()).map(|place| place.address.id);
        Ok(self.is_followed(tree)?.then(|| own.or_else(|| record.source.clone())).flatten())
    }

    /// Passes a wake-up on to the replica that syncs, if that is another. Returns whether it did.
    pub(super) fn wake_other_replica(&self, tree: Option<&TreeName>, waits: bool) -> Result<bool> {
        let cluster = self.store.cluster().filter(|cluster| !cluster.leads(Duty::Sync));
        cluster.map_or(Ok(false), |cluster| cluster.request_sync(tree, waits))
    }
}
