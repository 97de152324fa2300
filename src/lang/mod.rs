//! Expressions, templates and conditions: parsed once when a config loads, evaluated against a run's data.

mod budget;
mod cel;
mod comparison;
mod condition;
mod expr;
mod literal;
mod matching;
mod path;
mod regex;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod url;

pub use self::url::{FilledUrl, MAX_LENGTH as MAX_URL_LENGTH, UrlTemplate, in_query_value, percent_encode};
pub use budget::{Budget, cost};
pub use cel::{Flaw, Marks, Taint, Use, Value, Variable, ast, check_alias, function_names};
pub use condition::Condition;
pub use expr::Expr;
pub use matching::{Match, index_key};
pub use path::{Member, Path, Root};
pub use regex::Regex;
pub use template::{Node as TemplateNode, Query, Template};
pub use text::{Filled, Reference, SecretRef, Text, next_reference, without_final_newline};

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{Id, Json, Node, Time};

/// What expressions are evaluated against.
pub trait Scope {
    /// The value that a path starts from. An error is a `data` error of the step.
    fn root(&self, root: &Root) -> Result<Found<'_>, String>;

    fn variable(&self, variable: Variable) -> Result<Value<'_>, String>;

    /// The item of the map whose `as` is this name.
    fn alias(&self, name: &str) -> Result<Value<'_>, String> {
        Err(format!("{name} has no value here"))
    }

    fn budget(&self) -> &Budget;

    /// The one that `$` stands for.
    fn current(&self) -> Variable {
        Variable::Input
    }

    /// `None` if what is computed here is not recorded.
    fn taint(&self) -> Option<Box<dyn Taint + '_>> {
        None
    }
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

    pub fn into_json(self, budget: &Budget) -> Result<Json, String> {
        Ok(self.read(budget)?.to_json())
    }

    fn into_text(self, budget: &Budget) -> Result<Cow<'a, str>, String> {
        self.read(budget)?;
        Ok(match self {
            Self::Borrowed(node) => node.as_text(),
            Self::Made(json) => json.node().as_text().into_owned().into(),
        })
    }
}

/// What is known of the event that starts a run. A run that no event started has none of it.
#[derive(Clone, Copy, Default)]
pub struct Event<'a> {
    pub r#type: Option<&'a str>,
    pub source: Option<&'a str>,
    /// It has one once it is stored.
    pub id: Option<Id>,
    pub request: Option<&'a RequestParts>,
}

/// What is kept of the request that carried an event, beside its body. Secrets and tokens in it are redacted.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RequestParts {
    /// Its query string, as an object. A name that is repeated has a list.
    pub query: Json,
    /// Those that its source lists, by their names in lower case.
    pub headers: Json,
}

impl<'a> Event<'a> {
    pub fn value(self, budget: &Budget) -> Result<Value<'a>, String> {
        let or_empty =
            |part: Option<&'a Json>| part.map_or_else(|| Value::record([], budget), |it| Value::open(it, budget));
        let fields = [
            ("type", self.r#type.into()),
            ("source", self.source.into()),
            ("id", self.id.map(|id| id.to_string()).into()),
            ("query", or_empty(self.request.map(|request| &request.query))?),
            ("headers", or_empty(self.request.map(|request| &request.headers))?),
        ];
        Value::record(fields, budget)
    }
}

/// A scope with one variable more than another.
pub struct Extended<'a> {
    pub scope: &'a dyn Scope,
    pub variable: Variable,
    pub value: &'a dyn Fn(&Budget) -> Result<Value<'a>, String>,
}

impl Scope for Extended<'_> {
    fn root(&self, root: &Root) -> Result<Found<'_>, String> {
        self.scope.root(root)
    }

    fn variable(&self, variable: Variable) -> Result<Value<'_>, String> {
        if variable == self.variable { (self.value)(self.budget()) } else { self.scope.variable(variable) }
    }

    fn alias(&self, name: &str) -> Result<Value<'_>, String> {
        self.scope.alias(name)
    }

    fn budget(&self) -> &Budget {
        self.scope.budget()
    }

    fn current(&self) -> Variable {
        self.scope.current()
    }

    fn taint(&self) -> Option<Box<dyn Taint + '_>> {
        self.scope.taint()
    }
}

/// A payload by itself, before any run exists for it.
pub struct EventScope<'a> {
    pub payload: &'a Json,
    pub event: Event<'a>,
    pub now: Time,
    pub budget: &'a Budget,
}

impl<'a> EventScope<'a> {
    /// For paths, which need no event and no time.
    pub fn of(payload: &'a Json, budget: &'a Budget) -> Self {
        Self { payload, event: Event::default(), now: Time::default(), budget }
    }
}

impl Scope for EventScope<'_> {
    fn root(&self, root: &Root) -> Result<Found<'_>, String> {
        match root {
            Root::Current | Root::Payload | Root::Input => Found::open(self.payload, self.budget),
            Root::EventType => Ok(Found::of(&self.event.r#type)),
            _ => Ok(Found::of(&())),
        }
    }

    fn variable(&self, variable: Variable) -> Result<Value<'_>, String> {
        match variable {
            Variable::Input => Value::open(self.payload, self.budget),
            Variable::Event => self.event.value(self.budget),
            Variable::Now => Ok(self.now.into()),
            other => Err(format!("{other} has no value before a run starts")),
        }
    }

    fn budget(&self) -> &Budget {
        self.budget
    }
}
