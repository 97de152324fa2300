//! Hooks, permissions, tokens and secrets, through the built binary.

mod deliveries;
mod derived;
mod hooks;
mod redaction;
mod routes;
mod run_as;
mod secrets;
mod sensitive;
mod tokens;

use http::Method;

use crate::support::site::{Output, finish};
use crate::support::{Backend, Daemon, Site, Value, items, json, wait_for, words};

/// A workflow that always fails, one that posts its input to `/notify`, and people with and without the grant.
const TEAM: &str = r#"
namespace: ops
workflows:
  build: { steps: [{ name: work, type: fail, error: broken }] }
  notify: { steps: [{ name: post, url: BACKEND/notify }] }
roles:
  runner: { permissions: ["workflow:ops:*:run"] }
  deputy: { permissions: ["principal:bot:impersonate"] }
principals:
  bot: { type: service_account, roles: [runner] }
  olga: { type: user, roles: [operator] }
  dana: { type: user, roles: [operator, deputy] }
"#;
const ALERT: &str = r#"
hooks:
  alert: { on: "execution:ops:build:failed", workflow: notify, principal: bot }
"#;

/// Makes the config the store's, for a test whose daemon follows no source.
#[track_caller]
fn apply(site: &Site, backend: &Backend, yaml: &str) {
    site.configure(yaml, backend);
    site.ok(&["apply", "config", "--yes"]);
}

/// Runs a command as someone on another machine would.
fn remotely(site: &Site, daemon: &Daemon, token: &str, line: &str) -> Output {
    let mut command = site.command(&words(line));
    finish(command.env("HOOKWRIGHT_SERVER_URL", &daemon.url).env("HOOKWRIGHT_TOKEN", token), b"")
}

#[track_caller]
fn put(daemon: &Daemon, path: &str, body: Value) -> Value {
    daemon.call_as(daemon.token(), Method::PUT, path, Some(&body)).expect(200)
}

#[track_caller]
fn run_until(daemon: &Daemon, workflow: &str, status: &str) -> Value {
    daemon.wait_run(&daemon.start_run(workflow, json!({})), status)
}

/// Newest first.
#[track_caller]
fn deliveries(daemon: &Daemon, hook: &str) -> Vec<Value> {
    items(&daemon.get(&format!("/hooks/{hook}/deliveries"))).to_vec()
}

/// The hook's newest delivery, once it has this status.
#[track_caller]
fn wait_delivery(daemon: &Daemon, hook: &str, status: &str) -> Value {
    let newest = || deliveries(daemon, hook).into_iter().next().filter(|delivery| delivery["status"] == status);
    wait_for(&format!("a {status} delivery of {hook}"), newest)
}

/// For what no command can do to a store.
fn database(site: &Site) -> rusqlite::Connection {
    let connection = rusqlite::Connection::open(site.path(".hookwright/state.db")).unwrap();
    connection.busy_timeout(std::time::Duration::from_secs(60)).unwrap();
    connection
}
