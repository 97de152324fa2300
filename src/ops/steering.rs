//! Cancelling a run, and having one that has ended try again.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lookup::gone;
use super::positions::unclean_children;
use super::too_late::{last_redrive, last_turn};
use super::{Caller, Service, Started};
use crate::base::{Error, Id, Result};
use crate::engine::{
    Cancel, Caption, FrameId, GIVEN_UP, Input, Origin, Redrive, Redriving, Run, Trigger, looks_redacted,
};
use crate::model::{Key, Name, Permission, RunStatus, WorkflowName};
use crate::plan::edit::existing;
use crate::runtime::{NewRun, Work};
use crate::store::{RunSummary, Tx};

/// How many of its reruns a run remembers.
const MOST_RERUNS: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CancelOptions {
    /// End it at once, and cut short or leave out its undos and its `finally`. This needs `register` too.
    pub force: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RedriveOptions {
    /// Move to the current definition.
    pub latest: bool,
    /// Try again only the undos and the `finally` bodies that have failed.
    pub cleanup: bool,
    /// Change the idempotency keys, for a backend that replays a saved failure.
    pub new_keys: bool,
    /// Go on from this earlier one of the workflow's own steps, with the payload that it had.
    pub from: Option<Name>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Redriven {
    #[serde(flatten)]
    pub run: RunSummary,
    /// Set if it can only fail again, with what to do instead.
    pub warning: Option<String>,
}

/// The parent that a redrive would have take this run up again, or that is about to.
pub(super) fn parent_to_resume(tx: &mut Tx, run: &Run) -> Result<Option<Run>> {
    let parent = run.parent_frame().map(|parent| tx.instance(parent)).transpose()?.flatten();
    Ok(parent.filter(|parent| parent.will_resume(run.id)).map(|parent| parent.run))
}

/// A failed child that its parent will take up again must not be redriven beside it.
fn check_is_its_own(work: &mut Work, run: &Run) -> Result<()> {
    let (id, Some(parent)) = (run.id, parent_to_resume(&mut work.tx, run)?) else { return Ok(()) };
    Err(Error::conflict(match parent.status.has_ended() {
        true => format!("run {id} failed its parent; redrive {}, which takes it up again", parent.id),
        false => format!("run {id} is about to be taken up again by its parent {}", parent.id),
    }))
}

/// Whoever has it do more acts as its principal.
pub fn needs_to_restart(workflow: &WorkflowName, principal: Option<&str>) -> Vec<Permission> {
    [Permission::workflow(workflow, "run")].into_iter().chain(principal.map(Permission::impersonate)).collect()
}

pub(super) fn check_principal(work: &Work, run: &Run) -> Result<()> {
    let check = |subject: &String| work.snapshot.state().check_runs_as(subject, &run.workflow);
    run.principal.iter().try_for_each(check).map_err(Error::conflict)
}

impl Service {
    /// Runs `steer` on the run as it stands in the transaction, and returns it as it stands after.
    pub(super) fn steer(
        &self,
        caller: &Caller,
        id: Id,
        steer: impl Fn(&mut Work, Run) -> Result<()> + Send + 'static,
    ) -> Result<RunSummary> {
        self.steer_for(caller, id, steer).map(|(run, ())| run)
    }

    /// The same, with what `steer` returns. Whoever may steer a run need not be allowed to read its title.
    pub(super) fn steer_for<T: Send + 'static>(
        &self,
        caller: &Caller,
        id: Id,
        steer: impl Fn(&mut Work, Run) -> Result<T> + Send + 'static,
    ) -> Result<(RunSummary, T)> {
        let steered = self.writer.write(move |work| {
            let run = work.current(FrameId::root(id))?.ok_or_else(|| gone(id))?.run;
            // A transient run that completes is dropped at once.
            let dropped = RunSummary { status: RunStatus::Completed, ended_at: Some(work.now), ..(&run).into() };
            let outcome = steer(work, run)?;
            let run = work.tx.run(id)?.as_ref().map_or(dropped, RunSummary::from);
            Ok((run, outcome))
        });
        let (mut run, outcome) = steered.wait()?;
        match caller.actor.holds(&Permission::workflow(&run.workflow, "read")) {
            true => run.caption.redact(&self.snapshot().secrets.redactor),
            false => run.caption = Caption::default(),
        }
        Ok((run, outcome))
    }

    /// Such a run is taken up again by redriving its parent.
    pub fn has_failed_its_parent(&self, run: &Run) -> Result<bool> {
        Ok(self.store.read(|tx| parent_to_resume(tx, run))?.is_some_and(|parent| parent.status.has_ended()))
    }

    pub fn cancel_run(&self, caller: &Caller, id: &str, CancelOptions { force }: CancelOptions) -> Result<RunSummary> {
        let Run { id, workflow, .. } = self.run_for(caller, id, "cancel", "run")?;
        let verbs = ["run"].into_iter().chain(force.then_some("register"));
        let needs = verbs.map(|verb| Permission::workflow(&workflow, verb));
        self.require_in_person(caller, needs, format_args!("cancel run {id}{}", if force { " by force" } else { "" }))?;
        let cancel = Cancel { by: caller.actor.to_string(), is_forced: force, ..Cancel::default() };
        self.steer(caller, id, move |work, run| {
            if run.status.has_ended() {
                return Err(Error::conflict(format!(
                    "run {id} has already ended: it {}",
                    last_turn(&mut work.tx, &run)?
                )));
            }
            if let Some(outcome) = run.outcome().filter(|_| !force) {
                return Err(Error::conflict(format!(
                    "run {id} is {outcome} already, and ends once it has cleaned up; --force cuts that short"
                )));
            }
            work.feed(FrameId::root(id), Input::Cancel(cancel.clone().into()))
        })
    }

    pub fn redrive_run(&self, caller: &Caller, id: &str, options: RedriveOptions) -> Result<Redriven> {
        let run @ Run { id, .. } = self.run_for(caller, id, "redrive", "run")?;
        let needs = needs_to_restart(&run.workflow, run.principal.as_deref());
        self.require_in_person(caller, needs, format_args!("redrive run {id}"))?;
        let redrive = if options.cleanup { Redrive::Cleanup } else { Redrive::Steps };
        if options.cleanup && options.from.is_some() {
            return Err(Error::invalid("cleaning up goes on from no step; give either cleanup or from"));
        }
        let is_futile = !options.cleanup && !options.latest && options.from.is_none() && self.is_at_fail_step(&run);
        let warning = is_futile.then(|| {
            format!("it had ended in a fail step, and so fails again; `hookwright runs redrive {id} --from STEP` goes further back")
        });
        let from = options.from.as_ref().map(Name::to_string);
        let asked = Redriving { by: caller.actor.to_string(), from, new_keys: options.new_keys, skips: None };
        let run = self.steer(caller, id, move |work, run| {
            if redrive == Redrive::Steps && run.status != RunStatus::Failed {
                let hint =
                    if run.state.has_failed_cleanup { ", but --cleanup tries again what has failed" } else { "" };
                let (status, by) = (run.status, last_redrive(&mut work.tx, id)?.map(|it| format!(", and {it}")));
                let by = by.unwrap_or_default();
                return Err(Error::conflict(format!(
                    "run {id} is {status}{by}; only a failed run can be redriven{hint}"
                )));
            }
            if redrive == Redrive::Cleanup
                && !run.state.has_failed_cleanup
                && let Some(child) = unclean_children(&mut work.tx, &run)?.first()
            {
                return Err(Error::conflict(format!(
                    "it is the child run {child} that has failed to clean up; name that"
                )));
            }
            check_principal(work, &run)?;
            if redrive == Redrive::Steps && !run.is_resumable() {
                return Err(Error::conflict(format!("run {id} cannot be redriven: {GIVEN_UP}")));
            }
            // A run that has only its `finally` left completes by either kind.
            if redrive == Redrive::Steps || run.state.root.has_completed() {
                check_is_its_own(work, &run)?;
            }
            work.redrive(run, redrive, options.latest, asked.clone())
        })?;
        Ok(Redriven { run, warning })
    }

    /// Starts a run of the current definition, with the input and the event of one that has ended. `key` is as
    /// for [`Self::start_run`].
    pub fn rerun(&self, caller: &Caller, id: &str, key: Option<String>) -> Result<Started> {
        let run @ Run { id, .. } = self.run_for(caller, id, "rerun", "run")?;
        let needs = needs_to_restart(&run.workflow, run.principal.as_deref());
        self.require_in_person(caller, needs, format_args!("rerun run {id}"))?;
        if let Some(parent) = run.parent() {
            return Err(Error::conflict(format!("run {id} is a child; rerun its parent {parent}")));
        }
        if !run.status.has_ended() {
            return Err(Error::conflict(format!("run {id} is {}; wait for its end, or cancel it", run.status)));
        }
        let input = self.store.read(|tx| tx.recorded_input(id))?.ok_or_else(|| gone(id))?;
        if looks_redacted(&input) && !run.has_redacted_input() {
            let hint = "start one with `hookwright runs start`";
            return Err(Error::conflict(format!("the input of run {id} is on record only redacted; {hint}")));
        }
        let by = caller.actor.to_string();
        let started = self.writer.write_value(input.size(), move |work| {
            check_principal(work, &run)?;
            let event = Some(run.first_trigger()).filter(|first| matches!(first, Trigger::Event { .. }));
            let (first_trigger, beginning) = (event.cloned().map(Box::new), Some(run.beginning()));
            let origin = Origin { first_trigger, beginning, traceparent: None, ..run.state.origin.clone() };
            let new = NewRun {
                definition: existing(work.snapshot.state(), &Key::runnable(&run.workflow))?.definition.clone(),
                workflow: run.workflow.clone(),
                input: input.clone(),
                principal: run.principal.clone(),
                trigger: Trigger::Manual { by: by.clone(), rerun_of: Some(id) },
                origin,
            };
            let (rerun, is_repeat) = work.start_once(new, key.as_deref())?;
            if let Some(mut run) = work.tx.run(id)?.filter(|_| !is_repeat) {
                run.state.reruns.push(rerun);
                run.state.reruns.drain(..run.state.reruns.len().saturating_sub(MOST_RERUNS));
                work.tx.save_state(&run)?;
            }
            Ok((rerun, is_repeat))
        });
        started.wait().map(|(run_id, duplicate)| Started { run_id, duplicate })
    }
}
