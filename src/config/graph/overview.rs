//! How a tree's sources, workflows, connections and hooks are linked.

use std::collections::{BTreeMap, BTreeSet};

use super::mermaid::{Chart, Shape, Tone};
use crate::lang::Condition;
use crate::model::{Key, Kind, Listener, Source, State, Workflow, WorkflowName};

/// A wildcard that covers more workflows than this gets a node of its own, since their edges would bury the rest.
const MOST_COVERED: usize = 3;

impl Chart {
    pub fn of_tree(state: &State) -> Self {
        let mut chart = Self::new("LR");
        let mut nodes = BTreeMap::<&Key, usize>::new();
        for (key, entry) in &state.entries {
            let node = match (entry.definition.source(), entry.definition.hook()) {
                (Some(source), _) => chart.node(Shape::Terminal, None, &[&key.name, &describe(source)]),
                (_, Some(hook)) if hook.enabled => chart.node(Shape::Flag, Some(Tone::Attention), &[&key.name, "hook"]),
                (_, Some(_)) => chart.node(Shape::Flag, Some(Tone::Faint), &[&key.name, "disabled hook"]),
                _ if let Some(connection) = entry.definition.connection() => {
                    let rate = connection.rate_limit.map(|rate| format!(", {rate}")).unwrap_or_default();
                    chart.node(Shape::Subroutine, Some(Tone::Faint), &[&key.name, &format!("connection{rate}")])
                }
                _ if let Some(name) = key.workflow_name() => chart.node(Shape::Box, None, &[&name]),
                _ => continue,
            };
            nodes.insert(key, node);
        }
        let node_of = |workflow: &WorkflowName| nodes.get(&Key::runnable(workflow)).copied();

        for (name, definition) in state.runnables() {
            let Some((node, workflow)) = node_of(&name).zip(definition.workflow()) else { continue };
            if let Some(source) = workflow.source.as_ref().and_then(|name| nodes.get(&Key::new(Kind::Source, name))) {
                chart.edge(*source, node, false, &subscription(workflow).each_ref().map(String::as_str));
            }
            for (listener, rule) in workflow.event_rules() {
                let what =
                    if let Listener::Step(step) = listener { format!("wakes step {step}") } else { "cancels".into() };
                if let Some(source) = nodes.get(&Key::new(Kind::Source, &rule.source)) {
                    chart.edge(*source, node, true, &[&rule.events.to_string(), &what]);
                }
            }
            for connection in BTreeSet::from_iter(definition.connections()) {
                if let Some(connection) = nodes.get(&Key::new(Kind::Connection, connection)) {
                    chart.edge(node, *connection, true, &[]);
                }
            }
            for step in workflow.all_steps() {
                if let Some(child) = step.child().and_then(node_of) {
                    chart.edge(node, child, false, &[&format!("step {}", step.name)]);
                }
            }
        }

        let runnables: Vec<_> = state.runnables().filter_map(|(name, it)| Some((name, &**it.workflow()?))).collect();
        let mut groups = BTreeMap::<String, usize>::new();
        for (key, hook) in state.hooks() {
            let mut heard = BTreeMap::<usize, BTreeSet<String>>::new();
            for segments in hook.on.iter().flat_map(|selector| selector.expansions()) {
                let covered = covered(&runnables, &segments).take(MOST_COVERED + 1);
                let mut origins: Vec<usize> = covered.filter_map(node_of).collect();
                if !(1..=MOST_COVERED).contains(&origins.len()) {
                    let group = |title: &String| chart.node(Shape::Box, Some(Tone::Faint), &[title]);
                    origins = vec![*groups.entry(origin(&segments)).or_insert_with_key(group)];
                }
                for from in origins {
                    heard.entry(from).or_default().insert(event(&segments));
                }
            }
            for (from, events) in heard {
                chart.edge(from, nodes[key], true, &events.iter().map(String::as_str).collect::<Vec<_>>());
            }
            if let Some(target) = node_of(&hook.workflow) {
                chart.edge(
                    nodes[key],
                    target,
                    false,
                    &[&condition(hook.filter.as_ref()), &format!("as {}", hook.principal)],
                );
            }
        }
        chart
    }
}

fn describe(source: &Source) -> String {
    match &source.schedule {
        Some(schedule) => format!("cron {schedule}"),
        None => format!("{} source", source.r#type),
    }
}

fn subscription(workflow: &Workflow) -> [String; 3] {
    let terms = [
        workflow.dedupe.as_ref().map(|dedupe| format!("dedupe {}", dedupe.window)),
        workflow.debounce.as_ref().map(|debounce| format!("debounce {}", debounce.period)),
    ];
    [
        workflow.events.to_string(),
        condition(workflow.filter.as_ref()),
        Vec::from_iter(terms.into_iter().flatten()).join(", "),
    ]
}

fn condition(filter: Option<&Condition>) -> String {
    filter.map(|filter| format!("if {filter}")).unwrap_or_default()
}

/// The workflows that can have an event that a selector at its full width matches.
fn covered<'a>(all: &'a [(WorkflowName, &Workflow)], segments: &'a [&str]) -> impl Iterator<Item = &'a WorkflowName> {
    let fits = |segment: &str, name: &str| segment == "*" || segment == name;
    let is_covered = move |(name, workflow): &&(WorkflowName, &Workflow)| match segments {
        [_, namespace, short, step @ .., _] => {
            let has_step = |wanted: &&str| workflow.all_steps().any(|step| fits(wanted, &step.name));
            fits(namespace, name.parts().0) && fits(short, name.parts().1) && step.iter().all(has_step)
        }
        _ => false,
    };
    all.iter().filter(is_covered).map(|(name, _)| name)
}

/// Whose events a selector at its full width is about.
fn origin(segments: &[&str]) -> String {
    match segments {
        [_, "*", "*", _, ..] => "any workflow".into(),
        [_, "*", name, _, ..] => format!("any workflow named {name}"),
        [_, namespace, "*", _, ..] => format!("any workflow in {namespace}"),
        [_, namespace, name, _, ..] => format!("{namespace}/{name}"),
        _ => "config sync".into(),
    }
}

fn event(segments: &[&str]) -> String {
    let or = |segment: &str, any: &str| if segment == "*" { any.to_owned() } else { segment.to_owned() };
    match segments {
        ["task", .., step, event] => format!("{} {}", or(step, "any step"), or(event, "(any event)")),
        ["execution", .., status] => or(status, "any status"),
        _ => or(segments.last().unwrap_or(&"*"), "any outcome"),
    }
}
