//! The checks that go by which fields are written, before any is decoded.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::diagnostic::{Position, Report};
use super::yaml::{Node, Shape};
use crate::base::suggestion;
use crate::model::StepType;

/// Those of a map or a branch that say how its call is made.
const CALL_FIELDS: [&str; 12] = [
    "method",
    "headers",
    "encoding",
    "sign",
    "query",
    "follow_redirects",
    "succeed_if",
    "result",
    "poll",
    "pages",
    "retry",
    "timeout",
];

pub(super) type FieldTable = [(&'static str, Vec<&'static str>)];

static STEP_FIELDS: LazyLock<Vec<(&str, Vec<&str>)>> =
    LazyLock::new(|| StepType::all().map(|it| (it.as_str(), it.fields())).collect());

/// Reports and removes the fields that belong only to other types, and reports the required ones that are missing.
pub(super) fn check_field_table(
    node: &mut Node,
    what: &str,
    r#type: &str,
    table: &FieldTable,
    required: &[&str],
    report: &mut Report,
) {
    let at = node.get("name").map_or(node.at, |name| name.at);
    let Shape::Map(fields) = &mut node.shape else { return };
    for field in required {
        let is_given = |key: &str| stands_for(key, field) || !suggestion(key, [*field]).is_empty();
        if !fields.iter().any(|given| is_given(&given.key) && !given.value.is_null()) {
            report.error(at, format!("a {what} of type {type} needs {field:?}; add it{}", other_type(what, r#type)));
        }
    }
    let own = table.iter().find(|(name, _)| *name == r#type).map_or(&[][..], |(_, fields)| fields);
    fields.retain(|field| {
        if own.contains(&&*field.key) {
            return true;
        }
        let takers = table.iter().filter(|(_, fields)| fields.contains(&&*field.key)).map(|(name, _)| *name);
        let takers: Vec<&str> = takers.collect();
        let is_misplaced = !takers.is_empty();
        if is_misplaced {
            let (key, takers) = (&field.key, takers.join(", "));
            report.error(field.at, format!("{key:?} does not belong to a {what} of type {type}; it is for {takers}"));
        }
        !is_misplaced
    });
}

/// A step is `http` by default, which may not be what was meant.
fn other_type(what: &str, r#type: &str) -> &'static str {
    if (what, r#type) == ("step", "http") { ", or give the step another type" } else { "" }
}

pub(super) fn check_fields(node: &mut Node, report: &mut Report) {
    let Ok(r#type) = node.get("type").and_then(Node::text).unwrap_or("http").parse::<StepType>() else { return };
    check_field_table(node, "step", r#type.as_str(), &STEP_FIELDS, r#type.required_fields(), report);
    match r#type {
        StepType::Wait => check_one_of("a wait step", ["seconds", "timestamp_path"], node, report),
        StepType::Map => {
            check_one_of("a map", ["items", "items_path"], node, report);
            check_task("a map", node, report);
        }
        StepType::Parallel => {
            let branches = node.items_of("branches");
            if !branches.is_empty() && branches.iter().all(|branch| has(branch, "steps") && !has(branch, "url")) {
                forbid_call_fields(&["retry", "timeout"], "no branch makes one", node, report);
            }
        }
        StepType::Callback if !has(node, "url") => {
            for field in ["method", "headers", "encoding", "sign", "input"].into_iter().filter(|it| has(node, it)) {
                report.warning(node.place_of(field), format!("{field} has no effect without a url to notify"));
            }
        }
        _ => {}
    }
    for list in ["choices", "branches"] {
        if matches!(node.get(list), Some(Node { shape: Shape::List(items), .. }) if items.is_empty()) {
            report.error(node.place_of(list), format!("{list} cannot be empty"));
        }
    }
}

pub(super) fn check_branch_fields(node: &mut Node, report: &mut Report) {
    check_task("a branch", node, report);
}

fn has(node: &Node, field: &str) -> bool {
    node.fields().iter().any(|given| stands_for(&given.key, field) && !given.value.is_null())
}

/// A connection has a `url` of its own.
fn stands_for(key: &str, field: &str) -> bool {
    key == field || (key, field) == ("connection", "url")
}

fn check_one_of(what: &str, [first, second]: [&str; 2], node: &Node, report: &mut Report) {
    // Decoding reports a misspelt key, and names the one that was meant.
    let is_misspelt = |key: &str| {
        !suggestion(key, [first, second]).is_empty() && !STEP_FIELDS.iter().any(|(_, fields)| fields.contains(&key))
    };
    let is_excused = || !has(node, first) && node.fields().iter().any(|field| is_misspelt(&field.key));
    if has(node, first) == has(node, second) && !node.fields().is_empty() && !is_excused() {
        report.error(node.place_of("name"), format!("{what} needs exactly one of {first:?} and {second:?}"));
    }
}

/// A map or a branch either makes a call or runs steps.
fn check_task(what: &str, node: &mut Node, report: &mut Report) {
    check_one_of(what, ["url", "steps"], node, report);
    if has(node, "steps") && !has(node, "url") {
        forbid_call_fields(&CALL_FIELDS, &format!("{what} with steps makes none"), node, report);
    }
}

/// Reports and removes them.
fn forbid_call_fields(keys: &[&str], why: &str, node: &mut Node, report: &mut Report) {
    let Shape::Map(fields) = &mut node.shape else { return };
    for field in fields.extract_if(.., |field| keys.contains(&&*field.key)) {
        let key = &*field.key;
        let or_group = if matches!(key, "retry" | "timeout") { ", or wrap those in a group that has it" } else { "" };
        report.error(field.at, format!("{key:?} is for a call, and {why}; put it on the steps inside{or_group}"));
    }
}

pub(super) fn unique_names<'a>(
    items: impl IntoIterator<Item = &'a Node>,
    what: &str,
    report: &mut Report,
) -> HashMap<&'a str, Position> {
    let mut names = HashMap::new();
    for node in items.into_iter().filter_map(|item| item.get("name")) {
        if let Some((name, first)) = node.text().and_then(|name| Some((name, names.insert(name, node.at)?))) {
            let first = report.source.place(first);
            report.error(node.at, format!("the {what} name {name:?} is used twice; it is also at {first}"));
        }
    }
    names
}
