//! Telling of the runs that a command has started, and following a run as it goes on.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Serialize;

use super::client::run_route;
use super::screen::Screen;
use super::timeline::Timeline;
use super::{Context, Exit};
use crate::base::{Error, ErrorKind, Id, Result};
use crate::engine::hooks::DeliveryStatus;
use crate::model::RunStatus;
use crate::ops::RunDetail;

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
pub fn follow(context: &mut Context, id: &str, until_end: bool) -> Result<RunDetail> {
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
