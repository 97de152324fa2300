//! Serves a copy of a fixture, and takes up all that was left in it.

use std::path::Path;

use http::Method;

use super::{FILES, HandedOut, ORDER, PASSWORD, SHIP_KEY, STORE, calling, send_order, waits};
use crate::support::{Backend, Daemon, Site, assert_has, history, items, json, text};

/// A site with a copy of the fixture's files.
pub fn unpack(folder: &Path, backend: &Backend) -> Site {
    let site = calling(Site::on_sqlite(), backend);
    for (name, place) in FILES.into_iter().filter(|(name, _)| folder.join(name).exists()) {
        site.write(place, std::fs::read(folder.join(name)).unwrap());
    }
    site
}

pub fn finish(folder: &Path) {
    let backend = Backend::start();
    let (site, new) = (unpack(folder, &backend), Site::on_sqlite());
    take_up_all(&site, &backend, &HandedOut::read(folder));
    new.token("owner");
    assert_eq!(tables(&site), tables(&new), "the schema has changed without a migration");
}

pub fn take_up_all(site: &Site, backend: &Backend, left: &HandedOut) {
    waits::prepare(backend);
    assert_eq!(site.json(&["plan", "config"])["changes"], json!([]), "the same files now mean something else");
    let daemon = site.serve();
    assert_eq!(daemon.get("/revisions")[0]["revision"], left.revision);
    for take_up in [map, approval, callback, dead_delivery, failure, stop_and_wait] {
        take_up(&daemon, backend, left);
    }
    if let Some(left) = &left.waits {
        waits::take_up(site, &daemon, backend, left);
    }
    for status in ["queued", "running", "paused", "failed"] {
        assert_eq!(daemon.get(&format!("/runs?status={status}")), json!([]));
    }
    assert_eq!(daemon.get("/status")["stops"], json!([{"kind": "hook", "name": "muted"}]));
    daemon.stop();
}

/// The statements that make the store's tables and indexes, less their layout.
fn tables(site: &Site) -> Vec<String> {
    let store = rusqlite::Connection::open(site.path(STORE.1)).unwrap();
    let mut query = store.prepare("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name").unwrap();
    let statements = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
    statements.map(|sql| sql.unwrap().split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

fn map(daemon: &Daemon, backend: &Backend, left: &HandedOut) {
    let run = daemon.wait_run(&left.runs["in_map"], "completed");
    assert_eq!(run["output"], json!(["1 before", "2 before", 3, 4, 5]));
    let sent = backend.requests("/item");
    assert_eq!((sent.len(), left.idempotency_keys.len()), (3, 2));
    for (item, key) in &left.idempotency_keys {
        assert_eq!(sent.iter().find(|request| request.body == *item).unwrap().header("idempotency-key"), key);
    }
}

/// The gate is in a child, whose parent holds the slot that another run is queued for.
fn approval(daemon: &Daemon, backend: &Backend, left: &HandedOut) {
    assert_eq!(send_order(daemon, &left.api_token, "first")["duplicate"], true);
    let approve = |id: &str| {
        let path = format!("/runs/{id}/steps/gate/approve");
        daemon.call_as(&left.api_token, Method::POST, &path, Some(&json!({}))).expect(200)
    };
    daemon.wait_run(&left.runs["queued"], "queued");
    approve(&left.runs["at_gate"]);
    let expected = "running gate:awaiting_approval paused gate:approved running gate:started gate:completed completed";
    assert_eq!(history(&daemon.wait_run(&left.runs["at_gate"], "completed")).join(" "), expected);
    daemon.wait_run(&left.runs["parent"], "completed");
    approve(text(&daemon.wait_runs("default/review", "paused", 1)[0]["id"]));
    daemon.wait_run(&left.runs["queued"], "completed");
    let shipped = backend.requests("/ship");
    let shipped: Vec<_> = shipped.iter().map(|request| (&*request.body, request.header("authorization"))).collect();
    assert_eq!(shipped, [(ORDER, &*format!("Bearer {SHIP_KEY}")); 2]);
}

/// It is a hook's run, which has handed out its token and holds a sensitive result.
fn callback(daemon: &Daemon, backend: &Backend, left: &HandedOut) {
    let read = || daemon.call_as(&left.run_token, Method::GET, "/runs", None).status;
    assert_eq!(read(), 200);
    daemon.post(&format!("/callback/{}", left.callback_token), json!("clean")).expect(200);
    let run = daemon.wait_run(&left.runs["at_callback"], "completed");
    assert_eq!(backend.requests("/report")[0].json(), json!({"password": PASSWORD, "verdict": "clean"}));
    assert_eq!(run["output"], json!({"password": "[REDACTED:sensitive]", "verdict": "clean"}));
    assert_eq!((text(&run["principal"]), read(), backend.count("/scan")), ("bot", 401, 0));
}

fn dead_delivery(daemon: &Daemon, backend: &Backend, left: &HandedOut) {
    assert_has(text(&daemon.get("/hooks/pager/deliveries?status=dead")[0]["error"]), "on-call is disabled");
    daemon.post("/tokens", json!({"subject": "on-call"})).expect(409);
    daemon.post("/principals/on-call/enable", json!({})).expect(200);
    daemon.post(&format!("/hooks/pager/deliveries/{}/retry", left.dead_delivery), json!({})).expect(200);
    daemon.wait_runs("default/page", "completed", 1);
    let event = &backend.requests("/page")[0].json()["event"];
    assert_eq!(event["execution_id"], left.runs["failed"]);
    assert_has(text(&event["value"]), "declined");
}

fn failure(daemon: &Daemon, backend: &Backend, left: &HandedOut) {
    daemon.post(&format!("/runs/{}/redrive", left.runs["failed"]), json!({})).expect(200);
    assert_eq!(daemon.wait_run(&left.runs["failed"], "completed")["output"], json!({"amount": 7}));
    assert_eq!((backend.count("/quote"), backend.count("/pay")), (0, 1));
}

/// The map has completed by now, which the stopped hook would have heard of.
fn stop_and_wait(daemon: &Daemon, _: &Backend, left: &HandedOut) {
    assert!(items(&daemon.get("/hooks/muted/deliveries")).is_empty());
    assert_has(text(&daemon.wait_run(&left.runs["asleep"], "paused")["waiting_until"]), "3000-01-01T00:00:00");
    daemon.post(&format!("/runs/{}/cancel", left.runs["asleep"]), json!({})).expect(200);
}
