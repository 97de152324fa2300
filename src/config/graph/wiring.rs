//! Puts a workflow's steps in order as nodes, and draws the edges between them.

use std::collections::{HashMap, HashSet};

use super::{Edge, EdgeKind, Enclosure, Flow, Node};
use crate::model::{
    Action, BodyKind, Catch, ErrorType, Failure, Name, Nested, Next, OnFailure, OnItemFailure, Step, Workflow,
};

/// A step with its nodes, which are one and the same unless it has a gate or runs steps.
struct Stop<'a> {
    step: &'a Step,
    /// The node that a run arrives at.
    entry: usize,
    node: usize,
    /// The node that it goes on from.
    exit: usize,
    bodies: Vec<Route<'a>>,
}

/// A body with its nodes.
struct Route<'a> {
    kind: BodyKind,
    entry: usize,
    stops: Vec<Stop<'a>>,
    entries: HashMap<&'a Name, usize>,
}

/// Where a run goes when a body ends. After an `undo`, that is not drawn.
#[derive(Clone, Copy, Default)]
struct Ends {
    completed: Option<usize>,
    failed: Option<usize>,
}

struct Wiring<'a> {
    flow: Flow<'a>,
    /// The nodes to which a body's failure has been drawn.
    failures: HashSet<usize>,
}

impl<'a> Flow<'a> {
    pub fn of(workflow: &'a Workflow) -> Self {
        let flow = Self { nodes: vec![Node::Start], edges: Vec::new(), enclosures: Vec::new() };
        let mut wiring = Wiring { flow, failures: HashSet::new() };
        let mut routes = vec![wiring.place(BodyKind::Steps, &workflow.steps, 0)];
        routes.extend(workflow.nested().skip(1).map(|finally| wiring.enclose(finally, None, 0, 1)));
        let (completed, failed) = (wiring.flow.nodes.len(), wiring.flow.nodes.len() + 1);
        wiring.connect_bodies(0, &routes, Ends { completed: Some(completed), failed: Some(failed) });

        let Self { nodes, edges, .. } = &mut wiring.flow;
        for (place, end) in [(completed, Node::Completed), (failed, Node::Failed)] {
            let arrivals = edges.iter_mut().filter(|edge| edge.to == place).map(|edge| edge.to = nodes.len()).count();
            nodes.extend((arrivals > 0).then_some(end));
        }
        wiring.flow
    }
}

impl<'a> Wiring<'a> {
    fn push(&mut self, node: Node<'a>) -> usize {
        self.flow.nodes.push(node);
        self.flow.nodes.len() - 1
    }

    fn place(&mut self, kind: BodyKind, steps: &'a [Step], depth: usize) -> Route<'a> {
        let entry = self.flow.nodes.len();
        let stops: Vec<Stop> = steps.iter().map(|step| self.place_step(step, depth)).collect();
        Route { kind, entry, entries: stops.iter().map(|stop| (&stop.step.name, stop.entry)).collect(), stops }
    }

    fn place_step(&mut self, step: &'a Step, depth: usize) -> Stop<'a> {
        let gate = step.gate.as_ref().map(|_| self.push(Node::Gate(step)));
        let node = self.push(Node::Step(step));
        let (undo, own): (Vec<_>, Vec<_>) = step.nested().partition(|body| body.kind == BodyKind::Undo);
        let mut bodies: Vec<_> = own.into_iter().map(|body| self.enclose(body, Some(step), node, depth + 1)).collect();
        let exit = if bodies.is_empty() { node } else { self.push(Node::End(step)) };
        bodies.extend(undo.into_iter().map(|body| self.enclose(body, Some(step), node, depth + 1)));
        Stop { step, entry: gate.unwrap_or(node), node, exit, bodies }
    }

    fn enclose(&mut self, body: Nested<'a>, step: Option<&Step>, owner: usize, depth: usize) -> Route<'a> {
        let (number, kind, title) = (self.flow.enclosures.len(), body.kind, title(body, step));
        self.flow.enclosures.push(Enclosure { kind, title, owner, depth, nodes: 0..0 });
        let route = self.place(kind, body.steps, depth);
        self.flow.enclosures[number].nodes = route.entry..self.flow.nodes.len();
        route
    }

    fn add(&mut self, from: usize, to: Option<usize>, kind: EdgeKind, label: impl Into<String>) {
        self.flow.edges.extend(to.map(|to| Edge { from, to, kind, label: label.into() }));
    }

    /// The end of a body that fails here.
    fn fail(&mut self, ends: Ends) -> Option<usize> {
        self.failures.extend(ends.failed);
        ends.failed
    }

    /// Those of the workflow or of a step, whose node is `owner`.
    fn connect_bodies(&mut self, owner: usize, routes: &[Route], ends: Ends) {
        let finally = routes.iter().find(|route| route.kind == BodyKind::Finally).map(|route| route.entry);
        for route in routes {
            let (entry, first_edge) = (Some(route.entry), self.flow.edges.len());
            match route.kind {
                BodyKind::Steps => {
                    self.add(owner, entry, EdgeKind::Next, "");
                    self.connect(route, finally.map_or(ends, |_| Ends { completed: finally, failed: finally }));
                }
                BodyKind::Undo => {
                    self.add(owner, entry, EdgeKind::Undo, "undo");
                    self.connect(route, Ends::default());
                }
                BodyKind::Finally => {
                    self.connect(route, ends);
                    if self.failures.contains(&route.entry) && ends.failed != ends.completed {
                        let last = self.flow.edges[first_edge..].iter().filter(|edge| Some(edge.to) == ends.completed);
                        let mut last: Vec<usize> = last.map(|edge| edge.from).collect();
                        last.dedup();
                        for from in last {
                            let failed = self.fail(ends);
                            self.add(from, failed, EdgeKind::Failure, "after a failure");
                        }
                    }
                }
            }
        }
    }

    fn connect(&mut self, route: &Route, ends: Ends) {
        for (position, stop) in route.stops.iter().enumerate() {
            let below = route.stops.get(position + 1).map(|below| below.entry).or(ends.completed);
            self.connect_step(stop, below, route, ends);
        }
    }

    fn connect_step(&mut self, stop: &Stop, below: Option<usize>, route: &Route, ends: Ends) {
        let &Stop { step, entry: gate, node, exit, .. } = stop;
        let entry = |step: &Name| route.entries.get(step).copied().or(ends.completed);
        let (onward, kind) = match &step.next {
            Next::End => (ends.completed, EdgeKind::Next),
            Next::Goto(target) => (entry(target), EdgeKind::Goto),
            Next::Below => (below, EdgeKind::Next),
        };
        let goes_on = step.on_failure == OnFailure::Continue;
        let uncaught = |wiring: &mut Self| if goes_on { onward } else { wiring.fail(ends) };
        if let Some(condition) = &step.condition {
            self.add(gate, below, EdgeKind::Choice, format!("skip unless {condition}"));
        }
        if let Some(approval) = &step.gate {
            self.add(gate, Some(node), EdgeKind::Next, "approved");
            let expiry = approval.timeout.map(|_| (ErrorType::Timeout, "expired"));
            for (r#type, label) in [(ErrorType::Rejected, "rejected")].into_iter().chain(expiry) {
                let catch = step.catch.iter().find(|catch| catch.takes(&Failure::new(r#type, "")));
                let to = catch.map_or_else(|| uncaught(self), |catch| entry(&catch.goto));
                self.add(gate, to, EdgeKind::Failure, label);
            }
        }
        // A failure inside goes straight on outwards, unless this step has something to say about it.
        let handles_failure = goes_on || !step.catch.is_empty() || step.on_item_failure == OnItemFailure::Continue;
        let failed = if handles_failure { Some(exit) } else { ends.failed };
        self.connect_bodies(node, &stop.bodies, Ends { completed: Some(exit), failed });
        let calls: Vec<&str> =
            step.branches().iter().filter(|it| it.task.call().is_some()).map(|it| &*it.name).collect();
        if exit != node && !calls.is_empty() {
            self.add(node, Some(exit), EdgeKind::Next, calls.join(", "));
        }
        match &step.action {
            Action::Choice { choices, default } => {
                for choice in choices {
                    self.add(node, entry(&choice.goto), EdgeKind::Choice, choice.when.to_string());
                }
                if let Some(default) = default {
                    self.add(node, entry(default), EdgeKind::Choice, "otherwise");
                } else if goes_on {
                    self.add(node, onward, EdgeKind::Failure, "otherwise");
                }
            }
            Action::Fail { .. } if step.catch.iter().any(|catch| errors(catch).contains(&"all".into())) => {}
            Action::Fail { .. } => {
                let to = uncaught(self);
                self.add(node, to, EdgeKind::Failure, "");
            }
            _ => self.add(exit, onward, kind, if goes_on { "even if it fails" } else { "" }),
        }
        // Past its gate, a step meets a rejection only if a child or a body hands one up, or a `fail` step raises one
        // again.
        let can_be_rejected = exit != node || matches!(step.action, Action::Child { .. } | Action::Fail { .. });
        for catch in &step.catch {
            let mut errors = errors(catch);
            errors.retain(|error| can_be_rejected || error != ErrorType::Rejected.as_str());
            if !errors.is_empty() {
                self.add(exit, entry(&catch.goto), EdgeKind::Failure, format!("catch {}", errors.join(", ")));
            }
        }
    }
}

fn title(body: Nested, owner: Option<&Step>) -> String {
    match (owner, body.kind, body.branch) {
        (None, kind, _) => kind.to_string(),
        (Some(step), _, Some(branch)) => format!("branch {}", step.item_name(branch as u32)),
        (Some(Step { action: Action::Map(map), .. }), BodyKind::Steps, _) => {
            format!("each {}", map.alias.as_deref().unwrap_or("item"))
        }
        (Some(step), kind, None) => format!("{kind} of {}", step.name),
    }
}

fn errors(catch: &Catch) -> Vec<String> {
    catch.errors.iter().map(ToString::to_string).collect()
}
