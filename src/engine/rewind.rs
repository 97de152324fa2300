//! What lets a failed run go on elsewhere than where it stopped: at an earlier step, or past the one that failed.

use serde::{Deserialize, Serialize};

use super::machine::Machine;
use super::{Data, Frame, Instance, Kept, Phase, Run};
use crate::base::{Json, suggestion};
use crate::model::{Action, BodyKind, Step, Workflow};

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
        let Kept { steps, approvals, error, .. } = self.data.kept.clone();
        Some(Box::new(Checkpoint {
            step: step.name.to_string(),
            visit: frame.visit,
            payload: self.data.payload.clone(),
            kept: Kept { steps, approvals, error, ..Kept::default() },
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

impl Instance {
    /// Why the step at which it has failed cannot be taken as done, if it cannot. `has_gate` is whether there is one
    /// inside it, or in a child that it runs.
    pub fn check_skip(&self, workflow: &Workflow, step: &Step, has_result: bool, has_gate: bool) -> Result<(), String> {
        let name = &step.name;
        let is_dead_end = matches!(step.action, Action::Choice { .. })
            || (matches!(step.action, Action::Fail { .. }) && step.condition.is_none());
        Err(if !self.frame().is_past_gate_of(step) {
            format!("the gate of {name} has not been passed, and a skip passes none; a redrive asks again")
        } else if has_gate {
            format!("{name} has a gate inside it, and a skip passes none; redrive it, or skip a step of its child")
        } else if is_dead_end && workflow.all_steps().any(|it| it.gate.is_some()) {
            format!(
                "no run goes from {name} to the step below it, so that could lead around a gate; redrive it with --from"
            )
        } else if has_result && !step.r#type().fields().contains(&"result_path") {
            format!("{name} is a {} step, and so has no result", step.r#type())
        } else {
            return Ok(());
        })
    }
}
