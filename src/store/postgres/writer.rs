//! A process's writing connection. It reads ahead and writes late, so a transaction of any size takes a few round trips.
//!
//! Transactions are READ COMMITTED, and lock each run before they read it. What every process keeps in memory,
//! such as the config, is under one lock: shared to rely on it, and exclusive to change it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use super::dialect::Form;
use super::link::{Cause, Fault, Link, Request};
use super::value::Value;
use super::{Server, check_format};
use crate::base::{Error, Id, Result};
use crate::store::sql::{Cell, Connection, Row, Share};
use crate::store::{Owner, Table};

pub const LOCK_TO_CHANGE: &str = "SELECT pg_advisory_xact_lock(hashtext('hookwright'), 1)";
const LOCK_TO_RELY: &str = "SELECT pg_advisory_xact_lock_shared(hashtext('hookwright'), 1)";
/// 2 and 3 are those of the [duties](super::Duty).
const LOCK_FOR_TURN: &str = "SELECT pg_advisory_xact_lock(hashtext('hookwright'), 4)";
/// After a transaction has needed its turn, so many more wait for theirs unasked, rather than start over.
const TURNS_AHEAD: u32 = 8;
/// How long to try to learn what became of a commit whose answer was lost.
const INQUIRY: Duration = Duration::from_secs(3);

/// Rows that were read ahead, by key and query. `None` says that there is no such row.
type Preloaded = HashMap<i64, Vec<(&'static str, Option<Vec<Value>>)>>;

#[derive(Default)]
struct Transaction {
    backlog: Backlog,
    preloaded: HashMap<Table, Preloaded>,
    held: Vec<String>,
    is_exclusive: bool,
    has_turn: bool,
    is_open: bool,
    has_written: bool,
    changes_generation: bool,
    alerts_others: bool,
    /// After an error PostgreSQL takes COMMIT for ROLLBACK without a word, so the error is kept and given again.
    failure: Option<Error>,
}

pub struct Writer {
    server: Arc<Server>,
    link: Option<Link>,
    transaction: Transaction,
    /// Counts this process's commits, for their receipts.
    serial: i64,
    wants_exclusive: bool,
    turns_ahead: u32,
    should_retry: bool,
}

impl Writer {
    pub fn new(server: Arc<Server>) -> Self {
        let transaction = Transaction::default();
        Self { server, link: None, transaction, serial: 0, wants_exclusive: false, turns_ahead: 0, should_retry: false }
    }

    /// Writes in a transaction that is open on the link, and leaves it open.
    pub fn within(server: &Arc<Server>, link: Link, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<Link> {
        let mut writer = Self { link: Some(link), ..Self::new(server.clone()) };
        write(&mut writer)?;
        writer.send([], &mut |_, _| true)?;
        writer.link.ok_or_else(|| Error::unavailable("the store's connection was lost"))
    }

    /// The next transaction waits for all others, and keeps them out.
    pub fn go_alone(&mut self) {
        self.wants_exclusive = true;
    }

    /// A new connection first sees to it that the last has ended, so that no commit of that one can still arrive.
    fn link(&mut self) -> Result<&mut Link> {
        if let Some(link) = self.link.take() {
            return Ok(self.link.insert(link));
        }
        let mut link = self.server.connect("writer")?.taking_locks();
        link.script(&format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid();
            SELECT pg_advisory_lock({})",
            self.server.process.0
        ))?;
        Ok(self.link.insert(link))
    }

    fn fail(&mut self, error: Error, should_retry: bool) -> Error {
        self.should_retry = should_retry;
        self.transaction.failure.insert(error).clone()
    }

    fn note_fault(&mut self, fault: Fault) -> Error {
        // After any other error the session may still hold the lock of `reserve_ids`.
        self.link.take_if(|_| fault.cause != Cause::Deadlock);
        let should_retry = fault.cause != Cause::Other;
        self.fail(fault.into(), should_retry)
    }

    /// Sends the backlog and then `requests`, whose rows go to `each`.
    fn send(
        &mut self,
        requests: impl IntoIterator<Item = Request>,
        each: &mut dyn FnMut(usize, Vec<Value>) -> bool,
    ) -> Result<u64> {
        self.transaction.failure.clone().map_or(Ok(()), Err)?;
        let mut all = self.transaction.backlog.take();
        let backlog = all.len();
        all.extend(requests);
        self.transaction.is_open = true;
        let sent = match self.link() {
            Ok(link) => link.send(&all, &mut |at, row| at < backlog || each(at - backlog, row)),
            Err(error) => return Err(self.fail(error, false)),
        };
        sent.map_err(|fault| self.note_fault(fault))
    }

    /// `key` is set if the write concerns only the rows with that key.
    fn prepare_write(
        &mut self,
        table: Table,
        sql: &'static str,
        key: Option<i64>,
        parameters: &[Cell],
    ) -> Result<Request> {
        if table.is_kept_in_memory() {
            if !self.transaction.is_exclusive {
                // Two that each waited for the other's shared lock would deadlock, so this one starts over.
                self.go_alone();
                return Err(self.fail(Error::unavailable("the store is busy; try again"), true));
            }
            self.transaction.changes_generation = true;
        }
        if self.transaction.backlog.is_full() {
            self.send([], &mut |_, _| true)?;
        }
        self.transaction.has_written = true;
        match (self.transaction.preloaded.get_mut(&table), key) {
            (Some(rows), Some(key)) => drop(rows.remove(&key)),
            (Some(rows), None) => rows.clear(),
            (None, _) => {}
        }
        Ok(Request::new(sql, parameters.iter().map(Value::from)))
    }

    /// Whether the last commit, whose answer was lost, took effect.
    fn inquire(&mut self) -> Result<bool> {
        let (began, process) = (Instant::now(), Value::Integer(self.server.process.0));
        loop {
            let sql = "SELECT serial FROM receipts WHERE process = ?1";
            match self.link().and_then(|link| Ok(link.numbers(sql, [process.clone()])?)) {
                Ok(serial) => return Ok(serial == [self.serial]),
                Err(error) => {
                    self.link = None;
                    if began.elapsed() > INQUIRY {
                        return Err(error);
                    }
                }
            }
            std::thread::sleep(INQUIRY / 30);
        }
    }
}

impl Connection for Writer {
    fn begin(&mut self) -> Result<()> {
        self.should_retry = false;
        self.transaction = Transaction { is_exclusive: self.wants_exclusive, ..Transaction::default() };
        self.transaction.backlog.add(Request::new("BEGIN ISOLATION LEVEL READ COMMITTED", []));
        self.transaction
            .backlog
            .add(Request::new(if self.wants_exclusive { LOCK_TO_CHANGE } else { LOCK_TO_RELY }, []));
        if self.turns_ahead > 0 {
            (self.turns_ahead, self.transaction.has_turn) = (self.turns_ahead - 1, true);
            self.transaction.backlog.add(Request::new(LOCK_FOR_TURN, []));
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.transaction.failure.clone().map_or(Ok(()), Err)?;
        self.serial += 1;
        let Transaction { has_written, changes_generation, alerts_others, .. } = self.transaction;
        let receipt = "INSERT INTO receipts VALUES (?1, ?2, now())
            ON CONFLICT (process) DO UPDATE SET serial = excluded.serial, written_at = excluded.written_at";
        let requests = [
            changes_generation.then(|| Request::new("UPDATE store SET generation = generation + 1", [])),
            (changes_generation || alerts_others).then(|| self.server.alert()),
            has_written.then(|| Request::new(receipt, [self.server.process.0, self.serial].map(Value::Integer))),
            Some(Request::new("COMMIT", [])),
        ];
        if let Err(error) = self.send(requests.into_iter().flatten(), &mut |_, _| true) {
            let was_lost = self.link.is_none() && self.should_retry;
            if !(was_lost && has_written && self.inquire().inspect_err(|_| self.should_retry = false)?) {
                return Err(error);
            }
            tracing::warn!("the answer to a commit was lost, but the commit was made");
        }
        (self.transaction, self.wants_exclusive) = (Transaction::default(), false);
        Ok(())
    }

    fn rollback(&mut self) {
        if std::mem::take(&mut self.transaction).is_open {
            self.link.take_if(|link| link.script("ROLLBACK").is_err());
        }
    }

    fn execute(&mut self, table: Table, sql: &'static str, parameters: &[Cell]) -> Result<u64> {
        let request = self.prepare_write(table, sql, None, parameters)?;
        self.send([request], &mut |_, _| true)
    }

    fn write(&mut self, table: Table, sql: &'static str, key: Option<i64>, parameters: &[Cell]) -> Result<()> {
        let request = self.prepare_write(table, sql, key, parameters)?;
        match key {
            Some(key) => self.transaction.backlog.add_for_row((table, key), request),
            None => self.transaction.backlog.add(request),
        }
        Ok(())
    }

    fn query(
        &mut self,
        sql: &'static str,
        parameters: &[Cell],
        each: &mut dyn FnMut(&dyn Row) -> Result<bool>,
    ) -> Result<()> {
        if let [Cell::Integer(key)] = parameters
            && let mut known = self.transaction.preloaded.values().filter_map(|rows| rows.get(key)).flatten()
            && let Some((_, row)) = known.find(|(query, _)| *query == sql)
        {
            return row.iter().try_for_each(|row| each(row).map(drop));
        }
        let mut outcome = Ok(true);
        self.send([Request::new(sql, parameters.iter().map(Value::from))], &mut |_, row| {
            outcome = each(&row);
            matches!(outcome, Ok(true))
        })?;
        outcome.map(drop)
    }

    fn preload(&mut self, queries: &[(Table, &'static str, &[Id])]) -> Result<()> {
        if queries.iter().all(|(.., keys)| keys.is_empty()) {
            return Ok(());
        }
        let requests = queries.iter().map(|(_, sql, keys)| {
            // Two replicas that lock the same rows in the same order cannot deadlock.
            let keys = keys.iter().map(|key| key.0).collect::<std::collections::BTreeSet<_>>();
            let keys = Value::List(keys.into_iter().map(Value::Integer).collect());
            Request { form: Form::QueryEach, ..Request::new(sql, [keys]) }
        });
        let mut found = HashMap::new();
        self.send(requests, &mut |at, mut row| found.insert((at, row.remove(0).integer()), row).is_none())?;
        for (at, (table, sql, keys)) in queries.iter().enumerate() {
            let rows = self.transaction.preloaded.entry(*table).or_default();
            // A key that is given twice is answered by its first entry.
            keys.iter().for_each(|key| rows.entry(key.0).or_default().push((sql, found.remove(&(at, Some(key.0))))));
        }
        Ok(())
    }

    fn hold(&mut self, name: &str) {
        if !self.transaction.held.iter().any(|held| held == name) {
            self.transaction.held.push(name.into());
            let sql = "SELECT pg_advisory_xact_lock(hashtext('hookwright by name'), hashtext(?1))";
            self.transaction.backlog.add(Request::new(sql, [Value::Text(name.into())]));
        }
    }

    /// The lock is taken only at the start, before any id and any row, so waiting for it cannot deadlock.
    fn take_turn(&mut self) -> Result<()> {
        self.turns_ahead = TURNS_AHEAD;
        if self.transaction.has_turn || self.transaction.is_exclusive {
            return Ok(());
        }
        Err(self.fail(Error::unavailable("the store is busy; try again"), true))
    }

    fn share(&mut self, lowest: Id, ids: u32) -> Result<Option<Share>> {
        let sql =
            "SELECT format, generation, reserve_ids(?1, ?2), (SELECT min(run) FROM waits WHERE is_due = 1) FROM store";
        let mut numbers = Vec::new();
        self.send([Request::new(sql, [lowest.0, ids.into()].map(Value::Integer))], &mut |_, row| {
            numbers = row.iter().filter_map(Value::integer).collect();
            false
        })?;
        let [format, generation, first_id, ref due @ ..] = numbers[..] else {
            return Err(Error::unavailable("the store has lost the row of its table `store`"));
        };
        check_format(format)?;
        Ok(Some(Share {
            owner: Owner(self.server.process.0),
            generation,
            first_id: Id(first_id),
            has_due_waits: !due.is_empty(),
        }))
    }

    fn alert_others(&mut self) {
        self.transaction.alerts_others = true;
    }

    fn should_retry(&self) -> bool {
        self.should_retry
    }
}
