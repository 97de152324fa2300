//! Who has done what to a run, and when, for whoever comes too late with a decision, a cancel or a redrive.

use super::Service;
use super::lookup::gone;
use crate::base::{Error, Id, Result};
use crate::engine::{Cause, RecordedEvent, Run};
use crate::model::{RunStatus, TaskEvent};
use crate::store::Tx;

fn when(event: &RecordedEvent) -> String {
    event.at.map(|at| format!(" at {}", at.readable())).unwrap_or_default()
}

fn last_event(tx: &mut Tx, run: &Run) -> Result<RecordedEvent> {
    Ok(tx.history_event(run.id, run.state.events)?.unwrap_or_default())
}

/// History names them only once the run has cleaned up.
fn canceller(tx: &mut Tx, run: &Run) -> Result<Option<String>> {
    Ok(match run.state.root.ending.as_ref().map(|ending| &ending.cause) {
        Some(Cause::Cancelled(cancel)) => Some(cancel.by.clone()),
        _ => last_event(tx, run)?.by.filter(|_| run.status == RunStatus::Cancelled),
    })
}

/// How a run that has ended did so, as the end of a sentence about it.
pub(super) fn last_turn(tx: &mut Tx, run: &Run) -> Result<String> {
    let last = last_event(tx, run)?;
    Ok(match (run.status, &last.by) {
        (RunStatus::Cancelled, Some(by)) => format!("was cancelled by {by}{}", when(&last)),
        (status, _) => format!("has {status}{}", when(&last)),
    })
}

/// Likewise, if it has been redriven.
pub(super) fn last_redrive(tx: &mut Tx, run: Id) -> Result<Option<String>> {
    let is_redrive =
        |it: &RecordedEvent| it.step.is_none() && it.by.is_some() && it.r#type != RunStatus::Cancelled.as_str();
    let last = tx.events_with(run, 0, r#""by":"#)?.into_iter().rfind(is_redrive);
    Ok(last.map(|it| format!("was redriven by {}{}", it.by.as_deref().unwrap_or_default(), when(&it))))
}

/// What has ended the last wait for approval that `is_meant`, if anything has.
pub(super) fn fate_of_gate(
    tx: &mut Tx,
    run: &Run,
    is_meant: impl Fn(&RecordedEvent) -> bool,
) -> Result<Option<String>> {
    let mut askings =
        tx.gate_events(run.id)?.into_iter().filter(|it| it.r#type == TaskEvent::AwaitingApproval.as_str());
    let Some(asking) = askings.rfind(is_meant) else { return Ok(None) };
    let (step, visit) = (asking.step.as_deref().unwrap_or_default(), asking.visit.unwrap_or_default());
    let ends = [TaskEvent::Approved, TaskEvent::Rejected, TaskEvent::Failed, TaskEvent::Cancelled];
    let later = tx.events_with(run.id, asking.id, &format!(r#""visit":{visit}"#))?.into_iter();
    let mut ends = later.filter_map(|it| Some((it.r#type.parse().ok().filter(|kind| ends.contains(kind))?, it)));
    let Some((kind, end)) = ends.find(|(_, it)| it.visit == asking.visit) else { return Ok(None) };
    let decision = tx.history_event(run.id, end.id)?.and_then(|event| event.value);
    let by = decision.and_then(|it| Some(it.node().get("by")?.as_text().into_owned())).unwrap_or_default();
    let what = match (kind, canceller(tx, run)?) {
        (TaskEvent::Approved | TaskEvent::Rejected, _) => format!("{by} {kind} {step}"),
        (TaskEvent::Cancelled, Some(by)) => format!("it was cancelled by {by}"),
        (TaskEvent::Cancelled, None) => format!("{step} was stopped by a failure or a timeout around it"),
        _ => format!("the time to decide on {step} ran out"),
    };
    Ok(Some(what + &when(&end)))
}

/// For a decision on a step, and perhaps on one item and one visit of it.
pub(super) fn too_late(
    tx: &mut Tx,
    id: Id,
    step: &str,
    (item, visit): (Option<&str>, Option<u32>),
    detail: &str,
) -> Error {
    let is_meant = |it: &RecordedEvent| {
        it.step.as_deref() == Some(step)
            && (item.is_none() || it.item.as_deref() == item)
            && (visit.is_none() || it.visit == visit)
    };
    let explained = tx.run(id).and_then(|run| run.ok_or_else(|| gone(id))).and_then(|run| {
        let fate = fate_of_gate(tx, &run, is_meant)?.map(|fate| format!(": {fate}, and the run is {} now", run.status));
        Ok(format!("run {id} is not waiting for approval at the step {step}{detail}{}", fate.unwrap_or_default()))
    });
    explained.map_or_else(|error| error, Error::conflict)
}

impl Service {
    /// The refusal of what was meant for an earlier failure of a run.
    pub fn redriven_meanwhile(&self, run: &Run) -> Error {
        self.store.read(|tx| last_redrive(tx, run.id)).map_or_else(
            |error| error,
            |what| {
                let what = what.unwrap_or_else(|| "has changed".into());
                Error::conflict(format!("run {} {what}, after that page was shown, and is {} now", run.id, run.status))
            },
        )
    }

    /// Refuses a decision that was meant for one asking. After a redrive, the same visit asks again.
    pub fn check_still_asked(&self, run: &Run, asked_in: u32) -> Result<()> {
        let fate = self.store.read(|tx| fate_of_gate(tx, run, |asking| asking.id == asked_in))?;
        fate.map_or(Ok(()), |fate| {
            Err(Error::conflict(format!("the decision comes too late: {fate}, and the run is {} now", run.status)))
        })
    }
}
