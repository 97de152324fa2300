//! When a case cancels its run, and which run that is.

use super::case::{Cancel, Case};
use super::forms::Script;
use super::names::Place;
use super::record::is_started_by_case;
use crate::base::{Id, Result, Time};
use crate::engine::Run;
use crate::model::WorkflowName;
use crate::store::Tx;

/// The cancels that are still to come.
pub struct Cancels<'a>(Vec<Pending<'a>>);

pub struct Pending<'a> {
    /// In the case's list.
    pub position: usize,
    pub cancel: &'a Cancel,
    /// `None` until its step is reached.
    due: Option<Time>,
}

impl<'a> Cancels<'a> {
    pub fn of(case: &'a Case, start: Time) -> Self {
        let pending = |(position, cancel): (usize, &'a Cancel)| {
            let due = cancel.at.is_none().then(|| start + cancel.after.unwrap_or_default());
            Pending { position, cancel, due }
        };
        Self(case.cancel.iter().flat_map(Script::entries).enumerate().map(pending).collect())
    }

    pub fn await_a_step(&self) -> bool {
        self.0.iter().any(|it| it.due.is_none())
    }

    pub fn reached(&mut self, place: &Place, now: Time) {
        for Pending { cancel, due, .. } in &mut self.0 {
            if cancel.at.as_ref().is_some_and(|key| place.is_called(key)) {
                due.get_or_insert(now + cancel.after.unwrap_or_default());
            }
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.0.iter().filter_map(|it| it.due).min()
    }

    pub fn take_due(&mut self, now: Time) -> Option<Pending<'a>> {
        let index = self.0.iter().position(|it| it.due.is_some_and(|due| due <= now))?;
        Some(self.0.remove(index))
    }

    /// For the end of a case: the position of one that has not come, and why.
    pub fn missed(&self) -> Option<(usize, &'static str)> {
        let Pending { position, due, .. } = self.0.first()?;
        Some((*position, if due.is_none() { "no run waited at that step" } else { "the clock stopped first" }))
    }
}

/// The run that `expect` is about, or else why `runs cancel` would not take it.
pub fn target(tx: &mut Tx, workflow: Option<&WorkflowName>, force: bool) -> Result<std::result::Result<Id, String>> {
    let is_meant = |run: &Run| workflow.map_or(is_started_by_case(&run.state.trigger), |name| run.workflow == *name);
    let mut runs = Vec::new();
    for summary in tx.runs_between(Id::default(), Id::MAX, u32::MAX)? {
        runs.extend(tx.run(summary.id)?.filter(is_meant));
    }
    let Some(run) = runs.first() else { return Ok(Err("there is no run yet".into())) };
    Ok(if runs.iter().any(|other| other.workflow != run.workflow) {
        Err("the case starts several workflows; say which is meant with workflow".into())
    } else if run.status.has_ended() {
        Err(format!("the run is {} by then", run.status))
    } else if let Some(outcome) = run.outcome().filter(|_| !force) {
        Err(format!("the run is {outcome} by then, and only force cuts its cleaning up short"))
    } else {
        Ok(run.id)
    })
}
