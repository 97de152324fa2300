//! Arithmetic, comparison and membership.

use std::cmp::Ordering;

use super::{Fault, Function, Outcome, Run, Style, global, time};
use crate::lang::cel::compare::{are_equal, check_is_no_mixup, order};
use crate::lang::cel::eval::decide;
use crate::lang::cel::value::{Str, Value};
use crate::lang::{Budget, cost};

const fn operator(sign: &'static str, operands: usize, run: Run) -> Function {
    Function { style: Style::Operator, ..global(sign, operands..=operands, run) }
}

pub const FUNCTIONS: &[Function] = &[
    operator("==", 2, |it, budget| Ok(Value::Bool(equals(&it[0], &it[1], budget)?))).keeping(),
    operator("!=", 2, |it, budget| Ok(Value::Bool(!equals(&it[0], &it[1], budget)?))).keeping(),
    operator("<", 2, |it, _| ordered(it, Ordering::is_lt)).keeping(),
    operator("<=", 2, |it, _| ordered(it, Ordering::is_le)).keeping(),
    operator(">", 2, |it, _| ordered(it, Ordering::is_gt)).keeping(),
    operator(">=", 2, |it, _| ordered(it, Ordering::is_ge)).keeping(),
    operator("in", 2, is_in).keeping(),
    operator("!", 1, |it, _| if let Value::Bool(flag) = it[0] { Ok(Value::Bool(!flag)) } else { Err(Fault::Types) }),
    operator("-", 1, |it, _| negate(&it[0])),
    operator("+", 2, |it, budget| add(&it[0], &it[1], budget)),
    operator("-", 2, |it, _| subtract(&it[0], &it[1])),
    operator("*", 2, |it, _| compute(&it[0], &it[1], i128::checked_mul, Some(|a, b| a * b))),
    operator("/", 2, |it, _| compute(&it[0], &it[1], i128::checked_div, Some(|a, b| a / b))),
    operator("%", 2, |it, _| compute(&it[0], &it[1], i128::checked_rem, None)),
];

pub const OVERFLOW: &str = "the result does not fit 64 bits";

fn ordered<'a>(operands: &[Value], holds: fn(Ordering) -> bool) -> Outcome<'a> {
    Ok(Value::Bool(holds(order(&operands[0], &operands[1])?)))
}

fn equals(left: &Value, right: &Value, budget: &Budget) -> Result<bool, String> {
    if let (Value::String(text), other) | (other, Value::String(text)) = (left, right)
        && !matches!(other, Value::String(_))
    {
        budget.spend(cost::LOOKUP + text.len() * cost::SCAN)?;
    }
    Ok(are_equal(left, right, budget)? || check_is_no_mixup(left, right).map(|()| false)?)
}

fn is_in<'a>(operands: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    Ok(Value::Bool(match operands {
        [wanted, Value::List(list)] => {
            return Ok(decide(true, list.items(budget).map(|item| equals(wanted, &item?, budget)), budget)?);
        }
        [key, Value::Map(map)] => map.get(key, budget)?.is_some(),
        _ => return Err(Fault::Types),
    }))
}

fn negate<'a>(value: &Value) -> Outcome<'a> {
    match *value {
        Value::Int(number) => Ok(Value::Int(number.checked_neg().ok_or(OVERFLOW)?)),
        Value::Double(number) => Ok(Value::Double(-number)),
        Value::Duration(duration) => time::duration(duration.checked_neg()),
        _ => Err(Fault::Types),
    }
}

/// Two integers give one. An integer and a double mix, as doubles.
fn compute<'a>(
    left: &Value,
    right: &Value,
    on_integers: fn(i128, i128) -> Option<i128>,
    on_doubles: Option<fn(f64, f64) -> f64>,
) -> Outcome<'a> {
    let Some((a, b)) = left.as_integer().zip(right.as_integer()) else {
        let ((a, b), on_doubles) = left.as_double().zip(right.as_double()).zip(on_doubles).ok_or(Fault::Types)?;
        return Ok(Value::Double(on_doubles(a, b)));
    };
    let result = on_integers(a, b).ok_or(if b == 0 { "it divides by zero" } else { OVERFLOW })?;
    let (signed, unsigned) = (result.try_into().map(Value::Int), result.try_into().map(Value::Uint));
    // JSON does not say which of the two an integer is, so they mix too.
    let fitting = match (left, right) {
        (Value::Int(_), Value::Int(_)) => signed,
        (Value::Uint(_), Value::Uint(_)) => unsigned,
        _ => signed.or(unsigned),
    };
    fitting.map_err(|_| OVERFLOW.into())
}

pub fn add<'a>(left: &Value<'a>, right: &Value<'a>, budget: &Budget) -> Outcome<'a> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => {
            budget.hold(left.len() + right.len())?;
            Ok(Value::String(Str::Shared([&**left, right].concat().into())))
        }
        (Value::Bytes(left), Value::Bytes(right)) => {
            budget.hold(left.len() + right.len())?;
            Ok(Value::Bytes([&**left, right].concat().into()))
        }
        (Value::List(left), Value::List(right)) => {
            Ok(Value::list(left.items(budget).chain(right.items(budget)), budget)?)
        }
        (Value::Duration(left), Value::Duration(right)) => time::duration(left.checked_add(*right)),
        (Value::Timestamp(time), Value::Duration(length)) | (Value::Duration(length), Value::Timestamp(time)) => {
            time::timestamp(time.checked_add(*length).ok())
        }
        _ => compute(left, right, i128::checked_add, Some(|a, b| a + b)),
    }
}

fn subtract<'a>(left: &Value, right: &Value) -> Outcome<'a> {
    match (left, right) {
        (Value::Duration(left), Value::Duration(right)) => time::duration(left.checked_sub(*right)),
        (Value::Timestamp(time), Value::Duration(length)) => time::timestamp(time.checked_sub(*length).ok()),
        (Value::Timestamp(later), Value::Timestamp(earlier)) => time::duration(Some(later.duration_since(*earlier))),
        _ => compute(left, right, i128::checked_sub, Some(|a, b| a - b)),
    }
}
