//! Skipping, going back and repeating, for one run and for many.

use super::{assert_refused, failing, post_as, run, site};
use crate::support::*;

const CONFIG: &str = r#"
workflows:
  line:
    labels: { batch: "{{ input.batch }}" }
    steps:
      - { name: a, url: BACKEND/a, input: { from: a } }
      - { name: b, url: BACKEND/b, retry: { max: 1 }, result_path: $.b }
      - { name: c, url: BACKEND/c }
  gated:
    steps:
      - { name: a, url: BACKEND/a, input: { from: a } }
      - { name: b, url: BACKEND/b, requires_approval: true, input: { from: b, had: "{{ payload }}" } }
      - { name: check, url: BACKEND/check }
      - { name: sick, type: fail, if: "!has(steps.check.had)", error: sick }
      - { name: c, url: BACKEND/c }
  parent: { steps: [{ name: call, type: workflow, workflow: items }, { name: after, url: BACKEND/after }] }
  items:
    steps:
      - { name: each, type: map, items: [x, y], max_concurrency: 1, steps: [{ name: one, url: "BACKEND/{{ item }}", retry: { max: 1 } }] }
  guarded: { steps: [{ name: call, type: workflow, workflow: gated }, { name: after, url: BACKEND/after }] }
"#;

fn keys(backend: &Backend, path: &str) -> Vec<String> {
    backend.requests(path).iter().map(|it| it.header("idempotency-key").into()).collect()
}

#[test]
fn a_skip_goes_on_with_the_given_result_and_is_on_record() {
    let backend = Backend::start();
    failing(&backend, "/b", usize::MAX);
    let site = site(CONFIG, &backend);
    let daemon = site.serve();
    let [plain, given] = [(); 2].map(|()| run(&daemon, "line", json!({}), "failed"));
    let skip = |who, id: &str, body| post_as(&daemon, who, &format!("/runs/{id}/skip"), body);
    assert_refused(skip("olga", &plain, json!({"reason": " "})), 400, "needs a reason");
    skip("olga", &plain, json!({"reason": "done by hand"})).expect(200);
    assert!(history(&daemon.wait_run(&plain, "completed")).contains(&"b:skipped".into()));
    let shown = site.ok(&["runs", "show", &plain]);
    assert!(shown.contains("olga") && shown.contains("done by hand"), "{shown}");
    assert_refused(skip("olga", &plain, json!({"reason": "again"})), 409, "is completed");

    assert_refused(skip("olga", &given, json!({"reason": "r", "result": null})), 403, "workflow:default:line:register");
    site.ok(&words(&format!(r#"runs skip {given} --reason r --result {{"id":7}} --as dev"#)));
    assert_eq!(backend.wait("/c", 2)[1].json(), json!({"from": "a", "b": {"id": 7}}));
    assert_eq!((backend.count("/a"), backend.count("/b")), (2, 2));
}

#[test]
fn a_skip_in_an_item_of_a_child_takes_the_parent_along() {
    let backend = Backend::start();
    failing(&backend, "/x", usize::MAX);
    let site = site(CONFIG, &backend);
    let daemon = site.serve();
    let parent = run(&daemon, "parent", json!({}), "failed");
    let child = daemon.wait_runs("default/items", "failed", 1).remove(0);
    site.ok(&["runs", "skip", text(&child["id"]), "--reason", "gone", "--result", "7"]);
    daemon.wait_run(&parent, "completed");
    assert_eq!((backend.count("/x"), backend.requests("/after")[0].json()), (1, json!([7, "y"])));
}

#[test]
fn no_skip_passes_a_gate() {
    let backend = Backend::start();
    let site = site(CONFIG, &backend);
    let daemon = site.serve();
    let parent = daemon.start_run("default/guarded", json!({}));
    let child = text(&daemon.wait_runs("default/gated", "paused", 1)[0]["id"]).to_owned();
    assert_has(site.fails(1, &["runs", "skip", &child, "--reason", "r"]), "is paused");
    site.ok(&["runs", "reject", &child]);
    daemon.wait_run(&parent, "failed");
    assert_has(site.fails(1, &["runs", "skip", &child, "--reason", "r"]), "the gate of b has not been passed");
    assert_has(site.fails(1, &["runs", "skip", &parent, "--reason", "r"]), "has a gate inside it");
    site.fails(1, &["runs", "redrive", &child, "--from", "check"]);
    assert_eq!(["/b", "/check", "/after"].map(|path| backend.count(path)), [0; 3]);

    let alone = run(&daemon, "gated", json!({}), "paused");
    site.ok(&["runs", "reject", &alone]);
    assert_has(site.fails(1, &["runs", "redrive", &alone, "--from", "check"]), "has not come there");
}

#[test]
fn going_back_has_the_old_payload_new_keys_and_asks_again() {
    let backend = Backend::start();
    backend.on("/check", |it| if it.earlier == 0 { Reply::json(json!({})) } else { Reply::echo(it) });
    let site = site(CONFIG, &backend);
    let daemon = site.serve();
    let id = run(&daemon, "gated", json!({}), "paused");
    site.ok(&["runs", "approve", &id]);
    daemon.wait_run(&id, "failed");
    assert_has(site.ok(&["runs", "show", &id]), "--from");
    assert_has(site.run(&["runs", "redrive", &id]).exits(0).stderr, "--from STEP");
    daemon.wait_run(&id, "failed");
    assert_has(site.fails(1, &["runs", "redrive", &id, "--from", "chek"]), "check");

    let daemon = daemon.crash_and_restart();
    site.ok(&words(&format!("runs redrive {id} --from b --as olga")));
    daemon.wait_run(&id, "paused");
    assert_eq!(backend.count("/b"), 1);
    assert_has(site.fails(1, &["runs", "approve", &id, "--step", "b"]), "--visit 5");
    site.ok(&["runs", "approve", &id, "--step", "b", "--visit", "5"]);
    let events = daemon.wait_run(&id, "completed")["events"].clone();
    let redrive = items(&events).iter().find(|it| it["from"] == "b").unwrap();
    assert_has(text(&redrive["by"]), "olga");
    let (sent, keys) = (backend.requests("/b"), keys(&backend, "/b"));
    assert_eq!((sent[1].json(), backend.count("/a")), (json!({"from": "b", "had": {"from": "a"}}), 1));
    assert_ne!(keys[0], keys[1]);
}

#[test]
fn a_redrive_keeps_its_keys_unless_told_otherwise_and_a_rerun_is_linked() {
    let backend = Backend::start();
    failing(&backend, "/b", 3);
    let site = site(CONFIG, &backend);
    let daemon = site.serve();
    let id = run(&daemon, "line", json!({"batch": 1}), "failed");
    for (flags, status) in [(&[][..], "failed"), (&["--new-keys"], "failed"), (&[], "completed")] {
        site.ok(&[&["runs", "redrive", &id], flags].concat());
        daemon.wait_run(&id, status);
    }
    let keys = keys(&backend, "/b");
    assert!(keys[0] == keys[1] && keys[1] != keys[2] && keys[2] == keys[3], "{keys:?}");
    let rerun = site.json(&words(&format!("runs rerun {id} --as olga")))["run_id"].clone();
    let trigger = daemon.wait_run(text(&rerun), "completed")["trigger"].to_string();
    assert!(trigger.contains(&id) && trigger.contains("olga"), "{trigger}");
    assert_eq!(daemon.get(&format!("/runs/{id}"))["reruns"], json!([rerun]));
}

#[test]
fn filters_take_many_runs_after_asking_and_each_that_fails_is_reported() {
    let backend = Backend::start();
    failing(&backend, "/b", 5);
    let site = site(CONFIG, &backend).env("HOOKWRIGHT_SECRET_KEY", "a-known-secret");
    let daemon = site.serve();
    let ids = [1, 1, 1, 2].map(|batch| run(&daemon, "line", json!({"batch": batch}), "failed"));
    let redacted = run(&daemon, "line", json!({"batch": 2, "key": "a-known-secret"}), "failed");
    site.fails(1, &words("runs redrive --yes"));
    assert_has(site.run(&words("runs redrive --label batch=1")).all(), "--yes");
    assert_has(site.run(&words("runs redrive --label batch=1 --yes --as ada")).exits(3).stdout, "Redrove 0 of 3 runs.");
    assert_eq!(backend.count("/b"), 5);
    let done = site.run(&words("runs redrive --label batch=1 --yes")).exits(0).all();
    assert!(done.contains("3 failed of default/line") && done.contains("Redrove 3 of 3 runs."), "{done}");
    ids[..3].iter().for_each(|id| drop(daemon.wait_run(id, "completed")));

    let rerun = || site.run(&words("runs rerun --label batch=2 --yes --format json")).exits(1).json();
    let outcome = rerun();
    assert_eq!([&outcome["done"], &outcome["failed"][0]["id"]], [&json!([ids[3]]), &json!(redacted)]);
    assert_has(text(&rerun()["failed"][0]["error"]), "it has been rerun");
    daemon.wait_runs("default/line", "completed", 4);

    let waiting = [(); 2].map(|()| run(&daemon, "gated", json!({}), "paused"));
    assert_has(site.ok(&words("runs cancel --needs-approval --yes")), "Cancelled 2 of 2 runs.");
    waiting.iter().for_each(|id| drop(daemon.wait_run(id, "cancelled")));
}

#[test]
fn a_skip_chooses_no_way_that_could_lead_around_a_gate() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
x-pay: &pay { name: pay, url: BACKEND/pay, end: true }
x-small: &small { name: small, if: input.sum < 100, url: BACKEND/small, goto: pay }
workflows:
  review: { steps: [{ name: ask, type: pass, requires_approval: true }] }
  jumps: { steps: [*small, { name: ask, type: pass, requires_approval: true }, *pay] }
  ungated: { steps: [*small, { name: other, type: pass }, *pay] }
  chooses:
    steps:
      - { name: route, type: choice, choices: [{ when: input.sum < 100, goto: pay }], default: ask }
      - *pay
      - { name: ask, type: workflow, workflow: review, goto: pay }
"#,
    );
    let site = site(yaml, &backend);
    let daemon = site.serve();
    let skip = |workflow: &str, who: &str| {
        let id = run(&daemon, workflow, json!({"sum": "5000"}), "failed");
        post_as(&daemon, who, &format!("/runs/{id}/skip"), json!({"reason": "r"}))
    };
    for workflow in ["jumps", "chooses"] {
        assert_refused(skip(workflow, "dev"), 409, "could lead around a gate");
    }
    assert_refused(skip("ungated", "olga"), 403, "register");
    assert_eq!(backend.count("/pay"), 0);
}

#[test]
fn a_skip_of_one_of_many_calls_leaves_the_others_to_be_made() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
workflows:
  each:
    steps:
      - { name: all, type: map, items: [a, bad, c, bad], max_concurrency: 1, url: "BACKEND/{{ item }}", retry: { max: 1 } }
  both:
    steps:
      - name: all
        type: parallel
        retry: { max: 1 }
        branches:
          - { name: list, method: GET, url: BACKEND/bad, pages: {} }
          - { name: gated, steps: [{ name: ask, type: pass, requires_approval: true, input: passed }] }
"#,
    );
    failing(&backend, "/bad", usize::MAX);
    let site = site(yaml, &backend);
    let daemon = site.serve();
    let id = run(&daemon, "each", json!({}), "failed");
    site.ok(&["runs", "skip", &id, "--reason", "r", "--result", "7"]);
    assert_has(text(&daemon.wait_run(&id, "failed")["error"]), "item 3");
    site.ok(&["runs", "skip", &id, "--reason", "r"]);
    assert_eq!(daemon.wait_run(&id, "completed")["output"], json!(["a", 7, "c", null]));
    assert_eq!(["/a", "/bad", "/c"].map(|path| backend.count(path)), [1, 2, 1]);
    assert_has(site.ok(&["runs", "show", &id]), "all[3] skipped");

    let id = run(&daemon, "both", json!({}), "failed");
    site.ok(&["runs", "skip", &id, "--reason", "r"]);
    daemon.wait_run(&id, "paused");
    site.ok(&["runs", "approve", &id, "--step", "ask"]);
    assert_eq!(daemon.wait_run(&id, "completed")["output"], json!({"list": [], "gated": "passed"}));
}

#[test]
fn whoever_is_asked_again_sees_the_skip_that_lies_behind_the_gate() {
    let (backend, yaml) = (
        Backend::start(),
        "workflows: { w: { steps: [{ name: all, type: group, requires_approval: true,
           steps: [{ name: check, url: BACKEND/bad, retry: { max: 1 } }] }] } }",
    );
    failing(&backend, "/bad", usize::MAX);
    let site = site(yaml, &backend);
    let daemon = site.serve();
    let id = run(&daemon, "w", json!({}), "paused");
    site.ok(&["runs", "approve", &id]);
    daemon.wait_run(&id, "failed");
    site.ok(&["runs", "skip", &id, "--reason", "r"]);
    daemon.wait_run(&id, "paused");
    assert_has(site.ok(&["runs", "show", &id]), "by owner, to skip check");
}

#[test]
fn going_back_undoes_no_rejection() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
workflows:
  risky: { steps: [{ name: risk, url: BACKEND/risk }, { name: pay, url: BACKEND/pay, approval: { if: steps.risk > 50 } }] }
  rounds:
    steps:
      - { name: first, url: BACKEND/first }
      - { name: review, type: group, steps: [{ name: ask, type: pass, requires_approval: true }] }
      - { name: pay, url: BACKEND/round, goto: first }
"#,
    );
    backend.on("/risk", |it| Reply::json(json!(if it.earlier == 0 { 90 } else { 10 })));
    let site = site(yaml, &backend);
    let daemon = site.serve();
    let id = run(&daemon, "risky", json!({}), "paused");
    site.ok(&["runs", "reject", &id]);
    site.ok(&["runs", "redrive", &id, "--from", "risk"]);
    daemon.wait_run(&id, "paused");
    assert_eq!(["/risk", "/pay"].map(|path| backend.count(path)), [2, 0]);

    let id = run(&daemon, "rounds", json!({}), "paused");
    site.ok(&["runs", "approve", &id]);
    backend.wait("/first", 2);
    let visit = daemon.wait_run(&id, "paused")["visit"].to_string();
    site.ok(&["runs", "reject", &id, "--step", "ask", "--visit", &visit]);
    daemon.wait_run(&id, "failed");
    assert_has(site.fails(1, &["runs", "redrive", &id, "--from", "pay"]), "has not got past the gate of ask");
    assert_eq!(backend.count("/round"), 1);
}

#[test]
fn a_gate_in_a_childs_finally_keeps_its_step_from_being_skipped() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
workflows:
  parent: { steps: [{ name: call, type: workflow, workflow: child }, { name: after, url: BACKEND/after }] }
  child: { steps: [{ name: work, type: pass }], finally: [{ name: sign_off, type: pass, requires_approval: true }] }
"#,
    );
    let site = site(yaml, &backend);
    let daemon = site.serve();
    let parent = daemon.start_run("default/parent", json!({}));
    site.ok(&["runs", "reject", text(&daemon.wait_runs("default/child", "paused", 1)[0]["id"])]);
    daemon.wait_run(&parent, "failed");
    assert_has(site.fails(1, &["runs", "skip", &parent, "--reason", "r"]), "has a gate inside it");
    assert_eq!(backend.count("/after"), 0);
}
