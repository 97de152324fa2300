//! Keeps the store equal to one tree. Each sync reads all of the tree, whatever woke it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use super::fetch::Look;
use super::outcome::{Halt, MOMENT, SyncFailure, Synced};
use super::reading::Reading;
use super::{SyncRecord, Syncing};
use crate::base::Result;
use crate::config::Diagnostic;
use crate::model::{Actor, OWNER, SyncOutcome, TreeName};
use crate::ops::caller::record_refusal;
use crate::ops::offers::{Authority, Offer};
use crate::ops::report::overtaken;
use crate::ops::{Caller, Proposal, Service};
use crate::runtime::{SecretSource, now};
use crate::tree::{Contents, Place, Reader};

/// How long a folder must be unchanged before something is deleted, so that a half-written file deletes nothing.
const STILLNESS: Duration = Duration::from_secs(1);
const MOST_LOGGED: usize = 20;

pub(super) struct Syncer {
    place: Place,
    reader: Option<Reader>,
    /// Its files as last read, if they could be, and since when they have been so.
    seen: (Option<Contents>, Instant),
    /// While the source and the store stay like this, a sync has nothing to do.
    settled: Option<Situation>,
    /// Whether its last failure may be down to a tree that it declares, and so end with no change to its own files.
    waits_for_trees: bool,
    /// The last applied commit, and since when that has been known.
    base: (Option<String>, Instant),
    /// The problems that were last logged, so that a poll does not repeat them.
    logged: Vec<Diagnostic>,
}

#[derive(PartialEq)]
struct Situation {
    commit: Option<String>,
    record: SyncRecord,
    /// For a tree that could not be applied, what else that may be down to.
    surroundings: Option<Surroundings>,
}

/// The revision, the names of the secrets in the store, and the age key's time of change.
type Surroundings = (u64, BTreeSet<String>, Option<SystemTime>);

/// One sync of a tree.
pub(super) struct Turn<'a> {
    pub service: &'a Service,
    pub syncing: &'a Syncing,
    /// Until then other origins may have news that has not been fetched, such as a claim to what this one deletes.
    pub deletes_from: Option<Instant>,
}

impl Syncer {
    pub fn new(place: Place) -> Self {
        let (seen, base) = ((None, Instant::now()), (None, Instant::now()));
        Self { place, reader: None, seen, settled: None, waits_for_trees: false, base, logged: Vec::new() }
    }

    /// Gives the outcome, unless it is not this tree's or this replica's turn. A failure is an outcome, and no `Halt`.
    pub fn sync(&mut self, turn: &Turn, look: &Synced<Look>) -> Synced<Option<SyncOutcome>> {
        let (service, tree) = (turn.service, self.place.tree.clone());
        let (record, surroundings) = (service.sync_record(&tree)?, surroundings(service));
        if record.pause.is_some() || !service.has_sync_turn()? {
            return Ok(None);
        }
        // The record can be read a moment before the snapshot that goes with it is there.
        if record.applied.revision > surroundings.0 {
            return Err(Halt::Later(MOMENT));
        }
        if record.base_commit != self.base.0 {
            self.base = (record.base_commit.clone(), Instant::now());
        }
        let mut reader = match self.reader.take() {
            Some(reader) => Ok(reader),
            None => turn.syncing.reader(&self.place, &service.settings.limits),
        };
        let applied = match (look, &mut reader) {
            (Ok(look), Ok(reader)) => self.catch_up(turn, reader, look, &record, &surroundings),
            (Err(halt), _) => Err(halt.clone()),
            (_, Err(error)) => Err(error.clone().into()),
        };
        self.reader = reader.ok();
        self.reader.iter_mut().flat_map(|reader| &mut reader.mirror).for_each(|mirror| mirror.rest());
        let outcome = match applied {
            Ok(Progress::Settled) => record.failure.map_or(SyncOutcome::Applied, |(outcome, _)| outcome),
            applied => {
                self.settled = None;
                let outcome = self.conclude(service, &record, applied.map(drop))?;
                let commit = look.as_ref().ok().and_then(|look| look.commit().map(String::from));
                let ended = service.sync_record(&tree)?;
                if may_have_missed_another(service, &tree, &record, &ended)? {
                    return Err(Halt::Later(Duration::ZERO));
                }
                self.settle(outcome, commit, ended, surroundings);
                outcome
            }
        };
        if outcome == SyncOutcome::Applied {
            turn.syncing.last_synced.lock().insert(tree, now());
        }
        Ok(Some(outcome))
    }

    fn settle(&mut self, outcome: SyncOutcome, commit: Option<String>, record: SyncRecord, surroundings: Surroundings) {
        // Someone may have applied another tree already, and then nothing is settled.
        self.settled = match outcome {
            SyncOutcome::Applied if record.applied.commit == commit && record.failure.is_none() => {
                Some(Situation { commit, record, surroundings: None })
            }
            SyncOutcome::Refused | SyncOutcome::Invalid if record.failure.is_some() && !self.waits_for_trees => {
                Some(Situation { commit, record, surroundings: Some(surroundings) })
            }
            _ => None,
        };
    }

    fn catch_up(
        &mut self,
        turn: &Turn,
        reader: &mut Reader,
        look: &Look,
        began: &SyncRecord,
        surroundings: &Surroundings,
    ) -> Synced<Progress> {
        let (&Turn { service, syncing, .. }, head, place) = (turn, look.commit(), &self.place.clone());
        look.share_with(reader);
        let mut reading =
            Reading { service, syncing, place, reader, catalog: service.snapshot().catalog.clone(), began };
        let settled = self
            .settled
            .as_ref()
            .filter(|it| it.record == *began && it.surroundings.as_ref().is_none_or(|then| then == surroundings));
        if head.is_some() && settled.is_some_and(|it| it.commit.as_deref() == head) {
            return Ok(Progress::Settled);
        }
        let unapplied = head.map(|head| reading.unapplied(head)).transpose()?.flatten();
        if head.is_some() && unapplied.is_none() && began.base_commit.is_some() && look.began < self.base.1 {
            return Err(Halt::Stale);
        }
        let contents = reading.contents(head).map_err(|error| Halt::at(head, &error));
        let is_as_seen = contents.as_ref().is_ok_and(|contents| Some(contents) == self.seen.0.as_ref());
        if is_as_seen && settled.is_some() {
            let Some(head) = head else { return Ok(Progress::Settled) };
            if let Some(commits) = unapplied.as_ref().filter(|_| began.failure.is_none())
                && self.are_all_as_seen(&mut reading, commits)?
            {
                return self.pass(service, began, head);
            }
        }
        self.settled = None;
        if !is_as_seen {
            self.seen = (contents.clone().ok(), Instant::now());
        }

        let candidate = contents.map(|contents| reading.load(head, &contents));
        let draft = candidate.as_ref().ok().map(|candidate| candidate.draft.clone());
        let applied = reading.offer(head, candidate).and_then(|offer| self.apply(turn, &reading, offer, look));
        let Err(Halt::Failure(mut failure)) = applied else { return applied };
        if let Some(Ok(Some(first))) = head.map(|head| reading.offer_first_commit(head))
            && let applied @ Err(Halt::Later(_) | Halt::Store(_)) = self.apply(turn, &reading, first, look)
        {
            return applied;
        }
        let stored = reading.stored();
        self.waits_for_trees = draft
            .iter()
            .filter(|it| it.is_sound())
            .flat_map(|it| it.state.trees())
            .any(|(name, tree)| stored.moves(&name, tree));
        failure.stakes =
            draft.filter(|_| stored.has_trees()).map(|it| stored.stakes(&place.tree, &it.state)).unwrap_or_default();
        failure.backlog = unapplied.map_or(0, |commits| commits.len() as u64);
        Err(Halt::Failure(failure))
    }

    /// A commit that undoes another has to be judged too.
    fn are_all_as_seen(&self, reading: &mut Reading, commits: &[String]) -> Synced<bool> {
        for commit in commits.iter().rev().skip(1) {
            if reading.files(commit)?.as_ref() != self.seen.0.as_ref().map(|seen| &seen.files) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// For commits that leave this tree's files alone, as most do where many trees share a repository.
    fn pass(&self, service: &Service, began: &SyncRecord, head: &str) -> Synced<Progress> {
        service.check_sync_turn()?;
        let (began, head) = (began.clone(), Some(head.to_owned()));
        service.update_sync(&self.place.tree, move |record, _| {
            record.check_still(&began)?;
            (record.applied.commit, record.base_commit) = (head.clone(), head.clone());
            Ok(())
        })?;
        Ok(Progress::Applied)
    }

    fn apply(&self, turn: &Turn, reading: &Reading, offer: Offer, look: &Look) -> Synced<Progress> {
        let (service, stored, tree) = (turn.service, reading.stored(), &self.place.tree);
        let still_at = offer.commit.is_none().then(|| self.seen.1 + STILLNESS);
        if let Some(rest) = still_at.max(turn.deletes_from).and_then(|at| at.checked_duration_since(Instant::now()))
            && stored.resources_of(tree).any(|(key, _)| !offer.draft.state.entries.contains_key(key))
        {
            return Err(Halt::Later(if still_at > turn.deletes_from { rest } else { rest.min(MOMENT) }));
        }
        let caller = Caller::internal(match (&offer.authority, self.place.declaration()) {
            (Authority::Subject(subject), _) if subject != OWNER => {
                Actor { via: Some(OWNER.into()), ..Actor::nobody(subject) }
            }
            (_, Some(declaration)) => Actor::nobody(declaration.principal.to_string()),
            _ => Actor::nobody(OWNER),
        });
        let offers = service.with_companions(offer.clone(), &self.place, look, &caller)?;
        service.check_sync_turn()?;
        let (source, by) = (self.place.address.id.to_string(), offer.by(stored, &caller.actor));
        let proposal = Proposal { source, on_behalf_of: Some(by), ..Proposal::default() };
        let report = service
            .enact(&caller, &proposal, |snapshot, caller| service.plan_offers(&offers, snapshot, caller, false))?;
        let (commit, tree) = (offer.commit.as_deref(), (!tree.is_root()).then_some(&**tree));
        if let Some(revision) = report.revision {
            tracing::info!(tree, revision, commit, changes = report.changes.len(), "applied");
            for warning in report.warnings.iter().take(MOST_LOGGED) {
                tracing::warn!(tree, warning = warning.to_string(), "config");
            }
        }
        match report.failure {
            Some(_) => Err(reading.adviser().of_report(&offer, report).into()),
            None if commit == look.commit() => Ok(Progress::Applied),
            // That was its trust root.
            None => Err(Halt::Later(Duration::ZERO)),
        }
    }

    /// Records and logs the outcome, if the sync came to one.
    fn conclude(&mut self, service: &Service, began: &SyncRecord, applied: Synced) -> Synced<SyncOutcome> {
        let tree = (!self.place.tree.is_root()).then_some(&*self.place.tree);
        let Err(halt) = applied else {
            if !std::mem::take(&mut self.logged).is_empty() {
                tracing::info!(tree, "the store matches the source again");
            }
            return Ok(SyncOutcome::Applied);
        };
        let Halt::Failure(failure) = halt else { return Err(halt) };
        service.check_sync_turn()?;
        record_failure(service, &self.place, began, &failure)?;
        let SyncFailure { outcome, commit, problems, .. } = *failure;
        if problems != self.logged {
            let secrets = service.snapshot().secrets.clone();
            for problem in problems.iter().take(MOST_LOGGED).map(ToString::to_string) {
                let problem = &*secrets.redactor.text(&problem);
                tracing::warn!(tree, state = %outcome, commit, problem, "the source is not applied");
            }
            self.logged = problems;
        }
        Ok(outcome)
    }
}

enum Progress {
    /// Nothing is new.
    Settled,
    Applied,
}

fn record_failure(service: &Service, place: &Place, began: &SyncRecord, failure: &SyncFailure) -> Result<()> {
    let (place, began, failure) = (place.clone(), began.clone(), failure.clone());
    let written = service.writer.write(move |work| {
        SyncRecord::update(work, &place.tree, |record, work| {
            record.check_still(&began)?;
            place.is_current_in(work.snapshot.state()).then_some(()).ok_or_else(overtaken)?;
            let news = record.note_failure(&failure, work);
            news.iter().try_for_each(|it| record_refusal(work, Some(&place.tree), &it.signer, &it.action, &it.missing))
        })
    });
    written.wait()
}

/// Two trees that need each other can fail at once, each before the other's record says that it waits. The later to
/// record its failure sees both, and so tries once more.
fn may_have_missed_another(service: &Service, tree: &TreeName, began: &SyncRecord, ended: &SyncRecord) -> Synced<bool> {
    if ended.stakes.is_empty() || (began.stakes == ended.stakes && began.unapplied_heads == ended.unapplied_heads) {
        return Ok(false);
    }
    let snapshot = service.snapshot();
    let records = service.store.read(|tx| SyncRecord::load_all(tx, snapshot.state()))?;
    Ok(records.iter().any(|(other, record)| other != tree && !record.stakes.is_empty()))
}

fn surroundings(service: &Service) -> Surroundings {
    let (snapshot, file) = (service.snapshot(), service.settings.secrets.age_key_file.as_ref());
    let stored = snapshot.secrets.sources().filter(|(_, source)| *source == SecretSource::Store);
    let changed_at = file.and_then(|file| file.metadata().ok()?.modified().ok());
    (snapshot.catalog.revision, stored.map(|(name, _)| name.into()).collect(), changed_at)
}
