//! A run's history as a list of steps, each with its attempts, its data and its bodies.

use std::borrow::Cow;

use maud::{Markup, html};

use super::LONGEST_ERROR;
use super::outline::{Body, Entry, Outline, Stay};
use crate::base::{Duration, Json, Time, unmasked};
use crate::config::graph::Node;
use crate::engine::RecordedEvent;
use crate::model::{BodyKind, RunStatus, TaskEvent, Workflow};
use crate::ops::{RunDetail, cleanup_title};
use crate::server::console::data::Values;
use crate::server::console::parts::{self, Tone, is_index, within};

/// A step with more branches or items has those folded that neither fail nor wait.
const MOST_UNFOLDED: usize = 5;

pub struct Timeline<'a> {
    pub run: &'a RunDetail,
    pub outline: &'a Outline<'a>,
    pub workflow: &'a Workflow,
    pub values: &'a Values,
    /// This page, with nothing left out.
    pub whole: &'a str,
}

fn message(event: &RecordedEvent) -> String {
    event.value.as_ref().map(|value| parts::excerpt(&value.node().as_text(), LONGEST_ERROR)).unwrap_or_default()
}

impl Timeline<'_> {
    pub fn render(&self) -> Markup {
        self.list(&self.outline.entries)
    }

    fn list(&self, entries: &[Entry]) -> Markup {
        html! {
            ol.timeline {
                @for entry in entries {
                    @match entry {
                        Entry::Status { event, status, is_redrive } => (self.status(event, *status, *is_redrive)),
                        Entry::Stay(stay) => (self.stay(&self.outline.stays[*stay])),
                        Entry::LeftOut(left_out) => li.left-out.(if left_out.has_failures() { "bad" } else { "idle" }) {
                            p.note { span.tinted { "Left out: " (left_out) } a href=(self.whole) { "Show every item" } }
                        },
                    }
                }
            }
        }
    }

    /// `event` is the number of the event that holds the value, or 0 for the run's input.
    fn value(&self, label: &str, json: &Json, event: u32, is_open: bool) -> Markup {
        self.values.show(label, json, &format!("{}/data/{event}", parts::run_path(self.run.summary.id)), is_open)
    }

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
                    @if let Some(step) = &event.from { span.tag { "from " (step) } }
                    @if let Some(step) = &event.skips { span.tag { "to skip " (step) } }
                    @if event.new_keys { span.tag { "with new keys" } }
                    @if event.forced { span.tag { "with force, so nothing more was cleaned up" } }
                    (self.offset(event))
                }
                @if let Some(input) = self.run.input.as_ref().filter(|_| event.id == 1) {
                    (self.value("Input", input, 0, false))
                }
                @match (status, &event.value) {
                    (RunStatus::Completed, Some(output)) => (self.value("Output", output, event.id, true)),
                    (RunStatus::Failed, _) => p.message.quiet { (message(event)) },
                    _ => {},
                }
            }
        }
    }

    fn state(&self, Stay { visit, .. }: &Stay) -> (Tone, &'static str) {
        let is_cut = self.outline.next.is_some() && !visit.events.iter().any(|(kind, _)| kind.ends_visit());
        if is_cut { (Tone::Idle, "goes on on the next page") } else { visit.state() }
    }

    fn stay(&self, stay: &Stay) -> Markup {
        let Stay { visit, place, bodies } = stay;
        let (Some((_, first)), Some((end, last))) = (visit.events.first(), visit.events.last()) else {
            return html! {};
        };
        let (has_ended, (tone, state)) = (end.ends_visit(), self.state(stay));
        let cleanup = first.body.filter(|kind| *kind != BodyKind::Steps);
        // Otherwise the bodies around it say which.
        let item = first.item.as_ref().filter(|_| cleanup.is_some() || (first.body.is_some() && place.depth == 0));
        // A run that was redriven on a newer definition may have passed steps that this one lacks.
        let step = self.workflow.all_steps().find(|step| *step.name == *visit.step);
        let started = visit.events.iter().find(|(kind, _)| *kind == TaskEvent::Started).filter(|_| has_ended);
        let has_called = visit.has(TaskEvent::Started) && step.is_some_and(|step| step.calls().next().is_some());
        let took = started.map(|(_, start)| self.time(last) - self.time(start)).filter(|took| *took > Duration::ZERO);
        html! {
            li class=(tone.class()) id={ "event-" (first.id) } {
                header {
                    h3 { (visit.step) }
                    @if let Some(kind) = cleanup { span.tag { (cleanup_title(kind, place.owner.as_deref())) } }
                    @if let Some(item) = item { span.tag { (within(item)) " " (item) } }
                    span.tinted {
                        (state)
                        @if let Some(took) = took {
                            @if tone == Tone::Good { " in " } @else { " after " }
                            (took.rounded())
                        }
                    }
                    @if let Some(step) = step { span.quiet.kind { (parts::excerpt(&Node::Step(step).detail(), 48)) } }
                    @if let Some(number) = visit.number.filter(|_| has_called) {
                        a.calls href={ (parts::run_path(self.run.summary.id)) "/calls?visit=" (number) } aria-label={ "Calls of " (visit.step) } { "Calls" }
                    }
                    (self.offset(first))
                }
                @for (position, (kind, event)) in visit.events.iter().enumerate() {
                    (self.event(*kind, event))
                    @for body in bodies.iter().filter(|body| body.after == position + 1) {
                        (self.body(body, bodies.len() <= MOST_UNFOLDED))
                    }
                }
            }
        }
    }

    fn body(&self, body: &Body, is_one_of_few: bool) -> Markup {
        let stays = self.outline.within(body);
        let (Some(item), Some(last)) = (&body.item, stays.last()) else { return self.list(&body.entries) };
        // Its heading tells of what most needs looking at.
        let with_tone = |tone| stays.iter().find(|stay| self.state(stay).0 == tone);
        let notable = with_tone(Tone::Waiting).or_else(|| with_tone(Tone::Bad));
        let last_step =
            stays.iter().rfind(|stay| stay.visit.events.iter().all(|it| it.1.body == Some(BodyKind::Steps)));
        let told = notable.or(last_step).unwrap_or(last);
        let (tone, state) = self.state(told);
        let first_event = stays.iter().filter_map(|stay| Some(stay.visit.events.first()?.1.id)).min();
        html! {
            details.body.(tone.class()) id=[first_event.map(|event| format!("body-{event}"))]
                open[is_one_of_few || notable.is_some()] {
                summary {
                    span.label { @if is_index(item) { "Item " } @else { "Branch " } (item) }
                    span.tinted { (told.visit.step) " " (state) }
                }
                (self.list(&body.entries))
            }
        }
    }

    fn event(&self, kind: TaskEvent, event: &RecordedEvent) -> Markup {
        let note = |text: Markup| html! { .note { p.message { (text) } (self.offset(event)) } };
        match (kind, &event.value, event.child) {
            (TaskEvent::Started, _, Some(child)) => note(html! { "Child run " (parts::run_link(child)) }),
            (TaskEvent::AwaitingApproval, Some(payload), _) => self.value("Payload", payload, event.id, false),
            (TaskEvent::Completed, Some(result), _) => self.value("Result", result, event.id, false),
            (
                TaskEvent::PartlyApproved | TaskEvent::Approved | TaskEvent::Rejected | TaskEvent::Skipped,
                Some(decision),
                _,
            ) => note(html! {
                @match kind { TaskEvent::Rejected => "Rejected", TaskEvent::Skipped => "Skipped", _ => "Approved" }
                " by " strong { (field(decision, "by").unwrap_or_default()) }
                @if let Some(reason) = field(decision, "reason") { ": " (unmasked(&reason)) }
                @if let Some(fields) = decision.node().get("fields") { " " code { (unmasked(&fields.to_string())) } }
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
