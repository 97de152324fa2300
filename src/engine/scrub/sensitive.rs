//! What one run has taken in that must stay out of its records.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::finder::Finder;
use super::origins::Origins;
use super::{REDACTED, SENSITIVE, spellings};
use crate::base::{canonical_number, is_default};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sensitive {
    /// Those in the results of its sensitive steps.
    strings: BTreeSet<String>,
    numbers: BTreeSet<String>,
    /// The secrets, or parts of them, in its data.
    #[serde(default, skip_serializing_if = "is_default")]
    secrets: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub origins: Origins,
    /// For the secrets, and for the strings.
    #[serde(skip)]
    inside_text: OnceLock<[(Finder, &'static str); 2]>,
}

impl PartialEq for Sensitive {
    fn eq(&self, other: &Self) -> bool {
        (&self.strings, &self.numbers, &self.secrets, &self.origins)
            == (&other.strings, &other.numbers, &other.secrets, &other.origins)
    }
}

impl Sensitive {
    pub fn learn(&mut self, value: &Value) {
        self.inside_text.take();
        // Numbers too, since a template can make text of them.
        self.strings.extend(data(value).map(String::from));
        self.numbers.extend(nodes(value).filter_map(Value::as_number).map(canonical_number));
    }

    pub(super) fn learn_secret(&mut self, secret: &str) {
        if self.secrets.insert(secret.into()) {
            self.inside_text.take();
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.inside_text.take();
        self.strings.extend(other.strings);
        self.numbers.extend(other.numbers);
        self.secrets.extend(other.secrets);
        self.origins.absorb(other.origins);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.strings.is_empty() && self.secrets.is_empty()
    }

    pub(super) fn has_whole(&self, value: &Value) -> bool {
        scalar_text(value).is_some_and(|text| self.strings.contains(text))
            || value.as_number().is_some_and(|number| self.numbers.contains(&canonical_number(number)))
    }

    pub(super) fn find(&self, text: &str, found: &mut Vec<(Range<usize>, &'static str)>) {
        if self.is_empty() {
            return;
        }
        let finders = self.inside_text.get_or_init(|| {
            let secrets = Finder::new(self.secrets.iter().flat_map(|it| spellings::of_value(it)));
            let strings = Finder::new(self.strings.iter().flat_map(|it| spellings::of_sensitive(it)));
            [(secrets, REDACTED), (strings, SENSITIVE)]
        });
        for (finder, mark) in finders {
            found.extend(finder.find(text).map(|(_, range)| (range, *mark)));
        }
    }
}

/// The value, and all that lies below it.
fn nodes(value: &Value) -> impl Iterator<Item = &Value> {
    let mut pending = vec![value];
    std::iter::from_fn(move || {
        let node = pending.pop()?;
        pending.extend(node.as_array().into_iter().flatten());
        pending.extend(node.as_object().into_iter().flat_map(|fields| fields.values()));
        Some(node)
    })
}

fn scalar_text(value: &Value) -> Option<&str> {
    value.as_str().or(value.as_number().map(|number| number.as_str()))
}

fn keys(value: &Value) -> impl Iterator<Item = &str> {
    value.as_object().into_iter().flat_map(|fields| fields.keys()).map(String::as_str)
}

/// Every string, number and key.
pub(super) fn texts(value: &Value) -> impl Iterator<Item = &str> {
    nodes(value).flat_map(|node| scalar_text(node).into_iter().chain(keys(node)))
}

/// Every string and number, and the keys that are data themselves.
pub(super) fn data(value: &Value) -> impl Iterator<Item = &str> {
    nodes(value).flat_map(|node| scalar_text(node).into_iter().chain(keys(node).filter(|key| !is_field_name(key))))
}

/// Whether a key reads like one that a programmer wrote, such as `expires_in`, `SecretAccessKey` or `x509_cert`: a few
/// words, and at most one small number. Redacting those would leave no record readable.
fn is_field_name(key: &str) -> bool {
    const SEPARATORS: [char; 6] = ['_', '-', '.', ' ', '$', ':'];
    let mut words: Vec<String> = Vec::new();
    let mut previous = ' ';
    for c in key.chars() {
        let starts_word = SEPARATORS.contains(&previous)
            || (c.is_uppercase() && previous.is_lowercase())
            || c.is_numeric() != previous.is_numeric();
        match words.last_mut() {
            _ if SEPARATORS.contains(&c) => {}
            Some(word) if !starts_word => word.push(c),
            _ => words.push(c.into()),
        }
        previous = c;
    }
    let (numbers, words): (Vec<_>, Vec<_>) = words.iter().partition(|word| word.starts_with(char::is_numeric));
    let letters: usize = words.iter().map(|word| word.len()).sum();
    let is_wordlike = |word: &&String| word.len() <= 14 && word.chars().all(char::is_alphabetic);
    !spellings::is_long_enough(key)
        || (numbers.len() <= 1
            && numbers.iter().all(|number| number.len() <= 3)
            && words.len() <= 4
            && words.iter().all(is_wordlike)
            && letters * 2 >= words.len() * 5)
}
