//! Maps, which iterate in the sorted order of their keys.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::rc::Rc;

use super::value::{Value, pay_for_search};
use crate::base::Node;
use crate::lang::{Budget, cost};

pub type Entry<'a> = (Value<'a>, Value<'a>);

#[derive(Clone)]
pub enum Map<'a> {
    Read(Node<'a>),
    /// Sorted by key.
    Made(Rc<Vec<Entry<'a>>>),
}

/// What a value is as a key. Numbers of equal value are one key, whatever their types.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Bool(bool),
    Number(i128),
    Text(&'a str),
}

fn key_of<'a>(value: &'a Value) -> Option<Key<'a>> {
    match value {
        Value::Bool(flag) => Some(Key::Bool(*flag)),
        Value::String(text) => Some(Key::Text(text)),
        Value::Double(number) => (number.fract() == 0.0).then_some(Key::Number(*number as i128)),
        other => other.as_integer().map(Key::Number),
    }
}

fn by_key((left, _): &Entry, (right, _): &Entry) -> Ordering {
    key_of(left).cmp(&key_of(right))
}

/// What it costs to compare a value with others, in a sort or a search among `count`.
pub fn cost_of_placing(value: &Value, count: usize) -> usize {
    let length = match value {
        Value::String(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        _ => 8 * value.cost_of_settling(),
    };
    (cost::VISIT / 2 + length / 8) * (1 + count.max(1).ilog2() as usize)
}

fn sorted<'a>(
    entries: impl Iterator<Item = Result<Entry<'a>, String>>,
    budget: &Budget,
) -> Result<Vec<Entry<'a>>, String> {
    let entries = entries.map(|entry| entry.and_then(|entry| budget.hold(size_of::<Entry>()).map(|()| entry)));
    let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
    budget.spend(entries.iter().map(|(key, _)| cost_of_placing(key, entries.len())).sum())?;
    entries.sort_by(by_key);
    entries.shrink_to_fit();
    Ok(entries)
}

impl<'a> Map<'a> {
    pub fn of(entries: impl Iterator<Item = Result<Entry<'a>, String>>, budget: &Budget) -> Result<Self, String> {
        let checked = entries.map(|entry| match entry? {
            (key @ (Value::Bool(_) | Value::Int(_) | Value::Uint(_) | Value::String(_)), value) => Ok((key, value)),
            (key, _) => Err(format!("a map's key cannot be {}", key.kind())),
        });
        let entries = sorted(checked, budget)?;
        if entries.windows(2).any(|pair| by_key(&pair[0], &pair[1]).is_eq()) {
            return Err("a map has the same key twice".into());
        }
        budget.hold(size_of::<Value>()).map(|()| Self::Made(entries.into()))
    }

    pub fn len(&self, budget: &Budget) -> Result<usize, String> {
        match self {
            Self::Read(node) => pay_for_search(*node, budget).map(|()| node.count().unwrap_or(0)),
            Self::Made(entries) => Ok(entries.len()),
        }
    }

    pub fn get(&self, key: &Value, budget: &Budget) -> Result<Option<Value<'a>>, String> {
        match (self, key) {
            (_, Value::Written(_)) => self.get(&key.clone().for_computing(budget)?, budget),
            (Self::Read(node), Value::String(name)) => {
                pay_for_search(*node, budget)?;
                budget.spend(name.len())?;
                node.get(name).map(|field| Value::read(field, budget)).transpose()
            }
            (Self::Read(_), _) => Err(format!("the keys of JSON are strings, and this one is {}", key.kind())),
            (
                Self::Made(entries),
                Value::Bool(_) | Value::String(_) | Value::Int(_) | Value::Uint(_) | Value::Double(_),
            ) => {
                budget.spend(cost_of_placing(key, entries.len()))?;
                let found = entries.binary_search_by(|(known, _)| key_of(known).cmp(&key_of(key)));
                Ok(found.ok().map(|at| entries[at].1.clone()))
            }
            (Self::Made(_), _) => Err(format!("a map's key cannot be {}", key.kind())),
        }
    }

    pub fn entries(&self, budget: &Budget) -> Result<Rc<Vec<Entry<'a>>>, String> {
        match self {
            Self::Read(node) => {
                let entry = |(key, value)| Ok((Value::of_text(key, budget)?, Value::read(value, budget)?));
                sorted(node.fields().map(entry), budget).map(Rc::new)
            }
            Self::Made(entries) => budget.spend(entries.len() * cost::VISIT).map(|()| entries.clone()),
        }
    }

    /// In no set order, and at no cost for those that are not taken.
    pub fn names(&self) -> Box<dyn Iterator<Item = Cow<'_, str>> + '_> {
        match self {
            Self::Read(node) => Box::new(node.fields().map(|(key, _)| key)),
            Self::Made(entries) => {
                Box::new(entries.iter().map(|(key, _)| super::json::scalar_text(key).unwrap_or_default()))
            }
        }
    }
}
