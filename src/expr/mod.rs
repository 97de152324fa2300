//! Paths, templates and conditions: parsed once when a config loads, evaluated against a run's data.

mod condition;
mod json;
mod literal;
mod number;
mod path;
mod shown;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod url;

use std::borrow::Cow;

use serde_json::Value;

pub use self::url::{FilledUrl, UrlTemplate, host_of, in_query_value, percent_encode};
pub use condition::Condition;
pub use json::{Json, any_value, as_text, from_json, mask_key};
pub use number::canonical as canonical_number;
pub use path::{Path, Root};
pub use shown::{is_deceptive, shortened, unmasked};
pub use template::Template;
pub use text::{Filled, Reference, SecretRef, Text, next_reference, without_final_newline};

/// What paths are evaluated against.
pub trait Scope {
    /// The value that a path starts from. An error is a `data` error of the step.
    fn root(&self, root: &Root) -> Result<Cow<'_, Value>, String>;
}

/// A payload by itself, before any run exists for it.
pub struct EventScope<'a> {
    pub payload: &'a Json,
    pub event_type: Option<&'a str>,
}

impl Scope for EventScope<'_> {
    fn root(&self, root: &Root) -> Result<Cow<'_, Value>, String> {
        Ok(match root {
            Root::Current | Root::Payload | Root::Input => Cow::Borrowed(self.payload.value()),
            Root::EventType => Cow::Owned(self.event_type.into()),
            _ => Cow::Owned(Value::Null),
        })
    }
}

/// Gives a type that has `FromStr` and `Display` its serde and schema forms, as a string.
macro_rules! string_form {
    ($type:ty, $schema:tt) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        $crate::expr::inline_schema!($type, $schema);
    };
}

macro_rules! inline_schema {
    ($type:ty, $schema:tt) => {
        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}

pub(crate) use {inline_schema, string_form};

/// The candidate that the word is most likely a misspelling of. A workflow of the same name in another namespace is
/// nearest of all.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_NAME: usize = 260;
    let (lowercase, tolerance) = ((word.len() <= LONGEST_NAME).then(|| word.to_lowercase())?, word.len().div_ceil(3));
    let name = word.find('/').map(|slash| &word[slash..]);
    let distance = |candidate: &str| match name {
        Some(name) if candidate.ends_with(name) => Some(0),
        _ if candidate.len().abs_diff(word.len()) > tolerance => None,
        _ => Some(strsim::osa_distance(&lowercase, &candidate.to_lowercase())).filter(|edits| *edits <= tolerance),
    };
    candidates.into_iter().filter_map(|candidate| Some((distance(candidate)?, candidate))).min().map(|(_, found)| found)
}

/// `; did you mean "…"?` if one of the candidates is close to the word, and nothing otherwise.
pub fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, candidates).map(|candidate| format!("; did you mean {candidate:?}?")).unwrap_or_default()
}
