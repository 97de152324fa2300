//! What a replay would start, as a question, and then what it has started.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::events::{FILTERS, REPLAY};
use crate::base::{Error, Id, count};
use crate::ops::{ReplayEntry, ReplayReport};
use crate::server::console::layout::{Page, Section};
use crate::server::console::notice::Notice;
use crate::server::console::parts::{self, Tone, hidden};
use crate::server::console::{Fields, Viewer};

/// The fields that name each event and, in the same order, the workflow that it is to start.
fn shown(entries: &[ReplayEntry]) -> Markup {
    let pairs = entries.iter().filter_map(|it| Some((it.event_id.to_string(), it.workflow.as_deref()?)));
    let (events, workflows): (Vec<_>, Vec<_>) = pairs.unzip();
    html! { (hidden("events", events.join(" "))) (hidden("workflows", workflows.join(" "))) }
}

fn row(ReplayEntry { event_id, workflow, run, message }: &ReplayEntry) -> Markup {
    html! {
        li {
            div {
                span.name { @if let Some(workflow) = workflow { (workflow) " " } } span.quiet { "for " } a.id href=(parts::event_path(*event_id)) { (event_id) }
                @if let Some(why) = message { p { (parts::prose(why)) } }
            }
            @match (run, message) {
                (_, Some(_)) => (parts::badge(Tone::Waiting, "left out")),
                (Some(run), _) => { (parts::run_link(*run)) (parts::badge(Tone::Good, "started")) },
                (None, None) => (parts::badge(Tone::Busy, "would start")),
            }
        }
    }
}

/// `failure` is what has ended it early.
pub fn replay_report(viewer: &Viewer, fields: &Fields, report: &ReplayReport, failure: Option<Error>) -> Page {
    let ReplayReport { dry_run, started, left_out, more_after, .. } = report;
    let back = fields.destination("back").unwrap_or("/ui/events");
    let again = |after: Option<Id>, content: Markup| {
        parts::form(
            viewer,
            REPLAY,
            back,
            html! {
                @for (name, value) in fields.pairs().filter(|(name, _)| FILTERS.contains(name) || *name == "ids") { (hidden(name, value)) }
                @if let Some(after) = after { (hidden("after", after)) }
                (content)
            },
        )
    };
    let (runs, only) = (count(started.len(), "run"), hidden("workflow", fields.text("workflow")));
    let title = match dry_run {
        true if started.is_empty() => "Nothing to start".into(),
        true => format!("Start {runs}?"),
        false => "Replay".into(),
    };
    let (workflows, after) =
        (BTreeSet::from_iter(started.iter().flat_map(|it| &it.workflow)), fields.text("after").parse().ok());
    let body = html! {
        @if !dry_run {
            @let rest = failure.as_ref().map(|error| format!(" Then it stopped: {error}.")).unwrap_or_default();
            @let tone = if failure.is_some() { Tone::Bad } else { Tone::Good };
            (Notice::new(tone, format!("Started {runs}; {} left out.{rest}", left_out.len())).render())
        }
        header.heading {
            h1 { (title) }
            .actions {
                a.button href=(back) { "Go back" }
                @if *dry_run && !started.is_empty() { (again(after, html! { (only) (shown(started)) button.primary { "Start " (runs) } })) }
            }
        }
        @if *dry_run { p.quiet { "The events are matched against today’s config. None starts a workflow that it has started before." } }
        @if *dry_run && workflows.len() > 1 {
            (again(after, html! {
                (parts::choice_field("Only the workflow", "workflow", "", None, workflows))
                (hidden("dry_run", true)) button { "Narrow it" }
            }))
        }
        @if more_after.is_some() {
            .callout.waiting.filters {
                "These are the oldest events that match. There may be more."
                @if !dry_run || started.is_empty() { (again(*more_after, html! { (only) (hidden("dry_run", true)) button { "Look at the next" } })) }
            }
        }
        .card { (parts::rows(report.entries().into_iter().map(row), "These events start nothing that they have not started already.")) }
    };
    Page::new(Section::Events, title, body).still()
}
