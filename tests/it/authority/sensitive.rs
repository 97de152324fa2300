//! Where sensitive results may go, and how long they and echoed secrets stay in the store's files.

use super::{database, run_until, words};
use crate::support::*;

const TOKEN: &str = "tok-xochiquetzal-0123456789";

/// `VAULT/login` gives the token, and `BACKEND` is another host.
fn set_up(site: &Site, config: &str) -> (Backend, Backend) {
    let (vault, other) = (Backend::start(), Backend::start());
    vault.on("/login", |_| Reply::json(json!({"token": TOKEN, "expires_in": 3600})));
    site.configure(&config.replace("VAULT", &vault.url), &other);
    (vault, other)
}

#[test]
fn a_sensitive_result_goes_to_another_host_only_by_an_input() {
    let config = r#"
x-login: &login { name: login, url: VAULT/login, sensitive: true, result_path: $.login }
workflows:
  plain: { steps: [*login, { name: b, url: BACKEND/leak }] }
  reshaped: { steps: [*login, { name: x, type: pass, input: ["Bearer {{$.login.token}}"] }, { name: b, url: BACKEND/leak }] }
  branch: { steps: [*login, { name: b, type: parallel, branches: [{ name: x, url: BACKEND/leak }] }] }
  notice: { steps: [*login, { name: b, type: callback, url: BACKEND/leak }] }
  parent: { steps: [*login, { name: b, type: workflow, workflow: child }] }
  child: { steps: [{ name: b, url: BACKEND/leak }] }
  allowed:
    steps:
      - *login
      - { name: back, url: VAULT/back }
      - { name: items, type: map, items_path: $.lines, url: BACKEND/item, result_path: null }
      - { name: asked, url: BACKEND/asked, input: "{{$.login.token}}", result_path: null, output: { ttl: "{{$.lines}}" } }
      - { name: rest, url: BACKEND/rest }
"#;
    let site = Site::new();
    let (vault, other) = set_up(&site, config);
    let daemon = site.serve();
    for workflow in ["plain", "reshaped", "branch", "notice", "parent"] {
        let run = run_until(&daemon, &format!("default/{workflow}"), "failed");
        assert_has(text(&run["error"]), "input");
        assert_eq!((&run["error_type"], &run["failed_step"]), (&json!("data"), &json!("b")), "{workflow}");
    }
    assert!(other.all().is_empty());
    daemon.wait_run(&daemon.start_run("default/allowed", json!({"lines": [1]})), "completed");
    assert_has(&vault.requests("/back")[0].body, TOKEN);
    assert_eq!(other.requests("/asked")[0].json(), TOKEN);
}

#[test]
fn a_word_that_the_config_spells_out_is_not_confined_and_an_error_quotes_nothing_sensitive() {
    let config = r#"
workflows:
  spelled:
    steps:
      - { name: login, url: VAULT/status, sensitive: true, output: { state: active } }
      - { name: b, url: BACKEND/b }
  dated: { steps: [{ name: login, url: VAULT/status, sensitive: true }, { name: b, type: wait, timestamp_path: $.pin }] }
"#;
    let site = Site::new();
    let (vault, other) = set_up(&site, config);
    vault.on("/status", |_| Reply::json(json!({"state": "active", "pin": "x7q"})));
    let daemon = site.serve();
    run_until(&daemon, "default/spelled", "completed");
    assert_eq!(other.requests("/b")[0].json(), json!({"state": "active"}));
    assert_lacks(run_until(&daemon, "default/dated", "failed").to_string(), "x7q");
}

#[test]
fn a_field_that_was_replaced_is_neither_known_nor_sensitive() {
    let config = r#"
x-replace: &replace { name: a, type: pass, input: 0, result_path: $.old }
workflows:
  known: { steps: [*replace, { name: login, url: VAULT/login, sensitive: true, result_path: $.a }, { name: b, url: BACKEND/b }] }
  marked: { steps: [*replace, { name: b, type: pass, sensitive: true }, { name: c, type: pass, input: "{{$$.input.old}}" }] }
"#;
    let site = Site::new();
    let (vault, other) = set_up(&site, config);
    vault.on("/login", |_| Reply::json(json!(TOKEN)));
    let (daemon, input) = (site.serve(), json!({"old": TOKEN, "ballast": "x".repeat(1000)}));
    daemon.wait_run(&daemon.start_run("default/known", input.clone()), "failed");
    assert!(other.all().is_empty());
    assert_eq!(daemon.wait_run(&daemon.start_run("default/marked", input), "completed")["output"], TOKEN);
}

#[test]
fn a_secret_from_the_environment_is_remembered_in_a_store_that_has_no_other() {
    let config = "workflows: { w: { steps: [{ name: a, url: BACKEND/a, requires_approval: true }] } }";
    let backend = Backend::start();
    backend.on("/a", |_| Reply::json(json!("old-outside-value is revoked")));
    let site = Site::with_config(config, &backend).env("HOOKWRIGHT_SECRET_OUTSIDE", "old-outside-value");
    let id = text(&run_until(&site.serve(), "default/w", "paused")["id"]).to_owned();
    let site = site.env("HOOKWRIGHT_SECRET_OUTSIDE", "new-outside-value");
    let daemon = site.serve();
    site.ok(&["runs", "approve", &id]);
    assert_eq!(daemon.wait_run(&id, "completed")["output"], "[REDACTED] is revoked");
}

#[test]
fn a_run_that_began_without_that_rule_goes_on_without_it() {
    let config = r#"
workflows:
  w: { steps: [{ name: a, url: VAULT/login, sensitive: true, requires_approval: true }, { name: b, url: BACKEND/b }] }
"#;
    let site = Site::on_sqlite();
    let (_vault, other) = set_up(&site, config);
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    assert_eq!(database(&site).execute("UPDATE runs SET state = json_remove(state, '$.confines')", []), Ok(1));
    site.ok(&["runs", "approve", &id]);
    assert_has(&other.wait("/b", 1)[0].body, TOKEN);
}

#[test]
fn the_failed_answer_of_a_sensitive_step_is_in_no_record() {
    let config = r#"
workflows:
  w: { steps: [{ name: a, url: VAULT/create, sensitive: true, retry: { max: 2, interval: 1ms } }] }
"#;
    let site = Site::new();
    let (vault, _other) = set_up(&site, config);
    vault.on("/create", |_| Reply::text(409, format!("exists, with the password {TOKEN}")));
    let daemon = site.serve();
    let run = run_until(&daemon, "default/w", "failed");
    assert_eq!(run["error_status"], 409);
    wait_until("the log line", || daemon.log().contains("run failed"));
    assert_lacks(format!("{run}{}", daemon.log()), TOKEN);
}

#[test]
fn a_secret_that_was_rotated_before_a_restart_is_redacted_while_a_run_may_meet_it() {
    let config = r#"
workflows:
  w:
    steps:
      - { name: a, url: BACKEND/a, input: ["${STORED}", "${OUTSIDE}"], result_path: null }
      - { name: b, url: BACKEND/b, requires_approval: true, retry: { max: 1 } }
"#;
    let backend = Backend::start();
    backend.on("/b", |_| Reply::text(401, "old-stored-value and old-outside-value are revoked"));
    let site = Site::with_config(config, &backend).env("HOOKWRIGHT_SECRET_OUTSIDE", "old-outside-value");
    site.run_with_input(&words("secret set STORED"), "old-stored-value").exits(0);
    let daemon = site.serve();
    let id = text(&run_until(&daemon, "default/w", "paused")["id"]).to_owned();
    site.run_with_input(&words("secret set STORED"), "new-stored-value").exits(0);
    daemon.stop();

    let site = site.env("HOOKWRIGHT_SECRET_OUTSIDE", "new-outside-value");
    site.serve().stop();
    let daemon = site.serve();
    site.ok(&["runs", "approve", &id]);
    assert_has(text(&daemon.wait_run(&id, "failed")["error"]), "[REDACTED] and [REDACTED] are revoked");
}

fn holds(site: &Site, file: impl AsRef<std::path::Path>, mark: &str) -> bool {
    let mark = regex::bytes::Regex::new(mark).unwrap();
    std::fs::read(site.path(file)).is_ok_and(|bytes| mark.is_match(&bytes))
}

fn store_holds(site: &Site, mark: &str) -> bool {
    std::fs::read_dir(site.path(".hookwright")).unwrap().any(|file| holds(site, file.unwrap().path(), mark))
}

#[test]
fn what_was_sensitive_leaves_the_files_and_later_backups_when_its_run_ends_for_good() {
    let config = r#"
workflows:
  held: { steps: [{ name: a, type: pass, requires_approval: true }] }
  sensitive:
    steps:
      - { name: login, url: VAULT/login, sensitive: true, result_path: $.login }
      - { name: use, url: BACKEND/use, input: "{{$}}", result_path: $.echo }
      - { name: gate, type: pass, requires_approval: true }
  echoed:
    steps:
      - { name: each, type: map, items_path: $.items, url: BACKEND/echo, input: ["${KEY}"], result_path: $.echo }
      - { name: gate, type: pass, requires_approval: true }
"#;
    let site = Site::on_sqlite().env("HOOKWRIGHT_SECRET_KEY", TOKEN.replace("tok", "key"));
    let _backends = set_up(&site, config);
    let daemon = site.serve();
    // Rows of many sizes, between those of runs that stay, make SQLite move them from page to page.
    let mut ids = Vec::new();
    for number in 0..120 {
        let input = json!({"items": [1, 2], "ballast": "x".repeat(number * number % 701 * [1, 1, 1, 30][number % 4])});
        ids.push(daemon.start_run(["default/sensitive", "default/echoed"][number % 2], input));
        if number % 3 == 0 {
            daemon.start_run("default/held", json!(number));
        }
    }
    ids.iter().for_each(|id| drop(daemon.wait_run(id, "paused")));
    assert!(store_holds(&site, "xochiquetzal"));
    for number in 0..ids.len() {
        let action = if number % 5 == 0 { "cancel" } else { "approve" };
        daemon.post(&format!("/runs/{}/{action}", ids[number * 7 % ids.len()]), json!({})).expect(200);
    }
    site.ok(&words("backup later.db"));
    assert!(!holds(&site, "later.db", "xochiquetzal"));
    wait_until("the files to be rid of it", || !store_holds(&site, "xochiquetzal"));
}
