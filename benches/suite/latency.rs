//! One run at a time: how long a step takes, and how long a hook takes to follow.

use std::time::Instant;

use crate::load::Rig;
use crate::support::Site;
use crate::workloads::PLAIN;
use crate::{median, millis_between, report};

const HOOK: &str = "
principals: { bot: { type: service_account, roles: [operator] } }
workflows:
  follow: { steps: [{ name: call, url: SINK/hook }] }
  instant: { source: app, events: [instant], steps: [{ name: nothing, type: pass }] }
hooks:
  after: { on: ['execution:*:pipeline:completed', 'execution:*:instant:completed'], workflow: follow, principal: bot }
";
const RUNS: usize = 301;

pub fn measure() {
    let (rig, site) = (Rig::start(), Site::new());
    rig.configure(&site, "pipeline", PLAIN.config);
    rig.configure(&site, "hook", HOOK);
    site.ok(&["apply", "config", "--yes"]);
    let daemon = site.serve();
    let gaps = [(); RUNS].map(|()| {
        let sent = Instant::now();
        rig.send(&[&daemon], "order", 1);
        let [hook, last, second] = ["/hook", "/last", "/second"].map(|path| rig.take(path, 1)[0]);
        let sent_instant = Instant::now();
        rig.send(&[&daemon], "instant", 1);
        let instant_hook = rig.take("/hook", 1)[0];
        [(sent, last), (second, last), (last, hook), (sent_instant, instant_hook)]
    });
    let gap = |which: usize| median(gaps.iter().map(|run| millis_between(run[which].0, run[which].1)));
    report("from the event to the third call", gap(0), "ms");
    report("from one step's call to the next", gap(1), "ms");
    report("from a run's last call to its hook's first", gap(2), "ms");
    report("from the event of a run with no call to its hook's first", gap(3), "ms");
}
