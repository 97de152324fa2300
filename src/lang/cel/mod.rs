//! The Common Expression Language, on JSON that is read in place.

pub mod ast;
mod compare;
mod eval;
mod inspect;
mod json;
mod key;
mod lexer;
mod library;
mod loops;
mod map;
mod parser;
mod taint;
mod value;

use std::borrow::Cow;
use std::ops::Range;

pub use ast::Variable;
pub use inspect::Use;
pub use lexer::extent;
pub use parser::{check_alias, function_names};
pub use taint::{Marks, Taint};
pub use value::Value;

use super::{Found, Scope};
use crate::base::{Json, shortened};
use ast::Ast;
use eval::Evaluator;

/// How much of an expression an error quotes.
const LONGEST_QUOTE: usize = 120;

#[derive(Debug)]
pub struct Program {
    source: Box<str>,
    root: Ast,
    has_aliases: bool,
}

/// Something that is wrong with an expression whatever the data, and the bytes of it that are meant.
#[derive(Debug)]
pub struct Flaw {
    pub span: Range<usize>,
    pub message: String,
}

impl Flaw {
    fn new(span: Range<usize>, message: impl Into<String>) -> Self {
        Self { span, message: message.into() }
    }
}

impl Program {
    /// Any name that it does not know is taken for an alias, since a stored expression is read out of its place.
    pub fn parse(source: &str) -> Result<Self, Flaw> {
        parser::parse(source, None)
    }

    /// The first flaw of a text that stands where these aliases are in reach, and no others.
    pub fn flaw_in(source: &str, aliases: &[&str]) -> Option<Flaw> {
        parser::parse(source, Some(aliases)).err()
    }

    /// The first name that is neither a variable nor one of these.
    pub fn unknown_name(&self, aliases: &[&str]) -> Option<Flaw> {
        self.has_aliases.then(|| Self::flaw_in(&self.source, aliases))?
    }

    pub fn root(&self) -> &Ast {
        &self.root
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// `None` for an empty optional.
    pub fn get<'a>(&'a self, scope: &'a dyn Scope) -> Result<Option<Found<'a>>, String> {
        self.evaluate(scope, |value| {
            let found = value.unwrapped().map(|value| match value.as_node() {
                Some(node) => Ok(Found::Borrowed(node)),
                None => Json::from_text(json::write(value, scope.budget())?).map(Found::Made),
            });
            found.transpose()
        })
    }

    /// A string as it is, and anything else as its JSON. `None` for an empty optional, and if `is_null_missing`, `null`.
    pub fn text<'a>(&'a self, scope: &'a dyn Scope, is_null_missing: bool) -> Result<Option<Cow<'a, str>>, String> {
        self.evaluate(scope, |value| {
            let value = value.unwrapped().filter(|value| !(is_null_missing && matches!(value, Value::Null)));
            value.map(|value| json::text(value, scope.budget())).transpose()
        })
    }

    pub fn holds(&self, scope: &dyn Scope) -> Result<bool, String> {
        self.evaluate(scope, |value| match value {
            Value::Bool(holds) => Ok(*holds),
            other => Err(format!("it is {}, and a condition must be true or false", other.kind())),
        })
    }

    pub fn add_to_key(&self, key: &mut sha2::Sha256, scope: &dyn Scope) -> Result<(), String> {
        self.evaluate(scope, |value| key::add_to_key(value, key, scope.budget()))
    }

    fn evaluate<'a, T>(
        &'a self,
        scope: &'a dyn Scope,
        finish: impl FnOnce(&Value<'a>) -> Result<T, String>,
    ) -> Result<T, String> {
        let mut evaluator = Evaluator::new(&self.source, scope);
        let outcome = evaluator.value(&self.root).and_then(|value| {
            evaluator.tracker.report(&value)?;
            finish(&value)
        });
        outcome.map_err(|problem| format!("cannot evaluate {}: {problem}", quoted(&self.source)))
    }
}

/// On one line, and not too long to read.
pub fn quoted(source: &str) -> String {
    let start = &source[..source.floor_char_boundary(8 * LONGEST_QUOTE)];
    format!("`{}`", shortened(&start.split_whitespace().collect::<Vec<_>>().join(" "), LONGEST_QUOTE))
}
