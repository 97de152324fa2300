//! `events list`, `show`, `refused` and `replay`.

use super::*;
use crate::engine::reconfigure;

const CONFIG: &str = r#"
sources:
  other: { type: event }
  forge: { type: webhook, verify: github, secret: "${KEY}" }
workflows:
  deploy: { source: app, events: push, filter: input.ref == "main" && input.size < 10, steps: [{ name: keep, type: pass }] }
roles:
  reader: { permissions: ["source:app:read"] }
principals:
  reader: { type: user, roles: [reader] }
"#;
const KEY: &str = "shared-with-the-forge";

fn site(backend: &Backend) -> Site {
    site_with(CONFIG, backend).env("HOOKWRIGHT_SECRET_KEY", KEY)
}

#[test]
fn each_reason_says_what_to_do_about_it_by_the_config_of_its_time() {
    let backend = Backend::start();
    let site = site(&backend);
    let daemon = site.serve();
    let events = [
        ("push", json!({"ref": "main", "size": 1}), "started: it started run "),
        ("tag", json!({}), "type: it takes push, and this is tag"),
        (
            "push",
            json!({"ref": "next", "size": 1}),
            r#"filter: `input.ref == "main"` is false, since input.ref is "next""#,
        ),
        ("push", json!({"ref": "main"}), "error: its filter fails"),
    ];
    let events = events.map(|(r#type, payload, why)| (emit(&daemon, r#type, payload), why));
    reconfigure(&site, &daemon, &backend, &CONFIG.replace("events: push", "events: tag"));
    events.iter().for_each(|(accepted, why)| assert_has(reason(&daemon, accepted), why));

    daemon.stop();
    assert_has(site.ok(&["events", "show", text(&events[1].0["event_id"])]), "it takes push");
    assert_has(site.ok(&["events", "list"]), "nothing: filter");
    assert_has(site.fails(1, &["events", "replay", "--source", "ap"]), "did you mean");
    assert_has(site.fails(1, &["events", "replay"]), "filter");
    assert_has(site.ok(&["send", "app", "push"]), "hookwright events show");
    assert_has(site.fails(1, &["send", "forge", "push"]), "it is a webhook source, so post to /webhooks/forge");
    assert_has(site.fails(1, &["events", "show", "ffff"]), "no event");
}

#[test]
fn an_event_that_wakes_nothing_shows_what_listened_to_whoever_may_read_that() {
    let waits = r#"workflows:
  hold:
    cancel_on: [{ source: app, events: withdrawn }]
    steps: [{ name: paid, type: await, source: app, events: paid, match: incoming.id == input.id }]
"#;
    let backend = Backend::start();
    let site = site(&backend);
    site.write("config/waits.yaml", waits);
    let daemon = site.serve();
    let accepted = emit(&daemon, "paid", json!({"id": 7}));
    let id = text(&accepted["event_id"]);
    let shown = site.ok(&["events", "show", id]);
    assert_has(&shown, "default/hold, cancel_on: it takes withdrawn, and this is paid\n");
    assert_has(&shown, "default/hold, await paid: it is for each run in which `incoming.id == input.id`\n");
    assert_lacks(site.ok(&["events", "show", id, "--as", "reader"]), "default/hold");
}

#[test]
fn the_list_is_filtered_paged_and_only_of_what_the_caller_may_read() {
    let site = site(&Backend::start());
    let daemon = site.serve();
    emit(&daemon, "push", json!({"n": 0, "ref": "main", "size": 1}));
    emit(&daemon, "tag.made", json!({"n": 1, "note": "Größe \"50%\" \u{1b}[2J"}));
    let hidden = daemon.post("/events/other/tag.gone", json!({"n": 2})).expect(202);
    let listed = |flags: &[&str]| {
        let events = site.json(&[&["events", "list"], flags].concat());
        Vec::from_iter(items(&events).iter().map(|event| event["payload"]["n"].as_u64().unwrap()))
    };
    assert_eq!(listed(&["--since", "1h"]), [2, 1, 0]);
    assert_eq!(listed(&["--source", "app", "--unmatched"]), [1]);
    assert_eq!(listed(&["--type", "tag.*", "--limit", "1"]), [2]);
    assert_eq!(listed(&["--search", "GRÖßE \"50%"]), [1]);
    assert_eq!(listed(&["--search", ".*"]), [0; 0]);
    assert_has(site.fails(1, &["events", "list", "--source", "ap"]), "did you mean");
    assert_lacks(site.ok(&["events", "show", text(&daemon.get("/events")[1]["id"])]), "\u{1b}");

    let reader = site.token("reader");
    let as_reader = |path: &str| daemon.call_as(&reader, Method::GET, path, None);
    let page = as_reader("/events?limit=1");
    assert_eq!(page.expect(200)[0]["payload"]["n"], 1);
    let next = format!("/events?cursor={}", page.headers["x-next-cursor"].to_str().unwrap());
    assert_eq!(as_reader(&next).expect(200)[0]["payload"]["n"], 0);
    as_reader(&format!("/events/{}", text(&hidden["event_id"]))).expect(404);
}

#[test]
fn refusals_are_kept_without_their_bodies_and_strangers_push_out_only_their_own() {
    let site = site(&Backend::start());
    let daemon = site.serve();
    post(&daemon, "/webhooks/forge", &[("x-hub-signature-256", "sha256=00")], r#"{"private": 1}"#).expect(401);
    post(&daemon, "/events/app/push", &[], r#"{"private": "#).expect(400);
    for number in 0..250 {
        post(&daemon, &format!("/webhooks/{number}%00{}", "x".repeat(2000)), &[], "private").expect(404);
    }
    let refused = daemon.get("/events/refused?limit=1000");
    let [.., body, signature] = items(&refused) else { panic!("{refused}") };
    assert_eq!((items(&refused).len(), &signature["status"], &body["source"]), (102, &json!(401), &json!("app")));
    assert!(text(&refused[0]["source"]).starts_with("249") && refused[0].to_string().len() < 1500, "{}", refused[0]);
    assert_lacks(refused.to_string(), "private");
    assert_has(site.ok(&["events", "refused", "--source", "forge"]), "X-Hub-Signature-256 does not match");
    assert_eq!(daemon.call_as(&site.token("reader"), Method::GET, "/events/refused", None).expect(200), json!([body]));
    assert_eq!(daemon.get("/events"), json!([]));
}

#[test]
fn a_replay_starts_what_an_event_has_not_started_once_and_says_what_it_leaves_out() {
    let backend = Backend::start();
    let once = "  once: { source: app, dedupe: { window: 1h }, steps: [{ name: keep, type: pass }] }\nroles:";
    let before = CONFIG.replace("roles:\n", &format!("{once}\n"));
    let site = site_with(&before, &backend).env("HOOKWRIGHT_SECRET_KEY", KEY);
    let daemon = site.serve();
    let [_, missed, redacted] = [("main", ""), ("next", ""), ("next", KEY)]
        .map(|(name, note)| emit(&daemon, "push", json!({"ref": name, "size": 1, "note": note}))["event_id"].take());
    reconfigure(&site, &daemon, &backend, &before.replace(r#"input.ref == "main" && "#, ""));
    let replay = |flags: &[&str]| {
        let report = site.json(&[&["events", "replay"], flags].concat());
        let line = |it: &Value| {
            format!("{} {}", text(&it["workflow"]), it["message"].as_str().unwrap_or(text(&it["event_id"])))
        };
        ["started", "left_out"].map(|list| Vec::from_iter(items(&report[list]).iter().map(line)).join("\n"))
    };
    let refused = daemon.call_as(&site.token("reader"), Method::POST, "/replays", Some(&json!({"source": "app"})));
    assert_eq!(refused.expect(403)["missing"], json!(["workflow:default:deploy:run"]));
    let foreseen = replay(&["--source", "app", "--dry-run"]);
    assert_eq!(items(&daemon.get("/runs")).len(), 2);
    assert_eq!(replay(&["--source", "app"]), foreseen);
    assert_eq!(foreseen[0], format!("default/deploy {}", text(&missed)));
    assert_has(&foreseen[1], "default/once it was dropped as dedupe; name it by its id");
    assert_has(&foreseen[1], "default/deploy redaction has changed it");
    assert_eq!(replay(&["--since", "1h"]), [String::new(), foreseen[1].clone()]);

    assert_eq!(replay(&[text(&missed), "--workflow", "default/once"])[0], format!("default/once {}", text(&missed)));
    let [started, left_out] = replay(&[text(&missed), text(&redacted)]);
    assert_eq!((&*started, left_out.matches("already").count(), left_out.matches("redaction").count()), ("", 2, 2));
    assert_eq!(daemon.wait_runs("default/deploy", "completed", 2).len(), 2);
    assert_has(daemon.get(&format!("/events/{}", text(&missed))).to_string(), "replayed it");
}

/// A daemon whose workflow has these fields, and that has had events with 0 and then 1. A filter has missed the first.
fn replay_after(fields: &str, check: impl Fn(&Daemon, Value)) {
    let backend = Backend::start();
    let yaml = format!(
        "workflows: {{ w: {{ source: app, filter: input > 0, {fields}, steps: [{{ name: a, type: callback }}] }} }}"
    );
    let site = site_with(&yaml, &backend);
    let daemon = site.serve();
    [0, 1].into_iter().for_each(|payload| drop(emit(&daemon, "push", json!(payload))));
    reconfigure(&site, &daemon, &backend, &yaml.replace("input > 0", "input >= 0"));
    check(&daemon, daemon.post("/replays", json!({"source": "app"})).expect(200));
}

#[test]
fn a_replayed_event_does_not_replace_the_run_of_a_newer_one() {
    for fields in ["concurrency: { when_busy: cancel_running }", "debounce: { period: 1h }"] {
        replay_after(fields, |daemon, report| {
            let runs = daemon.get("/runs");
            let [newer] = items(&runs) else { panic!("{runs:#}") };
            assert!(newer["ended_at"].is_null());
            assert_has(text(&report["left_out"][0]["message"]), &format!("would replace run {}", text(&newer["id"])));
        });
    }
    replay_after("concurrency: { when_busy: replace_queued }", |_, report| assert_eq!(items(&report["runs"]).len(), 1));
}

#[test]
fn a_replay_dedupes_by_when_the_events_came() {
    let backend = Backend::start();
    let site = site_with("workflows: {}", &backend);
    let daemon = site.serve();
    let received = |event: &Value| text(&event["received_at"]).parse::<jiff::Timestamp>().unwrap().as_millisecond();
    let first = received(&logged(&daemon, &emit(&daemon, "old", json!({}))));
    wait_until("several windows to pass", || {
        received(&logged(&daemon, &emit(&daemon, "old", json!({})))) > first + 1200
    });
    let yaml = "workflows: { w: { source: app, dedupe: { window: 300ms }, steps: [{ name: a, type: pass }] } }";
    reconfigure(&site, &daemon, &backend, yaml);
    let live = received(&logged(&daemon, &emit(&daemon, "new", json!({}))));
    let (mut expected, mut end) = (Vec::new(), 0);
    for event in items(&daemon.get("/events?type=old&limit=1000")).iter().rev() {
        if received(event) >= end && received(event) + 300 <= live {
            end = received(event) + 300;
            expected.push(event["id"].clone());
        }
    }
    assert!(expected.len() > 1);
    for dry_run in [true, false] {
        let report = daemon.post("/replays", json!({"type": "old", "dry_run": dry_run})).expect(200);
        assert_eq!(Vec::from_iter(items(&report["started"]).iter().map(|it| it["event_id"].clone())), expected);
    }
}
