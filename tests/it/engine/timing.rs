//! Waits, delays, timeouts and cancelling. Only lower bounds are asserted, since a busy machine makes anything late.

use std::time::{Duration, SystemTime};

use http::StatusCode;

use super::*;

/// The milliseconds from each attempt's start to the next one's.
fn gaps(run: &Value) -> Vec<i64> {
    let starts = items(&run["events"]).iter().filter(|event| text(&event["type"]).ends_with("started"));
    let times: Vec<i64> = starts.map(|event| millis(&event["at"])).collect();
    times.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[test]
fn retries_are_never_early_and_max_interval_caps_every_delay() {
    let (site, backend) = set_up(
        r#"
workflows:
  doubling: { steps: [{ name: a, url: BACKEND/500, retry: { max: 4, interval: 50ms } }] }
  fixed: { steps: [{ name: a, url: BACKEND/500, retry: { max: 25, interval: 10ms, backoff: fixed } }] }
  capped: { steps: [{ name: a, url: BACKEND/500, retry: { max: 2, interval: 1h, max_interval: 80ms } }] }
  seconds: { steps: [{ name: a, url: BACKEND/seconds, retry: { max: 2, interval: 1ms } }] }
  date: { steps: [{ name: a, url: BACKEND/date, retry: { max: 2, interval: 1ms } }] }
  far: { steps: [{ name: a, url: BACKEND/far, retry: { max: 2, interval: 1ms, max_interval: 200ms } }] }
  soon: { steps: [{ name: a, url: BACKEND/soon, retry: { max: 2, interval: 200ms } }] }
"#,
    );
    let busy = |after: &str| Reply::raw((StatusCode::TOO_MANY_REQUESTS, [("retry-after", after)]));
    backend.on("/seconds", move |_| busy("1"));
    backend.on("/date", move |_| busy(&httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(2))));
    backend.on("/far", move |_| busy("86400"));
    backend.on("/soon", move |_| busy("0"));
    let daemon = site.serve();
    let cases: [(&str, &[i64]); 7] = [
        ("doubling", &[50, 100, 200]),
        ("fixed", &[10; 24]),
        ("capped", &[80]),
        ("seconds", &[1000]),
        ("date", &[990]),
        ("far", &[200]),
        ("soon", &[200]),
    ];
    for (id, least) in cases.map(|(name, least)| (daemon.start_run(&format!("default/{name}"), json!({})), least)) {
        let gaps = gaps(&daemon.wait_run(&id, "failed"));
        assert!(gaps.len() == least.len() && gaps.iter().zip(least).all(|(gap, least)| gap >= least), "{gaps:?}");
    }
}

#[test]
fn a_wait_may_last_until_the_last_second_of_9999() {
    let (site, _backend) = set_up("workflows: { until: { steps: [{ name: a, type: wait, timestamp_path: $ }] } }");
    let mut daemon = site.serve();
    let (second, end) = ("9999-12-31T23:59:59Z", "9999-12-31T23:59:59.999Z");
    let runs = [
        (json!(second), second),
        (json!("9999-12-31 23:59:59"), second),
        (json!("9999-12-31T18:59:59-05:00"), second),
        (json!("9999-12-31T18:59:59[America/New_York]"), second),
        (json!(253402300799_u64), second),
        (json!("253402300799"), second),
        (json!("9999-12-31"), "9999-12-31T00:00:00Z"),
        (json!("9999-12-31T23:59:59.9999999"), end),
        (json!("9999-12-31T23:59:59-08:00"), end),
    ]
    .map(|(written, until)| (daemon.start_run("default/until", written), until));
    daemon.wait_runs("default/until", "paused", runs.len());
    daemon = daemon.crash_and_restart();
    for (id, until) in &runs {
        assert_eq!(daemon.wait_run(id, "paused")["waiting_until"], *until);
    }
    assert_has(site.ok(&["runs", "show", &runs[0].0]), "9999-12-31 23:59:59Z");
}

#[test]
fn a_duration_may_have_several_units_wherever_one_is_given() {
    let (site, _backend) = set_up("workflows: { nap: { steps: [{ name: a, type: wait, seconds: 1h30m }] } }");
    let site = site.env("HOOKWRIGHT_SYNC__POLL_INTERVAL", "1m30s");
    let daemon = site.serve();
    let run = daemon.wait_run(&daemon.start_run("default/nap", json!({})), "paused");
    assert!(millis(&run["waiting_until"]) - millis(&run["created_at"]) >= 5_400_000);
    assert_has(site.ok(&["export"]), "seconds: 90m");

    site.ok(&["token", "create", "owner", "--expires", "1h30m"]);
    for expires in [json!("1h 30m"), json!(5400)] {
        daemon.post("/tokens", json!({"subject": "owner", "expires": expires})).expect(201);
    }
    let tokens = daemon.get("/tokens");
    let expiring = items(&tokens).iter().filter(|token| token["expires_at"].is_string());
    let lives: Vec<i64> = expiring.map(|token| millis(&token["expires_at"]) - millis(&token["created_at"])).collect();
    assert_eq!(lives, [5_400_000; 3]);
}

#[test]
fn a_wait_lasts_until_its_time_however_that_is_written() {
    let (site, _backend) = set_up(
        r#"
workflows:
  until: { steps: [{ name: a, type: wait, timestamp_path: $ }] }
  brief: { steps: [{ name: a, type: wait, seconds: 0.2 }] }
"#,
    );
    let site = site.env("TZ", "Asia/Tokyo");
    let daemon = site.serve();
    for written in [
        json!("2100-01-01T12:00:00Z"),
        json!("2100-01-01t12:00:00.000z"),
        json!("2100-01-01T14:00:00+02:00"),
        json!("2100-01-01T13:00:00[Europe/Paris]"),
        json!("2100-01-01T12:00:00"),
        json!(" 2100-01-01 12:00 "),
        json!(4102488000_u64),
        json!("4102488000"),
    ] {
        let run = daemon.wait_run(&daemon.start_run("default/until", written.clone()), "paused");
        assert_eq!(
            json!([run["waiting_for"], run["waiting_until"]]),
            json!(["time", "2100-01-01T12:00:00Z"]),
            "{written}"
        );
    }
    let run = daemon.wait_run(&daemon.start_run("default/brief", json!({"n": 1})), "completed");
    assert!(millis(&event(&run, "a:resumed")["at"]) - millis(&event(&run, "a:paused")["at"]) >= 200);
    assert_eq!(run["output"], json!({"n": 1}));
}

/// One workflow for each thing that a run can be waiting for. All would go on after a failure of their step.
const STUCK: &str = r#"
workflows:
  call: { LIMIT steps: [{ name: a, url: BACKEND/hang, timeout: 1h, on_failure: continue }] }
  retry: { LIMIT steps: [{ name: a, url: BACKEND/500, retry: { interval: 1h }, on_failure: continue }] }
  map: { LIMIT steps: [{ name: a, type: map, items_path: $, url: BACKEND/hang, max_concurrency: 1, timeout: 1h }] }
  wait: { LIMIT steps: [{ name: a, type: wait, seconds: 1h, catch: [{ goto: a }] }] }
  callback: { LIMIT steps: [{ name: a, type: callback, on_failure: continue }] }
  approval: { LIMIT steps: [{ name: a, type: pass, requires_approval: true, on_failure: continue }] }
  child: { LIMIT steps: [{ name: a, type: workflow, workflow: forever, on_failure: continue }] }
  forever: { steps: [{ name: a, type: callback }] }
"#;

fn start_stuck_runs(daemon: &Daemon) -> [String; 7] {
    ["call", "retry", "map", "wait", "callback", "approval", "child"]
        .map(|name| daemon.start_run(&format!("default/{name}"), json!([1, 2])))
}

#[test]
fn a_workflows_timeout_ends_any_wait_and_cannot_be_caught() {
    let (site, backend) = set_up(&STUCK.replace("LIMIT", "timeout: 300ms,"));
    let _never = backend.hold("/hang");
    let daemon = site.serve();
    for id in start_stuck_runs(&daemon) {
        let run = daemon.wait_run(&id, "failed");
        assert_eq!(json!([run["error_type"], run["failed_step"]]), json!(["timeout", "a"]));
        assert!(history(&run).ends_with(&["a:cancelled".into(), "failed".into()]), "{run:#}");
        assert!(millis(&run["ended_at"]) - millis(&run["created_at"]) >= 300);
    }
    daemon.wait_runs("default/forever", "cancelled", 1);
}

#[test]
fn cancel_ends_any_wait_and_a_late_answer_changes_nothing() {
    let (site, backend) = set_up(&STUCK.replace("LIMIT", ""));
    let hang = backend.hold("/hang");
    let daemon = site.serve();
    let ids = start_stuck_runs(&daemon);
    backend.wait("/hang", 2);
    for id in &ids {
        assert_eq!(steer(&daemon, id, "cancel").expect(200)["status"], "cancelled");
    }
    hang.open();
    wait_until("the late answers", || calls_in_flight(&daemon) == 0);
    for id in &ids {
        let run = daemon.wait_run(id, "cancelled");
        assert!(history(&run).ends_with(&["a:cancelled".into(), "cancelled".into()]), "{run:#}");
        assert_eq!(event(&run, "cancelled")["by"], "owner");
        assert_has(steer(&daemon, id, "cancel").text, "already ended");
        steer(&daemon, id, "redrive").expect(409);
    }
    assert_eq!(backend.count("/hang"), 2);
    daemon.wait_runs("default/forever", "cancelled", 1);
    steer(&daemon, "0000000000000001", "cancel").expect(404);
}

#[test]
fn a_steps_timeout_holds_for_each_attempt_and_can_be_caught() {
    let (site, backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - name: a
        url: BACKEND/hang
        timeout: 100ms
        retry: { max: 2, interval: 1ms, errors: [timeout] }
        catch: [{ errors: [timeout], goto: b }]
      - { name: b, type: pass }
"#,
    );
    let _never = backend.hold("/hang");
    let daemon = site.serve();
    let run = daemon.wait_run(&daemon.start_run("default/w", json!({})), "completed");
    assert_eq!(run["output"]["error_type"], "timeout");
    assert!(matches!(gaps(&run)[..], [(100..), (100..)]), "{run:#}");
}

#[test]
fn a_failed_attempt_is_shown_before_the_next_begins() {
    let (site, _backend) =
        set_up("workflows: { w: { steps: [{ name: a, url: BACKEND/503, retry: { interval: 1h } }] } }");
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    let retry = wait_for("a retry", || items(&daemon.get(&format!("/runs/{id}"))["retries"]).first().cloned());
    assert_eq!((&retry["attempt"], text(&retry["error"])), (&json!(2), "HTTP 503 Service Unavailable: no luck"));
    assert_has(site.ok(&["runs", "show", &id]), "after: HTTP 503");
}

#[test]
fn the_timeout_of_a_run_that_is_made_without_a_daemon_starts_with_the_daemon() {
    let (site, _backend) = set_up("workflows: { w: { timeout: 1ms, steps: [{ name: a, type: pass }] } }");
    site.ok(&["apply", "config", "--yes"]);
    let started = site.json(&["runs", "start", "default/w"]);
    site.serve().wait_run(text(&started["run_id"]), "completed");
}
