//! `undo` and `finally` after a cancel, a timeout or a crash, and what people do when they fail.

use super::*;

const CONFIG: &str = r#"
roles: { starter: { permissions: ["workflow:default:w:run"] } }
principals: { sam: { type: user, roles: [starter] } }
workflows:
  w:
    concurrency: { limit: 1 }
    steps:
      - { name: a, url: BACKEND/a, undo: [{ name: undo_a, url: BACKEND/undo_a, retry: { max: 1 } }] }
      - name: b
        url: BACKEND/b
        input: [2]
        retry: { max: 1 }
        undo: [{ name: undo_b, url: BACKEND/undo_b, input: "{{ steps.?b.orValue('none') }}", retry: { max: 1 } }]
      - { name: rest, type: wait, seconds: "{{ input.?rest.orValue(3600) }}" }
    finally: [{ name: report, url: BACKEND/report, input: "{{ outcome }}", retry: { max: 1 } }]
"#;

fn break_path(backend: &Backend, path: &str) {
    backend.on(path, |_| Reply::text(403, "no"));
}

fn redrive_cleanup(daemon: &Daemon, id: &str) -> Answer {
    daemon.post(&format!("/runs/{id}/redrive"), json!({"cleanup": true}))
}

#[test]
fn a_cancel_waits_for_the_call_in_flight_and_holds_the_slot_until_all_is_cleaned_up() {
    let (site, backend) = set_up(CONFIG);
    let (daemon, b, report) = (site.serve(), backend.hold("/b"), backend.hold("/report"));
    let [id, next, never] = [(); 3].map(|()| daemon.start_run("default/w", json!({})));
    backend.wait("/b", 1);
    assert_eq!(steer(&daemon, &never, "cancel").expect(200)["status"], "cancelled");
    assert_has(site.ok(&["runs", "cancel", &id]), "ends once it has cleaned up");
    assert_has(site.fails(1, &["runs", "cancel", &id]), "--force");
    let run = daemon.get(&format!("/runs/{id}"));
    assert_eq!(json!([run["status"], run["outcome"], backend.all().len()]), json!(["running", "cancelled", 2]));
    b.open();
    backend.wait("/report", 1);
    assert_eq!(daemon.get(&format!("/runs/{next}"))["status"], "queued");
    report.open();
    daemon.wait_run(&id, "cancelled");
    daemon.wait_run(&next, "paused");
    let calls = calls_of(&backend, &id);
    assert_eq!(paths(&calls), ["/a", "/b", "/undo_b", "/undo_a", "/report"]);
    assert_eq!([calls[2].json(), calls[4].json()], [json!([2]), json!("cancelled")]);
    assert!(calls_of(&backend, &never).is_empty());
}

#[test]
fn cleaning_up_goes_on_through_crashes_with_the_same_keys() {
    let (site, backend) = set_up(CONFIG);
    let held = ["/b", "/undo_b", "/undo_a", "/report"];
    let (mut daemon, gates) = (site.serve(), held.map(|path| backend.hold(path)));
    let id = daemon.start_run("default/w", json!({}));
    backend.wait("/b", 1);
    steer(&daemon, &id, "cancel").expect(200);
    for (path, gate) in held.iter().zip(gates) {
        backend.wait(path, 1);
        daemon = daemon.crash_and_restart();
        let tries = backend.wait(path, 2);
        assert_eq!(key(&tries[0]), key(&tries[1]));
        gate.open();
    }
    daemon.wait_run(&id, "cancelled");
    assert_eq!(paths(&backend.all()).join(" "), "/a /b /b /undo_b /undo_b /undo_a /undo_a /report /report");
}

#[test]
fn a_call_that_a_crash_has_broken_off_is_undone_whatever_its_repeat_gets() {
    let (site, backend) = set_up(CONFIG);
    let (daemon, _held) = (site.serve(), backend.hold("/b"));
    let id = daemon.start_run("default/w", json!({}));
    backend.wait("/b", 1);
    backend.on("/b", |_| Reply::text(409, "it exists"));
    daemon.crash_and_restart().wait_run(&id, "failed");
    assert_eq!(backend.requests("/undo_b")[0].json(), "none");
}

#[test]
fn the_workflows_timeout_does_not_cut_cleaning_up_short() {
    let slow = "undo: [{ name: linger, type: wait, seconds: 1200ms }, { name: undo_a,";
    let config = CONFIG.replace("concurrency: { limit: 1 }", "timeout: 1s").replace("undo: [{ name: undo_a,", slow);
    let (site, backend) = set_up(&config.replace("name: a, url: BACKEND/a", "name: a, type: pass"));
    let daemon = site.serve();
    let run = daemon.wait_run(&daemon.start_run("default/w", json!({})), "failed");
    assert_eq!(run["error_type"], "timeout");
    let calls = backend.all();
    assert_eq!(paths(&calls)[calls.len() - 2..], ["/undo_a", "/report"]);
    assert_eq!(calls.last().unwrap().json(), "failed");
}

#[test]
fn force_needs_register_and_leaves_out_the_rest() {
    let (site, backend) = set_up(CONFIG);
    let (daemon, _held) = (site.serve(), backend.hold("/undo_b"));
    let id = daemon.start_run("default/w", json!({}));
    daemon.wait_run(&id, "paused");
    site.ok(&["runs", "cancel", &id, "--as", "sam"]);
    backend.wait("/undo_b", 1);
    assert_has(site.fails(3, &["runs", "cancel", &id, "--force", "--as", "sam"]), "workflow:default:w:register");
    assert_eq!(site.json(&["runs", "cancel", &id, "--force"])["status"], "cancelled");
    let run = daemon.get(&format!("/runs/{id}"));
    assert!(history(&run).join(" ").ends_with("undo_b:started undo_b:cancelled cancelled"), "{run:#}");
    assert_has(site.ok(&["runs", "show", &id]), "by owner, with force");
    assert_eq!(paths(&backend.all()), ["/a", "/b", "/undo_b"]);
    redrive_cleanup(&daemon, &id).expect(409);
}

#[test]
fn cleanup_tries_again_only_what_has_failed_also_on_a_cancelled_run() {
    let (site, backend) = set_up(CONFIG);
    ["/undo_b", "/report"].iter().for_each(|path| break_path(&backend, path));
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    daemon.wait_run(&id, "paused");
    assert_has(text(&redrive_cleanup(&daemon, &id).expect(409)["detail"]), "wait for its end");
    steer(&daemon, &id, "cancel").expect(200);
    let failed = |run: Value| {
        Vec::from_iter(items(&run["failed_cleanups"]).iter().map(|it| text(&it["failed_step"]).to_owned()))
    };
    assert_eq!(failed(daemon.wait_run(&id, "cancelled")), ["undo_b", "report"]);
    assert_has(site.fails(1, &["runs", "redrive", &id]), "--cleanup");

    mend(&backend, "/report");
    site.ok(&["runs", "redrive", &id, "--cleanup"]);
    assert_eq!(failed(daemon.wait_run(&id, "cancelled")), ["undo_b"]);
    reconfigure(&site, &daemon, &backend, &CONFIG.replace("name: undo_b", "name: renamed"));
    site.ok(&["runs", "redrive", &id, "--cleanup", "--latest"]);
    assert_has(daemon.wait_run(&id, "cancelled")["failed_cleanups"].to_string(), "has no step undo_b");
    reconfigure(&site, &daemon, &backend, &CONFIG.replace("/undo_b", "/mended"));
    site.ok(&["runs", "redrive", &id, "--cleanup", "--latest"]);
    assert!(failed(daemon.wait_run(&id, "cancelled")).is_empty());

    let calls = backend.all();
    assert_eq!(paths(&calls).join(" "), "/a /b /undo_b /undo_a /report /undo_b /report /mended");
    assert_eq!((key(&calls[2]), calls[7].json()), (key(&calls[5]), json!([2])));
    assert_has(site.fails(1, &["runs", "redrive", &id, "--cleanup"]), "no undo and no finally");
}

#[test]
fn a_redrive_after_an_undo_is_refused_and_a_rerun_starts_anew() {
    let (site, backend) = set_up(CONFIG);
    break_path(&backend, "/b");
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({"rest": 0}));
    daemon.wait_run(&id, "failed");
    assert_has(site.fails(1, &["runs", "redrive", &id]), &format!("`hookwright runs rerun {id}`"));
    mend(&backend, "/b");
    let new = daemon.wait_run(text(&site.json(&["runs", "rerun", &id, "--as", "sam"])["run_id"]), "completed");
    assert_eq!(json!([new["input"], new["trigger"]["manual"]["rerun_of"]]), json!([{"rest": 0}, id]));
    let calls = backend.requests("/a");
    assert_ne!(key(&calls[0]), key(&calls[1]));
}

#[test]
fn finally_runs_again_at_a_new_end_and_alone_if_only_it_has_failed() {
    let (site, backend) = set_up(CONFIG);
    ["/a", "/report"].iter().for_each(|path| break_path(&backend, path));
    site.configure(&CONFIG.replace("url: BACKEND/a,", "url: BACKEND/a, retry: { max: 1 },"), &backend);
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({"rest": 0}));
    assert_eq!(daemon.wait_run(&id, "failed")["failed_step"], "a");
    mend(&backend, "/a");
    steer(&daemon, &id, "redrive").expect(200);
    let run = daemon.wait_run(&id, "failed");
    assert_eq!(json!([run["failed_step"], items(&run["failed_cleanups"]).len()]), json!(["report", 1]));
    mend(&backend, "/report");
    steer(&daemon, &id, "redrive").expect(200);
    let run = daemon.wait_run(&id, "completed");
    assert_eq!(json!([run["output"], run["failed_cleanups"]]), json!([[2], []]));
    assert_eq!(paths(&backend.all()).join(" "), "/a /report /a /b /report /report");
    let reports = backend.requests("/report");
    assert_eq!(Vec::from_iter(reports.iter().map(Request::json)), ["failed", "completed", "completed"]);
    assert!(key(&reports[0]) != key(&reports[1]) && key(&reports[1]) == key(&reports[2]));
}

const FAMILY: &str = r#"
workflows:
  kid:
    steps:
      - { name: make, url: "BACKEND/make/{{ input }}", undo: [{ name: unmake, url: "BACKEND/unmake/{{ input }}", retry: { max: 1 } }] }
      - { name: rest, type: wait, seconds: 1h, if: input == 2 }
      - { name: bad, type: fail, if: input == 3 }
  w:
    steps:
      - { name: one, type: workflow, workflow: kid, input: "{{ 1 }}", undo: [{ name: undo_one, url: BACKEND/undo_one }] }
      - { name: two, type: workflow, workflow: kid, input: "{{ 2 }}", undo: [{ name: undo_two, url: BACKEND/undo_two }] }
  bare: { steps: [{ name: three, type: workflow, workflow: kid, input: "{{ 3 }}" }] }
"#;

#[test]
fn a_child_cleans_up_after_itself_before_its_parent_does() {
    let (site, backend) = set_up(FAMILY);
    let (daemon, unmake) = (site.serve(), backend.hold("/unmake/2"));
    let id = daemon.start_run("default/w", json!({}));
    daemon.wait_runs("default/kid", "paused", 1);
    steer(&daemon, &id, "cancel").expect(200);
    backend.wait("/unmake/2", 1);
    assert_eq!(daemon.get(&format!("/runs/{id}"))["waiting_for"], "child");
    unmake.open();
    daemon.wait_run(&id, "cancelled");
    assert_eq!(paths(&backend.all()), ["/make/1", "/make/2", "/unmake/2", "/undo_one"]);

    let id = daemon.start_run("default/bare", json!({}));
    daemon.wait_run(&id, "failed");
    assert_has(site.fails(1, &["runs", "redrive", &id]), "have since been undone");
}

#[test]
fn a_step_that_is_interrupted_is_undone_for_what_its_body_or_its_child_has_done() {
    let steps = "steps: [{ name: make, url: BACKEND/make }, { name: rest, type: wait, seconds: 1h }]";
    for fields in ["type: group, STEPS", "type: map, items: [1], STEPS", "type: workflow, workflow: kid"] {
        let step = format!("{{ name: it, {fields}, undo: [{{ name: unmake, url: BACKEND/unmake }}] }}");
        let config = format!("workflows: {{ kid: {{ STEPS }}, w: {{ steps: [{step}] }} }}");
        let (site, backend) = set_up(&config.replace("STEPS", steps));
        let (daemon, make) = (site.serve(), backend.hold("/make"));
        let id = daemon.start_run("default/w", json!({}));
        backend.wait("/make", 1);
        steer(&daemon, &id, "cancel").expect(200);
        make.open();
        daemon.wait_run(&id, "cancelled");
        assert_eq!(paths(&backend.all()), ["/make", "/unmake"], "{fields}");
    }
}

#[test]
fn a_childs_failed_undo_shows_on_the_runs_above_it_until_it_is_mended() {
    let (site, backend) =
        set_up(&format!("{FAMILY}  top: {{ steps: [{{ name: all, type: workflow, workflow: bare }}] }}"));
    break_path(&backend, "/unmake/3");
    let daemon = site.serve();
    let id = daemon.start_run("default/top", json!({}));
    let run = daemon.wait_run(&id, "failed");
    let kid = text(&daemon.wait_runs("default/kid", "failed", 1)[0]["id"]).to_owned();
    assert_eq!(run["unclean_children"], json!([kid]));
    let shown = site.ok(&["runs", "show", &id]);
    assert_has(&shown, "FAILED TO CLEAN UP");
    assert_has(&shown, &format!("in a child: hookwright runs show {kid}"));
    assert_has(redrive_cleanup(&daemon, &id).text, &format!("the child run {kid}"));
    mend(&backend, "/unmake/3");
    redrive_cleanup(&daemon, &kid).expect(200);
    daemon.wait_run(&kid, "failed");
    assert_eq!(daemon.get(&format!("/runs/{id}"))["unclean_children"], json!([]));
}

#[test]
fn an_undo_whose_child_has_undone_itself_is_tried_again_with_a_new_child() {
    let (site, backend) = set_up(
        r#"
workflows:
  kid:
    steps:
      - { name: p, url: BACKEND/p, undo: [{ name: undo_p, url: BACKEND/undo_p }] }
      - { name: q, url: BACKEND/q, retry: { max: 1 } }
  w: { steps: [{ name: a, type: pass, undo: [{ name: back, type: workflow, workflow: kid }] }, { name: bad, type: fail }] }
"#,
    );
    break_path(&backend, "/q");
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    daemon.wait_run(&id, "failed");
    mend(&backend, "/q");
    redrive_cleanup(&daemon, &id).expect(200);
    assert_eq!(daemon.wait_run(&id, "failed")["failed_cleanups"], json!([]));
    assert_eq!(paths(&backend.all()), ["/p", "/q", "/undo_p", "/p", "/q"]);
}

#[test]
fn no_item_starts_while_one_that_will_fail_cleans_up_however_far_in() {
    const WORK: &str = "{ name: deploy, url: 'BACKEND/{{ payload }}', result_path: null, undo: [BACK] }, SICK";
    let config = |steps: &str| {
        let yaml = format!(
            "workflows:
              kid: {{ steps: [{WORK}] }}
              w: {{ steps: [{{ name: m, type: map, items: [bad, slow, third], max_concurrency: 2,
                steps: [{steps}, {{ name: done, type: pass }}] }}] }}"
        );
        yaml.replace("WORK", WORK)
            .replace("BACK]", "{ name: back, url: 'BACKEND/back/{{ payload }}' }]")
            .replace("SICK", r#"{ name: sick, type: fail, if: payload == "bad" }"#)
    };
    for (steps, recovers) in [
        ("WORK", false),
        ("{ name: g, type: group, steps: [WORK] }", false),
        ("{ name: p, type: parallel, branches: [{ name: only, steps: [WORK] }] }", false),
        ("{ name: k, type: workflow, workflow: kid }", false),
        (
            "{ name: g, type: group, steps: [{ name: a, url: 'BACKEND/{{ payload }}', result_path: null }, SICK], \
            finally: [BACK] }",
            false,
        ),
        ("{ name: g, type: group, on_failure: continue, steps: [WORK] }", true),
    ] {
        let (site, backend) = set_up(&config(steps));
        let (daemon, slow, back) = (site.serve(), backend.hold("/slow"), backend.hold("/back/bad"));
        let id = daemon.start_run("default/w", json!({}));
        backend.wait("/back/bad", 1);
        slow.open();
        let events = || history(&daemon.get(&format!("/runs/{id}")));
        wait_until("the other's end", || events().contains(&"done:completed".into()));
        back.open();
        daemon.wait_run(&id, if recovers { "completed" } else { "failed" });
        assert_eq!(backend.count("/third"), usize::from(recovers), "{steps}");
    }
}
