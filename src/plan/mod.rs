//! What it takes to get from one state to another, and whether an actor may do it.
//!
//! Every way of changing config builds a [`Plan`] here: a folder, a commit, `apply`, `rollback` and the hook commands.

pub mod cycles;
mod diff;
pub mod edit;
pub mod reach;
mod rights;
#[cfg(test)]
pub mod tests;
pub mod trees;
pub mod walk;

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::base::words;
use crate::config::{Diagnostic, Diagnostics};
use crate::model::{Actor, Definition, Entry, Key, Kind, Permission, State, TreeName, WorkflowName};
use rights::Rights;

pub use diff::{diff, yaml_of};

words! {
    Verb {
        Create = "create",
        Update = "update",
        Delete = "delete",
    }
}

/// One resource on one side of a change.
#[derive(Clone, Debug)]
pub struct Version {
    pub entry: Entry,
    pub stopped: bool,
}

impl Version {
    fn of(state: &State, key: &Key) -> Option<Self> {
        Some(Self { entry: state.entries.get(key)?.clone(), stopped: state.stops.contains(key) })
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    pub key: Key,
    pub before: Option<Version>,
    pub after: Option<Version>,
    pub needs: BTreeSet<Permission>,
    pub missing: Vec<Permission>,
    /// The subjects whose permissions it goes by.
    pub judged_as: Vec<String>,
}

/// A definition that some run can still make calls by, itself or through a child.
pub struct InUse {
    pub workflow: WorkflowName,
    pub definition: Arc<Definition>,
    /// That of the run.
    pub principal: Option<String>,
}

/// Whether what runs have [in use](InUse) has a say in who may get from one state to the other.
pub fn depends_on_runs(current: &State, target: &State) -> bool {
    target.of_kind(Kind::Connection).any(|(key, entry)| current.entries.get(key) != Some(entry))
}

impl Verb {
    pub fn between(before: Option<&Version>, after: Option<&Version>) -> Self {
        match (before, after) {
            (None, _) => Self::Create,
            (_, None) => Self::Delete,
            _ => Self::Update,
        }
    }
}

impl Change {
    /// With nothing said yet of what it needs.
    fn between(current: &State, target: &State, key: &Key) -> Self {
        let (before, after, (needs, missing, judged_as)) =
            (Version::of(current, key), Version::of(target, key), Default::default());
        Self { key: key.clone(), before, after, needs, missing, judged_as }
    }

    /// The tree that has the resource afterwards, or else the one that had it.
    pub fn tree(&self) -> TreeName {
        self.after.as_ref().or(self.before.as_ref()).map(|it| it.entry.shown_under()).unwrap_or_default()
    }

    /// The tree from which another takes the resource over.
    pub fn giver(&self) -> Option<&TreeName> {
        let [from, to] = [&self.before, &self.after].map(|side| side.as_ref()?.entry.tree.as_ref());
        from.filter(|from| to.is_some_and(|to| to != *from))
    }

    /// Its own, and the giver.
    pub fn trees(&self) -> impl Iterator<Item = TreeName> {
        [self.tree()].into_iter().chain(self.giver().cloned())
    }

    /// Whether it passes to another tree, and is otherwise as it was.
    pub fn is_only_handed_over(&self) -> bool {
        let [before, after] = [&self.before, &self.after].map(|side| Some(&side.as_ref()?.entry.definition.hash));
        self.giver().is_some() && before == after
    }

    /// Whether it only stops or pauses its resource, or lifts that.
    pub fn is_switch(&self) -> bool {
        self.before.as_ref().zip(self.after.as_ref()).is_some_and(|(before, after)| before.entry == after.entry)
    }

    pub fn verb(&self) -> Verb {
        Verb::between(self.before.as_ref(), self.after.as_ref())
    }
}

#[derive(Debug)]
pub struct Plan {
    pub changes: Vec<Change>,
    pub target: State,
    pub review: Review,
}

/// What is to be said about a plan, or about one tree's part of it.
#[derive(Debug, Default)]
pub struct Review {
    pub findings: Diagnostics,
    /// What it declares that another tree has.
    pub conflicts: Vec<Diagnostic>,
    pub shortfalls: Vec<Shortfall>,
    /// Whether its actor lacks any of what it needs.
    pub is_refused: bool,
    /// What is wrong if it deletes so much that it is more likely an accident.
    pub mass_delete: Option<String>,
}

/// A change that goes beyond its tree's principal, or beyond its signer once other trees change with it.
#[derive(Debug)]
pub struct Shortfall {
    pub key: Key,
    pub verb: Verb,
    pub subject: String,
    /// `None` for a signer.
    pub principal_of: Option<TreeName>,
    pub missing: Vec<Permission>,
}

impl Shortfall {
    pub fn finding(&self) -> Diagnostic {
        let Self { key, subject, principal_of, missing, .. } = self;
        let missing = Vec::from_iter(missing.iter().map(Permission::to_string)).join(", ");
        let who =
            principal_of.as_ref().map_or("its signer".into(), |tree| format!("the principal of {}", tree.title()));
        Diagnostic::about(key, format!("{who}, {subject}, lacks {missing}"))
    }
}

impl Review {
    pub fn extend(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.conflicts.extend(other.conflicts);
        self.shortfalls.extend(other.shortfalls);
        self.is_refused |= other.is_refused;
        self.mass_delete = self.mass_delete.take().or(other.mass_delete);
    }

    pub fn has_objections(&self) -> bool {
        let Self { findings, conflicts, shortfalls, is_refused, mass_delete } = self;
        *is_refused
            || !findings.errors.is_empty()
            || !conflicts.is_empty()
            || !shortfalls.is_empty()
            || mass_delete.is_some()
    }
}

/// For a command. The actor's permissions must be those from `current`, so that no change can authorise itself.
pub fn plan(current: &State, target: State, actor: &Actor) -> Plan {
    let rights = Rights::new(current, &target, &[]);
    let mut keys = current.differences(&target);
    keys.extend(current.stops.symmetric_difference(&target.stops));
    let changes = keys.into_iter().map(|key| {
        let (needs, judged_as) = (rights.needs(key, &actor.subject), vec![actor.subject.clone()]);
        Change { missing: actor.lacks(&needs), needs, judged_as, ..Change::between(current, &target, key) }
    });
    let changes: Vec<Change> = changes.collect();
    let is_refused = changes.iter().any(|change| !change.missing.is_empty());
    Plan { changes, review: Review { findings: findings(current, &target), is_refused, ..Review::default() }, target }
}

/// Each is about one resource.
fn findings(current: &State, target: &State) -> Diagnostics {
    let mut findings = check_hooks(current, target);
    findings.warnings.extend(cycles::warnings(target));
    for key in target.stops.iter().filter(|key| target.entries.contains_key(key)) {
        let state = if matches!(key.kind, Kind::Hook | Kind::Principal) { "stopped" } else { "paused" };
        findings
            .warnings
            .push(Diagnostic::about(key, format!("it is {state}; `{}` lifts that", edit::lift_command(key))));
    }
    findings
}

/// A hook must be able to run when it is created, rebound, re-aimed or enabled. Later, nothing is blocked by it.
fn check_hooks(current: &State, target: &State) -> Diagnostics {
    let mut findings = Diagnostics::default();
    for (key, hook) in target.hooks() {
        let fault = match target.runnable(&hook.workflow) {
            None => Some(format!("its target {} does not exist", hook.workflow)),
            Some(_) => target.check_runs_as(&hook.principal, &hook.workflow).err(),
        };
        let Some(fault) = fault else { continue };
        if rights::arms_hook(current, target, key) {
            findings.errors.push(Diagnostic::about(key, fault));
        } else if target.is_firing(key) {
            findings.warnings.push(Diagnostic::about(key, fault));
        }
    }
    findings
}
