//! The fields of a step that can be written in more than one way.

use std::fmt;
use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::base::{Duration, inline_schema, string_form};
use crate::lang::{Path, Root, Text};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum ResultPath {
    #[default]
    Replace,
    Drop,
    At(Path),
}

impl<'de> Deserialize<'de> for ResultPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Some(text) = Option::<String>::deserialize(deserializer)?.filter(|text| text != "null") else {
            return Ok(Self::Drop);
        };
        match text.parse::<Path>().map_err(Error::custom)? {
            path if path.is_whole_payload() => Ok(Self::Replace),
            path if path.is_assignable() => Ok(Self::At(path)),
            path => Err(Error::custom(format!("{path} is not one place in the payload; use a path like $.a.b"))),
        }
    }
}

impl Serialize for ResultPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Replace => serializer.serialize_str("$"),
            Self::Drop => serializer.serialize_none(),
            Self::At(path) => path.serialize(serializer),
        }
    }
}

inline_schema!(ResultPath, {"type": ["string", "null"], "pattern": "^(\\$|null$)"});

/// How much of a result is kept out of records.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Sensitivity {
    #[default]
    None,
    Whole,
    /// Never empty.
    Parts(Vec<Path>),
}

impl Sensitivity {
    pub fn is_any(&self) -> bool {
        *self != Self::None
    }
}

impl<'de> Deserialize<'de> for Sensitivity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let unfit = || Error::custom("sensitive is true, false, or a list of paths into the result, as in [$.token]");
        let path = |item: &Value| match item.as_str().ok_or_else(unfit)?.parse::<Path>().map_err(Error::custom)? {
            path if *path.root() == Root::Current => Ok(path),
            path => Err(Error::custom(format!("{path} is not in the result; start it with a single $"))),
        };
        match Value::deserialize(deserializer)? {
            Value::Array(items) if !items.is_empty() => {
                items.iter().map(path).collect::<Result<_, _>>().map(Self::Parts)
            }
            value => match value.as_bool().or_else(|| value.as_str()?.to_lowercase().parse().ok()).ok_or_else(unfit)? {
                true => Ok(Self::Whole),
                false => Ok(Self::None),
            },
        }
    }
}

impl Serialize for Sensitivity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Self::Parts(paths) = self { paths.serialize(serializer) } else { self.is_any().serialize(serializer) }
    }
}

inline_schema!(Sensitivity, {
    "anyOf": [
        {"type": "boolean"},
        {"type": "array", "minItems": 1, "items": {"type": "string", "pattern": "^\\s*\\$"}},
        {"type": "string", "pattern": "\\$\\{"},
    ],
});

#[derive(Clone, Debug)]
pub enum Delay {
    Fixed(Duration),
    /// Text with a placeholder, which spells a duration once it is filled.
    Computed(Text),
}

impl FromStr for Delay {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains("{{") { text.parse().map(Self::Computed) } else { text.parse().map(Self::Fixed) }
    }
}

impl fmt::Display for Delay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(duration) => duration.fmt(f),
            Self::Computed(text) => text.fmt(f),
        }
    }
}

string_form!(Delay, {
    "anyOf": [
        (<Duration as schemars::JsonSchema>::json_schema(&mut Default::default())),
        {"type": "string", "pattern": "\\{\\{"},
    ],
});
