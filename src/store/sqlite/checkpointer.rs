//! Copies the log into the store's file, so that it can start over.
//!
//! It can do so only once all of it is copied and synced between two commits. A thread does most of that while commits
//! go on, and so leaves the writer only the last pages.

use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use parking_lot::{Mutex, MutexGuard};
use rusqlite::Connection;

use crate::base::{Result, spawn};

/// The log starts over once it has this many pages.
const LOG_PAGES: i64 = 4000;
/// The thread waits for so many that are not copied yet.
const BATCH_PAGES: i64 = 1500;

pub struct Checkpointer {
    /// The thread's. SQLite refuses a checkpoint during another, so whoever makes one holds this.
    connection: Arc<Mutex<Connection>>,
    thread: Option<(SyncSender<()>, JoinHandle<()>)>,
}

/// The pages that the log has, and how many of them are copied.
fn checkpoint(connection: &Connection, sql: &str) -> rusqlite::Result<(i64, i64)> {
    connection.prepare_cached(sql)?.query_row([], |row| Ok((row.get(1)?, row.get(2)?)))
}

fn copy(connection: &Connection) -> bool {
    checkpoint(connection, "PRAGMA wal_checkpoint(PASSIVE)").is_ok()
}

impl Checkpointer {
    /// `sync` syncs the store's file, which SQLite leaves to the checkpoint that reaches the end of the log.
    pub fn start(connection: Connection, sync: impl Fn() -> std::io::Result<()> + Send + 'static) -> Result<Self> {
        let (connection, (wake, wakes)) = (Arc::new(Mutex::new(connection)), mpsc::sync_channel(0));
        let own = connection.clone();
        let run = move || {
            for () in wakes {
                // A copy that fails is made again. But after a failed sync the kernel forgets the pages, which SQLite
                // takes as copied. Only a restart copies them again, and the log must not start over before that.
                let connection = own.lock();
                if let Some(Err(error)) = copy(&connection).then(&sync) {
                    tracing::error!("cannot sync the store's file, and must be restarted to recover it: {error}");
                    std::process::abort();
                }
            }
        };
        Ok(Self { connection, thread: Some((wake, spawn("checkpointer", run)?)) })
    }

    /// Returns whether that has held up the writer. What fails is tried again after the next commit.
    pub fn after_commit(&self, writer: &Connection) -> bool {
        match checkpoint(writer, "PRAGMA wal_checkpoint(NOOP)") {
            Ok((logged, copied)) if logged >= LOG_PAGES && copied < logged => {
                self.connection.try_lock().is_some_and(|_paused| copy(writer))
            }
            Ok((logged, copied)) if logged - copied >= BATCH_PAGES => {
                // It is refused while the thread is busy.
                self.thread.iter().for_each(|(wake, _)| _ = wake.try_send(()));
                false
            }
            _ => false,
        }
    }

    /// Waits for the thread to finish what it is copying.
    pub fn pause(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock()
    }
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        if let Some((wake, thread)) = self.thread.take() {
            drop(wake);
            drop(thread.join());
        }
    }
}
