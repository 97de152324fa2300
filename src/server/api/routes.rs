//! Every route.

use axum::body::Body;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;

use super::intake::{self, Acknowledged, ById, EventPath, SourcePath, SyncQuery, TokenPath, WorkflowPath};
use super::openapi;
use super::route::Who::{Anyone, Holder};
use super::route::{Nothing, Route, route};
use crate::base::Json;
use crate::model::{Permission, TreeName};
use crate::ops::{JWKS_PATH, Service, Started, TreeQuery};
use crate::runtime::Accepted;

const GET: Method = Method::GET;
const POST: Method = Method::POST;
const PUT: Method = Method::PUT;
const DELETE: Method = Method::DELETE;
const METRICS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const SQLITE_TYPE: &str = "application/vnd.sqlite3";

macro_rules! parameters {
    ($($name:ident { $($(#[$meta:meta])* $field:ident: $type:ty),* })*) => {$(
        #[derive(Deserialize, JsonSchema)]
        struct $name { $($(#[$meta])* $field: $type),* }
    )*};
}

parameters! {
    Named { name: String }
    Numbered { number: u64 }
    Rollback {
        number: u64,
        /// The tree to roll back. Default: `root`.
        #[serde(default)]
        tree: TreeName
    }
    Subject { subject: String }
    Question { subject: String, permission: Permission }
    OfHook { name: String, id: String }
    Gate { id: String, step: String }
    History {
        id: String,
        /// Leave out the events up to this one.
        #[serde(default)]
        after: u32
    }
}

pub fn table() -> Vec<Route> {
    [intake(), events(), workflows(), runs(), hooks(), config(), connections(), access(), operating()]
        .into_iter()
        .flatten()
        .collect()
}

fn intake() -> Vec<Route> {
    vec![
        route(
            POST,
            "/events/{source}/{type}",
            "Send an event",
            Holder("source:<name>:send, unless the source is public"),
        )
        .status(StatusCode::ACCEPTED)
        .raw::<EventPath, Json, Accepted, _>(intake::event),
        route(POST, "/webhooks/{source}", "Receive a provider's webhook", Anyone("the source's signature"))
            .raw::<SourcePath, Json, Accepted, _>(intake::webhook),
        route(GET, "/events/{source}/{type}", "Probe a public source's address", Anyone("a public source"))
            .raw::<EventPath, Nothing, Acknowledged, _>(intake::probe_event),
        route(PUT, "/webhooks/{source}", "The same, for a sender that is set to PUT", Anyone("the source's signature"))
            .raw::<SourcePath, Json, Accepted, _>(intake::webhook),
        route(GET, "/webhooks/{source}", "Probe a webhook's address", Anyone("nothing"))
            .raw::<SourcePath, Nothing, Acknowledged, _>(intake::probe_webhook),
        route(POST, "/callback/{token}", "Answer a callback step", Anyone("the callback's token"))
            .raw::<TokenPath, Json, Acknowledged, _>(intake::callback),
    ]
}

fn events() -> Vec<Route> {
    let read = Holder("source:<name>:read");
    vec![
        route(GET, "/events", "List events, newest first", read).list(Service::events),
        route(GET, "/events/refused", "List the latest requests that were turned away", read)
            .list(Service::refused_events),
        route(GET, "/events/{id}", "Show an event, and what came of it", read)
            .json(|s, who, p: ById, _: Nothing| s.event(who, &p.id)),
        route(POST, "/replays", "Match stored events again", Holder("source:<name>:read, and run on what it starts"))
            .json(|s, who, _: Nothing, request| s.replay_events(who, request)),
    ]
}

fn workflows() -> Vec<Route> {
    let switch = Holder("workflow:<ns>:<name>:run and register");
    vec![
        route(GET, "/workflows", "List workflows and handlers", Holder("workflow:<ns>:<name>:read"))
            .list(Service::workflows),
        route(
            GET,
            "/workflows/{namespace}/{name}",
            "Show a workflow's parameters",
            Holder("workflow:<ns>:<name>:read or run"),
        )
        .json(|s, who, p: WorkflowPath, _: Nothing| s.workflow(who, &p.workflow())),
        route(POST, "/workflows/{namespace}/{name}/pause", "Hold a workflow's runs before their next steps", switch)
            .json(|s, who, p: WorkflowPath, _: Nothing| s.switch_workflow(who, &p.workflow(), true)),
        route(POST, "/workflows/{namespace}/{name}/resume", "Let a workflow's runs go on", switch)
            .json(|s, who, p: WorkflowPath, _: Nothing| s.switch_workflow(who, &p.workflow(), false)),
    ]
}

fn runs() -> Vec<Route> {
    let (read, run) = (Holder("workflow:<ns>:<name>:read"), Holder("workflow:<ns>:<name>:run"));
    let gate = Holder("workflow:<ns>:<name>:task:<step>:approve");
    vec![
        route(GET, "/runs", "List runs, newest first", read).list(Service::runs),
        route(GET, "/runs/{id}", "Show a run", read).json(|s, who, p: History, _: Nothing| s.run(who, &p.id, p.after)),
        route(GET, "/runs/{id}/calls", "List each attempt at a run's calls", read).list(Service::calls),
        route(GET, "/runs/{id}/test", "Write a test file that plays a run again", read)
            .json(|s, who, p: ById, _: Nothing| s.transcript(who, &p.id)),
        route(POST, "/workflows/{namespace}/{name}/runs", "Start a run", run)
            .status(StatusCode::ACCEPTED)
            .raw::<WorkflowPath, Json, Started, _>(intake::start_run),
        route(POST, "/runs/{id}/cancel", "Cancel a run and its children", run)
            .json(|s, who, p: ById, options| s.cancel_run(who, &p.id, options)),
        route(POST, "/runs/{id}/redrive", "Restart a failed run at its failed step", run)
            .json(|s, who, p: ById, options| s.redrive_run(who, &p.id, options)),
        route(POST, "/runs/{id}/skip", "Take the step at which a run has failed as done, and go on", run)
            .json(|s, who, p: ById, options| s.skip_step(who, &p.id, options)),
        route(POST, "/runs/{id}/rerun", "Start a run with the input of one that has ended", run)
            .status(StatusCode::ACCEPTED)
            .raw::<ById, Nothing, Started, _>(intake::rerun),
        route(POST, "/runs/{id}/steps/{step}/approve", "Approve a gate", gate)
            .json(|s, who, p: Gate, decision| s.decide(who, &p.id, Some(p.step), true, decision)),
        route(POST, "/runs/{id}/steps/{step}/reject", "Reject a gate", gate)
            .json(|s, who, p: Gate, decision| s.decide(who, &p.id, Some(p.step), false, decision)),
        route(POST, "/runs/{id}/approve", "Approve the first gate of a run", gate)
            .json(|s, who, p: ById, decision| s.decide(who, &p.id, None, true, decision)),
        route(POST, "/runs/{id}/reject", "Reject the first gate of a run", gate)
            .json(|s, who, p: ById, decision| s.decide(who, &p.id, None, false, decision)),
    ]
}

fn hooks() -> Vec<Route> {
    vec![
        route(POST, "/hooks", "Create an unmanaged hook", Holder("hook:*:create"))
            .status(StatusCode::CREATED)
            .json(|s, who, _: Nothing, hook| s.create_hook(who, hook)),
        route(GET, "/hooks", "List hooks", Holder("hook:*:read")).list(Service::hooks),
        route(GET, "/hooks/{name}", "Show a hook", Holder("hook:<name>:read"))
            .json(|s, who, p: Named, _: Nothing| s.hook(who, &p.name)),
        route(PUT, "/hooks/{name}", "Change the given fields of a hook", Holder("hook:<name>:update"))
            .json(|s, who, p: Named, patch| s.update_hook(who, &p.name, patch)),
        route(DELETE, "/hooks/{name}", "Delete a hook, or stop one from the tree", Holder("hook:<name>:delete"))
            .json(|s, who, p: Named, _: Nothing| s.delete_hook(who, &p.name)),
        route(POST, "/hooks/{name}/test", "Run a hook's target on a made-up event", Holder("hook:<name>:update"))
            .json(|s, who, p: Named, test| s.test_hook(who, &p.name, test)),
        route(
            GET,
            "/hooks/{name}/deliveries",
            "List a hook's deliveries, newest first",
            Holder("hook:deliveries:read"),
        )
        .list(Service::deliveries),
        route(POST, "/hooks/{name}/deliveries/{id}/retry", "Retry a dead delivery", Holder("hook:deliveries:retry"))
            .json(|s, who, p: OfHook, _: Nothing| s.retry_delivery(who, &p.name, &p.id)),
    ]
}

fn config() -> Vec<Route> {
    let (read, manage) = (Holder("sync:*:read, or tree:<name>:read"), Holder("sync:*:manage, or tree:<name>:sync"));
    vec![
        route(GET, "/status", "Show how syncing stands", read).json(|s, who, query, _: Nothing| s.status(who, &query)),
        route(POST, "/plan", "Plan a tree", read).report(|s, who, _: Nothing, tree| s.plan_tree(who, tree)),
        route(POST, "/apply", "Apply a tree", Holder("what each change needs"))
            .report(|s, who, _: Nothing, tree| s.apply_tree(who, tree)),
        route(
            POST,
            "/sync",
            "Sync now",
            Holder("sync:*:manage, tree:<name>:sync, or a push webhook with the configured secret"),
        )
        .status(StatusCode::ACCEPTED)
        .raw::<SyncQuery, Nothing, Json, _>(intake::sync),
        route(GET, "/sync/source", "Show which source need not be uploaded", read)
            .json(|s, who, p: TreeQuery, _: Nothing| s.sync_info(who, &p.or_root())),
        route(POST, "/sync/pause", "Pause syncing", manage)
            .json(|s, who, p: TreeQuery, _: Nothing| s.pause_sync(who, p.tree.as_ref())),
        route(POST, "/sync/resume", "Resume syncing", manage)
            .json(|s, who, p: TreeQuery, _: Nothing| s.resume_sync(who, p.tree.as_ref())),
        route(GET, "/revisions", "List revisions, newest first", read).list(Service::revisions),
        route(GET, "/revisions/{number}", "Show a revision", read)
            .json(|s, who, p: Numbered, _: Nothing| s.revision(who, p.number)),
        route(POST, "/revisions/{number}/rollback", "Go back to a revision, and pause syncing", manage)
            .report(|s, who, p: Rollback, options| s.rollback(who, &p.tree, p.number, options)),
        route(GET, "/refusals", "List refusals, newest first", read).list(Service::refusals),
        route(GET, "/export", "Write a tree's stored resources as a config file", read)
            .json(|s, who, p: TreeQuery, _: Nothing| s.export(who, &p.or_root())),
    ]
}

fn connections() -> Vec<Route> {
    let manage = Holder("connection:<name>:manage");
    vec![
        route(GET, "/connections", "List connections", Holder("sync:*:read"))
            .list(|s, who, _: &Nothing, page| s.connections(who, page)),
        route(POST, "/connections/{name}/check", "Get a connection's credentials, and say what went wrong", manage)
            .json(|s, who, p: Named, _: Nothing| s.check_connection(who, p.name)),
        route(POST, "/connections/{name}/pause", "Hold a connection's calls", manage)
            .json(|s, who, p: Named, _: Nothing| s.switch_connection(who, p.name, true)),
        route(POST, "/connections/{name}/resume", "Let a connection's calls through again", manage)
            .json(|s, who, p: Named, _: Nothing| s.switch_connection(who, p.name, false)),
        route(GET, "/.well-known/openid-configuration", "Describe the issuer of identity tokens", Anyone("nothing"))
            .open(Service::openid_configuration),
        route(GET, JWKS_PATH, "List the keys that sign identity tokens", Anyone("nothing")).open(Service::jwks),
        route(POST, "/identity/rotate", "Replace the key that signs identity tokens", Holder("*"))
            .json(|s, who, _: Nothing, _: Nothing| s.rotate_identity(who)),
    ]
}

fn access() -> Vec<Route> {
    let (admin, own) = (Holder("*"), Holder("*, unless it is about the caller"));
    let (principal, secret) = (Holder("principal:<subject>:manage"), Holder("secret:<NAME>:manage"));
    vec![
        route(GET, "/principals", "List principals", admin).list(|s, who, _: &Nothing, page| s.principals(who, page)),
        route(GET, "/principals/{subject}/can", "Ask whether a subject holds a permission", own)
            .json(|s, who, p: Question, _: Nothing| s.ability(who, &p.subject, &p.permission)),
        route(POST, "/principals/{subject}/disable", "Put a stop on a principal", principal)
            .json(|s, who, p: Subject, _: Nothing| s.switch_principal(who, &p.subject, false)),
        route(POST, "/principals/{subject}/enable", "Lift a principal's stop", principal)
            .json(|s, who, p: Subject, _: Nothing| s.switch_principal(who, &p.subject, true)),
        route(POST, "/tokens", "Make a token", Holder("principal:<subject>:impersonate, unless it is for the caller"))
            .status(StatusCode::CREATED)
            .json(|s, who, _: Nothing, request| s.create_token(who, request)),
        route(GET, "/tokens", "List tokens", admin).list(|s, who, _: &Nothing, page| s.tokens(who, page)),
        route(DELETE, "/tokens/{id}", "Revoke a token and those made with it", own)
            .json(|s, who, p: ById, _: Nothing| s.revoke_token(who, &p.id)),
        route(GET, "/secrets", "List the secrets that are set or used, without their values", admin)
            .list(|s, who, _: &Nothing, page| s.secrets(who, page)),
        route(PUT, "/secrets/{name}", "Set a secret", secret)
            .json(|s, who, p: Named, value| s.set_secret(who, p.name, value)),
        route(DELETE, "/secrets/{name}", "Delete a secret", secret)
            .json(|s, who, p: Named, _: Nothing| s.delete_secret(who, p.name)),
    ]
}

fn operating() -> Vec<Route> {
    vec![
        route(GET, "/health", "Check that the daemon is up", Anyone("nothing"))
            .raw::<Nothing, Nothing, Acknowledged, _>(async || intake::OK),
        route(GET, "/openapi.json", "Describe these routes", Anyone("nothing"))
            .raw::<Nothing, Nothing, Json, _>(async || axum::Json(openapi::document(&table()))),
        route(POST, "/_echo", "Answer with the JSON that was sent", Anyone("a daemon that listens on loopback"))
            .raw::<Nothing, Json, Json, _>(intake::echo),
        route(GET, "/metrics", "Read metrics, in Prometheus' text format", Holder("sync:*:read"))
            .responding::<Nothing, Nothing, String>(|s, who, _, _, _| {
                Ok(([(CONTENT_TYPE, METRICS_TYPE)], s.metrics(who)?).into_response())
            })
            .content_type("text/plain"),
        route(GET, "/backup", "Download a consistent copy of the store", Holder("*"))
            .responding::<Nothing, Nothing, String>(|s, who, _, _, _| {
                let stream =
                    tokio_util::io::ReaderStream::with_capacity(tokio::fs::File::from_std(s.backup(who)?), 1 << 20);
                Ok(([(CONTENT_TYPE, SQLITE_TYPE)], Body::from_stream(stream)).into_response())
            })
            .content_type(SQLITE_TYPE),
    ]
}
