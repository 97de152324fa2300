//! What can be told of an expression without any data.

use std::ops::Range;

use super::ast::{Ast, Constant, Kind, Variable};
use super::{Flaw, Program};
use crate::base::unknown;

/// A variable, and the keys by which the expression goes into it, as far as those are spelled out.
pub struct Use<'a> {
    pub variable: Variable,
    pub span: Range<usize>,
    pub keys: Vec<(&'a str, Range<usize>)>,
}

impl Use<'_> {
    /// Whether it can read that field of the variable.
    pub fn reaches(&self, variable: Variable, field: &str) -> bool {
        self.variable == variable && self.keys.first().is_none_or(|(key, _)| *key == field)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum NumberType {
    Integer,
    Double,
}

impl Program {
    pub fn uses(&self) -> Vec<Use<'_>> {
        let (mut uses, mut pending) = (Vec::new(), vec![&self.root]);
        while let Some(ast) = pending.pop() {
            match as_use(ast) {
                Some(found) => uses.push(found),
                None => pending.extend(ast.kind.children().into_iter().rev()),
            }
        }
        uses
    }

    /// Its one use, if it does nothing but select.
    pub fn selection(&self) -> Option<Use<'_>> {
        as_use(&self.root)
    }

    pub fn has_aliases(&self) -> bool {
        self.has_aliases
    }

    /// Some of its tree, as an expression of its own.
    fn part(&self, ast: &Ast) -> Option<Self> {
        Self::parse(&self.source[ast.span.clone()]).ok()
    }

    /// The operands of its outermost `&&`, if it is one.
    pub fn conjuncts(&self) -> Option<Vec<Self>> {
        let Kind::Logic { deciding: false, operands } = &self.root.kind else { return None };
        operands.iter().map(|operand| self.part(operand)).collect()
    }

    pub fn sides_of_equality(&self) -> Option<[Self; 2]> {
        match &self.root.kind {
            Kind::Call(function, sides) if function.name == "==" => {
                Some([self.part(&sides[0])?, self.part(&sides[1])?])
            }
            _ => None,
        }
    }

    /// The places in variables that it reads, such as `input.commits[0].id`.
    pub fn selections(&self) -> Vec<Self> {
        fn only_selects(ast: &Ast) -> bool {
            match &ast.kind {
                Kind::Select(operands, _) => {
                    matches!(operands[1].kind, Kind::Constant(_)) && only_selects(&operands[0])
                }
                kind => matches!(kind, Kind::Variable(_)),
            }
        }
        let (mut found, mut pending) = (Vec::new(), vec![&self.root]);
        while let Some(ast) = pending.pop() {
            match only_selects(ast) {
                true => found.extend(self.part(ast)),
                false => pending.extend(ast.kind.children().into_iter().rev()),
            }
        }
        found
    }

    /// Whether it goes into an alias by a key, as `region.name` does.
    pub fn selects_from_alias(&self) -> bool {
        fn search(ast: &Ast) -> bool {
            matches!(&ast.kind, Kind::Select(operands, _) if matches!(operands[0].kind, Kind::Alias(_)))
                || ast.kind.children().into_iter().any(search)
        }
        self.has_aliases && search(&self.root)
    }

    /// Each field that a variable never has.
    pub fn unknown_fields(&self) -> impl Iterator<Item = Flaw> {
        self.uses().into_iter().filter_map(|Use { variable, keys, .. }| match (variable, &keys[..]) {
            (Variable::Response | Variable::Event, [("headers", _), (name, span), ..])
                if name.contains(char::is_uppercase) =>
            {
                let hint = name.to_lowercase();
                Some(Flaw::new(span.clone(), format!("headers have their names in lower case; write {hint}")))
            }
            (_, [(field, span), ..]) => {
                let message = match variable.fields().filter(|fields| !fields.contains(field))? {
                    _ if (variable, *field) == (Variable::Run, "token") => {
                        "a token cannot be computed with; place it as {{$$.run.token}}".into()
                    }
                    [] => format!("{variable} has no fields"),
                    fields => unknown(&format!("field of {variable}"), field, fields),
                };
                Some(Flaw::new(span.clone(), message))
            }
            _ => None,
        })
    }

    /// Each `/` that drops the remainder or not, depending on how the data spells its numbers.
    pub fn doubtful_divisions(&self) -> Vec<Flaw> {
        let (mut found, mut pending) = (Vec::new(), vec![&self.root]);
        while let Some(ast) = pending.pop() {
            if matches!(ast.kind, Kind::Call(function, _) if function.name == "/") && number_type(ast).is_none() {
                let hint = "make a side a double, as in double(a) / b or a / 100.0, or both ints with int()";
                let message = format!("this / drops the remainder if both sides are integers; {hint}");
                found.push(Flaw::new(ast.span.clone(), message));
            }
            pending.extend(ast.kind.children());
        }
        found
    }

    /// The flaw of the key at `span`, if it is only the start of one with dashes.
    pub fn dashed_key_at(&self, span: &Range<usize>) -> Option<Flaw> {
        dashed_key(&self.source, span.end + 1)
    }
}

/// `at` follows a dash. In `steps.my-step`, that dash subtracts.
pub(super) fn dashed_key(source: &str, at: usize) -> Option<Flaw> {
    let is_in_key = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    let (before, after) = source.split_at_checked(at).filter(|(before, _)| before.ends_with('-'))?;
    let holder = before.trim_end_matches(is_in_key);
    let span = holder.len()..source.len() - after.trim_start_matches(is_in_key).len();
    let holder = holder.trim_end_matches('?').strip_suffix('.')?;
    let holder = &holder[holder.trim_end_matches(|c| is_in_key(c) || c == '.').len()..];
    let key = &source[span.clone()];
    Some(Flaw::new(span, format!("a dash in a name subtracts; write {holder}['{key}']")))
}

fn as_use(ast: &Ast) -> Option<Use<'_>> {
    match &ast.kind {
        Kind::Variable(variable) => Some(Use { variable: *variable, span: ast.span.clone(), keys: Vec::new() }),
        Kind::Select(operands, _) => {
            let (key, mut found) = (operands[1].as_string()?, as_use(&operands[0])?);
            found.keys.push((key, operands[1].span.clone()));
            Some(found)
        }
        _ => None,
    }
}

/// `None` unless it is certain.
fn number_type(ast: &Ast) -> Option<NumberType> {
    match &ast.kind {
        Kind::Constant(Constant::Int(_) | Constant::Uint(_)) | Kind::Variable(Variable::Index) => {
            Some(NumberType::Integer)
        }
        Kind::Constant(Constant::Double(_)) => Some(NumberType::Double),
        Kind::Conditional(operands) => number_type(&operands[1]).filter(|it| number_type(&operands[2]) == Some(*it)),
        Kind::Call(function, operands) => match function.name {
            "double" | "math.sqrt" => Some(NumberType::Double),
            "int" | "uint" | "size" | "indexOf" | "lastIndexOf" | "%" => Some(NumberType::Integer),
            name if name.starts_with("get") || name.starts_with("math.bit") => Some(NumberType::Integer),
            "+" | "-" | "*" | "/" | "math.abs" | "math.ceil" | "math.floor" | "math.round" | "math.trunc" => {
                let types: Vec<_> = operands.iter().map(number_type).collect();
                let has_double = types.contains(&Some(NumberType::Double));
                if has_double { Some(NumberType::Double) } else { types.into_iter().reduce(Option::and)? }
            }
            _ => None,
        },
        _ => None,
    }
}
