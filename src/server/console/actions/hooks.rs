//! Stopping and enabling a hook, and retrying a delivery.

use super::Outcome;
use crate::base::Result;
use crate::engine::hooks::{Delivery, DeliveryStatus};
use crate::model::Name;
use crate::plan::edit::HookPatch;
use crate::server::console::notice::Notice;
use crate::server::console::pages::stops_by_deleting;
use crate::server::console::parts::{Tone, hook_path};
use crate::server::console::{Fields, Viewer};

fn switch(viewer: &Viewer, name: &str, enabled: bool) -> Result<bool> {
    let patch = HookPatch { enabled: Some(enabled), ..HookPatch::default() };
    Ok(viewer.service.update_hook(&viewer.caller, name, patch)?.enabled)
}

pub fn stop(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let name: Name = fields.required("name")?;
    if stops_by_deleting(viewer, &name) {
        viewer.service.delete_hook(&viewer.caller, &name)?;
    } else {
        switch(viewer, &name, false)?;
    }
    Ok(Outcome::back(fields, &hook_path(&name), Notice::done("The hook is stopped.")))
}

pub fn enable(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let name: Name = fields.required("name")?;
    let notice = match switch(viewer, &name, true)? {
        true => Notice::done("The hook is enabled."),
        false => Notice::new(Tone::Waiting, "The stop is lifted, but the hook's file disables it."),
    };
    Ok(Outcome::back(fields, &hook_path(&name), notice))
}

pub fn retry(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let name: Name = fields.required("name")?;
    let retried = viewer.service.retry_delivery(&viewer.caller, &name, fields.text("id"))?;
    let Delivery { status, error, run_id, .. } = viewer.service.await_delivery(retried)?;
    let why = error.filter(|_| viewer.may_read_deliveries()).map(|why| format!(": {why}")).unwrap_or_default();
    let notice = match status {
        DeliveryStatus::Delivered => Notice::done("The delivery has started its run.").about_run(run_id),
        DeliveryStatus::Dead => Notice::new(Tone::Bad, format!("The delivery was tried, and is dead again{why}.")),
        DeliveryStatus::Pending => Notice::new(Tone::Waiting, format!("The delivery is queued again{why}.")),
    };
    Ok(Outcome::back(fields, &hook_path(&name), notice))
}
