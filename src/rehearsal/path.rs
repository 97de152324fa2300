//! The steps that a run has reached, as one list.
//!
//! Bodies that run side by side interleave in a history. Here each stays together, after the step that it belongs to, so
//! a path does not depend on which answer came first.

use std::collections::{HashMap, HashSet};

use crate::engine::RecordedEvent;
use crate::model::{BodyKind, TaskEvent, Workflow};

/// One visit of a step.
struct Visit<'a> {
    step: &'a str,
    item: Option<&'a str>,
    /// `Steps`, unless it stands in an undo or a `finally` at any depth.
    part_of: BodyKind,
    /// Where it is listed.
    slot: Slot,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    /// The visit that it follows. Those of the workflow's own body have none.
    under: Option<u32>,
    /// The position of its branch or item in that.
    lane: usize,
}

#[derive(Default)]
struct Visits<'a> {
    by_number: HashMap<u32, Visit<'a>>,
    /// Under each visit, in the order that they began.
    listed: HashMap<Option<u32>, Vec<u32>>,
    ended: HashSet<u32>,
}

pub fn path(workflow: &Workflow, events: &[RecordedEvent]) -> Vec<String> {
    let mut visits = Visits::default();
    events.iter().for_each(|event| _ = visits.add(workflow, event));
    let mut path = Vec::new();
    visits.list(None, &mut path);
    path
}

impl<'a> Visits<'a> {
    fn add(&mut self, workflow: &Workflow, event: &'a RecordedEvent) -> Option<()> {
        let (number, step, item) = (event.visit?, event.step.as_deref()?, event.item.as_deref());
        match event.task()? {
            TaskEvent::Skipped => return None,
            kind if kind.ends_visit() => _ = self.ended.insert(number),
            _ => {}
        }
        if self.by_number.contains_key(&number) {
            return None;
        }
        let (kind, owner) = (event.body.unwrap_or_default(), event.parent_visit.and_then(|it| self.by_number.get(&it)));
        let slot = match (kind, owner) {
            (_, None) => Slot::default(),
            (BodyKind::Undo, Some(undone)) => self.unwinding(undone.slot),
            (_, Some(owner)) => Slot { under: event.parent_visit, lane: lane(workflow, owner, item).unwrap_or(0) },
        };
        let part_of = owner.filter(|_| kind == BodyKind::Steps).map_or(kind, |owner| owner.part_of);
        self.by_number.insert(number, Visit { step, item, part_of, slot });
        self.listed.entry(slot.under).or_default().push(number);
        Some(())
    }

    /// The body that runs the undo of a step in this one. One whose step has ended has handed its undos outwards.
    fn unwinding(&self, mut slot: Slot) -> Slot {
        while let Some(owner) = slot.under.filter(|owner| self.ended.contains(owner)) {
            slot = self.by_number[&owner].slot;
        }
        slot
    }

    fn list(&self, under: Option<u32>, path: &mut Vec<String>) {
        let mut numbers = self.listed.get(&under).cloned().unwrap_or_default();
        numbers.sort_by_key(|number| self.by_number[number].slot.lane);
        for number in numbers {
            let Visit { step, item, part_of, .. } = self.by_number[&number];
            let name = item.map_or_else(|| step.to_owned(), |item| format!("{step}/{item}"));
            path.push(if part_of == BodyKind::Steps { name } else { format!("{part_of} {name}") });
            self.list(Some(number), path);
        }
    }
}

/// `None` in a group, which has only one.
fn lane(workflow: &Workflow, owner: &Visit, item: Option<&str>) -> Option<usize> {
    let (owner, own) = (workflow.step(owner.step).filter(|step| step.fans_out())?, item?.rsplit('/').next()?);
    owner.branches().iter().position(|branch| *branch.name == *own).or_else(|| own.parse().ok())
}
