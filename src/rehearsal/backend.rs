//! Stands in for the network: shows a case each request, and turns its answer into the response.

use std::collections::BTreeMap;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use prost::Message;
use url::Url;

use super::case::{Answer, Silence};
use super::names::Place;
use crate::base::{Duration, Json};
use crate::calls::{Attempt, HttpResponse, Prepared, Response, Unread};
use crate::model::proto::qhook;
use crate::model::{Encoding, ErrorType, Failure, Method, Name, Protocol};

/// One attempt at a call.
pub struct Sent {
    pub place: Place,
    pub method: Method,
    pub url: Url,
    /// By name in lower case.
    pub headers: BTreeMap<String, String>,
    /// Null if there is none.
    pub body: Json,
    pub has_body: bool,
    /// The connection whose document it has to fit, if it has one, and how its body is written.
    pub held_to: Option<(Name, Encoding)>,
}

impl Sent {
    pub fn of(attempt: &Attempt, request: &Prepared) -> Self {
        let (step, text) =
            (attempt.step(), |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned());
        let item = attempt.at.item_within(step, attempt.item);
        let (call, is_unchecked) = (attempt.call(), attempt.workflow.is_unchecked(&step.name));
        let encoding = if let Protocol::Http { encoding, .. } = call.protocol { Some(encoding) } else { None };
        Self {
            has_body: request.json.is_some(),
            held_to: call.connection.clone().zip(encoding).filter(|_| !is_unchecked),
            place: Place { workflow: attempt.at.run.workflow.clone(), step: step.name.to_string(), item },
            method: request.method,
            url: request.url.clone(),
            headers: request.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect(),
            body: request.json.clone().unwrap_or_else(Json::null),
        }
    }
}

/// How long the attempt takes, and what comes back.
pub fn respond(answer: &Answer, attempt: &Attempt, request: &Prepared) -> (Duration, Response) {
    let delay = answer.after.unwrap_or_default();
    let network = |message: &str| Failure::new(ErrorType::Network, message);
    match if delay > request.timeout { Some(Silence::Timeout) } else { answer.error } {
        None => {}
        Some(Silence::Timeout) => return (request.timeout, Response::None(Unread::TooLate)),
        Some(Silence::Network) => {
            return (delay, Response::None(Unread::Failed(network("the connection failed: connection reset by peer"))));
        }
        Some(Silence::Refused) => {
            return (delay, Response::None(Unread::Unsent(network("cannot connect: connection refused"))));
        }
    }
    let body = request.json.clone().filter(|_| answer.echo).or_else(|| answer.body.clone().map(Json::from));
    let status = answer.status.and_then(|status| StatusCode::from_u16(status).ok()).unwrap_or(StatusCode::OK);
    let body = match (&attempt.call().protocol, body) {
        (_, body) if !status.is_success() => body.map(|body| body.node().as_text().into_owned()).unwrap_or_default(),
        (Protocol::Grpc(None), body) => return (delay, receiver_response(body)),
        // A gRPC response is never empty.
        (Protocol::Grpc(_), None) => "{}".into(),
        (_, body) => body.map(|body| body.text().into_owned()).unwrap_or_default(),
    };
    let retry_after = answer.retry_after.map(|delay| (RETRY_AFTER, delay.as_millis().div_ceil(1000).into()));
    let usual = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))].into_iter().chain(retry_after);
    let mut headers = HeaderMap::from_iter(usual);
    for (name, value) in answer.headers.iter().filter_map(|(name, value)| header(name, value)) {
        headers.insert(name, value);
    }
    let (max_bytes, url) = (request.max_answer_bytes, request.url.clone());
    let body = if request.method == Method::Head { String::new() } else { body };
    let unread = (body.len() > max_bytes).then_some(Unread::TooLarge(max_bytes));
    (delay, Response::Http(HttpResponse { url, status, headers, body: body.into(), unread, max_bytes }.into()))
}

pub fn header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    name.parse().ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok())
}

/// The response of `qhook.v1.EventReceiver/Deliver`, which succeeds unless it says otherwise.
fn receiver_response(body: Option<Json>) -> Response {
    let body = body.map(|body| body.to_value()).unwrap_or_default();
    let response = qhook::Response {
        success: body["success"] != false,
        message: body["message"].as_str().unwrap_or_default().into(),
    };
    Response::Message(Some(response.encode_to_vec().into()))
}
