//! The latest requests with events that were turned away.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Table;
use super::sql::{Tx, cells};
use crate::base::{Id, Result, Time};

/// For each source, so that a flood at one hides nothing of another. All that do not exist count as one.
pub const MOST_REFUSED: u32 = 100;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RefusedEvent {
    pub id: Id,
    /// As the request named it.
    pub source: String,
    pub received_at: Time,
    /// That of the answer.
    pub status: u32,
    pub cause: String,
    #[serde(skip)]
    pub is_of_known_source: bool,
}

impl RefusedEvent {
    /// What it shares its bound with.
    pub fn bucket(&self) -> &str {
        if self.is_of_known_source { &self.source } else { "" }
    }
}

impl Tx<'_> {
    /// They are of one bucket, and get their ids now.
    pub fn add_refused(&mut self, bucket: &str, refused: &[RefusedEvent]) -> Result<()> {
        for RefusedEvent { source, status, cause, .. } in refused {
            let (id, sql) = (self.new_id(), "INSERT INTO refused_events VALUES (?1, ?2, ?3, ?4, ?5)");
            self.write_row(Table::RefusedEvents, sql, cells![id, bucket, source, status, cause])?;
        }
        let sql = "DELETE FROM refused_events WHERE id IN (SELECT id FROM refused_events WHERE bucket = ?1
                   AND id <= (SELECT id FROM refused_events WHERE bucket = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)
                   /*lock FOR UPDATE SKIP LOCKED */)";
        self.write(Table::RefusedEvents, sql, cells![bucket, MOST_REFUSED])
    }

    /// Newest first.
    pub fn refused(
        &mut self,
        before: Id,
        limit: usize,
        is_wanted: impl Fn(&RefusedEvent) -> bool,
    ) -> Result<Vec<RefusedEvent>> {
        let sql = "SELECT id, bucket, source, status, cause FROM refused_events WHERE id < ?1 ORDER BY id DESC";
        let mut found = Vec::new();
        self.scan(sql, cells![before], |row| {
            let (id, bucket): (Id, String) = (row.next()?, row.next()?);
            let (source, status, cause, is_of_known_source) =
                (row.next()?, row.next()?, row.next()?, !bucket.is_empty());
            let refused = RefusedEvent { id, source, received_at: id.time(), status, cause, is_of_known_source };
            found.extend(Some(refused).filter(&is_wanted));
            Ok(found.len() < limit)
        })?;
        Ok(found)
    }

    pub fn delete_old_refused(&mut self, before: Id) -> Result<()> {
        self.write(Table::RefusedEvents, "DELETE FROM refused_events WHERE id < ?1", cells![before])
    }
}
