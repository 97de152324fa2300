//! A run's events, grouped as a person would tell them: by visit of a step.

use crate::engine::RecordedEvent;
use crate::model::{RunStatus, TaskEvent};
use crate::server::console::parts::Tone;

pub enum Chapter<'a> {
    /// A change of the run's own status that no step's events already tell.
    Status {
        event: &'a RecordedEvent,
        status: RunStatus,
        is_redrive: bool,
    },
    Visit(Visit<'a>),
}

/// One stay at a step, from its gate to its end. A redrive makes another with the same number.
pub struct Visit<'a> {
    pub step: &'a str,
    pub number: Option<u32>,
    pub events: Vec<(TaskEvent, &'a RecordedEvent)>,
}

impl Visit<'_> {
    pub fn has(&self, wanted: TaskEvent) -> bool {
        self.events.iter().any(|(kind, _)| *kind == wanted)
    }

    /// How it stands after its last event.
    pub fn state(&self) -> (Tone, &'static str) {
        match self.events.last().map(|(kind, _)| kind) {
            Some(TaskEvent::Completed) => (Tone::Good, "completed"),
            _ if self.has(TaskEvent::Rejected) => (Tone::Bad, "rejected"),
            Some(TaskEvent::Failed) => (Tone::Bad, "failed"),
            Some(TaskEvent::Skipped) => (Tone::Idle, "skipped"),
            Some(TaskEvent::Cancelled) => (Tone::Idle, "cancelled"),
            Some(TaskEvent::AwaitingApproval | TaskEvent::PartlyApproved) => (Tone::Waiting, "awaits approval"),
            Some(TaskEvent::Paused) => (Tone::Waiting, "waiting"),
            _ => (Tone::Busy, "running"),
        }
    }
}

/// Follows a run's status, to tell only the changes that no step's events do.
#[derive(Default)]
pub struct Statuses(Option<RunStatus>);

impl Statuses {
    pub fn tell<'a>(&mut self, event: &'a RecordedEvent) -> Option<Chapter<'a>> {
        let status = event.r#type.parse().ok()?;
        let before = self.0.replace(status);
        let is_redrive = before.is_some_and(RunStatus::has_ended);
        let is_told = match status {
            RunStatus::Paused => true,
            RunStatus::Running => !(is_redrive || event.id == 1 || before == Some(RunStatus::Queued)),
            _ => false,
        };
        (!is_told).then_some(Chapter::Status { event, status, is_redrive })
    }
}

pub fn tell(events: &[RecordedEvent]) -> Vec<Chapter<'_>> {
    let (mut chapters, mut statuses) = (Vec::new(), Statuses::default());
    for event in events {
        if let Some((step, kind)) = event.step.as_deref().zip(event.r#type.parse().ok()) {
            match chapters.last_mut() {
                Some(Chapter::Visit(visit)) if (visit.step, visit.number) == (step, event.visit) => {
                    visit.events.push((kind, event));
                }
                _ => chapters.push(Chapter::Visit(Visit { step, number: event.visit, events: vec![(kind, event)] })),
            }
        } else {
            chapters.extend(statuses.tell(event));
        }
    }
    chapters
}
