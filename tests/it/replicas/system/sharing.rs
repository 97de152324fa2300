//! Any replica takes any request, and what is done on one holds on all.

use std::collections::HashMap;

use http::Method;

use super::{SHARED, query, replicas, site_on};
use crate::support::daemon::Answer;
use crate::support::{Backend, Gate, Reply, assert_has, items, json, text, wait_until};

#[test]
fn callbacks_approvals_and_cancels_work_through_a_replica_that_does_not_hold_the_run() {
    let backend = Backend::start();
    let _never = backend.hold("/slow");
    let yaml = "workflows: { work: { source: app, steps: [
        { name: hear, type: callback }, { name: gate, type: pass, requires_approval: true }, { name: slow, url: BACKEND/slow }
    ] } }";
    let site = site_on(&SHARED, yaml, &backend);
    let [a, b, c] = replicas(&site);
    let run = a.send("app", "go", json!({}));
    let callback = format!("/callback/{}", text(&c.wait_run(&run, "paused")["callback_token"]));
    b.post(&callback, json!({"heard": true})).expect(200);
    c.post(&callback, json!({})).expect(404);
    c.post(&format!("/runs/{run}/steps/gate/approve"), json!({})).expect(200);
    assert_eq!(backend.wait("/slow", 1)[0].json(), json!({"heard": true}));
    a.post(&format!("/runs/{run}/cancel"), json!({})).expect(200);
    b.wait_run(&run, "cancelled");
}

#[test]
fn a_stop_and_a_revocation_bind_on_every_replica_at_once() {
    let backend = Backend::start();
    let yaml = r#"
workflows:
  work: { source: app, steps: [{ name: one, type: pass }] }
  note: { steps: [{ name: one, type: pass }] }
principals: { notifier: { type: service_account, roles: [operator] } }
hooks: { after: { on: "execution:default:work:completed", workflow: default/note, principal: notifier } }
"#;
    let site = site_on(&SHARED, yaml, &backend).env("HOOKWRIGHT_HOOKS__SNAPSHOT_TTL_SECONDS", 3600);
    let daemons = replicas::<3>(&site);
    let mut expected = 0;
    for round in 0..12 {
        let (here, enabled) = (&daemons[round % 3], round % 2 == 0);
        here.call_as(here.token(), Method::PUT, "/hooks/after", Some(&json!({"enabled": enabled}))).expect(200);
        daemons.iter().for_each(|daemon| drop(daemon.send("app", "go", json!({}))));
        expected += if enabled { 3 } else { 0 };
        assert_eq!(site.count("runs WHERE workflow = 'default/note'"), expected);

        let made = here.post("/tokens", json!({"subject": "notifier"})).expect(201);
        let statuses =
            || daemons.each_ref().map(|it| it.call_as(text(&made["token"]), Method::GET, "/runs", None).status);
        assert_eq!(statuses(), [200; 3]);
        here.call_as(here.token(), Method::DELETE, &format!("/tokens/{}", text(&made["id"])), None).expect(200);
        assert_eq!(statuses(), [401; 3]);
    }
}

#[test]
fn concurrency_keys_and_idempotency_keys_hold_across_replicas() {
    let backend = Backend::start();
    let yaml = r#"workflows: { work: { source: app, concurrency: { key: "{{$.key}}", limit: 1 },
        steps: [{ name: enter, url: BACKEND/enter }, { name: leave, url: BACKEND/leave }] } }"#;
    let site = site_on(&SHARED, yaml, &backend).env("HOOKWRIGHT_REPLICAS__LEASE", "50s");
    let daemons = replicas::<3>(&site);
    std::thread::scope(|scope| {
        for (daemon, lane) in daemons.iter().flat_map(|daemon| [(daemon, 0), (daemon, 1)]) {
            scope.spawn(move || {
                for number in (lane..60).step_by(2) {
                    let request = daemon.request(Method::POST, "/events/app/go").header("idempotency-key", number);
                    Answer::to(request.json(&json!({"key": number % 3}))).expect(202);
                }
            });
        }
    });
    daemons[0].wait_runs("default/work", "completed", 60);
    let mut inside = HashMap::new();
    for request in backend.all() {
        let (key, run) = (request.json()["key"].to_string(), request.header("x-hookwright-run").to_owned());
        match &*request.path {
            "/enter" => assert_eq!(inside.insert(key, run), None),
            _ => assert_eq!(inside.remove(&key), Some(run)),
        }
    }
    assert_eq!((site.count("runs"), backend.count("/leave")), (60, 60));
}

#[test]
fn a_backlog_is_shared_and_a_map_that_spans_replicas_keeps_its_order() {
    let backend = Backend::start();
    let gate = backend.hold("/item");
    let yaml = "workflows: { work: { source: app, steps: [
        { name: each, type: map, items_path: $.items, max_concurrency: 50, url: BACKEND/item }] } }";
    let site = site_on(&SHARED, yaml, &backend).env("HOOKWRIGHT_STEPS__MAX_PER_HOST", 4);
    let site = site.env("HOOKWRIGHT_HOOKS__SNAPSHOT_TTL_SECONDS", 3600);
    let [a, _b, _c] = replicas(&site);
    let items: Vec<u32> = (0..200).collect();
    let run = a.send("app", "go", json!({"items": items}));
    backend.wait("/item", 12);
    assert_eq!(query(&site, "SELECT count(DISTINCT replica) FROM calls"), ["3"]);
    gate.open();
    assert_eq!(a.wait_run(&run, "completed")["output"], json!(items));

    // Only the items under way are stored.
    let _never = backend.hold("/item");
    a.send("app", "go", json!({"items": vec![0; 20_000]}));
    wait_until("the map to begin", || site.count("calls") == 50);
    assert_eq!(site.count("calls WHERE id > (SELECT last_value FROM ids)"), 0);
}

#[test]
fn nul_and_long_numbers_pass_unchanged() {
    let backend = Backend::start();
    backend.on("/fail", |request| Reply::text(if request.earlier == 0 { 500 } else { 200 }, "a\0b\u{1}0"));
    let yaml = "workflows: { work: { source: app, steps: [{ name: echo, url: BACKEND/echo },
        { name: fail, url: BACKEND/fail, retry: { interval: 1ms }, result_path: $.raw }] } }";
    let site = site_on(&SHARED, yaml, &backend);
    let [a, b] = replicas(&site);
    let body = r#"{"text":"a\u0000b","number":1234567890123456789012345}"#;
    let run = b.wait_run(&a.send("app", "go", serde_json::from_str(body).unwrap()), "completed");
    assert_eq!([&backend.requests("/fail")[1].body, &run["input"].to_string()], [body; 2]);
    assert_eq!(run["output"].to_string(), body.replace('}', r#","raw":"a\u0000b\u00010"}"#));
    assert_eq!(b.call_as(b.token(), Method::GET, "/hooks/a%00b/deliveries", None).status, 404);
}

#[test]
fn one_replica_syncs_whoever_is_asked_and_another_takes_over_when_it_leaves() {
    let backend = Backend::start();
    let workflow =
        |name: &str| format!("workflows: {{ {name}: {{ source: app, steps: [{{ name: one, type: pass }}] }} }}");
    let site = site_on(&SHARED, &workflow("first"), &backend).env("HOOKWRIGHT_HOOKS__SNAPSHOT_TTL_SECONDS", 3600);
    site.write("other/main.yaml", format!("{}{}", super::SOURCE, workflow("second")));
    let (leader, follower) = (site.serve(), site.serve_with(&["other"]));
    assert_eq!(follower.post("/sync?wait=true", json!({})).expect(202)["applied"]["revision"], 1);
    assert_eq!(site.json(&["sync", "now"])["daemon"], true);
    assert_has(site.ok(&["send", "app", "go", "--wait"]), "default/first");
    site.write("third/main.yaml", super::SOURCE);
    assert_has(site.fails(1, &["apply", "third", "--yes"]), "pause");

    leader.stop();
    wait_until("the other folder to be applied", || items(&follower.get("/revisions")).len() == 2);
    assert_has(site.ok(&["send", "app", "go", "--wait"]), "default/second");
    follower.stop();
    assert_eq!(site.json(&["status"])["daemon"], false);
}

#[test]
fn another_replica_goes_on_from_the_page_that_a_killed_one_was_at() {
    let (backend, gate) = (Backend::start(), Gate::default());
    let held = gate.clone();
    backend.on("/list", move |call| {
        let page: u32 = call.query.strip_prefix("page=").map_or(1, |page| page.parse().unwrap());
        let reply = Reply::json(json!({"items": [page], "next": (page < 4).then_some(page + 1)}));
        if page == 3 { reply.after(&held) } else { reply }
    });
    let yaml = "workflows: { w: { steps: [{ name: a, url: BACKEND/list,
        pages: { items: response.body.items, query: { page: '{{ response.body.next }}' } } }] } }";
    let site = site_on(&SHARED, yaml, &backend);
    let first = site.serve();
    let run = first.start_run("default/w", json!({}));
    backend.wait("/list", 3);
    let second = site.serve();
    drop(first);
    let calls = backend.wait("/list", 4);
    gate.open();
    assert_eq!(second.wait_run(&run, "completed")["output"], json!([1, 2, 3, 4]));
    assert_eq!((calls[2].header("idempotency-key"), backend.count("/list")), (calls[3].header("idempotency-key"), 5));
}
