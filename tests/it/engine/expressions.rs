//! What expressions need of a live daemon: events, gates, children, retries, redrives and `eval --run`.

use super::*;

#[test]
fn an_event_is_filtered_keyed_and_known_to_its_run_and_its_children() {
    let (site, backend) = set_up(
        r#"
sources: { app: { type: event } }
handlers:
  once: { source: app, events: pay, url: BACKEND/once, idempotency_key: input.shop + '/' + string(input.id) }
workflows:
  w:
    source: app
    events: order
    filter: event.source == 'app' && input.paid >= input.total
    concurrency: { key: "shop-{{ input.shop }}" }
    steps: [{ name: child, type: workflow, workflow: inner }]
  inner:
    steps: [{ name: a, type: pass, input: "{{ event }}" }]
"#,
    );
    let daemon = site.serve();
    let send = |r#type, payload| daemon.post(&format!("/events/app/{type}"), payload).expect(202);
    let accepted = send("order", json!({"paid": 5, "total": 4.5, "shop": "a"}));
    let output = &daemon.wait_run(text(&accepted["runs"][0]), "completed")["output"];
    assert_eq!(
        *output,
        json!({"type": "order", "source": "app", "id": accepted["event_id"], "query": {}, "headers": {}})
    );
    for payload in [json!({"paid": 4, "total": 4.5}), json!({"total": 1})] {
        assert_eq!(send("order", payload)["runs"], json!([]));
    }
    wait_until("the reason is logged", || daemon.log().contains("has no key"));
    let started = |payload| items(&send("pay", payload)["runs"]).len();
    assert_eq!([1, 1, 2].map(|id| started(json!({"shop": "a", "id": id}))), [1, 0, 1]);
    for (r#type, key) in [("order", "concurrency.key"), ("pay", "idempotency_key")] {
        let run = daemon.wait_run(&daemon.send("app", r#type, json!({"paid": 1, "total": 1})), "failed");
        assert_has(text(&run["error"]), &format!("{key}: cannot evaluate"));
    }
    assert_eq!(backend.wait("/once", 2).len(), 2);
}

#[test]
fn a_request_with_now_is_the_same_under_its_key() {
    let (site, backend) = set_up(
        "workflows: {w: {steps: [{name: a, url: BACKEND/flaky, input: ['{{ now }}'], retry: {interval: 20ms}, headers: {At: '{{ now }}'}}]}}",
    );
    let daemon = site.serve();
    daemon.wait_run(&daemon.start_run("default/w", json!({})), "completed");
    let calls = backend.wait("/flaky", 3);
    assert!(calls.iter().all(|call| call.json() == json!([calls[0].header("at")])), "{calls:?}");
}

#[test]
fn a_newer_definition_gets_the_results_that_it_names_from_the_history() {
    let config = |named: &str| {
        format!(
            "workflows: {{w: {{steps: [{{name: open, type: pass, input: 7}}, {{name: closed, url: BACKEND/a, input: [token-12345], sensitive: true}},
                {{name: last, type: pass, input: '{{{{ {named} }}}}'}}]}}}}"
        )
    };
    let (site, backend) = set_up(&config("input.nope"));
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    daemon.wait_run(&id, "failed");
    reconfigure(&site, &daemon, &backend, &config("has(steps.closed)"));
    assert_has(
        redrive_latest(&daemon, &id).expect(409).to_string(),
        "steps.closed, which this run has kept only redacted",
    );
    reconfigure(&site, &daemon, &backend, &config("steps.?open.orValue(0)"));
    redrive_latest(&daemon, &id).expect(200);
    assert_eq!(daemon.wait_run(&id, "completed")["output"], 7);
}

#[test]
fn a_runaway_expression_fails_its_own_run_only() {
    let (site, _backend) = set_up(
        r#"
workflows:
  runaway:
    steps: [{ name: a, type: pass, if: "lists.range(9999).all(a, lists.range(9999).all(b, a + b >= 0)) || true" }]
  calm:
    steps: [{ name: a, type: pass, input: "{{ lists.range(2000).filter(i, i % 1000 == 0) }}" }]
"#,
    );
    let site = site.env("HOOKWRIGHT_LIMITS__MAX_EXPRESSION_COST", 50_000_000);
    let daemon = site.serve();
    let [runaway, calm] = ["default/runaway", "default/calm"].map(|name| daemon.start_run(name, json!({})));
    assert_eq!(daemon.wait_run(&calm, "completed")["output"], json!([0, 1000]));
    assert_has(text(&daemon.wait_run(&runaway, "failed")["error"]), "limits.max_expression_cost");
}

#[test]
fn eval_sees_of_a_run_what_its_record_has() {
    let (site, _backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - { name: login, url: BACKEND/a, input: { token: t0k3n-value, ttl: 60 }, sensitive: [$.token], result_path: $.login }
      - { name: gate, type: pass, requires_approval: true, input: "{{ approvals.gate }}" }
      - { name: stop, type: fail, error: "{{ steps.gate.by[0] }}: {{ steps.gate.reason }}" }
"#,
    );
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({"n": 2}));
    let eval = |source| site.json(&["eval", source, "--run", &id]);
    wait_at(&daemon, &id, "gate");
    assert_eq!(
        eval("[input.n * steps.login.ttl, payload.login.token, run.id]"),
        json!([120, "[REDACTED:sensitive]", id])
    );
    assert_eq!(eval("steps.login.token.startsWith('t0k')"), false);
    assert_has(site.fails(1, &["eval", "$$.run.token", "--run", &id]), "no tokens");
    daemon.post(&format!("/runs/{id}/approve"), json!({"reason": "fine"})).expect(200);
    assert_eq!(daemon.wait_run(&id, "failed")["error"], "owner: fine");
    assert_eq!(eval("{{ approvals.gate.by }} at {{ error.step }}"), r#"["owner"] at stop"#);
    assert_has(site.fails(1, &["eval", "$.n", "--run", &id]), "use input and steps");
}

#[test]
fn eval_needs_no_store() {
    let site = Site::on_sqlite();
    site.write("push.json", "\u{feff}{\"n\": 1.10, \"tags\": [\"a\\u001b\"]}\r\n");
    let eval = |source| site.ok(&["eval", source, "--input", "push.json"]);
    for (source, printed) in [("input.n", "1.10"), ("-1 + 3", "2"), ("$.tags[0]", r#""a\u001b""#), ("$.n > 1", "true")]
    {
        assert_eq!(eval(source).trim(), printed);
    }
    assert_eq!(site.run_with_input(&["eval", "input[0]", "--input", "-"], "[7]").exits(0).stdout, "7\n");
    assert_has(site.fails(1, &["eval", "input.nn", "--input", "push.json"]), "(it has n, tags)");
    assert_has(site.fails(1, &["eval", "1 + inptu"]), "  1 + inptu\n      ^^^^^");
    assert_has(site.fails(1, &["eval", "1", "--input", "none.json"]), "none.json");
    assert!(!site.path(".hookwright").exists());
}

#[test]
fn a_hook_is_tested_with_a_value_and_inits_needs_none() {
    let (site, backend) = set_up("");
    site.ok(&["init", "config"]);
    site.write("config/orders.yaml", site.read("config/orders.yaml").replace("http://127.0.0.1:8888", &backend.url));
    let daemon = site.serve();
    for (flags, amount) in [(&[][..], "some amount"), (&["--value", r#"{"total": 9.50}"#], "9.50")] {
        let started = site.json(&[&["hook", "test", "announce-orders"], flags].concat());
        let run = daemon.wait_run(text(&started["run_id"]), "completed");
        assert_eq!(run["output"]["text"], format!("An order of {amount} was shipped"));
    }
    assert_has(site.fails(1, &["hook", "test", "announce-orders", "--value", "{total"]), "not valid JSON");
}

#[test]
fn a_secret_in_a_query_needs_the_right_to_read_it() {
    let (site, _backend) = set_up(
        "workflows: {w: {steps: [{name: a, type: parallel, branches: [{name: b, url: BACKEND/b, query: {k: ['${KEY}']}}]}]}}",
    );
    assert_has(site.json(&["plan", "config"])["changes"][0]["needs"].to_string(), "secret:KEY:read");
}

#[test]
fn a_redrive_repeats_a_request_that_was_made_from_the_steps_own_last_result() {
    let (site, backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - { name: a, url: BACKEND/a, input: "{{ steps.?a.orValue(0) + 1 }}", retry: { max: 1 } }
      - { name: again, type: pass, if: steps.a < 3, goto: a }
"#,
    );
    backend.on("/a", |call| if call.earlier == 2 { Reply::text(500, "") } else { Reply::echo(call) });
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    daemon.wait_run(&id, "failed");
    assert_eq!(site.json(&["eval", "steps.a", "--run", &id]), 2);
    steer(&daemon, &id, "redrive").expect(200);
    daemon.wait_run(&id, "completed");
    assert_eq!(Value::from_iter(backend.all().iter().map(Request::json)), json!([1, 2, 3, 3]));
}

#[test]
fn a_redrive_does_not_skip_a_step_that_has_begun() {
    let (site, backend) = set_up(
        "workflows: {w: {steps: [{name: a, url: BACKEND/500, retry: {max: 1}, if: now - run.started_at < duration('500ms')}]}}",
    );
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    let started = millis(&daemon.wait_run(&id, "failed")["created_at"]);
    wait_until("its time to pass", || jiff::Timestamp::now().as_millisecond() > started + 500);
    mend(&backend, "/500");
    steer(&daemon, &id, "redrive").expect(200);
    daemon.wait_run(&id, "completed");
    assert_eq!(backend.count("/500"), 2);
}
