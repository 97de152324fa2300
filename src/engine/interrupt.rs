//! How a step stops, because it has what it waited for, has failed, or its body must end.
//!
//! It starts nothing more, and waits for its bodies and its child to end. Where anything may clean up after it, it
//! waits for its calls in flight too, or an undo could overtake what it undoes.

use super::event::StepEvent;
use super::machine::Machine;
use super::{Arrived, Cancel, Cause, Effect, Ending, Phase, WaitingFor};
use crate::base::Result;
use crate::model::{Action, ErrorType, Failure, RunStatus, Step};

impl Machine<'_, '_> {
    pub fn must_drain(&self) -> bool {
        let frame = self.at.frame();
        let may_clean_up = || self.at.step(self.workflow).is_some_and(|it| it.cleans_up) || !self.finally().is_empty();
        !self.skips_cleanup() && (frame.always_drains || frame.undos > 0 || may_clean_up())
    }

    pub fn skips_cleanup(&self) -> bool {
        self.at.frame().ending.as_ref().is_some_and(|ending| ending.skips_cleanup)
    }

    /// Returns whether its time, or that of a frame around it, has just run out.
    pub fn check_the_clock(&mut self) -> Result<bool> {
        let has_passed = |deadline: Option<_>| deadline.is_some_and(|deadline| deadline <= self.world.now);
        let timeout = |message| Failure::new(ErrorType::Timeout, message);
        let cause = if has_passed(self.at.outer_deadline()) {
            let error = Some(timeout("the run, or a group around this, took longer than its timeout".into()));
            Cause::Cancelled(Cancel { resumable: true, error, ..Cancel::default() })
        } else if has_passed(self.at.frame().deadline) {
            let limit = self.timeout().unwrap_or_default();
            Cause::Failed(timeout(match self.at.inner {
                None => format!("the run took longer than the workflow's timeout of {limit}"),
                Some(_) => format!("the group took longer than its timeout of {limit}"),
            }))
        } else {
            return Ok(false);
        };
        self.stop(cause).map(|()| true)
    }

    /// Ends the body before its last step. Only force changes anything for one that is ending already.
    pub fn stop(&mut self, cause: Cause) -> Result<()> {
        let is_forced = matches!(cause, Cause::Cancelled(Cancel { is_forced: true, .. }));
        let has_not_begun = self.at.run.status == RunStatus::Queued || self.at.frame().phase == Phase::Opening;
        let frame = self.frame();
        if frame.ending.is_some() && !is_forced {
            return Ok(());
        }
        frame.is_held = false;
        // A redriven run that ends before it gets its turn has still to repeat the same visit.
        let ending = Ending::new(cause, frame.phase == Phase::Ready { again: true });
        (frame.ending, frame.deadline) =
            (Some(Ending { skips_cleanup: is_forced || has_not_begun, ..ending }.into()), None);
        match frame.phase {
            Phase::Opening | Phase::Ready { .. } | Phase::Closing => {
                self.drop_evaluation();
                self.clean_up();
                Ok(())
            }
            Phase::Cleaning => {
                self.outcome.effects.push(Effect::StopBodies(self.cancel_for_others().into()));
                Ok(())
            }
            _ => self.stop_step(),
        }
    }

    /// The step goes on with this once it has stopped, unless something else has come first.
    pub fn arrive(&mut self, arrived: Arrived) -> Result<()> {
        self.data.kept.arrived.get_or_insert(arrived);
        if self.at.frame().is_stopping { self.settle() } else { self.stop_step() }
    }

    fn stop_step(&mut self) -> Result<()> {
        self.drop_evaluation();
        if self.at.frame().has_calls() {
            let drains = self.must_drain();
            self.outcome.effects.push(if drains { Effect::DrainCalls } else { Effect::DropCalls });
            self.frame().is_draining = drains;
        }
        if self.at.frame().waiting_for() == Some(WaitingFor::Event) {
            self.outcome.effects.push(Effect::StopListening);
        }
        self.frame().is_stopping = true;
        if let Some(child) = self.at.frame().live_child() {
            self.outcome.effects.push(Effect::CancelChild(child, self.cancel_for_others().into()));
        }
        if self.at.frame().bodies > 0 {
            self.outcome.effects.push(Effect::StopBodies(self.cancel_for_others().into()));
        }
        self.settle()
    }

    pub fn drop_evaluation(&mut self) {
        if std::mem::take(&mut self.frame().is_evaluating) {
            self.outcome.effects.push(Effect::DropCalls);
        }
    }

    /// What its bodies and its child are told.
    fn cancel_for_others(&self) -> Cancel {
        let by = format!("its parent {}", self.at.run.id);
        let error = match (self.at.frame().ending.as_ref().map(|ending| &ending.cause), &self.data.kept.arrived) {
            (Some(Cause::Cancelled(cancel)), _) => return Cancel { by, ..cancel.clone() },
            (Some(Cause::Failed(failure)), _) | (_, Some(Arrived::Failure(failure))) => Some(failure.clone()),
            _ => None,
        };
        Cancel { by, resumable: true, is_forced: false, error }
    }

    /// Goes on, if the step is stopping and has nothing under way any more.
    pub fn settle(&mut self) -> Result<()> {
        let frame = self.frame();
        if !frame.is_stopping || frame.is_draining || frame.bodies > 0 || frame.live_child().is_some() {
            return Ok(());
        }
        (frame.is_stopping, frame.phase) = (false, Phase::Resuming);
        self.show_inner_results();
        if self.at.frame().ending.is_none() {
            return Ok(());
        }
        let (step, drains) = (self.step()?, self.must_drain());
        // Whatever goes on around it has to know the sensitive values that its step has got so far.
        let is_inside = self.at.inner.is_some() || self.at.run.parent().is_some();
        let must_learn = is_inside && (step.has_bodies() || self.at.frame().has_results) && !self.skips_cleanup();
        match self.data.kept.arrived.take() {
            arrived @ Some(Arrived::Result(_) | Arrived::AllResults) if drains => self.data.kept.arrived = arrived,
            arrived => {
                if let (Action::Call(_) | Action::Group(_), Some(Arrived::Result(_))) = (&step.action, &arrived) {
                    self.data.kept.answer = arrived;
                }
                if drains || must_learn {
                    self.data.kept.arrived = Some(Arrived::Interrupt);
                } else {
                    self.break_off(step);
                }
            }
        }
        Ok(())
    }

    /// The end of a step that its body has not waited for.
    pub fn break_off(&mut self, step: &Step) {
        self.note(step, StepEvent::Cancelled);
        if let Some(Ending { cause: Cause::Failed(failure), .. }) = self.frame().ending.as_deref_mut() {
            failure.step.get_or_insert_with(|| step.name.to_string());
        }
        self.keep_undo_in_doubt(step);
        self.end_in_step();
    }
}
