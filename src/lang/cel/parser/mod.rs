//! Tokens to a tree. Each node keeps its place in the text, and macros stay loops, so that errors can quote both.

mod calls;
mod names;

use std::ops::Range;

pub use calls::function_names;
pub use names::check_alias;

use super::ast::{Ast, Constant, Element, Kind, Selection};
use super::lexer::{Token, tokens};
use super::{Flaw, Program, library};
use crate::lang::{Reference, next_reference};

const MAX_LENGTH: usize = 16 * 1024;
/// Evaluating takes stack by the tree's height.
const MAX_HEIGHT: usize = 100;
/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 3] = [&["==", "!=", "<", "<=", ">", ">=", "in"], &["+", "-"], &["*", "/", "%"]];

type Parsed<T = Ast> = Result<T, Flaw>;

struct Parser<'a> {
    source: &'a str,
    tokens: Vec<(Token<'a>, Range<usize>)>,
    next: usize,
    depth: usize,
    /// The variables of the loops around the current token, outermost first.
    locals: Vec<&'a str>,
    /// `None` if any name may be one.
    aliases: Option<&'a [&'a str]>,
    has_aliases: bool,
}

/// `aliases` are those in reach, if it is known where the expression stands.
pub fn parse(source: &str, aliases: Option<&[&str]>) -> Parsed<Program> {
    if source.len() > MAX_LENGTH {
        return Err(Flaw::new(0..0, format!("an expression is at most {MAX_LENGTH} bytes long")));
    }
    if source.starts_with("{{") {
        return Err(Flaw::new(0..2, "this is an expression already; leave out the braces"));
    }
    let mut from = 0;
    while let Some((range, reference)) = next_reference(&source[from..]) {
        if let Reference::Named(secret) = reference {
            let hint = "put it outside the braces, or declare it under vars";
            let message = format!("the secret {} cannot stand in an expression; {hint}", secret.name);
            return Err(Flaw::new(from + range.start..from + range.end, message));
        }
        from += range.end;
    }
    let tokens = tokens(source)?;
    let mut parser = Parser { source, tokens, next: 0, depth: 0, locals: Vec::new(), aliases, has_aliases: false };
    let root = parser.expression()?;
    if *parser.peek(0) != Token::End {
        return Err(parser.unexpected("an operator"));
    }
    Ok(Program { source: source.into(), root, has_aliases: parser.has_aliases })
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> &Token<'a> {
        self.tokens.get(self.next + ahead).map_or(&Token::End, |(token, _)| token)
    }

    fn span(&self) -> Range<usize> {
        self.tokens[self.next].1.clone()
    }

    fn is_at(&self, ahead: usize, sign: &str) -> bool {
        matches!(self.peek(ahead), Token::Sign(text) | Token::Word(text) if *text == sign)
    }

    fn eat(&mut self, sign: &str) -> bool {
        let is_there = self.is_at(0, sign);
        self.next += usize::from(is_there);
        is_there
    }

    fn expect(&mut self, sign: &str) -> Parsed<()> {
        if self.eat(sign) { Ok(()) } else { Err(self.unexpected(&format!("{sign:?}"))) }
    }

    fn unexpected(&self, expected: &str) -> Flaw {
        let found = &self.source[self.span()];
        let hint = match found {
            "" => return Flaw::new(self.span(), format!("the expression ends where {expected} is expected")),
            "and" | "AND" => "; write &&".into(),
            "or" | "OR" => "; write ||".into(),
            "contains" | "matches" | "startsWith" | "endsWith" => format!("; write it like a.{found}('b')"),
            "starts_with" | "ends_with" => format!("; write it like a.{}With('b')", found.trim_end_matches("_with")),
            "exists" => "; write it like has(a.b)".into(),
            "?" => "; a default is written like a.?b.orValue(1)".into(),
            "." if self.next > 0 && self.tokens[self.next - 1].0 == Token::Sign("?") => "; write .? for ?.".into(),
            _ if found.starts_with('.') && found.len() > 1 => format!("; an item is written as [{}]", &found[1..]),
            _ => String::new(),
        };
        Flaw::new(self.span(), format!("{expected} is expected here, not {found:?}{hint}"))
    }

    /// One that ends with the last token taken.
    fn node(&self, start: usize, kind: Kind) -> Parsed {
        let height = 1 + kind.children().iter().map(|child| child.height).max().unwrap_or(0);
        let span = start..self.tokens[self.next - 1].1.end;
        if height > MAX_HEIGHT { Err(too_deep(span)) } else { Ok(Ast { kind, span, height }) }
    }

    fn expression(&mut self) -> Parsed {
        self.depth += 1;
        if self.depth > MAX_HEIGHT {
            return Err(too_deep(self.span()));
        }
        let (start, mut ast) = (self.span().start, self.logic(true)?);
        if self.eat("?") {
            let then = self.logic(true)?;
            self.expect(":")?;
            let operands = [ast, then, self.expression()?];
            ast = self.node(start, Kind::Conditional(operands.into()))?;
        }
        self.depth -= 1;
        Ok(ast)
    }

    fn logic(&mut self, deciding: bool) -> Parsed {
        let (start, mut operands) = (self.span().start, Vec::new());
        while operands.is_empty() || self.eat(if deciding { "||" } else { "&&" }) {
            operands.push(if deciding { self.logic(false)? } else { self.binary(0)? });
        }
        if operands.len() == 1 { Ok(operands.remove(0)) } else { self.node(start, Kind::Logic { deciding, operands }) }
    }

    fn binary(&mut self, level: usize) -> Parsed {
        let Some(signs) = OPERATORS.get(level) else { return self.unary() };
        let (start, mut left) = (self.span().start, self.binary(level + 1)?);
        while let Some(sign) = signs.iter().find(|sign| self.eat(sign)) {
            let operands = vec![left, self.binary(level + 1)?];
            left = self.node(start, Kind::Call(library::operator(sign, 2), operands))?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        let mut signs = Vec::new();
        while let Token::Sign(sign @ ("!" | "-")) = *self.peek(0)
            && !(sign == "-" && matches!(self.peek(1), Token::Int(_)))
        {
            signs.push((sign, self.span().start));
            self.next += 1;
        }
        let operand = self.member()?;
        signs.into_iter().rev().try_fold(operand, |operand, (sign, start)| {
            self.node(start, Kind::Call(library::operator(sign, 1), vec![operand]))
        })
    }

    fn member(&mut self) -> Parsed {
        let (start, mut ast) = (self.span().start, self.primary()?);
        loop {
            let is_field = self.eat(".");
            if !is_field && !self.eat("[") {
                return Ok(ast);
            }
            let selection = if self.eat("?") { Selection::Optional } else { Selection::Required };
            let kind = match *self.peek(0) {
                _ if !is_field => {
                    let key = self.expression()?;
                    self.expect("]")?;
                    Kind::Select([ast, key].into(), selection)
                }
                Token::Word(name) if self.is_at(1, "(") && selection == Selection::Required => {
                    self.method(ast, name)?
                }
                Token::Word(name) | Token::Quoted(name) => {
                    let key = self.constant(Constant::String(name.into()))?;
                    Kind::Select([ast, key].into(), selection)
                }
                _ => return Err(self.unexpected("a field's name")),
            };
            ast = self.node(start, kind)?;
        }
    }

    /// Takes the current token, which stands for it.
    fn constant(&mut self, constant: Constant) -> Parsed {
        let start = self.span().start;
        self.next += 1;
        self.node(start, Kind::Constant(constant))
    }

    fn primary(&mut self) -> Parsed {
        let start = self.span().start;
        let sign = if self.eat("-") { -1 } else { 1 };
        let kind =
            match self.peek(0).clone() {
                Token::Int(number) => {
                    let too_large = |_| Flaw::new(self.span(), "this number is too large; end it with u or .0");
                    let number = i64::try_from(sign * i128::from(number)).map_err(too_large)?;
                    self.next += 1;
                    Kind::Constant(Constant::Int(number))
                }
                Token::Constant(constant) => return self.constant(constant),
                Token::Word(word) => self.name(word)?,
                _ if self.eat("(") => {
                    let inner = self.expression()?;
                    return self.expect(")").map(|()| inner);
                }
                _ if self.eat("[") => Kind::List(self.separated("]", |parser| {
                    Ok(Element { is_optional: parser.eat("?"), value: parser.expression()? })
                })?),
                _ if self.eat("{") => Kind::Map(self.separated("}", |parser| {
                    let (is_optional, key) = (parser.eat("?"), parser.expression()?);
                    parser.expect(":")?;
                    Ok((key, Element { is_optional, value: parser.expression()? }))
                })?),
                _ => return Err(self.unexpected("a value")),
            };
        self.node(start, kind)
    }

    /// Parts with commas between them, up to and including `end`.
    fn separated<T>(&mut self, end: &str, mut part: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut parts = Vec::new();
        while !self.eat(end) {
            parts.push(part(self)?);
            if !self.eat(",") {
                return self.expect(end).map(|()| parts);
            }
        }
        Ok(parts)
    }
}

fn too_deep(span: Range<usize>) -> Flaw {
    Flaw::new(span, format!("an expression nests, or chains its operators, at most {MAX_HEIGHT} levels deep"))
}
