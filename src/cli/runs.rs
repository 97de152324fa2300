//! `runs`.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use http::{HeaderMap, Method};
use serde::Serialize;

use super::args::RunsCommand;
use super::client::{Route, route};
use super::screen::{Screen, cell, moment, optional, status_style, style, warn};
use super::timeline::Timeline;
use super::workflows::workflow_route;
use super::{Context, Exit, calls, steer};
use crate::base::{Error, ErrorKind, Id, Json, Result};
use crate::engine::hooks::DeliveryStatus;
use crate::model::{Params, RunStatus, WorkflowName};
use crate::ops::{CancelOptions, RedriveOptions, RunDetail, Started, WorkflowView};
use crate::rehearsal::Transcript;
use crate::store::RunSummary;
use crate::tree::shell_word;

const FIRST_LOOK: Duration = Duration::from_millis(10);
const SLOWEST_LOOK: Duration = Duration::from_millis(500);

/// The answer to a command that starts runs. It has `results` whenever `--wait` was given.
#[derive(Serialize)]
pub struct Awaited<'a, T> {
    #[serde(flatten)]
    pub answer: &'a T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Vec<RunDetail>>,
}

pub fn payload(context: &Context, json: Option<String>) -> Result<Vec<u8>> {
    let text = json.unwrap_or_else(|| "{}".into());
    if text == "-" {
        return context.read_stdin();
    }
    if let Err(problem) = Json::from_text(text.trim_start_matches('\u{feff}').into()) {
        let hint = match text.trim_start_matches('@') {
            file if Path::new(file).is_file() => format!("to send a file, write - < {}", shell_word(file)),
            _ => r#"put it in single quotes, with double quotes inside, as in '{"id": 7}'"#.into(),
        };
        return Err(Error::invalid(format!("the payload is not valid JSON: {problem}; {hint}")));
    }
    Ok(text.into_bytes())
}

pub fn run_route(id: &str) -> Result<Route> {
    // These would not stay one segment of a URL.
    if matches!(id, "" | "." | "..") {
        return Err(Error::not_found(format!("there is no run {id:?}")));
    }
    Ok(route("/runs").segment(id))
}

pub fn with_key(key: Option<String>) -> Result<HeaderMap> {
    let key = key.map(|key| http::HeaderValue::from_bytes(key.as_bytes())).transpose();
    let key = key.map_err(|_| Error::invalid("the idempotency key holds a control character"))?;
    Ok(HeaderMap::from_iter(key.map(|key| (http::HeaderName::from_static("idempotency-key"), key))))
}

/// Reports runs that were started, and with `wait` follows them. Then a run that does not complete is a failure.
pub fn announce(context: &mut Context, answer: &impl Serialize, runs: &[Id], wait: bool) -> Result<Exit> {
    let has_daemon = context.client.has_daemon()?;
    if !wait || !has_daemon {
        let verb = if has_daemon { "Started" } else { "Queued" };
        context.show(&Awaited { answer, results: wait.then(Vec::new) }, |screen, _| {
            for id in runs {
                screen.line(format_args!("{verb} run {id}."));
            }
        })?;
        if !has_daemon {
            Screen::new().line("No daemon is running, so that is queued until `hookwright serve` starts.").to_stderr();
        }
        return Ok(if wait { Exit::Failure } else { Exit::Success });
    }
    let (mut pending, mut results, mut exit) = (VecDeque::from(runs.to_vec()), Vec::new(), Exit::Success);
    while let Some(id) = pending.pop_front() {
        match follow(context, &id.to_string(), true) {
            Ok(run) => {
                pending.extend(run.deliveries.iter().filter_map(|delivery| delivery.run_id));
                if runs.contains(&id) && run.summary.status != RunStatus::Completed {
                    exit = Exit::Failure;
                }
                results.push(run);
            }
            Err(error) if error.kind == ErrorKind::NotFound => {
                Screen::new()
                    .line(format_args!("Run {id} completed. It was transient, so no record is kept."))
                    .to_stderr();
            }
            Err(error) if error.kind == ErrorKind::Forbidden && !runs.contains(&id) => {}
            Err(error) => {
                let message = format!("run {id} has started, but cannot be followed: {error}");
                return Err(Error { message, ..error });
            }
        }
        if !pending.is_empty() && !context.wants_json() {
            Screen::new().end().to_stdout();
        }
    }
    context.show(&Awaited { answer, results: Some(results) }, |_, _| {})?;
    Ok(exit)
}

/// Reads a run's whole history. It is kept if JSON is wanted, and otherwise printed as it comes.
fn follow(context: &mut Context, id: &str, until_end: bool) -> Result<RunDetail> {
    let (mut id, mut events, mut pause) = (id.to_owned(), Vec::new(), FIRST_LOOK);
    let (mut timeline, mut after) = (Timeline::default(), None);
    loop {
        let mut run: RunDetail = context.client.get(run_route(&id)?.query("after", after))?;
        after = run.events.last().map(|event| event.id).or(after);
        pause = if run.events.is_empty() { SLOWEST_LOOK.min(pause * 2) } else { FIRST_LOOK };
        let is_delivering = run.deliveries.iter().any(|it| it.status == DeliveryStatus::Pending && it.attempts == 0);
        let is_over = run.more_after.is_none() && (!until_end || (run.summary.status.has_ended() && !is_delivering));
        if context.wants_json() {
            events.append(&mut run.events);
        } else {
            let mut screen = Screen::new();
            timeline.extend(&mut screen, &run, until_end);
            if is_over {
                timeline.end(&mut screen, &run);
            }
            screen.to_stdout();
        }
        if is_over {
            return Ok(RunDetail { events, ..run });
        }
        if run.more_after.is_none() {
            if !context.client.has_daemon()? {
                return Err(Error::conflict("no daemon is running, so the run cannot go on; start `hookwright serve`"));
            }
            std::thread::sleep(pause);
        }
        id = run.summary.id.to_string();
    }
}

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
            steer::redrive(context, &which, &RedriveOptions { latest, cleanup, new_keys, from })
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
    let body = payload(context, json)?;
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
        let (status, started) =
            ((status_style(run.status), run.status.to_string()), (style::DIM, moment(run.created_at)));
        let took = optional(run.ended_at.map(|end| (end - run.created_at).rounded()));
        let (principal, title) = (optional(run.principal.as_ref()), optional(run.caption.title.as_ref()));
        [cell(run.id), cell(&run.workflow), status, started, took, principal, cell(run.revision), title]
    });
    screen.table(["ID", "WORKFLOW", "STATUS", "STARTED", "TOOK", "PRINCIPAL", "REVISION", "TITLE"], rows, "No runs.");
}
