//! A run's history as lines, which can be added to as the run goes on.

use anstyle::Style;

use super::screen::{Screen, cell, moment, status_style, style};
use crate::base::{Json, Time, shortened};
use crate::engine::{RecordedEvent, Trigger, WaitingFor};
use crate::model::{ErrorType, RunStatus, TaskEvent};
use crate::ops::{RunDetail, decision_command};

const LONGEST_VALUE: usize = 100;
const LONGEST_OUTPUT: usize = 2000;
/// Lines are printed before all are known, so the column of details is fixed.
const SUMMARY_WIDTH: usize = 32;

#[derive(Default)]
pub struct Timeline {
    has_begun: bool,
    step_began: Option<Time>,
    last_status: Option<RunStatus>,
    hinted_at: Option<u32>,
    told_of_retry: Option<Time>,
}

/// A colour, a sign, what happened, and its detail.
type Line = (Style, char, String, String);

fn brief(value: Option<&Json>) -> String {
    value.map(|value| shortened(&value.node().as_text(), LONGEST_VALUE)).unwrap_or_default()
}

impl Timeline {
    /// `is_live` if more will follow, and then what the run waits for is said as it happens.
    pub fn extend(&mut self, screen: &mut Screen, run: &RunDetail, is_live: bool) {
        if !std::mem::replace(&mut self.has_begun, true) {
            header(screen, run);
        }
        for (position, event) in run.events.iter().enumerate() {
            let at = event.at.unwrap_or(run.summary.created_at);
            let line = match &event.step {
                Some(step) => self.task_line(step, event, at, &run.events[position + 1..]),
                None => self.status_line(event),
            };
            let Some((colour, sign, what, detail)) = line else { continue };
            screen.styled(style::DIM, format_args!("{:>8}  ", format!("+{}", (at - run.summary.created_at).rounded())));
            screen.styled(colour, format_args!("{sign} {what}"));
            if !detail.is_empty() {
                screen.text(" ".repeat(SUMMARY_WIDTH.saturating_sub(what.len()).max(2))).styled(style::DIM, detail);
            }
            screen.end();
        }
        let newest = run.events.last().map(|event| event.id);
        if is_live && run.summary.status == RunStatus::Paused && newest > self.hinted_at {
            self.hinted_at = newest;
            waiting(screen, run);
        }
        let retry_due = run.position.retries.iter().map(|retry| retry.due).max();
        if is_live && retry_due > self.told_of_retry {
            self.told_of_retry = retry_due;
            retries(screen, run);
        }
    }

    fn task_line(&mut self, step: &str, event: &RecordedEvent, at: Time, later: &[RecordedEvent]) -> Option<Line> {
        let value = brief(event.value.as_ref());
        let (colour, sign, what, detail) = match event.r#type.parse().ok()? {
            TaskEvent::Started => {
                self.step_began = Some(at);
                // The next line would say all that this one does.
                let next = later.first().filter(|next| next.step == event.step).and_then(|it| it.r#type.parse().ok());
                if event.child.is_none() && matches!(next, Some(TaskEvent::Completed | TaskEvent::Paused)) {
                    return None;
                }
                (style::DIM, '→', "started".into(), event.child.map(|id| format!("child run {id}")).unwrap_or_default())
            }
            TaskEvent::Completed => {
                let took = self.step_began.take().map(|start| format!(" in {}", (at - start).rounded()));
                let result = if value == "null" { String::new() } else { value };
                (style::GOOD, '✓', format!("completed{}", took.unwrap_or_default()), result)
            }
            TaskEvent::Failed => (style::BAD, '✗', "failed".into(), value),
            TaskEvent::RetryStarted => {
                (style::NOTE, '↻', format!("attempt {}", event.attempt.unwrap_or(2)), format!("after: {value}"))
            }
            TaskEvent::AwaitingApproval => (style::NOTE, '?', "awaits approval".into(), String::new()),
            TaskEvent::Approved => (style::GOOD, '✓', "approved".into(), decision(event)),
            TaskEvent::Rejected => (style::BAD, '✗', "rejected".into(), decision(event)),
            task @ (TaskEvent::Paused | TaskEvent::Resumed | TaskEvent::Cancelled | TaskEvent::Skipped) => {
                (style::NOTE, '·', task.to_string(), String::new())
            }
        };
        let item = event.item.as_ref().map(|item| format!("[{item}]")).unwrap_or_default();
        Some((colour, sign, format!("{step}{item} {what}"), detail))
    }

    fn status_line(&mut self, event: &RecordedEvent) -> Option<Line> {
        let status: RunStatus = event.r#type.parse().ok()?;
        let what = match (self.last_status.replace(status), status) {
            // The step's own events already say that it paused and went on.
            (_, RunStatus::Paused) | (Some(RunStatus::Paused), RunStatus::Running) => return None,
            (Some(before), _) if before.has_ended() => "redriven",
            (_, RunStatus::Running) => "started",
            _ => status.as_str(),
        };
        let by = event.by.as_ref().map(|by| format!("by {by}")).unwrap_or_default();
        Some((status_style(status).bold(), '●', format!("run {what}"), by))
    }
}

/// How the run stands, and what can be done about it.
pub fn footer(screen: &mut Screen, run: &RunDetail) {
    screen.end().field("Status", (status_style(run.summary.status).bold(), run.summary.status.to_string()));
    waiting(screen, run);
    for round in &run.position.rounds {
        let when = round.due.map_or("is under way".into(), |due| format!("is due at {}", moment(due)));
        screen.field("Repeating", cell(format_args!("{} {when}", round.title())));
    }
    retries(screen, run);
    if let Some(output) = run.output.as_ref().map(|output| output.node().to_string()) {
        let rest = if output.chars().nth(LONGEST_OUTPUT).is_some() { " (--format json has all of it)" } else { "" };
        screen.field("Output", cell(shortened(&output, LONGEST_OUTPUT) + rest));
    }
    if let (Some(error), Some(r#type)) = (&run.error, run.error_type) {
        screen.field("Error", (style::BAD, format!("{error} ({type})")));
        // An input that does not fit the parameters would fail again.
        if run.failed_step.is_some() || r#type != ErrorType::Data {
            screen.field("To go on", cell(format_args!("hookwright runs redrive {}", run.summary.id)));
        }
    }
    for delivery in &run.deliveries {
        let outcome = match (delivery.run_id, &delivery.error) {
            (Some(id), _) => format!("started run {id}"),
            (None, Some(error)) => format!("is {}: {error}", delivery.status),
            (None, None) => format!("is {}", delivery.status),
        };
        screen.field("Hook", cell(format_args!("{} {outcome}", delivery.hook)));
    }
}

fn decision(event: &RecordedEvent) -> String {
    let Some(value) = event.value.as_ref().map(Json::to_value) else { return String::new() };
    format!(
        "by {}{}",
        value["by"].as_str().unwrap_or_default(),
        value["reason"].as_str().map(|reason| format!(": {reason}")).unwrap_or_default()
    )
}

fn header(screen: &mut Screen, run: &RunDetail) {
    let summary = &run.summary;
    screen.field("Run", (style::STRONG, format!("{}  {}", summary.id, summary.workflow)));
    let cause = match &run.trigger {
        Trigger::Event { source, .. } => {
            format!("the event {} from {source}", run.event_type.as_deref().unwrap_or_default())
        }
        Trigger::Hook { name, delivery: None, .. } => format!("a test of the hook {name}"),
        Trigger::Hook { name, .. } => format!("the hook {name}"),
        Trigger::Parent(parent) => format!("its parent {parent}"),
        Trigger::Manual { by, .. } => by.clone(),
    };
    let principal = summary.principal.as_ref().map(|subject| format!(", as {subject}")).unwrap_or_default();
    screen.field(
        "Started",
        cell(format_args!("{} by {cause}{principal}, on revision {}", moment(summary.created_at), summary.revision)),
    );
    screen.field("Input", cell(brief(run.input.as_ref()))).end();
}

fn waiting(screen: &mut Screen, run: &RunDetail) {
    let (id, step) = (run.summary.id, run.position.step.as_deref().unwrap_or_default());
    let what = match run.position.waiting_for {
        Some(WaitingFor::Approval) => format!(
            "for approval: {}",
            decision_command("approve", id, step, run.position.item.as_deref(), run.position.visit)
        ),
        Some(WaitingFor::Callback) => {
            let address = run.position.callback_url.clone().or(run
                .position
                .callback_token
                .as_ref()
                .map(|token| format!("/callback/{token}")));
            format!("for a callback{}", address.map(|address| format!(": POST {address}")).unwrap_or_default())
        }
        Some(WaitingFor::Time | WaitingFor::Child | WaitingFor::Call) => format!("at {step}"),
        None => return,
    };
    let until = run.position.waiting_until.map(|at| format!(" (until {})", moment(at))).unwrap_or_default();
    screen.field("Waiting", cell(what + &until));
}

fn retries(screen: &mut Screen, run: &RunDetail) {
    for retry in &run.position.retries {
        let what = format!("attempt {} at {}, after: {}", retry.attempt, moment(retry.due), retry.error);
        screen.field("Retrying", (style::NOTE, what));
    }
}
