//! Finding runs among a million, and redriving ten thousand, while others go on.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::load::{CONNECTIONS, Rig, mebibytes};
use crate::support::{Daemon, Site, items, json, words};
use crate::workloads::PLAIN;
use crate::{in_turns, median, millis_of, report, report_turns};

const CONFIG: &str = r#"
workflows:
  filler:
    source: app
    events: [filler]
    title: "Order {{ input.id }} of {{ input.customer.name }}"
    labels: { order: "{{ input.id }}", region: "{{ input.customer.region }}" }
    steps: [{ name: fill, type: pass }]
  fragile: { source: app, events: [fragile], steps: [{ name: call, url: SINK/fragile, headers: { X-Key: "${KEY}" } }] }
"#;
const REDRIVEN: usize = 10_000;

pub fn site(rig: &Rig) -> Site {
    let site = Site::new();
    rig.configure(&site, "pipeline", PLAIN.config);
    rig.configure(&site, "orders", CONFIG);
    site.ok(&["apply", "config", "--yes"]);
    site
}

pub fn fill(rig: &Rig, daemon: &Daemon, runs: usize) {
    rig.send_each((&[daemon], CONNECTIONS), runs, false, |id| {
        let customer = json!({"name": format!("Customer {}", id % 5000), "region": id % 10, "email": "c@example.com"});
        let lines =
            [1, 2, 3, 4].map(|line| json!({"sku": format!("sku-{}", (id + line) % 900), "count": line, "cents": 1250}));
        [("filler".into(), json!({"id": id, "customer": customer, "lines": lines}).to_string())]
    });
}

/// A command, as someone on another machine gives it.
fn remotely(site: &Site, daemon: &Daemon, line: &str) -> String {
    let mut command = site.command(&words(line));
    let output = command.env("HOOKWRIGHT_SERVER_URL", &daemon.url).env("HOOKWRIGHT_TOKEN", daemon.token()).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// From an event to its third call.
fn latency(rig: &Rig, daemon: &Daemon) -> f64 {
    millis_of(|| {
        rig.send(&[daemon], "order", 1);
        PLAIN.paths.map(|path| rig.take(path, 1))
    })
}

/// Does `work` again and again until `measure` returns.
fn beside<T>(work: impl Fn() + Sync, measure: impl FnOnce() -> T) -> T {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                work();
            }
        });
        let figure = measure();
        is_over.store(true, Ordering::Relaxed);
        figure
    })
}

pub fn measure() {
    let rig = Rig::start();
    let sites = [site(&rig), site(&rig)];
    let daemons = sites.each_ref().map(Site::serve);
    daemons.iter().zip([1_000, 1_000_000]).for_each(|(daemon, runs)| fill(&rig, daemon, runs));
    for (what, labels, found) in [
        ("one run by its label", "label=order%3D507", 1),
        ("50 by a label that a tenth have", "label=region%3D7", 50),
        ("one by both", "label=region%3D7&label=order%3D507", 1),
    ] {
        let find = |side: usize| assert_eq!(items(&daemons[side].get(&format!("/runs?{labels}"))).len(), found);
        let rounds = in_turns(301, |side, _| millis_of(|| find(side)));
        report_turns(&rounds, [&format!("{what}, among 1,000"), "  among 1,000,000"], "ms");
    }
    search(&rig, &sites[1], &daemons[1]);
    redrive(&rig, &sites[1], &daemons[1]);
}

fn search(rig: &Rig, site: &Site, daemon: &Daemon) {
    let before = mebibytes(daemon, "VmRSS");
    let most = parking_lot::Mutex::new(before);
    let watch = || {
        std::thread::sleep(std::time::Duration::from_millis(10));
        let mut most = most.lock();
        *most = most.max(mebibytes(daemon, "VmRSS"));
    };
    let took =
        beside(watch, || millis_of(|| assert_eq!(remotely(site, daemon, "runs list --search nowhere"), "No runs.\n")));
    report("a search of 1,000,000 runs for a text that none has", took / 1000.0, "s");
    report("  the most that it adds to the daemon's memory", most.into_inner() - before, "MiB");
    let search = || drop(daemon.get("/runs?search=nowhere"));
    let in_turns_with_a_search =
        |figure: &dyn Fn() -> f64| in_turns(9, |side, _| if side == 0 { figure() } else { beside(search, figure) });
    let rounds = in_turns_with_a_search(&|| rig.steps_per_second(&[daemon], &PLAIN, 10_000));
    report_turns(&rounds, ["throughput alone", "  during a search"], "steps/s");
    let rounds = in_turns_with_a_search(&|| median((0..101).map(|_| latency(rig, daemon))));
    report_turns(&rounds, ["a run's latency alone", "  during a search"], "ms");
}

fn redrive(rig: &Rig, site: &Site, daemon: &Daemon) {
    rig.send(&[daemon], "fragile", REDRIVEN);
    crate::support::wait_until("the runs to fail", || items(&daemon.get("/runs?status=running&limit=1")).is_empty());
    let secret = json!({"value": "the-missing-key"});
    daemon.call_as(daemon.token(), http::Method::PUT, "/secrets/KEY", Some(&secret)).expect(200);
    let alone = Vec::from_iter((0..1000).map(|_| latency(rig, daemon)));
    let during = parking_lot::Mutex::new(Vec::new());
    let redrive = || {
        remotely(site, daemon, "runs redrive --workflow default/fragile --yes");
        rig.take("/fragile", REDRIVEN)
    };
    let took = beside(|| during.lock().push(latency(rig, daemon)), || millis_of(redrive));
    report("redriving 10,000 runs", took / 1000.0, "s");
    for (when, times) in [("before", alone), ("meanwhile", during.into_inner())] {
        report(&format!("  another run's latency {when}: median"), median(times.clone()), "ms");
        report("    longest", times.into_iter().fold(0.0, f64::max), "ms");
    }
}
