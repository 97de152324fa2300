//! Taking the step at which a run has failed as done.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::steering::{check_principal, needs_to_restart, parent_to_resume};
use super::voting::check_reason;
use super::{Caller, Service};
use crate::base::{Error, Json, Result, even_null};
use crate::engine::{Cause, Gates, Instance, Redrive, Redriving, Run, Skip};
use crate::model::{Key, Nested, Permission, RunStatus, Step, Workflow, WorkflowName};
use crate::store::{RunSummary, Stage, Tx};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SkipOptions {
    /// Why, for the record.
    pub reason: String,
    /// What later steps get as its result. Default: as for an empty answer. This needs `register` too.
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub result: Option<Json>,
}

/// The frame that has failed at this step. Of several items that have, it is the first.
fn failed_at(tx: &mut Tx, at: Instance, workflow: &Workflow, step: &str) -> Result<Option<Instance>> {
    if at.step(workflow).is_some_and(|current| *current.name == *step) && !at.frame().has_completed() {
        return Ok(Some(at));
    }
    for id in tx.frames_in(at.frame_id(), Stage::Kept)? {
        let Some(body) = tx.instance(id)? else { continue };
        let cause = body.frame().ending.as_ref().map(|ending| &ending.cause);
        let is_current = body.inner.as_ref().is_some_and(|it| it.definition.as_ref() == Some(&at.run.definition));
        if is_current && matches!(cause, Some(Cause::Failed(failure)) if failure.step.as_deref() == Some(step)) {
            return failed_at(tx, body, workflow, step);
        }
    }
    Ok(None)
}

/// In its bodies, and in the children that it or they run.
fn has_gate_inside(tx: &mut Tx, step: &Step, revision: u64, seen: &mut BTreeSet<WorkflowName>) -> Result<bool> {
    let child = step.child().filter(|child| seen.insert((*child).clone()));
    let child = child.map(|child| tx.version_at(&Key::runnable(child), revision)).transpose()?.flatten();
    let of_child = child.iter().filter_map(|it| it.entry.definition.workflow()).flat_map(|it| it.nested());
    has_gate_among(tx, &Vec::from_iter(step.nested().chain(of_child)), revision, seen)
}

fn has_gate_among(tx: &mut Tx, bodies: &[Nested], revision: u64, seen: &mut BTreeSet<WorkflowName>) -> Result<bool> {
    for step in bodies.iter().flat_map(|body| body.steps) {
        if step.gate.is_some() || has_gate_inside(tx, step, revision, seen)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The run whose redrive takes this one up again, which is itself unless it has failed its parent.
fn outermost(tx: &mut Tx, mut run: Run) -> Result<Run> {
    while let Some(parent) = parent_to_resume(tx, &run)? {
        run = parent;
    }
    Ok(run)
}

impl Service {
    /// Returns the run that is redriven for it.
    pub fn skip_step(
        &self,
        caller: &Caller,
        id: &str,
        SkipOptions { reason, result }: SkipOptions,
    ) -> Result<RunSummary> {
        let run @ Run { id, status, .. } = self.run_for(caller, id, "skip a step of", "run")?;
        let top = self.store.read(|tx| outermost(tx, run.clone()))?;
        let needs = [&run, &top].map(|it| needs_to_restart(&it.workflow, it.principal.as_deref())).concat();
        self.require_in_person(caller, BTreeSet::from_iter(needs), format_args!("skip a step of run {id}"))?;
        check_reason(Some(&reason))?;
        if reason.trim().is_empty() {
            return Err(Error::invalid("a skip needs a reason, for whoever reads the run later"));
        }
        if status != RunStatus::Failed {
            return Err(Error::conflict(format!("run {id} is {status}; only the step of a failed run can be skipped")));
        }
        run.check_redrive(Redrive::Steps).map_err(Error::conflict)?;
        let definition = self.definition_of(&run)?;
        let found = definition.workflow().and_then(|it| Some((it, it.step(run.state.failed_step.as_ref()?)?)));
        let (workflow, step) = found.ok_or_else(|| Error::conflict(format!("run {id} has not failed in a step")))?;
        let (at, gates) = self.store.read(|tx| {
            let inside_step = has_gate_inside(tx, step, run.revision, &mut BTreeSet::new())?;
            let anywhere = has_gate_among(tx, &Vec::from_iter(workflow.nested()), run.revision, &mut BTreeSet::new())?;
            Ok((failed_at(tx, run.clone().into(), workflow, &step.name)?, Gates { inside_step, anywhere }))
        })?;
        let at =
            at.ok_or_else(|| Error::conflict(format!("{} cleans up, and is not skipped; redrive the run", step.name)))?;
        if result.is_some() || !step.is_plain_call() || at.is_at_fork(step) {
            let what = if result.is_some() { "with a result" } else { "which is more than a plain call" };
            let needed = Permission::workflow(&run.workflow, "register");
            self.require(caller, [needed], format_args!("skip the step {} of run {id}, {what}", step.name))?;
        }
        at.check_skip(step, result.is_some(), gates).map_err(Error::conflict)?;
        let (by, of_child) =
            (caller.actor.to_string(), if top.id == id { String::new() } else { format!(" of run {id}") });
        let asked =
            Redriving { by: by.clone(), skips: Some(format!("{}{of_child}", step.name)), ..Redriving::default() };
        let skip = Skip { by, reason, result };
        self.steer(caller, top.id, move |work, now| {
            let is_as_seen = work.tx.run(id)?.is_some_and(|it| it.state.events == run.state.events);
            if !is_as_seen || now.state.events != top.state.events {
                return Err(Error::conflict(format!("run {id} has been redriven meanwhile")));
            }
            check_principal(work, &now)?;
            work.leave_skip(&at, skip.clone())?;
            work.redrive(now, Redrive::Steps, false, asked.clone())
        })
    }
}
