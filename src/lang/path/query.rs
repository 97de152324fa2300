//! JSONPath's segments, selectors and filters (RFC 9535).

use crate::base::{Json, JsonType, Node};
use crate::lang::regex::Regex;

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
    Matches(Operand, Pattern),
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
    Literal(Json),
    /// The value of the only node that the query selects.
    Value(Query),
    Length(Box<Operand>),
    Count(Query),
}

#[derive(Clone, Debug)]
pub enum Pattern {
    /// `None` if it is not valid.
    Fixed(Option<Regex>),
    FromData {
        source: Operand,
        is_anchored: bool,
    },
}

impl Member {
    pub fn of<'a>(&self, node: Node<'a>) -> Option<Node<'a>> {
        match self {
            Self::Key(key) => node.get(key),
            Self::Index(index) => node.item(position(*index, node)?),
        }
    }
}

/// Where an index, which may count from the end, points in an array.
pub fn position(index: i64, array: Node) -> Option<usize> {
    let length = array.count().filter(|_| array.is(JsonType::Array))?;
    usize::try_from(if index < 0 { index + length as i64 } else { index }).ok().filter(|at| *at < length)
}

impl Segment {
    pub fn member(&self) -> Option<&Member> {
        if let ([Selector::Member(member)], false) = (&self.selectors[..], self.descends) { Some(member) } else { None }
    }
}

impl Query {
    pub fn is_singular(&self) -> bool {
        self.segments.iter().all(|segment| segment.member().is_some())
    }
}
