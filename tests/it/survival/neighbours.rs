//! No run and no sender can take the daemon down, whose memory is capped here.

use super::*;

/// The default limits, in proportion, but small enough for a build without optimisation.
const BODY: usize = MIB / 4;

fn scaled(site: Site) -> Site {
    site.env("HOOKWRIGHT_LIMITS__MAX_BODY_BYTES", BODY)
        .env("HOOKWRIGHT_LIMITS__MAX_PAYLOAD_BYTES", BODY * 32 / 5)
        .env("HOOKWRIGHT_LIMITS__MAX_EXPRESSION_COST", 50_000_000)
}

#[test]
fn work_that_swells_ends_at_a_limit_that_it_names_and_the_rest_completes() {
    let backend = Backend::start();
    let site = scaled(strain::prepare(Site::new(), &backend.url));
    let daemon = serve_after(&site, "ulimit -d 524288");
    for strain in strain::strains(BODY) {
        let id = &strain.send(&daemon)[0];
        let run = daemon.wait_run(id, if strain.outcome == "completed" { "completed" } else { "failed" });
        assert_has(run["error"].as_str().unwrap_or("completed"), strain.outcome);
        assert!(run["error"].is_null() || run["error_type"] == "data", "{}", strain.r#type);
        if strain.r#type == "sensitive" {
            assert_eq!(run["output"], json!(vec!["[REDACTED:sensitive]"; (BODY / 12).div_ceil(2)]));
        }
    }
    assert!(memory(&daemon, "VmHWM") < 200);
}

#[test]
fn an_event_is_stored_once_for_all_its_runs_and_goes_with_the_last() {
    let hook = r#"
hooks: { after: { on: "execution:default:*:completed", workflow: ops/note, principal: bot } }
principals: { bot: { type: service_account, roles: [operator] } }
"#;
    let (site, backend) = set_up(hook);
    let site = strain::prepare(site, &backend.url);
    site.write("config/ops.yaml", "namespace: ops\nworkflows: { note: { steps: [{ name: a, type: pass }] } }");
    let daemon = site.serve();
    let shared = strain::strains(MIB).pop().unwrap();
    let runs = shared.send(&daemon);
    let notes = daemon.wait_runs("ops/note", "completed", 30);
    let mut output = shared.payload.clone();
    (output["answer"], output["echo"]) = (json!(1), json!("[REDACTED]"));
    assert_eq!(daemon.wait_run(&runs[29], "completed")["output"], output);
    assert_eq!(daemon.wait_run(text(&notes[0]["id"]), "completed")["input"]["event"]["value"], output);
    daemon.stop();
    // Itself while its runs were live, and one redacted copy.
    assert!(site.path(STORE).metadata().unwrap().len() < 3 * MIB as u64);

    let site = site.env("HOOKWRIGHT_RETENTION__RETENTION_DAYS", 0);
    let (_daemon, store) = (site.serve(), open_intact(&site, STORE));
    wait_until("retention", || ["runs", "documents", "uses"].map(|table| count(&store, table)) == [0; 3]);
}

#[test]
fn strangers_with_unfinished_bodies_take_little_memory_and_keep_nobody_out() {
    let backend = Backend::start();
    let site = strain::prepare(Site::new(), &backend.url);
    let daemon = serve_after(&site, "ulimit -d 1048576");
    let _waiting = strain::strangers(&daemon, 200);
    for bytes in [100, MIB / 2, 6 * MIB] {
        strain::push(&daemon, bytes).expect(200);
    }
    daemon.wait_runs("default/push", "completed", 3);
    assert!(memory(&daemon, "VmHWM") < 300, "{} MiB", memory(&daemon, "VmHWM"));
}

#[test]
fn many_large_answers_at_once_are_read_in_turn() {
    let (site, backend) = set_up("workflows: { w: { steps: [{ name: a, url: BACKEND/large, result_path: null }] } }");
    let (gate, body) = (Gate::default(), bytes::Bytes::from(string_of(2 * MIB)));
    let held = gate.clone();
    backend.on("/large", move |_| Reply::raw(body.clone()).after(&held));
    let site = site.env("HOOKWRIGHT_LIMITS__MAX_PAYLOAD_BYTES", 3 * MIB);
    let daemon = site.serve();
    (0..128).for_each(|_| drop(daemon.start_run("default/w", json!({}))));
    backend.wait("/large", 128);
    let before = memory(&daemon, "VmHWM");
    gate.open();
    daemon.wait_runs("default/w", "completed", 128);
    assert!(memory(&daemon, "VmHWM") < before + 200, "from {before} to {} MiB", memory(&daemon, "VmHWM"));
}

#[test]
fn a_redacted_copy_is_stored_once_however_often_its_run_records_it() {
    let rounds = (0..10)
        .map(|at| format!("{{ name: wait-{at}, type: wait, seconds: 5ms }}, {{ name: pass-{at}, type: pass }},"));
    let (site, _backend) = set_up(&format!("workflows: {{ w: {{ steps: [{}] }} }}", String::from_iter(rounds)));
    let site = site.env("HOOKWRIGHT_SECRET_KEY", "an-echoed-secret");
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!(["an-echoed-secret", "x".repeat(20_000)]));
    assert_eq!(daemon.wait_run(&id, "completed")["output"][0], "[REDACTED]");
    daemon.stop();
    assert_eq!(count(&open_intact(&site, STORE), "documents"), 1);
}

#[test]
fn small_requests_that_wake_large_runs_take_turns() {
    let (site, _backend) = set_up("workflows: { w: { steps: [{ name: a, type: callback }] } }");
    let daemon = site.serve();
    let tokens = (0..40).map(|_| {
        let id = text(&post_bytes(&daemon, "/workflows/default/w/runs", string_of(4 * MIB)).expect(202)["run_id"])
            .to_owned();
        let store = Connection::open(site.path(STORE)).unwrap();
        wait_until("it to pause", || count(&store, "runs WHERE status <> 'paused'") == 0);
        text(&daemon.get(&format!("/runs/{id}?after={}", u32::MAX))["callback_token"]).to_owned()
    });
    let tokens = Vec::from_iter(tokens);
    let daemon = &daemon.crash_and_restart();
    std::thread::scope(|scope| {
        for token in &tokens {
            scope.spawn(move || daemon.post(&format!("/callback/{token}"), json!({})).expect(200));
        }
    });
    daemon.wait_runs("default/w", "completed", 40);
    assert!(memory(daemon, "VmHWM") < 170, "{} MiB", memory(daemon, "VmHWM"));
}

#[test]
fn each_item_of_a_map_has_a_budget_of_its_own_within_one_for_all() {
    let yaml = r#"workflows: { w: { steps: [
        { name: a, type: map, items_path: $, url: BACKEND/item, input: "{{$$.payload[?@ < 0]}}" }] } }"#;
    let (site, backend) = set_up(yaml);
    let site = site.env("HOOKWRIGHT_LIMITS__MAX_EXPRESSION_COST", 200_000);
    let daemon = site.serve();
    daemon.wait_run(&daemon.start_run("default/w", json!(vec![0; 60])), "completed");
    let run = daemon.wait_run(&daemon.start_run("default/w", json!(vec![0; 500])), "failed");
    assert_has(text(&run["error"]), "limits.max_expression_cost");
    assert_eq!(backend.count("/item"), 60);
}
