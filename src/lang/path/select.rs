//! What a query selects. Every value that is passed over or held is paid for, so a selection that swells ends early.

use std::cmp::Ordering;
use std::collections::HashMap;

use super::pattern;
use super::query::{Comparison, Filter, Operand, Pattern, Query, Segment, Selector};
use crate::base::{JsonType, Node, number};
use crate::lang::regex::Regex;
use crate::lang::{Budget, Found, cost};

type Outcome<T> = Result<T, String>;

pub struct Selection<'a> {
    /// What `$` means in a filter.
    root: Node<'a>,
    budget: &'a Budget,
    /// Those that came with the data, by their source and whether they are anchored.
    regexes: HashMap<(String, bool), Option<Regex>>,
    /// What each query that starts at `$` selects, by its address. It is the same for every item.
    constants: HashMap<*const Query, Summary<'a>>,
}

/// How many nodes a query selects, and the first of them.
type Summary<'a> = (usize, Option<Node<'a>>);

impl<'a> Selection<'a> {
    pub fn new(root: Node<'a>, budget: &'a Budget) -> Self {
        Self { root, budget, regexes: HashMap::new(), constants: HashMap::new() }
    }

    pub fn select(&mut self, segments: &'a [Segment], start: Node<'a>) -> Outcome<Vec<Node<'a>>> {
        segments.iter().try_fold(vec![start], |nodes, segment| {
            let mut found = Vec::new();
            nodes.into_iter().try_for_each(|node| self.apply(segment, node, &mut found)).map(|()| found)
        })
    }

    fn apply(&mut self, segment: &'a Segment, node: Node<'a>, found: &mut Vec<Node<'a>>) -> Outcome<()> {
        let budget = self.budget;
        budget.spend(cost::VISIT)?;
        if !matches!(node.r#type(), JsonType::Array | JsonType::Object) {
            return Ok(());
        }
        let mut add = |node| budget.spend(cost::SELECT).map(|()| found.push(node));
        for selector in &segment.selectors {
            budget.spend(cost::LOOKUP)?;
            match selector {
                Selector::Member(member) => member.of(node).into_iter().try_for_each(&mut add)?,
                Selector::Wildcard => node.children().try_for_each(&mut add)?,
                Selector::Slice { start, end, step } => {
                    let mut items = slice(node.count().unwrap_or(0), *start, *end, *step).map_while(|at| node.item(at));
                    items.try_for_each(|item| budget.spend(cost::LOOKUP).and_then(|()| add(item)))?;
                }
                Selector::Filter(filter) => {
                    for child in node.children() {
                        self.holds(filter, child)?.then(|| add(child)).transpose()?;
                    }
                }
            }
        }
        if segment.descends { node.children().try_for_each(|child| self.apply(segment, child, found)) } else { Ok(()) }
    }

    fn summary(&mut self, query: &'a Query, current: Node<'a>) -> Outcome<Summary<'a>> {
        if let Some(known) = self.constants.get(&std::ptr::from_ref(query)) {
            return Ok(*known);
        }
        let found = self.select(&query.segments, if query.is_absolute { self.root } else { current })?;
        let summary = (found.len(), found.first().copied());
        self.constants.extend(query.is_absolute.then_some((std::ptr::from_ref(query), summary)));
        Ok(summary)
    }

    fn holds(&mut self, filter: &'a Filter, current: Node<'a>) -> Outcome<bool> {
        self.budget.spend(cost::VISIT)?;
        Ok(match filter {
            Filter::Any(parts) => {
                parts.iter().try_fold(false, |any, it| Outcome::Ok(any || self.holds(it, current)?))?
            }
            Filter::All(parts) => {
                parts.iter().try_fold(true, |all, it| Outcome::Ok(all && self.holds(it, current)?))?
            }
            Filter::Not(inner) => !self.holds(inner, current)?,
            Filter::Exists(query) => self.summary(query, current)?.0 > 0,
            Filter::Compare(left, comparison, right) => {
                let (left, right) = (self.value(left, current)?, self.value(right, current)?);
                let [left, right] =
                    [&left, &right].map(|side| side.as_ref().map(|it| it.read(self.budget)).transpose());
                comparison.holds(left?, right?)
            }
            Filter::Matches(text, pattern) => {
                match self.value(text, current)?.as_ref().and_then(|it| it.node().as_str()) {
                    Some(text) => self.matches(&text, pattern, current)?,
                    None => false,
                }
            }
        })
    }

    fn matches(&mut self, text: &str, pattern: &'a Pattern, current: Node<'a>) -> Outcome<bool> {
        let (source, is_anchored) = match pattern {
            Pattern::Fixed(regex) => return regex.as_ref().map_or(Ok(false), |it| it.is_match(text, self.budget)),
            Pattern::FromData { source, is_anchored } => (self.value(source, current)?, *is_anchored),
        };
        let Some(source) = source.as_ref().map(|it| it.read(self.budget)).transpose()?.and_then(Node::as_str) else {
            return Ok(false);
        };
        let key = (source.into_owned(), is_anchored);
        if !self.regexes.contains_key(&key) {
            let regex = Regex::from_data(&key.0, self.budget, |source| pattern::compile(source, is_anchored))?;
            self.regexes.insert(key.clone(), regex);
        }
        self.regexes[&key].as_ref().map_or(Ok(false), |regex| regex.is_match_at_worst(text, self.budget))
    }

    fn value(&mut self, operand: &'a Operand, current: Node<'a>) -> Outcome<Option<Found<'a>>> {
        let count = match operand {
            Operand::Literal(json) => return Ok(Some(Found::Borrowed(json.node()))),
            Operand::Value(query) => {
                let (count, first) = self.summary(query, current)?;
                return Ok(first.filter(|_| count == 1).map(Found::Borrowed));
            }
            Operand::Count(query) => Some(self.summary(query, current)?.0),
            Operand::Length(inner) => match self.value(inner, current)? {
                Some(found) if found.node().is(JsonType::String) => {
                    found.read(self.budget)?.as_str().map(|text| text.chars().count())
                }
                found => found.and_then(|found| found.node().count()),
            },
        };
        self.budget.spend(cost::SELECT).map(|()| count.as_ref().map(Found::of))
    }
}

/// The positions that a slice takes from so many items.
fn slice(length: usize, start: Option<i64>, end: Option<i64>, step: i64) -> impl Iterator<Item = usize> {
    // Going down, each bound names the last item on its side of the cut rather than the first.
    let cut = |bound: i64| {
        let from_start = if bound < 0 { bound + length as i64 } else { bound };
        from_start.saturating_add((step < 0).into()).clamp(0, length as i64) as usize
    };
    let (lower, upper) = if step < 0 { (end, start) } else { (start, end) };
    let (lower, upper) = (lower.map_or(0, cut), upper.map_or(length, cut));
    let stride = usize::try_from(step.unsigned_abs()).unwrap_or(usize::MAX);
    let offsets = (0..if step == 0 { 0 } else { upper.saturating_sub(lower) }).step_by(stride.max(1));
    offsets.map(move |offset| if step < 0 { upper - 1 - offset } else { lower + offset })
}

impl Comparison {
    fn holds(self, left: Option<Node>, right: Option<Node>) -> bool {
        let is_equal = || left.zip(right).map_or(left.is_none() == right.is_none(), |(left, right)| equal(left, right));
        let order = || {
            let (left, right) = left.zip(right)?;
            let numbers = left.as_number().zip(right.as_number()).map(|(left, right)| number::compare(left, right));
            numbers.or_else(|| Some(left.as_str()?.cmp(&right.as_str()?)))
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

fn equal(left: Node, right: Node) -> bool {
    left.r#type() == right.r#type()
        && left.count() == right.count()
        && match left.r#type() {
            JsonType::Number => number::compare(&left.as_text(), &right.as_text()).is_eq(),
            JsonType::Array => left.items().zip(right.items()).all(|(left, right)| equal(left, right)),
            JsonType::Object => left.fields().all(|(key, it)| right.get(&key).is_some_and(|other| equal(it, other))),
            JsonType::Null | JsonType::Boolean | JsonType::String => left.as_text() == right.as_text(),
        }
}
