//! What each transaction does first and last on a store that other processes write too.

use std::sync::Arc;

use rand::RngExt;

use super::Snapshot;
use super::work::Memory;
use crate::base::{Duration, Error, Id, Ids, Result, Time};
use crate::engine::FrameId;
use crate::store::{Connection, Tx};

/// Enough for a full batch. A transaction that needs more, starts over with more.
const IDS_PER_TRANSACTION: u32 = 1 << 14;
/// A notification takes a lock on the whole database until its commit, so a backlog is announced only this often.
const ALERT_EVERY: Duration = Duration::millis(100);

#[derive(Default)]
pub(super) struct Sharing {
    /// The calls that the transaction will end, each with its frame.
    pub ending: Vec<(Id, FrameId)>,
    extra_ids: u32,
    /// The last of the ids that are set aside.
    last_id: Option<Id>,
    alerted_at: Time,
}

impl Sharing {
    /// Gets ids, and catches up with what others have changed.
    pub fn begin(
        &mut self,
        connection: &mut dyn Connection,
        memory: &mut Memory,
        snapshot: &mut Arc<Snapshot>,
        now: Time,
    ) -> Result<Ids> {
        self.last_id = None;
        let count = IDS_PER_TRANSACTION.saturating_add(self.extra_ids);
        let lowest = Id::floor(now).plus(memory.random.random_range(1..IDS_PER_TRANSACTION));
        let share = connection.share(lowest, count)?.ok_or_else(|| Error::internal("the store is not a shared one"))?;
        self.last_id = Some(share.first_id.plus(count - 1));
        memory.agenda.has_due_waits = share.has_due_waits;
        let mut tx = Tx::new(connection);
        if share.generation != snapshot.generation {
            *snapshot = Arc::new(Snapshot::load(&mut tx, &memory.vault, share.generation, Some(snapshot))?);
            memory.agenda.is_current = false;
        }
        // A replica with the wrong key would fail every run that needs a secret. It leaves them to the others.
        snapshot.secrets.unusable().filter(|_| memory.public_url.is_some()).map_or(Ok(()), Err)?;
        tx.prepare_to_settle(&self.ending).map(|()| Ids::after(Id(share.first_id.0 - 1)))
    }

    pub fn finish(
        &mut self,
        connection: &mut dyn Connection,
        memory: &Memory,
        ids: &Ids,
        has_written: bool,
        now: Time,
    ) -> Result<()> {
        if self.shortfall(ids) > 0 {
            return Err(Error::unavailable("the transaction has run out of ids"));
        }
        let is_quiet = now < self.alerted_at || self.alerted_at + ALERT_EVERY <= now;
        // A daemon sees to what it makes due itself, for as long as it has room.
        if has_written && (memory.owner.is_none() || (is_quiet && memory.agenda.queues.has_backlog(now))) {
            self.alerted_at = now;
            connection.alert_others();
        }
        Ok(())
    }

    fn shortfall(&self, ids: &Ids) -> u32 {
        self.last_id.map_or(0, |last| (ids.last().0 - last.0).clamp(0, u32::MAX.into()) as u32)
    }

    /// Returns whether the transaction took more ids than were set aside. The next try then gets enough.
    pub fn grow_to(&mut self, ids: &Ids) -> bool {
        let shortfall = self.shortfall(ids);
        self.extra_ids = self.extra_ids.saturating_add(shortfall.saturating_mul(2));
        shortfall > 0
    }

    pub fn reset(&mut self) {
        self.ending.clear();
        self.extra_ids = 0;
    }
}
