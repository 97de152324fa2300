//! How syncing stands: what is kept of it in the store, and what `status` shows.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{Json, Result, Time, words};
use crate::config::Diagnostic;
use crate::model::{Key, Permission, State, SyncOutcome};
use crate::ops::secrets::unset_secrets;
use crate::ops::{Caller, RefusedChange, Service, SyncFailure};
use crate::runtime::Work;
use crate::store::{Revision, Tx};
use crate::tree::git::DEFAULT_BRANCHES;
use crate::tree::{DefaultBranch, SourceId};

const KEY: &str = "sync";
/// The record is read often, and `validate` lists every error.
const MOST_PROBLEMS: usize = 100;
const MOST_UNAPPLIED_HEADS: usize = 100;

words! {
    SyncState {
        Synced = "synced",
        Refused = "refused",
        Invalid = "invalid",
        Unreachable = "unreachable",
        Paused = "paused",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    /// 0 before the first. In a status, the store's newest, which a command such as `hook update` may have made.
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

/// Part of the store's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SyncRecord {
    pub source: Option<SourceId>,
    pub default_branch: Option<DefaultBranch>,
    /// The last revision that came from a tree.
    pub applied: Applied,
    /// The last commit that was applied, which later ones must descend from. A rollback does not move it.
    pub base_commit: Option<String>,
    /// The heads that were found since and not applied, oldest first. A forge's merge may build on any of them.
    pub unapplied_heads: Vec<String>,
    pub failure: Option<(SyncOutcome, Attempted)>,
    pub problems: Vec<Diagnostic>,
    /// Those of the last applied tree's files.
    pub warnings: Vec<Diagnostic>,
    /// The refusals that are on record since a tree was last applied, and that still hold.
    pub refusals: Vec<RefusedChange>,
    pub reading_since: Option<Time>,
    pub pause: Option<Pause>,
    /// Where each managed hook is declared, to tell someone who tries to update it.
    pub hook_files: BTreeMap<String, String>,
    /// The submodules that the last applied tree had, which are known to hold nothing of the store's.
    pub submodules: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Status {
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
}

pub(in crate::ops) fn for_the_record(findings: &[Diagnostic], work: &Work) -> Vec<Diagnostic> {
    let redact = |text: &str| work.snapshot.secrets.redactor.text(text).into_owned();
    let redacted = findings.iter().take(MOST_PROBLEMS).map(|finding| Diagnostic {
        message: redact(&finding.message),
        source_line: finding.source_line.as_deref().map(redact),
        ..finding.clone()
    });
    redacted.collect()
}

impl SyncRecord {
    pub fn load(tx: &mut Tx) -> Result<Self> {
        Ok(tx.meta(KEY)?.unwrap_or_default())
    }

    /// Changes the record, and makes a `sync:` event if the outcome or the revision is new.
    pub fn update(work: &mut Work, change: impl FnOnce(&mut Self, &mut Work) -> Result<()>) -> Result<()> {
        let before = Self::load(&mut work.tx)?;
        let mut record = before.clone();
        change(&mut record, work)?;
        if record == before {
            return Ok(());
        }
        work.tx.set_meta(KEY, &record)?;
        let is_new = match (&record.failure, &before.failure) {
            (None, None) => record.applied.revision != before.applied.revision,
            (now, then) => now != then,
        };
        if is_new {
            let outcome = record.failure.as_ref().map_or(SyncOutcome::Applied, |(outcome, _)| *outcome);
            let daemon = work.is_daemon();
            let status = Json::of(&record.into_status(&mut work.tx, work.snapshot.state(), daemon)?);
            work.announce_sync(outcome, &status)?;
        }
        Ok(())
    }

    /// Notes the source that a daemon starts with. Naming a ref is how another default branch is chosen.
    pub fn follow(&mut self, source: &SourceId) {
        let followed = |record: &Self| record.source.as_ref().map(|it| (it.location.clone(), record.reference_for(it)));
        let before = followed(self);
        if let Some(reference) = &source.reference {
            let name = reference.strip_prefix("refs/heads/").unwrap_or(reference);
            let branch = DefaultBranch { location: source.location.clone(), name: name.into() };
            self.default_branch = DEFAULT_BRANCHES.contains(&name).then_some(branch);
        }
        self.source = Some(source.clone());
        if followed(self) != before {
            self.unapplied_heads.clear();
        }
    }

    /// The ref to fetch for a source. `None` if it names none, and no branch has been chosen for it.
    pub fn reference_for(&self, source: &SourceId) -> Option<String> {
        source.reference_or(self.default_branch.as_ref())
    }

    /// A submodule is not read, so a folder that turns into one looks as if it had been deleted.
    pub fn check_submodules(&self, submodules: &[String], stored: &State, tree: &State) -> Option<Diagnostic> {
        let known: BTreeSet<&String> = self.submodules.iter().collect();
        let new = submodules.iter().find(|path| !known.contains(path))?;
        let (lost, _) = stored.entries.iter().find(|(key, entry)| entry.managed && !tree.entries.contains_key(key))?;
        Some(Diagnostic::new(format!(
            "{new:?} is a new submodule, and those are not read, so {lost} would be deleted; keep config in ordinary \
             folders, or if the deletion is meant, list the submodule in .hookwrightignore"
        )))
    }

    /// Returns the refusals that are news. A change is refused again with each commit that follows it.
    pub(in crate::ops) fn note_failure(&mut self, attempt: &SyncFailure, work: &Work) -> Vec<RefusedChange> {
        let problems = for_the_record(&attempt.problems, work);
        // A folder has no commit, so other problems are the sign of another revision.
        let is_same = self.failure.as_ref().is_some_and(|(outcome, attempted)| {
            let is_edited =
                attempt.commit.is_none() && *outcome != SyncOutcome::Unreachable && self.problems != problems;
            *outcome == attempt.outcome && attempted.commit == attempt.commit && !is_edited
        });
        if !is_same {
            let revision = work.snapshot.catalog.revision + 1;
            self.failure =
                Some((attempt.outcome, Attempted { revision, commit: attempt.commit.clone(), at: work.now }));
        }
        (self.problems, self.reading_since) = (problems, None);
        if let Some(head) = attempt.commit.as_ref().filter(|head| !self.unapplied_heads.contains(head)) {
            self.unapplied_heads.push(head.clone());
            self.unapplied_heads.drain(..self.unapplied_heads.len().saturating_sub(MOST_UNAPPLIED_HEADS));
        }
        let news = attempt.refusals.iter().filter(|it| !self.refusals.contains(it)).cloned().collect();
        if !attempt.refusals.is_empty() {
            self.refusals = attempt.refusals.clone();
        }
        news
    }

    /// `made` is the revision, if the tree changed anything.
    pub(in crate::ops) fn note_applied(&mut self, made: Option<u64>, commit: Option<String>, by: &str, now: Time) {
        if let Some(revision) = made {
            self.applied = Applied { revision, commit: None, by: Some(by.into()), at: Some(now) };
            self.pause.iter_mut().for_each(|pause| pause.store_changed = true);
        }
        self.applied.commit = commit;
        (self.failure, self.problems, self.warnings, self.refusals, self.reading_since) = Default::default();
    }

    /// The revision comes from the store, since another process may have made one that `state` does not have yet.
    fn into_status(self, tx: &mut Tx, state: &State, daemon: bool) -> Result<Status> {
        let applied = match tx.revisions(u64::MAX, 1)?.pop() {
            Some(Revision { revision, created_at, .. }) => Applied { revision, at: Some(created_at), ..self.applied },
            None => self.applied,
        };
        let (outcome, attempted) = self.failure.unzip();
        Ok(Status {
            state: match outcome {
                _ if self.pause.is_some() => SyncState::Paused,
                None | Some(SyncOutcome::Applied) => SyncState::Synced,
                Some(SyncOutcome::Refused) => SyncState::Refused,
                Some(SyncOutcome::Invalid) => SyncState::Invalid,
                Some(SyncOutcome::Unreachable) => SyncState::Unreachable,
            },
            source: self.source.map(|source| {
                let chosen = self.default_branch.filter(|branch| branch.is_of(&source)).map(|branch| branch.name);
                SourceId { reference: source.reference.or(chosen), ..source }
            }),
            attempted: attempted.map(|attempted| Attempted { revision: applied.revision + 1, ..attempted }),
            applied,
            problems: self.problems,
            warnings: self.warnings,
            reading_since: self.reading_since.filter(|_| daemon && self.pause.is_none()),
            paused: self.pause,
            stops: state.stops.iter().filter(|key| state.entries.contains_key(key)).cloned().collect(),
            unmanaged_hooks: state
                .hooks()
                .filter(|(key, _)| !state.entries[key].managed)
                .map(|(key, _)| key.name.to_string())
                .collect(),
            daemon,
        })
    }
}

impl Service {
    pub fn sync_record(&self) -> Result<SyncRecord> {
        self.store.read(SyncRecord::load)
    }

    pub(in crate::ops) fn current_status(&self) -> Result<Status> {
        let daemon = self.has_daemon()?;
        self.store.read(|tx| SyncRecord::load(tx)?.into_status(tx, self.snapshot().state(), daemon))
    }

    /// The answer to steering the sync, which must not quote the config to someone who may not read it.
    pub(in crate::ops) fn status_for(&self, caller: &Caller) -> Result<Status> {
        let mut status = self.current_status()?;
        if !caller.actor.holds(&Permission::sync("read")) {
            status.problems.iter_mut().for_each(|problem| problem.source_line = None);
            status.warnings.clear();
        }
        Ok(status)
    }

    pub fn status(&self, caller: &Caller) -> Result<Status> {
        self.require(caller, [Permission::sync("read")], "read the status")?;
        let (mut status, snapshot) = (self.current_status()?, self.snapshot());
        let unset = unset_secrets(&snapshot, snapshot.state());
        status.warnings.splice(..0, unset.into_iter().chain(snapshot.catalog.cycles().iter().cloned()));
        Ok(status)
    }
}
