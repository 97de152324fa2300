//! `plan --replay`: how often each changed hook, handler and workflow fired, and how often it would have.

use std::collections::{BTreeSet, HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, Service};
use crate::base::{Duration, Id, Result};
use crate::engine::hooks::Index;
use crate::lang::{Event, EventScope};
use crate::model::{Key, Kind, Limits, Permission, State, Workflow};
use crate::plan::{Change, Version};
use crate::runtime::now;
use crate::store::{SYNC_SOURCE, StoredEvent};

/// Each read is short, so that it does not hold up the store's log.
const ROWS_PER_READ: u32 = 5000;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Replayed {
    pub kind: Kind,
    pub name: String,
    /// How often the stored events trigger it as it is now, and as it would be.
    pub before: u64,
    pub after: u64,
}

/// What starts the changed resources, before the change or after it.
struct Side<'a> {
    hooks: Index,
    listeners: HashMap<&'a str, Vec<(&'a Key, &'a Workflow)>>,
    needs: BTreeSet<Permission>,
    delivered: HashSet<(&'a Key, String)>,
    fired: HashMap<Key, u64>,
}

impl<'a> Side<'a> {
    fn new(changed: impl Iterator<Item = (&'a Key, &'a Version)>, unchanged_hooks: &State) -> Self {
        let (mut hooks, mut listeners, mut needs) =
            (unchanged_hooks.clone(), HashMap::<_, Vec<_>>::new(), BTreeSet::new());
        for (key, Version { entry, stopped }) in changed {
            if key.kind == Kind::Hook && !stopped {
                hooks.entries.insert(key.clone(), entry.clone());
            }
            if let Some(workflow) = entry.definition.workflow()
                && let Some(source) = &workflow.source
            {
                needs.insert(Permission::source(source, "read"));
                listeners.entry(&**source).or_default().push((key, &**workflow));
            }
        }
        let selectors = hooks.hooks().filter(|(_, hook)| hook.enabled).flat_map(|(_, hook)| &hook.on);
        needs.extend(selectors.flat_map(|selector| selector.read_permissions()));
        Self { hooks: Index::new(&hooks), listeners, needs, delivered: HashSet::new(), fired: HashMap::new() }
    }

    fn take_event(&mut self, StoredEvent { id, source, r#type, payload }: &StoredEvent, limits: &Limits) {
        if source == SYNC_SOURCE {
            return self.take_key(&format!("sync:{type}"));
        }
        for (key, workflow) in self.listeners.get(&**source).into_iter().flatten() {
            let event = Event { r#type: Some(r#type), source: Some(source), id: Some(*id) };
            let scope = EventScope { payload, event, now: id.time(), budget: &limits.budget() };
            let value = || workflow.delivery_key(&scope).unwrap_or_default();
            let mut is_first = || value().is_none_or(|value| self.delivered.insert((key, value)));
            if workflow.accepts(&scope) == Ok(true) && is_first() {
                *self.fired.entry((*key).clone()).or_default() += 1;
            }
        }
    }

    fn take_key(&mut self, event_key: &str) {
        for found in self.hooks.matches(event_key) {
            for key in [found.key.clone(), Key::runnable(&found.hook.workflow)] {
                *self.fired.entry(key).or_default() += 1;
            }
        }
    }
}

/// The hooks that stay as they are, and start a workflow that does not.
fn hooks_into(changes: &[Change], current: &State) -> State {
    let changed: HashSet<&Key> = changes.iter().map(|change| &change.key).collect();
    let hooks = current.hooks().filter(|(key, hook)| {
        current.is_firing(key) && !changed.contains(key) && changed.contains(&Key::runnable(&hook.workflow))
    });
    State { entries: hooks.map(|(key, _)| (key.clone(), current.entries[key].clone())).collect(), ..State::default() }
}

impl Service {
    pub(super) fn replay(&self, caller: &Caller, changes: &[Change], period: Duration) -> Result<Vec<Replayed>> {
        let hooks = hooks_into(changes, self.snapshot().state());
        let mut sides = [
            Side::new(changes.iter().filter_map(|change| Some((&change.key, change.before.as_ref()?))), &hooks),
            Side::new(changes.iter().filter_map(|change| Some((&change.key, change.after.as_ref()?))), &hooks),
        ];
        self.require(caller, sides[0].needs.union(&sides[1].needs).cloned(), "replay events")?;
        let (start, end) = (Id::floor(now() - period), self.store.read(|tx| tx.last_id())?);
        let has_hooks = sides.iter().any(|side| !side.hooks.is_empty());
        if has_hooks || sides.iter().any(|side| !side.listeners.is_empty()) {
            self.scan(start, end, |tx, cursor| {
                tx.scan_events(*cursor, ROWS_PER_READ, |event| {
                    *cursor = event.id;
                    sides.iter_mut().for_each(|side| side.take_event(&event, &self.settings.limits));
                })
            })?;
        }
        if has_hooks {
            self.scan(start, end, |tx, cursor| {
                tx.scan_history(*cursor, ROWS_PER_READ, |id, workflow, events| {
                    *cursor = id;
                    for key in events.iter().map(|event| event.key(&workflow)) {
                        sides.iter_mut().for_each(|side| side.take_key(&key));
                    }
                })
            })?;
        }
        let keys = changes
            .iter()
            .map(|change| &change.key)
            .filter(|key| matches!(key.kind, Kind::Hook | Kind::Handler | Kind::Workflow));
        let replayed = keys.map(|key| {
            let [before, after] = sides.each_ref().map(|side| side.fired.get(key).copied().unwrap_or(0));
            Replayed { kind: key.kind, name: key.name.to_string(), before, after }
        });
        Ok(replayed.collect())
    }

    /// Reads again and again, until the cursor stops moving or passes `end`.
    fn scan(
        &self,
        mut cursor: Id,
        end: Id,
        mut read: impl FnMut(&mut crate::store::Tx, &mut Id) -> Result<()>,
    ) -> Result<()> {
        loop {
            let from = cursor;
            self.store.read(|tx| read(tx, &mut cursor))?;
            if cursor == from || cursor >= end {
                return Ok(());
            }
        }
    }
}
