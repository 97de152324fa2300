//! What one run has taken in that must stay out of its records, and which hosts may have it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::data::data_of;
use super::needles::Needles;
use super::{REDACTED, SENSITIVE, spellings};
use crate::base::{Document, Json, from_json, number};
use crate::lang::Budget;

/// What a value is, as bits. The rest of them say which hosts gave it.
type Marks = u64;
/// It was in a sensitive result.
const RESULT: Marks = 1;
/// It is a secret, or a part of one, that was in the run's data.
const SECRET: Marks = 2;
/// Only a host that gave it may get it without an `input`.
const CONFINED: Marks = 4;
const FIRST_HOST: Marks = 8;
/// A later one counts as having given nothing.
const MOST_HOSTS: usize = 60;
/// Set only while a change is being worked out.
const FOUND: Marks = 1 << 63;

/// Up to this many values are looked for as thoroughly as secrets are.
const FEW: usize = 256;
/// What it costs to read a byte of the stored set and to make it ready for searching.
const PREPARING: usize = 400;

/// It is kept as one document, so it is stored once for each change, and read only when it is needed.
#[derive(Clone, Default)]
pub struct Sensitive(pub Option<Arc<Document>>);

#[derive(Default, Serialize, Deserialize)]
pub struct Known {
    /// A hash of each, since its name can be a secret.
    hosts: Vec<String>,
    /// Sorted.
    values: Vec<(Box<str>, Marks)>,
    #[serde(skip)]
    needles: OnceLock<Needles>,
}

/// A set that is being changed.
#[derive(Default)]
pub struct Draft {
    hosts: Vec<String>,
    values: BTreeMap<Box<str>, Marks>,
}

impl Sensitive {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    /// `None` if it is empty, or if a trial has no room for it.
    pub fn known(&self, budget: &Budget) -> Option<Arc<Known>> {
        let document = self.0.as_ref()?;
        document.derived().or_else(|| {
            let read =
                || from_json::<Known>(document.text()).expect("a run's sensitive values are as they were stored");
            budget.allows(document.text().len() * PREPARING).then(|| document.keep_derived(Arc::new(read().prepared())))
        })
    }

    /// `bytes` is the size of what `change` reads.
    pub fn change(&mut self, bytes: usize, budget: &Budget, change: impl FnOnce(&mut Draft)) -> Result<(), String> {
        let (before, mut draft) = (self.known(budget), Draft::default());
        if !budget.allows(self.0.as_ref().map_or(0, |it| it.text().len()) * PREPARING / 8 + bytes * PREPARING / 8) {
            return Ok(());
        }
        before.iter().for_each(|known| draft.absorb(known));
        change(&mut draft);
        let known = Known { hosts: draft.hosts, values: draft.values.into_iter().collect(), needles: OnceLock::new() };
        if before.map_or(known.values.is_empty(), |before| before.values == known.values) {
            return Ok(());
        }
        if known.values.iter().map(|(value, _)| value.len() + 1).sum::<usize>() > budget.max_bytes {
            let limit = budget.max_bytes;
            return Err(format!(
                "the run's sensitive values come to more than {limit} bytes (limits.max_payload_bytes)"
            ));
        }
        let document = Json::of(&known).flattened();
        if budget.allows(document.text().len() * PREPARING) {
            document.keep_derived(Arc::new(known.prepared()));
        }
        self.0 = Some(document);
        Ok(())
    }
}

/// Whether a value can only have come from where it was first seen. `3600` or `"success"` can come from anywhere.
fn is_telling(value: &str) -> bool {
    value.len() >= spellings::SHORTEST_PART || (spellings::is_long_enough(value) && value.contains(char::is_numeric))
}

fn mark_of_host(hosts: &[String], host: &str) -> Marks {
    let position = hosts.iter().position(|known| known == host);
    position.filter(|position| *position < MOST_HOSTS).map_or(0, |position| FIRST_HOST << position)
}

impl Draft {
    fn mark(&mut self, value: &str, marks: Marks) {
        match self.values.get_mut(value) {
            Some(known) => *known |= marks,
            None => drop(self.values.insert(value.into(), marks)),
        }
    }

    fn add_host(&mut self, host: &str) -> Marks {
        if !self.hosts.iter().any(|known| known == host) {
            self.hosts.push(host.into());
        }
        mark_of_host(&self.hosts, host)
    }

    pub fn absorb(&mut self, other: &Known) {
        let hosts: Vec<(Marks, Marks)> =
            other.hosts.iter().map(|host| (mark_of_host(&other.hosts, host), self.add_host(host))).collect();
        for (value, marks) in &other.values {
            let given_by = hosts.iter().filter(|(theirs, _)| marks & theirs != 0).fold(0, |all, (_, ours)| all | ours);
            self.mark(value, marks & (RESULT | SECRET | CONFINED) | given_by);
        }
    }

    /// Numbers count as text too, since a template can make text of them.
    pub fn learn(&mut self, result: &Json, host: Option<&str>) {
        let marks = RESULT | host.map_or(0, |host| self.add_host(host));
        for (value, is_number) in data_of(&result.flattened()) {
            self.mark(&value, marks);
            if is_number {
                self.mark(&number::canonical(&value), marks);
            }
        }
    }

    pub(super) fn learn_secret(&mut self, secret: &str) {
        self.mark(secret, SECRET);
    }

    /// What is in `known` is left free: a backend that repeats an order's id does not make that its secret.
    pub fn confine(&mut self, result: &Json, known: &[&Json]) {
        self.with_found(known, |draft| {
            for (value, _) in data_of(&result.flattened()).filter(|(value, _)| !value.is_empty()) {
                draft.values.get_mut(&*value).into_iter().filter(|it| **it & FOUND == 0).for_each(|it| *it |= CONFINED);
            }
        });
    }

    /// Frees each ordinary value that is in none of `holders`, since it would be chance if it turned up again.
    pub fn free_those_outside(&mut self, holders: &[&Json]) {
        self.with_found(holders, |draft| {
            let loose = draft.values.iter_mut().filter(|(value, marks)| **marks & FOUND == 0 && !is_telling(value));
            loose.for_each(|(_, marks)| *marks &= !CONFINED);
        });
    }

    fn with_found(&mut self, holders: &[&Json], action: impl FnOnce(&mut Self)) {
        // A field that a put has replaced is still in its document, so each value is made one document first.
        for holder in holders.iter().map(|holder| holder.flattened()) {
            for scalar in holder.scalars() {
                self.values.get_mut(&*scalar.text).into_iter().for_each(|marks| *marks |= FOUND);
            }
        }
        action(self);
        self.values.values_mut().for_each(|marks| *marks &= !FOUND);
    }
}

impl Known {
    fn prepared(self) -> Self {
        self.needles();
        self
    }

    fn needles(&self) -> &Needles {
        self.needles.get_or_init(|| {
            let spell = if self.values.len() <= FEW { spellings::of_secret } else { spellings::of_one_of_many };
            let each = self.values.iter().zip(0..);
            Needles::new(each.flat_map(|((value, _), number)| spell(value).into_iter().map(move |it| (it, number))))
        })
    }

    fn marks(&self, value: &str) -> Marks {
        self.values.binary_search_by(|(known, _)| (**known).cmp(value)).map_or(0, |at| self.values[at].1)
    }

    /// Whether it has a few secrets, all of which pass the test, and nothing else.
    pub(super) fn has_only(&self, secrets: impl Fn(&str) -> bool) -> bool {
        self.values.len() <= FEW && self.values.iter().all(|(value, marks)| *marks == SECRET && secrets(value))
    }

    pub fn confines_ordinary_values(&self) -> bool {
        self.values.iter().any(|(value, marks)| marks & CONFINED != 0 && !is_telling(value))
    }

    pub(super) fn has_whole(&self, value: &str, is_number: bool) -> bool {
        self.marks(value) & RESULT != 0 || (is_number && self.marks(&number::canonical(value)) & RESULT != 0)
    }

    pub(super) fn find(&self, text: &str) -> impl Iterator<Item = (Range<usize>, &'static str)> {
        let mark = |number: u32| if self.values[number as usize].1 & SECRET != 0 { REDACTED } else { SENSITIVE };
        self.needles().find(text).map(move |(range, number)| (range, mark(number)))
    }

    /// Whether the body holds a value that is confined to other hosts than this one.
    pub fn bars(&self, body: &Json, host: &str) -> bool {
        let own = mark_of_host(&self.hosts, host);
        let is_foreign = |marks: Marks| marks & CONFINED != 0 && marks & own == 0;
        let is_barred = |(value, marks): &(Box<str>, Marks)| is_foreign(*marks) && is_telling(value);
        data_of(&body.flattened()).any(|(value, _)| match self.marks(&value) {
            0 => self.needles().find(&value).any(|(_, number)| is_barred(&self.values[number as usize])),
            marks => is_foreign(marks),
        })
    }
}
