//! The routes that take a payload from outside, and read their requests themselves.

use std::sync::Arc;

use axum::Json as Reply;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::body::{self, Bounds};
use super::route::{blocking, caller, or_empty_object, parameters, receive};
use crate::base::Result;
use crate::model::webhook::Scheme;
use crate::model::{Name, WorkflowName};
use crate::ops::{Incoming, Service, Started, idempotency_key};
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

#[derive(Deserialize, JsonSchema)]
pub struct TokenPath {
    token: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct SyncQuery {
    /// Answer once the sync has ended, rather than at once.
    #[serde(default)]
    wait: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Acknowledged {
    status: &'static str,
}

pub const OK: Reply<Acknowledged> = Reply(Acknowledged { status: "ok" });

pub async fn event(State(service): Shared, request: Request) -> Result<(StatusCode, Reply<Accepted>)> {
    let (mut parts, body) = request.into_parts();
    let EventPath { source, r#type } = parameters(&mut parts).await?;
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
    let accepted =
        service.send_event(Incoming { source, headers: parts.headers, body: body.bytes.clone() }, r#type, hop).await?;
    Ok((StatusCode::ACCEPTED, Reply(accepted)))
}

pub async fn start_run(State(service): Shared, request: Request) -> Result<(StatusCode, Reply<Started>)> {
    let key = idempotency_key(request.headers());
    let (caller, WorkflowPath { namespace, name }, _, body) = receive(&service, request).await?;
    let start = move || {
        service.start_run(
            &caller,
            WorkflowName::new(&namespace, &name),
            service.parse_body(or_empty_object(&body))?,
            key,
        )
    };
    Ok((StatusCode::ACCEPTED, Reply(blocking(start).await?)))
}

pub async fn webhook(State(service): Shared, request: Request) -> Result<Reply<Accepted>> {
    let (mut parts, body) = request.into_parts();
    let SourcePath { source } = parameters(&mut parts).await?;
    let (bound, body) = body::unless_refused(service.admit_webhook(&source), &parts.headers, body)?;
    let body = Bounds::of(&service.settings.limits).up_to(bound).read(&parts.headers, body).await?;
    service.receive_webhook(Incoming { source, headers: parts.headers, body: body.bytes.clone() }).await.map(Reply)
}

pub async fn callback(State(service): Shared, request: Request) -> Result<Reply<Acknowledged>> {
    let (mut parts, body) = request.into_parts();
    let TokenPath { token } = parameters(&mut parts).await?;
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
        return service.sync_on_push(&parts.headers, &body.bytes).map(|()| (StatusCode::ACCEPTED, OK).into_response());
    }
    let (caller, SyncQuery { wait }) =
        (caller(&service, &parts.headers, parts.uri.path())?, parameters(&mut parts).await?);
    Ok((StatusCode::ACCEPTED, Reply(blocking(move || service.sync_now(&caller, wait)).await?)).into_response())
}

pub async fn echo(State(service): Shared, request: Request) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let limits = &service.settings.limits;
    let body =
        Bounds::of(limits).up_to(limits.body_bytes_for(limits.max_payload_bytes)).read(&parts.headers, body).await?;
    let body = blocking(move || service.parse_body(&body.bytes).map(|_| body.bytes)).await?;
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}
