//! A page of history as a tree: each visit of a step with the bodies that ran inside it.

use std::collections::HashMap;

use crate::engine::RecordedEvent;
use crate::model::{RunStatus, TaskEvent};
use crate::ops::{LeftOut, Nesting, Passage, Place, RunDetail};
use crate::server::console::graph::story::{Chapter, Statuses, Visit};

pub const EVENTS_PER_PAGE: usize = 1000;

pub enum Entry<'a> {
    Status {
        event: &'a RecordedEvent,
        status: RunStatus,
        is_redrive: bool,
    },
    /// In [`Outline::stays`].
    Stay(usize),
    LeftOut(LeftOut),
}

pub struct Stay<'a> {
    pub visit: Visit<'a>,
    pub place: Place,
    pub bodies: Vec<Body<'a>>,
}

/// A branch, an item, or an attempt of a group.
pub struct Body<'a> {
    pub item: Option<String>,
    /// How many of its step's own events came before it.
    pub after: usize,
    pub entries: Vec<Entry<'a>>,
}

#[derive(Default)]
pub struct Outline<'a> {
    pub entries: Vec<Entry<'a>>,
    pub stays: Vec<Stay<'a>>,
    /// The event after which the next page begins, if there is one.
    pub next: Option<u32>,
    /// The stays that have not ended, by visit.
    under_way: HashMap<Option<u32>, usize>,
    statuses: Statuses,
}

impl<'a> Outline<'a> {
    /// What is left out of a long map takes no room on the page.
    pub fn of(run: &'a RunDetail, shows_all: bool) -> Self {
        let read = |events: &'a [RecordedEvent]| {
            let mut nesting = if shows_all { Nesting::whole() } else { Nesting::default() };
            let mut passages = nesting.read(events);
            passages.extend(nesting.finish());
            passages
        };
        let (mut passages, mut outline) = (read(&run.events), Self { next: run.more_after, ..Self::default() });
        let mut shown =
            passages.iter().filter_map(|it| if let Passage::Event(it, _) = it { Some(it.id) } else { None });
        if let Some(beyond) = shown.nth(EVENTS_PER_PAGE) {
            let events = &run.events[..run.events.partition_point(|event| event.id < beyond)];
            (passages, outline.next) = (read(events), events.last().map(|event| event.id));
        }
        for passage in passages {
            match passage {
                Passage::Event(event, place) => outline.add(event, place),
                Passage::LeftOut(left_out, place) => outline.list_for(&place).push(Entry::LeftOut(left_out)),
            }
        }
        outline
    }

    fn add(&mut self, event: &'a RecordedEvent, place: Place) {
        let Some((step, kind)) = event.step.as_deref().zip(event.r#type.parse().ok()) else {
            if let Some(Chapter::Status { event, status, is_redrive }) = self.statuses.tell(event) {
                self.under_way.retain(|_, _| !status.has_ended());
                self.entries.push(Entry::Status { event, status, is_redrive });
            }
            return;
        };
        let stay = self.under_way.get(&event.visit).copied().unwrap_or_else(|| {
            let stay = self.stays.len();
            self.list_for(&place).push(Entry::Stay(stay));
            let visit = Visit { step, number: event.visit, events: Vec::new() };
            self.stays.push(Stay { visit, place, bodies: Vec::new() });
            self.under_way.insert(event.visit, stay);
            stay
        });
        self.stays[stay].visit.events.push((kind, event));
        if TaskEvent::ends_visit(kind) {
            self.under_way.remove(&event.visit);
        }
    }

    fn list_for(&mut self, place: &Place) -> &mut Vec<Entry<'a>> {
        let Some(&outer) = place.inside.and_then(|visit| self.under_way.get(&Some(visit))) else {
            return &mut self.entries;
        };
        let Stay { visit, bodies, .. } = &mut self.stays[outer];
        // A group's retry begins a new body. Among branches, a retry is that of another one's call.
        let is_retried = |body: &Body| visit.events[body.after..].iter().any(|it| it.0 == TaskEvent::RetryStarted);
        let known = bodies.iter().rposition(|body| body.item == place.item);
        let known = known.filter(|body| place.item.is_some() || !is_retried(&bodies[*body]));
        let body = known.unwrap_or_else(|| {
            bodies.push(Body { item: place.item.clone(), after: visit.events.len(), entries: Vec::new() });
            bodies.len() - 1
        });
        &mut bodies[body].entries
    }

    /// The stays in a body at any depth, each after those inside it.
    pub fn within(&self, body: &Body) -> Vec<&Stay<'a>> {
        let mut found = Vec::new();
        for entry in &body.entries {
            if let Entry::Stay(stay) = entry {
                found.extend(self.stays[*stay].bodies.iter().flat_map(|body| self.within(body)));
                found.push(&self.stays[*stay]);
            }
        }
        found
    }
}
