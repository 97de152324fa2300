//! The trees in `examples/`, as they are but for the values of their variables.

use std::path::Path;

use http::Method;

use super::providers::Delivery;
use super::run_ids;
use crate::support::daemon::Answer;
use crate::support::grpc_server::{Call, GrpcServer};
use crate::support::site::REPOSITORY;
use crate::support::*;

/// Copies an example, and sets its variables. It must then be free of warnings, and name no outside address.
fn example(name: &str, variables: &[(&str, &str)]) -> Site {
    let site = Site::new();
    for file in std::fs::read_dir(Path::new(REPOSITORY).join("examples").join(name)).unwrap().map(Result::unwrap) {
        let mut content = std::fs::read_to_string(file.path()).unwrap();
        for (variable, value) in variables {
            let line = regex::Regex::new(&format!("(?m)^  {variable}: .*$")).unwrap();
            content = line.replace(&content, format!("  {variable}: '{value}'")).into();
        }
        site.write(&format!("config/{}", file.file_name().display()), content);
    }
    assert_eq!(site.json(&["validate", "config"])["warnings"], json!([]));
    assert_lacks(site.ok(&["plan", "config"]), ".example");
    site
}

fn set_secret(site: &Site, name: &str, value: &str) {
    site.run_with_input(&["secret", "set", name], value).exits(0);
}

/// All that the commands and the log tell about every run.
fn everything_shown(site: &Site, daemon: &Daemon) -> String {
    let runs = run_ids(daemon)
        .into_iter()
        .flat_map(|id| [site.ok(&["runs", "show", &id]), daemon.get(&format!("/runs/{id}")).to_string()]);
    runs.chain([site.ok(&["export"]), daemon.log(), daemon.stdout()]).collect()
}

#[test]
fn release_asks_in_chat_and_goes_on_once_someone_approves() {
    const CHAT: &str = "/chat/T0001/hard-to-guess";
    let backend = Backend::start();
    backend.on(CHAT, |request| Reply::text(200, format!("posted to {}", request.path)));
    let site = example("release", &[("DEPLOYER", &backend.url)]);
    set_secret(&site, "CHAT_WEBHOOK", &format!("{}{CHAT}", backend.url));
    let daemon = site.serve();

    let build = json!({"service": "api", "version": "1.4.0"});
    let id = daemon.send("ci", "build.finished", build.clone());
    let request = format!("api 1.4.0 is on staging. To release it: hookwright runs approve {id}");
    assert_eq!(backend.wait(CHAT, 1)[0].json(), json!({"text": request}));
    assert_eq!(daemon.wait_runs("ops/post_to_chat", "completed", 1)[0]["principal"], "chat-bot");
    assert_eq!(daemon.wait_run(&id, "paused")["waiting_for"], "approval");
    site.fails(3, &["runs", "approve", &id, "--as", "chat-bot"]);
    assert_eq!((backend.count("/staging/api"), backend.count("/production/api")), (1, 0));

    let gate = format!("/runs/{id}/steps/promote_prod/approve");
    daemon.call_as(&site.token("release-lead"), Method::POST, &gate, Some(&json!({"reason": "fine"}))).expect(200);
    let run = daemon.wait_run(&id, "completed");
    let decision = items(&run["events"]).iter().find(|event| event["type"] == "approved").unwrap();
    assert_eq!(decision["value"], json!({"by": "release-lead", "reason": "fine"}));
    assert_eq!((backend.requests("/production/api")[0].json(), backend.count(CHAT)), (build, 1));
    assert_lacks(everything_shown(&site, &daemon), "hard-to-guess");
}

#[test]
fn deploy_takes_one_push_at_a_time_for_each_service_and_rolls_back_reports_and_pages_on_failure() {
    let backend = Backend::start();
    backend
        .on("/builds", |request| Reply::json(json!({"image": format!("image:{}", text(&request.json()["commit"]))})));
    backend.on("/services/api/deploy", |request| match text(&request.json()["image"]) {
        "image:broken" => Reply::text(500, "the health check failed"),
        _ => Reply::json(json!({"live": true})),
    });
    backend.on("/services/api/health", |_| Reply::json(json!({"healthy": true})));
    let site = example("deploy", &["PLATFORM", "GITHUB_API", "PAGER"].map(|variable| (variable, &*backend.url)))
        .env("HOOKWRIGHT_SECRET_GITHUB_TOKEN", "for-github")
        .env("HOOKWRIGHT_SECRET_GITHUB_WEBHOOK", "from-github")
        .env("HOOKWRIGHT_SECRET_PAGER_KEY", "for-the-pager");
    let daemon = site.serve();
    let push = |service: &str, branch: &str, commit: &str| {
        let repository = json!({"name": service, "full_name": format!("team/{service}")});
        let payload = json!({"ref": format!("refs/heads/{branch}"), "after": commit, "repository": repository});
        Delivery::new(commit, "push", payload).signed("github", "from-github")
    };
    assert_eq!(push("api", "topic", "draft").send(&daemon, "github").expect(200)["runs"], json!([]));
    let [good, broken, other] = [("api", "good"), ("api", "broken"), ("web", "other")]
        .map(|(service, commit)| push(service, "main", commit).start(&daemon, "github"));
    for (id, status) in [(&good, "paused"), (&other, "paused"), (&broken, "queued")] {
        daemon.wait_run(id, status);
    }
    assert_eq!((backend.count("/builds"), backend.all().len()), (2, 2));

    site.ok(&["runs", "reject", &other]);
    assert!(history(&daemon.wait_run(&other, "completed")).contains(&"declined:completed".into()));
    site.ok(&["runs", "approve", &good]);
    assert_eq!(daemon.wait_run(&good, "completed")["output"], json!({"live": true}));
    daemon.wait_run(&broken, "paused");
    site.ok(&["runs", "approve", &broken]);
    let error = "HTTP 500 Internal Server Error: the health check failed";
    assert_eq!(daemon.wait_run(&broken, "failed")["error"], error);

    let page = &backend.wait("/incidents", 1)[0];
    assert_eq!(page.json(), json!({"summary": error, "run": broken}));
    assert_eq!(page.header("authorization"), "Bearer for-the-pager");
    let paths: Vec<String> = backend.all().into_iter().skip(2).map(|request| request.path).collect();
    let [deploy, health, roll_back] = ["/services/api/deploy", "/services/api/health", "/services/api/rollback"];
    let [passed, failed] = ["/repos/team/api/statuses/good", "/repos/team/api/statuses/broken"];
    assert_eq!(paths, [deploy, health, passed, "/builds", deploy, roll_back, failed, "/incidents"]);
    assert_eq!(backend.requests(roll_back)[0].json(), json!({"from": "image:broken"}));
    for (path, state) in [(passed, "success"), (failed, "failure")] {
        let report = &backend.requests(path)[0];
        assert_eq!(report.json()["state"], state);
        assert_eq!(report.header("authorization"), "Bearer for-github");
    }
}

#[test]
fn provision_polls_until_the_tenant_is_ready_and_its_token_shows_up_nowhere() {
    const TOKEN: &str = "access-3f9a1c77e2";
    let backend = Backend::start();
    backend.on("/oauth/token", |_| Reply::json(json!({"access_token": TOKEN, "token_type": "Bearer"})));
    backend.on("/tenants", |request| match text(&request.json()["customer"]) {
        "cus_1" => Reply::json(json!({"id": "t-1", "state": "new", "by": request.header("authorization")})),
        _ => Reply::text(403, format!("{} may not do that", request.header("authorization"))),
    });
    backend.on("/tenants/t-1", |request| {
        Reply::json(json!({"id": "t-1", "state": if request.earlier < 2 { "building" } else { "ready" }}))
    });
    let site = example("provision", &[("LOGIN", &backend.url), ("CLOUD", &backend.url), ("POLL_EVERY", "10ms")])
        .env("HOOKWRIGHT_SECRET_STRIPE_WEBHOOK", "whsec_stripe")
        .env("HOOKWRIGHT_SECRET_CLIENT_SECRET", "client&secret")
        .env("HOOKWRIGHT_LOG__LEVEL", "trace");
    // Beside it, a hook that hands all that happens to the backend.
    let watcher = r#"
hooks: { watch: { on: ["task:tenants:*", "execution:tenants:*"], workflow: report, principal: watcher } }
workflows: { report: { durability: transient, steps: [{ name: post, url: BACKEND/report }] } }
principals: { watcher: { type: service_account, roles: [operator] } }
"#;
    site.configure(watcher, &backend);
    let daemon = site.serve();
    let subscribe = |customer: &str| {
        let payload = json!({"data": {"object": {"customer": customer}}});
        let event = Delivery::new(customer, "customer.subscription.created", payload);
        event.signed("stripe", "whsec_stripe").start(&daemon, "stripe")
    };

    let run = daemon.wait_run(&subscribe("cus_1"), "completed");
    assert_eq!(run["output"], json!({"id": "t-1", "state": "ready"}));
    let login = &backend.requests("/oauth/token")[0];
    assert_eq!(login.header("content-type"), "application/x-www-form-urlencoded");
    let mut fields: Vec<&str> = login.body.split('&').collect();
    fields.sort_unstable();
    assert_eq!(fields, ["client_id=hookwright", "client_secret=client%26secret", "grant_type=client_credentials"]);
    let calls = [backend.requests("/tenants"), backend.requests("/tenants/t-1")].concat();
    assert_eq!(calls.len(), 4);
    assert!(calls.iter().all(|call| call.header("authorization") == format!("Bearer {TOKEN}")));

    // This one is refused, by an error that quotes the token.
    let refused = daemon.wait_run(&subscribe("cus_2"), "failed");
    assert_has(text(&refused["error"]), "[REDACTED:sensitive] may not do that");
    let events = items(&run["events"]).len() + items(&refused["events"]).len();
    let envelopes: String = backend.wait("/report", events).into_iter().map(|request| request.body).collect();
    wait_until("the hook's runs to end", || run_ids(&daemon).len() == 2);
    let shown = everything_shown(&site, &daemon) + &envelopes;
    assert_has(&envelopes, "may not do that");
    assert_lacks(&shown, TOKEN);
    assert_lacks(&shown, "client&secret");
}

#[test]
fn nightly_charges_each_invoice_and_books_the_receipts_over_grpc() {
    let backend = Backend::start();
    backend.on("/invoices", |request| {
        let due = [("a", 1200), ("b", 50), ("c", 7)].map(|(id, cents)| json!({"id": id, "cents": cents}));
        Reply::json(if request.earlier == 0 { json!(due) } else { json!([]) })
    });
    backend.on("/charges", |request| {
        Reply::json(json!({"invoice": request.json()["id"], "cents": request.json()["cents"], "card": "visa"}))
    });
    let ledger = GrpcServer::start(include_str!("../../../examples/nightly/ledger.proto"), |call: &Call| {
        let cents = items(&call.request["receipts"]).iter().map(|receipt| receipt["cents"].as_i64().unwrap());
        Ok(json!({"total_cents": cents.sum::<i64>()}))
    });
    let site = example("nightly", &[("BILLING", &backend.url), ("LEDGER", &ledger.url), ("SCHEDULE", "* * * * * *")]);
    let daemon = site.serve();

    let mut nights = daemon.wait_runs("billing/collect", "completed", 2);
    let [busy, quiet] = [(); 2].map(|()| daemon.wait_run(text(&nights.pop().unwrap()["id"]), "completed"));
    assert_eq!(busy["output"], json!({"totalCents": 1257}));
    assert!(history(&quiet).contains(&"book:skipped".into()));
    let night = text(&busy["input"]["scheduled_at"]);
    assert_eq!(backend.requests("/invoices")[0].query, format!("due_before={}", night.replace(':', "%3A")));
    let receipts = [("a", 1200), ("b", 50), ("c", 7)].map(|(id, cents)| json!({"invoice": id, "cents": cents}));
    let booked: Vec<Value> = ledger.calls().into_iter().map(|call| call.request).collect();
    assert_eq!((booked, backend.count("/charges")), (vec![json!({"night": night, "receipts": receipts})], 3));
}

#[test]
fn alerts_start_once_however_often_they_are_sent_and_end_when_they_resolve() {
    let backend = Backend::start();
    let site = example("alerts", &["FLEET", "PAGER", "TICKETS"].map(|variable| (variable, &*backend.url)))
        .env("HOOKWRIGHT_SECRET_ALERTMANAGER_TOKEN", "from-alertmanager");
    let daemon = site.serve();
    let send = |status: &str| {
        let alert = |host: &str, severity: &str| {
            let labels = json!({"alertname": "DiskFull", "host": host, "severity": severity});
            json!({"status": status, "labels": labels, "fingerprint": host, "startsAt": "2030-01-01T00:00:00Z"})
        };
        let group = json!({"status": status, "alerts": [alert("db-1", "critical"), alert("web-1", "warning")]});
        let request = daemon.request(Method::POST, "/webhooks/alertmanager").bearer_auth("from-alertmanager");
        Answer::to(request.json(&group)).expect(200)
    };

    assert_eq!([send("firing"), send("firing")].map(|answer| items(&answer["runs"]).len()), [3, 0]);
    send("resolved");
    daemon.wait_runs("alerts/page", "cancelled", 1);
    daemon.wait_runs("alerts/free_disk", "completed", 2);
    let mut paths: Vec<String> = backend.all().into_iter().map(|request| request.path).collect();
    paths.sort_unstable();
    assert_eq!(paths, ["/hosts/db-1/clean", "/hosts/web-1/clean"]);
}
