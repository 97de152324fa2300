//! Which events wake a run at an `await` step, or cancel it.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Name, Workflow, WorkflowName, one_or_many};
use crate::base::{Json, inline_schema, is_default};
use crate::lang::{Budget, Condition, EventScope, Expr, Extended, Match, Scope, Value, Variable, index_key};

/// Exact types, and prefixes that end in `*`. None means all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EventTypes(#[serde(deserialize_with = "one_or_many")] BTreeSet<String>);

inline_schema!(EventTypes, {"type": ["string", "array", "null"], "items": {"type": "string"}});

impl EventTypes {
    pub fn is_all(&self) -> bool {
        self.0.is_empty() || self.0.contains("*")
    }

    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str).chain(self.0.is_empty().then_some("*"))
    }

    pub fn take(&self, r#type: &str) -> bool {
        self.patterns().any(|pattern| Self::covers(pattern, r#type))
    }

    /// Why it does not take the type, unless it does.
    pub fn why_not(&self, r#type: &str) -> Option<String> {
        (!self.take(r#type)).then(|| format!("it takes {self}, and this is {type}"))
    }

    /// Whether the pattern takes the type, or all types of another pattern.
    pub fn covers(pattern: &str, r#type: &str) -> bool {
        pattern.strip_suffix('*').map_or(pattern == r#type, |it| r#type.starts_with(it))
    }

    /// A type that it takes.
    pub fn sample(&self) -> String {
        self.0.first().map_or("test".into(), |pattern| pattern.replace('*', "test"))
    }

    /// Its patterns that take a type which `other` does not.
    pub fn beyond(&self, other: &Self) -> impl Iterator<Item = &str> {
        self.patterns().filter(|pattern| !other.take(pattern))
    }

    /// Whether some type is taken by both.
    pub fn overlap(&self, other: &Self) -> bool {
        let takes_one_of = |one: &Self, other: &Self| other.0.iter().any(|pattern| one.take(pattern));
        self.is_all() || takes_one_of(self, other) || takes_one_of(other, self) || other.is_all()
    }
}

impl FromIterator<String> for EventTypes {
    fn from_iter<T: IntoIterator<Item = String>>(patterns: T) -> Self {
        Self(patterns.into_iter().collect())
    }
}

impl fmt::Display for EventTypes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(String::as_str)).join(", "))
    }
}

/// Events that are meant for a run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventRule {
    /// The source that they come from.
    pub source: Name,
    /// Their types: an exact type, `prefix.*`, `prefix/*` or `*`. Default: all.
    #[serde(default, skip_serializing_if = "EventTypes::is_all")]
    pub events: EventTypes,
    /// A condition on the event's payload, `incoming`, such as `incoming.id == input.id`. Default: any event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#match: Option<Condition>,
    #[serde(skip)]
    parts: OnceLock<Match>,
}

/// Where in a workflow a rule stands. It is part of the store's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listener {
    Step(String),
    CancelOn(usize),
}

/// The event's side of a rule, which stays the same from one definition to the next unless that is edited. It is part
/// of the store's format.
#[derive(Debug, Serialize, Deserialize)]
pub struct Subscription {
    pub workflow: WorkflowName,
    pub listener: Listener,
    pub source: Name,
    events: EventTypes,
    guards: Vec<Condition>,
    keys: Vec<Expr>,
    /// Whether its events are kept out of the log.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_sensitive: bool,
}

/// Gives `evaluate` the scope with an event's payload as `incoming`.
fn with_incoming<T>(scope: &dyn Scope, payload: &Json, evaluate: impl FnOnce(&dyn Scope) -> T) -> T {
    evaluate(&Extended { scope, variable: Variable::Incoming, value: &|budget| Value::open(payload, budget) })
}

impl EventRule {
    pub(super) fn new(source: Name, events: EventTypes, r#match: Option<Condition>) -> Self {
        Self { source, events, r#match, parts: OnceLock::new() }
    }

    pub fn parts(&self) -> &Match {
        self.parts.get_or_init(|| self.r#match.as_ref().map(Match::of).unwrap_or_default())
    }

    pub fn subscription(&self, (name, workflow): (&WorkflowName, &Workflow), listener: Listener) -> Subscription {
        let is_sensitive =
            matches!(&listener, Listener::Step(step) if workflow.step(step).is_some_and(|it| it.sensitive.is_any()));
        let (Self { source, events, .. }, Match { guards, event_keys, .. }) = (self.clone(), self.parts().clone());
        Subscription { workflow: name.clone(), listener, source, events, guards, keys: event_keys, is_sensitive }
    }

    /// The key of the events that may be for the run.
    pub fn key_of(&self, run: &dyn Scope) -> Result<i64, String> {
        index_key(&self.parts().run_keys, run)
    }

    /// For an event that has the run's key.
    pub fn is_for(&self, run: &dyn Scope, payload: &Json) -> Result<bool, String> {
        with_incoming(run, payload, |scope| Condition::all_hold(&self.parts().checks, scope))
    }
}

/// As in "waiting for …".
impl fmt::Display for EventRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.events.is_all() {
            true => write!(f, "any event from {}", self.source),
            false => write!(f, "{} from {}", self.events, self.source),
        }
    }
}

impl Subscription {
    pub fn id(&self) -> i64 {
        Sha256::digest(&*Json::of(self).text())[..8].iter().fold(0, |number, byte| number << 8 | i64::from(*byte))
    }

    pub fn takes_type(&self, r#type: &str) -> bool {
        self.events.take(r#type)
    }

    /// The key of an event of its source and of a type that it takes. `None` if that is for no run.
    pub fn key_of(&self, payload: &Json, budget: &Budget) -> Result<Option<i64>, String> {
        with_incoming(&EventScope::of(payload, budget), payload, |scope| {
            Condition::all_hold(&self.guards, scope)?.then(|| index_key(&self.keys, scope)).transpose()
        })
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step(name) => write!(f, "the match of the step {name}"),
            Self::CancelOn(_) => f.write_str("the match of cancel_on"),
        }
    }
}
