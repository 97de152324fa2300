//! Keeps a store's file from being opened with the write-ahead log of another, as after a restore.
//!
//! SQLite would apply any log that lies beside the file. So each daemon puts a random stamp into the file's header, and
//! keeps a copy beside the log for as long as that may hold anything.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use crate::base::{Error, Result};
use crate::store::beside;

const STAMP_FILE: &str = ".stamp";
/// Offsets in SQLite's header. The stamp is its schema cookie.
const WRITE_VERSION: usize = 18;
const STAMP: usize = 40;
const WAL_MODE: u8 = 2;

pub(super) fn check(store: &Path, header: &[u8]) -> Result<()> {
    let (log, copy) = (beside(store, "-wal"), beside(store, STAMP_FILE));
    let stamp = header.get(STAMP..).and_then(|rest| rest.first_chunk()).map(|bytes| i32::from_be_bytes(*bytes));
    let expected = fs::read_to_string(&copy).ok().and_then(|text| text.parse::<i32>().ok());
    let is_foreign = header.get(WRITE_VERSION) != Some(&WAL_MODE) || (expected.is_some() && expected != stamp);
    if header.is_empty() || !is_foreign || !log.metadata().is_ok_and(|log| log.len() > 0) {
        return Ok(());
    }
    Err(Error::conflict(format!(
        "{} is the write-ahead log of another file than the {} that is there now, and would damage it; if you have \
         restored a backup, move the log away",
        log.display(),
        store.display(),
    )))
}

/// To be called once the stamp is in the file itself.
pub(super) fn remember(store: &Path, stamp: i32) -> Result<()> {
    let copy = beside(store, STAMP_FILE);
    fs::write(&copy, stamp.to_string()).map_err(Error::io("write", &copy))
}

/// The removal is synced, since a copy that came back after a power cut would refuse the next log.
pub(super) fn forget(store: &Path) -> Result<()> {
    let copy = beside(store, STAMP_FILE);
    let removed = fs::remove_file(&copy).and_then(|()| File::open(copy.parent().unwrap_or(store))?.sync_all());
    removed.or_else(
        |cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(Error::io("remove", &copy)(cause)) },
    )
}
