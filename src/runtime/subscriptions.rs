//! What runs want of each source's events, and the index of those that this keeps up.
//!
//! A subscription is made for the first run that has it, and stays while the config or any run does. So a run on an old
//! definition is woken, and a workflow that has never run costs its source nothing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::follow_up::FollowUp;
use super::metrics::Note;
use super::{NewEvent, Work};
use crate::base::{Id, Result};
use crate::engine::FrameId;
use crate::lang::Budget;
use crate::model::Subscription;
use crate::store::{Span, StoredSubscription, Tx};

/// So many of the waits with an event's key are seen to with it. The rest are left to the pump.
const WAITS_AT_ONCE: u32 = 64;

/// An event's key for each subscription that takes its type, or why it has none.
pub(super) type EventKeys = HashMap<i64, std::result::Result<Option<i64>, String>>;

#[derive(Clone, Default)]
pub struct Subscriptions {
    by_id: HashMap<i64, Arc<StoredSubscription>>,
    by_source: HashMap<String, Vec<Arc<StoredSubscription>>>,
}

impl Subscriptions {
    pub(super) fn load(tx: &mut Tx) -> Result<Self> {
        let mut all = Self::default();
        tx.subscriptions()?.into_iter().for_each(|stored| all.add(stored));
        Ok(all)
    }

    fn add(&mut self, stored: StoredSubscription) {
        let stored = Arc::new(stored);
        self.by_source.entry(stored.subscription.source.to_string()).or_default().push(stored.clone());
        self.by_id.insert(stored.id, stored);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub(super) fn get(&self, id: i64) -> Option<&Arc<StoredSubscription>> {
        self.by_id.get(&id)
    }

    fn to<'a>(&'a self, event: &'a NewEvent) -> impl Iterator<Item = &'a Arc<StoredSubscription>> {
        self.by_source.get(&event.source).into_iter().flatten().filter(|it| it.subscription.takes_type(&event.r#type))
    }

    /// Whether it is of the kind that a sensitive step awaits.
    pub(super) fn is_sensitive(&self, event: &NewEvent) -> bool {
        self.to(event).any(|stored| stored.subscription.is_sensitive)
    }

    pub(super) fn keys_of(&self, event: &NewEvent, budget: &Budget) -> EventKeys {
        let key = |stored: &Arc<StoredSubscription>| {
            budget.refill();
            (stored.id, stored.subscription.key_of(&event.payload, budget))
        };
        self.to(event).map(key).collect()
    }
}

impl Work<'_> {
    /// Returns its id.
    pub(super) fn subscribe(&mut self, subscription: Subscription) -> Result<i64> {
        let id = subscription.id();
        if self.snapshot.subscriptions.get(id).is_none() {
            let stored = StoredSubscription { id, since: self.new_id(), subscription };
            self.tx.add_subscription(&stored)?;
            Arc::make_mut(&mut Arc::make_mut(&mut self.snapshot).subscriptions).add(stored);
        }
        Ok(id)
    }

    /// Indexes a new event, and returns the first frames that wait for one like it.
    pub(super) fn index_event(
        &mut self,
        id: Id,
        event: &NewEvent,
        keys: &EventKeys,
        is_redacted: bool,
    ) -> Result<Vec<FrameId>> {
        let (subscriptions, mut waiting, mut is_wanted) = (self.snapshot.subscriptions.clone(), Vec::new(), false);
        for stored in subscriptions.to(event) {
            // The subscription may be newer than the keys.
            let late = || stored.subscription.key_of(&event.payload, &Budget::on_the_writer());
            let Some(key) = self.index_under(stored, id, keys.get(&stored.id).cloned().unwrap_or_else(late))? else {
                continue;
            };
            let found = self.tx.frames_waiting_on(stored.id, key, WAITS_AT_ONCE)?;
            if found.len() == WAITS_AT_ONCE as usize {
                self.tx.make_waits_due(stored.id, key)?;
                self.memory.agenda.has_due_waits = true;
            }
            waiting.extend(found);
            is_wanted = is_wanted || (is_redacted && self.tx.has_listeners(stored.id)?);
        }
        if is_wanted {
            self.tx.keep_raw_event(id, &event.payload)?;
        }
        // A run that the event both cancels and wakes takes no further step.
        waiting.sort();
        Ok(waiting)
    }

    fn index_under(
        &mut self,
        StoredSubscription { id, subscription, .. }: &StoredSubscription,
        event: Id,
        key: std::result::Result<Option<i64>, String>,
    ) -> Result<Option<i64>> {
        match key {
            Ok(key) => key.map_or(Ok(None), |key| self.tx.index_event(event, *id, key).map(|()| Some(key))),
            Err(problem) => {
                self.note_error(event, &subscription.workflow, None, &subscription.listener.to_string(), &problem)?;
                Ok(None)
            }
        }
    }

    pub(super) fn look_for_events(&mut self, frames: &[FrameId]) -> Result<()> {
        self.follow_ups.extend(frames.iter().copied().map(FollowUp::Look));
        self.follow_up()
    }

    /// Indexes some of the events that came before the subscription, for a run that looks back to `since`. Returns
    /// whether all that it needs are.
    pub(super) fn index_back(&mut self, stored: &StoredSubscription, since: Id) -> Result<bool> {
        if since >= stored.since {
            return Ok(true);
        }
        let (subscription, done) = (&stored.subscription, self.tx.indexed_back_to(stored)?);
        if since >= done {
            return Ok(true);
        }
        let span = Span { after: since, before: done.plus(1), is_newest_first: true };
        let is_wanted = |source: &str, r#type: &str| *subscription.source == *source && subscription.takes_type(r#type);
        let ((events, mut rest), mut cost) = (self.tx.scan_events(span, is_wanted)?, 0);
        for event in events {
            let (payload, budget) = (self.tx.payload_of(&event)?, Budget::on_the_writer());
            self.index_under(stored, event.id, subscription.key_of(&payload, &budget))?;
            cost += budget.used();
            if self.tx.is_heavy() || cost > Budget::ON_THE_WRITER {
                rest = Some(span.past(event.id));
                break;
            }
        }
        self.tx.set_indexed_back_to(stored.id, rest.map_or(since, |rest| Id(rest.before.0 - 1)))?;
        Ok(rest.is_none())
    }

    /// Drops the subscriptions, and the unredacted payloads, that nothing has a use for any more.
    pub(super) fn tidy_subscriptions(&mut self) -> Result<()> {
        if self.tx.delete_raw_events(Id::default(), u32::MAX)? {
            self.notes.push(Note::Erased);
        }
        let snapshot = self.snapshot.clone();
        if snapshot.subscriptions.is_empty() {
            return Ok(());
        }
        let mut unused: HashSet<i64> = snapshot.subscriptions.by_id.keys().copied().collect();
        for (name, definition) in snapshot.state().runnables() {
            let Some(workflow) = definition.workflow().filter(|workflow| workflow.reads.events) else { continue };
            for (listener, rule) in workflow.event_rules() {
                unused.remove(&rule.subscription((&name, workflow), listener).id());
            }
        }
        let writes = self.tx.writes();
        for id in unused {
            if !self.tx.has_listeners(id)? {
                self.tx.delete_subscription(id)?;
            }
        }
        if self.tx.writes() > writes {
            Arc::make_mut(&mut self.snapshot).subscriptions = Subscriptions::load(&mut self.tx)?.into();
        }
        Ok(())
    }
}
