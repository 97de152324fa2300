//! Word of a failure goes ahead of its cleaning up, so that no map around it starts another item meanwhile.
//!
//! A map that is halted never goes on, so the word passes only steps that cannot recover.

use super::machine::Machine;
use super::{Arrived, Cause, Effect, Phase};
use crate::model::{OnItemFailure, Step};

impl Machine<'_, '_> {
    /// Whether the frame is certain to fail, and has not ended yet.
    pub fn is_failing(&self) -> bool {
        let frame = self.at.frame();
        match frame.ending.as_ref().map(|ending| &ending.cause) {
            _ if frame.has_ended() => false,
            Some(Cause::Completed) => false,
            Some(Cause::Failed(_)) => true,
            // A body is cancelled only by what is around it.
            Some(Cause::Cancelled(_)) => self.at.inner.is_none(),
            None => {
                let has_failed = frame.is_stopping && matches!(self.data.kept.arrived, Some(Arrived::Failure(_)));
                (has_failed || matches!(&frame.phase, Phase::FanOut(fan_out) if fan_out.is_halted))
                    && self.step().is_ok_and(Step::passes_on_any_failure)
            }
        }
    }

    /// For a body or the child of its current step.
    pub fn heed_warning(&mut self, step: &Step) {
        match &mut self.frame().phase {
            Phase::FanOut(fan_out) => fan_out.is_halted |= step.on_item_failure == OnItemFailure::Stop,
            _ => self.outcome.effects.extend(step.passes_on_any_failure().then_some(Effect::WarnParent)),
        }
    }
}
