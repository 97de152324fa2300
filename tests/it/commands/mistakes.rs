//! What a new user gets wrong. Each message says where, what, and how to mend it.

use super::{SHOP, applied_shop, with_shop};
use crate::support::{Site, assert_has, free_port, json};

#[test]
fn a_mistake_in_a_file_gets_its_place_its_cause_and_its_cure() {
    let cases = [
        ("    source: app", "\tsource: app", "5:1", "not valid YAML", "indent with plain spaces, not tabs"),
        ("        type: pass", "       type: pass", "8:8", "not valid YAML", "indented like their neighbours"),
        ("        input:", "    input:", "9:5", "unknown key \"input\"", "it belongs to a step"),
        ("    source: app", "    sorce: app", "5:5", "unknown key \"sorce\"", "did you mean \"source\"?"),
        ("source: app", "source: ap", "5:13", "there is no source \"ap\"", "did you mean \"app\"?"),
        ("source: app", "events: [*]", "5:15", "not valid YAML", "put quotes around text that starts with *"),
        ("{ version: 1 }", "{{$.order}}", "9:16", "YAML reads this as a mapping", "put quotes around a value"),
        ("{ version: 1 }", "{ a: \"{{order}}\" }", "9:24", "unknown variable \"order\"", "input.order"),
        ("{ version: 1 }", "{ a: \"open }", "9:21", "not valid YAML", "close this quote"),
        ("      - name", "        name", "7:9", "a list is expected here", "start each item with a dash"),
        ("type: pass", "url: example.com", "8:14", "is not a valid URL", "start it with http://"),
        ("source: app", "timeout: 5 min", "5:14", "is not a duration", "30s, 5m"),
        ("{ type: event }", "{ type:event }", "2:10", "as one word", "put a space after the colon"),
        ("roles: [viewer]", "roles: viewer", "11:32", "a list is expected here", "put it in [ ]"),
    ];
    let site = Site::on_sqlite();
    for (right, wrong, place, what, cure) in cases {
        site.write("config/main.yaml", SHOP.replace(right, wrong));
        let said = site.fails(1, &["validate", "config"]);
        for part in [&format!("--> config/main.yaml:{place}\n"), what, "help: ", cure] {
            assert_has(&said, part);
        }
        assert_eq!(said.matches("error: ").count(), 1, "{said}");
    }
}

#[test]
fn validate_draws_each_error_under_its_line() {
    let site = Site::on_sqlite();
    site.write("config/main.yaml", SHOP.replace("source: app", "sorce: app").replace("viewer", "\"a; b\""));
    let output = site.run(&["validate", "config"]).exits(1);
    let expected = r#"error: unknown key "sorce"
 --> config/main.yaml:5:5
  |
5 |     sorce: app
  |     ^^^^^
  |
  = help: did you mean "source"?

error: "a; b" is not a valid name
  --> config/main.yaml:11:33
   |
11 |   reader: { type: user, roles: ["a; b"] }
   |                                 ^^^^^^
   |
   = help: use ASCII letters, digits, _, - and .

2 errors; nothing can be applied until all are mended.
"#;
    assert_eq!((&*output.stdout, &*output.stderr), ("", expected));
}

#[test]
fn a_file_saved_on_windows_is_no_change() {
    let site = applied_shop();
    let text = format!("\u{feff}{}", SHOP.trim_end().replace('\n', "\r\n"));
    for bytes in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
        site.write("config/main.yaml", bytes);
        assert_eq!(site.json(&["plan", "config"])["changes"], json!([]));
    }
}

#[test]
fn a_file_of_another_tool_can_be_ignored_as_the_message_says() {
    let site = with_shop(Site::on_sqlite());
    site.write("config/docker-compose.yml", "services:\n  db: { image: postgres }\n");
    assert_has(site.fails(1, &["validate", "config"]), "list it in .hookwrightignore");
    site.write("config/.hookwrightignore", "docker-compose.yml\n");
    assert_eq!(site.ok(&["validate", "config"]), "Valid: 3 resources, 0 warnings.\n");
    site.write("empty/notes.txt", "");
    assert_has(site.run(&["validate", "empty"]).exits(0).stderr, "no .yaml or .yml file");
}

#[test]
fn a_mistake_on_the_command_line_gets_its_cure() {
    let site = applied_shop();
    site.write("order.json", "{}");
    let cases: [(&[&str], &str); 7] = [
        (&["validate", "config/main.yaml"], "name the folder that holds the config files"),
        (&["apply", "config/main.yaml"], "to apply YAML, name its folder"),
        (&["send", "app", "order", "{id:7}"], "put it in single quotes"),
        (&["send", "app", "order", "order.json"], "to send a file, write - < order.json"),
        (&["runs", "start", "shop/ship"], "did you mean \"default/ship\"?"),
        (&["runs", "show", ""], "there is no run \"\""),
        (&["status", "--server-url", "localhost:8888"], "must start with http://"),
    ];
    for (arguments, cure) in cases {
        assert_has(site.fails(1, arguments), cure);
    }
}

#[test]
fn a_wrong_token_and_a_missing_daemon_are_told_apart() {
    let site = with_shop(Site::new());
    let daemon = site.serve();
    let remote = |token: &str| {
        let mut command = site.command(&["status", "--server-url", &daemon.url]);
        crate::support::site::finish(command.env("HOOKWRIGHT_TOKEN", token), b"")
    };
    for token in ["", "wrong", &format!("hwt_{}", "0".repeat(48))] {
        assert_has(remote(token).exits(1).stderr, "HOOKWRIGHT_TOKEN");
    }
    assert_has(remote(&format!("{}\r\n", daemon.token())).exits(0).stdout, "synced");
    let nowhere = format!("http://127.0.0.1:{}", free_port());
    assert_has(site.fails(1, &["status", "--server-url", &nowhere]), &format!("cannot reach a daemon at {nowhere}"));
}
