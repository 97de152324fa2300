//! Conditions: an expression, or several under `all` or `any`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::{Expr, Scope};

/// Of `all` and `any`. Each takes two of the 128 levels of JSON that a stored definition may have.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    One(Expr),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

impl Condition {
    pub fn holds(&self, scope: &dyn Scope) -> Result<bool, String> {
        let (parts, deciding) = match self {
            Self::One(expr) => return expr.holds(scope),
            Self::All(parts) => (parts, false),
            Self::Any(parts) => (parts, true),
        };
        // A part that cannot tell matters only if no other decides, so that their order does not.
        let mut verdict = Ok(!deciding);
        for part in parts {
            match part.holds(scope) {
                Ok(holds) if holds == deciding => return scope.budget().spend(0).map(|()| holds),
                outcome => verdict = verdict.and(outcome),
            }
        }
        verdict
    }

    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::One(expr) => vec![expr],
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::exprs).collect(),
        }
    }

    fn from_value(value: &Value, depth: usize) -> Result<Self, String> {
        if let Some(text) = value.as_str().map(String::from).or(value.as_bool().map(|flag| flag.to_string())) {
            return text.parse();
        }
        if depth == MAX_DEPTH {
            return Err(format!("all and any nest at most {MAX_DEPTH} levels deep"));
        }
        let sole_field = value.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.iter().next());
        let parts =
            |parts: &[Value]| parts.iter().map(|part| Self::from_value(part, depth + 1)).collect::<Result<_, _>>();
        match sole_field {
            Some((key, Value::Array(list))) if key == "all" && !list.is_empty() => parts(list).map(Self::All),
            Some((key, Value::Array(list))) if key == "any" && !list.is_empty() => parts(list).map(Self::Any),
            _ => Err("this is not a condition; write one like input.total > 100, or list some under all or any".into()),
        }
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Expr::condition(text).map(Self::One)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join = |parts: &[Self], word| parts.iter().map(Self::to_string).collect::<Vec<_>>().join(word);
        match self {
            Self::One(expr) => expr.fmt(f),
            Self::All(parts) => write!(f, "({})", join(parts, " and ")),
            Self::Any(parts) => write!(f, "({})", join(parts, " or ")),
        }
    }
}

impl Serialize for Condition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::One(expr) => serializer.collect_str(expr),
            Self::All(parts) => serializer.collect_map([("all", parts)]),
            Self::Any(parts) => serializer.collect_map([("any", parts)]),
        }
    }
}

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_value(&Value::deserialize(deserializer)?, 0).map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for Condition {
    fn schema_name() -> Cow<'static, str> {
        "Condition".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let this = generator.subschema_for::<Self>();
        let list = |description| json!({"description": description, "type": "array", "minItems": 1, "items": this});
        json_schema!({
            "description": "CEL such as `input.total > 100`, a `$` path and its test, or a list under `all` or `any`.",
            "type": ["string", "boolean", "object"],
            "properties": {"all": list("Holds if each of these does."), "any": list("Holds if one of these does.")},
            "additionalProperties": false,
            "minProperties": 1,
            "maxProperties": 1,
        })
    }
}
