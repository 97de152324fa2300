//! What CEL's functions and operators take and give.

use super::describe::families;
use super::expr::{Typer, boolean, optional};
use super::finding::Problem;
use super::inquiry::CURSOR;
use super::select::outside_enum;
use super::shape::{Kind, Origin, Shape, Type, is_documented};
use super::variables::string;
use crate::lang::ast::{self, Ast, Constant};

const STRING: &[&str] = &["a string"];
const LIST: &[&str] = &["a list"];

impl<'a> Typer<'_, 'a> {
    pub fn call(&mut self, name: &str, arguments: &'a [Ast]) -> Type<'a> {
        let before = self.problems.len();
        let types = Vec::from_iter(arguments.iter().map(|it| self.ast(it)));
        let Some(first) = types.first() else { return Type::Any };
        let (plain, list_of) = (Type::plain, |items| Type::plain(Kind::list(items)));
        let (takes, gives): (&[&str], _) = match name {
            "dyn" => {
                self.problems.truncate(before);
                return Type::Any;
            }
            "==" | "!=" | "<" | "<=" | ">" | ">=" => {
                let (sides, types) = ([&arguments[0], &arguments[1]], [first, &types[1]]);
                let shown = sides.map(|side| self.shown(side));
                if self.are_comparable(sides, types, &shown) && matches!(name, "==" | "!=") {
                    self.check_word(sides[1], types[0], &shown[0]);
                    self.check_word(sides[0], types[1], &shown[1]);
                }
                (&[], boolean())
            }
            "in" => {
                self.contains(arguments, [first, &types[1]]);
                (&[], boolean())
            }
            "+" | "-" | "*" | "/" | "%" => (&[], self.compute(name, arguments, &types)),
            "!" => (&["a boolean"], boolean()),
            "contains" | "startsWith" | "endsWith" | "matches" => (STRING, boolean()),
            "lowerAscii" | "upperAscii" | "trim" | "charAt" | "substring" | "replace" | "strings.quote" => {
                (STRING, string())
            }
            "indexOf" | "lastIndexOf" => (&["a string", "a list"], plain(Kind::Integer)),
            "split" => (STRING, list_of(string())),
            "size" => (&["a string", "a list", "an object", "bytes"], plain(Kind::Integer)),
            "join" => (LIST, string()),
            "first" | "last" => (LIST, optional(first.items())),
            "slice" | "distinct" | "sort" => (LIST, list_of(first.items())),
            "flatten" | "unwrapOpt" | "optional.unwrap" => (LIST, list_of(Type::Any)),
            "sum" => (LIST, Type::Any),
            "merge" => (&["an object"], Type::Any),
            "lists.range" => (&["a number"], list_of(plain(Kind::Integer))),
            "string" | "format" | "sha256" | "base64.encode" | "json.encode" => (&[], string()),
            "int" | "uint" => (&[], plain(Kind::Integer)),
            "double" => (&[], plain(Kind::Number)),
            "bool" | "hasValue" | "math.isNaN" | "math.isInf" | "math.isFinite" => (&[], boolean()),
            "bytes" | "base64.decode" => (&[], plain(Kind::Bytes)),
            "timestamp" => (&[], plain(Kind::Timestamp)),
            "duration" => (&[], plain(Kind::Duration)),
            "value" => (&[], first.unwrapped().0),
            "optional.of" | "optional.ofNonZeroValue" => (&[], optional(first.clone())),
            _ if name.starts_with("get") => (&["a timestamp", "a duration"], plain(Kind::Integer)),
            _ if name.starts_with("math.") => (&["a number", "a list"], plain(Kind::Number)),
            _ => (&[], Type::Any),
        };
        if !takes.is_empty() {
            self.expect(&arguments[0], first, takes);
        }
        gives
    }

    /// Reports them if they are not.
    fn are_comparable(&mut self, sides: [&Ast; 2], types: [&Type; 2], shown: &[String; 2]) -> bool {
        let [Some(left), Some(right)] = types.map(Type::present) else { return true };
        if left.iter().any(|one| right.iter().any(|other| one.kind.family() == other.kind.family())) {
            return true;
        }
        let [one, other] =
            [(&shown[0], &left), (&shown[1], &right)].map(|(it, shapes)| format!("{it} is {}", families(shapes)));
        let problem = Problem::new(
            is_documented(&left) || is_documented(&right),
            format!("{one} and {other}, so they cannot be compared"),
        );
        self.problems.push((sides[0].span.start..sides[1].span.end, problem));
        false
    }

    /// For a side that may be a constant, which the other is to equal.
    fn check_word(&mut self, side: &Ast, other: &Type<'a>, shown: &str) {
        let (text, family) = match &side.kind {
            ast::Kind::Constant(Constant::String(text)) if !text.is_empty() => (text.to_string(), "a string"),
            ast::Kind::Constant(Constant::Int(number)) => (number.to_string(), "a number"),
            _ => return,
        };
        if text == CURSOR {
            self.at_cursor = Some(other.clone());
        }
        let shapes = other.present().unwrap_or_default();
        let alike = Vec::from_iter(shapes.iter().filter(|it| it.kind.family() == family));
        self.problems.extend(outside_enum(&text, &alike, shown).map(|it| (side.span.clone(), it)));
    }

    fn contains(&mut self, sides: &[Ast], [item, holder]: [&Type<'a>; 2]) {
        self.expect(&sides[1], holder, &["a list", "an object"]);
        let shown = [self.shown(&sides[0]), format!("each item of {}", self.shown(&sides[1]))];
        let is_list = holder.present().is_some_and(|all| all.iter().all(|it| matches!(it.kind, Kind::List(_))));
        if is_list && self.are_comparable([&sides[0], &sides[1]], [item, &holder.items()], &shown) {
            self.check_word(&sides[0], &holder.items(), &shown[1]);
            if let ast::Kind::List(listed) = &sides[1].kind {
                listed.iter().for_each(|it| self.check_word(&it.value, item, &shown[0]));
            }
        }
    }

    fn compute(&mut self, sign: &str, operands: &[Ast], types: &[Type<'a>]) -> Type<'a> {
        let each: Option<Vec<_>> = types.iter().map(Type::present).collect();
        let Some([left, right]) = each.as_deref() else { return Type::Any };
        let result = |one: &Shape<'a>, other: &Shape<'a>| match (&one.kind, sign, &other.kind) {
            (Kind::Integer, _, Kind::Integer) => Some(Kind::Integer),
            (Kind::Integer | Kind::Number, _, Kind::Integer | Kind::Number) => Some(Kind::Number),
            (Kind::String, "+", Kind::String) | (Kind::Bytes, "+", Kind::Bytes) => Some(one.kind.clone()),
            (Kind::List(one), "+", Kind::List(other)) => {
                Some(Kind::list(Type::union(one.iter().chain(&**other).cloned())))
            }
            (Kind::Timestamp, "+" | "-", Kind::Duration) | (Kind::Duration, "+", Kind::Timestamp) => {
                Some(Kind::Timestamp)
            }
            (Kind::Timestamp, "-", Kind::Timestamp) | (Kind::Duration, "+" | "-", Kind::Duration) => {
                Some(Kind::Duration)
            }
            _ => None,
        };
        let kinds = Vec::from_iter(left.iter().flat_map(|one| right.iter().filter_map(|other| result(one, other))));
        if kinds.is_empty() {
            let (takes, hint) = (
                format!("{} and {}", families(left), families(right)),
                "convert with string(), int(), double() or timestamp()",
            );
            let problem = Problem::new(
                is_documented(left) || is_documented(right),
                format!("{sign} does not take {takes}; {hint}"),
            );
            self.problems.push((operands[0].span.start..operands[1].span.end, problem));
        }
        Type::of(kinds.into_iter().map(|kind| Shape::new(kind, Origin::Tree)))
    }
}
