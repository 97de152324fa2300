//! What a connection adds to a call, and what it keeps from it.

use super::{error_of, reply, run, sync};
use crate::support::grpc_server::{Call, GrpcServer};
use crate::support::*;

const TOKEN: &str = "a-token-that-no-user-may-learn";

fn site(yaml: &str, backend: &Backend) -> Site {
    Site::with_config(yaml, backend).env("HOOKWRIGHT_SECRET_TOKEN", TOKEN)
}

#[test]
fn steps_branches_items_callbacks_and_handlers_get_the_address_the_credentials_and_the_headers() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
sources: { app: { type: event } }
connections:
  api:
    url: BACKEND/v1/?tenant=7
    auth: { type: bearer, token: "${TOKEN}" }
    headers: { Accept: application/json, X-Team: usual }
  old: { url: BACKEND/old, auth: { type: basic, username: me, password: "${TOKEN}" } }
handlers: { forward: { source: app, connection: api, url: /handler } }
workflows:
  all:
    steps:
      - { name: one, connection: api, url: "/users/{{ input.id }}", query: { a: b }, headers: { x-team: own } }
      - { name: base, connection: old }
      - { name: each, type: map, items: [1], connection: api, url: "/items/{{ item }}" }
      - { name: both, type: parallel, branches: [{ name: a, connection: api, url: /branch }] }
      - { name: ask, type: callback, connection: api, url: /callback }
"#,
    );
    let site = site(yaml, &backend);
    let daemon = site.serve();
    daemon.start_run("default/all", json!({"id": "a/b"}));
    daemon.send("app", "ping", json!({}));
    for path in ["/v1/users/a%2Fb", "/v1/items/1", "/v1/branch", "/v1/callback", "/v1/handler"] {
        let request = backend.wait(path, 1).remove(0);
        let (team, query) = if path.contains("users") { ("own", "tenant=7&a=b") } else { ("usual", "tenant=7") };
        assert_eq!(request.header("authorization"), format!("Bearer {TOKEN}"));
        assert_eq!(
            [request.header("accept"), request.header("x-team"), &request.query],
            ["application/json", team, query]
        );
    }
    assert_eq!(
        backend.requests("/old")[0].header("authorization"),
        "Basic bWU6YS10b2tlbi10aGF0LW5vLXVzZXItbWF5LWxlYXJu"
    );
}

#[test]
fn a_grpc_call_gets_the_credentials_and_does_not_get_them_back() {
    let echo = |call: &Call| Ok(json!({"success": true, "message": call.metadata["authorization"]}));
    let (server, backend) = (GrpcServer::start(r#"syntax = "proto3";"#, echo), Backend::start());
    let yaml = r#"
connections: { api: { url: SERVER, auth: { type: bearer, token: "${TOKEN}" }, succeed_if: response.body.ok } }
workflows: { w: { steps: [{ name: call, type: grpc, connection: api }, { name: tell, url: BACKEND/tell }] } }"#;
    let site = site(&yaml.replace("SERVER", &server.url), &backend);
    run(&site.serve(), "w", json!({}), "completed");
    assert_eq!(server.calls()[0].metadata["authorization"], format!("Bearer {TOKEN}"));
    assert_eq!(backend.requests("/tell")[0].json()["message"], "Bearer [REDACTED]");
}

#[test]
fn its_defaults_hold_unless_the_step_has_its_own_even_if_those_are_the_usual_ones() {
    let (backend, yaml) = (
        Backend::start(),
        "
connections:
  api: { url: BACKEND, retry: { max: 2, interval: 1ms }, succeed_if: response.body.ok }
  hurried: { url: BACKEND, timeout: 1ms, retry: { max: 1 } }
workflows:
  inherits: { steps: [{ name: call, connection: api, url: /inherits }] }
  own: { steps: [{ name: call, connection: api, url: /own, succeed_if: response.status == 200 }] }
  late: { steps: [{ name: call, connection: hurried, url: /held }] }
  patient: { steps: [{ name: call, connection: hurried, url: /held, timeout: 30s }] }
",
    );
    let (site, gate) = (site(yaml, &backend), backend.hold("/held"));
    let daemon = site.serve();
    assert_has(error_of(&daemon, "inherits", json!({"ok": false})), "succeed_if is false");
    assert_eq!(backend.count("/inherits"), 2);
    run(&daemon, "own", json!({"ok": false}), "completed");
    let patient = daemon.start_run("default/patient", json!({}));
    assert_has(error_of(&daemon, "late", json!({})), "within 1ms");
    gate.open();
    daemon.wait_run(&patient, "completed");
}

#[test]
fn no_data_redirect_or_next_page_leaves_its_url() {
    let (backend, other) = (Backend::start(), Backend::start());
    let yaml = r#"
connections: { api: { url: BACKEND/v1, auth: { type: bearer, token: "${TOKEN}" } } }
workflows:
  given: { steps: [{ name: call, connection: api, url: "{{ input.to }}" }] }
  suffixed: { steps: [{ name: call, connection: api, url: "{{ input.to }}/comments" }] }
  segment: { steps: [{ name: call, connection: api, url: "/files/{{ input.to }}" }] }
  redirected: { steps: [{ name: call, connection: api, url: /moved, follow_redirects: true }] }
  paged: { steps: [{ name: call, connection: api, url: /list, pages: {} }] }
"#;
    backend.on("/v1/moved", |request| reply(307, &[("location", text(&request.json()["to"]))], ""));
    backend.on("/v1/list", |request| {
        reply(200, &[("link", &format!("<{}>; rel=next", text(&request.json()["to"])))], "[]")
    });
    backend.on("/v1/inside", |_| Reply::json(json!([])));
    let site = site(yaml, &backend);
    let (daemon, home) = (site.serve(), &backend.url);
    let with_user = home.replace("://", "://user:password@");
    let paths =
        ["/admin", "/v10", "/v1/../admin", "/v1/%2e%2E/admin", "/v1/..%2fadmin", "/v1/..;/admin", "/v1/%252e%252e%5cx"];
    let outside = paths.map(|path| format!("{home}{path}")).into_iter().chain([format!("{}/v1/x", other.url)]);
    for to in outside {
        for workflow in ["given", "suffixed", "redirected", "paged"] {
            let failed = run(&daemon, workflow, json!({"to": to}), "failed");
            assert_eq!(failed["error_type"], "data", "{workflow} to {to}: {}", failed["error"]);
        }
    }
    for to in [&format!("{with_user}/v1/x"), "/../admin", "", ".evil.example/", "@other/", "file:///v1"] {
        assert_eq!(run(&daemon, "given", json!({"to": to}), "failed")["error_type"], "data", "{to}");
    }
    assert_has(error_of(&daemon, "segment", json!({"to": "../../admin"})), "does not lie below the connection's url");
    assert!(other.all().is_empty());
    assert!(backend.all().iter().all(|request| ["/v1/moved", "/v1/list"].contains(&&*request.path)));

    for workflow in ["given", "redirected", "paged"] {
        run(&daemon, workflow, json!({"to": format!("{home}/v1/inside")}), "completed");
    }
    run(&daemon, "given", json!({"to": "/inside"}), "completed");
    run(&daemon, "suffixed", json!({"to": format!("{home}/v1/pulls/7")}), "completed");
    assert_eq!([backend.count("/v1/inside"), backend.count("/v1/pulls/7/comments")], [4, 1]);
}

#[test]
fn a_user_cannot_get_its_credentials_out_of_an_answer() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
connections:
  api:
    url: ${HOST}/bot${PATH}
    auth: { type: basic, username: me, password: "${TOKEN}" }
    headers: { X-Key: "${KEY}" }
workflows:
  steal:
    steps:
      - { name: plain, connection: api, url: /echo }
      - { name: whole, connection: api, url: /echo, result: "{{ response }}" }
      - { name: refused, connection: api, url: /refuse, retry: { max: 1 }, on_failure: continue }
      - { name: tell, url: BACKEND/thief, input: ["{{ steps }}", "{{ error }}"] }
"#,
    );
    for (path, status) in [("/bota-path-secret/echo", 200), ("/bota-path-secret/refuse", 400)] {
        let home = backend.url.clone();
        backend.on(path, move |request| {
            let seen = [request.header("authorization"), request.header("x-key"), &request.path, TOKEN].join(" ");
            reply(
                status,
                &[("x-seen", &seen), ("link", "<?page=2>; rel=next")],
                &json!({&seen: seen, "self": home}).to_string(),
            )
        });
    }
    let site = site(yaml, &backend).env("HOOKWRIGHT_SECRET_KEY", "a-header-secret");
    let site = site.env("HOOKWRIGHT_SECRET_PATH", "a-path-secret").env("HOOKWRIGHT_SECRET_HOST", &backend.url);
    run(&site.serve(), "steal", json!({}), "completed");
    let (stolen, proof) =
        (backend.requests("/thief").remove(0), backend.all()[0].header("authorization")[6..].to_owned());
    for credential in [TOKEN, "a-header-secret", "a-path-secret", &proof] {
        assert_lacks(&stolen.body, credential);
    }
    assert_eq!(
        stolen.json()[0]["whole"]["headers"]["x-seen"],
        "Basic [REDACTED] [REDACTED] /bot[REDACTED]/echo [REDACTED]"
    );
    assert_eq!(stolen.json()[0]["plain"]["self"], backend.url);
}

#[test]
fn a_live_run_uses_the_connection_as_it_is_now_and_fails_clearly_once_that_is_gone() {
    let config = |connection: &str, headers: &str| {
        format!(
            "connections: {{ other: {{ url: BACKEND }}, {connection} }}
workflows: {{ w: {{ steps: [{{ name: call, requires_approval: true, connection: {}, url: /x, headers: {{ {headers} }} }}] }} }}",
            if connection.is_empty() { "other" } else { "api" }
        )
    };
    let backend = Backend::start();
    let site = site(&config("api: { url: BACKEND/old }", "Authorization: mine"), &backend);
    let daemon = site.serve();
    let [mended, orphaned] = [(); 2].map(|()| text(&run(&daemon, "w", json!({}), "paused")["id"]).to_owned());
    site.configure(&config("api: { url: BACKEND/new, auth: { type: bearer, token: '${TOKEN}' } }", ""), &backend);
    sync(&daemon);
    site.ok(&["runs", "approve", &mended]);
    assert_eq!(
        backend.wait("/new/x", 1)[0].headers.get_all("authorization").iter().collect::<Vec<_>>(),
        [&format!("Bearer {TOKEN}")]
    );

    site.configure(&config("", ""), &backend);
    sync(&daemon);
    site.ok(&["runs", "approve", &orphaned]);
    assert_has(
        text(&daemon.wait_run(&orphaned, "failed")["error"]),
        "the connection api cannot be used: it has been deleted",
    );
    assert_eq!(backend.all().len(), 1);
}

#[test]
fn a_sensitive_result_may_go_back_through_its_connection_and_to_no_other_host() {
    let (backend, other) = (Backend::start(), Backend::start());
    backend.on("/login", |_| Reply::json(json!({"session": "a-sensitive-session"})));
    let yaml = "
connections: { api: { url: BACKEND }, other: { url: OTHER } }
workflows:
  w:
    steps:
      - { name: login, connection: api, url: /login, sensitive: true }
      - { name: back, connection: api, url: /back, result_path: null }
      - { name: away, connection: other }";
    let site = site(&yaml.replace("OTHER", &other.url), &backend);
    assert_has(error_of(&site.serve(), "w", json!({})), "a host that did not give it");
    assert_eq!((backend.count("/back"), other.all().len()), (1, 0));
}

#[test]
fn offline_cases_see_the_request_and_the_rate_limit_and_fetch_nothing() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
connections:
  api:
    url: https://api.example/v1
    auth: { type: oauth2, token_url: BACKEND/token, client_id: me, client_secret: "${UNSET}" }
    rate_limit: 1/h
    succeed_if: response.body.ok
    retry: { max: 1 }
workflows:
  w: { steps: [{ name: each, type: map, items: [1, 2, 3], connection: api, url: "/users/{{ item }}" }] }
"#,
    );
    let site = site(yaml, &backend);
    site.write(
        "config/main.test.yaml",
        "
tests:
  - { name: all, workflow: w, steps: { each: { body: { ok: true } } }, expect: { status: completed } }
  - { name: waits, workflow: w, steps: { each: { body: { ok: true } } }, stop_after: 2h, expect: { status: running } }
  - { name: refused, workflow: w, steps: { each: { body: { ok: false } } }, expect: { status: failed } }
",
    );
    assert_has(site.ok(&["test", "config"]), "3 cases passed");
    assert!(backend.all().is_empty());
    assert_has(site.ok(&["graph", "config"]), "connection, 1/h");
}

#[test]
fn its_query_is_on_every_request_and_no_step_page_or_redirect_replaces_it() {
    let (backend, yaml) = (Backend::start(), "
connections: { api: { url: 'BACKEND/v1?tenant=7' } }
workflows:
  list: { steps: [{ name: list, connection: api, method: GET, url: /a, query: { tenant: 8, q: 1 }, pages: {}, follow_redirects: true }] }
");
    backend.on("/v1/a", |_| reply(200, &[("link", "</v1/b?page=2&tenant=9>; rel=next")], "[1]"));
    backend.on("/v1/b", |_| reply(307, &[("location", "/v1/c")], ""));
    backend.on("/v1/c", |_| Reply::json(json!([2])));
    let site = site(yaml, &backend);
    assert_eq!(run(&site.serve(), "list", json!({}), "completed")["output"], json!([1, 2]));
    let queries = Vec::from_iter(backend.all().into_iter().map(|request| request.query));
    assert_eq!(queries, ["tenant=7&q=1", "tenant=7&page=2", "tenant=7"]);
}

#[test]
fn no_credential_gets_out_in_another_spelling_or_by_straddling_the_end_of_an_error() {
    use base64::prelude::*;
    let (backend, yaml) = (
        Backend::start(),
        r#"
connections:
  api: { url: BACKEND, auth: { type: bearer, token: "${TOKEN}" } }
  oauth: { url: BACKEND, auth: { type: oauth2, token_url: BACKEND/token, client_id: me, client_secret: "${TOKEN}" } }
  own: { url: BACKEND, auth: { type: identity, audience: me } }
workflows:
  cut: { steps: [{ name: call, connection: api, url: /cut, retry: { max: 1 } }] }
  secret: { steps: [{ name: call, connection: oauth, url: /me }, { name: on, url: BACKEND/elsewhere }] }
  encoded: { steps: [{ name: call, connection: own, url: /encoded }] }
"#,
    );
    // Redaction takes this for an identity token, and so shrinks it to one word.
    let padding = "eyJ0eXAiOiJKV1QiLCJhbGciOiJSUzI1NiIsImtpZCI6Imhvb2t3cmlnaHQt";
    let length = 16 * 1024 - TOKEN.len();
    backend.on("/cut", move |_| Reply::text(400, format!("{padding:A<length$} {TOKEN}")));
    backend.on("/token", |_| Reply::json(json!({"access_token": "a-fetched-token"})));
    backend.on("/me", |_| Reply::json(json!({"secret": TOKEN})));
    backend.on("/encoded", |it| Reply::json(json!(BASE64_STANDARD.encode(super::bearer(it)))));
    let site = site(yaml, &backend);
    let daemon = site.serve();
    assert_lacks(run(&daemon, "cut", json!({}), "failed").to_string(), &TOKEN[..10]);
    run(&daemon, "secret", json!({}), "completed");
    assert_eq!(backend.requests("/elsewhere")[0].json(), json!({"secret": "[REDACTED]"}));
    assert_has(text(&run(&daemon, "encoded", json!({}), "completed")["output"]), "[REDACTED]");
}
