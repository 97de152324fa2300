//! Exact comparison of decimal numbers of any length.

use std::cmp::Ordering;

/// `sign × 0.digits × 10^exponent`, with no zero at either end of `digits`.
#[derive(PartialEq)]
pub struct Decimal {
    sign: i8,
    pub exponent: i64,
    pub digits: String,
}

impl Decimal {
    pub fn of(text: &str) -> Self {
        let unsigned = text.trim_start_matches(['-', '+']);
        let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all_digits = format!("{whole}{fraction}");
        let significant = all_digits.trim_start_matches('0');
        if significant.is_empty() {
            return Self { sign: 0, exponent: 0, digits: String::new() };
        }
        let power: i64 = power.parse().unwrap_or(if power.starts_with('-') { i64::MIN } else { i64::MAX });
        Self {
            sign: if text.starts_with('-') { -1 } else { 1 },
            exponent: power.saturating_add(significant.len() as i64 - fraction.len() as i64),
            digits: significant.trim_end_matches('0').into(),
        }
    }
}

/// Whether the text is a decimal number: as JSON writes one, or with a plus, leading zeros or a bare point.
pub fn is_spelled_by(text: &str) -> bool {
    // The parser also takes words such as `inf`.
    !text.contains(|c: char| c.is_alphabetic() && !matches!(c, 'e' | 'E')) && text.parse::<f64>().is_ok()
}

/// Each text must spell a number.
pub fn compare(left: &str, right: &str) -> Ordering {
    let (left, right) = (Decimal::of(left), Decimal::of(right));
    let magnitude = (left.exponent, &left.digits).cmp(&(right.exponent, &right.digits));
    left.sign.cmp(&right.sign).then(if left.sign < 0 { magnitude.reverse() } else { magnitude })
}

/// One spelling for all numbers of equal value, which for a whole one of ordinary length is the usual one.
pub fn canonical(number: &str) -> String {
    let Decimal { sign, exponent, digits } = Decimal::of(number);
    let sign = if sign < 0 { "-" } else { "" };
    match usize::try_from(exponent) {
        Ok(width @ 0..=40) if width >= digits.len() => format!("{sign}{digits:0<width$}", width = width.max(1)),
        _ => format!("{sign}0.{digits}e{exponent}"),
    }
}

/// How many significant digits it has.
pub fn digits(number: &str) -> usize {
    Decimal::of(number).digits.len()
}

pub fn is_zero(number: &str) -> bool {
    Decimal::of(number).sign == 0
}
