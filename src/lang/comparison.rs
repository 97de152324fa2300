//! A `$` path and what its value is tested for, such as `$.total > 100`.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use super::literal::{Literal, ONE_COMPARISON, Usage};
use super::regex::Regex;
use super::{Path, Scope, cost};
use crate::base::{JsonType, Node, nearest, number};

#[derive(Clone, Debug)]
pub struct Comparison {
    negated: bool,
    path: Path,
    check: Check,
}

#[derive(Clone, Debug)]
enum Check {
    Truthy,
    Exists,
    In(Vec<Literal>),
    Matches(String, Regex),
    Compare(Operator, Literal),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Equal,
    NotEqual,
    AtLeast,
    AtMost,
    Greater,
    Less,
    Contains,
    StartsWith,
    EndsWith,
}

/// Longer spellings come before their prefixes.
const OPERATORS: [(&str, Operator); 9] = [
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    (">=", Operator::AtLeast),
    ("<=", Operator::AtMost),
    (">", Operator::Greater),
    ("<", Operator::Less),
    ("contains", Operator::Contains),
    ("starts_with", Operator::StartsWith),
    ("ends_with", Operator::EndsWith),
];

impl Operator {
    fn name(self) -> &'static str {
        OPERATORS.iter().find(|(_, known)| *known == self).map_or("", |(name, _)| name)
    }

    /// `None` if it orders, and the value has no place in the order of numbers.
    fn holds(self, value: Option<Node>, literal: &Literal) -> Option<bool> {
        let ordered = |holds: fn(Ordering) -> bool| match value.filter(|value| !value.is_null()) {
            None => Some(false),
            Some(value) => literal.order_of(value).map(holds),
        };
        let in_text =
            |holds: fn(&str, &str) -> bool| value.and_then(Node::as_str).is_some_and(|it| holds(&it, literal.text()));
        Some(match self {
            Self::Equal => literal.equals(value),
            Self::NotEqual => !literal.equals(value),
            Self::AtLeast => ordered(Ordering::is_ge)?,
            Self::AtMost => ordered(Ordering::is_le)?,
            Self::Greater => ordered(Ordering::is_gt)?,
            Self::Less => ordered(Ordering::is_lt)?,
            Self::Contains => {
                value.into_iter().flat_map(Node::items).any(|item| literal.equals(Some(item)))
                    || in_text(|text, part| text.contains(part))
            }
            Self::StartsWith => in_text(|text, part| text.starts_with(part)),
            Self::EndsWith => in_text(|text, part| text.ends_with(part)),
        })
    }
}

impl Comparison {
    pub(super) fn is_spelled_by(text: &str) -> bool {
        text.split_whitespace().find(|word| *word != "not").is_some_and(|word| word.starts_with('$'))
    }

    pub(super) fn of(path: Path) -> Self {
        Self { negated: false, path, check: Check::Truthy }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn holds(&self, scope: &dyn Scope) -> Result<bool, String> {
        let (found, budget) = (self.path.selected(scope)?, scope.budget());
        let value = found.as_ref().map(|found| found.node());
        let reading = |times: usize| budget.spend(value.map_or(0, Node::size) * times * cost::SCAN);
        let passes = match &self.check {
            Check::Exists => value.is_some(),
            Check::Truthy if value.is_some_and(|value| value.is(JsonType::Number)) => {
                reading(1).map(|()| value.is_some_and(|value| !number::is_zero(&value.as_text())))?
            }
            Check::Truthy => value.is_some_and(|value| match value.r#type() {
                JsonType::Null | JsonType::Boolean => value.as_bool() == Some(true),
                JsonType::String => value.size() > r#""""#.len(),
                JsonType::Number | JsonType::Array | JsonType::Object => true,
            }),
            Check::In(items) => reading(items.len()).map(|()| items.iter().any(|item| item.equals(value)))?,
            Check::Matches(_, regex) => {
                reading(1)?;
                value.and_then(Node::as_str).map_or(Ok(false), |text| regex.is_match(&text, budget))?
            }
            Check::Compare(operator, literal) => {
                reading(if *operator == Operator::Contains { 4 } else { 1 })?;
                operator.holds(value, literal).ok_or_else(|| self.unordered(value))?
            }
        };
        Ok(passes != self.negated)
    }

    /// It does not quote the value, since a filter's error goes to the log.
    fn unordered(&self, value: Option<Node>) -> String {
        let found = match value.map(Node::r#type) {
            Some(JsonType::String) => "a string that spells no number",
            Some(JsonType::Array) => "an array",
            Some(JsonType::Object) => "an object",
            _ => "a boolean",
        };
        format!("cannot tell whether {self}, since {} is {found}", self.path)
    }

    /// The texts that it asks the value to be, or not to be.
    pub fn equated(&self) -> impl Iterator<Item = &str> {
        let literals = match &self.check {
            Check::In(items) => items,
            Check::Compare(Operator::Equal | Operator::NotEqual, literal) => std::slice::from_ref(literal),
            _ => &[],
        };
        literals.iter().map(Literal::text)
    }

    pub fn doubt(&self) -> Option<String> {
        let Check::Compare(_, literal) = &self.check else { return None };
        let hint = "write all of it in CEL to compare two values, or quote the text";
        literal.reads_like_cel().then(|| format!("this compares with the text {:?}; {hint}", literal.text()))
    }

    /// What is wrong with it, if it comes out the same whatever the data.
    pub fn foregone(&self) -> Option<String> {
        let reason = match &self.check {
            Check::Truthy | Check::Exists => return None,
            Check::In(items) if items.is_empty() => "the list is empty",
            Check::Compare(Operator::Contains, _) => return None,
            _ if self.path.is_singular() => return None,
            _ => "the path selects an array of matches; use contains, or a filter such as $.items[?@.level == 'page']",
        };
        Some(format!("{self} comes out the same whatever the data, since {reason}"))
    }
}

impl Check {
    fn parse(text: &str) -> Result<Self, String> {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let (word, after_word) = text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()));
        match word {
            "" if text.is_empty() => return Ok(Self::Truthy),
            "exists" if after_word.is_empty() => return Ok(Self::Exists),
            "exists" => {
                return Err("nothing follows exists; combine several conditions with all: […] or any: […]".into());
            }
            "not" => return Err("not comes before the path; write it like not $.tier in [a, b]".into()),
            "and" | "or" | "" if !word.is_empty() || text.starts_with(['&', '|']) => return Err(ONE_COMPARISON.into()),
            "in" => return Literal::read_list(after_word).map(Self::In),
            "matches" => {
                let source = Literal::read_last(after_word, Usage::Regex)?.text().to_owned();
                let regex = Regex::new(&source).map_err(|it| format!("the regular expression is not valid: {it}"))?;
                return Ok(Self::Matches(source, regex));
            }
            _ => {}
        }
        let is_used = |name: &str| if word.is_empty() { text.starts_with(name) } else { word == name };
        let used = OPERATORS.into_iter().find(|(name, _)| is_used(name));
        let Some((name, operator)) = used.filter(|(name, _)| !text[name.len()..].starts_with(['=', '>'])) else {
            let found = text.split_whitespace().next().unwrap_or_default();
            let known = OPERATORS.iter().map(|(name, _)| *name).chain(["in", "matches", "exists"]);
            let meant = match found {
                "=~" => Some("matches"),
                "=>" => Some(">="),
                "=<" => Some("<="),
                "<>" | "!==" => Some("!="),
                _ if found.starts_with('=') => Some("=="),
                _ => nearest(found, known.clone()),
            };
            return Err(match meant {
                Some(meant) => format!("{found:?} is not an operator; did you mean {meant:?}?"),
                None => format!("{found:?} is not an operator; use one of {}", known.collect::<Vec<_>>().join(", ")),
            });
        };
        let usage = if word.is_empty() { Usage::Whole } else { Usage::Part };
        let literal = Literal::read_last(&text[name.len()..], usage)?;
        if name.starts_with(['<', '>']) && !literal.is_number() {
            return Err(format!("{name} holds only between numbers, and {:?} is text", literal.text()));
        }
        Ok(Self::Compare(operator, literal))
    }
}

impl FromStr for Comparison {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut rest, mut negated) = (text.trim(), false);
        while let Some(after) = rest.strip_prefix("not ") {
            (rest, negated) = (after.trim_start(), !negated);
        }
        let (path, check) = rest.split_at(Path::extent(rest, |c| c.is_whitespace() || "=!<>".contains(c)));
        Ok(Self { negated, path: path.parse()?, check: Check::parse(check.trim_start())? })
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.negated { "not " } else { "" }, self.path)?;
        match &self.check {
            Check::Truthy => Ok(()),
            Check::Exists => f.write_str(" exists"),
            Check::In(items) => {
                write!(f, " in [{}]", items.iter().map(Literal::to_string).collect::<Vec<_>>().join(", "))
            }
            Check::Matches(source, _) => write!(f, " matches {}", Literal::string(source)),
            Check::Compare(operator, literal) => write!(f, " {} {literal}", operator.name()),
        }
    }
}
