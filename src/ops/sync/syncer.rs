//! Keeps the store equal to the source. A wake-up only says "look again": each sync reads the whole tree.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use super::advice;
use crate::base::{Error, ErrorKind, Result};
use crate::config::{Diagnostic, Loaded, Loader};
use crate::model::{OWNER, State, SyncOutcome};
use crate::ops::{Authority, Service, SyncFailure, SyncRecord, Syncing, Wake};
use crate::runtime::{SecretSource, now};
use crate::store::Duty;
use crate::tree::watch::Watch;
use crate::tree::{Contents, SourceError, folder};

/// An editor's save is several events. Reading waits for a gap this long, but no longer than `LONGEST_BURST`.
const QUIET: Duration = Duration::from_millis(40);
const LONGEST_BURST: Duration = Duration::from_millis(400);
/// How long a folder must be unchanged before something is deleted, so that a half-written file deletes nothing.
const STILLNESS: Duration = Duration::from_secs(1);
/// How long serving waits for the first sync. A remote that hangs must not keep the last good state from running.
const FIRST_SYNC: Duration = Duration::from_secs(5);
/// How soon a store that has failed is tried again.
const AFTER_FAILURE: Duration = Duration::from_secs(2);
const MOST_LOGGED: usize = 20;

pub(super) struct Syncer<'a> {
    pub service: &'a Service,
    pub syncing: &'a Syncing,
    pub subject: Option<String>,
    pub trust_root: Option<String>,
    /// Kept between syncs, so that only changed files are parsed.
    pub loader: Loader,
    /// A folder's files as last read, and since when they have been so.
    seen: (Contents, Instant),
    /// While the source and the store stay like this, a sync has nothing to do.
    settled: Option<Situation>,
    /// The problems that were last logged, so that a poll does not repeat them.
    logged: Vec<Diagnostic>,
    has_begun: bool,
}

#[derive(PartialEq)]
struct Situation {
    commit: Option<String>,
    revision: u64,
    record: SyncRecord,
    keys: Keys,
}

/// What else decides whether a tree's secrets can be taken: the names in the store, and the age key's time of change.
type Keys = (BTreeSet<String>, Option<SystemTime>);

/// A tree that is up for applying.
pub(super) struct Candidate {
    pub loaded: Loaded,
    pub submodules: Vec<String>,
}

/// Why a sync ended early.
pub(super) enum Halt {
    SyncFailure(SyncFailure),
    /// Nothing is wrong. Look again after this long.
    Later(Duration),
    /// The store failed, so not even a failure can be recorded.
    Failed(Error),
}

pub(super) type Synced<T = ()> = std::result::Result<T, Halt>;

impl Halt {
    pub fn at(commit: Option<&str>, error: &SourceError) -> Self {
        let outcome = match error {
            SourceError::Invalid(_) => SyncOutcome::Invalid,
            SourceError::Unreachable(_) => SyncOutcome::Unreachable,
        };
        Self::SyncFailure(SyncFailure::new(outcome, commit, vec![Diagnostic::new(error.to_string())]))
    }
}

impl From<SourceError> for Halt {
    fn from(error: SourceError) -> Self {
        Self::at(None, &error)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        if error.kind == ErrorKind::Conflict { Self::Later(QUIET) } else { Self::Failed(error) }
    }
}

/// `subject` is whose permissions the tree is applied with, if not `owner`'s or each signer's.
pub fn start_syncing(
    service: &Arc<Service>,
    subject: Option<String>,
    trust_root: Option<String>,
    wakes: Receiver<Wake>,
) -> Result<()> {
    let Some(syncing) = &service.syncing else { return Ok(()) };
    let source = syncing.source.clone();
    service.update_sync(move |record, _| {
        record.follow(&source);
        Ok(())
    })?;
    if let Some(pause) = service.sync_record()?.pause {
        tracing::warn!(by = pause.by, "syncing is paused until `hookwright sync resume`");
    }
    let (done, first_sync) = mpsc::channel();
    drop(syncing.wake.send(Wake::Now(Some(done))));
    let service = service.clone();
    let run = move || {
        let Some(syncing) = &service.syncing else { return };
        let (loader, seen) = (Loader::new(&service.settings.limits), (Contents::default(), Instant::now()));
        let (settled, logged, has_begun) = Default::default();
        Syncer { service: &service, syncing, subject, trust_root, loader, seen, settled, logged, has_begun }
            .run(&wakes);
    };
    crate::runtime::spawn("sync", run)?;
    let _ = first_sync.recv_timeout(FIRST_SYNC);
    Ok(())
}

impl Syncer<'_> {
    fn run(mut self, wakes: &Receiver<Wake>) {
        let (source, wake) = (&self.syncing.source, self.syncing.wake.clone());
        let mut watch =
            (!source.is_git()).then(|| Watch::new(Path::new(&source.location), move || drop(wake.send(Wake::Files))));
        let poll = self.service.settings.sync.poll_interval.into();
        let (mut delay, mut waiting) = (poll, Vec::new());
        loop {
            let mut next = wakes.recv_timeout(delay);
            let burst = Instant::now();
            while let Ok(wake) = next {
                let is_edit = matches!(wake, Wake::Files) && burst.elapsed() < LONGEST_BURST;
                waiting.extend(if let Wake::Now(done) = wake { done } else { None });
                next = wakes.recv_timeout(if is_edit { QUIET } else { Duration::ZERO });
            }
            if matches!(next, Err(RecvTimeoutError::Disconnected)) {
                return;
            }
            watch.iter_mut().for_each(Watch::refresh);
            match self.sync() {
                Err(Halt::Later(later)) => delay = later,
                Err(Halt::Failed(error)) => {
                    tracing::error!("cannot sync: {error}");
                    waiting.drain(..).for_each(|done| drop(done.send(error.clone())));
                    delay = AFTER_FAILURE;
                }
                Ok(()) | Err(Halt::SyncFailure(_)) => (delay, waiting) = (poll, Vec::new()),
            }
        }
    }

    fn sync(&mut self) -> Synced {
        let (record, revision) = (self.service.sync_record()?, self.service.snapshot().catalog.revision);
        if record.pause.is_some() || !self.service.leads(Duty::Sync) {
            return Ok(());
        }
        if !self.has_begun {
            self.service.update_sync(|record, now| {
                record.reading_since = Some(now);
                Ok(())
            })?;
            self.has_begun = true;
            return self.sync();
        }
        // The record can be read a moment before the snapshot that goes with it is there.
        if record.applied.revision > revision {
            return Err(Halt::Later(QUIET));
        }
        let commit = match self.look(&record) {
            Ok(commit) => commit,
            Err(halt) => return self.conclude(&record, Err(halt)).map(drop),
        };
        let situation = Situation { commit, revision, record, keys: self.keys() };
        if self.settled.as_ref() == Some(&situation) {
            if situation.record.failure.is_none() {
                *self.syncing.last_synced.lock() = now();
            }
            return Ok(());
        }
        let Situation { commit, record: began, keys, .. } = situation;
        let applied = match &commit {
            Some(head) => self.apply_commits(&began, head),
            None => self.apply_folder(&began),
        };
        let outcome = self.conclude(&began, applied)?;
        // Someone may have applied another tree already, and then nothing is settled.
        let record = self.service.sync_record()?;
        self.settled = match outcome {
            SyncOutcome::Applied if record.applied.commit == commit => {
                Some(Situation { commit, revision: revision.max(record.applied.revision), record, keys })
            }
            SyncOutcome::Refused | SyncOutcome::Invalid if record.failure.is_some() => {
                Some(Situation { commit, revision, record, keys })
            }
            _ => None,
        };
        Ok(())
    }

    fn keys(&self) -> Keys {
        let (secrets, file) = (&self.service.snapshot().secrets, self.service.settings.secrets.age_key_file.as_ref());
        let stored = secrets.sources().filter(|(_, source)| *source == SecretSource::Store);
        (stored.map(|(name, _)| name.into()).collect(), file.and_then(|file| file.metadata().ok()?.modified().ok()))
    }

    /// Fetches a repository and gives its head, or reads a folder.
    fn look(&mut self, record: &SyncRecord) -> Synced<Option<String>> {
        let source = &self.syncing.source;
        if source.is_git() {
            return self.fetch(record).map(Some);
        }
        let contents = folder::read(Path::new(&source.location), &self.syncing.reader.lock().selection)?;
        if contents != self.seen.0 {
            (self.seen, self.settled) = ((contents, Instant::now()), None);
        }
        Ok(None)
    }

    /// Records and logs the outcome, if the sync came to one.
    fn conclude(&mut self, began: &SyncRecord, applied: Synced) -> Synced<SyncOutcome> {
        self.settled = None;
        match applied {
            Ok(()) => {
                *self.syncing.last_synced.lock() = now();
                if !std::mem::take(&mut self.logged).is_empty() {
                    tracing::info!("the store matches the source again");
                }
                Ok(SyncOutcome::Applied)
            }
            Err(Halt::SyncFailure(failure)) => {
                self.check_turn()?;
                self.service.note_failure(began, &failure)?;
                let SyncFailure { outcome, commit, problems, .. } = failure;
                if problems != self.logged {
                    let secrets = self.service.snapshot().secrets.clone();
                    for problem in problems.iter().take(MOST_LOGGED).map(ToString::to_string) {
                        let problem = &*secrets.redactor.text(&problem);
                        tracing::warn!(state = %outcome, commit, problem, "the source is not applied");
                    }
                    self.logged = problems;
                }
                Ok(outcome)
            }
            Err(halt) => Err(halt),
        }
    }

    fn apply_folder(&mut self, began: &SyncRecord) -> Synced {
        let (loaded, snapshot) = (self.loader.load(&self.seen.0.files), self.service.snapshot());
        let tree = valid(&loaded, None)?;
        if let Some(rest) = STILLNESS.checked_sub(self.seen.1.elapsed())
            && snapshot.state().entries.iter().any(|(key, entry)| entry.managed && !tree.entries.contains_key(key))
        {
            return Err(Halt::Later(rest));
        }
        let candidate = Candidate { loaded, submodules: self.seen.0.submodules.clone() };
        self.apply(began, None, &candidate, &Authority::Subject(self.subject.as_deref().unwrap_or(OWNER).into()))
    }

    /// A replica that was frozen since it read the source may hold an old one.
    pub fn check_turn(&self) -> Synced {
        if self.service.leads(Duty::Sync) { Ok(()) } else { Err(Halt::Later(QUIET)) }
    }

    pub fn apply(
        &self,
        began: &SyncRecord,
        commit: Option<&str>,
        candidate: &Candidate,
        authority: &Authority,
    ) -> Synced {
        self.check_turn()?;
        let Candidate { loaded, submodules } = candidate;
        let (source, tree) = (&self.syncing.source, valid(loaded, commit)?);
        let report = self.service.apply_synced(began, (source, commit), (loaded, tree, submodules), authority)?;
        if let Some(revision) = report.revision {
            tracing::info!(revision, commit, changes = report.changes.len(), "applied");
            for warning in report.warnings.iter().take(MOST_LOGGED) {
                tracing::warn!(warning = warning.to_string(), "config");
            }
        }
        Err(Halt::SyncFailure(match report.failure {
            None => return Ok(()),
            Some(failure) if failure.kind == ErrorKind::Invalid => {
                SyncFailure::new(SyncOutcome::Invalid, commit, report.errors)
            }
            Some(failure) => {
                let (snapshot, deletes_much) = (self.service.snapshot(), failure.kind == ErrorKind::Conflict);
                let stored = snapshot.state();
                let mut problems = report.errors;
                problems.extend(advice::inactive_subject(stored, authority));
                problems.push(advice::how_to_accept(source, commit, deletes_much));
                // A tree that has lost most of its files turns everything off, and hardly on purpose.
                problems.extend(advice::held_up_disablings(stored, &stored.with_tree(tree)).filter(|_| !deletes_much));
                SyncFailure { refusals: report.refusals, ..SyncFailure::new(SyncOutcome::Refused, commit, problems) }
            }
        }))
    }
}

pub(super) fn valid<'a>(loaded: &'a Loaded, commit: Option<&str>) -> Synced<&'a State> {
    let invalid =
        || Halt::SyncFailure(SyncFailure::new(SyncOutcome::Invalid, commit, loaded.diagnostics.errors.clone()));
    loaded.state.as_ref().ok_or_else(invalid)
}
