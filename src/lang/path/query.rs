//! JSONPath's segments, selectors and filters, and what they select (RFC 9535).

use std::borrow::Cow;
use std::cmp::Ordering;

use serde_json::Value;

use super::pattern::Pattern;
use crate::base::number;

#[derive(Clone, Debug)]
pub struct Segment {
    /// Whether it is written with `..`, and so applies to all that lies below a node too.
    pub descends: bool,
    pub selectors: Vec<Selector>,
}

#[derive(Clone, Debug)]
pub enum Selector {
    Member(Member),
    Wildcard,
    Slice { start: Option<i64>, end: Option<i64>, step: i64 },
    Filter(Filter),
}

/// What selects at most one node.
#[derive(Clone, Debug, PartialEq)]
pub enum Member {
    Key(String),
    Index(i64),
}

#[derive(Clone, Debug)]
pub enum Filter {
    Any(Vec<Filter>),
    All(Vec<Filter>),
    Not(Box<Filter>),
    Exists(Query),
    Compare(Operand, Comparison, Operand),
    Matches { text: Operand, regex: Operand, pattern: Pattern },
}

#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// A path inside a filter.
#[derive(Clone, Debug)]
pub struct Query {
    /// Whether it starts at `$` rather than at `@`.
    pub is_absolute: bool,
    pub segments: Vec<Segment>,
}

/// What has one value, or none.
#[derive(Clone, Debug)]
pub enum Operand {
    Literal(Value),
    /// The value of the only node that the query selects.
    Value(Query),
    Length(Box<Operand>),
    Count(Query),
}

impl Member {
    pub fn of<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Key(key) => value.get(key),
            Self::Index(index) => value.get(position(*index, value.as_array()?.len())?),
        }
    }
}

pub fn position(index: i64, length: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + length as i64 } else { index }).ok()
}

impl Segment {
    pub fn member(&self) -> Option<&Member> {
        if let ([Selector::Member(member)], false) = (&self.selectors[..], self.descends) { Some(member) } else { None }
    }

    fn select<'a>(&self, node: &'a Value, root: &'a Value, found: &mut Vec<&'a Value>) {
        for selector in &self.selectors {
            match selector {
                Selector::Member(member) => found.extend(member.of(node)),
                Selector::Wildcard => found.extend(children(node)),
                Selector::Slice { start, end, step } => {
                    found.extend(slice(node.as_array().map_or(&[], Vec::as_slice), *start, *end, *step));
                }
                Selector::Filter(filter) => found.extend(children(node).filter(|child| filter.holds(child, root))),
            }
        }
        if self.descends {
            children(node).for_each(|child| self.select(child, root, found));
        }
    }
}

/// The nodes that the segments select from `start`. `root` is what `$` means in a filter.
pub fn select<'a>(segments: &[Segment], start: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    segments.iter().fold(vec![start], |nodes, segment| {
        let mut found = Vec::new();
        nodes.into_iter().for_each(|node| segment.select(node, root, &mut found));
        found
    })
}

fn children(node: &Value) -> impl Iterator<Item = &Value> {
    node.as_array().into_iter().flatten().chain(node.as_object().into_iter().flat_map(|fields| fields.values()))
}

fn slice(items: &[Value], start: Option<i64>, end: Option<i64>, step: i64) -> Vec<&Value> {
    let length = items.len() as i64;
    // Going down, each bound names the last item on its side of the cut rather than the first.
    let cut = |bound: i64| {
        let from_start = if bound < 0 { bound + length } else { bound };
        from_start.saturating_add((step < 0).into()).clamp(0, length) as usize
    };
    let (lower, upper) = if step < 0 { (end, start) } else { (start, end) };
    let range = items.get(lower.map_or(0, cut)..upper.map_or(items.len(), cut)).unwrap_or_default().iter();
    let stride = usize::try_from(step.unsigned_abs()).unwrap_or(usize::MAX);
    match step.signum() {
        0 => Vec::new(),
        1 => range.step_by(stride).collect(),
        _ => range.rev().step_by(stride).collect(),
    }
}

impl Query {
    pub fn is_singular(&self) -> bool {
        self.segments.iter().all(|segment| segment.member().is_some())
    }

    fn select<'a>(&self, current: &'a Value, root: &'a Value) -> Vec<&'a Value> {
        select(&self.segments, if self.is_absolute { root } else { current }, root)
    }
}

impl Filter {
    fn holds(&self, current: &Value, root: &Value) -> bool {
        match self {
            Self::Any(parts) => parts.iter().any(|part| part.holds(current, root)),
            Self::All(parts) => parts.iter().all(|part| part.holds(current, root)),
            Self::Not(inner) => !inner.holds(current, root),
            Self::Exists(query) => !query.select(current, root).is_empty(),
            Self::Compare(left, comparison, right) => {
                comparison.holds(left.value(current, root).as_deref(), right.value(current, root).as_deref())
            }
            Self::Matches { text, regex, pattern } => {
                match (text.value(current, root).as_deref(), regex.value(current, root).as_deref()) {
                    (Some(Value::String(text)), Some(Value::String(regex))) => pattern.matches(regex, text),
                    _ => false,
                }
            }
        }
    }
}

impl Operand {
    fn value<'a>(&'a self, current: &'a Value, root: &'a Value) -> Option<Cow<'a, Value>> {
        let count = match self {
            Self::Literal(value) => return Some(Cow::Borrowed(value)),
            Self::Value(query) => {
                return if let [only] = query.select(current, root)[..] { Some(Cow::Borrowed(only)) } else { None };
            }
            Self::Count(query) => query.select(current, root).len(),
            Self::Length(inner) => match &*inner.value(current, root)? {
                Value::String(text) => text.chars().count(),
                Value::Array(items) => items.len(),
                Value::Object(fields) => fields.len(),
                _ => return None,
            },
        };
        Some(Cow::Owned(count.into()))
    }
}

impl Comparison {
    fn holds(self, left: Option<&Value>, right: Option<&Value>) -> bool {
        let is_equal = || left.zip(right).map_or(left.is_none() == right.is_none(), |(left, right)| equal(left, right));
        let order = || match left.zip(right)? {
            (Value::Number(left), Value::Number(right)) => Some(number::compare(left.as_str(), right.as_str())),
            (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
            _ => None,
        };
        match self {
            Self::Equal => is_equal(),
            Self::NotEqual => !is_equal(),
            Self::Less => order() == Some(Ordering::Less),
            Self::Greater => order() == Some(Ordering::Greater),
            Self::AtMost => order().map_or_else(is_equal, Ordering::is_le),
            Self::AtLeast => order().map_or_else(is_equal, Ordering::is_ge),
        }
    }
}

fn equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => number::compare(left.as_str(), right.as_str()).is_eq(),
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| equal(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left.iter().all(|(key, field)| right.get(key).is_some_and(|other| equal(field, other)))
        }
        _ => left == right,
    }
}
