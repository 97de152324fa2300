//! JSON fitted to a message before the library reads it, which would round numbers without a word. Its option to skip
//! unknown fields would also let a misspelt enum name pass, and send the enum's default instead.

use prost_reflect::{Kind, MessageDescriptor};
use serde_json::{Map, Value};

use super::numbers;
use crate::lang::Member;

/// A part of the JSON that the message cannot take.
pub struct Misfit {
    pub path: Vec<Member>,
    pub fault: Fault,
}

pub enum Fault {
    /// This message has no field for the path's last key.
    UnknownField(MessageDescriptor),
    Number(String),
}

impl Misfit {
    /// Such as `lines[0].price`.
    pub fn place(&self) -> String {
        let segments = self.path.iter().enumerate().map(|(position, segment)| match segment {
            Member::Key(key) if position == 0 => key.clone(),
            Member::Key(key) => format!(".{key}"),
            Member::Index(index) => format!("[{index}]"),
        });
        segments.collect()
    }
}

/// Returns `json` without its misfits, each of which is told to `found`.
pub fn fit(json: &Value, message: MessageDescriptor, found: &mut dyn FnMut(Misfit)) -> Value {
    Fitter { path: Vec::new(), found }.value(json, &Kind::Message(message))
}

/// The name of one of Google's types whose JSON is not an object of its fields.
fn special_form(message: &MessageDescriptor) -> Option<&str> {
    let is_special = |name: &&str| {
        name.ends_with("Value") || matches!(*name, "Any" | "Struct" | "Timestamp" | "Duration" | "FieldMask")
    };
    message.full_name().strip_prefix("google.protobuf.").filter(is_special).filter(|name| *name != "EnumValue")
}

struct Fitter<'a> {
    path: Vec<Member>,
    found: &'a mut dyn FnMut(Misfit),
}

impl Fitter<'_> {
    /// Lists are entered whether or not the field is repeated. The library refuses a wrong shape.
    fn value(&mut self, json: &Value, kind: &Kind) -> Value {
        match (json, kind) {
            (Value::Array(items), _) => {
                let items = items.iter().enumerate();
                items.map(|(index, item)| self.within(Member::Index(index as i64), |it| it.value(item, kind))).collect()
            }
            (_, Kind::Message(message)) => self.message(json, message),
            (Value::Number(number), _) => self.number(number.as_str(), kind),
            (Value::String(text), Kind::Double | Kind::Float) if numbers::is_number(text) => self.number(text, kind),
            _ => json.clone(),
        }
    }

    fn message(&mut self, json: &Value, message: &MessageDescriptor) -> Value {
        let itself = Kind::Message(message.clone());
        match (special_form(message), json) {
            (Some("Struct" | "Value" | "ListValue"), _) => self.untyped(json),
            (Some("Any"), Value::Object(fields)) => self.any(fields, message),
            (Some(_), _) if let Some(wrapped) = message.get_field_by_name("value") => self.value(json, &wrapped.kind()),
            (None, Value::Object(entries)) if message.is_map_entry() => {
                let kind = message.map_entry_value_field().kind();
                self.object(entries, |it, _, value| Some(it.value(value, &kind)))
            }
            (None, Value::Object(fields)) => self.object(fields, |it, key, value| it.field(key, value, message)),
            (_, Value::Number(number)) => self.number(number.as_str(), &itself),
            _ => json.clone(),
        }
    }

    fn field(&mut self, key: &str, json: &Value, message: &MessageDescriptor) -> Option<Value> {
        let field = message.get_field_by_json_name(key).or_else(|| message.get_field_by_name(key));
        let kind = field.map(|field| field.kind()).or_else(|| Some(message.get_extension_by_json_name(key)?.kind()));
        if kind.is_none() {
            self.report(Fault::UnknownField(message.clone()));
        }
        Some(self.value(json, &kind?))
    }

    fn any(&mut self, fields: &Map<String, Value>, any: &MessageDescriptor) -> Value {
        let name = fields.get("@type").and_then(Value::as_str).and_then(|url| url.rsplit('/').next());
        let Some(packed) = name.and_then(|name| any.parent_pool().get_message_by_name(name)) else {
            return fields.clone().into();
        };
        let is_under_value = special_form(&packed).is_some() || packed.full_name() == "google.protobuf.Empty";
        self.object(fields, |it, key, value| match key {
            "@type" => Some(value.clone()),
            "value" if is_under_value => Some(it.message(value, &packed)),
            _ if is_under_value => Some(value.clone()),
            _ => it.field(key, value, &packed),
        })
    }

    /// Any JSON, in which each number is a `double`.
    fn untyped(&mut self, json: &Value) -> Value {
        match json {
            Value::Array(items) => {
                let items = items.iter().enumerate();
                items.map(|(index, item)| self.within(Member::Index(index as i64), |it| it.untyped(item))).collect()
            }
            Value::Object(fields) => self.object(fields, |it, _, value| Some(it.untyped(value))),
            Value::Number(number) => self.number(number.as_str(), &Kind::Double),
            _ => json.clone(),
        }
    }

    /// No number is left as it was written, since serde_json hands one such as `1.50` to the library as an object.
    fn number(&mut self, number: &str, kind: &Kind) -> Value {
        let fitted = match kind {
            Kind::Double => numbers::double(number),
            Kind::Float => numbers::float(number),
            Kind::Bool | Kind::String | Kind::Bytes | Kind::Message(_) => Err("it cannot be a number".into()),
            _ => numbers::integer(number),
        };
        fitted.map_err(|problem| self.report(Fault::Number(problem))).unwrap_or_default()
    }

    fn object(&mut self, fields: &Map<String, Value>, fit: impl Fn(&mut Self, &str, &Value) -> Option<Value>) -> Value {
        let fitted = fields.iter().filter_map(|(key, value)| {
            Some((key.clone(), self.within(Member::Key(key.clone()), |it| fit(it, key, value))?))
        });
        Value::Object(fitted.collect())
    }

    fn within<T>(&mut self, segment: Member, fit: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(segment);
        let fitted = fit(self);
        self.path.pop();
        fitted
    }

    fn report(&mut self, fault: Fault) {
        (self.found)(Misfit { path: self.path.clone(), fault });
    }
}
