//! The ways on from each step of a body, and when each is taken.
//!
//! They lead where [`Step::exits`] do, and also to the body's end. Those that a constant condition rules out are left out.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::conditions::Conjuncts;
use crate::model::{Action, ErrorType, Failure, Next, OnFailure, Step};

/// One of each failure that a `catch` can tell from the others.
static FAILURES: LazyLock<Vec<Failure>> = LazyLock::new(|| {
    let of_answers = (300..600).map(|status| Failure::status(status, String::new()));
    ErrorType::all().map(|r#type| Failure::new(r#type, "")).chain(of_answers).collect()
});

pub enum Cause {
    Succeeded,
    Skipped,
    Failed(Vec<&'static Failure>),
}

pub struct Edge {
    /// A position in the body. The one after its last step is its end.
    pub to: usize,
    pub cause: Cause,
    when: Conjuncts,
    /// The conditions that lead elsewhere first.
    unless: Vec<Conjuncts>,
}

impl Edge {
    pub fn plain(to: usize) -> Self {
        Self { to, cause: Cause::Succeeded, when: Conjuncts::default(), unless: Vec::new() }
    }

    pub fn takes(&self, r#type: ErrorType) -> bool {
        matches!(&self.cause, Cause::Failed(failures) if failures.iter().any(|it| it.r#type == r#type))
    }

    /// Whether it is taken whenever `other` is.
    pub fn covers(&self, other: &Self) -> bool {
        let has_its_cause = match (&self.cause, &other.cause) {
            (Cause::Failed(own), Cause::Failed(others)) => others.iter().all(|it| own.contains(it)),
            (Cause::Succeeded, Cause::Succeeded) | (Cause::Skipped, Cause::Skipped) => true,
            _ => false,
        };
        has_its_cause
            && other.when.implies(&self.when)
            && self.unless.iter().all(|own| other.unless.iter().any(|it| own.implies(it)))
    }
}

/// Whether the step's `catch` and `on_failure` let some failure of this type fail its body.
pub fn passes_on(step: &Step, r#type: ErrorType) -> bool {
    let is_caught = |failure| step.catch.iter().any(|catch| catch.takes(failure));
    step.on_failure == OnFailure::Stop && FAILURES.iter().any(|it| it.r#type == r#type && !is_caught(it))
}

/// For each step.
pub fn edges(steps: &[Step]) -> Vec<Vec<Edge>> {
    let positions: HashMap<&str, usize> = steps.iter().map(|step| &*step.name).zip(0..).collect();
    let position = |name: &str| positions.get(name).copied().unwrap_or(steps.len());
    let of_step = |(at, step): (usize, &Step)| {
        let skip = |unless| Edge { cause: Cause::Skipped, unless, ..Edge::plain(at + 1) };
        let Some(runs) = Conjuncts::of(step.condition.as_ref()) else { return vec![skip(Vec::new())] };
        let mut edges = Vec::from_iter((!runs.always_holds()).then(|| skip(vec![runs.clone()])));
        let next = match &step.next {
            Next::Below => at + 1,
            Next::Goto(name) => position(name),
            Next::End => steps.len(),
        };
        let edge = |to, cause| Edge { cause, when: runs.clone(), ..Edge::plain(to) };
        match &step.action {
            Action::Fail { .. } => {}
            Action::Choice { choices, default } => {
                let listed = choices.iter().filter_map(|it| Some((position(&it.goto), Conjuncts::of(Some(&it.when))?)));
                let mut earlier = Vec::<(usize, Conjuncts)>::new();
                for (to, when) in listed.chain(default.iter().map(|name| (position(name), Conjuncts::default()))) {
                    let unless = earlier.iter().filter(|(other, _)| *other != to).map(|(_, it)| it.clone()).collect();
                    edges.push(Edge { when: runs.and(&when), unless, ..Edge::plain(to) });
                    if earlier.push_mut((to, when)).1.always_holds() {
                        break;
                    }
                }
            }
            _ => edges.push(edge(next, Cause::Succeeded)),
        }
        if !step.catch.is_empty() || step.on_failure == OnFailure::Continue {
            let mut left = Vec::from_iter(&*FAILURES);
            for catch in &step.catch {
                let taken = left.extract_if(.., |failure| catch.takes(failure)).collect();
                edges.push(edge(position(&catch.goto), Cause::Failed(taken)));
            }
            edges.extend((step.on_failure == OnFailure::Continue).then(|| edge(next, Cause::Failed(left))));
        }
        edges
    };
    steps.iter().enumerate().map(of_step).collect()
}
