//! When each lane of calls next has one due. Too early is harmless, and too late is never so.

use std::collections::BTreeMap;

use super::slots::Slots;
use crate::base::Time;
use crate::store::{Lane, Target};

#[derive(Default)]
pub(super) struct Queues(BTreeMap<Target, Queue>);

#[derive(Default)]
pub(super) struct Queue {
    pub lanes: BTreeMap<Lane, Time>,
    /// Until then its connection lets no call through.
    pub not_before: Time,
    /// Its connection's `max_concurrency`.
    pub most_at_once: Option<u32>,
}

impl Queue {
    /// When a call can start, unless that takes the end of another.
    fn next_start(&self, target: &Target, slots: &Slots) -> Option<Time> {
        if self.not_before == Time::LAST || self.most_at_once.is_some_and(|most| slots.held(target) >= most) {
            return None;
        }
        let due = self.lanes.iter().filter(|(lane, _)| slots.room(lane) > 0).map(|(_, due)| *due);
        due.min().map(|due| due.max(self.not_before))
    }
}

impl FromIterator<(Lane, Time)> for Queues {
    fn from_iter<I: IntoIterator<Item = (Lane, Time)>>(lanes: I) -> Self {
        let mut queues = Self::default();
        lanes.into_iter().for_each(|(lane, due)| queues.add(lane, due));
        queues
    }
}

impl Queues {
    pub fn add(&mut self, lane: Lane, due: Time) {
        self.of(&lane.target()).lanes.entry(lane).and_modify(|first| *first = due.min(*first)).or_insert(due);
    }

    pub fn of(&mut self, target: &Target) -> &mut Queue {
        self.0.entry(target.clone()).or_default()
    }

    pub fn drop_if_empty(&mut self, target: &Target) {
        if self.0.get(target).is_some_and(|queue| queue.lanes.is_empty()) {
            self.0.remove(target);
        }
    }

    /// A call at its target has ended, which may be what others have waited for.
    pub fn note_end(&mut self, lane: &Lane) {
        if let Some(queue) = self.0.get_mut(lane.target_key()).filter(|queue| queue.most_at_once.is_some()) {
            queue.not_before = Time::default();
        }
    }

    pub fn next_start(&self, slots: &Slots) -> Option<Time> {
        self.0.iter().filter_map(|(target, queue)| queue.next_start(target, slots)).min()
    }

    /// The targets at which a call can start, with the one that has waited longest first.
    pub fn ready(&self, slots: &Slots, now: Time) -> Vec<Target> {
        let starts = self.0.iter().filter_map(|(target, queue)| Some((queue.next_start(target, slots)?, target)));
        let mut ready = Vec::from_iter(starts.filter(|(start, _)| *start <= now));
        ready.sort();
        ready.into_iter().map(|(_, target)| target.clone()).collect()
    }

    /// Whether a new call in this lane would pass others that could take its slot.
    pub fn has_rivals_of(&self, lane: &Lane, now: Time) -> bool {
        let mut lanes = self.0.get(lane.target_key()).into_iter().flat_map(|queue| &queue.lanes);
        lanes.any(|(other, due)| *due <= now && other.is_large() == lane.is_large())
    }

    /// Whether another replica could start some call.
    pub fn has_backlog(&self, now: Time) -> bool {
        self.0.values().any(|queue| queue.not_before <= now && queue.lanes.values().any(|due| *due <= now))
    }
}
