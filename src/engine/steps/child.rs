//! `workflow`: runs another workflow and waits for its end.

use super::{Arrived, Effect, Exit, Machine, Phase, Progress};
use crate::lang::Template;
use crate::model::{Failure, Step, WorkflowName};

pub(super) fn start<'a>(
    machine: &mut Machine,
    step: &Step,
    workflow: &WorkflowName,
    input: Option<&Template>,
) -> Progress<'a> {
    // A second child would repeat every step of the first, under new idempotency keys.
    if let Some(Arrived::Result(output)) = &machine.data.kept.answer {
        return Ok(Exit::Result(output.clone()));
    }
    let limit = machine.world.context.limits.max_child_depth;
    if machine.at.run.state.origin.depth >= limit {
        return Err(Failure::data(format!("child runs nest more than {limit} deep (limits.max_child_depth)")));
    }
    let (id, effect) = match machine.frame().child.take() {
        Some(id) => (id, Effect::ResumeChild(id)),
        None => {
            let input = machine.render(input, &machine.data.payload)?;
            machine.learn_derived()?;
            // The child records its input on the writer, which then finds the work done.
            let redactor = machine.world.context.redactor;
            redactor.learn_secrets(&input, &mut machine.data.sensitive, &machine.budget).map_err(Failure::data)?;
            redactor.json_with(&input, &machine.data.sensitive, &machine.budget);
            let (id, sensitive) = ((machine.world.new_id)(), machine.at.is_sensitive_at(step));
            (id, Effect::StartChild { id, workflow: workflow.clone(), input, sensitive, drains: machine.must_drain() })
        }
    };
    if let Some(started) = machine.outcome.events.last_mut() {
        started.child = Some(id);
    }
    machine.outcome.effects.push(effect);
    machine.frame().phase = Phase::Child(id);
    Ok(Exit::Pending)
}
