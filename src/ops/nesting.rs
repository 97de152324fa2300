//! A history for reading: which step each event happened inside, and less of a map that has many items.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexSet;

use crate::base::Time;
use crate::engine::RecordedEvent;
use crate::model::{BodyKind, RunStatus, TaskEvent};

/// How many items of a map are shown whatever happens in them.
const FIRST_ITEMS: u32 = 10;
/// How many more are shown because they fail, and how many because they come to a gate.
const MOST_NOTABLE: u32 = 100;
/// Stands for the visits that began before the part of the history that is read. Real ones count from 1.
const EARLIER: u32 = 0;

pub enum Passage<'a> {
    Event(&'a RecordedEvent, Place),
    LeftOut(LeftOut, Place),
}

/// An undo runs when its step has ended, and perhaps the steps around that too. It stands in those that have not.
#[derive(Default)]
pub struct Place {
    /// How many steps are under way around it.
    pub depth: usize,
    /// The visit of the innermost of them.
    pub inside: Option<u32>,
    /// Which branch or item of that one it is in.
    pub item: Option<String>,
    /// The step whose body it is in.
    pub owner: Option<String>,
    /// When its own step started.
    pub began: Option<Time>,
}

/// Items of one map whose events are not shown.
pub struct LeftOut {
    map: Option<String>,
    /// Whether it is their undos, after the map has ended.
    are_undos: bool,
    items: HashSet<u32>,
    failed: HashSet<u32>,
}

impl LeftOut {
    pub fn has_failures(&self) -> bool {
        !self.failed.is_empty()
    }
}

impl std::fmt::Display for LeftOut {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (count, what) = (self.items.len(), if self.are_undos { "the undos of " } else { "" });
        write!(out, "{what}{count} more {}", if count == 1 { "item" } else { "items" })?;
        self.map.iter().try_for_each(|map| write!(out, " of {map}"))?;
        if self.has_failures() { write!(out, ", {} with a failure", self.failed.len()) } else { Ok(()) }
    }
}

/// It is kept for every visit, since any may be undone later, so it is small.
#[derive(Clone, Copy)]
struct Visit {
    /// In [`Nesting::names`].
    step: u32,
    parent: Option<u32>,
    /// How many branches and items it stands in.
    levels: u8,
}

/// The items of one map that are shown.
#[derive(Default)]
struct Chosen {
    items: HashSet<u32>,
    for_failures: u32,
    for_gates: u32,
}

impl Chosen {
    /// The count is for branches that have numbers as names, and for a later page.
    fn admits(&mut self, item: u32) -> bool {
        if item < FIRST_ITEMS || self.items.len() < FIRST_ITEMS as usize {
            self.items.insert(item);
        }
        self.items.contains(&item)
    }

    fn makes_room_for(&mut self, item: u32, reason: TaskEvent) -> bool {
        let used = if reason == TaskEvent::Failed { &mut self.for_failures } else { &mut self.for_gates };
        if *used < MOST_NOTABLE && self.items.insert(item) {
            *used += 1;
        }
        self.items.contains(&item)
    }
}

/// Reads a history in as many parts as it comes in, and keeps none of its events.
#[derive(Default)]
pub struct Nesting {
    shows_all: bool,
    names: IndexSet<String>,
    visits: HashMap<u32, Visit>,
    /// The visits that have not ended, with the time of their start if they are past their gate.
    under_way: HashMap<u32, Option<Time>>,
    /// By the map's visit.
    chosen: HashMap<u32, Chosen>,
    left_out: BTreeMap<u32, (LeftOut, Place)>,
}

fn task(event: &RecordedEvent) -> Option<TaskEvent> {
    event.step.as_ref().and_then(|_| event.r#type.parse().ok())
}

/// The name or the index at one level of an event's `item`. Levels count from 1.
fn segment(event: &RecordedEvent, level: u8) -> Option<&str> {
    event.item.as_ref()?.split('/').nth(usize::from(level.checked_sub(1)?))
}

/// What an undo or a `finally` is called. `owner` is the step that it belongs to.
pub fn cleanup_title(kind: BodyKind, owner: Option<&str>) -> String {
    owner.map_or_else(|| kind.to_string(), |owner| format!("{kind} of {owner}"))
}

impl Nesting {
    /// One that leaves nothing out.
    pub fn whole() -> Self {
        Self { shows_all: true, ..Self::default() }
    }

    pub fn read<'a>(&mut self, events: &'a [RecordedEvent]) -> Vec<Passage<'a>> {
        // Looking ahead has an item that fails shown from its start.
        events.iter().for_each(|event| self.foresee(event));
        let mut passages = Vec::new();
        events.iter().for_each(|event| self.pass(event, &mut passages));
        passages
    }

    pub fn is_leaving_out(&self) -> bool {
        !self.left_out.is_empty()
    }

    /// What has been left out, and not been told of yet.
    pub fn finish<'a>(&mut self) -> Vec<Passage<'a>> {
        self.tell_left_out(|_| true)
    }

    fn tell_left_out<'a>(&mut self, is_due: impl Fn(u32) -> bool) -> Vec<Passage<'a>> {
        let due = self.left_out.extract_if(.., |map, _| is_due(*map)).map(|(_, told)| told);
        due.filter(|(it, _)| !it.items.is_empty()).map(|(it, place)| Passage::LeftOut(it, place)).collect()
    }

    fn foresee(&mut self, event: &RecordedEvent) {
        let (Some(step), Some(visit)) = (&event.step, event.visit) else { return };
        if !self.visits.contains_key(&visit) {
            let step = self.names.get_index_of(step).unwrap_or_else(|| self.names.insert_full(step.clone()).0) as u32;
            let parent = event.parent_visit.map(|it| if self.visits.contains_key(&it) { it } else { EARLIER });
            let levels = event.item.as_ref().map_or(0, |item| item.split('/').count() as u8);
            self.visits.extend((visit != EARLIER).then_some((visit, Visit { step, parent, levels })));
        }
        let Some(reason @ (TaskEvent::Failed | TaskEvent::AwaitingApproval)) = task(event) else { return };
        for (map, item) in self.items_around(event) {
            if !self.chosen.entry(map).or_default().makes_room_for(item, reason) {
                break;
            }
            if let Some((left_out, _)) = self.left_out.get_mut(&map) {
                left_out.items.remove(&item);
            }
        }
    }

    fn pass<'a>(&mut self, event: &'a RecordedEvent, passages: &mut Vec<Passage<'a>>) {
        let Some(kind) = task(event) else {
            if event.r#type.parse().is_ok_and(RunStatus::has_ended) {
                self.under_way.clear();
                passages.extend(self.finish());
            }
            return passages.push(Passage::Event(event, Place::default()));
        };
        let visit = event.visit.unwrap_or(EARLIER);
        let began = self.under_way.entry(visit).or_default();
        *began = if kind == TaskEvent::Started { event.at } else { *began };
        let began = *began;
        if kind.ends_visit() {
            self.under_way.remove(&visit);
        }
        let around = self.items_around(event);
        match around.iter().find(|(map, item)| !self.chosen.entry(*map).or_default().admits(*item)) {
            Some(&(map, item)) => self.leave_out(event, map, item),
            None => {
                let is_behind = |map: &u32| !self.under_way.contains_key(map) && around.iter().all(|it| it.0 != *map);
                let behind: Vec<u32> = self.left_out.keys().copied().filter(is_behind).collect();
                passages.extend(self.tell_left_out(|map| behind.contains(&map)));
                passages.push(Passage::Event(event, Place { began, ..self.place(visit, event) }));
            }
        }
    }

    fn leave_out(&mut self, event: &RecordedEvent, map: u32, item: u32) {
        if !self.left_out.contains_key(&map) {
            let (mut place, is_under_way) = (self.place(map, event), self.under_way.contains_key(&map));
            if is_under_way {
                place = Place { depth: place.depth + 1, inside: Some(map), ..Place::default() };
            }
            let are_undos = !is_under_way && event.body == Some(BodyKind::Undo);
            let left_out = LeftOut { map: self.name(map), are_undos, items: HashSet::new(), failed: HashSet::new() };
            self.left_out.insert(map, (left_out, place));
        }
        if let Some((left_out, _)) = self.left_out.get_mut(&map) {
            left_out.items.insert(item);
            left_out.failed.extend((task(event) == Some(TaskEvent::Failed)).then_some(item));
        }
    }

    fn name(&self, visit: u32) -> Option<String> {
        self.names.get_index(self.visits.get(&visit)?.step as usize).cloned()
    }

    /// The visits around one, innermost first. Each that has branches or items comes with the one that `event` is in.
    fn ancestors<'a>(&self, visit: u32, event: &'a RecordedEvent) -> impl Iterator<Item = (u32, Option<&'a str>)> {
        let mut inner = self.visits.get(&visit);
        std::iter::from_fn(move || {
            let Visit { parent, levels, .. } = *inner?;
            inner = self.visits.get(&parent?);
            let fans_out = levels > inner.map_or(0, |outer| outer.levels);
            Some((parent?, segment(event, levels).filter(|_| fans_out)))
        })
    }

    /// Each map around an event with the item that it is in, outermost first.
    fn items_around(&self, event: &RecordedEvent) -> Vec<(u32, u32)> {
        let ancestors = event.visit.filter(|_| !self.shows_all).into_iter().flat_map(|it| self.ancestors(it, event));
        let mut items: Vec<_> = ancestors.filter_map(|(map, item)| Some((map, item?.parse().ok()?))).collect();
        items.reverse();
        items
    }

    fn place(&self, visit: u32, event: &RecordedEvent) -> Place {
        let owner = self.ancestors(visit, event).next().and_then(|(parent, _)| self.name(parent));
        let mut around = self.ancestors(visit, event).filter(|(outer, _)| self.under_way.contains_key(outer));
        let Some((inside, item)) = around.next() else { return Place { owner, ..Place::default() } };
        Place { depth: 1 + around.count(), inside: Some(inside), item: item.map(Into::into), owner, began: None }
    }
}
