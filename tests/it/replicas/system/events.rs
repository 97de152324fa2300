//! Events and runs that arrive together on different replicas.

use std::sync::Barrier;

use super::{SHARED, query, replicas, site_on};
use crate::support::{Backend, Daemon, Value, json, text, wait_until};

const ROUNDS: usize = 150;

/// Round after round, each replica does one of two parts at the same moment. Returns what those have given.
fn together(daemons: &[Daemon; 2], play: impl Fn(&Daemon, usize, usize) -> Value + Sync) -> Vec<[Value; 2]> {
    daemons.iter().for_each(|daemon| _ = daemon.token());
    let (barrier, play) = (&Barrier::new(2), &play);
    let round = |round: usize| {
        let part = |part: usize| {
            barrier.wait();
            play(&daemons[(part + round) % 2], part, round)
        };
        std::thread::scope(|scope| [0, 1].map(|it| scope.spawn(move || part(it))).map(|thread| thread.join().unwrap()))
    };
    (0..ROUNDS).map(round).collect()
}

fn emit(daemon: &Daemon, r#type: &str, id: usize) -> Value {
    daemon.post(&format!("/events/app/{type}"), json!({"id": id})).expect(202)
}

#[test]
fn an_event_meets_a_run_that_reaches_its_await_on_another_replica() {
    let yaml = "workflows: { w: { source: app, events: go, steps: [
        { name: gate, type: pass, requires_approval: true },
        { name: paid, type: await, source: app, events: paid, match: incoming.id == input.id }] } }";
    let site = site_on(&SHARED, yaml, &Backend::start());
    let daemons = replicas::<2>(&site);
    let runs = Vec::from_iter((0..ROUNDS).map(|id| daemons[0].send("app", "go", json!({"id": id}))));
    // A commit is slowed, so that each side has looked for the other before either can be seen.
    query(
        &site,
        "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.02); RETURN NULL; END'",
    );
    for table in ["waits", "event_keys"] {
        let when = "INITIALLY DEFERRED FOR EACH ROW";
        query(
            &site,
            &format!("CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON {table} {when} EXECUTE FUNCTION linger()"),
        );
    }
    together(&daemons, |daemon, part, id| match part {
        0 => daemon.post(&format!("/runs/{}/approve", runs[id]), json!({})).expect(200),
        _ => emit(daemon, "paid", id),
    });
    daemons[1].wait_runs("default/w", "completed", ROUNDS);
}

#[test]
fn an_event_wakes_or_cancels_a_run_that_is_created_on_another_replica_just_if_it_comes_second() {
    let rule = "source: app, events: done, match: incoming.id == input.id";
    let yaml = format!(
        "workflows:
          woken: {{ source: app, events: go, steps: [{{ name: a, type: await, {rule} }}] }}
          cancelled: {{ source: app, events: go, cancel_on: [{{ {rule} }}], steps: [{{ name: a, type: callback }}] }}"
    );
    let site = site_on(&SHARED, &yaml, &Backend::start());
    let daemons = replicas::<2>(&site);
    let rounds = together(&daemons, |daemon, part, id| emit(daemon, ["go", "done"][part], id));
    let mut met = 0;
    for [go, done] in &rounds {
        let is_second = text(&done["event_id"]) > text(&go["event_id"]);
        let statuses =
            [0, 1].map(|run| daemons[run].get(&format!("/runs/{}", text(&go["runs"][run])))["status"].take());
        assert_eq!(statuses, if is_second { ["cancelled", "completed"] } else { ["paused"; 2] }, "{go} {done}");
        met += usize::from(is_second);
    }
    assert!(0 < met && met < ROUNDS, "the requests did not race: {met}");
}

#[test]
fn dedupe_debounce_and_when_busy_hold_across_replicas() {
    let workflow =
        |name, fields| format!("  {name}: {{ source: app, {fields}, steps: [{{ name: a, type: callback }}] }}\n");
    let yaml = [
        workflow("dedupe", "dedupe: { key: '{{ input.id }}', window: 1h }"),
        workflow("debounce", "debounce: { key: '{{ input.id }}', period: 1h }"),
        workflow("skip", "concurrency: { key: '{{ input.id }}', when_busy: skip }"),
        workflow("cancel", "concurrency: { key: '{{ input.id }}', when_busy: cancel_running }"),
    ];
    let site = site_on(&SHARED, &format!("workflows:\n{}", yaml.concat()), &Backend::start());
    let daemons = replicas::<2>(&site);
    together(&daemons, |daemon, _, id| emit(daemon, "go", id));
    for (workflow, statuses) in [
        ("dedupe", &["paused"][..]),
        ("debounce", &["queued", "cancelled"]),
        ("skip", &["paused"]),
        ("cancel", &["paused", "cancelled"]),
    ] {
        let workflow = format!("default/{workflow}");
        wait_until("the runs", || {
            statuses.iter().all(|status| daemons[0].wait_runs(&workflow, status, ROUNDS).len() == ROUNDS)
        });
        assert_eq!(site.count(&format!("runs WHERE workflow = '{workflow}'")), statuses.len() * ROUNDS);
    }
}
