//! Takes secrets, tokens and sensitive results out of whatever is recorded.

mod finder;
mod origins;
mod sensitive;
mod spellings;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use serde_json::Value;

use crate::base::{Json, shortened};
use crate::model::Failure;
use crate::model::token::{self, Token};
use finder::Finder;
pub use origins::Barred;
pub use sensitive::Sensitive;

const REDACTED: &str = "[REDACTED]";
pub(super) const SENSITIVE: &str = "[REDACTED:sensitive]";
const LONGEST_ERROR: usize = 500;

pub(super) fn sensitive_result() -> Json {
    Json::of(&SENSITIVE)
}

pub struct Scrubber {
    /// The token prefixes, and then every spelling of every secret.
    finder: Finder,
}

impl Scrubber {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let spellings = secrets.into_iter().flat_map(spellings::of_secret);
        Self { finder: Finder::new(token::PREFIXES.map(String::from).into_iter().chain(spellings)) }
    }

    pub fn text<'a>(&self, text: &'a str, sensitive: &Sensitive) -> Cow<'a, str> {
        let hits = self.finder.find(text).filter_map(|(needle, range)| {
            if needle >= token::PREFIXES.len() {
                return Some((range, REDACTED));
            }
            let range = range.start..range.start + token::LENGTH;
            text.get(range.clone())?.parse::<Token>().is_ok().then_some((range, REDACTED))
        });
        let mut found: Vec<_> = hits.collect();
        sensitive.find(text, &mut found);
        if found.is_empty() {
            return text.into();
        }
        found.sort_by_key(|(range, _)| range.start);
        let (mut clean, mut done) = (String::new(), 0);
        for (range, mark) in found {
            // A match that overlaps the one before only makes its mark cover more.
            if range.start >= done {
                clean.extend([&text[done..range.start], mark]);
            }
            done = done.max(range.end);
        }
        (clean + &text[done..]).into()
    }

    /// Scrubs first and shortens after, so that the cut cannot leave half a secret.
    pub fn failure(&self, mut failure: Failure, sensitive: &Sensitive) -> Failure {
        failure.message = shortened(&self.text(&failure.message, sensitive), LONGEST_ERROR);
        failure
    }

    pub fn json(&self, json: &Json, sensitive: &Sensitive) -> Json {
        let may_hide_in_escapes = self.has_secrets() && json.text().contains('\\');
        if sensitive.is_empty() && !may_hide_in_escapes && !self.finder.finds_any(json.text()) {
            return json.clone();
        }
        self.value(json.value(), sensitive).into()
    }

    /// Has the run remember the secrets in data that it takes in, since it may outlast their values.
    pub fn find_secrets(&self, json: &Json, sensitive: &mut Sensitive) {
        if self.has_secrets() && self.finder.finds_any(json.text()) {
            for text in sensitive::texts(json.value()) {
                let secrets = self.finder.find(text).filter(|(needle, _)| *needle >= token::PREFIXES.len());
                secrets.for_each(|(_, range)| sensitive.learn_secret(&text[range]));
            }
        }
    }

    fn has_secrets(&self) -> bool {
        self.finder.needles() > token::PREFIXES.len()
    }

    fn value(&self, value: &Value, sensitive: &Sensitive) -> Value {
        match value {
            _ if sensitive.has_whole(value) => SENSITIVE.into(),
            Value::String(text) => self.text(text, sensitive).into(),
            Value::Number(number) => match self.text(number.as_str(), sensitive) {
                Cow::Borrowed(_) => value.clone(),
                Cow::Owned(clean) => clean.into(),
            },
            Value::Array(items) => items.iter().map(|item| self.value(item, sensitive)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, field)| (self.text(key, sensitive), self.value(field, sensitive))).collect()
            }
            Value::Null | Value::Bool(_) => value.clone(),
        }
    }
}
