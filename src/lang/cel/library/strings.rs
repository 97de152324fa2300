//! Strings, whose positions count characters.

use super::{Fault, Function, Outcome, count, format, global, method, time};
use crate::lang::cel::value::Value;
use crate::lang::regex::Regex;
use crate::lang::{Budget, cost};

pub const FUNCTIONS: &[Function] = &[
    method("contains", 1..=1, |it, _| test(it, |text, part| text.contains(part))),
    method("startsWith", 1..=1, |it, _| test(it, |text, part| text.starts_with(part))),
    method("endsWith", 1..=1, |it, _| test(it, |text, part| text.ends_with(part))),
    method("lowerAscii", 0..=0, |it, budget| change(it, budget, str::to_ascii_lowercase)),
    method("upperAscii", 0..=0, |it, budget| change(it, budget, str::to_ascii_uppercase)),
    method("trim", 0..=0, |it, budget| change(it, budget, |text| text.trim().into())),
    global("strings.quote", 1..=1, |it, budget| change(it, budget, quote)),
    method("charAt", 1..=1, char_at),
    method("indexOf", 1..=2, |it, _| index_of(it, false)),
    method("lastIndexOf", 1..=2, |it, _| index_of(it, true)),
    method("substring", 1..=2, substring),
    method("replace", 2..=3, replace),
    method("split", 1..=2, split).splitting(),
    method("join", 0..=1, join),
    method("format", 1..=2, |it, budget| match it {
        [Value::String(pattern), Value::List(values)] => format::format(pattern, values, budget),
        _ => time::format(it, budget),
    })
    .costing(4 * cost::LOOKUP),
];

/// In RE2's syntax, which CEL's is, `\d`, `\s`, `\w` and `\b` are about ASCII only.
pub fn regex(source: &str) -> Result<Regex, String> {
    let (mut translated, mut characters) = (String::new(), source.chars());
    while let Some(c) = characters.next() {
        match (c, if c == '\\' { characters.next() } else { None }) {
            (_, Some(class @ ('d' | 's' | 'w' | 'D' | 'S' | 'W'))) => {
                let name = ["digit", "space", "word"]["dsw".find(class.to_ascii_lowercase()).unwrap_or(0)];
                translated += &format!("[[:{}{name}:]]", if class.is_uppercase() { "^" } else { "" });
            }
            (_, Some('b')) => translated += r"(?-u:\b)",
            (c, escaped) => translated.extend([c].into_iter().chain(escaped)),
        }
    }
    Regex::new(&translated).map_err(|problem| format!("the regular expression is not valid: {problem}"))
}

fn test<'a>(arguments: &[Value], holds: fn(&str, &str) -> bool) -> Outcome<'a> {
    let [Value::String(text), Value::String(part)] = arguments else { return Err(Fault::Types) };
    Ok(Value::Bool(holds(text, part)))
}

pub fn change<'a>(arguments: &[Value], budget: &Budget, change: fn(&str) -> String) -> Outcome<'a> {
    let [Value::String(text)] = arguments else { return Err(Fault::Types) };
    budget.spend(text.len() * cost::SCAN)?;
    Ok(Value::string(&change(text), budget)?)
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '\x07'..='\r' => quoted.extend(['\\', char::from(b"abtnvfr"[c as usize - 7])]),
            '\\' | '"' => quoted.extend(['\\', c]),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

/// The byte at which a character starts. The position after the last has one too.
fn offset(text: &str, position: &Value) -> Result<usize, Fault> {
    let Value::Int(position) = *position else { return Err(Fault::Types) };
    let mut starts = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    let found = usize::try_from(position).ok().and_then(|position| starts.nth(position));
    found.ok_or_else(|| {
        format!("a position is outside the string, which has {} characters", text.chars().count()).into()
    })
}

fn char_at<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    let [Value::String(text), position] = arguments else { return Err(Fault::Types) };
    let at = offset(text, position)?;
    Ok(Value::string(&text[at..text.ceil_char_boundary(at + 1)], budget)?)
}

fn index_of<'a>(arguments: &[Value], is_last: bool) -> Outcome<'a> {
    let [Value::String(text), Value::String(part), from @ ..] = arguments else { return Err(Fault::Types) };
    let from = from.first().map(|from| offset(text, from)).transpose()?;
    let found = match is_last {
        true => text[..from.map_or(text.len(), |from| text.floor_char_boundary(from + part.len()))].rfind(&**part),
        false => text[from.unwrap_or(0)..].find(&**part).map(|at| at + from.unwrap_or(0)),
    };
    Ok(found.map_or(Value::Int(-1), |at| count(text[..at].chars().count())))
}

fn substring<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    let [Value::String(text), start, end @ ..] = arguments else { return Err(Fault::Types) };
    let range = offset(text, start)?..end.first().map_or(Ok(text.len()), |end| offset(text, end))?;
    Ok(Value::string(text.get(range).ok_or("the start is after the end")?, budget)?)
}

/// A negative one, like none, is no limit.
fn limit(argument: &[Value]) -> Result<usize, Fault> {
    match argument {
        [] => Ok(usize::MAX),
        [Value::Int(limit)] => Ok(usize::try_from(*limit).unwrap_or(usize::MAX)),
        _ => Err(Fault::Types),
    }
}

fn replace<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    let [Value::String(text), Value::String(old), Value::String(new), rest @ ..] = arguments else {
        return Err(Fault::Types);
    };
    let (mut replaced, mut done) = (String::new(), 0);
    budget.hold(text.len())?;
    for (at, _) in text.match_indices(&**old).take(limit(rest)?) {
        budget.hold(new.len())?;
        replaced.extend([&text[done..at], new]);
        done = at + old.len();
    }
    Ok(Value::string(&(replaced + &text[done..]), budget)?)
}

fn split<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    let [Value::String(text), Value::String(separator), rest @ ..] = arguments else { return Err(Fault::Types) };
    let (most, string) = (limit(rest)?, |part| Value::string(part, budget));
    if !separator.is_empty() {
        return Ok(Value::list(text.splitn(most, &**separator).map(string), budget)?);
    }
    let parts = text.char_indices().zip(1..=most);
    let parts = parts.map(|((at, c), number)| if number == most { &text[at..] } else { &text[at..at + c.len_utf8()] });
    Ok(Value::list(parts.map(string), budget)?)
}

fn join<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    let (list, separator) = match arguments {
        [Value::List(list)] => (list, ""),
        [Value::List(list), Value::String(separator)] => (list, &**separator),
        _ => return Err(Fault::Types),
    };
    let mut joined = String::new();
    for (position, item) in list.items(budget).enumerate() {
        let item = item?;
        let Value::String(text) = &item else {
            return Err(
                format!("item {position} is {}; join takes strings, as from map(x, string(x))", item.kind()).into()
            );
        };
        budget.hold(separator.len() + text.len())?;
        joined.extend([if position == 0 { "" } else { separator }, text]);
    }
    Ok(Value::string(&joined, budget)?)
}
