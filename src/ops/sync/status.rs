//! How syncing stands, as `status` shows it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SyncRecord;
use crate::base::{Result, Time, is_default, words};
use crate::config::Diagnostic;
use crate::model::{Key, SyncOutcome, TreeName};
use crate::ops::secrets::unset_secrets;
use crate::ops::{Caller, Service, TreeQuery};
use crate::plan::edit::existing;
use crate::plan::trees::Broken;
use crate::runtime::Catalog;
use crate::store::{Revision, Tx};
use crate::tree::SourceId;

words! {
    #[derive(Default)]
    SyncState {
        #[default]
        Synced = "synced",
        Refused = "refused",
        Invalid = "invalid",
        Unreachable = "unreachable",
        Paused = "paused",
        /// A declared tree that has yet to be read as it is declared now.
        Pending = "pending",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    /// 0 before the first. In the root's status, its newest, which a command such as `hook update` may have made.
    pub revision: u64,
    pub commit: Option<String>,
    /// Who the last change from a tree was judged as. A command that changes one resource leaves it alone.
    pub by: Option<String>,
    pub at: Option<Time>,
}

/// The revision that the source asks for, and that could not be made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attempted {
    pub revision: u64,
    pub commit: Option<String>,
    /// Since when it has been so.
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    pub by: String,
    pub at: Time,
    /// Whether managed resources have changed since, so that resuming is an apply.
    pub store_changed: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// Set in `trees`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<TreeName>,
    /// Set in the value of a `sync` event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<TreeName>,
    pub state: SyncState,
    pub source: Option<SourceId>,
    pub applied: Applied,
    pub attempted: Option<Attempted>,
    pub problems: Vec<Diagnostic>,
    /// What is doubtful in the config that is applied.
    #[serde(default)]
    pub warnings: Vec<Diagnostic>,
    /// Set from a daemon's start until it has read its source, or failed to. Until then `state` is that from before.
    #[serde(default)]
    pub reading_since: Option<Time>,
    pub paused: Option<Pause>,
    pub stops: Vec<Key>,
    pub unmanaged_hooks: Vec<String>,
    /// Whether a daemon answered.
    pub daemon: bool,
    /// How many commits wait behind a fault.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backlog: u64,
    /// The declared trees that the caller may read. The other fields are the root's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trees: Vec<Status>,
    /// Set if those others are blank, since the caller may not read the root.
    #[serde(default, skip_serializing_if = "is_default")]
    pub root_is_hidden: bool,
}

impl Status {
    /// Without the warnings that are not about files.
    pub(super) fn of(
        tree: &TreeName,
        record: SyncRecord,
        tx: &mut Tx,
        (catalog, broken): (&Catalog, &Broken),
        daemon: bool,
    ) -> Result<Self> {
        // It comes from the store, since another process may have made one that the catalog does not have yet.
        let applied = match tree.is_root().then(|| tx.last_revision_of(tree)).transpose()?.flatten() {
            Some(Revision { revision, created_at, .. }) => Applied { revision, at: Some(created_at), ..record.applied },
            None => record.applied,
        };
        let (state, (outcome, attempted)) = (&catalog.state, record.failure.unzip());
        let is_own = |key: &Key| state.entries.get(key).is_some_and(|entry| entry.shown_under() == *tree);
        let broken = broken.get(tree).into_iter().flatten().cloned();
        let unmanaged = state.hooks().take_while(|_| tree.is_root()).filter(|(key, _)| state.tree_of(key).is_none());
        let next = applied.revision.max(catalog.revision) + 1;
        Ok(Self {
            state: match outcome {
                _ if record.pause.is_some() => SyncState::Paused,
                _ if record.is_pending => SyncState::Pending,
                None | Some(SyncOutcome::Applied) => SyncState::Synced,
                Some(SyncOutcome::Refused) => SyncState::Refused,
                Some(SyncOutcome::Invalid) => SyncState::Invalid,
                Some(SyncOutcome::Unreachable) => SyncState::Unreachable,
            },
            source: record.source.map(|source| {
                let chosen = record.default_branch.filter(|branch| branch.is_of(&source)).map(|branch| branch.name);
                SourceId { reference: source.reference.or(chosen), ..source }
            }),
            attempted: attempted.map(|attempted| Attempted { revision: next, ..attempted }),
            applied,
            problems: record.problems.into_iter().chain(broken).collect(),
            warnings: record.warnings,
            reading_since: record.reading_since.filter(|_| daemon && record.pause.is_none()),
            paused: record.pause,
            stops: state.stops.iter().filter(|key| is_own(key)).cloned().collect(),
            unmanaged_hooks: unmanaged.map(|(key, _)| key.name.to_string()).collect(),
            daemon,
            backlog: record.backlog,
            ..Self::default()
        })
    }

    /// That of one tree in it.
    pub fn of_tree(&self, tree: &TreeName) -> Option<&Self> {
        if tree.is_root() { Some(self) } else { self.trees.iter().find(|it| it.name.as_ref() == Some(tree)) }
    }

    fn for_each(&mut self, mut edit: impl FnMut(&TreeName, &mut Self)) {
        self.trees.iter_mut().for_each(|status| edit(&status.name.clone().unwrap_or_default(), status));
        edit(&TreeName::ROOT, self);
    }
}

impl Service {
    pub fn sync_record(&self, tree: &TreeName) -> Result<SyncRecord> {
        self.store.read(|tx| SyncRecord::load(tx, self.snapshot().state(), tree))
    }

    /// For a tree that someone has named, and that may not exist.
    pub(in crate::ops) fn declared_record(&self, tree: &TreeName) -> Result<SyncRecord> {
        if !tree.is_root() {
            existing(self.snapshot().state(), &tree.key())?;
        }
        self.sync_record(tree)
    }

    /// With the declared trees that are wanted.
    pub(in crate::ops) fn current_status(&self, is_wanted: impl Fn(&TreeName) -> bool) -> Result<Status> {
        let (daemon, catalog) = (self.has_daemon()?, &self.snapshot().catalog);
        self.store.read(|tx| {
            let mut records = SyncRecord::load_all(tx, &catalog.state)?;
            let root = records.remove(&TreeName::ROOT).unwrap_or_default();
            let mut status = Status::of(&TreeName::ROOT, root, tx, (catalog, catalog.broken_references()), daemon)?;
            for (name, record) in records.into_iter().filter(|(name, _)| is_wanted(name)) {
                status.trees.push(Status {
                    name: Some(name.clone()),
                    ..Status::of(&name, record, tx, (catalog, catalog.broken_references()), daemon)?
                });
            }
            Ok(status)
        })
    }

    /// The answer to steering a tree, which must not quote its config to someone who may not read it.
    pub(in crate::ops) fn status_for(&self, caller: &Caller, steered: Option<&TreeName>) -> Result<Status> {
        let is_wanted =
            |tree: &TreeName| steered.map_or_else(|| caller.actor.may_read(tree), |steered| steered == tree);
        let mut status = self.current_status(is_wanted)?;
        status.for_each(|tree, status| {
            if !caller.actor.may_read(tree) {
                status.problems.iter_mut().for_each(|problem| problem.source_line = None);
                status.warnings.clear();
            }
        });
        Ok(if steered.is_none_or(TreeName::is_root) { status } else { as_seen_by(caller, status) })
    }

    pub fn status(&self, caller: &Caller, query: &TreeQuery) -> Result<Status> {
        let trees = self.listed_trees(caller, query, "read the status")?;
        query.tree.as_ref().map(|tree| self.declared_record(tree)).transpose()?;
        let mut status = self.current_status(|tree| trees.as_ref().is_none_or(|trees| trees.contains(tree)))?;
        let (snapshot, mut warnings) = (self.snapshot(), BTreeMap::<_, Vec<_>>::new());
        let unset = unset_secrets(&snapshot, snapshot.state(), snapshot.state());
        for warning in unset.into_iter().chain(snapshot.catalog.cycles().iter().cloned()) {
            let tree = warning.about.as_ref().and_then(|key| snapshot.state().tree_of(key));
            warnings.entry(tree.cloned().unwrap_or_default()).or_default().push(warning);
        }
        status.for_each(|tree, status| drop(status.warnings.splice(..0, warnings.remove(tree).unwrap_or_default())));
        Ok(as_seen_by(caller, status))
    }
}

fn as_seen_by(caller: &Caller, status: Status) -> Status {
    let Status { state, daemon, .. } = status;
    match caller.actor.may_read(&TreeName::ROOT) {
        true => status,
        false => Status { state, daemon, trees: status.trees, root_is_hidden: true, ..Status::default() },
    }
}
