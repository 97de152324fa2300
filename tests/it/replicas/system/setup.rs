//! Getting onto PostgreSQL: the first start, `migrate`, and databases that are not fit.

use super::{SHARED, SOURCE, query, replicas, site_on};
use crate::support::{Backend, Site, assert_has, json, text};

#[test]
fn replicas_that_start_together_make_one_store_and_one_revision() {
    let site = site_on(&SHARED, "", &Backend::start());
    site.ok(&["plan", "config"]);
    assert_eq!(site.count("pg_namespace WHERE nspname = 'hookwright'"), 0, "a plan must not create a store");
    let daemons = replicas::<4>(&site);
    daemons[3].wait_status("the first sync", |status| status["applied"]["revision"] == 1);
    assert_eq!(["store", "revisions", "leases"].map(|table| site.count(table)), [1, 1, 4]);
    assert_has(site.fails(1, &["backup", "copy.db"]), "pg_dump");
}

#[test]
fn a_newer_store_or_a_schema_that_is_not_ours_is_refused_untouched() {
    let newer = site_on(&SHARED, "", &Backend::start());
    newer.ok(&["apply", "config", "--yes"]);
    query(&newer, "UPDATE store SET format = 99");
    assert_has(newer.fails(1, &["serve", "config"]), "format 99, newer than");

    let foreign = site_on(&SHARED, "", &Backend::start());
    query(&foreign, "CREATE SCHEMA hookwright; CREATE TABLE hookwright.invoices ()");
    assert_has(foreign.fails(1, &["serve", "config"]), "is not a hookwright store");
    assert_eq!(foreign.count("pg_tables WHERE schemaname = 'hookwright'"), 1);
}

#[test]
fn secrets_need_the_key_in_the_environment() {
    let site = site_on(&SHARED, "", &Backend::start());
    let key = site.variable("HOOKWRIGHT_KEY").to_owned();
    let set = |site: &Site| site.run_with_input(&["secret", "set", "TOKEN"], "hunter2");
    let site = site.env("HOOKWRIGHT_KEY", "");
    assert_has(set(&site).exits(1).stderr, "set HOOKWRIGHT_KEY");
    let site = site.env("HOOKWRIGHT_KEY", key);
    set(&site).exits(0);
    assert_has(site.env("HOOKWRIGHT_KEY", "another").fails(1, &["serve", "--listen", "127.0.0.1:0"]), "is wrong");
}

#[test]
fn migrate_copies_a_stopped_store_whose_live_runs_then_go_on() {
    let backend = Backend::start();
    let gate = backend.hold("/slow");
    let yaml = r#"workflows: { work: { source: app, labels: { n: "{{ input.number }}" },
        steps: [{ name: first, url: BACKEND/first }, { name: hear, type: callback, result_path: null },
        { name: slow, url: BACKEND/slow, headers: { authorization: "${TOKEN}" } }] } }"#;
    let (old, target) = (Site::on_sqlite(), Site::on_postgres(&SHARED.url()));
    old.configure(&format!("{SOURCE}{yaml}"), &backend);
    old.run_with_input(&["secret", "set", "TOKEN"], "hunter2").exits(0);
    let daemon = old.serve();
    let [waiting, calling] = [1, 2].map(|number| daemon.send("app", "go", json!({"number": number, "text": "a\0b"})));
    let [first, second] = [&waiting, &calling].map(|run| daemon.wait_run(run, "paused")["callback_token"].clone());
    daemon.post(&format!("/callback/{}", text(&second)), json!({})).expect(200);
    backend.wait("/slow", 1);
    let (token, migrate) = (daemon.token().to_owned(), ["migrate", "--to", target.variable("HOOKWRIGHT_STORE")]);
    assert_has(old.fails(1, &migrate), "stop it first");
    drop(daemon);

    assert_eq!(old.json(&migrate)["tables"]["runs"], 2);
    assert_has(old.fails(1, &migrate), "name an empty database");
    let elsewhere = Site::on_postgres(&SHARED.url());
    let again = ["migrate", "--to", elsewhere.variable("HOOKWRIGHT_STORE")];
    for command in [&["serve", "--listen", "127.0.0.1:0"][..], &["runs", "cancel", &waiting], &again] {
        assert_has(old.fails(1, command), "was migrated to");
    }
    assert_eq!(old.json(&["runs", "list"])[0]["id"], *calling);
    gate.open();
    let new = Site::on_sqlite()
        .env("HOOKWRIGHT_STORE", migrate[2])
        .env("HOOKWRIGHT_KEY", old.read(".hookwright/state.db.key"));
    let daemon = new.serve_with(&[]);
    daemon.call_as(&token, http::Method::POST, &format!("/callback/{}", text(&first)), None).expect(200);
    daemon.call_as(&token, http::Method::GET, "/status", None).expect(200);
    for (run, number) in [(&waiting, 1), (&calling, 2)] {
        assert_eq!(daemon.wait_run(run, "completed")["output"], json!({"number": number, "text": "a\0b"}));
    }
    assert!(backend.requests("/slow").iter().all(|request| request.header("authorization") == "hunter2"));
    assert_eq!(daemon.get("/runs?label=n%3D1")[0]["id"], waiting);
    assert_eq!(daemon.get(&format!("/runs/{waiting}/calls"))[0]["request_body"]["text"], "a\0b");
}
