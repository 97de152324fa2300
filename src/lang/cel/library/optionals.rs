//! Values that may be absent.

use super::lists::list;
use super::{Fault, Function, Outcome, global, method};
use crate::lang::Budget;
use crate::lang::cel::compare::are_equal;
use crate::lang::cel::value::Value;

pub const FUNCTIONS: &[Function] = &[
    global("optional.none", 0..=0, |_, _| Ok(Value::Optional(None))).keeping(),
    global("optional.of", 1..=1, |it, budget| Ok(Value::optional(Some(it[0].clone()), budget)?)).keeping(),
    global("optional.ofNonZeroValue", 1..=1, |it, budget| {
        Ok(Value::optional((!is_zero(&it[0], budget)?).then(|| it[0].clone()), budget)?)
    })
    .keeping(),
    method("hasValue", 0..=0, |it, _| Ok(Value::Bool(inner(&it[0])?.is_some()))).keeping(),
    method("value", 0..=0, |it, _| inner(&it[0])?.ok_or_else(|| "the optional is empty".into())).keeping(),
    global("optional.unwrap", 1..=1, unwrap).keeping(),
    method("unwrapOpt", 0..=0, unwrap).keeping(),
    method("first", 0..=0, |it, budget| Ok(Value::optional(list(it)?.get(0, budget)?, budget)?)).keeping(),
    method("last", 0..=0, |it, budget| {
        Ok(Value::optional(list(it)?.get(list(it)?.len(budget)?.saturating_sub(1), budget)?, budget)?)
    })
    .keeping(),
];

fn inner<'a>(value: &Value<'a>) -> Result<Option<Value<'a>>, Fault> {
    if let Value::Optional(inner) = value { Ok(inner.as_deref().cloned()) } else { Err(Fault::Types) }
}

fn unwrap<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    let inners = list(arguments)?.items(budget).map(|item| inner(&item?).map_err(|_| "an item is no optional".into()));
    Ok(Value::list(inners.filter_map(Result::transpose), budget)?)
}

fn is_zero(value: &Value, budget: &Budget) -> Result<bool, String> {
    Ok(match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Bytes(bytes) => bytes.is_empty(),
        Value::List(list) => list.len(budget)? == 0,
        Value::Map(map) => map.len(budget)? == 0,
        Value::Duration(length) => length.is_zero(),
        Value::Optional(_) => false,
        _ => are_equal(value, &Value::Int(0), budget)?,
    })
}
