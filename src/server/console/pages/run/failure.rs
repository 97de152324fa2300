//! The panels that say why a run has failed, what it has not cleaned up, and which ways lead on.

use maud::{Markup, html};

use super::{LONGEST_ERROR, Sheet};
use crate::base::Result;
use crate::model::Step;
use crate::server::console::pages::calls;
use crate::server::console::parts::{self, checkbox, in_item};

/// There can be a hundred.
const LONGEST_CLEANUP_ERROR: usize = 500;

impl Sheet<'_> {
    pub fn failures(&self) -> Result<Markup> {
        Ok(html! {
            @if self.detail.has_failed_to_clean_up() { (self.failed_cleanups()) }
            @if let Some(error) = &self.detail.error { (self.failure(error)?) }
        })
    }

    fn failure(&self, error: &str) -> Result<Markup> {
        let Self { run, detail, .. } = self;
        Ok(html! {
            section.panel.bad #failure {
                header {
                    h2 { "Failed" @if let Some(step) = &detail.failed_step { " at " code { (step) } } }
                    @if let Some(r#type) = detail.error_type { span.quiet { "Error type " code { (r#type) } } }
                }
                p.message { (parts::excerpt(error, LONGEST_ERROR)) }
                (self.last_attempt()?)
                @if let Some(parent) = run.parent().filter(|_| !detail.is_undone) {
                    @if self.has_failed_its_parent { p { "Redriving its parent " (parts::run_link(parent)) " takes this run up again." } }
                }
                @if detail.is_undone {
                    p {
                        "It cannot be redriven from here, since steps before the failure have been undone. "
                        @if run.parent().is_some() { "Its parent" } @else { "It" } " can be redriven from an earlier step, or rerun from the start."
                    }
                } @else if detail.is_at_fail_step {
                    p { "A plain redrive would only fail again. One from an earlier step may not." }
                }
                @if self.may_restart() && run.is_resumable() {
                    @if !self.has_failed_its_parent { (self.redrive_otherwise()) }
                    @if let Some(step) = self.failed_step().filter(|_| !detail.is_undone) { (self.skip(step)) }
                }
            }
        })
    }

    fn failed_step(&self) -> Option<&Step> {
        self.workflow.step(self.detail.failed_step.as_ref()?)
    }

    fn last_attempt(&self) -> Result<Markup> {
        let call = self.viewer.service.last_failed_call(self.run.id)?;
        let Some(call) = call.filter(|call| Some(&call.step) == self.detail.failed_step.as_ref()) else {
            return Ok(html! {});
        };
        let all = format!("{}/calls?visit={}&failed=true", self.path, call.visit);
        Ok(html! {
            details.way #last-attempt {
                summary { "The last attempt’s request and answer" }
                (calls::attempt(&call, self.values, |part| format!("{}/calls/{}/{part}", self.path, calls::LAST_FAILED)))
                p { a href=(all) { "See every failed attempt" } }
            }
        })
    }

    /// The workflow's own steps, as far as the run is known to have come to them.
    fn earlier_steps(&self) -> impl Iterator<Item = &Step> {
        let is_whole = self.detail.more_after.is_none() && self.detail.events.first().is_some_and(|it| it.id == 1);
        let has_come_to = |step: &Step| self.detail.events.iter().any(|it| it.step.as_deref() == Some(&step.name));
        self.workflow.steps.iter().filter(move |step| !is_whole || has_come_to(step))
    }

    fn redrive_otherwise(&self) -> Markup {
        let (typed, steps) = (|name| self.fields.typed(name), self.earlier_steps().map(|step| &step.name));
        let form = self.form("redrive", html! {
            (parts::choice_field("From the step", "from", typed("from").unwrap_or_default(), Some("Where it failed"), steps))
            .stack.wide {
                (checkbox("With new idempotency keys, for a backend that replays a saved failure", "new_keys", typed("new_keys").is_some()))
                @if self.has_newer_definition {
                    (checkbox("On the current definition", "latest", typed("latest").is_some()))
                }
            }
            button { "Redrive like this" }
        });
        html! {
            details.way id={ "otherwise-" (self.run.state.events) } open[typed("from").or(typed("new_keys")).is_some()] {
                summary { "Redrive from an earlier step, or with new keys" }
                (form)
            }
        }
    }

    fn skip(&self, step: &Step) -> Markup {
        let (reason, result) = (self.fields.typed("reason"), self.fields.typed("result"));
        let lacking = |doing| parts::lacking(self.viewer, doing, [self.right("register")]);
        let form = self.form("skip", html! {
            label.field.wide { span { "Reason" } input name="reason" value=[reason] required maxlength="1000" autocomplete="off"; }
            (lacking("Giving a result").unwrap_or_else(|| parts::json_field("Its result, as JSON (optional)", "result", result)))
            button { "Skip " (step.name) " and go on" }
        });
        html! {
            details.way id={ "skip-" (self.run.state.events) } open[reason.or(result).is_some()] {
                summary { "Take the step as done" }
                (lacking("Skipping more than a plain call").filter(|_| !step.is_plain_call()).unwrap_or(form))
            }
        }
    }

    fn failed_cleanups(&self) -> Markup {
        html! {
            section.panel.bad #not-cleaned {
                header { h2 { "Cleaning up has failed" } span.quiet { "What these were to clean up may still be there" } }
                ul.leftovers tabindex="0" {
                    @for failed in &self.detail.failed_cleanups {
                        li {
                            strong { (failed.title()) } (in_item(failed.item.as_deref()))
                            @if let Some(step) = &failed.failed_step { " at " code { (step) } }
                            p.message { (parts::excerpt(&failed.error, LONGEST_CLEANUP_ERROR)) }
                        }
                    }
                    @for child in &self.detail.unclean_children { li { "In the child run " (parts::run_link(*child)) } }
                }
                @if self.detail.may_have_more_failed_cleanups() { p.quiet { "There may be more. These are the oldest." } }
                @if !self.detail.failed_cleanups.is_empty() { (self.clean_up_again()) }
            }
        }
    }
}
