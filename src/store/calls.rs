//! The calls that runs are waiting for, each in its lane.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::{FromJson, Text, Tx, cells, to_json};
use super::{Lane, Table, Target};
use crate::base::{Id, Result, Time};
use crate::engine::{FrameId, Round};

pub(super) const HOLDER: &str = "SELECT attempt, replica FROM calls WHERE id = ?1";

/// A process that makes calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Owner(pub i64);

#[derive(Clone, Debug)]
pub struct StoredCall {
    pub id: Id,
    pub of: FrameId,
    pub item: u32,
    pub attempt: u32,
    pub lane: Lane,
    /// Set from a failed attempt until the next begins.
    pub last_error: Option<String>,
    /// When its first attempt began, if it has.
    pub began: Option<Time>,
    pub round: Round,
}

impl StoredCall {
    /// The first attempt at a round.
    pub fn new(id: Id, of: FrameId, item: u32, round: Round, lane: Lane) -> Self {
        Self { id, of, item, attempt: 1, lane, last_error: None, began: None, round }
    }
}

/// A call that polls or pages, after its first round.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CurrentRound {
    /// The position of its branch or item. Any other call is item 0.
    pub item: u32,
    /// Whether it is a page, as against a round of a poll.
    pub is_page: bool,
    /// The number of its round or page, from 1.
    pub round: u32,
    /// When that is made, unless it is under way.
    pub due: Option<Time>,
}

impl CurrentRound {
    /// Such as `Page 3`. It says whose only if it is not the first call's.
    pub fn title(&self) -> String {
        let whose = if self.item > 0 { format!(" for item {}", self.item) } else { String::new() };
        format!("{} {}{whose}", if self.is_page { "Page" } else { "Round" }, self.round)
    }
}

/// A call between a failed attempt and the next.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AwaitedRetry {
    /// The number of the next attempt.
    pub attempt: u32,
    pub due: Time,
    pub error: String,
}

impl Tx<'_> {
    /// Without an owner it is queued.
    pub fn add_call(&mut self, call: &StoredCall, owner: Option<Owner>, due: Time) -> Result<()> {
        let StoredCall { id, of: FrameId { run, frame }, item, attempt, lane, last_error, began, round } = call;
        let sql = "INSERT INTO calls VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)";
        let (owner, round) = (owner.map(|owner| owner.0), (round.number > 0).then(|| to_json(round)));
        // The address of a next page can hold a credential.
        let round = round.as_deref().map(|round| Text(round, true));
        self.write_row(
            Table::Calls,
            sql,
            cells![id, run, item, attempt, owner, lane.0, due, last_error, began, round, frame],
        )
    }

    /// The calls whose turn it is in a lane, each with its frame. One that cannot be read is an error by itself.
    pub fn due_calls(&mut self, lane: &Lane, now: Time, limit: u32) -> Result<Vec<(FrameId, Result<StoredCall>)>> {
        let sql = "SELECT calls.id, run, frame, item, attempt, last_error, began, round FROM calls /*lock JOIN runs ON runs.id = run */
            WHERE replica IS NULL AND lane = ?1 AND due <= ?2 ORDER BY due, calls.id LIMIT ?3
            /*lock FOR UPDATE SKIP LOCKED */";
        let due = self.all(sql, cells![lane.0, now, limit], |row| {
            let (id, of, lane) = (row.next()?, FrameId { run: row.next()?, frame: row.next()? }, lane.clone());
            let rest = || {
                let (item, attempt, last_error, began) = (row.next()?, row.next()?, row.next()?, row.next()?);
                let round = row.next::<Option<FromJson<Round>>>()?.map(|round| round.0).unwrap_or_default();
                Ok(StoredCall { id, of, item, attempt, lane, last_error, began, round })
            };
            Ok((of, rest()))
        })?;
        self.preload_frames(&Vec::from_iter(due.iter().map(|(of, _)| *of)), &[]).map(|()| due)
    }

    pub fn next_call_due(&mut self, lane: &Lane) -> Result<Option<Time>> {
        self.value("SELECT min(due) FROM calls WHERE replica IS NULL AND lane = ?1", cells![lane.0])
    }

    /// Each lane that has queued calls, at one target or at any, and when its first is due. It reads two rows a lane.
    pub fn queued_lanes(&mut self, target: Option<&Target>) -> Result<Vec<(Lane, Time)>> {
        let sql = "WITH RECURSIVE lanes (name) AS (
                SELECT min(lane) FROM calls WHERE replica IS NULL AND lane > ?1
                UNION ALL SELECT (SELECT min(lane) FROM calls WHERE replica IS NULL AND lane > name)
                FROM lanes WHERE name < ?2)
            SELECT name, (SELECT min(due) FROM calls WHERE replica IS NULL AND lane = name) FROM lanes WHERE name < ?2";
        let [first, last] = target.map_or([String::new(), char::MAX.into()], Target::bounds);
        self.all(sql, cells![first, last], |row| Ok((Lane(row.next()?), row.next()?)))
    }

    /// Those of all replicas.
    pub fn count_calls_in_flight(&mut self, target: &Target) -> Result<u32> {
        let sql = "SELECT count(*) FROM calls WHERE replica IS NOT NULL AND lane > ?1 AND lane < ?2";
        let [first, last] = target.bounds();
        Ok(self.value(sql, cells![first, last])?.unwrap_or(0))
    }

    pub fn count_due_calls(&mut self, target: &Target, now: Time) -> Result<u64> {
        let sql = "SELECT count(*) FROM calls WHERE replica IS NULL AND lane > ?1 AND lane < ?2 AND due <= ?3";
        let [first, last] = target.bounds();
        Ok(self.value(sql, cells![first, last, now])?.unwrap_or(0))
    }

    /// Those in which a frame has calls that only wait their turn.
    pub fn lanes_awaited_by(&mut self, of: FrameId, now: Time) -> Result<Vec<Lane>> {
        let sql = "SELECT DISTINCT lane FROM calls WHERE run = ?1 AND frame = ?2 AND replica IS NULL AND due <= ?3";
        self.all(sql, cells![of.run, of.frame, now], |row| row.next().map(Lane))
    }

    pub fn awaited_retries(&mut self, of: FrameId, limit: u32) -> Result<Vec<AwaitedRetry>> {
        let sql = "SELECT attempt, due, last_error FROM calls WHERE run = ?1 AND frame = ?3 AND last_error IS NOT NULL ORDER BY item LIMIT ?2";
        self.all(sql, cells![of.run, limit, of.frame], |row| {
            Ok(AwaitedRetry { attempt: row.next()?, due: row.next()?, error: row.next()? })
        })
    }

    pub fn current_rounds(&mut self, of: FrameId, limit: u32) -> Result<Vec<CurrentRound>> {
        let sql = "SELECT item, round, due, replica FROM calls WHERE run = ?1 AND frame = ?3 AND round IS NOT NULL ORDER BY item LIMIT ?2";
        self.all(sql, cells![of.run, limit, of.frame], |row| {
            let (item, FromJson(Round { number, cursor, .. })) = (row.next()?, row.next()?);
            let (due, replica): (Time, Option<i64>) = (row.next()?, row.next()?);
            Ok(CurrentRound {
                item,
                is_page: cursor.is_some(),
                round: number + 1,
                due: replica.is_none().then_some(due),
            })
        })
    }

    pub fn count_queued_calls(&mut self, now: Time) -> Result<u64> {
        Ok(self.value("SELECT count(*) FROM calls WHERE replica IS NULL AND due <= ?1", cells![now])?.unwrap_or(0))
    }

    pub fn take_call(&mut self, call: &StoredCall, owner: Owner) -> Result<()> {
        self.write_row(
            Table::Calls,
            "UPDATE calls SET replica = ?2, last_error = NULL, began = ?4 WHERE id = ?1 AND run = ?3 AND frame = ?5",
            cells![call.id, owner.0, call.of.run, call.began, call.of.frame],
        )
    }

    /// Makes every queued call due, but for those that wait to be retried or for their next round.
    pub fn hasten_calls(&mut self, now: Time) -> Result<()> {
        let sql =
            "UPDATE calls SET due = ?1 WHERE replica IS NULL AND due > ?1 AND last_error IS NULL AND round IS NULL";
        self.write(Table::Calls, sql, cells![now])
    }

    /// Queues again the calls that were in flight when the last daemon ended.
    pub fn recover_calls(&mut self) -> Result<()> {
        self.write(Table::Calls, "UPDATE calls SET replica = NULL WHERE replica IS NOT NULL", &[])
    }

    /// Queues an attempt again if `owner` has it.
    pub fn return_call(&mut self, call: &StoredCall, owner: Owner) -> Result<()> {
        let sql = "UPDATE calls SET replica = NULL WHERE id = ?1 AND run = ?2 AND frame = ?5 AND attempt = ?3 AND replica = ?4";
        self.write_row(Table::Calls, sql, cells![call.id, call.of.run, call.attempt, owner.0, call.of.frame])
    }

    /// Reads in one go what will be needed to settle these calls, each given with its frame.
    pub fn prepare_to_settle(&mut self, calls: &[(Id, FrameId)]) -> Result<()> {
        let (calls, frames): (Vec<Id>, Vec<FrameId>) = calls.iter().copied().unzip();
        self.preload_frames(&frames, &calls)
    }

    /// Removes a call whose attempt has ended, after its run has been read. False if the owner no longer has that
    /// attempt, whose outcome then must not count.
    pub fn settle_call(&mut self, call: &StoredCall, Owner(owner): Owner) -> Result<bool> {
        if self.is_only_writer() {
            let sql = "DELETE FROM calls WHERE id = ?1 AND run = ?2 AND frame = ?5 AND attempt = ?3 AND replica = ?4";
            let parameters = cells![call.id, call.of.run, call.attempt, owner, call.of.frame];
            return Ok(self.count_written(Table::Calls, sql, parameters)? > 0);
        }
        // The row was read ahead, and the write can then wait for those of the other calls.
        if !self.holds_call(call, Owner(owner))? {
            return Ok(false);
        }
        // It goes even if the owner's lease has ended since, and it is queued again. The run's lock keeps others from
        // taking it meanwhile.
        let sql = "DELETE FROM calls WHERE id = ?1 AND run = ?2 AND frame = ?3";
        self.write_row(Table::Calls, sql, cells![call.id, call.of.run, call.of.frame]).map(|()| true)
    }

    pub fn holds_call(&mut self, call: &StoredCall, Owner(owner): Owner) -> Result<bool> {
        Ok(self.one(HOLDER, cells![call.id], |row| Ok((row.next()?, row.next()?)))?
            == Some((call.attempt, Some(owner))))
    }

    /// Leaves those that are in flight, or were when a daemon ended, and so are about to be again.
    pub fn delete_waiting_calls(&mut self, of: FrameId) -> Result<()> {
        let sql = "DELETE FROM calls WHERE run = ?1 AND frame = ?2 AND (began IS NULL OR last_error IS NOT NULL)";
        self.write(Table::Calls, sql, cells![of.run, of.frame])
    }

    pub fn has_call(&mut self, call: &StoredCall) -> Result<bool> {
        let sql = "SELECT id FROM calls WHERE run = ?1 AND frame = ?2 AND id = ?3";
        Ok(self.value::<Id>(sql, cells![call.of.run, call.of.frame, call.id])?.is_some())
    }

    pub fn has_calls(&mut self, of: FrameId) -> Result<bool> {
        let sql = "SELECT id FROM calls WHERE run = ?1 AND frame = ?2 LIMIT 1";
        Ok(self.value::<Id>(sql, cells![of.run, of.frame])?.is_some())
    }

    pub fn delete_calls(&mut self, of: FrameId) -> Result<()> {
        self.write(Table::Calls, "DELETE FROM calls WHERE run = ?1 AND frame = ?2", cells![of.run, of.frame])
    }

    pub fn delete_calls_of_run(&mut self, run: Id) -> Result<()> {
        self.write(Table::Calls, "DELETE FROM calls WHERE run = ?1", cells![run])
    }
}
