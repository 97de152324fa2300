//! Ids of runs, events, deliveries and calls.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use rand::{Rng, RngExt};

use super::Time;

/// The low bits tell apart what is made in one millisecond.
const SEQUENCE_BITS: u32 = 20;
const DIGITS: usize = 16;

/// Grows with time, so that it serves as a table's key: new rows are appended, and lists need no sorting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub i64);

impl Id {
    pub const MAX: Self = Self(i64::MAX);

    /// The lowest id that can be made at `time`.
    pub fn floor(time: Time) -> Self {
        Self(time.0.clamp(0, i64::MAX >> (SEQUENCE_BITS + 1)) << SEQUENCE_BITS)
    }

    pub fn time(self) -> Time {
        Time(self.0 >> SEQUENCE_BITS)
    }

    pub fn plus(self, offset: u32) -> Self {
        Self(self.0.saturating_add(offset.into()))
    }

    /// All ids that are written starting with `prefix`.
    pub fn with_prefix(prefix: &str) -> Option<RangeInclusive<Self>> {
        let first = format!("{prefix:0<DIGITS$}").parse().ok().filter(|_| !prefix.is_empty())?;
        Some(first..=format!("{prefix:f<DIGITS$}").parse().ok()?)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:0DIGITS$x}", self.0)
    }
}

impl FromStr for Id {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let well_formed = text.len() == DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let number = i64::from_str_radix(text, 16).ok().filter(|_| well_formed);
        number.map(Self).ok_or_else(|| format!("{text:?} is not an id"))
    }
}

crate::base::string_form!(Id, {"type": "string", "pattern": "^[0-9a-f]{16}$"});

/// Hands out ids that only ever grow, even if the clock is set back.
#[derive(Default)]
pub struct Ids {
    last: Id,
}

impl Ids {
    pub fn after(last: Id) -> Self {
        Self { last }
    }

    pub fn last(&self) -> Id {
        self.last
    }

    /// Moves on to the ids of this time, unless it is past them.
    pub fn catch_up(&mut self, now: Time, random: &mut dyn Rng) {
        if Id::floor(now) > self.last {
            self.last = Id::floor(now).plus(random.random_range(0..1 << (SEQUENCE_BITS - 1)));
        }
    }

    pub fn take(&mut self) -> Id {
        self.last = self.last.plus(1);
        self.last
    }
}
