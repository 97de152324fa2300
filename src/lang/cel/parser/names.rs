//! What a bare name stands for.

use super::{Parsed, Parser};
use crate::base::{suggestion, unknown};
use crate::lang::cel::ast::{Constant, Kind, Variable};
use crate::lang::cel::lexer::Token;
use crate::lang::cel::value::TYPES;
use crate::lang::cel::{Flaw, inspect, library};

/// Those of CEL, and the `not` of a `$` condition.
const KEYWORDS: [&str; 22] = [
    "true",
    "false",
    "null",
    "in",
    "not",
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "namespace",
    "package",
    "return",
    "var",
    "void",
    "while",
];

/// Whether an expression could name a map's item so.
pub fn check_alias(name: &str) -> Result<(), String> {
    let is_identifier =
        !name.starts_with(|c: char| c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let taken_by = match name {
        _ if !is_identifier => {
            return Err(format!(
                "{name:?} cannot stand in an expression; use letters, digits and _, with no digit first"
            ));
        }
        _ if KEYWORDS.contains(&name) => "a keyword",
        _ if Variable::WORDS.contains(&name) => "a variable",
        _ if TYPES.iter().any(|it| it.split('.').next() == Some(name)) => "a type",
        _ if library::is_namespace(name) => "a group of functions",
        _ => return Ok(()),
    };
    Err(format!("{name} is {taken_by} in expressions; choose another name"))
}

impl<'a> Parser<'a> {
    /// `word` is the current token.
    pub(super) fn name(&mut self, word: &'a str) -> Parsed<Kind> {
        if self.is_at(1, "(") && word != "not" {
            return self.function(word, 1);
        }
        let kind = match word {
            "true" | "false" => Kind::Constant(Constant::Bool(word == "true")),
            "null" => Kind::Constant(Constant::Null),
            _ if let Some(place) = self.locals.iter().rposition(|local| *local == word) => Kind::Local(place),
            _ if let Ok(variable) = word.parse() => Kind::Variable(variable),
            _ if let Some(name) = TYPES.into_iter().find(|name| self.spells(name)) => {
                self.next += 2 * name.matches('.').count();
                Kind::Constant(Constant::Type(name))
            }
            _ if let Token::Word(member) = *self.peek(2)
                && self.is_at(1, ".")
                && self.is_at(3, "(")
                && library::is_namespace(word) =>
            {
                return self.function(&format!("{word}.{member}"), 3);
            }
            _ if self.aliases.is_none_or(|aliases| aliases.contains(&word)) => {
                self.has_aliases = true;
                Kind::Alias(word.into())
            }
            _ => return Err(self.unknown_variable(word)),
        };
        self.next += 1;
        Ok(kind)
    }

    fn spells(&self, name: &str) -> bool {
        let is_at = |(at, part)| self.is_at(2 * at, part) && (at == 0 || self.is_at(2 * at - 1, "."));
        name.split('.').enumerate().all(is_at)
    }

    fn unknown_variable(&self, word: &str) -> Flaw {
        let known = [Variable::WORDS, self.aliases.unwrap_or_default(), &self.locals].concat();
        if let Some(flaw) = inspect::dashed_key(self.source, self.span().start) {
            return flaw;
        }
        let message = match word {
            "not" => "not is for $ paths; in CEL, write !".into(),
            "True" | "False" | "Null" => format!("write {}", word.to_lowercase()),
            "secrets" | "env" => "a secret is never a value in an expression; write ${NAME} outside the braces".into(),
            _ if suggestion(word, known.iter().copied()).is_empty() => format!(
                "unknown variable {word:?}; write input.{word} or payload.{word} for a field and '{word}' for text; \
                 the variables are {}",
                known.join(", ")
            ),
            _ => unknown("variable", word, &known),
        };
        Flaw::new(self.span(), message)
    }
}
