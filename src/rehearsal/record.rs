//! What happened in a case, read from its store.

use serde::Serialize;

use super::backend::Sent;
use super::names::Place;
use super::path::path;
use crate::base::{Duration, Error, Id, Json, Result, Time};
use crate::engine::hooks::Delivery;
use crate::engine::{Caption, InnerFrame, Run, Trigger};
use crate::lang::Budget;
use crate::model::{BodyKind, ErrorType, RunStatus, State, Workflow, WorkflowName};
use crate::runtime::{NewEvent, why_not};
use crate::store::{Span, Tx};

pub struct Record {
    /// Oldest first.
    pub runs: Vec<Played>,
    pub sent: Vec<Sent>,
    pub dead: Vec<Delivery>,
    /// What workflows have answered the case's events.
    pub replies: Vec<Json>,
    /// Why its events have not started the workflows that listen to their sources, and what else has failed on them.
    pub reasons: Vec<(WorkflowName, String)>,
}

/// One run. Its output and error are redacted, as `runs show` has them.
#[derive(Serialize)]
pub struct Played {
    pub workflow: WorkflowName,
    #[serde(flatten)]
    pub caption: Caption,
    pub status: RunStatus,
    pub path: Vec<String>,
    pub output: Option<Json>,
    pub error: Option<String>,
    pub error_type: Option<ErrorType>,
    pub elapsed: Duration,
    pub trigger: Trigger,
    /// Oldest first.
    pub failed_cleanups: Vec<FailedCleanup>,
    #[cfg(test)]
    #[serde(skip)]
    pub events: Vec<crate::engine::RecordedEvent>,
}

/// An undo or a `finally` that has failed.
#[derive(Serialize)]
pub struct FailedCleanup {
    pub body: BodyKind,
    /// The step at which it has, as a key.
    pub step: String,
    pub error: String,
    #[serde(skip)]
    pub(super) place: Place,
}

impl FailedCleanup {
    fn of(run: &Run, workflow: &Workflow, InnerFrame { body, item, frame, .. }: InnerFrame) -> Option<Self> {
        let failure = frame.ending.as_ref()?.failure()?;
        // A body can also fail between two steps, and then it is the one that it could not enter.
        let next = || workflow.body(&body).and_then(|steps| steps.get(frame.step).or(steps.last()));
        let step = failure.step.clone().or_else(|| Some(next()?.name.to_string()))?;
        let place = Place { workflow: run.workflow.clone(), step, item };
        Some(Self { body: body.kind, step: place.short_key(), error: failure.message.clone(), place })
    }
}

impl Record {
    pub fn read(tx: &mut Tx, state: &State, sent: Vec<Sent>, now: Time) -> Result<Self> {
        let mut runs = Vec::new();
        for summary in tx.runs_between(Id::default(), Id::MAX, u32::MAX)? {
            let Some(run) = tx.run(summary.id)? else { continue };
            let mut events = tx.history(run.id, 0, usize::MAX)?;
            let workflow = state.runnable(&run.workflow).and_then(|definition| definition.workflow());
            let workflow = workflow.ok_or_else(|| Error::internal("a run's workflow is not in the case's tree"))?;
            let failed = tx.failed_cleanups(run.id, u32::MAX, u32::MAX)?.into_iter();
            runs.push(Played {
                path: path(workflow, &events),
                #[cfg(test)]
                events: events.clone(),
                failed_cleanups: failed.filter_map(|frame| FailedCleanup::of(&run, workflow, frame)).collect(),
                output: events.pop().filter(|_| run.status == RunStatus::Completed).and_then(|event| event.value),
                error_type: run.state.error.as_ref().map(|error| error.r#type),
                error: run.state.error.map(|error| error.message),
                elapsed: run.ended_at.unwrap_or(now) - run.created_at,
                workflow: run.workflow,
                caption: summary.caption,
                status: run.status,
                trigger: run.state.trigger,
            });
        }
        Ok(Self {
            runs,
            sent,
            dead: tx.dead_deliveries(Id::MAX, u32::MAX)?,
            replies: Vec::new(),
            reasons: reasons(tx, state)?,
        })
    }

    pub fn started(&self) -> impl Iterator<Item = &Played> {
        self.runs.iter().filter(|run| is_started_by_case(&run.trigger))
    }

    pub fn hooks(&self) -> impl Iterator<Item = &str> {
        self.runs
            .iter()
            .filter_map(|run| if let Trigger::Hook { name, .. } = &run.trigger { Some(&**name) } else { None })
    }
}

fn reasons(tx: &mut Tx, state: &State) -> Result<Vec<(WorkflowName, String)>> {
    let (all, mut reasons) = (Span { after: Id::default(), before: Id::MAX, is_newest_first: false }, Vec::new());
    for stored in tx.scan_events(all, |_, _| true)?.0 {
        let event = NewEvent::stored(&stored, tx.payload_of(&stored)?);
        let listeners = state.runnables().filter_map(|(name, it)| Some((name, it.workflow()?)));
        let listeners = listeners.filter(|(_, it)| it.source.as_deref() == Some(&*event.source));
        let passed_over = listeners.filter_map(|(name, workflow)| {
            match stored.record.matches.iter().find(|it| it.workflow == name) {
                Some(found) => found.run.is_none().then(|| (name, found.message.clone())),
                None => {
                    Some((name, why_not(workflow, &event.scope(None, stored.id.time(), &Budget::on_the_writer())).1))
                }
            }
        });
        let errors = tx.effects(stored.id)?.errors.into_iter().map(|error| (error.workflow, error.message));
        reasons.extend(passed_over.chain(errors).map(|(name, why)| (name, format!("on {}: {why}", event.r#type))));
    }
    Ok(reasons)
}

/// As against a run that another has started.
pub fn is_started_by_case(trigger: &Trigger) -> bool {
    !matches!(trigger, Trigger::Parent(_) | Trigger::Hook { cause: Some(_), .. })
}
