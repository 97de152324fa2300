//! Bad input gets one clear message, and changes and loses nothing.

use std::fs;
use std::net::TcpListener;

use super::{SHOP, applied_shop, revision, with_shop};
use crate::support::{Site, assert_has, json};

const ANY_PORT: [&str; 2] = ["--listen", "127.0.0.1:0"];

#[track_caller]
fn refuses(site: &Site, arguments: &[&str], expected: &str) {
    let said = site.fails(1, arguments);
    assert_has(&said, expected);
    assert_eq!(said.matches("error: ").count(), 1, "{said}");
}

#[test]
fn a_missing_folder_or_a_port_in_use_leaves_nothing_behind() {
    let site = with_shop(Site::on_sqlite());
    for command in [&["validate"][..], &["plan"], &["apply", "--yes"], &["serve", ANY_PORT[0], ANY_PORT[1]]] {
        refuses(&site, &[command, &["missing"]].concat(), "missing");
    }
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    refuses(&site, &["serve", "config", "--listen", &address], &format!("cannot listen on {address}"));
    assert!(!site.path(".hookwright").exists());
}

#[test]
fn one_broken_file_blocks_the_whole_tree() {
    let site = applied_shop();
    site.write("config/fine.yaml", "roles: {new: {}}");
    site.write("config/main.yaml", SHOP.replace("{ type: event }", "{ type: event"));
    refuses(&site, &["apply", "config", "--yes", "--allow-mass-delete"], "config/main.yaml:2:8");
    assert_eq!(revision(&site), 1);
}

#[test]
fn an_empty_pipe_starts_no_run_and_sets_no_secret() {
    let site = Site::new();
    site.write(
        "config/w.yaml",
        "sources: { app: { type: event } }\nworkflows: { w: { source: app, steps: [{ name: a, type: pass }] } }",
    );
    site.ok(&["apply", "config", "--yes"]);
    for command in [&["send", "app", "order", "-"][..], &["runs", "start", "default/w", "-"], &["secret", "set", "KEY"]]
    {
        assert_has(site.fails(1, command), "standard input is empty");
    }
    assert_has(site.run_with_input(&["runs", "start", "default/w", "-"], "\n").exits(1).stderr, "is empty");
    for list in ["runs", "secret"] {
        assert_eq!(site.json(&[list, "list"]), serde_json::json!([]));
    }
}

#[test]
fn a_payload_that_is_not_json_or_is_past_a_limit_starts_nothing() {
    let site = applied_shop();
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth)).into_bytes();
    let cases = [
        (b"id=7".to_vec(), "not valid JSON"),
        (b"\n".to_vec(), "empty"),
        (b"\"gr\xf6\xdfe\"".to_vec(), "UTF-8"),
        (nested(101), "limits.max_depth"),
        (nested(200_000), "limits.max_depth"),
        (vec![b' '; 20 << 20], "limits.max_body_bytes"),
    ];
    for (payload, expected) in cases {
        assert_has(site.run_with_input(&["send", "app", "order", "-"], payload).exits(1).stderr, expected);
    }
    assert_eq!(site.json(&["runs", "list"]), json!([]));
    site.run_with_input(&["send", "app", "order", "-"], nested(100)).exits(0);
}

#[test]
fn a_store_that_is_not_ours_or_is_newer_is_left_as_it_is() {
    let site = with_shop(Site::on_sqlite());
    site.write("notes.db", "not a database\n");
    let sql = |file, sql| rusqlite::Connection::open(site.path(file)).unwrap().execute_batch(sql).unwrap();
    sql("other.db", "CREATE TABLE runs (id)");
    site.ok(&["apply", "config", "--yes", "--store", "newer.db"]);
    sql("newer.db", "PRAGMA user_version = 999");
    for (store, expected) in [
        ("notes.db", "not a hookwright store"),
        ("other.db", "not a hookwright store"),
        ("newer.db", "upgrade hookwright"),
    ] {
        let before = fs::read(site.path(store)).unwrap();
        for command in [&["status"][..], &["apply", "config", "--yes"], &["serve", ANY_PORT[0], ANY_PORT[1]]] {
            refuses(&site, &[command, &["--store", store]].concat(), expected);
        }
        assert!(fs::read(site.path(store)).unwrap() == before, "{store} has changed");
    }
}

#[test]
fn a_second_daemon_is_refused_and_the_first_goes_on() {
    let site = with_shop(Site::on_sqlite());
    let daemon = site.serve();
    refuses(&site, &["serve", "config", ANY_PORT[0], ANY_PORT[1]], &format!("process {}", daemon.pid()));
    assert_has(site.ok(&["send", "app", "order", "--wait"]), "run completed");
}

#[test]
fn config_limits_hold_at_their_defaults_and_follow_their_settings() {
    let site = Site::on_sqlite();
    site.write("config/deep.yaml", format!("x-a: {}{}", "[".repeat(99), "]".repeat(99)));
    site.ok(&["validate", "config"]);
    site.write("config/deep.yaml", format!("x-a: {}", "[".repeat(1 << 20)));
    refuses(&site, &["validate", "config"], "100 levels deep (limits.max_depth)");
    for size in [(16 << 20) + 1, 1 << 40] {
        fs::File::create(site.path("config/deep.yaml")).unwrap().set_len(size).unwrap();
        refuses(&site, &["validate", "config"], "16777216 bytes for a config file (limits.max_file_bytes)");
    }
    site.write("config/deep.yaml", SHOP);
    for (setting, fits) in [("max_file_bytes", SHOP.len()), ("max_resources", 3), ("max_depth", 6)] {
        site.write("hookwright.toml", format!("limits.{setting} = {fits}"));
        site.ok(&["validate", "config"]);
        site.write("hookwright.toml", format!("limits.{setting} = {}", fits - 1));
        refuses(&site, &["validate", "config"], &format!("limits.{setting}"));
    }
    site.write("config/more.yaml", "# more");
    site.write("hookwright.toml", format!("limits.max_upload_bytes = {}", SHOP.len() + 6));
    site.ok(&["validate", "config"]);
    site.write("config/more.yaml", "# more.");
    refuses(&site, &["validate", "config"], "limits.max_upload_bytes");
}

#[cfg(target_os = "linux")]
#[test]
fn a_result_that_cannot_be_written_is_an_error_unless_its_reader_has_left() {
    let site = applied_shop();
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let output = site.command(&["export"]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(String::from_utf8(output.stderr).unwrap(), "cannot write the result");
    let (_, unread) = std::io::pipe().unwrap();
    assert!(site.command(&["export"]).stdout(unread).status().unwrap().success());
}

#[test]
fn a_file_whose_extension_is_in_capitals_is_loaded() {
    let site = Site::new();
    site.write("config/A.YAML", "sources: { app: { type: event } }");
    site.write("config/A.TEST.YML", "tests: []");
    assert_has(site.ok(&["validate", "config"]), "1 resource,");
}
