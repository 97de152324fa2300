//! Conditions, as far as one can be seen to follow from another.

use std::collections::BTreeSet;
use std::fmt;

use crate::base::{Json, number, shortened};
use crate::lang::{Budget, Condition, EventScope};

const LONGEST_SHOWN: usize = 120;

/// The parts of a condition that all have to hold, as text. With none it always holds.
#[derive(Clone, Default, PartialEq)]
pub struct Conjuncts(BTreeSet<String>);

impl Conjuncts {
    /// `None` if it never holds, as after a variable has switched it off.
    pub fn of(condition: Option<&Condition>) -> Option<Self> {
        let mut parts = BTreeSet::new();
        for part in condition.into_iter().flat_map(Condition::conjuncts) {
            match constant(&part) {
                Some(true) => {}
                Some(false) => return None,
                None => drop(parts.insert(part.to_string())),
            }
        }
        Some(Self(parts))
    }

    pub fn one(text: String) -> Self {
        Self([text].into())
    }

    pub fn always_holds(&self) -> bool {
        self.0.is_empty()
    }

    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn and(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }

    pub fn implies(&self, other: &Self) -> bool {
        other.beyond(self).always_holds()
    }

    /// Its parts that do not follow from `other`.
    pub fn beyond(&self, other: &Self) -> Self {
        let follows = |part: &str| other.0.contains(part) || other.parts().any(|given| is_tighter(given, part));
        Self(self.parts().filter(|part| !follows(part)).map(Into::into).collect())
    }
}

impl fmt::Display for Conjuncts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shortened(&Vec::from_iter(self.parts()).join(" and "), LONGEST_SHOWN))
    }
}

fn constant(condition: &Condition) -> Option<bool> {
    let reads_nothing = condition
        .exprs()
        .into_iter()
        .all(|expr| expr.as_program().is_some_and(|program| !program.has_aliases()) && expr.uses().is_empty());
    reads_nothing.then(|| condition.holds(&EventScope::of(&Json::null(), &Budget::on_the_writer())).ok())?
}

/// Whether both end in a bound on the same thing, as `total > 500` does, and the first one's is no looser.
fn is_tighter(one: &str, other: &str) -> bool {
    fn bound(text: &str) -> Option<(&str, &str, &str)> {
        let (rest, limit) = text.rsplit_once(' ')?;
        let (value, operator) = rest.rsplit_once(' ')?;
        let is_bound = matches!(operator, "<" | "<=" | ">" | ">=") && limit.parse::<serde_json::Number>().is_ok();
        is_bound.then_some((value, operator, limit))
    }
    let Some(((value, operator, limit), (other_value, other_operator, other_limit))) = bound(one).zip(bound(other))
    else {
        return false;
    };
    let order = number::compare(limit, other_limit);
    let order = if operator.starts_with('>') { order } else { order.reverse() };
    (value, &operator[..1]) == (other_value, &other_operator[..1])
        && (order.is_gt() || order.is_eq() && operator.len() <= other_operator.len())
}
