//! `await` and `cancel_on`.

use super::*;
use crate::engine::reconfigure;

const ORDER: &str = r#"
workflows:
  order:
    source: app
    events: placed
    cancel_on: [{ source: app, events: withdrawn, match: incoming.order == input.id }]
    steps:
      - { name: bill, url: BACKEND/bill, retry: { max: 1 } }
      - { name: paid, type: await, source: app, events: paid.*, match: incoming.order == steps.bill.id && incoming.sum >= input.sum }
    finally: [{ name: close, url: BACKEND/close, input: "{{ outcome }}", result_path: null }]
"#;

#[track_caller]
fn place(daemon: &Daemon, id: u32) -> String {
    daemon.send("app", "placed", json!({"id": id, "sum": 10}))
}

#[track_caller]
fn waiting(daemon: &Daemon, id: u32) -> String {
    text(&daemon.wait_run(&place(daemon, id), "paused")["id"]).into()
}

#[test]
fn one_event_wakes_every_run_that_it_matches_and_no_other_even_after_a_crash() {
    let backend = Backend::start();
    let site = site_with(ORDER, &backend);
    let daemon = site.serve();
    emit(&daemon, "paid.card", json!({"order": 1, "sum": 10, "came": "before the runs"}));
    let [first, twin, other] = [1, 1, 2].map(|id| waiting(&daemon, id));
    assert_has(site.ok(&["runs", "show", &first]), "at paid for paid.* from app");
    let daemon = daemon.crash_and_restart();
    for (r#type, order, sum) in [("paid.card", 3, 10), ("paid.card", 1, 9), ("refunded", 1, 10)] {
        assert_eq!(emit(&daemon, r#type, json!({"order": order, "sum": sum}))["woke"], Value::Null);
    }
    let payment = json!({"order": 1.0, "sum": 10});
    let accepted = emit(&daemon, "paid.cash", payment.clone());
    assert_eq!([&accepted["woke"], &logged(&daemon, &accepted)["woke"]], [&json!([first, twin]); 2]);
    assert_eq!([&first, &twin].map(|run| output_of(&daemon, run)), [payment.clone(), payment]);
    assert_eq!(status_of(&daemon, &other), "paused");
}

#[test]
fn more_runs_than_one_transaction_takes_are_all_woken() {
    let site = site_with(
        "workflows: { w: { source: app, events: go, steps: [{ name: a, type: await, source: app, events: now }] } }",
        &Backend::start(),
    );
    let daemon = site.serve();
    (0..150).for_each(|_| drop(daemon.send("app", "go", json!({}))));
    let accepted = emit(&daemon, "now", json!({}));
    let daemon = daemon.crash_and_restart();
    daemon.wait_runs("default/w", "completed", 150);
    assert_eq!(items(&logged(&daemon, &accepted)["woke"]).len(), 150);
}

#[test]
fn the_oldest_early_event_counts_unredacted_and_outlives_retention() {
    let backend = Backend::start();
    let gate = backend.hold("/bill");
    let yaml = ORDER.replace("    finally:", "      - { name: ship, url: BACKEND/ship }\n    finally:");
    let site = site_with(&yaml, &backend)
        .env("HOOKWRIGHT_SECRET_KEY", "a-known-secret")
        .env("HOOKWRIGHT_RETENTION__RETENTION_DAYS", 0);
    let daemon = site.serve();
    let keyed = || post(&daemon, "/events/app/other", &[("idempotency-key", "k")], "{}").expect(202);
    place(&daemon, 1);
    let early = json!({"order": 1, "sum": 10, "note": "a-known-secret"});
    let accepted = emit(&daemon, "paid.card", early.clone());
    emit(&daemon, "paid.card", json!({"order": 1, "sum": 20}));
    keyed();
    wait_until("retention to have run", || keyed()["duplicate"] == false);
    assert_lacks(logged(&daemon, &accepted).to_string(), "a-known-secret");
    gate.open();
    assert_eq!(backend.wait("/ship", 1)[0].json(), early);
    wait_until("retention to take the events", || daemon.get("/events") == json!([]));
}

#[test]
fn each_visit_takes_the_next_event_each_item_its_own_and_none_the_one_that_started_the_run() {
    let yaml = r#"
workflows:
  votes:
    source: app
    events: vote
    filter: input.n == 0
    steps:
      - { name: vote, type: await, source: app, events: vote }
      - { name: count, url: BACKEND/count }
      - { name: again, type: choice, choices: [{ when: steps.vote.n < 3, goto: vote }], default: hosts }
      - name: hosts
        type: map
        items: [a, b]
        steps: [{ name: up, type: await, source: app, events: up, match: incoming.host == item }]
"#;
    let backend = Backend::start();
    let gate = backend.hold("/count");
    let site = site_with(yaml, &backend);
    let daemon = site.serve();
    let run = daemon.send("app", "vote", json!({"n": 0}));
    emit(&daemon, "up", json!({"host": "b"}));
    (1..=4).for_each(|n| drop(emit(&daemon, "vote", json!({"n": n}))));
    gate.open();
    backend.wait("/count", 3);
    emit(&daemon, "up", json!({"host": "a"}));
    assert_eq!(output_of(&daemon, &run), json!([{"host": "a"}, {"host": "b"}]));
    assert_eq!(Vec::from_iter(backend.requests("/count").iter().map(|call| call.json()["n"].take())), [1, 2, 3]);
}

#[test]
fn a_timeout_can_be_caught_and_a_key_that_the_run_lacks_fails_the_step() {
    let yaml = "workflows: { w: { steps: [
        { name: a, type: await, source: app, events: paid, match: incoming.id == input.id, timeout: 10ms, catch: [{ errors: [timeout], goto: late }] },
        { name: late, type: pass }] } }";
    let site = site_with(yaml, &Backend::start());
    let daemon = site.serve();
    let caught = output_of(&daemon, &daemon.start_run("default/w", json!({"id": 1})));
    assert_has(caught.to_string(), "no matching event came within 10ms; it waited for paid from app");
    let failed = daemon.wait_run(&daemon.start_run("default/w", json!({})), "failed");
    assert_has(failed["error"].to_string(), "id");
}

#[test]
fn a_match_that_fails_is_on_the_events_record_and_costs_nobody_else_the_event() {
    let backend = Backend::start();
    let site = site_with(
        &format!("{ORDER}  audit: {{ source: app, events: paid.*, steps: [{{ name: keep, type: pass }}] }}"),
        &backend,
    );
    site.write(
        "config/reader.yaml",
        "{ roles: { r: { permissions: ['source:app:read'] } }, principals: { reader: { type: user, roles: [r] } } }",
    );
    let daemon = site.serve();
    let run = waiting(&daemon, 1);
    for (payload, cause) in
        [(json!({"sum": 10}), "order"), (json!({"order": 1}), "sum"), (json!({"order": "1", "sum": 10}), "convert")]
    {
        let accepted = emit(&daemon, "paid.card", payload);
        let error = logged(&daemon, &accepted)["errors"][0].take();
        assert_eq!((items(&accepted["runs"]).len(), &error["workflow"]), (1, &json!("default/order")));
        assert_has(text(&error["message"]), "the match of the step paid fails");
        assert_has(text(&error["message"]), cause);
    }
    assert_has(site.ok(&["events", "list"]), "with an error");
    let to_a_reader = daemon.call_as(&site.token("reader"), Method::GET, "/events", None).expect(200);
    assert_has(text(&to_a_reader[0]["errors"][0]["message"]), "takes workflow:default:order:read");
    assert_eq!(emit(&daemon, "paid.card", json!({"order": 1, "sum": 10}))["woke"], json!([run]));
}

#[test]
fn a_run_is_woken_and_cancelled_as_its_own_definition_says() {
    let backend = Backend::start();
    let site = site_with(ORDER, &backend);
    let daemon = site.serve();
    let [paid, withdrawn] = [1, 2].map(|id| waiting(&daemon, id));
    reconfigure(&site, &daemon, &backend, &ORDER.replace("incoming.order", "incoming.reference"));
    let new = waiting(&daemon, 1);
    reconfigure(&site, &daemon, &backend, "workflows: {}");
    let daemon = daemon.crash_and_restart();
    assert_eq!(emit(&daemon, "paid.card", json!({"order": 1, "reference": 0, "sum": 10}))["woke"], json!([paid]));
    assert_eq!(emit(&daemon, "withdrawn", json!({"order": 2, "reference": 1}))["cancelled"], json!([withdrawn, new]));
}

#[test]
fn an_event_cancels_a_run_whether_it_is_queued_calling_or_waiting_and_it_cleans_up() {
    let backend = Backend::start();
    let site = site_with(&ORDER.replace("    steps:", "    concurrency: { limit: 2 }\n    steps:"), &backend);
    let daemon = site.serve();
    let waits = waiting(&daemon, 1);
    let _never = backend.hold("/bill");
    let [calls, queued] = [2, 3].map(|id| place(&daemon, id));
    assert_eq!(status_of(&daemon, &queued), "queued");
    for (id, run) in [(3, queued), (2, calls), (1, waits)] {
        let accepted = emit(&daemon, "withdrawn", json!({"order": id}));
        assert_eq!(logged(&daemon, &accepted)["cancelled"], json!([run]));
        assert_has(
            daemon.wait_run(&run, "cancelled").to_string(),
            &format!("the event {} from app", text(&accepted["event_id"])),
        );
    }
    assert_eq!(backend.count("/close"), 2);
}

#[test]
fn an_event_that_starts_a_run_cancels_the_one_before_and_not_its_own() {
    let yaml = "workflows: { w: { source: app, cancel_on: [{ source: app, match: incoming.ref == input.ref }], steps: [{ name: a, type: callback }] } }";
    let site = site_with(yaml, &Backend::start());
    let daemon = site.serve();
    let runs = ["main", "next", "main"].map(|name| daemon.send("app", "push", json!({"ref": name})));
    assert_eq!(runs.map(|run| status_of(&daemon, &run)), ["cancelled", "paused", "paused"]);
}

#[test]
fn a_rerun_and_a_replay_look_back_to_when_their_event_came() {
    let backend = Backend::start();
    let site = site_with("workflows: {}", &backend);
    let daemon = site.serve();
    let payment = |order| json!({"order": order, "sum": 10, "is_late": true});
    emit(&daemon, "paid.card", json!({"order": 1, "sum": 10}));
    let placed = [1, 2].map(|id| emit(&daemon, "placed", json!({"id": id, "sum": 10}))["event_id"].take());
    emit(&daemon, "paid.card", payment(1));
    emit(&daemon, "withdrawn", json!({"order": 2}));
    reconfigure(&site, &daemon, &backend, ORDER);
    let runs = daemon.post("/replays", json!({"ids": placed})).expect(200)["runs"].take();
    assert_eq!(output_of(&daemon, text(&runs[0])), payment(1));
    daemon.wait_run(text(&runs[1]), "cancelled");

    emit(&daemon, "paid.card", payment(2));
    for (run, order) in items(&runs).iter().zip(1..) {
        let again = daemon.post(&format!("/runs/{}/rerun", text(run)), json!({})).expect(202);
        assert_eq!(output_of(&daemon, text(&again["run_id"])), payment(order));
    }
}

#[test]
fn a_redrive_takes_an_event_that_came_while_the_run_had_failed() {
    let backend = Backend::start();
    backend.on("/bill", |call| if call.earlier == 0 { Reply::text(400, "") } else { Reply::echo(call) });
    let site = site_with(ORDER, &backend);
    let daemon = site.serve();
    let run = place(&daemon, 1);
    daemon.wait_run(&run, "failed");
    emit(&daemon, "paid.card", json!({"order": 1, "sum": 11}));
    steer(&daemon, &run, "redrive");
    assert_eq!(output_of(&daemon, &run)["sum"], 11);
}

#[test]
fn a_step_that_has_failed_on_its_event_takes_that_again_when_it_is_redriven() {
    let yaml = "workflows: { w: { source: app, events: go, steps: [
        { name: a, type: await, source: app, events: paid, output: '{{ steps.a.amount }}' }] } }";
    let backend = Backend::start();
    let site = site_with(yaml, &backend);
    let daemon = site.serve();
    let run = daemon.send("app", "go", json!({}));
    [1, 2].into_iter().for_each(|sum| drop(emit(&daemon, "paid", json!({"sum": sum}))));
    daemon.wait_run(&run, "failed");
    reconfigure(&site, &daemon, &backend, &yaml.replace("amount", "sum"));
    site.ok(&["runs", "redrive", &run, "--latest"]);
    assert_eq!(output_of(&daemon, &run), 1);
}

#[test]
fn no_run_goes_on_after_an_event_that_cancels_more_than_one_transaction_takes() {
    let yaml = r#"
sources: { many: { type: event, split: "{{ input }}", event_type: input.type } }
workflows:
  w:
    source: many
    events: start
    cancel_on: [{ source: many, events: freeze }]
    steps: [{ name: a, type: await, source: many, events: go, match: incoming.n == input.n }]
"#;
    let site = site_with(yaml, &Backend::start());
    let daemon = site.serve();
    let events = |r#type| (0..150).map(move |n| json!({"type": r#type, "n": n}));
    daemon.post("/events/many/any", events("start").collect()).expect(202);
    let accepted = daemon.post("/events/many/any", events("freeze").take(1).chain(events("go")).collect()).expect(202);
    assert_eq!(accepted["woke"], Value::Null);
    daemon.wait_runs("default/w", "cancelled", 150);
}

#[test]
fn what_a_sensitive_step_awaits_is_not_in_the_log_and_a_rerun_needs_it_sent_again() {
    let yaml = "workflows: { w: { steps: [{ name: ask, url: BACKEND/ask },
        { name: key, type: await, source: app, events: key, sensitive: true },
        { name: use, url: BACKEND/use, input: '{{ steps.key.password }}', result_path: null }] } }";
    let backend = Backend::start();
    let gate = backend.hold("/ask");
    let site = site_with(yaml, &backend);
    let daemon = site.serve();
    let run = daemon.start_run("default/w", json!({}));
    emit(&daemon, "key", json!({"password": "first-of-two"}));
    gate.open();
    assert_lacks(daemon.wait_run(&run, "completed").to_string(), "first-of-two");
    assert_lacks(daemon.get("/events").to_string(), "first-of-two");

    let rerun = daemon.post(&format!("/runs/{run}/rerun"), json!({})).expect(202);
    let rerun = text(&rerun["run_id"]);
    assert_has(text(&daemon.wait_run(rerun, "failed")["error"]), "have it sent again, and redrive");
    emit(&daemon, "key", json!({"password": "second-of-two"}));
    steer(&daemon, rerun, "redrive");
    assert_eq!(
        Vec::from_iter(backend.wait("/use", 2).iter().map(|call| call.json())),
        ["first-of-two", "second-of-two"]
    );
}
