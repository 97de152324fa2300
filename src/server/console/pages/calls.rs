//! Each attempt at a run's calls: its request, and its answer.

use std::collections::BTreeMap;

use maud::{Markup, html};

use crate::base::{Error, Result, unmasked};
use crate::engine::Run;
use crate::ops::{self, CallQuery, CallView};
use crate::server::console::data::{self, Values};
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing, Tone, run_path};
use crate::server::console::{Fields, Viewer, address};

/// In place of a position.
pub(super) const LAST_FAILED: &str = "last-failed";
const FILTERS: [&str; 2] = ["visit", "failed"];
/// In bytes. A command has its request's whole body, and so a long one is a document of its own.
const LONGEST_CURL: usize = 4 << 10;

fn read(viewer: &Viewer, fields: &Fields) -> Result<(Run, ops::Page<CallView>)> {
    let run = viewer.run(fields.text("id"))?;
    let query = CallQuery {
        id: run.id.to_string(),
        visit: fields.optional("visit")?,
        failed: fields.flag("failed")?,
        curl: true,
    };
    Ok((run, viewer.service.calls(&viewer.caller, &query, &fields.paging()?)?))
}

/// The whole of what the list cuts short, by its position on that page.
pub fn call_body(viewer: &Viewer, fields: &Fields) -> Result<String> {
    let call = match fields.text("position") {
        LAST_FAILED => viewer.service.last_failed_call(viewer.run(fields.text("id"))?.id)?,
        _ => read(viewer, fields)?.1.items.into_iter().nth(fields.required("position")?),
    };
    let part = call.and_then(|call| match fields.text("part") {
        "request" => call.request_body.as_ref().map(data::whole),
        "answer" => call.response_body.as_ref().map(data::whole),
        "curl" => call.curl,
        _ => None,
    });
    part.ok_or_else(|| Error::not_found("there is no such part of an attempt"))
}

pub fn calls(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    let (run, found) = read(viewer, fields)?;
    let (path, values) = (format!("{}/calls", run_path(run.id)), Values::default());
    let (listing, shows_failed) = (Listing::new(&path, fields, &FILTERS), fields.flag("failed")?);
    let same_page = Vec::from_iter(FILTERS.into_iter().chain(["cursor"]).map(|name| (name, fields.text(name))));
    let rows = found.items.iter().enumerate().map(|(position, call)| {
        let whole = |part: &str| address(&format!("{path}/{position}/{part}"), &same_page);
        let is_open = found.items.len() == 1 || (call.error.is_some() && found.items.len() <= 5);
        html! {
            li id={ "call-" (position) } {
                details.call open[is_open] { summary { (headline(call)) } (attempt(call, &values, whole)) }
            }
        }
    });
    let tabs = [("", "All"), ("true", "Failed")]
        .map(|(failed, label)| (listing.with(&[("failed", failed)]), label, shows_failed != failed.is_empty()));
    let none = if listing.is_filtered() { "No such call is on record." } else { "No call of this run is on record." };
    let body = html! {
        header.heading { (parts::run_title(viewer, &run)) (parts::run_badge(run.status)) span.id.quiet { (run.id) } }
        .filters {
            (parts::run_tabs(&run, true))
            @if !fields.text("visit").is_empty() { p { "Only those of one step. " a href=(listing.with(&[("visit", "")])) { "Show every step" } } }
            (parts::tabs("Outcome", tabs))
        }
        .card { (parts::rows(rows, listing.none(none))) }
        (listing.pager(found.next.as_deref()))
    };
    Ok(Page::new(Section::Runs, format!("Calls of {}", run.workflow), body))
}

fn headline(call: &CallView) -> Markup {
    let (tone, otherwise) = if call.error.is_some() { (Tone::Bad, "no answer") } else { (Tone::Good, "ok") };
    html! {
        span.name { (call.step) @if let Some(item) = &call.item { " " span.quiet { (parts::within(item)) " " (item) } } }
        (parts::badge(tone, call.status.map_or(otherwise.into(), |status| status.to_string())))
        span.quiet { @if call.round > 1 { "round " (call.round) ", " } "attempt " (call.attempt) " · " (call.duration.rounded()) }
        span.preview { (call.method) " " (parts::excerpt(&call.url, 100)) }
        span.offset { (parts::moment(call.at)) }
    }
}

fn headers(label: &str, headers: Option<&BTreeMap<String, String>>) -> Markup {
    html! {
        @if let Some(headers) = headers {
            details.value {
                summary { span.label { (label) } span.preview { (Vec::from_iter(headers.keys().map(|it| unmasked(it))).join(", ")) } }
                pre tabindex="0" { @for (name, value) in headers { span.key { (unmasked(name)) } ": " (unmasked(value)) "\n" } }
            }
        }
    }
}

fn cut(call: &CallView, field: &str) -> Markup {
    html! { @if call.cut.iter().any(|it| it == field) { p.quiet { "Only the start of this body is on record." } } }
}

/// `whole` is the address of all of its body.
pub(super) fn request(call: &CallView, values: &Values, whole: &str, is_open: bool) -> Markup {
    html! {
        .exchange {
            p.id { strong { (call.method) } " " (unmasked(&call.url)) }
            (headers("Headers", call.request_headers.as_ref()))
            @if let Some(body) = &call.request_body { (values.show("Body", body, whole, is_open)) }
            (cut(call, "request_body"))
        }
    }
}

/// `whole` gives the address of all of a part.
pub(super) fn attempt(call: &CallView, values: &Values, whole: impl Fn(&str) -> String) -> Markup {
    html! {
        .attempt {
            (request(call, values, &whole("request"), false))
            .exchange {
                p.id { strong { @if let Some(status) = call.status { "Answer " (status) } @else if call.error.is_some() { "No answer" } @else { "Answered" } } }
                @if call.response_body.is_none() { @if let Some(error) = &call.error { p.message { (unmasked(error)) } } }
                (headers("Headers", call.response_headers.as_ref()))
                @if let Some(body) = &call.response_body { (values.show("Body", body, &whole("answer"), true)) }
                (cut(call, "response_body"))
                @if call.error.is_none() { p.quiet { "What its step has kept of it is that step’s result, in the timeline." } }
            }
            @match (&call.curl, &call.no_curl) {
                (Some(curl), _) if curl.len() <= LONGEST_CURL => details.value {
                    summary { span.label { "As a curl command" } }
                    pre tabindex="0" { (curl) }
                },
                (Some(_), _) => a href=(whole("curl")) { "Open as a curl command" },
                (None, why) => p.quiet { "It cannot be a curl command: " (why.as_deref().unwrap_or_default()) "." },
            }
        }
    }
}
