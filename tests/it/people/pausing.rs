//! Pausing a workflow.

use super::{post_as, run, site, words};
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
