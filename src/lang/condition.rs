//! Conditions: an expression, or several under `all` or `any`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::cel::quoted;
use super::{Expr, Scope};
use crate::base::shortened;

/// Of `all` and `any`. Each takes two of the 128 levels of JSON that a stored definition may have.
const MAX_DEPTH: usize = 32;
/// Of the values that explain why a condition is false.
const MOST_SHOWN: usize = 3;
const LONGEST_SHOWN: usize = 80;

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    One(Expr),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

impl Condition {
    pub fn holds(&self, scope: &dyn Scope) -> Result<bool, String> {
        match self {
            Self::One(expr) => expr.holds(scope),
            Self::All(parts) => Self::all_hold(parts, scope),
            Self::Any(parts) => Self::decide(parts, true, scope),
        }
    }

    pub fn all_hold(parts: &[Self], scope: &dyn Scope) -> Result<bool, String> {
        Self::decide(parts, false, scope)
    }

    fn decide(parts: &[Self], deciding: bool, scope: &dyn Scope) -> Result<bool, String> {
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

    /// The parts that all have to hold: those under `all`, and the operands of `&&`.
    pub fn conjuncts(&self) -> Vec<Self> {
        match self {
            Self::All(parts) => parts.iter().flat_map(Self::conjuncts).collect(),
            Self::One(Expr::Cel(program)) if let Some(parts) = program.conjuncts() => {
                parts.into_iter().flat_map(|part| Self::One(Expr::Cel(part.into())).conjuncts()).collect()
            }
            _ => vec![self.clone()],
        }
    }

    /// The first part of it that is false, with the values that this reads. `None` if none is.
    pub fn why_false(&self, scope: &dyn Scope) -> Option<String> {
        let part = self.conjuncts().into_iter().find(|part| part.holds(scope) == Ok(false))?;
        let (text, mut seen) = (part.to_string(), Vec::new());
        let places = part.exprs().into_iter().flat_map(|expr| match expr {
            Expr::Cel(program) => program.selections().into_iter().map(|it| Expr::Cel(it.into())).collect(),
            _ => Vec::from_iter(expr.path().cloned().map(Expr::Path)),
        });
        for place in places.filter(|place| place.to_string() != text) {
            let value =
                place.get(scope).ok().flatten().map(|found| shortened(&found.node().to_string(), LONGEST_SHOWN));
            let told = format!("{place} is {}", value.as_deref().unwrap_or("missing"));
            seen.extend((seen.len() < MOST_SHOWN && !seen.contains(&told)).then_some(told));
        }
        let reason = if seen.is_empty() { String::new() } else { format!(", since {}", seen.join(" and ")) };
        Some(format!("{} is false{reason}", quoted(&text)))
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
