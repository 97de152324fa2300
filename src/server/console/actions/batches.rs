//! Doing one thing to each run of a selection.

use maud::html;

use super::{Outcome, runs};
use crate::base::{Error, Id, Result, Time, count};
use crate::model::RunStatus;
use crate::ops::{Batch, CancelOptions, RedriveOptions};
use crate::server::console::layout::{Page, Section};
use crate::server::console::notice::Notice;
use crate::server::console::pages::LARGEST_SELECTION;
use crate::server::console::parts::{self, Tone};
use crate::server::console::{Fields, Viewer};

pub fn run(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let (batch, ids): (Batch, Vec<Id>) = (fields.required("action")?, fields.words("runs")?);
    if ids.len() > LARGEST_SELECTION {
        return Err(Error::invalid(format!("a selection has at most {LARGEST_SELECTION} runs")));
    }
    let (Viewer { service, caller, .. }, force) = (viewer, fields.flag("force")?);
    let redrive = RedriveOptions { cleanup: batch == Batch::CleanUp, ..runs::redrive_options(fields)? };
    let (ended_by, mut failed_again) = (fields.optional::<Time>("ended_by")?, 0);
    let mut act = |id: Id| match batch {
        Batch::Cancel => service.cancel_run(caller, &id.to_string(), CancelOptions { force }).map(drop),
        Batch::Rerun => service.rerun(caller, &id.to_string(), Some(Batch::rerun_key(id)))?.in_a_batch(),
        Batch::Redrive | Batch::CleanUp => {
            // One that has ended later than all that were shown is no longer at the failure that was.
            if let Some(run) = viewer.readable_run(id).filter(|run| ended_by.is_some() && run.ended_at > ended_by) {
                return Err(service.redriven_meanwhile(&run));
            }
            let run = service.redrive_run(caller, &id.to_string(), redrive.clone())?.run;
            failed_again += usize::from(batch == Batch::Redrive && run.status == RunStatus::Failed);
            Ok(())
        }
    };
    let (mut failed, mut has_given_up) = (Vec::new(), false);
    for id in ids.iter().copied() {
        if let Err(error) = if has_given_up { Err(Error::unavailable("it was not tried")) } else { act(id) } {
            has_given_up = Batch::is_ended_by(&error);
            failed.push((id, error.message));
        }
    }
    let mut summary = format!("{} {} of {}.", batch.verbs()[1], ids.len() - failed.len(), count(ids.len(), "run"));
    if failed_again > 0 {
        summary += &format!(" {failed_again} failed again at once. A run’s page can redrive it from an earlier step.");
    }
    if failed.is_empty() {
        let tone = if failed_again > 0 { Tone::Bad } else { Tone::Good };
        return Ok(Outcome::back(fields, "/ui/runs", Notice::new(tone, summary)));
    }
    let rows = failed.iter().map(|(id, why)| html! { li { div { (parts::run_link(*id)) p { (parts::prose(why)) } } } });
    let body = html! {
        (Notice::new(Tone::Bad, summary).render())
        header.heading {
            h1 { "Not done for " (count(failed.len(), "run")) }
            .actions { a.button href=(fields.destination("back").unwrap_or("/ui/runs")) { "Back to the runs" } }
        }
        .card { (parts::rows(rows, "")) }
    };
    Ok(Outcome::Show(Page::new(Section::Runs, "Not done for all", body).still()))
}
