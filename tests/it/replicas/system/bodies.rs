//! The bodies of one run on several replicas, and in a store that is migrated.

use std::collections::{BTreeMap, BTreeSet};

use super::{SHARED, SOURCE, query, replicas, site_on};
use crate::support::{Backend, Site, items, json, text};

const CONFIG: &str = r#"
workflows:
  w:
    steps:
      - name: each
        type: map
        items: "{{ input.items }}"
        max_concurrency: 12
        steps:
          - { name: take, url: BACKEND/take, undo: [{ name: give_back, url: BACKEND/give_back, input: "{{ item }}" }] }
          - { name: ask, type: pass, if: input.asks, requires_approval: true }
          - { name: use, url: BACKEND/use }
      - { name: stop, type: fail, error: called off }
    finally: [{ name: report, url: BACKEND/report, input: "{{ outcome }}" }]
"#;

/// The items that a path was called for, in order and without repeats. Each must have had one key.
fn called_for(backend: &Backend, path: &str) -> Vec<u32> {
    let (mut keys, mut order) = (BTreeMap::new(), Vec::new());
    for call in backend.requests(path) {
        let (item, key) = (call.body.parse().unwrap(), call.header("idempotency-key").to_owned());
        match keys.insert(item, key.clone()) {
            Some(earlier) => assert_eq!(earlier, key, "{path} for {item}"),
            None => order.push(item),
        }
    }
    order
}

#[test]
fn bodies_spread_over_replicas_outlive_one_of_them_and_are_undone_newest_first() {
    let backend = Backend::start();
    let gate = backend.hold("/take");
    let site = site_on(&SHARED, CONFIG, &backend).env("HOOKWRIGHT_STEPS__MAX_PER_HOST", 4);
    let [a, b, _c] = replicas(&site);
    let id = a.start_run("default/w", json!({"items": Vec::from_iter(0..60), "asks": false}));
    backend.wait("/take", 12);
    assert_eq!(query(&site, "SELECT count(DISTINCT replica) FROM calls"), ["3"]);
    assert_eq!(site.count("frames"), 12, "only the items under way are stored");
    drop(a);
    gate.open();

    let run = b.wait_run(&id, "failed");
    let taken = items(&run["events"]).iter().filter(|event| event["step"] == "take" && event["type"] == "completed");
    let newest_first: Vec<u32> = taken.rev().map(|event| text(&event["item"]).parse().unwrap()).collect();
    assert_eq!(called_for(&backend, "/give_back"), newest_first);
    for path in ["/take", "/use", "/give_back"] {
        assert_eq!(BTreeSet::from_iter(called_for(&backend, path)), (0..60).collect(), "{path}");
    }
    assert_eq!((backend.all().last().unwrap().json(), backend.count("/report")), (json!("failed"), 1));
}

#[test]
fn of_three_replicas_that_decide_each_items_gate_at_once_one_does() {
    let backend = Backend::start();
    let site = site_on(&SHARED, CONFIG, &backend);
    let daemons = replicas::<3>(&site);
    let id = daemons[0].start_run("default/w", json!({"items": Vec::from_iter(0..9), "asks": true}));
    daemons[0].wait_run(&id, "paused");
    let path = &format!("/runs/{id}/steps/ask/approve");
    let approved = std::thread::scope(|scope| {
        let deciders = daemons.each_ref().map(|daemon| {
            let approve = move |item: &u32| daemon.post(path, json!({"item": item.to_string()})).status == 200;
            scope.spawn(move || (0..9).filter(approve).count())
        });
        deciders.map(|decider| decider.join().unwrap())
    });
    daemons[1].wait_run(&id, "failed");
    assert_eq!([approved.iter().sum(), backend.count("/use"), backend.count("/give_back")], [9; 3]);
}

#[test]
fn migrate_takes_along_live_bodies_and_the_undos_that_they_owe() {
    let backend = Backend::start();
    let (old, target) = (Site::on_sqlite(), Site::on_postgres(&SHARED.url()));
    old.configure(&format!("{SOURCE}{CONFIG}"), &backend);
    let daemon = old.serve();
    let id = daemon.start_run("default/w", json!({"items": [0, 1, 2], "asks": true}));
    daemon.wait_run(&id, "paused");
    old.ok(&["runs", "approve", &id, "--item", "1"]);
    backend.wait("/use", 1);
    daemon.wait_run(&id, "paused");
    daemon.stop();

    let store = target.variable("HOOKWRIGHT_STORE");
    assert_eq!(old.json(&["migrate", "--to", store])["tables"]["frames"], 5);
    let new = Site::on_sqlite().env("HOOKWRIGHT_STORE", store);
    let daemon = new.serve_with(&[]);
    ["0", "2"].into_iter().for_each(|item| drop(new.ok(&["runs", "approve", &id, "--item", item])));
    daemon.wait_run(&id, "failed");
    assert_eq!(["/take", "/use", "/give_back", "/report"].map(|path| backend.count(path)), [3, 3, 3, 1]);
}
