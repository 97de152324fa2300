//! The index by which a label finds its runs.

use sha2::{Digest, Sha256};

use super::Table;
use super::sql::{Tx, cells};
use crate::base::{Id, Result};
use crate::engine::Caption;

/// Two labels can have one, so what it finds is to be compared.
fn hash(name: &str, value: &str) -> i64 {
    Sha256::digest(format!("{name}={value}"))[..8].iter().fold(0, |number, byte| number << 8 | i64::from(*byte))
}

impl Tx<'_> {
    pub(super) fn add_labels(&mut self, run: Id, caption: &Caption) -> Result<()> {
        let sql = "INSERT INTO labels VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        caption
            .labels
            .iter()
            .try_for_each(|(name, value)| self.write_row(Table::Labels, sql, cells![run, hash(name, value)]))
    }

    pub(super) fn delete_labels(&mut self, run: Id, caption: &Caption) -> Result<()> {
        let sql = "DELETE FROM labels WHERE run = ?1 AND label = ?2";
        caption
            .labels
            .iter()
            .try_for_each(|(name, value)| self.write_row(Table::Labels, sql, cells![run, hash(name, value)]))
    }

    /// Newest first.
    pub fn runs_labelled(&mut self, (name, value): (&str, &str), before: Id, limit: u32) -> Result<Vec<Id>> {
        let sql = "SELECT run FROM labels WHERE label = ?1 AND run < ?2 ORDER BY run DESC LIMIT ?3";
        self.all(sql, cells![hash(name, value), before, limit], |row| row.next())
    }
}
