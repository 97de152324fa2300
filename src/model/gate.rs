//! The gate before a step, and the people whom it can exclude.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Param, Params, Principal, is_usual, one_or_many, one_or_many_schema, usual};
use crate::base::Duration;
use crate::lang::{Condition, Expr, Text};

/// A gate, with more to say than `requires_approval`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Approval")]
pub struct GateForm {
    /// A condition. If it is false, the step runs without asking.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#if: Option<Condition>,
    /// Text with placeholders, which the approver is shown and hooks are sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Text>,
    /// How many different subjects must approve. One rejection decides. Default: 1.
    #[serde(default = "usual::<1>", skip_serializing_if = "is_usual::<1>")]
    #[schemars(range(min = 1, max = 100))]
    pub count: u32,
    /// Who may not approve: each a subject, an address or an account such as `github:{{ input.sender.login }}`.
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "one_or_many_schema")]
    pub exclude: Vec<Text>,
    /// Values that the first approver supplies, for `approvals.NAME.fields`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Param>,
}

impl Default for GateForm {
    fn default() -> Self {
        Self { r#if: None, message: None, count: 1, exclude: Vec::new(), fields: Vec::new() }
    }
}

#[derive(Debug)]
pub struct Gate {
    pub terms: GateForm,
    pub timeout: Option<Duration>,
}

impl Gate {
    pub const MOST_APPROVERS: u32 = 100;

    pub fn fields(&self) -> Params<'_> {
        Params { all: &self.terms.fields, noun: "field" }
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let GateForm { r#if, message, exclude, .. } = &self.terms;
        r#if.iter().flat_map(Condition::exprs).chain(message.iter().chain(exclude).flat_map(Text::exprs))
    }
}

/// One way to name a person. Addresses and accounts are the same in any case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Person {
    Subject(String),
    Address(String),
    Account { kind: String, id: String },
}

impl Person {
    /// `None` if a part of it is empty.
    pub fn read(text: &str) -> Option<Self> {
        let (text, lower) = (text.trim(), |part: &str| part.trim().to_lowercase());
        match text.split_once(':') {
            Some((kind, id)) if lower(kind).is_empty() || lower(id).is_empty() => None,
            Some((kind, id)) => Some(Self::account(kind, id)),
            None if text.contains('@') => Some(Self::Address(lower(text))),
            None => (!text.is_empty()).then(|| Self::Subject(text.into())),
        }
    }

    pub fn account(kind: &str, id: &str) -> Self {
        Self::Account { kind: kind.trim().to_lowercase(), id: id.trim().to_lowercase() }
    }

    /// `principal` is that of the subject, which `owner` does not have.
    pub fn is(&self, subject: &str, principal: Option<&Principal>) -> bool {
        match self {
            Self::Subject(named) => named == subject,
            Self::Address(address) => principal.is_some_and(|it| it.emails.contains(address)),
            Self::Account { .. } => principal.is_some_and(|it| it.known_accounts().any(|own| own == *self)),
        }
    }
}

impl fmt::Display for Person {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Subject(text) | Self::Address(text) => f.write_str(text),
            Self::Account { kind, id } => write!(f, "{kind}:{id}"),
        }
    }
}
