//! Every route of the route table, from which `/openapi.json` is made, called by those who may and may not.

use std::collections::BTreeSet;

use http::Method;

use super::{put, run_until, wait_delivery};
use crate::support::daemon::Answer;
use crate::support::{Backend, Daemon, Site, Value, assert_has, json, text};

/// The only routes that may answer without a token.
const PUBLIC: [&str; 10] = [
    "GET /.well-known/openid-configuration",
    "GET /.well-known/jwks.json",
    "POST /webhooks/{source}",
    "PUT /webhooks/{source}",
    "GET /webhooks/{source}",
    "GET /events/{source}/{type}",
    "POST /callback/{token}",
    "GET /health",
    "GET /openapi.json",
    "POST /_echo",
];
/// Beside reading, a run's token may do only this.
const OPEN_TO_RUNS: [&str; 5] = ["/events/", "{name}/runs", "/approve", "/reject", "/plan"];
const DOMAINS: [&str; 8] = ["workflow", "hook", "source", "connection", "secret", "principal", "role", "sync"];

/// A request, its body, all that it needs, and the status of its success. Words in capitals are filled in.
const CASES: &[(&str, &str, &str, u16)] = &[
    ("POST /events/app/ping", "{}", "source:app:send", 202),
    ("GET /events?source=app", "", "source:app:read", 200),
    ("GET /events/EVENT", "", "source:*:read", 200),
    ("GET /events/refused?source=app", "", "source:app:read", 200),
    ("POST /replays", r#"{"ids": ["EVENT"]}"#, "source:*:read", 200),
    ("GET /runs", "", "workflow:*:*:read", 200),
    ("GET /runs/FAILED", "", "workflow:ops:fails:read", 200),
    ("GET /runs/FAILED/calls", "", "workflow:ops:fails:read", 200),
    ("GET /runs/FAILED/test", "", "workflow:ops:fails:read", 200),
    ("GET /workflows", "", "workflow:*:*:read", 200),
    ("GET /workflows/ops/gated", "", "workflow:ops:gated:read", 200),
    ("POST /workflows/ops/cause/pause", "", "workflow:ops:cause:run workflow:ops:cause:register", 200),
    ("POST /workflows/ops/cause/resume", "", "workflow:ops:cause:run workflow:ops:cause:register", 200),
    ("POST /workflows/ops/gated/runs", "{}", "workflow:ops:gated:run", 202),
    ("POST /runs/PAUSED/cancel", "", "workflow:ops:gated:run", 200),
    ("POST /runs/PAUSED/cancel", r#"{"force": true}"#, "workflow:ops:gated:run workflow:ops:gated:register", 200),
    ("POST /runs/FAILED/rerun", "", "workflow:ops:fails:run principal:bot:impersonate", 202),
    ("POST /runs/FAILED/redrive", "", "workflow:ops:fails:run principal:bot:impersonate", 200),
    (
        "POST /runs/FAILED/skip",
        r#"{"reason": "why"}"#,
        "workflow:ops:fails:run principal:bot:impersonate workflow:ops:fails:register",
        200,
    ),
    ("POST /runs/PAUSED/steps/gate/approve", "", "workflow:ops:gated:task:gate:approve", 200),
    ("POST /runs/PAUSED/steps/gate/reject", "", "workflow:ops:gated:task:gate:approve", 200),
    ("POST /runs/PAUSED/approve", "", "workflow:ops:gated:task:gate:approve", 200),
    ("POST /runs/PAUSED/reject", "", "workflow:ops:gated:task:gate:approve", 200),
    (
        "POST /hooks",
        r#"{"name": "new", "on": "execution:ops:never:*", "workflow": "ops/fails", "principal": "bot"}"#,
        "hook:*:create principal:bot:impersonate workflow:ops:never:read",
        201,
    ),
    ("GET /hooks", "", "hook:*:read", 200),
    ("GET /hooks/alert", "", "hook:alert:read", 200),
    ("POST /hooks/alert/test", "", "hook:alert:update principal:bot:impersonate", 200),
    ("GET /hooks/alert/deliveries", "", "hook:deliveries:read", 200),
    ("POST /hooks/alert/deliveries/DEAD/retry", "", "hook:deliveries:retry principal:bot:impersonate", 200),
    ("PUT /hooks/alert", r#"{"enabled": false}"#, "hook:alert:update", 200),
    ("PUT /hooks/alert", r#"{"enabled": true}"#, "hook:alert:update principal:bot:impersonate", 200),
    ("DELETE /hooks/alert", "", "hook:alert:delete", 200),
    ("GET /status", "", "sync:*:read", 200),
    ("POST /plan", r#"{"source": SOURCE}"#, "sync:*:read", 200),
    ("GET /sync/source", "", "sync:*:read", 200),
    ("GET /revisions", "", "sync:*:read", 200),
    ("GET /revisions/1", "", "sync:*:read", 200),
    ("GET /refusals", "", "sync:*:read", 200),
    ("GET /export", "", "sync:*:read", 200),
    ("GET /metrics", "", "sync:*:read", 200),
    ("POST /sync", "", "sync:*:manage", 202),
    ("POST /sync/pause", "", "sync:*:manage", 200),
    ("POST /revisions/1/rollback", "", "sync:*:manage", 200),
    ("POST /apply", r#"{"source": SOURCE, "resume": true}"#, "sync:*:manage", 200),
    ("POST /sync/resume", "", "sync:*:manage", 200),
    ("GET /principals", "", "*", 200),
    ("GET /principals/bot/can?permission=sync:*:read", "", "*", 200),
    ("POST /principals/bot/disable", "", "principal:bot:manage", 200),
    ("POST /principals/bot/enable", "", "principal:bot:manage workflow:ops:*:run", 200),
    ("POST /tokens", r#"{"subject": "bot"}"#, "principal:bot:impersonate", 201),
    ("GET /tokens", "", "*", 200),
    ("DELETE /tokens/TOKEN", "", "*", 200),
    ("PUT /secrets/KEY", r#"{"value": "a value"}"#, "secret:KEY:manage", 200),
    ("GET /secrets", "", "*", 200),
    ("DELETE /secrets/KEY", "", "secret:KEY:manage", 200),
    ("GET /connections", "", "sync:*:read", 200),
    ("POST /connections/api/check", "", "connection:api:manage", 200),
    ("POST /connections/api/pause", "", "connection:api:manage", 200),
    ("POST /connections/api/resume", "", "connection:api:manage", 200),
    ("POST /identity/rotate", "", "*", 200),
    ("GET /backup", "", "*", 200),
];

const CONFIG: &str = r#"
namespace: ops
sources:
  app: { type: event }
connections:
  api: { url: BACKEND, auth: { type: bearer, token: "${API}" } }
workflows:
  cause: { steps: [{ name: work, type: pass }] }
  fails: { steps: [{ name: work, type: fail }] }
  gated: { steps: [{ name: gate, type: pass, requires_approval: true }] }
  lends: { steps: [{ name: lend, type: callback, url: BACKEND/lend, input: "{{$$.run.token}}" }] }
hooks:
  alert: { on: "execution:ops:cause:completed", workflow: fails, principal: bot }
  lender: { on: "sync:unreachable", workflow: lends, principal: root }
roles:
  runner: { permissions: ["workflow:ops:*:run"] }
principals:
  bot: { type: service_account, roles: [runner] }
  root: { type: service_account, roles: [admin] }
  nobody: { type: user }
"#;

/// All that a case needs but one, and everything of the domains that have no part in it. It takes some permission on a
/// workflow to be told of its runs at all.
fn all_but(needs: &str, withheld: &str) -> String {
    let unrelated = DOMAINS.iter().filter(|domain| !withheld.starts_with(**domain)).map(|domain| format!("{domain}:*"));
    let unrelated = unrelated.chain(["workflow:ops:*:task:other:approve".into()]);
    needs.split(' ').filter(|need| *need != withheld).map(String::from).chain(unrelated).collect::<Vec<_>>().join(" ")
}

fn holder_of(permissions: &str) -> String {
    use sha2::Digest;
    format!("p{}", hex::encode(&sha2::Sha256::digest(permissions)[..8]))
}

struct Fixture<'a> {
    daemon: &'a Daemon<'a>,
    fillings: Vec<(&'static str, String)>,
}

impl<'a> Fixture<'a> {
    fn new(daemon: &'a Daemon<'a>) -> Self {
        run_until(daemon, "ops/cause", "completed");
        let failed = daemon.wait_run(text(&wait_delivery(daemon, "alert", "delivered")["run_id"]), "failed");
        daemon.post("/principals/bot/disable", json!({})).expect(200);
        run_until(daemon, "ops/cause", "completed");
        let dead = wait_delivery(daemon, "alert", "dead");
        daemon.post("/principals/bot/enable", json!({})).expect(200);
        let token = daemon.post("/tokens", json!({"subject": "bot"})).expect(201);
        let ids =
            [("FAILED", failed), ("DEAD", dead), ("TOKEN", token)].map(|(word, it)| (word, text(&it["id"]).into()));
        let event = ("EVENT", text(&daemon.post("/events/app/ping", json!({})).expect(202)["event_id"]).into());
        let source = ("SOURCE", daemon.get("/sync/source")["own_source"].to_string());
        Self { daemon, fillings: ids.into_iter().chain([event, source]).collect() }
    }

    /// A function that makes the request with a token, or with none.
    fn prepare(&self, request: &str, body: &str) -> impl Fn(Option<&str>) -> Answer + use<'a> {
        let paused = request.contains("PAUSED").then(|| run_until(self.daemon, "ops/gated", "paused"));
        let fillings = self.fillings.iter().cloned().chain(paused.map(|run| ("PAUSED", text(&run["id"]).into())));
        let (method, path) = request.split_once(' ').unwrap();
        let [path, body] =
            [path, body].map(|text| fillings.clone().fold(text.to_owned(), |text, (word, it)| text.replace(word, &it)));
        let (daemon, method) = (self.daemon, method.parse::<Method>().unwrap());
        move |token| {
            let request = daemon.request(method.clone(), &path).body(body.clone());
            Answer::to(token.into_iter().fold(request, |request, token| request.bearer_auth(token)))
        }
    }
}

fn is_case_of(route: &str, request: &str) -> bool {
    let [route, request] = [route, request].map(|it| it.split('?').next().unwrap().split('/').collect::<Vec<_>>());
    route.len() == request.len() && route.iter().zip(request).all(|(form, it)| form.starts_with('{') || *form == it)
}

#[test]
fn every_route_turns_away_a_caller_with_no_token_or_no_permission_and_a_run_that_oversteps() {
    let backend = Backend::start();
    let site = Site::with_config(CONFIG, &backend);
    let daemon = site.serve();
    let (fixture, nobody) = (Fixture::new(&daemon), daemon.token_for("nobody"));
    put(&daemon, "/secrets/KEY", json!({"value": "a value"}));
    daemon.post("/hooks/lender/test", json!({})).expect(200);
    let admins_run = backend.wait("/lend", 1)[0].json()["payload"].clone();
    let (document, mut called) = (daemon.get("/openapi.json"), BTreeSet::new());
    let revision = daemon.get("/status")["applied"]["revision"].clone();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let route = format!("{} {path}", method.to_uppercase());
            if PUBLIC.contains(&&*route) {
                continue;
            }
            // A route that has no case yet is still called.
            let guessed = route.replace(['{', '}'], "");
            let case = CASES.iter().find(|(request, ..)| is_case_of(&route, request));
            let (request, body) = case.map_or((&*guessed, "{}"), |(request, body, ..)| (*request, *body));
            let call = fixture.prepare(request, body);
            assert_eq!(call(None).status, 401, "{route} answers without a token");
            assert_eq!(call(Some(&format!("{}{}", &nobody[..20], "0".repeat(32)))).status, 401, "{route}");
            let refused = call(Some(&nobody));
            assert_eq!(refused.status, 403, "{route} needs no permission: {}", refused.text);
            assert!(refused.expect(403)["missing"][0].is_string(), "{route} names no permission");
            if (method != "get" && !OPEN_TO_RUNS.iter().any(|part| path.contains(part))) || path == "/backup" {
                assert_has(text(&call(Some(text(&admins_run))).expect(403)["detail"]), "with a run's token");
            }
            called.insert(route);
        }
    }
    for (request, ..) in CASES {
        assert!(called.iter().any(|route| is_case_of(route, request)), "{request} is not in the table");
    }
    assert_eq!(daemon.get("/status")["applied"]["revision"], revision);
}

#[test]
fn each_route_takes_exactly_its_permissions() {
    let (backend, site) = (Backend::start(), Site::on_sqlite());
    site.configure(CONFIG, &backend);
    let mut holders = json!({"roles": {}, "principals": {}});
    for (_, _, needs, _) in CASES {
        for permissions in needs.split(' ').map(|withheld| all_but(needs, withheld)).chain([needs.to_string()]) {
            let name = holder_of(&permissions);
            holders["roles"][&name] = json!({"permissions": permissions.split(' ').collect::<Vec<_>>()});
            holders["principals"][&name] = json!({"type": "user", "roles": [name]});
        }
    }
    site.write("config/holders.yaml", holders.to_string());
    let daemon = site.serve();
    let fixture = Fixture::new(&daemon);
    for (request, body, needs, status) in CASES {
        let call = fixture.prepare(request, body);
        let call_with = |permissions: &str| call(Some(&daemon.token_for(&holder_of(permissions))));
        for withheld in needs.split(' ') {
            let answer = call_with(&all_but(needs, withheld));
            assert_eq!(answer.status, 403, "{request} without {withheld}: {}", answer.text);
            let problem: Value = answer.expect(403);
            assert_eq!(problem["missing"], json!([withheld]), "{request}");
            assert_has(text(&problem["detail"]), withheld);
        }
        let answer = call_with(needs);
        assert_eq!(answer.status, *status, "{request} with {needs}: {}", answer.text);
    }
}
