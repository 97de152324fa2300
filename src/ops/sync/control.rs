//! Steering the sync loop: now, pause and resume.

use std::collections::BTreeSet;

use http::HeaderMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::credentials::credential;
use super::status::Pause;
use crate::base::{Error, ErrorKind, Result, Time};
use crate::model::webhook::{Scheme, Signed, Verifier};
use crate::model::{self, Permission, TreeName};
use crate::ops::{Caller, Service, Status, SyncRecord};
use crate::runtime::now;
use crate::tree::{DefaultBranch, SourceId};

/// What a client needs to know before it sends a tree.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SyncInfo {
    /// The source that the daemon reads itself, so that it need not be uploaded.
    pub own_source: Option<SourceId>,
    /// The commit that later ones must descend from.
    pub base_commit: Option<String>,
    /// The branch to read from that repository when no ref is named.
    pub default_branch: Option<DefaultBranch>,
    /// The source that the store has on record for the tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceId>,
    /// That of a tree other than the root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<crate::base::Json>")]
    pub declaration: Option<model::Tree>,
    /// For the root, the folders that it leaves to trees.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub paths_of_trees: BTreeSet<String>,
}

impl Service {
    pub fn sync_info(&self, caller: &Caller, tree: &TreeName) -> Result<SyncInfo> {
        let snapshot = self.snapshot();
        let (state, real) = (snapshot.state(), caller.real(snapshot.state()));
        // Whoever may apply a declared tree has to know where its files are.
        if tree.is_root() || !real.actor.holds(&Permission::steer_tree(tree)) {
            self.require_on(tree, &real, Permission::read_tree(tree), "read the source")?;
        }
        let SyncRecord { base_commit, default_branch, source, .. } = self.declared_record(tree)?;
        Ok(SyncInfo {
            own_source: self.place_of(tree, state).map(|place| place.address.id),
            base_commit,
            default_branch,
            source,
            declaration: state.tree(tree).cloned(),
            paths_of_trees: if tree.is_root() { state.paths_of_trees() } else { BTreeSet::new() },
        })
    }

    /// For one tree, or for all.
    pub(in crate::ops) fn wake_sync(&self, tree: Option<&TreeName>, waits: bool) -> Result<()> {
        if self.wake_other_replica(tree, waits)? {
            return Ok(());
        }
        let snapshot = self.snapshot();
        let mut all = snapshot.state().trees().map(|(name, _)| name).chain([TreeName::ROOT]);
        let is_followed =
            all.any(|it| tree.is_none_or(|tree| *tree == it) && self.place_of(&it, snapshot.state()).is_some());
        let what = tree.filter(|tree| !tree.is_root()).map_or("this store".into(), TreeName::title);
        let syncing = self.syncing.as_ref().filter(|_| is_followed);
        let syncing = syncing.ok_or_else(|| Error::conflict(format!("no daemon is syncing {what} from a source")))?;
        let requested = syncing.request(tree.cloned())?;
        if waits { requested.wait() } else { Ok(()) }
    }

    fn require_steering(&self, caller: &Caller, tree: &TreeName, action: &str) -> Result<()> {
        self.require_in_person(caller, [], action)?;
        self.require_on(tree, caller, Permission::steer_tree(tree), action)?;
        self.declared_record(tree).map(drop)
    }

    /// For one tree, or for all. With `wait`, the status is that after the sync.
    pub fn sync_now(&self, caller: &Caller, tree: Option<&TreeName>, wait: bool) -> Result<Status> {
        self.require_steering(caller, tree.unwrap_or(&TreeName::ROOT), "start a sync")?;
        self.wake_sync(tree, wait)?;
        self.status_for(caller, tree)
    }

    /// A forge's push webhook. Its body is only verified: the daemon fetches for itself what was pushed.
    pub fn sync_on_push(&self, tree: Option<&TreeName>, headers: &HeaderMap, body: &[u8]) -> Result<()> {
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
        self.wake_sync(tree, false)
    }

    pub fn pause_sync(&self, caller: &Caller, tree: Option<&TreeName>) -> Result<Status> {
        let (named, by) = (tree.cloned().unwrap_or_default(), caller.actor.to_string());
        self.require_steering(caller, &named, "pause syncing")?;
        self.update_sync(&named, move |record, now| {
            record.pause(&by, now);
            Ok(())
        })?;
        self.status_for(caller, tree)
    }

    /// If the store changed during the pause, resuming is an apply with `resume` set.
    pub fn resume_sync(&self, caller: &Caller, tree: Option<&TreeName>) -> Result<Status> {
        let named = tree.cloned().unwrap_or_default();
        self.require_steering(caller, &named, "resume syncing")?;
        let flag = named.flag();
        self.update_sync(&named, move |record, _| match record.pause.take() {
            Some(Pause { store_changed: true, .. }) if record.source.is_some() => Err(Error::conflict(format!(
                "the store changed during the pause, so resuming applies the source on your authority; \
                 run `hookwright sync resume{flag}`"
            ))),
            _ => Ok(()),
        })?;
        // It is resumed, whether or not a daemon follows it.
        drop(self.wake_sync(Some(&named), true));
        self.status_for(caller, tree)
    }

    pub(super) fn update_sync(
        &self,
        tree: &TreeName,
        change: impl Fn(&mut SyncRecord, Time) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let tree = tree.clone();
        self.writer.write(move |work| SyncRecord::update(work, &tree, |record, work| change(record, work.now))).wait()
    }
}
