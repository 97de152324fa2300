//! What frames and runs do to each other, above all parents and children.

use super::runs::{Open, OpenOrWhyNot};
use super::{NewRun, Work};
use crate::base::{Id, Result};
use crate::engine::{
    Approval, Cancel, Data, FailedCleanup, FrameId, Input, NewBody, Origin, Redrive, Run, Sensitive, Trigger,
};
use crate::model::WorkflowName;

/// What one frame's transition makes another do. It waits until the first is saved. Each frame that is named here is
/// the one that asks, but for that of `Feed`.
pub(super) enum FollowUp {
    Feed(FrameId, Input),
    /// Tell it if none of its calls is left.
    CheckDrained(FrameId),
    StartChild(FrameId, Box<NewChild>),
    ResumeChild(FrameId, Id, Vec<Approval>),
    CancelChild(FrameId, Id, Box<Cancel>),
    StartBody {
        parent: FrameId,
        body: Box<NewBody>,
        may_be_kept: bool,
    },
    StopBodies(FrameId, Box<Cancel>),
    StartUndo(FrameId, Box<Data>),
    RetryCleanup(FrameId, FailedCleanup, Box<Data>),
    /// Have its waits look for events.
    Look(FrameId),
    FillSlot(String),
    /// Let a queued run go that a pause has held.
    Release(Id),
}

pub(super) struct NewChild {
    pub id: Id,
    pub workflow: WorkflowName,
    pub data: Data,
    pub sensitive: bool,
    pub drains: bool,
    pub approvals: Vec<Approval>,
}

impl FollowUp {
    /// The run in which it is about to act, or for which it is about to start something.
    pub fn concerns(&self) -> Option<Id> {
        match self {
            Self::Feed(id, _)
            | Self::CheckDrained(id)
            | Self::Look(id)
            | Self::StartChild(id, _)
            | Self::ResumeChild(id, ..)
            | Self::StartBody { parent: id, .. }
            | Self::StopBodies(id, _)
            | Self::StartUndo(id, _)
            | Self::RetryCleanup(id, ..) => Some(id.run),
            Self::Release(run) => Some(*run),
            Self::CancelChild(..) | Self::FillSlot(_) => None,
        }
    }
}

impl Work<'_> {
    pub(super) fn follow_up(&mut self) -> Result<()> {
        while let Some(follow_up) = self.follow_ups.pop_front() {
            self.perform(follow_up)?;
        }
        std::mem::take(&mut self.maybe_idle).into_iter().try_for_each(|run| self.pause_if_idle(run))
    }

    fn perform(&mut self, follow_up: FollowUp) -> Result<()> {
        if let FollowUp::Feed(id, _) | FollowUp::Look(id) = &follow_up {
            self.heed_cancels(id.run)?;
        }
        match follow_up {
            FollowUp::Feed(id, input) => match (self.open_or_abandon(id)?, input) {
                (None, _) => Ok(()),
                (Some(open), Input::Tick) if open.at.run.debouncing().is_some() => self.end_debounce(open),
                (Some(open), input) => self.transition(open, input),
            },
            FollowUp::Look(id) => self.look_or_abandon(id),
            FollowUp::CheckDrained(id) if self.tx.has_calls(id)? => Ok(()),
            FollowUp::CheckDrained(id) => self.perform(FollowUp::Feed(id, Input::Drained)),
            FollowUp::StartChild(parent, new) => {
                let Some(run) = self.tx.run(parent.run)? else { return Ok(()) };
                let (id, child) = (new.id, self.create_child(&run, parent.frame, *new)?);
                self.admit_child(id, parent, child)
            }
            FollowUp::ResumeChild(parent, id, approvals) => {
                let child = match self.tx.run(parent.run)?.zip(self.tx.run(id)?) {
                    None => Err(format!("the child run {id} no longer exists")),
                    Some((run, child)) if let Err(refusal) = self.may_run_child(&run, &child.workflow) => Err(refusal),
                    Some((run, mut child)) => {
                        child.state.approvals_of_parents = approvals;
                        child.state.renewals = child.state.renewals.max(run.state.renewals);
                        let revision = child.revision_to_follow(&run);
                        self.reopen(child, Redrive::Steps, revision)?
                    }
                };
                self.admit_child(id, parent, child)
            }
            FollowUp::CancelChild(parent, id, cancel) => match self.open_or_abandon(FrameId::root(id))? {
                Some(child) => self.transition(child, Input::Cancel(cancel)),
                // This comes after any word of its own end, and keeps its parent from waiting for good.
                None => self.admit_child(id, parent, Err(format!("the child run {id} has ended"))),
            },
            FollowUp::StartBody { parent, body, may_be_kept } => self.start_body(parent, *body, may_be_kept),
            FollowUp::StopBodies(parent, cancel) => self.stop_bodies(parent, &cancel),
            FollowUp::StartUndo(parent, unwinding) => self.start_undo(parent, *unwinding),
            FollowUp::RetryCleanup(parent, which, outer) => self.retry_cleanup(parent, which, &outer),
            FollowUp::FillSlot(slot) => self.fill_slot(slot),
            FollowUp::Release(run) => self.release(run),
        }
    }

    pub(super) fn open_if_live(&mut self, id: FrameId) -> Result<Option<Open>> {
        self.tx.instance(id)?.filter(|at| at.is_live()).map(|at| self.open(at)).transpose()
    }

    /// Goes by the principal's permissions now, not by those that it had when the parent began.
    fn may_run_child(&self, parent: &Run, child: &WorkflowName) -> std::result::Result<(), String> {
        parent.principal.as_ref().map_or(Ok(()), |subject| self.snapshot.state().check_runs_as(subject, child))
    }

    fn create_child(&mut self, parent: &Run, frame: Id, new: NewChild) -> Result<OpenOrWhyNot> {
        let NewChild { id, workflow, data: Data { input, sensitive: known, .. }, sensitive, drains, approvals } = new;
        if let Err(refusal) = self.may_run_child(parent, &workflow) {
            return Ok(Err(refusal));
        }
        let Some(definition) = self.definition_at(&workflow, parent.revision)? else {
            return Ok(Err(format!("there is no workflow {workflow}")));
        };
        let origin = Origin { depth: parent.state.origin.depth + 1, ..parent.state.origin.clone() };
        let (principal, trigger) = (parent.principal.clone(), Trigger::Parent(parent.id));
        let mut child =
            self.create(id, parent.revision, NewRun { workflow, definition, input, principal, trigger, origin })?;
        child.at.run.descend_from(parent, frame, sensitive);
        child.at.run.state.approvals_of_parents = approvals;
        child.at.frame_mut().always_drains = drains;
        child.data.sensitive = Sensitive::of(known.layers);
        Ok(Ok(child))
    }

    fn admit_child(&mut self, id: Id, parent: FrameId, child: OpenOrWhyNot) -> Result<()> {
        let refusal = match child {
            Ok(child) => self.admit(child)?.err().map(|busy| busy.to_string()),
            Err(problem) => Some(problem),
        };
        self.follow_ups.extend(refusal.map(|problem| FollowUp::Feed(parent, Input::child_failed(id, problem))));
        Ok(())
    }
}
