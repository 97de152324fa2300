//! Values as JSON and as text.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;

use super::map::Map;
use super::value::{Str, Value};
use crate::base::{JsonType, Node};
use crate::lang::{Budget, Template, cost};

/// Of what an expression builds or decodes.
pub const MAX_DEPTH: usize = 100;

/// Without a point if it is whole.
pub fn double_text(number: f64) -> String {
    match number.abs() {
        f64::INFINITY => if number > 0.0 { "Infinity" } else { "-Infinity" }.into(),
        size if size == 0.0 || (1e-7..1e21).contains(&size) => number.to_string(),
        _ => format!("{number:e}"),
    }
}

pub fn seconds_text(duration: SignedDuration) -> String {
    let (sign, length) = (if duration.is_negative() { "-" } else { "" }, duration.unsigned_abs());
    let text = format!("{sign}{}.{:09}", length.as_secs(), length.subsec_nanos());
    text.trim_end_matches('0').trim_end_matches('.').into()
}

/// What a scalar is in JSON, without any quotes.
pub fn scalar_text<'a>(value: &Value<'a>) -> Option<Cow<'a, str>> {
    Some(match value {
        Value::Null => "null".into(),
        Value::Bool(flag) => flag.to_string().into(),
        Value::Int(number) => number.to_string().into(),
        Value::Uint(number) => number.to_string().into(),
        Value::Double(number) => double_text(*number).into(),
        Value::String(Str::Borrowed(text)) | Value::Written(Str::Borrowed(text)) | Value::Type(text) => (*text).into(),
        Value::String(text) | Value::Written(text) => text.to_string().into(),
        Value::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
        Value::Timestamp(time) => format!("{time}Z").into(),
        Value::Duration(duration) => seconds_text(*duration).into(),
        Value::List(_) | Value::Map(_) | Value::Optional(_) => return None,
    })
}

pub fn text<'a>(value: &Value<'a>, budget: &Budget) -> Result<Cow<'a, str>, String> {
    check_is_finite(value)?;
    let text = scalar_text(value).map_or_else(|| write(value, budget).map(Cow::from), Ok)?;
    budget.spend(text.len() * cost::SCAN).map(|()| text)
}

fn check_is_finite(value: &Value) -> Result<(), String> {
    match value {
        Value::Double(number) if !number.is_finite() => Err(format!("JSON has no {}", double_text(*number))),
        _ => Ok(()),
    }
}

pub fn write(value: &Value, budget: &Budget) -> Result<String, String> {
    let mut writer = Writer { out: String::new(), depth: 0, budget };
    writer.value(value).map(|()| writer.out)
}

struct Writer<'a> {
    out: String,
    depth: usize,
    budget: &'a Budget,
}

impl Writer<'_> {
    fn make_room(&self, bytes: usize) -> Result<(), String> {
        self.budget.hold(bytes)?;
        self.budget.grow(self.out.len() + bytes, 0, "it")
    }

    fn push(&mut self, text: &str) -> Result<(), String> {
        self.make_room(text.len()).map(|()| self.out.push_str(text))
    }

    fn string(&mut self, text: &str) -> Result<(), String> {
        self.make_room(text.len())?;
        let escaped = Template::escape(text);
        self.make_room(escaped.len() - text.len() + 2)?;
        self.out.extend(["\"", &escaped, "\""]);
        Ok(())
    }

    fn inner(&mut self, value: &Value) -> Result<(), String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("it nests more than {MAX_DEPTH} levels deep"));
        }
        self.value(value).map(|()| self.depth -= 1)
    }

    fn value(&mut self, value: &Value) -> Result<(), String> {
        self.budget.spend(cost::VISIT)?;
        check_is_finite(value)?;
        match value {
            _ if let Some(node) = value.as_node() => self.make_room(node.size()).map(|()| node.write(&mut self.out)),
            Value::Optional(inner) => self.value(inner.as_deref().unwrap_or(&Value::Null)),
            // With its point, so that it is still a double when it is read.
            Value::Double(number) => self.push(&format!("{number:?}")),
            Value::String(text) => self.string(text),
            Value::Bytes(_) | Value::Timestamp(_) | Value::Type(_) => {
                self.string(&scalar_text(value).unwrap_or_default())
            }
            Value::List(list) => {
                self.push("[")?;
                for (position, item) in list.items(self.budget).enumerate() {
                    self.push(if position == 0 { "" } else { "," })?;
                    self.inner(&item?)?;
                }
                self.push("]")
            }
            Value::Map(map) => self.object(map),
            _ => self.push(&scalar_text(value).unwrap_or_default()),
        }
    }

    fn object(&mut self, map: &Map) -> Result<(), String> {
        self.push("{")?;
        for (position, (key, value)) in map.entries(self.budget)?.iter().enumerate() {
            let name = scalar_text(key).unwrap_or_default();
            if !matches!(key, Value::String(_)) && map.get(&Value::from(&*name), self.budget)?.is_some() {
                return Err("two keys of a map are the same in JSON".into());
            }
            self.push(if position == 0 { "" } else { "," })?;
            self.string(&name)?;
            self.push(":")?;
            self.inner(value)?;
        }
        self.push("}")
    }
}

/// For a document that does not last as long as the evaluation.
pub fn copy<'a>(node: Node, budget: &Budget) -> Result<Value<'a>, String> {
    match node.r#type() {
        JsonType::Array => Value::list(node.items().map(|item| copy(item, budget)), budget),
        JsonType::Object => {
            let entries = node.fields().map(|(key, value)| Ok((Value::string(&key, budget)?, copy(value, budget)?)));
            Map::of(entries, budget).map(Value::Map)
        }
        _ => match Value::read(node, budget)? {
            Value::Bool(flag) => Ok(Value::Bool(flag)),
            Value::Int(number) => Ok(Value::Int(number)),
            Value::Written(digits) => budget.hold(digits.len()).map(|()| Value::Written(Str::Shared((*digits).into()))),
            Value::String(text) => Value::string(&text, budget),
            _ => Ok(Value::Null),
        },
    }
}
