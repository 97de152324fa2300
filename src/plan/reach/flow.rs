//! Which steps a run can reach, and which gates it has passed on every way to each.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::conditions::Conjuncts;
use super::edges::{Cause, edges, passes_on};
use crate::model::{Action, ErrorType, Items, Key, OnItemFailure, Step, Task, Workflow};

/// Each step has its own copy of those before it, so a row of gates would otherwise cost its length squared.
const MOST_GUARDS: usize = 100;

/// A workflow, and the name of a step in it.
pub type Place<'a> = (&'a Key, &'a str);

/// Gates that are certain to have been approved, each provided that its condition has held.
#[derive(Clone, Default, PartialEq)]
pub struct Guards<'a>(Rc<BTreeMap<Place<'a>, Conjuncts>>);

impl<'a> Guards<'a> {
    fn one(gate: Place<'a>, asks: Option<Conjuncts>) -> Self {
        Self(Rc::new(asks.map(|asks| (gate, asks)).into_iter().collect()))
    }

    pub fn get(&self, gate: &Place<'a>) -> Option<&Conjuncts> {
        self.0.get(gate)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Place<'a>, &Conjuncts)> {
        self.0.iter()
    }

    /// These, and then the later ones.
    pub fn and(&self, later: &Self) -> Self {
        if later.0.is_empty() || self.0.is_empty() {
            return if later.0.is_empty() { self.clone() } else { later.clone() };
        }
        let mut all = (*later.0).clone();
        for (gate, asks) in self.iter().take(MOST_GUARDS.saturating_sub(all.len())) {
            if all.get(gate).is_none_or(|other| other.implies(asks)) {
                all.insert(*gate, asks.clone());
            }
        }
        Self(all.into())
    }

    fn only_if(&self, condition: &Conjuncts) -> Self {
        Self(Rc::new(self.iter().map(|(gate, asks)| (*gate, asks.and(condition))).collect()))
    }

    /// Adds one more way to a place that has these guards so far. Returns whether that changes them.
    pub fn flow_into(&self, known: &mut Option<Self>) -> bool {
        let joined = match known {
            None => self.clone(),
            Some(known) if Rc::ptr_eq(&known.0, &self.0) || known.0.is_empty() => return false,
            Some(known) => {
                let shared = known.iter().filter_map(|(gate, asks)| Some((*gate, asks.and(self.get(gate)?))));
                Self(Rc::new(shared.collect()))
            }
        };
        known.replace(joined.clone()) != Some(joined)
    }
}

/// That of a workflow, a body or one step. Its guards count from its own start.
#[derive(Default)]
pub struct Flow<'a> {
    /// The steps at any depth that can run, without those of children.
    pub reached: Vec<(&'a Step, Guards<'a>)>,
    /// `None` if it cannot complete.
    pub completed: Option<Guards<'a>>,
    /// By the position of each type of error, likewise.
    failed: [Option<Guards<'a>>; ErrorType::WORDS.len()],
    /// Whether it can come to a gate, in a child too.
    pub asks: bool,
}

impl<'a> Flow<'a> {
    pub fn of(key: &'a Key, workflow: &'a Workflow, of_child: &dyn Fn(&Key) -> Rc<Self>) -> Self {
        let mut flow = Tracer { key, workflow, of_child }.with_finally(&workflow.steps, &workflow.finally);
        flow.may_fail(workflow.timeout.map(|_| ErrorType::Timeout));
        flow
    }

    /// It may end in any way, with nothing approved.
    pub fn unknown() -> Self {
        let mut flow = Self::completing();
        flow.may_fail(ErrorType::all());
        flow
    }

    fn completing() -> Self {
        Self { completed: Some(Guards::default()), ..Self::default() }
    }

    /// At its start, before any gate of its own.
    fn may_fail(&mut self, types: impl IntoIterator<Item = ErrorType>) {
        let none = Guards::default();
        types.into_iter().for_each(|r#type| self.failed[r#type as usize] = Some(none.clone()));
    }

    fn failures(&self) -> impl Iterator<Item = (ErrorType, &Guards<'a>)> {
        ErrorType::all().zip(&self.failed).filter_map(|(r#type, guards)| Some((r#type, guards.as_ref()?)))
    }

    /// Takes in the steps of a part that starts with `outer` approved.
    fn add_steps(&mut self, part: &Self, outer: &Guards<'a>) {
        self.reached.extend(part.reached.iter().map(|(step, guards)| (*step, outer.and(guards))));
        self.asks |= part.asks;
    }

    fn add_failures(&mut self, part: &Self, outer: &Guards<'a>, counts: impl Fn(ErrorType) -> bool) {
        for (r#type, guards) in part.failures().filter(|(r#type, _)| counts(*r#type)) {
            outer.and(guards).flow_into(&mut self.failed[r#type as usize]);
        }
    }

    /// Takes in a part without which it does not complete.
    fn add_ends(&mut self, part: &Self, outer: &Guards<'a>) {
        self.add_failures(part, outer, |_| true);
        self.completed = self.completed.as_ref().zip(part.completed.as_ref()).map(|(own, its)| own.and(its));
    }
}

struct Tracer<'a, 'c> {
    key: &'a Key,
    workflow: &'a Workflow,
    of_child: &'c dyn Fn(&Key) -> Rc<Flow<'a>>,
}

impl<'a> Tracer<'a, '_> {
    fn with_finally(&self, steps: &'a [Step], finally: &'a [Step]) -> Flow<'a> {
        let mut flow = self.body(steps, None);
        if !finally.is_empty() {
            // A cancel can start it at any time.
            let (cleanup, none) = (self.body(finally, flow.completed.as_ref()), Guards::default());
            flow.add_steps(&cleanup, &none);
            flow.add_ends(&cleanup, &none);
        }
        flow
    }

    /// For a `finally`, `on_completion` is what has been approved if its `outcome` is `completed`.
    fn body(&self, steps: &'a [Step], on_completion: Option<&Guards<'a>>) -> Flow<'a> {
        let (parts, edges) = (Vec::from_iter(steps.iter().map(|step| self.step(step, on_completion))), edges(steps));
        let (mut entered, mut pending) = (vec![None; steps.len() + 1], BTreeSet::from([0]));
        entered[0] = Some(Guards::default());
        while let Some(at) = pending.pop_first() {
            let Some(((part, skipped), outer)) = parts.get(at).zip(entered[at].clone()) else { continue };
            for edge in &edges[at] {
                let ways: Vec<&Guards> = match edge.cause {
                    Cause::Succeeded => part.completed.iter().collect(),
                    Cause::Skipped => vec![skipped],
                    Cause::Failed(_) => part.failures().filter(|(it, _)| edge.takes(*it)).map(|(_, it)| it).collect(),
                };
                for guards in ways {
                    pending.extend(outer.and(guards).flow_into(&mut entered[edge.to]).then_some(edge.to));
                }
            }
        }
        let mut flow = Flow { completed: entered.pop().flatten(), ..Flow::default() };
        for ((step, (part, _)), outer) in steps.iter().zip(&parts).zip(&entered) {
            if let Some(outer) = outer {
                flow.add_steps(part, outer);
                flow.add_failures(part, outer, |r#type| passes_on(step, r#type));
            }
        }
        flow
    }

    /// With the guards that stand if it is skipped: its own, which then have its `if` as a condition.
    fn step(&self, step: &'a Step, on_completion: Option<&Guards<'a>>) -> (Flow<'a>, Guards<'a>) {
        let Some(runs) = Conjuncts::of(step.condition.as_ref()) else { return Default::default() };
        let asks = step.gate.as_ref().and_then(|gate| Conjuncts::of(gate.terms.r#if.as_ref()));
        let mut flow = Flow { asks: asks.is_some(), ..Flow::default() };
        flow.may_fail(step.condition.as_ref().map(|_| ErrorType::Data));
        if let Some(gate) = step.gate.as_ref().filter(|_| flow.asks) {
            let others = [gate.timeout.map(|_| ErrorType::Timeout), gate.exprs().next().map(|_| ErrorType::Data)];
            flow.may_fail(others.into_iter().flatten().chain([ErrorType::Rejected]));
        }
        let own = Guards::one((self.key, &step.name), asks);
        let guards =
            runs.parts().filter_map(|part| self.implied(part, on_completion)).fold(own.clone(), |all, it| it.and(&all));
        let action = self.action(step);
        flow.reached.push((step, guards.clone()));
        flow.add_steps(&action, &guards);
        flow.add_failures(&action, &guards, |_| true);
        flow.completed = action.completed.as_ref().map(|inner| guards.and(inner));
        if !step.undo.is_empty() {
            flow.add_steps(&self.body(&step.undo, None), &guards);
        }
        (flow, action.completed.map_or(own.clone(), |inner| own.and(&inner)).only_if(&runs))
    }

    /// What has been approved if this part of a step's `if` holds.
    fn implied(&self, condition: &str, on_completion: Option<&Guards<'a>>) -> Option<Guards<'a>> {
        if condition.replace([' ', '"', '\''], "") == "outcome==completed" {
            return on_completion.cloned();
        }
        let gate = self.workflow.step(condition.strip_prefix("has(approvals.")?.strip_suffix(')')?)?;
        Some(Guards::one((self.key, &gate.name), Some(Conjuncts::default())))
    }

    fn action(&self, step: &'a Step) -> Flow<'a> {
        let (mut flow, none) = (Flow::completing(), Guards::default());
        flow.may_fail([ErrorType::Data]);
        if step.calls().next().is_some() {
            flow.may_fail(ErrorType::all().filter(|r#type| *r#type != ErrorType::Rejected));
        }
        let mut add_task = |task: &'a Task, condition: Conjuncts| {
            let Some(mut body) = task.body().map(|body| self.body(&body.steps, None)) else { return };
            flow.add_steps(&body, &none);
            if step.on_item_failure == OnItemFailure::Stop {
                if !condition.always_holds() {
                    body.completed = Some(body.completed.unwrap_or_default().only_if(&condition));
                }
                flow.add_ends(&body, &none);
            }
        };
        match &step.action {
            Action::Parallel(branches) => branches.iter().for_each(|it| add_task(&it.task, Conjuncts::default())),
            Action::Map(map) => {
                let has_items = matches!(&map.items, Items::Template(list) if list.outline().get(0).is_some());
                let condition = (!has_items).then(|| Conjuncts::one(format!("{} has items", map.items)));
                add_task(&map.task, condition.unwrap_or_default());
            }
            Action::Group(group) => {
                let body = self.with_finally(&group.body.steps, &group.finally);
                flow.add_steps(&body, &none);
                flow.add_ends(&body, &none);
                flow.may_fail(group.timeout.map(|_| ErrorType::Timeout));
            }
            Action::Child { workflow, .. } => {
                let child = (self.of_child)(&Key::runnable(workflow));
                flow.add_ends(&child, &none);
                flow.asks = child.asks;
            }
            Action::Callback { timeout, .. } | Action::Await { timeout, .. } => {
                flow.may_fail(timeout.map(|_| ErrorType::Timeout));
            }
            // Without an `error` it raises again whatever was caught.
            Action::Fail { error } => {
                flow.completed = None;
                flow.may_fail(ErrorType::all().filter(|_| error.is_none()));
            }
            Action::Call(_)
            | Action::Pass { .. }
            | Action::Choice { .. }
            | Action::WaitFor(_)
            | Action::WaitUntil(_) => {}
        }
        flow
    }
}
