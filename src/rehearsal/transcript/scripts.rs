//! What the world did to a run and its children, in the words of a case.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::base::{Duration, Error, Json, Node, Result};
use crate::calls::RecordedRequest;
use crate::engine::variables::approvers;
use crate::engine::{CallRecord, RecordedEvent, Run, looks_redacted};
use crate::model::{Action, BodyKind, ErrorType, Method, Permission, State, Step, TaskEvent, Workflow, WorkflowName};
use crate::rehearsal::names::key_within;
use crate::rehearsal::recording::{Archive, Recording, result_of};

/// A larger run makes no test that anyone would read.
const MOST_ATTEMPTS: u32 = 1000;
const MOST_BYTES: usize = 8 << 20;
const TOO_LARGE: &str = "this run is too large for a test file; take one with fewer calls or smaller answers";

type ByKey<T> = BTreeMap<String, Vec<T>>;

/// Refuses a run that the caller may not read.
pub type CheckRead<'a> = &'a dyn Fn(&Run) -> Result<()>;

/// One attempt's, as it is on record.
pub struct Request {
    pub method: Method,
    pub url: String,
    pub body: Option<Json>,
}

pub struct Scripts<'a> {
    archive: Archive<'a>,
    check_read: CheckRead<'a>,
    state: &'a State,
    main: &'a WorkflowName,
    answers: ByKey<Value>,
    approvals: ByKey<Value>,
    callbacks: ByKey<Value>,
    requests: ByKey<Request>,
    pub events: Vec<Value>,
    pub failed_cleanups: BTreeSet<String>,
    /// The keys of the answers that redaction has changed.
    pub redacted: BTreeSet<String>,
    /// How many more bytes it may come to.
    room: usize,
}

impl<'a> Scripts<'a> {
    pub fn new(archive: Archive<'a>, check_read: CheckRead<'a>, state: &'a State, main: &'a WorkflowName) -> Self {
        let (answers, approvals, callbacks, requests, events, failed_cleanups, redacted) = Default::default();
        Self {
            archive,
            check_read,
            state,
            main,
            answers,
            approvals,
            callbacks,
            requests,
            events,
            failed_cleanups,
            redacted,
            room: MOST_BYTES,
        }
    }

    fn key(&self, run: &Run, step: &str, item: Option<&str>) -> String {
        key_within(self.main, &run.workflow, step, item)
    }

    fn weigh(&mut self, bytes: usize) -> Result<()> {
        self.room.checked_sub(bytes).map(|left| self.room = left).ok_or_else(|| Error::invalid(TOO_LARGE))
    }

    /// Returns the run's history, up to its first end.
    pub fn add(&mut self, run: &Run) -> Result<Vec<RecordedEvent>> {
        (self.check_read)(run)?;
        let recording = self.archive.recording(run, MOST_ATTEMPTS, &mut self.room)?;
        let Recording { events, attempts } = recording.ok_or_else(|| Error::invalid(TOO_LARGE))?;
        let Some(workflow) = self.state.runnable(&run.workflow).and_then(|it| it.workflow()) else { return Ok(events) };
        self.add_calls(run, workflow, &attempts, &events)?;
        for (position, event) in events.iter().enumerate() {
            if let Some((step, kind)) = event.step.as_ref().and_then(|step| workflow.step(step)).zip(event.task()) {
                self.add_event(run, step, kind, event, &events[..position])?;
            }
        }
        Ok(events)
    }

    fn add_calls(
        &mut self,
        run: &Run,
        workflow: &Workflow,
        attempts: &[CallRecord],
        events: &[RecordedEvent],
    ) -> Result<()> {
        for attempt in attempts {
            let Some(step) = workflow.step(&attempt.step) else { continue };
            let redactor = self.archive.redactor;
            let request = RecordedRequest { run: run.id, record: attempt, redactor };
            let request = Request { method: attempt.method, url: request.url(), body: request.body() };
            let refusal = attempt.failure.as_ref().and_then(|failure| failure.redacted_body(redactor));
            self.weigh(request.body.iter().chain(&refusal).map(Json::size).sum())?;
            let (key, of_visit) = (
                self.key(run, &attempt.step, attempt.item.as_deref()),
                attempts.iter().filter(|it| it.visit == attempt.visit),
            );
            // A call's last round stands for all.
            if !of_visit.clone().any(|other| other.item == attempt.item && other.round > attempt.round) {
                let end_of = |kind| events.iter().find(|it| it.visit == Some(attempt.visit) && it.task() == Some(kind));
                let result = end_of(TaskEvent::Completed)
                    .and_then(|it| result_of(step, attempt, it.value.as_ref()?.node(), of_visit));
                // An answer that came too late must not let the step go on.
                let is_late = attempt.failure.is_none() && !step.fans_out() && end_of(TaskEvent::Cancelled).is_some();
                let answer = if is_late { "timeout".into() } else { answer(step, attempt, refusal, result) };
                self.redacted.extend(looks_redacted(&answer.clone().into()).then(|| key.clone()));
                self.answers.entry(key.clone()).or_default().push(answer);
            }
            self.requests.entry(key).or_default().push(request);
        }
        Ok(())
    }

    fn add_event(
        &mut self,
        run: &Run,
        step: &Step,
        kind: TaskEvent,
        event: &RecordedEvent,
        earlier: &[RecordedEvent],
    ) -> Result<()> {
        let (key, value) =
            (self.key(run, &step.name, event.item.as_deref()), event.value.clone().unwrap_or_else(Json::null));
        let before = earlier.iter().rfind(|it| it.visit == event.visit).and_then(RecordedEvent::task);
        let is_at_gate = matches!(before, Some(TaskEvent::AwaitingApproval | TaskEvent::PartlyApproved));
        let (add, is_late) = (
            |scripts: &mut ByKey<Value>, entry| scripts.entry(key.clone()).or_default().push(entry),
            event.error_type == Some(ErrorType::Timeout),
        );
        match (kind, &step.action) {
            (TaskEvent::Approved | TaskEvent::Rejected, _) => {
                let decision = self.decision(run, step, kind, value.node());
                add(&mut self.approvals, decision);
            }
            (TaskEvent::Failed, _) if is_at_gate && is_late => add(&mut self.approvals, "expire".into()),
            (TaskEvent::Completed, Action::Callback { .. }) => {
                add(&mut self.callbacks, json!({"body": value.to_value()}))
            }
            (TaskEvent::Failed, Action::Callback { timeout: Some(_), .. }) if is_late => {
                add(&mut self.callbacks, "expire".into())
            }
            (TaskEvent::Completed, Action::Await { rule, .. }) => {
                let stored = event.event_id.map(|id| self.archive.store.read(|tx| tx.event(id))).transpose()?.flatten();
                let r#type = stored.map_or_else(|| rule.events.sample(), |stored| stored.r#type);
                self.events.push_mut(super::event(self.state, &rule.source, Some(&r#type), value.to_value()))["at"] =
                    key.clone().into();
            }
            // What was in flight then may have left no record.
            (TaskEvent::Cancelled, _) if step.calls().next().is_some() && !is_at_gate => {
                self.answers.entry(key.clone()).or_insert_with(|| vec!["timeout".into()]);
            }
            _ => {}
        }
        let is_handled = !step.passes_on_any_failure();
        if kind == TaskEvent::Failed && event.body.is_some_and(|body| body != BodyKind::Steps) && !is_handled {
            self.failed_cleanups.insert(key);
        }
        self.archive.child(event)?.map_or(Ok(()), |child| self.add(&child).map(drop))
    }

    /// It names who decided only if the case's config lets them.
    fn decision(&self, run: &Run, step: &Step, kind: TaskEvent, value: Node) -> Value {
        let mut decision = json!({"decision": if kind == TaskEvent::Approved { "approve" } else { "reject" }});
        let (by, needed) = (approvers(value), Permission::approve(&run.workflow, &step.name));
        if by.iter().all(|subject| self.state.actor(subject).holds(&needed)) {
            decision["by"] = by.into();
        }
        for field in ["reason", "fields"] {
            value.get(field).filter(|it| !it.is_null()).into_iter().for_each(|it| decision[field] = it.to_value());
        }
        decision
    }

    pub fn cancel(&self, run: &Run, events: &[RecordedEvent]) -> Value {
        let (end, cut) = (events.last(), events.iter().find(|it| it.task() == Some(TaskEvent::Cancelled)));
        let mut cancel = match cut.and_then(|it| Some(self.key(run, it.step.as_ref()?, it.item.as_deref()))) {
            Some(key) => json!({"at": key}),
            None => json!({"after": end.and_then(|it| it.at).map(|at| (at - run.created_at).max(Duration::millis(1)))}),
        };
        if end.is_some_and(|end| end.forced) {
            cancel["force"] = true.into();
        }
        cancel
    }

    /// Returns the requests that the answers were to.
    pub fn write_into(self, case: &mut Value) -> ByKey<Request> {
        let script = |mut entries: Vec<Value>| {
            // The last one repeats.
            while entries.len() > 1 && entries[entries.len() - 1] == entries[entries.len() - 2] {
                entries.pop();
            }
            if entries.len() == 1 { entries.remove(0) } else { entries.into() }
        };
        match self.events.len() {
            0 => {}
            1 => case["event"] = script(self.events),
            _ => case["event"] = self.events.into(),
        }
        for (section, scripts) in
            [("steps", self.answers), ("approvals", self.approvals), ("callbacks", self.callbacks)]
        {
            scripts.into_iter().for_each(|(key, entries)| case[section][key] = script(entries));
        }
        self.requests
    }
}

fn answer(step: &Step, attempt: &CallRecord, refusal: Option<Json>, result: Option<Node>) -> Value {
    let with =
        |status: u16, body: Option<Value>| body.map_or(status.into(), |body| json!({"status": status, "body": body}));
    // The response itself is on record only if it is the result.
    let is_computed =
        step.calls().any(|call| call.result.is_some() || call.repeat.is_some() || call.succeed_if.is_some());
    match (&attempt.failure, attempt.status) {
        (None, _) if is_computed || (result.is_none() && step.fans_out()) => {
            json!({"result": result.map(Node::to_value)})
        }
        (None, status) => with(status.unwrap_or(200), result.filter(|it| !it.is_null()).map(Node::to_value)),
        (Some(_), Some(status)) => with(status, refusal.as_ref().map(Json::to_value)),
        (Some(failure), None) if failure.r#type == ErrorType::Timeout => "timeout".into(),
        (Some(failure), None) => if failure.is_unsent { "refused" } else { "network" }.into(),
    }
}
