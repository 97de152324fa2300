//! The routes that take a payload from outside, and read their requests themselves.

use std::sync::Arc;

use axum::Json as Reply;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::header::{ALLOW, AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::body::{self, Bounds};
use super::route::{caller, or_empty_object, parameters, path_parameters, receive};
use super::{Problem, blocking};
use crate::base::Result;
use crate::model::webhook::Scheme;
use crate::model::{Name, TreeName, WorkflowName};
use crate::ops::{Incoming, Service, Started, TreeQuery, idempotency_key};
use crate::runtime::Accepted;

type Shared = State<Arc<Service>>;

#[derive(Deserialize, JsonSchema)]
pub struct EventPath {
    source: String,
    r#type: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct SourcePath {
    source: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct WorkflowPath {
    namespace: Name,
    name: Name,
}

impl WorkflowPath {
    pub fn workflow(&self) -> WorkflowName {
        WorkflowName::new(&self.namespace, &self.name)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ById {
    pub id: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct TokenPath {
    token: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct SyncQuery {
    /// Answer once the sync has ended, rather than at once.
    #[serde(default)]
    wait: bool,
    /// The one tree to sync, with those that share its repository. Default: all.
    tree: Option<TreeName>,
}

#[derive(Serialize, JsonSchema)]
pub struct Acknowledged {
    status: &'static str,
}

pub const OK: Reply<Acknowledged> = Reply(Acknowledged { status: "ok" });

/// The header with which a sender asks for the usual answer, even if a workflow has a `reply`.
pub const RECEIPT: &str = "x-hookwright-receipt";

/// Puts a refusal in the event log.
fn noted(service: &Service, source: &str, outcome: Result<Response>) -> Response {
    outcome.unwrap_or_else(|error| {
        let problem = Problem::from(error);
        service.note_refused(source, problem.status, &problem.detail);
        problem.into_response()
    })
}

fn answer(status: StatusCode, accepted: Accepted, wants_receipt: bool, scheme: Option<Scheme>) -> Response {
    let (content_type, body) = match (&accepted.reply, scheme.and_then(Scheme::acknowledgement)) {
        (None, Some((content_type, body))) if !wants_receipt => (content_type, body.into()),
        (Some(reply), _) if !wants_receipt => match reply.node().as_str() {
            Some(text) if accepted.is_reply_xml => ("text/xml; charset=utf-8", text.into_owned()),
            Some(text) => ("text/plain; charset=utf-8", text.into_owned()),
            None => ("application/json", reply.text().into_owned()),
        },
        _ => return (status, Reply(accepted)).into_response(),
    };
    // A reply can repeat what the sender wrote, and a browser must not take that for a page.
    (status, [(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff")], body).into_response()
}

pub async fn event(State(service): Shared, request: Request) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let EventPath { source, r#type } = path_parameters(&mut parts).await?;
    let take = async {
        let (judged_by, authenticate) = (service.snapshot(), || caller(&service, &parts.headers, parts.uri.path()));
        let sender = authenticate();
        let has_token = sender.is_ok();
        let (mut hop, body) = body::unless_refused(service.admit_sender(&source, sender), &parts.headers, body)?;
        let mut bounds = Bounds::of(&service.settings.limits);
        bounds.has_token = has_token;
        let body = bounds.read(&parts.headers, body).await?;
        // Holding back the body must not outlast a revocation.
        if !Arc::ptr_eq(&judged_by, &service.snapshot()) {
            hop = service.admit_sender(&source, authenticate())?;
        }
        let wants_receipt = parts.headers.contains_key(RECEIPT);
        let incoming =
            Incoming { source: source.clone(), uri: parts.uri, headers: parts.headers, body: body.bytes.clone() };
        Ok(answer(StatusCode::ACCEPTED, service.send_event(incoming, r#type, hop).await?, wants_receipt, None))
    };
    Ok(noted(&service, &source, take.await))
}

/// Another source's address tells nobody whether that exists.
pub async fn probe_event(State(service): Shared, request: Request) -> Result<Response> {
    let EventPath { source, .. } = path_parameters(&mut request.into_parts().0).await?;
    Ok(match service.is_public(&source) {
        true => OK.into_response(),
        false => ([(ALLOW, "POST")], Problem::of_method()).into_response(),
    })
}

pub async fn start_run(State(service): Shared, request: Request) -> Result<(StatusCode, Reply<Started>)> {
    let key = idempotency_key(request.headers());
    let (caller, path, _, body) = receive::<WorkflowPath>(&service, request).await?;
    let start = move || service.start_run(&caller, path.workflow(), service.parse_body(or_empty_object(&body))?, key);
    Ok((StatusCode::ACCEPTED, Reply(blocking(start).await?)))
}

pub async fn rerun(State(service): Shared, request: Request) -> Result<(StatusCode, Reply<Started>)> {
    let key = idempotency_key(request.headers());
    let (caller, ById { id }, ..) = receive(&service, request).await?;
    Ok((StatusCode::ACCEPTED, Reply(blocking(move || service.rerun(&caller, &id, key)).await?)))
}

pub async fn webhook(State(service): Shared, request: Request) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let SourcePath { source } = path_parameters(&mut parts).await?;
    let (scheme, wants_receipt) = (service.scheme_of(&source), parts.headers.contains_key(RECEIPT));
    let take = async {
        let (bound, body) = body::unless_refused(service.admit_webhook(&source), &parts.headers, body)?;
        let body = Bounds::of(&service.settings.limits).up_to(bound).read(&parts.headers, body).await?;
        let incoming =
            Incoming { source: source.clone(), uri: parts.uri, headers: parts.headers, body: body.bytes.clone() };
        Ok(answer(StatusCode::OK, service.receive_webhook(incoming).await?, wants_receipt, scheme))
    };
    let mut response = noted(&service, &source, take.await);
    // Some senders give their password only when they are asked for it.
    if response.status() == StatusCode::UNAUTHORIZED && scheme == Some(Scheme::Token) {
        response.headers_mut().append(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"hookwright\""));
    }
    Ok(response)
}

pub async fn probe_webhook(State(service): Shared, request: Request) -> Result<Response> {
    let (mut parts, _) = request.into_parts();
    let SourcePath { source } = path_parameters(&mut parts).await?;
    Ok(noted(&service, &source, service.probe_webhook(&source, &parts.headers).map(|()| OK.into_response())))
}

pub async fn callback(State(service): Shared, request: Request) -> Result<Reply<Acknowledged>> {
    let (mut parts, body) = request.into_parts();
    let TokenPath { token } = path_parameters(&mut parts).await?;
    let body = Bounds::of(&service.settings.limits).read(&parts.headers, body).await?;
    service.receive_callback(&token, body.bytes.clone()).await.map(|()| OK)
}

/// A push webhook is told nothing but that it was heard.
pub async fn sync(State(service): Shared, request: Request) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let limits = &service.settings.limits;
    let bound = limits.body_bytes_for(Scheme::Github.documented_body_bytes());
    let body = Bounds::of(limits).up_to(bound).read(&parts.headers, body).await?;
    if !parts.headers.contains_key(AUTHORIZATION) {
        let TreeQuery { tree } = parameters(&mut parts).await?;
        let heard = service.sync_on_push(tree.as_ref(), &parts.headers, &body.bytes);
        return heard.map(|()| (StatusCode::ACCEPTED, OK).into_response());
    }
    let (caller, SyncQuery { wait, tree }) =
        (caller(&service, &parts.headers, parts.uri.path())?, parameters(&mut parts).await?);
    Ok((StatusCode::ACCEPTED, Reply(blocking(move || service.sync_now(&caller, tree.as_ref(), wait)).await?))
        .into_response())
}

pub async fn echo(State(service): Shared, request: Request) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let limits = &service.settings.limits;
    let body =
        Bounds::of(limits).up_to(limits.body_bytes_for(limits.max_payload_bytes)).read(&parts.headers, body).await?;
    let body = blocking(move || service.parse_body(&body.bytes).map(|_| body.bytes)).await?;
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}
