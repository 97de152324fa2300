//! The calls that runs are waiting for: a queue for each host, and the results of unfinished maps.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::runs::{DATA, RUN};
use super::sql::{Tx, cells, to_json};
use crate::base::{Id, Json, Result, Time};
use crate::engine::{Calls, Request};

const HOLDER: &str = "SELECT attempt, owner FROM calls WHERE id = ?1";

/// Who has a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Owner(pub i64);

impl Owner {
    pub const QUEUED: Self = Self(0);
    /// It waits for another item of its map to finish.
    pub const HELD: Self = Self(-1);
}

#[derive(Clone, Debug)]
pub struct StoredCall {
    pub id: Id,
    pub run: Id,
    pub item: u32,
    pub attempt: u32,
    pub host: String,
    /// Set from a failed attempt until the next begins.
    pub last_error: Option<String>,
    pub request: Request,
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
    pub fn add_call(&mut self, call: &StoredCall, owner: Owner, due: Time) -> Result<()> {
        let StoredCall { id, run, item, attempt, host, last_error, request } = call;
        self.write_row(
            "INSERT INTO calls VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
            cells![id, run, item, attempt, owner.0, host, due, last_error, to_json(request)],
        )
    }

    /// The calls whose turn it is at a host, each with its run. One that cannot be read is an error by itself.
    pub fn due_calls(&mut self, host: &str, now: Time, limit: u32) -> Result<Vec<(Id, Result<StoredCall>)>> {
        let sql = "SELECT calls.id, run, item, attempt, last_error, body FROM calls /*lock JOIN runs ON runs.id = run */
            WHERE owner = 0 AND host = ?1 AND due <= ?2 ORDER BY due, calls.id LIMIT ?3 /*lock FOR UPDATE SKIP LOCKED */";
        let due = self.all(sql, cells![host, now, limit], |row| {
            let (id, run) = (row.next()?, row.next()?);
            let mut rest = || {
                let (item, attempt, last_error, request) = (row.next()?, row.next()?, row.next()?, row.json()?);
                Ok(StoredCall { id, run, item, attempt, host: host.into(), last_error, request })
            };
            Ok((run, rest()))
        })?;
        let runs: Vec<Id> = due.iter().map(|(run, _)| *run).collect();
        self.preload(&[(RUN, &runs), (DATA, &runs)]).map(|()| due)
    }

    pub fn next_call_due(&mut self, host: &str) -> Result<Option<Time>> {
        self.value("SELECT min(due) FROM calls WHERE owner = 0 AND host = ?1", cells![host])
    }

    /// Each host that has queued calls, and when its first is due. It reads one row a host.
    pub fn queued_hosts(&mut self) -> Result<Vec<(String, Time)>> {
        let sql = "SELECT host, due FROM calls WHERE owner = 0 AND host > ?1 ORDER BY host, due LIMIT 1";
        let mut hosts: Vec<(String, Time)> = Vec::new();
        while let Some(next) =
            self.one(sql, cells![hosts.last().map_or("", |(host, _)| host)], |row| Ok((row.next()?, row.next()?)))?
        {
            hosts.push(next);
        }
        Ok(hosts)
    }

    pub fn awaited_retries(&mut self, calls: Calls, limit: u32) -> Result<Vec<AwaitedRetry>> {
        let sql = "SELECT attempt, due, last_error FROM calls WHERE id BETWEEN ?1 AND ?2 AND last_error IS NOT NULL
            ORDER BY id LIMIT ?3";
        self.all(sql, cells![calls.first, calls.last(), limit], |row| {
            Ok(AwaitedRetry { attempt: row.next()?, due: row.next()?, error: row.next()? })
        })
    }

    pub fn count_queued_calls(&mut self, now: Time) -> Result<u64> {
        Ok(self.value("SELECT count(*) FROM calls WHERE owner = 0 AND due <= ?1", cells![now])?.unwrap_or(0))
    }

    pub fn take_call(&mut self, id: Id, owner: Owner) -> Result<()> {
        self.write_row("UPDATE calls SET owner = ?2, last_error = NULL WHERE id = ?1", cells![id, owner.0])
    }

    /// Queues a held call, and returns its host.
    pub fn release_call(&mut self, id: Id, now: Time) -> Result<Option<String>> {
        self.write_row("UPDATE calls SET owner = 0, due = ?2 WHERE id = ?1", cells![id, now])?;
        self.value("SELECT host FROM calls WHERE id = ?1", cells![id])
    }

    /// Makes every queued call due, but for those that wait to be retried.
    pub fn hasten_calls(&mut self, now: Time) -> Result<()> {
        self.write("UPDATE calls SET due = ?1 WHERE owner = 0 AND due > ?1 AND last_error IS NULL", cells![now])
    }

    /// Queues again the calls that were in flight when the last daemon ended.
    pub fn recover_calls(&mut self) -> Result<()> {
        self.write("UPDATE calls SET owner = 0 WHERE owner > 0", &[])
    }

    /// Queues an attempt again if `owner` has it.
    pub fn return_call(&mut self, id: Id, attempt: u32, owner: Owner) -> Result<()> {
        let sql = "UPDATE calls SET owner = 0 WHERE id = ?1 AND attempt = ?2 AND owner = ?3";
        self.write_row(sql, cells![id, attempt, owner.0])
    }

    /// Reads in one go what will be needed to settle these calls, each given with its run.
    pub fn prepare_to_settle(&mut self, calls: &[(Id, Id)]) -> Result<()> {
        let (calls, runs): (Vec<Id>, Vec<Id>) = calls.iter().copied().unzip();
        self.preload(&[(RUN, &runs), (DATA, &runs), (HOLDER, &calls)])
    }

    /// Removes a call whose attempt has ended, after its run has been read. False if the owner no longer has that
    /// attempt, whose outcome then must not count.
    pub fn settle_call(&mut self, call: &StoredCall, owner: Owner) -> Result<bool> {
        let holder = self.one(HOLDER, cells![call.id], |row| Ok((row.next()?, Owner(row.next()?))))?;
        if holder != Some((call.attempt, owner)) {
            return Ok(false);
        }
        self.write_row("DELETE FROM calls WHERE id = ?1", cells![call.id]).map(|()| true)
    }

    pub fn add_result(&mut self, id: Id, run: Id, item: u32, result: &Json) -> Result<()> {
        let sql = "INSERT INTO calls VALUES (?1, ?2, ?3, 0, -2, '', 0, NULL, ?4) ON CONFLICT DO NOTHING";
        self.write_row(sql, cells![id, run, item, result])
    }

    /// In item order.
    pub fn results(&mut self, calls: Calls) -> Result<Vec<(u32, Json)>> {
        // `+ 0` keeps the planner on the range of ids.
        let sql = "SELECT item, body FROM calls WHERE id BETWEEN ?1 AND ?2 AND owner + 0 = -2";
        let mut results: Vec<(u32, Json)> =
            self.all(sql, cells![calls.first, calls.last()], |row| Ok((row.next()?, row.next()?)))?;
        results.sort_by_key(|(item, _)| *item);
        Ok(results)
    }

    pub fn delete_calls(&mut self, calls: Calls, keep_results: bool) -> Result<()> {
        let sql = "DELETE FROM calls WHERE id BETWEEN ?1 AND ?2 AND (owner <> -2 OR ?3 = 0)";
        self.write(sql, cells![calls.first, calls.last(), keep_results])
    }
}
