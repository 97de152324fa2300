//! The values that a workflow's input must have, and that an approver supplies.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::{is_yes, yes};
use crate::base::{Json, JsonType, Node, any_value, is_default, string_form, suggestion, words};
use crate::lang::{Budget, Regex, cost};

words! {
    #[derive(Default)]
    ParamType {
        #[default]
        String = "string",
        Number = "number",
        Integer = "integer",
        Boolean = "boolean",
        Object = "object",
        Array = "array",
    }
}

/// A field of a workflow's input, or one that an approver supplies.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Param {
    /// Its key, at the top of the input or of the fields.
    pub name: String,
    /// What it is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Its JSON type. Default: `string`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#type: ParamType,
    /// Whether it must be present and not null, unless it has a `default`. Default: true.
    #[serde(default = "yes", skip_serializing_if = "is_yes")]
    pub required: bool,
    /// What is filled in if it is missing or null.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Literal>,
    /// The values that it may have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub r#enum: Vec<Literal>,
    /// A regular expression that all of a string must match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<WholeMatch>,
    /// The least that a number may be, or the length of a string or an array.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<Number>,
    /// The most that a number may be, or the length of a string or an array.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<Number>,
}

/// Any value, where no field's attribute can say how to read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "")]
pub struct Literal(#[serde(deserialize_with = "any_value")] pub Value);

/// One that matched any part would let `ok; rm -rf` pass for `[a-z]+`.
#[derive(Clone, Debug)]
pub struct WholeMatch {
    source: String,
    regex: Regex,
}

impl FromStr for WholeMatch {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let regex = Regex::new(source).and_then(|_| Regex::new(&format!("^(?:{source})$")));
        let regex = regex.map_err(|problem| format!("this is not a regular expression: {problem}"))?;
        Ok(Self { source: source.into(), regex })
    }
}

impl fmt::Display for WholeMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

string_form!(WholeMatch, {"type": "string"});

impl Param {
    /// Whether it has to be given, since nothing is filled in for it.
    pub fn is_needed(&self) -> bool {
        self.required && self.default.is_none()
    }

    /// A value that fits, as far as one can be made up.
    pub fn sample(&self) -> Value {
        let given = self.default.as_ref().or(self.r#enum.first());
        given.map(|it| it.0.clone()).unwrap_or_else(|| match self.r#type {
            ParamType::String => "example".into(),
            ParamType::Number | ParamType::Integer => self.min.clone().or(self.max.clone()).unwrap_or(42.into()).into(),
            ParamType::Boolean => true.into(),
            ParamType::Object => serde_json::json!({}),
            ParamType::Array => serde_json::json!([]),
        })
    }

    /// Each completes a sentence about it, and none quotes the value, which may be a secret.
    pub fn faults(&self, value: Node, budget: &Budget) -> Vec<String> {
        let number = value.as_number().and_then(|it| it.parse::<f64>().ok());
        let fits = match self.r#type {
            ParamType::String => value.is(JsonType::String),
            ParamType::Number => value.is(JsonType::Number),
            ParamType::Integer => number.is_some_and(|it| it.fract() == 0.0),
            ParamType::Boolean => value.is(JsonType::Boolean),
            ParamType::Object => value.is(JsonType::Object),
            ParamType::Array => value.is(JsonType::Array),
        };
        if !fits {
            return vec![format!("must be of type {}", self.r#type)];
        }
        let has_rules = !self.r#enum.is_empty() || self.pattern.is_some() || self.min.is_some() || self.max.is_some();
        if !has_rules || !budget.allows(value.size() * cost::SCAN) {
            return Vec::new();
        }
        let (text, mut faults) = (value.as_str(), Vec::new());
        let is_same = |Literal(allowed): &Literal| match allowed {
            Value::String(allowed) => text.as_deref() == Some(allowed),
            Value::Number(allowed) => allowed.as_f64() == number,
            other => other.as_bool().is_some_and(|allowed| value.as_bool() == Some(allowed)),
        };
        if !self.r#enum.is_empty() && !self.r#enum.iter().any(is_same) {
            let allowed = Vec::from_iter(self.r#enum.iter().map(|it| it.0.to_string()));
            faults.push(format!("must be one of {}", allowed.join(", ")));
        }
        if let Some((pattern, text)) = self.pattern.as_ref().zip(text.as_ref())
            && pattern.regex.is_match(text, budget) != Ok(true)
        {
            faults.push(format!("must match {pattern}"));
        }
        let (size, verb, unit) = match (number, &text) {
            (Some(number), _) => (number, "be", ""),
            (_, Some(text)) => (text.chars().count() as f64, "have", " characters"),
            _ => (value.count().unwrap_or(0) as f64, "have", " items"),
        };
        let too_small = self.min.as_ref().filter(|min| Some(size) < min.as_f64()).map(|min| ("least", min));
        let too_large = self.max.as_ref().filter(|max| Some(size) > max.as_f64()).map(|max| ("most", max));
        faults.extend(too_small.or(too_large).map(|(word, bound)| format!("must {verb} at {word} {bound}{unit}")));
        faults
    }
}

/// Some parameters, and what each of them is called in a message.
#[derive(Clone, Copy)]
pub struct Params<'a> {
    pub all: &'a [Param],
    pub noun: &'static str,
}

impl Params<'_> {
    /// Names all that is wrong.
    pub fn check(self, values: &Json, budget: &Budget) -> Result<(), String> {
        let (noun, mut problems) = (self.noun, Vec::new());
        for param @ Param { name, .. } in self.all {
            match values.node().get(name).filter(|value| !value.is_null()) {
                Some(value) => {
                    problems.extend(param.faults(value, budget).iter().map(|it| format!("the {noun} {name:?} {it}")));
                }
                None if param.default.is_some() && values.node().is(JsonType::Object) => {}
                None => problems.extend(param.required.then(|| format!("the required {noun} {name:?} is missing"))),
            }
        }
        if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) }
    }

    pub fn with_defaults(self, mut values: Json) -> Json {
        for (name, default) in self.all.iter().filter_map(|param| Some((&param.name, param.default.as_ref()?))) {
            if values.node().is(JsonType::Object) && values.node().get(name).is_none_or(Node::is_null) {
                values.put(&[name], default.0.clone().into());
            }
        }
        values
    }

    pub fn named(&self, name: &str) -> Result<&Param, String> {
        self.all.iter().find(|param| param.name == name).ok_or_else(|| {
            let names = Vec::from_iter(self.all.iter().map(|param| &*param.name));
            let hint = match suggestion(name, names.iter().copied()) {
                hint if hint.is_empty() && !names.is_empty() => format!("; there are {}", names.join(", ")),
                hint => hint,
            };
            format!("there is no {} {name:?}{hint}", self.noun)
        })
    }

    /// An input with such values, unless it does not fit, since its run could only fail.
    pub fn input<'t>(
        self,
        values: Json,
        typed: impl IntoIterator<Item = (&'t str, &'t str)>,
        max_depth: usize,
    ) -> Result<Json, String> {
        let input = self.with_typed(values, typed, max_depth)?;
        self.check(&input, &Budget::unlimited()).map(|()| input)
    }

    /// Adds values as a person types them. One that is not of its type stays text, for [`Self::check`] to name.
    pub fn with_typed<'t>(
        self,
        mut values: Json,
        typed: impl IntoIterator<Item = (&'t str, &'t str)>,
        max_depth: usize,
    ) -> Result<Json, String> {
        for (name, text) in typed {
            let is_text = self.named(name)?.r#type == ParamType::String;
            if !values.node().is(JsonType::Object) {
                return Err(format!("a {} can be added only to an object", self.noun));
            }
            let parsed = (!is_text).then(|| Json::parse(text.as_bytes(), max_depth).ok()).flatten();
            values.put(&[name], parsed.unwrap_or_else(|| Json::of(&text)));
        }
        Ok(values)
    }
}
