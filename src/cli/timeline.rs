//! A run's history as lines, which can be added to as the run goes on.

use anstyle::Style;

use super::screen::{Screen, cell, moment, status_style, style};
use super::standing::{self, News, step_in};
use crate::base::{Json, Time, shortened};
use crate::engine::{RecordedEvent, Trigger};
use crate::model::{BodyKind, RunStatus, TaskEvent};
use crate::ops::{Nesting, Passage, Place, RunDetail, cleanup_title};

const LONGEST_VALUE: usize = 100;
/// Lines are printed before all are known, so the column of details is fixed.
const SUMMARY_WIDTH: usize = 32;

#[derive(Default)]
pub struct Timeline {
    has_begun: bool,
    last_status: Option<RunStatus>,
    nesting: Nesting,
    news: News,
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
        let passages = self.nesting.read(&run.events);
        self.print(screen, run, passages);
        if is_live {
            self.news.tell(screen, run);
            if self.nesting.is_leaving_out() {
                self.news.count_items(screen, run);
            }
        }
    }

    /// `run` is the last that it was extended with.
    pub fn end(&mut self, screen: &mut Screen, run: &RunDetail) {
        let passages = self.nesting.finish();
        self.print(screen, run, passages);
        standing::footer(screen, run);
    }

    fn print(&mut self, screen: &mut Screen, run: &RunDetail, passages: Vec<Passage>) {
        for passage in passages {
            let (offset, place, line) = match passage {
                Passage::Event(event, place) => {
                    let at = event.at.unwrap_or(run.summary.created_at);
                    let later = &run.events[run.events.partition_point(|other| other.id <= event.id)..];
                    let line = match &event.step {
                        Some(step) => task_line(step, event, at, &place, later),
                        None => self.status_line(event),
                    };
                    (format!("+{}", (at - run.summary.created_at).rounded()), place, line)
                }
                Passage::LeftOut(left_out, place) => {
                    let colour = if left_out.has_failures() { style::BAD } else { style::DIM };
                    let line = (colour, '…', format!("left out: {left_out}"), "--format json has all".into());
                    (String::new(), place, Some(line))
                }
            };
            let Some((colour, sign, what, detail)) = line else { continue };
            let indent = "  ".repeat(place.depth);
            screen
                .styled(style::DIM, format_args!("{offset:>8}  "))
                .styled(colour, format_args!("{indent}{sign} {what}"));
            if !detail.is_empty() {
                let gap = SUMMARY_WIDTH.saturating_sub(indent.len() + what.len()).max(2);
                screen.text(" ".repeat(gap)).styled(style::DIM, detail);
            }
            screen.end();
        }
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
        let how = if event.forced { ", with force, so nothing more was cleaned up" } else { "" };
        let from = event.from.as_ref().map(|step| format!(", from {step}")).unwrap_or_default();
        let keys = if event.new_keys { ", with new keys" } else { "" };
        let skips = event.skips.as_ref().map(|step| format!(", to skip {step}")).unwrap_or_default();
        let by = event.by.as_ref().map(|by| format!("by {by}{how}{from}{keys}{skips}")).unwrap_or_default();
        Some((status_style(status).bold(), '●', format!("run {what}"), by))
    }
}

fn task_line(step: &str, event: &RecordedEvent, at: Time, place: &Place, later: &[RecordedEvent]) -> Option<Line> {
    let value = brief(event.value.as_ref());
    let (colour, sign, what, detail) = match event.r#type.parse().ok()? {
        TaskEvent::Started if event.child.is_none() && is_told_by_next(event, later) => return None,
        TaskEvent::Started => {
            (style::DIM, '→', "started".into(), event.child.map(|id| format!("child run {id}")).unwrap_or_default())
        }
        TaskEvent::Completed => {
            let took = place.began.map(|start| format!(" in {}", (at - start).rounded()));
            let result = if value == "null" { String::new() } else { value };
            let result = event.event_id.map(|id| format!("event {id}: ")).unwrap_or_default() + &result;
            (style::GOOD, '✓', format!("completed{}", took.unwrap_or_default()), result)
        }
        TaskEvent::Failed => (style::BAD, '✗', "failed".into(), value),
        TaskEvent::RetryStarted => {
            (style::NOTE, '↻', format!("attempt {}", event.attempt.unwrap_or(2)), format!("after: {value}"))
        }
        TaskEvent::AwaitingApproval => (style::NOTE, '?', "awaits approval".into(), String::new()),
        TaskEvent::PartlyApproved => (style::NOTE, '✓', "partly approved".into(), decision(event)),
        TaskEvent::Skipped => (style::NOTE, '·', "skipped".into(), decision(event)),
        TaskEvent::Approved => (style::GOOD, '✓', "approved".into(), decision(event)),
        TaskEvent::Rejected => (style::BAD, '✗', "rejected".into(), decision(event)),
        task @ (TaskEvent::Paused | TaskEvent::Resumed | TaskEvent::Cancelled) => {
            (style::NOTE, '·', task.to_string(), String::new())
        }
    };
    let cleanup = event.body.filter(|kind| *kind != BodyKind::Steps);
    let cleanup = cleanup.map(|kind| cleanup_title(kind, place.owner.as_deref()) + ": ").unwrap_or_default();
    Some((colour, sign, format!("{cleanup}{} {what}", step_in(step, event.item.as_deref())), detail))
}

/// Whether the step's next line would say all that its start does. Other bodies' lines can come before that.
fn is_told_by_next(start: &RecordedEvent, later: &[RecordedEvent]) -> bool {
    let next = later.iter().find(|it| start.body.is_none() || [it.visit, it.parent_visit].contains(&start.visit));
    let next = next.filter(|next| next.step == start.step).and_then(|next| next.r#type.parse().ok());
    matches!(next, Some(TaskEvent::Completed | TaskEvent::Paused))
}

fn decision(event: &RecordedEvent) -> String {
    let Some(value) = event.value.as_ref().map(Json::to_value) else { return String::new() };
    format!(
        "by {}{}{}",
        value["by"].as_str().unwrap_or_default(),
        value["reason"].as_str().map(|reason| format!(": {reason}")).unwrap_or_default(),
        value
            .get("fields")
            .map(|fields| format!(" {}", shortened(&fields.to_string(), LONGEST_VALUE)))
            .unwrap_or_default()
    )
}

fn header(screen: &mut Screen, run: &RunDetail) {
    let summary = &run.summary;
    screen.field("Run", (style::STRONG, format!("{}  {}", summary.id, summary.workflow)));
    summary.caption.title.iter().for_each(|title| _ = screen.field("Title", cell(title)));
    let labels = summary.caption.labels.iter().map(|(name, value)| format!("{name}={value}"));
    labels
        .reduce(|all, label| all + "  " + &label)
        .into_iter()
        .for_each(|labels| _ = screen.field("Labels", cell(labels)));
    let cause = match &run.trigger {
        Trigger::Event { source, id } => {
            format!("the event {} from {source} ({id})", run.event_type.as_deref().unwrap_or_default())
        }
        Trigger::Hook { name, delivery: None, .. } => format!("a test of the hook {name}"),
        Trigger::Hook { name, .. } => format!("the hook {name}"),
        Trigger::Parent(parent) => format!("its parent {parent}"),
        Trigger::Manual { by, rerun_of: Some(first) } => format!("{by}, as a rerun of {first}"),
        Trigger::Manual { by, .. } => by.clone(),
    };
    let principal = summary.principal.as_ref().map(|subject| format!(", as {subject}")).unwrap_or_default();
    screen.field(
        "Started",
        cell(format_args!("{} by {cause}{principal}, on revision {}", moment(summary.created_at), summary.revision)),
    );
    if !run.tree.is_root() {
        screen.field("Tree", cell(&run.tree));
    }
    screen.field("Input", cell(brief(run.input.as_ref()))).end();
}
