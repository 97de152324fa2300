//! A workflow as a whole: what starts it, and how its steps connect.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use super::bodies::{Bodies, Body, Spot};
use super::check_order::check_order;
use super::check_sensitive::warn_of_stowaways;
use super::check_uses::{Names, check_before_run};
use super::diagnostic::{Position, Report};
use super::load_steps::load_workflow;
use super::yaml::Node;
use super::{Surroundings, outline};
use crate::base::{Duration, suggestion};
use crate::lang::{Condition, Text};
use crate::model::{Action, Next, WorkflowForm};

pub(super) fn load(node: &mut Node, surroundings: &Surroundings, report: &mut Report) -> Option<WorkflowForm> {
    let errors_before = report.found.errors.len();
    let steps = outline::all_steps(node);
    check_connections(node, &steps, report);
    if node.get("steps").is_some() && node.items_of("steps").is_empty() && node.get("steps")?.fields().is_empty() {
        report.error(node.at, "a workflow needs at least one step; list them under steps");
    }
    let names = Names::of(&steps);
    let workflow = load_workflow(node, names, surroundings, report)?;
    check_subscription(&workflow, node, report);
    check_limits(&workflow, node, report);
    if let Some(workflow) = workflow.lower().filter(|_| report.found.errors.len() == errors_before) {
        let bodies = Bodies::of(&workflow, node);
        check_order(&bodies, report);
        bodies.all.iter().for_each(|body| check_skips(body, report));
        warn_of_unreachable_steps(&bodies, report);
        warn_of_stowaways(&bodies, report);
    }
    Some(workflow)
}

/// Works on the nodes, so that a step with some other error is still a place to go.
fn check_connections(workflow: &Node, all_steps: &[&Node], report: &mut Report) {
    let everywhere = unique_names(all_steps.iter().copied(), "step", report);
    outline::visit_bodies(workflow, &mut |steps| {
        let here: LazyCell<HashSet<&str>, _> =
            LazyCell::new(|| steps.iter().filter_map(|step| step.get("name")?.text()).collect());
        for step in steps {
            unique_names(step.items_of("branches"), "branch", report);
            let rules = step.items_of("choices").iter().chain(step.items_of("catch"));
            for target in rules.chain([step]).filter_map(|rule| rule.get("goto")).chain(step.get("default")) {
                let Some(name) = target.text().filter(|name| !here.contains(name) && !report.is_full()) else {
                    continue;
                };
                let message = match everywhere.get(name).map(|at| report.source.place(*at)) {
                    Some(place) => {
                        format!(
                            "the step {name} is in another body, at {place}; name one in the same list as this step"
                        )
                    }
                    None => format!("there is no step {name:?}{}", suggestion(name, here.iter().copied())),
                };
                report.error(target.at, message);
            }
        }
    });
    unique_names(workflow.items_of("params"), "parameter", report);
}

fn unique_names<'a>(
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
fn check_skips(Body { steps, nodes, .. }: &Body, report: &mut Report) {
    let mut targets = HashSet::new();
    for step in *steps {
        let choices = if let Action::Choice { choices, .. } = &step.action { &choices[..] } else { &[] };
        let own = if let Next::Goto(target) = &step.next { Some(target) } else { None };
        targets.extend(step.catch.iter().map(|it| &it.goto).chain(choices.iter().map(|it| &it.goto)).chain(own));
    }
    for (pair, node) in steps.windows(2).zip(*nodes) {
        let (step, below) = (&pair[0], &pair[1].name);
        let leaves = step.next != Next::Below && step.next != Next::Goto(below.clone());
        if step.condition.is_some() && leaves && targets.contains(below) {
            let hint = "put a step with the goto or end after this one, or use a choice";
            let message = format!("a skip would go on into {below}, which is the target of a catch or a goto; {hint}");
            report.error(node.place_of("if"), message);
        }
    }
}

/// Each body is taken to be entered, so that an unreachable step draws one warning, whatever is inside it.
fn warn_of_unreachable_steps(bodies: &Bodies, report: &mut Report) {
    let firsts = bodies.steps().map(|(spot, ..)| spot).filter(|spot| spot.position == 0);
    let (mut reached, mut pending): (_, Vec<Spot>) = (HashSet::new(), firsts.collect());
    while let Some(spot) = pending.pop() {
        if reached.insert(spot) {
            pending.extend(bodies.onward(spot));
        }
    }
    for (spot, step, node) in bodies.steps() {
        if !reached.contains(&spot) {
            report.warning(
                node.place_of("name"),
                format!("the step {} is unreachable; name it in a goto, or remove it", step.name),
            );
        }
    }
}
