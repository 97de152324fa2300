//! What happens to a run, and how its history shows that.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Instance, Redriving, Run, variables};
use crate::base::{Id, Json, Time, is_default};
use crate::model::{BodyKind, ErrorType, Failure, RunStatus, Step, TaskEvent};

/// A change of a run's status.
pub(super) enum RunEvent {
    Queued,
    Running,
    Paused,
    Completed { output: Json },
    Failed(Failure),
    Cancelled { by: String, forced: bool },
}

pub(super) enum StepEvent {
    AwaitingApproval {
        payload: Json,
        message: Option<String>,
    },
    PartlyApproved(Json),
    Approved(Json),
    Rejected(Json),
    /// Its `if` is false.
    Skipped,
    SkippedBy {
        by: String,
        reason: String,
        item: Option<String>,
    },
    Started,
    RetryStarted {
        attempt: u32,
        item: Option<String>,
        last_error: String,
    },
    Paused,
    Resumed,
    Completed {
        result: Option<Json>,
    },
    Failed(Failure),
    Cancelled,
}

/// One line of a run's history.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Event")]
pub struct RecordedEvent {
    /// Counts from 1 in each run.
    pub id: u32,
    /// When it happened. It is filled in when the history is read, since a transition's events share it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
    /// A task event if there is a `step`, and otherwise the run's new status.
    pub r#type: Cow<'static, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub visit: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    /// Where it happened: a branch's name or an item's index, after those around it, as in `eu/3`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    /// What the step stands in, unless that is the workflow's own steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<BodyKind>,
    /// The `visit` of the step whose body that is. The workflow's `finally` has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_visit: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_type: Option<ErrorType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<Id>,
    /// The event that an `await` step has completed with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_id: Option<Id>,
    /// What a gate tells its approvers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// For a redrive, the earlier step that it has gone back to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// For a redrive, the step that it takes as done. A gate around that step may ask before the run gets there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skips: Option<String>,
    /// For a redrive, whether it has changed the idempotency keys.
    #[serde(skip_serializing_if = "is_default")]
    pub new_keys: bool,
    /// Who or what cancelled or redrove the run, or skipped the step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// Set if that was by force, so that its undos and its `finally` were left out or cut short.
    #[serde(skip_serializing_if = "is_default")]
    pub forced: bool,
}

impl RecordedEvent {
    /// What has happened to its step, if it has one.
    pub fn task(&self) -> Option<TaskEvent> {
        self.step.as_ref().and_then(|_| self.r#type.parse().ok())
    }

    /// The run's new status, if it has no step.
    pub fn status(&self) -> Option<RunStatus> {
        if self.step.is_some() { None } else { self.r#type.parse().ok() }
    }

    /// How the run has ended, if it tells of that.
    pub fn end(&self) -> Option<RunStatus> {
        self.status().filter(|status| status.has_ended())
    }

    fn of_failure(failure: Failure) -> Self {
        Self { value: Some(Json::of(&failure.message)), error_type: Some(failure.r#type), ..Self::default() }
    }

    fn of_value(value: Option<Json>) -> Self {
        Self { value, ..Self::default() }
    }
}

/// The values in what these return are not redacted yet.
impl Run {
    pub(super) fn change_status(&mut self, event: RunEvent) -> RecordedEvent {
        let (status, fields) = match event {
            RunEvent::Queued => (RunStatus::Queued, RecordedEvent::default()),
            RunEvent::Running => (RunStatus::Running, RecordedEvent::default()),
            RunEvent::Paused => (RunStatus::Paused, RecordedEvent::default()),
            RunEvent::Completed { output } => (RunStatus::Completed, RecordedEvent::of_value(Some(output))),
            RunEvent::Failed(failure) => (RunStatus::Failed, RecordedEvent::of_failure(failure)),
            RunEvent::Cancelled { by, forced } => {
                (RunStatus::Cancelled, RecordedEvent { by: Some(by), forced, ..Default::default() })
            }
        };
        let fields = match self.state.redriving.take().map(|it| *it) {
            Some(Redriving { by, from, new_keys, skips }) => {
                RecordedEvent { by: Some(by), from, new_keys, skips, ..fields }
            }
            None => fields,
        };
        self.status = status;
        RecordedEvent { id: self.next_event(), r#type: status.as_str().into(), ..fields }
    }
}

impl Instance {
    pub(super) fn note(&mut self, step: &Step, event: StepEvent) -> RecordedEvent {
        let (r#type, fields) = match event {
            StepEvent::AwaitingApproval { payload, message } => {
                (TaskEvent::AwaitingApproval, RecordedEvent { message, ..RecordedEvent::of_value(Some(payload)) })
            }
            StepEvent::PartlyApproved(value) => (TaskEvent::PartlyApproved, RecordedEvent::of_value(Some(value))),
            StepEvent::Approved(value) => (TaskEvent::Approved, RecordedEvent::of_value(Some(value))),
            StepEvent::Rejected(value) => (TaskEvent::Rejected, RecordedEvent::of_value(Some(value))),
            StepEvent::SkippedBy { by, reason, item } => {
                let value = Some(variables::decision(&by, Some(&reason)));
                (TaskEvent::Skipped, RecordedEvent { by: Some(by), value, item, ..RecordedEvent::default() })
            }
            StepEvent::Skipped => (TaskEvent::Skipped, RecordedEvent::default()),
            StepEvent::Started => (TaskEvent::Started, RecordedEvent::default()),
            StepEvent::RetryStarted { attempt, item, last_error } => {
                let fields = RecordedEvent::of_value(Some(Json::of(&last_error)));
                (TaskEvent::RetryStarted, RecordedEvent { attempt: Some(attempt), item, ..fields })
            }
            StepEvent::Paused => (TaskEvent::Paused, RecordedEvent::default()),
            StepEvent::Resumed => (TaskEvent::Resumed, RecordedEvent::default()),
            StepEvent::Completed { result } => (
                TaskEvent::Completed,
                RecordedEvent { event_id: self.frame().woken_by, ..RecordedEvent::of_value(result) },
            ),
            StepEvent::Failed(failure) => (TaskEvent::Failed, RecordedEvent::of_failure(failure)),
            StepEvent::Cancelled => (TaskEvent::Cancelled, RecordedEvent::default()),
        };
        RecordedEvent {
            id: self.run.next_event(),
            r#type: r#type.as_str().into(),
            step: Some(step.name.to_string()),
            visit: Some(self.frame().visit),
            item: fields.item.or_else(|| self.item().map(Into::into)),
            body: self.inner.as_ref().map(|inner| inner.body.kind),
            parent_visit: self.inner.as_ref().and_then(|inner| inner.parent_visit),
            ..fields
        }
    }
}
