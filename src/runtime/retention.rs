//! Removes what has outlived the retention period, a little at a time so that runs keep flowing.

use super::Work;
use super::metrics::Note;
use crate::base::{Duration, Id, Result, Time};
use crate::store::Tx;

const ROWS_PER_TRANSACTION: u32 = 200;
/// Long enough for whoever still uses one to be told that it has expired, rather than that it is unknown.
const EXPIRED_TOKENS_KEPT: Duration = Duration::days(1);
/// The time that retention goes by. It follows the wall clock, but no faster than time can really have passed.
const CLOCK: &str = "retention_clock";

/// How far one pass has got.
#[derive(Clone, Copy)]
pub struct Sweep {
    after_run: Id,
    /// `None` once the events are done.
    after_event: Option<Id>,
    after_document: Id,
    now: Time,
}

/// For a store that has never been swept. `newest` is its last id from before this process.
pub(super) fn start_clock(tx: &mut Tx, newest: Id) -> Result<()> {
    if newest == Id::default() || tx.meta::<Time>(CLOCK)?.is_some() {
        Ok(())
    } else {
        tx.set_meta(CLOCK, &newest.time())
    }
}

impl Work<'_> {
    /// `elapsed` is the time since the last pass, by a clock that cannot jump. Going at twice that pace makes up for
    /// the time when no daemon ran.
    pub fn begin_sweep(&mut self, elapsed: Duration) -> Result<Sweep> {
        let last: Time = self.tx.meta(CLOCK)?.unwrap_or(self.now);
        let now = self.now.min(last + elapsed + elapsed);
        self.tx.set_meta(CLOCK, &now.max(last))?;
        self.forget_former_secrets()?;
        Ok(Sweep { after_run: Id::default(), after_event: Some(Id::default()), after_document: Id::default(), now })
    }

    /// Does the next part of a pass. Returns `None` once the pass is over. A live run, the events that it
    /// may want, and a pending delivery stay.
    pub fn sweep(&mut self, mut sweep: Sweep) -> Result<Option<Sweep>> {
        let cutoff = sweep.now - self.settings().retention.period();
        let before = Id::floor(cutoff);
        let runs = self.tx.runs_between(sweep.after_run, before, ROWS_PER_TRANSACTION)?;
        let with_data = self.tx.runs_with_data(sweep.after_run, runs.last().map_or(sweep.after_run, |run| run.id))?;
        for run in runs.iter().filter(|run| run.ended_at.is_some_and(|at| at <= cutoff)) {
            self.notes.extend(with_data.contains(&run.id).then_some(Note::Erased));
            self.tx.expire_run(run, with_data.contains(&run.id))?;
        }
        if let Some(after) = sweep.after_event {
            sweep.after_event = self.tx.delete_old_events(after, before, ROWS_PER_TRANSACTION)?;
        }
        let others = self.tx.delete_old_keys(before, ROWS_PER_TRANSACTION)?
            + self.tx.delete_old_deliveries(before, ROWS_PER_TRANSACTION)?
            + self.tx.delete_old_refusals(before, ROWS_PER_TRANSACTION)?
            + self.drop_tokens_expired_by(cutoff.max(sweep.now - EXPIRED_TOKENS_KEPT))?;
        if others > 0 || !runs.is_empty() || sweep.after_event.is_some() {
            sweep.after_run = runs.last().map_or(sweep.after_run, |run| run.id);
            return Ok(Some(sweep));
        }
        let last = self.tx.delete_unused_documents(sweep.after_document, before, ROWS_PER_TRANSACTION)?;
        if last.is_none() {
            self.tx.delete_old_refused(before)?;
            self.tidy_subscriptions()?;
        }
        Ok(last.map(|after_document| Sweep { after_document, ..sweep }))
    }

    fn drop_tokens_expired_by(&mut self, cutoff: Time) -> Result<u64> {
        let expired = self.snapshot.tokens.values().filter(|token| token.expires_at.is_some_and(|at| at <= cutoff));
        let expired: Vec<Id> = expired.map(|token| token.id).take(ROWS_PER_TRANSACTION as usize).collect();
        self.delete_tokens(&expired).map(|()| expired.len() as u64)
    }
}
