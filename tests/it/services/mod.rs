//! Real services on both sides: webhooks and cron coming in, HTTP and gRPC going out, and what an operator sees.

mod answers;
mod concurrency;
mod cron;
mod events;
mod examples;
mod grpc;
mod observing;
pub mod providers;
mod requests;
#[cfg(feature = "system-tests")]
mod system;
mod transport;
mod webhooks;

use crate::support::*;

/// The ids of all runs, newest first.
fn run_ids(daemon: &Daemon) -> Vec<String> {
    items(&daemon.get("/runs?limit=1000")).iter().map(|run| text(&run["id"]).to_owned()).collect()
}

/// Starts a workflow of the default namespace, and returns the run once it has this status.
#[track_caller]
fn run(daemon: &Daemon, workflow: &str, input: Value, status: &str) -> Value {
    daemon.wait_run(&daemon.start_run(&format!("default/{workflow}"), input), status)
}

/// `GET /metrics`.
pub fn metrics(daemon: &Daemon) -> String {
    let answer = daemon.call_as(daemon.token(), http::Method::GET, "/metrics", None);
    assert_eq!(answer.status, 200, "{}", answer.text);
    answer.text
}
