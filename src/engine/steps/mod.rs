//! The step types. Each has a function that starts it and, if it waits, a way to go on with what it waited for.

mod approval;
mod callback;
mod child;
mod choice;
mod event;
mod fail;
mod fan_out;
mod gather;
mod group;
mod pass;
mod wait;

pub(super) use fan_out::describe_item;

use super::event::{RunEvent, StepEvent};
use super::machine::{Exit, Machine, Progress};
use super::{Arrived, Effect, Phase, Round};
use crate::model::{Action, Failure, Step};

pub(super) fn enter<'a>(machine: &mut Machine<'a, '_>, step: &'a Step) -> Progress<'a> {
    let failed_call = machine.frame().failed_call.take();
    if let Some(skip) = machine.data.kept.skip.take().filter(|_| machine.at.frame().is_past_gate_of(step)) {
        let item = failed_call.and_then(|item| machine.at.item_within(step, item));
        machine.note(step, StepEvent::SkippedBy { by: skip.by, reason: skip.reason, item });
        // Of a step's many calls, only that one is done. Its result is with those of the others.
        if failed_call.is_none() {
            return Ok(Exit::Result(skip.result));
        }
    }
    if let Some(condition) = step.condition.as_ref().filter(|_| !machine.at.frame().has_met_condition) {
        if !condition.holds(&machine.scope()).map_err(Failure::data)? {
            return Ok(Exit::Skipped);
        }
        machine.frame().has_met_condition = true;
    }
    match &step.gate {
        Some(gate) => approval::ask(machine, step, gate),
        None => start(machine, step),
    }
}

pub(super) fn start<'a>(machine: &mut Machine<'a, '_>, step: &'a Step) -> Progress<'a> {
    machine.note(step, StepEvent::Started);
    match &step.action {
        Action::Call(call) if call.repeat.is_some() => fan_out::start(machine, step, 1, 1),
        Action::Call(_) | Action::Group(_) if let Some(answer) = machine.data.kept.answer.take() => {
            resume(machine, step, answer)
        }
        Action::Call(_) => Ok(machine.call(Phase::Call)),
        Action::Group(_) => Ok(group::start(machine, step, 1)),
        Action::Parallel(branches) => fan_out::start_parallel(machine, step, branches),
        Action::Map(map) => fan_out::start_map(machine, step, map),
        Action::Callback { timeout, notify } => Ok(callback::start(machine, step, *timeout, notify.is_some())),
        Action::Await { rule, timeout } => event::start(machine, rule, *timeout),
        Action::Child { workflow, input } => child::start(machine, step, workflow, input.as_ref()),
        Action::Pass { input } => pass::start(machine, step, input.as_ref()),
        Action::Choice { choices, default } => choice::choose(machine, choices, default.as_ref()),
        Action::WaitFor(delay) => {
            Ok(wait::start(machine, step, machine.world.now.after(wait::length(machine, delay)?)))
        }
        Action::WaitUntil(time) => Ok(wait::start(machine, step, wait::timestamp(machine, time)?)),
        Action::Fail { error } => Err(fail::failure(machine, step, error.as_ref())),
    }
}

pub(super) fn resume<'a>(machine: &mut Machine<'a, '_>, step: &'a Step, arrived: Arrived) -> Progress<'a> {
    match arrived {
        Arrived::Decision(decision) => approval::decide(machine, step, decision),
        Arrived::Time { was_at_gate: true } => Err(approval::expire(machine, step)),
        Arrived::Time { was_at_gate: false } => {
            machine.unpause(step);
            match &step.action {
                Action::Callback { timeout, .. } => Err(callback::expiry(*timeout)),
                Action::Await { rule, timeout } => Err(event::expiry(rule, *timeout)),
                _ => Ok(Exit::Done),
            }
        }
        Arrived::Result(result) => {
            machine.unpause(step);
            Ok(Exit::Result(result))
        }
        Arrived::Failure(failure) if step.awaited().is_some() => {
            machine.unpause(step);
            Err(failure)
        }
        Arrived::AllResults => gather::gather(machine, step),
        Arrived::Failure(failure) => gather::learn_from_parts(machine, step).and(Err(failure)),
        Arrived::Interrupt => gather::learn_from_parts(machine, step).map(|()| Exit::Interrupted),
    }
}

/// Called when the run moves on from a step, however that ended.
pub(super) fn leave(machine: &mut Machine, step: &Step) {
    if let Action::Callback { .. } = step.action {
        callback::forget(machine, step);
    }
}

impl<'a> Machine<'a, '_> {
    /// Makes the step's one call, and waits for it in this phase.
    fn call(&mut self, phase: Phase) -> Exit<'a> {
        self.frame().phase = phase;
        self.outcome.effects.push(Effect::Call(0, Round::default()));
        Exit::Pending
    }

    pub(super) fn pause(&mut self, step: &Step, phase: Phase) {
        self.frame().phase = phase;
        self.note(step, StepEvent::Paused);
        self.set_paused(true);
    }

    fn unpause(&mut self, step: &Step) {
        if self.at.frame().is_paused {
            self.set_paused(false);
            self.note(step, StepEvent::Resumed);
        }
    }

    /// The root frame waits only while there is no other. Whether an inner one pauses the run depends on the rest.
    fn set_paused(&mut self, is_paused: bool) {
        self.frame().is_paused = is_paused;
        if self.at.inner.is_none() {
            self.change_status(if is_paused { RunEvent::Paused } else { RunEvent::Running });
        }
    }
}
