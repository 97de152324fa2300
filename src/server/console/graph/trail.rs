//! The path that a run took through its workflow's graph.

use std::collections::{HashMap, HashSet};

use super::story::{Chapter, Visit};
use crate::config::graph::{Edge, Flow, Node};
use crate::model::{BodyKind, RunStatus, TaskEvent};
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
        Self { from: edge.from, to: edge.to, is_failure: edge.is_failure() }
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

/// A step's nodes. Its gate's comes right before its own.
#[derive(Clone, Copy)]
struct Stop {
    node: usize,
    has_gate: bool,
    end: Option<usize>,
}

/// The node that one instance of a body has come to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Cursor {
    node: usize,
    has_failed: bool,
}

/// An enclosure, and the item that it runs for. The workflow's own body has neither.
type Instance<'a> = (Option<usize>, Option<&'a str>);

struct Walk<'a> {
    flow: &'a Flow<'a>,
    trail: Trail,
    known: HashSet<Way>,
    /// For each node, the innermost enclosure around it.
    enclosures: Vec<Option<usize>>,
    /// Bodies run side by side, so a step follows on the last of its own instance, not on the last in the history.
    cursors: HashMap<Instance<'a>, Cursor>,
    /// Where instances have ended that a loop or a retry has begun again.
    left: HashSet<Cursor>,
}

impl<'a> Walk<'a> {
    fn new(flow: &'a Flow<'a>) -> Self {
        let mut enclosures = vec![None; flow.nodes.len()];
        flow.enclosures.iter().enumerate().for_each(|(number, it)| enclosures[it.nodes.clone()].fill(Some(number)));
        let known = flow.edges.iter().map(Way::of).collect();
        Self { flow, trail: Trail::default(), known, enclosures, cursors: HashMap::new(), left: HashSet::new() }
    }

    /// Returns whether an edge leads there.
    fn follow(&mut self, Cursor { node: from, has_failed }: Cursor, to: usize) -> bool {
        // Under `on_failure: continue`, a failed step leaves by its usual edge.
        let ways = [has_failed, false].map(|is_failure| Way { from, to, is_failure });
        let way = ways.into_iter().find(|way| self.known.contains(way));
        self.trail.ways.extend(way);
        way.is_some()
    }

    /// From where the instance is, or else from the step that has its body.
    fn arrive(&mut self, instance: Instance<'a>, node: usize) {
        let cursor = self.cursors.get(&instance).copied();
        if !cursor.is_some_and(|cursor| self.follow(cursor, node))
            && let Some(body) = instance.0.map(|number| &self.flow.enclosures[number])
            && body.nodes.start == node
        {
            self.left.extend(cursor);
            self.follow(Cursor { node: body.owner, has_failed: body.kind == BodyKind::Undo }, node);
        }
    }

    fn stay(&mut self, instance: Instance<'a>, node: usize, (tone, state): (Tone, &'static str)) {
        let visits = self.trail.nodes.get(&node).map_or(1, |stay| stay.visits + 1);
        self.trail.nodes.insert(node, Stay { tone, state, visits });
        self.cursors.insert(instance, Cursor { node, has_failed: tone == Tone::Bad });
    }

    fn visit(&mut self, visit: &Visit<'a>, Stop { node, has_gate, end }: Stop, is_repeated: bool) {
        let enclosure = self.enclosures[node];
        let instance = (enclosure, enclosure.and_then(|_| visit.events.first()?.1.item.as_deref()));
        // A redrive repeats a visit, and takes no edge to get there.
        if is_repeated {
            self.cursors.remove(&instance);
        }
        let is_approved = visit.has(TaskEvent::Approved);
        if has_gate && (visit.has(TaskEvent::AwaitingApproval) || visit.has(TaskEvent::Skipped)) {
            self.arrive(instance, node - 1);
            self.stay(instance, node - 1, if is_approved { (Tone::Good, "approved") } else { visit.state() });
            if !is_approved {
                return;
            }
        }
        self.arrive(instance, node);
        let state @ (tone, _) = visit.state();
        self.stay(instance, node, state);
        if let Some(end) = end.filter(|_| matches!(tone, Tone::Good | Tone::Bad)) {
            self.stay(instance, end, state);
            // That of the branches that are calls.
            self.follow(Cursor { node, has_failed: false }, end);
        }
    }

    fn last_nodes(&self) -> HashSet<Cursor> {
        self.cursors.values().chain(&self.left).copied().collect()
    }

    fn is_in_finally(&self, node: usize) -> bool {
        self.enclosures[node].is_some_and(|number| self.flow.enclosures[number].kind == BodyKind::Finally)
    }

    fn end(&mut self, status: RunStatus) {
        let end = self.flow.nodes.iter().position(|node| {
            matches!((node, status), (Node::Completed, RunStatus::Completed) | (Node::Failed, RunStatus::Failed))
        });
        let Some(end) = end else { return };
        let mut is_reached = false;
        for Cursor { node, has_failed } in self.last_nodes() {
            // A `finally` hands on the failure that came before it.
            is_reached |= self.follow(Cursor { node, has_failed: has_failed || self.is_in_finally(node) }, end);
        }
        if is_reached {
            self.stay(Instance::default(), end, (Tone::of(status), "reached"));
        }
    }

    /// The edges from the last step of each instance to what came after its body.
    fn leave_bodies(&mut self, last: &HashSet<Cursor>) {
        for &Edge { from, to, .. } in &self.flow.edges {
            if self.enclosures[from] != self.enclosures[to] && self.trail.nodes.contains_key(&to) {
                let cursors = [false, true].map(|has_failed| Cursor { node: from, has_failed });
                for cursor in cursors.into_iter().filter(|cursor| last.contains(cursor)) {
                    self.follow(cursor, to);
                }
            }
        }
    }
}

fn stops<'a>(flow: &Flow<'a>) -> HashMap<&'a str, Stop> {
    let mut stops = HashMap::new();
    for (position, node) in flow.nodes.iter().enumerate() {
        match node {
            Node::Step(step) => {
                stops.insert(&*step.name, Stop { node: position, has_gate: step.gate.is_some(), end: None });
            }
            Node::End(step) if let Some(stop) = stops.get_mut(&*step.name) => stop.end = Some(position),
            _ => {}
        }
    }
    stops
}

/// The visits in the order in which they began, each whole although other bodies' events came between its own, and
/// whether it repeats one from before a redrive.
fn whole_visits<'a>(chapters: &[Chapter<'a>]) -> Vec<(Visit<'a>, bool)> {
    let (mut visits, mut latest, mut since_redrive) = (Vec::<(Visit, bool)>::new(), HashMap::<_, usize>::new(), 0);
    for chapter in chapters {
        match chapter {
            Chapter::Status { is_redrive: true, .. } => since_redrive = visits.len(),
            Chapter::Status { .. } => {}
            Chapter::Visit(part) => match latest.get(&(part.step, part.number)).copied() {
                Some(known) if known >= since_redrive => visits[known].0.events.extend(&part.events),
                known => {
                    latest.insert((part.step, part.number), visits.len());
                    visits.push((Visit { events: part.events.clone(), ..*part }, known.is_some()));
                }
            },
        }
    }
    visits
}

impl Trail {
    /// `is_from_start` unless the chapters are of a later page.
    pub fn of(flow: &Flow, chapters: &[Chapter], is_from_start: bool) -> Self {
        let (mut walk, stops) = (Walk::new(flow), stops(flow));
        if is_from_start {
            walk.stay(Instance::default(), 0, (Tone::Good, "passed"));
        }
        for (visit, is_repeated) in whole_visits(chapters) {
            match stops.get(visit.step) {
                Some(stop) => walk.visit(&visit, *stop, is_repeated),
                None => walk.cursors.clear(),
            }
        }
        let last = walk.last_nodes();
        if let Some(Chapter::Status { status, .. }) = chapters.last() {
            walk.end(*status);
        }
        walk.leave_bodies(&last);
        walk.trail
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::{drawing, story};
    use super::*;
    use crate::engine::RecordedEvent;
    use crate::model::WorkflowForm;

    const WORKFLOW: &str = "
        steps:
          - name: each
            type: map
            items: [1, 2]
            steps:
              - {name: route, type: choice, choices: [{when: item == 1, goto: left}], default: right}
              - {name: left, type: pass, undo: [{name: back, type: pass}]}
              - {name: right, type: pass}
        finally: [{name: report, type: pass}]";

    /// An event is its type, and then any of its step, visit and item. Returns the edges taken, and the drawing.
    fn trace(history: &str) -> (String, String) {
        let event = |(id, text): (usize, &str)| {
            let word = |at| text.split_whitespace().nth(at);
            let visit = word(2).map(|number| number.parse::<u32>().unwrap());
            let fields = json!({"id": id + 1, "type": word(0), "step": word(1), "visit": visit, "item": word(3)});
            serde_json::from_str(&fields.to_string()).unwrap()
        };
        let events: Vec<RecordedEvent> = history.split(',').enumerate().map(event).collect();
        let form = serde_json::from_value::<WorkflowForm>(serde_yaml::from_str(WORKFLOW).unwrap()).unwrap();
        let workflow = form.lower().unwrap();
        let flow = Flow::of(&workflow);
        let trail = Trail::of(&flow, &story::tell(&events), true);
        let taken = flow.edges.iter().filter(|edge| trail.ways.contains(&Way::of(edge)));
        let taken = taken.map(|edge| format!("{}>{}", flow.nodes[edge.from].title(), flow.nodes[edge.to].title()));
        (taken.collect::<Vec<_>>().join(" "), drawing::draw(&flow, Some(&trail)).into_string())
    }

    #[test]
    fn a_step_follows_on_the_last_of_its_own_item() {
        let (taken, svg) = trace(
            "running, started each 1, completed route 2 0, completed route 3 1, started left 4 0, started right 5 1,
             completed left 4 0",
        );
        assert_eq!(taken, "start>each each>route route>left route>right");
        assert!(svg.contains(">×2<") && svg.contains(">left<") && svg.contains(">each item<"), "{svg}");
    }

    #[test]
    fn the_ways_out_of_a_body_and_into_its_cleanup_are_taken_too() {
        let start = "running, started each 1, completed route 2 0, completed left 3 0";
        let (taken, _) =
            trace(&format!("{start}, completed right 4 0, completed each 1, completed report 5, completed"));
        assert_eq!(taken, "start>each each>route route>left left>right right>end end>report report>completed");
        let (taken, _) =
            trace(&format!("{start}, failed right 4 0, completed back 5 0, failed each 1, completed report 6, failed"));
        assert_eq!(taken, "start>each each>route route>left left>back left>right right>end end>report");
    }
}
