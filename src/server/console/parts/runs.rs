//! What the pages about a run share.

use maud::{Markup, html};

use super::{run_path, tabs, workflow_link};
use crate::engine::Run;
use crate::server::console::Viewer;

pub fn is_index(item: &str) -> bool {
    item.bytes().all(|byte| byte.is_ascii_digit())
}

/// What comes before an event's `item`. A bare number would not say what it counts.
pub fn within(item: &str) -> &'static str {
    if is_index(item) { "in item" } else { "in" }
}

pub fn in_item(item: Option<&str>) -> Markup {
    html! { @if let Some(item) = item { " " (within(item)) " " code { (item) } } }
}

pub fn place(step: &str, item: Option<&str>) -> Markup {
    html! { code { (step) } (in_item(item)) }
}

pub fn run_title(viewer: &Viewer, run: &Run) -> Markup {
    html! { h1 { (workflow_link(viewer, &run.workflow)) } }
}

pub fn run_tabs(run: &Run, is_on_calls: bool) -> Markup {
    let path = run_path(run.id);
    tabs("Run", [(path.clone(), "Timeline", !is_on_calls), (format!("{path}/calls"), "Calls", is_on_calls)])
}
