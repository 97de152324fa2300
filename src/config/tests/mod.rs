mod bodies;
mod connections;
mod events;
mod expressions;
mod fuzz;
mod limits;
mod normal_form;
mod people;
mod resources;
mod schema;
mod steps;
mod types;
mod vars;
mod yaml;

use serde_json::Value;

use super::{Diagnostic, Files, Loaded, export};
use crate::model::{Definition, Kind, Limits, State};

const EVERY_FIELD: &str = include_str!("every_field.yaml");

/// A line `=== name` starts another file. The first is `a.yaml`.
fn files(tree: &str) -> Files {
    let parts = format!("a.yaml\n{tree}");
    let files = parts.split("\n=== ").map(|part| part.split_once('\n').unwrap());
    files.map(|(name, text)| (name.into(), text.as_bytes().into())).collect()
}

fn load(tree: &str) -> Loaded {
    super::load(&files(tree), &Limits::default())
}

#[track_caller]
fn state(tree: &str) -> State {
    let Loaded { state, diagnostics, .. } = load(tree);
    state.unwrap_or_else(|| panic!("{tree}\n{:#?}", diagnostics.errors))
}

#[track_caller]
fn stored(tree: &str, kind: Kind, name: &str) -> Value {
    serde_json::from_str(&state(tree).named(kind, name).unwrap().json).unwrap()
}

/// A tree whose workflow `default/w` has these steps.
fn with_steps(steps: &str) -> String {
    format!("workflows:\n  w:\n    steps: [{steps}]\n")
}

/// Whether the store and `export` can both give the state back.
fn survives(state: &State) -> Result<(), String> {
    for (key, entry) in &state.entries {
        let json = &entry.definition.json;
        let again = Definition::from_json(key.kind, json).map_err(|error| format!("{json}: {error}"))?;
        if serde_json::to_string(&again.resource).unwrap() != *json {
            return Err(format!("the store changes {json}"));
        }
    }
    let text = export(state);
    let loaded = super::load(&Files::from([("a.yaml".into(), text.as_bytes().into())]), &Limits::default());
    let is_same = loaded.state.as_ref() == Some(state);
    if is_same { Ok(()) } else { Err(format!("the export differs:\n{text}\n{:?}", loaded.diagnostics.errors)) }
}

/// Each case is a tree and all its findings, in order. A finding is written `TEXT => MESSAGE`, with the start of the
/// text that it points at and part of its message. A warning's starts with `warning `.
#[track_caller]
fn check(wrap: fn(&str) -> String, cases: &[(&str, &[&str])]) {
    let mut faults = Vec::new();
    for (tree, expected) in cases {
        let Loaded { state, diagnostics, .. } = load(&wrap(tree));
        assert_eq!(state.is_some(), diagnostics.errors.is_empty());
        let describe = |level: &str, Diagnostic { source_line, column, message, .. }: &Diagnostic| {
            let text: String = source_line.as_ref().unwrap().chars().skip(column.unwrap() as usize - 1).collect();
            (format!("{level}{text}"), message.clone())
        };
        let errors = diagnostics.errors.iter().map(|it| describe("", it));
        let found: Vec<_> = errors.chain(diagnostics.warnings.iter().map(|it| describe("warning ", it))).collect();
        let fits = |((text, message), expected): (&(String, String), &&str)| {
            expected.split_once(" => ").is_some_and(|(start, part)| text.starts_with(start) && message.contains(part))
        };
        if found.len() != expected.len() || !found.iter().zip(*expected).all(fits) {
            faults.push(format!("{tree}\n  expected {expected:?}\n  found {found:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}
