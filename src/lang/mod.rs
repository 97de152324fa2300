//! Paths, templates and conditions: parsed once when a config loads, evaluated against a run's data.

mod condition;
mod literal;
mod path;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod url;

use std::borrow::Cow;

use serde_json::Value;

use crate::base::Json;

pub use self::url::{FilledUrl, UrlTemplate, host_of, in_query_value, percent_encode};
pub use condition::Condition;
pub use path::{Path, Root};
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
