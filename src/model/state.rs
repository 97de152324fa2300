//! A whole set of resources: what a tree declares, or what a store holds.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::{
    Actor, BUILT_IN_ROLES, Connection, Definition, Hook, Key, Kind, OWNER, Permission, Person, Principal,
    PrincipalType, Selector, Tree, TreeName, WorkflowName,
};

#[derive(Clone, Debug)]
pub struct Entry {
    pub definition: Arc<Definition>,
    /// The one that it belongs to. None has a hook that was made from the command line, so syncing leaves that alone.
    pub tree: Option<TreeName>,
}

impl Entry {
    pub fn is_managed(&self) -> bool {
        self.tree.is_some()
    }

    pub fn belongs_to(&self, tree: &TreeName) -> bool {
        self.tree.as_ref() == Some(tree)
    }

    /// Whether it stays, whatever `tree` says of it, when that declares `wanted`.
    fn outlasts(&self, tree: &TreeName, wanted: &State) -> bool {
        self.tree.as_ref().is_none_or(|own| own != tree && (!tree.is_root() || wanted.has_tree(own)))
    }

    /// The tree under which it is shown, which for an unmanaged hook is the root.
    pub fn shown_under(&self) -> TreeName {
        self.tree.clone().unwrap_or_default()
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.tree == other.tree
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

    pub fn trees(&self) -> impl Iterator<Item = (TreeName, &Tree)> {
        self.of_kind(Kind::Tree).filter_map(|(key, entry)| Some((TreeName::of(key), entry.definition.tree()?)))
    }

    pub fn has_trees(&self) -> bool {
        self.of_kind(Kind::Tree).next().is_some()
    }

    /// `None` for the root too.
    pub fn tree(&self, name: &TreeName) -> Option<&Tree> {
        self.get(&name.key())?.tree()
    }

    pub fn has_tree(&self, name: &TreeName) -> bool {
        name.is_root() || self.tree(name).is_some()
    }

    /// The folders that the root leaves to the trees in it.
    pub fn paths_of_trees(&self) -> BTreeSet<String> {
        self.trees().flat_map(|(_, tree)| tree.paths_in_root()).cloned().collect()
    }

    pub fn tree_of(&self, key: &Key) -> Option<&TreeName> {
        self.entries.get(key)?.tree.as_ref()
    }

    pub fn resources_of<'a>(&'a self, tree: &'a TreeName) -> impl Iterator<Item = (&'a Key, &'a Entry)> {
        self.entries.iter().filter(move |(_, entry)| entry.belongs_to(tree))
    }

    /// The actor whose permissions are the most that a tree can do. The root has no such limit.
    pub fn ceiling(&self, tree: &TreeName) -> Option<Actor> {
        let Some(Tree { principal, .. }) = self.tree(tree) else {
            return (!tree.is_root()).then(|| Actor::nobody(format!("nobody (there is no tree {tree})")));
        };
        let is_service = self.principal(principal).is_some_and(|it| it.r#type == PrincipalType::ServiceAccount);
        Some(match self.inactive(principal).or((!is_service).then_some("is a user")) {
            Some(fault) => Actor::nobody(format!("{principal} (who {fault})")),
            None => self.actor(principal),
        })
    }

    /// Whether a tree's hooks get the `sync` events of the other trees too.
    pub fn hears_every_sync(&self, tree: &TreeName) -> bool {
        self.ceiling(tree).is_none_or(|ceiling| ceiling.holds(&Permission::sync("read")))
    }

    /// Each resource of the chosen trees with what it names that does not exist, as after another has deleted that.
    pub fn broken_references(&self, is_chosen: impl Fn(&TreeName) -> bool) -> BTreeSet<(Key, Key)> {
        let users = self.entries.iter().filter(|(_, entry)| entry.tree.as_ref().is_some_and(&is_chosen));
        let named = users.flat_map(|(user, entry)| entry.definition.references().map(move |used| (user, used)));
        named.filter(|(_, used)| !self.entries.contains_key(used)).map(|(user, used)| (user.clone(), used)).collect()
    }

    /// What this state becomes when a tree declares `wanted` and gets it all, even what is another's. Stops stay, and
    /// so does what is not the tree's, unless the root no longer declares the tree that has it.
    pub fn with_tree(&self, tree: &TreeName, wanted: &State) -> State {
        // Copying a map is many times faster than building one, so the larger part is copied.
        if wanted.entries.len() * 2 > self.entries.len() {
            let mut entries = wanted.entries.clone();
            let kept = self.entries.iter().filter(|(_, entry)| entry.outlasts(tree, wanted));
            kept.for_each(|(key, entry)| _ = entries.entry(key.clone()).or_insert_with(|| entry.clone()));
            return State { entries, stops: self.stops.clone() };
        }
        let mut state = self.clone();
        state.entries.retain(|_, entry| entry.outlasts(tree, wanted));
        state.entries.extend(wanted.entries.clone());
        state
    }

    /// What would make other trees matter if this one declared `wanted`: what it lets go of, what it wants that
    /// another has, and what it newly names that is nowhere.
    pub fn dependencies(&self, tree: &TreeName, wanted: &State) -> BTreeSet<Key> {
        let is_in = |key: &Key, stored: Option<&Entry>| {
            stored.is_some_and(|entry| entry.outlasts(tree, wanted)) || wanted.entries.contains_key(key)
        };
        let lost = self.entries.iter().filter(|(key, entry)| !is_in(key, Some(entry))).map(|(key, _)| key);
        let claimed = wanted.entries.keys().filter(|key| self.tree_of(key).is_some_and(|other| other != tree));
        let changed = wanted.entries.iter().filter(|(key, entry)| self.entries.get(key) != Some(entry));
        let named = changed.flat_map(|(_, entry)| entry.definition.references());
        lost.chain(claimed).cloned().chain(named.filter(|key| !is_in(key, self.entries.get(key)))).collect()
    }

    /// What a tree would gain or lose by declaring `wanted`, which is all that others can depend on.
    pub fn stakes(&self, tree: &TreeName, wanted: &State) -> BTreeSet<Key> {
        let gained = wanted.entries.keys().filter(|key| self.tree_of(key) != Some(tree));
        let lost = self.resources_of(tree).map(|(key, _)| key).filter(|key| !wanted.entries.contains_key(key));
        gained.chain(lost).cloned().collect()
    }

    /// Whether declaring `tree` so would give it a place that it does not have now.
    pub fn moves(&self, name: &TreeName, tree: &Tree) -> bool {
        self.tree(name).is_none_or(|stored| stored.lies_elsewhere_than(tree))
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
