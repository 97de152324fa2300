//! The data of runs that can go on, and the results of their unfinished maps.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Table;
use super::documents::Parts;
use super::sql::{FromJson, Text, Tx, cells, to_json, unreadable};
use crate::base::{Id, Json, Result};
use crate::engine::{Data, Kept, Sensitive};

pub(super) const DATA: &str = "SELECT data FROM run_data WHERE run = ?1";
/// A longer result keeps a row of its own.
const LONGEST_LOOSE: usize = 2048;

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    input: Parts,
    /// `None` if it is the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    payload: Option<Parts>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sensitive: Vec<Parts>,
    #[serde(default, skip_serializing_if = "Kept::is_empty")]
    kept: Kept<Parts>,
    /// The documents that the run's history does not use, and that the data so uses in its own name.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    held: BTreeSet<Id>,
}

/// The holder of what only the run's data uses.
fn holder_of(run: Id) -> Id {
    Id(-run.0)
}

impl Tx<'_> {
    fn stored(&mut self, run: Id) -> Result<Arc<Stored>> {
        if let Some(stored) = self.cache().and_then(|cache| cache.data.get(run)) {
            return Ok(stored.clone());
        }
        let stored = self.value::<FromJson<Stored>>(DATA, cells![run])?;
        let stored = stored.ok_or_else(|| unreadable(format!("run {run} has no payload")))?;
        Ok(self.remember_data(run, stored.0))
    }

    fn remember_data(&mut self, run: Id, stored: Stored) -> Arc<Stored> {
        let stored = Arc::new(stored);
        self.cache().into_iter().for_each(|cache| cache.data.keep(run, stored.clone()));
        stored
    }

    pub fn data(&mut self, run: Id) -> Result<Data> {
        let stored = self.stored(run)?;
        let mut unpack = |parts: &Parts| {
            for id in parts.ids() {
                self.documents.know_use(if stored.held.contains(&id) { holder_of(run) } else { run }, id);
            }
            self.unpack(parts)
        };
        let input = unpack(&stored.input)?;
        Ok(Data {
            payload: stored.payload.as_ref().map_or_else(|| Ok(input.clone()), &mut unpack)?,
            sensitive: Sensitive(stored.sensitive.iter().map(|it| Ok(unpack(it)?.flattened())).collect::<Result<_>>()?),
            kept: stored.kept.try_map(&mut unpack)?,
            input,
            results: Vec::new(),
        })
    }

    /// Whether the run has a callback for that step, without reading any value.
    pub fn has_callback(&mut self, run: Id, step: &str) -> Result<bool> {
        Ok(self.stored(run)?.kept.callbacks.contains_key(step))
    }

    /// To be called after the run's history is added, and, unless it is new, after its data was read.
    pub fn save_data(&mut self, run: Id, data: &Data, is_new: bool) -> Result<()> {
        let (is_private, mut held) = (data.is_private(), BTreeSet::new());
        let mut pack = |json: &Json| {
            let parts = self.pack(json, is_private)?;
            held.extend(parts.ids().filter(|id| !self.documents.is_used(run, *id)));
            Result::Ok(parts)
        };
        let input = pack(&data.input)?;
        let payload = (!data.payload.is_same(&data.input)).then(|| pack(&data.payload)).transpose()?;
        let sensitive = data.sensitive.0.iter().map(|layer| pack(&layer.clone().into())).collect::<Result<_>>()?;
        let kept = data.kept.try_map(&mut pack)?;
        self.hold_only(run, &held)?;
        let sql = if is_new {
            "INSERT INTO run_data VALUES (?1, ?2)"
        } else {
            "UPDATE run_data SET data = ?2 WHERE run = ?1"
        };
        let stored = Stored { input, payload, sensitive, kept, held };
        self.write_row(Table::RunData, sql, cells![run, Text(&to_json(&stored), is_private)])?;
        self.remember_data(run, stored);
        Ok(())
    }

    fn hold_only(&mut self, run: Id, documents: &BTreeSet<Id>) -> Result<()> {
        let holder = holder_of(run);
        documents.iter().try_for_each(|id| self.add_use(holder, *id))?;
        let mut needless = self.documents.used_by(holder).into_iter().filter(|id| !documents.contains(id));
        needless.try_for_each(|id| self.drop_use(holder, id))
    }

    /// For data that was read in this transaction.
    pub fn delete_data(&mut self, run: Id) -> Result<()> {
        self.hold_only(run, &BTreeSet::new())?;
        self.write_row(Table::RunData, "DELETE FROM run_data WHERE run = ?1", cells![run])
    }

    /// For data that was not, and perhaps cannot be.
    pub fn discard_data(&mut self, run: Id) -> Result<()> {
        self.end_holder(holder_of(run));
        self.delete_results(run)?;
        self.delete_data(run)
    }

    /// Of those that are live or can be redriven.
    pub fn oldest_unfinished_run(&mut self) -> Result<Option<Id>> {
        self.value("SELECT min(run) FROM run_data", &[])
    }

    /// `field` is from [`round_fields`](crate::engine::round_fields).
    pub fn add_result(&mut self, run: Id, field: &str, is_private: bool) -> Result<()> {
        self.insert_results(run, Text(field, is_private), field.len() <= LONGEST_LOOSE)
    }

    fn insert_results(&mut self, run: Id, fields: Text, is_loose: bool) -> Result<()> {
        let id = self.new_id();
        self.weigh(fields.0.len());
        self.write_row(Table::Results, "INSERT INTO results VALUES (?1, ?2, ?3, ?4)", cells![id, run, is_loose, fields])
    }

    /// Joins the small results so far into one row, so that the end of a large map has few to read and delete.
    pub fn join_results(&mut self, run: Id) -> Result<()> {
        let loose = self.read_results("SELECT fields FROM results WHERE run = ?1 AND loose = 1", run)?;
        self.write(Table::Results, "DELETE FROM results WHERE run = ?1 AND loose = 1", cells![run])?;
        if loose.is_empty() { Ok(()) } else { self.insert_results(run, Text(&loose.join(","), true), false) }
    }

    pub fn results(&mut self, run: Id) -> Result<Vec<Arc<str>>> {
        self.read_results("SELECT fields FROM results WHERE run = ?1", run)
    }

    fn read_results(&mut self, sql: &'static str, run: Id) -> Result<Vec<Arc<str>>> {
        self.all(sql, cells![run], |row| Ok(row.next::<String>()?.trim_start().into()))
    }

    pub fn delete_results(&mut self, run: Id) -> Result<()> {
        self.write(Table::Results, "DELETE FROM results WHERE run = ?1", cells![run])
    }
}
