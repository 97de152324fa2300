//! Equality, which any two values have, and order, which only some do. Numbers compare by their exact values.

use std::cmp::Ordering;

use super::json::scalar_text;
use super::value::Value;
use crate::base::number;
use crate::lang::{Budget, cost};

pub fn is_number(value: &Value) -> bool {
    matches!(value, Value::Int(_) | Value::Uint(_) | Value::Double(_) | Value::Written(_))
}

/// `None` if one is NaN.
fn order_of_numbers(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Double(left), Value::Double(right)) => left.partial_cmp(right),
        (Value::Double(left), _) if !left.is_finite() => left.partial_cmp(&0.0),
        (_, Value::Double(right)) if !right.is_finite() => 0.0.partial_cmp(right),
        (Value::Written(_), _) | (_, Value::Written(_)) => match (left.clone().settled(), right.clone().settled()) {
            (Ok(left), Ok(right)) => order_of_numbers(&left, &right),
            // The double was rounded, perhaps from the same digits.
            _ if let Some(order) = as_doubles(left, right) => Some(order),
            _ => Some(number::compare(&scalar_text(left)?, &scalar_text(right)?)),
        },
        (Value::Double(_), _) => order_of_numbers(right, left).map(Ordering::reverse),
        (_, Value::Double(double)) => {
            Some(left.as_integer()?.cmp(&(*double as i128)).then(0.0.partial_cmp(&double.fract())?))
        }
        _ => Some(left.as_integer()?.cmp(&right.as_integer()?)),
    }
}

fn as_doubles(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Written(digits), Value::Double(double)) => digits.parse::<f64>().ok()?.partial_cmp(double),
        (Value::Double(_), Value::Written(_)) => as_doubles(right, left).map(Ordering::reverse),
        _ => None,
    }
}

pub fn order(left: &Value, right: &Value) -> Result<Ordering, String> {
    match (left, right) {
        _ if is_number(left) && is_number(right) => {
            order_of_numbers(left, right).ok_or_else(|| "NaN has no order; test for it with math.isNaN".into())
        }
        (Value::Bool(left), Value::Bool(right)) => Ok(left.cmp(right)),
        (Value::String(left), Value::String(right)) => Ok(left.cmp(right)),
        (Value::Bytes(left), Value::Bytes(right)) => Ok(left.cmp(right)),
        (Value::Timestamp(left), Value::Timestamp(right)) => Ok(left.cmp(right)),
        (Value::Duration(left), Value::Duration(right)) => Ok(left.cmp(right)),
        _ => {
            let hint = match (left, right) {
                (Value::String(_), other) | (other, Value::String(_)) if is_number(other) => "; convert with double()",
                (Value::String(_), Value::Timestamp(_)) | (Value::Timestamp(_), Value::String(_)) => {
                    "; convert with timestamp()"
                }
                _ => "",
            };
            Err(format!("{} and {} have no order{hint}", left.kind(), right.kind()))
        }
    }
}

/// For `==`, `!=` and `in`, where false would hide that a string has only to be converted.
pub fn check_is_no_mixup(left: &Value, right: &Value) -> Result<(), String> {
    let ((Value::String(text), other) | (other, Value::String(text))) = (left, right) else { return Ok(()) };
    let (function, is_mixup) = match other {
        Value::Timestamp(_) => ("timestamp", true),
        Value::Duration(_) => ("duration", true),
        Value::Bool(flag) => ("bool", **text == flag.to_string()),
        _ if is_number(other) && number::is_spelled_by(text) => {
            ("double", order_of_numbers(&Value::Written(text.clone()), other) == Some(Ordering::Equal))
        }
        _ => return Ok(()),
    };
    if is_mixup { Err(format!("a string never equals {}; convert it with {function}()", other.kind())) } else { Ok(()) }
}

pub fn are_equal(left: &Value, right: &Value, budget: &Budget) -> Result<bool, String> {
    budget.spend(super::map::cost_of_placing(left, 1) + super::map::cost_of_placing(right, 1))?;
    Ok(match (left, right) {
        _ if is_number(left) && is_number(right) => order_of_numbers(left, right) == Some(Ordering::Equal),
        (Value::Null, Value::Null) | (Value::Optional(None), Value::Optional(None)) => true,
        (Value::Bool(left), Value::Bool(right)) => left == right,
        (Value::String(left), Value::String(right)) => **left == **right,
        (Value::Bytes(left), Value::Bytes(right)) => left == right,
        (Value::Timestamp(left), Value::Timestamp(right)) => left == right,
        (Value::Duration(left), Value::Duration(right)) => left == right,
        (Value::Type(left), Value::Type(right)) => left == right,
        (Value::Optional(Some(left)), Value::Optional(Some(right))) => are_equal(left, right, budget)?,
        // It would be false whatever the optional holds.
        (Value::Optional(_), other) | (other, Value::Optional(_)) if !matches!(other, Value::Optional(_)) => {
            return Err(format!("an optional never equals {}; use orValue(…) or hasValue()", other.kind()));
        }
        (Value::List(left), Value::List(right)) if left.len(budget)? == right.len(budget)? => {
            budget.spend(cost::LOOKUP)?;
            let mut pairs = left.items(budget).zip(right.items(budget));
            !any(&mut pairs, |(left, right)| Ok(!are_equal(&left?, &right?, budget)?))?
        }
        (Value::Map(left), Value::Map(right)) if left.len(budget)? == right.len(budget)? => {
            let (left, right) = (left.entries(budget)?, right.entries(budget)?);
            !any(&mut left.iter().zip(&*right), |(left, right)| {
                Ok(!(are_equal(&left.0, &right.0, budget)? && are_equal(&left.1, &right.1, budget)?))
            })?
        }
        _ => false,
    })
}

/// Stops at the first that passes, or at the first error.
pub fn any<T>(
    items: &mut impl Iterator<Item = T>,
    test: impl FnMut(T) -> Result<bool, String>,
) -> Result<bool, String> {
    items.map(test).find(|outcome| *outcome != Ok(false)).unwrap_or(Ok(false))
}
