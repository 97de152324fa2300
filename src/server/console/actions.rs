//! What the buttons do. Each is one operation, which checks the permissions and records a refusal.

use parking_lot::Mutex;

use super::parts::{hook_path, run_path};
use super::request::{Fields, Viewer};
use crate::base::{Error, Id, Result, words};
use crate::engine::Run;
use crate::model::{Key, Kind, Name, Permission};
use crate::ops::{CancelOptions, Decision, RedriveOptions};
use crate::plan::edit::HookPatch;

words! {
    Done {
        Approved = "approved",
        PartlyApproved = "partly-approved",
        Rejected = "rejected",
        Cancelled = "cancelled",
        Cancelling = "cancelling",
        Redriven = "redriven",
        CleaningUp = "cleaning-up",
        Rerun = "rerun",
        Stopped = "stopped",
        Retried = "retried",
    }
}

impl Done {
    pub fn notice(self) -> &'static str {
        match self {
            Self::Approved => "The step is approved.",
            Self::PartlyApproved => "Your approval is counted. The step needs more.",
            Self::Rejected => "The step is rejected.",
            Self::Cancelled => "The run is cancelled.",
            Self::Cancelling => "The run is cancelled, and ends once it has cleaned up.",
            Self::Redriven => "The run is redriven.",
            Self::CleaningUp => "What failed to clean up is tried again.",
            Self::Rerun => "A new run is started.",
            Self::Stopped => "The hook is stopped.",
            Self::Retried => "The delivery is queued again.",
        }
    }
}

/// What the names of a gate's fields start with in its form.
pub const FIELD: &str = "field:";

type Outcome = Result<(Done, String)>;

/// A transient run is dropped as soon as it completes.
fn after_steering(viewer: &Viewer, id: Id) -> String {
    let is_there = viewer.service.find_run(&id.to_string()).is_ok_and(|run| viewer.may_read(&run.workflow));
    if is_there { run_path(id) } else { super::HOME.into() }
}

fn decide(viewer: &Viewer, fields: &Fields, approved: bool) -> Outcome {
    let step: Name = fields.required("step")?;
    let (reason, visit, typed_fields) = (fields.optional("reason")?, fields.optional("visit")?, fields.under(FIELD));
    let decision = Decision { reason, visit, typed_fields, ..Decision::default() };
    let decided =
        viewer.service.decide(&viewer.caller, fields.text("id"), Some(step.to_string()), approved, decision)?;
    let done = match decided.approvals_needed {
        _ if !approved => Done::Rejected,
        0 => Done::Approved,
        _ => Done::PartlyApproved,
    };
    Ok((done, after_steering(viewer, decided.run.id)))
}

pub fn approve(viewer: &Viewer, fields: &Fields) -> Outcome {
    decide(viewer, fields, true)
}

pub fn reject(viewer: &Viewer, fields: &Fields) -> Outcome {
    decide(viewer, fields, false)
}

pub fn cancel(viewer: &Viewer, fields: &Fields) -> Outcome {
    let options = CancelOptions { force: fields.optional("force")?.unwrap_or(false) };
    let run = viewer.service.cancel_run(&viewer.caller, fields.text("id"), options)?;
    Ok((if run.status.has_ended() { Done::Cancelled } else { Done::Cancelling }, after_steering(viewer, run.id)))
}

pub fn redrive(viewer: &Viewer, fields: &Fields) -> Outcome {
    let options = RedriveOptions {
        latest: fields.optional("latest")?.unwrap_or(false),
        cleanup: fields.optional("cleanup")?.unwrap_or(false),
        ..RedriveOptions::default()
    };
    let done = if options.cleanup { Done::CleaningUp } else { Done::Redriven };
    // A run can fail again at once, so the form says how long the history was at the failure that it is for. The
    // two posts of a double click take turns, or both would find it so.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let Run { id, workflow, state, .. } = viewer.service.find_run(fields.text("id"))?;
    if fields.optional::<u32>("events")?.is_some_and(|events| events != state.events) && viewer.may_read(&workflow) {
        return Err(Error::conflict(format!("the run {id} has been redriven since that page was shown")));
    }
    let run = viewer.service.redrive_run(&viewer.caller, fields.text("id"), options)?.run;
    Ok((done, after_steering(viewer, run.id)))
}

pub fn rerun(viewer: &Viewer, fields: &Fields) -> Outcome {
    let started = viewer.service.rerun(&viewer.caller, fields.text("id"), Some(fields.required("key")?))?;
    Ok((Done::Rerun, after_steering(viewer, started.run_id)))
}

/// Deleting a hook from the config tree only stops it, so for such a hook either permission will do.
fn stops_by_deleting(viewer: &Viewer, name: &str) -> bool {
    let snapshot = viewer.service.snapshot();
    let is_managed = snapshot.state().entries.get(&Key::new(Kind::Hook, name)).is_some_and(|entry| entry.managed);
    is_managed && !viewer.may(&Permission::hook(name, "update")) && viewer.may(&Permission::hook(name, "delete"))
}

pub fn may_stop_hook(viewer: &Viewer, name: &str) -> bool {
    viewer.may(&Permission::hook(name, "update")) || stops_by_deleting(viewer, name)
}

pub fn stop_hook(viewer: &Viewer, fields: &Fields) -> Outcome {
    let name: Name = fields.required("name")?;
    if stops_by_deleting(viewer, &name) {
        viewer.service.delete_hook(&viewer.caller, &name)?;
    } else {
        viewer.service.update_hook(
            &viewer.caller,
            &name,
            HookPatch { enabled: Some(false), ..HookPatch::default() },
        )?;
    }
    Ok((Done::Stopped, hook_path(&name)))
}

/// Not for a hook that is stopped or gone, whose delivery would only die again.
pub fn may_retry(viewer: &Viewer, hook: &str) -> bool {
    let (snapshot, key) = (viewer.service.snapshot(), Key::new(Kind::Hook, hook));
    let hook = snapshot.state().get(&key).and_then(|definition| definition.hook());
    snapshot.state().is_firing(&key)
        && viewer.may(&Permission::hook("deliveries", "retry"))
        && hook.is_some_and(|hook| viewer.may(&Permission::impersonate(&hook.principal)))
}

pub fn retry_delivery(viewer: &Viewer, fields: &Fields) -> Outcome {
    let name: Name = fields.required("name")?;
    viewer.service.retry_delivery(&viewer.caller, &name, fields.text("id"))?;
    Ok((Done::Retried, hook_path(&name)))
}
