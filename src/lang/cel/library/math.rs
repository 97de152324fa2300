//! `math.…`. What takes a double takes an integer too, since JSON writes `10.0` as `10` when it likes.

use std::cmp::Ordering;

use super::operators::OVERFLOW;
use super::{Fault, Function, Outcome, global};
use crate::lang::Budget;
use crate::lang::cel::compare::{is_number, order};
use crate::lang::cel::map::cost_of_placing;
use crate::lang::cel::value::Value;

pub const FUNCTIONS: &[Function] = &[
    global("math.greatest", 1..=usize::MAX, |it, budget| extreme(it, Ordering::Greater, budget)).of_any_number(),
    global("math.least", 1..=usize::MAX, |it, budget| extreme(it, Ordering::Less, budget)).of_any_number(),
    global("math.ceil", 1..=1, |it, _| rounded(&it[0], f64::ceil)),
    global("math.floor", 1..=1, |it, _| rounded(&it[0], f64::floor)),
    global("math.round", 1..=1, |it, _| rounded(&it[0], f64::round)),
    global("math.trunc", 1..=1, |it, _| rounded(&it[0], f64::trunc)),
    global("math.abs", 1..=1, |it, _| match it[0] {
        Value::Int(number) => Ok(Value::Int(number.checked_abs().ok_or(OVERFLOW)?)),
        _ => rounded(&it[0], f64::abs),
    }),
    global("math.sign", 1..=1, |it, _| match it[0] {
        Value::Int(number) => Ok(Value::Int(number.signum())),
        Value::Uint(number) => Ok(Value::Uint(number.min(1))),
        _ => rounded(&it[0], |number| if number == 0.0 { 0.0 } else { number.signum() }),
    }),
    global("math.sqrt", 1..=1, |it, _| Ok(Value::Double(double(&it[0])?.sqrt()))),
    global("math.isNaN", 1..=1, |it, _| Ok(Value::Bool(double(&it[0])?.is_nan()))).of_any_number(),
    global("math.isInf", 1..=1, |it, _| Ok(Value::Bool(double(&it[0])?.is_infinite()))).of_any_number(),
    global("math.isFinite", 1..=1, |it, _| Ok(Value::Bool(double(&it[0])?.is_finite()))).of_any_number(),
    global("math.bitAnd", 2..=2, |it, _| bitwise(&it[0], &it[1], |a, b| a & b)),
    global("math.bitOr", 2..=2, |it, _| bitwise(&it[0], &it[1], |a, b| a | b)),
    global("math.bitXor", 2..=2, |it, _| bitwise(&it[0], &it[1], |a, b| a ^ b)),
    global("math.bitNot", 1..=1, |it, _| bitwise(&it[0], &it[0], |a, _| !a)),
    global("math.bitShiftLeft", 2..=2, |it, _| shifted(it, u64::checked_shl)),
    global("math.bitShiftRight", 2..=2, |it, _| shifted(it, u64::checked_shr)),
];

fn double(value: &Value) -> Result<f64, Fault> {
    // A number of JSON is finite, however long.
    if let Value::Written(_) = value { Ok(0.0) } else { value.as_double().ok_or(Fault::Types) }
}

fn extreme<'a>(arguments: &[Value<'a>], wanted: Ordering, budget: &Budget) -> Outcome<'a> {
    let numbers = match arguments {
        [Value::List(list)] => list.items(budget),
        _ => Box::new(arguments.iter().cloned().map(Ok)),
    };
    let mut best = None;
    for number in numbers {
        let number = number?;
        budget.spend(cost_of_placing(&number, 1) + best.as_ref().map_or(0, |best| cost_of_placing(best, 1)))?;
        if !is_number(&number) {
            return Err(format!("{} is not a number", number.kind()).into());
        }
        if order(&number, best.as_ref().unwrap_or(&number))? == wanted || best.is_none() {
            best = Some(number);
        }
    }
    best.ok_or_else(|| "the list is empty".into())
}

/// An integer stays as it is.
fn rounded<'a>(value: &Value<'a>, round: fn(f64) -> f64) -> Outcome<'a> {
    match value {
        Value::Double(number) => Ok(Value::Double(round(*number))),
        Value::Int(_) | Value::Uint(_) => Ok(value.clone()),
        _ => Err(Fault::Types),
    }
}

fn bitwise<'a>(left: &Value, right: &Value, combine: impl Fn(u64, u64) -> u64) -> Outcome<'a> {
    match (left, right) {
        (Value::Int(a), Value::Int(b)) => Ok(Value::Int(combine(a.cast_unsigned(), b.cast_unsigned()).cast_signed())),
        (Value::Uint(a), Value::Uint(b)) => Ok(Value::Uint(combine(*a, *b))),
        _ => Err(Fault::Types),
    }
}

/// Zeros come in from either side, also for a negative number.
fn shifted<'a>(arguments: &[Value], shift: fn(u64, u32) -> Option<u64>) -> Outcome<'a> {
    let [number, Value::Int(places)] = arguments else { return Err(Fault::Types) };
    let places = u32::try_from((*places).min(64)).map_err(|_| "the shift is negative")?;
    bitwise(number, number, |bits, _| shift(bits, places).unwrap_or(0))
}
