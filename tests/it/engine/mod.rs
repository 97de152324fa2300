//! The step engine, through the built daemon and a real backend.

mod addresses;
mod approvals;
mod bodies;
mod callbacks;
mod cases;
mod children;
mod cleanup;
mod expressions;
mod fan_out;
mod redrive;
mod requests;
mod rounds;
mod timing;

use http::Method;

use crate::support::backend::Request;
use crate::support::daemon::Answer;
use crate::support::*;

/// A site whose backend echoes, except on these paths:
///
/// - `/300` to `/599` answer with that status.
/// - `/flaky` answers 503 to the first two attempts.
/// - `/told` answers with the `status` and the `body` of its request.
fn set_up(config: &str) -> (Site, Backend) {
    let backend = Backend::start();
    for status in 300..600 {
        backend.on(&format!("/{status}"), move |_| Reply::text(status, "no luck"));
    }
    backend.on("/flaky", |call| if attempt(call) < 3 { Reply::text(503, "not yet") } else { Reply::echo(call) });
    backend.on("/told", |call| {
        let order = call.json();
        Reply::text(order["status"].as_u64().unwrap_or(200) as u16, order["body"].as_str().unwrap_or_default())
    });
    (Site::with_config(config, &backend), backend)
}

fn attempt(call: &Request) -> u32 {
    call.header("x-hookwright-attempt").parse().unwrap()
}

fn key(call: &Request) -> &str {
    call.header("idempotency-key")
}

fn calls_of(backend: &Backend, run: &str) -> Vec<Request> {
    backend.all().into_iter().filter(|call| call.header("x-hookwright-run") == run).collect()
}

fn paths(calls: &[Request]) -> Vec<&str> {
    calls.iter().map(|call| &*call.path).collect()
}

/// The run's first event that [`history`] describes so.
#[track_caller]
fn event<'a>(run: &'a Value, described: &str) -> &'a Value {
    let position = history(run).iter().position(|it| it == described);
    &run["events"][position.unwrap_or_else(|| panic!("no {described} in {run:#}"))]
}

fn millis(time: &Value) -> i64 {
    text(time).parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

/// The run, once it has paused at the step.
#[track_caller]
fn wait_at(daemon: &Daemon, id: &str, step: &str) -> Value {
    wait_for(&format!("a pause at {step}"), || Some(daemon.wait_run(id, "paused")).filter(|run| run["step"] == step))
}

/// Posts to `/runs/{id}/{action}`.
#[track_caller]
fn steer(daemon: &Daemon, id: &str, action: &str) -> Answer {
    daemon.post(&format!("/runs/{id}/{action}"), json!({}))
}

#[track_caller]
fn redrive_latest(daemon: &Daemon, id: &str) -> Answer {
    daemon.post(&format!("/runs/{id}/redrive"), json!({"latest": true}))
}

fn call_back(daemon: &Daemon, token: &Value, body: &str) -> u16 {
    Answer::to(daemon.request(Method::POST, &format!("/callback/{}", text(token))).body(body.to_owned())).status
}

/// Replaces the config, and returns once it is applied.
#[track_caller]
pub fn reconfigure(site: &Site, daemon: &Daemon, backend: &Backend, config: &str) {
    let before = daemon.get("/status")["applied"]["revision"].clone();
    site.configure(config, backend);
    daemon.wait_status("a new revision", |status| status["applied"]["revision"] != before);
}

fn mend(backend: &Backend, path: &str) {
    backend.on(path, Reply::echo);
}

/// A call counts until its outcome is saved.
pub fn calls_in_flight(daemon: &Daemon) -> usize {
    let metrics = daemon.call_as(daemon.token(), Method::GET, "/metrics", None).text;
    metrics.lines().find_map(|line| line.strip_prefix("hookwright_calls_in_flight ")).unwrap().parse().unwrap()
}
