//! Gates before steps.

use super::*;

const CONFIG: &str = r#"
workflows:
  release:
    steps:
      - { name: staging, url: BACKEND/staging, requires_approval: true }
      - { name: prod, url: BACKEND/prod, requires_approval: true, retry: { max: 1 } }
  caught:
    steps:
      - { name: a, url: BACKEND/a, requires_approval: true, catch: [{ errors: [rejected], goto: b }], end: true }
      - { name: b, type: pass }
  expiring: { steps: [{ name: a, url: BACKEND/a, requires_approval: true, approval_timeout: 50ms }] }
  any-type:
    steps:
      - { name: choice, type: choice, requires_approval: true, choices: [{ when: $, goto: wait }] }
      - { name: wait, type: wait, requires_approval: true, seconds: 1ms }
      - { name: map, type: map, requires_approval: true, items_path: $, url: BACKEND/echo }
      - { name: fail, type: fail, requires_approval: true }
"#;

#[test]
fn a_step_starts_only_after_a_decision_on_its_own_gate() {
    let (site, backend) = set_up(CONFIG);
    let daemon = site.serve();
    let id = daemon.start_run("default/release", json!({"version": 3}));
    assert_eq!(wait_at(&daemon, &id, "staging")["waiting_for"], "approval");
    steer(&daemon, &id, "steps/prod/approve").expect(409);
    steer(&daemon, &id, "steps/unknown/approve").expect(409);
    assert!(backend.all().is_empty());

    site.ok(&["runs", "approve", &id, "--reason", "tests are green"]);
    wait_at(&daemon, &id, "prod");
    steer(&daemon, &id, "steps/staging/approve").expect(409);
    steer(&daemon, &id, "steps/staging/reject").expect(409);
    assert_eq!(paths(&backend.all()), ["/staging"]);

    steer(&daemon, &id, "steps/prod/approve").expect(200);
    let run = daemon.wait_run(&id, "completed");
    let gate = |it| format!("{it}:awaiting_approval paused {it}:approved running {it}:started {it}:completed");
    assert_eq!(history(&run).join(" "), format!("running {} {} completed", gate("staging"), gate("prod")));
    assert_eq!(event(&run, "staging:awaiting_approval")["value"], json!({"version": 3}));
    assert_eq!(event(&run, "staging:approved")["value"], json!({"by": "owner", "reason": "tests are green"}));
    steer(&daemon, &id, "approve").expect(409);

    let id = daemon.start_run("default/any-type", json!([1]));
    for step in ["choice", "wait", "map", "fail"] {
        wait_at(&daemon, &id, step);
        steer(&daemon, &id, &format!("steps/{step}/approve")).expect(200);
    }
    assert_eq!(daemon.wait_run(&id, "failed")["failed_step"], "fail");
}

#[test]
fn a_rejected_or_expired_step_does_not_run() {
    let (site, backend) = set_up(CONFIG);
    let daemon = site.serve();
    let id = daemon.start_run("default/caught", json!({"n": 1}));
    daemon.post(&format!("/runs/{id}/reject"), json!({"reason": "x".repeat(5000)})).expect(400);
    daemon.post(&format!("/runs/{id}/steps/a/reject"), json!({"reason": "not on a Friday"})).expect(200);
    let run = daemon.wait_run(&id, "completed");
    assert_eq!(run["output"]["error"], "rejected by owner: not on a Friday");
    assert_eq!(run["output"]["error_type"], "rejected");
    assert_has(history(&run).join(" "), "paused a:rejected running a:failed b:started");

    let id = daemon.start_run("default/expiring", json!({}));
    assert_eq!(daemon.wait_run(&id, "failed")["error_type"], "timeout");
    steer(&daemon, &id, "steps/a/approve").expect(409);
    assert!(backend.all().is_empty());
}

#[test]
fn redriving_asks_again_after_a_rejection_and_after_an_approval() {
    let (site, backend) = set_up(CONFIG);
    backend.on("/prod", |call| Reply::text(if call.earlier == 0 { 500 } else { 200 }, ""));
    let daemon = site.serve();
    let id = daemon.start_run("default/release", json!({}));
    steer(&daemon, &id, "approve").expect(200);
    for (decision, error_type) in [("reject", "rejected"), ("approve", "5xx")] {
        wait_at(&daemon, &id, "prod");
        steer(&daemon, &id, &format!("steps/prod/{decision}")).expect(200);
        assert_eq!(daemon.wait_run(&id, "failed")["error_type"], error_type);
        assert_eq!(steer(&daemon, &id, "redrive").expect(200)["status"], "paused");
    }
    steer(&daemon, &id, "steps/prod/approve").expect(200);
    daemon.wait_run(&id, "completed");
    assert_eq!(paths(&backend.all()), ["/staging", "/prod", "/prod"]);
}

#[test]
fn a_decision_that_names_its_round_cannot_pass_a_later_one() {
    let (site, _backend) =
        set_up("workflows: { w: { steps: [{ name: pay, type: pass, requires_approval: true, goto: pay }] } }");
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    let decision = json!({"visit": event(&wait_at(&daemon, &id, "pay"), "pay:awaiting_approval")["visit"]});
    let approve = || daemon.post(&format!("/runs/{id}/steps/pay/approve"), decision.clone());
    assert_eq!(approve().expect(200)["status"], "paused");
    assert_has(approve().expect(409).to_string(), "in that round");
    assert_has(steer(&daemon, &id, "steps/ship/approve").expect(409).to_string(), "but at pay");
}

/// The words of the command that a refusal or a timeline prints.
fn printed_command(said: &str) -> Vec<&str> {
    let (_, command) = said.split_once("hookwright runs").unwrap_or_else(|| panic!("no command in {said}"));
    ["runs"].into_iter().chain(command.split(['`', '\n']).next().unwrap().split_whitespace()).collect()
}

#[test]
fn a_decision_that_is_sent_twice_does_not_reach_the_next_gate() {
    let (site, backend) = set_up(
        "workflows: { w: { steps: [
            { name: staging, url: BACKEND/staging, requires_approval: true, on_failure: continue },
            { name: prod, url: BACKEND/prod, requires_approval: true }] } }",
    );
    let daemon = site.serve();
    for (verb, end) in [("approve", "completed"), ("reject", "failed")] {
        let id = daemon.start_run("default/w", json!({}));
        site.ok(&["runs", verb, &id]);
        wait_at(&daemon, &id, "prod");
        let refusal = site.fails(1, &["runs", verb, &id]);
        assert_eq!(printed_command(&refusal), ["runs", verb, &id, "--step", "prod"]);
        assert_eq!(daemon.wait_run(&id, "paused")["step"], "prod");
        site.ok(&printed_command(&refusal));
        daemon.wait_run(&id, end);
    }
    assert_eq!(paths(&backend.all()), ["/staging", "/prod"]);
}

#[test]
fn in_a_loop_a_decision_that_is_sent_twice_does_not_reach_the_next_round() {
    let (site, backend) =
        set_up("workflows: { w: { steps: [{ name: pay, url: BACKEND/pay, requires_approval: true, goto: pay }] } }");
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    for round in 1..=3 {
        let shown = site.ok(&["runs", "show", &id]);
        site.ok(&printed_command(&shown));
        backend.wait("/pay", round);
        assert_eq!(wait_at(&daemon, &id, "pay")["visit"], round + 1);
        site.fails(1, &printed_command(&shown));
        assert_has(site.fails(1, &["runs", "approve", &id, "--step", "pay"]), &format!("--visit {}", round + 1));
    }
    assert_eq!(backend.count("/pay"), 3);
}
