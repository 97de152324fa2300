//! SIGKILL under load, judged by what the backend saw. `HOOKWRIGHT_TEST_KILLS` sets how many.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::support::backend::Request;
use crate::support::daemon::HTTP;

/// Each call says which event it is for, which stage of the run it is, and which life of the daemon made it.
const CONFIG: &str = r#"
x-call: &call { headers: { X-Event: "{{$$.input.n}}", X-Life: "${LIFE}" } }
sources: { app: { type: event, public: true } }
workflows:
  main:
    source: app
    steps:
      - { <<: *call, name: first, url: BACKEND/1 }
      - { name: branches, type: parallel, branches: [{ <<: *call, name: x, url: BACKEND/2 }, { <<: *call, name: y, url: BACKEND/2 }] }
      - { <<: *call, name: items, type: map, items_path: $.x.items, url: BACKEND/3, max_concurrency: 2, result_path: $.mapped }
      - { name: rest, type: wait, seconds: 10ms }
      - { name: sub, type: workflow, workflow: child, input: "{{$.y}}", result_path: $.child }
      - { <<: *call, name: last, url: BACKEND/5 }
  child:
    steps: [{ <<: *call, name: flaky, url: BACKEND/4, retry: { max: 2, interval: 10ms } }]
  note:
    steps: [{ name: post, url: BACKEND/6, headers: { X-Event: "{{$.event.value.x.n}}", X-Life: "${LIFE}" } }]
hooks:
  done: { on: "execution:default:main:completed", workflow: note, principal: bot }
principals:
  bot: { type: service_account, roles: [operator] }
"#;
/// How many idempotency keys each stage has in one run.
const KEYS: [usize; 6] = [1, 2, 3, 1, 1, 1];
const SENDERS: usize = 3;
/// How many events may be under way. It is more than may be in flight, so that calls queue too.
const BACKLOG: usize = 24;
const IN_FLIGHT: usize = 16;

fn payload(n: usize) -> Value {
    json!({"n": n, "items": [n, n + 1, n + 2]})
}

fn number(call: &Request, header: &str) -> usize {
    call.header(header).parse().unwrap()
}

#[derive(Default)]
struct Load {
    url: String,
    sent: AtomicUsize,
    is_over: AtomicBool,
}

/// Lets the senders go even if the test fails.
struct Ending<'a>(&'a Load);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

impl Load {
    /// Like a real sender, it repeats an event under the same key until that is accepted.
    fn send(&self, backend: &Backend) {
        while !self.is_over.load(SeqCst) {
            if self.sent.load(SeqCst) > backend.count("/6") + BACKLOG {
                std::thread::sleep(Duration::from_millis(5));
                continue;
            }
            let n = self.sent.fetch_add(1, SeqCst);
            wait_until("an event to be accepted", || {
                let request = HTTP.post(format!("{}/events/app/go", self.url)).header("idempotency-key", n);
                request.json(&payload(n)).send().is_ok_and(|response| response.status() == 202)
            });
        }
    }
}

#[test]
fn every_accepted_event_is_run_once_however_often_the_daemon_is_killed() {
    let kills: usize = std::env::var("HOOKWRIGHT_TEST_KILLS").map_or(6, |count| count.parse().unwrap());
    let (site, backend) = set_up(CONFIG);
    let site = site.env("HOOKWRIGHT_STEPS__MAX_PER_HOST", IN_FLIGHT);
    let is_first = |call: &Request| call.header("x-hookwright-attempt") == "1";
    backend.on("/4", move |call| if is_first(call) { Reply::text(503, "") } else { Reply::echo(call) });
    // One port for all lives, so that no sender can reach another test's daemon at a port that this one gave up.
    let listen = format!("127.0.0.1:{}", quiet_port());
    let command = |life: usize| {
        let mut command = site.command(&["serve", "config", "--listen", &listen]);
        command.env("HOOKWRIGHT_SECRET_LIFE", life.to_string());
        command
    };
    let load = Load { url: format!("http://{listen}"), ..Load::default() };
    let mut random = StdRng::seed_from_u64(kills as u64);

    let daemon = std::thread::scope(|scope| {
        let _ending = Ending(&load);
        for _ in 0..SENDERS {
            scope.spawn(|| load.send(&backend));
        }
        for life in 0..kills {
            let calls = || (1..=KEYS.len()).map(|stage| backend.count(&format!("/{stage}"))).sum::<usize>();
            let (daemon, enough) =
                (Daemon::spawn(&site, command(2 * life), &[]), calls() + random.random_range(1..150));
            wait_until("calls", || calls() >= enough);
            drop(daemon);
            if life % 4 == 0 {
                // This one dies early, often while it recovers.
                let mut child = command(2 * life + 1).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
                std::thread::sleep(Duration::from_millis(random.random_range(0..100)));
                child.kill().and_then(|()| child.wait()).unwrap();
            }
        }
        Daemon::spawn(&site, command(2 * kills), &[])
    });
    let (events, reader) = (load.sent.load(SeqCst), Connection::open(site.path(STORE)).unwrap());
    wait_until("every run to end", || count(&reader, "runs WHERE ended_at IS NULL") == 0);
    drop(reader);
    daemon.stop();

    let calls = backend.all();
    let repeats = check_calls(&calls, events);
    let store = open_intact(&site, STORE);
    assert_eq!([count(&store, "runs"), count(&store, "runs WHERE status = 'completed'")], [3 * events; 2]);
    assert_eq!([count(&store, "deliveries"), count(&store, "deliveries WHERE status = 'delivered'")], [events; 2]);
    assert_eq!([count(&store, "calls"), count(&store, "run_data")], [0; 2]);
    let (early, calls) = (kills.div_ceil(4), calls.len());
    println!(
        "{kills} kills under load and {early} at start: {events} events, {calls} calls, {repeats} of them repeats"
    );
}

/// Returns how many calls were repeats.
fn check_calls(calls: &[Request], events: usize) -> usize {
    let (mut by_event, mut lives) = (vec![Vec::new(); events], BTreeMap::<_, Vec<usize>>::new());
    for call in calls {
        by_event[number(call, "x-event")].push(call);
        let attempt = (call.header("idempotency-key"), call.header("x-hookwright-attempt"));
        lives.entry(attempt).or_default().push(number(call, "x-life"));
    }
    for (n, calls) in by_event.iter_mut().enumerate() {
        // A dead daemon's last request may reach the backend after the next one's first.
        calls.sort_by_key(|call| number(call, "x-life"));
        let stages: Vec<&str> = calls.iter().map(|call| &*call.path).collect();
        assert!(stages.is_sorted(), "event {n} repeated a step after it had moved on: {stages:?}");
        let at = |stage: usize| calls.iter().filter(move |call| call.path == format!("/{stage}"));
        let keys = |stage| at(stage).map(|call| call.header("idempotency-key")).collect::<BTreeSet<_>>().len();
        assert_eq!([1, 2, 3, 4, 5, 6].map(keys), KEYS, "event {n}: {stages:?}");
        let runs: BTreeSet<&str> = calls.iter().map(|call| call.header("x-hookwright-run")).collect();
        assert_eq!(runs.len(), 3, "event {n} should have one run, one child and one hook's run");
        let result = json!({"x": payload(n), "y": payload(n), "mapped": payload(n)["items"], "child": payload(n)});
        assert!(at(5).all(|call| call.json() == result) && at(6).all(|call| call.json()["event"]["value"] == result));
    }
    let mut unsaved = BTreeMap::<usize, usize>::new();
    for lives in lives.values_mut() {
        lives.sort();
        assert!(lives.is_sorted_by(|a, b| a < b), "one daemon made the same attempt twice");
        lives.iter().rev().skip(1).for_each(|life| *unsaved.entry(*life).or_default() += 1);
    }
    assert!(unsaved.values().all(|count| *count <= IN_FLIGHT), "more was repeated than was in flight: {unsaved:?}");
    assert!(!unsaved.is_empty(), "no kill met a call in flight, so the load was too light");
    unsaved.values().sum()
}
