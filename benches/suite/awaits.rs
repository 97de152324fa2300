//! What many waiting runs cost an event, and what many events cost a run that comes to wait.

use std::time::Instant;

use crate::load::{CONNECTIONS, Rig, mebibytes};
use crate::support::{Daemon, Site, items};
use crate::workloads::ANSWER;
use crate::{in_turns, millis_between, millis_of, report, report_turns};

const SIZES: [usize; 2] = [10, 100_000];
const ROUNDS: usize = 15;
const EACH_ROUND: usize = 2_000;
/// Prime to the larger size, so that its multiples visit each run once, and far from the last.
const STRIDE: usize = 61_813;

const CONFIG: &str = "
sources: { app: { type: event } }
x-paid: &paid { name: paid, type: await, source: app, events: paid, match: incoming.invoice == input.invoice }
workflows:
  bill: { source: app, events: billed, steps: [*paid] }
  late:
    source: app
    events: ordered
    steps:
      - { name: hold, type: await, source: app, events: released, match: incoming.round == input.round }
      - *paid
      - { name: ship, url: SINK/last }
";

/// It has 2 KB, as a payment provider's does.
fn event(r#type: &str, round: usize, number: usize) -> (String, String) {
    (r#type.into(), format!(r#"{{"round":{round},"invoice":"in_{round}_{number}","detail":{}}}"#, *ANSWER))
}

fn send(rig: &Rig, daemon: &Daemon, r#type: &'static str, round: usize, count: usize) {
    rig.send_each((&[daemon], CONNECTIONS), count, false, move |number| [event(r#type, round, number)]);
}

/// `time` gives the milliseconds that one side takes in a round, for `count` of something.
fn compare(what: &str, count: usize, time: impl Fn(usize, usize) -> f64) {
    let rounds = in_turns(ROUNDS, |side, round| time(side, round) * 1000.0 / count as f64);
    report_turns(&rounds, SIZES.map(|size| format!("{what} {size}")).each_ref().map(String::as_str), "µs");
}

fn sites(rig: &Rig) -> [Site; 2] {
    SIZES.map(|_| {
        let site = Site::new();
        rig.configure(&site, "awaits", CONFIG);
        site
    })
}

pub fn measure() {
    let rig = Rig::start();
    with_waiting_runs(&rig);
    after_events(&rig);
}

fn with_waiting_runs(rig: &Rig) {
    let sites = sites(rig);
    let daemons = sites.each_ref().map(Site::serve);
    daemons.iter().zip(SIZES).for_each(|(daemon, size)| send(rig, daemon, "billed", ROUNDS, size));
    compare("an event that is for none of", EACH_ROUND, |side, round| {
        millis_of(|| send(rig, &daemons[side], "paid", round, EACH_ROUND))
    });
    let mut done = 0;
    for (connections, count) in [(1, EACH_ROUND / 10), (CONNECTIONS, EACH_ROUND)] {
        for (woken, is_old) in [("it", false), ("an old one", true)] {
            let what = format!("start a run and wake {woken}, {connections} at a time, among");
            compare(&what, count, |side, round| {
                let pair = move |number| {
                    let serial = done + round * count + number;
                    // Ten runs are too few for any to grow old.
                    let (batch, woken) =
                        if is_old && side == 1 { (ROUNDS, serial * STRIDE % SIZES[1]) } else { (ROUNDS + 1, serial) };
                    [event("billed", ROUNDS + 1, serial), event("paid", batch, woken)]
                };
                millis_of(|| rig.send_each((&[&daemons[side]], connections), count, false, pair))
            });
            done += ROUNDS * count;
        }
    }
    assert!(items(&daemons[1].get("/events?type=paid&limit=100")).iter().all(|it| items(&it["woke"]).len() == 1));
    assert_eq!(items(&daemons[0].get("/runs?status=paused")).len(), SIZES[0]);
    // The store's cache is full by now.
    let before = mebibytes(&daemons[1], "VmRSS");
    report("memory with 100,000 runs that await", before, "MiB");
    send(rig, &daemons[1], "billed", ROUNDS + 2, SIZES[1]);
    report("what as many again add", mebibytes(&daemons[1], "VmRSS") - before, "MiB");
}

/// Each run's own event comes after all the others, and before the run reaches the step.
fn after_events(rig: &Rig) {
    let sites = sites(rig);
    let daemons = sites.each_ref().map(Site::serve);
    for (daemon, size) in daemons.iter().zip(SIZES) {
        (0..ROUNDS).for_each(|round| send(rig, daemon, "ordered", round, EACH_ROUND));
        send(rig, daemon, "paid", ROUNDS, size);
        (0..ROUNDS).for_each(|round| send(rig, daemon, "paid", round, EACH_ROUND));
    }
    compare("an await and a call, after other runs' events and", EACH_ROUND, |side, round| {
        let began = Instant::now();
        send(rig, &daemons[side], "released", round, 1);
        millis_between(began, rig.take("/last", EACH_ROUND)[EACH_ROUND - 1])
    });
}
