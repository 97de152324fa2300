//! When a cron source fires: a schedule, read on the clock of a time zone.

use std::fmt;
use std::str::FromStr;

use croner::parser::{CronParser, CronParserBuilder, FixedTimeRule, Year};
use croner::{Cron, CronError};
use jiff::Timestamp;
use jiff::fmt::temporal::{DateTimeParser, DateTimePrinter};
use jiff::tz::{TimeZone, TimeZoneDatabase};

/// Each field's name, its values in words, and its first and last value, in the order of a six-field schedule.
const FIELDS: [(&str, &str, u16, u16); 6] = [
    ("second", "0-59", 0, 59),
    ("minute", "0-59", 0, 59),
    ("hour", "0-23", 0, 23),
    ("day of the month", "1-31", 1, 31),
    ("month", "1-12 or JAN-DEC", 1, 12),
    ("day of the week", "0-7 or SUN-SAT", 0, 6),
];

/// A cron expression, with the meaning that it has in a crontab.
#[derive(Clone, Debug)]
pub struct Schedule {
    cron: Box<Cron>,
    normal_form: String,
}

/// Something in a schedule that cannot do what it seems to.
#[derive(Debug, PartialEq)]
pub enum Flaw {
    Error(String),
    Warning(String),
}

impl Schedule {
    /// The first tick strictly after `after`.
    pub fn next_after(&self, zone: &Zone, after: Timestamp) -> Option<Timestamp> {
        let start = whole_second(after)?.to_zoned_datetime(zone.0.clone());
        self.cron.find_next_occurrence(&start, false).ok().map(|tick| tick.timestamp())
    }

    /// The newest tick in `(after, until]`, at a cost that does not depend on how many there are.
    pub fn latest_between(&self, zone: &Zone, after: Timestamp, until: Timestamp) -> Option<Timestamp> {
        let start = whole_second(until)?.to_zoned_datetime(zone.0.clone());
        let tick = self.cron.find_previous_occurrence(&start, true).ok()?.timestamp();
        (tick > after).then_some(tick)
    }

    /// These are for a config's checks. Parsing lets them pass, since a stored schedule must always load.
    pub fn flaws(&self) -> Vec<Flaw> {
        let fields = self.normal_form.rsplit(' ').zip(FIELDS.into_iter().rev());
        let entries = fields.flat_map(|(field, about)| field.split(',').map(move |entry| (entry, about)));
        let mut flaws: Vec<Flaw> = entries.filter_map(|(entry, about)| idle_step(entry, about)).collect();
        if self.next_after(&Zone::default(), Timestamp::UNIX_EPOCH).is_none() {
            let schedule = &self.normal_form;
            let message = format!("the schedule {schedule:?} never fires, because none of its months has such a day");
            flaws.push(Flaw::Error(message));
        }
        flaws
    }
}

/// A step so long that only the start of its range is left.
fn idle_step(entry: &str, (name, _, first, last): (&str, &str, u16, u16)) -> Option<Flaw> {
    let (range, step) = entry.split_once('/')?;
    let (start, end) = range.split_once('-').unwrap_or((range, ""));
    let (start, end, step) = (start.parse().unwrap_or(first), end.parse().unwrap_or(last), step.parse::<u16>().ok()?);
    let effect = format!("{entry:?} selects only {start} as the {name}");
    if step > last - first + 1 {
        Some(Flaw::Error(format!("{effect}, since a step does not carry over into the next field; list the times")))
    } else {
        // `*/60` does fire every 60 minutes.
        let is_idle = step > 1 && step > end.saturating_sub(start);
        is_idle.then(|| Flaw::Warning(format!("{effect}; write {start}, or a shorter step")))
    }
}

fn whole_second(time: Timestamp) -> Option<Timestamp> {
    Timestamp::from_second(time.as_second() - i64::from(time.subsec_nanosecond() < 0)).ok()
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut fields: Vec<&str> = text.split_whitespace().collect();
        if let ["0", _, _, _, _, _] = fields[..] {
            fields.remove(0);
        }
        let normal_form = normal_form(&fields).map_err(|_| explain(&fields))?;
        let cron = compile(&normal_form).map_err(|_| explain(&fields))?;
        Ok(Schedule { cron: Box::new(cron), normal_form })
    }
}

fn parser() -> CronParserBuilder {
    // Sloppy ranges are the widespread `0/5` for `*/5`.
    CronParser::builder().year(Year::Disallowed).sloppy_ranges(true)
}

fn normal_form(fields: &[&str]) -> Result<String, CronError> {
    let pattern = match fields {
        [others @ .., weekdays] if !others.is_empty() => {
            format!("{} {}", others.join(" "), each_entry(weekdays, end_on_seven))
        }
        _ => fields.concat(),
    };
    Ok(parser().build().parse(&pattern)?.as_str().into())
}

/// Has the library read a normal form as crontab does.
fn compile(normal_form: &str) -> Result<Cron, CronError> {
    let (others, weekdays) = normal_form.rsplit_once(' ').ok_or(CronError::EmptyPattern)?;
    let days = others.rsplit(' ').nth(1).unwrap_or_default();
    let needs_both_days = [days, weekdays].iter().any(|field| field.starts_with(['*', '?']));
    let pattern = format!("{others} {}", each_entry(weekdays, stop_on_saturday));
    let parse = |rule| parser().dom_and_dow(needs_both_days).fixed_time_rule(rule).build().parse(&pattern);
    let cron = parse(FixedTimeRule::All)?;
    // Unlike times of day, what runs in every hour follows elapsed time when the clocks change.
    if cron.pattern.hours.values().len() == 24 { parse(FixedTimeRule::SingleValue) } else { Ok(cron) }
}

fn each_entry(field: &str, respell: fn(&str) -> Option<String>) -> String {
    field.split(',').map(|entry| respell(entry).unwrap_or_else(|| entry.into())).collect::<Vec<_>>().join(",")
}

/// `5-0` is Friday to Sunday, which the library knows only as `5-7`.
fn end_on_seven(entry: &str) -> Option<String> {
    let (start, step) = entry.split_once("-0").filter(|(_, step)| step.is_empty() || step.starts_with('/'))?;
    let starts_on_sunday = start.trim_start_matches('+').eq_ignore_ascii_case("SUN") || start.parse() == Ok(0);
    (!starts_on_sunday).then(|| format!("{start}-7{step}"))
}

/// The library would let `1/2` run on to 7, which is Sunday again.
fn stop_on_saturday(entry: &str) -> Option<String> {
    let (start, step) = entry.split_once('/')?;
    (start.parse::<u16>().ok()? <= 6).then(|| format!("{start}-6/{step}"))
}

/// Says what is wrong with a schedule that does not parse. The parser's own errors name no field.
fn explain(fields: &[&str]) -> String {
    if let [name] = fields
        && name.starts_with('@')
    {
        return format!("unknown schedule {name:?}; use @hourly, @daily, @weekly, @monthly, @yearly or 5 fields");
    }
    if !matches!(fields.len(), 5 | 6) {
        return format!(
            "a schedule has 5 fields (minute, hour, day of the month, month, day of the week), or 6 with \
             seconds first, but this has {}; \"30 2 * * *\" is 02:30 every day",
            fields.len()
        );
    }
    let fault = fields.iter().zip(FIELDS.len() - fields.len()..).find(|&(field, position)| {
        let mut alone = ["*"; FIELDS.len()];
        alone[position] = field;
        normal_form(&alone).is_err()
    });
    match fault {
        Some((field, position)) => {
            let (name, values, ..) = FIELDS[position];
            format!("{field:?} is not a valid {name}; use {values}, *, a list (1,5), a range (1-5) or a step (*/5)")
        }
        None => format!("{:?} is not a valid schedule", fields.join(" ")),
    }
}

/// The normal form: single spaces, numbers for names, and no seconds field if that is `0`.
impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.normal_form)
    }
}

/// An IANA time zone or a fixed offset from UTC.
#[derive(Clone, Debug)]
pub struct Zone(TimeZone);

impl Default for Zone {
    fn default() -> Self {
        Zone(TimeZone::UTC)
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The bundled rules make a config mean the same on every machine.
        let database = TimeZoneDatabase::bundled();
        let zone = if text.starts_with(['+', '-']) {
            DateTimeParser::new().parse_time_zone_with(&database, text)
        } else {
            database.get(text)
        };
        match zone {
            Ok(zone) if !zone.is_unknown() => Ok(Zone(zone)),
            _ => Err(match similar_zone(&database, text) {
                Some(name) => format!("unknown time zone {text:?}; did you mean {name:?}?"),
                None => format!(
                    "unknown time zone {text:?}; use an IANA name such as Europe/Berlin or an offset such as +09:00"
                ),
            }),
        }
    }
}

/// The zone that `text` misspells, or whose city it names.
fn similar_zone(database: &TimeZoneDatabase, text: &str) -> Option<String> {
    const LONGER_THAN_ANY_NAME: usize = 64;
    let wanted = text.chars().take(LONGER_THAN_ANY_NAME).collect::<String>().to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let city = name.rsplit('/').next().unwrap_or_default();
        strsim::normalized_damerau_levenshtein(&wanted, &name)
            .max(strsim::normalized_damerau_levenshtein(&wanted, city))
    };
    database
        .available()
        // The signs in `Etc/GMT+9` and its like are the reverse of an offset's, so they make harmful hints.
        .filter(|name| !name.as_str().contains("GMT"))
        .map(|name| (likeness(name.as_str()), name.as_str().to_owned()))
        .filter(|(likeness, _)| *likeness >= 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&DateTimePrinter::new().time_zone_to_string(&self.0).map_err(|_| fmt::Error)?)
    }
}

#[cfg(test)]
mod tests;
