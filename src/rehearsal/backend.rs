//! Stands in for the network: builds each request as the daemon would, and turns a case's answer into its outcome.

use std::collections::BTreeMap;

use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use url::Url;

use super::case::{Answer, Silence};
use super::names::Place;
use crate::base::{Duration, Json, Time, as_text};
use crate::engine::{CallEnd, CallError};
use crate::model::{ErrorType, Failure, Method, Step, StepType, webhook};
use crate::runtime::{self, Call, Secrets};

/// One attempt at a call.
pub struct Sent {
    pub place: Place,
    pub method: Method,
    pub url: Url,
    /// By name in lower case.
    pub headers: BTreeMap<String, String>,
    /// Null if there is none.
    pub body: Json,
    has_body: bool,
}

/// An error is one that the daemon too would meet before it connects.
pub fn request(call: &Call, secrets: &Secrets, now: Time) -> Result<Sent, Failure> {
    let (step, spec) = (call.step(), call.spec()?);
    let url = call.stored.request.url.reveal(|secret| secrets.value_of(secret)).map_err(Failure::data)?;
    let mut headers = BTreeMap::new();
    for (name, value) in &runtime::headers(call, secrets)? {
        headers.insert(name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned());
    }
    let (mut body, mut encoded) = (Json::null(), String::new());
    let json = call.body(secrets)?;
    let has_body = json.is_some();
    if let Some(json) = json {
        body = Json::from_text(json).map_err(Failure::data)?;
        if step.r#type != StepType::Grpc {
            let content_type;
            (content_type, encoded) = runtime::encode(spec.encoding, body.text().into())?;
            headers.entry(CONTENT_TYPE.to_string()).or_insert(content_type.into());
        }
    }
    if let Some(rpc) = step.compiled_rpc() {
        rpc.as_ref()
            .map_err(Failure::data)?
            .encode(if has_body { body.text() } else { "{}" })
            .map_err(Failure::data)?;
    }
    if let Some(key) = spec.sign {
        let key = key.reveal(|secret| secrets.value_of(secret));
        let signed =
            key.and_then(|key| webhook::sign(&key, &call.idempotency_key(), now.seconds(), encoded.as_bytes()));
        headers.extend(signed.map_err(Failure::data)?.map(|(name, value)| (name.to_owned(), value)));
    }
    let item = matches!(step.r#type, StepType::Parallel | StepType::Map).then(|| call.item());
    let place = Place { workflow: call.run.workflow.clone(), step: step.name.to_string(), item };
    Ok(Sent { place, method: spec.method, url, headers, body, has_body })
}

/// How long the attempt takes, and how it ends.
pub fn respond(answer: &Answer, step: &Step, sent: &Sent) -> (Duration, CallEnd) {
    let (timeout, delay) = (step.attempt_timeout(), answer.after.unwrap_or_default());
    if answer.error == Some(Silence::Timeout) || delay > timeout {
        return (timeout, Err(Failure::new(ErrorType::Timeout, format!("no complete answer within {timeout}")).into()));
    }
    if answer.error == Some(Silence::Network) {
        return (delay, Err(Failure::new(ErrorType::Network, "cannot connect: connection refused").into()));
    }
    let echo = (answer.echo && sent.has_body).then(|| sent.body.clone());
    let body = echo.or_else(|| answer.body.clone().map(Json::from));
    let end = match answer.status.and_then(|status| StatusCode::from_u16(status).ok()) {
        Some(status) if !status.is_success() => {
            let text = body.map(|body| format!(": {}", as_text(body.value()))).unwrap_or_default();
            let failure = Failure::status(status.as_u16(), format!("HTTP {status}{text}"));
            Err(CallError { failure, retry_after: answer.retry_after })
        }
        _ if step.r#type != StepType::Grpc => Ok(body),
        // A gRPC response is never empty.
        _ if step.rpc.is_some() => Ok(Some(body.unwrap_or_else(|| json!({}).into()))),
        _ => receiver_response(body.as_ref().map_or(&Value::Null, Json::value)),
    };
    (delay, end)
}

/// The response of `qhook.v1.EventReceiver/Deliver`, which succeeds unless it says otherwise.
fn receiver_response(body: &Value) -> CallEnd {
    let message = body["message"].as_str().unwrap_or_default();
    if body["success"] == false {
        return Err(Failure::status(500, format!("the receiver answered success: false: {message}")).into());
    }
    Ok(Some(json!({"success": true, "message": message}).into()))
}
