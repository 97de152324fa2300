//! A run's history as a list of steps, each with its attempts and its data.

use std::borrow::Cow;

use maud::{Markup, html};

use super::LONGEST_ERROR;
use super::story::{self, Chapter, Visit};
use crate::base::{Duration, Json, Time, unmasked};
use crate::config::graph::Node;
use crate::engine::RecordedEvent;
use crate::model::{RunStatus, TaskEvent, Workflow};
use crate::ops::RunDetail;
use crate::server::console::data::Values;
use crate::server::console::parts::{self, Tone};

struct Timeline<'a> {
    run: &'a RunDetail,
    workflow: &'a Workflow,
    values: &'a Values,
}

/// `is_cut` if the history goes on after `events`.
pub fn render(run: &RunDetail, events: &[RecordedEvent], is_cut: bool, workflow: &Workflow, values: &Values) -> Markup {
    let (timeline, chapters) = (Timeline { run, workflow, values }, story::tell(events));
    html! {
        ol.timeline {
            @for (position, chapter) in chapters.iter().enumerate() {
                @match chapter {
                    Chapter::Status { event, status, is_redrive } => (timeline.status(event, *status, *is_redrive)),
                    Chapter::Visit(visit) => (timeline.visit(visit, is_cut && position + 1 == chapters.len())),
                }
            }
        }
    }
}

fn message(event: &RecordedEvent) -> String {
    event.value.as_ref().map(|value| parts::excerpt(&value.node().as_text(), LONGEST_ERROR)).unwrap_or_default()
}

impl Timeline<'_> {
    fn time(&self, event: &RecordedEvent) -> Time {
        event.at.unwrap_or(self.run.summary.created_at)
    }

    fn offset(&self, event: &RecordedEvent) -> Markup {
        let at = self.time(event);
        html! { span.offset title=(at) { "+" ((at - self.run.summary.created_at).rounded()) } }
    }

    fn status(&self, event: &RecordedEvent, status: RunStatus, is_redrive: bool) -> Markup {
        let (tone, what) = match status {
            _ if is_redrive => (Tone::Idle, "redriven"),
            RunStatus::Running => (Tone::Idle, "started"),
            _ => (Tone::of(status), status.as_str()),
        };
        html! {
            li.milestone.(tone.class()) id={ "event-" (event.id) } {
                header {
                    h3 { "Run " (what) @if let Some(by) = &event.by { " by " (by) } }
                    (self.offset(event))
                }
                @if let Some(input) = self.run.input.as_ref().filter(|_| event.id == 1) {
                    (self.values.show("Input", input, 0, false))
                }
                @match (status, &event.value) {
                    (RunStatus::Completed, Some(output)) => (self.values.show("Output", output, event.id, true)),
                    (RunStatus::Failed, _) => p.message.quiet { (message(event)) },
                    _ => {},
                }
            }
        }
    }

    fn visit(&self, visit: &Visit, is_cut: bool) -> Markup {
        let (Some((_, first)), Some((end, last))) = (visit.events.first(), visit.events.last()) else {
            return html! {};
        };
        let has_ended =
            matches!(end, TaskEvent::Completed | TaskEvent::Failed | TaskEvent::Cancelled | TaskEvent::Skipped);
        let (tone, state) = if is_cut && !has_ended { (Tone::Idle, "goes on on the next page") } else { visit.state() };
        // A run that was redriven on a newer definition may have passed steps that this one lacks.
        let step = self.workflow.all_steps().find(|step| *step.name == *visit.step);
        let started = visit.events.iter().find(|(kind, _)| *kind == TaskEvent::Started).filter(|_| has_ended);
        let took = started.map(|(_, start)| self.time(last) - self.time(start)).filter(|took| *took > Duration::ZERO);
        html! {
            li class=(tone.class()) id={ "event-" (first.id) } {
                header {
                    h3 { (visit.step) }
                    span.tinted {
                        (state)
                        @if let Some(took) = took {
                            @if tone == Tone::Good { " in " } @else { " after " }
                            (took.rounded())
                        }
                    }
                    @if let Some(step) = step { span.quiet.kind { (parts::excerpt(&Node::Step(step).detail(), 48)) } }
                    (self.offset(first))
                }
                @for (kind, event) in &visit.events { (self.event(*kind, event)) }
            }
        }
    }

    fn event(&self, kind: TaskEvent, event: &RecordedEvent) -> Markup {
        let note = |text: Markup| html! { .note { p.message { (text) } (self.offset(event)) } };
        match (kind, &event.value, event.child) {
            (TaskEvent::Started, _, Some(child)) => note(html! { "Child run " (parts::run_link(child)) }),
            (TaskEvent::AwaitingApproval, Some(payload), _) => self.values.show("Payload", payload, event.id, false),
            (TaskEvent::Completed, Some(result), _) => self.values.show("Result", result, event.id, false),
            (TaskEvent::Approved | TaskEvent::Rejected, Some(decision), _) => note(html! {
                @if kind == TaskEvent::Approved { "Approved" } @else { "Rejected" }
                " by " strong { (field(decision, "by").unwrap_or_default()) }
                @if let Some(reason) = field(decision, "reason") { ": " (unmasked(&reason)) }
            }),
            (TaskEvent::RetryStarted, ..) => note(html! {
                strong { "Attempt " (event.attempt.unwrap_or(2)) } span.quiet { " after " (message(event)) }
            }),
            (TaskEvent::Failed, ..) => html! {
                .callout.bad.message {
                    @if let Some(r#type) = event.error_type { span.id.place { (r#type) } }
                    (message(event))
                }
            },
            _ => html! {},
        }
    }
}

fn field<'a>(json: &'a Json, key: &str) -> Option<Cow<'a, str>> {
    json.node().get(key)?.as_str()
}
