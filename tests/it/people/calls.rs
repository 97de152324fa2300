//! What a run has sent, and what came back.

use super::{failing, run, site};
use crate::support::site::finish;
use crate::support::*;

const KEY: &str = "a-key-that-no-user-may-learn";

fn calls(daemon: &Daemon, id: &str) -> Vec<Value> {
    items(&daemon.get(&format!("/runs/{id}/calls"))).to_vec()
}

#[test]
fn each_attempt_is_listed_and_a_failed_one_has_both_sides_without_credentials() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
workflows:
  w:
    steps:
      - { name: each, type: map, items: [a, b], max_concurrency: 1, method: GET, url: "BACKEND/items/{{ item }}", result_path: null }
      - name: charge
        url: BACKEND/charge
        query: { key: "${KEY}", access_token: "{{ input.token }}" }
        headers: { Authorization: "Bearer ${KEY}", Cookie: "id={{ input.token }}", X-Team: blue }
        input: { sum: "{{ input.sum }}", proof: "${KEY}" }
        retry: { max: 2, interval: 1ms }
"#,
    );
    let headers = [("set-cookie", "session=from-the-service"), ("x-request-id", "r1")];
    backend.on("/charge", move |it| Reply::raw((http::StatusCode::BAD_GATEWAY, headers, it.body.clone())));
    let site = site(yaml, &backend).env("HOOKWRIGHT_SECRET_KEY", KEY);
    let daemon = site.serve();
    let id = run(&daemon, "w", json!({"sum": 5, "token": "from-the-input"}), "failed");
    let all = calls(&daemon, &id);
    let brief = |it: &Value| json!([it["step"], it["item"], it["attempt"], it["method"], it["status"]]);
    let expected = json!([
        ["each", "0", 1, "GET", 200],
        ["each", "1", 1, "GET", 200],
        ["charge", null, 1, "POST", 502],
        ["charge", null, 2, "POST", 502]
    ]);
    assert_eq!(Value::from_iter(all.iter().map(brief)), expected);
    assert!(text(&all[1]["url"]).ends_with("/items/b") && all[1].get("request_headers").is_none());
    let last = &all[3];
    assert_has(text(&last["url"]), "key=${KEY}");
    assert_eq!(last["request_body"], json!({"sum": 5, "proof": "${KEY}"}));
    assert_eq!(last["response_body"], json!({"sum": 5, "proof": "[REDACTED]"}));
    let (sent, got) = (&last["request_headers"], &last["response_headers"]);
    assert_eq!([&sent["authorization"], &sent["x-team"], &got["x-request-id"]], ["Bearer ${KEY}", "blue", "r1"]);
    assert_eq!(sent["idempotency-key"], backend.requests("/charge")[1].header("idempotency-key"));
    let shown = site.ok(&["runs", "show", &id, "--calls"]);
    assert_has(&shown, "charge, attempt 2");
    for hidden in [KEY, "from-the-input", "from-the-service"] {
        assert_lacks(format!("{all:?}{shown}{}", site.ok(&["runs", "show", &id, "--curl"])), hidden);
    }
}

#[test]
fn a_payload_that_is_sent_as_it_is_reads_back_as_it_was_sent() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
workflows:
  w:
    steps:
      - { name: input, url: BACKEND/first }
      - { name: result, url: BACKEND/flaky, retry: { interval: 1ms }, result_path: null }
      - { name: unchanged, url: BACKEND/second, result_path: $.more }
      - { name: merged, url: BACKEND/third }
      - { name: own, url: BACKEND/fourth, input: { text: "other than the payload" } }
      - { name: each, type: map, items: [{ text: an item of its own }], steps: [{ name: a, url: BACKEND/fifth }, { name: b, url: BACKEND/null }] }
      - { name: again, url: BACKEND/null }
      - { name: nothing, url: BACKEND/sixth }
"#,
    );
    for path in ["/first", "/second", "/third", "/fourth", "/fifth"] {
        backend.on(path, move |_| Reply::json(json!({"answer of": path})));
    }
    backend.on("/null", |_| Reply::json(Value::Null));
    failing(&backend, "/flaky", 1);
    let site = site(yaml, &backend);
    let daemon = site.serve();
    let id = run(&daemon, "w", json!({"text": "the input, \"quoted\""}), "completed");
    let (all, mut seen) = (calls(&daemon, &id), Vec::new());
    assert_eq!(all.len(), 10);
    for call in &all {
        let path = &text(&call["url"])[text(&call["url"]).rfind('/').unwrap()..];
        let sent = &backend.requests(path)[seen.iter().filter(|it| **it == path).count()].body;
        assert_eq!(call["request_body"], serde_json::from_str::<Value>(sent).unwrap_or_default(), "{call}");
        seen.push(path);
    }
}

#[test]
fn a_short_payload_is_not_stored_again_for_the_call_that_sends_it() {
    let (site, backend) = (Site::on_sqlite(), Backend::start());
    site.configure("workflows: { w: { steps: [{ name: a, url: BACKEND/a }, { name: b, url: BACKEND/b }] } }", &backend);
    backend.on("/a", |_| Reply::json(json!({"text": "the answer of the first"})));
    let daemon = site.serve();
    run(&daemon, "w", json!({"text": "the input of the run"}), "completed");
    daemon.stop();
    assert_eq!((site.count("attempts"), site.count("attempts WHERE body IS NOT NULL")), (2, 0));
}

#[test]
fn a_sensitive_step_keeps_no_bodies_and_a_long_answer_is_cut() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
workflows:
  w:
    steps:
      - { name: login, url: BACKEND/login, sensitive: true, input: { pin: made-in-the-config }, retry: { max: 2, interval: 1ms } }
      - { name: use, url: BACKEND/use, retry: { max: 1 }, input: { with: "{{ steps.login.ticket }}" } }
"#,
    );
    backend.on("/login", |it| match it.earlier {
        0 => Reply::text(500, "said-in-a-refusal"),
        _ => Reply::json(json!({"ticket": "the-fetched-ticket"})),
    });
    backend.on("/use", |_| Reply::text(400, "é".repeat(100_000)));
    let site = site(yaml, &backend);
    let daemon = site.serve();
    let id = run(&daemon, "w", json!({}), "failed");
    let all = calls(&daemon, &id);
    for hidden in ["made-in-the-config", "said-in-a-refusal", "the-fetched-ticket"] {
        assert_lacks(format!("{all:?}"), hidden);
    }
    assert_eq!((text(&all[2]["response_body"]).len(), &all[2]["cut"]), (64 << 10, &json!(["response_body"])));
    assert_has(site.fails(1, &["runs", "show", &id, "--curl", "1"]), "a sensitive step keeps no bodies");
}

#[test]
fn the_command_sends_what_the_run_sent_and_expands_nothing_but_secrets() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
connections: { api: { url: BACKEND/v1, auth: { type: bearer, token: "${KEY}" }, retry: { max: 1 } } }
workflows:
  json: { steps: [{ name: put, connection: api, method: PUT, url: /json, query: { q: "{{ input.text }}" } }] }
  form: { steps: [{ name: post, connection: api, url: /form, encoding: form, input: { a: "{{ input.text }}", k: "${KEY}" } }] }
  text: { steps: [{ name: post, connection: api, url: /text, encoding: text, input: "@{{ input.text }}" }] }
"#,
    );
    let site = site(yaml, &backend).env("HOOKWRIGHT_SECRET_KEY", KEY);
    let daemon = site.serve();
    for workflow in ["json", "form", "text"] {
        let path = format!("/v1/{workflow}");
        failing(&backend, &path, 1);
        let input = json!({"text": "it's ${KEY} $(touch made) `id` \\ [1-3] \u{1b}[2J\n語"});
        let command = site.ok(&["runs", "show", &run(&daemon, workflow, input, "failed"), "--curl"]);
        assert_lacks(&command, "\u{1b}");
        finish(site.program("sh", &["-c", &command]).env("KEY", KEY), b"").exits(0);
        let essence = |it: &backend::Request| {
            let headers = ["authorization", "content-type", "idempotency-key"].map(|name| it.header(name).to_owned());
            (it.method.clone(), it.query.clone(), headers, it.body.clone())
        };
        let requests = backend.wait(&path, 2);
        assert_eq!(essence(&requests[1]), essence(&requests[0]));
    }
    assert!(!site.path("made").exists());
}

#[test]
fn a_payload_is_not_stored_again_for_each_step() {
    let (backend, site) = (Backend::start(), Site::on_sqlite());
    let step = |n| {
        format!(r#"{{ name: s{n}, url: BACKEND/s, input: {{ n: {n}, all: "{{{{ input }}}}" }}, result_path: null }}"#)
    };
    site.configure(
        &format!("workflows: {{ w: {{ steps: [{}] }} }}", Vec::from_iter((0..20).map(step)).join(",")),
        &backend,
    );
    backend.on("/s", |_| Reply::json(json!({})));
    let daemon = site.serve();
    let input = json!({"lines": Vec::from_iter((0..5000).map(|n| json!({"sku": format!("sku-{}", n * 7919)})))});
    let all = calls(&daemon, &run(&daemon, "w", input.clone(), "completed"));
    assert!((0..20).all(|n| all[n]["request_body"] == json!({"n": n, "all": input})));
    let database = rusqlite::Connection::open(site.path(".hookwright/state.db")).unwrap();
    let sum = "SELECT sum(length(record) + length(body) + length(slices)) FROM attempts";
    assert!(database.query_row(sum, [], |row| row.get::<_, u32>(0)).unwrap() < 20 * 1000);
}

#[test]
fn a_short_sensitive_value_is_hidden_in_an_address_a_header_and_a_message() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
workflows:
  w:
    steps:
      - { name: login, url: BACKEND/login, sensitive: true }
      - name: use
        approval: { message: "Use {{ steps.login }}?" }
        url: BACKEND/use/pin{{ steps.login.pin }}
        query: { user: "{{ steps.login.user }}", all: "{{ steps.login.more }}" }
        headers: { X-Pin: "{{ steps.login.pin }}" }
        input: {}
"#,
    );
    backend.on("/login", |_| Reply::json(json!({"pin": "QZ21", "user": "z é", "more": ["WVU"]})));
    let site = site(yaml, &backend);
    let daemon = site.serve();
    let id = run(&daemon, "w", json!({}), "paused");
    site.ok(&["runs", "approve", &id]);
    let history = daemon.wait_run(&id, "completed");
    let command = site.run(&["runs", "show", &id, "--curl"]).exits(0);
    assert_has(&command.stderr, "redacted");
    for hidden in ["QZ21", "z é", "%C3%A9", "WVU"] {
        assert_lacks(format!("{history}{}{}", command.stdout, site.ok(&["runs", "to-test", &id])), hidden);
    }
}
