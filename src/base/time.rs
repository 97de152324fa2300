//! Points in time and durations, both in whole milliseconds.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use jiff::civil::{DateTime, date};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::{Json, inline_schema, string_form};

pub const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// Milliseconds since the Unix epoch. Written as RFC 3339, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

impl Time {
    /// The end of the year 9999, which many systems write for "never". RFC 3339 can spell nothing later.
    pub const LAST: Self = Self(253_402_300_799_999);

    /// When clocks that are `offset` ahead of UTC show `shown`, rounded down, and [`Time::LAST`] at the latest.
    pub fn from_clock(shown: DateTime, offset: Offset) -> Self {
        let nanos = (shown.duration_since(EPOCH) - SignedDuration::from_secs(offset.seconds().into())).as_nanos();
        Self(nanos.div_euclid(1_000_000) as i64).min(Self::LAST)
    }

    pub fn in_utc(self) -> DateTime {
        EPOCH.saturating_add(SignedDuration::from_millis(self.0.min(Self::LAST.0)))
    }

    pub fn readable(self) -> String {
        self.in_utc().strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
    }

    /// A `Timestamp` ends a day before [`Time::LAST`], so times are neither read nor shown through one.
    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX })
    }

    pub fn seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }

    /// The end of a delay that starts now. The clock reading was rounded down, so this rounds up: nothing is early.
    pub fn after(self, delay: Duration) -> Self {
        self + delay + Duration::millis(delay.as_millis().min(1))
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add_unsigned(duration.0))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub_unsigned(duration.0))
    }
}

impl Sub for Time {
    type Output = Duration;

    /// Zero if `earlier` is not.
    fn sub(self, earlier: Self) -> Duration {
        Duration::millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}Z", self.in_utc())
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = |pieces: Pieces| {
            Some(Self::from_clock(pieces.date().to_datetime(pieces.time()?), pieces.to_numeric_offset()?))
        };
        let time = Pieces::parse(text).ok().and_then(read);
        time.ok_or_else(|| format!("{text:?} is not a time; write one with its offset, as in 2030-01-01T12:00:00Z"))
    }
}

string_form!(Time, {"type": "string", "format": "date-time"});

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration(u64);

const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
const LONGEST: Duration = Duration::days(36_500);

impl Duration {
    pub const ZERO: Self = Self(0);

    pub const fn millis(millis: u64) -> Self {
        Self(millis)
    }

    pub const fn seconds(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    pub const fn days(days: u64) -> Self {
        Self(days.saturating_mul(86_400_000))
    }

    pub fn as_millis(self) -> u64 {
        self.0
    }

    /// The delay before the attempt that follows `attempts` failed ones, when it doubles each time.
    pub fn doubled(self, attempts: u32) -> Self {
        Self(self.0.saturating_mul(2u64.saturating_pow(attempts.saturating_sub(1))))
    }

    /// For people: the largest unit that fits, with one decimal if the number is small.
    pub fn rounded(self) -> String {
        let (unit, size) = UNITS.into_iter().find(|(_, size)| self.0 >= *size).unwrap_or(("ms", 1));
        let count = self.0 as f64 / size as f64;
        format!("{}{unit}", if count < 10.0 { (count * 10.0).round() / 10.0 } else { count.round() })
    }
}

impl From<Duration> for std::time::Duration {
    fn from(duration: Duration) -> Self {
        Self::from_millis(duration.0)
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let millis = text.parse::<f64>().ok().filter(|_| text.chars().all(is_in_number)).map(|seconds| seconds * 1e3);
        let millis = millis.or_else(|| sum_of_parts(text)).ok_or_else(|| {
            format!("{text:?} is not a duration; write a number of seconds, or 250ms, 30s, 5m, 1h30m or 7d")
        })?;
        let duration = Self(millis.round() as u64);
        if duration > LONGEST {
            return Err(format!("{text} is too long; a duration is at most {LONGEST}"));
        }
        Ok(duration)
    }
}

fn is_in_number(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

/// The milliseconds in numbers with units. Each unit is smaller than the last, since `1m30m` is surely a slip.
fn sum_of_parts(mut text: &str) -> Option<f64> {
    let (mut units, mut millis) = (UNITS.into_iter(), 0.0);
    loop {
        let (number, rest) = text.split_at(text.find(|c| !is_in_number(c))?);
        let (unit, rest) = rest.split_at(rest.find(is_in_number).unwrap_or(rest.len()));
        let (_, size) = units.find(|(name, _)| *name == unit.trim())?;
        millis += number.parse::<f64>().ok()? * size as f64;
        if rest.is_empty() {
            return Some(millis);
        }
        text = rest;
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exact = UNITS.into_iter().find(|(_, size)| self.0 > 0 && self.0.is_multiple_of(*size));
        let (unit, size) = exact.unwrap_or(("s", 1000));
        write!(f, "{}{unit}", self.0 / size)
    }
}

impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// From text or from a number, in every format.
impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Json::from(serde_json::Value::deserialize(deserializer)?)
            .node()
            .as_text()
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

inline_schema!(Duration, {
    "type": ["string", "number"],
    "minimum": 0,
    "pattern": "^([0-9.]+|([0-9.]+ ?(ms|s|m|h|d) ?)+|.*\\$\\{.*)$",
    "patternErrorMessage": "Write a number of seconds, or 250ms, 30s, 5m, 1h30m or 7d.",
});
