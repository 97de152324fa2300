//! `runs redrive`, on the run's own definition and on the latest.

use super::*;

const CONFIG: &str = r#"
workflows:
  w:
    steps:
      - { name: first, url: BACKEND/first, input: { n: 2 } }
      - { name: second, url: BACKEND/500, retry: { max: 2, interval: 1ms } }
  spare: { steps: [{ name: a, type: pass }] }
"#;

#[test]
fn a_redrive_restarts_the_failed_step_with_fresh_attempts_and_the_same_key() {
    let (site, backend) = set_up(CONFIG);
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({"n": 1}));
    daemon.wait_run(&id, "failed");
    reconfigure(&site, &daemon, &backend, &CONFIG.replace("/500", "/new"));
    site.ok(&["runs", "redrive", &id]);
    daemon.wait_run(&id, "failed");
    mend(&backend, "/500");
    site.ok(&["runs", "redrive", &id]);
    let run = daemon.wait_run(&id, "completed");
    assert_eq!(json!([run["output"], run["error"], run["failed_step"]]), json!([{"n": 2}, null, null]));
    assert_has(history(&run).join(" "), "second:failed failed running second:started second:completed completed");

    let tries = backend.requests("/500");
    assert_eq!(tries.iter().map(attempt).collect::<Vec<_>>(), [1, 2, 1, 2, 1]);
    assert!(tries.iter().all(|it| key(it) == key(&tries[0]) && it.body == tries[0].body));
    assert_eq!((backend.count("/first"), backend.count("/new")), (1, 0));
    assert_has(site.fails(1, &["runs", "redrive", &id]), "only a failed run");
}

#[test]
fn latest_moves_to_the_current_definition_if_that_has_the_step() {
    let (site, backend) = set_up(CONFIG);
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    let failed = daemon.wait_run(&id, "failed");
    for (config, refusal) in [("second", "renamed", "has no step second"), ("  w:", "  x:", "no longer exists")]
        .map(|(old, new, refusal)| (CONFIG.replace(old, new), refusal))
    {
        reconfigure(&site, &daemon, &backend, &config);
        assert_has(text(&redrive_latest(&daemon, &id).expect(409)["detail"]), refusal);
        assert_eq!(daemon.get(&format!("/runs/{id}")), failed);
    }
    let moved = CONFIG.replace("- { name: second", "- { name: added, url: BACKEND/added }\n      - { name: second");
    reconfigure(&site, &daemon, &backend, &moved.replace("/500", "/new"));
    site.ok(&["runs", "redrive", &id, "--latest"]);
    assert_eq!(daemon.wait_run(&id, "completed")["revision"], 4);
    let calls = backend.all();
    assert_eq!(paths(&calls), ["/first", "/500", "/500", "/new"]);
    assert_ne!(key(&calls[2]), key(&calls[3]));
}

#[test]
fn finished_items_and_branches_are_not_repeated() {
    let (site, backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - { name: items, type: map, items_path: $, url: "BACKEND/{{$}}", max_concurrency: 1, retry: { max: 1 } }
      - name: branches
        type: parallel
        retry: { max: 1 }
        branches: [{ name: late, url: BACKEND/late }, { name: broken, url: BACKEND/503 }]
"#,
    );
    let late = backend.hold("/late");
    let daemon = site.serve();
    let all = json!(["a", 500, "b", 502, "c"]);
    let id = daemon.start_run("default/w", all.clone());
    for path in ["/500", "/502"] {
        daemon.wait_run(&id, "failed");
        mend(&backend, path);
        steer(&daemon, &id, "redrive").expect(200);
    }
    assert_eq!(daemon.wait_run(&id, "failed")["failed_step"], "branches");
    // A branch that succeeds after the run has failed counts as finished too.
    late.open();
    wait_until("the late answer", || calls_in_flight(&daemon) == 0);
    mend(&backend, "/503");
    steer(&daemon, &id, "redrive").expect(200);
    assert_eq!(daemon.wait_run(&id, "completed")["output"], json!({"late": all, "broken": all}));
    let calls = backend.all();
    assert_eq!(paths(&calls[..7]), ["/a", "/500", "/500", "/b", "/502", "/502", "/c"]);
    assert_eq!(key(&calls[1]), key(&calls[2]));
    assert_eq!((backend.count("/late"), backend.count("/503")), (1, 2));
}

#[test]
fn a_redrive_has_a_fresh_timeout_and_resumes_the_child_that_the_timeout_cancelled() {
    let (site, _backend) = set_up(
        r#"
workflows:
  w: { timeout: 200ms, steps: [{ name: sub, type: workflow, workflow: child }] }
  child: { steps: [{ name: once, type: pass }, { name: stuck, type: callback }] }
"#,
    );
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    let first_end = millis(&daemon.wait_run(&id, "failed")["ended_at"]);
    steer(&daemon, &id, "redrive").expect(200);
    let run = daemon.wait_run(&id, "failed");
    assert!(millis(&run["ended_at"]) - first_end >= 200);
    let child = daemon.wait_run(text(&event(&run, "sub:started")["child"]), "cancelled");
    let round = "stuck:started stuck:paused paused stuck:cancelled cancelled";
    assert_eq!(history(&child).join(" "), format!("running once:started once:completed {round} running {round}"));
}

#[test]
fn a_run_that_fails_again_at_once_on_the_latest_definition_stays_on_that() {
    let config = |first: &str| {
        format!(
            "workflows: {{ w: {{ steps: [{first}
                {{ name: pick, type: choice, choices: [{{ when: $.x == 1, goto: review }}] }},
                {{ name: review, type: pass, requires_approval: true }},
                {{ name: pay, url: BACKEND/pay }}] }} }}"
        )
    };
    let charge = "{ name: charge, url: BACKEND/charge },";
    for (before, after) in [(charge, format!("{charge} {{ name: x, type: pass }},")), (charge, String::new())] {
        let (site, backend) = set_up(&config(before));
        let daemon = site.serve();
        let id = daemon.start_run("default/w", json!({"x": 2}));
        daemon.wait_run(&id, "failed");
        reconfigure(&site, &daemon, &backend, &config(&after));
        assert_eq!(redrive_latest(&daemon, &id).expect(200)["revision"], 2);
        steer(&daemon, &id, "redrive").expect(200);
        let run = daemon.wait_run(&id, "failed");
        assert_eq!((&run["revision"], &run["failed_step"]), (&json!(2), &json!("pick")));
        assert_eq!(paths(&backend.all()), ["/charge"]);
    }
}

#[test]
fn a_move_to_the_latest_definition_that_is_sent_twice_changes_the_key_once() {
    let (site, backend) = set_up(CONFIG);
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    for _ in 0..2 {
        daemon.wait_run(&id, "failed");
        redrive_latest(&daemon, &id).expect(200);
    }
    let calls = backend.wait("/500", 6);
    assert!(key(&calls[0]) != key(&calls[2]) && key(&calls[2]) == key(&calls[4]));
}
