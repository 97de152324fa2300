//! All that is kept on disk, and the only place with SQL.
//!
//! The rest of the program sees a [`Store`] and the methods of [`Tx`], which speak of runs, revisions and deliveries.
//! Whatever one transaction writes survives a crash whole or not at all, once its commit has returned.

mod access;
mod attempts;
mod calls;
mod checkpoints;
mod config;
mod data;
mod deliveries;
mod documents;
mod events;
mod frames;
mod history;
mod labels;
mod lane;
mod local;
mod location;
mod lock;
mod meta;
mod migrate;
mod pacing;
mod postgres;
mod refused;
mod repeats;
mod runs;
mod sql;
mod sqlite;
mod table;
mod waits;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

pub use access::{Refusal, StoredSecret, StoredSigningKey, StoredToken};
pub use attempts::AttemptFilter;
pub use calls::{AwaitedRetry, CurrentRound, Owner, StoredCall};
pub use config::{Provenance, Revision, StoredChange};
pub use events::{Effects, EventError, EventMatch, EventRecord, Reason, SYNC_SOURCE, Span, StoredEvent};
pub use frames::Stage;
pub use lane::{Lane, Target};
pub use local::Local;
pub use location::Location;
pub use lock::{Beacon, Lock, beside};
pub use pacing::{FailedCall, Pace};
pub use postgres::{Address, Cluster, Duty, Membership, Signal, transfer};
pub use refused::{MOST_REFUSED, RefusedEvent};
pub use runs::{Outcome, RunFilter, RunSummary};
#[cfg(test)]
pub use sql::{Cell, Row};
pub use sql::{Connection, Tx};
pub use table::Table;
pub use waits::{StoredSubscription, Wait};

use crate::base::{Error, Result};

fn too_new(format: i64, known: usize) -> Error {
    Error::invalid(format!("the store has format {format}, newer than this hookwright's {known}; upgrade hookwright"))
}

/// Where connections come from.
trait Database: Send + Sync {
    fn connect_reader(&self) -> Result<Box<dyn Connection>>;

    /// Makes a consistent copy while others go on writing, in a file that has no name.
    fn backup(&self) -> Result<File>;
}

/// Reads, from any thread. They see what was committed before they began.
pub struct Store {
    database: Box<dyn Database>,
    /// One entry for each reader that may yet begin, with its connection if it has had one.
    readers: Mutex<Vec<Option<Box<dyn Connection>>>>,
    reader_returned: Condvar,
    cluster: Option<Arc<Cluster>>,
}

/// Goes back to its store when dropped, also in a panic.
struct Borrowed<'a>(&'a Store, Option<Box<dyn Connection>>);

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        self.1.iter_mut().for_each(|connection| connection.rollback());
        self.0.readers.lock().push(self.1.take());
        self.0.reader_returned.notify_one();
    }
}

impl Store {
    const MOST_READERS: usize = 8;

    /// Opens or creates a PostgreSQL store, and returns this process's writing connection too.
    pub fn connect(address: &Address) -> Result<(Self, Box<dyn Connection>)> {
        let opened = postgres::open(address)?;
        let cluster = Some(Arc::new(Cluster::new(opened.0.clone())));
        let (store, writer) = Self::with(opened);
        Ok((Self { cluster, ..store }, writer))
    }

    /// Opens or creates a SQLite store, and returns its one writing connection too.
    pub fn open(lock: Lock) -> Result<(Self, Box<dyn Connection>)> {
        sqlite::open(lock).map(Self::with)
    }

    /// An empty store that leaves nothing behind.
    pub fn in_memory() -> Result<(Self, Box<dyn Connection>)> {
        sqlite::in_memory().map(Self::with)
    }

    /// Refuses a file that is not a store of ours, without changing it or putting anything beside it.
    pub fn check(path: &Path) -> Result<()> {
        sqlite::read_header(path).map(drop)
    }

    fn with((database, writer): (impl Database + 'static, impl Connection + 'static)) -> (Self, Box<dyn Connection>) {
        let readers = Mutex::new(std::iter::repeat_with(|| None).take(Self::MOST_READERS).collect());
        let store = Self { database: Box::new(database), readers, reader_returned: Condvar::new(), cluster: None };
        (store, Box::new(writer))
    }

    /// Set if other processes can write the store too.
    pub fn cluster(&self) -> Option<&Arc<Cluster>> {
        self.cluster.as_ref()
    }

    /// It waits while too many others read, so `read` must not begin another.
    pub fn read<T>(&self, read: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        let mut readers = self.readers.lock();
        self.reader_returned.wait_while(&mut readers, |readers| readers.is_empty());
        let mut borrowed = Borrowed(self, readers.pop().flatten());
        drop(readers);
        let connection = borrowed.1.take().map_or_else(|| self.database.connect_reader(), Ok)?;
        let connection = borrowed.1.insert(connection);
        connection.begin()?;
        read(&mut Tx::new(&mut **connection))
    }

    /// Lets the writer be the last to close, which leaves a SQLite store as one file.
    pub fn close_idle_readers(&self) {
        self.readers.lock().fill_with(|| None);
    }

    pub fn backup(&self) -> Result<File> {
        self.database.backup()
    }
}
