//! The buttons that steer a run as a whole. Each appears for someone whom its operation would not refuse.

use maud::{Markup, html};

use super::Sheet;
use crate::model::{Permission, RunStatus};
use crate::ops::needs_to_restart;
use crate::server::console::parts::{self, Question, hidden};

const CANCEL: Question = Question::new(
    "Cancel run",
    "The run and its child runs end here, and cannot be redriven. Calls that were made are not undone.",
);
const CANCEL_AND_CLEAN_UP: Question = Question::new(
    CANCEL.label,
    "The run and its child runs start no further step, and cannot be redriven. Each ends once its undo and finally \
     steps have run. A call that has no undo is not undone.",
);
const CANCEL_BY_FORCE: Question = Question {
    id: "confirm-force",
    flag: Some("force"),
    ..Question::new(
        "Cancel by force",
        "The run and its child runs end at once. Their undo and finally steps are cut short or left out, so what \
         those would have cleaned up stays as it is.",
    )
};
const RERUN: Question = Question {
    id: "confirm-rerun",
    is_dangerous: false,
    ..Question::new(
        "Rerun",
        "A new run starts with the same input, on the current definition. It makes its calls again, under new \
         idempotency keys.",
    )
};

impl Sheet<'_> {
    pub fn right(&self, verb: &str) -> Permission {
        Permission::workflow(&self.run.workflow, verb)
    }

    fn rights_to_restart(&self) -> Vec<Permission> {
        needs_to_restart(&self.run.workflow, self.run.principal.as_deref())
    }

    pub fn may_restart(&self) -> bool {
        self.rights_to_restart().iter().all(|needed| self.viewer.may(needed))
    }

    fn ask(&self, verb: &str, question: Question) -> Markup {
        parts::guarded(self.viewer, &format!("{}/{verb}", self.path), self.path, question)
    }

    /// For a redrive or a skip, each of which is for this failure and no later one.
    pub fn form(&self, verb: &str, content: Markup) -> Markup {
        let content = html! { (hidden("events", self.run.state.events)) (content) };
        parts::form(self.viewer, &format!("{}/{verb}", self.path), self.path, content)
    }

    pub fn buttons(&self) -> Markup {
        let Self { viewer, run, detail, .. } = self;
        if !run.status.has_ended() {
            return parts::lacking(viewer, "Cancelling", [self.right("run")]).unwrap_or_else(|| self.cancel());
        }
        let is_redrivable = run.status == RunStatus::Failed && !detail.is_undone && !self.has_failed_its_parent;
        let is_rerunnable =
            run.parent().is_none() && viewer.service.snapshot().state().runnable(&run.workflow).is_some();
        let doing = if is_redrivable { "Redriving" } else { "Rerunning" };
        match parts::lacking(viewer, doing, self.rights_to_restart()) {
            Some(lacking) if is_redrivable || is_rerunnable => lacking,
            _ => html! {
                @if is_rerunnable { (self.ask("rerun", RERUN)) }
                @if is_redrivable { (self.redrive("failure", "Redrive", "Redrive", html! {})) }
            },
        }
    }

    fn cancel(&self) -> Markup {
        let (workflow, is_cleaning) = (self.workflow, self.detail.outcome.is_some());
        // A child may have something to clean up, whatever its parent has.
        let may_clean_up =
            !workflow.finally.is_empty() || workflow.all_steps().any(|it| it.cleans_up || it.child().is_some());
        html! {
            @match parts::lacking(self.viewer, "Cutting that short", [self.right("register")]) {
                None if may_clean_up || is_cleaning => (self.ask("cancel", CANCEL_BY_FORCE)),
                Some(lacking) if is_cleaning => (lacking),
                _ => {},
            }
            @if !is_cleaning { (self.ask("cancel", if may_clean_up { CANCEL_AND_CLEAN_UP } else { CANCEL })) }
        }
    }

    pub fn clean_up_again(&self) -> Markup {
        match parts::lacking(self.viewer, "Trying again", self.rights_to_restart()) {
            _ if !self.run.status.has_ended() => html! { p.quiet { "It can be tried again once the run has ended." } },
            // A child that has only its `finally` left would complete by this, behind its parent's back.
            _ if self.run.state.root.has_completed() && self.has_failed_its_parent => html! {},
            Some(lacking) => lacking,
            None => self.redrive("cleanup", "Try", "Try cleaning up again", hidden("cleanup", true)),
        }
    }

    fn redrive(&self, id: &str, verb: &str, label: &str, fields: Markup) -> Markup {
        let form = self.form(
            "redrive",
            html! {
                (fields)
                @if self.has_newer_definition {
                    button id={ (id) "-latest" } name="latest" value="true" { (verb) " on the current definition" }
                }
                button.primary id={ (id) "-again" } { (label) }
            },
        );
        parts::offer(
            &format!("{id}-{}", self.run.state.events),
            &format!("{label}…"),
            !self.fields.follows_action,
            form,
        )
    }
}
