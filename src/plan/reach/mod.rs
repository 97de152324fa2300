//! What a change newly lets happen.
//!
//! Each kind is worked out on both sides, for what has changed and what depends on that, and the difference is listed.
//! Where it cannot be told whether a change widens anything, it counts as one that does.

mod addresses;
mod calls;
mod conditions;
mod detours;
mod edges;
mod entries;
mod flow;
mod gates;
mod permissions;
mod side;
mod sources;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Change;
use crate::base::words;
use crate::model::{Actor, Key, Kind, Limits, State, WorkflowName};
use side::Side;

words! {
    ReachKind {
        /// A host is called that was not.
        Host = "host",
        /// A secret, or what is made with one, goes to a host that did not get it.
        Secret = "secret",
        /// A request is made through a connection that was not.
        Connection = "connection",
        /// A step can be reached without an approval that it took, or a gate asks for less.
        Gate = "gate",
        /// More can start a workflow.
        Entry = "entry",
        /// Someone may do more.
        Permission = "permission",
    }
}

/// One thing that is newly possible.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Reach {
    pub kind: ReachKind,
    /// The kind and the name of what it is about, as in `workflow shop/fulfil`. That need not have changed itself.
    pub resource: String,
    pub message: String,
}

struct Comparison<'a> {
    before: &'a Side<'a>,
    after: &'a Side<'a>,
    found: BTreeSet<Reach>,
}

/// By kind, and then by resource. It tells nothing of the trees that `reader` may not read.
pub fn reach([current, target]: [&State; 2], changes: &[Change], reader: &Actor, limits: &Limits) -> Vec<Reach> {
    let [before, after] = &[current, target].map(|state| Side::new(state, reader, limits));
    let changed = Vec::from_iter(changes.iter().map(|change| &change.key).filter(|key| !after.hides(key)));
    let mut comparison = Comparison { before, after, found: BTreeSet::new() };
    for key in dependents(after, &changed) {
        match key.kind {
            Kind::Workflow | Kind::Handler => {
                comparison.compare_calls(key);
                comparison.compare_gates(key);
            }
            Kind::Principal => comparison.compare_principal(key),
            _ => {}
        }
    }
    for key in &changed {
        match key.kind {
            Kind::Workflow | Kind::Handler => comparison.compare_subscription(key),
            Kind::Hook => {
                comparison.compare_hook(key);
                comparison.compare_calls(key);
            }
            Kind::Source => comparison.compare_source(key),
            Kind::Connection => comparison.compare_connection(key),
            Kind::Tree => {
                comparison.compare_tree(key);
                comparison.compare_repository(key);
            }
            Kind::Role | Kind::Principal | Kind::Secret => {}
        }
    }
    comparison.compare_entries(&changed);
    comparison.found.into_iter().collect()
}

/// The workflows that stay, and whose runs the changes can alter, as far as `reader` may read them.
pub fn altered(
    [current, target]: [&State; 2],
    changes: &[Change],
    reader: &Actor,
    limits: &Limits,
) -> Vec<WorkflowName> {
    let side = Side::new(target, reader, limits);
    let changed = changes.iter().filter(|it| !it.is_only_handed_over() && !side.hides(&it.key)).map(|it| &it.key);
    let all = dependents(&side, &Vec::from_iter(changed)).into_iter();
    all.filter(|key| current.get(key).and(target.get(key)).is_some()).filter_map(Key::workflow_name).collect()
}

/// What has changed, with all that gets its calls, gates or permissions from that.
fn dependents<'a>(side: &Side<'a>, changed: &[&'a Key]) -> BTreeSet<&'a Key> {
    let (mut found, mut pending) = (BTreeSet::new(), changed.to_vec());
    while let Some(key) = pending.pop() {
        if found.insert(key) && matches!(key.kind, Kind::Workflow | Kind::Handler | Kind::Connection | Kind::Role) {
            pending.extend(side.users_of(key));
        }
    }
    found
}

impl Comparison<'_> {
    fn note(&mut self, kind: ReachKind, resource: &Key, message: String) {
        self.found.insert(Reach { kind, resource: resource.to_string(), message });
    }
}

/// As it is called in a sentence.
fn title(key: &Key) -> String {
    if key.kind == Kind::Workflow { key.name.to_string() } else { format!("the {key}") }
}
