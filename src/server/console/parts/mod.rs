//! The small pieces that pages share.

mod forms;
mod listing;
mod runs;

use std::fmt::Display;

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

pub use forms::*;
pub use listing::*;
pub use runs::*;

use super::{Viewer, address};
use crate::base::{Id, Time, shortened, unmasked};
use crate::engine::Caption;
use crate::model::{Permission, RunStatus, TreeName, WorkflowName};

/// The colour of a state, which is also its class in the style sheet.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Tone {
    Good,
    Bad,
    Waiting,
    Busy,
    Idle,
}

impl Tone {
    pub fn class(self) -> &'static str {
        ["good", "bad", "waiting", "busy", "idle"][self as usize]
    }

    pub fn of(status: RunStatus) -> Self {
        match status {
            RunStatus::Completed => Self::Good,
            RunStatus::Failed => Self::Bad,
            RunStatus::Paused => Self::Waiting,
            RunStatus::Running => Self::Busy,
            RunStatus::Queued | RunStatus::Cancelled => Self::Idle,
        }
    }
}

pub fn badge(tone: Tone, word: impl Display) -> Markup {
    html! { span.badge.(tone.class()) { (word.to_string()) } }
}

pub fn run_badge(status: RunStatus) -> Markup {
    badge(Tone::of(status), status)
}

/// The script turns it into a distance from now. The server does not, so that an unchanged page stays the same.
pub fn moment(time: Time) -> Markup {
    let text = time.readable();
    html! { time datetime=(time) title=(text) { (text) } }
}

pub fn run_path(id: Id) -> String {
    format!("/ui/runs/{id}")
}

/// A name needs no escaping in a URL.
pub fn hook_path(name: &str) -> String {
    format!("/ui/hooks/{name}")
}

pub fn workflow_path(name: &WorkflowName) -> String {
    format!("/ui/workflows/{name}")
}

pub fn event_path(id: Id) -> String {
    format!("/ui/events/{id}")
}

pub fn workflow_link(viewer: &Viewer, name: &WorkflowName) -> Markup {
    html! { @if viewer.may_read(name) { a href=(workflow_path(name)) { (name) } } @else { (name) } }
}

pub fn source_link(viewer: &Viewer, name: &str) -> Markup {
    let is_open = viewer.may(&Permission::source(name, "read"));
    html! { @if is_open { a href=(address("/ui/events", &[("source", name)])) { (name) } } @else { (name) } }
}

pub fn run_link(id: Id) -> Markup {
    html! { a.id href=(run_path(id)) { (id) } }
}

fn may_open_hook(viewer: &Viewer, name: &str) -> bool {
    viewer.may(&Permission::hook(name, "read")) || viewer.may_read_deliveries()
}

pub fn hook_link(viewer: &Viewer, name: &str) -> Markup {
    html! { @if may_open_hook(viewer, name) { a href=(hook_path(name)) { (name) } } @else { (name) } }
}

pub fn tree_path(name: &TreeName) -> String {
    format!("/ui/trees/{name}")
}

pub fn tree_link(viewer: &Viewer, name: &TreeName) -> Markup {
    html! { @if viewer.caller.actor.may_read(name) { a href=(tree_path(name)) { (name) } } @else { (name) } }
}

/// `tree` is one that the revision is known to have changed, or else the root.
pub fn revision_link(viewer: &Viewer, number: u64, tree: &TreeName) -> Markup {
    let is_open = viewer.caller.actor.may_read(tree);
    html! { @if is_open { a href={ "/ui/revisions/" (number) } { "Revision " (number) } } @else { "Revision " (number) } }
}

pub fn commit(id: &str) -> Markup {
    html! { span.id title=(id) { (id.get(..12).unwrap_or(id)) } }
}

pub fn excerpt(text: &str, letters: usize) -> String {
    unmasked(&shortened(text, letters))
}

/// Makes a sentence of a message, unless it may start with a name, whose case matters.
pub fn sentence(message: &str) -> String {
    match message.split_at_checked(1) {
        Some((first, rest)) if ["the ", "there ", "this ", "your "].iter().any(|word| message.starts_with(word)) => {
            format!("{}{rest}.", first.to_uppercase())
        }
        _ => message.into(),
    }
}

/// A message, with the commands that it quotes set as code.
pub fn prose(message: &str) -> Markup {
    let message = unmasked(message);
    if message.matches('`').count() % 2 == 1 {
        return html! { (message) };
    }
    html! {
        @for (position, part) in message.split('`').enumerate() {
            @if position % 2 == 0 { (part) } @else if part.starts_with("hookwright ") { code { (part) } } @else { "`" (part) "`" }
        }
    }
}

/// The first few, and the others behind a click.
pub fn few_then_rest(items: Vec<Markup>, few: usize) -> Markup {
    html! {
        @for item in items.iter().take(few) { (item) }
        @if let Some(rest @ [_, ..]) = items.get(few..) {
            details.rest { summary { (rest.len()) " more" } div { @for item in rest { (item) } } }
        }
    }
}

/// Each leads to the runs that have it.
pub fn labels(caption: &Caption) -> Markup {
    html! {
        @for (name, value) in &caption.labels {
            @let label = format!("{name}={value}");
            a.label-chip href=(address("/ui/runs", &[("label", &label)])) { (unmasked(&label)) } " "
        }
    }
}

pub fn card(title: &str, more: Option<&str>, content: Markup) -> Markup {
    html! {
        section.card {
            header { h2 { (title) } @if let Some(path) = more { a href=(path) aria-label={ "See all: " (title) } { "See all" } } }
            (content)
        }
    }
}

pub fn empty(text: &str) -> Markup {
    html! { p.empty { (text) } }
}

pub fn fact(name: &str, value: Markup) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}
