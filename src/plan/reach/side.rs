//! The config before or after a change, as far as the plan's reader may read it.
//!
//! Everything else here goes through this, so that what is worked out cannot depend on what is hidden.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::flow::{Flow, Guards};
use crate::engine::hooks::Index;
use crate::model::{Actor, Connection, Definition, Entry, Hook, Key, Limits, Permission, State, TreeName, Workflow};

/// Children are followed by recursion, which this bounds whatever the settings allow.
const MOST_GENERATIONS: u32 = 32;

pub struct Side<'a> {
    state: &'a State,
    reader: &'a Actor,
    reads_all: bool,
    /// How deep runs can nest.
    generations: u32,
    users: OnceCell<HashMap<Key, Vec<&'a Key>>>,
    hooks: OnceCell<Index>,
    /// By workflow, and by how many generations of children were followed.
    flows: RefCell<HashMap<(&'a Key, u32), Rc<Flow<'a>>>>,
}

/// A workflow that takes part in the runs of another, or that one itself.
pub struct Member<'a> {
    pub key: &'a Key,
    pub flow: Rc<Flow<'a>>,
    /// What has been approved whenever it starts.
    pub guards: Guards<'a>,
}

impl<'a> Side<'a> {
    pub fn new(state: &'a State, reader: &'a Actor, limits: &Limits) -> Self {
        let (reads_all, (users, hooks, flows)) = (reader.may_read(&TreeName::ROOT), Default::default());
        Self { state, reader, reads_all, generations: limits.max_child_depth, users, hooks, flows }
    }

    fn shows(&self, entry: &Entry) -> bool {
        self.reads_all || self.reader.may_read(&entry.shown_under())
    }

    /// Whether it exists, in a tree that the reader may not read.
    pub fn hides(&self, key: &Key) -> bool {
        !self.reads_all && self.state.entries.get(key).is_some_and(|entry| !self.shows(entry))
    }

    /// `None` unless the reader may read all of it.
    pub fn whole(&self) -> Option<&'a State> {
        self.reads_all.then_some(self.state)
    }

    fn find(&self, key: &Key) -> Option<(&'a Key, &'a Definition)> {
        let (key, entry) = self.state.entries.get_key_value(key)?;
        self.shows(entry).then_some((key, &*entry.definition))
    }

    pub fn get(&self, key: &Key) -> Option<&'a Definition> {
        self.find(key).map(|(_, definition)| definition)
    }

    pub fn all(&self) -> impl Iterator<Item = (&'a Key, &'a Definition)> {
        self.state.entries.iter().filter(|(_, entry)| self.shows(entry)).map(|(key, entry)| (key, &*entry.definition))
    }

    pub fn workflow(&self, key: &Key) -> Option<(&'a Key, &'a Workflow)> {
        self.find(key).and_then(|(key, definition)| Some((key, &**definition.workflow()?)))
    }

    pub fn connection(&self, key: &Key) -> Option<&'a Connection> {
        self.get(key)?.connection().map(|connection| &**connection)
    }

    /// `None` unless it is enabled and not stopped.
    pub fn hook(&self, key: &Key) -> Option<&'a Hook> {
        self.get(key).filter(|_| self.state.is_firing(key))?.hook()
    }

    /// The hooks that an event reaches.
    pub fn hooks_on(&self, event_key: &str) -> impl Iterator<Item = &'a Key> {
        let matches = self.hooks.get_or_init(|| Index::new(self.state)).matches(event_key);
        matches.into_iter().filter_map(|found| self.find(found.key)).map(|(key, _)| key)
    }

    pub fn has_hooks(&self) -> bool {
        self.state.hooks().next().is_some()
    }

    pub fn is_active(&self, subject: &str) -> bool {
        self.state.inactive(subject).is_none()
    }

    /// `None` if the role is hidden.
    pub fn role_permissions(&self, role: &Key) -> Option<Vec<Permission>> {
        (!self.hides(role)).then(|| self.state.role_permissions(&role.name))
    }

    /// The resources that name this one.
    pub fn users_of(&self, key: &Key) -> &[&'a Key] {
        let users = self.users.get_or_init(|| {
            let mut users = HashMap::<_, Vec<_>>::new();
            for (user, used) in self.all().flat_map(|(user, it)| it.references().map(move |used| (user, used))) {
                let known = users.entry(used).or_default();
                known.extend((known.last() != Some(&user)).then_some(user));
            }
            users
        });
        users.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn flow(&self, key: &Key) -> Rc<Flow<'a>> {
        self.flow_within(key, self.generations.min(MOST_GENERATIONS))
    }

    fn flow_within(&self, key: &Key, generations: u32) -> Rc<Flow<'a>> {
        let Some((key, workflow)) = self.workflow(key) else {
            return Rc::new(if self.hides(key) { Flow::unknown() } else { Flow::default() });
        };
        if let Some(known) = self.flows.borrow().get(&(key, generations)) {
            return known.clone();
        }
        let of_child = |child: &Key| match generations.checked_sub(1) {
            Some(left) => self.flow_within(child, left),
            None => Rc::new(Flow::unknown()),
        };
        let flow = Rc::new(Flow::of(key, workflow, &of_child));
        self.flows.borrow_mut().insert((key, generations), flow.clone());
        flow
    }

    /// The workflow, and all that its runs can come to start through `workflow` steps.
    pub fn family(&self, root: &Key) -> Vec<Member<'a>> {
        let mut members = BTreeMap::from_iter(self.workflow(root).map(|(key, _)| (key, Some(Guards::default()))));
        let mut parents = BTreeSet::from_iter(members.keys().copied());
        for _ in 0..self.generations {
            for parent in std::mem::take(&mut parents) {
                let outer = members[parent].clone().unwrap_or_default();
                for (step, guards) in &self.flow(parent).reached {
                    if let Some((child, _)) = step.child().and_then(|name| self.workflow(&Key::runnable(name)))
                        && outer.and(guards).flow_into(members.entry(child).or_default())
                    {
                        parents.insert(child);
                    }
                }
            }
            if parents.is_empty() {
                break;
            }
        }
        let member =
            |(key, guards): (_, Option<_>)| Member { key, flow: self.flow(key), guards: guards.unwrap_or_default() };
        members.into_iter().map(member).collect()
    }
}
