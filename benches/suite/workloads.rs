//! The two workloads, and their headline figures. In each, an event starts a run of three chained calls.

use std::sync::LazyLock;

use crate::load::{Rig, mebibytes};
use crate::support::{Site, Value, json};
use crate::{median, report};

pub struct Workload {
    pub name: &'static str,
    pub config: &'static str,
    pub event: String,
    /// Whether each event has an idempotency key.
    pub has_keys: bool,
    pub paths: [&'static str; 3],
}

/// An event of 300 bytes is passed on, and comes back.
pub static PLAIN: LazyLock<Workload> = LazyLock::new(|| Workload {
    name: "plain",
    config: "
sources: { app: { type: event } }
workflows:
  pipeline:
    source: app
    events: [order]
    steps: [{ name: first, url: SINK/first }, { name: second, url: SINK/second }, { name: last, url: SINK/last }]
",
    event: json!({"order": {"currency": "eur", "amount": 4999, "note": "x".repeat(250)}}).to_string(),
    has_keys: false,
    paths: ["/first", "/second", "/last"],
});

/// A push of 10 KB goes through a filter. Its steps fill templates, send a secret, and merge answers of 2 KB.
pub static REALISTIC: LazyLock<Workload> = LazyLock::new(|| Workload {
    name: "realistic",
    config: r#"
sources: { app: { type: event } }
x-key: &key { Authorization: "Bearer ${DEPLOY_KEY}" }
workflows:
  release:
    source: app
    filter: $.ref == refs/heads/main
    steps:
      - name: package
        url: SINK/jobs/package/{{$.repository.name}}
        headers: *key
        input: { revision: "{{$.after}}", title: "{{$.commits[-1].message}}" }
        result_path: $.package
      - name: roll-out
        url: SINK/jobs/roll-out/{{$.repository.name}}
        headers: *key
        input: { artifact: "{{$.package.artifact}}", requested_by: "{{$.sender.login}}" }
        result_path: $.rollout
      - name: announce
        url: SINK/jobs/announce
        headers: *key
        input: { text: "{{$.repository.name}} is live: {{$.rollout.artifact}}" }
        result_path: null
"#,
    event: json!({
        "ref": "refs/heads/main",
        "after": hash(0),
        "repository": with_links(json!({"name": "shop", "private": true, "stars": 12}), 48),
        "sender": with_links(json!({"login": "release-bot", "id": 90210}), 14),
        "commits": Vec::from_iter((1..=8).map(commit)),
    })
    .to_string(),
    has_keys: true,
    paths: ["/jobs/package/shop", "/jobs/roll-out/shop", "/jobs/announce"],
});

pub static REALISTIC_IN_CEL: LazyLock<Workload> = LazyLock::new(|| Workload {
    name: "realistic, in CEL",
    config: r#"
sources: { app: { type: event } }
x-key: &key { Authorization: "Bearer ${DEPLOY_KEY}" }
workflows:
  release:
    source: app
    filter: input.ref == "refs/heads/main"
    steps:
      - name: package
        url: SINK/jobs/package/{{ input.repository.name }}
        headers: *key
        input: { revision: "{{ input.after }}", title: "{{ input.commits[size(input.commits) - 1].message }}" }
        result_path: $.package
      - name: roll-out
        url: SINK/jobs/roll-out/{{ input.repository.name }}
        headers: *key
        input: { artifact: "{{ steps.package.artifact }}", requested_by: "{{ input.sender.login }}" }
        result_path: $.rollout
      - name: announce
        url: SINK/jobs/announce
        headers: *key
        input: { text: "{{ input.repository.name }} is live: {{ steps['roll-out'].artifact }}" }
        result_path: null
"#,
    event: REALISTIC.event.clone(),
    ..*REALISTIC
});

pub static ANSWER: LazyLock<String> = LazyLock::new(|| {
    let log = "fetching layers… done\nrunning \"make check\": 214 passed, 0 failed\n".repeat(8);
    with_links(json!({"artifact": format!("shop:{}", hash(9)), "log": log}), 17).to_string()
});

fn hash(seed: u128) -> String {
    format!("{:040x}", (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835))
}

fn with_links(mut object: Value, count: usize) -> Value {
    for number in 0..count {
        object[format!("link_{number}_url")] =
            format!("https://forge.example/api/team/shop/things-{number}{{/id}}").into();
    }
    object
}

fn commit(number: u128) -> Value {
    let author = json!({"name": "Release Bot", "email": "bot@example.com", "username": "release-bot"});
    let body = "The \"total\" was rounded twice, so a basket could be off by one cent → it is now rounded once.\n";
    json!({
        "id": hash(number),
        "message": format!("Round a basket's total once ({number})\n\n{}", body.repeat(2)),
        "timestamp": "2030-01-01T12:00:00Z",
        "url": format!("https://forge.example/team/shop/commit/{}", hash(number)),
        "author": author,
        "committer": author,
        "modified": ["src/basket/total.rs", "src/basket/tests.rs", "docs/rounding.md"],
    })
}

impl Workload {
    /// Its config is applied.
    pub fn site(&self, rig: &Rig, site: Site) -> Site {
        rig.configure(&site, "workload", self.config);
        site.ok(&["apply", "config", "--yes"]);
        site.env("HOOKWRIGHT_SECRET_DEPLOY_KEY", "a-made-up-deploy-key")
    }
}

pub fn measure() {
    const RUNS: usize = 10_000;
    for workload in [&REALISTIC, &PLAIN] {
        let rig = Rig::start();
        let (name, site) = (workload.name, workload.site(&rig, Site::on_sqlite()));
        let daemon = site.serve();
        let rate = |runs| rig.steps_per_second(&[&daemon], workload, runs);
        report(&format!("{name}, events of {} bytes", workload.event.len()), median([RUNS; 3].map(rate)), "steps/s");
        report("  from a lone run's event to its third call", 3000.0 / median([1; 201].map(rate)), "ms");
        report("  peak memory", mebibytes(&daemon, "VmHWM"), "MiB");
        daemon.stop();
        let bytes = site.path(".hookwright/state.db").metadata().unwrap().len();
        report("  the store, for each run", bytes as f64 / 1024.0 / (3 * RUNS + 201) as f64, "KiB");
    }
}
