//! Which hosts gave a run its sensitive values, so that none rides along in the payload to another.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::finder::Finder;
use super::sensitive::{data, texts};
use super::spellings;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origins {
    /// The values that each host has given, by a hash of the host, whose name can be a secret.
    given: BTreeMap<String, BTreeSet<String>>,
    /// Those that only a host that gave them may get without an `input`.
    confined: BTreeSet<String>,
}

/// What one host may not get.
pub struct Barred<'a> {
    whole: HashSet<&'a str>,
    inside_text: Finder,
}

/// Whether a value can only have come from where it was first seen. `3600` or `"success"` can come from anywhere.
fn is_telling(value: &str) -> bool {
    value.len() >= spellings::SHORTEST_PART || (spellings::is_long_enough(value) && value.contains(char::is_numeric))
}

impl Origins {
    pub fn note(&mut self, host: String, result: &Value) {
        self.given.entry(host).or_default().extend(data(result).map(String::from));
    }

    /// What was in `known` is left free: a backend that repeats an order's id does not make that its secret.
    pub fn confine(&mut self, result: &Value, known: &Value) {
        let known: HashSet<&str> = texts(known).chain([""]).collect();
        self.confined.extend(data(result).filter(|value| !known.contains(value)).map(String::from));
    }

    /// Frees each ordinary value that is in none of `holders`, since it would be chance if it turned up again.
    pub fn free_those_outside<'a>(&mut self, holders: impl Iterator<Item = &'a Value>) {
        if !self.confined.iter().all(|value| is_telling(value)) {
            let held: HashSet<&str> = holders.flat_map(texts).collect();
            self.confined.retain(|value| is_telling(value) || held.contains(&**value));
        }
    }

    pub(super) fn absorb(&mut self, other: Self) {
        other.given.into_iter().for_each(|(host, values)| self.given.entry(host).or_default().extend(values));
        self.confined.extend(other.confined);
    }

    /// `None` if the host may get everything. `host` is asked for only if something is confined.
    pub fn barred_from(&self, host: impl FnOnce() -> String) -> Option<Barred<'_>> {
        self.confined.first()?;
        let own = self.given.get(&host());
        let foreign = self.confined.iter().filter(|value| own.is_none_or(|own| !own.contains(*value)));
        let whole: HashSet<&str> = foreign.map(String::as_str).collect();
        let inside_text = Finder::new(whole.iter().filter(|value| is_telling(value)).map(ToString::to_string));
        (!whole.is_empty()).then_some(Barred { whole, inside_text })
    }
}

impl Barred<'_> {
    pub fn is_in(&self, body: &Value) -> bool {
        data(body).any(|value| self.whole.contains(value) || self.inside_text.finds_any(value))
    }
}
