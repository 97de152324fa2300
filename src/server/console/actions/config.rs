//! Pausing and resuming workflows, connections and trees, checking a connection, and syncing a tree.

use super::Outcome;
use crate::base::Result;
use crate::model::{Name, TreeName};
use crate::ops::SyncState;
use crate::server::console::notice::Notice;
use crate::server::console::pages::workflow_named;
use crate::server::console::parts::{Tone, tree_path, workflow_path};
use crate::server::console::{Fields, Viewer};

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

pub fn sync_now(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let tree: TreeName = fields.required("name")?;
    let status = viewer.service.sync_now(&viewer.caller, Some(&tree), true)?;
    let notice = match status.of_tree(&tree).map(|status| status.state) {
        Some(SyncState::Synced) => Notice::done("It is synced."),
        Some(state) => Notice::new(Tone::Bad, format!("Nothing was applied: it is {state}.")),
        None => Notice::new(Tone::Bad, "It has been removed meanwhile."),
    };
    Ok(Outcome::back(fields, &tree_path(&tree), notice))
}

pub fn pause_sync(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let tree: TreeName = fields.required("name")?;
    viewer.service.pause_sync(&viewer.caller, Some(&tree))?;
    Ok(Outcome::back(fields, &tree_path(&tree), Notice::done("Syncing is paused.")))
}

pub fn resume_sync(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let tree: TreeName = fields.required("name")?;
    viewer.service.resume_sync(&viewer.caller, Some(&tree))?;
    Ok(Outcome::back(fields, &tree_path(&tree), Notice::done("Syncing is resumed.")))
}
