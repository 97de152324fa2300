//! Compares an expectation with what happened, and finds the smallest part of the file that is wrong.

use std::fmt::Display;

use serde::{Serialize, Serializer};
use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::file::Spot;
use crate::base::{number, suggestion};
use crate::config::Diagnostic;

/// How much of a diff is shown. Payloads can be megabytes long, and paths thousands of steps.
const LONGEST_LINE: usize = 400;
const MOST_LINES: usize = 30;
const CONTEXT_LINES: usize = 4;

#[derive(Serialize)]
pub struct Mistake {
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
    /// Each starts with `- ` for what was expected, `+ ` for what happened, or two spaces.
    #[serde(serialize_with = "as_one_text")]
    pub diff: Vec<String>,
}

fn as_one_text<S: Serializer>(lines: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&lines.join("\n"))
}

impl Mistake {
    pub(super) fn plain(diagnostic: Diagnostic) -> Self {
        Self::showing(diagnostic, [])
    }

    pub(super) fn showing(diagnostic: Diagnostic, lines: impl IntoIterator<Item = String>) -> Self {
        let mut diff: Vec<String> = lines.into_iter().map(|line| crate::base::shortened(&line, LONGEST_LINE)).collect();
        if diff.len() > MOST_LINES {
            let rest = format!("  … and {} more lines", diff.len() - MOST_LINES);
            diff.splice(MOST_LINES.., [rest]);
        }
        Self { diagnostic, diff }
    }

    pub(super) fn between(diagnostic: Diagnostic, expected: impl Display, actual: impl Display) -> Self {
        let (mut expected, mut actual) = (expected.to_string(), actual.to_string());
        // Otherwise two long values could be cut off before they differ.
        let shared = expected.char_indices().zip(actual.chars()).take_while(|((_, a), b)| a == b);
        let shared: Vec<usize> = shared.map(|((offset, _), _)| offset).collect();
        if shared.len() > LONGEST_LINE / 2 {
            let cut = shared[shared.len() - LONGEST_LINE / 4];
            [&mut expected, &mut actual].into_iter().for_each(|text| text.replace_range(..cut, "…"));
        }
        Self::showing(diagnostic, [format!("- {expected}"), format!("+ {actual}")])
    }
}

/// In an object only the expected fields count, and a missing one is null. Arrays must be equally long.
pub(super) fn values(what: &str, expected: &Value, actual: &Value, spot: Spot) -> Vec<Mistake> {
    let mut walk = Walk { what, mistakes: Vec::new() };
    walk.compare("$", expected, actual, spot);
    walk.mistakes
}

struct Walk<'a> {
    what: &'a str,
    mistakes: Vec<Mistake>,
}

impl Walk<'_> {
    fn compare(&mut self, path: &str, expected: &Value, actual: &Value, spot: Spot) {
        let what = self.what;
        match (expected, actual) {
            (Value::Object(wanted), Value::Object(fields)) => {
                for (key, value) in wanted {
                    let (inner, spot) = (field_path(path, key), spot.key(key));
                    if fields.contains_key(key) || value.is_null() {
                        self.compare(&inner, value, &actual[key], spot);
                        continue;
                    }
                    let unlisted = fields.keys().filter(|key| !wanted.contains_key(*key)).map(String::as_str);
                    let message = format!("{what} has no {inner}{}", suggestion(key, unlisted));
                    let expected = serde_json::json!({key: value});
                    self.mistakes.push(Mistake::between(spot.key_says(message), expected, actual));
                }
            }
            (Value::Array(wanted), Value::Array(items)) if wanted.len() == items.len() => {
                for (index, (value, item)) in wanted.iter().zip(items).enumerate() {
                    self.compare(&format!("{path}[{index}]"), value, item, spot.index(index));
                }
            }
            (Value::Number(a), Value::Number(b)) if number::compare(a.as_str(), b.as_str()).is_eq() => {}
            _ if expected == actual => {}
            _ => {
                let place = if path == "$" { String::new() } else { format!(" at {path}") };
                let message = format!("{what} differs{place}{}", hint(expected, actual));
                self.mistakes.push(Mistake::between(spot.says(message), expected, actual));
            }
        }
    }
}

pub(super) fn field_path(parent: &str, key: &str) -> String {
    let is_plain = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
    if is_plain { format!("{parent}.{key}") } else { format!("{parent}[{}]", Value::from(key)) }
}

fn hint(expected: &Value, actual: &Value) -> String {
    let spells = |text: &str, value: &Value| text.parse::<Value>().is_ok_and(|spelled| spelled == *value);
    match (expected, actual) {
        (Value::Array(wanted), Value::Array(items)) => format!("; its length is {}, not {}", items.len(), wanted.len()),
        (_, Value::String(text)) if spells(text, expected) => {
            "; it is a string, so put the expected value in quotes".into()
        }
        (Value::String(text), _) if spells(text, actual) => "; it is not a string, so leave out the quotes".into(),
        _ => String::new(),
    }
}

/// Points at the first entry that differs, and shows the lists from a little before it.
pub(super) fn sequences(what: &str, expected: &[String], actual: &[String], spot: Spot) -> Option<Mistake> {
    let shared = expected.iter().zip(actual).take_while(|(a, b)| a == b).count();
    let message = match (expected.get(shared), actual.get(shared)) {
        (None, None) => return None,
        (None, Some(next)) => format!("{what} goes on to {next}"),
        (Some(wanted), None) => format!("{what} ends before {wanted}"),
        (Some(wanted), Some(next)) => format!("{what} has {next} in place of {wanted}"),
    };
    let from = shared.saturating_sub(CONTEXT_LINES);
    let (expected, actual) = (&expected[from..], &actual[from..]);
    let mut lines = Vec::from_iter((from > 0).then(|| "  …".to_owned()));
    for operation in capture_diff_slices(Algorithm::Myers, expected, actual) {
        let (tag, old, new) = operation.as_tag_tuple();
        let (sign, added) = if tag == DiffTag::Equal { (' ', &[][..]) } else { ('-', &actual[new]) };
        lines.extend(expected[old].iter().map(|entry| format!("{sign} {entry}")));
        lines.extend(added.iter().map(|entry| format!("+ {entry}")));
    }
    Some(Mistake::showing(spot.index(shared).says(message), lines))
}
