//! The SQLite store: WAL mode, every commit synced, one writing connection.

mod checkpointer;
mod pairing;

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, Null, ValueRef};
use rusqlite::{ErrorCode, OpenFlags, ToSql, params_from_iter};

use super::sql::{Cell, Connection, Row, unreadable};
use super::{Database, Lock, Table, beside};
use crate::base::{Error, Result};
use checkpointer::Checkpointer;

/// Each takes the store from the format of its position to the next. Released ones never change.
const MIGRATIONS: [&str; 2] = [include_str!("1.sql"), include_str!("2.sql")];
const APPLICATION_ID: [u8; 4] = *b"hkwr";
/// Past this size the writer waits for readers, which keep the log from being reused, to finish.
const WAL_LIMIT: u64 = 64 << 20;
const PAGE_BYTES: usize = 4096;
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a purge waits for readers, with all writes held up, and how long the last one does.
const PURGE_TIMEOUT: Duration = Duration::from_millis(100);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Sqlite {
    location: PathBuf,
    held: Option<Arc<Held>>,
}

/// What is let go only after every connection has closed.
struct Held {
    /// The store's own. Closing any handle on it would release all of SQLite's locks.
    file: File,
    lock: Lock,
}

pub(super) struct Session {
    connection: rusqlite::Connection,
    is_writer: bool,
    wal: Option<File>,
    checkpointer: Option<Checkpointer>,
    held: Option<Arc<Held>>,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::TooBig | ErrorCode::TypeMismatch) | None => {
                Self::internal(format!("the store refused a statement: {error}"))
            }
            Some(_) => Self::unavailable(format!("the store failed: {error}")),
        }
    }
}

/// Reads the bytes itself, since opening another program's database can already change it.
pub(super) fn read_header(path: &Path) -> Result<Vec<u8>> {
    let mut header = Vec::new();
    match File::open(path).and_then(|file| file.take(100).read_to_end(&mut header)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(header),
        Err(error) => Err(Error::io("read the store", path)(error)),
        Ok(0) => Ok(header),
        Ok(_) if header.starts_with(b"SQLite format 3\0") && header.get(68..72) == Some(&APPLICATION_ID) => Ok(header),
        Ok(_) => {
            Err(Error::invalid(format!("{} is not a hookwright store; name another with --store", path.display())))
        }
    }
}

pub(super) fn open(lock: Lock) -> Result<(Sqlite, Session)> {
    let location = lock.store().to_owned();
    pairing::check(&location, &read_header(&location)?)?;
    pairing::forget(&location)?;
    // The store holds working payloads. SQLite gives its other files the same mode.
    let file = File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(&location)
        .map_err(Error::io("open the store", &location))?;
    let held = Arc::new(Held { file, lock });
    let database = Sqlite { location, held: Some(held.clone()) };
    let prepare = || {
        let mut writer = database.connect(true)?;
        migrate(&mut writer)?;
        writer.connection.execute_batch(&format!(
            "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {};
             PRAGMA cache_size = -8000; SELECT count(*) FROM meta;",
            WAL_LIMIT / 2
        ))?;
        writer.wal = File::open(beside(&database.location, "-wal")).ok();
        writer.checkpointer = Some(Checkpointer::start(database.open_connection()?, move || held.file.sync_data())?);
        // A process that was killed may have left its purge undone.
        writer.purge();
        Ok(writer)
    };
    let writer = prepare()
        .map_err(|error: Error| Error { message: format!("{}: {error}", database.location.display()), ..error })?;
    Ok((database, writer))
}

pub(super) fn in_memory() -> Result<(Sqlite, Session)> {
    let location = format!("file:/hookwright-{:x}?vfs=memdb", rand::random::<u128>()).into();
    let database = Sqlite { location, held: None };
    let mut writer = database.connect(true)?;
    migrate(&mut writer)?;
    Ok((database, writer))
}

/// A new store is made before WAL mode is turned on, so that its header marks it as ours from the first commit.
fn migrate(writer: &mut Session) -> Result<()> {
    let format: u32 = writer.connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let Some(pending) = MIGRATIONS.get(format as usize..) else {
        return Err(super::too_new(format.into(), MIGRATIONS.len()));
    };
    if pending.is_empty() {
        return Ok(());
    }
    writer.begin()?;
    for (migration, format) in pending.iter().zip(format + 1..) {
        writer.connection.execute_batch(migration)?;
        super::migrate::carry_over_to(format.into(), writer)?;
        writer.connection.pragma_update(None, "application_id", i32::from_be_bytes(APPLICATION_ID))?;
        writer.connection.pragma_update(None, "user_version", format)?;
    }
    writer.commit()
}

impl Sqlite {
    fn connect(&self, is_writer: bool) -> Result<Session> {
        Ok(Session {
            connection: self.open_connection()?,
            is_writer,
            wal: None,
            checkpointer: None,
            held: self.held.clone(),
        })
    }

    fn open_connection(&self) -> Result<rusqlite::Connection> {
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        flags.set(OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_CREATE, self.held.is_none());
        let connection = rusqlite::Connection::open_with_flags(&self.location, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(128);
        // Otherwise a statement with a `LIMIT ?` is planned again each time that it is run.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON;",
        )?;
        Ok(connection)
    }
}

impl Database for Sqlite {
    fn connect_reader(&self) -> Result<Box<dyn Connection>> {
        let session = self.connect(false)?;
        session.connection.pragma_update(None, "query_only", true)?;
        Ok(Box::new(session))
    }

    fn backup(&self) -> Result<File> {
        let folder = self
            .location
            .parent()
            .filter(|_| self.held.is_some())
            .ok_or_else(|| Error::not_found("there is no store to back up"))?;
        let file =
            tempfile::Builder::new().prefix(".backup").tempfile_in(folder).map_err(Error::io("write in", folder))?;
        // Rows are copied rather than pages, so that nothing that was deleted comes along.
        self.connect(false)?
            .connection
            .execute("VACUUM INTO CAST(?1 AS TEXT)", [file.path().as_os_str().as_encoded_bytes()])?;
        Ok(file.into_file())
    }
}

impl Session {
    fn run(&self, sql: &'static str, parameters: &[Cell]) -> Result<u64> {
        Ok(self.connection.prepare_cached(sql)?.execute(params_from_iter(parameters))? as u64)
    }

    /// Overlapping readers can keep the log from ever starting over. This waits for them, which slows writes for as
    /// long as a long read lasts, but keeps the log from growing with it.
    fn bound_the_wal(&self) {
        if self.wal_bytes() > WAL_LIMIT && !self.empty_the_wal(BUSY_TIMEOUT) {
            tracing::warn!(
                "the store's log cannot be emptied; writes are slowed until a long read ends or the disk has room"
            );
        }
    }

    fn wal_bytes(&self) -> u64 {
        self.wal.as_ref().and_then(|wal| wal.metadata().ok()).map_or(0, |wal| wal.len())
    }

    /// Moves all of the log into the store's file, and returns whether that worked.
    fn empty_the_wal(&self, patience: Duration) -> bool {
        let checkpoint = || {
            let _paused = self.checkpointer.as_ref().map(Checkpointer::pause);
            self.connection.busy_timeout(patience)?;
            let blocked = self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
            self.connection.busy_timeout(BUSY_TIMEOUT).and(blocked)
        };
        self.wal_bytes() == 0 || checkpoint().is_ok_and(|blocked| !blocked)
    }
}

/// SQLite empties the log only as its last connection closes, and readers may outlive the writer.
impl Drop for Session {
    fn drop(&mut self) {
        let Some(held) = self.held.clone().filter(|_| self.wal.is_some()) else { return };
        self.checkpointer = None;
        self.rollback();
        if self.empty_the_wal(CLOSE_TIMEOUT) {
            // One that stays is harmless beside an empty log.
            drop(pairing::forget(held.lock.store()));
        } else {
            tracing::warn!("the store's log cannot be emptied, so its -wal file must be kept with it");
        }
    }
}

impl Connection for Session {
    fn begin(&mut self) -> Result<()> {
        self.bound_the_wal();
        self.run(if self.is_writer { "BEGIN IMMEDIATE" } else { "BEGIN" }, &[]).map(drop)
    }

    fn commit(&mut self) -> Result<()> {
        self.run("COMMIT", &[]).map(drop)
    }

    fn rollback(&mut self) {
        // After some failures SQLite has rolled back by itself.
        if !self.connection.is_autocommit()
            && let Err(error) = self.run("ROLLBACK", &[])
        {
            tracing::error!("cannot roll back: {error}");
        }
    }

    fn clear(&mut self) -> Result<()> {
        if self.held.is_some() {
            return Err(super::sql::not_in_memory());
        }
        self.begin()?;
        let tables: Vec<String> =
            (self.connection.prepare_cached("SELECT name FROM sqlite_schema WHERE type = 'table'")?)
                .query_map([], |row| row.get(0))?
                .collect::<rusqlite::Result<_>>()?;
        for table in tables {
            self.connection.prepare_cached(&format!("DELETE FROM {table}"))?.execute([])?;
        }
        self.commit()
    }

    fn tidy(&mut self) -> bool {
        self.checkpointer.as_ref().is_some_and(|checkpointer| checkpointer.after_commit(&self.connection))
    }

    fn purge(&mut self) -> bool {
        self.empty_the_wal(PURGE_TIMEOUT)
    }

    fn stamp(&mut self) -> Result<()> {
        let Some(held) = &self.held else { return Ok(()) };
        let stamp = rand::random_range(1..1 << 30);
        self.connection.pragma_update(None, "schema_version", stamp)?;
        if self.empty_the_wal(BUSY_TIMEOUT) { pairing::remember(held.lock.store(), stamp) } else { Ok(()) }
    }

    fn execute(&mut self, _: Table, sql: &'static str, parameters: &[Cell]) -> Result<u64> {
        self.run(sql, parameters)
    }

    fn query(
        &mut self,
        sql: &'static str,
        parameters: &[Cell],
        each: &mut dyn FnMut(&dyn Row) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(parameters))?;
        while let Some(row) = rows.next()?
            && each(row)?
        {}
        Ok(())
    }
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Null => Null.to_sql(parameter),
            Self::Integer(number) => number.to_sql(parameter),
            Self::Text(text) => text.to_sql(parameter),
            // Moving a row between pages can leave a copy of its start behind, even with `secure_delete`. What lies
            // past the size of a page is on overflow pages, which never move, and are zeroed when they are freed.
            Self::Private(text) => (" ".repeat(PAGE_BYTES) + text).to_sql(parameter),
        }
    }
}

impl Row for rusqlite::Row<'_> {
    fn cell(&self, column: usize) -> Result<Cell<'_>> {
        match self.get_ref(column)? {
            ValueRef::Null => Ok(Cell::Null),
            ValueRef::Integer(number) => Ok(Cell::Integer(number)),
            other => other.as_str().map(Cell::Text).map_err(unreadable),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_store_in_memory_can_be_cleared() {
        let folder = tempfile::tempdir().unwrap();
        let lock = Lock::try_take(&folder.path().join("store.db")).unwrap().unwrap();
        for ((_database, mut session), is_cleared) in [(in_memory().unwrap(), true), (open(lock).unwrap(), false)] {
            session.run("INSERT INTO meta VALUES ('key', 'value')", &[]).unwrap();
            assert_eq!(session.clear().is_ok(), is_cleared);
            assert_eq!(session.run("DELETE FROM meta WHERE key = 'key'", &[]).unwrap(), u64::from(!is_cleared));
        }
    }
}
