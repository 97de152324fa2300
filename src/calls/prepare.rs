//! Makes the request of an attempt. Secrets get their values here, and nowhere earlier.

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::prepared::{MOST_REDIRECTS, header_value, origin_headers};
use super::record::Recorder;
use super::{Access, Attempt, Prepared, address, encode};
use crate::base::Time;
use crate::engine::{Body, Context, Derived, Request, RunScope};
use crate::lang::{Budget, Filled, SecretRef, cost};
use crate::model::{Failure, Method, Protocol, webhook};

/// For a call that is not really made, and so needs no token. It comes with the access that was used.
pub fn prepare_offline(
    attempt: &Attempt,
    context: Context,
    now: Time,
    budget: &Budget,
) -> (Result<Prepared, Failure>, Option<Access>) {
    let connection = attempt.call().connection.as_ref().zip(attempt.connection.as_ref());
    match connection.map(|(name, connection)| Access::new(name, connection, context.secrets)).transpose() {
        Ok(access) => (prepare(attempt, access.as_ref(), context, now, budget), access),
        Err(failure) => (Err(failure), None),
    }
}

/// `access` is that of the attempt's connection. A token that takes a grant is not added here.
pub fn prepare(
    attempt: &Attempt,
    access: Option<&Access>,
    context: Context,
    now: Time,
    budget: &Budget,
) -> Result<Prepared, Failure> {
    match (&attempt.call().connection, access) {
        (Some(name), None) => Err(Access::unusable(name, "it has been deleted")),
        // The loader lets none through, and data could choose its host.
        (None, _) if !attempt.call().url.is_absolute() => Err(Failure::data("the URL needs a connection")),
        _ => build(attempt, access, context, now, budget).map_err(Failure::data),
    }
}

fn build(
    attempt: &Attempt,
    access: Option<&Access>,
    context: Context,
    now: Time,
    budget: &Budget,
) -> Result<Prepared, String> {
    let (call, value_of) = (attempt.call(), |secret: &SecretRef| context.secrets.value_of(secret));
    let derived = Derived::default();
    let scope = RunScope::new((&attempt.at, &attempt.data), attempt.now(), &derived, context, budget);
    let request = Request::of(attempt.step(), attempt.item, &scope)?;
    let url = address::of_request(attempt, &request, access.map(|access| &access.base), &value_of)?;
    let mut headers = headers(attempt, access, &request.headers, context)?;
    let json = match request.body.as_ref().filter(|_| call.method().takes_body()) {
        None => None,
        Some(Body::Value(json)) => Some(json.clone()),
        Some(Body::Filled(filled)) => Some(encode::revealed(filled, &value_of)?),
    };
    budget.refill();
    let (body, rpc) = match &call.protocol {
        Protocol::Grpc(method) => {
            let (path, message) = encode::message(attempt, method.as_ref(), json.as_ref(), budget)?;
            (message.into(), Some(path.into()))
        }
        Protocol::Http { method, encoding, sign } => {
            let (content_type, body) =
                json.as_ref().map(|json| encode::body(*encoding, json, budget)).transpose()?.unzip();
            if let Some(content_type) = content_type {
                headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
            }
            let body = body.unwrap_or_default();
            // The client would leave out a length of 0, and many servers refuse a POST without one.
            if content_type.is_some() || !matches!(method, Method::Get | Method::Head | Method::Delete) {
                headers.insert(CONTENT_LENGTH, body.len().into());
            }
            if let Some(key) = sign {
                budget.spend(body.len() * cost::SCAN)?;
                for (name, value) in
                    webhook::sign(&key.reveal(value_of)?, &attempt.idempotency_key(), now.seconds(), &body)?
                {
                    headers.insert(name, header_value(name, value)?);
                }
            }
            headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
            (body, None)
        }
    };
    // qhook's answer says whether the call succeeded.
    let needs_answer = matches!(call.protocol, Protocol::Grpc(None)) || !attempt.discards_answer();
    let prepared = Prepared {
        record: None,
        method: call.method(),
        timeout: attempt.timeout(),
        base: access.filter(|_| call.follows_redirects).map(|access| access.base.clone()),
        max_answer_bytes: context.limits.answer_bytes(Bytes::len(&body)),
        reads_refusals: attempt.reads_refusals(),
        redirects_left: call.follows_redirects.then_some(MOST_REDIRECTS),
        derived: derived.to_json(),
        url,
        rpc,
        headers,
        body,
        json,
        needs_answer,
    };
    let record = Recorder::new(attempt, &scope).request(&request, access, &prepared, now)?;
    Ok(Prepared { record: Some(record.into()), ..prepared })
}

fn headers(
    attempt: &Attempt,
    access: Option<&Access>,
    own: &[(&str, Filled)],
    context: Context,
) -> Result<HeaderMap, String> {
    // It goes on unchanged. We export no spans, so one of our own would be a parent that no tracer can find.
    let traceparent = attempt.at.run.state.origin.traceparent.clone().map(|parent| ("traceparent", parent));
    let ours = origin_headers(attempt.at.run.id, &attempt.step().name, attempt.number);
    let mut headers = HeaderMap::with_capacity(12 + own.len());
    for (name, value) in [("idempotency-key", attempt.idempotency_key())].into_iter().chain(ours).chain(traceparent) {
        headers.insert(HeaderName::from_static(name), header_value(name, value)?);
    }
    for (name, value) in access.into_iter().flat_map(|access| &access.headers) {
        headers.insert(name, value.clone());
    }
    // A run's definition can be older than its connection.
    let is_free = |name: &str| attempt.connection.as_ref().is_none_or(|it| it.reserves(name).is_none());
    for (name, value) in own.iter().filter(|(name, _)| is_free(name)) {
        let value = header_value(name, value.reveal(|secret| context.secrets.value_of(secret))?)?;
        headers.insert(HeaderName::try_from(*name).map_err(|_| format!("{name:?} is not a header name"))?, value);
    }
    Ok(headers)
}
