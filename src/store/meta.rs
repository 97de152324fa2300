//! What is about the store as a whole: its small records by name, and its highest id.

use std::collections::HashMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Table;
use super::sql::{FromJson, Tx, cells, to_json};
use crate::base::{Id, Result};

pub(super) const MOVED_TO: &str = "moved_to";

impl Tx<'_> {
    /// A writer has the record to itself from here on.
    pub fn meta<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        self.hold(key);
        Ok(self.value::<FromJson<T>>("SELECT value FROM meta WHERE key = ?1", cells![key])?.map(|json| json.0))
    }

    /// The records whose keys are the prefix and more, each by that rest.
    pub fn metas<T: DeserializeOwned>(&mut self, prefix: &str) -> Result<HashMap<String, T>> {
        let sql = "SELECT key, value FROM meta WHERE key > ?1 AND key < ?2";
        let found = self.all(sql, cells![prefix, format!("{prefix}\u{7f}")], |row| {
            Ok((row.next::<String>()?.split_off(prefix.len()), row.json()?))
        });
        found.map(HashMap::from_iter)
    }

    pub fn set_meta(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        let sql = "INSERT INTO meta VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET value = excluded.value";
        self.write(Table::Meta, sql, cells![key, to_json(value)])
    }

    pub fn delete_meta(&mut self, key: &str) -> Result<()> {
        self.write(Table::Meta, "DELETE FROM meta WHERE key = ?1", cells![key])
    }

    /// Where `migrate` has copied this store to, if it has.
    pub fn moved_to(&mut self) -> Result<Option<String>> {
        self.meta(MOVED_TO)
    }

    /// The highest id in use.
    pub fn last_id(&mut self) -> Result<Id> {
        let sql = "SELECT max(id) FROM (
            SELECT max(id) AS id FROM runs UNION ALL SELECT max(id) FROM events UNION ALL SELECT max(id) FROM calls
            UNION ALL SELECT max(id) FROM deliveries UNION ALL SELECT max(id) FROM tokens
            UNION ALL SELECT max(id) FROM refusals UNION ALL SELECT max(id) FROM history
            UNION ALL SELECT max(id) FROM documents UNION ALL SELECT max(id) FROM results
            UNION ALL SELECT max(id) FROM frames UNION ALL SELECT max(id) FROM refused_events
            UNION ALL SELECT max(id) FROM attempts UNION ALL SELECT max(since) FROM subscriptions) AS ids";
        Ok(self.value(sql, &[])?.unwrap_or_default())
    }
}
