//! A workflow as a whole, and how its steps connect.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::Arc;

use super::bodies::{Bodies, Body, Spot};
use super::check_events::check_subscription;
use super::check_fields::unique_names;
use super::check_order::check_order;
use super::check_sensitive::warn_of_stowaways;
use super::check_uses::Names;
use super::diagnostic::Report;
use super::load_steps::load_workflow;
use super::yaml::Node;
use super::{Surroundings, outline};
use crate::base::{Duration, suggestion};
use crate::model::{Action, Definition, Next};

pub(super) fn load(node: &mut Node, surroundings: &Surroundings, report: &mut Report) -> Option<Arc<Definition>> {
    let errors_before = report.found.errors.len();
    let steps = outline::all_steps(node);
    check_gotos(node, &steps, report);
    if node.get("steps").is_some() && node.items_of("steps").is_empty() && node.get("steps")?.fields().is_empty() {
        report.error(node.at, "a workflow needs at least one step; list them under steps");
    }
    let names = Names::of(&steps);
    let mut workflow = load_workflow(node, names, surroundings, report)?;
    super::check_people::check_workflow(&mut workflow, node, report);
    check_subscription(&workflow, node, report);
    if workflow.timeout == Some(Duration::ZERO) {
        report.error(node.place_of("timeout"), "a timeout of 0 would fail every run; leave it out for no limit");
    }
    let lowered = workflow.lower();
    if let Some(workflow) = lowered.as_ref().filter(|_| report.found.errors.len() == errors_before) {
        let bodies = Bodies::of(workflow, node);
        check_order(&bodies, report);
        bodies.all.iter().for_each(|body| check_skips(body, report));
        warn_of_unreachable_steps(&bodies, report);
        warn_of_stowaways(&bodies, report);
    }
    Some(Definition::lowered(workflow, lowered))
}

/// Works on the nodes, so that a step with some other error is still a place to go.
fn check_gotos(workflow: &Node, all_steps: &[&Node], report: &mut Report) {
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
