//! Steering the sync loop: now, pause and resume.

use std::sync::mpsc;

use http::HeaderMap;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::credentials::credential;
use super::status::Pause;
use crate::base::{Error, ErrorKind, Result, Time};
use crate::model::Permission;
use crate::model::webhook::{Scheme, Signed, Verifier};
use crate::ops::{Caller, Service, Status, SyncRecord};
use crate::runtime::now;
use crate::tree::{DefaultBranch, Reader, SourceId};

/// Tells the sync loop to look again.
pub enum Wake {
    /// A file has changed, and more may be about to.
    Files,
    /// The sender is dropped once a sync that began after this has ended. It is told if the store failed.
    Now(Option<mpsc::Sender<Error>>),
}

pub struct Syncing {
    pub source: SourceId,
    pub reader: Mutex<Reader>,
    pub wake: mpsc::Sender<Wake>,
    /// When the store last agreed with the source, or else when the daemon started.
    pub last_synced: Mutex<Time>,
}

/// What a client needs to know before it sends a tree.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SyncInfo {
    /// The source that the daemon reads itself, so that it need not be uploaded.
    pub own_source: Option<SourceId>,
    /// The commit that later ones must descend from.
    pub base_commit: Option<String>,
    /// The branch to read from that repository when no ref is named.
    pub default_branch: Option<DefaultBranch>,
}

impl Service {
    pub fn sync_info(&self, caller: &Caller) -> Result<SyncInfo> {
        self.require(&caller.real(self.snapshot().state()), [Permission::sync("read")], "read the source")?;
        let own_source = self.syncing.as_ref().map(|syncing| syncing.source.clone());
        let SyncRecord { base_commit, default_branch, .. } = self.sync_record()?;
        Ok(SyncInfo { own_source, base_commit, default_branch })
    }

    pub(in crate::ops) fn wake_sync(&self, done: Option<mpsc::Sender<Error>>) -> Result<()> {
        if self.wake_other_replica(done.is_some())? {
            return Ok(());
        }
        let syncing =
            self.syncing.as_ref().ok_or_else(|| Error::conflict("no daemon is syncing this store from a source"))?;
        syncing.wake.send(Wake::Now(done)).map_err(|_| Error::unavailable("syncing has ended"))
    }

    /// With `wait`, the status is that after the sync.
    pub fn sync_now(&self, caller: &Caller, wait: bool) -> Result<Status> {
        self.require_in_person(caller, [Permission::sync("manage")], "start a sync")?;
        let (done, ended) = mpsc::channel();
        self.wake_sync(wait.then_some(done))?;
        ended.recv().map_or_else(|_| self.status_for(caller), Err)
    }

    /// A forge's push webhook. Its body is only verified: the daemon fetches for itself what was pushed.
    pub fn sync_on_push(&self, headers: &HeaderMap, body: &[u8]) -> Result<()> {
        let settings = &self.settings.sync;
        let secret = credential(&settings.webhook_secret_file, &settings.webhook_secret, &self.snapshot().secrets);
        let secret =
            secret.inspect_err(|problem| tracing::warn!("cannot verify a push webhook: {problem}")).ok().flatten();
        let is_signed = |scheme: Scheme| {
            let request =
                secret.as_ref().map(|secret| Signed { secret, url: [""; 2], headers, body, now: now().seconds() });
            request.is_some_and(|request| Verifier::from(scheme).verify(request).is_ok())
        };
        if !is_signed(Scheme::Github) && !is_signed(Scheme::Gitlab) {
            let message =
                "this needs a bearer token, or a GitHub or GitLab webhook with the secret of sync.webhook_secret";
            return Err(Error::new(ErrorKind::Unauthenticated, message));
        }
        self.wake_sync(None)
    }

    pub fn pause_sync(&self, caller: &Caller) -> Result<Status> {
        self.require_in_person(caller, [Permission::sync("manage")], "pause syncing")?;
        let by = caller.actor.to_string();
        self.update_sync(move |record, now| {
            record.pause(&by, now);
            Ok(())
        })?;
        self.status_for(caller)
    }

    /// If the store changed during the pause, resuming is an apply with `resume` set.
    pub fn resume_sync(&self, caller: &Caller) -> Result<Status> {
        self.require_in_person(caller, [Permission::sync("manage")], "resume syncing")?;
        self.update_sync(|record, _| match record.pause.take() {
            Some(Pause { store_changed: true, .. }) if record.source.is_some() => Err(Error::conflict(
                "the store changed during the pause, so resuming applies the source on your authority; \
                 run `hookwright sync resume`",
            )),
            _ => Ok(()),
        })?;
        self.sync_now(caller, true).or_else(|_| self.status_for(caller))
    }

    pub fn update_sync(&self, change: impl Fn(&mut SyncRecord, Time) -> Result<()> + Send + 'static) -> Result<()> {
        self.writer.write(move |work| SyncRecord::update(work, |record, work| change(record, work.now))).wait()
    }
}

impl SyncRecord {
    pub(in crate::ops) fn pause(&mut self, by: &str, at: Time) {
        self.pause.get_or_insert_with(|| Pause { by: by.into(), at, store_changed: false });
    }
}
