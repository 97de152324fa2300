//! Planning and applying a large tree.

use crate::load::Rig;
use crate::support::Site;
use crate::workloads::PLAIN;
use crate::{median, millis_between, millis_of, report};

const WORKFLOWS_PER_FILE: usize = 10;

fn write_tree(rig: &Rig, site: &Site, workflows: usize, version: u32) {
    rig.configure(site, "pipeline", PLAIN.config);
    let workflow = |number: usize| {
        format!(
            "  flow-{number}:
    source: app
    events: [kind-{number}]
    steps:
      - {{ name: fetch, url: 'SINK/v{version}/{{{{$.id}}}}', result_path: $.found, retry: {{ max: 3 }} }}
      - {{ name: route, type: choice, choices: [{{ when: $.found.size > 10, goto: store }}], default: store }}
      - {{ name: store, url: SINK/store, input: {{ id: '{{{{$.id}}}}' }} }}\n"
        )
    };
    for first in (0..workflows).step_by(WORKFLOWS_PER_FILE) {
        let workflows: String = (first..first + WORKFLOWS_PER_FILE).map(workflow).collect();
        rig.configure(site, &format!("flows-{first}"), &format!("workflows:\n{workflows}"));
    }
}

pub fn measure() {
    let rig = Rig::start();
    let [small, large] = [1_000, 10_000].map(|workflows| {
        let site = Site::new();
        let time = |what: &str| {
            let time = median([(); 5].map(|()| millis_of(|| site.ok(&["plan", "config"]))));
            report(&format!("a plan over {workflows} workflows, {what}"), time, "ms");
            time
        };
        write_tree(&rig, &site, workflows, 1);
        let new = time("all new");
        site.ok(&["apply", "config", "--yes"]);
        let unchanged = time("none changed");
        write_tree(&rig, &site, workflows, 2);
        [new, unchanged, time("all changed")]
    });
    report("the largest ratio", (0..3).map(|case| large[case] / small[case]).fold(0.0, f64::max), "");
    runs_during_an_apply(&rig);
}

fn runs_during_an_apply(rig: &Rig) {
    let site = Site::new();
    rig.configure(&site, "pipeline", PLAIN.config);
    site.ok(&["apply", "config", "--yes"]);
    let daemon = site.serve_with(&[]);
    daemon.token();
    write_tree(rig, &site, 10_000, 1);
    let mut ends = Vec::new();
    let time = std::thread::scope(|scope| {
        let applying = scope.spawn(|| millis_of(|| site.ok(&["apply", "config", "--yes"])));
        while !applying.is_finished() {
            rig.send(&[&daemon], "order", 1);
            ends.extend(rig.take("/last", 1));
        }
        applying.join().unwrap()
    });
    report("an apply of 10000 new workflows through a daemon", time, "ms");
    report("runs that finished meanwhile, one at a time", ends.len() as f64, "");
    let longest = ends.windows(2).map(|pair| millis_between(pair[0], pair[1])).fold(0.0, f64::max);
    report("the longest wait for one of them", longest, "ms");
}
