//! A run's sensitive values, ready for searching, and which hosts may have each.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::data::{data_of, is_long_enough};
use super::needles::Needles;
use super::{REDACTED, SENSITIVE, spellings};
use crate::base::{Json, number};
use crate::lang::Marks;

// The bits of a value's marks. The rest of them say which hosts gave it.
/// It was in a sensitive result, or was computed from a value that has any mark.
pub(super) const RESULT: Marks = 1;
/// It is a secret, or a part of one, that was in the run's data.
pub(super) const SECRET: Marks = 2;
/// It is [telling](is_telling), and only a host that gave it may get it without an `input`.
pub(super) const CONFINED: Marks = 4;
const FIRST_HOST: Marks = 8;
/// A later one counts as having given nothing.
const MOST_HOSTS: usize = 60;

/// Up to this many values of a layer are looked for as thoroughly as secrets are.
const FEW: usize = 256;

/// Some of the values. A value has the marks that all layers together give it.
#[derive(Serialize, Deserialize)]
pub(super) struct Layer {
    /// Sorted.
    pub values: Vec<(Box<str>, Marks)>,
    pub summary: Summary,
    #[serde(skip)]
    needles: OnceLock<Needles>,
}

/// What holds for the whole set, as of the change that made a layer.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Summary {
    /// A hash of each, since its name can be a secret. They are only ever added to.
    pub hosts: Vec<String>,
    /// The values that are not telling, and so are confined only while the payload holds them.
    pub ordinary: BTreeSet<Box<str>>,
    /// The size of all values.
    pub bytes: usize,
}

/// Oldest first.
#[derive(Default)]
pub struct Known(pub(super) Vec<Arc<Layer>>);

/// Whether a value can only have come from where it was first seen. `3600` or `"success"` can come from anywhere.
pub(super) fn is_telling(value: &str) -> bool {
    value.len() >= spellings::SHORTEST_PART || (is_long_enough(value) && value.contains(char::is_numeric))
}

impl Summary {
    pub fn mark_of(&self, host: &str) -> Marks {
        let position = self.hosts.iter().position(|known| known == host);
        position.filter(|position| *position < MOST_HOSTS).map_or(0, |position| FIRST_HOST << position)
    }
}

impl Layer {
    pub fn new(values: Vec<(Box<str>, Marks)>, summary: Summary) -> Self {
        Self { values, summary, needles: OnceLock::new() }
    }

    pub fn prepared(self) -> Self {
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
}

impl Known {
    pub(super) fn summary(&self) -> Option<&Summary> {
        self.0.last().map(|layer| &layer.summary)
    }

    pub(super) fn marks(&self, value: &str) -> Marks {
        self.0.iter().fold(0, |marks, layer| marks | layer.marks(value))
    }

    /// Whether it has a few secrets, all of which pass the test, and nothing else.
    pub(super) fn has_only(&self, secrets: impl Fn(&str) -> bool) -> bool {
        let mut values = self.0.iter().flat_map(|layer| &layer.values).enumerate();
        values.all(|(at, (value, marks))| at < FEW && *marks == SECRET && secrets(value))
    }

    pub fn confines_ordinary_values(&self) -> bool {
        self.summary().is_some_and(|summary| !summary.ordinary.is_empty())
    }

    pub(super) fn has_whole(&self, value: &str, is_number: bool) -> bool {
        self.marks(value) & RESULT != 0 || (is_number && self.marks(&number::canonical(value)) & RESULT != 0)
    }

    /// Those of the value itself, and of all that it holds.
    pub(super) fn marks_within(&self, value: &str, is_number: bool) -> Marks {
        let own = self.marks(value) | if is_number { self.marks(&number::canonical(value)) } else { 0 };
        self.hits(value).fold(own, |all, (_, marks)| all | marks)
    }

    /// Each place where the text spells a value, and that value's marks.
    fn hits(&self, text: &str) -> impl Iterator<Item = (Range<usize>, Marks)> {
        self.0.iter().flat_map(move |layer| {
            layer.needles().find(text).map(|(range, number)| (range, self.marks(&layer.values[number as usize].0)))
        })
    }

    pub(super) fn find(&self, text: &str) -> impl Iterator<Item = (Range<usize>, &'static str)> {
        self.hits(text).map(|(range, marks)| (range, if marks & SECRET != 0 { REDACTED } else { SENSITIVE }))
    }

    /// Whether the body holds a value that is confined to other hosts than this one.
    pub fn bars(&self, body: &Json, host: &str) -> bool {
        let Some(summary) = self.summary() else { return false };
        let own = summary.mark_of(host);
        data_of(&body.flattened()).any(|(value, _)| match self.marks(&value) {
            0 => self.hits(&value).any(|(_, marks)| marks & CONFINED != 0 && marks & own == 0),
            marks => (marks & CONFINED != 0 || summary.ordinary.contains(&*value)) && marks & own == 0,
        })
    }
}
