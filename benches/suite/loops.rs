//! Whether a loop's rounds get dearer as it goes on.

use std::time::Instant;

use crate::load::Rig;
use crate::support::{Site, json};
use crate::{millis_between, report};

const LOOPS: &str = "
workflows:
  ordinary: { steps: [{ name: a, url: SINK/token, input: {}, goto: a }] }
  sensitive: { steps: [{ name: a, url: SINK/token, input: {}, sensitive: true, goto: a }] }
  through-a-child: { steps: [{ name: a, type: workflow, workflow: once, goto: a }] }
  once: { steps: [{ name: a, url: SINK/token, input: {}, sensitive: true }] }
";
/// The default of `limits.max_steps_per_run`, which ends each loop.
const ROUNDS: usize = 10_000;

pub fn measure() {
    let (rig, site) = (Rig::start(), Site::new());
    rig.configure(&site, "loops", LOOPS);
    site.ok(&["apply", "config", "--yes"]);
    let daemon = site.serve();
    daemon.token();
    for kind in ["ordinary", "sensitive", "through-a-child"] {
        let began = Instant::now();
        daemon.start_run(&format!("default/{kind}"), json!({}));
        let calls = rig.take("/token", ROUNDS);
        for rounds in [ROUNDS / 10, ROUNDS] {
            report(&format!("{rounds} rounds, {kind}"), millis_between(began, calls[rounds - 1]), "ms");
        }
    }
}
