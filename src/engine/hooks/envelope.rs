//! The description of an event that a hook's run gets as its input.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::{Id, Json, Time, words};
use crate::engine::{Caption, RecordedEvent, Run};
use crate::lang::{Budget, EventScope};
use crate::model::{Hook, RunStatus, Selector, StepType, SyncOutcome, TaskEvent, Workflow, WorkflowName};

words! {
    Domain {
        Execution = "execution",
        Task = "task",
        Sync = "sync",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope {
    pub hook: String,
    pub selector: Selector,
    pub delivery_id: Id,
    pub event_key: String,
    pub attempt: u32,
    pub hop: u32,
    pub event: Occurrence,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Occurrence {
    pub domain: Domain,
    pub r#type: String,
    pub execution_id: Option<Id>,
    pub workflow_namespace: Option<String>,
    pub workflow_name: Option<String>,
    /// The run's title and labels.
    #[serde(default)]
    pub title: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// For a run's `failed`.
    #[serde(default)]
    pub failed_step: Option<String>,
    pub task_name: Option<String>,
    pub task_call_id: Option<String>,
    /// The branches and items that a task event has happened in, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    /// For `awaiting_approval`: names this one asking, as the `value` of a button in Slack. It is no credential.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// For `awaiting_approval`: the gate's `message`, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    pub state: Option<String>,
    pub value: Json,
    pub occurred_at: Time,
}

impl Envelope {
    /// A large value is not copied into it.
    pub fn to_json(&self) -> Json {
        let mut json = Json::of(&self.without_value());
        json.put(&["event", "value"], self.event.value.clone());
        if self.event.value.size() < json.size() / 2 { json.flattened().into() } else { json }
    }

    /// Whether it meets the hook's filter. An error says why that cannot tell.
    pub fn passes(&self, hook: &Hook) -> Result<bool, String> {
        let Some(filter) = &hook.filter else { return Ok(true) };
        let (input, budget) = (self.to_json(), Budget::on_the_writer());
        filter.holds(&EventScope { now: self.event.occurred_at, ..EventScope::of(&input, &budget) })
    }

    pub fn without_value(&self) -> Self {
        Self { event: Occurrence { value: Json::null(), ..self.event.clone() }, ..self.clone() }
    }
}

impl RecordedEvent {
    /// What selectors are matched against.
    pub fn key(&self, workflow: &WorkflowName) -> String {
        key(workflow.parts(), self.step.as_deref(), &self.r#type)
    }
}

fn key((namespace, name): (&str, &str), step: Option<&str>, r#type: &str) -> String {
    match step {
        Some(step) => ["task", namespace, name, step, r#type].join(":"),
        None => ["execution", namespace, name, r#type].join(":"),
    }
}

/// What selectors are matched against when a run of the workflow gets this status.
pub fn status_key(workflow: &WorkflowName, status: RunStatus) -> String {
    key(workflow.parts(), None, status.as_str())
}

/// The same for an outcome of syncing.
pub fn sync_key(outcome: &str) -> String {
    format!("sync:{outcome}")
}

/// The keys of all events that a run of this workflow can have.
pub fn possible_keys(name: &WorkflowName, workflow: &Workflow) -> Vec<String> {
    use {RunStatus as Run, TaskEvent as Task};
    let mut statuses = vec![Run::Running, Run::Completed, Run::Failed, Run::Cancelled];
    statuses.extend((workflow.concurrency.is_some() || workflow.debounce.is_some()).then_some(Run::Queued));
    let mut keys = Vec::new();
    for step in workflow.all_steps() {
        let waits = matches!(step.r#type(), StepType::Wait | StepType::Callback | StepType::Await);
        let retries = step.calls().map(|call| call.retry(None)).chain(step.group().and_then(|it| it.retry.as_ref()));
        let groups: [(bool, &[Task]); 6] = [
            (true, &[Task::Started, Task::Completed, Task::Failed, Task::Cancelled]),
            (retries.into_iter().any(|retry| retry.goes_beyond(1)), &[Task::RetryStarted]),
            (step.condition.is_some(), &[Task::Skipped]),
            (waits, &[Task::Paused, Task::Resumed]),
            (step.gate.is_some(), &[Task::AwaitingApproval, Task::Approved, Task::Rejected]),
            (step.gate.as_ref().is_some_and(|gate| gate.terms.count > 1), &[Task::PartlyApproved]),
        ];
        let events = groups.into_iter().filter(|(can_happen, _)| *can_happen).flat_map(|(_, events)| events);
        keys.extend(events.map(|event| key(name.parts(), Some(&step.name), event.as_str())));
        if (waits || step.gate.is_some()) && !statuses.contains(&Run::Paused) {
            statuses.push(Run::Paused);
        }
    }
    keys.extend(statuses.into_iter().map(|status| status_key(name, status)));
    keys
}

impl Occurrence {
    /// What selectors are matched against.
    pub fn key(&self) -> String {
        match self.workflow_namespace.as_deref().zip(self.workflow_name.as_deref()) {
            Some(workflow) => key(workflow, self.task_name.as_deref(), &self.r#type),
            None => sync_key(&self.r#type),
        }
    }

    pub fn of_run(run: &Run, event: &RecordedEvent, now: Time) -> Self {
        let (namespace, name) = run.workflow.parts();
        let Caption { title, labels } = run.state.caption.as_deref().cloned().unwrap_or_default();
        let has_failed = event.step.is_none() && event.r#type == RunStatus::Failed.as_str();
        Self {
            domain: if event.step.is_some() { Domain::Task } else { Domain::Execution },
            r#type: event.r#type.to_string(),
            execution_id: Some(run.id),
            workflow_namespace: Some(namespace.into()),
            workflow_name: Some(name.into()),
            title,
            labels,
            failed_step: run.state.failed_step.clone().filter(|_| has_failed),
            task_name: event.step.clone(),
            task_call_id: event.visit.map(|visit| format!("{}-{visit}", run.id)),
            item: event.item.clone(),
            approval: (event.task() == Some(TaskEvent::AwaitingApproval)).then(|| format!("{}.{}", run.id, event.id)),
            message: event.message.clone(),
            state: event.step.is_none().then(|| event.r#type.to_string()),
            value: event.value.clone().unwrap_or_else(Json::null),
            occurred_at: now,
        }
    }

    pub fn of_sync(outcome: SyncOutcome, status: Json, now: Time) -> Self {
        Self {
            domain: Domain::Sync,
            r#type: outcome.to_string(),
            execution_id: None,
            workflow_namespace: None,
            workflow_name: None,
            title: None,
            labels: BTreeMap::new(),
            failed_step: None,
            task_name: None,
            task_call_id: None,
            item: None,
            approval: None,
            message: None,
            state: None,
            value: status,
            occurred_at: now,
        }
    }

    /// An event that the selector would match, for `hook test`. `run` is an id that no run has.
    pub fn made_up(selector: &Selector, run: Id, now: Time) -> Self {
        let segments = selector.expansions().next().unwrap_or_default();
        let or = |segment: &str, sample: &str| if segment == "*" { sample.to_owned() } else { segment.to_owned() };
        let mut event = Self::of_sync(SyncOutcome::Applied, Json::from(serde_json::json!({"test": true})), now);
        let [domain, names @ .., r#type] = &segments[..] else { return event };
        event.domain = domain.parse().unwrap_or(Domain::Sync);
        event.r#type = or(r#type, if event.domain == Domain::Sync { "applied" } else { "completed" });
        if let [namespace, workflow, step @ ..] = names {
            event.execution_id = Some(run);
            event.workflow_namespace = Some(or(namespace, "default"));
            event.workflow_name = Some(or(workflow, "example"));
            event.title = Some("example".into());
            event.failed_step =
                (step.is_empty() && event.r#type == RunStatus::Failed.as_str()).then(|| "example".into());
            event.task_name = step.first().map(|step| or(step, "example"));
            event.task_call_id = step.first().map(|_| format!("{run}-1"));
            if event.r#type == TaskEvent::AwaitingApproval.as_str() {
                (event.approval, event.message) = (Some(format!("{run}.1")), Some("example".into()));
            }
            event.state = step.is_empty().then(|| event.r#type.clone());
        }
        event
    }
}
