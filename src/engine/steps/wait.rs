//! `wait`: pauses for a while, or until a time in the payload.

use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::{Exit, Machine, Phase};
use crate::base::{Duration, Time};
use crate::lang::Expr;
use crate::model::{Delay, Failure, Step};

pub(super) fn start<'a>(machine: &mut Machine, step: &Step, until: Time) -> Exit<'a> {
    if until <= machine.world.now {
        return Exit::Done;
    }
    machine.pause(step, Phase::Wait { until });
    Exit::Pending
}

pub(super) fn length(machine: &Machine, delay: &Delay) -> Result<Duration, Failure> {
    let template = match delay {
        Delay::Fixed(length) => return Ok(*length),
        Delay::Computed(template) => template,
    };
    let text = template.fill(&machine.scope()).map_err(Failure::data)?.text;
    // Like a time in the past, one below zero does not wait.
    let below_zero = || text.strip_prefix('-')?.parse::<Duration>().ok().map(|_| Duration::ZERO);
    text.parse().ok().or_else(below_zero).ok_or_else(|| {
        Failure::data(format!("{template} is neither seconds nor a duration such as 5m{}", shown(machine, &text)))
    })
}

pub(super) fn timestamp(machine: &Machine, time: &Expr) -> Result<Time, Failure> {
    let scope = machine.scope();
    let text = time.present_text(&scope).map_err(Failure::data)?.unwrap_or("null".into());
    parse(text.trim()).ok_or_else(|| {
        let (time, shown) = (time.quoted(), shown(machine, &text));
        Failure::data(format!("{time} is not RFC 3339, ISO 8601 without a zone, or Unix seconds{shown}"))
    })
}

/// A short sensitive value would not be found inside the message.
fn shown(machine: &Machine, text: &str) -> String {
    if machine.data.sensitive.is_empty() { format!(": {text}") } else { String::new() }
}

/// Rounds up, so that no wait ends early.
fn parse(text: &str) -> Option<Time> {
    if let Ok(seconds) = text.parse::<f64>() {
        // Unix milliseconds fall outside the range, and so are an error rather than a wait of millennia.
        let is_in_range = seconds.abs() <= (Time::LAST.seconds() + 1) as f64;
        return is_in_range.then(|| Time((seconds * 1000.0).ceil() as i64).min(Time::LAST));
    }
    let pieces = Pieces::parse(text).ok()?;
    let shown = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let offset = match pieces.to_numeric_offset() {
        Some(offset) => offset,
        None => match pieces.to_time_zone().ok()?.unwrap_or(TimeZone::UTC).to_ambiguous_timestamp(shown).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
        },
    };
    let rest = Duration::millis((shown.subsec_nanosecond() % 1_000_000 != 0).into());
    Some((Time::from_clock(shown, offset) + rest).min(Time::LAST))
}

#[cfg(test)]
mod fuzz;
