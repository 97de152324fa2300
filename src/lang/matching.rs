//! A `match`, taken apart so that an event and the runs that it is for find each other through an index.

use sha2::{Digest, Sha256};

use super::{Condition, Expr, Scope, Variable};

/// All of these hold just when the `match` does.
#[derive(Clone, Debug, Default)]
pub struct Match {
    /// What can be told from the event alone.
    pub guards: Vec<Condition>,
    /// The sides of its equalities that read only the event, and those that they are to equal.
    pub event_keys: Vec<Expr>,
    pub run_keys: Vec<Expr>,
    /// What takes both, the equalities included.
    pub checks: Vec<Condition>,
    /// Whether an event that has a run's key can be passed over by one visit, and be taken by a later one.
    pub can_change_its_mind: bool,
}

/// Whether it reads `incoming`, and whether it reads anything else.
fn reads(expr: &Expr) -> (bool, bool) {
    let Some(program) = expr.as_program() else { return (false, true) };
    let (incoming, others): (Vec<_>, Vec<_>) =
        expr.uses().into_iter().partition(|it| it.variable == Variable::Incoming);
    (!incoming.is_empty(), !others.is_empty() || program.has_aliases())
}

fn is_the_same_for_every_visit(expr: &Expr) -> bool {
    let is_fixed = |variable| matches!(variable, Variable::Incoming | Variable::Input | Variable::Event);
    expr.as_program().is_some_and(|program| !program.has_aliases())
        && expr.uses().iter().all(|it| is_fixed(it.variable))
}

/// The event's side and the run's.
fn sides_of(condition: &Condition) -> Option<[Expr; 2]> {
    let Condition::One(Expr::Cel(program)) = condition else { return None };
    let [left, right] = program.sides_of_equality()?.map(|side| Expr::Cel(side.into()));
    // The run's side is worked out once, and the time would not stay as it was.
    let is_fixed = |side: &Expr| !reads(side).0 && side.uses().iter().all(|it| it.variable != Variable::Now);
    [[left.clone(), right.clone()], [right, left]]
        .into_iter()
        .find(|[event, run]| reads(event) == (true, false) && is_fixed(run))
}

impl Match {
    pub fn of(condition: &Condition) -> Self {
        let mut parts = Self::default();
        for part in condition.conjuncts() {
            if part.exprs().into_iter().all(|expr| !reads(expr).1) {
                parts.guards.push(part);
                continue;
            }
            if let Some([event, run]) = sides_of(&part) {
                parts.event_keys.push(event);
                parts.run_keys.push(run);
            } else {
                parts.can_change_its_mind |= !part.exprs().into_iter().all(is_the_same_for_every_visit);
            }
            parts.checks.push(part);
        }
        parts
    }

    /// Whether each event has to be tried on every run that waits.
    pub fn lacks_a_key(&self) -> bool {
        self.run_keys.is_empty() && !self.checks.is_empty()
    }
}

/// The same for the two sides of a `match` whenever they are equal.
pub fn index_key(sides: &[Expr], scope: &dyn Scope) -> Result<i64, String> {
    let mut key = Sha256::new();
    sides.iter().filter_map(Expr::as_program).try_for_each(|side| side.add_to_key(&mut key, scope))?;
    Ok(key.finalize()[..8].iter().fold(0, |number, byte| number << 8 | i64::from(*byte)))
}
