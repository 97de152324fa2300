//! What runs do to each other, above all parents and children.

use super::runs::{Open, OpenOrWhyNot};
use super::{NewRun, Work};
use crate::base::{Id, Result};
use crate::engine::{Data, Input, Origin, Run, Trigger};
use crate::model::{Failure, WorkflowName};

/// What one run's transition makes another do. It waits until the first is saved.
pub(super) enum FollowUp {
    Feed(Id, Input),
    StartChild { id: Id, parent: Box<Run>, workflow: WorkflowName, data: Box<Data>, sensitive: bool },
    ResumeChild { id: Id, parent: Box<Run> },
    FillSlot(String),
}

impl Work<'_> {
    pub(super) fn follow_up(&mut self) -> Result<()> {
        while let Some(follow_up) = self.follow_ups.pop_front() {
            match follow_up {
                FollowUp::Feed(id, input) => {
                    if let Some(open) = self.open_or_abandon(id)? {
                        self.transition(open, input)?;
                    }
                }
                FollowUp::StartChild { id, parent, workflow, data, sensitive } => {
                    let child = self.create_child(id, &parent, workflow, *data, sensitive)?;
                    self.admit_child(id, &parent, child)?;
                }
                FollowUp::ResumeChild { id, parent } => {
                    let child = match self.tx.run(id)? {
                        None => Err(format!("the child run {id} no longer exists")),
                        Some(child) if let Err(refusal) = self.may_run_child(&parent, &child.workflow) => Err(refusal),
                        Some(child) => {
                            let revision = child.revision_to_follow(&parent);
                            self.reopen(child, revision)?
                        }
                    };
                    self.admit_child(id, &parent, child)?;
                }
                FollowUp::FillSlot(slot) => self.fill_slot(slot)?,
            }
        }
        Ok(())
    }

    pub(super) fn open_if_live(&mut self, id: Id) -> Result<Option<Open>> {
        self.tx.run(id)?.filter(|run| !run.status.has_ended()).map(|run| self.open(run)).transpose()
    }

    /// Goes by the principal's permissions now, not by those that it had when the parent began.
    fn may_run_child(&self, parent: &Run, child: &WorkflowName) -> std::result::Result<(), String> {
        parent.principal.as_ref().map_or(Ok(()), |subject| self.snapshot.state().check_runs_as(subject, child))
    }

    fn create_child(
        &mut self,
        id: Id,
        parent: &Run,
        workflow: WorkflowName,
        Data { input, sensitive: known, .. }: Data,
        sensitive: bool,
    ) -> Result<OpenOrWhyNot> {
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
        child.run.descend_from(parent, sensitive);
        child.data.sensitive = known;
        Ok(Ok(child))
    }

    fn admit_child(&mut self, id: Id, parent: &Run, child: OpenOrWhyNot) -> Result<()> {
        let result = match child {
            Ok(child) => return self.admit(child),
            Err(problem) => Err(Failure::data(problem)),
        };
        let ended = Input::ChildEnded { child: id, result, sensitive: Default::default() };
        self.follow_ups.push_back(FollowUp::Feed(parent.id, ended));
        Ok(())
    }
}
