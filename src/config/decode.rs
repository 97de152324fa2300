//! YAML nodes to typed values. serde stops at its first error, so each part that fails is reported, taken out, and
//! the rest is tried again. One pass thus finds every error, and leaves a value whose meaning can still be checked.

use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};
use serde_json::Number;

use super::diagnostic::{Position, Report};
use super::yaml::{Field, Node, Shape};
use crate::base::{mask_key, nearest, unknown};
use crate::model::StepType;

/// Fields of qhook's sources and handlers that have no counterpart.
const QHOOK_FIELDS: [&str; 3] = ["rate_limit", "allowed_ips", "skip_verify"];

/// Decodes `node`, from which the parts that fail are removed, so that it keeps the shape of the result.
pub fn decode<T: DeserializeOwned>(node: &mut Node, report: &mut Report) -> Option<T> {
    // Fields whose absence has been explained already, with the route to the mapping that lacks them.
    let mut excused: Vec<(Vec<usize>, String)> = Vec::new();
    loop {
        let mut error = match T::deserialize(&*node) {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        error.route.reverse();
        if !error.missing.is_some_and(|field| excused.contains(&(error.route.clone(), field.into()))) {
            report.error(error.at.unwrap_or(node.at), error.message);
        }
        let last = error.route.pop().filter(|_| !report.is_full())?;
        excused.retain(|(route, _)| error.route.starts_with(route));
        match &mut error.route.iter().try_fold(&mut *node, child)?.shape {
            Shape::List(items) => drop(items.remove(last)),
            Shape::Map(fields) => {
                let removed = fields.remove(last).key;
                let removed = if removed == "condition" { "when".into() } else { removed };
                excused.push((error.route, error.meant.map_or(removed, Into::into)));
            }
            Shape::Scalar { .. } => return None,
        }
    }
}

fn child<'a>(node: &'a mut Node, index: &usize) -> Option<&'a mut Node> {
    match &mut node.shape {
        Shape::List(items) => items.get_mut(*index),
        Shape::Map(fields) => fields.get_mut(*index).map(|field| &mut field.value),
        Shape::Scalar { .. } => None,
    }
}

#[derive(Debug, Default, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    at: Option<Position>,
    /// Child indexes from the node that failed up to the root.
    route: Vec<usize>,
    missing: Option<&'static str>,
    /// The field that an unknown key is probably a misspelling of.
    meant: Option<&'static str>,
}

impl Error {
    fn within(mut self, index: usize, at: Position) -> Self {
        self.at.get_or_insert(at);
        self.route.push(index);
        self
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }

    fn missing_field(field: &'static str) -> Self {
        Self { missing: Some(field), ..Self::custom(format!("{field:?} is missing; add it, or check its indentation")) }
    }

    fn unknown_field(field: &str, known: &'static [&'static str]) -> Self {
        let meant = nearest(field, known.iter().copied());
        let is_for_steps = StepType::all().any(|it| it.fields().contains(&field));
        let message = match meant {
            None if QHOOK_FIELDS.contains(&field) => format!("qhook's {field} is unsupported; remove it"),
            None if is_for_steps && known.contains(&"params") => {
                format!("unknown key {field:?}; it belongs to a step, so indent it like that step's name")
            }
            None if known.contains(&"requires_approval") => {
                format!(
                    "unknown key {field:?}; check its indentation, and put what a step sends under input or headers"
                )
            }
            _ => unknown("key", field, known),
        };
        Self { meant, ..Self::custom(message) }
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::custom(format!("{field:?} is given twice; remove one"))
    }

    fn unknown_variant(variant: &str, known: &'static [&'static str]) -> Self {
        Self::custom(unknown("value", variant, known))
    }
}

impl Node {
    fn mismatch(&self, expected: &str) -> Error {
        let (found, hint) = match (&self.shape, expected) {
            _ if self.is_null() => ("and there is nothing".into(), "; give a value, or remove the key"),
            (Shape::Scalar { text, .. }, "a list") => (format!("not {text:?}"), "; put it in [ ]"),
            (Shape::Scalar { text, .. }, "a mapping") if let Some(is_on) = boolean(text) => {
                let hint = if is_on { "; give its fields, or {} for their defaults" } else { "; give its fields" };
                (format!("not {text}"), hint)
            }
            (Shape::Scalar { text, .. }, "a mapping") => (format!("not {text:?}"), "; write key: value, with a space"),
            (Shape::Scalar { text, .. }, _) => (format!("not {text:?}"), ""),
            (Shape::List(_), "a mapping") => ("not a list".into(), "; write key: value, with no dash before it"),
            (Shape::Map(_), "a list") => ("not a mapping".into(), "; start each item with a dash and a space"),
            (Shape::List(_), _) => ("not a list".into(), "; give one value, in quotes if it starts with ["),
            (Shape::Map(_), _) => ("not a mapping".into(), "; give one value, in quotes if it starts with {"),
        };
        de::Error::custom(format!("{expected} is expected here, {found}{hint}"))
    }

    fn scalar<T>(&self, expected: &str, read: impl Fn(&str) -> Option<T>) -> Result<T, Error> {
        self.text().and_then(read).ok_or_else(|| self.mismatch(expected))
    }
}

fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" => Some(true),
        "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// A number as JSON spells it keeps every digit. YAML has more spellings, such as `0x1F` and `.5`.
fn number(text: &str) -> Option<Number> {
    text.parse().ok().or_else(|| text.parse::<serde_yaml::Number>().ok()?.to_string().parse().ok())
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.scalar("a whole number from 0 up", |text| text.parse().ok())?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.shape {
            _ if self.is_null() => visitor.visit_unit(),
            Shape::Scalar { text, plain: true } if let Some(flag) = boolean(text) => visitor.visit_bool(flag),
            Shape::Scalar { text, plain: true } if let Some(number) = number(text) => {
                number.deserialize_any(visitor).map_err(de::Error::custom)
            }
            Shape::Scalar { text, .. } => visitor.visit_str(text),
            Shape::List(_) => self.deserialize_seq(visitor),
            Shape::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.scalar("true or false", boolean)?)
    }

    whole_numbers!(deserialize_u16 visit_u16 deserialize_u32 visit_u32 deserialize_u64 visit_u64);

    /// Where text is wanted, any scalar is the text that was typed: `1.10`, `007` and `no` stay as they are.
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.text().ok_or_else(|| self.mismatch("text"))?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if !matches!(self.shape, Shape::List(_)) && !self.is_null() {
            return Err(self.mismatch("a list"));
        }
        visitor.visit_seq(Items(self.items().iter().enumerate()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if !matches!(self.shape, Shape::Map(_)) && !self.is_null() {
            return Err(self.mismatch("a mapping"));
        }
        visitor.visit_map(Fields { all: self.fields(), next: 0 })
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, words: &[&str], visitor: V) -> Result<V::Value, Error> {
        let word = self.text().ok_or_else(|| self.mismatch(&format!("one of {}", words.join(", "))))?;
        visitor.visit_enum(StrDeserializer::new(word))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 f32 f64 char str bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Node>>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.0
            .next()
            .map(|(index, item)| seed.deserialize(item).map_err(|error| error.within(index, item.at)))
            .transpose()
    }
}

struct Fields<'a> {
    all: &'a [Field],
    next: usize,
}

impl<'de> de::MapAccess<'de> for Fields<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(field) = self.all.get(self.next) else { return Ok(None) };
        let key = seed.deserialize(StrDeserializer::<Error>::new(&mask_key(&field.key)));
        key.map(Some).map_err(|error| error.within(self.next, field.at))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (index, field) = (self.next, &self.all[self.next]);
        self.next += 1;
        let at = if field.value.is_null() { field.at } else { field.value.at };
        seed.deserialize(&field.value).map_err(|error| error.within(index, at))
    }
}
