//! The permission and impersonation tables, row by row, and the commands that change one resource.

mod bodies;
mod commands;
mod model;
mod patterns;
mod property;
mod tables;
mod teams;
mod teams_property;

use serde_json::Value;

use super::Plan;
use super::trees::{self, Part};
use crate::config;
use crate::model::{Actor, Limits, State, TreeName};

const KEYS: [&str; 3] = [
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAID+pHaVwCWA0opUmVJYvyo1rMtCQsqpu60SmJj4GOAIX",
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOqbcYAnBFF6KuJJtXnKo0aX09h5P0SypbA1TY0z3RRy",
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJe/UgPTim88lSYuz2qNZm8OowwGoxPWYOdy2v0nSvm9",
];

/// Each kind of place where steps can stand, as a workflow in JSON.
const PLACES: [&str; 8] = [
    r#"{"steps": STEPS}"#,
    r#"{"steps": [{"name": "g", "type": "group", "steps": STEPS}]}"#,
    r#"{"steps": [{"name": "m", "type": "map", "items": [1], "steps": STEPS}]}"#,
    r#"{"steps": [{"name": "p", "type": "parallel", "branches": [{"name": "b", "steps": STEPS}]}]}"#,
    r#"{"steps": [{"name": "a", "type": "pass", "undo": STEPS}]}"#,
    r#"{"steps": [{"name": "a", "type": "pass"}], "finally": STEPS}"#,
    r#"{"steps": [{"name": "g", "type": "group", "steps": [{"name": "a", "type": "pass"}], "finally": STEPS}]}"#,
    r#"{"steps": [{"name": "m", "type": "map", "items": [1], "steps": [{"name": "a", "type": "pass", "undo": STEPS}]}]}"#,
];

const BASE: &str = r#"
namespace: ops
sources:
  app: { type: event }
workflows:
  build: { steps: [{ name: work, type: pass }] }
  notify: { steps: [{ name: call, type: workflow, workflow: child }] }
  child: { steps: [{ name: call, type: workflow, workflow: grandchild }] }
  grandchild: { steps: [{ name: work, type: pass }] }
  pay: { steps: [{ name: charge, url: "https://pay.example/${PAY_KEY}" }] }
hooks:
  alert: { on: ["execution:ops:build:failed", "execution:ops:build:cancelled"], workflow: notify, principal: bot }
roles:
  runner: { permissions: ["workflow:ops:*:run"] }
principals:
  bot: { type: service_account, roles: [runner] }
  spare: { type: service_account, roles: [runner] }
  ann: { type: user }
"#;

/// As RFC 7386 merges: null deletes, and a list replaces.
fn merge(target: &mut Value, patch: Value) {
    let (Value::Object(fields), Value::Object(changes)) = (&mut *target, &patch) else { return *target = patch };
    for (name, change) in changes.clone() {
        match change {
            Value::Null => drop(fields.shift_remove(&name)),
            change => merge(fields.entry(name).or_insert(Value::Null), change),
        }
    }
}

/// A small tree with YAML patches merged into it. In these, `KEY0` and `KEY1` stand for public keys.
#[track_caller]
pub fn tree(patches: &[&str]) -> State {
    let mut document = Value::Null;
    for patch in [BASE].iter().chain(patches).filter(|patch| !patch.is_empty()) {
        merge(&mut document, serde_yaml::from_str(&patch.replace("KEY0", KEYS[0]).replace("KEY1", KEYS[1])).unwrap());
    }
    let loaded =
        config::load(&[("main.yaml".into(), document.to_string().as_bytes().into())].into(), &Limits::default());
    loaded.state.unwrap_or_else(|| panic!("{patches:?}: {:#?}", loaded.diagnostics.errors))
}

/// The plan for a root that declares `wanted`.
fn applying(current: &State, wanted: &State, actor: &Actor) -> Plan {
    trees::plan(current, &[Part { tree: &TreeName::ROOT, wanted, actor: Some(actor) }], &[]).into_plan(1)
}

fn ann_with(permissions: &[&str]) -> Actor {
    Actor { permissions: permissions.iter().map(|text| text.parse().unwrap()).collect(), ..Actor::nobody("ann") }
}

fn missing(plan: &Plan) -> Vec<String> {
    let mut missing: Vec<_> = plan.changes.iter().flat_map(|change| &change.missing).map(ToString::to_string).collect();
    missing.sort();
    missing.dedup();
    missing
}

/// Both sides of a rule: `needs` are enough, and without any one of them the change is refused for just that.
#[track_caller]
fn assert_needs(needs: &[&str], make: impl Fn(&Actor) -> Plan) {
    let allowed = make(&ann_with(needs));
    assert!(!allowed.changes.is_empty(), "it changes nothing");
    assert_eq!((missing(&allowed), allowed.review.findings.errors), (vec![], vec![]));
    for withheld in needs {
        let others: Vec<&str> = needs.iter().copied().filter(|need| need != withheld).collect();
        assert_eq!(missing(&make(&ann_with(&others))), [*withheld]);
    }
}
