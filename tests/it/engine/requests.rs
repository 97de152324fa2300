//! What goes over the wire, and what history says of it.

use std::collections::BTreeSet;

use super::*;

#[test]
fn a_request_carries_its_run_step_and_attempt() {
    let (site, backend) = set_up(
        r#"
sources: { app: { type: event } }
workflows:
  w:
    source: app
    steps:
      - name: read
        method: GET
        url: BACKEND/orders/{{$.id}}?q={{$.id}}
        headers: { X-About: "{{$$.event.type}} {{$$.run.id}}" }
      - { name: write, method: PUT, url: BACKEND/flaky, retry: { interval: 1ms } }
      - { name: moved, url: BACKEND/moved, retry: { max: 1 } }
"#,
    );
    backend.on("/moved", |_| Reply::raw(axum::response::Redirect::temporary("/elsewhere")));
    let daemon = site.serve();
    let id = daemon.send("app", "order.made", json!({"id": "a/b c&é"}));
    let run = daemon.wait_run(&id, "failed");

    let calls = calls_of(&backend, &id);
    let lines = calls.iter().map(|it| format!("{} {} {}", it.method, it.header("x-hookwright-step"), attempt(it)));
    assert_eq!(lines.collect::<Vec<_>>(), ["GET read 1", "PUT write 1", "PUT write 2", "PUT write 3", "POST moved 1"]);
    assert_eq!((&*calls[0].path, &*calls[0].query), ("/orders/a%2Fb%20c%26%C3%A9", "q=a%2Fb%20c%26%C3%A9"));
    assert_eq!((&*calls[0].body, calls[0].header("content-type")), ("", ""));
    assert_eq!(calls[0].header("x-about"), format!("order.made {id}"));
    assert_eq!(calls[1].header("content-type"), "application/json");
    assert_eq!((run["error_status"].as_u64(), backend.count("/elsewhere")), (Some(307), 0));

    assert_eq!(event(&run, "write:started")["value"], Value::Null);
    assert_eq!(event(&run, "write:retry_started")["value"], "HTTP 503 Service Unavailable: not yet");
    assert_eq!(event(&run, "write:retry_started")["attempt"], 2);
    assert_eq!(event(&run, "write:completed")["value"], json!({"id": "a/b c&é"}));
    assert_eq!(event(&run, "moved:failed")["value"], run["error"]);
    assert_eq!(event(&run, "failed")["value"], run["error"]);
}

#[test]
fn a_key_is_shared_by_retries_and_by_nothing_else() {
    let (site, backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - { name: retried, url: BACKEND/flaky, retry: { interval: 1ms } }
      - { name: items, type: map, items_path: $.items, url: BACKEND/echo, result_path: null }
      - name: branches
        type: parallel
        result_path: null
        branches: [{ name: x, url: BACKEND/echo }, { name: y, url: BACKEND/echo }]
      - { name: twice, type: choice, choices: [{ when: $.seen, goto: done }], default: mark }
      - { name: mark, type: pass, input: true, result_path: $.seen, goto: retried }
      - { name: done, type: pass }
"#,
    );
    let daemon = site.serve();
    for _ in 0..2 {
        daemon.wait_run(&daemon.start_run("default/w", json!({"items": [1, 1]})), "completed");
    }
    let calls = backend.all();
    assert_eq!(calls.len(), 2 * 2 * (3 + 2 + 2));
    assert_eq!(calls.iter().map(key).collect::<BTreeSet<_>>().len(), 2 * 2 * (1 + 2 + 2));
    assert!(backend.requests("/flaky").chunks(3).all(|tries| tries.iter().all(|it| key(it) == key(&tries[0]))));
}

#[test]
fn numbers_keep_their_exact_value() {
    let (site, backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - { name: through, url: BACKEND/echo }
      - { name: items, type: map, items_path: $.all, url: "BACKEND/item?n={{$}}", result_path: $.mapped }
      - { name: text, type: pass, input: { text: "n={{$.all[0]}}" }, result_path: $.made }
      - { name: caught, type: fail, on_failure: continue }
      - { name: last, url: BACKEND/last, input: ["{{$.mapped}}", "{{$.made.text}}"] }
"#,
    );
    let daemon = site.serve();
    let all = "[1234567890123456789012345,0.1000000000000000000000001,-9007199254740993,1.10]";
    let id = daemon.start_run("default/w", format!(r#"{{"all":{all}}}"#).parse().unwrap());
    let expected = format!(r#"[{all},"n=1234567890123456789012345"]"#);
    assert_eq!(daemon.wait_run(&id, "completed")["output"].to_string(), expected);
    assert_eq!(backend.requests("/last")[0].body, expected);
    assert!(backend.requests("/item").iter().all(|call| call.query == format!("n={}", call.body)));
    assert_eq!(site.json(&["runs", "show", &id])["output"].to_string(), expected);
}

#[test]
fn an_error_holds_only_the_start_of_a_long_response() {
    let (site, _backend) = set_up("workflows: { w: { steps: [{ name: a, url: BACKEND/told, retry: { max: 1 } }] } }");
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({"status": 500, "body": "é".repeat(20_000)}));
    let error = text(&daemon.wait_run(&id, "failed")["error"]).to_owned();
    assert!(error.starts_with("HTTP 500 Internal Server Error: ééé") && error.ends_with("é…"), "{error}");
    assert!(error.chars().count() < 600);
}

#[test]
fn a_header_can_hold_text_that_is_not_ascii() {
    let config = "workflows: { w: { steps: [{ name: a, url: BACKEND/a, headers: { X-Who: 'für {{$}}' } }] } }";
    let (site, backend) = set_up(config);
    let daemon = site.serve();
    daemon.wait_run(&daemon.start_run("default/w", json!("José")), "completed");
    assert_eq!(backend.all()[0].header("x-who"), "für José");
}

#[test]
fn a_body_is_sent_only_where_one_is_meant() {
    let (site, backend) = set_up(
        r#"workflows: { w: { steps: [
            { name: a, url: BACKEND/a, input: null },
            { name: b, url: BACKEND/b, method: DELETE },
            { name: c, type: map, items_path: $.tags, url: BACKEND/c, method: DELETE, result_path: null },
            { name: d, type: parallel, branches: [{ name: x, url: BACKEND/d, input: null }], result_path: null },
            { name: e, url: BACKEND/e, method: DELETE, input: "{{$.tags}}", result_path: null },
            { name: f, url: BACKEND/f, input: "{{$.absent}}", result_path: null },
            { name: g, url: BACKEND/g, encoding: form, input: { "tag[]": "{{$.tags}}", u: { "t[]": [3, 4] } } }] } }"#,
    );
    let daemon = site.serve();
    daemon.wait_run(&daemon.start_run("default/w", json!({"tags": [1, 2]})), "completed");
    let calls = backend.all();
    let bodies: Vec<&str> = calls.iter().map(|call| &*call.body).collect();
    let form = "tag%5B%5D=1&tag%5B%5D=2&u%5Bt%5D%5B%5D=3&u%5Bt%5D%5B%5D=4";
    assert_eq!(bodies, ["", "", "", "", "", "[1,2]", "null", form]);
    assert_eq!((calls[0].header("content-length"), calls[0].header("content-type")), ("0", ""));
}

#[test]
fn a_password_from_the_environment_arrives_as_it_was_meant() {
    let (site, backend) = (Site::new().env("HOOKWRIGHT_SECRET_PASSWORD", "a#b/c%41\n"), Backend::start());
    let url = backend.url.replace("//", "//robot:${PASSWORD}@");
    site.configure(&json!({"workflows": {"w": {"steps": [{"name": "a", "url": url}]}}}).to_string(), &backend);
    let daemon = site.serve();
    daemon.start_run("default/w", json!({}));
    assert_eq!(backend.wait("/", 1)[0].header("authorization"), "Basic cm9ib3Q6YSNiL2MlNDE=");
}

#[test]
fn a_key_that_a_library_reserves_passes_through_every_stage() {
    let (site, backend) = set_up(
        r#"workflows: { w: { steps: [
            { name: a, type: map, items_path: $.items, url: BACKEND/a, result_path: $.items },
            { name: b, type: pass, requires_approval: true },
            { name: c, url: BACKEND/c, input: { "$serde_json::private::RawValue": "{{$.items}}" } }] } }"#,
    );
    let items = r#"[{"$serde_json::private::Number":"1"},{"$serde_json::private::RawValue":"[2]"}]"#;
    let daemon = site.serve();
    let started = site.ok(&["runs", "start", "w", &format!(r#"{{"items":{items}}}"#)]);
    let id = started.trim_start_matches("Started run ").trim_end_matches(".\n");
    wait_until("the gate", || site.ok(&["runs", "show", id]).contains("for approval"));
    site.ok(&["runs", "approve", id]);
    let expected = format!(r#"{{"$serde_json::private::RawValue":{items}}}"#);
    assert_eq!(backend.wait("/c", 1)[0].body, expected);
    assert_has(site.ok(&["runs", "show", id, "--follow"]), &expected);
    drop(daemon);
}
