//! What a change to a connection needs because of the runs that use it. The planner's own tests have the rest.

use super::run;
use crate::git::repository::{Repository, applies, refuses};
use crate::support::*;

const ACCESS: &str = "
principals: { dev: { type: user, roles: [keeper], keys: [KEY_dev] } }
roles: { keeper: { permissions: ['connection:api:manage', 'sync:*:read'] } }";
const WORKFLOWS: &str = "
workflows:
  parent: { steps: [{ name: down, requires_approval: true, type: workflow, workflow: child }] }
  child: { steps: [{ name: call, connection: api, url: /x, headers: { X-Key: '${PAY_KEY}' } }] }";

#[test]
fn moving_a_connection_takes_the_secrets_and_workflows_of_runs_that_are_live_or_can_be_redriven() {
    let (repo, connection) = (Repository::new(), |fields| format!("connections: {{ api: {{ {fields} }} }}"));
    let daemon = repo.follow();
    let files = [("dev.yaml", ACCESS), ("api.yaml", &connection("url: 'http://127.0.0.1:1'")), ("w.yaml", WORKFLOWS)];
    applies(&daemon, &repo.commit("lead", &files));
    let waiting = run(&daemon, "parent", json!({}), "paused");
    applies(&daemon, &repo.commit("lead", &[("w.yaml", "")]));
    applies(&daemon, &repo.commit("dev", &[("api.yaml", &connection("url: 'http://127.0.0.1:1', rate_limit: 1/s"))]));

    let moved = connection("url: 'http://127.0.0.1:2', auth: { type: identity, audience: vault }");
    let missing = ["secret:PAY_KEY:read", "workflow:default:child:register"];
    repo.commit("dev", &[("api.yaml", &moved)]);
    refuses(&daemon, &missing);
    let lacks = || repo.run(&["plan", "repo", "--as", "dev", "--format", "json"]).json()["missing"].take();
    assert_eq!(lacks(), json!(missing));

    repo.ok(&["runs", "approve", text(&waiting["id"])]);
    assert_has(text(&daemon.wait_run(text(&waiting["id"]), "failed")["error"]), "PAY_KEY is not set");
    assert_eq!(lacks(), json!(missing));
}

#[test]
fn whoever_may_use_a_connection_needs_and_gets_nothing_else_of_it() {
    let (backend, yaml) = (
        Backend::start(),
        "
principals: { dev: { type: user, roles: [operator, user] }, other: { type: user, roles: [operator] } }
roles: { user: { permissions: ['connection:api:use'] } }
connections: { api: { url: BACKEND, auth: { type: bearer, token: '${TOKEN}' } } }
",
    );
    let site = Site::with_config(yaml, &backend);
    site.ok(&["apply", "config", "--yes"]);
    let missing = |subject| site.run(&["plan", "config", "--as", subject, "--format", "json"]).json()["missing"].take();
    site.write("config/w.yaml", "workflows: { w: { steps: [{ name: call, connection: api }] } }");
    assert_eq!([missing("dev"), missing("other")], [json!([]), json!(["connection:api:use"])]);
    site.configure(&yaml.replace("BACKEND", "BACKEND/mine"), &backend);
    assert_eq!(missing("dev"), json!(["connection:api:manage", "secret:TOKEN:read"]));
    for command in ["check", "pause", "resume"] {
        assert_has(site.fails(3, &["connection", command, "api", "--as", "dev"]), "connection:api:manage");
    }
}
