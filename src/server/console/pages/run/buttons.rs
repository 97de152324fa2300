//! The buttons that steer a run as a whole. Each appears for someone whom its operation would not refuse.

use maud::{Markup, html};

use crate::engine::Run;
use crate::model::{Permission, RunStatus, Workflow};
use crate::ops::RunDetail;
use crate::server::console::parts::{self, Question, run_path};
use crate::server::console::request::{Fields, Viewer};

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

/// Such a run is taken up again by redriving its parent.
pub fn has_failed_its_parent(viewer: &Viewer, run: &Run) -> bool {
    viewer.service.has_failed_its_parent(run).unwrap_or(false)
}

fn may(viewer: &Viewer, run: &Run, verb: &str) -> bool {
    viewer.may(&Permission::workflow(&run.workflow, verb))
}

fn may_restart(viewer: &Viewer, run: &Run) -> bool {
    may(viewer, run, "run") && run.principal.as_ref().is_none_or(|it| viewer.may(&Permission::impersonate(it)))
}

pub fn heading(viewer: &Viewer, fields: &Fields, run: &Run, detail: &RunDetail, workflow: &Workflow) -> Markup {
    let (path, failure) = (run_path(run.id), format!("failure-{}", run.state.events));
    html! {
        @if !run.status.has_ended() {
            @if may(viewer, run, "run") { (cancel(viewer, run, detail, workflow)) }
        } @else if run.status == RunStatus::Failed && may_restart(viewer, run) {
            @if !detail.is_undone && !has_failed_its_parent(viewer, run) {
                @let form = redrive(viewer, run, "Redrive", html! { button.primary #redrive { "Redrive" } });
                (parts::offer(&failure, "Redrive…", fields, form))
            } @else if detail.is_undone && run.parent().is_none() {
                @let button = html! {
                    // A form that is sent twice leads to the same new run.
                    input type="hidden" name="key" value=(format!("{:032x}", rand::random::<u128>()));
                    button.primary #rerun { "Run again" }
                };
                (parts::offer(&failure, "Run again…", fields, parts::form(viewer, &format!("{path}/rerun"), &path, button)))
            }
        }
    }
}

fn cancel(viewer: &Viewer, run: &Run, detail: &RunDetail, workflow: &Workflow) -> Markup {
    let (path, is_cleaning) = (run_path(run.id), detail.outcome.is_some());
    let ask = |question| parts::guarded(viewer, &format!("{path}/cancel"), &path, question);
    // A child may have something to clean up, whatever its parent has.
    let may_clean_up =
        !workflow.finally.is_empty() || workflow.all_steps().any(|it| it.cleans_up || it.child().is_some());
    html! {
        @if (may_clean_up || is_cleaning) && may(viewer, run, "register") { (ask(CANCEL_BY_FORCE)) }
        @if !is_cleaning { (ask(if may_clean_up { CANCEL_AND_CLEAN_UP } else { CANCEL })) }
    }
}

pub fn clean_up_again(viewer: &Viewer, fields: &Fields, run: &Run) -> Markup {
    // A child that has only its `finally` left would complete by this, behind its parent's back.
    let is_its_own = !(run.state.root.has_completed() && has_failed_its_parent(viewer, run));
    html! {
        @if run.status.has_ended() && may_restart(viewer, run) && is_its_own {
            @let form = redrive(viewer, run, "Try", html! {
                input type="hidden" name="cleanup" value="true";
                button.primary #clean-up { "Try cleaning up again" }
            });
            (parts::offer(&format!("cleanup-{}", run.state.events), "Try cleaning up again…", fields, form))
        }
    }
}

fn redrive(viewer: &Viewer, run: &Run, verb: &str, button: Markup) -> Markup {
    let (path, snapshot) = (run_path(run.id), viewer.service.snapshot());
    let has_changed = snapshot.state().runnable(&run.workflow).is_some_and(|current| current.hash != run.definition);
    let content = html! {
        input type="hidden" name="events" value=(run.state.events);
        @if has_changed {
            button id={ (verb.to_lowercase()) "-latest" } name="latest" value="true" { (verb) " on the current definition" }
        }
        (button)
    };
    parts::form(viewer, &format!("{path}/redrive"), &path, content)
}
