//! The one path from a step's end to the next step. A step type only says how its step ended, as an [`Exit`].
//!
//! A run goes on in *moves*, each of which enters a step or goes on with what a step has waited for. A move is tried
//! with a small budget. If that runs out, the move is taken back, and made again away from the writer.

use super::event::{RunEvent, StepEvent};
use super::redact::SENSITIVE;
use super::scope::RunScope;
use super::{Data, Derived, Effect, Frame, Outcome, Phase, RecordedEvent, Run, World, steps, variables};
use crate::base::{Error, Json, JsonType, Result};
use crate::lang::{Budget, Template, cost};
use crate::model::{Failure, Name, Next, OnFailure, ResultPath, RunStatus, Step, Workflow};

/// Work of this cost burns as much fuel as entering a step.
const COST_PER_FUEL: usize = 10_000;
/// A payload with more parts, or fewer bytes, is cheaper as one document.
const MOST_PARTS: usize = 32;
const FEWEST_BYTES_IN_PARTS: usize = 512;

pub(super) struct Machine<'a, 'w> {
    pub run: &'a mut Run,
    pub data: &'a mut Data,
    pub workflow: &'a Workflow,
    pub world: &'a mut World<'w>,
    pub budget: Budget,
    pub outcome: Outcome,
    /// What the current move has computed from sensitive values, until the run has learnt it.
    pub derived: Derived,
}

/// How far a step got.
pub(super) enum Exit<'a> {
    /// It has set the frame's phase, and waits.
    Pending,
    /// It succeeded with a result. `None` is an empty response.
    Result(Option<Json>),
    /// It succeeded, and is of a type that has no result.
    Done,
    Jump(&'a Name),
    /// Its `if` is false.
    Skipped,
}

pub(super) type Progress<'a> = std::result::Result<Exit<'a>, Failure>;

impl<'a> Machine<'a, '_> {
    pub fn frame(&mut self) -> &mut Frame {
        &mut self.run.state.root
    }

    pub fn step(&self) -> Result<&'a Step> {
        self.run.current_step(self.workflow).ok_or_else(|| Error::internal("the run's step is not in its definition"))
    }

    /// Makes moves until the run has to wait, or ends, or the fuel does.
    pub fn proceed(&mut self) -> Result<()> {
        while self.run.status != RunStatus::Queued && self.frame().can_move() {
            if *self.world.fuel == 0 && self.frame().phase != Phase::Resuming {
                break;
            }
            let before = (self.run.clone(), self.data.clone(), self.outcome.events.len(), self.outcome.effects.len());
            (self.budget, self.derived) = (self.world.context.limits.trial(), Derived::default());
            self.make_move()?;
            *self.world.fuel = self.world.fuel.saturating_sub(1 + (self.budget.used() / COST_PER_FUEL) as u32);
            if self.budget.is_spent() {
                (*self.run, *self.data) = (before.0, before.1);
                self.outcome.events.truncate(before.2);
                self.outcome.effects.truncate(before.3);
                self.outcome.effects.push(Effect::Evaluate);
                self.frame().is_evaluating = true;
            }
        }
        Ok(())
    }

    pub fn make_move(&mut self) -> Result<()> {
        let step = self.step()?;
        #[cfg(test)]
        assert_ne!(&*step.name, "panic", "a test has asked for this");
        let progress = match (self.inherit_sensitive(), &self.run.state.root.phase) {
            (Err(failure), _) => Err(failure),
            (_, &Phase::Ready { again }) => {
                self.start_the_clock();
                if let Err(failure) = self.check_entry(again) {
                    self.fail(failure, None);
                    return Ok(());
                }
                self.frame().visit += u32::from(!again);
                steps::enter(self, step)
            }
            (_, Phase::Approved) => steps::start(self, step),
            (_, _) => {
                let arrived = self.data.kept.arrived.take();
                steps::resume(self, step, arrived.ok_or_else(|| Error::internal("the run has nothing to go on with"))?)
            }
        };
        self.conclude(step, progress);
        Ok(())
    }

    /// What fails a run between steps, where no step can catch it.
    fn check_entry(&self, again: bool) -> std::result::Result<(), Failure> {
        let (visits, limit) = (self.run.visit(), self.world.context.limits.max_steps_per_run);
        if visits == 0 {
            self.check_limits(&self.data.input)?;
            let input = self.data.input.node();
            self.workflow.params.iter().try_for_each(|param| param.check(input)).map_err(Failure::data)?;
            let event = self.run.event_scope(&self.data.input, &self.budget);
            let unfit = |key| move |problem| Failure::data(format!("{key}: {problem}"));
            self.workflow.concurrency_key(&event).map_err(unfit("concurrency.key"))?;
            self.workflow.delivery_key(&event).map_err(unfit("idempotency_key"))?;
        }
        if visits >= limit && !again {
            return Err(Failure::data(format!("the run has entered {limit} steps (limits.max_steps_per_run)")));
        }
        Ok(())
    }

    fn conclude(&mut self, step: &'a Step, progress: Progress<'a>) {
        let is_skipped = matches!(progress, Ok(Exit::Skipped));
        let target = match self.learn_derived().and(progress) {
            Ok(Exit::Pending) => return,
            Ok(Exit::Skipped) => {
                self.data.kept.steps.remove(&*step.name);
                self.note(step, StepEvent::Skipped);
                Ok(None)
            }
            Ok(exit) => self.succeed(step, exit),
            Err(failure) => Err(failure),
        };
        let target = match target.or_else(|failure| self.recover(step, failure)) {
            Ok(target) => target,
            Err(failure) => return self.fail(failure, Some(step)),
        };
        self.leave(step);
        let position = match (target, if is_skipped { &Next::Below } else { &step.next }) {
            (Some(name), _) | (None, Next::Goto(name)) => self.workflow.position(name),
            (None, Next::Below) => Some(self.frame().step + 1),
            (None, Next::End) => None,
        };
        match position.filter(|position| *position < self.workflow.steps.len()) {
            Some(position) => self.frame().step = position,
            None => self.complete(),
        }
    }

    /// Drops all that belonged to this visit of the step.
    fn leave(&mut self, step: &Step) {
        let frame = self.frame();
        (frame.phase, frame.child) = (Phase::default(), None);
        (frame.has_met_condition, frame.stays_sensitive) = (false, false);
        self.drop_results();
        steps::leave(self, step);
        (self.data.kept.items, self.data.kept.answer) = (None, None);
    }

    pub fn drop_results(&mut self) {
        if std::mem::take(&mut self.frame().has_results) {
            self.outcome.effects.push(Effect::DropResults);
        }
        self.data.results.clear();
    }

    /// Returns the step to go to, if that is not the usual one.
    fn succeed(&mut self, step: &'a Step, exit: Exit<'a>) -> std::result::Result<Option<&'a Name>, Failure> {
        let result = if let Exit::Result(result) = &exit { result.as_ref() } else { None };
        let is_hidden = result.map_or(Ok(false), |result| self.learn_from(step, result)).map_err(Failure::data)?;
        let before = step.is_named.then(|| self.data.kept.steps.clone());
        if step.is_named {
            self.data.kept.steps.insert(step.name.to_string(), result.cloned().unwrap_or_else(Json::null));
        }
        if let Exit::Result(_) = exit {
            let merged = self.merge(step, result);
            let merged = self.learn_derived().and(merged);
            self.data.payload = merged.inspect_err(|_| before.into_iter().for_each(|it| self.data.kept.steps = it))?;
        }
        let recorded = if is_hidden { Some(Json::of(&SENSITIVE)) } else { result.cloned() };
        self.note(step, StepEvent::Completed { result: recorded });
        Ok(if let Exit::Jump(name) = exit { Some(name) } else { None })
    }

    /// The payload after `result_path` and `output`.
    fn merge(&self, step: &Step, result: Option<&Json>) -> std::result::Result<Json, Failure> {
        let merged = match (&step.result_path, result) {
            (ResultPath::Replace, Some(result)) => self.checked(result.clone())?,
            (ResultPath::Replace | ResultPath::Drop, _) => self.data.payload.clone(),
            (ResultPath::At(path), result) => {
                let merged = path.set(&self.data.payload, result.cloned().unwrap_or_else(Json::null), &self.budget);
                self.checked(merged.map_err(Failure::data)?)?
            }
        };
        self.render(step.output.as_ref(), &merged)
    }

    /// Fills a template that stays inside the daemon. Without one, the result is `payload`.
    pub fn render(&self, template: Option<&Template>, payload: &Json) -> std::result::Result<Json, Failure> {
        let Some(template) = template else { return Ok(payload.clone()) };
        self.budget.refill();
        self.checked(template.render(&RunScope { payload, ..self.scope() }).map_err(Failure::data)?)
    }

    fn checked(&self, payload: Json) -> std::result::Result<Json, Failure> {
        self.check_limits(&payload)?;
        let (size, shown) = (payload.size(), payload.node().size());
        let is_worth_joining =
            size < FEWEST_BYTES_IN_PARTS || size > 2 * shown || payload.documents().count() > MOST_PARTS;
        Ok(if is_worth_joining && self.budget.allows(shown * cost::SCAN) {
            payload.flattened().into()
        } else {
            payload
        })
    }

    fn check_limits(&self, payload: &Json) -> std::result::Result<(), Failure> {
        let (bytes, depth) = (self.budget.max_bytes, self.world.context.limits.max_depth);
        self.budget.open(payload).map_err(Failure::data)?;
        if payload.node().size() > bytes {
            return Err(Failure::data(format!("the payload is larger than {bytes} bytes (limits.max_payload_bytes)")));
        }
        if payload.depth() > depth {
            return Err(Failure::data(format!("the payload nests more than {depth} levels deep (limits.max_depth)")));
        }
        Ok(())
    }

    /// Records that the step failed for good, and finds where `catch` or `on_failure` sends the run.
    fn recover(&mut self, step: &'a Step, failure: Failure) -> std::result::Result<Option<&'a Name>, Failure> {
        let failure = self.world.context.redactor.failure(failure, &self.data.sensitive, &self.budget);
        self.note(step, StepEvent::Failed(failure.clone()));
        let target = match step.catch.iter().find(|catch| catch.takes(&failure)) {
            Some(catch) => Some(&catch.goto),
            None if step.on_failure == OnFailure::Continue => None,
            None => return Err(failure),
        };
        // Only now, since a redrive must make the same request as before, from its previous result.
        self.data.kept.steps.remove(&*step.name);
        self.data.kept.error = Some(variables::error(&step.name, &failure));
        let payload = &mut self.data.payload;
        if !payload.node().is(JsonType::Object) {
            let inner = std::mem::replace(payload, Json::null());
            payload.put(&["payload"], inner);
        }
        payload.put(&["error"], Json::of(&failure.message));
        payload.put(&["error_type"], Json::of(&failure.r#type));
        payload.put(&["error_status"], Json::of(&failure.status));
        payload.put(&["failed_step"], Json::of(&step.name));
        Ok(target)
    }

    pub fn scope(&self) -> RunScope<'_> {
        RunScope::new((self.run, self.data), self.world.now, &self.derived, self.world.context, &self.budget)
    }

    pub fn note(&mut self, step: &Step, event: StepEvent) {
        let event = self.run.note(step, event);
        self.record(event);
    }

    pub fn change_status(&mut self, event: RunEvent) {
        let event = self.run.change_status(event);
        self.record(event);
    }

    /// An error was redacted when it was raised.
    fn record(&mut self, mut event: RecordedEvent) {
        if let Some(value) = event.value.as_mut().filter(|_| event.error_type.is_none()) {
            *value = self.world.context.redactor.json_with(value, &self.data.sensitive, &self.budget);
        }
        self.outcome.events.push(event);
    }
}
