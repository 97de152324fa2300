//! What a run had at each of its own steps, for as long as a redrive can go back to one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Table;
use super::data::holder_of;
use super::documents::Parts;
use super::sql::{Text, Tx, cells, to_json};
use crate::base::{Id, Json, Result};
use crate::engine::{Checkpoint, Checkpoints, Kept};

#[derive(Serialize, Deserialize)]
struct Stored {
    payload: Parts,
    #[serde(default, skip_serializing_if = "Kept::is_empty")]
    kept: Kept<Parts>,
}

impl Tx<'_> {
    /// In place of any for the same step. To be called after the run's history is added. `stored` is kept up to date.
    pub fn save_checkpoint(&mut self, run: Id, checkpoint: &Checkpoint, stored: &mut Checkpoints) -> Result<()> {
        let Checkpoint { step, visit, payload, kept, is_private } = checkpoint;
        if *stored == Checkpoints::Heavy {
            let earlier = self.value("SELECT id FROM checkpoints WHERE run = ?1 AND step = ?2", cells![run, step])?;
            earlier.into_iter().for_each(|id| self.end_holder(holder_of(id)));
        }
        let (id, mut held) = (self.new_id(), BTreeSet::new());
        let mut pack = |json: &Json| {
            let parts = self.pack(json, *is_private)?;
            held.extend(parts.ids().filter(|id| !self.documents.is_used(run, *id)));
            Result::Ok(parts)
        };
        let data = to_json(&Stored { payload: pack(payload)?, kept: kept.try_map(pack)? });
        held.iter().try_for_each(|document| self.add_use(holder_of(id), *document))?;
        *stored = (*stored).max(if held.is_empty() { Checkpoints::Light } else { Checkpoints::Heavy });
        let sql = "INSERT INTO checkpoints VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (run, step)
                   DO UPDATE SET visit = excluded.visit, id = excluded.id, data = excluded.data";
        self.write_row(Table::Checkpoints, sql, cells![run, step, visit, id, Text(&data, *is_private)])
    }

    pub fn checkpoint(&mut self, run: Id, step: &str) -> Result<Option<Checkpoint>> {
        let sql = "SELECT visit, data FROM checkpoints WHERE run = ?1 AND step = ?2";
        let found = self.one(sql, cells![run, step], |row| Ok((row.next()?, row.json::<Stored>()?)))?;
        let Some((visit, stored)) = found else { return Ok(None) };
        let (payload, kept) = (self.unpack(&stored.payload)?, stored.kept.try_map(|parts| self.unpack(parts))?);
        Ok(Some(Checkpoint { step: step.into(), visit, payload, kept, is_private: true }))
    }

    /// Those of the visits after this one.
    pub fn delete_checkpoints(&mut self, run: Id, after: u32, stored: Checkpoints) -> Result<()> {
        if stored == Checkpoints::Heavy {
            let sql = "SELECT id FROM checkpoints WHERE run = ?1 AND visit > ?2";
            for id in self.all(sql, cells![run, after], |row| row.next())? {
                self.end_holder(holder_of(id));
            }
        }
        let sql = "DELETE FROM checkpoints WHERE run = ?1 AND visit > ?2";
        if stored == Checkpoints::None { Ok(()) } else { self.write_row(Table::Checkpoints, sql, cells![run, after]) }
    }
}
