//! What lets a failed run go on elsewhere than where it stopped: at an earlier step, or past the one that failed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::machine::Machine;
use super::{Data, Frame, Instance, Kept, Phase, RecordedEvent, Run};
use crate::base::{Json, suggestion};
use crate::model::{Action, BodyKind, Next, Step, TaskEvent, Workflow};

/// The variables with which a run last entered one of the workflow's own steps.
#[derive(Clone)]
pub struct Checkpoint {
    pub step: String,
    pub visit: u32,
    pub payload: Json,
    pub kept: Kept,
    pub is_private: bool,
}

/// What the store has of a run's checkpoints, so that most runs end without a look at them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Checkpoints {
    #[default]
    None,
    /// They use no document but those of its history.
    Light,
    Heavy,
}

impl Machine<'_, '_> {
    /// For a step that it has just entered. The input serves for the first, and the frame's own data for the last.
    pub fn checkpoint(&self, step: &Step) -> Option<Box<Checkpoint>> {
        let frame = self.at.frame();
        let is_last = || {
            frame.step + 1 == self.workflow.steps.len()
                && self.workflow.finally.is_empty()
                && step.exits().all(|it| it.is_none())
        };
        if self.at.inner.is_some() || frame.entered == 1 || is_last() {
            return None;
        }
        let Kept { steps, approvals, error, .. } = &self.data.kept;
        Some(Box::new(Checkpoint {
            step: step.name.to_string(),
            visit: frame.visit,
            payload: self.data.payload.clone(),
            kept: Kept { steps: steps.clone(), approvals: approvals.clone(), error: error.clone(), ..Kept::default() },
            is_private: self.data.is_private(),
        }))
    }
}

fn has_undo(step: &Step) -> bool {
    step.nested().any(|body| body.kind == BodyKind::Undo || body.steps.iter().any(has_undo))
}

/// The first step with an undo that a run can have passed on its way to this position.
fn undone_before(workflow: &Workflow, position: usize) -> Option<&Step> {
    let jumps_back = |(at, step): (usize, &Step)| step.exits().flatten().any(|it| workflow.position(it) <= Some(at));
    let has_loop = workflow.steps.iter().enumerate().any(jumps_back);
    workflow.steps[..if has_loop { workflow.steps.len() } else { position }].iter().find(|step| has_undo(step))
}

/// Makes a failed run look as if it had stopped before `step`. Returns the visit that it has gone back to.
pub fn rewind(
    run: &mut Run,
    data: &mut Data,
    workflow: &Workflow,
    step: &str,
    checkpoint: Option<Checkpoint>,
) -> Result<u32, String> {
    let (id, root) = (run.id, &run.state.root);
    let position = workflow.position(step).ok_or_else(|| match workflow.step(step) {
        Some(_) => format!("the step {step} stands in a body; name one of the workflow's own steps"),
        None => {
            let hint = suggestion(step, workflow.steps.iter().map(|it| &*it.name));
            format!("run {id} has no step {step:?}{hint}")
        }
    })?;
    let is_start = position == 0 && checkpoint.is_none();
    if root.has_undone && run.state.has_failed_cleanup {
        return Err(format!("run {id} has failed to clean up; try that again first, with --cleanup"));
    }
    if let Some(undone) = undone_before(workflow, position).filter(|_| root.has_undone && !is_start) {
        return Err(format!(
            "run {id} would go on after {}, which has since been undone; go back to that, or further",
            undone.name
        ));
    }
    let (visit, payload, kept) = match checkpoint {
        Some(Checkpoint { visit, payload, kept, .. }) => (visit, payload, kept),
        None if is_start => (0, data.input.clone(), Kept::default()),
        None if position == root.step => (root.visit, data.payload.clone(), data.kept.clone()),
        None => return Err(format!("run {id} has kept no payload for the step {step}; it has not come there")),
    };
    let (Kept { steps, approvals, error, .. }, Kept { callbacks, inherited, derived, .. }) = (kept, data.kept.clone());
    (data.payload, data.kept) =
        (payload, Kept { steps, approvals, error, callbacks, inherited, derived, ..Kept::default() });
    let Frame { visit: last, entered, spent_tokens, always_drains, has_left_effect, undos, failed_finally, .. } =
        root.clone();
    run.state.root = Frame {
        step: position,
        phase: Phase::Ended { resumable: true, entered: false },
        visit: last,
        entered,
        spent_tokens,
        always_drains,
        has_left_effect,
        undos,
        failed_finally,
        ..Frame::default()
    };
    run.state.failed_step = Some(step.into());
    Ok(visit)
}

/// Keeps a run that has just gone back to `visit` from getting around a gate that it had not got past.
pub fn heed_refusals(
    run: &mut Run,
    workflow: &Workflow,
    visit: u32,
    gate_events: &[RecordedEvent],
) -> Result<(), String> {
    let last_of_each = BTreeMap::from_iter(gate_events.iter().map(|event| (event.visit, event)));
    for event in last_of_each.into_values().filter(|event| event.task() != Some(TaskEvent::Approved)) {
        let gate = event.step.clone().unwrap_or_default();
        let outermost = workflow.bodies_around(&gate).into_iter().flatten().find_map(|body| body.step);
        let position = workflow.position(outermost.as_ref().unwrap_or(&gate));
        if event.visit > Some(visit) && position.is_some_and(|position| position < run.state.root.step) {
            return Err(format!("run {} has not got past the gate of {gate} since then; go back to that", run.id));
        }
        run.state.barred_gates.insert(gate);
    }
    Ok(())
}

/// Where a workflow has gates, counting those of its children.
#[derive(Clone, Copy)]
pub struct Gates {
    pub inside_step: bool,
    pub anywhere: bool,
}

impl Instance {
    /// Whether it has failed at this step before it knew which way to go from there.
    pub fn is_at_fork(&self, step: &Step) -> bool {
        match (&step.action, &step.condition) {
            (Action::Choice { .. }, _) | (Action::Fail { .. }, None) => true,
            (_, condition) => {
                condition.is_some() && !self.frame().has_met_condition && !matches!(step.next, Next::Below)
            }
        }
    }

    /// Why the step at which it has failed cannot be taken as done, if it cannot.
    pub fn check_skip(&self, step: &Step, has_result: bool, gates: Gates) -> Result<(), String> {
        let name = &step.name;
        Err(if !self.frame().is_past_gate_of(step) {
            format!("the gate of {name} has not been passed, and a skip passes none; a redrive asks again")
        } else if gates.inside_step && self.frame().failed_call.is_none() {
            format!("{name} has a gate inside it, and a skip passes none; redrive it, or skip a step of its child")
        } else if gates.anywhere && self.is_at_fork(step) {
            format!("{name} has not said where to go on, so a skip could lead around a gate; redrive it with --from")
        } else if has_result && !step.r#type().fields().contains(&"result_path") {
            format!("{name} is a {} step, and so has no result", step.r#type())
        } else {
            return Ok(());
        })
    }
}
