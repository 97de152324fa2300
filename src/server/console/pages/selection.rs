//! The question before something is done to many runs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use maud::{Markup, html};

use super::runs::{FILTERS, run_query};
use crate::base::{Result, count};
use crate::model::RunStatus;
use crate::ops::{Batch, Paging, RunQuery, needs_to_restart};
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing, checkbox, hidden};
use crate::server::console::{Fields, Viewer, address};
use crate::store::RunSummary;

pub const LARGEST_SELECTION: usize = 10_000;
const LONGEST_SEARCH: Duration = Duration::from_secs(20);
const MOST_GROUPS: usize = 20;

/// Newest first. The flag says whether that is all.
fn all_matching(viewer: &Viewer, query: &RunQuery, batch: Batch) -> Result<(Vec<RunSummary>, bool)> {
    let (mut runs, began) = (Vec::new(), Instant::now());
    for status in batch.statuses(query.status) {
        let mut query = RunQuery { status: Some(status), ..query.clone() };
        query.top_level |= batch.implies_top_level();
        query.failed_cleanup |= batch.implies_failed_cleanup();
        let mut paging = Paging::first(u32::MAX);
        loop {
            let page = viewer.service.runs(&viewer.caller, &query, &paging)?;
            runs.extend(page.items);
            if runs.len() > LARGEST_SELECTION || (page.next.is_some() && began.elapsed() > LONGEST_SEARCH) {
                runs.truncate(LARGEST_SELECTION);
                return Ok((runs, false));
            }
            paging.cursor = page.next;
            if paging.cursor.is_none() {
                break;
            }
        }
    }
    Ok((runs, true))
}

/// As the end of a sentence about some runs.
fn why_left_out(viewer: &Viewer, run: &RunSummary, batch: Batch) -> Option<String> {
    let fits = match batch {
        Batch::Cancel => !run.status.has_ended(),
        Batch::Redrive => run.status == RunStatus::Failed,
        Batch::Rerun | Batch::CleanUp => run.status.has_ended(),
    };
    // Cancelling takes no grant to act as its principal.
    let principal = run.principal.as_deref().filter(|_| batch != Batch::Cancel);
    match needs_to_restart(&run.workflow, principal).into_iter().find(|it| !viewer.may(it)) {
        _ if !fits => Some(format!("with the status {}", run.status)),
        _ if batch.implies_top_level() && run.parent.is_some() => Some("that only a parent can start".into()),
        Some(missing) => Some(format!("for which you lack {missing}")),
        None => match batch {
            Batch::Redrive if !viewer.readable_run(run.id)?.can_go_on() => Some("whose steps have been undone".into()),
            Batch::CleanUp if !run.has_failed_cleanup => Some("with nothing that failed to clean up".into()),
            Batch::Rerun if !viewer.readable_run(run.id)?.state.reruns.is_empty() => {
                Some("with a rerun already".into())
            }
            _ => None,
        },
    }
}

fn options(viewer: &Viewer, batch: Batch, to_clean_up: &str) -> Markup {
    html! {
        @match batch {
            Batch::Cancel => {
                p { "Each starts no further step, and cannot be redriven. Its undo and finally steps still run." }
                @if viewer.may_some("workflow:*:*:register") { (checkbox("By force, which leaves out those too", "force", false)) }
            }
            Batch::Redrive | Batch::CleanUp => {
                @if batch == Batch::Redrive {
                    p { "Each goes on from the step at which it failed. " a href=(to_clean_up) { "Only try cleaning up again" } }
                } @else {
                    p { "Only the undos and the finally steps that have failed are tried again." }
                }
                (checkbox("On the current definition", "latest", false))
                (checkbox("With new idempotency keys", "new_keys", false))
            }
            Batch::Rerun => p { "Each starts a new run with the same input, on the current definition, and makes its calls again." },
        }
    }
}

pub fn selection(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    let (batch, query): (Batch, _) = (fields.required("action")?, run_query(viewer, fields)?);
    let (found, is_whole) = match fields.text("scope") {
        "all" => all_matching(viewer, &query, batch)?,
        _ => (viewer.service.summaries(&viewer.caller, &fields.all("run")?)?, true),
    };
    let (mut left_out, mut groups) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
    let is_taken =
        |run: &RunSummary| why_left_out(viewer, run, batch).map(|why| *left_out.entry(why).or_default() += 1).is_none();
    let taken = Vec::from_iter(found.into_iter().filter(is_taken));
    let (before, runs) = (taken.len(), batch.choose(taken));
    left_out.extend((runs.len() < before).then(|| ("whose parent takes care of it".into(), before - runs.len())));
    runs.iter().for_each(|run| *groups.entry((&run.workflow, run.status)).or_default() += 1);
    let groups = groups
        .iter()
        .map(|((workflow, status), number)| html! { p { strong { (number) } " " (status) " of " (workflow) } });
    let listing = Listing::new("/ui/runs", fields, &FILTERS);
    let back = listing.with(&Vec::from_iter(fields.pairs().filter(|(name, _)| ["cursor", "run"].contains(name))));
    let same = fields.pairs().filter(|(name, _)| *name != "action");
    let to_clean_up = address("/ui/runs/selection", &Vec::from_iter(same.chain([("action", Batch::CleanUp.as_str())])));
    let deed = format!("{} {}", batch.verbs()[0], count(runs.len(), "run"));
    let title =
        if runs.is_empty() { format!("No run to {}", batch.verbs()[0].to_lowercase()) } else { format!("{deed}?") };
    let body = html! {
        .card.door.broad {
            h1 { (title) }
            @if runs.is_empty() && left_out.is_empty() {
                p { @if fields.text("scope") == "all" { "None that it could be done to matches the filters." } @else { "None is selected. Tick some, or choose to act on all." } }
            } @else {
                div { (parts::few_then_rest(groups.collect(), MOST_GROUPS)) }
            }
            @for (why, number) in &left_out { p.callout.waiting { "Left out: " (count(*number, "run")) " " (why) "." } }
            @if !is_whole { p.callout.waiting { "These are only the newest. Narrow the filters, or do this again for the rest." } }
            @if runs.is_empty() {
                a.button href=(back) { "Go back" }
            } @else {
                (parts::form(viewer, "/ui/runs/selection", &listing.here(), html! {
                    (hidden("action", batch))
                    @if let Some(last) = runs.iter().filter_map(|run| run.ended_at).max() { (hidden("ended_by", last)) }
                    (hidden("runs", Vec::from_iter(runs.iter().map(|run| run.id.to_string())).join(" ")))
                    .stack.wide { (options(viewer, batch, &to_clean_up)) }
                    .actions { a.button href=(back) { "Go back" } button.primary.danger[batch == Batch::Cancel] { (deed) } }
                }))
            }
        }
    };
    Ok(Page::new(Section::Runs, title, body).still())
}
