//! What a gate can ask for.

use super::{assert_refused, post_as, run, site};
use crate::support::*;

fn approve(daemon: &Daemon, subject: &str, id: &str, body: Value) -> daemon::Answer {
    post_as(daemon, subject, &format!("/runs/{id}/approve"), body)
}

#[test]
fn a_condition_says_whether_to_ask_and_the_message_reaches_people_and_hooks() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
workflows:
  pay:
    steps:
      - name: send
        approval: { if: input.sum > 100, message: "Pay {{ input.sum }} to {{ input.to }}?" }
        url: BACKEND/send
        input: { asked: "{{ has(approvals.send) }}" }
  tell: { steps: [{ name: post, url: BACKEND/tell }] }
hooks: { ask: { on: "task:default:pay:*:awaiting_approval", workflow: tell, principal: bot } }
principals: { bot: { type: service_account, roles: [runner] } }
"#,
    );
    let site = site(yaml, &backend).env("HOOKWRIGHT_SECRET_KEY", "a-known-secret");
    let daemon = site.serve();
    run(&daemon, "pay", json!({"sum": 5}), "completed");
    let large = run(&daemon, "pay", json!({"sum": 500, "to": "a-known-secret"}), "paused");
    let message = "Pay 500 to [REDACTED]?";
    assert_eq!(backend.wait("/tell", 1)[0].json()["event"]["message"], message);
    assert_has(site.ok(&["runs", "show", &large]), message);
    approve(&daemon, "cy", &large, json!({})).expect(200);
    assert_eq!(Vec::from_iter(backend.wait("/send", 2).iter().map(|it| it.json()["asked"].clone())), [false, true]);

    // What cannot be judged is not let through.
    run(&daemon, "pay", json!({"sum": "many"}), "failed");
    assert_eq!(backend.count("/send"), 2);
}

const TWO: &str = r#"
workflows:
  w:
    steps:
      - name: grant
        approval:
          count: 2
          fields: [{ name: hours, type: integer, min: 1, max: 8 }, { name: level, enum: [read, write], default: read }]
        url: BACKEND/grant
        input: "{{ approvals.grant }}"
"#;

#[test]
fn two_people_approve_across_a_crash_and_the_first_sets_the_fields() {
    let backend = Backend::start();
    let site = site(TWO, &backend);
    let daemon = site.serve();
    let id = run(&daemon, "w", json!({}), "paused");
    let unfit = approve(&daemon, "ada", &id, json!({"fields": {"hours": 9, "level": "root"}}));
    assert_refused(unfit, 400, r#"the field "hours" must be at most 8; the field "level" must be one of"#);
    assert_refused(approve(&daemon, "ada", &id, json!({})), 400, r#"the required field "hours" is missing"#);
    assert_has(site.fails(1, &words(&format!("runs approve {id} --field hour=2"))), "hours");
    assert_has(site.ok(&words(&format!("runs approve {id} --field hours=2 --as ada"))), "needs 1 more approval");

    let daemon = daemon.crash_and_restart();
    let gate = daemon.get(&format!("/runs/{id}"))["approval"].clone();
    assert_eq!([&gate["approved_by"], &gate["values"]], [&json!(["ada"]), &json!({"hours": 2, "level": "read"})]);
    assert_refused(approve(&daemon, "ada", &id, json!({})), 403, "ada has approved already");
    assert_refused(approve(&daemon, "bo", &id, json!({"fields": {"hours": 8}})), 400, "the first approver has set");
    assert_eq!(backend.count("/grant"), 0);
    assert_eq!(approve(&daemon, "bo", &id, json!({"reason": "fine"})).expect(200)["approvals_needed"], 0);
    let expected = json!({"by": ["ada", "bo"], "reason": "fine", "fields": {"hours": 2, "level": "read"}});
    assert_eq!(backend.wait("/grant", 1)[0].json(), expected);
}

#[test]
fn one_rejection_decides_and_a_redrive_counts_from_none() {
    let backend = Backend::start();
    let site = site(TWO, &backend);
    let daemon = site.serve();
    let (id, hours) = (run(&daemon, "w", json!({}), "paused"), json!({"fields": {"hours": 1}}));
    approve(&daemon, "ada", &id, hours.clone()).expect(200);
    post_as(&daemon, "bo", &format!("/runs/{id}/reject"), json!({})).expect(200);
    assert_eq!(daemon.wait_run(&id, "failed")["error"], "rejected by bo");
    site.ok(&["runs", "redrive", &id]);
    daemon.wait_run(&id, "paused");
    assert_eq!(approve(&daemon, "cy", &id, hours).expect(200)["approvals_needed"], 1);
    assert_eq!(backend.count("/grant"), 0);
}

const EXCLUDING: &str = r#"
workflows:
  anyone: { steps: [{ name: go, type: pass, approval: { exclude: ["{{ input.who }}"] } }] }
  author: { steps: [{ name: go, type: pass, approval: { exclude: ["github:{{ input.login }}"] } }] }
"#;

#[test]
fn a_person_is_excluded_by_subject_address_or_account_in_any_case() {
    let backend = Backend::start();
    let site = site(EXCLUDING, &backend);
    let daemon = site.serve();
    for who in [json!("ada"), json!("ADA@example.com"), json!("github:ada-l"), json!(["bo", null, "slack:UADA"])] {
        let id = run(&daemon, "anyone", json!({"who": who}), "paused");
        assert_refused(approve(&daemon, "ada", &id, json!({})), 403, "ada is excluded from this gate");
        assert_has(site.fails(3, &["runs", "approve", &id, "--as", "ada"]), "ada is excluded");
        approve(&daemon, "di", &id, json!({})).expect(200);
        daemon.wait_run(&id, "completed");
    }
    wait_until("the refusals to be on record", || daemon.get("/refusals").to_string().contains("ada is excluded"));
}

#[test]
fn an_exclusion_fails_closed() {
    let backend = Backend::start();
    let site = site(EXCLUDING, &backend);
    let daemon = site.serve();
    let id = run(&daemon, "author", json!({"login": "a-stranger"}), "paused");
    assert_refused(approve(&daemon, "cy", &id, json!({})), 403, "cy has no github account");
    approve(&daemon, "bo", &id, json!({})).expect(200);
    for (workflow, input, why) in [
        ("anyone", json!({"who": "adda"}), "names no principal"),
        ("anyone", json!({"who": "a@example.com"}), "names no principal"),
        ("anyone", json!({"who": ""}), "is empty"),
        ("anyone", json!({"who": {"name": "ada"}}), "is not a name"),
        ("author", json!({"login": ""}), "is empty"),
        ("author", json!({}), "input.login"),
    ] {
        let id = run(&daemon, workflow, input, "failed");
        assert_has(text(&daemon.get(&format!("/runs/{id}"))["error"]), why);
        assert_has(site.fails(1, &["runs", "skip", &id, "--reason", "stuck"]), "has not been passed");
    }
    let id = run(&daemon, "author", json!({"login": null}), "paused");
    approve(&daemon, "cy", &id, json!({})).expect(200);
}

#[test]
fn giving_up_an_account_lifts_no_exclusion() {
    let backend = Backend::start();
    let site = site(EXCLUDING, &backend);
    let daemon = site.serve();
    let id = run(&daemon, "author", json!({"login": "Ada-L"}), "paused");
    site.write("config/people.yaml", super::PEOPLE.replace("Ada-L", "another"));
    crate::git::repository::sync(&daemon);
    assert_refused(approve(&daemon, "ada", &id, json!({})), 403, "ada is excluded");
}

#[test]
fn parameters_are_typed_filled_in_and_checked_all_at_once() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
workflows:
  w:
    params:
      - { name: version, pattern: '[0-9.]+' }
      - { name: replicas, type: integer, min: 1, default: 3 }
      - { name: zones, type: array, max: 2, required: false }
    steps: [{ name: go, url: BACKEND/go }]
"#,
    );
    let site = site(yaml, &backend);
    let daemon = site.serve();
    site.ok(&words(r#"runs start default/w --param version=1.10 --param zones=["a"] --wait"#));
    assert_eq!(backend.requests("/go")[0].json(), json!({"version": "1.10", "zones": ["a"], "replicas": 3}));
    let refusal = site.fails(1, &words("runs start default/w --param version=1;x --param replicas=none"));
    assert_has(&refusal, r#""version" must match [0-9.]+; the parameter "replicas" must be of type integer"#);
    assert_has(site.fails(1, &words("runs start default/w --param versoin=1")), "version");
    assert_eq!(items(&daemon.get("/runs")).len(), 1);

    let id = run(&daemon, "w", json!({"replicas": 0, "zones": [1, 2, 3]}), "failed");
    let error = daemon.get(&format!("/runs/{id}"))["error"].clone();
    ["is missing", "must be at least 1", "must have at most 2 items"]
        .iter()
        .for_each(|it| assert_has(text(&error), it));
}
