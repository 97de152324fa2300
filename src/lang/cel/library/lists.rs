//! Lists and maps.

use std::collections::HashMap;

use super::{Fault, Function, Outcome, count, global, method, operators, strings};
use crate::base::number;
use crate::lang::cel::compare::{any, are_equal, order};
use crate::lang::cel::json::{double_text, scalar_text};
use crate::lang::cel::map::{Entry, Map, cost_of_placing};
use crate::lang::cel::value::{List, Str, Value};
use crate::lang::{Budget, cost};

pub const FUNCTIONS: &[Function] = &[
    global("size", 1..=1, size).keeping(),
    method("size", 0..=0, size).keeping(),
    global("lists.range", 1..=1, |it, budget| match it[0] {
        Value::Int(end) => Ok(Value::list((0..end).map(|number| Ok(Value::Int(number))), budget)?),
        _ => Err(Fault::Types),
    }),
    method("slice", 2..=2, slice),
    method("flatten", 0..=1, flatten),
    method("distinct", 0..=0, distinct),
    method("sort", 0..=0, |it, budget| {
        Ok(sorted_by_key(list(it)?.items(budget).map(|item| item.map(|item| (item.clone(), item))), budget)?)
    }),
    method("reverse", 0..=0, reverse),
    method("sum", 0..=0, sum),
    method("merge", 1..=1, merge),
];

pub fn list<'a, 'b>(arguments: &'b [Value<'a>]) -> Result<&'b List<'a>, Fault> {
    if let [Value::List(list), ..] = arguments { Ok(list) } else { Err(Fault::Types) }
}

fn size<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    Ok(count(match &arguments[0] {
        Value::String(text) => text.chars().count(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(list) => list.len(budget)?,
        Value::Map(map) => map.len(budget)?,
        _ => return Err(Fault::Types),
    }))
}

fn slice<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    let [Value::List(list), Value::Int(start), Value::Int(end)] = arguments else { return Err(Fault::Types) };
    let length = list.len(budget)?;
    if !(0 <= *start && start <= end && *end <= length as i64) {
        return Err(format!("the range is not inside the list, which has {length} items").into());
    }
    let items = (0..*end).zip(list.items(budget)).filter(|(position, item)| position >= start || item.is_err());
    Ok(Value::list(items.map(|(_, item)| item), budget)?)
}

fn flatten<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    fn add<'a>(flat: &mut Vec<Value<'a>>, list: &List<'a>, depth: i64, budget: &Budget) -> Result<(), String> {
        list.items(budget).try_for_each(|item| match item? {
            Value::List(inner) if depth > 0 => add(flat, &inner, depth - 1, budget),
            item => budget.hold(size_of::<Value>()).map(|()| flat.push(item)),
        })
    }
    let depth = match arguments[1..] {
        [] => 1,
        [Value::Int(depth @ 0..)] => depth,
        [Value::Int(_)] => return Err("the depth is negative".into()),
        _ => return Err(Fault::Types),
    };
    let mut flat = Vec::new();
    add(&mut flat, list(arguments)?, depth, budget)?;
    Ok(Value::List(List::Made(flat.into())))
}

fn distinct<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    let mut seen = HashMap::<String, Vec<Value>>::new();
    let mut is_new = |item: &Value<'a>| -> Result<bool, String> {
        let mut outline = String::new();
        write_outline(item, &mut outline, budget)?;
        budget.hold(3 * size_of::<Value>())?;
        let alike = seen.entry(outline).or_insert_with(|| Vec::with_capacity(1));
        let is_new = !any(&mut alike.iter(), |other| are_equal(item, other, budget))?;
        alike.extend(is_new.then(|| item.clone()));
        Ok(is_new)
    };
    let firsts = list(arguments)?.items(budget).map(|item| item.and_then(|item| Ok(is_new(&item)?.then_some(item))));
    Ok(Value::list(firsts.filter_map(Result::transpose), budget)?)
}

/// A text that equal values share, so that an item need not be compared with every other.
fn write_outline(value: &Value, out: &mut String, budget: &Budget) -> Result<(), String> {
    let text = match value {
        Value::List(list) => return list.items(budget).try_for_each(|item| write_outline(&item?, out, budget)),
        Value::Map(map) => return map.entries(budget)?.iter().try_for_each(|(_, it)| write_outline(it, out, budget)),
        Value::Optional(inner) => return inner.iter().try_for_each(|inner| write_outline(inner, out, budget)),
        Value::Written(digits) => double_text(digits.parse::<f64>().unwrap_or_default() + 0.0).into(),
        _ if let Some(number) = value.as_double() => double_text(number + 0.0).into(),
        _ => scalar_text(value).unwrap_or_default(),
    };
    budget.spend(cost::LOOKUP)?;
    budget.hold(text.len()).map(|()| out.extend([&text, ","]))
}

/// The values in the order of their keys. Those with equal keys stay as they were.
pub fn sorted_by_key<'a>(
    entries: impl Iterator<Item = Result<Entry<'a>, String>>,
    budget: &Budget,
) -> Result<Value<'a>, String> {
    let held = entries.map(|entry| {
        let (key, value) = entry?;
        budget.spend(key.cost_of_settling())?;
        budget.hold(size_of::<Entry>()).map(|()| (key.clone().settled().unwrap_or(key), value))
    });
    let mut entries = held.collect::<Result<Vec<_>, _>>()?;
    for (key, _) in &entries {
        budget.spend(cost_of_placing(key, entries.len()))?;
        order(&entries[0].0, key)?;
    }
    if entries.iter().any(|(key, _)| matches!(key, Value::Written(_))) {
        // Beside a double, a long number is rounded, which would not be one order for all.
        let digits =
            |key| scalar_text(key).filter(|digits| number::is_spelled_by(digits)).ok_or("a number is not finite");
        let each = entries.iter().map(|(key, value)| Ok((digits(key)?, value)));
        let mut spelled = each.collect::<Result<Vec<_>, &str>>()?;
        budget.spend(
            spelled.iter().map(|(it, _)| cost_of_placing(&Value::Written(Str::Borrowed(it)), spelled.len()) / 8).sum(),
        )?;
        spelled.sort_by(|(left, _), (right, _)| number::compare(left, right));
        return Value::list(spelled.into_iter().map(|(_, value)| Ok(value.clone())), budget);
    }
    entries.sort_by(|(left, _), (right, _)| order(left, right).unwrap_or(std::cmp::Ordering::Equal));
    Value::list(entries.into_iter().map(|(_, value)| Ok(value)), budget)
}

fn reverse<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    let Ok(list) = list(arguments) else {
        return strings::change(arguments, budget, |text| text.chars().rev().collect());
    };
    budget.hold(list.len(budget)? * size_of::<Value>())?;
    let mut items = list.items(budget).collect::<Result<Vec<_>, _>>()?;
    items.reverse();
    Ok(Value::List(List::Made(items.into())))
}

fn sum<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    let mut total = None;
    for (position, item) in list(arguments)?.items(budget).enumerate() {
        let item = item?.for_computing(budget)?;
        budget.spend(cost::VISIT)?;
        let unfit = || Fault::from(format!("item {position} is {}; sum takes numbers, or durations", item.kind()));
        total = Some(match &total {
            _ if item.as_double().is_none() && !matches!(item, Value::Duration(_)) => return Err(unfit()),
            None => item,
            Some(total) => operators::add(total, &item, budget)
                .map_err(|it| if matches!(it, Fault::Types) { unfit() } else { it })?,
        });
    }
    Ok(total.unwrap_or(Value::Int(0)))
}

fn merge<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    let [Value::Map(base), Value::Map(over)] = arguments else { return Err(Fault::Types) };
    let (base, added) = (base.entries(budget)?, over.entries(budget)?);
    let over = Map::Made(added.clone());
    let kept = base.iter().map(|entry| Ok(over.get(&entry.0, budget)?.is_none().then(|| entry.clone())));
    Ok(Value::Map(Map::of(kept.filter_map(Result::transpose).chain(added.iter().cloned().map(Ok)), budget)?))
}
