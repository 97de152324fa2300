//! The little that a database must offer, and typed access on top of it.

use std::fmt::Display;
use std::str::FromStr;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::documents::Documents;
use super::local::{Cache, Local};
use super::{Owner, Table};
use crate::base::{Error, Id, Json, Result, Time, from_json};
use crate::engine::WaitingFor;
use crate::engine::hooks::DeliveryStatus;
use crate::model::{Kind, RunStatus, TreeName, WorkflowName};

/// Every column is an integer or text.
#[derive(Clone, Copy, Debug)]
pub enum Cell<'a> {
    Null,
    Integer(i64),
    Text(&'a str),
    /// JSON text that must leave no trace in the store's files once it is deleted. It may be read back with spaces
    /// before it.
    Private(&'a str),
}

pub trait Row {
    fn cell(&self, column: usize) -> Result<Cell<'_>>;
}

/// What a transaction is told as it begins, on a store that other processes write too.
pub struct Share {
    /// Whose name this process takes calls in.
    pub owner: Owner,
    /// It grows with each change to what every process keeps in memory. None is made until the transaction ends.
    pub generation: i64,
    /// The first of the ids that are set aside for it.
    pub first_id: Id,
    pub has_due_waits: bool,
}

/// Statements number their parameters `?1`, `?2` and so on. What a writer must lock where there are several is in a
/// comment that starts with `lock`. The methods that have a body are those that one kind of store can ignore.
pub trait Connection: Send {
    fn begin(&mut self) -> Result<()>;

    /// Returns once the transaction is synced to disk.
    fn commit(&mut self) -> Result<()>;

    fn rollback(&mut self);

    /// Returns how many rows changed.
    fn execute(&mut self, table: Table, sql: &'static str, parameters: &[Cell]) -> Result<u64>;

    /// Calls `each` for one row after another, until it returns false.
    fn query(
        &mut self,
        sql: &'static str,
        parameters: &[Cell],
        each: &mut dyn FnMut(&dyn Row) -> Result<bool>,
    ) -> Result<()>;

    /// It may be put off until the next query or the commit, which then gets its error. With a `key`, it concerns only
    /// the rows with that key, and so may pass the writes of other rows.
    fn write(&mut self, table: Table, sql: &'static str, _key: Option<i64>, parameters: &[Cell]) -> Result<()> {
        self.execute(table, sql, parameters).map(drop)
    }

    /// Says that each query, which finds at most one row by its key, is about to be made for each of its keys.
    fn preload(&mut self, _queries: &[(Table, &'static str, &[Id])]) -> Result<()> {
        Ok(())
    }

    /// Takes a lock by name before the next statement, until the transaction ends.
    fn hold(&mut self, _name: &str) {}

    /// Makes sure that no other transaction which asks for this runs beside this one, and that their ids grow in the
    /// order of their commits. After an error, the transaction is to start over.
    fn take_turn(&mut self) -> Result<()> {
        Ok(())
    }

    /// To be called first in a transaction. It sets aside `ids` ids, none below `lowest`.
    fn share(&mut self, _lowest: Id, _ids: u32) -> Result<Option<Share>> {
        Ok(None)
    }

    /// Deletes every row of a store in memory, which is far cheaper than making another. Any other store refuses.
    fn clear(&mut self) -> Result<()> {
        Err(not_in_memory())
    }

    /// Does the upkeep that commits have made due, outside a transaction. Returns whether there was any.
    fn tidy(&mut self) -> bool {
        false
    }

    /// Takes what was deleted out of the store's files, outside a transaction. False if a reader is in the way.
    fn purge(&mut self) -> bool {
        true
    }

    /// Marks the store's files as belonging together from now on, outside a transaction.
    fn stamp(&mut self) -> Result<()> {
        Ok(())
    }

    /// Has the other replicas look for work once this transaction has committed.
    fn alert_others(&mut self) {}

    /// Whether the last transaction failed for a reason that is gone once it is rolled back, such as a deadlock.
    fn should_retry(&self) -> bool {
        false
    }
}

/// An open transaction. Its methods are in this module's siblings, one file a subject.
pub struct Tx<'a> {
    connection: &'a mut dyn Connection,
    writes: u64,
    /// Set for a writer.
    pub(super) local: Option<&'a mut Local>,
    pub(super) documents: Documents,
}

impl<'a> Tx<'a> {
    /// For one that takes no ids and stores no values.
    pub fn new(connection: &'a mut dyn Connection) -> Self {
        Self { connection, writes: 0, local: None, documents: Documents::default() }
    }

    /// It must be [finished](Self::finish) before its commit.
    pub fn writing(connection: &'a mut dyn Connection, local: &'a mut Local) -> Self {
        if !local.is_only_writer {
            local.forget_writes();
        }
        Self { local: Some(local), ..Self::new(connection) }
    }

    pub fn new_id(&mut self) -> Id {
        self.local.as_mut().expect("only a writer takes ids").ids.take()
    }

    /// How many writes were tried. An operation that fails without adding to this needs no rollback.
    pub fn writes(&self) -> u64 {
        self.writes
    }

    pub(super) fn cache(&mut self) -> Option<&mut Cache> {
        self.local.as_mut().map(|local| &mut local.cache)
    }

    pub(super) fn is_only_writer(&self) -> bool {
        self.local.as_ref().is_some_and(|local| local.is_only_writer)
    }

    fn count_write(&mut self, table: Table, key: Option<Id>) {
        self.writes += 1;
        self.documents.may_postpone = false;
        self.cache().into_iter().for_each(|cache| cache.invalidate(table, key));
    }

    pub(super) fn write(&mut self, table: Table, sql: &'static str, parameters: &[Cell]) -> Result<()> {
        self.count_write(table, None);
        self.connection.write(table, sql, None, parameters)
    }

    /// For a write that concerns only the rows whose [key](Table::key) is its first parameter.
    pub(super) fn write_row(&mut self, table: Table, sql: &'static str, parameters: &[Cell]) -> Result<()> {
        let key = parameters.first().map(|key| key.integer()).transpose()?;
        self.count_write(table, key.map(Id));
        self.connection.write(table, sql, key, parameters)
    }

    pub(super) fn preload(&mut self, queries: &[(Table, &'static str, &[Id])]) -> Result<()> {
        self.connection.preload(queries)
    }

    pub(super) fn hold(&mut self, name: &str) {
        self.connection.hold(name);
    }

    /// For what decides by the rows of other runs or events, which another replica must not be adding meanwhile.
    pub fn take_turn(&mut self) -> Result<()> {
        self.connection.take_turn()
    }

    pub(super) fn count_written(&mut self, table: Table, sql: &'static str, parameters: &[Cell]) -> Result<u64> {
        self.count_write(table, None);
        self.connection.execute(table, sql, parameters)
    }

    pub(super) fn scan(
        &mut self,
        sql: &'static str,
        parameters: &[Cell],
        mut each: impl FnMut(&mut Columns) -> Result<bool>,
    ) -> Result<()> {
        self.connection.query(sql, parameters, &mut |row| each(&mut Columns { row, next: 0 }))
    }

    pub(super) fn all<T>(
        &mut self,
        sql: &'static str,
        parameters: &[Cell],
        mut read: impl FnMut(&mut Columns) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.scan(sql, parameters, |columns| read(columns).map(|row| rows.push(row)).map(|()| true))?;
        Ok(rows)
    }

    pub(super) fn one<T>(
        &mut self,
        sql: &'static str,
        parameters: &[Cell],
        read: impl FnMut(&mut Columns) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, parameters, read)?.pop())
    }

    /// The only column of the only row, if there is one and it is not null.
    pub(super) fn value<T: FromCell>(&mut self, sql: &'static str, parameters: &[Cell]) -> Result<Option<T>> {
        Ok(self.one(sql, parameters, |columns| columns.next::<Option<T>>())?.flatten())
    }
}

/// A row's columns, from left to right.
pub(super) struct Columns<'a> {
    row: &'a dyn Row,
    next: usize,
}

impl Columns<'_> {
    pub fn next<T: FromCell>(&mut self) -> Result<T> {
        self.next += 1;
        T::from_cell(self.row.cell(self.next - 1)?)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.next::<FromJson<T>>().map(|json| json.0)
    }
}

pub(super) fn not_in_memory() -> Error {
    Error::internal("only a store in memory can be cleared")
}

pub(super) fn unreadable(cause: impl Display) -> Error {
    Error::internal(format!("a stored row cannot be read: {cause}"))
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys only")
}

pub(super) trait ToCell {
    fn to_cell(&self) -> Cell<'_>;
}

pub(super) trait FromCell: Sized {
    fn from_cell(cell: Cell) -> Result<Self>;
}

macro_rules! cells {
    ($($value:expr),* $(,)?) => { &[$($crate::store::sql::ToCell::to_cell(&$value)),*] };
}

pub(super) use cells;

impl Cell<'_> {
    fn integer(self) -> Result<i64> {
        if let Self::Integer(number) = self { Ok(number) } else { Err(unreadable("a column is not an integer")) }
    }

    fn text(&self) -> Result<&str> {
        if let Self::Text(text) = self { Ok(text) } else { Err(unreadable("a column is not text")) }
    }

    fn parse<T: FromStr<Err: Display>>(self) -> Result<T> {
        self.text()?.parse().map_err(unreadable)
    }
}

macro_rules! columns {
    ($($type:ty: |$value:ident| $to:expr, |$cell:ident| $from:expr;)*) => {$(
        impl ToCell for $type {
            fn to_cell(&self) -> Cell<'_> {
                let $value = self;
                $to
            }
        }

        impl FromCell for $type {
            fn from_cell($cell: Cell) -> Result<Self> {
                $from
            }
        }
    )*};
}

columns! {
    i64: |it| Cell::Integer(*it), |cell| cell.integer();
    u32: |it| Cell::Integer((*it).into()), |cell| cell.integer()?.try_into().map_err(unreadable);
    u64: |it| Cell::Integer((*it).try_into().unwrap_or(i64::MAX)), |cell| cell.integer()?.try_into().map_err(unreadable);
    bool: |it| Cell::Integer((*it).into()), |cell| Ok(cell.integer()? != 0);
    Id: |it| Cell::Integer(it.0), |cell| cell.integer().map(Id);
    Time: |it| Cell::Integer(it.0), |cell| cell.integer().map(Time);
    String: |it| Cell::Text(it), |cell| cell.parse();
    WaitingFor: |it| Cell::Text(it.as_str()), |cell| cell.parse();
    WorkflowName: |it| Cell::Text(it), |cell| cell.parse();
    TreeName: |it| Cell::Text(it), |cell| cell.parse();
    Kind: |it| Cell::Text(it.as_str()), |cell| cell.parse();
    RunStatus: |it| Cell::Text(it.as_str()), |cell| cell.parse();
    DeliveryStatus: |it| Cell::Text(it.as_str()), |cell| cell.parse();
}

impl FromCell for Json {
    fn from_cell(cell: Cell) -> Result<Self> {
        Json::from_text(cell.text()?.trim_start().into()).map_err(unreadable)
    }
}

/// JSON text, and whether it is [private](Cell::Private).
pub(super) struct Text<'a>(pub &'a str, pub bool);

impl ToCell for Text<'_> {
    fn to_cell(&self) -> Cell<'_> {
        if self.1 { Cell::Private(self.0) } else { Cell::Text(self.0) }
    }
}

impl ToCell for str {
    fn to_cell(&self) -> Cell<'_> {
        Cell::Text(self)
    }
}

impl<T: ToCell + ?Sized> ToCell for &T {
    fn to_cell(&self) -> Cell<'_> {
        (**self).to_cell()
    }
}

impl<T: ToCell> ToCell for Option<T> {
    fn to_cell(&self) -> Cell<'_> {
        self.as_ref().map_or(Cell::Null, T::to_cell)
    }
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell) -> Result<Self> {
        if matches!(cell, Cell::Null) { Ok(None) } else { T::from_cell(cell).map(Some) }
    }
}

pub(super) struct FromJson<T>(pub T);

impl<T: DeserializeOwned> FromCell for FromJson<T> {
    fn from_cell(cell: Cell) -> Result<Self> {
        from_json(cell.text()?).map(Self).map_err(unreadable)
    }
}
