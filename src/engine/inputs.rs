//! What each input does to a run. None of it depends on the size of a value: that is left to the moves that follow.

use super::event::RunEvent;
use super::machine::Machine;
use super::{Arrived, Effect, Evaluated, Input, Phase};
use crate::base::{Error, Json, Result};
use crate::model::RunStatus;

impl Machine<'_, '_> {
    pub fn take(&mut self, input: Input) -> Result<()> {
        if self.run.status.has_ended() {
            return Ok(());
        }
        let step = self.step()?;
        if self.run.state.events == 0 && !self.run.has_redacted_input() {
            self.learn_secrets_now(&self.data.input.clone());
        }
        // These must last even if the run fails now, of its timeout.
        if let Input::ChildEnded { child, result, sensitive } = &input
            && self.run.child() == Some(*child)
        {
            self.data.kept.answer = result.as_ref().ok().map(|output| Arrived::Result(Some(output.clone())));
            if self.data.sensitive.is_empty() {
                self.data.sensitive = sensitive.clone();
            }
            let added = sensitive.layers_beyond(&self.data.sensitive);
            self.data.kept.inherited.extend(added.iter().cloned().map(Json::from));
        }
        if let Input::Answer { derived: Some(derived), .. } = &input {
            self.data.kept.derived = Some(derived.clone());
        }
        if self.run.state.deadline.is_some_and(|deadline| deadline <= self.world.now) {
            self.time_out(step);
            return Ok(());
        }
        match (self.frame().phase.clone(), input) {
            (_, Input::Queue) => self.change_status(RunEvent::Queued),
            (_, Input::Admit) if self.run.status == RunStatus::Queued => self.change_status(RunEvent::Running),
            (_, Input::Cancel { by, resumable }) => self.cancel(step, by, resumable),
            (_, Input::Callback { step: name, body }) => self.receive_callback(step, name, body),
            (phase, Input::Tick) if phase.until().is_some_and(|at| at <= self.world.now) => {
                self.arrive(Arrived::Time { was_at_gate: matches!(phase, Phase::Approval { .. }) });
            }
            (Phase::Approval { .. }, Input::Decision(decision)) => self.arrive(Arrived::Decision(decision)),
            (Phase::Call, Input::Answer { answer, .. }) => {
                // Its one call has ended, so there is none to drop.
                self.frame().phase = Phase::Resuming;
                self.arrive(answer.map_or_else(Arrived::Failure, Arrived::Result));
            }
            (Phase::Callback { expires, is_notifying: true }, Input::Answer { answer: Ok(_), .. }) => {
                self.pause(step, Phase::Callback { expires, is_notifying: false });
            }
            (
                Phase::FanOut(_) | Phase::Callback { is_notifying: true, .. },
                Input::Answer { answer: Err(failure), .. },
            ) => {
                self.arrive(Arrived::Failure(failure));
            }
            (Phase::FanOut(_), Input::AllAnswered) => self.arrive(Arrived::AllResults),
            (Phase::Child(id), Input::ChildEnded { child, result, .. }) if child == id => {
                self.frame().child = Some(id);
                self.arrive(result.map_or_else(Arrived::Failure, |output| Arrived::Result(Some(output))));
            }
            (_, Input::Evaluated(evaluated)) if self.run.is_evaluating() => self.adopt(*evaluated),
            // A child that its parent has stopped waiting for can still end, or be redriven by itself.
            (_, Input::Tick | Input::ChildEnded { .. }) => {}
            (
                phase,
                Input::Admit | Input::Decision(_) | Input::Answer { .. } | Input::AllAnswered | Input::Evaluated(_),
            ) => {
                return Err(Error::internal(format!(
                    "the run was given something that it does not wait for, at {phase:?}"
                )));
            }
        }
        self.proceed()
    }

    pub(super) fn arrive(&mut self, arrived: Arrived) {
        self.drop_calls();
        self.frame().phase = Phase::Resuming;
        self.data.kept.arrived = Some(arrived);
    }

    pub(super) fn drop_calls(&mut self) {
        if self.frame().has_calls() {
            self.outcome.effects.push(Effect::DropCalls);
        }
        self.frame().is_evaluating = false;
    }

    /// For what was searched where it entered. Adding to a large set is left to the move that takes the value in, and
    /// until then, or past the limit, what is recorded is still redacted by the secrets in use.
    pub(super) fn learn_secrets_now(&mut self, json: &Json) {
        let limits = self.world.context.limits;
        let budget = if self.data.sensitive.is_empty() { limits.budget() } else { limits.trial() };
        drop(self.world.context.redactor.learn_secrets(json, &mut self.data.sensitive, &budget));
    }

    /// Whatever else changes a run meanwhile drops its evaluation, but for a new concurrency slot.
    fn adopt(&mut self, Evaluated { mut run, data, outcome }: Evaluated) {
        run.state.slot = self.run.state.slot.take();
        (*self.run, *self.data, self.outcome) = (run, data, outcome);
    }
}
