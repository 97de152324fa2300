//! What a connection costs a call, and how calls fare that wait on a rate limit.

use std::time::{Duration, Instant};

use crate::load::{Rig, mebibytes};
use crate::support::{Site, json};
use crate::workloads::{PLAIN, REALISTIC, Workload};
use crate::{in_turns, median, report, report_turns};

const ROUNDS: usize = 61;
const RUNS: usize = 2_000;
const WAITING: usize = 10_000;
const WINDOW: Duration = Duration::from_secs(1);
/// Of each rate's backlog, so many seconds' worth is watched.
const WATCHED: usize = 20;

const OAUTH: &str = "
connections:
  api: { url: SINK, auth: { type: oauth2, token_url: SINK/oauth, client_id: bench, client_secret: '${DEPLOY_KEY}' } }
";
const IDENTITY: &str = "connections: { api: { url: SINK, auth: { type: identity, audience: bench } } }";
const LIMITED: &str = "
sources: { app: { type: event } }
connections: { api: { url: SINK, rate_limit: RATE/s } }
workflows:
  bulk: { source: app, events: bulk, steps: [{ name: call, connection: api, url: /bulk }] }
  urgent: { source: app, events: urgent, steps: [{ name: call, connection: api, url: /urgent }] }
";

pub fn measure() {
    against_bare_calls(&REALISTIC, OAUTH, "a cached token", ROUNDS);
    against_bare_calls(&PLAIN, OAUTH, "a cached token", ROUNDS);
    against_bare_calls(&PLAIN, IDENTITY, "an identity token each", 3);
    [5, 200].into_iter().for_each(with_a_backlog);
}

fn against_bare_calls(workload: &Workload, connection: &str, what: &str, rounds: usize) {
    let rig = Rig::start();
    let sites = [(); 2].map(|()| workload.site(&rig, Site::new()));
    let indent = if workload.config.contains("{ name: first") { ", " } else { "\n        " };
    let connected = workload.config.replace("url: SINK", &format!("connection: api{indent}url: "));
    rig.configure(&sites[1], "workload", &(connected.replace("        headers: *key\n", "") + connection));
    let daemons = sites.each_ref().map(Site::serve);
    assert_eq!(daemons[1].get("/connections")[0]["users"].as_array().map(Vec::len), Some(1));
    let rounds = in_turns(rounds, |side, _| rig.steps_per_second(&[&daemons[side]], workload, RUNS));
    report_turns(&rounds, [&format!("{}, bare calls", workload.name), &format!("  with {what}")], "steps/s");
    assert_eq!(rig.take("/oauth", 0).len(), usize::from(connection == OAUTH));
}

fn with_a_backlog(rate: usize) {
    let (rig, site) = (Rig::start(), Site::new());
    rig.configure(&site, "limited", &LIMITED.replace("RATE", &rate.to_string()));
    let daemon = site.serve();
    // The store's cache is full after the first half.
    rig.send(&[&daemon], "bulk", WAITING);
    let before = mebibytes(&daemon, "VmRSS");
    rig.send(&[&daemon], "bulk", WAITING);
    report(&format!("{rate}/s: memory with 10,000 calls that wait"), before, "MiB");
    report("  what as many again add", mebibytes(&daemon, "VmRSS") - before, "MiB");

    let (began, mut all) = (Instant::now(), rig.take("/bulk", 0));
    let mut passed = Vec::new();
    while began.elapsed() < WINDOW * WATCHED as u32 {
        daemon.send("app", "urgent", json!({}));
        let (queued, sent) = (Instant::now(), rig.take("/urgent", 1)[0]);
        let others = rig.take("/bulk", 0);
        passed.push(others.iter().filter(|at| (queued..sent).contains(*at)).count() as f64);
        all.extend(others.into_iter().chain([sent]));
        std::thread::sleep(WINDOW / 3);
    }
    all.extend(rig.take("/bulk", 0));
    all.sort();
    let steady = &all[all.partition_point(|at| *at < began)..];
    let turns = steady.windows(rate + 1).map(|window| (window[rate] - window[0]).as_secs_f64());
    report("  share of the allowed rate", 100.0 * turns.len() as f64 / turns.sum::<f64>(), "%");
    let fullest = (0..all.len()).map(|first| all[first..].partition_point(|at| *at <= all[first] + WINDOW)).max();
    report("  most requests in any second", fullest.unwrap_or(0) as f64, "");
    report("  calls of the backlog that pass another workflow's, median", median(passed.iter().copied()), "");
    report("  most", passed.into_iter().fold(0.0, f64::max), "");
}
