//! `plan --replay` plays finished runs on the changed definitions.

use crate::support::site::finish;
use crate::support::*;

const ACCESS: &str = "
roles: { planning: { permissions: ['sync:*:read', 'source:*:read', 'workflow:default:order:read'] } }
principals: { ada: { type: user, roles: [admin] }, bo: { type: user, roles: [admin] }, ci: { type: user, roles: [planning] } }
";

const ORDER: &str = r#"
sources: { app: { type: event } }
connections: { shop: { url: BACKEND, auth: { type: bearer, token: "${KEY}" } } }
workflows:
  order:
    source: app
    events: [placed]
    steps:
      - name: charge
        connection: shop
        url: /charge
        input: { sum: "{{ input.sum }}", run: "{{ run.id }}", at: "{{ string(now) }}" }
        retry: { max: 2, interval: 1ms }
      - { name: list, method: GET, url: BACKEND/list, pages: { items: "{{ response.body.all }}", query: { p: "{{ response.body.next }}" } } }
      - { name: ready, method: GET, url: BACKEND/ready, poll: { until: response.body.done, interval: 1ms } }
      - name: pack
        type: map
        items: "{{ steps.list }}"
        steps: [{ name: box, url: "BACKEND/box/{{ item }}", input: { item: "{{ item }}" } }]
      - name: ship
        approval: { count: 2, fields: [{ name: by_air, type: boolean }] }
        type: workflow
        workflow: ship
        input: { air: "{{ approvals.ship.fields.by_air }}" }
      - { name: signed, type: callback, url: BACKEND/sign, input: null }
      - { name: paid, type: await, source: app, events: [paid], match: incoming.sum == input.sum }
      - { name: thank, url: BACKEND/thank, input: { by: "{{ steps.signed.name }}", receipt: "{{ steps.paid.receipt }}" } }
  ship: { steps: [{ name: book, url: BACKEND/book, input: { air: "{{ input.air }}", run: "{{ run.id }}" } }] }
"#;

struct Shop {
    site: Site,
    backend: Backend,
    config: String,
}

impl Shop {
    fn new(config: &str) -> Self {
        let (backend, config) = (Backend::start(), format!("{ACCESS}{config}"));
        Self {
            site: Site::with_config(&config, &backend).env("HOOKWRIGHT_SECRET_KEY", "a-known-secret"),
            backend,
            config,
        }
    }

    fn edit(&self, old: &str, new: &str) {
        assert_has(&self.config, old);
        self.site.write("next/main.yaml", self.config.replace(old, new).replace("BACKEND", &self.backend.url));
    }

    /// For each workflow, its counts that are not 0 and its examples.
    fn replay(&self, old: &str, new: &str) -> String {
        self.edit(old, new);
        self.describe(&self.site.json(&["plan", "next", "--replay", "1h"]))
    }

    fn describe(&self, plan: &Value) -> String {
        let describe = |runs: &Value| {
            let counts = ["same", "different", "failing", "unknown"].into_iter().filter(|it| runs[it] != 0);
            let counts = Vec::from_iter(counts.map(|it| format!("{} {it}", runs[it]))).join(", ");
            let example = |it: &Value| format!("; {}: {}", it["step"].as_str().unwrap_or("-"), text(&it["difference"]));
            format!(
                "{} {counts}{}",
                text(&runs["workflow"]),
                String::from_iter(items(&runs["examples"]).iter().map(example))
            )
        };
        let all = Vec::from_iter(items(&plan["replayed_runs"]).iter().map(describe)).join("\n");
        all.replace("default/", "").replace(&self.backend.url, "")
    }

    /// Each is an edit, and what its replay begins with.
    #[track_caller]
    fn assert_replays(&self, cases: &[(&str, &str, &str)]) {
        let found = cases.iter().map(|(old, new, expected)| (new, expected, self.replay(old, new)));
        let wrong = Vec::from_iter(found.filter(|(_, expected, found)| !found.starts_with(*expected)));
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}

/// Takes one run of `order` to its end.
fn order(Shop { site, backend, .. }: &Shop, daemon: &Daemon) -> String {
    backend.on("/charge", |it| if it.earlier == 0 { Reply::text(503, "busy") } else { Reply::json(json!({"id": 7})) });
    backend.on("/list", |it| {
        Reply::json([json!({"all": ["a"], "next": 2}), json!({"all": ["b"], "next": null})][it.earlier].clone())
    });
    backend.on("/ready", |it| Reply::json(json!({"done": it.earlier == 2})));
    let id = daemon.send("app", "placed", json!({"sum": 5}));
    daemon.wait_run(&id, "paused");
    for who in ["ada", "bo"] {
        let fields = json!({"fields": {"by_air": true}});
        daemon.call_as(&site.token(who), http::Method::POST, &format!("/runs/{id}/approve"), Some(&fields)).expect(200);
    }
    let token = backend.wait("/sign", 1)[0].json()["callback_token"].clone();
    daemon.wait_run(&id, "paused");
    assert!(daemon.post(&format!("/callback/{}", text(&token)), json!({"name": "Cy"})).status < 300);
    daemon.post("/events/app/paid", json!({"sum": 5, "receipt": 9})).expect(202);
    daemon.wait_run(&id, "completed");
    id
}

#[test]
fn a_run_with_retries_pages_a_poll_items_votes_a_child_a_callback_and_an_event() {
    let shop = Shop::new(ORDER);
    let daemon = shop.site.serve();
    order(&shop, &daemon);
    let thank = "      - { name: thank";
    shop.assert_replays(&[
        ("events: [placed]", "events: [placed, other]", "order 1 same"),
        ("{{ input.sum }}", "{{ input.sum + 0 }}", "order 1 same"),
        ("interval: 1ms } }", "interval: 1ms, max: 9 } }", "order 1 same"),
        ("count: 2", "count: 1", "order 1 same"),
        ("ship: { steps", "ship: { description: Ships., steps", "order 1 same\nship 1 same"),
        (
            "url: /charge",
            "url: /charge\n        succeed_if: response.status == 200 && response.body.id == 7",
            "order 1 same",
        ),
        ("{{ input.sum }}", "{{ input.sum * 2 }}", "order 1 different; charge: its body at $.sum is 10, and was 5"),
        (
            "url: BACKEND, auth",
            "url: BACKEND/v2, auth",
            r#"order 1 different; charge: its request is "POST /v2/charge", and was "POST /charge""#,
        ),
        (
            "${KEY}",
            "${OTHER}",
            r#"order 1 different; charge: its header at $.authorization is "Bearer ${OTHER}", and was "Bearer ${KEY}""#,
        ),
        ("{ item: ", "{ name: ", r#"order 1 different; box/0: its body at $.item is missing, and was "a""#),
        (
            "{{ input.air }}",
            "{{ !input.air }}",
            "order 1 different; ship/book: its body at $.air is false, and was true\nship 1 different; book: ",
        ),
        (
            "{{ steps.signed.name }}",
            "{{ steps.paid.sum }}",
            r#"order 1 different; thank: its body at $.by is 5, and was "Cy""#,
        ),
        ("name: thank,", "name: thank, if: input.sum > 5,", "order 1 different; thank: it no longer comes to thank"),
        ("name: thank,", "name: thank, output: 1,", "order 1 different; -: its output is 1, and was {"),
        (
            "events: [placed]",
            "events: [placed]\n    filter: input.sum > 5",
            "order 1 different; -: its event would not start it: ",
        ),
        ("steps.paid.receipt", "steps.paid.reciept", "order 1 failing; thank: "),
        ("max: 2,", "max: 1,", "order 1 failing; charge: HTTP 503 Service Unavailable: busy"),
        (
            "url: /charge",
            "url: /charge\n        succeed_if: response.status == 200 && response.body.id == 8",
            "order 1 failing; charge: HTTP 200",
        ),
        (
            "count: 2,",
            "count: 2, exclude: [bo],",
            "order 1 unknown; ship: its approval would not count: bo is excluded",
        ),
        ("count: 2", "count: 3", "order 1 unknown; ship: it waits for a decision that is not on record"),
        (
            "type: callback,",
            "type: callback, requires_approval: true,",
            "order 1 unknown; signed: it waits for a decision",
        ),
        ("incoming.sum ==", "incoming.receipt ==", "order 1 unknown; paid: the event that woke it no longer does"),
        (
            "response.body.all",
            "response.body.some",
            "order 1 unknown; list: it now reads more of the response than is on record",
        ),
        (
            thank,
            &format!("      - {{ name: log, url: BACKEND/log }}\n{thank}"),
            "order 1 unknown; log: it makes a call that has no recorded answer",
        ),
    ]);
}

#[test]
fn each_format_shows_it_and_nothing_is_called_or_written() {
    let shop = Shop::new(ORDER);
    let (site, daemon) = (&shop.site, shop.site.serve());
    let id = order(&shop, &daemon);
    let everything =
        || ["/runs", "/events", "/revisions", "/refusals", &format!("/runs/{id}/calls")].map(|it| daemon.get(it));
    let (before, calls) = (everything(), shop.backend.all().len());
    shop.edit("{{ input.sum }}", "```\\e{{ input.sum }}");
    let example = format!(r#"  different  run {id} at charge: its body at $.sum is "```\u001b5", and was 5"#);
    let simple = site.ok(&["plan", "next", "--replay", "1h"]);
    assert_has(
        &simple,
        "RUNS OF        SAME  DIFFERENT  FAILING  UNKNOWN\ndefault/order  0     1          0        0\n",
    );
    assert_has(&simple, &format!("\ndefault/order\n{example}\n\nPlan: "));
    let counts = "default/order: 0 same, 1 different, 0 failing, 0 unknown";
    let markdown = site.ok(&["plan", "next", "--replay", "1h", "--format", "markdown"]);
    assert_has(markdown, &format!("**Replayed runs**\n\n````text\n{counts}\n{example}\n````\n"));
    let plan = site.json(&["plan", "next", "--replay", "1h"]);
    let runs = &plan["replayed_runs"][0];
    assert_eq!((&runs["examples"][0]["run"], &runs["truncated"]), (&json!(id), &json!(false)));
    assert_lacks(plan.to_string(), "a-known-secret");
    assert_eq!((everything(), shop.backend.all().len()), (before, calls));
    assert!(site.json(&["plan", "next"]).get("replayed_runs").is_none());
    assert_eq!(shop.describe(&site.json(&["plan", "next", "--replay", "1ms"])), "order ");
    let report = &daemon.get("/openapi.json")["components"]["schemas"]["Report"]["properties"];
    assert!(report["reach"].is_object() && report["replayed_runs"].is_object(), "{report}");

    let as_ci = || {
        let mut command =
            site.command(&["plan", "next", "--replay", "1h", "--format", "json", "--server-url", &daemon.url]);
        finish(command.env("HOOKWRIGHT_TOKEN", site.token("ci")), b"")
    };
    assert_eq!(shop.describe(&as_ci().exits(0).json()), "order 1 unknown; -: it has a child that you may not read");
    shop.edit("{{ input.air }}", "yes");
    assert_eq!(as_ci().exits(3).json()["missing"], json!(["workflow:default:ship:read"]));
}

#[test]
fn without_a_daemon_the_store_stays_byte_for_byte() {
    let (site, backend) = (Site::on_sqlite(), Backend::start());
    let config = "workflows: { w: { steps: [{ name: s, url: BACKEND/a }] } }";
    site.configure(config, &backend);
    let daemon = site.serve();
    daemon.wait_run(&daemon.start_run("default/w", json!({})), "completed");
    daemon.stop();
    site.configure(&config.replace("/a", "/b"), &backend);
    let files = || {
        let paths = std::fs::read_dir(site.path(".hookwright")).unwrap().map(|entry| entry.unwrap().path());
        let stores = paths.map(|path| std::fs::read(path).unwrap()).filter(|bytes| bytes.starts_with(b"SQLite"));
        Vec::from_iter(stores)
    };
    let before = files();
    assert_eq!(site.json(&["plan", "config", "--replay", "1h"])["replayed_runs"][0]["different"], 1);
    assert!(before.len() == 1 && files() == before);
    assert_eq!(backend.all().len(), 1);
}

#[test]
fn runs_that_were_rejected_expired_or_cancelled() {
    let shop = Shop::new(
        r#"
sources: { app: { type: event } }
workflows:
  deploy:
    cancel_on: [{ source: app, events: [stop], match: incoming.n == input.n }]
    steps:
      - { name: up, url: BACKEND/up, undo: [{ name: down, url: BACKEND/down }] }
      - { name: confirm, type: pass, requires_approval: true }
    finally: [{ name: report, url: BACKEND/report, input: "{{ outcome }}" }]
  hasty: { steps: [{ name: ask, type: pass, requires_approval: true, approval_timeout: 20ms }] }
  stuck: { steps: [{ name: call, url: BACKEND/stuck }] }
"#,
    );
    let (site, daemon) = (&shop.site, shop.site.serve());
    for (verb, status) in [("approve", "completed"), ("reject", "failed"), ("cancel", "cancelled"), ("", "cancelled")] {
        let id = daemon.start_run("default/deploy", json!({"n": 1}));
        daemon.wait_run(&id, "paused");
        match verb {
            "" => drop(daemon.post("/events/app/stop", json!({"n": 1})).expect(202)),
            _ => drop(site.ok(&["runs", verb, &id])),
        }
        daemon.wait_run(&id, status);
    }
    daemon.wait_run(&daemon.start_run("default/hasty", json!({})), "failed");
    let (_held, id) = (shop.backend.hold("/stuck"), daemon.start_run("default/stuck", json!({})));
    shop.backend.wait("/stuck", 1);
    site.ok(&["runs", "cancel", &id]);
    daemon.wait_run(&id, "cancelled");
    shop.assert_replays(&[
        ("  deploy:", "  deploy:\n    description: Deploys.", "deploy 4 same"),
        ("BACKEND/down", "BACKEND/back", "deploy 1 same, 3 different; down: its request is "),
        ("events: [stop]", "events: [halt]", "deploy 3 same, 1 unknown; confirm: it waits for a decision"),
        (
            "true }\n    finally",
            "true, approval_timeout: 1ms }\n    finally",
            "deploy 1 different, 1 failing, 2 unknown; confirm: nobody decided",
        ),
        ("20ms", "10ms", "hasty 1 different; ask: its error is "),
        ("20ms", "1h", "hasty 1 unknown; ask: it waits for a decision"),
        ("stuck: { steps", "stuck: { description: Waits., steps", "stuck 1 same"),
    ]);
}

#[test]
fn the_clock_is_as_it_was_and_what_is_redacted_is_unknown() {
    let shop = Shop::new(
        r#"
workflows:
  timed: { steps: [{ name: check, type: fail, if: "false", error: too late }] }
  whole:
    steps:
      - { name: login, url: BACKEND/login, sensitive: true }
      - { name: use, url: BACKEND/use, input: "{{ steps.login.token }}" }
  part:
    steps:
      - { name: login, url: BACKEND/login, sensitive: [$.token] }
      - { name: use, url: BACKEND/use, input: { user: "{{ steps.login.user }}", token: "{{ steps.login.token }}" } }
"#,
    );
    let daemon = shop.site.serve();
    shop.backend.on("/login", |_| Reply::json(json!({"token": "a-fetched-token", "user": "ann"})));
    let [timed, ..] = ["timed", "whole", "part"]
        .map(|it| daemon.wait_run(&daemon.start_run(&format!("default/{it}"), json!({})), "completed"));
    let [began, ended] = ["created_at", "ended_at"].map(|field| format!("timestamp('{}')", text(&timed[field])));
    shop.assert_replays(&[
        (r#""false""#, &format!(r#""now < {began} || now > {ended}""#), "timed 1 same"),
        (r#""false""#, &format!(r#""now <= {ended}""#), "timed 1 failing; check: too late"),
        ("  whole:", "  whole:\n    description: Logs in.", "whole 1 unknown; use: part of its record is redacted"),
        ("  part:", "  part:\n    description: Logs in.", "part 1 same"),
        (
            "steps.login.user",
            "steps.login.user + '!'",
            r#"part 1 different; use: its body at $.user is "ann!", and was "ann""#,
        ),
        ("steps.login.user", "steps.login.token.size()", "part 1 unknown; use: "),
    ]);
}

#[test]
fn only_the_newest_thousand_are_played_and_each_on_what_it_ran_on() {
    let shop = Shop::new(
        r#"
sources: { app: { type: event, split: "{{ input }}" } }
workflows: { count: { source: app, steps: [{ name: s, type: pass, input: "{{ input.n >= 3 }}" }] } }
"#,
    );
    let daemon = shop.site.serve();
    daemon.post("/events/app/n", Value::from_iter((0..1003).map(|n| json!({"n": n})))).expect(202);
    wait_until("all to end", || items(&daemon.get("/runs?status=running&limit=1")).is_empty());
    daemon.stop();
    shop.edit("input.n >= 3", "true");
    shop.site.ok(&["apply", "next", "--yes"]);
    shop.edit("input.n >= 3", "input.n < 1001");
    let output = shop.site.ok(&["plan", "next", "--replay", "1h", "--format", "markdown"]);
    assert_has(&output, "default/count: 998 same, 2 different, 0 failing, 0 unknown\n");
    assert_has(&output, "its output is false, and was true\n  only the newest 1000 runs were played\n");
}

#[test]
fn the_address_of_a_connection_in_a_hidden_tree_is_not_shown() {
    let (site, backend) = (Site::new(), Backend::start());
    let own = |fields: &str| format!("namespace: north\nworkflows: {{ one: {{ steps: [{{ name: s, {fields} }}] }} }}");
    site.write("config/north.yaml", crate::teams::local("north").replace("'workflow:common:*'", "'connection:*'"));
    site.write("config/root.yaml", "connections: { shared: { url: 'https://hidden-host.example' } }");
    site.write("config/teams/north/a.yaml", own(&format!("url: '{}'", backend.url)));
    site.ok(&["apply", "config", "--yes"]);
    let daemon = site.serve_with(&[]);
    daemon.wait_run(&daemon.start_run("north/one", json!({})), "completed");
    site.write("config/teams/north/a.yaml", own("connection: shared"));
    let [hidden, shown] = ["north-dev", "owner"].map(|subject| {
        let mut command =
            site.command(&words(&format!("plan config --tree north --replay 1h --server-url {}", daemon.url)));
        finish(command.env("HOOKWRIGHT_TOKEN", site.token(subject)), b"").exits(0).stdout
    });
    assert_has(&hidden, "at s: its request differs\n");
    assert_lacks(&hidden, "hidden-host");
    assert_has(shown, r#"at s: its request is "POST https://hidden-host.example/""#);
}
