//! `dedupe`, `debounce`, `when_busy`, and a hook's `filter`.

use super::*;
use crate::engine::reconfigure;

/// A workflow of `app` with these fields, whose runs wait for an approval.
fn gated(fields: &str, backend: &Backend) -> Site {
    let steps =
        "steps: [{ name: gate, type: pass, requires_approval: true }], finally: [{ name: tidy, url: BACKEND/tidy }]";
    site_with(&format!("workflows: {{ w: {{ source: app, {steps}, {fields} }} }}"), backend)
}

#[track_caller]
fn start(daemon: &Daemon, key: &str) -> String {
    daemon.send("app", "go", json!({"key": key}))
}

/// Events whose key is missing, null or empty. Each must start a run.
#[track_caller]
fn start_keyless(daemon: &Daemon) -> Vec<String> {
    let payloads = [json!({}), json!({"key": null}), json!({"key": ""})];
    payloads.iter().chain(&payloads).map(|payload| daemon.send("app", "go", payload.clone())).collect()
}

fn statuses<'a>(daemon: &Daemon, runs: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(runs.into_iter().map(|run| status_of(daemon, run))).join(" ")
}

#[test]
fn dedupe_drops_a_keys_events_across_a_crash_until_its_run_is_cancelled() {
    let backend = Backend::start();
    let site = gated("dedupe: { key: '{{ input.key }}', window: 1h }", &backend);
    let daemon = site.serve();
    let [a, b] = ["a", "b"].map(|key| start(&daemon, key));
    steer(&daemon, &b, "approve");
    daemon.wait_run(&b, "completed");
    let daemon = daemon.crash_and_restart();
    for (key, run) in [("a", &a), ("b", &b)] {
        let repeat = emit(&daemon, "go", json!({"key": key}));
        assert_has(reason(&daemon, &repeat), &format!("dedupe: run {run} was started for the key \"{key}\""));
    }
    start_keyless(&daemon);
    daemon.start_run("default/w", json!({"key": "b"}));
    steer(&daemon, &a, "cancel");
    daemon.wait_run(&a, "cancelled");
    start(&daemon, "a");
}

#[test]
fn a_dedupe_window_ends_and_without_a_key_it_is_one_for_all() {
    let site = gated("dedupe: { window: 1s }", &Backend::start());
    let daemon = site.serve();
    let received =
        |accepted: &Value| text(&logged(&daemon, accepted)["received_at"]).parse::<jiff::Timestamp>().unwrap();
    let first = emit(&daemon, "go", json!(0));
    let second = wait_for("another run", || Some(emit(&daemon, "go", json!(1))).filter(|it| it["runs"] != json!([])));
    assert!(received(&second).as_millisecond() - received(&first).as_millisecond() >= 999);
}

#[test]
fn debounce_keeps_the_newest_run_of_each_key_queued_across_a_crash() {
    let backend = Backend::start();
    let site = gated("debounce: { key: '{{ input.key }}', period: 1h }", &backend);
    let daemon = site.serve();
    let [first, other] = ["a", "b"].map(|key| start(&daemon, key));
    let daemon = daemon.crash_and_restart();
    let second = start(&daemon, "a");
    assert_eq!(statuses(&daemon, [&first, &other, &second]), "cancelled queued queued");
    assert_has(site.ok(&["runs", "show", &first]), &second);
    assert_has(site.ok(&["runs", "show", &second]), "for its events to be quiet");
    let at_once = [start_keyless(&daemon), vec![daemon.start_run("default/w", json!({"key": "a"}))]].concat();
    assert_eq!(statuses(&daemon, &at_once), ["paused"; 7].join(" "));
    assert_eq!(backend.count("/tidy"), 0);
}

#[test]
fn a_debounced_run_starts_when_its_key_is_quiet_or_at_the_latest_after_max_wait() {
    let quiet = gated("debounce: { period: 50ms }", &Backend::start());
    let daemon = quiet.serve();
    let run = start(&daemon, "a");
    daemon.crash_and_restart().wait_run(&run, "paused");

    let noisy = gated("debounce: { period: 1h, max_wait: 300ms }", &Backend::start());
    let daemon = noisy.serve();
    wait_until("a run to start while events keep coming", || {
        start(&daemon, "a");
        daemon.get("/runs?status=paused") != json!([])
    });
}

#[test]
fn skip_starts_no_run_for_an_event_a_person_a_hook_or_a_parent() {
    let backend = Backend::start();
    let site = gated("concurrency: { when_busy: skip }", &backend);
    let others = r#"
workflows: { parent: { steps: [{ name: call, type: workflow, workflow: w }] } }
hooks: { after: { on: "execution:default:parent:failed", workflow: w, principal: bot } }
principals: { bot: { type: service_account, roles: [operator] } }
"#;
    site.write("config/others.yaml", others);
    let daemon = site.serve();
    let holder = start(&daemon, "a");
    let why = format!("default/w is at its concurrency limit with run {holder}");
    assert_has(reason(&daemon, &emit(&daemon, "go", json!({}))), &format!("busy: {why}"));
    assert_has(text(&daemon.post("/workflows/default/w/runs", json!({})).expect(409)["detail"]), &why);
    let parent = daemon.wait_run(&daemon.start_run("default/parent", json!({})), "failed");
    assert_has(parent["error"].to_string(), &why);
    assert_eq!(parent["error_type"], "data");
    let delivery = daemon.get("/hooks/after/deliveries")[0].take();
    assert_eq!(delivery["status"], "dead");
    assert_has(text(&delivery["error"]), &why);
    assert_eq!(items(&daemon.get("/runs?workflow=default/w")).len(), 1);

    steer(&daemon, &holder, "approve");
    daemon.wait_run(&holder, "completed");
    start(&daemon, "a");
}

#[test]
fn replace_queued_leaves_the_holder_and_the_newest() {
    let backend = Backend::start();
    let site = gated("concurrency: { key: '{{ input.key }}', when_busy: replace_queued }", &backend);
    let daemon = site.serve();
    let runs = ["a", "a", "b", "b", "a"].map(|key| start(&daemon, key));
    assert_eq!(statuses(&daemon, &runs), "paused cancelled paused queued queued");
    assert_has(daemon.get(&format!("/runs/{}", runs[1])).to_string(), &runs[4]);
    steer(&daemon, &runs[0], "approve");
    daemon.wait_run(&runs[4], "paused");
}

#[test]
fn cancel_running_starts_the_new_run_when_the_old_one_has_cleaned_up() {
    let backend = Backend::start();
    let gate = backend.hold("/tidy");
    let site = gated("concurrency: { when_busy: cancel_running }", &backend);
    let daemon = site.serve();
    let [old, passed_over, new] = ["a"; 3].map(|key| start(&daemon, key));
    backend.wait("/tidy", 1);
    let daemon = daemon.crash_and_restart();
    assert_eq!(statuses(&daemon, [&passed_over, &new]), "cancelled queued");
    gate.open();
    daemon.wait_run(&new, "paused");
    assert_eq!(history(&daemon.wait_run(&old, "cancelled")).iter().filter(|it| *it == "tidy:completed").count(), 1);
}

#[test]
fn a_run_that_lacks_its_concurrency_key_is_never_skipped_or_replaced() {
    for when_busy in ["skip", "replace_queued", "cancel_running"] {
        let site =
            gated(&format!("concurrency: {{ key: '{{{{ input.key }}}}', when_busy: {when_busy} }}"), &Backend::start());
        let daemon = site.serve();
        assert_eq!(statuses(&daemon, &start_keyless(&daemon)), "paused queued queued queued queued queued");
    }
}

#[test]
fn an_event_that_does_not_fit_the_params_drops_and_cancels_nothing_and_the_log_says_why() {
    let fields =
        "params: [{ name: key, type: string }], dedupe: { window: 1ms }, concurrency: { when_busy: cancel_running }";
    let site = gated(fields, &Backend::start());
    let daemon = site.serve();
    let good = start(&daemon, "a");
    assert_has(reason(&daemon, &emit(&daemon, "go", json!({"key": 1}))), "when_busy does not apply: ");
    assert_eq!(status_of(&daemon, &good), "paused");

    let site =
        gated("params: [{ name: key }], dedupe: { key: '{{ input.a.lowerAscii() }}', window: 1h }", &Backend::start());
    let daemon = site.serve();
    daemon.send("app", "go", json!({"a": "A"}));
    daemon.send("app", "go", json!({"a": "A", "key": "now it fits"}));
    assert_has(
        reason(&daemon, &emit(&daemon, "go", json!({"a": 1, "key": ""}))),
        "dedupe does not apply: cannot evaluate",
    );
}

#[test]
fn a_debounced_run_starts_when_its_debounce_is_changed_or_removed() {
    let backend = Backend::start();
    let yaml =
        |debounce| format!("workflows: {{ w: {{ source: app, {debounce} steps: [{{ name: a, type: pass }}] }} }}");
    let site = site_with(&yaml("debounce: { period: 1h },"), &backend);
    let daemon = site.serve();
    for next in ["debounce: { period: 2h },", ""] {
        let run = start(&daemon, "a");
        assert_eq!(status_of(&daemon, &run), "queued");
        reconfigure(&site, &daemon, &backend, &yaml(next));
        daemon.wait_run(&run, "completed");
    }
}

#[test]
fn a_hook_delivers_only_what_its_filter_lets_through_and_says_if_that_fails() {
    let yaml = r#"
workflows:
  work: { source: app, steps: [{ name: keep, type: pass }] }
  tell: { steps: [{ name: keep, type: pass }] }
hooks: { after: { on: "execution:default:work:completed", filter: input.event.value.env == "prod", workflow: tell, principal: bot } }
principals: { bot: { type: service_account, roles: [operator] } }
"#;
    let site = site_with(yaml, &Backend::start());
    let daemon = site.serve();
    for payload in [json!({"env": "test"}), json!({"env": "prod"}), json!({})] {
        daemon.wait_run(&daemon.send("app", "go", payload), "completed");
    }
    let deliveries = daemon.get("/hooks/after/deliveries");
    assert_eq!(Vec::from_iter(items(&deliveries).iter().map(|it| text(&it["status"]))), ["dead", "delivered"]);
    assert_has(text(&deliveries[0]["error"]), "the hook's filter fails");
}
