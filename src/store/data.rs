//! The data of frames that can go on, and the results of their unfinished maps.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Table;
use super::documents::Parts;
use super::sql::{FromJson, Text, Tx, cells, to_json, unreadable};
use crate::base::{Document, Id, Json, Result, is_default};
use crate::engine::{Data, FrameId, Instance, Kept, Run, Sensitive};

pub(super) const DATA: &str = "SELECT data FROM run_data WHERE frame = ?1";
/// A longer result keeps a row of its own.
const LONGEST_LOOSE: usize = 2048;

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    input: Parts,
    /// `None` if it is the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    payload: Option<Parts>,
    /// The number under which the run's history has the payload, if that is short and known to be there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    event: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sensitive: Vec<Parts>,
    #[serde(default, skip_serializing_if = "is_default")]
    shared_layers: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pool: Vec<Parts>,
    #[serde(default, skip_serializing_if = "Kept::is_empty")]
    kept: Kept<Parts>,
    /// The documents that the run's history does not use, and that the data so uses in its own name.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    held: BTreeSet<Id>,
}

/// The holder of what only a frame's data uses.
pub(super) fn holder_of(frame: Id) -> Id {
    Id(-frame.0)
}

fn layers(stored: &[Parts], mut unpack: impl FnMut(&Parts) -> Result<Json>) -> Result<Vec<Arc<Document>>> {
    stored.iter().map(|layer| Ok(unpack(layer)?.flattened())).collect()
}

impl Tx<'_> {
    fn stored(&mut self, frame: Id) -> Result<Arc<Stored>> {
        if let Some(stored) = self.cache().and_then(|cache| cache.data.get(frame)) {
            return Ok(stored.clone());
        }
        let stored = self.value::<FromJson<Stored>>(DATA, cells![frame])?;
        let stored = stored.ok_or_else(|| unreadable(format!("the frame {frame} has no payload")))?;
        Ok(self.remember_data(frame, stored.0))
    }

    fn remember_data(&mut self, frame: Id, stored: Stored) -> Arc<Stored> {
        let stored = Arc::new(stored);
        self.cache().into_iter().for_each(|cache| cache.data.keep(frame, stored.clone()));
        stored
    }

    pub fn data(&mut self, FrameId { run, frame }: FrameId) -> Result<Data> {
        let stored = self.stored(frame)?;
        let mut unpack = |parts: &Parts| {
            for id in parts.ids() {
                self.documents.know_use(if stored.held.contains(&id) { holder_of(frame) } else { run }, id);
            }
            self.unpack(parts)
        };
        let input = unpack(&stored.input)?;
        Ok(Data {
            payload: stored.payload.as_ref().map_or_else(|| Ok(input.clone()), &mut unpack)?,
            sensitive: Sensitive { layers: layers(&stored.sensitive, &mut unpack)?, shared: stored.shared_layers },
            pool: Sensitive::of(layers(&stored.pool, &mut unpack)?),
            kept: stored.kept.try_map(&mut unpack)?,
            input,
            results: None,
        })
    }

    /// With the pool of its run.
    pub fn data_of(&mut self, at: &Instance) -> Result<Data> {
        let data = self.data(at.frame_id())?;
        Ok(if at.inner.is_some() { Data { pool: self.pool(&at.run)?, ..data } } else { data })
    }

    pub fn pool(&mut self, run: &Run) -> Result<Sensitive> {
        let stored = run.state.has_pool.then(|| self.stored(run.id)).transpose()?;
        layers(stored.as_ref().map_or(&[], |it| &it.pool), |parts| self.unpack(parts)).map(Sensitive::of)
    }

    /// The number under which its run's history has the frame's payload, if that has this text.
    pub(super) fn event_with_payload(&mut self, frame: Id, text: &str) -> Result<Option<u32>> {
        let stored = self.stored(frame)?;
        let payload = stored.payload.as_ref().unwrap_or(&stored.input);
        Ok(stored.event.filter(|_| payload.inline().is_some_and(|json| json.text() == text)))
    }

    /// Whether the frame has a callback for that step, without reading any value.
    pub fn has_callback(&mut self, frame: Id, step: &str) -> Result<bool> {
        Ok(self.stored(frame)?.kept.callbacks.contains_key(step))
    }

    /// To be called after the run's history is added, and, unless it is new, after its data was read.
    pub fn save_data(&mut self, FrameId { run, frame }: FrameId, data: &Data, is_new: bool) -> Result<()> {
        let (is_private, mut held) = (data.is_private(), BTreeSet::new());
        let mut pack = |json: &Json| {
            let parts = self.pack(json, is_private)?;
            held.extend(parts.ids().filter(|id| !self.documents.is_used(run, *id)));
            Result::Ok(parts)
        };
        let input = pack(&data.input)?;
        let payload = (!data.payload.is_same(&data.input)).then(|| pack(&data.payload)).transpose()?;
        let sensitive = data.sensitive.layers.iter().map(|layer| pack(&layer.clone().into())).collect::<Result<_>>()?;
        let pool = data
            .pool
            .layers
            .iter()
            .filter(|_| frame == run)
            .map(|layer| pack(&layer.clone().into()))
            .collect::<Result<_>>()?;
        let kept = data.kept.try_map(&mut pack)?;
        self.hold_only(frame, &held)?;
        let sql = if is_new {
            "INSERT INTO run_data VALUES (?1, ?2)"
        } else {
            "UPDATE run_data SET data = ?2 WHERE frame = ?1"
        };
        let event = self.documents.event_with(run, &data.payload);
        let stored =
            Stored { input, payload, event, sensitive, shared_layers: data.sensitive.shared, pool, kept, held };
        self.write_row(Table::RunData, sql, cells![frame, Text(&to_json(&stored), is_private)])?;
        self.remember_data(frame, stored);
        Ok(())
    }

    fn hold_only(&mut self, frame: Id, documents: &BTreeSet<Id>) -> Result<()> {
        let holder = holder_of(frame);
        documents.iter().try_for_each(|id| self.add_use(holder, *id))?;
        let mut needless = self.documents.used_by(holder).into_iter().filter(|id| !documents.contains(id));
        needless.try_for_each(|id| self.drop_use(holder, id))
    }

    /// For data that was read in this transaction.
    pub fn delete_data(&mut self, frame: Id) -> Result<()> {
        self.hold_only(frame, &BTreeSet::new())?;
        self.write_row(Table::RunData, "DELETE FROM run_data WHERE frame = ?1", cells![frame])
    }

    /// For data that was not, and perhaps cannot be.
    pub fn discard_data(&mut self, frame: Id) -> Result<()> {
        self.end_holder(holder_of(frame));
        self.delete_results(frame)?;
        self.delete_data(frame)
    }

    /// The runs from one id to another that are live or can be redriven.
    pub fn runs_with_data(&mut self, first: Id, last: Id) -> Result<BTreeSet<Id>> {
        let sql = "SELECT frame FROM run_data JOIN runs ON runs.id = frame WHERE frame BETWEEN ?1 AND ?2";
        self.all(sql, cells![first, last], |row| row.next()).map(BTreeSet::from_iter)
    }

    /// Of those that are live or can be redriven.
    pub fn oldest_unfinished_run(&mut self) -> Result<Option<Id>> {
        self.value("SELECT min(frame) FROM run_data", &[])
    }

    /// `fields` are from [`round_fields`](crate::engine::round_fields).
    pub fn add_result(&mut self, frame: Id, fields: &str, is_private: bool) -> Result<()> {
        self.insert_results(frame, Text(fields, is_private), fields.len() <= LONGEST_LOOSE)
    }

    fn insert_results(&mut self, frame: Id, fields: Text, is_loose: bool) -> Result<()> {
        let id = self.new_id();
        self.weigh(fields.0.len());
        self.write_row(
            Table::Results,
            "INSERT INTO results VALUES (?1, ?2, ?3, ?4)",
            cells![id, frame, is_loose, fields],
        )
    }

    /// Joins the small results so far into one row, so that the end of a large map has few to read and delete.
    pub fn join_results(&mut self, frame: Id) -> Result<()> {
        let loose = self.read_results("SELECT fields FROM results WHERE frame = ?1 AND loose = 1", frame)?;
        self.write(Table::Results, "DELETE FROM results WHERE frame = ?1 AND loose = 1", cells![frame])?;
        if loose.is_empty() { Ok(()) } else { self.insert_results(frame, Text(&loose.join(","), true), false) }
    }

    pub fn results(&mut self, frame: Id) -> Result<Vec<Arc<str>>> {
        self.read_results("SELECT fields FROM results WHERE frame = ?1", frame)
    }

    pub fn has_results(&mut self, frame: Id) -> Result<bool> {
        Ok(self.value::<Id>("SELECT id FROM results WHERE frame = ?1 LIMIT 1", cells![frame])?.is_some())
    }

    fn read_results(&mut self, sql: &'static str, frame: Id) -> Result<Vec<Arc<str>>> {
        self.all(sql, cells![frame], |row| Ok(row.next::<String>()?.trim_start().into()))
    }

    pub fn delete_results(&mut self, frame: Id) -> Result<()> {
        self.write(Table::Results, "DELETE FROM results WHERE frame = ?1", cells![frame])
    }
}
