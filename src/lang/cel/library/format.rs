//! `'%s of %d'.format([a, b])`.

use super::{Fault, Outcome};
use crate::lang::cel::json::{double_text, scalar_text, seconds_text};
use crate::lang::cel::value::{List, Value};
use crate::lang::{Budget, cost};

const MOST_DECIMALS: usize = 100;

struct Formatter<'a> {
    out: String,
    budget: &'a Budget,
}

pub fn format<'a>(mut pattern: &str, values: &List<'a>, budget: &Budget) -> Outcome<'a> {
    let (mut formatter, mut values) = (Formatter { out: String::new(), budget }, values.items(budget));
    while let Some((plain, clause)) = pattern.split_once('%') {
        formatter.push(plain)?;
        let (precision, rest) = clause.split_at(clause.find(|c: char| c != '.' && !c.is_ascii_digit()).unwrap_or(0));
        let decimals = precision.strip_prefix('.').map_or(precision.is_empty().then_some(6), |it| it.parse().ok());
        match (rest.chars().next(), decimals.filter(|decimals| *decimals <= MOST_DECIMALS)) {
            (Some('%'), _) if precision.is_empty() => formatter.push("%")?,
            (Some(verb @ ('s' | 'd' | 'f' | 'e' | 'b' | 'o' | 'x' | 'X')), Some(decimals)) => {
                let value = values.next().ok_or("the pattern has more clauses than the list has values")??;
                formatter.clause(verb, decimals, value)?;
            }
            _ => return Err("a clause is one of %s, %d, %f, %.2f, %e, %b, %o, %x, %X and %%".into()),
        }
        pattern = &rest[1..];
    }
    formatter.push(pattern)?;
    Ok(Value::string(&formatter.out, budget)?)
}

impl Formatter<'_> {
    fn push(&mut self, text: &str) -> Result<(), String> {
        self.budget.hold(text.len()).map(|()| self.out.push_str(text))
    }

    fn clause(&mut self, verb: char, decimals: usize, value: Value) -> Result<(), Fault> {
        if verb == 's' {
            return Ok(self.plain(&value)?);
        }
        self.budget.spend(4 * cost::LOOKUP)?;
        let value = value.for_computing(self.budget)?;
        let text = match (verb, &value, value.as_integer()) {
            ('d' | 'f' | 'e', Value::Double(number), _) if verb == 'd' || !number.is_finite() => double_text(*number),
            ('f', _, _) if let Some(number) = value.as_double() => format!("{number:.decimals$}"),
            ('e', _, _) if let Some(number) = value.as_double() => {
                let text = format!("{number:.decimals$e}");
                let (digits, exponent) = text.split_once('e').unwrap_or_default();
                format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
            }
            ('b', Value::Bool(flag), _) => u8::from(*flag).to_string(),
            ('x' | 'X', Value::String(text), _) => hex::encode(text.as_bytes()),
            ('x' | 'X', Value::Bytes(bytes), _) => hex::encode(bytes),
            (_, _, Some(number)) => {
                let (sign, size) = (if number < 0 { "-" } else { "" }, number.unsigned_abs());
                match verb {
                    'b' => format!("{sign}{size:b}"),
                    'o' => format!("{sign}{size:o}"),
                    'd' => number.to_string(),
                    _ => format!("{sign}{size:x}"),
                }
            }
            _ => return Err(format!("%{verb} does not take {}", value.kind()).into()),
        };
        // Printing a double exactly takes long for each digit.
        self.budget.spend(if matches!(verb, 'f' | 'e') { text.len() * cost::VISIT } else { 0 })?;
        Ok(self.push(&if verb == 'X' { text.to_ascii_uppercase() } else { text })?)
    }

    fn plain(&mut self, value: &Value) -> Result<(), String> {
        self.budget.spend(cost::LOOKUP)?;
        match value {
            Value::Bytes(bytes) => self.push(&String::from_utf8_lossy(bytes)),
            Value::Duration(duration) => self.push(&(seconds_text(*duration) + "s")),
            Value::List(list) => {
                self.push("[")?;
                for (position, item) in list.items(self.budget).enumerate() {
                    self.push(if position == 0 { "" } else { ", " })?;
                    self.plain(&item?)?;
                }
                self.push("]")
            }
            Value::Map(map) => {
                let mut entries = map.entries(self.budget)?.to_vec();
                entries.sort_by_cached_key(|(key, _)| scalar_text(key));
                self.push("{")?;
                for (position, (key, value)) in entries.iter().enumerate() {
                    self.push(if position == 0 { "" } else { ", " })?;
                    self.plain(key)?;
                    self.push(": ")?;
                    self.plain(value)?;
                }
                self.push("}")
            }
            _ => self.push(&scalar_text(value).ok_or("%s does not take an optional; unwrap it with orValue(…)")?),
        }
    }
}
