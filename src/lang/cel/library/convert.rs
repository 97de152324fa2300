//! From one type to another. A text that does not convert is not quoted, since it may be sensitive.

use super::{Fault, Function, Outcome, global, time};
use crate::lang::cel::json::{scalar_text, seconds_text};
use crate::lang::cel::value::Value;
use crate::lang::{Budget, cost};

pub const FUNCTIONS: &[Function] = &[
    global("dyn", 1..=1, |it, _| Ok(it[0].clone())).keeping(),
    global("type", 1..=1, |it, _| Ok(Value::Type(it[0].type_name()))).keeping(),
    global("int", 1..=1, |it, _| whole(&it[0])?.try_into().map(Value::Int).map_err(|_| OUT_OF_RANGE.into())),
    global("uint", 1..=1, |it, _| whole(&it[0])?.try_into().map(Value::Uint).map_err(|_| OUT_OF_RANGE.into())),
    global("double", 1..=1, |it, _| double(&it[0])).of_any_number(),
    global("string", 1..=1, |it, budget| string(&it[0], budget)).of_any_number().costing(cost::LOOKUP),
    global("bool", 1..=1, |it, _| boolean(&it[0])),
    global("bytes", 1..=1, |it, budget| match &it[0] {
        Value::String(text) => Ok(Value::bytes(text.as_bytes(), budget)?),
        bytes @ Value::Bytes(_) => Ok(bytes.clone()),
        _ => Err(Fault::Types),
    }),
];

const OUT_OF_RANGE: &str = "the number is out of range";

fn whole(value: &Value) -> Result<i128, Fault> {
    match value {
        // The lowest int is also what rounding makes of numbers below it.
        Value::Double(number) if number.is_nan() || *number <= i64::MIN as f64 => Err(OUT_OF_RANGE.into()),
        Value::Double(number) => Ok(*number as i128),
        Value::String(text) => text.parse().map_err(|_| "the string does not spell a whole number".into()),
        Value::Timestamp(time) => Ok(time::since_epoch(*time).as_nanos().div_euclid(1_000_000_000)),
        _ => value.as_integer().ok_or(Fault::Types),
    }
}

fn double<'a>(value: &Value) -> Outcome<'a> {
    let (Value::String(text) | Value::Written(text)) = value else {
        return value.as_double().map(Value::Double).ok_or(Fault::Types);
    };
    match text.parse::<f64>() {
        Ok(number) if number.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) => Err(OUT_OF_RANGE.into()),
        Ok(number) => Ok(Value::Double(number)),
        Err(_) => Err("the string does not spell a number".into()),
    }
}

fn string<'a>(value: &Value<'a>, budget: &Budget) -> Outcome<'a> {
    Ok(match value {
        Value::String(_) => value.clone(),
        Value::Bytes(bytes) => Value::string(str::from_utf8(bytes).map_err(|_| "the bytes are not UTF-8")?, budget)?,
        Value::Duration(duration) => Value::string(&(seconds_text(*duration) + "s"), budget)?,
        Value::Null | Value::Type(_) => return Err(Fault::Types),
        _ => Value::of_text(scalar_text(value).ok_or(Fault::Types)?, budget)?,
    })
}

fn boolean<'a>(value: &Value) -> Outcome<'a> {
    match value {
        Value::Bool(flag) => Ok(Value::Bool(*flag)),
        Value::String(text) if ["1", "t", "T", "true", "True", "TRUE"].contains(&&**text) => Ok(Value::Bool(true)),
        Value::String(text) if ["0", "f", "F", "false", "False", "FALSE"].contains(&&**text) => Ok(Value::Bool(false)),
        Value::String(_) => Err("the string does not spell true or false".into()),
        _ => Err(Fault::Types),
    }
}
