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
    let site = scaled(Site::with_config(&strain::config(), &backend));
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
    let (site, _backend) = set_up(&(strain::config() + hook));
    site.write("config/ops.yaml", "namespace: ops\nworkflows: { note: { steps: [{ name: a, type: pass }] } }");
    let daemon = site.serve();
    let shared = strain::strains(MIB).pop().unwrap();
    let runs = shared.send(&daemon);
    let notes = daemon.wait_runs("ops/note", "completed", 30);
    let mut output = shared.payload.clone();
    output["answer"] = json!(1);
    assert_eq!(daemon.wait_run(&runs[29], "completed")["output"], output);
    assert_eq!(daemon.wait_run(text(&notes[0]["id"]), "completed")["input"]["event"]["value"], output);
    daemon.stop();
    assert!(site.path(STORE).metadata().unwrap().len() < 2 * MIB as u64);

    let site = site.env("HOOKWRIGHT_RETENTION__RETENTION_DAYS", 0);
    let (_daemon, store) = (site.serve(), open_intact(&site, STORE));
    wait_until("retention", || ["runs", "documents", "uses"].map(|table| count(&store, table)) == [0; 3]);
}

#[test]
fn strangers_with_unfinished_bodies_take_little_memory_and_keep_nobody_out() {
    let backend = Backend::start();
    let site = Site::with_config(&strain::config(), &backend);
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
