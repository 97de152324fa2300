//! Cron on the real clock. `system` moves the clock, for daylight saving.

use jiff::Timestamp;

use super::providers::unix_now;
use crate::support::*;

const EVERY_SECOND: &str = r#"
sources:
  clock: { type: cron, schedule: "* * * * * *", timezone: Asia/Tokyo }
workflows:
  tick: { source: clock, events: [cron.tick], steps: [{ name: keep, type: pass }] }
"#;

/// When each run of `default/tick` was scheduled, oldest first, once there are at least `count`.
pub fn ticks(daemon: &Daemon, count: usize) -> Vec<Timestamp> {
    let runs = daemon.wait_runs("default/tick", "completed", count);
    let scheduled_at = |run: &Value| {
        let run = daemon.get(&format!("/runs/{}", text(&run["id"])));
        let [tick, created]: [Timestamp; 2] =
            [&run["input"]["scheduled_at"], &run["created_at"]].map(|time| text(time).parse().unwrap());
        assert!(tick <= created, "the tick for {tick} came early, at {created}");
        tick
    };
    runs.iter().rev().map(scheduled_at).collect()
}

#[test]
fn each_tick_fires_once_and_downtime_leaves_only_the_newest() {
    let site = Site::new();
    site.write("config/main.yaml", EVERY_SECOND);
    let daemon = site.serve();
    ticks(&daemon, 2);
    drop(daemon);
    let killed = unix_now();
    wait_until("three ticks to be missed", || unix_now() >= killed + 3);
    let daemon = site.serve();
    let seconds = wait_for("a tick after the restart", || {
        let seconds: Vec<i64> = ticks(&daemon, 3).iter().map(|tick| tick.as_second()).collect();
        (seconds.last() > Some(&(killed + 3))).then_some(seconds)
    });
    assert!(seconds.is_sorted_by(|earlier, later| earlier < later), "{seconds:?}");
    assert!(!seconds.contains(&(killed + 1)) && !seconds.contains(&(killed + 2)), "{seconds:?} after {killed}");
}

#[test]
fn a_tick_that_was_missed_fires_at_the_start_and_only_then() {
    let site = Site::new();
    // Once a minute, a little from now. On a machine too busy to apply that in time, try again.
    let due = wait_for("a schedule to be applied before its tick", || {
        let due = unix_now() + 2;
        site.write("config/main.yaml", EVERY_SECOND.replacen('*', &(due % 60).to_string(), 1));
        site.ok(&["apply", "config", "--yes"]);
        (unix_now() < due).then_some(due)
    });
    wait_until("the tick to be missed", || unix_now() > due);
    let mut daemon = site.serve();
    assert_eq!(ticks(&daemon, 1), [Timestamp::from_second(due).unwrap()]);
    daemon = daemon.crash_and_restart();
    daemon.post("/events/clock/cron.tick", json!({})).expect(404);
    assert_eq!(ticks(&daemon, 1).len(), 1);
}

#[test]
fn a_changed_schedule_takes_effect_without_a_restart() {
    let site = Site::new();
    let leap_day = EVERY_SECOND.replace("* * * * * *", "0 0 29 2 *");
    site.write("config/main.yaml", &leap_day);
    let daemon = site.serve();
    // A new source does not make up for the ticks before it was declared.
    assert_eq!(daemon.get("/runs"), json!([]));
    let changed = Timestamp::now();
    site.write("config/main.yaml", EVERY_SECOND);
    assert!(ticks(&daemon, 1)[0] > changed);

    site.write("config/main.yaml", &leap_day);
    daemon.wait_status("the third revision", |status| status["applied"]["revision"] == 3);
    let (stopped, runs) = (unix_now(), super::run_ids(&daemon));
    wait_until("the old schedule to be due again", || unix_now() > stopped + 1);
    assert_eq!(super::run_ids(&daemon), runs);
}

#[test]
fn validate_refuses_a_step_beyond_its_field_and_a_schedule_that_never_fires() {
    let site = Site::new();
    for (schedule, code, said) in [
        ("*/90 * * * *", 1, r#""*/90" selects only 0 as the minute"#),
        ("0 0 30 2 *", 1, "never fires"),
        ("*/60 * * * *", 0, "write 0, or a shorter step"),
    ] {
        site.write("config/main.yaml", EVERY_SECOND.replace("* * * * * *", schedule));
        assert_has(site.run(&["validate", "config"]).exits(code).all(), said);
    }
}
