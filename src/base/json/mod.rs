//! A JSON document that stays text until something looks inside it.

mod keys;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub use keys::mask_key;

/// Valid JSON, cheap to clone. Most payloads only pass through, and are never parsed into a tree.
#[derive(Clone)]
pub struct Json(Arc<Document>);

struct Document {
    text: Written,
    tree: OnceLock<Value>,
}

enum Written {
    Raw(Box<RawValue>),
    /// It may have a key that serde_json refuses in a raw value.
    Reserved(String),
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct NotJson {
    message: String,
    pub is_too_deep: bool,
}

impl Json {
    /// Reads JSON that came from outside.
    pub fn parse(bytes: &[u8], max_depth: usize) -> Result<Self, NotJson> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        let invalid = |message| NotJson { message, is_too_deep: false };
        if malformed {
            return Err(invalid("it is not UTF-8 text".into()));
        }
        let masked = check(without_half_pairs(text.into_owned())).map_err(invalid)?;
        if nests_deeper_than(masked.get(), max_depth) {
            let message = format!("it nests more than {max_depth} levels deep (limits.max_depth)");
            return Err(NotJson { message, is_too_deep: true });
        }
        Ok(Self::from_masked(masked))
    }

    /// Reads JSON that this program wrote, and whose depth it has bounded.
    pub fn from_text(text: String) -> Result<Self, String> {
        check(text).map(Self::from_masked)
    }

    pub fn of(value: &impl Serialize) -> Self {
        let text = serde_json::to_string(value).expect("our types have string keys only");
        Self::new(match keys::may_be_reserved(&text) {
            true => Written::Reserved(text),
            false => Written::Raw(RawValue::from_string(text).expect("serde_json reads what it writes")),
        })
    }

    pub fn null() -> Self {
        Self::of(&())
    }

    fn new(text: Written) -> Self {
        Self(Arc::new(Document { text, tree: OnceLock::new() }))
    }

    fn from_masked(text: Box<RawValue>) -> Self {
        if keys::may_be_masked(text.get()) { tree_of(text.get()).into() } else { Self::new(Written::Raw(text)) }
    }

    pub fn text(&self) -> &str {
        match &self.0.text {
            Written::Raw(text) => text.get(),
            Written::Reserved(text) => text,
        }
    }

    pub fn value(&self) -> &Value {
        self.0.tree.get_or_init(|| tree_of(&keys::mask(self.text())))
    }

    pub fn nests_deeper_than(&self, limit: usize) -> bool {
        nests_deeper_than(self.text(), limit)
    }
}

/// Checks the syntax, and returns the text with its keys masked.
fn check(text: String) -> Result<Box<RawValue>, String> {
    let masked = if let Cow::Owned(masked) = keys::mask(&text) { masked } else { text };
    RawValue::from_string(masked).map_err(|error| error.to_string())
}

/// Depth is bounded where JSON enters, by a setting, so serde's own fixed bound is lifted.
fn tree_of(masked: &str) -> Value {
    let mut parser = serde_json::Deserializer::from_str(masked);
    parser.disable_recursion_limit();
    let mut tree = Value::deserialize(&mut parser).unwrap_or_default();
    if keys::may_be_masked(masked) {
        keys::unmask(&mut tree);
    }
    tree
}

fn nests_deeper_than(text: &str, limit: usize) -> bool {
    if text.bytes().filter(|byte| matches!(byte, b'[' | b'{')).count() <= limit {
        return false;
    }
    let (mut depth, mut in_string, mut escaped) = (0, false, false);
    text.bytes().any(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth -= 1,
            _ => {}
        }
        depth > limit
    })
}

/// A sender that cuts text short can leave half of an emoji's surrogate pair, which is no character. It becomes U+FFFD.
fn without_half_pairs(mut text: String) -> String {
    let unit = |text: &str, at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut from = 0;
    while let Some(at) = text.get(from..).and_then(|rest| rest.find('\\')).map(|offset| from + offset) {
        from = at + 2;
        match unit(&text, at) {
            Some(0xd800..0xdc00) if matches!(unit(&text, at + 6), Some(0xdc00..0xe000)) => from = at + 12,
            Some(0xd800..0xe000) => text.replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    text
}

/// Reads a type that may hold a [`Json`]. An error names the field.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let masked = keys::mask(text);
    serde_json::from_str(&masked).map_err(|error| {
        let again = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(&masked));
        again.err().map_or_else(|| error.to_string(), |located| located.to_string())
    })
}

/// Reads any value, from a deserializer that gives its keys through [`mask_key`].
pub fn any_value<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    let mut value = Value::deserialize(deserializer)?;
    keys::unmask(&mut value);
    Ok(value)
}

/// A string as it is, and any other value as its JSON.
pub fn as_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        let json = Self::of(&value);
        json.0.tree.get_or_init(|| value);
        json
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text() || self.value() == other.value()
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0.text {
            Written::Raw(text) => text.serialize(serializer),
            Written::Reserved(_) => self.value().serialize(serializer),
        }
    }
}

/// Only through [`from_json`].
impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(Self::from_masked)
    }
}

super::inline_schema!(Json, {});
