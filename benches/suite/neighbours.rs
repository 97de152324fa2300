//! How long the events of one source wait while another strains the daemon, at the default limits.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::load::{Rig, mebibytes};
use crate::support::{Daemon, Site, items, json, strain, wait_until};
use crate::{millis_of, report};

const MIB: usize = 1 << 20;

pub fn measure() {
    for strain in strain::strains(5 * MIB) {
        beside(strain.r#type, |daemon| drop(strain.send(daemon)));
    }
    beside("a webhook of 25 MiB", |daemon| drop(strain::push(daemon, 25 * MIB).expect(200)));
    beside("300 strangers, then that webhook", |daemon| {
        let _waiting = strain::strangers(daemon, 300);
        strain::push(daemon, 25 * MIB).expect(200);
    });
}

fn beside(name: &str, begin: impl FnOnce(&Daemon)) {
    let (rig, is_over) = (Rig::start(), AtomicBool::new(false));
    let site = strain::prepare(Site::new(), &rig.url);
    let daemon = site.serve();
    daemon.token();
    let has_settled = || items(&daemon.get("/runs?status=running&limit=1")).is_empty();
    let (took, longest) = std::thread::scope(|scope| {
        let probe = scope.spawn(|| {
            let waits = std::iter::repeat_with(|| {
                std::thread::sleep(Duration::from_millis(5));
                millis_of(|| daemon.send("light", "go", json!({})))
            });
            waits.take(20_000).take_while(|_| !is_over.load(Ordering::Relaxed)).fold(0.0, f64::max)
        });
        let took = millis_of(|| (begin(&daemon), wait_until("its runs to end", has_settled)));
        std::thread::sleep(Duration::from_millis(500));
        is_over.store(true, Ordering::Relaxed);
        (took, probe.join().unwrap())
    });
    report(&format!("{name}: the longest wait of another's event"), longest, "ms");
    report("  until its own runs have ended", took, "ms");
    report("  peak memory", mebibytes(&daemon, "VmHWM"), "MiB");
}
