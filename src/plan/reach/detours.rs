//! New ways around a gate that some runs could go around before.
//!
//! No step after such a gate is certain to be behind it, so its guards do not show that more runs now get past.

use std::collections::{BTreeSet, HashMap};

use super::edges::{Cause, Edge, edges};
use crate::model::{ErrorType, Step};

/// How many edges may be followed for one workflow, which only hundreds of gates and branches come to.
pub const MOST_WORK: usize = 20_000_000;
/// The names of what stands before a body's first step and after its last, which no step can have.
const START: &str = "its start";
const END: &str = "its end";

pub struct Graph<'a> {
    steps: &'a [Step],
    /// Those of the steps, of the end and of the start.
    names: Vec<&'a str>,
    positions: HashMap<&'a str, usize>,
    edges: Vec<Vec<Edge>>,
    /// For each position, those with an edge to it.
    sources: Vec<Vec<usize>>,
    size: usize,
}

/// A gate of the old body.
pub struct Subject<'s> {
    /// The position of the step that has it, or has it inside.
    pub at: usize,
    /// Whether that step's namesake in the new body has it too.
    pub still_asks: bool,
    /// Whether it matters how runs get to the body's end.
    pub end_counts: bool,
    /// Whether a step was certain to be behind it.
    pub is_behind: &'s dyn Fn(&str) -> bool,
}

/// An edge at which a run turns away from a gate.
struct Detour<'a, 'g> {
    from: &'a str,
    edge: &'g Edge,
    /// The steps after the gate that it leads to.
    to: BTreeSet<&'a str>,
}

/// How a gate is gone around now and was not before.
pub enum Verdict<'a> {
    Same,
    Detour { from: &'a str, to: BTreeSet<&'a str> },
    TooLarge,
}

impl<'a> Graph<'a> {
    pub fn of(steps: &'a [Step]) -> Self {
        let names = Vec::from_iter(steps.iter().map(|step| &*step.name).chain([END, START]));
        let edges = Vec::from_iter(edges(steps).into_iter().chain([Vec::new(), vec![Edge::plain(0)]]));
        let mut sources = vec![Vec::new(); names.len()];
        edges.iter().enumerate().for_each(|(from, all)| all.iter().for_each(|edge| sources[edge.to].push(from)));
        let size = names.len() + edges.iter().map(Vec::len).sum::<usize>();
        Self { steps, positions: names.iter().copied().zip(0..).collect(), names, edges, sources, size }
    }

    fn spread<I: Iterator<Item = usize>>(
        &self,
        from: impl IntoIterator<Item = usize>,
        next: impl Fn(usize) -> I,
    ) -> Vec<bool> {
        let (mut found, mut pending) = (vec![false; self.names.len()], Vec::from_iter(from));
        while let Some(at) = pending.pop() {
            if !std::mem::replace(&mut found[at], true) {
                pending.extend(next(at));
            }
        }
        found
    }

    /// Where a run can get along the edges that `follows` takes, which is given each with its step's position.
    fn walk(&self, from: usize, follows: &impl Fn(usize, &Edge) -> bool) -> Vec<bool> {
        self.spread([from], |at| self.edges[at].iter().filter(move |edge| follows(at, edge)).map(|edge| edge.to))
    }

    fn leading_to(&self, gate: Option<usize>) -> Vec<bool> {
        self.spread(gate, |at| self.sources[at].iter().copied())
    }

    /// Whether a run leaves the step at `gate` by this edge only once that has been approved.
    fn is_approved(&self, gate: usize, edge: &Edge) -> bool {
        let step = &self.steps[gate];
        let can_expire =
            step.child().is_some() || step.has_bodies() || step.gate.as_ref().is_some_and(|it| it.timeout.is_some());
        let is_refusal = edge.takes(ErrorType::Rejected) || (can_expire && edge.takes(ErrorType::Timeout));
        !is_refusal && !matches!(edge.cause, Cause::Skipped)
    }

    /// The steps after a gate that a run can also reach around it, or around it inside its step.
    fn exposed(&self, &Subject { at: gate, end_counts, is_behind, .. }: &Subject) -> BTreeSet<&'a str> {
        let approved = self.edges[gate].iter().filter(|edge| self.is_approved(gate, edge)).map(|edge| edge.to);
        let (after, before) =
            (self.spread(approved, |at| self.edges[at].iter().map(|it| it.to)), self.leading_to(Some(gate)));
        // A skip alone leaves the gate among the guards, with a condition.
        let is_around =
            |at, edge: &Edge| at != gate || !(self.is_approved(gate, edge) || matches!(edge.cause, Cause::Skipped));
        let around = self.walk(self.positions[START], &is_around);
        // In a loop the steps before a gate come after it too.
        let exposed = (0..self.steps.len() + usize::from(end_counts))
            .filter(|&at| around[gate] && after[at] && (at > gate || !before[at]))
            .filter(|&at| around[at] || !is_behind(self.names[at]));
        exposed.map(|at| self.names[at]).collect()
    }

    /// Those from the steps that lead to the gate, or that `once_led`. `None` if that takes more than the work left.
    fn detours(
        &self,
        gate: Option<usize>,
        exposed: &BTreeSet<&'a str>,
        once_led: impl Fn(&str) -> bool,
        work: &mut usize,
    ) -> Option<Vec<Detour<'a, '_>>> {
        let is_unapproved = |at, edge: &Edge| Some(at) != gate || !self.is_approved(at, edge);
        let (unapproved, leads) = (self.walk(self.positions[START], &is_unapproved), self.leading_to(gate));
        let mut detours = Vec::new();
        for from in (0..self.names.len()).filter(|&at| unapproved[at] && (leads[at] || once_led(self.names[at]))) {
            let turns_away = |edge: &&Edge| leads[edge.to] || !once_led(self.names[edge.to]);
            for edge in self.edges[from].iter().filter(turns_away).filter(|edge| is_unapproved(from, edge)) {
                let others = self.edges[from].iter().map(|it| it.to).filter(|&it| it != edge.to && leads[it]);
                // One that may still come to the gate counts only for the ways that another of its step does not share.
                let rivals = match leads[edge.to] && Some(from) != gate {
                    true => Vec::from_iter(others.map(Some)),
                    false => vec![None],
                };
                let mut to = BTreeSet::new();
                for rival in rivals {
                    *work = work.checked_sub(2 * self.size)?;
                    let shared = rival.map(|rival| self.walk(rival, &|at, _| Some(at) != gate));
                    let is_its_own =
                        |at: usize| Some(at) != gate && !shared.as_ref().is_some_and(|it| it[at] && leads[at]);
                    let reached = self.walk(edge.to, &|at, _| is_its_own(at));
                    to.extend(exposed.iter().filter(|name| self.positions.get(*name).is_some_and(|at| reached[*at])));
                }
                detours.extend((!to.is_empty()).then_some(Detour { from: self.names[from], edge, to }));
            }
        }
        Some(detours)
    }

    pub fn compare(&self, new: &Self, subject: &Subject, work: &mut usize) -> Verdict<'a> {
        let &Subject { at: gate, still_asks, .. } = subject;
        let Some(left) = work.checked_sub(4 * (self.size + new.size)) else { return Verdict::TooLarge };
        *work = left;
        let exposed = self.exposed(subject);
        if exposed.is_empty() {
            return Verdict::Same;
        }
        let (led, moved) = (self.leading_to(Some(gate)), new.positions.get(self.names[gate]).filter(|_| still_asks));
        let once_led = |name: &str| !exposed.contains(name) && self.positions.get(name).is_some_and(|at| led[*at]);
        let old = self.detours(Some(gate), &exposed, |_| false, work);
        let Some((old, new)) = old.zip(new.detours(moved.copied(), &exposed, once_led, work)) else {
            return Verdict::TooLarge;
        };
        let was_there = |detour: &Detour| {
            old.iter().any(|it| it.from == detour.from && it.edge.covers(detour.edge) && it.to.is_superset(&detour.to))
        };
        let first = new.into_iter().find(|detour| !was_there(detour));
        first.map_or(Verdict::Same, |Detour { from, to, .. }| Verdict::Detour { from, to })
    }
}
