//! The frames inside runs. A root frame is in its run's row, and every frame has its data in `run_data`.
//!
//! A writer reads a run, and so locks it, before it touches any of its frames.

use super::Table;
use super::data::DATA;
use super::runs::RUN;
use super::sql::{Columns, Tx, cells, to_json};
use crate::base::{Id, Result, Time, words};
use crate::engine::{FrameId, InnerFrame, Instance, Phase, WaitingFor};
use crate::model::BodyKind;

pub(super) const FRAME: &str = "SELECT id, state FROM frames WHERE id = ?1";

words! {
    /// The queue that a frame stands in, under its `parent` and in its `turn`.
    Stage {
        /// By index.
        Live = "live",
        /// It has not finished, and a redrive goes on in it. By index.
        Kept = "kept",
        /// An undo that has not begun. By the run's events.
        Dormant = "dormant",
        /// An undo or a `finally` that has failed. Under the run, by its events.
        Failed = "failed",
    }
}

fn inner(row: &mut Columns) -> Result<InnerFrame> {
    let (id, mut inner): (Id, InnerFrame) = (row.next()?, row.json()?);
    inner.id = id;
    Ok(inner)
}

impl Tx<'_> {
    /// `None` if the run or the frame is gone.
    pub fn instance(&mut self, id: FrameId) -> Result<Option<Instance>> {
        let Some(run) = self.run(id.run)? else { return Ok(None) };
        if id.is_root() {
            return Ok(Some(run.into()));
        }
        let known = self.cache().and_then(|cache| cache.frames.get(id.frame)).cloned();
        let found = known.map_or_else(|| self.one(FRAME, cells![id.frame], inner), |known| Ok(Some(known)))?;
        Ok(found.map(|inner| Instance { run, inner: Some(inner.into()) }))
    }

    /// For the id of a run or of an inner frame.
    pub fn locate_frame(&mut self, frame: Id) -> Result<FrameId> {
        let run = self.value("SELECT run FROM frames WHERE id = ?1", cells![frame])?;
        Ok(FrameId { run: run.unwrap_or(frame), frame })
    }

    /// Saves its inner frame, if it has one.
    pub fn save_frame(&mut self, at: &Instance, is_new: bool) -> Result<()> {
        let Some(inner @ InnerFrame { id, frame, .. }) = at.inner.as_deref() else { return Ok(()) };
        let (run, event) = (at.run.id, at.run.state.events);
        let (stage, parent, turn) = match frame.phase {
            Phase::Dormant => (Stage::Dormant, inner.parent, event),
            Phase::Ended { .. } if inner.body.kind != BodyKind::Steps => (Stage::Failed, run, event),
            Phase::Ended { .. } => (Stage::Kept, inner.parent, inner.index),
            _ => (Stage::Live, inner.parent, inner.index),
        };
        let sql = if is_new {
            "INSERT INTO frames VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)"
        } else {
            "UPDATE frames SET stage = ?3, parent = ?4, turn = ?5, is_cleanup = ?6, wake_at = ?7, waiting_for = ?8,
                state = ?9 WHERE id = ?1 AND run = ?2"
        };
        let (wake_at, wait, state) = (frame.wake_at(), frame.waiting_for(), to_json(inner));
        self.write_row(
            Table::Frames,
            sql,
            cells![id, run, stage.as_str(), parent, turn, inner.is_cleanup, wake_at, wait, state],
        )?;
        self.cache().into_iter().filter(|_| stage == Stage::Live).for_each(|it| it.frames.keep(*id, inner.clone()));
        Ok(())
    }

    /// Without its data.
    pub fn delete_frame(&mut self, id: Id) -> Result<()> {
        self.write_row(Table::Frames, "DELETE FROM frames WHERE id = ?1", cells![id])
    }

    /// Those directly inside one.
    pub fn frames_in(&mut self, parent: FrameId, stage: Stage) -> Result<Vec<FrameId>> {
        let sql = "SELECT id FROM frames WHERE run = ?1 AND stage = ?2 AND parent = ?3 ORDER BY turn, id";
        self.all(sql, cells![parent.run, stage.as_str(), parent.frame], |row| Ok(parent.beside(row.next()?)))
    }

    pub fn kept_frame(&mut self, parent: FrameId, index: u32) -> Result<Option<FrameId>> {
        let sql = "SELECT id FROM frames WHERE run = ?1 AND stage = 'kept' AND parent = ?2 AND turn = ?3";
        Ok(self.value(sql, cells![parent.run, parent.frame, index])?.map(|id| parent.beside(id)))
    }

    pub fn newest_undo(&mut self, parent: FrameId) -> Result<Option<FrameId>> {
        let sql = "SELECT id FROM frames WHERE run = ?1 AND stage = 'dormant' AND parent = ?2
            ORDER BY turn DESC, id DESC LIMIT 1";
        Ok(self.value(sql, cells![parent.run, parent.frame])?.map(|id| parent.beside(id)))
    }

    pub fn hand_over_undos(&mut self, from: FrameId, to: Id) -> Result<()> {
        let sql = "UPDATE frames SET parent = ?3 WHERE run = ?1 AND stage = 'dormant' AND parent = ?2";
        self.write(Table::Frames, sql, cells![from.run, from.frame, to])
    }

    /// The undos and the `finally` bodies that had failed by that event of the run, oldest first.
    pub fn failed_cleanups(&mut self, run: Id, by_event: u32, limit: u32) -> Result<Vec<InnerFrame>> {
        let sql = "SELECT id, state FROM frames WHERE run = ?1 AND stage = 'failed' AND parent = ?1 AND turn <= ?2
            ORDER BY turn, id LIMIT ?3";
        self.all(sql, cells![run, by_event, limit], inner)
    }

    pub fn frames_waiting_for(&mut self, run: Id, what: WaitingFor, limit: u32) -> Result<Vec<InnerFrame>> {
        let sql = "SELECT id, state FROM frames WHERE run = ?1 AND stage = 'live' AND waiting_for = ?2
            ORDER BY parent, turn, id LIMIT ?3";
        self.all(sql, cells![run, what, limit], inner)
    }

    pub fn live_frames(&mut self, run: Id, limit: u32) -> Result<Vec<InnerFrame>> {
        let sql = "SELECT id, state FROM frames WHERE run = ?1 AND stage = 'live' ORDER BY parent, turn, id LIMIT ?2";
        self.all(sql, cells![run, limit], inner)
    }

    pub fn due_frames(&mut self, now: Time, limit: u32) -> Result<Vec<FrameId>> {
        let sql = "SELECT run, frames.id FROM frames /*lock JOIN runs ON runs.id = run */
            WHERE frames.wake_at <= ?1 ORDER BY frames.wake_at LIMIT ?2 /*lock FOR UPDATE SKIP LOCKED */";
        let due = self.all(sql, cells![now, limit], |row| Ok(FrameId { run: row.next()?, frame: row.next()? }))?;
        self.preload_frames(&due, &[]).map(|()| due)
    }

    /// Reads these with their runs and their data, and those calls, in one go.
    pub(super) fn preload_frames(&mut self, frames: &[FrameId], calls: &[Id]) -> Result<()> {
        let (runs, all): (Vec<Id>, Vec<Id>) = frames.iter().map(|id| (id.run, id.frame)).unzip();
        let inner: Vec<Id> = frames.iter().filter(|id| !id.is_root()).map(|id| id.frame).collect();
        let of_calls = (Table::Calls, super::calls::HOLDER, calls);
        let queries =
            [(Table::Runs, RUN, &*runs), (Table::Frames, FRAME, &inner), (Table::RunData, DATA, &all), of_calls];
        self.preload(&Vec::from_iter(queries.into_iter().filter(|(.., keys)| !keys.is_empty())))
    }

    /// Deletes a run's frames with all that they hold. Those that clean up stay, unless `with_cleanup` is set.
    pub fn discard_frames(&mut self, run: Id, with_cleanup: bool) -> Result<()> {
        macro_rules! of_frames {
            ($head:literal) => {
                concat!($head, " FROM frames WHERE run = ?1 AND (?2 = 1 OR is_cleanup = 0 OR stage = 'dormant'))")
            };
        }
        let parameters = cells![run, with_cleanup];
        let sql = of_frames!("SELECT DISTINCT document FROM uses WHERE holder IN (SELECT -id");
        for document in self.all(sql, parameters, |row| row.next())? {
            self.documents.check_at_the_end(document);
        }
        self.write(Table::Uses, of_frames!("DELETE FROM uses WHERE holder IN (SELECT -id"), parameters)?;
        self.write(Table::Results, of_frames!("DELETE FROM results WHERE frame IN (SELECT id"), parameters)?;
        self.write(Table::RunData, of_frames!("DELETE FROM run_data WHERE frame IN (SELECT id"), parameters)?;
        self.write(Table::Frames, of_frames!("DELETE FROM frames WHERE id IN (SELECT id"), parameters)
    }
}
