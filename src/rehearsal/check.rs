//! Finds what a test file says that cannot be meant, before any case runs. A misspelt name would otherwise make an
//! expectation that nothing can fail.

use std::collections::BTreeSet;

use super::backend::header;
use super::case::{Answer, Case, Decision, Document, SecretValues, Silence};
use super::expect::ByStep;
use super::file::Spot;
use super::forms::Script;
use super::names::find_workflow;
use super::opening;
use super::steps::{Steps, Wanted};
use crate::base::{Duration, Time, suggestion};
use crate::config::Diagnostic;
use crate::model::{Action, Kind, State, Step, StepType};

const CALLING: Wanted =
    Wanted { holds: |it| it.step.calls().next().is_some(), lack: "makes no call", is_per_call: true };
const GATED: Wanted = Wanted { holds: |it| it.step.gate.is_some(), lack: "requires no approval", is_per_call: false };
const CALLED_BACK: Wanted =
    Wanted { holds: |it| it.step.r#type() == StepType::Callback, lack: "is not a callback step", is_per_call: false };
const CLEANING_UP: Wanted =
    Wanted { holds: |it| it.is_cleanup, lack: "is not in an undo or a finally", is_per_call: false };
const WAITING: Wanted = Wanted {
    holds: |it| {
        it.step.gate.is_some() || !matches!(it.step.r#type(), StepType::Pass | StepType::Choice | StepType::Fail)
    },
    lack: "takes no time, so nothing can come at it",
    is_per_call: false,
};

pub struct Checker<'a> {
    state: &'a State,
    steps: Steps<'a>,
    secrets: BTreeSet<&'a str>,
    pub errors: Vec<Diagnostic>,
}

impl<'a> Checker<'a> {
    pub fn new(state: &'a State) -> Self {
        let secrets = state.entries.values().flat_map(|entry| entry.definition.secrets()).map(|secret| &*secret.name);
        Self { state, steps: Steps::of(state), secrets: secrets.collect(), errors: Vec::new() }
    }

    pub fn document(&mut self, document: &Document, spot: Spot) {
        self.answers(&document.steps, spot.key("steps"));
        self.secrets(&document.secrets, spot.key("secrets"));
        for (index, case) in document.tests.iter().enumerate() {
            let spot = spot.key("tests").index(index);
            self.opening(case, spot);
            self.answers(&case.steps, spot.key("steps"));
            self.secrets(&case.secrets, spot.key("secrets"));
            self.replies(case, spot);
            self.cancels(case, spot.key("cancel"));
            self.expectations(case, spot.key("expect"));
        }
    }

    fn opening(&mut self, case: &Case, spot: Spot) {
        match (&case.event, &case.sync, &case.workflow) {
            (None, None, None) => self
                .errors
                .push(spot.key("name").says("nothing starts this case; give it an event, a workflow or a sync")),
            (Some(_), Some(_), _) => {
                self.errors.push(spot.key("sync").key_says("a case starts with an event or a sync, not both"))
            }
            (Some(_), _, None) | (_, Some(_), _) if case.input.is_some() => {
                self.errors.push(
                    spot.key("input")
                        .key_says("input is for a case that starts its workflow itself; an event has a payload"),
                );
            }
            (Some(events), _, None) if events.entries().iter().all(|event| event.at.is_some()) => {
                let message = "nothing starts this case, since all its events wait for a step; add one, or a workflow";
                self.errors.push(spot.key("event").key_says(message));
            }
            _ => {}
        }
        if case.isolated && case.workflow.is_none() {
            self.errors.push(spot.key("isolated").key_says("say which workflow is to be played alone, with workflow"));
        }
        if case.now.is_some_and(|now| now < Time::default()) {
            self.errors.push(spot.key("now").says("the clock cannot be set before 1970"));
        }
        for (index, event) in case.event.iter().flat_map(Script::entries).enumerate() {
            if let Err((field, problem)) = opening::events(self.state, event, Time::default()) {
                self.errors.push(spot.key("event").index(index).key(field).says(problem));
            }
            event.at.iter().for_each(|key| self.named_step(key, spot.key("event").index(index).key("at"), WAITING));
        }
        self.errors.extend(
            case.workflow
                .as_ref()
                .and_then(|name| find_workflow(self.state, name).err())
                .map(|problem| spot.key("workflow").says(problem)),
        );
    }

    /// The wanted steps that a key stands for. If there is none, that is reported.
    fn steps(&mut self, key: &str, spot: Spot, wanted: Wanted) -> Vec<&'a Step> {
        let found = self.steps.called(key, wanted);
        found.map_err(|problem| self.errors.push(spot.key(key).key_says(problem))).unwrap_or_default()
    }

    /// As [`Self::steps`], for a key that is written as a value.
    fn named_step(&mut self, key: &str, spot: Spot, wanted: Wanted) {
        self.errors.extend(self.steps.called(key, wanted).err().map(|problem| spot.says(problem)));
    }

    fn answers(&mut self, answers: &ByStep<Script<Answer>>, spot: Spot) {
        for (key, script) in answers {
            self.steps(key, spot, CALLING);
            for (index, answer) in script.entries().iter().enumerate() {
                let has_response =
                    answer.status.is_some() || answer.body.is_some() || answer.echo || !answer.headers.is_empty();
                let (field, problem) = match answer {
                    Answer { status: Some(..200 | 600..), .. } => ("status", "a status is from 200 to 599"),
                    Answer { result: Some(_), error, .. } if has_response || error.is_some() => {
                        ("result", "an answer with a result has no response and no error")
                    }
                    Answer { error: Some(_), .. } if has_response => {
                        ("error", "an answer is an error or a response, not both")
                    }
                    Answer { error: Some(Silence::Timeout), after: Some(_), .. } => {
                        ("after", "a timeout takes as long as the step allows; remove after")
                    }
                    Answer { headers, .. } if headers.iter().any(|(name, value)| header(name, value).is_none()) => {
                        ("headers", "a header's name has no spaces, and its value no line breaks")
                    }
                    Answer { echo: true, body: Some(_), .. } => ("echo", "an answer has echo or a body, not both"),
                    Answer { retry_after: Some(_), status: None | Some(..300), .. } => {
                        ("retry_after", "only a response that fails has retry_after; give it a status such as 429")
                    }
                    _ => continue,
                };
                self.errors.push(spot.key(key).index(index).key(field).says(problem));
            }
        }
    }

    fn replies(&mut self, case: &Case, spot: Spot) {
        for (key, script) in &case.approvals {
            let (steps, spot) = (self.steps(key, spot.key("approvals"), GATED), spot.key("approvals").key(key));
            for (index, approval) in script.entries().iter().enumerate() {
                if approval.decision == Decision::Expire
                    && !steps.is_empty()
                    && steps.iter().all(|step| step.gate.iter().all(|gate| gate.timeout.is_none()))
                {
                    self.errors.push(
                        spot.index(index)
                            .key("decision")
                            .says(format!("the step {key} has no approval_timeout, so it cannot expire")),
                    );
                }
            }
        }
        for (key, script) in &case.callbacks {
            let (steps, spot) = (self.steps(key, spot.key("callbacks"), CALLED_BACK), spot.key("callbacks").key(key));
            for (index, callback) in script.entries().iter().enumerate() {
                if callback.expires
                    && !steps.is_empty()
                    && steps.iter().all(|step| matches!(step.action, Action::Callback { timeout: None, .. }))
                {
                    self.errors.push(
                        spot.index(index).says(format!("the step {key} has no callback_timeout, so it cannot expire")),
                    );
                }
            }
        }
    }

    fn cancels(&mut self, case: &Case, spot: Spot) {
        for (index, cancel) in case.cancel.iter().flat_map(Script::entries).enumerate() {
            match &cancel.at {
                Some(key) => self.named_step(key, spot.index(index).key("at"), WAITING),
                None if cancel.after.is_some_and(|after| after > Duration::ZERO) => {}
                None => self.errors.push(spot.index(index).says("a cancel needs a step in at, or some time in after")),
            }
        }
    }

    fn secrets(&mut self, secrets: &SecretValues, spot: Spot) {
        for name in secrets.keys().filter(|name| !self.secrets.contains(name.as_str())) {
            let hint = suggestion(name, self.secrets.iter().copied());
            self.errors.push(spot.key(name).key_says(format!("the tree refers to no secret {name:?}{hint}")));
        }
    }

    fn expectations(&mut self, case: &Case, spot: Spot) {
        let expect = &case.expect;
        let requests = expect.requests.keys().map(|key| ("requests", key));
        for (section, key) in requests.chain(expect.calls.keys().map(|key| ("calls", key))) {
            self.steps(key, spot.key(section), CALLING);
        }
        for (index, key) in expect.failed_cleanups.iter().flatten().enumerate() {
            self.named_step(key, spot.key("failed_cleanups").index(index), CLEANING_UP);
        }
        for (index, hook) in expect.hooks.iter().flatten().enumerate() {
            if self.state.named(Kind::Hook, hook).is_none() {
                let hint = suggestion(hook, self.state.hooks().map(|(key, _)| &*key.name));
                self.errors.push(spot.key("hooks").index(index).says(format!("there is no hook {hook:?}{hint}")));
            }
        }
        let started =
            expect.started.iter().flatten().enumerate().map(|(index, name)| (name, spot.key("started").index(index)));
        for (name, spot) in started.chain(expect.runs.keys().map(|name| (name, spot.key("runs").key(name)))) {
            self.errors.extend(find_workflow(self.state, name).err().map(|problem| spot.key_says(problem)));
        }
    }
}
