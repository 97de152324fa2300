//! The constant on the right side of a condition.

use std::cmp::Ordering;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Number, Value};

use super::path::quote;
use crate::base::{JsonType, Node, number};

pub const ONE_COMPARISON: &str = "a condition makes one comparison; combine several with all: […] or any: […]";

#[derive(Clone, Debug)]
pub struct Literal {
    text: String,
    /// The number, boolean or null that a bare word spells.
    spelled: Option<Value>,
    is_bare: bool,
}

/// What a constant is compared with, which decides the brackets and signs that it may hold without quotes.
#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    Whole,
    /// A part of a text, such as `[skip ci]`.
    Part,
    Regex,
}

impl Literal {
    pub fn string(text: &str) -> Self {
        Self { text: text.into(), spelled: None, is_bare: false }
    }

    fn bare(word: &str) -> Self {
        let spelled = match word {
            "true" | "false" | "null" => word.parse().ok(),
            _ => word.parse::<Number>().ok().map(Value::Number),
        };
        Self { text: word.replace("$${", "${"), spelled, is_bare: true }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it is a bare word that would select something in CEL. `event.created` is more likely meant as text.
    pub fn reads_like_cel(&self) -> bool {
        self.is_bare
            && self
                .text
                .split_once('.')
                .is_some_and(|(root, _)| ["input", "payload", "steps", "response"].contains(&root))
    }

    pub fn is_number(&self) -> bool {
        self.spelled.as_ref().is_some_and(Value::is_number)
    }

    /// Reads a value that ends at one of `stops` or with the text.
    fn read<'a>(text: &'a str, stops: &[char], usage: Usage) -> Result<(Self, &'a str), String> {
        let text = text.trim_start();
        if text.starts_with(['\'', '"']) {
            let (content, rest) = quoted(text).ok_or("a quote is not closed")?;
            return Ok((Self::string(&content.replace("$${", "${")), rest.trim_start()));
        }
        let (word, rest) = text.split_at(text.find(stops).unwrap_or(text.len()));
        let word = word.trim_end();
        if word.is_empty() {
            return Err("a value is missing; write '' for the empty string".into());
        }
        match syntax_in(word, usage) {
            Some(problem) => Err(format!("{problem}; write {} if that text is meant", quote(word))),
            None => Ok((Self::bare(word), rest)),
        }
    }

    pub fn read_last(text: &str, usage: Usage) -> Result<Self, String> {
        match Self::read(text, &[], usage)? {
            (literal, "") => Ok(literal),
            (_, rest) => Err(format!("{rest:?} follows the value; combine comparisons with all: […] or any: […]")),
        }
    }

    pub fn read_list(text: &str) -> Result<Vec<Self>, String> {
        let hint = "`in` needs a list; write it like in [a, b]";
        let mut rest = text.trim_start().strip_prefix('[').ok_or(hint)?;
        let mut items = Vec::new();
        while rest.trim() != "]" {
            let (item, after) = Self::read(rest, &[',', ']'], Usage::Whole)?;
            items.push(item);
            rest = if after == "]" { after } else { after.strip_prefix(',').ok_or(hint)? };
        }
        Ok(items)
    }

    /// `value` is `None` if it is missing, which counts as `null`.
    pub fn equals(&self, value: Option<Node>) -> bool {
        let is_null = self.spelled == Some(Value::Null);
        let Some(value) = value else { return is_null };
        match value.r#type() {
            JsonType::Null => is_null,
            JsonType::String => !is_null && value.as_text() == self.text,
            JsonType::Number => self.order_of(value) == Some(Ordering::Equal),
            JsonType::Boolean => value.as_bool() == self.spelled.as_ref().and_then(Value::as_bool),
            JsonType::Array | JsonType::Object => false,
        }
    }

    /// How a number, or a string that spells one, stands to this number.
    pub fn order_of(&self, value: Node) -> Option<Ordering> {
        let digits =
            value.as_number().map(Into::into).or_else(|| value.as_str().filter(|it| number::is_spelled_by(it)))?;
        Some(number::compare(&digits, self.spelled.as_ref()?.as_number()?.as_str()))
    }
}

/// Why a bare word is more likely a slip, or the syntax of another language, than text to compare with.
fn syntax_in(word: &str, usage: Usage) -> Option<&'static str> {
    const ANY: &[Usage] = &[Usage::Whole, Usage::Part, Usage::Regex];
    const TEXT: &[Usage] = &[Usage::Whole, Usage::Part];
    const PATH: &str = "a value cannot be a path";
    const STRUCTURE: &str =
        "a value cannot be an array or an object; `in` takes a list, and $.a[0] exists tests for items";
    const RULES: [(&str, &[Usage], &str); 9] = [
        (r"^(\$\$?[.\[]|\{\{)", ANY, PATH),
        (r"^[“”„‘’‚«»‹›`´].*[“”‘’«»‹›`´']$|^[“„‘]", ANY, "only ' and \" are quotes"),
        (r"(?i)\s(&&|\|\|)\s|(&&|\|\||\s(and|or)\b)[\s(!]*(not\b[\s(]*)?\$\$?(\.|\[|$)", ANY, ONE_COMPARISON),
        (r"(?i)&&|\|\||\s(and|or)\s.*([=!]=|[<>])", TEXT, ONE_COMPARISON),
        (r"^@[.\[]|[\s(]\$\$?[.\[]", TEXT, PATH),
        (r"^(\[[^\]]*\]*|\{.*\})$", &[Usage::Whole], STRUCTURE),
        (r#"^(\[\s*\]|\{\s*\}|\[.*[,'"].*\])$"#, &[Usage::Part], STRUCTURE),
        (r#"^[^'"]*['"]$"#, TEXT, "a quote is not opened"),
        (r"^[^(]*\)$", &[Usage::Whole], "a parenthesis is not opened"),
    ];
    static COMPILED: LazyLock<[Regex; RULES.len()]> =
        LazyLock::new(|| RULES.map(|(pattern, ..)| Regex::new(pattern).expect("the rules are valid")));
    if is_plain(word) {
        return None;
    }
    let mut rules = RULES.iter().zip(&*COMPILED);
    rules.find(|((_, usages, _), regex)| usages.contains(&usage) && regex.is_match(word)).map(|((.., why), _)| *why)
}

fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c))
}

/// Reads a `'…'` or `"…"` string from the start of `text`. A backslash escapes only the quote and itself, so that
/// regular expressions need no doubling.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (quote, mut content) = (text.chars().next()?, String::new());
    let mut characters = text.char_indices().skip(1).peekable();
    while let Some((at, c)) = characters.next() {
        if c == quote {
            return Some((content, &text[at + 1..]));
        }
        let escaped = characters.next_if(|&(_, next)| c == '\\' && (next == quote || next == '\\'));
        content.push(escaped.map_or(c, |(_, next)| next));
    }
    None
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.spelled.is_some() || (is_plain(&self.text) && Self::bare(&self.text).spelled.is_none()) {
            return f.write_str(&self.text);
        }
        f.write_str(&quote(&self.text.replace("${", "$${")))
    }
}
