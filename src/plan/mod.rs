//! What it takes to get from one state to another, and whether an actor may do it.
//!
//! Every way of changing config builds a [`Plan`] here: a folder, a commit, `apply`, `rollback` and the hook commands.

pub mod cycles;
mod diff;
pub mod edit;
mod rights;
#[cfg(test)]
pub mod tests;
pub mod walk;

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::base::words;
use crate::config::{Diagnostic, Diagnostics};
use crate::model::{Actor, Definition, Entry, Key, Kind, Permission, State, WorkflowName};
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

impl Plan {
    /// Adds what its changes need because of those runs.
    pub fn heed_runs(&mut self, current: &State, in_use: &[InUse], actor: &Actor) {
        let rights = Rights::new(current, &self.target, in_use);
        for change in self.changes.iter_mut().filter(|change| change.key.kind == Kind::Connection) {
            change.needs = rights.needs(&change.key, &actor.subject);
            change.missing = actor.lacks(&change.needs);
        }
    }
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
    pub findings: Diagnostics,
    /// What is wrong if the plan deletes so much that it is more likely an accident.
    pub mass_delete: Option<String>,
}

/// The actor's permissions must be those from `current`, so that no change can authorise itself.
pub fn plan(current: &State, target: State, actor: &Actor) -> Plan {
    let rights = Rights::new(current, &target, &[]);
    let mut keys = current.differences(&target);
    keys.extend(current.stops.symmetric_difference(&target.stops));
    let changes = keys.into_iter().map(|key| {
        let needs = rights.needs(key, &actor.subject);
        let (before, after) = (Version::of(current, key), Version::of(&target, key));
        Change {
            key: key.clone(),
            before,
            after,
            missing: actor.lacks(&needs),
            needs,
            judged_as: vec![actor.subject.clone()],
        }
    });
    let changes: Vec<Change> = changes.collect();
    let mut findings = check_hooks(current, &target);
    findings.warnings.extend(cycles::warnings(&target));
    for key in target.stops.iter().filter(|key| target.entries.contains_key(key)) {
        let state = if matches!(key.kind, Kind::Hook | Kind::Principal) { "stopped" } else { "paused" };
        findings
            .warnings
            .push(Diagnostic::about(key, format!("it is {state}; `{}` lifts that", edit::lift_command(key))));
    }
    Plan { mass_delete: mass_delete(current, &changes), changes, target, findings }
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

fn mass_delete(current: &State, changes: &[Change]) -> Option<String> {
    let managed = current.entries.values().filter(|entry| entry.managed).count();
    let deletes =
        |change: &&Change| change.after.is_none() && change.before.as_ref().is_some_and(|it| it.entry.managed);
    let deleted = changes.iter().filter(deletes).count();
    (deleted > 0 && (deleted == managed || (managed >= 10 && deleted * 2 > managed))).then(|| {
        format!(
            "this deletes {deleted} of the {managed} managed resources; if that is meant, run `hookwright apply` with \
             --allow-mass-delete"
        )
    })
}
