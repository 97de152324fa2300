//! The lists of what has come in and of what was turned away, and the form that sends an event.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::search::{search, unfit_filter};
use crate::base::{Id, Result, unmasked};
use crate::model::{Kind, Name, Permission, SourceType};
use crate::ops::{EventQuery, EventView, RefusedQuery, Upshot};
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing, Tone, choice_field, moment, text_field};
use crate::server::console::{Fields, Viewer, address};

pub(super) const FILTERS: [&str; 5] = ["source", "type", "unmatched", "since", "search"];
const LIST: &str = "/ui/events";
const REFUSED: &str = "/ui/events/refused";
pub(super) const REPLAY: &str = "/ui/events/replay";
const SEND: &str = "/ui/events/send";

pub fn event_query(fields: &Fields) -> Result<EventQuery> {
    Ok(EventQuery {
        source: fields.optional("source")?,
        r#type: fields.optional("type")?,
        unmatched: fields.flag("unmatched")?,
        since: fields.optional("since")?,
        search: fields.optional("search")?,
    })
}

fn check_may_read(viewer: &Viewer, fields: &Fields) -> Result<()> {
    let source = fields.optional::<Name>("source")?;
    viewer.needs_some(&Permission::source(source.as_deref().unwrap_or("*"), "read"))
}

fn readable_sources(viewer: &Viewer, chosen: &str) -> BTreeSet<String> {
    let snapshot = viewer.service.snapshot();
    let names = snapshot.state().of_kind(Kind::Source).map(|(key, _)| &*key.name);
    let names = names.filter(|name| viewer.may(&Permission::source(name, "read")));
    names.chain(Some(chosen).filter(|it| !it.is_empty())).map(String::from).collect()
}

fn heading(viewer: &Viewer, fields: &Fields, path: &str) -> Markup {
    let tabs = [(LIST, "Received"), (REFUSED, "Refused")];
    let tabs = tabs.map(|(to, label)| (address(to, &[("source", fields.text("source"))]), label, to == path));
    html! {
        header.heading {
            h1 { "Events" }
            (parts::tabs("Events", tabs))
            @if !open_sources(viewer).is_empty() { .actions { a.button href=(SEND) { "Send an event" } } }
        }
    }
}

pub(super) fn outcome(event: &EventView) -> Markup {
    let tone = match event.upshot() {
        Upshot::Something => Tone::Good,
        Upshot::Nothing => Tone::Waiting,
        Upshot::Error => Tone::Bad,
        Upshot::Unknown => Tone::Idle,
    };
    html! { span.tinted.(tone.class()) { (event.outcome()) } }
}

/// A button that only asks. `which` are the fields that name the events.
pub(super) fn replay_button(viewer: &Viewer, back: &str, label: &str, which: Markup) -> Markup {
    html! {
        @if viewer.may_some("workflow:*:*:run") {
            (parts::form(viewer, REPLAY, back, html! { (which) (parts::hidden("dry_run", true)) button { (label) } }))
        } @else {
            p.quiet.lacking { "Replaying needs " code { "run" } " on the workflows that it starts, which you do not hold." }
        }
    }
}

pub fn events(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    check_may_read(viewer, fields)?;
    let (Viewer { service, caller, .. }, listing) = (viewer, Listing::new(LIST, fields, &FILTERS));
    let found = event_query(fields).and_then(|query| {
        let recall = |ids: &[Id]| Ok(ids.iter().filter_map(|id| service.event(caller, &id.to_string()).ok()).collect());
        search(&listing, fields, |event: &EventView| event.id, |paging| service.events(caller, &query, paging), recall)
    });
    let filters = html! {
        (heading(viewer, fields, LIST))
        form.card.finder #finder method="get" action=(LIST) role="search" {
            (text_field("Text", "search", fields.text("search"), "Id, type or payload"))
            (choice_field("Source", "source", fields.text("source"), Some("All sources"), readable_sources(viewer, fields.text("source"))))
            (text_field("Type", "type", fields.text("type"), "order.*"))
            (text_field("In the last", "since", fields.text("since"), "2h"))
            .options {
                (parts::checkbox("Only those that did nothing", "unmatched", fields.text("unmatched") == "true"))
                .actions { @if listing.is_filtered() { a.button href=(LIST) { "Clear" } } button.primary { "Search" } }
            }
        }
    };
    let found = match found {
        Ok(found) => found,
        Err(error) => return unfit_filter(error, Section::Events, "Events", filters),
    };
    let body = html! {
        (filters)
        .card #events {
            @if !found.items.is_empty() {
                .toolbar {
                    @if listing.is_filtered() { (replay_button(viewer, &listing.here(), "Replay all that match…", listing.as_fields(|_| true))) }
                    @else { p.quiet { "To replay events, open one, or search for those that you mean." } }
                }
                (parts::table(&["Event", "Outcome", "Source", "Id", "Received"], html! {
                    @for event in &found.items {
                        tr id={ "event-" (event.id) } {
                            td.lead { a.name href=(parts::event_path(event.id)) { (name(event)) } }
                            td { (outcome(event)) }
                            td { (event.source) }
                            td.id.quiet.minor { (event.id) }
                            td.quiet { (moment(event.received_at)) }
                        }
                    }
                }))
            } @else if found.is_in_vain() {
                p.empty {
                    @if listing.is_filtered() || !listing.is_first() { "No event matches these filters. " } @else { "No events yet. " }
                    "One that was turned away is under " a href=(address(REFUSED, &[("source", fields.text("source"))])) { "Refused" } "."
                }
            }
            (found.progress())
        }
        (listing.pager(found.next.as_deref()))
    };
    Ok(found.lead(Page::new(Section::Events, "Events", body)))
}

pub(super) fn name(event: &EventView) -> String {
    if event.r#type.trim().is_empty() { "(no type)".into() } else { unmasked(&event.r#type) }
}

pub fn refused_events(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    check_may_read(viewer, fields)?;
    let (query, listing) =
        (RefusedQuery { source: fields.optional("source")? }, Listing::new(REFUSED, fields, &["source"]));
    let found = viewer.service.refused_events(&viewer.caller, &query, &fields.paging()?)?;
    let rows = found.items.iter().map(|refused| {
        html! {
            li id={ "refused-" (refused.id) } {
                div { span.name { (unmasked(&refused.source)) } p { (parts::prose(&refused.cause)) } }
                (parts::badge(Tone::Bad, refused.status))
                span.quiet { (moment(refused.received_at)) }
            }
        }
    });
    let chosen = fields.text("source");
    let body = html! {
        (heading(viewer, fields, REFUSED))
        form.card.finder #finder method="get" action=(REFUSED) role="search" {
            (choice_field("Source", "source", chosen, Some("All sources"), readable_sources(viewer, chosen)))
            .actions { button.primary { "Filter" } }
        }
        .card { (parts::rows(rows, listing.none("No request was turned away."))) }
        (listing.pager(found.next.as_deref()))
    };
    Ok(Page::new(Section::Events, "Refused events", body))
}

/// Those that the viewer can send to.
fn open_sources(viewer: &Viewer) -> Vec<String> {
    let snapshot = viewer.service.snapshot();
    let sources =
        snapshot.state().of_kind(Kind::Source).filter_map(|(key, it)| Some((&*key.name, it.definition.source()?)));
    let may = |name, verb| viewer.may(&Permission::source(name, verb));
    let open = sources
        .filter(|(name, it)| it.r#type == SourceType::Event && (may(name, "send") || (it.public && may(name, "read"))));
    open.map(|(name, _)| name.into()).collect()
}

pub fn send_event(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    let (sources, typed) = (open_sources(viewer), |name| fields.typed(name).unwrap_or_default());
    let body = html! {
        .card.door.broad {
            h1 { "Send an event" }
            @if sources.is_empty() {
                p { "There is no source of the type " code { "event" } " for which you hold " code { "source:<name>:send" } "." }
            } @else {
                p.quiet { "It is a real one: it starts, wakes and cancels whatever it matches." }
                (parts::form(viewer, SEND, SEND, html! {
                    .fields.wide {
                        (choice_field("Source", "source", typed("source"), None, &sources))
                        label.field { span { "Type" } input name="type" value=(typed("type")) required autocomplete="off"; }
                    }
                    (parts::json_field("Payload, as JSON (optional)", "payload", fields.typed("payload")))
                    button.primary { "Send" }
                }))
            }
        }
    };
    Ok(Page::new(Section::Events, "Send an event", body))
}
