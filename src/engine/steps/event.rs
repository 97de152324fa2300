//! `await`: takes the oldest event that is for it, and waits if there is none yet.

use super::{Arrived, Effect, Exit, Machine, Phase, Progress};
use crate::base::{Duration, Id, Json, Result};
use crate::model::{ErrorType, EventRule, Failure, Step};

/// A key that cannot be worked out would have it wait for nothing, so that fails the step.
pub(super) fn start<'a>(machine: &mut Machine, rule: &EventRule, timeout: Option<Duration>) -> Progress<'a> {
    let key = rule.key_of(&machine.scope()).map_err(Failure::data)?;
    machine.learn_derived()?;
    machine.frame().phase = Phase::Await { expires: timeout.map(|timeout| machine.world.now.after(timeout)) };
    machine.outcome.effects.push(Effect::Listen(key));
    Ok(Exit::Pending)
}

impl Machine<'_, '_> {
    pub fn await_later_event(&mut self, step: &Step) {
        if !self.at.frame().is_paused {
            self.pause(step, self.at.frame().phase.clone());
        }
    }

    pub fn receive_event(&mut self, id: Id, payload: std::result::Result<Json, Failure>) -> Result<()> {
        self.frame().woken_by = Some(id);
        self.arrive(payload.map_or_else(Arrived::Failure, |payload| Arrived::Result(Some(payload))))
    }
}

pub(super) fn expiry(rule: &EventRule, timeout: Option<Duration>) -> Failure {
    let message = format!("no matching event came within {}; it waited for {rule}", timeout.unwrap_or_default());
    Failure::new(ErrorType::Timeout, message)
}
