//! `plan --replay`: how often each changed hook, handler and workflow fired, and how often it would have.

use std::collections::{BTreeSet, HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, Service};
use crate::base::{Duration, Id, Result, Time};
use crate::engine::hooks::{Envelope, Index, Occurrence};
use crate::model::{Key, Keys, Kind, Limits, Permission, State, Workflow};
use crate::plan::{Change, Version};
use crate::runtime::{NewEvent, now};
use crate::store::{SYNC_SOURCE, Span, Tx};

/// Each read of history is short, so that it does not hold up the store's log.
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
    /// For each `dedupe` key, when its window ends.
    windows: HashMap<(&'a Key, String), Time>,
    /// For each `debounce` key, when its burst has begun, and when its run starts unless another event comes.
    bursts: HashMap<(&'a Key, String), (Time, Time)>,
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
        let for_syncs = Permission::sync("read");
        let selectors = hooks.hooks().filter(|(_, hook)| hook.enabled).flat_map(|(_, hook)| &hook.on);
        needs.extend(selectors.flat_map(|selector| selector.read_permissions(&for_syncs)));
        let (delivered, windows, bursts, fired) = Default::default();
        Self { hooks: Index::new(&hooks), listeners, needs, delivered, windows, bursts, fired }
    }

    fn take_event(&mut self, id: Id, event: &NewEvent, limits: &Limits) {
        if event.source == SYNC_SOURCE {
            let occurrence =
                event.r#type.parse().map(|outcome| Occurrence::of_sync(outcome, event.payload.clone(), id.time()));
            return self.take_key(&format!("sync:{}", event.r#type), occurrence.ok().as_ref());
        }
        for (key, workflow) in self.listeners.get(&*event.source).cloned().into_iter().flatten() {
            let (budget, now) = (limits.budget(), id.time());
            let scope = event.scope(Some(id), now, &budget);
            if workflow.accepts(&scope) == Ok(true) && self.starts_a_run((key, workflow), workflow.keys_of(&scope), now)
            {
                *self.fired.entry(key.clone()).or_default() += 1;
            }
        }
    }

    /// A burst counts once. How long runs would have taken is not known, so neither cancels nor `when_busy` count.
    fn starts_a_run(&mut self, (key, workflow): (&'a Key, &Workflow), keys: Keys, now: Time) -> bool {
        if keys.delivery.is_some_and(|value| !self.delivered.insert((key, value))) {
            return false;
        }
        if let Some((value, dedupe)) = keys.dedupe.zip(workflow.dedupe.as_ref()) {
            let end = self.windows.entry((key, value)).or_default();
            if now < *end {
                return false;
            }
            *end = now + dedupe.window;
        }
        let Some((value, debounce)) = keys.debounce.zip(workflow.debounce.as_ref()) else { return true };
        let (since, until) = self.bursts.entry((key, value)).or_default();
        let is_new = now >= *until;
        *since = if is_new { now } else { *since };
        *until = debounce.end(*since, now);
        is_new
    }

    fn has_filter_on(&self, event_key: &str) -> bool {
        self.hooks.matches(event_key).iter().any(|found| found.hook.filter.is_some())
    }

    /// `event` is needed only by a hook that has a filter.
    fn take_key(&mut self, event_key: &str, event: Option<&Occurrence>) {
        for found in self.hooks.matches(event_key) {
            let envelope = event.map(|event| Envelope {
                hook: found.key.name.to_string(),
                selector: found.selector.clone(),
                delivery_id: Id::default(),
                event_key: event_key.into(),
                attempt: 1,
                hop: 0,
                event: event.clone(),
            });
            if envelope.is_none_or(|envelope| envelope.passes(found.hook) == Ok(true)) {
                for key in [found.key.clone(), Key::runnable(&found.hook.workflow)] {
                    *self.fired.entry(key).or_default() += 1;
                }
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
    pub(super) fn count_firings(&self, caller: &Caller, changes: &[Change], period: Duration) -> Result<Vec<Replayed>> {
        let hooks = hooks_into(changes, self.snapshot().state());
        let mut sides = [
            Side::new(changes.iter().filter_map(|change| Some((&change.key, change.before.as_ref()?))), &hooks),
            Side::new(changes.iter().filter_map(|change| Some((&change.key, change.after.as_ref()?))), &hooks),
        ];
        self.require(caller, sides[0].needs.union(&sides[1].needs).cloned(), "replay events")?;
        let (start, end) = (Id::floor(now() - period), self.store.read(|tx| tx.last_id())?);
        let has_hooks = sides.iter().any(|side| !side.hooks.is_empty());
        let sources: HashSet<&str> = sides
            .iter()
            .flat_map(|side| side.listeners.keys().copied())
            .chain(has_hooks.then_some(SYNC_SOURCE))
            .collect();
        let mut span =
            (!sources.is_empty()).then_some(Span { after: start, before: end.plus(1), is_newest_first: false });
        while let Some(next) = span {
            self.store.read(|tx| {
                let events;
                (events, span) = tx.scan_events(next, |source, _| sources.contains(source))?;
                events.iter().try_for_each(|stored| {
                    let event = NewEvent::stored(stored, tx.payload_of(stored)?);
                    tx.forget_documents();
                    sides.iter_mut().for_each(|side| side.take_event(stored.id, &event, &self.settings.limits));
                    Ok(())
                })
            })?;
        }
        let mut cursor = Some(start).filter(|_| has_hooks);
        while let Some(after) = cursor.filter(|after| *after < end) {
            cursor = self.store.read(|tx| take_history(tx, after, &mut sides))?;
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
}

/// Gives both sides some of the history after a row. Returns the last row, if there was any.
fn take_history(tx: &mut Tx, after: Id, sides: &mut [Side; 2]) -> Result<Option<Id>> {
    let (mut last, mut filtered) = (None, Vec::new());
    tx.scan_history(after, ROWS_PER_READ, |id, (run, workflow), events| {
        last = Some(id);
        for (number, key) in events.iter().map(|event| (event.id, event.key(&workflow))) {
            match sides.iter().any(|side| side.has_filter_on(&key)) {
                true => filtered.push((run, number, key)),
                false => sides.iter_mut().for_each(|side| side.take_key(&key, None)),
            }
        }
    })?;
    for (run, number, key) in filtered {
        let Some((run, event)) = tx.run(run)?.zip(tx.history_event(run, number)?) else { continue };
        let occurrence = Occurrence::of_run(&run, &event, event.at.unwrap_or_default());
        tx.forget_documents();
        sides.iter_mut().for_each(|side| side.take_key(&key, Some(&occurrence)));
    }
    Ok(last)
}
