//! What each input does to a frame. None of it depends on the size of a value: that is left to the moves that follow.

use super::event::RunEvent;
use super::machine::Machine;
use super::{Arrived, Cause, ChildEnd, Effect, Evaluated, Input, Phase};
use crate::base::{Error, Json, Result};
use crate::model::RunStatus;

const MOST_UNCLEAN_CHILDREN: usize = 100;

impl Machine<'_, '_> {
    pub fn take(&mut self, input: Input) -> Result<()> {
        if !self.at.is_live() {
            return Ok(());
        }
        if self.at.run.state.events == 0 && !self.at.run.has_redacted_input() {
            self.learn_secrets_now(&self.data.input.clone());
        }
        // This must last even if the frame fails now, of its timeout.
        if let Input::Answer { derived: Some(derived), .. } = &input {
            self.data.kept.derived = Some(derived.clone());
        }
        let was_failing = self.is_failing();
        let has_timed_out = self.check_the_clock()?;
        // What it has stopped may be what has ended.
        let still_counts = match input {
            Input::Answer { .. } | Input::AllAnswered => self.at.frame().is_draining,
            Input::ChildEnded(_) | Input::BodyEnded(_) | Input::Cancel(_) => self.at.is_live(),
            _ => false,
        };
        if !has_timed_out || still_counts {
            self.react(input)?;
        }
        self.proceed()?;
        self.outcome.effects.extend((!was_failing && self.is_failing()).then_some(Effect::WarnParent));
        Ok(())
    }

    fn react(&mut self, input: Input) -> Result<()> {
        let is_due = self.at.frame().waiting_until().is_some_and(|at| at <= self.world.now);
        match (self.frame().phase.clone(), input) {
            (_, Input::Queue) => {
                self.frame().is_held =
                    self.at.run.debouncing().is_none() && self.at.is_held_by(self.world.context.config);
                self.change_status(RunEvent::Queued);
            }
            (_, Input::Admit) if self.at.run.status == RunStatus::Queued => {
                self.frame().is_held = self.at.is_held_by(self.world.context.config);
                (!self.at.frame().is_held).then(|| self.change_status(RunEvent::Running));
            }
            (_, Input::Cancel(cancel)) => self.stop(Cause::Cancelled(*cancel))?,
            (_, Input::Callback { step, body }) => self.receive_callback(step, body)?,
            (Phase::Backoff { attempt, error, .. }, Input::Tick) if is_due => {
                self.retry_group(self.step()?, attempt, error);
            }
            // An event that has come in time may not have been looked at yet.
            (Phase::Await { .. }, Input::Tick) if is_due => self.outcome.effects.push(Effect::LookForEvent),
            (Phase::Await { .. }, Input::NoEvent) if !is_due => self.await_later_event(self.step()?),
            (Phase::Await { .. }, Input::Event(id, payload)) => self.receive_event(id, payload)?,
            (phase, Input::Tick | Input::NoEvent) if is_due => {
                self.arrive(Arrived::Time { was_at_gate: matches!(phase, Phase::Approval { .. }) })?;
            }
            (Phase::Approval { .. }, Input::Decision(decision)) => self.arrive(Arrived::Decision(decision))?,
            (Phase::Callback { is_notifying: true, .. }, Input::Answer { .. }) if self.at.frame().is_stopping => {
                self.calls_ended(None)?;
            }
            (Phase::Callback { expires, is_notifying: true }, Input::Answer { answer: Ok(_), .. }) => {
                self.pause(self.step()?, Phase::Callback { expires, is_notifying: false });
            }
            (Phase::Call | Phase::Callback { is_notifying: true, .. }, Input::Answer { answer, .. }) => {
                self.calls_ended(Some(answer.map_or_else(Arrived::Failure, Arrived::Result)))?;
            }
            (Phase::FanOut(_), Input::Answer { answer: Err(failure), .. }) => self.arrive(Arrived::Failure(failure))?,
            (Phase::FanOut(_), Input::AllAnswered) => self.calls_ended(Some(Arrived::AllResults))?,
            (_, Input::Drained) if self.at.frame().is_draining => {
                self.frame().is_draining = false;
                self.settle()?;
            }
            (Phase::Child(id), Input::ChildEnded(end)) if end.child == id => self.child_ended(*end)?,
            (Phase::FanOut(_), Input::BodyEnded(end)) => self.item_ended(self.step()?, *end)?,
            (Phase::FanOut(_) | Phase::Group { .. }, Input::BodyFailing) => self.heed_warning(self.step()?),
            (Phase::Child(id), Input::ChildFailing(child)) if child == id => self.heed_warning(self.step()?),
            (Phase::Group { attempt }, Input::BodyEnded(end)) => self.group_ended(self.step()?, attempt, *end)?,
            (Phase::Cleaning, Input::BodyEnded(end)) => self.cleanup_ended(Some(*end)),
            (Phase::Cleaning, Input::NothingToRetry) => self.cleanup_ended(None),
            (_, Input::Evaluated(evaluated)) if self.at.frame().is_evaluating => self.adopt(*evaluated),
            // A child that its parent has stopped waiting for can still end, or be redriven by itself.
            (_, Input::Tick | Input::ChildEnded(_) | Input::ChildFailing(_) | Input::Drained | Input::BodyFailing) => {}
            (
                phase,
                Input::Admit
                | Input::Event(..)
                | Input::NoEvent
                | Input::Decision(_)
                | Input::Answer { .. }
                | Input::AllAnswered
                | Input::BodyEnded(_)
                | Input::NothingToRetry
                | Input::Evaluated(_),
            ) => {
                return Err(Error::internal(format!(
                    "the run was given something that it does not wait for, at {phase:?}"
                )));
            }
        }
        Ok(())
    }

    /// The last of its step's calls has ended, so there is none to drop or to wait for.
    fn calls_ended(&mut self, arrived: Option<Arrived>) -> Result<()> {
        (self.frame().phase, self.frame().is_draining) = (Phase::Resuming, false);
        match arrived {
            Some(arrived) => self.arrive(arrived),
            None => self.settle(),
        }
    }

    fn child_ended(&mut self, ChildEnd { child, result, sensitive, aftermath, unclean }: ChildEnd) -> Result<()> {
        self.data.kept.answer = result.as_ref().ok().map(|output| Arrived::Result(Some(output.clone())));
        if self.data.sensitive.is_empty() {
            self.data.sensitive = sensitive.clone();
        }
        let added = sensitive.layers_beyond(&self.data.sensitive);
        self.data.kept.inherited.extend(added.iter().cloned().map(Json::from));
        let frame = self.frame();
        (frame.phase, frame.child) = (Phase::Resuming, Some(child));
        frame.has_undone |= aftermath.has_undone;
        self.take_aftermath(self.step()?, aftermath, result.as_ref().err());
        let known = &mut self.at.run.state.unclean_children;
        known.extend(unclean.into_iter().take(MOST_UNCLEAN_CHILDREN.saturating_sub(known.len())));
        self.arrive(result.map_or_else(Arrived::Failure, |output| Arrived::Result(Some(output))))
    }

    /// For what was searched where it entered. Adding to a large set is left to the move that takes the value in, and
    /// until then, or past the limit, what is recorded is still redacted by the secrets in use.
    pub(super) fn learn_secrets_now(&mut self, json: &Json) {
        let limits = self.world.context.limits;
        let budget = if self.data.sensitive.is_empty() { limits.budget() } else { limits.trial() };
        drop(self.world.context.redactor.learn_secrets(json, &mut self.data.sensitive, &budget));
    }

    /// Whatever else changes a frame meanwhile drops its evaluation. Its run may have got a new concurrency slot, and,
    /// unless it is the root, more events from other frames.
    fn adopt(&mut self, Evaluated { mut at, data, mut outcome }: Evaluated) {
        if at.inner.is_some() {
            outcome.events.iter_mut().for_each(|event| event.id = self.at.run.next_event());
            self.at.inner = at.inner;
        } else {
            at.run.state.slot = self.at.run.state.slot.take();
            *self.at = at;
        }
        (*self.data, self.outcome) = (data, outcome);
    }
}
