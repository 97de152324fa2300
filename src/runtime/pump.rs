//! The last part of every transaction: due waits, timers, the drain and queued calls. So nothing waits for a poll, and
//! an event can reach its hook's first call in a single commit.

use std::time::{Duration, Instant};

use super::Work;
use super::pacing::provisional;
use super::work::Agenda;
use crate::base::{self, Error, ErrorKind, Id, Result, Time};
use crate::engine::{FrameId, Input};

const TIMERS_PER_TRANSACTION: u32 = 256;
/// After this long, what is still due is left to the next transaction, so that waiting callers get their answers.
const TIME_SLICE: Duration = Duration::from_millis(20);
/// How soon to look again at what is due, but locked by another replica.
const WHILE_LOCKED: base::Duration = base::Duration::millis(25);

/// The row that the pump was handling when it failed.
#[derive(Clone, Copy)]
pub(super) enum FailedRow {
    Run(Id),
    Delivery(Id),
}

impl FailedRow {
    /// A run is given up only for a fault of its own, never because the store is in trouble.
    pub fn answers_for(self, error: &Error) -> bool {
        matches!(self, Self::Delivery(_)) || error.kind == ErrorKind::Internal
    }
}

impl Work<'_> {
    pub(super) fn pump(&mut self) -> Result<()> {
        self.current_row = None;
        if !self.memory.agenda.is_current {
            self.memory.agenda = Agenda {
                timers: self.tx.next_wake()?,
                deliveries: self.tx.next_delivery_due()?,
                has_due_waits: !self.snapshot.subscriptions.is_empty() && !self.tx.due_waits(1)?.is_empty(),
                queues: self.tx.queued_lanes(None)?.into_iter().collect(),
                is_current: true,
            };
        }
        if self.memory.agenda.has_due_waits {
            let due = self.tx.due_waits(TIMERS_PER_TRANSACTION)?;
            self.handle_each(&due, |id| FailedRow::Run(id.run), |work, id| work.look_for_events(&[id]))?;
            self.memory.agenda.has_due_waits = !self.tx.due_waits(1)?.is_empty();
        }
        if self.memory.agenda.timers.is_some_and(|at| at <= self.now) {
            let roots = self.tx.due_runs(self.now, TIMERS_PER_TRANSACTION)?;
            let inner = self.tx.due_frames(self.now, TIMERS_PER_TRANSACTION)?;
            // In turns, so that neither kind can take all of the time.
            let turns = (0..roots.len().max(inner.len())).flat_map(|at| [roots.get(at), inner.get(at)]);
            let due: Vec<FrameId> = turns.flatten().copied().collect();
            self.handle_each(&due, |id| FailedRow::Run(id.run), |work, id| work.feed(id, Input::Tick))?;
            self.memory.agenda.timers = self.tx.next_wake()?.map(|at| self.next_look(at, due.len()));
        }
        if self.memory.agenda.deliveries.is_some_and(|at| at <= self.now) {
            let due = self.tx.due_deliveries(self.now, self.settings().hooks.drain_batch_size)?;
            self.handle_each(&due, FailedRow::Delivery, Self::deliver)?;
            self.memory.agenda.deliveries = self.tx.next_delivery_due()?.map(|at| self.next_look(at, due.len()));
        }
        self.start_queued_calls()
    }

    /// What only waits its turn was due when it was queued, and must not wait for that time to come round again.
    pub(super) fn follow_the_clock_back(&mut self) -> Result<()> {
        self.memory.agenda.is_current = false;
        self.tx.hasten_calls(self.now)?;
        self.tx.hasten_permits(provisional(self.now))?;
        self.tx.hasten_deliveries(self.now)
    }

    /// When to look at what is due at `at`, after a look that found this many rows.
    pub(super) fn next_look(&self, at: Time, found: usize) -> Time {
        if found == 0 && at <= self.now { self.now + WHILE_LOCKED } else { at }
    }

    fn handle_each<T: Copy>(
        &mut self,
        ids: &[T],
        blame: fn(T) -> FailedRow,
        handle: fn(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        let began = Instant::now();
        for &id in ids {
            self.refuel();
            self.current_row = Some(blame(id));
            handle(self, id)?;
            if began.elapsed() > TIME_SLICE || self.tx.is_heavy() {
                break;
            }
        }
        self.current_row = None;
        Ok(())
    }

    /// For the rows that made earlier tries of this transaction fail.
    pub(super) fn set_aside(&mut self, failed_rows: &[(FailedRow, Error)]) -> Result<()> {
        failed_rows.iter().try_for_each(|(row, error)| match *row {
            FailedRow::Run(id) => self.give_up(id, error),
            FailedRow::Delivery(id) => self.postpone_delivery(id, error),
        })
    }
}
