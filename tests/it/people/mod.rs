//! Approving, starting, finding and rescuing runs, through the built binary.

mod approvals;
mod calls;
mod finding;
mod pausing;
mod rescuing;
mod slack;
mod transcripts;
mod votes;

use http::Method;

use crate::support::daemon::Answer;
use crate::support::*;

/// `cy` has no accounts, `olga` may steer runs but not change workflows, and `dev` may do both.
const PEOPLE: &str = r#"
roles:
  approver: { permissions: ["workflow:default:*:task:*:approve", "workflow:default:*:read"] }
  runner: { permissions: ["workflow:default:*:run", "workflow:default:*:read"] }
  author: { permissions: ["workflow:default:*:register"] }
principals:
  ada: { type: user, roles: [approver], emails: [ada@example.com], accounts: { slack: UADA, github: Ada-L } }
  bo: { type: user, roles: [approver], accounts: { slack: UBO, github: bo } }
  cy: { type: user, roles: [approver] }
  di: { type: user, roles: [approver], accounts: { slack: UDI, github: di } }
  olga: { type: user, roles: [runner], accounts: { slack: UOLGA } }
  dev: { type: user, roles: [runner, author] }
"#;

fn site(yaml: &str, backend: &Backend) -> Site {
    let site = Site::with_config(yaml, backend);
    site.write("config/people.yaml", PEOPLE);
    site
}

/// Starts a workflow of the default namespace, and returns the run's id once it has this status.
#[track_caller]
fn run(daemon: &Daemon, workflow: &str, input: Value, status: &str) -> String {
    let id = daemon.start_run(&format!("default/{workflow}"), input);
    daemon.wait_run(&id, status);
    id
}

/// A request of someone who has a token of their own.
fn post_as(daemon: &Daemon, subject: &str, path: &str, body: Value) -> Answer {
    daemon.call_as(&daemon.token_for(subject), Method::POST, path, Some(&body))
}

#[track_caller]
fn assert_refused(answer: Answer, status: u16, why: &str) {
    assert_has(text(&answer.expect(status)["detail"]), why);
}

/// Answers 500 to the first so many requests.
fn failing(backend: &Backend, path: &str, times: usize) {
    backend.on(path, move |it| if it.earlier < times { Reply::text(500, "down") } else { Reply::echo(it) });
}
