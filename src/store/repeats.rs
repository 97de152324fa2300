//! The hashed keys that tell a repeat: for good, or within a `dedupe` window.

use super::Table;
use super::sql::{Tx, cells};
use crate::base::{Id, Result, Time};

impl Tx<'_> {
    /// Remembers that an event had this key. If an earlier one had it, returns that instead.
    pub fn claim_key(&mut self, key: &str, event: Id) -> Result<Option<Id>> {
        let sql = "INSERT INTO seen VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        if self.count_written(Table::Seen, sql, cells![key, event])? > 0 { Ok(None) } else { self.key_holder(key) }
    }

    pub fn key_holder(&mut self, key: &str) -> Result<Option<Id>> {
        self.value("SELECT event FROM seen WHERE key = ?1", cells![key])
    }

    /// The last run that was started with the key, and when.
    pub fn dedupe_holder(&mut self, key: &str) -> Result<Option<(Id, Time)>> {
        self.take_turn()?;
        self.one("SELECT run, began_at FROM dedupes WHERE key = ?1", cells![key], |row| Ok((row.next()?, row.next()?)))
    }

    pub fn hold_dedupe(&mut self, key: &str, run: Id, from: Time, to: Time) -> Result<()> {
        let sql = "INSERT INTO dedupes VALUES (?1, ?2, ?3, ?4) ON CONFLICT (key) DO UPDATE
                   SET run = excluded.run, began_at = excluded.began_at, ends_at = excluded.ends_at";
        self.write(Table::Dedupes, sql, cells![key, run, from, to])
    }

    pub fn release_dedupe(&mut self, key: &str, run: Id) -> Result<()> {
        self.write(Table::Dedupes, "DELETE FROM dedupes WHERE key = ?1 AND run = ?2", cells![key, run])
    }

    /// Returns how many it has deleted.
    pub fn delete_old_keys(&mut self, before: Id, limit: u32) -> Result<u64> {
        let seen = "DELETE FROM seen WHERE key IN (SELECT key FROM seen WHERE event < ?1 LIMIT ?2)";
        let dedupes =
            "DELETE FROM dedupes WHERE ends_at < ?1 AND key IN (SELECT key FROM dedupes WHERE ends_at < ?1 LIMIT ?2)";
        Ok(self.count_written(Table::Seen, seen, cells![before, limit])?
            + self.count_written(Table::Dedupes, dedupes, cells![before.time(), limit])?)
    }
}
