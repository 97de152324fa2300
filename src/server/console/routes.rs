//! Every address of the console.

use axum::Router;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use http::header::ACCEPT;
use http::{HeaderMap, StatusCode};

use super::actions::{batches, config, events, hooks, runs};
use super::headers::header;
use super::pages::{APPROVALS, DEAD};
use super::request::{action, document, page};
use super::{Console, HOME, assets, layout, pages, session, sign_in};
use crate::base::Error;
use crate::server::api::no_such_route;

const RUN: &str = "/ui/runs/{id}";
const WORKFLOW: &str = "/ui/workflows/{namespace}/{name}";
const TREE: &str = "/ui/trees/{name}";
const HOOK: &str = "/ui/hooks/{name}";

pub fn all() -> Router<Console> {
    let all =
        [frame(), of_runs(), of_workflows(), of_events(), of_config()].into_iter().fold(Router::new(), Router::merge);
    all.method_not_allowed_fallback(async || {
        let error = Error::not_found("this address only takes a form, and has no page");
        (StatusCode::METHOD_NOT_ALLOWED, layout::failure(None, error, HOME))
    })
}

async fn root(headers: HeaderMap) -> Response {
    let is_browser = header(&headers, ACCEPT.as_str()).is_some_and(|types| types.contains("text/html"));
    if is_browser { Redirect::to(HOME).into_response() } else { no_such_route().into_response() }
}

fn frame() -> Router<Console> {
    Router::new()
        .route("/", get(root))
        .route(HOME, page(pages::overview))
        .route("/ui/", get(async || Redirect::permanent(HOME)))
        .route(session::SIGN_IN, get(sign_in::form).post(sign_in::sign_in))
        .route("/ui/sign-out", post(sign_in::sign_out))
        .route("/ui/enter/{code}", get(sign_in::enter))
        .route("/ui/pulse", get(StatusCode::NO_CONTENT))
        .route("/ui/assets/{version}/{name}", get(assets::serve))
        .route("/ui/{*rest}", page(|_, _| Err(Error::not_found("the console has no such page"))))
}

fn of_runs() -> Router<Console> {
    let on_run = |act| action(act, (RUN, pages::run));
    Router::new()
        .route(APPROVALS, page(pages::approvals))
        .route("/ui/runs", page(pages::runs))
        .route("/ui/runs/selection", page(pages::selection).merge(action(batches::run, ("/ui/runs", pages::runs))))
        .route(RUN, page(pages::run))
        .route("/ui/runs/{id}/data/{event}", document(pages::run_data))
        .route("/ui/runs/{id}/calls", page(pages::calls))
        .route("/ui/runs/{id}/calls/{position}/{part}", document(pages::call_body))
        .route("/ui/runs/{id}/gates/{visit}/{position}", document(pages::gate_request))
        .route("/ui/runs/{id}/test", document(pages::run_test))
        .route("/ui/runs/{id}/steps/{step}/approve", on_run(runs::approve))
        .route("/ui/runs/{id}/steps/{step}/reject", on_run(runs::reject))
        .route("/ui/runs/{id}/cancel", on_run(runs::cancel))
        .route("/ui/runs/{id}/redrive", on_run(runs::redrive))
        .route("/ui/runs/{id}/skip", on_run(runs::skip))
        .route("/ui/runs/{id}/rerun", on_run(runs::rerun))
}

fn of_workflows() -> Router<Console> {
    let on_workflow = |act| action(act, (WORKFLOW, pages::workflow));
    Router::new()
        .route("/ui/workflows", page(pages::workflows))
        .route(WORKFLOW, page(pages::workflow))
        .route("/ui/workflows/{namespace}/{name}/start", on_workflow(runs::start))
        .route("/ui/workflows/{namespace}/{name}/pause", on_workflow(config::pause_workflow))
        .route("/ui/workflows/{namespace}/{name}/resume", on_workflow(config::resume_workflow))
}

fn of_events() -> Router<Console> {
    const SEND: &str = "/ui/events/send";
    Router::new()
        .route("/ui/events", page(pages::events))
        .route("/ui/events/refused", page(pages::refused_events))
        .route(SEND, page(pages::send_event).merge(action(events::send, (SEND, pages::send_event))))
        .route("/ui/events/replay", action(events::replay, ("/ui/events", pages::events)))
        .route("/ui/events/{id}", page(pages::event))
        .route("/ui/events/{id}/{part}", document(pages::event_data))
}

fn of_config() -> Router<Console> {
    let on_connection = |act| action(act, ("/ui/connections", pages::connections));
    let on_tree = |act| action(act, (TREE, pages::tree));
    let on_hook = |act| action(act, (HOOK, pages::hook));
    Router::new()
        .route("/ui/connections", page(pages::connections))
        .route("/ui/connections/{name}/check", on_connection(config::check_connection))
        .route("/ui/connections/{name}/pause", on_connection(config::pause_connection))
        .route("/ui/connections/{name}/resume", on_connection(config::resume_connection))
        .route("/ui/hooks", page(pages::hooks))
        .route(HOOK, page(pages::hook))
        .route("/ui/hooks/{name}/stop", on_hook(hooks::stop))
        .route("/ui/hooks/{name}/enable", on_hook(hooks::enable))
        .route("/ui/hooks/{name}/deliveries/{id}/retry", on_hook(hooks::retry))
        .route(DEAD, page(pages::dead_deliveries))
        .route("/ui/revisions", page(pages::revisions))
        .route("/ui/revisions/{number}", page(pages::revision))
        .route("/ui/refusals", page(pages::refusals))
        .route("/ui/trees", page(pages::trees))
        .route(TREE, page(pages::tree))
        .route("/ui/trees/{name}/sync", on_tree(config::sync_now))
        .route("/ui/trees/{name}/pause", on_tree(config::pause_sync))
        .route("/ui/trees/{name}/resume", on_tree(config::resume_sync))
}
