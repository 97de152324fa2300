//! What an operator sees: metrics, logs and the description of the routes.

use http::Method;

use super::{metrics, run};
use crate::support::daemon::Answer;
use crate::support::site::REPOSITORY;
use crate::support::*;

const CONFIG: &str = r#"
sources:
  app: { type: event, public: true }
  github: { type: webhook, verify: github, secret: "${TOKEN}" }
workflows:
  good: { source: app, steps: [{ name: call, url: BACKEND/good }] }
  bad:
    steps: [{ name: call, url: BACKEND/bad, headers: { x-token: "${TOKEN}" }, retry: { max: 2, interval: 1ms } }]
  gated: { steps: [{ name: hold, type: pass, requires_approval: true }] }
  slow: { steps: [{ name: call, url: BACKEND/slow }] }
  told: { steps: [{ name: keep, type: pass }] }
hooks:
  dead-end: { on: "execution:default:bad:failed", workflow: told, principal: bot }
roles:
  teller: { permissions: ["workflow:default:told:run"] }
principals:
  bot: { type: service_account, roles: [teller] }
  reader: { type: user, roles: [viewer] }
"#;
const TOKEN: &str = "echoed-by-the-backend";

/// Its hook's deliveries die, and only one call to the backend is made at a time.
pub fn site(backend: &Backend) -> Site {
    backend.on("/bad", |request| Reply::text(500, format!("two\nlines about {}", request.header("x-token"))));
    backend.hold("/slow");
    Site::with_config(CONFIG, backend)
        .env("HOOKWRIGHT_SECRET_TOKEN", TOKEN)
        .env("HOOKWRIGHT_STEPS__MAX_PER_HOST", 1)
        .env("HOOKWRIGHT_HOOKS__HOP_LIMIT", 0)
}

/// Gives every metric a value.
pub fn keep_busy(daemon: &Daemon) {
    daemon.wait_run(&daemon.send("app", "go", json!({})), "completed");
    Answer::to(daemon.request(Method::POST, "/webhooks/github")).expect(401);
    run(daemon, "bad", json!({}), "failed");
    run(daemon, "gated", json!({}), "paused");
    (0..3).for_each(|_| drop(run(daemon, "slow", json!({}), "running")));
    wait_until("the dead delivery to be counted", || metrics(daemon).contains("hookwright_deliveries_total{"));
}

fn manual(page: &str) -> String {
    std::fs::read_to_string(format!("{REPOSITORY}/docs/{page}.md")).unwrap()
}

fn value(metrics: &str, series: &str) -> f64 {
    let found = metrics.lines().find_map(|line| line.strip_prefix(&format!("hookwright_{series} ")));
    found.unwrap_or_else(|| panic!("no {series} in:\n{metrics}")).parse().unwrap()
}

#[test]
fn metrics_count_what_has_happened_and_show_what_is_waiting() {
    let backend = Backend::start();
    let site = site(&backend);
    let mut daemon = site.serve();
    keep_busy(&daemon);
    let from_the_store = [
        (r#"live_runs{status="running"}"#, 3.0),
        (r#"live_runs{status="paused"}"#, 1.0),
        (r#"live_runs{status="queued"}"#, 0.0),
        ("calls_in_flight", 1.0),
        ("backlog_calls", 2.0),
        ("pending_deliveries", 0.0),
        ("dead_deliveries", 1.0),
        ("revision", 1.0),
        (r#"sync_state{state="synced"}"#, 1.0),
        (r#"sync_state{state="invalid"}"#, 0.0),
    ];
    let counted = [
        (r#"events_total{source="app"}"#, 1.0),
        (r#"refused_webhooks_total{source="github"}"#, 1.0),
        (r#"runs_total{workflow="default/good",status="completed"}"#, 1.0),
        (r#"runs_total{workflow="default/bad",status="failed"}"#, 1.0),
        (r#"steps_total{outcome="completed"}"#, 1.0),
        (r#"steps_total{outcome="failed"}"#, 1.0),
        (r#"calls_total{outcome="ok"}"#, 1.0),
        (r#"calls_total{outcome="5xx"}"#, 2.0),
        (r#"deliveries_total{hook="dead-end",status="dead"}"#, 1.0),
        ("run_duration_seconds_count", 2.0),
        ("call_duration_seconds_count", 3.0),
    ];
    let text = metrics(&daemon);
    for (series, expected) in from_the_store.into_iter().chain(counted) {
        assert_eq!(value(&text, series), expected, "{series}");
    }
    assert!(value(&text, "commit_duration_seconds_sum") > 0.0);
    for declared in text.lines().filter_map(|line| line.strip_prefix("# TYPE hookwright_")?.split(' ').next()) {
        assert!(manual("production").contains(&format!("| `{declared}` |")), "the manual lacks {declared}");
    }

    daemon = daemon.crash_and_restart();
    // On PostgreSQL, the killed daemon's call is due again only once its lease has ended.
    let text = wait_for("all three calls to be taken up again", || {
        Some(metrics(&daemon))
            .filter(|text| value(text, "calls_in_flight") == 1.0 && value(text, "backlog_calls") >= 2.0)
    });
    for (series, expected) in from_the_store {
        assert_eq!(value(&text, series), expected, "{series} after a restart");
    }
}

#[test]
fn the_sync_age_grows_while_the_tree_is_broken() {
    let backend = Backend::start();
    let site = site(&backend).env("HOOKWRIGHT_SYNC__POLL_INTERVAL", "200ms");
    let daemon = site.serve();
    let now = |series| value(&metrics(&daemon), series);
    site.write("config/broken.yaml", "workflows: 7");
    wait_until("the age to grow", || now(r#"sync_state{state="invalid"}"#) == 1.0 && now("sync_age_seconds") >= 2.0);
    site.write("config/broken.yaml", "");
    wait_until("the age to fall", || now(r#"sync_state{state="synced"}"#) == 1.0 && now("sync_age_seconds") == 0.0);

    let status = |token: &str| daemon.call_as(token, Method::GET, "/metrics", None).status;
    assert_eq!([status(""), status(&site.token("bot")), status(&site.token("reader"))], [401, 403, 200]);
}

#[test]
fn json_logs_are_one_object_a_line_with_the_runs_id_and_no_secret() {
    const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
    let backend = Backend::start();
    let site = site(&backend).env("HOOKWRIGHT_LOG__LEVEL", "trace");
    let daemon = site.serve_with(&["config", "--format", "json"]);
    let request = daemon.request(Method::POST, "/events/app/go").json(&json!({}));
    let good = Answer::to(request.header("traceparent", format!("00-{TRACE}-00f067aa0ba902b7-01"))).expect(202);
    let (good, bad) = (&good["runs"][0], &run(&daemon, "bad", json!({}), "failed")["id"]);
    let log = wait_for("both ends to be logged", || {
        let log = daemon.log();
        let has_ended = |id: &Value, how| log.lines().any(|line| line.contains(text(id)) && line.contains(how));
        (log.ends_with('\n') && has_ended(good, "run completed") && has_ended(bad, "run failed")).then_some(log)
    });
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().all(|line| text(&line["timestamp"]).parse::<jiff::Timestamp>().is_ok()));
    let story = |id: &Value, fields: &[&str]| -> Value {
        let own = lines.iter().filter(|line| line["run"] == *id);
        own.map(|line| fields.iter().map(|field| line[*field].clone()).collect::<Value>()).collect()
    };
    assert_eq!(
        story(good, &["level", "message", "workflow", "trace"]),
        json!([["DEBUG", "call succeeded", "default/good", null], ["INFO", "run completed", "default/good", TRACE]])
    );
    let error = "HTTP 500 Internal Server Error: two\nlines about [REDACTED]";
    assert_eq!(
        story(bad, &["level", "message", "step", "attempt", "error_status", "error"]),
        json!([
            ["WARN", "call failed", "call", 1, 500, null],
            ["WARN", "call failed", "call", 2, 500, null],
            ["WARN", "run failed", "call", null, null, error],
        ])
    );
    assert_lacks(log, TOKEN);
    assert_eq!(daemon.stdout(), "");
}

#[test]
fn the_openapi_document_describes_routes_that_are_served_and_says_which_need_a_token() {
    let site = Site::new();
    site.write("config/main.yaml", "sources: { app: { type: event } }");
    let daemon = site.serve();
    let document = Answer::to(daemon.request(Method::GET, "/openapi.json")).expect(200);
    let placeholder = regex::Regex::new(r"\{(\w+)\}").unwrap();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let in_path = items(&operation["parameters"]).iter().filter(|parameter| parameter["in"] == "path");
            let described: Vec<&str> = in_path.map(|parameter| text(&parameter["name"])).collect();
            let named: Vec<String> = placeholder.captures_iter(path).map(|found| found[1].to_owned()).collect();
            assert_eq!(described, named, "{path}");
            let route = format!("`{} {path}`", method.to_uppercase());
            assert!(manual("http-api").contains(&route), "the manual lacks {route}");

            let request = daemon.request(method.to_uppercase().parse().unwrap(), &placeholder.replace_all(path, "1"));
            let answer = Answer::to(request.json(&json!({})));
            // A source that is not public takes no probe.
            let is_served = answer.status != 405 || route == "`GET /events/{source}/{type}`";
            assert!(is_served && !answer.text.contains("no such route"), "{method} {path}");
            assert_eq!(answer.status == 401, operation["security"] != json!([]), "{method} {path}");
        }
    }
    for found in regex::Regex::new(r##""\$ref":"#([^"]+)""##).unwrap().captures_iter(&document.to_string()) {
        assert!(document.pointer(&found[1]).is_some(), "{}", &found[1]);
    }
    assert_lacks(document.to_string(), r"\\$\\{");
    let list = &document["paths"]["/runs"]["get"];
    assert!(list["responses"]["200"]["headers"]["x-next-cursor"].is_object());
    assert_lacks(list["parameters"].to_string(), "null");
}

#[test]
fn what_the_openapi_document_allows_is_accepted_and_what_is_needed_it_requires() {
    let site = Site::new();
    let daemon = site.serve_with(&[]);
    for expires in [json!(3600), json!("3600"), json!("1h")] {
        let token = daemon.post("/tokens", json!({"subject": "owner", "expires": expires})).expect(201);
        let [made, ends]: [jiff::Timestamp; 2] =
            ["created_at", "expires_at"].map(|at| text(&token[at]).parse().unwrap());
        assert_eq!(ends.duration_since(made).as_secs(), 3600);
    }
    assert_has(daemon.post("/tokens", json!({"subject": "owner", "expires": -1})).text, "unfit: expires");
    let tree = json!({"source": {"medium": "folder", "location": "/none"}, "upload": {"files": {}}, "replay": 0.5});
    assert_eq!(daemon.post("/plan", tree).expect(200)["replay"], json!([]));
    assert_eq!(daemon.get("/runs?cursor="), json!([]));

    let paths = &daemon.get("/openapi.json")["paths"];
    let body = |path: &str| &paths[path]["post"]["requestBody"];
    for (path, is_needed) in [
        ("/tokens", true),
        ("/hooks", true),
        ("/_echo", true),
        ("/runs/{id}/approve", false),
        ("/callback/{token}", false),
    ] {
        let answer = daemon.call_as(daemon.token(), Method::POST, &path.replace(['{', '}'], ""), None);
        assert_eq!((&body(path)["required"], answer.status == 400), (&json!(is_needed), is_needed), "{path}");
    }
    let limit = items(&paths["/runs"]["get"]["parameters"]).iter().find(|parameter| parameter["name"] == "limit");
    daemon.get(&format!("/runs?limit={}", limit.unwrap()["schema"]["maximum"]));
    let refusal = daemon.post("/hooks", json!({})).expect(400);
    for field in items(&body("/hooks")["content"]["application/json"]["schema"]["required"]) {
        assert_has(text(&refusal["detail"]), text(field));
    }
}

#[test]
fn the_counters_that_alerts_watch_start_at_zero() {
    let config = r#"
sources: { github: { type: webhook, verify: github, secret: "${KEY}" } }
workflows: { w: { steps: [{ name: a, type: pass }] } }
"#;
    let site = Site::with_config(config, &Backend::start());
    let shown = metrics(&site.serve());
    assert_has(&shown, "hookwright_runs_total{workflow=\"default/w\",status=\"failed\"} 0\n");
    assert_has(&shown, "hookwright_refused_webhooks_total{source=\"github\"} 0\n");
}
