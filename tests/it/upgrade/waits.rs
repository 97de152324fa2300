//! The kinds of wait that format 2 has added: leaving a run in each, and taking them up.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::SHIP_KEY;
use crate::support::*;

pub const CONFIG: (&str, &str) = ("waits.yaml", "config/waits.yaml");

#[derive(Serialize, Deserialize)]
pub struct Waits {
    /// By what they wait for.
    runs: BTreeMap<String, String>,
    /// Those of the calls that were in flight, by path.
    idempotency_keys: BTreeMap<String, String>,
    signing_key: String,
}

fn signing_key(daemon: &Daemon) -> String {
    text(&daemon.get("/.well-known/jwks.json")["keys"][0]["kid"]).into()
}

fn accepted(daemon: &Daemon, r#type: &str, payload: Value) -> Value {
    daemon.post(&format!("/events/shop/{type}"), payload).expect(202)
}

fn wait_for_event(daemon: &Daemon, run: &str, event: &str) {
    wait_until(event, || history(&daemon.get(&format!("/runs/{run}"))).iter().any(|it| it == event));
}

/// `never` holds the answers to the calls that are to stay in flight.
pub fn leave(site: &Site, daemon: &Daemon, backend: &Backend, never: &Gate) -> Waits {
    let second_hangs = |path: &str, reply: fn() -> Reply| {
        let never = never.clone();
        backend.on(path, move |call| if call.earlier == 0 { reply() } else { reply().after(&never) });
    };
    second_hangs("/list", || Reply::json(json!({"items": ["before"], "next": "c2"})));
    second_hangs("/job", || Reply::json(json!({"done": false})));
    backend.on("/try", |_| Reply::text(503, ""));
    let never = never.clone();
    backend.on("/roll-back", move |call| match text(&call.json()) {
        "stuck" => Reply::echo(call).after(&never),
        "refused" => Reply::text(409, "locked"),
        _ => Reply::echo(call),
    });
    let start = |workflow: &str, input: Value| daemon.start_run(&format!("waits/{workflow}"), input);
    let at_gate = |workflow: &str, input: Value| {
        let run = start(workflow, input);
        daemon.wait_run(&run, "paused");
        run
    };

    let [event, cancel] = [1, 2].map(|id| daemon.send("shop", "placed", json!({"id": id})));
    // It comes early, and only its unredacted form will do.
    accepted(daemon, "paid", json!({"id": 1, "code": SHIP_KEY}));
    let [quiet, successor] = [1, 2].map(|id| daemon.send("shop", "edited", json!({"id": id, "version": 1})));

    let second_vote = at_gate("grant", json!({}));
    site.ok(&["runs", "approve", &second_vote, "--as", "team-lead", "--field", "hours=4"]);

    let [body, undo, repair] = ["us", "stuck", "refused"].map(|first| at_gate("rollout", json!([first, "eu"])));
    [&undo, &repair].into_iter().for_each(|run| drop(site.ok(&["runs", "cancel", run])));
    daemon.wait_run(&repair, "cancelled");

    let [page, round, backoff] = ["list", "poll", "again"].map(|workflow| start(workflow, json!({})));
    wait_for_event(daemon, &backoff, "try:failed");

    let next_step = at_gate("hold", json!({}));
    site.ok(&["workflow", "pause", "waits/hold"]);
    site.ok(&["runs", "approve", &next_step]);
    let start_of_run = start("hold", json!({}));

    daemon.wait_run(&start("send", json!({})), "completed");
    site.ok(&["connection", "pause", "paused"]);
    let [connection, permit] = ["send", "ration"].map(|workflow| start(workflow, json!({})));
    wait_until("both connections to have a queue", || {
        items(&daemon.get("/connections")).iter().all(|it| it["queued"] == 1)
    });

    let stuck = backend.wait("/roll-back", 4).into_iter().filter(|call| call.json() == "stuck");
    let in_flight = ["/list", "/job"].map(|path| backend.wait(path, 2).remove(1)).into_iter().chain(stuck);
    let runs = json!({
        "event": event, "cancel": cancel, "quiet": quiet, "successor": successor, "second_vote": second_vote,
        "body": body, "undo": undo, "repair": repair, "page": page, "round": round, "backoff": backoff,
        "next_step": next_step, "start": start_of_run, "connection": connection, "permit": permit,
    });
    Waits {
        runs: serde_json::from_value(runs).unwrap(),
        idempotency_keys: in_flight.map(|call| (call.path.clone(), call.header("idempotency-key").into())).collect(),
        signing_key: signing_key(daemon),
    }
}

/// Before the daemon starts, since it makes these calls again at once.
pub fn prepare(backend: &Backend) {
    backend.on("/list", |call| Reply::json(json!({"items": [call.query]})));
    backend.on("/job", |_| Reply::json(json!({"done": true})));
}

struct Taking<'a> {
    site: &'a Site,
    daemon: &'a Daemon<'a>,
    backend: &'a Backend,
    left: &'a Waits,
}

pub fn take_up(site: &Site, daemon: &Daemon, backend: &Backend, left: &Waits) {
    let taking = Taking { site, daemon, backend, left };
    taking.events();
    taking.people();
    taking.cleaning_up();
    taking.calls();
    taking.limits();
}

impl Taking<'_> {
    #[track_caller]
    fn wait(&self, run: &str, status: &str) -> Value {
        self.daemon.wait_run(&self.left.runs[run], status)
    }

    fn steer(&self, command: &str, run: &str, flags: &[&str]) {
        self.site.ok(&[&["runs", command, &self.left.runs[run]], flags].concat());
    }

    fn bodies(&self, path: &str) -> Vec<Value> {
        self.backend.requests(path).iter().map(|call| call.json()).collect()
    }

    fn events(&self) {
        assert_eq!(self.daemon.get("/runs?label=order=1")[0]["id"], self.left.runs["event"]);
        assert_eq!(accepted(self.daemon, "placed", json!({"id": 1}))["runs"], json!([]), "its key is taken");
        accepted(self.daemon, "packed", json!({"id": 1, "box": "small"}));
        accepted(self.daemon, "withdrawn", json!({"id": 2}));
        self.wait("event", "completed");
        self.wait("cancel", "cancelled");
        assert_eq!(self.bodies("/post"), [json!({"box": "small", "code": SHIP_KEY})]);
    }

    fn people(&self) {
        self.site.fails(3, &["runs", "approve", &self.left.runs["second_vote"], "--as", "team-lead"]);
        self.steer("approve", "second_vote", &["--as", "security-lead"]);
        self.wait("second_vote", "completed");
        let grant = &self.bodies("/grant")[0];
        assert_eq!((&grant["by"], &grant["fields"]), (&json!(["team-lead", "security-lead"]), &json!({"hours": 4})));

        self.wait("start", "queued");
        assert_eq!(self.backend.count("/after"), 0);
        self.site.ok(&["workflow", "resume", "waits/hold"]);
        self.wait("start", "paused");
        self.steer("approve", "start", &[]);
        self.wait("start", "completed");
        self.wait("next_step", "completed");
    }

    fn cleaning_up(&self) {
        self.wait("undo", "cancelled");
        self.steer("cancel", "body", &[]);
        self.wait("body", "cancelled");
        self.steer("redrive", "repair", &["--cleanup"]);
        self.backend.wait("/roll-back", 4);
        self.wait("repair", "cancelled");
        assert_eq!(self.bodies("/roll-back"), ["stuck", "eu", "us", "refused"]);
        assert_eq!(self.bodies("/tell"), ["stuck", "us"].map(|first| json!({"first": first, "outcome": "cancelled"})));
        assert_eq!(self.backend.count("/deploy"), 0);
    }

    fn calls(&self) {
        assert_eq!(self.wait("page", "completed")["output"], json!(["before", "after=c2"]));
        assert_eq!(self.wait("round", "completed")["output"], json!({"done": true}));
        assert_eq!(self.left.idempotency_keys.len(), 3);
        for (path, key) in &self.left.idempotency_keys {
            assert_eq!(self.backend.requests(path)[0].header("idempotency-key"), key, "{path}");
        }
        self.steer("cancel", "backoff", &[]);
        self.wait("backoff", "cancelled");
        assert_eq!(["/try", "/send"].map(|path| self.backend.count(path)), [0; 2]);
        self.site.ok(&["connection", "resume", "paused"]);
        self.wait("connection", "completed");
        let header = jsonwebtoken::decode_header(&self.backend.requests("/send")[0].header("authorization")[7..]);
        assert_eq!([header.unwrap().kid.unwrap(), signing_key(self.daemon)], [&*self.left.signing_key; 2]);
    }

    /// What only time would end is ended by a change of the config.
    fn limits(&self) {
        let newer = self.daemon.send("shop", "edited", json!({"id": 2, "version": 2}));
        self.wait("successor", "cancelled");
        self.wait("quiet", "queued");
        self.site.write(CONFIG.1, self.site.read(CONFIG.1).replace("debounce:", "#").replace("1/h", "9/h"));
        self.daemon.wait_run(&newer, "completed");
        self.wait("quiet", "completed");
        let saved = BTreeSet::from_iter(self.backend.requests("/save").into_iter().map(|call| call.body));
        assert_eq!(Vec::from_iter(saved), [r#"{"id":1,"version":1}"#, r#"{"id":2,"version":2}"#]);
        assert_eq!(self.wait("permit", "completed")["output"], json!([1, 2, 3]));
        assert_eq!(self.bodies("/ration"), [2, 3]);
    }
}
