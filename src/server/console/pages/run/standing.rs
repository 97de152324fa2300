//! The panels that say what a live run waits for, and how far it is.

use maud::{Markup, html};

use super::{LONGEST_ERROR, Sheet};
use crate::base::{Result, count};
use crate::engine::WaitingFor;
use crate::model::RunStatus;
use crate::ops::{Gates, Items, Position, Queue};
use crate::server::console::pages::gate::Gate;
use crate::server::console::parts::{self, Tone, moment, run_link};

/// Of the bodies that need nobody, how many get a panel.
const MOST_OTHERS: usize = 5;
const GATES_PER_PAGE: usize = 50;

fn place(at: &Position) -> Markup {
    parts::place(at.step.as_deref().unwrap_or_default(), at.item.as_deref())
}

fn expiry(at: &Position) -> Markup {
    html! { @if let Some(until) = at.waiting_until { "Expires " (moment(until)) } }
}

fn panel(tone: Tone, heading: Markup, aside: Markup, body: Markup) -> Markup {
    html! { section.panel.(tone.class()) { header { h2 { (heading) } span.quiet { (aside) } } (body) } }
}

fn waiting(heading: Markup, aside: Markup, body: Markup) -> Markup {
    panel(Tone::Waiting, heading, aside, body)
}

impl Sheet<'_> {
    pub fn standing(&self) -> Result<Markup> {
        let Self { viewer, fields, run, detail, values, path: back, .. } = *self;
        let skipped = fields.optional("gates")?.unwrap_or(0);
        let gates = viewer.service.pending_gates(&viewer.caller, run, Gates::After(skipped), GATES_PER_PAGE)?;
        let waits = detail.positions().iter().map(|at| self.wait(at)).filter(|it| !it.0.is_empty());
        Ok(html! {
            (self.cleaning_up())
            @for gate in gates.items.iter().map(|gate| Gate { viewer, fields, run, gate, values, back }) {
                section.panel.waiting id=(gate.id()) {
                    header { h2 { "Waiting for approval before " (gate.place()) } (gate.times()) }
                    (gate.body())
                }
            }
            @if skipped > 0 || gates.next.is_some() {
                nav.pager aria-label="Gates" {
                    @if skipped > 0 { a.button href=(back) { "First gates" } }
                    @if let Some(next) = &gates.next { a.button href={ (back) "?gates=" (next) } { "Next gates" } }
                }
            }
            (self.gates_below()?)
            @for at in detail.positions().iter().filter(|at| at.waiting_for == Some(WaitingFor::Callback)) { (callback(at)) }
            @if detail.may_wait_for_more() && gates.next.is_none() { p.quiet { "More bodies may be waiting. They appear as these go on." } }
            (self.queued())
            (self.progress())
            (parts::few_then_rest(waits.collect(), MOST_OTHERS))
        })
    }

    fn cleaning_up(&self) -> Markup {
        let Some(outcome) = self.detail.outcome else { return html! {} };
        panel(
            Tone::Busy,
            html! { "Cleaning up" },
            html! {},
            html! {
                p {
                    @if outcome == RunStatus::Cancelled { "The run is cancelled." } @else { "Its steps have " (outcome) "." }
                    " It ends once its undo and finally steps have run."
                }
            },
        )
    }

    fn gates_below(&self) -> Result<Markup> {
        let children = self.detail.positions().iter().filter_map(|at| at.child);
        let found = self.viewer.service.gates_below(children.collect())?;
        let lines = found.iter().map(|(child, step)| {
            html! {
                p {
                    @if self.viewer.may_read(&child.workflow) {
                        a.name href=(parts::run_path(child.id)) { (child.workflow) } " waits for approval before " code { (step) } ". "
                        a href=(parts::run_path(child.id)) { "Review it" }
                    } @else {
                        "Run " span.id { (child.id) } ", which you may not read, waits for approval."
                    }
                }
            }
        });
        let lines = parts::few_then_rest(lines.collect(), MOST_OTHERS);
        Ok(html! { @if !found.is_empty() { (waiting(html! { "A child run waits for approval" }, html! {}, lines)) } })
    }

    fn paused_workflow(&self) -> Markup {
        let page = parts::workflow_path(&self.run.workflow);
        html! { p { "Its workflow is paused. " a href=(page) { "Resume it on its page" } " to let it go on." } }
    }

    fn queued(&self) -> Markup {
        let is_paused = self.viewer.service.snapshot().state().is_paused(&self.run.workflow);
        html! {
            @if let Some(until) = self.detail.debounced_until {
                (waiting(html! { "Waiting for its events to be quiet" }, html! { "Goes on " (moment(until)) }, html! {
                    p.quiet { "If another event with its key comes before then, the run of that replaces it." }
                }))
            }
            @if let Some(Queue { holders, ahead }) = &self.detail.queue {
                (waiting(html! { "Queued under its workflow’s concurrency limit" }, html! {}, html! {
                    p {
                        "It waits for " @for holder in holders { (run_link(*holder)) " " } "to end"
                        @if *ahead == 0 { ", and is next." } @else { ", behind " (count(*ahead as usize, "queued run")) "." }
                    }
                }))
            }
            @if self.run.status == RunStatus::Queued && is_paused { (waiting(html! { "Queued" }, html! {}, self.paused_workflow())) }
        }
    }

    fn progress(&self) -> Markup {
        let fanning_out = self.detail.positions().iter().rev().filter_map(|at| Some((at, at.items.as_ref()?)));
        html! {
            @for (at, items @ Items { done, under_way, not_started }) in fanning_out.take(MOST_OTHERS) {
                (panel(Tone::Busy, html! { "Working through " (place(at)) }, html! { (items) }, html! {
                    progress value=(done) max=(done + under_way + not_started) aria-label="Done" {}
                }))
            }
        }
    }

    /// What a step waits for that will come by itself.
    fn wait(&self, at: &Position) -> Markup {
        let (nothing, place) = (|| html! {}, place(at));
        let is_calling =
            at.items.is_none() && at.connections.is_empty() && at.rounds.is_empty() && at.retries.is_empty();
        html! {
            @match (at.waiting_for, at.child) {
                (Some(WaitingFor::Time), _) => (waiting(html! { "Waiting at " (place) }, html! {
                    @if let Some(until) = at.waiting_until { "Goes on " (moment(until)) }
                }, nothing())),
                (Some(WaitingFor::Resume), _) if self.run.status != RunStatus::Queued => {
                    (waiting(html! { "Held before " (place) }, nothing(), self.paused_workflow()))
                },
                (_, Some(child)) => (panel(Tone::Busy, html! { "Waiting for a child run at " (place) }, run_link(child), nothing())),
                // Of a map's many bodies, its progress says as much.
                (Some(WaitingFor::Call), _) if is_calling && at.item.is_none() => {
                    (panel(Tone::Busy, html! { "Waiting for the answer to " (place) }, nothing(), nothing()))
                },
                _ => {},
            }
            @if let Some(rule) = &at.awaits {
                (waiting(html! { "Waiting for an event at " (place) }, expiry(at), html! {
                    p { "It takes " (rule) @if let Some(condition) = &rule.r#match { ", if " code { (condition) } } "." }
                }))
            }
            @for connection in &at.connections {
                (waiting(html! { "Waiting for a connection at " (place) }, nothing(), html! {
                    p {
                        "It calls through " code { (connection.name) } ", " (connection.reason())
                        @if let Some(until) = connection.held_until { " " (moment(until)) } ". "
                        @if self.viewer.may_read_config() { a href={ "/ui/connections#connection-" (connection.name) } { "See the connection" } }
                    }
                }))
            }
            @for round in &at.rounds {
                (waiting(html! { (round.title()) " of " (place) }, html! {
                    @if let Some(due) = round.due { "Due " (moment(due)) } @else { "Under way" }
                }, nothing()))
            }
            @for retry in &at.retries {
                (waiting(
                    html! { "Attempt " (retry.attempt.saturating_sub(1)) @if !self.detail.bodies.is_empty() { " of " (place) } " failed" },
                    html! { "The next is due " (moment(retry.due)) },
                    html! {
                        p.message { (parts::excerpt(&retry.error, LONGEST_ERROR)) }
                        p { a href={ (self.path) "/calls?failed=true" } { "See the failed attempts" } }
                    },
                ))
            }
        }
    }
}

fn callback(at: &Position) -> Markup {
    waiting(
        html! { "Waiting for a callback at " (place(at)) },
        expiry(at),
        html! {
            @if let Some(url) = &at.callback_url { p { code { "POST " (url) } } }
        },
    )
}
