//! Follows sensitive values through an evaluation, so that what is computed from one can be redacted too.

use std::collections::HashMap;

use super::json::scalar_text;
use super::value::Value;
use crate::base::number;
use crate::lang::{Budget, cost};

/// In what ways a value is sensitive, as bits that only a [`Taint`] knows the meaning of. 0 is in none.
pub type Marks = u64;

pub trait Taint {
    /// Those of all sensitive values that the text is or holds.
    fn marks(&self, text: &str, is_number: bool) -> Marks;

    /// Those of a value that is so short that redaction would not find it inside a longer text.
    fn marks_lost_in_text(&self, text: &str) -> Marks;

    /// If not, no number needs to be asked about.
    fn knows_numbers(&self) -> bool;

    /// Takes note of a value that an expression has computed from ones with these marks, and has given as its result.
    fn derive(&self, text: &str, marks: Marks);
}

/// It goes by what values are and not by where they have been, as redaction does.
pub struct Tracker<'a> {
    taint: Option<Box<dyn Taint + 'a>>,
    budget: &'a Budget,
    derived: HashMap<Box<str>, Marks>,
}

impl<'a> Tracker<'a> {
    pub fn new(taint: Option<Box<dyn Taint + 'a>>, budget: &'a Budget) -> Self {
        Self { taint, budget, derived: HashMap::new() }
    }

    pub fn marks(&self, value: &Value) -> Result<Marks, String> {
        let (Some(taint), mut marks) = (&self.taint, 0) else { return Ok(0) };
        let with_numbers = taint.knows_numbers() || !self.derived.is_empty();
        scalars(value, Wanted { with_numbers, with_keys: true }, self.budget, &mut |text, is_number| {
            marks |= self.derived.get(text).copied().unwrap_or(0) | taint.marks(text, is_number);
            Ok(())
        })?;
        Ok(marks)
    }

    pub fn mark(&mut self, result: &Value, marks: Marks) -> Result<(), String> {
        scalars(result, Wanted { with_numbers: true, with_keys: false }, self.budget, &mut |text, _| {
            self.budget.hold(text.len() + size_of::<Value>())?;
            *self.derived.entry(text.into()).or_default() |= marks;
            Ok(())
        })
    }

    /// Only what is in the result can be recorded, so all that was computed on the way is forgotten.
    pub fn report(&self, result: &Value) -> Result<(), String> {
        let Some(taint) = self.taint.as_ref().filter(|_| !self.derived.is_empty()) else { return Ok(()) };
        scalars(result, Wanted { with_numbers: true, with_keys: true }, self.budget, &mut |text, is_number| {
            let Some(&marks) = self.derived.get(text) else { return Ok(()) };
            taint.derive(text, marks);
            // JSON may spell it otherwise.
            if is_number && number::is_spelled_by(text) {
                taint.derive(&number::canonical(text), marks);
            }
            Ok(())
        })
    }
}

#[derive(Clone, Copy)]
struct Wanted {
    with_numbers: bool,
    with_keys: bool,
}

/// Calls `found` with the text of each scalar in the value, and whether that is a number. An empty string tells nothing.
fn scalars(
    value: &Value,
    wanted: Wanted,
    budget: &Budget,
    found: &mut dyn FnMut(&str, bool) -> Result<(), String>,
) -> Result<(), String> {
    match value {
        Value::Null | Value::Bool(_) | Value::Type(_) | Value::Optional(None) => Ok(()),
        Value::String(text) if text.is_empty() => Ok(()),
        Value::String(text) => budget.spend(cost::VISIT + text.len() * cost::SCAN).and_then(|()| found(text, false)),
        Value::Optional(Some(inner)) => scalars(inner, wanted, budget, found),
        Value::List(list) => list.items(budget).try_for_each(|item| scalars(&item?, wanted, budget, found)),
        Value::Map(map) => map.entries(budget)?.iter().try_for_each(|(key, value)| {
            wanted.with_keys.then(|| scalars(key, wanted, budget, found)).transpose()?;
            scalars(value, wanted, budget, found)
        }),
        _ if wanted.with_numbers => {
            let text = scalar_text(value).unwrap_or_default();
            budget.spend(cost::LOOKUP + text.len() * cost::SCAN)?;
            found(&text, !matches!(value, Value::Bytes(_) | Value::Timestamp(_)))
        }
        _ => Ok(()),
    }
}
