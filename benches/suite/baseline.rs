//! What a change costs the workloads: this build in short turns with the binary that `BASELINE` names.

use crate::load::Rig;
use crate::support::Site;
use crate::workloads::{PLAIN, REALISTIC};
use crate::{in_turns, report_turns};

const ROUNDS: usize = 61;
const RUNS: usize = 2_000;

pub fn measure() {
    let Ok(baseline) = std::env::var("BASELINE") else {
        return println!("  skipped, since BASELINE does not name another build's binary");
    };
    for workload in [&REALISTIC, &PLAIN] {
        let (rig, mut sites) = (Rig::start(), [Site::new(), Site::new()]);
        sites[0].binary = std::path::absolute(&baseline).unwrap().display().to_string();
        let sites = sites.map(|site| workload.site(&rig, site));
        let daemons = sites.each_ref().map(Site::serve);
        let rounds = in_turns(ROUNDS, |side, _| rig.steps_per_second(&[&daemons[side]], workload, RUNS));
        report_turns(&rounds, [&format!("{}, the baseline", workload.name), "  this build"], "steps/s");
    }
}
