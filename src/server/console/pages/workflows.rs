//! The list of workflows.

use maud::{Markup, html};

use crate::base::{Result, Time};
use crate::model::{Kind, Permission, RunStatus, State};
use crate::ops::{Paging, WorkflowQuery, WorkflowView};
use crate::runtime::now;
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing, Tone, moment};
use crate::server::console::{Fields, Viewer, address};
use crate::store::Outcome;

const PAGE_LENGTH: u32 = 50;
const RECENT: u32 = 10;

pub(super) fn next_tick(state: &State, source: &str) -> Option<Time> {
    let source = state.named(Kind::Source, source)?.source()?;
    source
        .schedule
        .as_ref()?
        .next_after(&source.timezone.clone().unwrap_or_default(), now().timestamp())
        .map(Time::from)
}

pub(super) fn count_failed(outcomes: &[Outcome]) -> usize {
    outcomes.iter().filter(|it| it.status == RunStatus::Failed).count()
}

pub fn workflows(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    viewer.needs_some(&Permission::read_all_runs())?;
    let (query, listing) =
        (WorkflowQuery { search: fields.optional("search")? }, Listing::new("/ui/workflows", fields, &["search"]));
    let found =
        viewer.service.workflows(&viewer.caller, &query, &Paging { limit: Some(PAGE_LENGTH), ..fields.paging()? })?;
    let body = html! {
        header.heading {
            h1 { "Workflows" }
            form.actions method="get" action="/ui/workflows" role="search" {
                input name="search" value=(fields.text("search")) aria-label="Search by name" placeholder="Name" autocomplete="off";
                button { "Search" }
            }
        }
        .card {
            @if !found.items.is_empty() {
                (parts::table(&["Workflow", "State", "Source", "Live runs", "Recent runs"], html! {
                    @for workflow in &found.items { (row(viewer, workflow)?) }
                }))
            } @else if listing.is_filtered() {
                (parts::empty("No workflow has that in its name."))
            } @else {
                (parts::empty(listing.none("No workflows yet. They are declared in the config tree, under workflows.")))
            }
        }
        (listing.pager(found.next.as_deref()))
    };
    Ok(Page::new(Section::Workflows, "Workflows", body))
}

pub(super) fn state(is_paused: bool) -> Markup {
    if is_paused { parts::badge(Tone::Waiting, "paused") } else { parts::badge(Tone::Idle, "active") }
}

fn row(
    viewer: &Viewer,
    WorkflowView { name, description, source, paused, live_runs, .. }: &WorkflowView,
) -> Result<Markup> {
    let outcomes = viewer.service.outcomes(&viewer.caller, name, RECENT)?;
    let verdict = format!("{} of the last {} failed", count_failed(&outcomes), outcomes.len());
    Ok(html! {
        tr id={ "workflow-" (name) } {
            td.lead {
                a.name href=(parts::workflow_path(name)) { (name) }
                @if let Some(line) = description.as_deref().and_then(|text| text.lines().next()) { p.quiet.detail { (parts::excerpt(line, 140)) } }
            }
            td { (state(*paused)) }
            td {
                @if let Some(source) = source {
                    (parts::source_link(viewer, source))
                    @if let Some(tick) = next_tick(viewer.service.snapshot().state(), source) { p.quiet.detail { "Next " (moment(tick)) } }
                }
            }
            td { .chips {
                @for (status, number) in live_runs.iter().flatten().filter(|(_, number)| **number > 0) {
                    a.number href=(address("/ui/runs", &[("workflow", name), ("status", status.as_str())])) { (number) " " (status) }
                }
            } }
            td {
                @if !outcomes.is_empty() {
                    span.strip role="img" aria-label=(verdict) title=(verdict) {
                        @for outcome in outcomes.iter().rev() { i class=(Tone::of(outcome.status).class()) {} }
                    }
                }
            }
        }
    })
}
