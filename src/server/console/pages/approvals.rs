//! Everything that waits for the viewer's decision.

use maud::html;

use super::gate::Gate;
use super::runs;
use crate::base::Result;
use crate::model::Permission;
use crate::ops::{Gates, Paging, RunQuery};
use crate::server::console::data::Values;
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing};
use crate::server::console::{Fields, Viewer};

pub const APPROVALS: &str = "/ui/approvals";
/// A page ends with the run that brings it to so many gates, or after so many runs have been opened.
const GATES_PER_PAGE: usize = 20;
const MOST_OPENED: usize = 100;
const GATES_PER_RUN: usize = 5;
const MOST_LISTED: u32 = 1000;

pub fn approvals(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    viewer.needs_some(&Permission::read_all_runs())?;
    let (Viewer { service, caller, .. }, listing) = (viewer, Listing::new(APPROVALS, fields, &["all"]));
    let (shows_all, query) = (fields.flag("all")?, RunQuery { needs_approval: true, ..RunQuery::default() });
    let waiting = service.readable_runs(caller, &query, &Paging { limit: Some(MOST_LISTED), ..fields.paging()? })?;
    let (mut panels, mut opened, mut next) = (Vec::new(), 0, waiting.next);
    let (values, back) = (&Values::default(), &listing.here());
    for (position, summary) in waiting.items.iter().enumerate() {
        if panels.len() >= GATES_PER_PAGE || opened >= MOST_OPENED {
            next = Some(waiting.items[position - 1].id.to_string());
            break;
        }
        let is_of_interest = shows_all || caller.actor.holds_some(&Permission::approve(&summary.workflow, "*"));
        // It may have gone on, or gone, since it was listed.
        let Some(run) = is_of_interest.then(|| viewer.readable_run(summary.id)).flatten() else { continue };
        let gates =
            service.pending_gates(caller, &run, if shows_all { Gates::After(0) } else { Gates::Own }, GATES_PER_RUN)?;
        opened += 1;
        for (position, gate) in gates.items.iter().enumerate() {
            let gate = Gate { viewer, fields, run: &run, gate, values, back };
            panels.push(html! {
                section.panel.waiting id=(gate.id()) {
                    header { h2 { (runs::name(summary)) " " span.quiet { "before " (gate.place()) } } (gate.times()) }
                    (gate.body())
                    @if position + 1 == GATES_PER_RUN && gates.next.is_some() {
                        p { a href=(parts::run_path(run.id)) { "This run waits at more gates" } }
                    }
                }
            });
        }
    }
    let tabs =
        [(listing.with(&[("all", "")]), "For you", !shows_all), (listing.with(&[("all", "true")]), "All", shows_all)];
    let body = html! {
        header.heading { h1 { "Approvals" } }
        .filters { (parts::tabs("Whose", tabs)) }
        @if !panels.is_empty() {
            .stack #gates data-rows { @for panel in panels { (panel) } }
        } @else {
            .card { p.empty {
                @if next.is_some() { "Nothing on this page waits for you. There are older ones on the next." }
                @else if waiting.items.is_empty() { "Nothing waits for approval." }
                @else { "Nothing waits for you. " a href=(listing.with(&[("all", "true")])) { "See what waits for others" } }
            } }
        }
        (listing.pager(next.as_deref()))
    };
    Ok(Page::new(Section::Approvals, "Approvals", body))
}
