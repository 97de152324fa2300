//! A whole set of resources: what a tree declares, or what a store holds.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::{
    Actor, BUILT_IN_ROLES, Connection, Definition, Hook, Key, Kind, OWNER, Permission, Person, Principal,
    PrincipalType, Selector, WorkflowName,
};

#[derive(Clone, Debug)]
pub struct Entry {
    pub definition: Arc<Definition>,
    /// False for a hook that was made from the command line, which syncing leaves alone.
    pub managed: bool,
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.managed == other.managed
            && (Arc::ptr_eq(&self.definition, &other.definition) || self.definition.hash == other.definition.hash)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub entries: BTreeMap<Key, Entry>,
    /// What was stopped or paused by hand. A stop outlasts its resource, so that deleting and
    /// declaring it again does not lift it.
    pub stops: BTreeSet<Key>,
}

impl State {
    pub fn get(&self, key: &Key) -> Option<&Arc<Definition>> {
        self.entries.get(key).map(|entry| &entry.definition)
    }

    pub fn named(&self, kind: Kind, name: &str) -> Option<&Arc<Definition>> {
        self.get(&Key::new(kind, name))
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Entry)> {
        self.entries.range(Key::new(kind, "")..).take_while(move |(key, _)| key.kind == kind)
    }

    /// The workflow or handler that runs under this name.
    pub fn runnable(&self, name: &WorkflowName) -> Option<&Arc<Definition>> {
        self.get(&Key::runnable(name))
    }

    pub fn runnables(&self) -> impl Iterator<Item = (WorkflowName, &Arc<Definition>)> {
        let entries = self.of_kind(Kind::Workflow).chain(self.of_kind(Kind::Handler));
        entries.filter_map(|(key, entry)| Some((key.workflow_name()?, &entry.definition)))
    }

    pub fn hooks(&self) -> impl Iterator<Item = (&Key, &Hook)> {
        self.of_kind(Kind::Hook).filter_map(|(key, entry)| Some((key, entry.definition.hook()?)))
    }

    /// Those of its hooks that can match nothing, each with a warning.
    pub fn idle_selectors(&self) -> BTreeMap<Selector, String> {
        let workflows: Vec<_> = self.runnables().collect();
        // Each namespace, workflow and step, in every way that wildcards can spell it.
        let mut targets = HashSet::new();
        for (name, definition) in &workflows {
            let (namespace, name) = name.parts();
            for step in definition.steps().map(|step| &*step.name).chain(["*"]) {
                targets.extend([[namespace, name, step], [namespace, "*", step], ["*", name, step], ["*", "*", step]]);
            }
        }
        let could_match = |segments: Vec<&str>| match segments[..] {
            [_, namespace, name, _] => targets.contains(&[namespace, name, "*"]),
            [_, namespace, name, step, _] => targets.contains(&[namespace, name, step]),
            _ => true,
        };
        let idle = self.hooks().flat_map(|(_, hook)| &hook.on).filter(|it| !it.expansions().any(could_match));
        idle.map(|it| (it.clone(), format!("the selector {it} matches no declared workflow or step"))).collect()
    }

    pub fn principals(&self) -> impl Iterator<Item = (&Key, &Principal)> {
        self.of_kind(Kind::Principal).filter_map(|(key, entry)| Some((key, entry.definition.principal()?)))
    }

    pub fn principal(&self, subject: &str) -> Option<&Principal> {
        self.named(Kind::Principal, subject)?.principal()
    }

    /// The subject that is known so.
    pub fn subject_of(&self, person: &Person) -> Option<&str> {
        match person {
            Person::Subject(subject) if subject == OWNER => Some(OWNER),
            _ => self.principals().find(|(key, it)| person.is(&key.name, Some(it))).map(|(key, _)| &*key.name),
        }
    }

    /// The secrets with which a click could be forged, and so any principal's decision at a gate.
    pub fn vouching_secrets(&self) -> impl Iterator<Item = &str> {
        let sources = self.of_kind(Kind::Source).map(|(_, entry)| &entry.definition);
        let vouching = sources.filter(|it| it.source().is_some_and(|source| source.vouches_for_users));
        vouching.flat_map(|source| source.secrets()).map(|secret| &*secret.name)
    }

    /// What it takes to set or delete a secret.
    pub fn right_to_set(&self, secret: &str) -> Permission {
        let vouches = self.vouching_secrets().any(|name| name == secret);
        if vouches { Permission::everything() } else { Permission::secret(secret, "manage") }
    }

    /// Its runs stay held if it is deleted, since it may have been paused for the harm that they do.
    pub fn is_paused(&self, workflow: &WorkflowName) -> bool {
        !self.stops.is_empty() && self.stops.contains(&Key::runnable(workflow))
    }

    pub fn connection(&self, name: &str) -> Option<&Arc<Connection>> {
        self.named(Kind::Connection, name)?.connection()
    }

    pub fn connections(&self) -> impl Iterator<Item = (&Key, &Connection)> {
        self.of_kind(Kind::Connection).filter_map(|(key, entry)| Some((key, &**entry.definition.connection()?)))
    }

    /// Whether the key names a hook that exists, is enabled and is not stopped.
    pub fn is_firing(&self, hook: &Key) -> bool {
        self.get(hook).and_then(|definition| definition.hook()).is_some_and(|it| it.enabled)
            && !self.stops.contains(hook)
    }

    /// Why a subject cannot act, as the end of a sentence.
    pub fn inactive(&self, subject: &str) -> Option<&'static str> {
        match self.principal(subject) {
            None if subject == OWNER => None,
            None => Some("does not exist"),
            Some(principal) if principal.banned => Some("is banned"),
            Some(principal) if !principal.enabled || self.stops.contains(&Key::new(Kind::Principal, subject)) => {
                Some("is disabled")
            }
            Some(_) => None,
        }
    }

    pub fn role_permissions(&self, role: &str) -> Vec<Permission> {
        match BUILT_IN_ROLES.iter().find(|(name, _)| *name == role) {
            Some((_, patterns)) => patterns.iter().map(|pattern| Permission::of(&[pattern])).collect(),
            None => {
                let declared = self.named(Kind::Role, role).and_then(|definition| definition.role());
                declared.into_iter().flat_map(|role| role.permissions.clone()).collect()
            }
        }
    }

    /// The subject with its permissions, of which it has none unless it exists and is active.
    pub fn actor(&self, subject: &str) -> Actor {
        let permissions = match self.principal(subject) {
            None if subject == OWNER => vec![Permission::everything()],
            Some(principal) if self.inactive(subject).is_none() => {
                principal.roles.iter().flat_map(|role| self.role_permissions(role)).collect()
            }
            _ => Vec::new(),
        };
        Actor { subject: subject.into(), via: None, permissions }
    }

    /// Whether a run of `workflow` may happen as `subject`, or which of the five faults forbids it.
    pub fn check_runs_as(&self, subject: &str, workflow: &WorkflowName) -> Result<(), String> {
        let is_user = self.principal(subject).map_or(subject == OWNER, |it| it.r#type == PrincipalType::User);
        if is_user {
            return Err(format!("the principal {subject} is a user, not a service account"));
        }
        if let Some(fault) = self.inactive(subject) {
            return Err(format!("the principal {subject} {fault}"));
        }
        let needed = Permission::workflow(workflow, "run");
        if !self.actor(subject).holds(&needed) {
            return Err(format!("the principal {subject} may not run {workflow}: it lacks {needed}"));
        }
        Ok(())
    }

    /// The workflow, and all that it runs through `workflow` steps.
    pub fn family(&self, workflow: &WorkflowName) -> BTreeSet<WorkflowName> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![workflow]);
        while let Some(name) = pending.pop() {
            if found.insert(name.clone()) {
                pending.extend(self.runnable(name).into_iter().flat_map(|definition| definition.children()));
            }
        }
        found
    }

    /// What this state becomes when `tree` is applied: unmanaged hooks stay unless it adopts them, and stops stay.
    pub fn with_tree(&self, tree: &State) -> State {
        let mut entries = tree.entries.clone();
        for (key, entry) in self.of_kind(Kind::Hook).filter(|(_, entry)| !entry.managed) {
            entries.entry(key.clone()).or_insert_with(|| entry.clone());
        }
        State { entries, stops: self.stops.clone() }
    }

    /// The keys whose entries differ between the two states, in order.
    pub fn differences<'a>(&'a self, other: &'a State) -> BTreeSet<&'a Key> {
        let mut different = BTreeSet::new();
        let mut theirs = other.entries.iter().peekable();
        for (key, entry) in &self.entries {
            while let Some((only_theirs, _)) = theirs.next_if(|(their_key, _)| *their_key < key) {
                different.insert(only_theirs);
            }
            if theirs.next_if(|(their_key, _)| *their_key == key).is_none_or(|(_, their_entry)| their_entry != entry) {
                different.insert(key);
            }
        }
        different.extend(theirs.map(|(key, _)| key));
        different
    }
}
