//! Starts, stops and takes up again the frames inside a run, and tells each of the end of those inside it.

use std::sync::Arc;

use super::Work;
use super::follow_up::FollowUp;
use super::metrics::Note;
use super::runs::Open;
use crate::base::{Error, Id, Result};
use crate::engine::{self, BodyEnd, Cancel, Data, FailedCleanup, FrameId, Input, Instance, NewBody, Run, Sensitive};
use crate::model::Workflow;
use crate::store::Stage;

fn lost(what: &str) -> Error {
    Error::internal(format!("{what} of the run is not in the store"))
}

impl Work<'_> {
    pub(super) fn start_body(
        &mut self,
        parent: FrameId,
        NewBody { inner, data }: NewBody,
        may_be_kept: bool,
    ) -> Result<()> {
        if may_be_kept && let Some(kept) = self.kept_frame(parent, &inner)? {
            let mut open = self.open_frame(kept)?;
            // Its branch may have moved, and the timeouts around it have started afresh.
            if let Some(kept) = &mut open.at.inner {
                (kept.index, kept.outer_deadline, kept.outer_tokens) =
                    (inner.index, inner.outer_deadline, inner.outer_tokens);
                kept.all_sensitive |= inner.all_sensitive;
            }
            return self.resume(open, parent, &data);
        }
        let Some(run) = self.tx.run(parent.run)?.filter(|run| !run.status.has_ended()) else { return Ok(()) };
        let data = Data { pool: self.tx.pool(&run)?, ..data };
        let (saved_status, workflow, at) = (Some(run.status), self.workflow_of(&run)?, self.with_id(run, inner));
        self.transition(Open { at, data, workflow, saved: None, saved_status }, Input::Tick)
    }

    /// A branch goes by its name, since a newer definition may have it elsewhere.
    fn kept_frame(&mut self, parent: FrameId, new: &engine::InnerFrame) -> Result<Option<FrameId>> {
        if new.body.branch.is_none() {
            return self.tx.kept_frame(parent, new.index);
        }
        for id in self.tx.frames_in(parent, Stage::Kept)? {
            if self.tx.instance(id)?.and_then(|at| at.inner).is_some_and(|kept| kept.body == new.body) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    fn with_id(&mut self, run: Run, inner: engine::InnerFrame) -> Instance {
        let mut inner = Box::new(inner);
        inner.id = self.new_id();
        Instance { run, inner: Some(inner) }
    }

    fn open_frame(&mut self, id: FrameId) -> Result<Open> {
        let at = self.tx.instance(id)?.ok_or_else(|| lost("a frame"))?;
        self.open(at)
    }

    /// `outer` is the data of `parent`.
    fn resume(&mut self, mut open: Open, parent: FrameId, outer: &Data) -> Result<()> {
        let old = self.definition_of_frame(&open)?;
        let ended = self.ended(&mut open.at, &mut open.data, !Arc::ptr_eq(&old, &open.workflow))?;
        let is_stale = engine::resume_body(ended, &old, &open.workflow, outer);
        self.take_up(&mut open.at, is_stale)?;
        let has_ended = open.at.frame().has_ended();
        if let Some(inner) = &mut open.at.inner {
            inner.parent = parent.frame;
            inner.definition.take_if(|_| !has_ended);
        }
        if !has_ended {
            return self.transition(open, Input::Tick);
        }
        self.tx.save_frame(&open.at, false)?;
        self.close_frame(&open)
    }

    fn definition_of_frame(&mut self, Open { at, workflow, .. }: &Open) -> Result<Arc<Workflow>> {
        match at.inner.as_ref().and_then(|inner| inner.definition.as_ref()) {
            Some(hash) => self.workflow_by_hash(&at.run.workflow, hash),
            None => Ok(workflow.clone()),
        }
    }

    /// Drops what a frame that is redriven has no use for. `is_stale` is whether its step now does something else.
    pub(super) fn take_up(&mut self, at: &mut Instance, is_stale: bool) -> Result<()> {
        if is_stale {
            self.drop_results(at.frame_id())?;
            self.drop_bodies(at.frame_id())?;
        }
        // Only an undo or a `finally` is taken up after its child has undone its steps. It starts another.
        if let Some(child) = at.frame().child
            && self.tx.run(child)?.is_none_or(|child| child.status.has_ended() && !child.can_go_on())
        {
            at.frame_mut().child = None;
        }
        Ok(())
    }

    /// For what an inner frame has learnt in one transition.
    pub(super) fn pool_sensitive(&mut self, run: &mut Run, now: &Sensitive, before: &Sensitive) -> Result<()> {
        let (added, root) = (now.layers_beyond(before), FrameId::root(run.id));
        if added.is_empty() {
            return Ok(());
        }
        let mut data = self.tx.data(root)?;
        added.iter().for_each(|layer| data.pool.pool(layer));
        run.state.has_pool = true;
        self.tx.save_data(root, &data, false)
    }

    pub(super) fn keep_undo(&mut self, open: &Open, NewBody { inner, data }: NewBody) -> Result<()> {
        if open.at.run.status.has_ended() {
            return Ok(());
        }
        let at = self.with_id(open.at.run.clone(), inner);
        self.tx.save_frame(&at, true)?;
        self.tx.save_data(at.frame_id(), &data, true)
    }

    pub(super) fn start_undo(&mut self, parent: FrameId, unwinding: Data) -> Result<()> {
        let id = self.tx.newest_undo(parent)?.ok_or_else(|| lost("an undo"))?;
        let mut open = self.open_frame(id)?;
        if let Some(inner) = &mut open.at.inner {
            engine::wake_undo(inner, &mut open.data, parent.frame, unwinding);
        }
        self.transition(open, Input::Tick)
    }

    pub(super) fn retry_cleanup(&mut self, parent: FrameId, which: FailedCleanup, outer: &Data) -> Result<()> {
        let found = match which {
            FailedCleanup::Frame(id) => self.tx.instance(parent.beside(id))?.map(|_| id),
            FailedCleanup::Before(event) => self.tx.failed_cleanups(parent.run, event - 1, 1)?.pop().map(|it| it.id),
        };
        let Some(id) = found else {
            self.follow_ups.push_back(FollowUp::Feed(parent, Input::NothingToRetry));
            return Ok(());
        };
        let open = self.open_frame(parent.beside(id))?;
        self.resume(open, parent, outer)
    }

    /// They are told before anything else happens, so that none starts another step meanwhile.
    pub(super) fn stop_bodies(&mut self, parent: FrameId, cancel: &Cancel) -> Result<()> {
        for id in self.tx.frames_in(parent, Stage::Live)?.into_iter().rev() {
            self.follow_ups.push_front(FollowUp::Feed(id, Input::Cancel(cancel.clone().into())));
        }
        Ok(())
    }

    /// Those directly inside it that are kept for a redrive.
    pub(super) fn drop_bodies(&mut self, parent: FrameId) -> Result<()> {
        self.tx.frames_in(parent, Stage::Kept)?.into_iter().try_for_each(|id| self.drop_body(id))
    }

    pub(super) fn drop_body(&mut self, id: FrameId) -> Result<()> {
        self.drop_bodies(id)?;
        self.notes.push(Note::Erased);
        self.tx.discard_data(id.frame)?;
        self.tx.delete_frame(id.frame)
    }

    /// What follows from the end of an inner frame.
    pub(super) fn close_frame(&mut self, Open { at, data, workflow, .. }: &Open) -> Result<()> {
        let (Some(inner), Some(end)) = (&at.inner, BodyEnd::of(at, data, workflow)) else { return Ok(()) };
        if end.undos > 0 {
            self.tx.hand_over_undos(at.frame_id(), inner.parent)?;
        }
        self.follow_ups.push_back(FollowUp::Feed(at.frame_id().beside(inner.parent), Input::BodyEnded(end.into())));
        Ok(())
    }

    /// For a run that has just ended. Only what a redrive has a use for stays.
    pub(super) fn clear_frames(&mut self, run: &mut Run) -> Result<()> {
        if !run.is_resumable() {
            self.notes.push(Note::Erased);
            self.tx.discard_frames(run.id, false)?;
        }
        run.state.has_failed_cleanup = !self.tx.failed_cleanups(run.id, u32::MAX, 1)?.is_empty();
        Ok(())
    }

    /// Once all that an operation has caused in a run is done, since one frame's pause may come just before another's
    /// start.
    pub(super) fn pause_if_idle(&mut self, id: Id) -> Result<()> {
        let Some(mut run) = self.tx.run(id)? else { return Ok(()) };
        let Some(paused) = engine::pause_if_idle(&mut run) else { return Ok(()) };
        self.record(&run, &[paused], None)?;
        self.tx.save_run(&run, None)
    }
}
