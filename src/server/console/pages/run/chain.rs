//! The runs that led to a run, and those that it led to.

use indexmap::IndexSet;
use maud::{Markup, html};

use crate::base::Id;
use crate::engine::{Run, Trigger};
use crate::ops::RunDetail;
use crate::server::console::pages::hooks;
use crate::server::console::parts::{self, run_path};
use crate::server::console::request::Viewer;

/// In each direction, and of each kind. Every one costs a read.
const MOST_SHOWN: usize = 20;

fn readable(viewer: &Viewer, id: Id) -> Option<Run> {
    viewer.service.find_run(&id.to_string()).ok().filter(|run| viewer.may_read(&run.workflow))
}

fn cause(trigger: &Trigger) -> Option<Id> {
    match trigger {
        Trigger::Parent(parent) => Some(*parent),
        Trigger::Hook { cause, .. } => *cause,
        Trigger::Event { .. } | Trigger::Manual { .. } => None,
    }
}

pub fn has_live_hook_run(viewer: &Viewer, detail: &RunDetail) -> bool {
    let started = detail.deliveries.iter().take(MOST_SHOWN).filter_map(|delivery| delivery.run_id);
    started.filter_map(|id| readable(viewer, id)).any(|run| !run.status.has_ended())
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

pub fn render(viewer: &Viewer, detail: &RunDetail) -> Markup {
    let look_up = |id| (id, readable(viewer, id));
    let ancestors = std::iter::successors(cause(&detail.trigger).map(look_up), |(_, run)| {
        cause(&run.as_ref()?.state.trigger).map(look_up)
    });
    let ancestors: Vec<_> = ancestors.take(MOST_SHOWN).collect();
    let children: IndexSet<Id> = detail.events.iter().filter_map(|event| event.child).collect();
    if ancestors.is_empty() && children.is_empty() && detail.deliveries.is_empty() {
        return html! {};
    }
    let left_out = children.len().saturating_sub(MOST_SHOWN) + detail.deliveries.len().saturating_sub(MOST_SHOWN);
    let links = html! {
        ol.rows.chain {
            @for (id, run) in ancestors.iter().rev() { li { (link(viewer, *id, run.as_ref())) } }
            li aria-current="true" {
                div { span.name { (detail.summary.workflow) } p.quiet { "this run, " (origin(viewer, &detail.trigger)) } }
                (parts::run_badge(detail.summary.status))
            }
            @for child in children.into_iter().take(MOST_SHOWN) {
                li.caused { (link(viewer, child, readable(viewer, child).as_ref())) }
            }
            @for delivery in detail.deliveries.iter().take(MOST_SHOWN) {
                li.caused id={ "delivery-" (delivery.id) } {
                    @if let Some(id) = delivery.run_id {
                        (link(viewer, id, readable(viewer, id).as_ref()))
                    } @else {
                        div {
                            span.name { "Hook " (parts::hook_link(viewer, &delivery.hook)) }
                            p.quiet { (delivery.error.as_deref().unwrap_or_default()) }
                        }
                        (hooks::delivery_badge(delivery.status))
                    }
                }
            }
            @if left_out > 0 { li.caused.quiet { "and " (left_out) " more" } }
        }
    };
    parts::card("Chain", None, links)
}
