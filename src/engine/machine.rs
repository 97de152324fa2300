//! The one path from a step's end to the next step. A step type only says how its step ended, as an [`Exit`].

use serde_json::{Map, Value};

use super::run::Phase;
use super::scope::RunScope;
use super::{Data, Effect, Event, Input, Outcome, Run, World, steps};
use crate::base::Json;
use crate::lang::Template;
use crate::model::{Failure, Name, OnFailure, ResultPath, RunStatus, Step, TaskEvent, Workflow};

/// Handling or recording this much JSON burns as much fuel as entering a step.
const BYTES_PER_FUEL: usize = 64 * 1024;

pub(super) struct Machine<'a, 'w> {
    pub run: &'a mut Run,
    pub data: &'a mut Data,
    pub workflow: &'a Workflow,
    pub world: &'a mut World<'w>,
    pub outcome: Outcome,
}

/// How far a step got.
pub(super) enum Exit<'a> {
    /// It has set the run's phase, and waits.
    Pending,
    /// It succeeded with a result. `None` is an empty response.
    Result(Option<Json>),
    /// It succeeded, and is of a type that has no result.
    Done,
    Jump(&'a Name),
}

pub(super) type Attempt<'a> = Result<Exit<'a>, Failure>;

enum Next<'a> {
    Below,
    Named(&'a Name),
}

impl<'a> Machine<'a, '_> {
    pub fn take(&mut self, input: Input) {
        if self.run.status.has_ended() {
            return;
        }
        let Some(step) = self.workflow.steps.get(self.run.state.step) else {
            return self.fail(Failure::data("the run's step is not in its definition"), None);
        };
        if self.run.state.events == 0 {
            self.world.scrubber.find_secrets(&self.data.input, &mut self.data.kept.sensitive);
        }
        steps::keep(self, &input);
        if self.is_out_of_time() {
            return self.time_out();
        }
        let exit = match input {
            Input::Queue => return self.set_status(RunStatus::Queued, None),
            Input::Cancel { by, resumable } => return self.cancel(by, resumable),
            Input::Admit => self.admit(),
            input => steps::resume(self, step, input),
        };
        self.conclude(step, exit);
        self.proceed();
    }

    /// Enters steps until one has to wait, the run ends, or the fuel does.
    fn proceed(&mut self) {
        while self.run.status == RunStatus::Running && *self.world.fuel > 0 {
            let step = &self.workflow.steps[self.run.state.step];
            let exit = match self.run.state.phase {
                Phase::Ready { again } => {
                    self.start_the_clock();
                    self.burn(BYTES_PER_FUEL + self.data.payload.text().len());
                    if let Err(failure) = self.check_entry(again) {
                        return self.fail(failure, None);
                    }
                    self.run.state.visit += u32::from(!again);
                    steps::enter(self, step)
                }
                Phase::Approved => steps::start(self, step),
                _ => return,
            };
            self.conclude(step, exit);
        }
    }

    /// Fuel goes by size as well as by count, or a loop over a large payload would make one huge transaction.
    fn burn(&mut self, bytes: usize) {
        *self.world.fuel = self.world.fuel.saturating_sub((bytes / BYTES_PER_FUEL).try_into().unwrap_or(u32::MAX));
    }

    /// What fails a run between steps, where no step can catch it.
    fn check_entry(&self, again: bool) -> Result<(), Failure> {
        let (visits, limit) = (self.run.state.visit, self.world.limits.max_steps_per_run);
        if visits == 0 {
            self.check_limits(&self.data.payload)?;
            self.workflow
                .params
                .iter()
                .try_for_each(|param| param.check(self.data.input.value()))
                .map_err(Failure::data)?;
        }
        if visits >= limit && !again {
            return Err(Failure::data(format!("the run has entered {limit} steps (limits.max_steps_per_run)")));
        }
        Ok(())
    }

    fn conclude(&mut self, step: &'a Step, exit: Attempt<'a>) {
        let next = match exit {
            Ok(Exit::Pending) => return,
            Ok(exit) => self.succeed(step, exit),
            Err(failure) => Err(failure),
        };
        let next = match next.or_else(|failure| self.recover(step, failure)) {
            Ok(next) => next,
            Err(failure) => return self.fail(failure, Some(step)),
        };
        self.leave(step);
        let position = match next {
            Next::Below if step.end => None,
            Next::Below if step.goto.is_none() => Some(self.run.state.step + 1),
            Next::Below => step.goto.as_ref().and_then(|name| self.workflow.position(name)),
            Next::Named(name) => self.workflow.position(name),
        };
        match position.filter(|position| *position < self.workflow.steps.len()) {
            Some(position) => self.run.state.step = position,
            None => self.complete(),
        }
    }

    /// Drops all that belonged to this visit of the step.
    fn leave(&mut self, step: &Step) {
        let phase = std::mem::replace(&mut self.run.state.phase, Phase::Ready { again: false });
        if let Some(calls) = phase.calls().filter(|_| !matches!(phase, Phase::Call(_))) {
            self.outcome.effects.push(Effect::DropCalls { calls, keep_results: false });
        }
        steps::leave(self, step);
        self.data.kept.results.clear();
        self.data.kept.child = None;
    }

    fn succeed(&mut self, step: &'a Step, exit: Exit<'a>) -> Result<Next<'a>, Failure> {
        let mut recorded = None;
        if let Exit::Result(result) = &exit {
            let is_sensitive = self.run.is_sensitive_at(step);
            if let Some(result) = result {
                self.trace_result(step, result);
                match is_sensitive {
                    true => self.data.kept.sensitive.learn(result.value()),
                    false => self.world.scrubber.find_secrets(result, &mut self.data.kept.sensitive),
                }
            }
            self.data.payload = self.merge(step, result.as_ref())?;
            recorded = if is_sensitive { Some(super::scrub::sensitive_result()) } else { result.clone() };
        }
        self.record_task(TaskEvent::Completed, recorded);
        Ok(if let Exit::Jump(name) = exit { Next::Named(name) } else { Next::Below })
    }

    /// The payload after `result_path` and `output`.
    fn merge(&self, step: &Step, result: Option<&Json>) -> Result<Json, Failure> {
        let merged = match (&step.result_path, result) {
            (ResultPath::Replace, Some(result)) => result.clone(),
            (ResultPath::Replace | ResultPath::Drop, _) => self.data.payload.clone(),
            (ResultPath::At(path), result) => {
                let mut payload = self.data.payload.value().clone();
                path.set(&mut payload, result.map_or(Value::Null, |result| result.value().clone()))
                    .map_err(Failure::data)?;
                payload.into()
            }
        };
        self.check_limits(&merged)?;
        self.render(step.output.as_ref(), &merged)
    }

    /// Fills a template that stays inside the daemon. Without one, the result is `payload`.
    pub fn render(&self, template: Option<&Template>, payload: &Json) -> Result<Json, Failure> {
        let Some(template) = template else { return Ok(payload.clone()) };
        let filled = template.fill(&RunScope { payload, ..self.scope() }, self.world.limits.max_payload_bytes);
        let json = filled.and_then(|filled| Json::from_text(filled.text)).map_err(Failure::data)?;
        self.check_limits(&json)?;
        Ok(json)
    }

    fn check_limits(&self, payload: &Json) -> Result<(), Failure> {
        let (bytes, depth) = (self.world.limits.max_payload_bytes, self.world.limits.max_depth);
        if payload.text().len() > bytes {
            return Err(Failure::data(format!("the payload is larger than {bytes} bytes (limits.max_payload_bytes)")));
        }
        if payload.nests_deeper_than(depth) {
            return Err(Failure::data(format!("the payload nests more than {depth} levels deep (limits.max_depth)")));
        }
        Ok(())
    }

    /// Records that the step failed for good, and finds where `catch` or `on_failure` sends the run.
    fn recover(&mut self, step: &'a Step, failure: Failure) -> Result<Next<'a>, Failure> {
        let failure = self.world.scrubber.failure(failure, &self.data.kept.sensitive);
        self.record_task(TaskEvent::Failed, Some(Json::of(&failure.message))).error_type = Some(failure.r#type);
        let next = match step.catch.iter().find(|catch| catch.takes(&failure)) {
            Some(catch) => Next::Named(&catch.goto),
            None if step.on_failure == OnFailure::Continue => Next::Below,
            None => return Err(failure),
        };
        let mut payload = match self.data.payload.value().clone() {
            Value::Object(fields) => fields,
            other => Map::from_iter([("payload".into(), other)]),
        };
        payload.insert("error".into(), failure.message.into());
        payload.insert("error_type".into(), failure.r#type.as_str().into());
        payload.insert("error_status".into(), failure.status.into());
        payload.insert("failed_step".into(), step.name.to_string().into());
        self.data.payload = Value::Object(payload).into();
        Ok(next)
    }

    pub fn scope(&self) -> RunScope<'_> {
        RunScope {
            run: self.run,
            input: &self.data.input,
            payload: &self.data.payload,
            item: None,
            public_url: self.world.public_url,
        }
    }

    pub fn record_task(&mut self, event: TaskEvent, value: Option<Json>) -> &mut Event {
        let step = self.workflow.steps.get(self.run.state.step).map(|step| step.name.to_string());
        let visit = Some(self.run.state.visit);
        self.record(Event { r#type: event.as_str().into(), step, visit, value, ..Event::default() })
    }

    pub fn set_status(&mut self, status: RunStatus, value: Option<Json>) {
        self.run.status = status;
        self.record(Event { r#type: status.as_str().into(), value, ..Event::default() });
    }

    fn record(&mut self, mut event: Event) -> &mut Event {
        self.run.state.events += 1;
        event.id = self.run.state.events;
        event.value = event.value.map(|value| self.world.scrubber.json(&value, &self.data.kept.sensitive));
        self.burn(event.value.as_ref().map_or(0, |value| value.text().len()));
        self.outcome.events.push_mut(event)
    }
}
