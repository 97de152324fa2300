//! How a run ends, and starts again.

use super::event::{RunEvent, StepEvent};
use super::machine::Machine;
use super::results::series;
use super::{Arrived, Data, Effect, Phase, RecordedEvent, Run};
use crate::base::Time;
use crate::model::{Action, ErrorType, Failure, RunStatus, Step, Workflow};

pub const GIVEN_UP: &str = "it was given up, because what is stored of it cannot be read, or hookwright has a fault; the daemon's log says more";

impl Machine<'_, '_> {
    /// The timeout counts from the first step, since a run that was made without a daemon cannot begin.
    pub fn start_the_clock(&mut self) {
        let deadline = &mut self.run.state.deadline;
        *deadline = deadline.or(self.workflow.timeout.map(|timeout| self.world.now.after(timeout)));
    }

    pub fn complete(&mut self) {
        self.end(
            RunEvent::Completed { output: self.data.payload.clone() },
            Phase::Ended { resumable: false, entered: false },
        );
    }

    /// `step` is the one that failed, if the run is not between steps.
    pub fn fail(&mut self, failure: Failure, step: Option<&Step>) {
        self.run.state.failed_step = step.map(|step| step.name.to_string());
        // A parent's `error` has the body too.
        let body = failure.body.clone().filter(|_| self.run.parent().is_some());
        self.run.state.error = Some(Failure { body, ..failure.clone() });
        let entered = step.is_some() || self.is_repeating();
        self.end(RunEvent::Failed(failure), Phase::Ended { resumable: true, entered });
    }

    pub fn time_out(&mut self, step: &Step) {
        let timeout = self.workflow.timeout.unwrap_or_default();
        let message = format!("the run took longer than the workflow's timeout of {timeout}");
        let interrupted = self.interrupt(step, true);
        self.fail(Failure::new(ErrorType::Timeout, message), interrupted);
    }

    pub fn cancel(&mut self, step: &Step, by: String, resumable: bool) {
        let entered = self.interrupt(step, resumable).is_some() || self.is_repeating();
        self.end(RunEvent::Cancelled { by }, Phase::Ended { resumable, entered });
    }

    /// A redriven run that ends before it gets its turn has still to repeat the same visit.
    fn is_repeating(&self) -> bool {
        self.run.state.root.phase == Phase::Ready { again: true }
    }

    /// Breaks off the step, and returns it, if the run is in it.
    fn interrupt<'s>(&mut self, step: &'s Step, resumable: bool) -> Option<&'s Step> {
        match self.run.state.root.phase {
            Phase::Ready { .. } => return None,
            Phase::Child(id) => {
                self.frame().child = Some(id);
                self.outcome.effects.push(Effect::CancelChild { id, resumable });
            }
            Phase::Resuming
                if matches!((&step.action, &self.data.kept.arrived), (Action::Call(_), Some(Arrived::Result(_)))) =>
            {
                self.data.kept.answer = self.data.kept.arrived.take();
            }
            _ => {}
        }
        self.note(step, StepEvent::Cancelled);
        Some(step)
    }

    fn end(&mut self, event: RunEvent, phase: Phase) {
        self.drop_calls();
        self.frame().phase = phase;
        if !self.run.is_resumable() {
            self.drop_results();
        }
        (self.run.state.deadline, self.run.ended_at, self.data.kept.arrived) = (None, Some(self.world.now), None);
        self.change_status(event);
    }
}

/// Fails a run for good, without its data or its definition. `last_event` is that of its history.
pub fn give_up(run: &mut Run, last_event: u32, now: Time) -> RecordedEvent {
    let frame = &mut run.state.root;
    (frame.phase, frame.is_evaluating, frame.has_results) =
        (Phase::Ended { resumable: false, entered: false }, false, false);
    (run.ended_at, run.state.error, run.state.events) = (Some(now), Some(Failure::data(GIVEN_UP)), last_event);
    run.change_status(RunEvent::Failed(Failure::data(GIVEN_UP)))
}

/// Makes an ended run ready to be admitted again, at the step where it stopped. Returns whether the stored results of
/// that step's branches or items must be dropped.
///
/// `latest` is the revision and definition to move to, if any.
pub fn prepare_redrive(
    run: &mut Run,
    data: &mut Data,
    workflow: &Workflow,
    latest: Option<(u64, &Workflow)>,
) -> Result<bool, String> {
    let Phase::Ended { resumable: true, entered: again } = run.state.root.phase else {
        return Err(format!("run {} is {}; only a failed run can be redriven", run.id, run.status));
    };
    // A name means the same in every definition, which a position does not.
    let name = run.state.failed_step.as_deref().or(run.current_step(workflow).map(|step| &*step.name));
    let (name, target) = (name.unwrap_or_default(), latest.map_or(workflow, |(_, latest)| latest));
    let position = if run.visit() == 0 { Some(0) } else { target.position(name) };
    let which = if latest.is_some() { "current" } else { "run's" };
    let position = position.ok_or_else(|| format!("the {which} {} has no step {name}", run.workflow))?;
    let (old, new) = (workflow.position(name).map(|at| &workflow.steps[at]), &target.steps[position]);
    let frame = &mut run.state.root;
    let mut drops_results = false;
    if old.is_some_and(|old| !does_the_same(old, new)) {
        drops_results = std::mem::take(&mut frame.has_results);
        (frame.child, data.kept.items, data.kept.answer) = (None, None, None);
    }
    frame.has_met_condition &= old.is_some_and(|old| old.condition == new.condition);
    // What has come in under the old step has not been learnt yet.
    let has_taken_in =
        frame.has_results || frame.child.is_some() || data.kept.answer.is_some() || !data.kept.callbacks.is_empty();
    frame.stays_sensitive |=
        has_taken_in && old.is_some_and(|old| old.sensitive.is_any() && old.sensitive != new.sensitive);
    (frame.step, frame.phase) = (position, Phase::Ready { again });
    // The same move, asked for twice, must not repeat a call under yet another key.
    if latest.is_some_and(|(revision, _)| run.state.epoch == 0 || revision != run.revision) {
        run.state.epoch += 1;
    }
    (run.status, run.ended_at, run.state.error, run.state.failed_step) = (RunStatus::Queued, None, None, None);
    Ok(drops_results)
}

/// Whether what one has finished counts for the other.
fn does_the_same(old: &Step, new: &Step) -> bool {
    match (&old.action, &new.action) {
        (Action::Map { items: old, .. }, Action::Map { items: new, .. }) => old == new,
        (Action::Call(old), Action::Call(new)) if old.repeat.is_some() || new.repeat.is_some() => {
            (old.repeat.is_some(), series(old), &old.result) == (new.repeat.is_some(), series(new), &new.result)
        }
        _ => old.r#type() == new.r#type() && old.child() == new.child(),
    }
}
