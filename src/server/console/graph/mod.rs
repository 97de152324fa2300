//! A workflow as a picture, with the path that a run has taken.

mod drawing;
pub mod story;
mod trail;

use maud::{Markup, html};

use crate::config::graph::Flow;
use crate::engine::RecordedEvent;
use crate::model::Workflow;
use trail::Trail;

/// It scrolls rather than shrinks, or its labels could not be read.
fn figure(drawing: Markup) -> Markup {
    html! { figure.flow tabindex="0" aria-label="Graph" { (drawing) } }
}

pub fn of_workflow(workflow: &Workflow) -> Markup {
    figure(drawing::draw(&Flow::of(workflow), None))
}

/// `is_from_start` unless the events are of a later page.
pub fn of_run(workflow: &Workflow, events: &[RecordedEvent], is_from_start: bool) -> Markup {
    let flow = Flow::of(workflow);
    figure(drawing::draw(&flow, Some(&Trail::of(&flow, &story::tell(events), is_from_start))))
}
