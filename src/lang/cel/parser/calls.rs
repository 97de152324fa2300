//! Functions, methods and macros.

use std::ops::Range;

use super::{Parsed, Parser};
use crate::base::suggestion;
use crate::lang::cel::Flaw;
use crate::lang::cel::ast::{Ast, Kind, Loop, LoopKind, Selection};
use crate::lang::cel::lexer::Token;
use crate::lang::cel::library::{self, Style};

/// Each with how many variables it may bind, and whether a filter may come before its body.
const LOOPS: [(&str, LoopKind, &[usize], bool); 11] = [
    ("all", LoopKind::All, &[2, 1], false),
    ("exists", LoopKind::Exists, &[2, 1], false),
    ("exists_one", LoopKind::ExistsOne, &[2, 1], false),
    ("existsOne", LoopKind::ExistsOne, &[2, 1], false),
    ("filter", LoopKind::Filter, &[1], false),
    ("map", LoopKind::Map, &[1], true),
    ("transformList", LoopKind::Map, &[2], true),
    ("transformMap", LoopKind::TransformMap, &[2], true),
    ("sortBy", LoopKind::SortBy, &[1], false),
    ("optMap", LoopKind::OptMap, &[1], false),
    ("optFlatMap", LoopKind::OptFlatMap, &[1], false),
];

impl<'a> Parser<'a> {
    /// Its name is the next `width` tokens.
    pub(super) fn function(&mut self, name: &str, width: usize) -> Parsed<Kind> {
        let span = self.span().start..self.tokens[self.next + width - 1].1.end;
        self.next += width + 1;
        if name != "has" {
            return self.call(name, span, None);
        }
        match <[Ast; 1]>::try_from(self.separated(")", Self::expression)?) {
            Ok([Ast { kind: Kind::Select(operands, _), .. }]) => Ok(Kind::Select(operands, Selection::Presence)),
            _ => Err(Flaw::new(span, "has takes one field, as in has(input.tag)")),
        }
    }

    /// Its name is the current token.
    pub(super) fn method(&mut self, receiver: Ast, name: &'a str) -> Parsed<Kind> {
        let span = self.span();
        self.next += 2;
        if let Some(&(_, kind, widths, takes_filter)) = LOOPS.iter().find(|(known, ..)| *known == name) {
            let variables = if widths == [2] { "key, value" } else { "x" };
            let misuse = || Flaw::new(span.clone(), format!("write it like {name}({variables}, EXPRESSION)"));
            let width = widths.iter().copied().find(|width| self.bind(*width)).ok_or_else(misuse)?;
            let mut parts = self.separated(")", Self::expression)?;
            self.locals.truncate(self.locals.len() - width);
            let body = parts.pop().filter(|_| parts.len() <= usize::from(takes_filter)).ok_or_else(misuse)?;
            return Ok(Kind::Loop(
                Loop { kind, over: receiver, binds_two: width == 2, filter: parts.pop(), body }.into(),
            ));
        }
        if !matches!(name, "or" | "orValue") {
            return self.call(name, span, Some(receiver));
        }
        let [fallback] = <[Ast; 1]>::try_from(self.separated(")", Self::expression)?)
            .map_err(|_| Flaw::new(span, format!("{name} takes 1 argument")))?;
        Ok(Kind::Fallback { operands: [receiver, fallback].into(), unwraps: name == "orValue" })
    }

    /// Takes a loop's variables, if so many different names come next.
    fn bind(&mut self, width: usize) -> bool {
        let name = |at: usize| match *self.peek(2 * at) {
            Token::Word(name) if self.is_at(2 * at + 1, ",") && !matches!(name, "true" | "false" | "null") => {
                Some(name)
            }
            _ => None,
        };
        let names: Option<Vec<&str>> = (0..width).map(name).collect();
        let Some(names) = names.filter(|names| names.first() != names.get(1)) else { return false };
        self.locals.extend(names);
        self.next += 2 * width;
        true
    }

    fn call(&mut self, name: &str, span: Range<usize>, receiver: Option<Ast>) -> Parsed<Kind> {
        if name == "matches" {
            return self.matches(span, receiver);
        }
        let style = if receiver.is_some() { Style::Method } else { Style::Global };
        let function = library::find(name, style).ok_or_else(|| Flaw::new(span.clone(), unknown(name, style)))?;
        let given = self.separated(")", Self::expression)?;
        let (least, most) = (*function.arguments.start(), *function.arguments.end());
        if !function.arguments.contains(&given.len()) {
            let count = match most - least {
                0 => least.to_string(),
                1 | 2 => format!("{least} to {most}"),
                _ => format!("at least {least}"),
            };
            let plural = if count == "1" || count.ends_with(" 1") { "" } else { "s" };
            return Err(Flaw::new(span, format!("{name} takes {count} argument{plural}, not {}", given.len())));
        }
        let arguments: Vec<Ast> = receiver.into_iter().chain(given).collect();
        if let Some(last) = arguments.last()
            && let Some(text) = last.as_string()
        {
            library::check_constant(name, arguments.len(), text).map_err(|it| Flaw::new(last.span.clone(), it))?;
        }
        Ok(Kind::Call(function, arguments))
    }

    fn matches(&mut self, span: Range<usize>, receiver: Option<Ast>) -> Parsed<Kind> {
        let operands: Vec<Ast> = receiver.into_iter().chain(self.separated(")", Self::expression)?).collect();
        let operands: Box<[Ast; 2]> =
            operands.try_into().map_err(|_| Flaw::new(span, "write it like a.matches('^v[0-9]+$')"))?;
        let regex = operands[1].as_string().map(library::regex).transpose();
        let regex = regex.map_err(|problem| Flaw::new(operands[1].span.clone(), problem))?;
        Ok(Kind::Matches(operands, regex))
    }
}

fn names(style: Style) -> impl Iterator<Item = &'static str> {
    let macros = LOOPS.iter().map(|(name, ..)| *name).chain(["or", "orValue", "matches"]);
    library::names(style).chain(macros.filter(move |_| style == Style::Method))
}

/// The methods, or else the functions that stand by themselves.
pub fn function_names(are_methods: bool) -> impl Iterator<Item = &'static str> {
    names(if are_methods { Style::Method } else { Style::Global }).chain((!are_methods).then_some("has"))
}

fn unknown(name: &str, style: Style) -> String {
    let is_spelled = |known: &&str| known.rsplit('.').next() == Some(name);
    match (names(Style::Global).find(is_spelled), style) {
        (Some(known), _) => format!("there is no such {name}; write {known}(…)"),
        (_, Style::Global) if names(Style::Method).any(|known| known == name) => {
            format!("{name} is a method; write it like a.{name}(…)")
        }
        _ if matches!(name, "len" | "length" | "count") => format!("unknown function {name:?}; write size(…)"),
        _ => format!("unknown function {name:?}{}", suggestion(name, names(style))),
    }
}
