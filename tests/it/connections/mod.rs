//! Connections, identity tokens, and the secrets of a tree or a folder, through the built binary.

mod calls;
mod identity;
mod pacing;
mod rights;
mod secrets;
#[cfg(feature = "system-tests")]
mod system;
mod tls;
mod tokens;

use std::sync::LazyLock;

use crate::support::*;

/// In PKCS #1, as GitHub hands them out.
static RSA_KEY: LazyLock<openssl::rsa::Rsa<openssl::pkey::Private>> =
    LazyLock::new(|| openssl::rsa::Rsa::generate(2048).unwrap());

/// Starts a workflow of the default namespace, and returns the run once it has this status.
#[track_caller]
fn run(daemon: &Daemon, workflow: &str, input: Value, status: &str) -> Value {
    daemon.wait_run(&daemon.start_run(&format!("default/{workflow}"), input), status)
}

/// The error of a run that must fail.
#[track_caller]
fn error_of(daemon: &Daemon, workflow: &str, input: Value) -> String {
    text(&run(daemon, workflow, input, "failed")["error"]).into()
}

/// Has the daemon take in what has been written, and returns its status.
#[track_caller]
fn sync(daemon: &Daemon) -> Value {
    crate::git::repository::sync(daemon)
}

fn reply(status: u16, headers: &[(&'static str, &str)], body: &str) -> Reply {
    let headers = Vec::from_iter(headers.iter().map(|(name, value)| (*name, value.to_string())));
    Reply::raw((http::StatusCode::from_u16(status).unwrap(), axum::response::AppendHeaders(headers), body.to_owned()))
}

fn bearer(request: &backend::Request) -> &str {
    request.header("authorization").strip_prefix("Bearer ").unwrap()
}
