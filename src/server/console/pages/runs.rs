//! The list of runs.

use maud::{Markup, html};

use crate::base::Result;
use crate::model::{Permission, RunStatus, WorkflowName};
use crate::ops::RunQuery;
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing};
use crate::server::console::request::{Fields, Viewer};
use crate::store::RunSummary;

/// A filter beside the statuses: the runs that wait for a person, in any of their bodies.
const AT_A_GATE: &str = "approval";
const LONGEST_TITLE: usize = 60;

pub fn runs(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    let (workflow, paging) = (fields.optional::<WorkflowName>("workflow")?, fields.paging()?);
    match &workflow {
        Some(workflow) => viewer.needs(&Permission::workflow(workflow, "read"))?,
        None if viewer.may_read_some_runs() => {}
        None => viewer.needs(&Permission::read_all_runs())?,
    }
    let (status, chosen) = (fields.text("status"), workflow.as_deref().unwrap_or_default());
    let needs_approval = status == AT_A_GATE;
    let wanted = if needs_approval { None } else { fields.optional("status")? };
    let query = RunQuery { status: wanted, workflow: workflow.clone(), needs_approval, ..RunQuery::default() };
    let found = viewer.service.readable_runs(&viewer.caller, &query, &paging)?;
    let listing = Listing { path: "/ui/runs", filters: &[("workflow", chosen), ("status", status)] };
    let statuses = RunStatus::WORDS.iter().map(|word| (*word, *word)).chain([(AT_A_GATE, "needs approval")]);
    let is_first = paging.cursor.is_none();
    let body = html! {
        header.heading { h1 { "Runs" } }
        .filters { (listing.tabs(statuses)) (workflow_filter(viewer, workflow.as_ref(), status)) }
        .card {
            @if !found.items.is_empty() {
                (parts::table(&["Workflow", "Status", "Run", "Started", "Took", "Runs as"], html! {
                    @for run in &found.items { (row(run)) }
                }))
            } @else if found.next.is_some() {
                (parts::empty("None among the runs searched so far. The next page searches older ones."))
            } @else if status.is_empty() && chosen.is_empty() && is_first {
                p.empty { "No runs yet. " code { "hookwright send" } " or an event from a source starts one." }
            } @else {
                (parts::empty("No run matches these filters."))
            }
        }
        (listing.pager(is_first, found.next.as_deref()))
    };
    Ok(Page::new(Section::Runs, "Runs", body).live(true))
}

fn workflow_filter(viewer: &Viewer, chosen: Option<&WorkflowName>, status: &str) -> Markup {
    let snapshot = viewer.service.snapshot();
    let declared = snapshot.state().runnables().map(|(name, _)| name).filter(|name| viewer.may_read(name));
    // The runs of a deleted workflow are still kept.
    let names: std::collections::BTreeSet<_> = declared.chain(chosen.cloned()).collect();
    html! {
        form method="get" action="/ui/runs" {
            select name="workflow" aria-label="Workflow" {
                option value="" { "All workflows" }
                @for name in &names { option selected[Some(name) == chosen] { (name) } }
            }
            @if !status.is_empty() { input type="hidden" name="status" value=(status); }
            button { "Filter" }
        }
    }
}

fn row(run: &RunSummary) -> Markup {
    html! {
        tr id={ "run-" (run.id) } {
            td.lead { a.name href=(parts::run_path(run.id)) { (run.workflow) }
                @if let Some(title) = &run.caption.title { " " span.quiet { (parts::excerpt(title, LONGEST_TITLE)) } }
            }
            td { (parts::run_badge(run.status)) }
            td.id.quiet { (run.id) }
            td.quiet { (parts::moment(run.created_at)) }
            td.quiet.minor { @if let Some(end) = run.ended_at { ((end - run.created_at).rounded()) } }
            td.quiet.minor { (run.principal.as_deref().unwrap_or_default()) }
        }
    }
}
