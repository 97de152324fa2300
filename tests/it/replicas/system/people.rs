//! Votes, pauses, labels and the records of calls, whichever replica is asked.

use http::Method;

use super::{replicas, site_on};
use crate::support::postgres::SHARED;
use crate::support::*;

const CONFIG: &str = r#"
workflows:
  w:
    labels: { n: "{{ input.n }}" }
    steps:
      - { name: a, url: BACKEND/a }
      - { name: b, url: BACKEND/b, approval: { count: 2 }, retry: { max: 1 } }
principals: { ada: { type: user, roles: [operator] }, bo: { type: user, roles: [operator] } }
"#;

#[test]
fn one_person_who_approves_at_two_replicas_at_once_counts_once() {
    let backend = Backend::start();
    let site = site_on(&SHARED, CONFIG, &backend);
    let daemons = replicas::<2>(&site);
    daemons.iter().for_each(|it| drop(it.wait_status("the config", |status| status["applied"]["revision"] == 1)));
    let tokens = ["ada", "bo"].map(|subject| site.token(subject));
    for n in 0..10 {
        let id = daemons[n % 2].start_run("default/w", json!({"n": n}));
        daemons[0].wait_run(&id, "paused");
        for (token, loser) in tokens.iter().zip([403, 409]) {
            assert_eq!(backend.count("/b"), n);
            let approve = |it: &Daemon| it.call_as(token, Method::POST, &format!("/runs/{id}/approve"), None).status;
            let mut statuses = std::thread::scope(|scope| {
                daemons.each_ref().map(|it| scope.spawn(move || approve(it))).map(|thread| thread.join().unwrap())
            });
            statuses.sort_unstable();
            assert_eq!(statuses, [200, loser]);
        }
        daemons[1].wait_run(&id, "completed");
    }
}

#[test]
fn what_one_replica_has_paused_or_recorded_holds_at_the_other() {
    let backend = Backend::start();
    let site = site_on(&SHARED, &CONFIG.replace("approval: { count: 2 }, ", ""), &backend);
    backend.on("/b", |it| if it.earlier == 0 { Reply::text(500, "down") } else { Reply::echo(it) });
    let [one, other] = replicas(&site);
    one.wait_status("the config", |status| status["applied"]["revision"] == 1);
    one.post("/workflows/default/w/pause", json!({})).expect(200);
    let input = json!({"n": 7, "text": "x".repeat(5000)});
    let id = other.start_run("default/w", input.clone());
    assert_eq!(one.get(&format!("/runs/{id}"))["status"], "queued");
    other.post("/workflows/default/w/resume", json!({})).expect(200);
    one.wait_run(&id, "failed");
    other.post(&format!("/runs/{id}/redrive"), json!({"from": "a"})).expect(200);
    one.wait_run(&id, "completed");
    for daemon in [one, other] {
        assert_eq!(daemon.get("/runs?label=n%3D7&search=XXX")[0]["id"], id);
        let calls = daemon.get(&format!("/runs/{id}/calls"));
        assert_eq!(Vec::from_iter(items(&calls).iter().map(|it| it["status"].clone())), [200, 500, 200, 200]);
        assert!(items(&calls).iter().all(|it| it["request_body"] == input));
    }
}
