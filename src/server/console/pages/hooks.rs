//! Hooks, and the deliveries of one.

use maud::{Markup, html};

use crate::base::{ErrorKind, Id, Result};
use crate::engine::hooks::{Delivery, DeliveryStatus};
use crate::model::{Name, Permission, WorkflowName};
use crate::ops::{DeliveryQuery, HookQuery, HookView};
use crate::server::console::actions;
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing, Tone, badge, fact, hook_path, moment};
use crate::server::console::request::{Fields, Viewer, address};

fn state(hook: &HookView) -> Markup {
    match hook {
        HookView { stopped: true, .. } => badge(Tone::Waiting, "stopped"),
        HookView { enabled: false, .. } => badge(Tone::Idle, "disabled"),
        _ if !hook.warnings.is_empty() => badge(Tone::Bad, "cannot deliver"),
        _ => badge(Tone::Good, "enabled"),
    }
}

fn selectors(hook: &HookView) -> Markup {
    html! { .chips { @for selector in &hook.on { code { (selector) } } @if let Some(filter) = &hook.filter { code { "if " (filter) } } } }
}

fn target(viewer: &Viewer, workflow: &WorkflowName) -> Markup {
    let runs = address("/ui/runs", &[("workflow", workflow)]);
    html! { @if viewer.may_read(workflow) { a href=(runs) { (workflow) } } @else { (workflow) } }
}

pub fn hooks(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    viewer.needs(&Permission::hook("*", "read"))?;
    let paging = fields.paging()?;
    let found = viewer.service.hooks(&viewer.caller, &HookQuery::default(), &paging)?;
    let body = html! {
        header.heading { h1 { "Hooks" } }
        .card {
            @if found.items.is_empty() {
                (parts::empty("No hooks yet. A hook starts a workflow when a run, a step or a sync reaches some state."))
            } @else {
                (parts::table(&["Hook", "State", "On", "Starts", "Runs as"], html! {
                    @for hook in &found.items {
                        tr {
                            td.lead {
                                a.name href=(hook_path(&hook.name)) { (hook.name) }
                                @if !hook.managed { " " span.quiet { "unmanaged" } }
                            }
                            td { (state(hook)) }
                            td.whole { (selectors(hook)) }
                            td { (target(viewer, &hook.workflow)) }
                            td.quiet { (hook.principal) }
                        }
                    }
                }))
            }
        }
        (Listing { path: "/ui/hooks", filters: &[] }.pager(paging.cursor.is_none(), found.next.as_deref()))
    };
    Ok(Page::new(Section::Hooks, "Hooks", body))
}

pub fn hook(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    let name: Name = fields.required("name")?;
    let (reading, path) = (Permission::hook(&name, "read"), hook_path(&name));
    let reads_deliveries = viewer.may(&Permission::hook("deliveries", "read"));
    if !reads_deliveries {
        viewer.needs(&reading)?;
    }
    let (hook, is_deleted) = match viewer.may(&reading).then(|| viewer.service.hook(&viewer.caller, &name)).transpose()
    {
        // The deliveries of a deleted hook are still kept.
        Err(error) if error.kind == ErrorKind::NotFound && reads_deliveries => (None, true),
        found => (found?, false),
    };
    let body = html! {
        header.heading {
            h1 { (name) }
            @if is_deleted { (badge(Tone::Idle, "deleted")) }
            @if let Some(hook) = &hook {
                (state(hook))
                @if hook.enabled && actions::may_stop_hook(viewer, &name) {
                    .actions {
                        (parts::guarded(viewer, &format!("{path}/stop"), &path, parts::Question::new("Stop hook",
                            "It matches nothing until it is enabled again, and its pending deliveries become dead. \
                            Runs that it has started go on.")))
                    }
                }
            }
        }
        @if let Some(hook) = &hook { (definition(viewer, hook)) }
        @if reads_deliveries { (deliveries(viewer, &name, fields)?) }
    };
    Ok(Page::new(Section::Hooks, format!("Hook {name}"), body).live(true))
}

fn definition(viewer: &Viewer, hook: &HookView) -> Markup {
    html! {
        @for warning in &hook.warnings { p.callout.bad { (warning) } }
        @if hook.stopped || !(hook.enabled || hook.managed) {
            p.callout.waiting {
                "This hook matches nothing until someone runs " code { "hookwright hook update " (hook.name) " --enable" }
            }
        }
        .card { dl.facts {
            (fact("On", selectors(hook)))
            (fact("Starts", target(viewer, &hook.workflow)))
            (fact("Runs as", html! { (hook.principal) }))
            (fact("Attempts", html! { "Up to " (hook.max_attempts) }))
            (fact("Declared", html! { @if hook.managed { "In the config tree" } @else { "By a command" } }))
        } }
    }
}

fn deliveries(viewer: &Viewer, name: &str, fields: &Fields) -> Result<Markup> {
    let (query, paging) = (DeliveryQuery { name: name.into(), status: fields.optional("status")? }, fields.paging()?);
    let found = viewer.service.deliveries(&viewer.caller, &query, &paging)?;
    let listing = Listing { path: &hook_path(name), filters: &[("status", fields.text("status"))] };
    Ok(html! {
        .filters { h2 { "Deliveries" } (listing.tabs(DeliveryStatus::WORDS.iter().map(|word| (*word, *word)))) }
        .card {
            @if !found.items.is_empty() {
                (parts::table(&["Delivery", "Status", "Outcome", "Cause", "Attempts", "Made", ""], html! {
                    @for delivery in &found.items { (delivery_row(viewer, delivery)) }
                }))
            } @else if let Some(status) = query.status {
                p.empty { "No delivery is " (status) "." }
            } @else {
                (parts::empty("No deliveries yet. Each event that matches makes one."))
            }
        }
        (listing.pager(paging.cursor.is_none(), found.next.as_deref()))
    })
}

pub fn delivery_badge(status: DeliveryStatus) -> Markup {
    let tone = match status {
        DeliveryStatus::Pending => Tone::Busy,
        DeliveryStatus::Delivered => Tone::Good,
        DeliveryStatus::Dead => Tone::Bad,
    };
    badge(tone, status)
}

fn delivery_row(viewer: &Viewer, delivery: &Delivery) -> Markup {
    let cause = delivery.event_key.split(':').next().and_then(|run| run.parse::<Id>().ok());
    html! {
        tr id={ "delivery-" (delivery.id) } {
            td.lead.id { (delivery.id) }
            td { (delivery_badge(delivery.status)) }
            td.whole {
                @if let Some(run) = delivery.run_id { "Started " (parts::run_link(run)) }
                @else { (delivery.error.as_deref().unwrap_or_default()) }
                @if let Some(at) = delivery.next_attempt_at { p.quiet { "Next attempt " (moment(at)) } }
            }
            td data-label="Cause" { @if let Some(run) = cause { (parts::run_link(run)) } @else { "a sync" } }
            td.quiet.minor { (delivery.attempts) }
            td.quiet { (moment(delivery.created_at)) }
            td.end { (retry_button(viewer, delivery)) }
        }
    }
}

pub fn retry_button(viewer: &Viewer, delivery: &Delivery) -> Markup {
    let path = hook_path(&delivery.hook);
    html! {
        @if delivery.status == DeliveryStatus::Dead && actions::may_retry(viewer, &delivery.hook) {
            (parts::form(viewer, &format!("{path}/deliveries/{}/retry", delivery.id), &path, html! {
                button.small { "Retry" }
            }))
        }
    }
}
