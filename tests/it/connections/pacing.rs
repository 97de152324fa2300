//! Rate limits, holds, pauses and turns. A slow machine only delays requests, so each test bounds them from below.

use std::time::{Duration, Instant};

use super::{reply, run, sync};
use crate::support::*;

fn config(connection: &str) -> String {
    let each = "type: map, items: '{{ input }}', max_concurrency: 100, connection: api";
    format!(
        "connections: {{ api: {{ url: BACKEND, {connection} }} }}
workflows:
  bulk: {{ steps: [{{ name: each, {each}, url: /bulk, follow_redirects: true }}] }}
  urgent: {{ steps: [{{ name: call, connection: api, url: /urgent, retry: {{ max: 1 }} }}] }}"
    )
}

#[track_caller]
fn wait_queued(daemon: &Daemon, count: usize) -> Value {
    wait_for(&format!("{count} queued calls"), || {
        Some(daemon.get("/connections")[0].take()).filter(|it| it["queued"] == count)
    })
}

#[test]
fn a_rate_limit_outlasts_a_crash_and_a_new_one_holds_at_once() {
    let backend = Backend::start();
    let site = Site::with_config(&config("rate_limit: 3/h"), &backend);
    let daemon = site.serve();
    daemon.start_run("default/bulk", json!([1, 2]));
    daemon.wait_runs("default/bulk", "completed", 1);
    run(&daemon, "urgent", json!({}), "completed");
    let id = daemon.start_run("default/bulk", json!([3, 4, 5]));
    let daemon = daemon.crash_and_restart();
    let listed = wait_queued(&daemon, 3);
    assert_eq!((&listed["rate_limit"], &listed["users"]), (&json!("3/h"), &json!(["default/bulk", "default/urgent"])));
    assert_has(site.ok(&["runs", "show", &id]), "for the connection api, where calls take turns");
    assert_eq!(backend.all().len(), 3);

    site.configure(&config("rate_limit: 4/h"), &backend);
    backend.wait("/bulk", 3);
    wait_queued(&daemon, 2);
    site.configure(&config(""), &backend);
    daemon.wait_run(&id, "completed");
    assert_eq!(backend.all().len(), 6);
}

#[test]
fn a_window_begins_when_a_request_leaves_however_long_its_token_took() {
    let (backend, gate) = (Backend::start(), Gate::default());
    let held = gate.clone();
    backend.on("/token", move |_| Reply::json(json!({"access_token": "a-slow-token"})).after(&held));
    let auth = "auth: { type: oauth2, token_url: BACKEND/token, client_id: a, client_secret: '${S:-secret}' }";
    let site = Site::with_config(&config(&format!("rate_limit: 2/s, {auth}")), &backend);
    let daemon = site.serve();
    let id = daemon.start_run("default/bulk", Value::from_iter(0..6));
    backend.wait("/token", 1);
    // The token is late by more than a window.
    std::thread::sleep(Duration::from_millis(1200));
    let opened = Instant::now();
    gate.open();
    daemon.wait_run(&id, "completed");
    for (number, at) in (0..).zip(backend.requests("/bulk").iter().map(|request| request.at)) {
        assert!(at >= opened + Duration::from_secs(number / 2), "request {number} came after {:?}", at - opened);
    }
}

#[test]
fn a_redirect_counts_as_a_request_and_a_backlog_does_not_starve_it() {
    let backend = Backend::start();
    backend.on("/bulk", |_| reply(307, &[("location", "/moved")], ""));
    let site = Site::with_config(&config("rate_limit: 1/s"), &backend);
    let (daemon, began) = (site.serve(), Instant::now());
    daemon.start_run("default/bulk", Value::from_iter(0..50));
    backend.wait("/moved", 1);
    assert!(backend.requests("/moved")[0].at >= began + Duration::from_secs(1));
    assert!(backend.count("/bulk") < 10);
}

#[test]
fn a_workflow_waits_one_turn_behind_anothers_backlog_at_a_connection_or_a_host() {
    let bare = config("").replace("connection: api, url: /", "url: BACKEND/");
    for (yaml, per_host) in [(config("max_concurrency: 1"), 128), (bare, 1)] {
        let backend = Backend::start();
        let (gate, site) = (backend.hold("/bulk"), Site::with_config(&yaml, &backend));
        let site = site.env("HOOKWRIGHT_STEPS__MAX_PER_HOST", per_host);
        let daemon = site.serve();
        let id = daemon.start_run("default/bulk", Value::from_iter(0..30));
        backend.wait("/bulk", 1);
        (0..3).for_each(|_| drop(daemon.start_run("default/urgent", json!({}))));
        gate.open();
        daemon.wait_run(&id, "completed");
        let order = Vec::from_iter(backend.all().into_iter().skip(1).take(6).map(|request| request.path));
        assert!(order.chunks(2).all(|turns| turns[0] != turns[1]), "{order:?}");
    }
}

#[test]
fn too_many_requests_hold_the_whole_connection_for_as_long_as_the_service_says() {
    let backend = Backend::start();
    let site = Site::with_config(&config(""), &backend);
    let mut daemon = site.serve();
    // The server's clock is years behind, and its quota is reset ten minutes later.
    let (date, reset) = (("date", "Wed, 01 Jan 2020 00:00:00 GMT"), "1577837400");
    let cases = [
        (429, &[("retry-after", "120")][..], Some(120)),
        (429, &[("retry-after", "86400")], Some(3600)),
        (403, &[date, ("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", reset)], Some(600)),
        (403, &[("retry-after", "180"), ("x-ratelimit-remaining", "17")], Some(180)),
        (429, &[date, ("x-rate-limit-reset", reset)], Some(600)),
        (403, &[date, ("x-ratelimit-remaining", "17"), ("x-ratelimit-reset", reset)], None),
        (503, &[("retry-after", "120")], None),
    ];
    for (number, (status, headers, seconds)) in cases.into_iter().enumerate() {
        let headers = headers.to_vec();
        backend.on("/urgent", move |_| reply(status, &headers, ""));
        let before = jiff::Timestamp::now().as_second();
        run(&daemon, "urgent", json!({}), "failed");
        let (after, id) = (jiff::Timestamp::now().as_second(), daemon.start_run("default/bulk", json!([1])));
        if let Some(seconds) = seconds {
            daemon = if number == 0 { daemon.crash_and_restart() } else { daemon };
            let until = text(&wait_queued(&daemon, 1)["held_until"]).parse::<jiff::Timestamp>().unwrap().as_second();
            assert!((before + seconds..=after + seconds + 1).contains(&until), "case {number}: {}", until - before);
            assert_has(site.ok(&["runs", "show", &id]), "whose service wants no calls until");
            assert_eq!(backend.count("/bulk"), number);
            site.ok(&["connection", "resume", "api"]);
        }
        daemon.wait_run(&id, "completed");
    }
    backend.on("/urgent", |_| reply(429, &[("retry-after", "1")], ""));
    backend.on("/bulk", Reply::echo);
    let began = Instant::now();
    run(&daemon, "urgent", json!({}), "failed");
    run(&daemon, "bulk", json!([1]), "completed");
    assert!(backend.requests("/bulk").last().unwrap().at >= began + Duration::from_secs(1));
}

#[test]
fn a_pause_outlasts_syncs_and_crashes_and_costs_no_attempt() {
    let backend = Backend::start();
    let site = Site::with_config(&config(""), &backend);
    let daemon = site.serve();
    assert_has(site.ok(&["connection", "pause", "api"]), "hookwright connection resume api");
    let [id, cancelled] = [(); 2].map(|()| daemon.start_run("default/urgent", json!({})));
    site.configure(&config("timeout: 5s"), &backend);
    sync(&daemon);
    let daemon = daemon.crash_and_restart();
    assert_eq!(wait_queued(&daemon, 2)["state"], "paused");
    assert_has(site.ok(&["connection", "list"]), "paused");
    assert_has(site.run(&["plan", "config"]).all(), "`hookwright connection resume api` lifts that");
    assert_eq!(
        daemon.get(&format!("/runs/{id}"))["connections"],
        json!([{"name": "api", "state": "paused", "held_until": null}])
    );
    site.ok(&["runs", "cancel", &cancelled]);
    assert!(backend.all().is_empty());
    site.ok(&["connection", "resume", "api"]);
    daemon.wait_run(&id, "completed");
    assert_eq!(backend.all().len(), 1);
    assert_has(site.fails(1, &["connection", "pause", "apo"]), "did you mean \"api\"");
}

#[test]
fn a_redirect_that_waits_for_the_limit_is_dropped_with_its_step() {
    let backend = Backend::start();
    backend.on("/bulk", |_| reply(307, &[("location", "/moved")], ""));
    let yaml =
        config("rate_limit: 1/h").replace("bulk: { steps", "bulk: { finally: [{ name: last, type: pass }], steps");
    let site = Site::with_config(&yaml, &backend);
    let daemon = site.serve();
    let id = daemon.start_run("default/bulk", json!([1]));
    backend.wait("/bulk", 1);
    site.ok(&["runs", "cancel", &id]);
    // It has a `finally`, so it ends only once its call has.
    daemon.wait_run(&id, "cancelled");
    assert_eq!(backend.count("/moved"), 0);
}
