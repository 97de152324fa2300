//! The examples, the quickstart and `init`.

use super::{example_folders, in_repository};
use crate::support::site::finish;
use crate::support::{Site, assert_has, free_port, items, json, text, wait_for};

#[test]
fn every_example_is_valid_and_has_cases_that_pass() {
    let site = Site::on_sqlite();
    for folder in example_folders() {
        assert_eq!(site.json(&["validate", &folder]), json!({"errors": [], "warnings": []}), "{folder}");
        let report = site.json(&["test", &folder]);
        assert!(report["passed"].as_u64() > Some(0), "{folder} has no cases");
    }
}

#[test]
fn the_quickstart_prints_a_line_that_shows_a_run_and_its_hook() {
    // The example calls the daemon at its default port, which may be taken, so this serves a copy with another.
    let (site, address) = (Site::new(), format!("127.0.0.1:{}", free_port()));
    for entry in std::fs::read_dir(in_repository("examples/quickstart")).unwrap().map(Result::unwrap) {
        let content = std::fs::read_to_string(entry.path()).unwrap().replace("127.0.0.1:8888", &address);
        site.write(&format!("examples/quickstart/{}", entry.file_name().display()), content);
    }
    assert_has(site.read("examples/quickstart/orders.yaml"), &address);
    let daemon = site.serve_with(&["examples/quickstart", "--listen", &address]);
    let line = wait_for("the line to paste", || {
        daemon.stdout().lines().find(|line| line.contains(" send ")).map(String::from)
    });

    let shown = finish(&mut site.program("sh", &["-c", &line]), b"").exits(0).stdout;
    let mut rest = &*shown;
    for part in [
        "shop/fulfil",
        "charge",
        "review skipped",
        "ship",
        "completed",
        "ops/announce",
        "post",
        "An order of 42 was shipped",
    ] {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part:?} is missing or out of order in:\n{shown}")).1;
    }
    assert_eq!(daemon.wait_runs("ops/announce", "completed", 1)[0]["principal"], "announcer");
}

#[test]
fn init_writes_a_tree_that_works_and_is_wired_to_both_schemas() {
    let site = Site::new();
    assert_has(site.ok(&["init", "my tree"]), "hookwright test 'my tree'");
    assert_has(site.ok(&["test", "my tree"]), "2 cases passed.");
    let plan = site.json(&["plan", "my tree"]);
    assert_eq!(plan["warnings"], json!([]));
    assert!(items(&plan["changes"]).iter().any(|change| text(&change["kind"]) == "hook"));
    for (file, command) in
        [("orders.yaml", &["schema"][..]), ("notify.yaml", &["schema"]), ("orders.test.yaml", &["schema", "--tests"])]
    {
        let content = site.read(&format!("my tree/{file}"));
        let schema = content.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
        assert_eq!(site.read(&format!("my tree/{schema}")), site.ok(command));
    }
}

#[test]
fn init_overwrites_nothing() {
    let site = Site::on_sqlite();
    site.write("orders.test.yaml", "mine");
    assert_has(site.fails(1, &["init"]), "orders.test.yaml exists already");
    assert_eq!(site.read("orders.test.yaml"), "mine");
    assert!(!site.path("orders.yaml").exists() && !site.path("schema").exists());
    assert_has(site.fails(1, &["init", "orders.test.yaml"]), "cannot create");
}
