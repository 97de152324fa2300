//! The panels above the timeline: what a run waits for, why it failed, and what it has not cleaned up.

use maud::{Markup, html};

use super::{LONGEST_ERROR, buttons, within};
use crate::base::{Result, unmasked};
use crate::engine::{Run, WaitingFor};
use crate::model::{Key, Literal, Param, ParamType, Permission, RunStatus};
use crate::ops::{GateView, Position, RunDetail};
use crate::plan::edit::lift_command;
use crate::server::console::actions::FIELD;
use crate::server::console::data::Values;
use crate::server::console::parts::{self, moment, run_path};
use crate::server::console::request::{Fields, Viewer};

/// Of the bodies that need nobody, how many get a panel.
const MOST_OTHERS: usize = 5;
/// There can be a hundred.
const LONGEST_CLEANUP_ERROR: usize = 500;

pub struct Standing<'a> {
    pub viewer: &'a Viewer,
    pub fields: &'a Fields,
    pub run: &'a Run,
    pub detail: &'a RunDetail,
    pub values: &'a Values,
}

fn item(item: Option<&String>) -> Markup {
    html! { @if let Some(item) = item { " " (within(item)) " " code { (item) } } }
}

fn place(at: &Position) -> Markup {
    html! { code { (at.step.as_deref().unwrap_or_default()) } (item(at.item.as_ref())) }
}

fn expiry(at: &Position) -> Markup {
    html! { @if let Some(until) = at.waiting_until { span.quiet { "Expires " (moment(until)) } } }
}

impl Standing<'_> {
    pub fn render(&self) -> Result<Markup> {
        let (urgent, others): (Vec<_>, Vec<_>) = self.detail.positions().iter().partition(|at| at.needs_someone());
        let others: Vec<_> = others.into_iter().map(|at| self.pause(at)).filter(|it| !it.0.is_empty()).collect();
        Ok(html! {
            (self.failed_cleanups())
            (self.failure())
            (self.cleaning_up())
            (self.debouncing())
            @for at in urgent {
                @if at.waiting_for == Some(WaitingFor::Approval) { (self.gate(at)?) } @else { (callback(at)) }
            }
            @if self.detail.may_wait_for_more() { p.quiet { "More bodies may be waiting. They appear as these go on." } }
            @for panels in others.iter().take(MOST_OTHERS) { (panels) }
            @if others.len() > MOST_OTHERS { p.quiet { "More bodies wait for a time, an event or another attempt." } }
            (self.progress())
        })
    }

    fn failure(&self) -> Markup {
        let Self { viewer, run, detail, .. } = self;
        html! {
            @if let Some(error) = &detail.error {
                section.panel.bad {
                    header {
                        h2 { "Failed" @if let Some(step) = &detail.failed_step { " at " code { (step) } } }
                        @if let Some(r#type) = detail.error_type { span.quiet { "Error type " code { (r#type) } } }
                    }
                    p.message { (parts::excerpt(error, LONGEST_ERROR)) }
                    @if detail.is_undone {
                        p.quiet {
                            "It cannot be redriven, since steps before the failure have been undone. "
                            @if run.parent().is_some() { "Its parent" } @else { "It" } " can be run again from the start."
                        }
                    } @else if detail.is_at_fail_step {
                        p.quiet {
                            "A redrive would only fail again. " code { "hookwright runs redrive " (run.id) " --from STEP" }
                            " goes on from an earlier step."
                        }
                    } @else if buttons::has_failed_its_parent(viewer, run) {
                        p.quiet { "Redriving its parent takes this run up again." }
                    }
                }
            }
        }
    }

    fn failed_cleanups(&self) -> Markup {
        html! {
            @if self.detail.has_failed_to_clean_up() {
                section.panel.bad #not-cleaned {
                    header { h2 { "Cleaning up has failed" } span.quiet { "What these were to clean up may still be there" } }
                    ul.leftovers tabindex="0" {
                        @for failed in &self.detail.failed_cleanups {
                            li {
                                strong { (failed.title()) } (item(failed.item.as_ref()))
                                @if let Some(step) = &failed.failed_step { " at " code { (step) } }
                                p.message { (parts::excerpt(&failed.error, LONGEST_CLEANUP_ERROR)) }
                            }
                        }
                        @for child in &self.detail.unclean_children { li { "In the child run " (parts::run_link(*child)) } }
                    }
                    @if self.detail.may_have_more_failed_cleanups() { p.quiet { "There may be more. These are the oldest." } }
                    @if !self.detail.failed_cleanups.is_empty() { (buttons::clean_up_again(self.viewer, self.fields, self.run)) }
                }
            }
        }
    }

    fn cleaning_up(&self) -> Markup {
        html! {
            @if let Some(outcome) = self.detail.outcome {
                section.panel.busy #cleaning {
                    header { h2 { "Cleaning up" } }
                    p {
                        @if outcome == RunStatus::Cancelled { "The run is cancelled." } @else { "Its steps have " (outcome) "." }
                        " It ends once its undo and finally steps have run."
                    }
                }
            }
        }
    }

    fn debouncing(&self) -> Markup {
        html! {
            @if let Some(until) = self.detail.debounced_until {
                section.panel.waiting {
                    header { h2 { "Waiting for its events to be quiet" } span.quiet { "Goes on " (moment(until)) } }
                    p.quiet { "If another event with its key comes before then, the run of that replaces it." }
                }
            }
        }
    }

    fn progress(&self) -> Markup {
        let fanning_out = self.detail.bodies.iter().rev().filter_map(|at| Some((at, at.items.as_ref()?)));
        html! {
            @for (at, items) in fanning_out.take(MOST_OTHERS) {
                section.panel.busy { header { h2 { "Working through " (place(at)) } span.quiet { (items) } } }
            }
        }
    }

    /// What a step waits for that will come by itself.
    fn pause(&self, at: &Position) -> Markup {
        html! {
            @if at.waiting_for == Some(WaitingFor::Time) {
                section.panel.waiting {
                    header {
                        h2 { "Waiting at " (place(at)) }
                        @if let Some(until) = at.waiting_until { span.quiet { "Goes on " (moment(until)) } }
                    }
                }
            }
            @if at.waiting_for == Some(WaitingFor::Resume) {
                section.panel.waiting {
                    header { h2 { "Held before " (place(at)) } }
                    p { "Its workflow is paused. " code { (lift_command(&Key::runnable(&self.run.workflow))) } " lets it go on." }
                }
            }
            @if let Some(rule) = &at.awaits {
                section.panel.waiting {
                    header { h2 { "Waiting for an event at " (place(at)) } (expiry(at)) }
                    p { "It takes " (rule) @if let Some(condition) = &rule.r#match { ", if " code { (condition) } } "." }
                }
            }
            @for connection in &at.connections {
                section.panel.waiting {
                    header { h2 { "Waiting for a connection at " (place(at)) } }
                    p {
                        "It calls through " code { (connection.name) } ", " (connection.reason())
                        @if let Some(until) = connection.held_until { " " (moment(until)) } "."
                    }
                }
            }
            @for round in &at.rounds {
                section.panel.waiting {
                    header {
                        h2 { (round.title()) " of " (place(at)) }
                        span.quiet { @if let Some(due) = round.due { "Due " (moment(due)) } @else { "Under way" } }
                    }
                }
            }
            @for retry in &at.retries {
                section.panel.waiting {
                    header {
                        h2 {
                            "Attempt " (retry.attempt.saturating_sub(1))
                            @if !self.detail.bodies.is_empty() { " of " (place(at)) } " failed"
                        }
                        span.quiet { "The next is due " (moment(retry.due)) }
                    }
                    p.message { (parts::excerpt(&retry.error, LONGEST_ERROR)) }
                }
            }
        }
    }

    fn gate(&self, at: &Position) -> Result<Markup> {
        let Self { viewer, fields, run, values, .. } = self;
        // It can be on any page of the history.
        let asked = at.asked_in.map(|event| viewer.service.event_of(run, event)).transpose()?.flatten();
        let (Some(step), Some(asked)) = (&at.step, asked) else { return Ok(html! {}) };
        let (path, needed) = (run_path(run.id), Permission::approve(&run.workflow, step));
        let decide = |verb| format!("{path}/steps/{step}/{verb}");
        let visit = asked.visit.unwrap_or(run.state.root.visit);
        // Each wait is another element, so that an update never turns one gate's form into the next one's.
        let id = format!("gate-{step}-{visit}-{}", asked.id);
        let summary = format!(
            "Decide on {step}{}…",
            at.item.as_ref().map(|it| format!(" {} {it}", within(it))).unwrap_or_default()
        );
        Ok(html! {
            section.panel.waiting id={ "asked-" (asked.id) } {
                header { h2 { "Waiting for approval before " (place(at)) } (expiry(at)) }
                @if let Some(gate) = &at.approval { (terms(gate)) }
                @if let Some(payload) = &asked.value { (values.show("Payload", payload, asked.id, true)) }
                @if viewer.may(&needed) {
                    @let form = parts::form(viewer, &decide("approve"), &path, html! {
                        // Enter in the field presses a form's first button. It must not approve what was about to be rejected.
                        button disabled hidden {}
                        input type="hidden" name="visit" value=(visit);
                        @for field in at.approval.iter().filter(|gate| gate.values.is_none()).flat_map(|gate| &gate.fields) {
                            (field_input(field))
                        }
                        input name="reason" aria-label="Reason" placeholder="Reason (optional)" maxlength="1000" autocomplete="off";
                        button.primary { "Approve" }
                        button.danger formaction=(decide("reject")) { "Reject" }
                    });
                    (parts::offer(&id, &summary, fields, form))
                } @else {
                    p.quiet { "Deciding needs " code { (needed) } ", which you do not hold." }
                }
            }
        })
    }
}

fn terms(gate: &GateView) -> Markup {
    html! {
        @if let Some(message) = &gate.message { p.message { (unmasked(message)) } }
        @if gate.count > 1 {
            p.quiet {
                (gate.approved_by.len()) " of " (gate.count) " approvals"
                @if !gate.approved_by.is_empty() { ", by " (gate.approved_by.join(" and ")) }
            }
        }
        @if let Some(Literal(values)) = &gate.values { p { "With the fields " code { (unmasked(&values.to_string())) } } }
    }
}

/// One that is left blank gets its default.
fn field_input(field: &Param) -> Markup {
    let typed = |Literal(value): &Literal| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let (name, default) = (format!("{FIELD}{}", field.name), field.default.as_ref().map(typed));
    let choices = match field.r#type {
        ParamType::Boolean => vec!["true".into(), "false".into()],
        _ => Vec::from_iter(field.r#enum.iter().map(typed)),
    };
    html! {
        label title=[&field.description] {
            (field.name) " "
            @if choices.is_empty() {
                input name=(name) placeholder=[default] autocomplete="off";
            } @else {
                select name=(name) {
                    option value="" { @if let Some(default) = default { (default) " (default)" } }
                    @for choice in choices { option { (choice) } }
                }
            }
        }
    }
}

fn callback(at: &Position) -> Markup {
    html! {
        section.panel.waiting {
            header { h2 { "Waiting for a callback at " (place(at)) } (expiry(at)) }
            @if let Some(url) = &at.callback_url { p { code { "POST " (url) } } }
        }
    }
}
