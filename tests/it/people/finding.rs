//! Titles, labels, and the filters of a list.

use http::Method;

use super::{assert_refused, run, site};
use crate::support::*;

const CONFIG: &str = r#"
workflows:
  order:
    title: "Order {{ input.id }} of {{ input.customer.name }}"
    labels: { order: "{{ input.id }}", tier: "{{ input.customer.tier }}" }
    steps:
      - { name: no, type: fail, if: has(input.bad), error: "the warehouse is Closed" }
      - { name: child, type: workflow, workflow: part, if: has(input.split) }
      - { name: each, type: map, if: has(input.large), items: [1], steps: [{ name: ask, type: pass, requires_approval: true }] }
  part: { steps: [{ name: work, type: pass }] }
"#;

#[track_caller]
fn found(site: &Site, filters: &str) -> Vec<String> {
    let list = site.json(&words(&format!("runs list {filters}")));
    items(&list).iter().rev().map(|run| text(&run["id"]).to_owned()).collect()
}

#[test]
fn each_filter_finds_its_runs_and_they_combine() {
    let backend = Backend::start();
    let site = site(CONFIG, &backend);
    let daemon = site.serve();
    let order = |id: u32, name: &str, tier: &str, more: &str, status: &str| {
        run(&daemon, "order", json!({"id": id, "customer": {"name": name, "tier": tier}, more: "say \"hi\""}), status)
    };
    let (a, b) = (&*order(7, "Émile", "gold", "bad", "failed"), &*order(70, "100%_b", "gold", "split", "completed"));
    let (c, child) = (&*order(8, "c", "a=b", "large", "paused"), &*found(&site, "--workflow default/part").remove(0));
    let created = text(&daemon.get(&format!("/runs/{c}"))["created_at"]).to_owned();
    for (filters, expected) in [
        ("--label order=7", &[a][..]),
        ("--label tier=gold", &[a, b]),
        ("--label tier=gold --label order=70", &[b]),
        ("--label tier=gold --status failed", &[a]),
        ("--label tier=a=b --needs-approval", &[c]),
        ("--label tier=gold --needs-approval", &[]),
        ("--label order=9", &[]),
        ("--search éMILE", &[a]),
        ("--search closed", &[a]),
        ("--search %_ --top-level", &[b]),
        ("--search \"hi\" --workflow default/order", &[a, b, c]),
        (&format!("--search {c}"), &[c]),
        ("--needs-approval", &[c]),
        ("--since 1h", &[a, b, child, c]),
        ("--until 1h", &[]),
        ("--since 2020-01-31 --top-level", &[a, b, c]),
        (&format!("--since {created}"), &[c]),
        (&format!("--until {created} --top-level"), &[a, b]),
    ] {
        assert_eq!(found(&site, filters), expected, "{filters}");
    }
    let cut = site.run(&words("runs list --label tier=gold --limit 1")).exits(0);
    assert_has(&cut.stdout, "Order 70 of 100%_b");
    assert_has(&cut.stderr, "--limit");
    assert_eq!(site.run(&words("runs list --label tier=gold --limit 2")).exits(0).stderr, "");
}

#[test]
fn a_title_is_redacted_and_a_mistake_in_it_stops_no_run() {
    let backend = Backend::start();
    let site = site(CONFIG, &backend).env("HOOKWRIGHT_SECRET_KEY", "a-known-secret");
    let daemon = site.serve();
    let caption = |input: Value| {
        let run = daemon.get(&format!("/runs/{}", run(&daemon, "order", input, "completed")));
        json!([run["title"], run["labels"]])
    };
    assert_eq!(caption(json!({"id": 1})), json!(["Order 1 of ?", {"order": "1"}]));
    assert_eq!(caption(json!({"id": "a-known-secret"})), json!(["Order [REDACTED] of ?", {"order": "[REDACTED]"}]));
    assert!(text(&caption(json!({"id": "x".repeat(100_000)}))[0]).chars().count() <= 201);
    caption(json!({"id": "set-only-later \u{1b}[2J"}));
    assert_lacks(site.ok(&words("runs list")), "\u{1b}[2J");
    assert_eq!(found(&site, "--search only-later").len(), 1);
    site.run_with_input(&words("secret set LATER"), "set-only-later").exits(0);
    wait_until("the secret to be known", || !daemon.get("/runs").to_string().contains("set-only-later"));
    for search in ["only-later", "known-secret"] {
        assert_eq!(found(&site, &format!("--search {search}")), [""; 0]);
    }
}

#[test]
fn a_filter_that_is_misspelt_is_an_error_and_nobody_finds_what_they_may_not_read() {
    let backend = Backend::start();
    let reader = "roles: { narrow: { permissions: ['workflow:default:part:read'] } }\nprincipals: { pat: { type: user, roles: [narrow] } }";
    let site = site(&format!("{CONFIG}{reader}"), &backend);
    let daemon = site.serve();
    run(&daemon, "order", json!({"id": 7}), "completed");
    let get = |token: &str, path: &str| daemon.call_as(token, Method::GET, path, None);
    assert_refused(get(daemon.token(), "/runs?lable=order%3D7"), 400, "label");
    assert_refused(get(daemon.token(), "/runs?label=order"), 400, "NAME=VALUE");
    assert_refused(get(daemon.token(), "/runs?since=yesterday"), 400, "is not a time");
    assert_has(site.fails(1, &words("runs list --workflow default/ordre")), "default/order");
    let pat = daemon.token_for("pat");
    for path in ["/runs?label=order%3D7", "/runs?search=order"] {
        assert_eq!((items(&daemon.get(path)).len(), get(&pat, path).expect(200)), (1, json!([])));
    }

    site.configure("workflows: { other: { steps: [{ name: work, type: pass }] } }", &backend);
    crate::git::repository::sync(&daemon);
    assert_eq!(found(&site, "--workflow default/order").len(), 1);
}

#[test]
fn retention_takes_a_runs_labels_calls_and_checkpoints() {
    let (backend, yaml) = (
        Backend::start(),
        r#"
workflows:
  w:
    labels: { a: b }
    steps: [{ name: a, url: BACKEND/a }, { name: b, url: BACKEND/b }, { name: c, type: fail, if: has(input.bad) }, { name: d, type: pass }]
"#,
    );
    let site = Site::on_sqlite();
    site.configure(yaml, &backend);
    let daemon = site.serve();
    run(&daemon, "w", json!({"bad": "x".repeat(5000)}), "failed");
    run(&daemon, "w", json!({}), "completed");
    daemon.stop();
    let rows = |table: &str| {
        let database = rusqlite::Connection::open(site.path(".hookwright/state.db")).unwrap();
        database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, u32>(0)).unwrap()
    };
    let tables = ["labels", "attempts", "checkpoints"];
    assert_eq!(tables.map(rows), [2, 4, 2]);
    let mut command = site.command(&words("serve config --listen 127.0.0.1:0"));
    command.env("HOOKWRIGHT_RETENTION__RETENTION_DAYS", "0");
    let daemon = Daemon::spawn(&site, command, &[]);
    wait_until("retention", || daemon.get("/runs") == json!([]));
    assert_eq!((tables.map(rows), rows("uses")), ([0; 3], 0));
}
