//! Pausing a workflow.

use super::{post_as, run, site};
use crate::support::*;

const CONFIG: &str = r#"
workflows:
  w:
    steps: [{ name: a, url: BACKEND/a }, { name: b, url: BACKEND/b }]
    finally: [{ name: tidy, url: BACKEND/tidy }]
  single:
    concurrency: { limit: 1 }
    steps: [{ name: only, url: BACKEND/only }]
  other: { steps: [{ name: work, type: pass }] }
"#;

#[test]
fn new_runs_queue_live_ones_stop_before_their_next_step_and_cleaning_up_goes_on() {
    let backend = Backend::start();
    let gate = backend.hold("/a");
    let site = site(CONFIG, &backend);
    let daemon = site.serve();
    let [live, doomed] = [(); 2].map(|()| daemon.start_run("default/w", json!({})));
    backend.wait("/a", 2);
    post_as(&daemon, "olga", "/workflows/default/w/pause", json!({})).expect(403);
    site.ok(&words("workflow pause default/w --as dev"));
    wait_until("the pause", || daemon.get("/workflows/default/w")["paused"] == true);
    let new = run(&daemon, "w", json!({}), "queued");
    gate.open();
    for id in [&live, &doomed] {
        wait_until("the run to be held", || daemon.get(&format!("/runs/{id}"))["waiting_for"] == "resume");
    }
    assert_has(site.ok(&["runs", "show", &live]), "workflow resume default/w");
    site.ok(&["runs", "cancel", &doomed]);
    daemon.wait_run(&doomed, "cancelled");

    site.configure(&CONFIG.replace("name: work", "name: changed"), &backend);
    let daemon = daemon.crash_and_restart();
    crate::git::repository::sync(&daemon);
    run(&daemon, "other", json!({}), "completed");
    assert_has(site.ok(&["status"]), "default/w");
    let listed = site.json(&words("workflow list"));
    let listed = items(&listed).iter().find(|it| it["name"] == "default/w").unwrap();
    assert_eq!(
        (&listed["paused"], &listed["live_runs"]),
        (&json!(true), &json!({"queued": 1, "running": 1, "paused": 0}))
    );
    assert_eq!(["/a", "/b", "/tidy"].map(|path| backend.count(path)), [2, 0, 1]);

    site.ok(&words("workflow resume default/w"));
    [live, new].iter().for_each(|id| drop(daemon.wait_run(id, "completed")));
    assert_eq!(["/a", "/b", "/tidy"].map(|path| backend.count(path)), [3, 2, 3]);
}

#[test]
fn resuming_keeps_the_order_and_the_limit_of_a_queue() {
    let backend = Backend::start();
    let site = site(CONFIG, &backend);
    let daemon = site.serve();
    daemon.post("/workflows/default/single/pause", json!({})).expect(200);
    let ids = [0, 1, 2, 3].map(|n| run(&daemon, "single", json!({"n": n}), "queued"));
    let gate = backend.hold("/only");
    daemon.post("/workflows/default/single/resume", json!({})).expect(200);
    backend.wait("/only", 1);
    run(&daemon, "other", json!({}), "completed");
    assert_eq!((backend.count("/only"), daemon.wait_runs("default/single", "queued", 3).len()), (1, 3));
    gate.open();
    daemon.wait_run(&ids[3], "completed");
    assert_eq!(Vec::from_iter(backend.requests("/only").iter().map(|it| it.json()["n"].clone())), [0, 1, 2, 3]);
}

#[test]
fn a_pause_saves_up_no_runs_that_debounce_or_when_busy_would_have_dropped() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
sources: { app: { type: event } }
workflows:
  quiet: { source: app, debounce: { period: 1ms }, steps: [{ name: a, url: BACKEND/quiet }] }
  alone: { source: app, concurrency: { limit: 2, when_busy: skip }, steps: [{ name: a, url: BACKEND/alone }] }
"#,
    );
    let site = site(yaml, &backend);
    let daemon = site.serve();
    let switch = |daemon: &Daemon, verb: &str| {
        ["quiet", "alone"].map(|it| daemon.post(&format!("/workflows/default/{it}/{verb}"), json!({})).expect(200))
    };
    switch(&daemon, "pause");
    for n in 0..4 {
        daemon.post("/events/app/go", json!({"n": n})).expect(202);
        let id = daemon.get("/runs?workflow=default/quiet")[0]["id"].clone();
        wait_until("it to be held", || daemon.get(&format!("/runs/{}", text(&id)))["waiting_for"] == "resume");
    }
    let daemon = daemon.crash_and_restart();
    switch(&daemon, "resume");
    daemon.wait_runs("default/quiet", "completed", 1);
    daemon.wait_runs("default/alone", "completed", 2);
    assert_eq!(backend.requests("/quiet")[0].json()["n"], 3);
    assert_eq!([items(&daemon.get("/runs")).len(), items(&daemon.get("/runs?status=cancelled")).len()], [6, 3]);
}
