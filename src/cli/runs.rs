//! `runs`.

use http::Method;

use super::args::RunsCommand;
use super::client::{run_route, with_key, workflow_route};
use super::follow::{announce, follow};
use super::screen::{Screen, cell, moment, optional, status_style, style, warn};
use super::{Context, Exit, calls, steer};
use crate::base::{Error, ErrorKind, Result};
use crate::model::{Params, WorkflowName};
use crate::ops::{CancelOptions, RedriveOptions, Started, WorkflowView};
use crate::rehearsal::Transcript;
use crate::store::RunSummary;

pub fn run(context: &mut Context, command: RunsCommand) -> Result<Exit> {
    match command {
        RunsCommand::List { filters, limit } => {
            let runs = context.client.list(filters.route(), limit.limit)?;
            context.show(&runs, |screen, runs| draw_list(screen, runs))
        }
        RunsCommand::Show { id, curl: Some(number), .. } => calls::curl(context, &id, number),
        RunsCommand::Show { id, calls: true, .. } => calls::list(context, &id),
        RunsCommand::Show { id, follow: until_end, .. } => {
            let run = follow(context, &id, until_end)?;
            context.show(&run, |_, _| {})
        }
        RunsCommand::Start { workflow, json, params, wait, idempotency_key } => {
            let (body, route) =
                (input_for(context, &workflow, json, &params)?, workflow_route(&workflow).segment("runs"));
            let started: Started = context.client.send_bytes(Method::POST, route, with_key(idempotency_key)?, body)?;
            if started.duplicate && !wait {
                return context.tell(&started, format!("This repeats run {}, so nothing starts.", started.run_id));
            }
            announce(context, &started, &[started.run_id], wait)
        }
        RunsCommand::ToTest { id } => {
            let transcript: Transcript = context.client.get(run_route(&id)?.segment("test"))?;
            transcript.warning.iter().for_each(warn);
            context.show(&transcript, |screen, it| _ = screen.lines(&it.yaml))
        }
        RunsCommand::Rerun { which, wait } => steer::rerun(context, which, wait),
        RunsCommand::Cancel { which, force } => steer::cancel(context, &which, &CancelOptions { force }),
        RunsCommand::Redrive { which, latest, cleanup, new_keys, from } => {
            steer::redrive(context, which, &RedriveOptions { latest, cleanup, new_keys, from })
        }
        RunsCommand::Skip { id, reason, result } => steer::skip(context, &id, reason, result),
        RunsCommand::Approve(args) => steer::decide(context, args, true),
        RunsCommand::Reject(args) => steer::decide(context, args, false),
    }
}

/// One that does not fit is refused here, since its run could only fail.
fn input_for(
    context: &mut Context,
    workflow: &WorkflowName,
    json: Option<String>,
    typed: &[(String, String)],
) -> Result<Vec<u8>> {
    let body = context.payload(json)?;
    let declared = match context.client.get::<WorkflowView>(workflow_route(workflow)) {
        // The start is refused too, and says what that needs.
        Err(error) if error.kind == ErrorKind::Forbidden => return Ok(body),
        view => view?.params,
    };
    if declared.is_empty() && typed.is_empty() {
        return Ok(body);
    }
    let (params, typed) =
        (Params { all: &declared, noun: "parameter" }, typed.iter().map(|(name, text)| (&**name, &**text)));
    let input = params.input(context.parse(&body, "the input")?, typed, context.settings.limits.max_depth);
    input
        .map(|input| input.text().as_bytes().into())
        .map_err(|problem| Error::invalid(format!("the input does not fit {workflow}: {problem}")))
}

fn draw_list(screen: &mut Screen, runs: &[RunSummary]) {
    let rows = runs.iter().map(|run| {
        let status = match run.has_failed_cleanup {
            true => (style::BAD, format!("{}, not cleaned", run.status)),
            false => (status_style(run.status), run.status.to_string()),
        };
        let started = (style::DIM, moment(run.created_at));
        let took = optional(run.ended_at.map(|end| (end - run.created_at).rounded()));
        let (principal, title) = (optional(run.principal.as_ref()), optional(run.caption.title.as_ref()));
        [cell(run.id), cell(&run.workflow), status, started, took, principal, cell(run.revision), title]
    });
    screen.table(["ID", "WORKFLOW", "STATUS", "STARTED", "TOOK", "PRINCIPAL", "REVISION", "TITLE"], rows, "No runs.");
}
