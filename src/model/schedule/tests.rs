use jiff::SignedDuration;

use super::*;

const NEW_YORK: &str = "America/New_York";

fn at(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn read(schedule: &str, zone: &str) -> (Schedule, Zone) {
    (schedule.parse().unwrap(), zone.parse().unwrap())
}

#[track_caller]
fn check_ticks(schedule: &str, zone: &str, after: &str, expected: &[&str]) {
    let (schedule, zone) = read(schedule, zone);
    let ticks = std::iter::successors(Some(at(after)), |&time| schedule.next_after(&zone, time));
    let ticks: Vec<_> = ticks.skip(1).take(expected.len()).collect();
    assert_eq!(ticks, expected.iter().map(|text| at(text)).collect::<Vec<_>>());
}

#[test]
fn the_next_tick_is_strictly_later_and_on_a_whole_second() {
    check_ticks("0 9 * * *", "UTC", "2026-01-01T09:00Z", &["2026-01-02T09:00Z"]);
    check_ticks("0 9 * * *", "UTC", "2026-01-01T08:59:59.999Z", &["2026-01-01T09:00Z"]);
    check_ticks("* * * * * *", "UTC", "2026-01-01T00:00:00.5Z", &["2026-01-01T00:00:01Z", "2026-01-01T00:00:02Z"]);
    check_ticks("0/20 9 * * *", "+09:00", "2026-01-01T00:00Z", &["2026-01-01T00:20Z", "2026-01-01T00:40Z"]);
    check_ticks("0 0 29 2 *", "UTC", "2026-01-01T00:00Z", &["2028-02-29T00:00Z"]);
}

#[test]
fn a_day_matches_by_either_day_field_when_both_are_set() {
    check_ticks("0 0 13 * FRI", "UTC", "2026-01-08T00:00Z", &["2026-01-09T00:00Z", "2026-01-13T00:00Z"]);
}

/// The days of January 2026, which starts on a Thursday, on which the two day fields fire.
fn days(of_the_month: &str, of_the_week: &str) -> Vec<i8> {
    let (schedule, zone) = read(&format!("0 12 {of_the_month} * {of_the_week}"), "UTC");
    let ticks = std::iter::successors(Some(at("2026-01-01T00:00Z")), |&time| schedule.next_after(&zone, time));
    let dates = ticks.skip(1).map(|tick| TimeZone::UTC.to_datetime(tick));
    dates.take_while(|date| date.month() == 1).map(|date| date.day()).collect()
}

#[test]
fn a_day_must_match_both_day_fields_when_one_starts_with_a_star() {
    assert_eq!(days("*/2", "MON"), [5, 19]);
    assert_eq!(days("1-7", "*/7"), [4]);
    assert_eq!(days("*/10,2", "FRI"), [2]);
    assert_eq!(days("*/10", "*/2"), [1, 11, 31]);
    assert_eq!(days("?", "MON"), [5, 12, 19, 26]);
    assert_eq!(days("1-31/10", "MON"), [1, 5, 11, 12, 19, 21, 26, 31]);
}

#[test]
fn a_step_through_the_week_reaches_sunday_only_if_its_range_does() {
    let first_week = |field| days("*", field).into_iter().filter(|day| (4..=10).contains(day)).map(|day| day - 4);
    for (field, weekdays) in [
        ("MON/2", &[1, 3, 5][..]),
        ("1/3", &[1, 4]),
        ("5/1", &[5, 6]),
        ("TUE,THU/3", &[2, 4]),
        ("SUN/2", &[0, 2, 4, 6]),
        ("*/3", &[0, 3, 6]),
        ("1-7/2", &[0, 1, 3, 5]),
        ("FRI-SUN", &[0, 5, 6]),
        ("5-0", &[0, 5, 6]),
        ("3-0/2", &[0, 3, 5]),
        ("0-0", &[0]),
        ("7", &[0]),
    ] {
        assert_eq!(first_week(field).collect::<Vec<_>>(), weekdays, "{field}");
    }
}

#[test]
fn a_schedule_that_cannot_do_what_it_says_loads_and_has_a_flaw() {
    let flaws = |text: &str| format!("{:?}", text.parse::<Schedule>().unwrap().flaws()).replace('\\', "");
    for (text, expected) in [
        ("*/90 * * * *", r#"[Error(""*/90" selects only 0 as the minute"#),
        ("*/61 * * * * *", r#"[Error(""*/61" selects only 0 as the second"#),
        ("0 3,6/36 * * *", r#"[Error(""6/36" selects only 6 as the hour"#),
        ("0 0 */45 * *", r#"[Error(""*/45" selects only 1 as the day of the month"#),
        ("0 0 1 */18 *", r#"[Error(""*/18" selects only 1 as the month"#),
        ("0 0 * * MON/14", r#"[Error(""1/14" selects only 1 as the day of the week"#),
        ("*/60 * * * *", r#"[Warning(""*/60" selects only 0 as the minute"#),
        ("0 9-17/12 * * *", r#"[Warning(""9-17/12" selects only 9 as the hour"#),
        ("0 0 30 2 *", "never fires"),
        ("0 0 30 2 */2", "never fires"),
        ("*/59 9-17/8 */30 */11 */6", "[]"),
        ("@daily", "[]"),
    ] {
        assert!(flaws(text).contains(expected), "{text}: {}", flaws(text));
    }
}

#[test]
fn a_skipped_local_time_fires_once_when_the_gap_ends() {
    let after = "2026-03-08T00:00-05";
    check_ticks("30 2 * * *", NEW_YORK, after, &["2026-03-08T03:00-04", "2026-03-09T02:30-04"]);
    check_ticks("30 2,14 * * *", NEW_YORK, after, &["2026-03-08T03:00-04", "2026-03-08T14:30-04"]);
    check_ticks("*/20 2 * * *", NEW_YORK, after, &["2026-03-08T03:00-04", "2026-03-09T02:00-04"]);
    check_ticks("0 2,3 * * *", NEW_YORK, after, &["2026-03-08T03:00-04", "2026-03-09T02:00-04"]);
}

#[test]
fn a_repeated_local_time_fires_only_the_first_time() {
    let after = "2026-11-01T00:00-04";
    check_ticks("30 1 * * *", NEW_YORK, after, &["2026-11-01T01:30-04", "2026-11-02T01:30-05"]);
    check_ticks("30 1-2 * * *", NEW_YORK, after, &["2026-11-01T01:30-04", "2026-11-01T02:30-05"]);
    check_ticks("30 1 * * *", NEW_YORK, "2026-11-01T01:10-05", &["2026-11-02T01:30-05"]);
}

#[test]
fn a_schedule_for_every_hour_keeps_its_rhythm_through_both_changes() {
    for (schedule, minutes) in [("*/5 * * * *", 5), ("0 * * * *", 60), ("0 0-23 * * *", 60), ("@hourly", 60)] {
        let (schedule, zone) = read(schedule, NEW_YORK);
        for start in ["2026-03-08T00:00-05", "2026-11-01T00:00-04"] {
            let mut tick = at(start);
            for _ in 0..60 {
                let expected = tick + SignedDuration::from_mins(minutes);
                assert_eq!(schedule.next_after(&zone, tick), Some(expected), "{schedule}");
                tick = expected;
            }
        }
    }
}

#[test]
fn downtime_leaves_only_the_newest_missed_tick() {
    let (each_second, zone) = read("* * * * * *", NEW_YORK);
    let latest = each_second.latest_between(&zone, at("2025-06-01T00:00Z"), at("2026-06-01T12:00:00.7Z"));
    assert_eq!(latest, Some(at("2026-06-01T12:00Z")));

    let (daily, zone) = read("0 9 * * *", "UTC");
    let (first, second) = (at("2026-01-01T09:00Z"), at("2026-01-02T09:00Z"));
    assert_eq!(daily.latest_between(&zone, first, second), Some(second));
    assert_eq!(daily.latest_between(&zone, first, at("2026-01-02T08:59:59.9Z")), None);
    assert_eq!(daily.latest_between(&zone, second, first), None);
}

#[test]
fn looking_back_finds_the_ticks_that_looking_ahead_does_around_clock_changes() {
    let changes = [
        (NEW_YORK, "2026-03-08T07:00Z"),
        (NEW_YORK, "2026-11-01T06:00Z"),
        // Half an hour, at midnight, and a whole day.
        ("Australia/Lord_Howe", "2026-04-04T15:00Z"),
        ("Australia/Lord_Howe", "2026-10-03T15:30Z"),
        ("America/Santiago", "2026-04-05T03:00Z"),
        ("America/Santiago", "2026-09-06T04:00Z"),
        ("Pacific/Apia", "2011-12-30T10:00Z"),
    ];
    let schedules =
        ["30 1 * * *", "15 2 * * *", "0 0 * * *", "30 23 * * *", "*/20 1-3 * * *", "0 */2 * * *", "10 * * * *"];
    for (zone, change) in changes {
        for schedule in schedules {
            let (schedule, zone) = read(schedule, zone);
            let start = at(change) - SignedDuration::from_hours(3);
            let (mut latest, mut next) = (None, schedule.next_after(&zone, start).unwrap());
            for step in 0..24 {
                let now = start + SignedDuration::from_mins(15 * step);
                while next <= now {
                    latest = Some(next);
                    next = schedule.next_after(&zone, next).unwrap();
                }
                assert_eq!(schedule.latest_between(&zone, start, now), latest, "{schedule} in {zone} at {now}");
                assert_eq!(schedule.next_after(&zone, now), Some(next), "{schedule} in {zone} at {now}");
            }
        }
    }
}

#[test]
fn the_ends_of_time_have_no_ticks() {
    let (schedule, zone) = read("0 0 1 1 *", NEW_YORK);
    assert_eq!(schedule.next_after(&zone, Timestamp::MAX), None);
    assert_eq!(schedule.latest_between(&zone, Timestamp::MIN, Timestamp::MIN), None);
}

#[test]
fn spellings_of_one_schedule_share_a_normal_form() {
    for (text, normal) in [
        (" 0  9 * *\tmon-Fri ", "0 9 * * 1-5"),
        ("0 0 9 * * 1-5", "0 9 * * 1-5"),
        ("@weekly", "0 0 * * 0"),
        ("*/10 * * * jan *", "*/10 * * * 1 *"),
        ("0 0 */2 * mon/2", "0 0 */2 * 1/2"),
        ("0 0 * * fri-0", "0 0 * * 5-7"),
    ] {
        assert_eq!(text.parse::<Schedule>().unwrap().to_string(), normal);
        assert_eq!(normal.parse::<Schedule>().unwrap().to_string(), normal);
    }
}

#[test]
fn a_bad_schedule_is_explained() {
    for (text, expected) in [
        ("", "but this has 0"),
        ("* * * *", "but this has 4"),
        ("0 0 0 1 1 * 2030", "but this has 7"),
        ("0 24 * * *", "\"24\" is not a valid hour; use 0-23"),
        ("60 * * * * *", "\"60\" is not a valid second"),
        ("*/0 * * * *", "\"*/0\" is not a valid minute"),
        ("0 0 * * MONDÄY", "is not a valid day of the week"),
        ("@reboot", "use @hourly"),
        ("0 0 * * 5-2", "is not a valid day of the week"),
    ] {
        let error = text.parse::<Schedule>().unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn a_zone_is_a_name_or_an_offset() {
    assert_eq!(Zone::default().to_string(), "UTC");
    for (text, normal) in [("utc", "UTC"), ("+00:00", "UTC"), ("asia/tokyo", "Asia/Tokyo"), ("-0330", "-03:30")] {
        assert_eq!(text.parse::<Zone>().unwrap().to_string(), normal);
    }
}

#[test]
fn a_bad_zone_gets_a_hint() {
    for (text, expected) in [
        ("Europe/Berln", "did you mean \"Europe/Berlin\"?"),
        ("Tokyo", "did you mean \"Asia/Tokyo\"?"),
        ("GMT+9", "an offset such as +09:00"),
        ("+99:00", "an offset such as +09:00"),
        ("Etc/Unknown", "unknown time zone"),
        ("", "use an IANA name"),
    ] {
        let error = text.parse::<Zone>().unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
}
