//! What happened in a case, read from its store.

use serde::Serialize;

use super::backend::Sent;
use crate::base::{Duration, Id, Json, Result, Time};
use crate::engine::hooks::Delivery;
use crate::engine::{RecordedEvent, Trigger};
use crate::model::{ErrorType, RunStatus, TaskEvent, WorkflowName};
use crate::store::Tx;

pub struct Record {
    /// Oldest first.
    pub runs: Vec<Played>,
    pub sent: Vec<Sent>,
    pub dead: Vec<Delivery>,
}

/// One run. Its output and error are redacted, as `runs show` has them.
#[derive(Serialize)]
pub struct Played {
    pub workflow: WorkflowName,
    pub status: RunStatus,
    pub path: Vec<String>,
    pub output: Option<Json>,
    pub error: Option<String>,
    pub error_type: Option<ErrorType>,
    pub elapsed: Duration,
    pub trigger: Trigger,
}

impl Record {
    pub fn read(tx: &mut Tx, sent: Vec<Sent>, now: Time) -> Result<Self> {
        let mut runs = Vec::new();
        for summary in tx.runs_between(Id::default(), Id::MAX, u32::MAX)? {
            let Some(run) = tx.run(summary.id)? else { continue };
            let mut events = tx.history(run.id, 0, usize::MAX)?;
            runs.push(Played {
                path: path(&events),
                output: events.pop().filter(|_| run.status == RunStatus::Completed).and_then(|event| event.value),
                error_type: run.state.error.as_ref().map(|error| error.r#type),
                error: run.state.error.map(|error| error.message),
                elapsed: run.ended_at.unwrap_or(now) - run.created_at,
                workflow: run.workflow,
                status: run.status,
                trigger: run.state.trigger,
            });
        }
        Ok(Self { runs, sent, dead: tx.dead_deliveries(u32::MAX)? })
    }

    /// The runs that the case itself started, as against those that other runs did.
    pub fn started(&self) -> impl Iterator<Item = &Played> {
        self.runs.iter().filter(|run| !matches!(run.trigger, Trigger::Parent(_) | Trigger::Hook { cause: Some(_), .. }))
    }

    pub fn hooks(&self) -> impl Iterator<Item = &str> {
        self.runs
            .iter()
            .filter_map(|run| if let Trigger::Hook { name, .. } = &run.trigger { Some(&**name) } else { None })
    }
}

fn path(events: &[RecordedEvent]) -> Vec<String> {
    let entered = events.iter().filter(|event| event.r#type != TaskEvent::Skipped.as_str());
    let mut visits: Vec<_> = entered.filter_map(|event| Some((event.visit?, event.step.clone()?))).collect();
    visits.dedup();
    visits.into_iter().map(|(_, step)| step).collect()
}
