//! What goes wrong, and a connection that makes it so.

use std::sync::Arc;

use parking_lot::Mutex;
use rand::{Rng, RngExt};

use crate::base::{Error, Result};
use crate::store::{Cell, Connection, Row, Store, Table, Tx};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The statement that follows this many fails.
    Statement(u32),
    Commit,
    CrashBeforeCommit,
    /// The transaction is on disk, and nobody is told.
    CrashAfterCommit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Faults {
    None,
    Once {
        commit: u32,
        fault: Fault,
    },
    /// Every kind, in about a third of all transactions.
    Crashes,
    /// The same, and a clock that jumps both ways.
    Storm,
}

impl Faults {
    pub fn at(self, this_commit: u32, random: &mut impl Rng) -> Option<Fault> {
        match self {
            Self::None => None,
            Self::Once { commit, fault } => (commit == this_commit).then_some(fault),
            Self::Crashes | Self::Storm => match random.random_range(0..20) {
                0 => Some(Fault::CrashBeforeCommit),
                1 => Some(Fault::CrashAfterCommit),
                2 | 3 => Some(Fault::Commit),
                4..7 => Some(Fault::Statement(random.random_range(0..40))),
                _ => None,
            },
        }
    }
}

/// A real store, which outlives the daemons that write to it.
#[derive(Clone)]
pub struct Disk {
    connection: Arc<Mutex<Box<dyn Connection>>>,
    fault: Arc<Mutex<Option<Fault>>>,
}

impl Disk {
    pub fn new() -> Self {
        let (_, connection) = Store::in_memory().unwrap();
        Self { connection: Arc::new(Mutex::new(connection)), fault: Arc::default() }
    }

    pub fn suffer(&self, fault: Option<Fault>) {
        *self.fault.lock() = fault;
    }

    /// Sees what is committed, and never fails.
    pub fn read<T>(&self, read: impl FnOnce(&mut Tx) -> Result<T>) -> T {
        read(&mut Tx::new(&mut **self.connection.lock())).unwrap()
    }

    pub fn count(&self, sql: &'static str) -> i64 {
        let mut count = None;
        let mut read =
            |row: &dyn Row| row.cell(0).map(|it| count = if let Cell::Integer(it) = it { Some(it) } else { None });
        self.connection.lock().query(sql, &[], &mut |row| read(row).map(|()| false)).unwrap();
        count.unwrap()
    }

    fn count_statement(&self) -> Result<()> {
        let mut fault = self.fault.lock();
        let Some(Fault::Statement(left)) = *fault else { return Ok(()) };
        *fault = left.checked_sub(1).map(Fault::Statement);
        if fault.is_some() { Ok(()) } else { Err(Error::unavailable("a statement was made to fail")) }
    }
}

impl Connection for Disk {
    fn begin(&mut self) -> Result<()> {
        self.count_statement()?;
        self.connection.lock().begin()
    }

    fn commit(&mut self) -> Result<()> {
        if matches!(*self.fault.lock(), Some(Fault::Commit | Fault::CrashBeforeCommit)) {
            return Err(Error::unavailable("a commit was made to fail"));
        }
        self.connection.lock().commit()
    }

    fn rollback(&mut self) {
        self.connection.lock().rollback();
    }

    fn execute(&mut self, table: Table, sql: &'static str, parameters: &[Cell]) -> Result<u64> {
        self.count_statement()?;
        self.connection.lock().execute(table, sql, parameters)
    }

    fn query(
        &mut self,
        sql: &'static str,
        parameters: &[Cell],
        each: &mut dyn FnMut(&dyn Row) -> Result<bool>,
    ) -> Result<()> {
        self.count_statement()?;
        self.connection.lock().query(sql, parameters, each)
    }
}
