//! What it costs to give each item of a map a list of steps, and to undo them all.

use std::time::Instant;

use crate::load::{Rig, mebibytes};
use crate::support::{Site, Value, json};
use crate::{millis_between, report};

const SIZES: [usize; 2] = [10_000, 100_000];
const UNDONE_SIZES: [usize; 2] = [1_000, 10_000];

/// The maps have the default `max_concurrency`. The first two have the same result, so they differ only in the bodies.
const WORKFLOWS: &str = r#"
x-users: &users { name: each, type: map, items: "{{ input.users }}" }
x-look-up: &look-up { name: look_up, url: SINK/look-up }
x-suspend: &suspend { name: suspend, url: SINK/suspend, input: { login: "{{ steps.look_up.login }}", reason: inactive } }
x-notify: &notify { name: notify, url: SINK/notify, input: &notice { id: "{{ item.id }}", to: "{{ item.email }}" } }
x-done: &done { name: done, url: SINK/done, input: {} }
workflows:
  one-call:
    steps: [{ <<: *users, url: SINK/notify, input: *notice }, *done]
  bodies:
    steps: [{ <<: *users, steps: [*look-up, *suspend, *notify] }, *done]
  undone:
    steps:
      - <<: *users
        steps:
          - *look-up
          - { <<: *suspend, undo: [{ name: restore, url: SINK/restore, input: { id: "{{ item.id }}" } }] }
          - *notify
      - { name: give_up, type: fail, error: called off }
    finally: [*done]
"#;

struct Job {
    workflow: &'static str,
    /// Each is called once for each item.
    paths: &'static [&'static str],
    status: &'static str,
}

const ONE_CALL: Job = Job { workflow: "default/one-call", paths: &["/notify"], status: "completed" };
const BODIES: Job =
    Job { workflow: "default/bodies", paths: &["/look-up", "/suspend", "/notify"], status: "completed" };
const UNDONE: Job =
    Job { workflow: "default/undone", paths: &["/look-up", "/suspend", "/notify", "/restore"], status: "failed" };

struct Cost {
    millis: f64,
    /// From the last call of the map to the last call of the run.
    millis_after_map: f64,
    mebibytes_above_idle: f64,
}

pub fn measure() {
    measure_on("SQLite", Site::on_sqlite);
    #[cfg(feature = "system-tests")]
    {
        let server = crate::support::postgres::Postgres::start();
        measure_on("PostgreSQL", || Site::on_postgres(&server.url()));
    }
}

fn measure_on(store: &str, site: impl Fn() -> Site) {
    let [small, large] = SIZES.map(|size| {
        let (bodies, one_call) = (BODIES.run(site(), size), ONE_CALL.run(site(), size));
        report(&format!("{store}, a map of {size} three-step bodies"), bodies.millis, "ms");
        report("  peak memory above idle", bodies.mebibytes_above_idle, "MiB");
        report("  the same for a one-call map of that list", one_call.mebibytes_above_idle, "MiB");
        bodies.millis
    });
    report("ratio", large / small, "");
    let [small, large] = UNDONE_SIZES.map(|size| {
        let undone = UNDONE.run(site(), size);
        report(&format!("{store}, {size} such bodies and an undo of each"), undone.millis, "ms");
        report("  of that, the undos", undone.millis_after_map, "ms");
        undone.millis
    });
    report("ratio", large / small, "");
}

impl Job {
    /// Each run has a daemon of its own, since a process has only one peak.
    fn run(&self, site: Site, size: usize) -> Cost {
        let (rig, site) = (Rig::start(), site.env("HOOKWRIGHT_LIMITS__MAX_BODY_BYTES", 32 << 20));
        rig.configure(&site, "bodies", WORKFLOWS);
        site.ok(&["apply", "config", "--yes"]);
        let daemon = site.serve();
        daemon.token();
        let input = json!({"users": Value::from_iter((0..size).map(user))});
        let (idle, began) = (mebibytes(&daemon, "VmRSS"), Instant::now());
        let id = daemon.start_run(self.workflow, input);

        let mut map_ended = began;
        for &path in self.paths {
            let calls = rig.take(path, size);
            assert_eq!(calls.len(), size, "calls to {path}");
            if path == "/notify" {
                map_ended = calls[size - 1];
            }
        }
        let done = rig.take("/done", 1);
        daemon.wait_runs(self.workflow, self.status, 1);
        let peak = mebibytes(&daemon, "VmHWM");

        if self.status == "failed" {
            let run = daemon.wait_run(&id, "failed");
            assert_eq!((&run["error"], &run["failed_cleanups"]), (&json!("called off"), &json!([])));
        }
        let later: usize = self.paths.iter().chain(&["/done"]).map(|path| rig.take(path, 0).len()).sum();
        assert_eq!((done.len(), later), (1, 0), "a call was repeated");
        Cost {
            millis: millis_between(began, done[0]),
            millis_after_map: millis_between(map_ended, done[0]),
            mebibytes_above_idle: peak - idle,
        }
    }
}

/// About 200 bytes.
fn user(id: usize) -> Value {
    json!({
        "id": id,
        "login": format!("user-{id}"),
        "email": format!("user-{id}@example.com"),
        "status": "active",
        "last_login": "2029-06-01T12:00:00Z",
        "groups": ["staff", format!("team-{}", id % 40)],
        "profile": {"department": "Support", "manager": id / 10},
    })
}
