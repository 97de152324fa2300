//! Event sources, repeats, and handlers.

use http::Method;

use super::run_ids;
use crate::support::daemon::Answer;
use crate::support::*;

const CONFIG: &str = r#"
sources:
  app: { type: event }
  open: { type: event, public: true }
  shop: { type: event }
handlers:
  ship:
    source: shop
    events: [order.*]
    filter: $.total > 0
    url: BACKEND/ship/{{$.region}}
    method: PUT
    transform: { order: "{{$.order.id}}", because: "{{$$.event.type}}" }
    idempotency_key: $.order.id
  bill: { source: shop, events: order.paid, url: BACKEND/bill, idempotency_key: $.order.id }
  audit: { source: shop, url: BACKEND/audit, retry: { interval: 10ms } }
workflows:
  on_app: { source: app, steps: [{ name: keep, type: pass }] }
  on_open: { source: open, steps: [{ name: keep, type: pass }] }
"#;

fn send_keyed(daemon: &Daemon, source: &str, key: &str) -> Value {
    let request = daemon.request(Method::POST, &format!("/events/{source}/thing")).bearer_auth(daemon.token());
    Answer::to(request.header("Idempotency-Key", key).json(&json!({}))).expect(202)
}

#[test]
fn a_key_starts_one_run_for_each_source_even_if_its_repeats_race() {
    let site = Site::with_config(CONFIG, &Backend::start());
    let daemon = site.serve();
    let answers: Vec<Value> = std::thread::scope(|scope| {
        let senders: Vec<_> = (0..16).map(|_| scope.spawn(|| send_keyed(&daemon, "app", "key"))).collect();
        senders.into_iter().map(|sender| sender.join().unwrap()).collect()
    });
    assert_eq!(answers.iter().filter(|answer| answer["duplicate"] == false).count(), 1);
    assert!(answers.iter().all(|answer| answer["event_id"] == answers[0]["event_id"]));
    assert_eq!(run_ids(&daemon).len(), 1);

    for (source, key) in [("open", "key"), ("app", "KEY"), ("app", ""), ("app", "")] {
        assert_eq!(items(&send_keyed(&daemon, source, key)["runs"]).len(), 1, "{source} {key:?}");
    }
}

#[test]
fn a_key_is_forgotten_after_the_retention_period() {
    let site = Site::with_config(CONFIG, &Backend::start()).env("HOOKWRIGHT_RETENTION__RETENTION_DAYS", 0);
    let daemon = site.serve();
    let first = send_keyed(&daemon, "app", "key");
    wait_until("the key to count as new", || send_keyed(&daemon, "app", "key")["event_id"] != first["event_id"]);
}

#[test]
fn only_a_public_source_takes_events_without_a_token() {
    let site = Site::with_config(CONFIG, &Backend::start());
    let daemon = site.serve();
    let status = |source, body: &'static str| {
        Answer::to(daemon.request(Method::POST, &format!("/events/{source}/thing")).body(body)).status
    };
    assert_eq!([status("app", "{}"), status("missing", "{}"), status("open", "{")], [401, 401, 400]);
    assert_eq!(run_ids(&daemon), [""; 0]);
    assert_eq!(status("open", "\u{feff}{}\r\n"), 202);
}

#[test]
fn each_handler_delivers_a_value_of_its_idempotency_key_once() {
    let backend = Backend::start();
    backend.on("/audit", |request| if request.earlier == 0 { Reply::text(503, "") } else { Reply::echo(request) });
    let site = Site::with_config(CONFIG, &backend);
    let daemon = site.serve();
    let started = |r#type: &str, id: Value, total: u32| {
        let payload = json!({"order": {"id": id}, "total": total, "region": "eu"});
        let accepted = daemon.post(&format!("/events/shop/{type}"), payload).expect(202);
        assert_eq!(accepted["duplicate"], false);
        let runs = items(&accepted["runs"]).iter().map(|id| daemon.wait_run(text(id), "completed"));
        let mut handlers: Vec<_> = runs.map(|run| text(&run["workflow"]).replace("handlers/", "")).collect();
        handlers.sort();
        handlers.join(" ")
    };
    // An event that the filter drops does not use up its key.
    assert_eq!(started("order.created", json!(7), 0), "audit");
    assert_eq!(started("order.created", json!(7), 10), "audit ship");
    assert_eq!(started("order.paid", json!(7), 10), "audit bill");
    assert_eq!(started("order.paid", json!(7), 10), "audit");
    assert_eq!(started("order.paid", json!(8), 10), "audit bill ship");
    assert_eq!(started("orders", json!(9), 10), "audit");
    for _ in 0..2 {
        assert_eq!(started("order.created", Value::Null, 10), "audit ship");
    }
    let shipped = backend.requests("/ship/eu");
    assert_eq!((shipped.len(), &*shipped[0].method, shipped[0].header("x-hookwright-step")), (4, "PUT", "deliver"));
    assert_eq!(shipped[0].json(), json!({"order": 7, "because": "order.created"}));
    assert_eq!((backend.count("/bill"), backend.count("/audit")), (2, 9));
}

#[test]
fn a_used_key_does_not_swallow_another_event_and_an_empty_one_is_no_key() {
    let backend = Backend::start();
    let site = Site::with_config(CONFIG, &backend);
    let daemon = site.serve();
    send_keyed(&daemon, "app", "build-812");
    assert_has(site.fails(1, &["send", "app", "other", "--idempotency-key", "build-812"]), "another type");
    for key in ["", "", "\"\"", "\"\""] {
        assert_eq!(send_keyed(&daemon, "app", key)["duplicate"], false);
    }
    for id in [json!(""), json!(""), json!([]), json!([])] {
        daemon.post("/events/shop/order.paid", json!({"order": {"id": id}})).expect(202);
    }
    backend.wait("/bill", 4);
}

#[test]
fn a_run_that_is_started_twice_under_one_key_is_one_run() {
    let site = Site::with_config(CONFIG, &Backend::start());
    let daemon = site.serve();
    let start = |workflow| site.json(&["runs", "start", workflow, "--idempotency-key", "k"]);
    let (first, again) = (start("on_app"), start("on_app"));
    assert_eq!(again, json!({"run_id": first["run_id"], "duplicate": true}));
    assert_eq!(start("on_open")["duplicate"], false);
    assert_eq!(run_ids(&daemon).len(), 2);
}

#[test]
fn a_filter_that_cannot_tell_matches_nothing_and_says_so_in_the_log() {
    let site = Site::with_config(CONFIG, &Backend::start());
    let daemon = site.serve();
    let run = daemon.send("shop", "order.made", json!({"total": "a lot"}));
    assert_eq!(daemon.get(&format!("/runs/{run}"))["workflow"], "handlers/audit");
    wait_until("the warning", || daemon.log().contains("cannot tell whether $.total > 0"));
    assert_lacks(daemon.log(), "a lot");
}

#[test]
fn an_event_is_told_to_come_again_until_there_is_a_config_and_is_then_taken_as_senders_write_it() {
    let backend = Backend::start();
    let site = Site::with_config("workflows: { broken: { stpes: [] } }", &backend);
    let daemon = site.serve();
    let post = |path| Answer::to(daemon.request(Method::POST, path).body(r#"["see you \ud83d"]"#));
    for refusal in ["/events/open/go", "/webhooks/github"].map(post) {
        refusal.expect(503);
        assert!(refusal.headers.contains_key("retry-after"));
    }
    site.configure(CONFIG, &backend);
    daemon.wait_status("the first revision", |status| status["state"] == "synced");
    let run = daemon.wait_run(text(&post("/events/open/go/").expect(202)["runs"][0]), "completed");
    assert_eq!(run["output"], json!(["see you \u{fffd}"]));
}
