//! Timestamps, from the year 1 to 9999, and durations, which can span all of that.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use super::{Fault, Function, Outcome, Run, global, method};
use crate::base::{EPOCH, Time};
use crate::lang::cel::value::Value;
use crate::lang::{Budget, cost};

const MOST_SECONDS: u64 = 315_576_000_000;
const SECOND: i128 = 1_000_000_000;
const UNITS: [(&str, i128); 8] = [
    ("d", 86_400 * SECOND),
    ("h", 3600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("us", 1000),
    ("µs", 1000),
    ("ns", 1),
];
/// The most bytes that one byte of a strftime pattern can make.
const WIDEST_FIELD: usize = 64;

const fn getter(name: &'static str, run: Run) -> Function {
    method(name, 0..=1, run).costing(2 * cost::LOOKUP)
}

pub const FUNCTIONS: &[Function] = &[
    global("timestamp", 1..=1, |it, _| match &it[0] {
        Value::Timestamp(time) => Ok(Value::Timestamp(*time)),
        Value::String(text) => timestamp(Some(parse_timestamp(text)?)),
        seconds => timestamp(of_seconds(seconds)?.and_then(|since| EPOCH.checked_add(since).ok())),
    })
    .costing(cost::LOOKUP),
    global("duration", 1..=1, |it, _| match &it[0] {
        Value::Duration(length) => Ok(Value::Duration(*length)),
        Value::String(text) => duration(Some(parse_duration(text)?)),
        seconds => duration(of_seconds(seconds)?),
    })
    .costing(cost::LOOKUP),
    getter("getFullYear", |it, _| part(it, |time| time.year().into(), None)),
    getter("getMonth", |it, _| part(it, |time| i64::from(time.month()) - 1, None)),
    getter("getDate", |it, _| part(it, |time| time.day().into(), None)),
    getter("getDayOfMonth", |it, _| part(it, |time| i64::from(time.day()) - 1, None)),
    getter("getDayOfYear", |it, _| part(it, |time| i64::from(time.day_of_year()) - 1, None)),
    getter("getDayOfWeek", |it, _| part(it, |time| time.weekday().to_sunday_zero_offset().into(), None)),
    getter("getHours", |it, _| part(it, |time| time.hour().into(), Some(|length| length.as_hours()))),
    getter("getMinutes", |it, _| part(it, |time| time.minute().into(), Some(|length| length.as_mins()))),
    getter("getSeconds", |it, _| part(it, |time| time.second().into(), Some(|length| length.as_secs()))),
    getter("getMilliseconds", |it, _| {
        part(it, |time| time.millisecond().into(), Some(|length| length.subsec_millis().into()))
    }),
];

pub fn since_epoch(time: DateTime) -> SignedDuration {
    time.duration_since(EPOCH)
}

pub fn timestamp<'a>(time: Option<DateTime>) -> Outcome<'a> {
    Ok(Value::Timestamp(time.filter(|time| time.year() >= 1).ok_or("the time is not in the years 1 to 9999")?))
}

pub fn duration<'a>(length: Option<SignedDuration>) -> Outcome<'a> {
    let length = length.filter(|length| length.as_secs().unsigned_abs() <= MOST_SECONDS);
    Ok(Value::Duration(length.ok_or("the duration is over 10,000 years")?))
}

/// A double has no more than microseconds of a present-day time. `None` if it is out of range.
fn of_seconds(seconds: &Value) -> Result<Option<SignedDuration>, Fault> {
    match *seconds {
        Value::Int(seconds) => Ok(Some(SignedDuration::from_secs(seconds))),
        Value::Double(seconds) => {
            Ok(seconds.is_finite().then(|| SignedDuration::from_micros((seconds * 1e6).round() as i64)))
        }
        _ => Err(Fault::Types),
    }
}

/// RFC 3339. Without an offset it is in UTC, and without a time it is midnight.
pub fn parse_timestamp(text: &str) -> Result<DateTime, String> {
    let read = |pieces: Pieces| {
        let is_ambiguous = pieces.to_numeric_offset().is_none() && pieces.time_zone_annotation().is_some();
        let shown = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let ahead = SignedDuration::from_secs(pieces.to_numeric_offset().unwrap_or(Offset::UTC).seconds().into());
        shown.checked_sub(ahead).ok().filter(|_| !is_ambiguous)
    };
    // Digits alone are more likely Unix seconds than a date.
    let pieces = Pieces::parse(text).ok().filter(|_| !text.bytes().all(|byte| byte.is_ascii_digit()));
    let from_header = || Some(Time::from(jiff::fmt::rfc2822::parse(text).ok()?.timestamp()).in_utc());
    let problem = "the string is not a time such as 2030-01-01T12:00:00Z; convert Unix seconds with double() first";
    pieces.and_then(read).or_else(from_header).ok_or_else(|| problem.into())
}

pub fn parse_duration(text: &str) -> Result<SignedDuration, String> {
    let nanos = nanos_in(text.strip_prefix(['-', '+']).unwrap_or(text));
    let length = nanos.and_then(SignedDuration::try_from_nanos_i128);
    let length = length.ok_or("the string is not a duration such as 250ms, 90s, 1h30m or 7d")?;
    Ok(if text.starts_with('-') { -length } else { length })
}

fn nanos_in(mut text: &str) -> Option<i128> {
    let (is_in_number, mut nanos) = (|c: char| c.is_ascii_digit() || c == '.', 0i128);
    if text == "0" {
        return Some(0);
    }
    loop {
        let (number, rest) = text.split_at(text.find(|c| !is_in_number(c))?);
        let (unit, rest) = rest.split_at(rest.find(is_in_number).unwrap_or(rest.len()));
        let (_, size) = UNITS.into_iter().find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let scaled = [whole, fraction].concat().parse::<i128>().ok()?.checked_mul(size)?;
        nanos = nanos.checked_add(scaled / 10i128.checked_pow(fraction.len().try_into().ok()?)?)?;
        if rest.is_empty() {
            return Some(nanos);
        }
        text = rest;
    }
}

pub fn zone(name: &str) -> Result<TimeZone, String> {
    let fixed = || {
        let (hours, minutes) = name.strip_prefix(['-', '+']).unwrap_or(name).split_once(':')?;
        let minutes = i32::from(hours.parse::<u8>().ok()?) * 60 + i32::from(minutes.parse::<u8>().ok()?);
        Offset::from_seconds(minutes * if name.starts_with('-') { -60 } else { 60 }).ok().map(TimeZone::fixed)
    };
    let found = fixed().or_else(|| TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()));
    found.ok_or_else(|| "the zone is neither a name such as Europe/Berlin nor an offset such as +09:00".into())
}

fn zone_in(arguments: &[Value]) -> Result<TimeZone, Fault> {
    match arguments {
        [] => Ok(TimeZone::UTC),
        [Value::String(name)] => Ok(zone(name)?),
        _ => Err(Fault::Types),
    }
}

fn part<'a>(
    arguments: &[Value],
    of_time: fn(DateTime) -> i64,
    of_length: Option<fn(SignedDuration) -> i64>,
) -> Outcome<'a> {
    match arguments {
        [Value::Duration(length)] => Ok(Value::Int(of_length.ok_or(Fault::Types)?(*length))),
        [Value::Timestamp(time), zone @ ..] => {
            let offset = zone_in(zone)?.to_offset(Time::from_clock(*time, Offset::UTC).timestamp());
            Ok(Value::Int(of_time(time.saturating_add(SignedDuration::from_secs(offset.seconds().into())))))
        }
        _ => Err(Fault::Types),
    }
}

pub fn format<'a>(arguments: &[Value], budget: &Budget) -> Outcome<'a> {
    let [Value::Timestamp(time), Value::String(pattern), zone @ ..] = arguments else { return Err(Fault::Types) };
    budget.hold(pattern.len() * WIDEST_FIELD / 4)?;
    let zoned = Offset::UTC
        .to_timestamp(*time)
        .map_err(|_| "the time is too late to format")?
        .to_zoned_datetime(zone_in(zone)?);
    let text = jiff::fmt::strtime::format(&**pattern, &zoned).map_err(|_| "the pattern is not one of strftime's")?;
    Ok(Value::string(&text, budget)?)
}
