//! A workflow as a whole: what starts it, and how its steps connect.

use std::collections::{HashMap, HashSet};

use super::Surroundings;
use super::check_step::{self, check_step};
use super::check_uses::{self, Names, check_before_run};
use super::decode::decode;
use super::diagnostic::{Position, Report};
use super::positions::Positions;
use super::yaml::{Node, Shape};
use crate::base::{Duration, suggestion};
use crate::lang::{Condition, Text};
use crate::model::{Action, Next, Workflow, WorkflowForm};

pub(super) fn load(node: &mut Node, surroundings: &Surroundings, report: &mut Report) -> Option<WorkflowForm> {
    let errors_before = report.found.errors.len();
    check_connections(node, report);
    if node.get("steps").is_some() && node.items_of("steps").is_empty() && node.get("steps")?.fields().is_empty() {
        report.error(node.at, "a workflow needs at least one step; list them under steps");
    }
    // Each step is decoded by itself, so that an error in one does not make all the others be decoded again.
    let mut step_nodes = match node.get_mut("steps") {
        Some(Node { shape: Shape::List(steps), .. }) => std::mem::take(steps),
        _ => Vec::new(),
    };
    let names = Names::of(&step_nodes);
    let steps = step_nodes.iter_mut().filter_map(|node| {
        check_step::check_fields(node, report);
        let mut step = decode(node, report)?;
        check_step(&mut step, node, &names, surroundings, report);
        Some(step)
    });
    let workflow = WorkflowForm { steps: steps.collect(), ..decode(node, report)? };
    check_subscription(&workflow, node, report);
    check_limits(&workflow, node, report);
    if let Some(workflow) = workflow.lower().filter(|_| report.found.errors.len() == errors_before) {
        check_uses::check_order(&workflow, &step_nodes, report);
        check_skips(&workflow, &step_nodes, report);
        warn_of_unreachable_steps(&workflow, &step_nodes, report);
        super::check_sensitive::warn_of_stowaways(&workflow, &step_nodes, report);
    }
    Some(workflow)
}

/// Works on the nodes, so that a step with some other error is still a place to go.
fn check_connections(workflow: &Node, report: &mut Report) {
    let steps = workflow.items_of("steps");
    let names = unique_names(steps, "step", report);
    for step in steps {
        unique_names(step.items_of("branches"), "branch", report);
        let rules = step.items_of("choices").iter().chain(step.items_of("catch"));
        let targets = rules.chain([step]).filter_map(|rule| rule.get("goto")).chain(step.get("default"));
        for target in targets {
            if let Some(name) = target.text().filter(|name| !names.contains_key(name) && !report.is_full()) {
                report
                    .error(target.at, format!("there is no step {name:?}{}", suggestion(name, names.keys().copied())));
            }
        }
    }
    unique_names(workflow.items_of("params"), "parameter", report);
}

fn unique_names<'a>(items: &'a [Node], what: &str, report: &mut Report) -> HashMap<&'a str, Position> {
    let mut names = HashMap::new();
    for node in items.iter().filter_map(|item| item.get("name")) {
        if let Some((name, first)) = node.text().and_then(|name| Some((name, names.insert(name, node.at)?))) {
            let first = report.source.place(first);
            report.error(node.at, format!("the {what} name {name:?} is used twice; it is also at {first}"));
        }
    }
    names
}

pub(super) fn check_subscription(workflow: &WorkflowForm, node: &Node, report: &mut Report) {
    for pattern in node.items_of("events") {
        let text = pattern.text().unwrap_or_default();
        // After a letter, as in `order*`, a star would also take `orders.paid`.
        let stem = text.strip_suffix('*').filter(|stem| !stem.ends_with(char::is_alphanumeric)).unwrap_or(text);
        if text.is_empty() || stem.contains('*') {
            let hint = "write an exact type, prefix/*, prefix.* or *";
            report.error(pattern.at, format!("{text:?} is not an event pattern; {hint}"));
        }
    }
    for field in ["events", "filter"] {
        if workflow.source.is_none() && node.get("source").is_none() && node.get(field).is_some() {
            report.warning(node.place_of(field), format!("{field} has no effect without a source"));
        }
    }
    check_before_run(workflow.filter.iter().flat_map(Condition::exprs), node, "filter", report);
    check_before_run(&workflow.idempotency_key, node, "idempotency_key", report);
}

fn check_limits(workflow: &WorkflowForm, node: &Node, report: &mut Report) {
    if workflow.timeout == Some(Duration::ZERO) {
        report.error(node.place_of("timeout"), "a timeout of 0 would fail every run; leave it out for no limit");
    }
    if let (Some(concurrency), Some(node)) = (&workflow.concurrency, node.get("concurrency")) {
        if concurrency.limit == 0 {
            report.error(node.place_of("limit"), "limit is at least 1");
        }
        let key = concurrency.key.as_ref().map(ToString::to_string).unwrap_or_default();
        let message = format!("this key is the same text for every run; write \"{{{{{key}}}}}\"");
        if key.starts_with("$.") {
            report.error(node.place_of("key"), message);
        } else if key.starts_with("input.") && !key.contains("{{") {
            report.warning(node.place_of("key"), message);
        }
        check_before_run(concurrency.key.iter().flat_map(Text::exprs), node, "key", report);
    }
}

/// A step that is skipped goes on below, whatever its `goto` or `end`, and must not so fall into a handler.
fn check_skips(workflow: &Workflow, nodes: &[Node], report: &mut Report) {
    let mut targets = HashSet::new();
    for step in &workflow.steps {
        let choices = if let Action::Choice { choices, .. } = &step.action { &choices[..] } else { &[] };
        let own = if let Next::Goto(target) = &step.next { Some(target) } else { None };
        targets.extend(step.catch.iter().map(|it| &it.goto).chain(choices.iter().map(|it| &it.goto)).chain(own));
    }
    for (pair, node) in workflow.steps.windows(2).zip(nodes) {
        let (step, below) = (&pair[0], &pair[1].name);
        let leaves = step.next != Next::Below && step.next != Next::Goto(below.clone());
        if step.condition.is_some() && leaves && targets.contains(below) {
            let hint = "put a step with the goto or end after this one, or use a choice";
            let message = format!("a skip would go on into {below}, which is the target of a catch or a goto; {hint}");
            report.error(node.place_of("if"), message);
        }
    }
}

fn warn_of_unreachable_steps(workflow: &Workflow, nodes: &[Node], report: &mut Report) {
    let positions = Positions::new(&workflow.steps);
    let (mut reached, mut pending) = (HashSet::new(), vec![0]);
    while let Some(position) = pending.pop() {
        if let Some(step) = workflow.steps.get(position).filter(|_| reached.insert(position)) {
            pending.extend(step.exits().filter_map(|exit| positions.after(position, exit)));
        }
    }
    for (position, (step, node)) in workflow.steps.iter().zip(nodes).enumerate() {
        if !reached.contains(&position) {
            report.warning(
                node.place_of("name"),
                format!("the step {} is unreachable; name it in a goto, or remove it", step.name),
            );
        }
    }
}
