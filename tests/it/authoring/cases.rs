//! `hookwright test`, on cases that hold.

use super::{in_repository, shop};
use crate::support::{Backend, Site, assert_has, items, json};

const CASES: &str = include_str!("shop/shop.test.yaml");

#[test]
fn every_kind_of_step_and_expectation_plays_on_the_real_engine() {
    // The daemon's own secrets must not reach a case.
    let site = shop(CASES).env("HOOKWRIGHT_SECRET_PAY_KEY", "the-real-key");
    let printed = site.ok(&["test", "config"]);
    assert!(printed.starts_with("ok    a rejected card is reported  (shop.test.yaml:7)\n"), "{printed}");
    assert!(printed.ends_with(&format!("\n{} cases passed.\n", CASES.matches("- name:").count())), "{printed}");
    assert!(!site.path(".hookwright").exists());
}

#[test]
fn bodies_cleaning_up_and_cancels_play_on_the_real_engine() {
    let cases = include_str!("shop/fleet.test.yaml");
    let report = shop(cases).json(&["test", "config"]);
    assert_eq!(report["passed"], cases.matches("- name:").count());
    let case = items(&report["cases"]).iter().find(|it| it["name"] == "an undo that fails is named with its item");
    let failed = json!([{"body": "undo", "step": "refill/eu/1", "error": "HTTP 404 Not Found"}]);
    assert_eq!(case.unwrap()["runs"][0]["failed_cleanups"], failed);
}

#[test]
fn later_events_wake_cancel_and_replace_runs_on_the_real_engine() {
    let (site, cases) = (Site::on_sqlite(), include_str!("shop/billing.test.yaml"));
    site.write("config/billing.yaml", include_str!("shop/billing.yaml"));
    site.write("config/billing.test.yaml", cases);
    assert_eq!(site.json(&["test", "config"])["passed"], cases.matches("- name:").count());
}

#[test]
fn the_json_tells_what_happened_and_is_the_same_each_time() {
    let site = shop(CASES);
    let report = site.json(&["test", "config"]);
    assert_eq!(report, site.json(&["test", "config"]));
    assert_eq!((&report["failed"], &report["errors"]), (&json!(0), &json!([])));
    let looping = items(&report["cases"]).iter().find(|case| case["dead_deliveries"] != json!([])).unwrap();
    assert_eq!(looping["name"], "hooks that trigger each other stop at the hop limit");
    assert_eq!(looping["runs"][2]["path"], json!(["post"]));
}

#[test]
fn nothing_is_called() {
    let backend = Backend::start();
    let site = Site::with_config("workflows: {w: {steps: [{name: call, url: 'BACKEND/x'}]}}", &backend);
    site.write(
        "config/a.test.yml",
        "tests: [{name: listed, workflow: w, steps: {call: 200}}, {name: not, workflow: w}]",
    );
    assert_has(site.run(&["test", "config"]).exits(1).stdout, "1 case failed, 1 passed.");
    assert!(backend.all().is_empty());
}

#[test]
fn a_file_as_windows_saves_it_gives_the_same_result() {
    let cases = "---\n---\ntests:\n  - name: größer\n    workflow: tell\n    steps: { post: 200 }\n---\ntests:\n";
    let site = shop(format!("\u{feff}{}", cases.replace('\n', "\r\n")));
    assert_eq!(site.ok(&["test", "config"]), "ok    größer  (shop.test.yaml:4)\n\n1 case passed.\n");
}

#[test]
fn a_tree_without_cases_says_so_and_a_broken_one_fails() {
    let site = shop("");
    let output = site.run(&["test", "config"]).exits(0);
    assert_has(output.stdout, "There are no cases");
    assert_has(output.stderr, "this file has no cases");
    site.write("config/more.yaml", "workflows: {w: {steps: [{name: a, type: pass, goto: nowhere}]}}");
    assert_has(site.fails(1, &["test", "config"]), "more.yaml:1:");
    let missing = site.run(&["test", "elsewhere", "--format", "json"]).exits(1).json();
    assert_has(missing["errors"][0]["message"].to_string(), "elsewhere");
}

#[test]
fn the_schema_in_the_repository_is_current() {
    let stored = std::fs::read_to_string(in_repository("schema/tests.schema.json")).unwrap();
    let is_current = Site::on_sqlite().ok(&["schema", "--tests"]) == stored;
    assert!(is_current, "run `cargo run -- schema --tests > schema/tests.schema.json`");
}

#[test]
fn the_schema_describes_every_field_and_allows_no_other() {
    let schema = Site::on_sqlite().json(&["schema", "--tests"]);
    let objects = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let objects: Vec<_> = objects.filter(|object| object["properties"].is_object()).collect();
    assert!(objects.len() >= 10);
    for object in objects {
        assert_eq!(object["additionalProperties"], false, "{object}");
        for (name, field) in object["properties"].as_object().unwrap() {
            assert!(field["description"].is_string(), "{name}");
        }
    }
}
