//! The shorthands of a test file: a word for a mapping, one entry for a list, and a number for a count.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::base::any_value;

/// A mapping for which one word may stand.
pub trait Shorthand: Sized {
    /// Completes "expected …".
    const EXPECTED: &str;

    fn from_word(_word: &str) -> Option<Self> {
        None
    }

    /// The schema of those words.
    fn words() -> Option<Value> {
        None
    }
}

pub struct Short<T>(pub T);

/// What happens the first time, the second, and so on. The last entry holds from then on.
pub struct Script<T>(Vec<T>);

/// What is expected of things that can happen any number of times.
pub enum Tally<T> {
    Count(u64),
    /// There is at least one, and all are like this.
    Every(T),
    /// There are exactly these, in order.
    Each(Vec<T>),
}

impl<T> Script<T> {
    pub fn entries(&self) -> &[T] {
        &self.0
    }

    /// The entry for a turn, counted from 0, and its position.
    pub fn at(&self, turn: usize) -> (usize, &T) {
        let position = turn.min(self.0.len() - 1);
        (position, &self.0[position])
    }
}

/// Reads any of the forms. Those that a type does not take are refused by that type.
struct Forms<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + Shorthand> Visitor<'de> for Forms<T> {
    type Value = Tally<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Tally<T>, E> {
        Err(unfit::<T, E>("there is nothing here"))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Tally<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Tally<T>, E> {
        let count = || word.parse().ok().map(Tally::Count);
        T::from_word(word)
            .map(Tally::Every)
            .or_else(count)
            .ok_or_else(|| unfit::<T, E>(format_args!("{word:?} does not fit here")))
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Tally<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(fields)).map(Tally::Every)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Tally<T>, A::Error> {
        let entries = Vec::<Short<T>>::deserialize(SeqAccessDeserializer::new(items))?;
        Ok(Tally::Each(entries.into_iter().map(|entry| entry.0).collect()))
    }
}

fn unfit<T: Shorthand, E: de::Error>(problem: impl fmt::Display) -> E {
    E::custom(format!("{problem}; write {}", T::EXPECTED))
}

impl<'de, T: Deserialize<'de> + Shorthand> Deserialize<'de> for Tally<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Forms(PhantomData))
    }
}

impl<'de, T: Deserialize<'de> + Shorthand> Deserialize<'de> for Script<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Tally::deserialize(deserializer)? {
            Tally::Count(number) => Err(unfit::<T, _>(format_args!("{number} does not fit here"))),
            Tally::Every(entry) => Ok(Self(vec![entry])),
            Tally::Each(entries) if entries.is_empty() => Err(unfit::<T, _>("the list is empty")),
            Tally::Each(entries) => Ok(Self(entries)),
        }
    }
}

impl<'de, T: Deserialize<'de> + Shorthand> Deserialize<'de> for Short<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Tally::deserialize(deserializer)? {
            Tally::Count(number) => Err(unfit::<T, _>(format_args!("{number} does not fit here"))),
            Tally::Every(entry) => Ok(Self(entry)),
            Tally::Each(_) => Err(unfit::<T, _>("a list does not fit here")),
        }
    }
}

/// `$others` is given the schema of one entry, and lists the forms beside that.
macro_rules! schema_of_forms {
    ($form:ident, $others:expr) => {
        impl<T: JsonSchema + Shorthand> JsonSchema for $form<T> {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                format!("{}{}", stringify!($form), T::schema_name()).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                let mut forms: Vec<Value> = [generator.subschema_for::<T>().into()].into_iter().chain(T::words()).collect();
                let others: fn(Value) -> Vec<Value> = $others;
                forms.extend(others(serde_json::json!({"anyOf": forms})));
                json_schema!({"anyOf": forms})
            }
        }
    };
}

schema_of_forms!(Short, |_| Vec::new());
schema_of_forms!(Script, |entry| vec![serde_json::json!({"type": "array", "items": entry, "minItems": 1})]);
schema_of_forms!(Tally, |entry| vec![
    serde_json::json!({"type": "array", "items": entry}),
    serde_json::json!({"type": "integer", "minimum": 0}),
]);

/// Tells a field that is written as `null` from one that is left out.
pub fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    any_value(deserializer).map(Some)
}
