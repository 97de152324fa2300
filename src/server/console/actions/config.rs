//! Pausing and resuming workflows, connections and syncing, and checking a connection.

use super::Outcome;
use crate::base::Result;
use crate::model::Name;
use crate::server::console::notice::Notice;
use crate::server::console::pages::workflow_named;
use crate::server::console::parts::{Tone, workflow_path};
use crate::server::console::{Fields, HOME, Viewer};

const CONNECTIONS: &str = "/ui/connections";

fn switch_workflow(viewer: &Viewer, fields: &Fields, paused: bool) -> Result<Outcome> {
    let name = viewer.service.switch_workflow(&viewer.caller, &workflow_named(fields)?, paused)?.name;
    let text =
        format!("Runs of {name} {}.", if paused { "start no further step until it is resumed" } else { "go on" });
    Ok(Outcome::back(fields, &workflow_path(&name), Notice::done(text)))
}

pub fn pause_workflow(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    switch_workflow(viewer, fields, true)
}

pub fn resume_workflow(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    switch_workflow(viewer, fields, false)
}

fn switch_connection(viewer: &Viewer, fields: &Fields, paused: bool) -> Result<Outcome> {
    let name =
        viewer.service.switch_connection(&viewer.caller, fields.required::<Name>("name")?.to_string(), paused)?.name;
    let text = format!("Calls through {name} {}.", if paused { "wait until it is resumed" } else { "go on" });
    Ok(Outcome::back(fields, CONNECTIONS, Notice::done(text)))
}

pub fn pause_connection(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    switch_connection(viewer, fields, true)
}

pub fn resume_connection(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    switch_connection(viewer, fields, false)
}

pub fn check_connection(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let check = viewer.service.check_connection(&viewer.caller, fields.required::<Name>("name")?.to_string())?;
    let (tone, verdict) = if check.ok { (Tone::Good, "passed") } else { (Tone::Bad, "failed") };
    let text = format!("The check of {} has {verdict}: {}", check.name, check.message);
    Ok(Outcome::back(fields, CONNECTIONS, Notice::new(tone, text)))
}

pub fn resume_sync(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    viewer.service.resume_sync(&viewer.caller)?;
    Ok(Outcome::back(fields, HOME, Notice::done("Syncing is resumed.")))
}
