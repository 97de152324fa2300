//! Secrets from a SOPS file in the tree, and from a folder. The real `sops` has written the files.

use super::{error_of, run, sync};
use crate::git::repository::ends;
use crate::support::*;

const FIRST: &str = include_str!("../../../fixtures/sops/first.sops.yaml");
const SECOND: &str = include_str!("../../../fixtures/sops/second.sops.yaml");
const KEY: &str = include_str!("../../../fixtures/sops/key.txt");
const OTHER_KEY: &str = include_str!("../../../fixtures/sops/other-key.txt");
const FILE: &str = "config/team.sops.yaml";
const CONFIG: &str = r#"
principals: { dev: { type: user, roles: [operator] } }
workflows:
  w: { steps: [{ name: call, url: BACKEND/x, input: ["${API_KEY}", "${PIN:-none}", "${NOTE:-none}"] }] }
  later: { steps: [{ name: call, requires_approval: true, url: BACKEND/later }] }
"#;

fn site(backend: &Backend) -> Site {
    let site = Site::with_config(CONFIG, backend);
    site.write(FILE, FIRST);
    site.write("age.txt", KEY);
    site.write("hookwright.toml", "[secrets]\nage_key_file = 'age.txt'");
    site
}

/// The values that a call has now.
#[track_caller]
fn sent(daemon: &Daemon, backend: &Backend) -> Value {
    run(daemon, "w", json!({}), "completed");
    backend.requests("/x").last().unwrap().json()
}

fn line<'a>(file: &'a str, name: &str) -> &'a str {
    file.split_inclusive('\n').find(|line| line.trim_start().starts_with(name)).unwrap()
}

#[test]
fn a_secret_of_the_tree_is_used_planned_and_exported_but_never_shown_or_rolled_back() {
    let backend = Backend::start();
    let site = site(&backend).env("HOOKWRIGHT_SECRET_API_KEY", "hidden-by-the-tree");
    let daemon = site.serve();
    assert_eq!(sent(&daemon, &backend), json!(["first-value-of-the-key", "007", "line one\nlínea dos"]));
    let waiting = run(&daemon, "later", json!({}), "paused");

    site.ok(&["sync", "pause"]);
    site.write(FILE, SECOND);
    let plan = site.run(&["plan", "config", "--as", "dev", "--format", "json"]).exits(3).json();
    let [change] = items(&plan["changes"]) else { panic!("{plan:#}") };
    assert_eq!(
        json!([change["kind"], change["name"], change["missing"]]),
        json!(["secret", "API_KEY", ["secret:API_KEY:manage"]])
    );
    assert_has(text(&change["diff"]), "+ value: (encrypted, ");
    site.ok(&["sync", "resume", "--yes"]);
    assert_eq!(sent(&daemon, &backend)[0], "second-value-of-the-key");
    site.ok(&["rollback", "1", "--yes"]);
    let daemon = daemon.crash_and_restart();
    assert_eq!(sent(&daemon, &backend)[0], "second-value-of-the-key");

    backend.on("/later", |_| Reply::json(json!(["first-value-of-the-key", "second-value-of-the-key"])));
    site.ok(&["runs", "approve", text(&waiting["id"])]);
    assert_eq!(daemon.wait_run(text(&waiting["id"]), "completed")["output"], json!(["[REDACTED]", "[REDACTED]"]));
    site.write("exported/all.yaml", site.ok(&["export"]));
    assert_eq!(site.json(&["plan", "exported"])["changes"], json!([]));
    assert_lacks(
        site.read("exported/all.yaml") + &site.ok(&["revisions", "show", "2"]) + &daemon.log(),
        "value-of-the-key",
    );
}

#[test]
fn a_file_that_is_plain_tampered_with_or_not_ours_is_refused_and_the_last_good_state_runs_on() {
    let backend = Backend::start();
    let site = site(&backend);
    let daemon = site.serve();
    let (old, new) = (line(FIRST, "API_KEY"), line(SECOND, "API_KEY"));
    let first_byte = old.find("data:").unwrap() + 5;
    let flipped =
        [&old[..first_byte], if old[first_byte..].starts_with('A') { "B" } else { "A" }, &old[first_byte + 1..]]
            .concat();
    for (file, problem) in [
        ("secrets:\n  API_KEY: a-plain-value".into(), "this file is not encrypted"),
        ("secrets: {API_KEY:a-plain-value}".into(), "not valid YAML"),
        (FIRST.replace(old, "    API_KEY: a-plain-value\n"), "API_KEY is not encrypted"),
        (FIRST.replace(old, &old.replace("iv:", "iv:AAAA")), "API_KEY is damaged"),
        (FIRST.replace(old, &flipped), "secret API_KEY: it does not decrypt"),
        (FIRST.replace("API_KEY:", "STOLEN:"), "secret STOLEN: it does not decrypt"),
        (FIRST.replace(old, new), "its MAC is wrong"),
        (FIRST.replace(line(FIRST, "PIN"), ""), "its MAC is wrong"),
        (FIRST.replace("lastmodified: \"2", "lastmodified: \"1"), "its MAC is wrong"),
    ] {
        site.write(FILE, file);
        ends(&daemon, "invalid", &[problem]);
        assert_lacks(
            site.run(&["status", "--format", "json"]).all() + &site.run(&["validate", "config"]).all(),
            "a-plain-value",
        );
    }
    site.write("age.txt", OTHER_KEY);
    site.write(FILE, SECOND);
    ends(&daemon, "invalid", &["not encrypted to the key in secrets.age_key_file"]);
    assert_eq!(sent(&daemon, &backend)[0], "first-value-of-the-key");
    assert_lacks(daemon.log(), "a-plain-value");

    site.write("age.txt", format!("\u{feff}{OTHER_KEY}{KEY}").replace('\n', " \r\n"));
    assert_eq!(sync(&daemon)["state"], "synced");
    assert_eq!(sent(&daemon, &backend)[0], "second-value-of-the-key");
}

#[test]
fn only_applying_and_serving_need_the_key() {
    let backend = Backend::start();
    let site = site(&backend);
    site.write("keyless.toml", "");
    site.write(
        "config/w.test.yaml",
        "tests: [{ name: a, workflow: w, steps: { call: 200 }, expect: { status: completed } }]",
    );
    let keyless = |arguments: &[&str]| site.run(&[arguments, &["--settings", "keyless.toml"]].concat());
    for command in ["validate", "test", "plan"] {
        assert_lacks(keyless(&[command, "config"]).exits(0).all(), "age_key_file");
    }
    assert_has(keyless(&["apply", "config", "--yes"]).exits(1).all(), "set secrets.age_key_file");
    site.ok(&["apply", "config", "--yes"]);
    assert_has(keyless(&["serve", "--listen", "127.0.0.1:0"]).exits(1).stderr, "of the tree cannot be read");
    site.write("age.txt", "AGE-SECRET-KEY-1-WITH-A-SLIP");
    let refusal = site.fails(1, &["serve", "--listen", "127.0.0.1:0"]);
    assert_has(&refusal, "is not what age-keygen writes");
    assert_lacks(refusal, "SLIP");
}

#[test]
fn a_name_is_in_the_store_or_the_tree_whichever_came_first() {
    let backend = Backend::start();
    let site = site(&backend);
    site.run_with_input(&["secret", "set", "PIN"], "1234").exits(0);
    let daemon = site.serve();
    ends(&daemon, "invalid", &["secret PIN: it is in the store too", "hookwright secret delete PIN"]);
    site.ok(&["secret", "delete", "PIN"]);
    daemon.wait_status("the tree to be applied", |status| status["state"] == "synced");
    assert_has(site.run_with_input(&["secret", "set", "PIN"], "1234").exits(1).stderr, "declared in the config tree");
    assert_has(site.fails(1, &["secret", "delete", "PIN"]), "declared in the config tree");
    assert_eq!(sent(&daemon, &backend)[1], "007");
}

#[test]
fn a_folder_comes_last_and_is_followed_as_kubernetes_swaps_it() {
    let backend = Backend::start();
    let site = Site::with_config(CONFIG, &backend)
        .env("HOOKWRIGHT_SECRETS__DIR", "mounted")
        .env("HOOKWRIGHT_SECRET_PIN", "variable");
    assert_has(site.fails(1, &["serve", "config", "--listen", "127.0.0.1:0"]), "secrets.dir");
    let link = |target: &str, name: &str| {
        std::os::unix::fs::symlink(target, site.path("mounted/..new")).unwrap();
        std::fs::rename(site.path("mounted/..new"), site.path("mounted").join(name)).unwrap();
    };
    site.write("mounted/PIN", "of-the-folder");
    site.write("mounted/binary.p12", [0xff, 0, 0x80]);
    let daemon = site.serve();
    assert_has(error_of(&daemon, "w", json!({})), "the secret API_KEY is not set");
    let sources = || {
        Value::from_iter(
            items(&site.json(&["secret", "list"]))
                .iter()
                .map(|it| (text(&it["name"]), json!([it["source"], it["missing"]]))),
        )
    };
    let expected = json!({"API_KEY": [null, true], "NOTE": [null, false], "PIN": ["environment", false], "binary.p12": ["dir", false]});
    assert_eq!(sources(), expected);
    assert_has(site.ok(&["secret", "list"]), "not set");

    site.write("mounted/..1/API_KEY", "first-mounted-value\n");
    link("..1", "..data");
    link("..data/API_KEY", "API_KEY");
    wait_until("the daemon to read the file", || daemon.get("/secrets")[0]["source"] == "dir");
    assert_eq!(sent(&daemon, &backend), json!(["first-mounted-value", "variable", "none"]));
    let waiting = run(&daemon, "later", json!({}), "paused");
    site.write("mounted/..2/API_KEY", "second-mounted-value\r\n");
    link("..2", "..data");
    wait_until("the new value", || sent(&daemon, &backend)[0] == "second-mounted-value");

    let daemon = daemon.crash_and_restart();
    backend.on("/later", |_| Reply::json(json!(["first-mounted-value", "second-mounted-value"])));
    site.ok(&["runs", "approve", text(&waiting["id"])]);
    assert_eq!(daemon.wait_run(text(&waiting["id"]), "completed")["output"], json!(["[REDACTED]", "[REDACTED]"]));
}
