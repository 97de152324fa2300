//! What has another answer when several processes share the store.

use super::{Service, SyncRecord};
use crate::base::Result;
use crate::store::Duty;
use crate::tree::SourceId;

impl Service {
    /// Whether it is this process's turn at a duty. With no replicas it always is.
    pub fn leads(&self, duty: Duty) -> bool {
        self.store.cluster().is_none_or(|cluster| cluster.leads(duty))
    }

    /// Whether any daemon works on the store.
    pub fn has_daemon(&self) -> Result<bool> {
        Ok(self.public_url.is_some() || self.store.cluster().map_or(Ok(false), |cluster| cluster.has_replicas())?)
    }

    /// The source that this daemon, or any on its store, syncs from.
    pub fn followed_source(&self, record: &SyncRecord) -> Result<Option<SourceId>> {
        Ok(match (&self.syncing, self.store.cluster()) {
            (Some(syncing), _) => Some(syncing.source.clone()),
            (None, Some(cluster)) if cluster.is_syncing()? => record.source.clone(),
            (None, _) => None,
        })
    }

    /// Passes a wake-up on to the replica that syncs, if that is another. Returns whether it did.
    pub(super) fn wake_other_replica(&self, waits: bool) -> Result<bool> {
        let cluster = self.store.cluster().filter(|cluster| !cluster.leads(Duty::Sync));
        cluster.map_or(Ok(false), |cluster| cluster.request_sync(waits))
    }
}
