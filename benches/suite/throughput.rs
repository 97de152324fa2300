//! What many hooks and a large store do to the plain workload.

use crate::load::{Rig, mebibytes};
use crate::support::{Daemon, Site, items};
use crate::workloads::PLAIN;
use crate::{in_turns, median, millis_of, report, report_turns};

const RUNS: usize = 15_000;
const ROUNDS: usize = 5;

const RUN_AS: &str = "
principals: { bot: { type: service_account, roles: [operator] } }
workflows:
  note: { steps: [{ name: note, type: pass }] }
  filler: { source: app, events: [filler], steps: [{ name: fill, type: pass }] }
";

fn site(rig: &Rig, hooks: &str) -> Site {
    let site = Site::new();
    rig.configure(&site, "pipeline", PLAIN.config);
    if !hooks.is_empty() {
        rig.configure(&site, "hooks", &format!("{RUN_AS}hooks:\n{hooks}"));
    }
    site.ok(&["apply", "config", "--yes"]);
    site
}

fn compare(rig: &Rig, empty: &Daemon, loaded: &Daemon, what: &str) {
    let rounds = in_turns(ROUNDS, |side, _| rig.steps_per_second(&[[empty, loaded][side]], &PLAIN, RUNS));
    report_turns(&rounds, ["a new store with no hooks", what], "steps/s");
}

pub fn with_idle_hooks() {
    let hook = |number: usize| {
        let selector = match number % 3 {
            0 => format!("execution:default:other-{number}:completed"),
            1 => format!("task:*:pipeline:other-{number}:*"),
            _ => format!("execution:team-{number}:*"),
        };
        format!("  hook-{number}: {{ on: '{selector}', workflow: note, principal: bot }}\n")
    };
    let rig = Rig::start();
    let (empty, loaded) = (site(&rig, ""), site(&rig, &(0..10_000).map(hook).collect::<String>()));
    let (empty, loaded) = (empty.serve(), loaded.serve());
    compare(&rig, &empty, &loaded, "with 10,000 hooks that do not match");
    report("peak memory with no hooks", mebibytes(&empty, "VmHWM"), "MiB");
}

/// Each filler's hook starts a second run, so the store also gets half a million deliveries.
pub fn with_a_long_history() {
    let rig = Rig::start();
    let hook = "  after: { on: 'execution:default:filler:completed', workflow: note, principal: bot }";
    let (empty, full) = (site(&rig, ""), site(&rig, hook));
    let daemon = full.serve();
    let mut runs = 0;
    for goal in [1_000, 1_000_000] {
        rig.send(&[&daemon], "filler", (goal - runs) / 2);
        crate::support::wait_until("the outbox to drain", || {
            items(&daemon.get("/hooks/after/deliveries?status=pending&limit=1")).is_empty()
        });
        runs = goal;
        for command in
            ["runs list", "runs list --workflow default/note", "runs list --status failed", "hook deliveries after"]
        {
            let words: Vec<&str> = command.split(' ').collect();
            let time = median((0..21).map(|_| millis_of(|| full.ok(&words))));
            report(&format!("`{command}`, {goal} runs"), time, "ms");
        }
    }
    compare(&rig, &empty.serve(), &daemon, "with 1,000,000 finished runs");
}
