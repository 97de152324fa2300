//! Connections: their state, their backlog and their last error.

use maud::{Markup, html};

use crate::base::{Result, count, unmasked};
use crate::model::Permission;
use crate::ops::{ConnectionState, ConnectionView, Paging};
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing, Question, Tone, fact, moment};
use crate::server::console::{Fields, Viewer};
use crate::store::FailedCall;

const PAGE_LENGTH: u32 = 50;
const MOST_USERS: usize = 3;

pub fn connections(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    viewer.needs(&Permission::sync("read"))?;
    let listing = Listing::new("/ui/connections", fields, &[]);
    let found = viewer.service.connections(&viewer.caller, &Paging { limit: Some(PAGE_LENGTH), ..fields.paging()? })?;
    let body = html! {
        header.heading { h1 { "Connections" } }
        @if found.items.is_empty() {
            .card { (parts::empty(listing.none("No connections yet. One holds a service’s address, credentials and limits for the steps that call it."))) }
        } @else {
            .stack data-rows { @for connection in &found.items { (card(viewer, connection, &listing.here())) } }
        }
        (listing.pager(found.next.as_deref()))
    };
    Ok(Page::new(Section::Connections, "Connections", body))
}

pub(super) fn state(connection: &ConnectionView) -> (Tone, &'static str) {
    match connection.standing.state {
        ConnectionState::Open if !connection.warnings.is_empty() => (Tone::Bad, "cannot call"),
        ConnectionState::Open => (Tone::Idle, "open"),
        state => (Tone::Waiting, state.as_str()),
    }
}

fn last_error(viewer: &Viewer, FailedCall { at, run, error_type, status }: &FailedCall) -> Markup {
    html! {
        span.tinted.bad { @if let Some(status) = status { "HTTP " (status) } @else { (error_type) } } ", " (moment(*at))
        @if viewer.readable_run(*run).is_some() { ". " a href={ (parts::run_path(*run)) "/calls?failed=true" } { "See the call" } }
    }
}

fn card(viewer: &Viewer, connection: &ConnectionView, back: &str) -> Markup {
    let ConnectionView { standing, url, auth, queued, users, warnings, .. } = connection;
    let users = Vec::from_iter(users.iter().map(|user| html! { p { (parts::workflow_link(viewer, user)) } }));
    let (tone, state) = state(connection);
    html! {
        section.card id={ "connection-" (standing.name) } {
            header {
                h2 { (standing.name) } (parts::badge(tone, state))
                @if let Some(until) = standing.held_until { span.quiet { "Its service wants no calls; they go on " (moment(until)) } }
                .actions { (buttons(viewer, connection, back)) }
            }
            dl.facts {
                (fact("Address", html! { span.id { (unmasked(url)) } }))
                @if let Some(auth) = auth { (fact("Credentials", html! { (auth) })) }
                @if let Some(limits) = connection.limits() { (fact("Limits", html! { (limits) })) }
                (fact("Backlog", html! { (count(*queued as usize, "call")) }))
                (fact("Last error", connection.last_error.as_ref().map_or(html! { "None" }, |call| last_error(viewer, call))))
                @if !users.is_empty() { (fact("Used by", parts::few_then_rest(users, MOST_USERS))) }
            }
            @if !warnings.is_empty() { .problems { @for warning in warnings { p.callout.bad { (parts::prose(warning)) } } } }
        }
    }
}

fn buttons(viewer: &Viewer, ConnectionView { standing, .. }: &ConnectionView, back: &str) -> Markup {
    let (name, is_open) = (&standing.name, standing.state == ConnectionState::Open);
    let action = |verb| format!("/ui/connections/{name}/{verb}");
    let ask = |verb, label, consequence| {
        let question = Question {
            id: &format!("{verb}-{name}"),
            is_dangerous: verb == "pause",
            ..Question::new(label, consequence)
        };
        parts::guarded(viewer, &action(verb), back, question)
    };
    let doing = if is_open { "Checking or pausing it" } else { "Checking or resuming it" };
    parts::lacking(viewer, doing, [Permission::connection(name, "manage")]).unwrap_or_else(|| {
        html! {
            (parts::form(viewer, &action("check"), back, html! { button { "Check credentials" } }))
            @if standing.state != ConnectionState::Paused { (ask("pause", "Pause calls", "Calls through it wait, and use up no attempt, until it is resumed.")) }
            @if !is_open { (ask("resume", "Resume calls", "The calls that wait are sent, within its limits.")) }
        }
    })
}
