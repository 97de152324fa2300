//! What expressions compute from sensitive values, and `sensitive` with paths.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::support::*;

const TOKEN: &str = "tok-4f9a1c77e2b0";
const HIDDEN: &str = "[REDACTED:sensitive]";

fn set_up(steps: &str) -> (Site, Backend) {
    let backend = Backend::start();
    backend.on("/login", |_| Reply::json(json!({"token": TOKEN, "scope": "selected", "ttl": 3600, "pin": 4711})));
    backend.on("/refuse", |call| Reply::text(400, call.body.clone()));
    let site = Site::with_config(&format!("workflows:\n  w:\n    steps:{steps}"), &backend);
    (site.env("HOOKWRIGHT_SECRET_KEY", TOKEN.replace("tok", "key")), backend)
}

fn ended(site: &Site, status: &str) -> Value {
    let daemon = site.serve();
    let run = daemon.wait_run(&daemon.start_run("default/w", json!({"ids": [1, 2]})), status);
    for spelling in spellings(TOKEN).into_iter().chain(spellings(&TOKEN.replace("tok", "key"))) {
        assert_lacks(run.to_string() + &daemon.log(), &spelling);
    }
    run
}

fn spellings(value: &str) -> [String; 5] {
    let (hash, base64) = (hex::encode(Sha256::digest(value)), BASE64_STANDARD.encode(value.to_uppercase()));
    [value.into(), value.to_uppercase(), value.chars().rev().collect(), hash, base64]
}

#[test]
fn paths_hide_their_parts_and_leave_the_rest() {
    let (site, backend) = set_up(
        r#"
      - { name: login, url: BACKEND/login, sensitive: [$.token, $.absent] }
      - { name: use, url: BACKEND/use, input: ["{{ steps.login.token }}", selected, "{{ steps.login.ttl + 1 }}"] }
"#,
    );
    let run = ended(&site, "completed");
    assert_eq!(run["events"][2]["value"], json!({"token": HIDDEN, "scope": "selected", "ttl": 3600, "pin": 4711}));
    assert_eq!(run["output"], json!([HIDDEN, "selected", 3601]));
    assert_eq!(backend.requests("/use")[0].json()[0], TOKEN);
}

#[test]
fn paths_that_all_miss_hide_everything() {
    let (site, _backend) = set_up(" [{name: login, url: BACKEND/login, sensitive: [$.tokne]}]");
    assert_eq!(ended(&site, "completed")["events"][2]["value"], HIDDEN);
}

#[test]
fn what_is_computed_from_a_sensitive_value_is_hidden_wherever_it_is_computed() {
    let (site, backend) = set_up(
        r#"
      - name: login
        url: BACKEND/login
        sensitive: [$.token, $.pin]
        result: "{{ response.body.merge({'hash': sha256(response.body.token)}) }}"
      - { name: sent, url: BACKEND/sent, input: ["{{ steps.login.token.upperAscii() }}"] }
      - name: mapped
        type: map
        items_path: input.ids
        url: BACKEND/mapped
        input: "{{ [string(item) + '!', base64.encode(steps.login.token.upperAscii()), sha256(steps.login.token + string(now))] }}"
      - name: kept
        type: pass
        input: "{{ [steps.login.token.split('').reverse().join(), steps.login.token.substring(4, 7), steps.login.pin * 2, steps.mapped] }}"
"#,
    );
    let output = &ended(&site, "completed")["output"];
    assert_eq!(*output, json!([HIDDEN, HIDDEN, HIDDEN, [["1!", HIDDEN, HIDDEN], ["2!", HIDDEN, HIDDEN]]]));
    assert_eq!(backend.requests("/sent")[0].json(), json!([TOKEN.to_uppercase()]));
}

#[test]
fn errors_hide_it_too() {
    let (site, _backend) = set_up(
        r#"
      - { name: login, url: BACKEND/login, sensitive: true }
      - { name: a, url: BACKEND/refuse, input: ["{{ sha256(steps.login.token) }}"], retry: { max: 2, interval: 0 }, on_failure: continue }
      - { name: b, type: pass, input: "{{ error.body }}" }
      - { name: c, type: pass, input: "{{ {steps.login.token.upperAscii(): 1}[steps.login.token.reverse()] }}", on_failure: continue }
      - { name: d, type: fail, error: "{{ base64.encode(steps.login.token.upperAscii()) }}" }
"#,
    );
    assert_eq!(ended(&site, "failed")["error"], HIDDEN);
}

#[test]
fn the_keys_of_a_sensitive_answer_are_listed_only_if_they_are_names() {
    let (site, backend) =
        set_up(" [{name: a, url: BACKEND/keys, sensitive: true, result: '{{ response.body.tokne }}'}]");
    backend.on("/keys", |_| Reply::json(json!({TOKEN: 1, "token": 2})));
    assert_has(text(&ended(&site, "failed")["error"]), "(it has token, 1 more)");
}

#[test]
fn what_is_computed_from_a_secret_that_a_backend_repeats_is_hidden() {
    let (site, _backend) = set_up(
        r#"
      - { name: a, url: BACKEND/a, input: ["${KEY}"], result: "{{ [response.body[0], response.body[0].reverse()] }}" }
      - { name: b, type: pass, input: "{{ [sha256(payload[0]), payload[1], 'plain'.upperAscii()] }}" }
"#,
    );
    assert_eq!(ended(&site, "completed")["output"], json!([HIDDEN, HIDDEN, "PLAIN"]));
}

#[test]
fn what_is_computed_from_it_goes_to_no_other_host_unasked() {
    let elsewhere = Backend::start();
    let (site, _backend) = set_up(&format!(
        " [{{name: login, url: BACKEND/login, sensitive: true, output: ['{{{{ sha256(payload.token) }}}}']}}, {{name: b, url: '{}'}}]",
        elsewhere.url
    ));
    assert_has(text(&ended(&site, "failed")["error"]), "a host that did not give it");
    assert_eq!(elsewhere.all().len(), 0);
}

#[test]
fn results_that_came_in_as_sensitive_stay_so_under_a_newer_definition() {
    let steps = " [{name: a, type: map, items_path: input.ids, max_concurrency: 1, url: 'BACKEND/{{ item }}', retry: {max: 1}, sensitive: true}]";
    let (site, backend) = set_up(steps);
    backend.on("/1", |_| Reply::json(TOKEN.into()));
    backend.on("/2", |call| Reply::text(if call.earlier == 0 { 500 } else { 200 }, ""));
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({"ids": [1, 2]}));
    daemon.wait_run(&id, "failed");
    site.configure(&format!("workflows:\n  w:\n    steps:{}", steps.replace("true", "false")), &backend);
    daemon.wait_status("a new revision", |status| status["applied"]["revision"] == 2);
    daemon.post(&format!("/runs/{id}/redrive"), json!({"latest": true})).expect(200);
    assert_lacks(daemon.wait_run(&id, "completed").to_string(), TOKEN);
}

#[test]
fn a_short_one_is_not_lost_inside_a_text() {
    let (site, _backend) = set_up(
        r#"
      - { name: login, url: BACKEND/login, sensitive: [$.pin, $.token] }
      - { name: a, type: pass, input: ["pin {{$.pin}}", "ends {{ payload.token.substring(13) }}", "for {{$.ttl}}s"] }
      - { name: b, type: fail, error: "pin {{ steps.login.pin }} or {{ steps.login.pin + 1 }} is wrong" }
"#,
    );
    let run = ended(&site, "failed");
    assert_eq!(run["events"][4]["value"], json!([HIDDEN, HIDDEN, "for 3600s"]));
    assert_eq!(run["error"], format!("pin {HIDDEN} or {HIDDEN} is wrong"));
}

#[test]
fn what_a_step_computes_beside_its_own_sensitive_parts_is_hidden() {
    let (site, _backend) = set_up(
        r#"
      - name: a
        url: BACKEND/login
        sensitive: ["$[*].token"]
        pages: { items: "{{ [response.body].map(it, {'token': it.token, 'loud': it.token.upperAscii()}) }}" }
      - name: b
        type: pass
        sensitive: [$.pin]
        input: { pin: "{{ input.ids[1] * 4711 }}", tiny: "{{ input.ids[1] * 4711 * 1e-10 }}", other: "{{ 2 * 2 }}" }
"#,
    );
    assert_eq!(ended(&site, "completed")["output"], json!({"other": 4, "pin": HIDDEN, "tiny": HIDDEN}));
}
