//! The step types. Each has a function that starts it and, if it waits, one that takes what it waited for.

mod approval;
mod call;
mod callback;
mod child;
mod choice;
mod fail;
mod fan_out;
mod wait;

pub(super) use fan_out::describe_item;
pub use fan_out::item_name;

use super::machine::{Attempt, Exit, Machine};
use super::run::Phase;
use super::{Input, Sensitive};
use crate::model::{Action, Failure, RunStatus, Step, TaskEvent};

pub(super) fn enter<'a>(machine: &mut Machine<'a, '_>, step: &'a Step) -> Attempt<'a> {
    if step.requires_approval { approval::ask(machine, step) } else { start(machine, step) }
}

pub(super) fn start<'a>(machine: &mut Machine<'a, '_>, step: &'a Step) -> Attempt<'a> {
    machine.record_task(TaskEvent::Started, None);
    match step.action().ok_or_else(|| Failure::data("the step's definition is incomplete"))? {
        Action::Call(spec) => call::start(machine, spec),
        Action::Choice => choice::choose(machine, step),
        Action::Parallel => fan_out::start_parallel(machine, step),
        Action::Map { items, call } => fan_out::start_map(machine, step, items, call),
        Action::WaitFor(delay) => wait::start(machine, machine.world.now.after(delay)),
        Action::WaitUntil(path) => wait::start(machine, wait::timestamp(machine, path)?),
        Action::Callback { notify } => callback::start(machine, step, notify),
        Action::Workflow(workflow) => child::start(machine, step, workflow),
        Action::Pass => Ok(Exit::Result(Some(machine.render(step.input.as_ref(), &machine.data.payload)?))),
        Action::Fail => Err(fail::failure(machine, step)),
    }
}

/// Takes from an input what must last even if the run fails now, whether of its timeout or of the input itself.
pub(super) fn keep(machine: &mut Machine, input: &Input) {
    if let Input::ChildEnded { child, result, sensitive } = input
        && machine.run.state.phase == Phase::Child(*child)
    {
        machine.data.kept.sensitive.absorb(Sensitive::clone(sensitive));
        result.iter().for_each(|payload| child::keep_result(machine, payload));
    }
}

pub(super) fn resume<'a>(machine: &mut Machine<'a, '_>, step: &'a Step, input: Input) -> Attempt<'a> {
    let now = machine.world.now;
    match (machine.run.state.phase.clone(), input) {
        (_, Input::Callback { step: name, body }) => callback::receive(machine, step, name, body),
        (Phase::Approval { .. }, Input::Decision { approved, by, reason }) => {
            approval::decide(machine, approved, &by, reason)
        }
        (Phase::Approval { expires: Some(at) }, Input::Tick) if at <= now => approval::expire(machine, step),
        (Phase::Call(_) | Phase::FanOut { .. }, Input::Answer(answer)) => answer.map(Exit::Result),
        (Phase::FanOut { .. }, Input::Gathered(results)) => Ok(fan_out::gather(step, &results)),
        (Phase::Wait { until }, Input::Tick) if until <= now => wait::end(machine),
        (Phase::Callback { expires, .. }, Input::Answer(answer)) => {
            answer.and_then(|_| callback::wait(machine, expires))
        }
        (Phase::Callback { expires: Some(at), .. }, Input::Tick) if at <= now => callback::expire(machine, step),
        (Phase::Child(id), Input::ChildEnded { child, result, .. }) if child == id => {
            result.map(|payload| Exit::Result(Some(payload)))
        }
        _ => Ok(Exit::Pending),
    }
}

/// Called when the run moves on from a step, however that ended.
pub(super) fn leave(machine: &mut Machine, step: &Step) {
    callback::forget(machine, step);
}

impl Machine<'_, '_> {
    fn pause(&mut self, phase: Phase) {
        self.run.state.phase = phase;
        self.record_task(TaskEvent::Paused, None);
        self.set_status(RunStatus::Paused, None);
    }

    fn unpause(&mut self) {
        if self.run.status == RunStatus::Paused {
            self.set_status(RunStatus::Running, None);
            self.record_task(TaskEvent::Resumed, None);
        }
    }
}
