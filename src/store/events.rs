//! Events from sources, and the keys that tell a repeat.

use super::sql::{Tx, cells};
use crate::base::{Id, Json, Result};

/// The source under which the outcomes of syncing are kept. No declared source can have this name.
pub const SYNC_SOURCE: &str = ":sync";

pub struct StoredEvent {
    pub id: Id,
    pub source: String,
    pub r#type: String,
    pub payload: Json,
}

impl Tx<'_> {
    pub fn add_event(&mut self, id: Id, source: &str, r#type: &str, payload: &Json) -> Result<()> {
        self.write_row("INSERT INTO events VALUES (?1, ?2, ?3, ?4)", cells![id, source, r#type, payload])
    }

    /// Remembers that an event had this key. If an earlier one had it, returns that instead.
    pub fn claim_key(&mut self, key: &str, event: Id) -> Result<Option<Id>> {
        if self.count_written("INSERT INTO seen VALUES (?1, ?2) ON CONFLICT DO NOTHING", cells![key, event])? > 0 {
            return Ok(None);
        }
        self.value("SELECT event FROM seen WHERE key = ?1", cells![key])
    }

    pub fn event_type(&mut self, id: Id) -> Result<Option<String>> {
        self.value("SELECT type FROM events WHERE id = ?1", cells![id])
    }

    /// Calls `each` for up to `limit` events after an id, oldest first.
    pub fn scan_events(&mut self, after: Id, limit: u32, mut each: impl FnMut(StoredEvent)) -> Result<()> {
        let sql = "SELECT id, source, type, payload FROM events WHERE id > ?1 ORDER BY id LIMIT ?2";
        self.scan(sql, cells![after, limit], |row| {
            each(StoredEvent { id: row.next()?, source: row.next()?, r#type: row.next()?, payload: row.next()? });
            Ok(true)
        })
    }

    pub fn delete_old_events(&mut self, before: Id, limit: u32) -> Result<u64> {
        let keys = "DELETE FROM seen WHERE key IN (SELECT key FROM seen WHERE event < ?1 LIMIT ?2)";
        let events = "DELETE FROM events WHERE id IN (SELECT id FROM events WHERE id < ?1 LIMIT ?2)";
        Ok(self.count_written(keys, cells![before, limit])? + self.count_written(events, cells![before, limit])?)
    }
}
