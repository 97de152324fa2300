//! What CEL costs beside paths, and whether lists and pages cost more than their size.

use std::time::Instant;

use crate::load::{Rig, mebibytes};
use crate::support::{Daemon, Site, Value, json};
use crate::workloads::{REALISTIC, REALISTIC_IN_CEL};
use crate::{in_turns, median, millis_between, report, report_turns};

const CONFIG: &str = r#"
workflows:
  list:
    steps:
      - { name: begin, url: SINK/begin, input: null }
      - name: names
        type: pass
        input: "{{ size(input.filter(u, u.id % 10 != 0 && u.on).map(u, u.name + '#' + string(u.id)).join(', ')) }}"
      - { name: done, url: SINK/done }
  pages:
    steps:
      - { name: begin, url: SINK/begin, input: null }
      - { name: all, method: GET, url: "SINK/pages?{{ input }}", pages: {}, output: "{{ size(steps.all) }}" }
      - { name: done, url: SINK/done }
"#;

pub fn measure() {
    beside_paths();
    let users = |count| (0..count).map(|id| json!({"id": id, "name": format!("user-{id}"), "on": true})).collect();
    growth("list", "items through filter, map and join", 10_000, users);
    growth("pages", "pages of 100 items", 100, Value::from);
}

fn beside_paths() {
    let (rig, workloads) = (Rig::start(), [&*REALISTIC, &*REALISTIC_IN_CEL]);
    let sites = workloads.map(|workload| workload.site(&rig, Site::on_sqlite()));
    let daemons = sites.each_ref().map(Site::serve);
    let rounds = in_turns(9, |side, _| rig.steps_per_second(&[&daemons[side]], workloads[side], 5000));
    report_turns(&rounds, workloads.map(|workload| workload.name), "steps/s");
}

fn growth(workflow: &str, what: &str, small: usize, input: fn(usize) -> Value) {
    let (rig, site) = (Rig::start(), Site::new());
    rig.configure(&site, "growth", CONFIG);
    site.ok(&["apply", "config", "--yes"]);
    let daemon = site.serve();
    let time = |daemon: &Daemon, size| {
        daemon.start_run(&format!("default/{workflow}"), input(size));
        let [began, ended]: [Instant; 2] = ["/begin", "/done"].map(|path| rig.take(path, 1)[0]);
        millis_between(began, ended)
    };
    let [few, many] = [small, 10 * small].map(|size| {
        let time = median([(); 5].map(|()| time(&daemon, size)));
        report(&format!("{size} {what}"), time, "ms");
        time
    });
    report("ratio", many / few, "");
    report("peak memory", mebibytes(&daemon, "VmHWM"), "MiB");
}
