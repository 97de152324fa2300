//! `workflow`: runs another workflow and waits for its end.

use super::{Attempt, Exit, Machine, Phase};
use crate::base::Json;
use crate::engine::Effect;
use crate::model::{Failure, Step, WorkflowName};

/// The key of a completed child's payload among the results that are kept for a redrive.
const RESULT: &str = "child";

/// A second child would repeat every step of the first, under new idempotency keys.
pub(super) fn keep_result(machine: &mut Machine, payload: &Json) {
    machine.data.kept.results.insert(RESULT.into(), payload.clone());
}

pub(super) fn start<'a>(machine: &mut Machine, step: &Step, workflow: &WorkflowName) -> Attempt<'a> {
    if let Some(payload) = machine.data.kept.results.get(RESULT) {
        return Ok(Exit::Result(Some(payload.clone())));
    }
    let limit = machine.world.limits.max_child_depth;
    if machine.run.state.origin.depth >= limit {
        return Err(Failure::data(format!("child runs nest more than {limit} deep (limits.max_child_depth)")));
    }
    let (id, effect) = match machine.data.kept.child.take() {
        Some(id) => (id, Effect::ResumeChild(id)),
        None => {
            let input = machine.render(step.input.as_ref(), &machine.data.payload)?;
            let (id, sensitive) = (machine.world.take_ids(1), machine.run.is_sensitive_at(step));
            (id, Effect::StartChild { id, workflow: workflow.clone(), input, sensitive })
        }
    };
    if let Some(started) = machine.outcome.events.last_mut() {
        started.child = Some(id);
    }
    machine.outcome.effects.push(effect);
    machine.run.state.phase = Phase::Child(id);
    Ok(Exit::Pending)
}
