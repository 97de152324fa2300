//! `callback`: waits until someone posts to a one-time address.

use super::{Arrived, Exit, Machine, Phase};
use crate::base::{Duration, Json, Result};
use crate::model::{ErrorType, Failure, Step};

pub(super) fn start<'a>(
    machine: &mut Machine<'a, '_>,
    step: &Step,
    timeout: Option<Duration>,
    is_notifying: bool,
) -> Exit<'a> {
    if let Some(body) = machine.data.kept.callbacks.get(&*step.name) {
        return Exit::Result(Some(body.clone()));
    }
    let phase = Phase::Callback { expires: timeout.map(|timeout| machine.world.now.after(timeout)), is_notifying };
    if is_notifying {
        return machine.call(phase);
    }
    machine.pause(step, phase);
    Exit::Pending
}

impl Machine<'_, '_> {
    /// The body is kept until the run leaves its step, so that neither an early callback nor a redrive loses it.
    pub fn receive_callback(&mut self, step: String, body: Json) -> Result<()> {
        self.learn_secrets_now(&body);
        let is_awaited = matches!(self.frame().phase, Phase::Callback { .. }) && *self.step()?.name == *step;
        self.data.kept.callbacks.insert(step, body.clone());
        // What is being evaluated would lack the body, so it starts over.
        self.drop_evaluation();
        if is_awaited { self.arrive(Arrived::Result(Some(body))) } else { Ok(()) }
    }
}

/// If this fails the run, a redrive waits on the same token: the steps that handed it out are not repeated.
pub(super) fn expiry(timeout: Option<Duration>) -> Failure {
    Failure::new(ErrorType::Timeout, format!("no callback came within {}", timeout.unwrap_or_default()))
}

/// Ends the step's token, so that its next visit has a new one.
pub(super) fn forget(machine: &mut Machine, step: &Step) {
    machine.data.kept.callbacks.remove(&*step.name);
    *machine.frame().spent_tokens.entry(step.name.to_string()).or_default() += 1;
}
