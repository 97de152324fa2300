//! Runs whose rows make no sense, or that meet a fault of this program. Each fails like any other, and holds up no other.

use rand::RngExt;

use super::follow_up::FollowUp;
use super::metrics::Note;
use super::runs::Open;
use super::{Call, Work};
use crate::base::{Error, ErrorKind, Id, Result};
use crate::engine::{self, Cancel, FrameId, Input, Origin, Run, RunState, Trigger, WaitingFor};
use crate::model::RunStatus;

fn unless_damaged<T>(read: Result<Option<T>>) -> Result<Option<T>> {
    read.or_else(|error| if error.kind == ErrorKind::Internal { Ok(None) } else { Err(error) })
}

impl Work<'_> {
    pub(super) fn give_up(&mut self, id: Id, error: &Error) -> Result<()> {
        self.abandon(id, error)?;
        self.follow_up()
    }

    pub(super) fn give_up_call(&mut self, call: &Call, error: &Error) -> Result<()> {
        call.slot.lock().take();
        self.give_up(call.stored.of.run, error)
    }

    /// What the transition had made of the run so far counts for nothing.
    pub(super) fn abandon_in_transition(&mut self, run: &Run, is_new: bool, error: &Error) -> Result<()> {
        if is_new {
            let mut state =
                RunState::new(self.memory.random.random(), run.state.trigger.clone(), run.state.origin.clone());
            state.parent_frame = run.state.parent_frame;
            self.tx.add_run(&Run { status: RunStatus::Running, ended_at: None, state, ..run.clone() }, None)?;
        }
        self.abandon(run.id, error)
    }

    /// `None` if the frame is gone or has ended, or if it is damaged and its run so ends now.
    pub(super) fn open_or_abandon(&mut self, id: FrameId) -> Result<Option<Open>> {
        match self.open_if_live(id) {
            Err(error) if error.kind == ErrorKind::Internal => self.abandon(id.run, &error).map(|()| None),
            opened => opened,
        }
    }

    /// A damaged run must not keep an event from the others.
    pub(super) fn look_or_abandon(&mut self, of: FrameId) -> Result<()> {
        self.look(of)
            .or_else(|error| if error.kind == ErrorKind::Internal { self.abandon(of.run, &error) } else { Err(error) })
    }

    fn abandon(&mut self, id: Id, error: &Error) -> Result<()> {
        tracing::error!(run = %id, "giving up on a run: {error}");
        let salvaged = self.salvage(id)?;
        self.calls.retain(|call| call.stored.of.run != id);
        self.follow_ups.retain(|follow_up| follow_up.concerns() != Some(id));
        let with_children = unless_damaged(self.tx.frames_waiting_for(id, WaitingFor::Child, u32::MAX).map(Some))?;
        let slot = self.tx.give_up_run(id, self.now)?;
        self.follow_ups.extend(slot.map(FollowUp::FillSlot));
        let Some(mut run) = salvaged.filter(|run| !run.status.has_ended()) else { return Ok(()) };
        let frames = with_children.iter().flatten().map(|inner| &inner.frame).chain([&run.state.root]);
        for child in frames.filter_map(|frame| frame.live_child()) {
            let cancel = Cancel { by: format!("its parent {id}"), ..Cancel::default() };
            self.follow_ups.push_back(FollowUp::Feed(FrameId::root(child), Input::Cancel(cancel.into())));
        }
        if let Some(parent) = run.parent_frame() {
            let ended = Input::child_failed(id, format!("the child run {id} was given up"));
            self.follow_ups.push_back(FollowUp::Feed(parent, ended));
        }
        let failed = engine::give_up(&mut run, self.tx.last_event(id)?, self.now);
        self.tx.save_run(&run, None)?;
        self.tx.discard_data(id)?;
        self.record(&run, &[failed], None)?;
        self.notes.extend([Note::RunEnded(Box::new(run)), Note::Erased]);
        Ok(())
    }

    /// The run, with a blank state if its own cannot be read. `None` if not even its other columns can.
    fn salvage(&mut self, id: Id) -> Result<Option<Run>> {
        if let Some(run) = unless_damaged(self.tx.run(id))? {
            return Ok(Some(run));
        }
        let parent = self.tx.parent_of(id)?;
        let trigger = parent
            .map_or(Trigger::Manual { by: "unknown".into(), rerun_of: None }, |parent| Trigger::Parent(parent.run));
        let mut blank = RunState::new(self.memory.random.random(), trigger, Origin::default());
        blank.parent_frame = parent.map(|parent| parent.frame);
        unless_damaged(self.tx.run_with_state(id, blank))
    }
}
