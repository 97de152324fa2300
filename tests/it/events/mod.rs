//! What senders send, which runs that starts, wakes and cancels, and the log that says why.

mod cloud_events;
mod log;
mod senders;
mod starting;
#[cfg(feature = "system-tests")]
mod system;
mod waiting;

use http::Method;

use crate::support::daemon::Answer;
use crate::support::*;

/// A site that has the public source `app`, beside these workflows.
fn site_with(yaml: &str, backend: &Backend) -> Site {
    let site = Site::with_config(yaml, backend);
    site.write("config/source.yaml", "sources: { app: { type: event, public: true } }");
    site
}

/// Returns the answer.
#[track_caller]
fn emit(daemon: &Daemon, r#type: &str, payload: Value) -> Value {
    daemon.post(&format!("/events/app/{type}"), payload).expect(202)
}

/// With no token but what the headers have.
#[track_caller]
fn post(daemon: &Daemon, path: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Answer {
    let request = daemon.request(Method::POST, path).body(body.as_ref().to_vec());
    Answer::to(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)))
}

/// The event of an answer, as the log has it.
#[track_caller]
fn logged(daemon: &Daemon, accepted: &Value) -> Value {
    daemon.get(&format!("/events/{}", text(&accepted["event_id"])))
}

/// The reason and its words, for an event that one workflow has listened to.
#[track_caller]
fn reason(daemon: &Daemon, accepted: &Value) -> String {
    let event = logged(daemon, accepted);
    let [only] = items(&event["matches"]) else { panic!("{event:#}") };
    format!("{}: {}", text(&only["reason"]), text(&only["message"]))
}

#[track_caller]
fn status_of(daemon: &Daemon, run: &str) -> String {
    text(&daemon.get(&format!("/runs/{run}"))["status"]).into()
}

#[track_caller]
fn output_of(daemon: &Daemon, run: &str) -> Value {
    daemon.wait_run(run, "completed")["output"].take()
}

#[track_caller]
fn steer(daemon: &Daemon, run: &str, action: &str) {
    daemon.post(&format!("/runs/{run}/{action}"), json!({})).expect(200);
}
