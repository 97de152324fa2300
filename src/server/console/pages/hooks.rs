//! Hooks, and how each really stands.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::deliveries;
use crate::base::{ErrorKind, Result};
use crate::model::{Key, Kind, Name, Permission};
use crate::ops::{HookQuery, HookState, HookView};
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing, Question, Tone, badge, fact, hook_path};
use crate::server::console::{Fields, Viewer};

/// By hook, for someone who may read deliveries.
pub(super) fn dead_counts(viewer: &Viewer) -> Result<BTreeMap<String, u64>> {
    let counts = viewer.may_read_deliveries().then(|| viewer.service.count_dead_deliveries(&viewer.caller));
    Ok(counts.transpose()?.unwrap_or_default())
}

pub(super) fn state(hook: &HookView, dead: &BTreeMap<String, u64>) -> Markup {
    let dead = dead.get(&hook.name);
    let (tone, word) = match hook.state() {
        HookState::Enabled if !hook.warnings.is_empty() => (Tone::Bad, "not working"),
        state @ HookState::Enabled => (if dead.is_some() { Tone::Idle } else { Tone::Good }, state.as_str()),
        state @ HookState::Stopped => (Tone::Waiting, state.as_str()),
        state @ HookState::Disabled => (Tone::Idle, state.as_str()),
    };
    html! {
        span.chips {
            (badge(tone, word))
            @if let Some(dead) = dead { a.badge.bad href={ (hook_path(&hook.name)) "?status=dead" } { (dead) " dead" } }
        }
    }
}

/// Without the hook's name, which stands beside them.
pub(super) fn faults(hook: &HookView) -> impl Iterator<Item = Markup> {
    hook.warnings.iter().map(|warning| parts::prose(warning.split_once(": ").map_or(warning, |(_, fault)| fault)))
}

fn selectors(hook: &HookView) -> Markup {
    html! { .chips { @for selector in &hook.on { code { (selector) } } @if let Some(filter) = &hook.filter { code { "if " (filter) } } } }
}

pub fn hooks(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    viewer.needs(&Permission::hook("*", "read"))?;
    let (query, dead) = (HookQuery { enabled_only: fields.flag("enabled_only")? }, dead_counts(viewer)?);
    let found = viewer.service.hooks(&viewer.caller, &query, &fields.paging()?)?;
    let listing = Listing::new("/ui/hooks", fields, &["enabled_only"]);
    let body = html! {
        header.heading { h1 { "Hooks" } }
        .card {
            @if found.items.is_empty() {
                (parts::empty(listing.none("No hooks yet. A hook starts a workflow when a run, a step or a sync reaches some state.")))
            } @else {
                (parts::table(&["Hook", "State", "On", "Starts", "Runs as"], html! {
                    @for hook in &found.items {
                        tr id={ "hook-" (hook.name) } {
                            td.lead {
                                a.name href=(hook_path(&hook.name)) { (hook.name) }
                                @if !hook.managed { " " span.quiet { "by a command" } }
                            }
                            td { (state(hook, &dead)) }
                            td.whole { (selectors(hook)) @for fault in faults(hook) { p.tinted.bad.detail { (fault) } } }
                            td data-label="Starts" { (parts::workflow_link(viewer, &hook.workflow)) }
                            td.quiet data-label="Runs as" { (hook.principal) }
                        }
                    }
                }))
            }
        }
        (listing.pager(found.next.as_deref()))
    };
    Ok(Page::new(Section::Hooks, "Hooks", body))
}

pub fn hook(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    let name: Name = fields.required("name")?;
    let (reading, reads_deliveries) = (Permission::hook(&name, "read"), viewer.may_read_deliveries());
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
            @if let Some(hook) = &hook { (state(hook, &dead_counts(viewer)?)) .actions { (switch(viewer, hook)) } }
        }
        @if let Some(hook) = &hook { (definition(viewer, hook)) }
        @match parts::lacking(viewer, "Seeing its deliveries", [Permission::hook("deliveries", "read")]) {
            Some(lacking) => (lacking),
            None => (deliveries::of_hook(viewer, &name, fields)?),
        }
    };
    Ok(Page::new(Section::Hooks, format!("Hook {name}"), body))
}

/// Deleting a hook from the config tree only stops it, so for such a hook either permission will do.
pub fn stops_by_deleting(viewer: &Viewer, name: &str) -> bool {
    let snapshot = viewer.service.snapshot();
    let is_managed = snapshot.state().entries.get(&Key::new(Kind::Hook, name)).is_some_and(|entry| entry.is_managed());
    is_managed && !viewer.may(&Permission::hook(name, "update")) && viewer.may(&Permission::hook(name, "delete"))
}

fn switch(viewer: &Viewer, hook: &HookView) -> Markup {
    const STOP: Question = Question::new(
        "Stop hook",
        "It matches nothing until it is enabled again, and its pending deliveries become dead. Runs that it has started go on.",
    );
    const ENABLE: Question = Question {
        id: "enable",
        is_dangerous: false,
        ..Question::new("Enable hook", "It matches from now on. Its dead deliveries stay dead until they are retried.")
    };
    let (path, update) = (hook_path(&hook.name), Permission::hook(&hook.name, "update"));
    let (lacking, verb, question) = match hook.state() {
        HookState::Enabled => (
            parts::lacking(viewer, "Stopping it", [update]).filter(|_| !stops_by_deleting(viewer, &hook.name)),
            "stop",
            STOP,
        ),
        HookState::Stopped => (
            parts::lacking(viewer, "Enabling it", [update, Permission::impersonate(&hook.principal)]),
            "enable",
            ENABLE,
        ),
        HookState::Disabled => return html! {},
    };
    lacking.unwrap_or_else(|| parts::guarded(viewer, &format!("{path}/{verb}"), &path, question))
}

fn definition(viewer: &Viewer, hook: &HookView) -> Markup {
    html! {
        @for fault in faults(hook) { p.callout.bad { (fault) } }
        @match hook.state() {
            HookState::Stopped => p.callout.waiting {
                "It matches nothing until it is enabled, here or with " code { "hookwright hook update " (hook.name) " --enable" }
            },
            HookState::Disabled => p.callout.idle { "It matches nothing while its file has " code { "enabled: false" } "." },
            HookState::Enabled => {},
        }
        .card { dl.facts {
            (fact("On", selectors(hook)))
            (fact("Starts", parts::workflow_link(viewer, &hook.workflow)))
            (fact("Runs as", html! { (hook.principal) }))
            (fact("Attempts", html! { "Up to " (hook.max_attempts) }))
            (fact("Declared", html! { @if hook.managed { "In the config tree" } @else { "By a command" } }))
        } }
    }
}
