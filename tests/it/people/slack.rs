//! Deciding at a gate with a button.

use http::Method;

use super::{run, site};
use crate::services::providers::{mac, unix_now};
use crate::support::*;

const KEY: &str = "the-signing-secret";
const CONFIG: &str = r#"
sources:
  slack: { type: webhook, verify: slack, secret: "${SIGNING}", vouches_for_users: true }
  plain: { type: webhook, verify: slack, secret: "${PLAIN}" }
workflows:
  w: { steps: [{ name: grant, url: BACKEND/grant, approval: { count: 2, exclude: ["slack:{{ input.user }}"] } }] }
  ask: { steps: [{ name: post, url: BACKEND/ask }] }
  update: { source: slack, events: [approval.*], steps: [{ name: post, url: BACKEND/update, input: ["{{ event.type }}", "{{ input }}"] }] }
hooks: { ask: { on: "task:default:w:*:awaiting_approval", workflow: ask, principal: bot } }
principals: { bot: { type: service_account, roles: [runner] } }
"#;

fn click(daemon: &Daemon, (source, key): (&str, &str), user: &str, verb: &str, value: &Value, at: usize) -> u16 {
    let action = json!({"action_id": format!("hookwright.{verb}"), "value": value, "action_ts": at.to_string()});
    let payload =
        json!({"type": "block_actions", "trigger_id": at.to_string(), "user": {"id": user}, "actions": [action]});
    let body =
        url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", &payload.to_string()).finish();
    let now = unix_now();
    let request = daemon
        .request(Method::POST, &format!("/webhooks/{source}"))
        .header("content-type", "application/x-www-form-urlencoded")
        .header("x-slack-request-timestamp", now)
        .header("x-slack-signature", format!("v0={}", hex::encode(mac(key, &format!("v0:{now}:{body}")))));
    daemon::Answer::to(request.body(body)).status
}

/// The type of the event that a click becomes, and its `reason`.
#[track_caller]
fn outcome(daemon: &Daemon, backend: &Backend, user: &str, verb: &str, value: &Value) -> String {
    let earlier = backend.count("/update");
    assert_eq!(click(daemon, ("slack", KEY), user, verb, value, earlier), 200);
    let told = backend.wait("/update", earlier + 1)[earlier].json();
    assert_eq!(told[1]["user"]["id"], user);
    format!("{} {}", text(&told[0]), told[1]["reason"])
}

fn slack_site(backend: &Backend) -> Site {
    site(CONFIG, backend).env("HOOKWRIGHT_SECRET_SIGNING", KEY).env("HOOKWRIGHT_SECRET_PLAIN", "another-secret")
}

#[test]
fn a_click_is_judged_as_the_principal_with_that_account() {
    let backend = Backend::start();
    let site = slack_site(&backend);
    let daemon = site.serve();
    let id = run(&daemon, "w", json!({"user": "UADA"}), "paused");
    let button = &backend.wait("/ask", 1)[0].json()["event"]["approval"];
    assert_eq!(click(&daemon, ("slack", "a-guess"), "UBO", "approve", button, 100), 401);
    assert_eq!(click(&daemon, ("plain", "another-secret"), "UBO", "reject", button, 101), 200);
    for (user, value, why) in [
        ("UADA", button, "ada is excluded"),
        ("UOLGA", button, "workflow:default:w:task:grant:approve"),
        ("UNOBODY", button, "no principal has the Slack account"),
        ("UBO", &json!("junk"), "is not the approval of an envelope"),
        ("UBO", &json!(format!("{id}.1")), "there is no approval"),
    ] {
        let told = outcome(&daemon, &backend, user, "approve", value);
        assert!(told.starts_with("approval.refused") && told.contains(why), "{told}");
    }
    assert_eq!(outcome(&daemon, &backend, "UBO", "approve", button), "approval.decided null");
    assert_has(outcome(&daemon, &backend, "UBO", "approve", button), "bo has approved already");
    assert_eq!(backend.count("/grant"), 0);
    assert_eq!(outcome(&daemon, &backend, "UDI", "approve", button), "approval.decided null");
    daemon.wait_run(&id, "completed");
    assert_has(outcome(&daemon, &backend, "UDI", "reject", button), "approval.refused");
}

#[test]
fn a_button_is_for_one_asking() {
    let backend = Backend::start();
    let site = slack_site(&backend);
    let daemon = site.serve();
    let id = run(&daemon, "w", json!({"user": null}), "paused");
    let button = |number: usize| backend.wait("/ask", number)[number - 1].json()["event"]["approval"].clone();
    outcome(&daemon, &backend, "UBO", "reject", &button(1));
    assert_eq!(daemon.wait_run(&id, "failed")["error"], "rejected by bo");
    site.ok(&["runs", "redrive", &id]);
    let fresh = button(2);
    assert_has(outcome(&daemon, &backend, "UBO", "approve", &button(1)), "approval.refused");
    assert_has(outcome(&daemon, &backend, "UBO", "approve", &fresh), "approval.decided");
}

#[test]
fn only_whoever_holds_everything_may_touch_what_could_forge_a_click() {
    let backend = Backend::start();
    let site = site(CONFIG, &backend);
    let all_but =
        r#"["workflow:*", "source:*", "secret:*", "sync:*", "connection:*", "hook:*", "principal:*", "role:*"]"#;
    site.write(
        "config/eve.yaml",
        format!("{{roles: {{most: {{permissions: {all_but}}}}}, principals: {{eve: {{type: user, roles: [most]}}}}}}"),
    );
    site.ok(&words("apply config --yes"));
    site.run_with_input(&words("secret set PLAIN --as eve"), "a-value-of-hers").exits(0);
    site.run_with_input(&words("secret set SIGNING --as eve"), "a-value-of-hers").exits(3);
    for (old, new) in [
        (r#""${PLAIN}" }"#, r#""${PLAIN}", vouches_for_users: true }"#),
        ("${SIGNING}", "${PLAIN}"),
        ("BACKEND/grant", r#"BACKEND/grant, headers: { X-Leak: "${SIGNING}" }"#),
    ] {
        site.configure(&CONFIG.replace(old, new), &backend);
        assert_has(site.fails(3, &words("apply config --yes --as eve")), "*");
    }
    site.configure(&CONFIG.replace("BACKEND/grant", r#"BACKEND/grant, headers: { X-Key: "${PLAIN}" }"#), &backend);
    site.ok(&words("apply config --yes --as eve"));
}
