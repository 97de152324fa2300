//! Three replicas under load, while they and their database fail.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use rustix::process::Signal;

use super::{Postgres, SHARED, query, replicas, site_on};
use crate::support::daemon::{Answer, HTTP};
use crate::support::{Backend, Daemon, Site, Value, history, json, text, wait_until};

const CONFIG: &str = r#"
workflows:
  order:
    source: app
    steps:
      - { name: first, url: BACKEND/first }
      - { name: each, type: map, items_path: $.items, url: BACKEND/each, result_path: $.items }
      - { name: rest, type: wait, seconds: 0.05 }
      - { name: last, url: BACKEND/last }
  note: { steps: [{ name: note, url: BACKEND/note, input: { run: "{{$.event.execution_id}}" } }] }
principals:
  notifier: { type: service_account, roles: [operator] }
hooks:
  after-order: { on: "execution:default:order:completed", workflow: default/note, principal: notifier }
"#;
const CLOCK: &str = r#"
sources: { clock: { type: cron, schedule: "* * * * * *" } }
workflows: { tick: { source: clock, steps: [{ name: tick, type: pass }] } }
"#;

/// Keeps a few runs under way on each replica, and remembers those that were accepted.
#[derive(Default)]
struct Load {
    accepted: Mutex<Vec<String>>,
    is_over: AtomicBool,
}

impl Load {
    fn send_to(&self, url: &str, backend: &Backend) {
        while !self.is_over.load(Ordering::Relaxed) {
            let request = HTTP.post(format!("{url}/events/app/order")).timeout(Duration::from_secs(2));
            let has_room = self.accepted.lock().len() < backend.count("/last") + 30;
            match has_room.then(|| request.json(&json!({"items": [1, 2, 3]})).send().and_then(|it| it.json::<Value>()))
            {
                Some(Ok(answer)) if answer["runs"].is_array() => {
                    self.accepted.lock().push(text(&answer["runs"][0]).into())
                }
                _ => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    fn goes_on(&self) {
        let goal = self.accepted.lock().len() + 40;
        wait_until("more events to be accepted", || self.accepted.lock().len() >= goal);
    }
}

/// Ends the load also when the test fails.
struct EndOf<'a>(&'a Load);

impl Drop for EndOf<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
    }
}

fn check_every_run(site: &Site, daemon: &Daemon, backend: &Backend, accepted: &[String]) {
    let unfinished = "runs WHERE status <> 'completed' AND workflow <> 'default/tick'";
    wait_until("every run to end", || site.count(unfinished) + site.count("deliveries WHERE due IS NOT NULL") == 0);
    let orders: BTreeSet<String> =
        query(site, "SELECT lpad(to_hex(id), 16, '0') FROM runs WHERE workflow = 'default/order'")
            .into_iter()
            .collect();
    assert!(accepted.iter().all(|run| orders.contains(run)), "an accepted event was lost");
    for run in &orders {
        let run = daemon.get(&format!("/runs/{run}"));
        let saved: Vec<String> = history(&run).into_iter().filter(|event| event.ends_with(":completed")).collect();
        assert_eq!(saved, ["first:completed", "each:completed", "rest:completed", "last:completed"]);
        assert_eq!(run["output"], json!({"items": [1, 2, 3]}));
    }
    let mut hook_runs = HashMap::<String, HashSet<String>>::new();
    for request in backend.requests("/note") {
        let cause = text(&request.json()["run"]).into();
        hook_runs.entry(cause).or_default().insert(request.header("x-hookwright-run").into());
    }
    assert_eq!(hook_runs.keys().cloned().collect::<BTreeSet<_>>(), orders);
    assert!(hook_runs.values().all(|runs| runs.len() == 1), "a delivery made two runs");
    assert_eq!(site.count("runs WHERE workflow = 'default/note'"), orders.len());
    let ticks = query(site, "SELECT payload FROM events WHERE source = 'clock'");
    assert!(ticks.len() > 3 && ticks.iter().collect::<HashSet<_>>().len() == ticks.len(), "{ticks:?}");
}

#[test]
fn nothing_is_lost_or_saved_twice_through_a_kill_a_freeze_and_a_crash_of_the_database() {
    let (mut server, backend, load) = (Postgres::start(), Backend::start(), Load::default());
    let site = site_on(&server, CONFIG, &backend);
    site.write("config/clock.yaml", CLOCK);
    // The first takes the duties, so that they have to move when it is killed.
    let killed = site.serve();
    let [frozen, steady] = replicas(&site);
    let urls = [&killed, &frozen, &steady].map(|daemon| daemon.url.clone());
    let ticks_go_on = || {
        let before = site.count("events WHERE source = 'clock'");
        wait_until("a cron tick", || site.count("events WHERE source = 'clock'") > before);
    };
    let replacement = std::thread::scope(|scope| {
        let _end = EndOf(&load);
        urls.iter().for_each(|url| drop(scope.spawn(|| load.send_to(url, &backend))));
        load.goes_on();
        drop(killed);
        let replacement = site.serve();
        wait_until("the killed replica's lease to end", || site.count("leases") == 3);
        load.goes_on();
        ticks_go_on();

        frozen.signal(Signal::STOP);
        wait_until("the frozen replica's lease to end", || site.count("leases") == 2);
        load.goes_on();
        ticks_go_on();
        frozen.signal(Signal::CONT);
        wait_until("the thawed replica to join again", || site.count("leases") == 3);
        load.goes_on();

        server.crash();
        for daemon in [&frozen, &steady, &replacement] {
            let answer = Answer::to(daemon.request(Method::POST, "/events/app/order").json(&json!({"items": []})));
            assert_eq!((answer.status, answer.headers.contains_key("retry-after")), (503, true), "{}", answer.text);
        }
        server.resume();
        load.goes_on();
        ticks_go_on();
        replacement
    });
    for daemon in [&frozen, &steady, &replacement] {
        load.accepted.lock().push(daemon.send("app", "order", json!({"items": [1, 2, 3]})));
    }
    check_every_run(&site, &steady, &backend, &load.accepted.lock());
}

#[test]
fn a_replica_that_was_frozen_past_its_lease_cannot_save_its_stale_result() {
    let backend = Backend::start();
    let (stale, fresh) = (crate::support::Gate::default(), crate::support::Gate::default());
    let gates = [stale.clone(), fresh.clone()];
    backend.on("/ask", move |request| {
        crate::support::Reply::json(json!({"answer": request.earlier})).after(&gates[request.earlier.min(1)])
    });
    let site =
        site_on(&SHARED, "workflows: { ask: { source: app, steps: [{ name: ask, url: BACKEND/ask }] } }", &backend);
    let frozen = site.serve();
    let run = frozen.send("app", "ask", json!({}));
    backend.wait("/ask", 1);
    frozen.signal(Signal::STOP);
    let other = site.serve();
    let requests = backend.wait("/ask", 2);
    assert_eq!(requests[0].header("idempotency-key"), requests[1].header("idempotency-key"));

    stale.open();
    frozen.signal(Signal::CONT);
    // It ends only once it has tried to save the call that it has in flight.
    frozen.stop();
    assert_eq!(other.get(&format!("/runs/{run}"))["status"], "running");
    fresh.open();
    assert_eq!(other.wait_run(&run, "completed")["output"], json!({"answer": 1}));
}

#[test]
fn a_call_that_is_queued_again_just_as_its_result_is_saved_is_not_left_for_the_next_step() {
    let yaml = "workflows: { w: { source: app, steps: [
        { name: ask, url: BACKEND/ask }, { name: rest, type: wait, seconds: 0.5 }, { name: last, url: BACKEND/last }] } }";
    let backend = Backend::start();
    // It looks for queued calls several times while the run rests.
    let site = site_on(&SHARED, yaml, &backend).env("HOOKWRIGHT_HOOKS__SNAPSHOT_TTL_SECONDS", 0.1);
    let gate = backend.hold("/ask");
    let daemon = site.serve();
    let run = daemon.send("app", "go", json!({}));
    backend.wait("/ask", 1);
    // What the others do to a replica without a lease. It is committed only once the daemon's write waits for it.
    let requeue = "SET statement_timeout = '60s'; UPDATE calls SET replica = NULL; DO 'BEGIN
        WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))
        LOOP PERFORM pg_sleep(0.01); END LOOP; END'";
    std::thread::scope(|scope| {
        scope.spawn(|| query(&site, requeue));
        let sleepers = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
        wait_until("the call to be queued again", || site.count(sleepers) == 1);
        gate.open();
    });
    daemon.wait_run(&run, "completed");
    assert_eq!((backend.count("/ask"), backend.count("/last"), site.count("calls")), (1, 1, 0));
}
