//! How a run stands, and what can be done about it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::screen::{Screen, cell, moment, status_style, style};
use crate::base::{Time, count, shortened};
use crate::engine::{Trigger, WaitingFor};
use crate::model::{ErrorType, Key, Param, RunStatus};
use crate::ops::{GateView, Position, Queue, RunDetail, decision_command};
use crate::plan::edit::lift_command;

const LONGEST_OUTPUT: usize = 2000;
/// Of the bodies that need nobody, how many the footer names for each thing that they can be doing.
const MOST_OF_A_KIND: usize = 5;
/// How many waits and retries in bodies are told of as they happen. Gates are told of without a limit.
const MOST_NEWS: usize = 50;
const BETWEEN_COUNTS: Duration = Duration::from_secs(10);

/// Says once what a run that is being followed has come to wait for.
#[derive(Default)]
pub struct News {
    hinted_at: Option<u32>,
    told_of_retry: Option<Time>,
    /// By the event that asks.
    gates: HashSet<u32>,
    others: HashSet<String>,
    has_told_of_cleanup: bool,
    counted_at: Option<Instant>,
}

impl News {
    pub fn tell(&mut self, screen: &mut Screen, run: &RunDetail) {
        if run.bodies.is_empty() {
            self.of_own_step(screen, run);
        } else if run.more_after.is_none() {
            self.of_bodies(screen, run);
        }
    }

    fn of_own_step(&mut self, screen: &mut Screen, run: &RunDetail) {
        let newest = run.events.last().map(|event| event.id);
        if run.summary.status == RunStatus::Paused && newest > self.hinted_at {
            self.hinted_at = newest;
            fields(screen, "Waiting", style::PLAIN, wait(run, &run.position));
            run.position.approval.iter().for_each(|gate| terms(screen, gate));
        }
        fields(screen, "Waiting", style::PLAIN, debounce(run).filter(|text| self.others.insert(text.clone())));
        let retry_due = run.position.retries.iter().map(|retry| retry.due).max();
        if retry_due > self.told_of_retry {
            self.told_of_retry = retry_due;
            fields(screen, "Retrying", style::NOTE, retries(run, &run.position));
        }
    }

    fn of_bodies(&mut self, screen: &mut Screen, run: &RunDetail) {
        // One that has completed its steps cleans up as a matter of course.
        let has_stopped = run.outcome.is_some_and(|outcome| outcome != RunStatus::Completed);
        if !std::mem::replace(&mut self.has_told_of_cleanup, has_stopped) && has_stopped {
            cleaning_up(screen, run);
        }
        let mut is_new = |text: &String| self.others.len() < MOST_NEWS && self.others.insert(text.clone());
        for at in &run.bodies {
            let waits = wait(run, at).filter(|text| match (at.asked_in, at.waiting_for) {
                (Some(event), _) => self.gates.insert(event),
                (_, Some(WaitingFor::Callback | WaitingFor::Event | WaitingFor::Time)) => is_new(text),
                _ => false,
            });
            fields(screen, "Waiting", style::PLAIN, waits);
            fields(screen, "Retrying", style::NOTE, retries(run, at).filter(&mut is_new));
        }
    }

    /// A sign of life, while the timeline leaves items out.
    pub fn count_items(&mut self, screen: &mut Screen, run: &RunDetail) {
        if self.counted_at.get_or_insert_with(Instant::now).elapsed() >= BETWEEN_COUNTS {
            self.counted_at = None;
            fields(screen, "Progress", style::PLAIN, run.bodies.iter().rev().find_map(progress));
        }
    }
}

pub fn footer(screen: &mut Screen, run: &RunDetail) {
    let status = run.summary.status;
    let told = match run.has_failed_to_clean_up() {
        false => (status_style(status).bold(), status.to_string()),
        true => (style::ERROR, format!("{status}, and has FAILED TO CLEAN UP")),
    };
    screen.end().field("Status", told);
    cleaning_up(screen, run);
    fields(screen, "Waiting", style::PLAIN, debounce(run).or_else(|| queue(run)));
    under_way(screen, run);
    if let Some(output) = run.output.as_ref().map(|output| output.node().to_string()) {
        let rest = if output.chars().nth(LONGEST_OUTPUT).is_some() { " (--format json has all of it)" } else { "" };
        screen.field("Output", cell(shortened(&output, LONGEST_OUTPUT) + rest));
    }
    if let (Some(error), Some(r#type)) = (&run.error, run.error_type) {
        screen.field("Error", (style::BAD, format!("{error} ({type})")));
    }
    failed_cleanups(screen, run);
    way_on(screen, run);
    for delivery in &run.deliveries {
        let outcome = match (delivery.run_id, &delivery.error) {
            (Some(id), _) => format!("started run {id}"),
            (None, Some(error)) => format!("is {}: {error}", delivery.status),
            (None, None) => format!("is {}", delivery.status),
        };
        screen.field("Hook", cell(format_args!("{} {outcome}", delivery.hook)));
    }
}

fn fields(screen: &mut Screen, label: &str, style: anstyle::Style, texts: impl IntoIterator<Item = String>) {
    for text in texts {
        screen.field(label, (style, text));
    }
}

/// A step with the branches and items that it stands in.
pub fn step_in(step: &str, item: Option<&str>) -> String {
    item.map_or_else(|| step.into(), |item| format!("{step}[{item}]"))
}

fn place(at: &Position) -> String {
    step_in(at.step.as_deref().unwrap_or_default(), at.item.as_deref())
}

/// Only where there are bodies can it be in doubt which step is meant.
fn naming(run: &RunDetail, word: &str, at: &Position) -> String {
    if run.bodies.is_empty() { String::new() } else { format!(" {word} {}", place(at)) }
}

fn cleaning_up(screen: &mut Screen, run: &RunDetail) {
    let outcome = run.outcome.map(|outcome| match outcome {
        RunStatus::Cancelled => "it is cancelled, and ends when that is done".into(),
        _ => format!("its steps have {outcome}, and it ends when that is done"),
    });
    fields(screen, "Cleaning up", style::NOTE, outcome);
}

fn under_way(screen: &mut Screen, run: &RunDetail) {
    let (urgent, others): (Vec<_>, Vec<_>) = run.positions().iter().partition(|at| at.needs_someone());
    for at in urgent {
        fields(screen, "Waiting", style::PLAIN, wait(run, at));
        at.approval.iter().for_each(|gate| terms(screen, gate));
    }
    if run.may_wait_for_more() {
        screen.field("Waiting", (style::DIM, "perhaps in more bodies, which are listed as these go on".into()));
    }
    let most = if run.bodies.is_empty() { usize::MAX } else { MOST_OF_A_KIND };
    let mut some = |label, style, texts: Vec<String>| {
        let has_more = texts.len() > most;
        fields(screen, label, style, texts.into_iter().take(most));
        fields(screen, label, style::DIM, has_more.then(|| "and more".into()));
    };
    some("Waiting", style::PLAIN, others.iter().filter_map(|at| wait(run, at)).collect());
    some("Waiting", style::PLAIN, others.iter().flat_map(|at| connections(run, at)).collect());
    some("Progress", style::PLAIN, run.positions().iter().rev().filter_map(progress).collect());
    some("Repeating", style::PLAIN, others.iter().flat_map(|at| rounds(run, at)).collect());
    some("Retrying", style::NOTE, others.iter().flat_map(|at| retries(run, at)).collect());
}

fn wait(run: &RunDetail, at: &Position) -> Option<String> {
    let what = match at.waiting_for? {
        WaitingFor::Approval => {
            let command = decision_command("approve", run.summary.id, at.step.as_ref()?, at.item.as_deref(), at.visit);
            let fields = at.approval.iter().filter(|gate| gate.values.is_none()).flat_map(|gate| &gate.fields);
            let fields = fields.filter(|it| it.is_needed()).map(|it| format!(" --field {}=…", it.name));
            format!("for approval: {command}{}", String::from_iter(fields))
        }
        WaitingFor::Callback => {
            let address = at.callback_url.clone().or(at.callback_token.as_ref().map(|it| format!("/callback/{it}")));
            let address = address.map(|address| format!(": POST {address}")).unwrap_or_default();
            format!("for a callback{}{address}", naming(run, "at", at))
        }
        WaitingFor::Event => {
            let rule = at.awaits.as_ref()?;
            let condition = rule.r#match.as_ref().map(|it| format!(", if {it}")).unwrap_or_default();
            format!("at {} for {rule}{condition}", place(at))
        }
        WaitingFor::Resume => {
            format!(
                "before {}, while its workflow is paused: {}",
                place(at),
                lift_command(&Key::runnable(&run.summary.workflow))
            )
        }
        WaitingFor::Child => format!("at {} for run {}", place(at), at.child?),
        WaitingFor::Time | WaitingFor::Call => format!("at {}", place(at)),
    };
    Some(what + &at.waiting_until.map(|until| format!(" (until {})", moment(until))).unwrap_or_default())
}

fn terms(screen: &mut Screen, gate: &GateView) {
    for (position, line) in gate.message.iter().flat_map(|message| message.lines()).enumerate() {
        screen.field(if position == 0 { "Message" } else { "" }, cell(line));
    }
    if gate.count > 1 {
        let by = if gate.approved_by.is_empty() {
            String::new()
        } else {
            format!(", by {}", gate.approved_by.join(" and "))
        };
        screen.field("Approvals", cell(format_args!("{} of {}{by}", gate.approved_by.len(), gate.count)));
    }
    let declared = gate.fields.iter().map(|Param { name, r#type, default, description, .. }| {
        let default = default.as_ref().map(|it| format!(", by default {}", it.0)).unwrap_or_default();
        format!("{name} ({type}{default}) {}", description.as_deref().unwrap_or_default()).trim_end().to_owned()
    });
    fields(
        screen,
        "Fields",
        style::PLAIN,
        gate.values.as_ref().map_or_else(|| declared.collect(), |it| vec![it.0.to_string()]),
    );
}

fn debounce(run: &RunDetail) -> Option<String> {
    let until = moment(run.debounced_until?);
    Some(format!("for its events to be quiet (until {until}); a newer one with its key replaces it"))
}

fn queue(run: &RunDetail) -> Option<String> {
    let Queue { holders, ahead } = run.queue.as_ref()?;
    let holders = Vec::from_iter(holders.iter().map(ToString::to_string)).join(", ");
    Some(format!("under its concurrency limit, for {holders} and {} before it", count(*ahead as usize, "queued run")))
}

fn progress(at: &Position) -> Option<String> {
    at.items.as_ref().map(|items| format!("{} has {items}", place(at)))
}

fn connections(run: &RunDetail, at: &Position) -> impl Iterator<Item = String> {
    at.connections.iter().map(move |connection| {
        let until = connection.held_until.map(|until| format!(" {}", moment(until))).unwrap_or_default();
        format!("for the connection {}{}, {}{until}", connection.name, naming(run, "at", at), connection.reason())
    })
}

fn rounds(run: &RunDetail, at: &Position) -> impl Iterator<Item = String> {
    at.rounds.iter().map(move |round| {
        let when = round.due.map_or("is under way".into(), |due| format!("is due at {}", moment(due)));
        format!("{}{} {when}", round.title(), naming(run, "of", at))
    })
}

fn retries(run: &RunDetail, at: &Position) -> impl Iterator<Item = String> {
    at.retries.iter().map(move |retry| {
        format!("attempt {}{} at {}, after: {}", retry.attempt, naming(run, "of", at), moment(retry.due), retry.error)
    })
}

fn failed_cleanups(screen: &mut Screen, run: &RunDetail) {
    for failed in &run.failed_cleanups {
        let step = failed.failed_step.as_ref().map(|step| format!(" at {step}")).unwrap_or_default();
        let what = step_in(&failed.title(), failed.item.as_deref());
        screen.field("Not cleaned", (style::BAD, format!("{what} failed{step}: {}", failed.error)));
    }
    if run.may_have_more_failed_cleanups() {
        screen.field("Not cleaned", (style::BAD, "perhaps more; these are the oldest".into()));
    }
    if !run.failed_cleanups.is_empty() {
        let when = if run.summary.status.has_ended() { "" } else { " (once the run has ended)" };
        screen.field("To clean up", cell(format_args!("hookwright runs redrive {} --cleanup{when}", run.summary.id)));
    }
    for child in &run.unclean_children {
        screen.field("Not cleaned", (style::BAD, format!("in a child: hookwright runs show {child}")));
    }
}

fn way_on(screen: &mut Screen, run: &RunDetail) {
    fields(screen, "Rerun as", style::PLAIN, run.reruns.iter().map(ToString::to_string));
    let Some(r#type) = run.error_type else { return };
    if run.is_at_fail_step && !run.is_undone {
        let command = format!("hookwright runs redrive {} --from STEP", run.summary.id);
        screen.field("To go on", cell(command + " (a plain redrive would only fail again)"));
    } else if run.is_undone {
        // A child is started only by its parent.
        let id = if let Trigger::Parent(parent) = run.trigger { parent } else { run.summary.id };
        screen.field(
            "To go back",
            cell(format_args!("hookwright runs redrive {id} --from STEP (the first that was undone)")),
        );
        screen.field("To run again", cell(format_args!("hookwright runs rerun {id}")));
    // An input that does not fit the parameters would fail again.
    } else if run.failed_step.is_some() || r#type != ErrorType::Data {
        screen.field("To go on", cell(format_args!("hookwright runs redrive {}", run.summary.id)));
    }
}
