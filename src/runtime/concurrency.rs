//! Workflows' `concurrency`. Unlike steps it goes by the current definition, since it holds between runs of all ages.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Work;
use super::follow_up::FollowUp;
use super::runs::Open;
use crate::base::{ErrorKind, Id, Json, Result};
use crate::engine::{FrameId, Input, Run};
use crate::model::{RunStatus, Workflow, WorkflowName};
use crate::store::RunFilter;

impl Work<'_> {
    /// The run's own definition counts only once its workflow has been deleted.
    fn ruling_workflow(&mut self, run: &Run) -> Result<Arc<Workflow>> {
        let current = self.snapshot.state().runnable(&run.workflow).and_then(|it| it.workflow().cloned());
        current.map_or_else(|| self.workflow_of(run), Ok)
    }

    /// Returns the workflow that it went by. A child needs no slot that an ancestor holds, or each would wait for the
    /// other for good.
    fn assign_slot(&mut self, run: &mut Run, input: &Json) -> Result<Arc<Workflow>> {
        let workflow = self.ruling_workflow(run)?;
        run.choose_slot(&workflow, input);
        let mut above = run.parent();
        while run.state.slot.is_some()
            && let Some(id) = above
            && let Some(ancestor) = self.tx.run(id)?.filter(|ancestor| !ancestor.status.has_ended())
        {
            run.state.slot.take_if(|slot| ancestor.state.slot.as_ref() == Some(slot));
            above = ancestor.parent();
        }
        Ok(workflow)
    }

    /// Starts a new or redriven run, or queues it behind those that hold or wait for its slot.
    pub(super) fn admit(&mut self, mut open: Open) -> Result<()> {
        let workflow = self.assign_slot(&mut open.at.run, &open.data.input)?;
        let must_wait = match open.at.run.state.slot.as_ref().zip(workflow.concurrency.as_ref()) {
            Some((slot, concurrency)) => {
                let (holders, waiting) = self.tx.slot(slot)?;
                holders >= concurrency.limit || waiting.is_some()
            }
            None => false,
        };
        self.transition(open, if must_wait { Input::Queue } else { Input::Admit })
    }

    pub(super) fn fill_slot(&mut self, slot: String) -> Result<()> {
        let (holders, Some(next)) = self.tx.slot(&slot)? else { return Ok(()) };
        let Some(open) = self.open_or_abandon(FrameId::root(next))? else { return Ok(()) };
        if self.ruling_workflow(&open.at.run)?.concurrency.as_ref().is_none_or(|it| holders < it.limit) {
            self.transition(open, Input::Admit)?;
            self.follow_ups.push_back(FollowUp::FillSlot(slot));
        }
        Ok(())
    }

    /// Its data is read only if there is a key to work out.
    fn with_new_slot(&mut self, id: Id) -> Result<Option<Run>> {
        let Some(mut run) = self.tx.run(id)?.filter(|run| !run.status.has_ended()) else { return Ok(None) };
        let has_key = self.ruling_workflow(&run)?.concurrency.as_ref().is_some_and(|it| it.key.is_some());
        let input = if has_key { self.tx.data(FrameId::root(id))?.input } else { Json::null() };
        self.assign_slot(&mut run, &input).map(|_| Some(run))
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
            self.tx.save_slot(&run)?;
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
