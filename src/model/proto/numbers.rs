//! Numbers between JSON, where they have any length, and protobuf, where they have 32 or 64 bits.

use std::io::{self, Write};

use serde_json::Value;
use serde_json::ser::{CompactFormatter, Formatter};

use crate::base::number::Decimal;

/// From here on, a whole number is written with an exponent, as in JavaScript.
const FIRST_WITH_EXPONENT: f64 = 1e21;

/// Whether a string stands for a number, as protobuf's JSON lets it. `NaN` and `Infinity` do not.
pub fn is_number(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok()
}

/// `number` for an integer field, however it is written: `150`, `150.0` or `1.5e2`.
pub fn integer(number: &str) -> Result<Value, String> {
    let Decimal { digits, exponent, .. } = Decimal::of(number);
    let sign = if number.starts_with('-') { "-" } else { "" };
    let width = usize::try_from(exponent).ok().filter(|width| (digits.len()..=20).contains(width));
    let whole = width.map(|width| format!("{sign}0{digits:0<width$}"));
    let value =
        whole.and_then(|it| it.parse::<i64>().map(Value::from).or_else(|_| it.parse::<u64>().map(Value::from)).ok());
    value.ok_or_else(|| "the number is not a whole one of at most 64 bits".into())
}

pub fn double(number: &str) -> Result<Value, String> {
    let nearest: f64 = number.parse().unwrap_or(f64::NAN);
    unless_rounded(number, nearest, "double")
}

pub fn float(number: &str) -> Result<Value, String> {
    let nearest: f32 = number.parse().unwrap_or(f32::NAN);
    unless_rounded(number, nearest.into(), "float")
}

/// A whole number may be an id, which must not become another. A fraction is a measure, and is rounded as usual.
fn unless_rounded(number: &str, nearest: f64, r#type: &str) -> Result<Value, String> {
    let given = Decimal::of(number);
    let is_written_whole = !number.contains(['e', 'E']) && given.exponent >= given.digits.len() as i64;
    let is_kept = !is_written_whole
        || given == Decimal::of(&format!("{nearest:.0}"))
        || (nearest.abs() >= FIRST_WITH_EXPONENT && given == Decimal::of(&format!("{nearest:e}")));
    if is_kept && nearest.is_finite() {
        Ok(nearest.into())
    } else {
        Err(format!("a {type} cannot hold every digit of the number; round it first, or send it as a string field"))
    }
}

/// Writes a whole `double` or `float` as `42`, since `42.0` in a URL or a key is another id.
pub struct WholeNumbers;

impl Formatter for WholeNumbers {
    fn write_f32<W: ?Sized + Write>(&mut self, out: &mut W, number: f32) -> io::Result<()> {
        write_whole(out, number.into()).unwrap_or_else(|| CompactFormatter.write_f32(out, number))
    }

    fn write_f64<W: ?Sized + Write>(&mut self, out: &mut W, number: f64) -> io::Result<()> {
        write_whole(out, number).unwrap_or_else(|| CompactFormatter.write_f64(out, number))
    }
}

fn write_whole<W: ?Sized + Write>(out: &mut W, number: f64) -> Option<io::Result<()>> {
    (number.fract() == 0.0 && number.abs() < FIRST_WITH_EXPONENT).then(|| write!(out, "{}", number as i128))
}
