//! `workflow`.

use http::Method;

use super::args::WorkflowCommand;
use super::client::{route, workflow_route};
use super::screen::{Screen, cell, optional, style};
use super::{Context, Exit};
use crate::base::{Result, shortened};
use crate::model::{Key, RunStatus};
use crate::ops::WorkflowView;
use crate::plan::edit::lift_command;

const LONGEST_DESCRIPTION: usize = 60;

pub fn run(context: &mut Context, command: WorkflowCommand) -> Result<Exit> {
    let (workflow, verb) = match command {
        WorkflowCommand::List => {
            let workflows = context.client.list(route("/workflows"), u32::MAX)?;
            return context.show(&workflows, |screen, workflows| table(screen, workflows));
        }
        WorkflowCommand::Pause { workflow } => (workflow, "pause"),
        WorkflowCommand::Resume { workflow } => (workflow, "resume"),
    };
    let view: WorkflowView = context.client.call(Method::POST, workflow_route(&workflow).segment(verb))?;
    let sentence = match view.paused {
        true => {
            format!("Runs of {workflow} start no further step until `{}`.", lift_command(&Key::runnable(&workflow)))
        }
        false => format!("Runs of {workflow} go on."),
    };
    context.tell(&view, sentence)
}

fn table(screen: &mut Screen, workflows: &[WorkflowView]) {
    let rows = workflows.iter().map(|it| {
        let state = if it.paused { (style::BAD, "paused".into()) } else { (style::GOOD, "active".into()) };
        let count = |status| optional(it.live_runs.as_ref().and_then(|counts| counts.get(&status)));
        let [queued, running, waiting] = [RunStatus::Queued, RunStatus::Running, RunStatus::Paused].map(count);
        let description = it.description.as_deref().and_then(|text| text.lines().next()).unwrap_or_default();
        [
            cell(&it.name),
            state,
            optional(it.source.as_ref()),
            queued,
            running,
            waiting,
            cell(shortened(description, LONGEST_DESCRIPTION)),
        ]
    });
    screen.table(["NAME", "STATE", "SOURCE", "QUEUED", "RUNNING", "WAITING", "DESCRIPTION"], rows, "No workflows.");
}
