//! How a body ends: its undos run, newest first, then its `finally`, and only then is anyone told.

use super::event::RunEvent;
use super::machine::Machine;
use super::{
    BodyEnd, Cause, Data, Effect, Ending, FailedCleanup, Frame, InnerFrame, NewBody, Phase, RecordedEvent, Run,
    variables,
};
use crate::base::{Duration, Id, Json, Time};
use crate::model::{BodyKind, Failure, RunStatus, Step};

pub const GIVEN_UP: &str = "it was given up, because what is stored of it cannot be read, or hookwright has a fault; the daemon's log says more";

impl<'a> Machine<'a, '_> {
    pub fn timeout(&self) -> Option<Duration> {
        if self.at.inner.is_none() { self.workflow.timeout } else { self.at.owner(self.workflow)?.group()?.timeout }
    }

    pub fn finally(&self) -> &'a [Step] {
        match self.at.inner {
            None => &self.workflow.finally,
            Some(_) => self.at.owner(self.workflow).and_then(Step::group).map_or(&[], |group| &group.finally),
        }
    }

    /// Sets the step's undo aside, with the variables as they are now.
    pub fn keep_undo(&mut self, step: &Step) -> Option<&mut Data> {
        let frame = self.frame();
        frame.may_have_effect = false;
        if step.undo.is_empty() {
            frame.has_left_effect |= frame.always_drains && step.acts();
            return None;
        }
        let body = self.new_body(Some(step), BodyKind::Undo, Phase::Dormant);
        self.frame().undos += 1;
        let Effect::KeepUndo(body) = self.outcome.effects.push_mut(Effect::KeepUndo(body.into())) else { return None };
        Some(&mut body.data)
    }

    /// For a step that has not completed, and so has no result.
    pub fn keep_undo_in_doubt(&mut self, step: &Step) {
        if self.at.frame().may_have_effect
            && let Some(data) = self.keep_undo(step)
        {
            data.kept.steps.remove(&*step.name);
        }
    }

    /// An earlier cause counts, if it has one.
    pub fn finish(&mut self, cause: Cause) {
        let frame = self.frame();
        let is_repeating = frame.phase == Phase::Ready { again: true };
        frame.ending.get_or_insert_with(|| Ending::new(cause, is_repeating).into());
        self.clean_up();
    }

    /// For a frame that is ending, and has not got past its current step.
    pub fn end_in_step(&mut self) {
        self.frame().ending.iter_mut().for_each(|ending| ending.entered = true);
        self.clean_up();
    }

    /// Starts what is next to clean up, or ends.
    pub fn clean_up(&mut self) {
        (self.frame().deadline, self.frame().is_paused) = (None, false);
        let Some(mut ending) = self.frame().ending.take() else { return };
        let next = if ending.skips_cleanup { None } else { self.next_cleanup(&mut ending) };
        let Some(effect) = next else { return self.end(ending) };
        let frame = self.frame();
        (frame.phase, frame.bodies, frame.ending) = (Phase::Cleaning, 1, Some(ending));
        self.outcome.effects.push(effect);
    }

    fn next_cleanup(&mut self, ending: &mut Ending) -> Option<Effect> {
        if let Some(event) = ending.retries_before {
            return Some(Effect::RetryCleanup(FailedCleanup::Before(event), self.data.clone().into()));
        }
        if self.at.frame().undos > 0 && !matches!(ending.cause, Cause::Completed) {
            let frame = self.frame();
            (frame.undos, frame.has_undone) = (frame.undos - 1, true);
            return Some(Effect::StartUndo(self.for_cleanup(BodyKind::Undo, ending).data.into()));
        }
        if std::mem::replace(&mut ending.has_begun_finally, true) {
            return None;
        }
        match self.at.frame().failed_finally {
            Some(id) if ending.finally_error.is_some() => {
                return Some(Effect::RetryCleanup(FailedCleanup::Frame(id), self.data.clone().into()));
            }
            // That was for an earlier end.
            failed => self.outcome.effects.extend(failed.map(Effect::DropBody)),
        }
        self.frame().failed_finally = None;
        if self.finally().is_empty() {
            return None;
        }
        let mut body = self.for_cleanup(BodyKind::Finally, ending);
        body.inner.parent_visit = self.at.inner.as_ref().and_then(|inner| inner.parent_visit);
        body.data.kept.outcome = Some(ending.cause.outcome());
        Some(Effect::StartBody { body: body.into(), may_be_kept: false })
    }

    fn for_cleanup(&mut self, kind: BodyKind, ending: &Ending) -> NewBody {
        let mut body = self.new_body(self.at.owner(self.workflow), kind, Phase::default());
        let kept = &mut body.data.kept;
        kept.error = ending.cause.error().map(variables::error).or(kept.error.take());
        if let Some(step) = self.at.step(self.workflow).filter(|_| ending.entered) {
            kept.steps.remove(&*step.name);
        }
        body
    }

    /// `None` if there was nothing left to try again.
    pub fn cleanup_ended(&mut self, end: Option<BodyEnd>) {
        let frame = self.at.frame_mut();
        (frame.bodies, frame.phase) = (0, Phase::Closing);
        let Some(ending) = &mut frame.ending else { return };
        match end {
            None if ending.retries_before.take().is_some() => {}
            None => (frame.failed_finally, ending.finally_error) = (None, None),
            Some(BodyEnd { id, kind, result, learnt, .. }) => {
                self.data.kept.inherited.extend(learnt);
                let failure = result.and_then(Result::err);
                let is_own_finally = match ending.retries_before {
                    Some(_) => frame.failed_finally == Some(id),
                    None => kind == BodyKind::Finally,
                };
                if is_own_finally {
                    (frame.failed_finally, ending.finally_error) = (failure.as_ref().map(|_| id), failure);
                } else {
                    frame.has_failed_undo |= failure.is_some();
                }
            }
        }
        if ending.skips_cleanup {
            self.clean_up();
        }
    }

    fn end(&mut self, mut ending: Box<Ending>) {
        let resumable = match &ending.cause {
            // It has no payload yet, so a redrive makes it anew.
            _ if self.at.frame().phase == Phase::Opening => false,
            Cause::Cancelled(cancel) => cancel.resumable,
            _ => ending.failure().is_some(),
        };
        let frame = self.frame();
        frame.phase = Phase::Ended { resumable, entered: ending.entered };
        if std::mem::take(&mut ending.skips_cleanup) {
            (frame.undos, ending.has_begun_finally) = (0, true);
        }
        if !resumable {
            self.drop_leftovers();
        }
        (self.data.kept.arrived, self.data.kept.skip) = (None, None);
        match &mut self.at.inner {
            Some(inner) => inner.definition = Some(self.at.run.definition.clone()),
            None => self.end_run(&ending),
        }
        self.frame().ending = self.at.run.state.has_frames.then_some(ending);
    }

    fn end_run(&mut self, ending: &Ending) {
        let run = &mut self.at.run;
        run.ended_at = Some(self.world.now);
        let event = match (ending.failure(), &ending.cause) {
            (Some(failure), _) => {
                // A parent's `error` has the body too.
                let body = failure.body.clone().filter(|_| run.parent().is_some());
                run.state.error = Some(Failure { body, step: None, ..failure.clone() });
                run.state.failed_step = failure.step.clone();
                RunEvent::Failed(failure.clone())
            }
            (None, Cause::Cancelled(cancel)) => RunEvent::Cancelled { by: cancel.by.clone(), forced: cancel.is_forced },
            (None, _) => RunEvent::Completed { output: self.data.payload.clone() },
        };
        self.change_status(event);
    }
}

/// Makes a dormant undo live. `unwinding` is from [`Effect::StartUndo`].
pub fn wake_undo(inner: &mut InnerFrame, data: &mut Data, parent: Id, unwinding: Data) {
    (inner.parent, inner.frame.phase) = (parent, Phase::default());
    let Data { sensitive, kept, .. } = unwinding;
    // Its backend may repeat what the run has learnt since.
    let own = data.sensitive.layers_beyond(&sensitive).iter().cloned().map(Json::from);
    data.kept.inherited.extend(own.chain(kept.inherited));
    (data.sensitive, data.kept.error) = (sensitive, kept.error);
}

/// Pauses a run of which nothing but waits, callbacks and gates is left.
pub fn pause_if_idle(run: &mut Run) -> Option<RecordedEvent> {
    (run.status == RunStatus::Running && run.is_idle()).then(|| run.change_status(RunEvent::Paused))
}

/// Fails a run for good, without its data or its definition. `last_event` is that of its history.
pub fn give_up(run: &mut Run, last_event: u32, now: Time) -> RecordedEvent {
    let state = &mut run.state;
    let phase = Phase::Ended { resumable: false, entered: false };
    state.root = Frame { step: state.root.step, visit: state.root.visit, phase, ..Default::default() };
    (state.census, state.has_frames, state.has_failed_cleanup) = Default::default();
    (run.ended_at, state.error, state.events) = (Some(now), Some(Failure::data(GIVEN_UP)), last_event);
    run.change_status(RunEvent::Failed(Failure::data(GIVEN_UP)))
}
