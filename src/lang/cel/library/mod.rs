//! Every function and operator, in one table for each topic.

mod convert;
mod encoders;
mod format;
mod lists;
mod math;
mod operators;
mod optionals;
mod strings;
mod time;

use std::fmt;
use std::ops::RangeInclusive;

pub use lists::sorted_by_key;
pub use strings::regex;

use super::value::Value;
use crate::lang::Budget;

const TABLES: [&[Function]; 8] = [
    operators::FUNCTIONS,
    convert::FUNCTIONS,
    strings::FUNCTIONS,
    lists::FUNCTIONS,
    math::FUNCTIONS,
    time::FUNCTIONS,
    encoders::FUNCTIONS,
    optionals::FUNCTIONS,
];

type Outcome<'a> = Result<Value<'a>, Fault>;
/// A method's receiver is its first argument. The bytes of each string among them have been paid for once.
type Run = for<'a> fn(&[Value<'a>], &Budget) -> Outcome<'a>;

pub struct Function {
    pub name: &'static str,
    style: Style,
    /// Not counting a receiver.
    pub arguments: RangeInclusive<usize>,
    pub run: Run,
    pub effect: Effect,
    /// If not, a number that fits no type is an error before it runs.
    pub takes_any_number: bool,
    /// Of each call, beside what it pays for itself.
    pub cost: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Global,
    Method,
    Operator,
}

/// What a function does with a sensitive argument.
#[derive(Clone, Copy)]
pub enum Effect {
    /// Any string or number that it gives is made from it. A list or a map that it gives has only what it was given.
    Computes,
    /// It gives a list or a map of new values.
    Splits,
    /// It hands it on as it is, or tells nothing of its content.
    Keeps,
}

pub enum Fault {
    /// It does not take arguments of these types.
    Types,
    Other(String),
}

impl<T: Into<String>> From<T> for Fault {
    fn from(problem: T) -> Self {
        Self::Other(problem.into())
    }
}

const fn global(name: &'static str, arguments: RangeInclusive<usize>, run: Run) -> Function {
    let cost = crate::lang::cost::VISIT;
    Function { name, style: Style::Global, arguments, run, effect: Effect::Computes, takes_any_number: false, cost }
}

const fn method(name: &'static str, arguments: RangeInclusive<usize>, run: Run) -> Function {
    Function { style: Style::Method, ..global(name, arguments, run) }
}

impl Function {
    const fn keeping(self) -> Self {
        Self { effect: Effect::Keeps, takes_any_number: true, ..self }
    }

    const fn splitting(self) -> Self {
        Self { effect: Effect::Splits, ..self }
    }

    const fn of_any_number(self) -> Self {
        Self { takes_any_number: true, ..self }
    }

    const fn costing(self, cost: usize) -> Self {
        Self { cost, ..self }
    }

    pub fn refusal(&self, arguments: &[Value]) -> String {
        let kinds: Vec<String> = arguments.iter().map(Value::kind).collect();
        let hint = match arguments {
            _ if arguments.iter().any(|it| matches!(it, Value::Optional(_))) => "; unwrap it with orValue(…)",
            [Value::String(_), _] | [_, Value::String(_)] if self.style == Style::Operator && self.name != "in" => {
                "; convert with string(), int(), double() or timestamp()"
            }
            _ => "",
        };
        format!("{} does not take {}{hint}", self.name, kinds.join(" and "))
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

fn all(style: Style) -> impl Iterator<Item = &'static Function> {
    TABLES.into_iter().flatten().filter(move |function| function.style == style)
}

pub fn names(style: Style) -> impl Iterator<Item = &'static str> {
    all(style).map(|function| function.name)
}

pub fn find(name: &str, style: Style) -> Option<&'static Function> {
    all(style).find(|function| function.name == name)
}

pub fn operator(sign: &str, operands: usize) -> &'static Function {
    let found = all(Style::Operator).find(|it| it.name == sign && it.arguments.contains(&operands));
    found.expect("the parser knows only the operators that there are")
}

pub fn is_namespace(word: &str) -> bool {
    names(Style::Global).any(|name| name.split_once('.').is_some_and(|(namespace, _)| namespace == word))
}

/// Checks a string that is spelled out as the last of `count` arguments, so that `validate` can refuse it.
pub fn check_constant(function: &str, count: usize, text: &str) -> Result<(), String> {
    match (function, count) {
        ("duration", 1) => time::parse_duration(text).map(drop),
        ("timestamp", 1) => time::parse_timestamp(text).map(drop),
        ("format", 3) => time::zone(text).map(drop),
        (_, 2) if function.starts_with("get") => time::zone(text).map(drop),
        _ => Ok(()),
    }
}

fn count<'a>(count: usize) -> Value<'a> {
    Value::Int(count as i64)
}
