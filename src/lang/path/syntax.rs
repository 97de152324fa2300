//! Reads JSONPath. Beyond RFC 9535, a name after a dot may hold dashes and start with a digit.

use super::pattern;
use super::query::{Comparison, Filter, Member, Operand, Pattern, Query, Segment, Selector};
use crate::base::Json;

/// Of filters, parentheses and functions together.
const MAX_NESTING: usize = 32;
/// Longer spellings come before their prefixes.
const COMPARISONS: [(&str, Comparison); 6] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("<=", Comparison::AtMost),
    (">=", Comparison::AtLeast),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
];

/// Reads the segment that `text` starts with, and returns what follows it.
pub fn segment(text: &str) -> Option<(Segment, &str)> {
    let mut parser = Parser { rest: text, nesting: 0 };
    parser.segment().map(|segment| (segment, parser.rest))
}

/// It never goes back, so its time grows with the text alone.
struct Parser<'a> {
    rest: &'a str,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn skip_blanks(&mut self) -> &'a str {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
        self.rest
    }

    /// Takes the token if it comes next, after any blanks.
    fn take(&mut self, token: &str) -> bool {
        self.skip_blanks().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.take(token).then_some(())
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn separated<T>(&mut self, separator: &str, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(separator) {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.nesting += 1;
        let parsed = if self.nesting > MAX_NESTING { None } else { inner(self) };
        self.nesting -= 1;
        parsed
    }

    fn in_parentheses<T>(&mut self, inner: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.expect("(")?;
        self.nested(inner).filter(|_| self.take(")"))
    }

    fn segment(&mut self) -> Option<Segment> {
        let descends = self.take("..");
        let is_dotted = if descends { !self.rest.starts_with('[') } else { self.take(".") };
        if !is_dotted {
            self.expect("[")?;
            let selectors = self.separated(",", Self::selector)?;
            return self.expect("]").map(|()| Segment { descends, selectors });
        }
        let selector = match self.take_while(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '\u{80}'..)) {
            "" => self.rest.strip_prefix('*').map(|rest| self.rest = rest).map(|()| Selector::Wildcard)?,
            name => Selector::Member(Member::Key(name.into())),
        };
        Some(Segment { descends, selectors: vec![selector] })
    }

    fn selector(&mut self) -> Option<Selector> {
        if self.take("*") {
            return Some(Selector::Wildcard);
        }
        if self.take("?") {
            return self.nested(Self::filter).map(Selector::Filter);
        }
        if self.rest.starts_with(['\'', '"']) {
            return self.string().map(|key| Selector::Member(Member::Key(key)));
        }
        let start = self.optional_integer()?;
        if !self.take(":") {
            return start.map(|index| Selector::Member(Member::Index(index)));
        }
        let end = self.optional_integer()?;
        let step = if self.take(":") { self.optional_integer()? } else { None };
        Some(Selector::Slice { start, end, step: step.unwrap_or(1) })
    }

    fn optional_integer(&mut self) -> Option<Option<i64>> {
        self.skip_blanks();
        match self.take_while(|c| c.is_ascii_digit() || c == '-') {
            "" => Some(None),
            digits => digits.parse().ok().map(Some),
        }
    }

    /// Its escapes are JSON's, and `\'`.
    fn string(&mut self) -> Option<String> {
        let mut characters = self.rest.chars();
        let (quote, mut json) = (characters.next()?, String::from('"'));
        loop {
            match characters.next()? {
                c if c == quote => break,
                '\\' => match characters.next()? {
                    '\'' => json.push('\''),
                    escaped => json.extend(['\\', escaped]),
                },
                c @ ('"' | ..' ') => json += &format!("\\u{:04x}", u32::from(c)),
                c => json.push(c),
            }
        }
        self.rest = characters.as_str();
        serde_json::from_str(&(json + "\"")).ok()
    }

    fn filter(&mut self) -> Option<Filter> {
        self.separated("||", |parser| parser.separated("&&", Self::test).map(Filter::All)).map(Filter::Any)
    }

    fn test(&mut self) -> Option<Filter> {
        let is_negated = self.take("!");
        let test = if self.skip_blanks().starts_with('(') {
            self.in_parentheses(Self::filter)?
        } else if self.take("match") {
            self.in_parentheses(|parser| parser.matches(true))?
        } else if self.take("search") {
            self.in_parentheses(|parser| parser.matches(false))?
        } else {
            // `!@.a == 1` reads as either of two things, so it needs parentheses.
            self.comparison_or_existence().filter(|test| !is_negated || matches!(test, Filter::Exists(_)))?
        };
        Some(if is_negated { Filter::Not(test.into()) } else { test })
    }

    fn matches(&mut self, is_anchored: bool) -> Option<Filter> {
        let text = self.operand().filter(|_| self.take(","))?;
        let pattern = match self.operand()? {
            Operand::Literal(source) => {
                Pattern::Fixed(source.node().as_str().and_then(|it| pattern::compile(&it, is_anchored)))
            }
            source => Pattern::FromData { source, is_anchored },
        };
        Some(Filter::Matches(text, pattern))
    }

    fn comparison_or_existence(&mut self) -> Option<Filter> {
        let left = if self.rest.starts_with(['@', '$']) {
            let query = self.query()?;
            if !self.skip_blanks().starts_with(['=', '!', '<', '>']) {
                return Some(Filter::Exists(query));
            }
            query.is_singular().then_some(Operand::Value(query))?
        } else {
            self.operand()?
        };
        let (_, comparison) = COMPARISONS.into_iter().find(|(token, _)| self.take(token))?;
        Some(Filter::Compare(left, comparison, self.operand()?))
    }

    fn query(&mut self) -> Option<Query> {
        let is_absolute = self.take("$");
        if !is_absolute {
            self.expect("@")?;
        }
        let mut segments = Vec::new();
        while self.skip_blanks().starts_with(['.', '[']) {
            segments.push(self.segment()?);
        }
        Some(Query { is_absolute, segments })
    }

    fn operand(&mut self) -> Option<Operand> {
        match self.skip_blanks().chars().next()? {
            '@' | '$' => self.query().filter(Query::is_singular).map(Operand::Value),
            '\'' | '"' => self.string().map(|text| Operand::Literal(Json::of(&text))),
            _ => match self.take_while(|c| c.is_ascii_alphanumeric() || "+-.".contains(c)) {
                "length" => self.in_parentheses(Self::operand).map(|inner| Operand::Length(inner.into())),
                "count" => self.in_parentheses(Self::query).map(Operand::Count),
                "value" => self.in_parentheses(Self::query).map(Operand::Value),
                word => Json::from_text(word.into()).ok().map(Operand::Literal),
            },
        }
    }
}
