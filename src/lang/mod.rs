//! Paths, templates and conditions: parsed once when a config loads, evaluated against a run's data.

mod budget;
mod condition;
mod literal;
mod path;
mod regex;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod url;

pub use self::url::{FilledUrl, UrlTemplate, in_query_value, percent_encode};
pub use budget::{Budget, cost};
pub use condition::Condition;
pub use path::{Path, Root};
pub use template::Template;
pub use text::{Filled, Reference, SecretRef, Text, next_reference, without_final_newline};

use crate::base::{Json, Node};

/// What paths are evaluated against.
pub trait Scope {
    /// The value that a path starts from. An error is a `data` error of the step.
    fn root(&self, root: &Root) -> Result<Found<'_>, String>;

    fn budget(&self) -> &Budget;
}

/// A value that is in the scope's data, or was made from it.
pub enum Found<'a> {
    Borrowed(Node<'a>),
    Made(Json),
}

impl<'a> Found<'a> {
    pub fn open(json: &'a Json, budget: &Budget) -> Result<Self, String> {
        budget.open(json).map(|()| Self::Borrowed(json.node()))
    }

    pub fn of(value: &impl serde::Serialize) -> Self {
        Self::Made(Json::of(value))
    }

    pub fn node(&self) -> Node<'_> {
        match self {
            Self::Borrowed(node) => *node,
            Self::Made(json) => json.node(),
        }
    }

    /// The value, once reading all of it has been paid for.
    pub fn read(&self, budget: &Budget) -> Result<Node<'_>, String> {
        budget.spend(self.node().size() * cost::SCAN).map(|()| self.node())
    }
}

/// A payload by itself, before any run exists for it.
pub struct EventScope<'a> {
    pub payload: &'a Json,
    pub event_type: Option<&'a str>,
    pub budget: &'a Budget,
}

impl Scope for EventScope<'_> {
    fn root(&self, root: &Root) -> Result<Found<'_>, String> {
        match root {
            Root::Current | Root::Payload | Root::Input => Found::open(self.payload, self.budget),
            Root::EventType => Ok(Found::of(&self.event_type)),
            _ => Ok(Found::of(&())),
        }
    }

    fn budget(&self) -> &Budget {
        self.budget
    }
}
