//! Group commit: many operations in one transaction, where one that fails does not fail its neighbours.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::{Rng, RngExt};

use super::metrics::Note;
use super::pump::FailedRow;
use super::sharing::Sharing;
use super::slots::Slots;
use super::work::{Agenda, Memory};
use super::{Call, Catalog, Snapshot, Vault, Work, former_secrets, retention, without_panics};
use crate::base::{Duration, Error, ErrorKind, Id, Ids, Result, Time};
use crate::settings::Settings;
use crate::store::{Connection, Local, Owner, StoredCall, Tx};

/// How long timers, the drain and queued calls rest after the store has failed.
const REST: Duration = Duration::millis(500);
/// How many rows may fail in one transaction before the fault is taken to be the store's.
const MOST_FAILED_ROWS: usize = 16;
/// How often a transaction starts over because it met another process's.
const MOST_RETRIES: usize = 8;

/// An operation on the store. It may be run again after a neighbour's failure was rolled back.
pub type Job<'a> = dyn FnMut(&mut Work) -> Result<()> + Send + 'a;

pub struct Setup {
    pub settings: Arc<Settings>,
    pub vault: Vault,
    /// Set for a daemon, which makes calls, fires timers and drains the outbox. A command without one only queues.
    pub public_url: Option<String>,
    pub random: Box<dyn Rng + Send>,
}

pub struct Core {
    connection: Box<dyn Connection>,
    local: Local,
    memory: Memory,
    snapshot: Arc<Snapshot>,
    owner: Owner,
    resting_until: Time,
    /// Set if other processes write the store too.
    sharing: Option<Sharing>,
    /// Attempts that a failed commit would have begun. If it took effect after all, they are ours and nobody makes
    /// them, so the next transaction queues them again.
    doubtful: BTreeMap<Id, StoredCall>,
    /// The time of the last pump, as an id, since at the start only the store's newest id tells it.
    pumped_at: Id,
    /// Why nothing may be written, if the store lives on elsewhere.
    moved: Option<Error>,
}

#[derive(Default)]
pub struct Committed {
    /// One for each job, in order.
    pub results: Vec<Result<()>>,
    /// The calls to make now.
    pub calls: Vec<Call>,
    pub(super) notes: Vec<Note>,
}

/// Why a transaction was rolled back.
enum Abort {
    Job(usize, Error),
    Pump(Option<FailedRow>, Error),
    Store(Error),
}

impl Memory {
    fn new(Setup { settings, vault, public_url, random }: Setup, owner: Owner) -> Self {
        Self {
            slots: Slots::new(&settings.steps),
            owner: public_url.is_some().then_some(owner),
            agenda: Agenda { has_due_waits: true, ..Agenda::default() },
            definitions: Default::default(),
            turns: Default::default(),
            settings,
            public_url,
            vault,
            random,
        }
    }
}

impl Core {
    pub fn open(mut connection: Box<dyn Connection>, setup: Setup) -> Result<Self> {
        let Setup { settings, vault, public_url, mut random } = setup;
        let is_active = public_url.is_some();
        connection.begin()?;
        let share = connection.share(Id::default(), 1)?;
        let mut tx = Tx::new(&mut *connection);
        let generation = share.as_ref().map_or(0, |share| share.generation);
        let (snapshot, ids) = (Arc::new(Snapshot::load(&mut tx, &vault, generation, None)?), Ids::after(tx.last_id()?));
        let moved = tx.moved_to()?.map(|address| {
            Error::conflict(format!(
                "this store was migrated to {address}, and its live runs would go on twice; use that with --store"
            ))
        });
        if is_active {
            moved.clone().or(snapshot.secrets.unusable()).map_or(Ok(()), Err)?;
            vault.declare_key(&mut tx)?;
            let newest = share.as_ref().map_or(ids.last(), |share| share.first_id);
            former_secrets::remember_outside(
                &mut tx,
                &vault,
                snapshot.secrets.of_variables_and_files(),
                newest.plus(1),
            )?;
            retention::start_clock(&mut tx, ids.last())?;
        }
        // Where there are replicas, a call is queued again when its owner's lease ends.
        if is_active && share.is_none() {
            tx.recover_calls()?;
        }
        connection.commit()?;
        if is_active && let Err(error) = connection.stamp() {
            tracing::warn!("cannot stamp the store: {error}");
        }
        let owner = share.as_ref().map_or_else(|| Owner(random.random_range(1..i64::MAX)), |share| share.owner);
        let pumped_at = ids.last();
        let local = Local::new(ids, share.is_none());
        let memory = Memory::new(Setup { settings, vault, public_url, random }, owner);
        let sharing = share.map(|_| Sharing::default());
        let (resting_until, doubtful) = Default::default();
        Ok(Self { connection, local, memory, snapshot, owner, resting_until, sharing, doubtful, pumped_at, moved })
    }

    /// Empties a store in memory, and forgets all but the secrets, whose redactor costs more than all the rest to make.
    pub fn start_over(mut self) -> Result<Self> {
        self.connection.clear()?;
        let (catalog, secrets) = (Arc::new(Catalog::new(0, Default::default())), self.snapshot.secrets.clone());
        let (tokens, subscriptions, holds) = Default::default();
        let snapshot = Arc::new(Snapshot { catalog, secrets, tokens, subscriptions, holds, generation: 0 });
        let Memory { settings, vault, public_url, random, .. } = self.memory;
        let memory = Memory::new(Setup { settings, vault, public_url, random }, self.owner);
        let (local, (resting_until, doubtful, pumped_at)) = (Local::new(Ids::default(), true), Default::default());
        Ok(Self { memory, snapshot, local, resting_until, doubtful, pumped_at, ..self })
    }

    /// As of the last commit.
    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.snapshot
    }

    pub(super) fn settings(&self) -> &Arc<Settings> {
        &self.memory.settings
    }

    pub(super) fn public_url(&self) -> &str {
        self.memory.public_url.as_deref().unwrap_or_default()
    }

    #[cfg(test)]
    pub fn context(&self) -> crate::engine::Context<'_> {
        self.snapshot.context(&self.settings().limits, self.public_url())
    }

    /// Whose name the calls are made in.
    pub fn owner(&self) -> Owner {
        self.owner
    }

    /// From now on new calls are left in the store for the next daemon.
    pub fn wind_down(&mut self) {
        self.memory.owner = None;
    }

    /// Does the store's upkeep, and returns whether there was any.
    pub fn tidy(&mut self) -> bool {
        self.connection.tidy()
    }

    /// Takes what was deleted out of the store's files. False if that has to be tried again.
    pub fn purge(&mut self) -> bool {
        self.connection.purge()
    }

    /// Another process may have made work due.
    pub fn look_again(&mut self) {
        self.memory.agenda.is_current = false;
    }

    /// Says that a job of the next transaction will end this call.
    pub fn expect_end(&mut self, call: &Call) {
        self.sharing.iter_mut().for_each(|sharing| sharing.ending.push((call.stored.id, call.stored.of)));
    }

    /// When [`Core::commit`] next has something to do without being given a job.
    pub fn next_due(&self, now: Time) -> Option<Time> {
        self.memory.owner?;
        let Agenda { timers, deliveries, has_due_waits, queues, is_current } = &self.memory.agenda;
        let calls = queues.next_start(&self.memory.slots).into_iter();
        let due =
            calls.chain(*timers).chain(*deliveries).chain((!is_current || *has_due_waits).then_some(now)).min()?;
        Some(if self.is_resting(now) { due.max(self.resting_until) } else { due })
    }

    /// A rest that seems longer than it can be began before the clock was set back.
    fn is_resting(&self, now: Time) -> bool {
        now < self.resting_until && self.resting_until <= now + REST
    }

    /// Runs the jobs and then whatever is due, in one transaction.
    pub fn commit(&mut self, jobs: &mut [&mut Job], now: Time) -> Committed {
        if let Some(error) = &self.moved {
            return Committed { results: vec![Err(error.clone()); jobs.len()], ..Committed::default() };
        }
        let committed = self.persist(jobs, now);
        self.sharing.iter_mut().for_each(Sharing::reset);
        committed
    }

    fn persist(&mut self, jobs: &mut [&mut Job], now: Time) -> Committed {
        let mut failed: Vec<Option<Error>> = vec![None; jobs.len()];
        let (mut failed_rows, mut retries) = (Vec::new(), 0);
        loop {
            let abort = match self.attempt(jobs, &failed, &failed_rows, now) {
                Ok(committed) => return committed,
                Err(abort) => abort,
            };
            self.connection.rollback();
            self.local.forget_writes();
            (self.memory.agenda.is_current, self.memory.agenda.has_due_waits) = (false, true);
            let needs_more_ids = self.sharing.as_mut().is_some_and(|sharing| sharing.grow_to(&self.local.ids));
            match abort {
                _ if (needs_more_ids || self.connection.should_retry()) && retries < MOST_RETRIES => retries += 1,
                Abort::Job(index, error) => failed[index] = Some(error),
                Abort::Pump(Some(row), error) if row.answers_for(&error) && failed_rows.len() < MOST_FAILED_ROWS => {
                    failed_rows.push((row, error));
                }
                Abort::Pump(_, error) => {
                    tracing::error!("work is held up: {error}");
                    self.resting_until = now + REST;
                }
                Abort::Store(error) => {
                    tracing::error!("cannot commit: {error}");
                    self.resting_until = now + REST;
                    let error = Error::unavailable(error.message);
                    return Committed { results: vec![Err(error); jobs.len()], ..Committed::default() };
                }
            }
        }
    }

    /// Savepoints would cost every job something. Instead, the rare failure after a write rolls all back, and the
    /// others are run again.
    fn attempt(
        &mut self,
        jobs: &mut [&mut Job],
        failed: &[Option<Error>],
        failed_rows: &[(FailedRow, Error)],
        now: Time,
    ) -> std::result::Result<Committed, Abort> {
        let pumps = self.memory.owner.is_some() && !self.is_resting(now);
        self.connection.begin().map_err(Abort::Store)?;
        match &mut self.sharing {
            Some(sharing) => {
                let begun = sharing.begin(&mut *self.connection, &mut self.memory, &mut self.snapshot, now);
                self.local.ids = begun.map_err(Abort::Store)?;
            }
            None => self.local.ids.catch_up(now, &mut *self.memory.random),
        }
        let tx = Tx::writing(&mut *self.connection, &mut self.local);
        let mut work = Work::new(tx, now, self.snapshot.clone(), &mut self.memory);
        for call in self.doubtful.values() {
            work.tx.return_call(call, self.owner).map_err(Abort::Store)?;
        }
        let mut results = Vec::with_capacity(jobs.len());
        for (index, (job, failure)) in jobs.iter_mut().zip(failed).enumerate() {
            let writes = work.tx.writes();
            work.refuel();
            work.tx.begin_operation(true);
            match failure.clone().map_or_else(|| without_panics(|| job(&mut work)), Err) {
                Err(error)
                    if failure.is_none() && (work.tx.writes() > writes || error.kind == ErrorKind::Unavailable) =>
                {
                    return Err(Abort::Job(index, error));
                }
                result => results.push(result),
            }
        }
        work.tx.begin_operation(false);
        if !failed_rows.is_empty() {
            work.set_aside(failed_rows).map_err(Abort::Store)?;
        }
        if pumps && Id::floor(now + Duration::millis(1)) <= self.pumped_at {
            work.follow_the_clock_back().map_err(|error| Abort::Pump(None, error))?;
        }
        if pumps {
            without_panics(|| work.pump()).map_err(|error| Abort::Pump(work.current_row, error))?;
        }
        work.tx.finish().map_err(Abort::Store)?;
        let has_written = work.tx.writes() > 0;
        let Work { snapshot, calls, notes, .. } = work;
        if let Some(sharing) = &mut self.sharing {
            sharing
                .finish(&mut *self.connection, &self.memory, &self.local.ids, has_written, now)
                .map_err(Abort::Store)?;
        }
        if let Err(error) = self.connection.commit() {
            self.doubtful.extend(calls.iter().map(|call| (call.stored.id, call.stored.clone())));
            return Err(Abort::Store(error));
        }
        self.doubtful.clear();
        if pumps {
            self.pumped_at = Id::floor(now);
        }
        self.snapshot = snapshot;
        Ok(Committed { results, calls, notes })
    }
}
