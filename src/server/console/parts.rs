//! The small pieces that pages share.

use std::fmt::Display;

use maud::{Markup, html};

use super::request::{Fields, Viewer, address};
use crate::base::{Id, Time, shortened, unmasked};
use crate::model::{Permission, RunStatus};

/// The colour of a state, which is also its class in the style sheet.
#[derive(Clone, Copy, PartialEq)]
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
    let text = time.in_utc().strftime("%Y-%m-%d %H:%M:%S UTC").to_string();
    html! { time datetime=(time) title=(text) { (text) } }
}

pub fn run_path(id: Id) -> String {
    format!("/ui/runs/{id}")
}

/// A name needs no escaping in a URL.
pub fn hook_path(name: &str) -> String {
    format!("/ui/hooks/{name}")
}

pub fn run_link(id: Id) -> Markup {
    html! { a.id href=(run_path(id)) { (id) } }
}

pub fn may_open_hook(viewer: &Viewer, name: &str) -> bool {
    viewer.may(&Permission::hook(name, "read")) || viewer.may(&Permission::hook("deliveries", "read"))
}

pub fn hook_link(viewer: &Viewer, name: &str) -> Markup {
    html! { @if may_open_hook(viewer, name) { a href=(hook_path(name)) { (name) } } @else { (name) } }
}

pub fn revision_link(viewer: &Viewer, number: u64) -> Markup {
    let is_open = viewer.may(&Permission::sync("read"));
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

/// `back` is the page to offer if the action fails.
pub fn form(viewer: &Viewer, action: &str, back: &str, content: Markup) -> Markup {
    html! {
        form.action method="post" action=(action) {
            input type="hidden" name="form_key" value=(viewer.form_key);
            input type="hidden" name="back" value=(back);
            (content)
        }
    }
}

/// Holds a form that stands where another has just stood, so that a click meant for that one only unfolds it.
///
/// The page that follows an action has it folded. The script folds one that comes with an update.
pub fn offer(id: &str, summary: &str, fields: &Fields, form: Markup) -> Markup {
    let is_open = fields.text("done").is_empty();
    html! { details.offer id=(id) open[is_open] { summary.button hidden[is_open] { (summary) } (form) } }
}

/// What a button asks before it acts.
pub struct Question {
    /// Another for each question of a page.
    pub id: &'static str,
    pub label: &'static str,
    pub consequence: &'static str,
    /// A field that the form sends as true.
    pub flag: Option<&'static str>,
}

impl Question {
    pub const fn new(label: &'static str, consequence: &'static str) -> Self {
        Self { id: "confirm", label, consequence, flag: None }
    }
}

/// A button for what cannot be taken back. It asks first, in a popover, which needs no script.
pub fn guarded(
    viewer: &Viewer,
    action: &str,
    back: &str,
    Question { id, label, consequence, flag }: Question,
) -> Markup {
    html! {
        button.danger id={ "ask-" (id) } type="button" popovertarget=(id) { (label) }
        .card id=(id) popover role="dialog" aria-label=(label) {
            h2 { (label) "?" }
            p { (consequence) }
            (form(viewer, action, back, html! {
                @if let Some(flag) = flag { input type="hidden" name=(flag) value="true"; }
                button type="button" popovertarget=(id) popovertargetaction="hide" { "Go back" }
                button.danger.primary { (label) }
            }))
        }
    }
}

pub fn card(title: &str, more: Option<&str>, content: Markup) -> Markup {
    html! {
        section.card {
            header { h2 { (title) } @if let Some(path) = more { a href=(path) { "See all" } } }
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

pub fn table(headings: &[&str], rows: Markup) -> Markup {
    html! { table { thead { tr { @for heading in headings { th scope="col" { (heading) } } } } tbody { (rows) } } }
}

/// A list's address: its path and its filters.
pub struct Listing<'a> {
    pub path: &'a str,
    pub filters: &'a [(&'a str, &'a str)],
}

impl Listing<'_> {
    fn with(&self, name: &str, value: &str) -> String {
        let others = self.filters.iter().copied().filter(|(other, _)| *other != name);
        address(self.path, &others.chain([(name, value)]).collect::<Vec<_>>())
    }

    /// Links that set the filter `status`. Each choice is a value and its label.
    pub fn tabs<'c>(&self, choices: impl Iterator<Item = (&'c str, &'c str)>) -> Markup {
        let current = self.filters.iter().find(|(name, _)| *name == "status").map_or("", |(_, value)| value);
        html! {
            nav.tabs aria-label="Status" {
                @for (value, label) in [("", "all")].into_iter().chain(choices) {
                    a href=(self.with("status", value)) aria-current=[(value == current).then_some("true")] { (label) }
                }
            }
        }
    }

    pub fn pager(&self, is_first: bool, next: Option<&str>) -> Markup {
        html! {
            @if !is_first || next.is_some() {
                nav.pager aria-label="Pages" {
                    @if !is_first { a.button href=(self.with("cursor", "")) { "First page" } }
                    @if let Some(next) = next { a.button rel="next" href=(self.with("cursor", next)) { "Next page" } }
                }
            }
        }
    }
}
