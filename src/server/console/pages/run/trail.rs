//! The path that a run took through its workflow's graph.

use std::collections::{HashMap, HashSet};

use super::story::{Chapter, Visit};
use crate::config::graph::{Edge, EdgeKind, Flow, Node};
use crate::model::{RunStatus, TaskEvent};
use crate::server::console::parts::Tone;

/// History does not say which of two conditions with the same target held, so such edges count as one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Way {
    pub from: usize,
    pub to: usize,
    pub is_failure: bool,
}

impl Way {
    pub fn of(edge: &Edge) -> Self {
        Self { from: edge.from, to: edge.to, is_failure: edge.kind == EdgeKind::Failure }
    }
}

pub struct Stay {
    /// Of the latest visit.
    pub tone: Tone,
    pub state: &'static str,
    pub visits: u32,
}

#[derive(Default)]
pub struct Trail {
    /// By position in the flow.
    pub nodes: HashMap<usize, Stay>,
    pub ways: HashSet<Way>,
}

struct Walk {
    trail: Trail,
    known: HashSet<Way>,
    at: Option<usize>,
}

impl Walk {
    /// Returns whether an edge leads there.
    fn follow(&mut self, to: usize) -> bool {
        let Some(from) = self.at else { return false };
        let has_failed = self.trail.nodes.get(&from).is_some_and(|stay| stay.tone == Tone::Bad);
        // Under `on_failure: continue`, a failed step leaves by its usual edge.
        let ways = [has_failed, false].map(|is_failure| Way { from, to, is_failure });
        let way = ways.into_iter().find(|way| self.known.contains(way));
        self.trail.ways.extend(way);
        way.is_some()
    }

    fn stay(&mut self, node: usize, (tone, state): (Tone, &'static str)) {
        let visits = self.trail.nodes.get(&node).map_or(1, |stay| stay.visits + 1);
        self.trail.nodes.insert(node, Stay { tone, state, visits });
        self.at = Some(node);
    }

    /// `node` is the step's own, which comes right after its gate's.
    fn visit(&mut self, visit: &Visit, node: usize, has_gate: bool) {
        let is_approved = visit.has(TaskEvent::Approved);
        if has_gate && (visit.has(TaskEvent::AwaitingApproval) || visit.has(TaskEvent::Skipped)) {
            self.follow(node - 1);
            self.stay(node - 1, if is_approved { (Tone::Good, "approved") } else { visit.state() });
            if !is_approved {
                return;
            }
        }
        self.follow(node);
        self.stay(node, visit.state());
    }
}

impl Trail {
    /// `is_from_start` unless the chapters are of a later page.
    pub fn of(flow: &Flow, chapters: &[Chapter], is_from_start: bool) -> Self {
        let mut walk = Walk { trail: Self::default(), known: flow.edges.iter().map(Way::of).collect(), at: None };
        let steps = flow.nodes.iter().enumerate().filter_map(|(position, node)| match node {
            Node::Step(step) => Some((&*step.name, (position, step.gate.is_some()))),
            _ => None,
        });
        let (steps, mut last_number): (HashMap<_, _>, _) = (steps.collect(), None);
        if is_from_start {
            walk.stay(0, (Tone::Good, "passed"));
        }
        for chapter in chapters {
            let Chapter::Visit(visit) = chapter else { continue };
            // A redrive repeats a visit, and takes no edge to get there.
            if std::mem::replace(&mut last_number, visit.number) == visit.number {
                walk.at = None;
            }
            match steps.get(visit.step) {
                Some(&(node, has_gate)) => walk.visit(visit, node, has_gate),
                None => walk.at = None,
            }
        }
        if let Some(Chapter::Status { status, .. }) = chapters.last() {
            let end = flow.nodes.iter().position(|node| {
                matches!((node, status), (Node::Completed, RunStatus::Completed) | (Node::Failed, RunStatus::Failed))
            });
            if let Some(end) = end.filter(|end| walk.follow(*end)) {
                walk.stay(end, (Tone::of(*status), "reached"));
            }
        }
        walk.trail
    }
}
