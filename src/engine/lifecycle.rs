//! How a run starts, ends, and starts again.

use super::machine::{Attempt, Exit, Machine};
use super::run::Phase;
use super::{Data, Effect, Event, Run, steps};
use crate::base::{Json, Time};
use crate::model::{ErrorType, Failure, RunStatus, Step, TaskEvent, Workflow};

pub const GIVEN_UP: &str = "it was given up, because what is stored of it cannot be read; the daemon's log says more";

impl<'a> Machine<'a, '_> {
    pub fn admit(&mut self) -> Attempt<'a> {
        if self.run.status == RunStatus::Queued {
            self.set_status(RunStatus::Running, None);
        }
        Ok(Exit::Pending)
    }

    /// The timeout counts from the first step, since a run that was made without a daemon cannot begin.
    pub fn start_the_clock(&mut self) {
        let deadline = &mut self.run.state.deadline;
        *deadline = deadline.or(self.workflow.timeout.map(|timeout| self.world.now.after(timeout)));
    }

    pub fn is_out_of_time(&self) -> bool {
        self.run.state.deadline.is_some_and(|deadline| deadline <= self.world.now)
    }

    pub fn complete(&mut self) {
        self.end(RunStatus::Completed, Some(self.data.payload.clone()), false, false);
    }

    /// `step` is the one that failed, if the run is not between steps.
    pub fn fail(&mut self, failure: Failure, step: Option<&Step>) {
        self.run.state.failed_step = step.map(|step| step.name.to_string());
        self.end(RunStatus::Failed, Some(Json::of(&failure.message)), true, step.is_some());
        if let Some(event) = self.outcome.events.last_mut() {
            event.error_type = Some(failure.r#type);
        }
        self.run.state.error = Some(failure);
    }

    pub fn time_out(&mut self) {
        let step = self.interrupt(true);
        let timeout = self.workflow.timeout.unwrap_or_default();
        self.fail(
            Failure::new(ErrorType::Timeout, format!("the run took longer than the workflow's timeout of {timeout}")),
            step,
        );
    }

    pub fn cancel(&mut self, by: String, resumable: bool) {
        let step = self.interrupt(resumable);
        self.end(RunStatus::Cancelled, None, resumable, step.is_some());
        if let Some(event) = self.outcome.events.last_mut() {
            event.by = Some(by);
        }
    }

    /// Breaks off the step that the run is in, if any.
    fn interrupt(&mut self, resumable: bool) -> Option<&'a Step> {
        match self.run.state.phase {
            Phase::Ready { .. } => return None,
            Phase::Child(id) => self.outcome.effects.push(Effect::CancelChild { id, resumable }),
            _ => {}
        }
        self.record_task(TaskEvent::Cancelled, None);
        self.workflow.steps.get(self.run.state.step)
    }

    fn end(&mut self, status: RunStatus, value: Option<Json>, resumable: bool, is_in_step: bool) {
        let phase = &self.run.state.phase;
        // A redriven run that ends before it gets its turn has still to repeat the same visit.
        let entered = is_in_step || *phase == Phase::Ready { again: true };
        let keep_results = resumable && matches!(phase, Phase::FanOut { .. });
        let calls = phase.calls();
        let child = if let Phase::Child(id) = phase { Some(*id) } else { None };
        self.outcome.effects.extend(calls.map(|calls| Effect::DropCalls { calls, keep_results }));
        self.run.state.phase = Phase::Ended { resumable, entered, calls: calls.filter(|_| keep_results), child };
        self.run.state.deadline = None;
        self.run.ended_at = Some(self.world.now);
        self.set_status(status, value);
    }
}

/// Fails a run for good, without its data or its definition. `last_event` is that of its history.
pub fn give_up(run: &mut Run, last_event: u32, now: Time) -> Event {
    (run.status, run.ended_at) = (RunStatus::Failed, Some(now));
    run.state.phase = Phase::Ended { resumable: false, entered: false, calls: None, child: None };
    run.state.error = Some(Failure::data(GIVEN_UP));
    run.state.events = last_event + 1;
    Event {
        id: run.state.events,
        r#type: run.status.as_str().into(),
        value: Some(Json::of(&GIVEN_UP)),
        error_type: Some(ErrorType::Data),
        ..Event::default()
    }
}

/// Makes an ended run ready to be admitted again, at the step where it stopped.
///
/// `results` are those of its finished branches or items. `latest` is the revision and definition to move to, if any.
pub fn prepare_redrive(
    run: &mut Run,
    data: &mut Data,
    workflow: &Workflow,
    latest: Option<(u64, &Workflow)>,
    results: Vec<(u32, Json)>,
) -> Result<(), String> {
    let Phase::Ended { resumable: true, entered: again, child, .. } = run.state.phase else {
        return Err(format!("run {} is {}; only a failed run can be redriven", run.id, run.status));
    };
    // A name means the same in every definition, which a position does not.
    let name = run.state.failed_step.as_deref().or(workflow.steps.get(run.state.step).map(|step| &*step.name));
    let (name, target) = (name.unwrap_or_default(), latest.map_or(workflow, |(_, latest)| latest));
    let position = if run.state.visit == 0 { Some(0) } else { target.position(name) };
    let which = if latest.is_some() { "current" } else { "run's" };
    run.state.step = position.ok_or_else(|| format!("the {which} {} has no step {name}", run.workflow))?;
    let (old, new) = (workflow.position(name).map(|at| &workflow.steps[at]), &target.steps[run.state.step]);
    let step = old.unwrap_or(new);
    data.kept.results.extend(results.into_iter().map(|(item, result)| (steps::item_name(step, item), result)));
    data.kept.child = child.or(data.kept.child);
    if (new.r#type, &new.items_path, &new.workflow) != (step.r#type, &step.items_path, &step.workflow) {
        data.kept.results.clear();
        data.kept.child = None;
    }
    // The same move, asked for twice, must not repeat a call under yet another key.
    if latest.is_some_and(|(revision, _)| run.state.epoch == 0 || revision != run.revision) {
        run.state.epoch += 1;
    }
    run.state.phase = Phase::Ready { again };
    run.state.error = None;
    run.state.failed_step = None;
    run.status = RunStatus::Queued;
    run.ended_at = None;
    Ok(())
}
