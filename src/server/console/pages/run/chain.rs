//! The runs that led to a run, and those that it led to.

use indexmap::IndexSet;
use maud::{Markup, html};

use crate::base::{Id, Result};
use crate::engine::{Run, Trigger};
use crate::ops::RunDetail;
use crate::server::console::Viewer;
use crate::server::console::pages::deliveries;
use crate::server::console::parts::{self, run_path};

/// In each direction, and of each kind. Every one costs a read.
const MOST_SHOWN: usize = 20;

fn cause(trigger: &Trigger) -> Option<Id> {
    match trigger {
        Trigger::Parent(parent) => Some(*parent),
        Trigger::Hook { cause, .. } => *cause,
        Trigger::Event { .. } | Trigger::Manual { .. } => None,
    }
}

fn origin(viewer: &Viewer, trigger: &Trigger) -> Markup {
    html! {
        @match trigger {
            Trigger::Parent(_) => "as a child run",
            Trigger::Hook { name, .. } => { "through hook " (parts::hook_link(viewer, name)) }
            Trigger::Event { source, .. } => { "on an event from " (source) }
            Trigger::Manual { by, .. } => { "started by " (by) }
        }
    }
}

fn link(viewer: &Viewer, id: Id, run: Option<&Run>) -> Markup {
    html! {
        @if let Some(run) = run {
            div { a.name href=(run_path(id)) { (run.workflow) } p.quiet { (origin(viewer, &run.state.trigger)) } }
            (parts::run_badge(run.status))
        } @else {
            div { span.id { (id) } p.quiet { "no longer kept, or not yours to read" } }
        }
    }
}

pub fn render(viewer: &Viewer, detail: &RunDetail) -> Result<Markup> {
    let look_up = |id| (id, viewer.readable_run(id));
    let ancestors = std::iter::successors(cause(&detail.trigger).map(look_up), |(_, run)| {
        cause(&run.as_ref()?.state.trigger).map(look_up)
    });
    let ancestors: Vec<_> = ancestors.take(MOST_SHOWN).collect();
    let mut children: IndexSet<Id> = detail.events.iter().filter_map(|event| event.child).collect();
    if !viewer.may_read_deliveries() {
        let started = viewer.service.runs_caused_by(detail.summary.id)?;
        children.extend(viewer.service.summaries(&viewer.caller, &started)?.iter().map(|run| run.id));
    }
    if ancestors.is_empty() && children.is_empty() && detail.deliveries.is_empty() {
        return Ok(html! {});
    }
    let has_more = children.len().max(detail.deliveries.len()) > MOST_SHOWN;
    let links = html! {
        ol.rows.chain {
            @for (id, run) in ancestors.iter().rev() { li { (link(viewer, *id, run.as_ref())) } }
            li aria-current="true" {
                div { span.name { (detail.summary.workflow) } p.quiet { "this run, " (origin(viewer, &detail.trigger)) } }
                (parts::run_badge(detail.summary.status))
            }
            @for child in children.into_iter().take(MOST_SHOWN) {
                li.caused { (link(viewer, child, viewer.readable_run(child).as_ref())) }
            }
            @for delivery in detail.deliveries.iter().take(MOST_SHOWN) {
                li.caused id={ "delivery-" (delivery.id) } {
                    @if let Some(id) = delivery.run_id {
                        (link(viewer, id, viewer.readable_run(id).as_ref()))
                    } @else {
                        div {
                            span.name { "Hook " (parts::hook_link(viewer, &delivery.hook)) }
                            p.quiet { (delivery.error.as_deref().unwrap_or_default()) }
                        }
                        (deliveries::badge(delivery.status))
                    }
                }
            }
        }
        @if has_more { p.empty { "And more, which the timeline and the hooks’ pages link to." } }
    };
    Ok(parts::card("Chain", None, links))
}
