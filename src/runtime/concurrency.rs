//! Workflows' `concurrency`. Unlike steps it goes by the current definition, since it holds between runs of all ages.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Work;
use super::follow_up::FollowUp;
use super::runs::Open;
use crate::base::{Error, ErrorKind, Id, Json, Result};
use crate::engine::{Cancel, FrameId, Input, Run};
use crate::model::{RunStatus, WhenBusy, Workflow, WorkflowName};
use crate::store::RunFilter;

/// Why a run does not start under `when_busy: skip`.
#[derive(Debug, thiserror::Error)]
#[error("{workflow} is at its concurrency limit with run {holder}, and its when_busy is skip")]
pub(super) struct Busy {
    workflow: WorkflowName,
    holder: Id,
}

pub(super) type Admitted<T = ()> = std::result::Result<T, Busy>;

#[derive(Default)]
pub(super) struct Place {
    must_wait: bool,
    /// The runs that are cancelled for it.
    pub replaces: Vec<Id>,
}

impl From<Busy> for Error {
    fn from(busy: Busy) -> Self {
        Self::conflict(busy.to_string())
    }
}

impl Work<'_> {
    /// The run's own definition counts only once its workflow has been deleted.
    fn ruling_workflow(&mut self, run: &Run) -> Result<Arc<Workflow>> {
        let current = self.snapshot.state().runnable(&run.workflow).and_then(|it| it.workflow().cloned());
        current.map_or_else(|| self.workflow_of(run), Ok)
    }

    /// Returns the slot's limit, and what the run does if that is reached. A child needs no slot that an ancestor
    /// holds, or each would wait for the other for good.
    fn assign_slot(&mut self, run: &mut Run, input: &Json) -> Result<(u32, WhenBusy)> {
        let workflow = self.ruling_workflow(run)?;
        let when_busy = run.choose_slot(&workflow, input);
        let mut above = run.parent();
        while run.state.slot.is_some()
            && let Some(id) = above
            && let Some(ancestor) = self.tx.run(id)?.filter(|ancestor| !ancestor.status.has_ended())
        {
            run.state.slot.take_if(|slot| ancestor.state.slot.as_ref() == Some(slot));
            above = ancestor.parent();
        }
        Ok((workflow.concurrency.as_ref().map_or(u32::MAX, |it| it.limit), when_busy))
    }

    /// Starts a new or redriven run, or queues it behind those that hold or wait for its slot.
    pub(super) fn admit(&mut self, mut open: Open) -> Result<Admitted> {
        // One that is redriven is older than the others, so nothing is skipped or cancelled for it.
        let is_new = open.saved_status.is_none();
        let input = match self.find_place(&mut open, is_new)? {
            Ok(true) => Input::Queue,
            Ok(false) => Input::Admit,
            Err(busy) => return Ok(Err(busy)),
        };
        self.listen(&mut open)?;
        self.transition(open, input).map(Ok)
    }

    /// The same for a queued run, if its `debounce` key has been quiet for long enough. During a pause it goes on
    /// waiting, so that a newer event replaces it.
    pub(super) fn end_debounce(&mut self, mut open: Open) -> Result<()> {
        if !open.at.frame().is_held && open.at.run.debouncing().is_some_and(|it| it.until > self.now) {
            return Ok(());
        }
        open.at.run.state.root.is_held = open.at.is_held_by(self.snapshot.state());
        if open.at.frame().is_held { self.tx.save_progress(&open.at.run) } else { self.admit_debounced(open) }
    }

    fn admit_debounced(&mut self, mut open: Open) -> Result<()> {
        if open.at.run.state.debouncing.take().is_none() {
            return Ok(());
        }
        match self.find_place(&mut open, true)? {
            Ok(false) => self.transition(open, Input::Admit),
            Ok(true) => {
                let turn = self.new_id();
                open.at.run.state.root.is_held = open.at.is_held_by(self.snapshot.state());
                self.tx.save_run(&open.at.run, Some(turn))
            }
            Err(Busy { holder, .. }) => {
                let by = format!("when_busy: skip, since run {holder} was live when its debounce ended");
                self.transition(open, Input::Cancel(Cancel { by, ..Cancel::default() }.into()))
            }
        }
    }

    /// Gives a run its slot, and has those cancelled that it replaces. Returns whether it has to wait.
    fn find_place(&mut self, open: &mut Open, is_new: bool) -> Result<Admitted<bool>> {
        let is_held = open.at.is_held_by(self.snapshot.state());
        Ok(self.place_for(open, is_new)?.map(|Place { must_wait, replaces }| {
            let cancel =
                |id| FollowUp::Feed(FrameId::root(id), Input::Cancel(Cancel::in_favour_of(open.at.run.id).into()));
            self.follow_ups.extend(replaces.into_iter().map(cancel));
            must_wait || is_held
        }))
    }

    pub(super) fn place_for(&mut self, Open { at, data, .. }: &mut Open, is_new: bool) -> Result<Admitted<Place>> {
        let (limit, when_busy) = self.assign_slot(&mut at.run, &data.input)?;
        let Some(slot) = &at.run.state.slot else { return Ok(Ok(Place::default())) };
        let (holders, waiting) = self.tx.slot(slot)?;
        let place = Place { must_wait: holders >= limit || waiting.is_some(), replaces: Vec::new() };
        if !place.must_wait || !is_new || when_busy == WhenBusy::Queue {
            return Ok(Ok(place));
        }
        let oldest = if holders >= limit { self.tx.oldest_holder(slot)? } else { None };
        if when_busy == WhenBusy::Skip {
            // Those that only a pause keeps from starting count too.
            let held = if at.is_held_by(self.snapshot.state()) { self.tx.queued_for(slot)? } else { Vec::new() };
            let oldest = oldest.or(held.first().copied().filter(|_| holders as usize + held.len() >= limit as usize));
            return Ok(oldest.map_or(Ok(place), |holder| Err(Busy { workflow: at.run.workflow.clone(), holder })));
        }
        let mut replaces = self.tx.queued_for(slot)?;
        replaces.extend(oldest.filter(|_| when_busy == WhenBusy::CancelRunning));
        Ok(Ok(Place { replaces, ..place }))
    }

    pub(super) fn fill_slot(&mut self, slot: String) -> Result<()> {
        let (holders, Some(next)) = self.tx.slot(&slot)? else { return Ok(()) };
        self.heed_cancels(next)?;
        let Some(open) = self.open_or_abandon(FrameId::root(next))? else { return Ok(()) };
        if self.ruling_workflow(&open.at.run)?.concurrency.as_ref().is_none_or(|it| holders < it.limit) {
            let is_held = open.at.is_held_by(self.snapshot.state());
            self.transition(open, Input::Admit)?;
            self.follow_ups.extend((!is_held).then_some(FollowUp::FillSlot(slot)));
        }
        Ok(())
    }

    /// For a workflow that is no longer paused.
    pub fn resume_workflow(&mut self, workflow: &WorkflowName) -> Result<()> {
        self.memory.agenda.is_current = false;
        self.tx.wake_held(workflow, self.now)
    }

    pub(super) fn release(&mut self, id: Id) -> Result<()> {
        let open = self.open_or_abandon(FrameId::root(id))?;
        let Some(mut open) = open.filter(|open| open.at.run.status == RunStatus::Queued) else { return Ok(()) };
        if open.at.run.debouncing().is_some() {
            return self.end_debounce(open);
        }
        let Some(slot) = open.at.run.state.slot.clone() else { return self.transition(open, Input::Admit) };
        open.at.run.state.root.is_held = false;
        self.follow_ups.push_back(FollowUp::FillSlot(slot));
        self.tx.save_progress(&open.at.run)
    }

    /// Its data is read only if there is a key to work out.
    fn with_new_slot(&mut self, id: Id) -> Result<Option<Run>> {
        let Some(mut run) = self.tx.run(id)?.filter(|run| !run.status.has_ended() && run.debouncing().is_none()) else {
            return Ok(None);
        };
        let has_key = self.ruling_workflow(&run)?.concurrency.as_ref().is_some_and(|it| it.key.is_some());
        let input = if has_key { self.tx.data(FrameId::root(id))?.input } else { Json::null() };
        self.assign_slot(&mut run, &input).map(|_| Some(run))
    }

    /// For a `debounce` that has changed. A run that went on waiting by the old one could start after a newer event's.
    pub fn end_debounces(&mut self, workflow: &WorkflowName) -> Result<()> {
        let filter = RunFilter { status: Some(RunStatus::Queued), workflow: Some(workflow) };
        for id in self.tx.runs(filter, Id::MAX, u32::MAX)?.iter().rev().map(|run| run.id) {
            self.heed_cancels(id)?;
            if let Some(open) = self.open_or_abandon(FrameId::root(id))? {
                self.admit_debounced(open)?;
            }
            self.follow_up()?;
            self.tx.forget_documents();
        }
        Ok(())
    }

    /// Puts a workflow's live runs under its changed `concurrency`, and starts those that now have room.
    pub fn regroup(&mut self, workflow: &WorkflowName) -> Result<()> {
        let mut live = BTreeSet::new();
        for status in RunStatus::all().filter(|status| !status.has_ended()) {
            let filter = RunFilter { status: Some(status), workflow: Some(workflow) };
            live.extend(self.tx.runs(filter, Id::MAX, u32::MAX)?.iter().map(|run| run.id));
        }
        let mut slots = BTreeSet::new();
        for id in live {
            let mut run = match self.with_new_slot(id) {
                Ok(Some(run)) => run,
                // A damaged run must not block a config change.
                Err(error) if error.kind != ErrorKind::Internal => return Err(error),
                _ => continue,
            };
            self.tx.save_state(&run)?;
            match run.state.slot.take() {
                Some(slot) => drop(slots.insert(slot)),
                None if run.status == RunStatus::Queued => self.feed(FrameId::root(id), Input::Admit)?,
                None => {}
            }
            self.tx.forget_documents();
        }
        self.follow_ups.extend(slots.into_iter().map(FollowUp::FillSlot));
        self.follow_up()
    }
}
