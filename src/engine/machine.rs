//! The one path from a step's end to the next step. A step type only says how its step ended, as an [`Exit`].
//!
//! A frame goes on in *moves*, each of which enters a step or goes on with what a step has waited for. A move is tried
//! with a small budget. If that runs out, the move is taken back, and made again away from the writer.

use super::event::{RunEvent, StepEvent};
use super::instance::Activity;
use super::redact::SENSITIVE;
use super::scope::RunScope;
use super::{
    Cause, Data, Derived, Effect, Ending, Frame, Instance, Outcome, Phase, RecordedEvent, World, steps, variables,
};
use crate::base::{Error, Json, JsonType, Result, shortened};
use crate::lang::{Budget, Template, cost};
use crate::model::{Failure, Name, Next, OnFailure, ResultPath, RunStatus, Step, Workflow};

/// Work of this cost burns as much fuel as entering a step.
const COST_PER_FUEL: usize = 10_000;
/// A payload with more parts, or fewer bytes, is cheaper as one document.
const MOST_PARTS: usize = 32;
const FEWEST_BYTES_IN_PARTS: usize = 512;
/// With some words around it, it still fits a block of a Slack message.
const LONGEST_MESSAGE: usize = 2500;

pub(super) struct Machine<'a, 'w> {
    pub at: &'a mut Instance,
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
    /// Its body must end.
    Interrupted,
}

pub(super) type Progress<'a> = std::result::Result<Exit<'a>, Failure>;

impl<'a> Machine<'a, '_> {
    pub fn frame(&mut self) -> &mut Frame {
        self.at.frame_mut()
    }

    pub fn step(&self) -> Result<&'a Step> {
        self.at.try_step(self.workflow)
    }

    fn steps(&self) -> &'a [Step] {
        self.at.steps(self.workflow).unwrap_or_default()
    }

    /// Makes moves until the frame has to wait, or ends, or the fuel does.
    pub fn proceed(&mut self) -> Result<()> {
        // A root frame that has paused the run says itself when that is over.
        let is_woken = self.at.run.status == RunStatus::Paused && !self.at.run.state.root.is_paused;
        if is_woken && self.at.frame().activity() == Some(Activity::Busy) {
            self.change_status(RunEvent::Running);
        }
        // One that is queued is let go by whoever knows of its concurrency slot.
        self.frame().is_held &= self.at.run.status == RunStatus::Queued;
        while self.at.run.status != RunStatus::Queued && self.frame().can_move() {
            if self.is_before_step() && self.at.is_held_by(self.world.context.config) {
                self.frame().is_held = true;
                break;
            }
            if *self.world.fuel == 0 && self.frame().phase != Phase::Resuming {
                break;
            }
            if self.frame().needs_results() && self.data.results.is_none() {
                self.outcome.effects.push(Effect::ReadResults);
                break;
            }
            let before = (self.at.clone(), self.data.clone(), self.outcome.events.len(), self.outcome.effects.len());
            (self.budget, self.derived) = (self.world.context.limits.trial(), Derived::default());
            self.make_move()?;
            *self.world.fuel = self.world.fuel.saturating_sub(1 + (self.budget.used() / COST_PER_FUEL) as u32);
            if self.budget.is_spent() {
                (*self.at, *self.data) = (before.0, before.1);
                self.outcome.events.truncate(before.2);
                self.outcome.effects.truncate(before.3);
                self.defer_move();
            }
        }
        Ok(())
    }

    fn is_before_step(&self) -> bool {
        matches!(self.at.frame().phase, Phase::Ready { .. } | Phase::Approved)
    }

    fn defer_move(&mut self) {
        let Instance { run, inner } = &mut *self.at;
        if let Some(inner) = inner.as_mut().filter(|inner| inner.frame.phase == Phase::default()) {
            inner.next_visit.get_or_insert_with(|| run.next_visit());
        }
        self.frame().is_evaluating = true;
        self.outcome.effects.push(Effect::Evaluate);
    }

    pub fn make_move(&mut self) -> Result<()> {
        let inherited = self.inherit_sensitive();
        match self.at.frame().phase {
            Phase::Opening => {
                if let Err(failure) = inherited.and_then(|()| self.open()) {
                    let ending = Ending::new(Cause::Failed(self.redacted(failure)), false);
                    self.frame().ending = Some(Ending { skips_cleanup: true, ..ending }.into());
                    self.frame().phase = Phase::Opening;
                    self.clean_up();
                }
            }
            // Nothing that an undo or a `finally` has learnt comes into this frame's payload.
            Phase::Closing => self.clean_up(),
            Phase::Ready { .. } if self.at.frame().step == self.steps().len() => self.finish(Cause::Completed),
            _ => self.move_in(self.step()?, inherited)?,
        }
        Ok(())
    }

    fn move_in(&mut self, step: &'a Step, inherited: std::result::Result<(), Failure>) -> Result<()> {
        #[cfg(test)]
        assert_ne!(&*step.name, "panic", "a test has asked for this");
        let progress = match (inherited, &self.at.frame().phase) {
            (Err(failure), _) => Err(failure),
            (_, &Phase::Ready { again }) => {
                self.start_the_clock();
                if let Err(failure) = self.check_entry(again) {
                    self.finish(Cause::Failed(failure));
                    return Ok(());
                }
                if !again {
                    self.count_visit();
                    self.outcome.effects.extend(self.checkpoint(step).map(Effect::Checkpoint));
                }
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

    /// The timeout counts from the first step, since a run that was made without a daemon cannot begin.
    fn start_the_clock(&mut self) {
        if self.at.frame().deadline.is_none() {
            self.frame().deadline = self.timeout().map(|timeout| self.world.now.after(timeout));
        }
    }

    fn count_visit(&mut self) {
        let reserved = self.at.inner.as_mut().and_then(|inner| inner.next_visit.take());
        self.frame().visit = reserved.unwrap_or_else(|| self.at.run.next_visit());
        self.frame().entered += 1;
    }

    /// What fails a body between steps, where none of them can catch it.
    fn check_entry(&self, again: bool) -> std::result::Result<(), Failure> {
        let (entered, limit) = (self.at.frame().entered, self.world.context.limits.max_steps_per_run);
        if entered == 0 && self.at.inner.is_none() {
            self.check_limits(&self.data.input)?;
            self.workflow.params().check(&self.data.input, &self.budget).map_err(Failure::data)?;
            let event = self.at.run.event_scope(&self.data.input, &self.budget);
            let unfit = |key| move |problem| Failure::data(format!("{key}: {problem}"));
            self.workflow
                .concurrency
                .as_ref()
                .map(|it| it.key_of(&event))
                .transpose()
                .map_err(unfit("concurrency.key"))?;
            self.workflow.delivery_key(&event).map_err(unfit("idempotency_key"))?;
        }
        if entered >= limit && !again {
            let what = if self.at.inner.is_none() { "run" } else { "body" };
            return Err(Failure::data(format!("the {what} has entered {limit} steps (limits.max_steps_per_run)")));
        }
        Ok(())
    }

    fn conclude(&mut self, step: &'a Step, progress: Progress<'a>) {
        let is_skipped = matches!(progress, Ok(Exit::Skipped));
        self.frame().note_effect(step, matches!(progress, Ok(Exit::Result(_))));
        let target = match self.learn_derived().and(progress) {
            Ok(Exit::Pending) => return,
            Ok(Exit::Interrupted) => return self.break_off(step),
            Ok(Exit::Skipped) => {
                for step in [step].into_iter().chain(step.shown_steps()) {
                    self.data.kept.steps.remove(&*step.name);
                }
                self.note(step, StepEvent::Skipped);
                Ok(None)
            }
            Ok(exit) => self.succeed(step, exit),
            Err(failure) => Err(failure),
        };
        let target = match target.or_else(|failure| self.recover(step, failure)) {
            Ok(target) => target,
            Err(failure) => {
                self.frame().ending.get_or_insert_with(|| Ending::new(Cause::Failed(failure), true).into());
                return self.end_in_step();
            }
        };
        self.leave(step);
        let steps = self.steps();
        let position = match (target, if is_skipped { &Next::Below } else { &step.next }) {
            (Some(name), _) | (None, Next::Goto(name)) => steps.iter().position(|step| step.name == *name),
            (None, Next::Below) => Some(self.frame().step + 1),
            (None, Next::End) => None,
        };
        let frame = self.frame();
        frame.step = position.unwrap_or(steps.len());
        if frame.step == steps.len() || frame.ending.is_some() {
            self.finish(Cause::Completed);
        }
    }

    /// Drops all that belonged to this visit of the step.
    fn leave(&mut self, step: &Step) {
        let frame = self.frame();
        (frame.phase, frame.child, frame.woken_by) = (Phase::default(), None, None);
        (frame.gate, frame.failed_call) = Default::default();
        (frame.has_met_condition, frame.stays_sensitive, frame.has_undone) = (false, false, false);
        self.drop_leftovers();
        steps::leave(self, step);
        (self.data.kept.items, self.data.kept.answer, self.data.kept.arrived) = (None, None, None);
    }

    /// What is stored of its step for a redrive.
    pub fn drop_leftovers(&mut self) {
        if std::mem::take(&mut self.frame().has_kept_bodies) {
            self.outcome.effects.push(Effect::DropBodies);
        }
        if std::mem::take(&mut self.frame().has_results) {
            self.outcome.effects.push(Effect::DropResults);
        }
        self.data.results = None;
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
        self.keep_undo(step);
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

    pub fn checked(&self, payload: Json) -> std::result::Result<Json, Failure> {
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
        let mut failure = self.redacted(failure);
        failure.step.get_or_insert_with(|| step.name.to_string());
        self.note(step, StepEvent::Failed(failure.clone()));
        self.keep_undo_in_doubt(step);
        let target = match step.catch.iter().find(|catch| catch.takes(&failure)) {
            _ if self.at.frame().ending.is_some() => return Err(failure),
            Some(catch) => Some(&catch.goto),
            None if step.on_failure == OnFailure::Continue => None,
            None => return Err(failure),
        };
        // Only now, since a redrive must make the same request as before, from its previous result.
        self.data.kept.steps.remove(&*step.name);
        self.data.kept.error = Some(variables::error(&failure));
        let payload = &mut self.data.payload;
        if !payload.node().is(JsonType::Object) {
            let inner = std::mem::replace(payload, Json::null());
            payload.put(&["payload"], inner);
        }
        payload.put(&["error"], Json::of(&failure.message));
        payload.put(&["error_type"], Json::of(&failure.r#type));
        payload.put(&["error_status"], Json::of(&failure.status));
        payload.put(&["failed_step"], Json::of(&failure.step));
        Ok(target)
    }

    fn redacted(&self, failure: Failure) -> Failure {
        self.world.context.redactor.failure(failure, &self.data.sensitive.with(&self.data.pool), &self.budget)
    }

    pub fn scope(&self) -> RunScope<'_> {
        RunScope::new((self.at, self.data), self.world.now, &self.derived, self.world.context, &self.budget)
    }

    pub fn note(&mut self, step: &Step, event: StepEvent) {
        let event = self.at.note(step, event);
        self.record(event);
    }

    pub fn change_status(&mut self, event: RunEvent) {
        let event = self.at.run.change_status(event);
        self.record(event);
    }

    /// An error was redacted when it was raised.
    fn record(&mut self, mut event: RecordedEvent) {
        if let Some(value) = event.value.as_mut().filter(|_| event.error_type.is_none()) {
            *value =
                self.world.context.redactor.json_with(value, &self.data.sensitive.with(&self.data.pool), &self.budget);
        }
        if let Some(message) = &mut event.message {
            let sensitive = self.data.sensitive.with(&self.data.pool);
            *message =
                shortened(&self.world.context.redactor.text_of_run(message, &sensitive, &self.budget), LONGEST_MESSAGE);
        }
        self.outcome.events.push(event);
    }
}
