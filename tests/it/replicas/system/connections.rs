//! A connection's limits, its hold and the signing key are the same on all replicas.

use http::Method;

use super::{SHARED, replicas, site_on};
use crate::support::daemon::Answer;
use crate::support::*;

fn config(connection: &str) -> String {
    format!(
        "connections: {{ api: {{ url: BACKEND, retry: {{ max: 1 }}, {connection} }} }}
workflows:
  one: {{ source: app, events: one, steps: [{{ name: call, connection: api, url: /x }}] }}
  two: {{ source: app, events: two, steps: [{{ name: call, connection: api, url: /x }}] }}"
    )
}

/// Each replica starts this many runs, of its own workflow, at the same time.
fn flood(daemons: &[Daemon; 2], each: usize) {
    std::thread::scope(|scope| {
        for (daemon, r#type) in daemons.iter().zip(["one", "two"]) {
            scope.spawn(move || (0..each).for_each(|_| drop(daemon.send("app", r#type, json!({})))));
        }
    });
}

#[test]
fn a_rate_limit_and_max_concurrency_hold_over_both() {
    let backend = Backend::start();
    let (gate, site) =
        (backend.hold("/x"), site_on(&SHARED, &config("rate_limit: 25/h, max_concurrency: 3"), &backend));
    let daemons = replicas::<2>(&site);
    // Each would have counted before the other's commit could be seen.
    let linger = "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.03); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON permits INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION linger()";
    super::query(&site, linger);
    flood(&daemons, 30);
    backend.wait("/x", 3);
    assert_eq!((site.count("calls WHERE replica IS NOT NULL"), backend.count("/x")), (3, 3));
    gate.open();
    wait_until("the limit to be used up", || site.count("runs WHERE status = 'completed'") >= 25);
    flood(&daemons, 1);
    assert_eq!((site.count("calls WHERE replica IS NULL"), backend.count("/x")), (37, 25));
    let turns =
        ["one", "two"].map(|it| site.count(&format!("runs WHERE status = 'completed' AND workflow = 'default/{it}'")));
    assert!(turns.iter().all(|turns| *turns >= 11), "{turns:?}");
}

#[test]
fn a_hold_that_one_is_told_of_binds_the_other_until_either_is_told_to_resume() {
    let backend = Backend::start();
    backend.on("/x", |it| {
        Reply::raw((
            http::StatusCode::from_u16(if it.earlier == 0 { 429 } else { 200 }).unwrap(),
            [("retry-after", "600")],
        ))
    });
    let site = site_on(&SHARED, &config(""), &backend);
    let [first, second] = replicas::<2>(&site);
    first.wait_run(&first.send("app", "one", json!({})), "failed");
    let id = second.send("app", "two", json!({}));
    assert_eq!((site.count("calls WHERE replica IS NULL"), backend.count("/x")), (1, 1));
    first.post("/connections/api/resume", json!({})).expect(200);
    second.wait_run(&id, "completed");
}

#[test]
fn both_sign_with_one_key_even_if_they_need_it_together() {
    let backend = Backend::start();
    let site = site_on(&SHARED, &config("auth: { type: identity, audience: api }"), &backend);
    let daemons = replicas::<2>(&site);
    flood(&daemons, 2);
    let ids = backend
        .wait("/x", 4)
        .into_iter()
        .map(|it| jsonwebtoken::decode_header(&it.header("authorization")[7..]).unwrap().kid);
    let ids = Vec::from_iter(std::collections::BTreeSet::from_iter(ids.flatten()));
    for daemon in &daemons {
        let keys = Answer::to(daemon.request(Method::GET, "/.well-known/jwks.json")).expect(200);
        assert_eq!(Vec::from_iter(items(&keys["keys"]).iter().map(|key| text(&key["kid"]))), ids);
    }
    assert_eq!(ids.len(), 1);
}
