//! Events from sources, and the keys that tell a repeat.

use super::Table;
use super::documents::{Parts, is_inline};
use super::sql::{FromJson, Tx, cells, to_json};
use crate::base::{Id, Json, Result};

/// The source under which the outcomes of syncing are kept. No declared source can have this name.
pub const SYNC_SOURCE: &str = ":sync";
const MOST_READ_AHEAD: usize = 8 << 20;

pub struct StoredEvent {
    pub id: Id,
    pub source: String,
    pub r#type: String,
    pub payload: Json,
}

impl Tx<'_> {
    pub fn add_event(&mut self, id: Id, source: &str, r#type: &str, payload: &Json) -> Result<()> {
        let parts = (!is_inline(payload)).then(|| self.record(id, payload)).transpose()?.map(|parts| to_json(&parts));
        let (sql, inline) = ("INSERT INTO events VALUES (?1, ?2, ?3, ?4, ?5)", parts.is_none().then(|| payload.text()));
        self.write_row(Table::Events, sql, cells![id, source, r#type, inline.as_deref().unwrap_or("null"), parts])
    }

    /// Remembers that an event had this key. If an earlier one had it, returns that instead.
    pub fn claim_key(&mut self, key: &str, event: Id) -> Result<Option<Id>> {
        if self.count_written(
            Table::Seen,
            "INSERT INTO seen VALUES (?1, ?2) ON CONFLICT DO NOTHING",
            cells![key, event],
        )? > 0
        {
            return Ok(None);
        }
        self.value("SELECT event FROM seen WHERE key = ?1", cells![key])
    }

    pub fn event_type(&mut self, id: Id) -> Result<Option<String>> {
        self.value("SELECT type FROM events WHERE id = ?1", cells![id])
    }

    /// Calls `each` for up to `limit` events after an id, oldest first.
    pub fn scan_events(&mut self, after: Id, limit: u32, mut each: impl FnMut(StoredEvent)) -> Result<()> {
        let sql = "SELECT id, source, type, payload, parts FROM events WHERE id > ?1 ORDER BY id LIMIT ?2";
        let (mut found, mut bytes) = (Vec::new(), 0);
        self.scan(sql, cells![after, limit], |row| {
            let event = StoredEvent { id: row.next()?, source: row.next()?, r#type: row.next()?, payload: row.next()? };
            bytes += event.payload.size();
            found.push((event, row.next::<Option<FromJson<Parts>>>()?));
            Ok(bytes < MOST_READ_AHEAD)
        })?;
        for (event, parts) in found {
            let payload = parts.map(|parts| self.unpack(&parts.0)).transpose()?.unwrap_or(event.payload);
            self.forget_documents();
            each(StoredEvent { payload, ..event });
        }
        Ok(())
    }

    pub fn delete_old_events(&mut self, before: Id, limit: u32) -> Result<u64> {
        let sql = "SELECT id, parts IS NOT NULL FROM events WHERE id < ?1 ORDER BY id LIMIT ?2";
        let old: Vec<(Id, bool)> = self.all(sql, cells![before, limit], |row| Ok((row.next()?, row.next()?)))?;
        old.iter().filter(|(_, has_parts)| *has_parts).try_for_each(|(id, _)| self.expire_holder(*id))?;
        old.iter()
            .try_for_each(|(id, _)| self.write_row(Table::Events, "DELETE FROM events WHERE id = ?1", cells![id]))?;
        let keys = "DELETE FROM seen WHERE key IN (SELECT key FROM seen WHERE event < ?1 LIMIT ?2)";
        Ok(self.count_written(Table::Seen, keys, cells![before, limit])? + old.len() as u64)
    }
}
