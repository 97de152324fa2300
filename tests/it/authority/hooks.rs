//! The `hook` commands, envelopes, adoption and stops.

use http::Method;

use super::{ALERT, TEAM, apply, deliveries, put, remotely, run_until, wait_delivery, words};
use crate::support::{Backend, Site, assert_has, assert_lacks, items, json, text};

const CREATE: &str = "hook create adhoc --on execution:ops:build:failed --workflow ops/notify --principal bot";

#[test]
fn envelopes_describe_run_task_and_sync_events() {
    let backend = Backend::start();
    let hook = "
hooks:
  all: { on: ['sync:*', 'task:ops:build:*:failed', 'execution:ops:build:failed'], workflow: notify, principal: bot }";
    let team = TEAM.replace("build: {", "build: { title: The nightly build, labels: { team: ops },");
    let site = Site::with_config(&(team + hook), &backend);
    let daemon = site.serve();
    let run = run_until(&daemon, "ops/build", "failed");
    let (id, sent) = (text(&run["id"]), backend.wait("/notify", 3));
    let of = |domain: &str| sent.iter().map(|it| it.json()).find(|it| it["event"]["domain"] == domain).unwrap();

    let (execution, events) = (of("execution"), items(&run["events"]));
    let (delivery, last) = (wait_delivery(&daemon, "all", "delivered"), events.last().unwrap());
    let expected = json!({
        "hook": "all", "selector": "execution:ops:build:failed", "delivery_id": delivery["id"],
        "event_key": format!("{id}:{}", last["id"]), "attempt": 1, "hop": 0,
        "event": {
            "domain": "execution", "type": "failed", "execution_id": id, "workflow_namespace": "ops",
            "workflow_name": "build", "title": "The nightly build", "labels": {"team": "ops"}, "failed_step": "work",
            "task_name": null, "task_call_id": null, "state": "failed", "value": "broken",
            "occurred_at": last["at"],
        },
    });
    assert_eq!(execution, expected);
    assert_eq!((&delivery["event_key"], &delivery["attempts"]), (&expected["event_key"], &json!(1)));
    assert_eq!(daemon.wait_run(text(&delivery["run_id"]), "completed")["principal"], "bot");

    let task = of("task")["event"].clone();
    assert_eq!(json!([task["task_name"], task["state"], task["value"]]), json!(["work", null, "broken"]));
    assert_eq!(json!([task["title"], task["failed_step"]]), json!(["The nightly build", null]));
    assert!(task["task_call_id"].is_string());

    let sync = of("sync");
    assert!(text(&sync["event_key"]).starts_with("sync:"));
    let event = &sync["event"];
    assert_eq!(
        json!([event["type"], event["execution_id"], event["value"]["state"]]),
        json!(["applied", null, "synced"])
    );
    assert_eq!(deliveries(&daemon, "all").len(), 3);
}

#[test]
fn an_unmanaged_hook_is_created_changed_rehearsed_and_deleted() {
    let (backend, site) = (Backend::start(), Site::new());
    apply(&site, &backend, TEAM);
    assert_has(site.fails(3, &words(&format!("{CREATE} --as olga"))), "create hook adhoc: missing principal:bot:imp");
    assert_has(site.fails(1, &words(&CREATE.replace("ops/notify", "ops/none"))), "ops/none does not exist");
    assert_has(site.fails(1, &words(&CREATE.replace(":failed", ":faild"))), "did you mean \"failed\"");
    let created = site.json(&words(&format!("{CREATE} --as dana")));
    let expected = json!({
        "name": "adhoc", "on": ["execution:ops:build:failed"], "workflow": "ops/notify", "principal": "bot",
        "max_attempts": 5, "enabled": true, "managed": false, "stopped": false,
    });
    assert_eq!(created, expected);
    assert_has(site.fails(1, &words(CREATE)), "exists already");

    let daemon = site.serve_with(&[]);
    let revision = &daemon.get("/revisions")[0];
    assert_eq!(json!([revision["source"], revision["actor"]]), json!(["hook create adhoc", "dana (via owner)"]));
    assert_eq!(put(&daemon, "/hooks/adhoc", expected.clone()), expected);
    assert_eq!(&daemon.get("/revisions")[0], revision, "stating it again made a revision");
    for unfit in [json!({"enable": false}), json!({"name": "other"}), json!({"on": []}), json!({"max_attempts": -1})] {
        daemon.call_as(daemon.token(), Method::PUT, "/hooks/adhoc", Some(&unfit)).expect(400);
    }
    assert_has(site.fails(1, &words("hook get adhok")), "did you mean \"adhoc\"");

    let olga = daemon.token_for("olga");
    let as_olga = |line| remotely(&site, &daemon, &olga, line);
    assert_has(as_olga("hook update adhoc --max-attempts 2 --disable").exits(0).stdout, "stopped");
    as_olga("hook update adhoc --enable").exits(3);
    assert_eq!(site.json(&words("hook list --enabled-only")), json!([]));
    assert_has(site.ok(&words("hook list")), "ops/notify");

    let rehearsal = site.json(&words("hook test adhoc"));
    let run = daemon.wait_run(text(&rehearsal["run_id"]), "completed");
    assert_eq!(json!([run["principal"], run["input"]["event"]["workflow_name"]]), json!(["bot", "build"]));
    assert_eq!((backend.count("/notify"), deliveries(&daemon, "adhoc").len()), (1, 0));
    daemon.post("/principals/bot/disable", json!({})).expect(200);
    assert_has(site.fails(1, &words("hook test adhoc")), "bot is disabled");
    daemon.post("/principals/bot/enable", json!({})).expect(200);

    let looping = site.run(&words("hook update adhoc --enable --on execution:*")).exits(0);
    assert_has(looping.stderr, "trigger itself");
    assert_has(as_olga("hook delete adhoc").exits(1).stderr, "--yes");
    assert_has(as_olga("hook delete adhoc --yes").exits(0).stdout, "Deleted");
    daemon.call_as(&olga, Method::GET, "/hooks/adhoc", None).expect(404);
}

#[test]
fn syncing_and_rollback_leave_an_unmanaged_hook_alone_until_the_tree_adopts_it() {
    let (backend, site) = (Backend::start(), Site::new());
    apply(&site, &backend, TEAM);
    site.ok(&words(CREATE));
    site.configure(&TEAM.replace("  notify:", "  renamed:"), &backend);
    assert_has(site.run(&words("apply config --yes")).exits(0).stderr, "its target ops/notify does not exist");
    assert_has(site.run(&words("hook get adhoc")).exits(0).stderr, "ops/notify no longer exists");
    site.fails(3, &words("rollback 1 --yes --as olga"));
    site.ok(&words("rollback 1 --yes"));
    assert_eq!(site.json(&["status"])["unmanaged_hooks"], json!(["adhoc"]));
    assert_has(site.ok(&["export"]), "adhoc:");

    site.configure(&[TEAM, &ALERT.replace("alert", "adhoc")].concat(), &backend);
    let changes = site.json(&words("apply config --yes --as olga"))["changes"].clone();
    assert_eq!(json!([items(&changes).len(), changes[0]["action"], changes[0]["name"]]), json!([1, "update", "adhoc"]));
    assert_eq!(site.json(&words("hook get adhoc"))["managed"], true);
    assert_has(site.fails(1, &words("hook update adhoc --max-attempts 2")), "main.yaml");
}

#[test]
fn a_stop_works_while_the_principal_is_banned_and_the_tree_is_broken_and_outlasts_everything() {
    let (backend, config) = (Backend::start(), [TEAM, ALERT].concat());
    let site = Site::with_config(&config, &backend);
    let daemon = site.serve();
    let olga = daemon.token_for("olga");
    site.configure(&config.replace("roles: [runner]", "roles: [runner], banned: true"), &backend);
    daemon.wait_status("the ban", |status| status["applied"]["revision"] == 2);
    site.write("config/main.yaml", "hooks: [unclosed");
    daemon.wait_status("the broken tree", |status| status["state"] == "invalid");

    assert_has(remotely(&site, &daemon, &olga, "hook update alert --disable").exits(0).stdout, "stopped");
    assert_has(site.fails(1, &words("hook update alert --enable")), "bot is banned");
    let status = daemon.get("/status");
    assert_eq!(json!([status["state"], status["stops"]]), json!(["invalid", [{"kind": "hook", "name": "alert"}]]));

    site.configure(&config.replace("principal: bot", "principal: bot, max_attempts: 2"), &backend);
    daemon.wait_status("the mended tree", |status| status["state"] == "synced");
    assert_has(site.run(&words("plan config")).exits(0).all(), "hookwright hook update alert --enable");
    site.ok(&words("rollback 1 --yes"));
    let daemon = daemon.crash_and_restart();
    run_until(&daemon, "ops/build", "failed");
    assert_eq!((&daemon.get("/hooks/alert")["enabled"], deliveries(&daemon, "alert").len()), (&json!(false), 0));

    remotely(&site, &daemon, &olga, "hook update alert --enable").exits(3);
    assert_lacks(site.ok(&words("hook update alert --enable --as dana")), "stopped");
    run_until(&daemon, "ops/build", "failed");
    wait_delivery(&daemon, "alert", "delivered");
    assert_has(remotely(&site, &daemon, &olga, "hook delete alert --yes").exits(0).stdout, "so it is stopped");
    assert_eq!(daemon.get("/hooks/alert")["stopped"], true);
}

#[test]
fn a_refusal_names_the_actor_the_change_and_the_permission_and_is_recorded() {
    let (backend, site) = (Backend::start(), Site::new());
    let worker = "  wes: { type: user, roles: [worker] }\n  rita: { type: user, roles: [registrar] }";
    let config =
        [TEAM, worker, ALERT].concat().replace("roles:\n", "roles:\n  registrar: { permissions: ['workflow:x:*'] }\n");
    apply(&site, &backend, &config);
    site.configure(&config.replace("/notify", "/elsewhere").replace("error: broken", "error: mended"), &backend);
    let refusal = "olga (via owner) may not update workflow ops/notify: missing principal:bot:impersonate";
    assert_has(site.fails(3, &words("apply config --yes --as olga")), refusal);
    assert_lacks(site.ok(&["export"]), "mended");
    let recorded = site.json(&words("revisions refusals"));
    assert_eq!(
        json!([items(&recorded).len(), recorded[0]["actor"], recorded[0]["action"], recorded[0]["missing"]]),
        json!([1, "olga (via owner)", "update workflow ops/notify", ["principal:bot:impersonate"]])
    );

    // A refusal must not be a way to read the config.
    let daemon = site.serve_with(&[]);
    site.write("empty/main.yaml", "");
    let probe = |subject| remotely(&site, &daemon, &daemon.token_for(subject), "apply empty --yes").exits(3).all();
    assert_lacks(probe("wes"), "notify");
    assert_lacks(probe("rita"), &backend.url);
    assert_has(probe("olga"), &backend.url);
    site.ok(&words("apply config --yes --as dana"));
}

#[test]
fn an_apply_that_changes_nothing_lets_no_reader_rewrite_the_status() {
    let (backend, site) = (Backend::start(), Site::new());
    let config = [TEAM, "  vera: { type: user, roles: [viewer] }"].concat();
    site.configure(&config, &backend);
    site.write("copy/main.yaml", site.read("config/main.yaml"));
    let daemon = site.serve();
    site.write("config/main.yaml", "hooks: [unclosed");
    daemon.wait_status("the broken tree", |status| status["state"] == "invalid");
    let paused = daemon.post("/sync/pause", json!({})).expect(200);
    assert_eq!(items(&paused["problems"]).len(), 1);
    remotely(&site, &daemon, &daemon.token_for("vera"), "apply copy --yes").exits(0);
    assert_eq!(daemon.get("/status"), paused);
}
