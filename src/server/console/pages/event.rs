//! One event: what it holds, what it has started, and why not the rest.

use maud::{Markup, html};

use super::events;
use crate::base::{Error, Id, Json, Result};
use crate::model::Permission;
use crate::ops::EventView;
use crate::server::console::data::{self, Values};
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Tone, card, fact};
use crate::server::console::{Fields, Viewer};
use crate::store::{EventMatch, Reason};

const MOST_UNFOLDED: usize = 10;

fn read(viewer: &Viewer, fields: &Fields) -> Result<EventView> {
    viewer.needs_some(&Permission::source("*", "read"))?;
    viewer.service.event(&viewer.caller, fields.text("id"))
}

/// Each with its name in an address.
fn values_of(event: &EventView) -> [(&str, &str, &Json); 3] {
    [("payload", "Payload", &event.payload), ("query", "Query", &event.query), ("headers", "Headers", &event.headers)]
}

pub fn event_data(viewer: &Viewer, fields: &Fields) -> Result<String> {
    let event = read(viewer, fields)?;
    let found = values_of(&event).into_iter().find(|(name, ..)| *name == fields.text("part"));
    found.map(|(.., json)| data::whole(json)).ok_or_else(|| Error::not_found("an event has no such part"))
}

fn run_link(viewer: &Viewer, id: Id) -> Markup {
    html! { @if viewer.readable_run(id).is_some() { (parts::run_link(id)) } @else { span.id { (id) } } }
}

fn match_row(viewer: &Viewer, EventMatch { workflow, run, reason, message }: &EventMatch) -> Markup {
    let tone = match reason {
        Reason::Started => Tone::Good,
        Reason::Type | Reason::Filter => Tone::Idle,
        Reason::Dedupe | Reason::Busy => Tone::Waiting,
        Reason::Error => Tone::Bad,
    };
    let around_run = run.and_then(|id| Some((message.split_once(&id.to_string())?, id)));
    html! {
        li id={ "match-" (workflow) } {
            div {
                span.name { (parts::workflow_link(viewer, workflow)) }
                p { @if let Some(((before, after), id)) = around_run { (before) (run_link(viewer, id)) (after) } @else { (parts::prose(message)) } }
            }
            (parts::badge(tone, reason))
        }
    }
}

pub fn event(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    let (event, values) = (read(viewer, fields)?, Values::default());
    let (path, name) = (parts::event_path(event.id), events::name(&event));
    let mut matches = Vec::from_iter(&event.matches);
    matches.sort_by_key(|it| matches!(it.reason, Reason::Type));
    let none = match event.revision {
        Some(_) => "No workflow or handler was started by events from its source then.",
        None => "It was stored by 0.1.0, which did not record what it started.",
    };
    let runs = |ids: &[Id]| {
        parts::few_then_rest(Vec::from_iter(ids.iter().map(|id| html! { p { (parts::run_link(*id)) } })), MOST_UNFOLDED)
    };
    let body = html! {
        header.heading {
            h1 { (name) }
            .actions {
                @if event.is_redacted { p.quiet.lacking { "It cannot be replayed, since redaction has changed it." } }
                @else { (events::replay_button(viewer, &path, "Replay…", parts::hidden("ids", event.id))) }
            }
        }
        .card { dl.facts {
            (fact("Event", html! { span.id { (event.id) } }))
            (fact("Source", parts::source_link(viewer, &event.source)))
            (fact("Received", parts::moment(event.received_at)))
            (fact("Outcome", events::outcome(&event)))
            @if let Some(revision) = event.revision { (fact("Matched against", parts::revision_link(viewer, revision, &Default::default()))) }
            @if !event.effects.woke.is_empty() { (fact("Woke", runs(&event.effects.woke))) }
            @if !event.effects.cancelled.is_empty() { (fact("Cancelled", runs(&event.effects.cancelled))) }
        } }
        @for error in &event.effects.errors {
            p.callout.bad {
                strong { (error.workflow) } @if let Some(run) = error.run { ", run " (run_link(viewer, run)) } ": " (parts::prose(&error.message))
            }
        }
        (card("What it started, and why not the rest", None, parts::rows(matches.into_iter().map(|it| match_row(viewer, it)), none)))
        @if !event.listeners.is_empty() {
            (card("What it could wake or cancel", None, parts::rows(event.listeners.iter().map(|it| html! {
                li { div { span.name { (parts::workflow_link(viewer, &it.workflow)) } " " span.quiet { (it.place()) } p { (parts::prose(&it.message)) } } }
            }), "")))
        }
        (card("What it holds", None, html! {
            .padded.stack {
                @for (part, label, json) in values_of(&event).into_iter().filter(|it| it.0 == "payload" || it.2.node().count() != Some(0)) {
                    (values.show(label, json, &format!("{path}/{part}"), true))
                }
            }
        }))
    };
    Ok(Page::new(Section::Events, format!("Event {name}"), body))
}
