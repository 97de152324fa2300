//! The console's pages on a large store, and what open ones cost the runs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::Method;

use crate::load::Rig;
use crate::support::daemon::Answer;
use crate::support::{Daemon, Value, json, wait_until};
use crate::workloads::PLAIN;
use crate::{in_turns, median, millis_of, people, report, report_turns};

const RUNS: usize = 1_000_000;
const BODIES: usize = 100_000;
const CONFIG: &str = r#"
connections:
  sink: { url: SINK, rate_limit: 100/s }
workflows:
  gated: { source: app, events: [gated], steps: [{ name: ship, requires_approval: true, connection: sink, url: /ship }] }
  many:
    steps:
      - name: each
        type: map
        items: "{{ input.users }}"
        steps: [{ name: look_up, url: SINK/look-up }, { name: suspend, url: SINK/suspend }, { name: notify, url: SINK/notify }]
"#;
const LISTS: [&str; 19] = [
    "",
    "runs",
    "runs?status=failed",
    "runs?workflow=default/filler",
    "runs?label=region%3D7",
    "runs?top_level=true&since=1d",
    "runs?search=customer+12",
    "runs?search=nowhere",
    "approvals",
    "workflows",
    "workflows/default/filler",
    "events",
    "events?type=gated",
    "events?unmatched=true",
    "events?search=nowhere",
    "connections",
    "hooks",
    "revisions",
    "refusals",
];

struct Tab<'a> {
    daemon: &'a Daemon<'a>,
    cookie: String,
}

impl<'a> Tab<'a> {
    fn sign_in(daemon: &'a Daemon<'a>) -> Self {
        let answer = Answer::to(daemon.request(Method::POST, "/ui/sign-in").body(format!("token={}", daemon.token())));
        Self { daemon, cookie: answer.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().into() }
    }

    fn get(&self, address: &str) -> Answer {
        let answer = Answer::to(self.daemon.request(Method::GET, address).header("cookie", &self.cookie));
        assert!(answer.status < 300, "{address}: {}", answer.text);
        answer
    }

    fn time(&self, address: &str, times: usize) -> f64 {
        median((0..times).map(|_| millis_of(|| self.get(address))))
    }

    /// As the script does, until told to stop. The pulse, which that feels every two seconds, is felt each time.
    fn follow(&self, address: &str, is_over: &AtomicBool) {
        while !is_over.load(Ordering::Relaxed) {
            self.get("/ui/pulse");
            let pause = self.get(address).headers["x-refresh-after"].to_str().unwrap().parse().unwrap();
            std::thread::sleep(Duration::from_millis(pause));
        }
    }
}

fn page(path: &str) -> String {
    format!("/ui/{path}").trim_end_matches('/').into()
}

pub fn measure() {
    let rig = Rig::start();
    let site = people::site(&rig);
    rig.configure(&site, "console", CONFIG);
    let daemon = site.serve();
    rig.send(&[&daemon], "gated", 200);
    rig.send(&[&daemon], "fragile", 1000);
    people::fill(&rig, &daemon, RUNS);
    let tab = Tab::sign_in(&daemon);
    LISTS.map(page).iter().for_each(|address| report(address, tab.time(address, 21), "ms"));

    let users = Value::from_iter((0..BODIES).map(|id| json!({"id": id, "login": format!("user-{id}")})));
    let many = daemon.start_run("default/many", json!({"users": users}));
    rig.take("/suspend", BODIES / 2);
    report("a run with a map of 100,000 bodies, halfway", tab.time(&page(&format!("runs/{many}")), 3), "ms");
    rig.take("/notify", BODIES);
    wait_until("its end", || daemon.get(&format!("/runs/{many}?after={}", u32::MAX))["status"] == "completed");
    for (what, rest) in
        [("  once it has ended", ""), ("  its calls", "/calls"), ("  its failed calls", "/calls?failed=true")]
    {
        report(what, tab.time(&page(&format!("runs/{many}{rest}")), 5), "ms");
    }

    let failed = format!("runs/{}", daemon.get("/runs?status=failed")[0]["id"].as_str().unwrap());
    let open = [
        "",
        "",
        "runs",
        "runs?status=failed",
        "approvals",
        "workflows",
        "workflows/default/filler",
        "events",
        "connections",
        &failed,
    ];
    let throughput = || rig.steps_per_second(&[&daemon], &PLAIN, 30_000);
    let with_pages = || {
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let (tab, is_over) = (&tab, &is_over);
            open.iter().for_each(|path| _ = scope.spawn(move || tab.follow(&page(path), is_over)));
            let figure = throughput();
            is_over.store(true, Ordering::Relaxed);
            figure
        })
    };
    let rounds = in_turns(15, |side, _| if side == 0 { throughput() } else { with_pages() });
    report_turns(&rounds, ["throughput alone", "  with ten open pages"], "steps/s");
}
