//! What runs cost while they wait.

use std::time::Instant;

use crate::load::{Rig, mebibytes};
use crate::support::{Site, items, wait_until};
use crate::workloads::PLAIN;
use crate::{median, millis_between, report};

const RUNS: usize = 100_000;
const UNFINISHED: &str = "/runs?workflow=default/pipeline&status=running";
const STUCK: &str = "
workflows:
  waiting: { source: app, events: [waiting], steps: [{ name: wait, type: wait, seconds: 86400 }] }
  backlogged: { source: app, events: [backlogged], steps: [{ name: call, url: SINK/hang, timeout: 1h }] }
  queued: { source: app, events: [queued], concurrency: { limit: 1 }, steps: [{ name: ask, type: callback }] }
";

pub fn measure() {
    for kind in ["none", "waiting", "backlogged", "queued"] {
        let (rig, hanging, site) = (Rig::start(), Rig::start(), Site::new());
        rig.configure(&site, "pipeline", PLAIN.config);
        hanging.configure(&site, "stuck", STUCK);
        site.ok(&["apply", "config", "--yes"]);
        let mut daemon = site.serve();
        daemon.token();
        if kind != "none" {
            let before = mebibytes(&daemon, "VmRSS");
            rig.send(&[&daemon], kind, RUNS);
            report(&format!("memory that 100,000 {kind} runs add"), mebibytes(&daemon, "VmRSS") - before, "MiB");
        }
        let mut restarts = Vec::new();
        for _ in 0..5 {
            // A run that the kill cut short would make its last call again.
            wait_until("the last run to end", || items(&daemon.get(UNFINISHED)).is_empty());
            let began = Instant::now();
            daemon = daemon.crash_and_restart();
            rig.send(&[&daemon], "order", 1);
            restarts.push(millis_between(began, rig.take("/last", 1)[0]));
        }
        report(&format!("from kill -9 to a new run's last call, with {kind}"), median(restarts), "ms");
    }
}
