//! The list of runs.

use maud::{Markup, html};

use super::search::{search, unfit_filter};
use crate::base::{Id, Result};
use crate::model::RunStatus;
use crate::ops::{Batch, RunQuery};
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing, checkbox, choice_field, text_field};
use crate::server::console::{Fields, Viewer};
use crate::store::RunSummary;

pub(super) const FILTERS: [&str; 9] =
    ["status", "workflow", "label", "search", "since", "until", "needs_approval", "failed_cleanup", "top_level"];
const LONGEST_TITLE: usize = 120;
const LONGEST_ERROR: usize = 140;

/// One that the viewer may make.
pub(super) fn run_query(viewer: &Viewer, fields: &Fields) -> Result<RunQuery> {
    let query = RunQuery {
        status: fields.optional("status")?,
        workflow: fields.optional("workflow")?,
        label: fields.all("label")?,
        search: fields.optional("search")?,
        since: fields.optional("since")?,
        until: fields.optional("until")?,
        needs_approval: fields.flag("needs_approval")?,
        failed_cleanup: fields.flag("failed_cleanup")?,
        top_level: fields.flag("top_level")?,
    };
    viewer.needs_some(&query.permission()).map(|()| query)
}

pub fn runs(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    let (Viewer { service, caller, .. }, listing) = (viewer, Listing::new("/ui/runs", fields, &FILTERS));
    let found = run_query(viewer, fields).and_then(|query| {
        let recall = |ids: &[Id]| {
            let runs = service.summaries(caller, ids)?.into_iter();
            Ok(runs.filter(|run| query.status.is_none_or(|status| status == run.status)).collect())
        };
        search(&listing, fields, |run: &RunSummary| run.id, |paging| service.runs(caller, &query, paging), recall)
    });
    let filters = html! {
        header.heading { h1 { "Runs" } }
        (filter_form(viewer, fields, &listing)?)
    };
    let found = match found {
        Ok(found) => found,
        Err(error) => return unfit_filter(error, Section::Runs, "Runs", filters),
    };
    // Someone who comes back from the question finds the same ones ticked.
    let ticked = viewer.may_some("workflow:*:*:run").then_some(fields.all("run")?);
    let body = html! {
        (filters)
        .filters { (parts::tabs("Status", listing.status_tabs(RunStatus::WORDS))) }
        .card #runs {
            @if !found.items.is_empty() {
                @if ticked.is_some() { (selection_form(&listing, fields.text("cursor"))) }
                (table(&found.items, ticked.as_deref()))
            } @else if found.is_in_vain() && (listing.is_filtered() || !listing.is_first()) {
                (parts::empty("No run matches these filters."))
            } @else if found.is_in_vain() {
                p.empty { "No runs yet. An event starts one, or the form on a " a href="/ui/workflows" { "workflow’s page" } "." }
            }
            (found.progress())
        }
        (listing.pager(found.next.as_deref()))
    };
    Ok(found.lead(Page::new(Section::Runs, "Runs", body)))
}

fn filter_form(viewer: &Viewer, fields: &Fields, listing: &Listing) -> Result<Markup> {
    let (chosen, labels) = (fields.text("workflow"), fields.all::<String>("label")?);
    let mut workflows = viewer.service.known_workflows(&viewer.caller)?;
    workflows.extend(chosen.parse());
    Ok(html! {
        form.card.finder #finder method="get" action="/ui/runs" role="search" {
            (text_field("Text", "search", fields.text("search"), "Id, title, error or input"))
            (choice_field("Workflow", "workflow", chosen, Some("All workflows"), &workflows))
            @for label in labels.iter().map(String::as_str).chain([""]) { (text_field("Label", "label", label, "name=value")) }
            (text_field("Since", "since", fields.text("since"), "2h, or a day"))
            (text_field("Until", "until", fields.text("until"), "2030-01-31"))
            .options {
                (checkbox("Needs approval", "needs_approval", fields.text("needs_approval") == "true"))
                (checkbox("Not cleaned up", "failed_cleanup", fields.text("failed_cleanup") == "true"))
                (checkbox("No child runs", "top_level", fields.text("top_level") == "true"))
                (listing.as_fields(|name| name == "status"))
                .actions { @if listing.is_filtered() { a.button href="/ui/runs" { "Clear" } } button.primary { "Search" } }
            }
        }
    })
}

/// Its buttons only lead to the question.
fn selection_form(listing: &Listing, cursor: &str) -> Markup {
    html! {
        form.toolbar #selection method="get" action="/ui/runs/selection" {
            input.with-script #select-all type="checkbox" aria-label="Select every run on this page";
            select name="scope" aria-label="Act on" {
                option value="" { "The selected runs" }
                option value="all" { @if listing.is_filtered() { "All that match the filters" } @else { "All runs" } }
            }
            (listing.as_fields(|_| true))
            @if !cursor.is_empty() { (parts::hidden("cursor", cursor)) }
            @for batch in [Batch::Redrive, Batch::Rerun, Batch::Cancel] {
                button.small name="action" value=(batch) { (batch.verbs()[0]) "…" }
            }
        }
    }
}

/// Without `ticked`, it has no boxes.
fn table(runs: &[RunSummary], ticked: Option<&[Id]>) -> Markup {
    parts::table(&["Run", "Status", "Id", "Started", "Took"], html! { @for run in runs { (row(run, ticked)) } })
}

/// Its title, or else its workflow, as a link.
pub(super) fn name(run: &RunSummary) -> Markup {
    html! {
        @if let Some(title) = &run.caption.title {
            a.name href=(parts::run_path(run.id)) { (parts::excerpt(title, LONGEST_TITLE)) } " " span.quiet { (run.workflow) }
        } @else {
            a.name href=(parts::run_path(run.id)) { (run.workflow) }
        }
    }
}

fn row(run: &RunSummary, ticked: Option<&[Id]>) -> Markup {
    html! {
        tr id={ "run-" (run.id) } {
            td.lead { .selectable {
                @if let Some(ticked) = ticked {
                    input type="checkbox" form="selection" name="run" value=(run.id) checked[ticked.contains(&run.id)]
                        aria-label={ "Select run " (run.id) };
                }
                div {
                    (name(run)) " " (parts::labels(&run.caption))
                    @if let Some(error) = &run.error { p.quiet.detail { (parts::excerpt(error, LONGEST_ERROR)) } }
                }
            } }
            td { (parts::run_badge(run.status)) @if run.has_failed_cleanup { " " (parts::badge(parts::Tone::Bad, "not cleaned")) } }
            td.id.quiet { (run.id) }
            td.quiet { (parts::moment(run.created_at)) }
            td.quiet.minor.number { @if let Some(end) = run.ended_at { ((end - run.created_at).rounded()) } }
        }
    }
}
