//! `runs to-test`: each file passes as it is printed, and fails once the workflow does something else.

use super::{failing, post_as, run, site};
use crate::support::*;

const CONFIG: &str = r#"
sources: { app: { type: event } }
workflows:
  order:
    source: app
    events: [placed]
    steps:
      - name: charge
        url: BACKEND/charge
        input: { sum: "{{ input.sum }}", note: "{{ input.note }}", run: "{{ run.id }}", key: "${KEY}" }
        retry: { max: 2, interval: 1ms }
      - { name: list, method: GET, url: BACKEND/list, result: "{{ response.body.all }}" }
      - { name: pack, type: map, items: "{{ steps.list }}", url: "BACKEND/pack/{{ item }}", on_item_failure: continue, retry: { max: 1 } }
      - name: ship
        approval: { count: 2, fields: [{ name: by_air, type: boolean }] }
        type: workflow
        workflow: ship
        input: { air: "{{ approvals.ship.fields.by_air }}", packed: "{{ steps.pack.succeeded }}" }
      - { name: paid, type: await, source: app, events: [paid] }
      - { name: thank, url: BACKEND/thank }
  ship: { steps: [{ name: book, url: BACKEND/book }] }
  deploy:
    steps:
      - { name: up, url: BACKEND/up, undo: [{ name: down, url: BACKEND/down, retry: { max: 1 } }] }
      - { name: confirm, type: pass, requires_approval: true }
      - { name: probe, url: BACKEND/probe, retry: { max: 1 } }
    finally: [{ name: report, url: BACKEND/report, input: "{{ outcome }}" }]
"#;

/// Returns the file.
#[track_caller]
fn replay(site: &Site, id: &str) -> String {
    let output = site.run(&["runs", "to-test", id]).exits(0);
    assert_eq!(output.stderr, "", "{}", output.stdout);
    site.write("config/run.test.yaml", &output.stdout);
    assert_has(site.ok(&["test", "config"]), "1 case passed");
    output.stdout
}

#[test]
fn a_run_with_retries_items_a_gate_a_child_and_an_event() {
    let backend = Backend::start();
    failing(&backend, "/charge", 1);
    failing(&backend, "/pack/b", 1);
    backend.on("/list", |_| Reply::json(json!({"all": ["a", "b", "c"]})));
    let site = site(CONFIG, &backend).env("HOOKWRIGHT_SECRET_KEY", "a-known-secret");
    let daemon = site.serve();
    let id = daemon.send("app", "placed", json!({"sum": 1.10, "note": "no: {{ x }} #\n\u{85}語 ${Y}"}));
    daemon.wait_run(&id, "paused");
    assert_has(site.fails(1, &["runs", "to-test", &id]), "wait for its end");
    for who in ["ada", "bo"] {
        post_as(&daemon, who, &format!("/runs/{id}/approve"), json!({"fields": {"by_air": true}})).expect(200);
    }
    daemon.post("/events/app/paid", json!({"receipt": 9})).expect(202);
    daemon.wait_run(&id, "completed");
    let file = replay(&site, &id);
    assert_lacks(&file, "a-known-secret");
    drop(daemon);
    for (old, new) in
        [("{{ input.sum }}", "{{ input.sum * 2.0 }}"), ("BACKEND/book", "BACKEND/other"), ("air: \"{{ ", "air: \"{{ !")]
    {
        site.configure(&CONFIG.replace(old, new), &backend);
        assert_has(site.run(&["test", "config"]).exits(1).stdout, "FAIL");
    }
}

#[test]
fn runs_that_failed_were_rejected_or_were_cancelled() {
    let backend = Backend::start();
    failing(&backend, "/probe", 1);
    failing(&backend, "/down", 1);
    let site = site(CONFIG, &backend);
    let daemon = site.serve();
    for (verb, status) in [("approve", "failed"), ("reject", "failed"), ("cancel", "cancelled")] {
        let id = run(&daemon, "deploy", json!({"version": 2}), "paused");
        site.ok(&["runs", verb, &id]);
        daemon.wait_run(&id, status);
        let file = replay(&site, &id);
        assert!(file.contains(&format!("status: \"{status}\"")) && file.contains("undo down"), "{file}");
    }
}

#[test]
fn an_answer_that_came_too_late_is_played_as_none_and_a_redacted_one_is_named() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
workflows:
  race:
    steps:
      - name: both
        type: parallel
        branches:
          - { name: slow, steps: [{ name: first, url: BACKEND/slow }, { name: second, url: BACKEND/never }] }
          - { name: quick, steps: [{ name: bad, url: BACKEND/bad, retry: { max: 1 } }] }
  login:
    steps:
      - { name: login, url: BACKEND/login, sensitive: true }
      - { name: use, url: BACKEND/use, input: "{{ steps.login.token }}" }
"#,
    );
    let (slow, bad) = (backend.hold("/slow"), backend::Gate::default());
    let late = bad.clone();
    backend.on("/bad", move |_| Reply::text(500, "down").after(&late));
    let site = site(yaml, &backend);
    let daemon = site.serve();
    let id = daemon.start_run("default/race", json!({}));
    backend.wait("/slow", 1);
    bad.open();
    daemon.wait_run(&id, "failed");
    replay(&site, &id);
    slow.open();
    wait_until("the late answer", || items(&daemon.get(&format!("/runs/{id}/calls"))).len() == 2);
    replay(&site, &id);

    let id = run(&daemon, "login", json!({"token": "a-fetched-token"}), "completed");
    assert_has(site.run(&["runs", "to-test", &id]).exits(0).stderr, "what is redacted in the answers to login");
}
