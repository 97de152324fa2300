//! The secret store, its key, and where a value comes from.

use std::os::unix::fs::PermissionsExt;

use super::{run_until, words};
use crate::support::site::finish;
use crate::support::{Backend, Site, assert_has, assert_lacks, json, text};

const KEY_FILE: &str = ".hookwright/state.db.key";

fn set(site: &Site, name: &str, value: impl AsRef<[u8]>) {
    site.run_with_input(&["secret", "set", name], value).exits(0);
}

#[test]
fn a_value_comes_from_the_store_then_its_variable_then_the_default_at_the_time_of_the_call() {
    let backend = Backend::start();
    let config = r#"
workflows:
  call:
    steps:
      - { name: send, url: BACKEND/send, input: { a: "${A:-default}", b: "${B:-default}", c: "${HOME:-default}", d: "{{$.d}}" } }
  lacks: { steps: [{ name: send, url: "BACKEND/${UNSET}" }] }
"#;
    let site = Site::with_config(config, &backend).env("HOOKWRIGHT_SECRET_A", "outside").env("B", "unreachable");
    let daemon = site.serve();
    let sent = || {
        daemon.wait_run(&daemon.start_run("default/call", json!({"d": "${A}"})), "completed");
        backend.requests("/send").last().unwrap().json()
    };
    assert_eq!(sent(), json!({"a": "outside", "b": "default", "c": "default", "d": "${A}"}));
    for (typed, value) in [
        (&b"plain\n"[..], "plain"),
        (b"two\n\n", "two\n"),
        (b" \"odd\" \\ \r\n", " \"odd\" \\ "),
        (b"\xef\xbb\xbfmarked", "marked"),
        (b"\xff\xfew\0i\0d\0e\0\r\0\n\0", "wide"),
    ] {
        set(&site, "A", typed);
        assert_eq!(sent()["a"], value);
    }
    for (typed, reason) in [(&b"\n"[..], "is empty"), (b"\xc3\x28", "UTF-8"), (&[b'x'; 70_000], "65536")] {
        assert_has(site.run_with_input(&words("secret set A"), typed).exits(1).stderr, reason);
    }
    assert_has(site.ok(&words("secret list")), "owner");
    assert_lacks(site.json(&words("secret list")).to_string(), "wide");
    site.ok(&words("secret delete A"));
    assert_has(site.fails(1, &words("secret delete A")), "there is no secret");
    assert_eq!(sent()["a"], "outside");

    assert_has(site.run(&words("plan config")).exits(0).stderr, "the secret UNSET is not set");
    let run = run_until(&daemon, "default/lacks", "failed");
    assert_eq!(run["error_type"], "data");
    assert_has(text(&run["error"]), "hookwright secret set UNSET");
}

#[test]
fn a_wrong_or_missing_key_is_a_clear_error_and_is_never_replaced() {
    let site = Site::on_sqlite();
    set(&site, "A", "the first value");
    let key = site.read(KEY_FILE);
    assert_eq!(site.path(KEY_FILE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let refuses = |reason: &str| {
        assert_has(site.run_with_input(&words("secret set B"), "another").exits(1).stderr, reason);
        assert_has(site.fails(1, &words("serve --listen 127.0.0.1:0")), reason);
    };
    for (content, reason) in [("another key", "is wrong"), ("\n", "is empty")] {
        site.write(KEY_FILE, content);
        refuses(reason);
        assert_eq!(site.read(KEY_FILE), content);
    }
    std::fs::remove_file(site.path(KEY_FILE)).unwrap();
    refuses("is missing");

    finish(site.command(&words("secret set B")).env("HOOKWRIGHT_KEY", &key), b"another").exits(0);
    assert!(!site.path(KEY_FILE).exists());
    // With the key lost for good, the way on is to delete what it sealed.
    site.ok(&words("secret delete A"));
    site.ok(&words("secret delete B"));
    set(&site, "A", "a new start");
    assert_ne!(site.read(KEY_FILE), key);
}

#[test]
fn a_key_file_that_changes_under_a_daemon_changes_no_secret() {
    let (backend, site) = (Backend::start(), Site::on_sqlite());
    site.configure("workflows: { w: { steps: [{ name: a, url: BACKEND/a, input: ['${A}'] }] } }", &backend);
    set(&site, "A", "the first value");
    set(&site, "B", "the second value");
    let (key, daemon) = (site.read(KEY_FILE), site.serve());
    site.write(KEY_FILE, "another key");
    assert_has(site.run_with_input(&words("secret set C"), "a third").exits(1).stderr, "is wrong");
    assert_has(site.fails(1, &words("secret delete B")), "is wrong");
    run_until(&daemon, "default/w", "completed");
    site.write(KEY_FILE, key);
    run_until(&daemon.crash_and_restart(), "default/w", "completed");
    assert_eq!(site.ok(&words("secret list")).lines().count(), 3, "a header and two secrets");
}

#[test]
fn a_command_without_the_daemons_key_does_not_make_a_second_one() {
    let mut site = Site::on_sqlite().env("HOOKWRIGHT_KEY", "the daemon's");
    site.serve_with(&[]).stop();
    for key in ["", "another"] {
        site = site.env("HOOKWRIGHT_KEY", key);
        assert_has(site.run_with_input(&words("secret set A"), "value").exits(1).stderr, "the same HOOKWRIGHT_KEY");
    }
    assert!(!site.path(KEY_FILE).exists());
    let site = site.env("HOOKWRIGHT_KEY", "the daemon's");
    set(&site, "A", "value");
    site.serve_with(&[]).stop();

    let site = site.env("HOOKWRIGHT_KEY", "the one after that was lost");
    site.ok(&words("secret delete A"));
    set(&site, "A", "value");
}
