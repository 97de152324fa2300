//! `group`: runs a body as one step, and again if that fails and it has a `retry`.

use super::{Arrived, Exit, Machine, Phase, StepEvent};
use crate::base::{Duration, Result};
use crate::engine::BodyEnd;
use crate::engine::digest::digest;
use crate::model::{ErrorType, Failure, Step};

pub(super) fn start<'a>(machine: &mut Machine, step: &Step, attempt: u32) -> Exit<'a> {
    machine.frame().phase = Phase::Group { attempt };
    machine.start_body(step, 0);
    machine.frame().has_kept_bodies = false;
    Exit::Pending
}

impl Machine<'_, '_> {
    pub fn retry_group(&mut self, step: &Step, attempt: u32, last_error: String) {
        let event = self.at.note(step, StepEvent::RetryStarted { attempt, item: None, last_error });
        self.outcome.events.push(event);
        start(self, step, attempt);
    }

    pub fn group_ended(&mut self, step: &Step, attempt: u32, mut end: BodyEnd) -> Result<()> {
        self.take_over_from(step, &mut end);
        self.data.kept.inherited.append(&mut end.learnt);
        let failure = match end.result.take() {
            Some(Ok(output)) => return self.arrive(Arrived::Result(Some(output))),
            Some(Err(failure)) => failure,
            None => Failure::new(ErrorType::Timeout, "the group was interrupted by a timeout around it"),
        };
        let Some(delay) = self.retry_delay(step, attempt, &failure, &end) else {
            self.keep_body(&end);
            return self.arrive(Arrived::Failure(failure));
        };
        self.drop_body(&end);
        self.data.kept.shown.clear();
        let (attempt, until) = (attempt + 1, self.world.now.after(delay));
        self.frame().phase = Phase::Backoff { attempt, until, error: failure.message };
        Ok(())
    }

    /// Another attempt would come on top of what a completed body has done, or a failed undo has left.
    fn retry_delay(&self, step: &Step, attempt: u32, failure: &Failure, end: &BodyEnd) -> Option<Duration> {
        let is_clean = !end.aftermath.has_completed && !end.aftermath.has_failed_undo;
        let retry = step.group()?.retry.as_ref().filter(|_| is_clean && !self.at.frame().is_stopping)?;
        let jitter = (digest(&[&end.id.to_string()]) % 1000) as f64 / 1000.0;
        retry.delay_of_group(failure, attempt, jitter)
    }
}
