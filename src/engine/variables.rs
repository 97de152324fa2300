//! The variables that tell of a run, as expressions see them: in the run itself, and from its record.

use std::collections::BTreeMap;

use serde_json::json;

use super::RecordedEvent;
use crate::base::{Id, Json, Node, Time};
use crate::lang::{Budget, Value};
use crate::model::{Actor, Failure, RunStatus, TaskEvent};

/// The variable `run`.
pub struct RunFacts<'a> {
    pub id: Id,
    pub workflow: &'a str,
    pub url: Option<String>,
    pub started_at: Time,
    pub started_by: Option<&'a str>,
    pub principal: Option<&'a str>,
    pub revision: u64,
    pub commit: Option<&'a str>,
}

impl<'a> RunFacts<'a> {
    pub fn value(self, budget: &Budget) -> Result<Value<'a>, String> {
        let fields = [
            ("id", self.id.to_string().into()),
            ("workflow", self.workflow.into()),
            ("url", self.url.into()),
            ("started_at", self.started_at.into()),
            ("started_by", self.started_by.into()),
            ("principal", self.principal.into()),
            ("revision", Value::Int(self.revision.cast_signed())),
            ("commit", self.commit.into()),
        ];
        Value::record(fields, budget)
    }
}

/// The run's page in the console.
pub fn run_url(public_url: &str, run: Id) -> String {
    format!("{public_url}/ui/runs/{run}")
}

/// `steps` or `approvals`.
pub fn by_step<'a>(values: &'a BTreeMap<String, Json>, budget: &Budget) -> Result<Value<'a>, String> {
    let fields = values.iter().map(|(step, json)| Ok((&**step, Value::open(json, budget)?)));
    Value::record(fields.collect::<Result<Vec<_>, String>>()?, budget)
}

pub fn approval(by: &[String], reason: Option<&str>, fields: Option<Json>) -> Json {
    let mut approval = Json::from(json!({"by": by, "reason": reason}));
    approval.put(&["fields"], fields.unwrap_or_else(|| Json::object([])));
    approval.flattened().into()
}

/// The value of the event that tells of one.
pub(super) fn decision(by: &str, reason: Option<&str>) -> Json {
    json!({"by": by, "reason": reason}).into()
}

/// The subjects that have approved so far, from the value of such an event.
pub fn approvers(decision: Node) -> Vec<String> {
    let last = || decision.get("by").map(|by| Actor::subject_in(&by.as_text()).into()).into_iter().collect();
    decision.get("approvers").map_or_else(last, |all| all.items().map(|it| it.as_text().into()).collect())
}

pub(super) fn error(Failure { r#type, status, message, body, step }: &Failure) -> Json {
    let mut error = Json::from(json!({"message": message, "type": r#type, "status": status, "step": step}));
    error.put(&["body"], body.clone().and_then(|body| Json::from_text(body).ok()).unwrap_or_else(Json::null));
    error
}

/// The variables as far as a history has them, and so redacted.
#[derive(Default)]
pub struct Recollection {
    pub steps: BTreeMap<String, Json>,
    pub approvals: BTreeMap<String, Json>,
    /// A history has neither its status nor its body.
    pub error: Option<Json>,
    /// A step that has failed, and its visit. It loses its result once the run goes on from that.
    failed: Option<(String, Option<u32>)>,
    /// The last that was given at a gate which needs more approvals.
    reason: Option<String>,
}

impl Recollection {
    pub fn add(&mut self, event: &RecordedEvent) {
        let is_completion = event.status() == Some(RunStatus::Completed);
        if let Some((step, _)) = self.failed.take_if(|(_, visit)| is_completion || event.visit > *visit) {
            self.steps.remove(&step);
        }
        let (Some(step), Some(r#type)) = (&event.step, event.task()) else { return };
        let value = event.value.clone().unwrap_or_else(Json::null);
        let text = |key| value.node().get(key)?.as_str();
        match r#type {
            TaskEvent::Completed => {
                self.failed = None;
                self.steps.insert(step.clone(), value);
            }
            TaskEvent::Skipped => drop(self.steps.remove(step)),
            TaskEvent::Failed => {
                self.failed = Some((step.clone(), event.visit));
                let failure = event.error_type.map(|r#type| Failure::new(r#type, value.node().as_text()));
                self.error = failure.map(|failure| error(&Failure { step: Some(step.clone()), ..failure }));
            }
            TaskEvent::AwaitingApproval => {
                self.approvals.remove(step);
                self.reason = None;
            }
            TaskEvent::PartlyApproved => self.reason = text("reason").map(String::from).or(self.reason.take()),
            TaskEvent::Approved => {
                let (reason, fields) =
                    (text("reason").map(String::from).or(self.reason.take()), value.node().get("fields"));
                let approval = approval(&approvers(value.node()), reason.as_deref(), fields.map(Node::to_json));
                self.approvals.insert(step.clone(), approval);
            }
            _ => {}
        }
    }
}
