//! The outbox: dead letters, retries, backoff, hops, settings and retention.

use http::Method;

use super::{ALERT, TEAM, apply, database, deliveries, put, run_until, wait_delivery, words};
use crate::support::{Backend, Daemon, Reply, Site, Value, assert_has, items, json, text, wait_for, wait_until};

/// Without a daemon a run is only queued and nothing drains, so its first event leaves pending deliveries.
const ON_START: &str = "execution:ops:build:running";

fn hook(name: &str, principal: &str) -> String {
    format!("  {name}: {{ on: '{ON_START}', workflow: notify, principal: {principal} }}\n")
}

fn retry(daemon: &Daemon, hook: &str, delivery: &Value) {
    daemon.post(&format!("/hooks/{hook}/deliveries/{}/retry", text(&delivery["id"])), json!({})).expect(200);
}

#[test]
fn each_finding_makes_its_delivery_dead_and_the_rest_of_the_batch_goes_on() {
    let (backend, site) = (Backend::start(), Site::on_sqlite().env("HOOKWRIGHT_HOOKS__DRAIN_BATCH_SIZE", 2));
    let account = |name: &str, fields: &str| format!("  {name}: {{ type: service_account, {fields} }}\n");
    let accounts = ["off", "out", "idle", "gone"].map(|name| account(name, "roles: [runner]")).concat();
    let lasting = [("fine", "bot"), ("garbled", "bot"), ("off", "off"), ("out", "out"), ("idle", "idle")];
    let lasting = format!("hooks:\n{}", lasting.map(|(name, principal)| hook(name, principal)).concat());
    let doomed = TEAM.replace("workflows:", "workflows:\n  doomed: { steps: [{ name: work, type: pass }] }");
    apply(&site, &backend, &[&*doomed, &accounts, &lasting, &hook("paused", "bot"), &hook("deleted", "bot")].concat());
    for (name, workflow, principal) in [("lost", "doomed", "bot"), ("orphan", "notify", "gone")] {
        site.ok(&words(&format!(
            "hook create {name} --on {ON_START} --workflow ops/{workflow} --principal {principal}"
        )));
    }
    site.ok(&words("runs start ops/build"));
    assert_eq!(site.json(&words("hook deliveries paused"))[0]["status"], "pending");

    site.ok(&words("hook update paused --disable"));
    site.ok(&words("hook update paused --enable"));
    let accounts = [("off", "roles: [runner], enabled: false"), ("out", "roles: [runner], banned: true"), ("idle", "")];
    let accounts = accounts.map(|(name, fields)| account(name, fields)).concat();
    apply(&site, &backend, &[TEAM, &accounts, &lasting, &hook("paused", "bot")].concat());
    database(&site).execute("UPDATE deliveries SET envelope = '{' WHERE hook = 'garbled'", []).unwrap();

    let daemon = site.serve_with(&[]);
    for (hook, reason) in [
        ("paused", "the hook is stopped"),
        ("deleted", "the hook was deleted"),
        ("lost", "the target ops/doomed no longer exists"),
        ("orphan", "gone does not exist"),
        ("off", "off is disabled"),
        ("out", "out is banned"),
        ("idle", "lacks workflow:ops:notify:run"),
        ("garbled", "cannot be read"),
    ] {
        let dead = wait_delivery(&daemon, hook, "dead");
        assert_has(text(&dead["error"]), reason);
        assert!(dead["run_id"].is_null());
    }
    wait_delivery(&daemon, "fine", "delivered");
    assert_eq!(items(&daemon.get("/runs?workflow=ops/notify")).len(), 1);

    let id = text(&deliveries(&daemon, "paused")[0]["id"]).to_owned();
    assert_has(site.ok(&words("hook deliveries paused --status dead")), &id);
    assert_has(site.fails(1, &["hook", "retry", "fine", &id]), "there is no delivery");
    site.ok(&["hook", "retry", "paused", &id[..8]]);
    assert!(wait_delivery(&daemon, "paused", "delivered")["error"].is_null());
    assert_has(site.fails(1, &["hook", "retry", "paused", &id]), "not dead");
    daemon.wait_runs("ops/notify", "completed", 2);
}

#[test]
fn a_hook_that_is_aimed_elsewhere_is_not_handed_what_it_once_matched() {
    let (backend, site) = (Backend::start(), Site::new());
    apply(&site, &backend, TEAM);
    site.ok(&words(&format!("hook create wide --on {ON_START} --workflow ops/notify --principal bot")));
    site.ok(&words("runs start ops/build"));
    site.ok(&words("hook update wide --on execution:mine:*"));
    let daemon = site.serve_with(&[]);
    retry(&daemon, "wide", &wait_delivery(&daemon, "wide", "dead"));
    let dead = wait_delivery(&daemon, "wide", "dead");
    assert_has(text(&dead["error"]), "no longer match");
    put(&daemon, "/hooks/wide", json!({"on": "execution:*:build:running"}));
    retry(&daemon, "wide", &dead);
    wait_delivery(&daemon, "wide", "delivered");
}

#[test]
fn a_passing_fault_is_tried_again_later_until_the_attempts_are_used_up() {
    let (backend, site) = (Backend::start(), Site::on_sqlite());
    let brief = hook("brief", "bot").replace(" }", ", max_attempts: 2 }");
    apply(
        &site,
        &backend,
        &[TEAM, "hooks:\n", &brief, &hook("patient", "bot").replace(" }", ", max_attempts: 99 }")].concat(),
    );
    site.ok(&words("runs start ops/build"));
    let fault = "CREATE TRIGGER fault BEFORE INSERT ON runs WHEN new.workflow = 'ops/notify'
        BEGIN SELECT RAISE(ABORT, 'no room'); END";
    database(&site).execute_batch(fault).unwrap();
    let daemon = site.serve_with(&[]);
    let dead = wait_delivery(&daemon, "brief", "dead");
    assert_eq!(dead["attempts"], 2);
    assert_has(text(&dead["error"]), "no room");
    let waiting = wait_for("a second attempt", || {
        deliveries(&daemon, "patient").pop().filter(|delivery| delivery["attempts"].as_u64() >= Some(2))
    });
    let at = |field: &str| text(&waiting[field]).parse::<jiff::Timestamp>().unwrap().as_millisecond();
    assert!(waiting["status"] == "pending" && at("next_attempt_at") - at("created_at") >= 3000, "{waiting}");

    database(&site).execute_batch("DROP TRIGGER fault").unwrap();
    let delivered = wait_delivery(&daemon, "patient", "delivered");
    assert!(delivered["attempts"].as_u64() >= Some(3));
    assert_eq!(backend.wait("/notify", 1)[0].json()["attempt"], delivered["attempts"]);
    retry(&daemon, "brief", &dead);
    assert_eq!(wait_delivery(&daemon, "brief", "delivered")["attempts"], 1);
}

#[test]
fn the_hop_limit_ends_a_loop_through_children_whatever_the_input_claims() {
    let config = r#"
workflows:
  outer: { steps: [{ name: forge, type: pass, input: { hop: 0 } }, { name: call, type: workflow, workflow: inner }] }
  inner: { steps: [{ name: work, type: pass }] }
hooks:
  again: { on: "execution:default:inner:completed", workflow: outer, principal: bot }
principals:
  bot: { type: service_account, roles: [operator] }
"#;
    for (site, limit) in [(Site::new(), 3), (Site::new().env("HOOKWRIGHT_HOOKS__HOP_LIMIT", 1), 1)] {
        site.write("config/main.yaml", config);
        let daemon = site.serve();
        daemon.start_run("default/inner", json!({"hop": -5}));
        assert_has(text(&wait_delivery(&daemon, "again", "dead")["error"]), &format!("hop limit of {limit}"));
        let hops: Vec<Value> = deliveries(&daemon, "again").iter().rev().map(|it| it["hop"].clone()).collect();
        assert_eq!(hops, (0..=limit).map(Value::from).collect::<Vec<_>>());
        assert_eq!(daemon.wait_runs("default/outer", "completed", limit).len(), limit);
    }
}

#[test]
fn with_hooks_turned_off_nothing_is_matched_and_they_stay_as_they_are() {
    let backend = Backend::start();
    let site = Site::with_config(&[TEAM, ALERT].concat(), &backend);
    site.write("hookwright.toml", "[hooks]\nenabled = false\n");
    let daemon = site.serve();
    run_until(&daemon, "ops/build", "failed");
    assert_eq!((deliveries(&daemon, "alert").len(), &daemon.get("/hooks/alert")["enabled"]), (0, &json!(true)));
}

#[test]
fn deliveries_are_listed_newest_first_and_200_at_most() {
    let (backend, site) = (Backend::start(), Site::new());
    let steps: Vec<Value> = (0..205).map(|number| json!({"name": format!("s{number}"), "type": "pass"})).collect();
    let config = format!(
        "workflows:\n  long: {{ steps: {} }}\n  brief: {{ steps: [{{ name: work, type: pass }}] }}
hooks:\n  each: {{ on: 'task:*:long:*:started', workflow: brief, principal: bot }}
principals:\n  bot: {{ type: service_account, roles: [operator] }}",
        json!(steps)
    );
    site.configure(&config, &backend);
    let daemon = site.serve();
    run_until(&daemon, "default/long", "completed");
    let listed = site.json(&words("hook deliveries each --limit 1000"));
    assert_eq!((items(&listed).len(), deliveries(&daemon, "each").len()), (200, 50));
    assert!(items(&listed).is_sorted_by(|newer, older| text(&newer["id"]) > text(&older["id"])));
    assert_eq!(items(&daemon.get("/hooks/each/deliveries?limit=1000")).len(), 200);
    daemon.call_as(daemon.token(), Method::GET, "/hooks/none/deliveries", None).expect(404);
}

#[test]
fn retention_removes_what_is_finished_and_never_a_live_run_or_a_pending_delivery() {
    let (backend, site) = (Backend::start(), Site::on_sqlite());
    let waits = "workflows:
  waits: { steps: [{ name: gate, type: pass, requires_approval: true }] }
  maps: { steps: [{ name: all, type: map, items_path: $, max_concurrency: 1, url: BACKEND/item, retry: { max: 1 } }] }
  nests:
    steps:
      - { name: a, type: pass, undo: [{ name: undo_a, type: fail }] }
      - { name: all, type: map, items: [1, 2], steps: [{ name: second, type: fail, if: item == 2 }] }";
    // The failed runs keep the result of their first item, and one an unfinished body and a failed undo.
    backend.on("/item", |request| Reply::text(if request.earlier == 0 { 200 } else { 400 }, "{}"));
    let hooks = ["fine", "dead", "later"].map(|name| hook(name, "bot")).concat();
    apply(&site, &backend, &[&TEAM.replace("workflows:", waits), "hooks:\n", &hooks].concat());
    for run in ["waits", "build", "maps [1,2]", "nests"] {
        site.ok(&words(&format!("runs start ops/{run}")));
    }
    site.ok(&words("hook update dead --disable"));
    site.ok(&words("token create olga --expires 1ms"));
    site.fails(3, &words("secret list --as olga"));
    database(&site).execute("UPDATE deliveries SET due = due * 2 WHERE hook = 'later'", []).unwrap();

    let site = site.env("HOOKWRIGHT_RETENTION__RETENTION_DAYS", 0);
    let daemon = site.serve_with(&[]);
    backend.wait("/notify", 1);
    let count = |path: &str| items(&daemon.get(path)).len();
    wait_until("the sweep", || {
        ["/hooks/fine/deliveries", "/hooks/dead/deliveries", "/refusals", "/runs", "/tokens"].map(count)
            == [0, 0, 0, 1, 1]
    });
    assert_eq!(deliveries(&daemon, "later")[0]["status"], "pending");
    daemon.post(&format!("/runs/{}/approve", text(&daemon.get("/runs")[0]["id"])), json!({})).expect(200);
    wait_until("nothing to be left of any run", || {
        let rows = |table| database(&site).query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0));
        ["runs", "history", "frames", "run_data", "results", "calls"].into_iter().all(|table| rows(table) == Ok(0_i64))
    });
}

#[test]
fn a_transient_run_survives_a_crash_fires_hooks_and_is_kept_only_if_it_fails() {
    let backend = Backend::start();
    let brief = "workflows:\n  brief: { durability: transient, steps: [{ name: call, url: 'BACKEND/{{$.path}}' }] }";
    let config = [TEAM.replace("workflows:", brief), ALERT.replace("build:failed", "brief:completed")].concat();
    let (site, gate) = (Site::with_config(&config, &backend), backend.hold("/slow"));
    let daemon = site.serve();
    let (passes, fails) =
        (daemon.start_run("ops/brief", json!({"path": "slow"})), daemon.start_run("ops/brief", json!({})));
    backend.wait("/slow", 1);
    let daemon = daemon.crash_and_restart();
    gate.open();
    assert_eq!(backend.wait("/notify", 1)[0].json()["event"]["value"], json!({"path": "slow"}));
    daemon.call_as(daemon.token(), Method::GET, &format!("/runs/{passes}"), None).expect(404);
    daemon.wait_run(&fails, "failed");
}
