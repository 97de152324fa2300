//! Starting one run, and steering it.

use parking_lot::Mutex;

use super::Outcome;
use crate::base::{Error, Id, Json, Result, count};
use crate::model::{Name, Params, RunStatus};
use crate::ops::{CancelOptions, Decision, RedriveOptions, SkipOptions};
use crate::server::console::notice::Notice;
use crate::server::console::pages::workflow_named;
use crate::server::console::parts::{FIELD, Tone, run_path, workflow_path};
use crate::server::console::{Fields, HOME, Viewer};
use crate::store::RunSummary;

/// Back, or else to the run's page if the viewer may see that.
fn after_steering(viewer: &Viewer, fields: &Fields, run: &RunSummary, notice: Notice) -> Outcome {
    let page = if viewer.may_read(&run.workflow) { run_path(run.id) } else { HOME.into() };
    let is_elsewhere = fields.destination("back").is_some_and(|back| back != page);
    Outcome::back(fields, &page, notice.about_run(Some(run.id).filter(|_| is_elsewhere)))
}

fn decide(viewer: &Viewer, fields: &Fields, approved: bool) -> Result<Outcome> {
    let step: Name = fields.required("step")?;
    if let Some((asked_in, run)) = fields.optional("asked_in")?.zip(viewer.run(fields.text("id")).ok()) {
        viewer.service.check_still_asked(&run, asked_in)?;
    }
    let (reason, visit, typed_fields) = (fields.optional("reason")?, fields.optional("visit")?, fields.under(FIELD));
    let decision =
        Decision { reason, visit, typed_fields, sets_fields: fields.flag("sets_fields")?, ..Decision::default() };
    let decided =
        viewer.service.decide(&viewer.caller, fields.text("id"), Some(step.to_string()), approved, decision)?;
    let text = match decided.approvals_needed {
        _ if !approved => format!("The step {step} is rejected."),
        0 => format!("The step {step} is approved."),
        more => format!("Your approval is counted. The step {step} needs {}.", count(more as usize, "more approval")),
    };
    Ok(after_steering(viewer, fields, &decided.run, Notice::done(text)))
}

pub fn approve(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    decide(viewer, fields, true)
}

pub fn reject(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    decide(viewer, fields, false)
}

pub fn cancel(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let run =
        viewer.service.cancel_run(&viewer.caller, fields.text("id"), CancelOptions { force: fields.flag("force")? })?;
    let rest = if run.status.has_ended() { "" } else { ", and ends once it has cleaned up" };
    Ok(after_steering(viewer, fields, &run, Notice::done(format!("The run is cancelled{rest}."))))
}

/// A run can fail again at once, so the form says how long the history was at the failure that it is for. Two that
/// come together take turns, or both would find it so.
fn for_the_failure_shown<T>(viewer: &Viewer, fields: &Fields, act: impl FnOnce() -> Result<T>) -> Result<T> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    match fields.optional::<u32>("events")?.zip(viewer.run(fields.text("id")).ok()) {
        Some((events, run)) if events != run.state.events => Err(viewer.service.redriven_meanwhile(&run)),
        _ => act(),
    }
}

fn unless_failed_again(run: &RunSummary, done: &str) -> Notice {
    match run.status {
        RunStatus::Failed => Notice::new(Tone::Bad, format!("{done}, and has failed again at once.")),
        _ => Notice::done(format!("{done}.")),
    }
}

pub(super) fn redrive_options(fields: &Fields) -> Result<RedriveOptions> {
    let (latest, cleanup, new_keys) = (fields.flag("latest")?, fields.flag("cleanup")?, fields.flag("new_keys")?);
    Ok(RedriveOptions { latest, cleanup, new_keys, from: fields.optional("from")? })
}

pub fn redrive(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let options = redrive_options(fields)?;
    let redrive = || viewer.service.redrive_run(&viewer.caller, fields.text("id"), options.clone());
    let run = for_the_failure_shown(viewer, fields, redrive)?.run;
    let notice = match options.cleanup {
        true => Notice::done("What failed to clean up is tried again."),
        false => unless_failed_again(&run, "The run is redriven"),
    };
    Ok(after_steering(viewer, fields, &run, notice))
}

pub fn skip(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let options = SkipOptions { reason: fields.required("reason")?, result: fields.json("result", &viewer.service)? };
    let run =
        for_the_failure_shown(viewer, fields, || viewer.service.skip_step(&viewer.caller, fields.text("id"), options))?;
    Ok(after_steering(viewer, fields, &run, unless_failed_again(&run, "The step is skipped. The run has gone on")))
}

/// To the new run's page. A transient one may have gone already, which that page explains.
fn after_starting(viewer: &Viewer, id: Id, otherwise: String) -> Result<Outcome> {
    let is_closed = viewer.service.find_run(id)?.is_some_and(|run| !viewer.may_read(&run.workflow));
    let to = if is_closed { otherwise } else { run_path(id) };
    Ok(Outcome::Go { to, notice: Notice::done(format!("Run {id} is started.")) })
}

pub fn rerun(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let started = viewer.service.rerun(&viewer.caller, fields.text("id"), fields.once_key())?;
    after_starting(viewer, started.run_id, HOME.into())
}

pub fn start(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let (Viewer { service, caller, .. }, workflow) = (viewer, workflow_named(fields)?);
    let (declared, typed) = (service.workflow(caller, &workflow)?.params, fields.under(FIELD));
    let input = Params { all: &declared, noun: "parameter" }.input(
        fields.json("input", service)?.unwrap_or_else(|| Json::object([])),
        typed.iter().map(|(name, text)| (&**name, &**text)),
        service.settings.limits.max_depth,
    );
    let started = service.start_run(caller, workflow.clone(), input.map_err(Error::invalid)?, fields.once_key())?;
    after_starting(viewer, started.run_id, workflow_path(&workflow))
}
