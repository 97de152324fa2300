//! Makes one attempt at a call. Secrets get their values here, and nowhere earlier.

use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::network::transport_failure;
use super::{Call, Network, Secrets, answer, now};
use crate::base::{Json, as_text};
use crate::engine::{CallEnd, CallError};
use crate::model::{Encoding, ErrorType, Failure, Method, StepType, webhook};

impl Network {
    pub(super) async fn attempt(&self, call: &Call, secrets: &Secrets) -> CallEnd {
        let end = self.exchange(call, secrets).await;
        log_attempt(call, &end);
        end
    }

    async fn exchange(&self, call: &Call, secrets: &Secrets) -> CallEnd {
        let timeout = call.step().attempt_timeout();
        let url = call.stored.request.url.reveal(|secret| secrets.value_of(secret)).map_err(Failure::data)?;
        self.check_literal(&url)?;
        let (headers, body) = (headers(call, secrets)?, call.body(secrets)?);
        let deadline = Instant::now() + timeout.into();
        let too_late = || Failure::new(ErrorType::Timeout, format!("no complete answer within {timeout}"));
        let limit = self.limits.answer_bytes(body.as_ref().map_or(0, String::len));
        if call.step().r#type == StepType::Grpc {
            // The server is told the deadline. How it gives up then differs by library, and can come before our timer.
            return match timeout_at(deadline, Box::pin(self.call_grpc(call, &url, headers, body, limit))).await {
                Ok(end) if end.is_ok() || Instant::now() < deadline => Ok(end?),
                _ => Err(too_late().into()),
            };
        }
        // The builder turns a URL's `user:password@` into an Authorization header, which the step's own replaces.
        let request = self.http.request(call.spec()?.method.as_str().parse().unwrap_or_default(), url);
        let sent = timeout_at(deadline, with_content(request, call, headers, body, secrets)?.send()).await;
        let response = sent.map_err(|_| too_late())?.map_err(|error| transport_failure(&error))?;
        if !response.status().is_success() {
            return Err(answer::refusal(response, deadline).await);
        }
        let result = timeout_at(deadline, answer::result(response, limit, self.limits.max_depth)).await;
        match result.unwrap_or_else(|_| Err(too_late())) {
            // The call has taken effect, and failing now would only have it made again.
            Err(_) if call.discards_answer() => Ok(None),
            result => Ok(result?),
        }
    }
}

fn with_content(
    request: reqwest::RequestBuilder,
    call: &Call,
    mut headers: HeaderMap,
    json: Option<String>,
    secrets: &Secrets,
) -> Result<reqwest::RequestBuilder, Failure> {
    let spec = call.spec()?;
    let (content_type, body) = json.map(|json| encode(spec.encoding, json)).transpose()?.unzip();
    if let Some(content_type) = content_type {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
    }
    let body = body.unwrap_or_default();
    // The client would leave out a length of 0, and many servers refuse a POST without one.
    if content_type.is_some() || !matches!(spec.method, Method::Get | Method::Delete) {
        headers.insert(CONTENT_LENGTH, body.len().into());
    }
    if let Some(key) = spec.sign {
        let key = key.reveal(|secret| secrets.value_of(secret));
        let signed = key.and_then(|key| webhook::sign(&key, &call.idempotency_key(), now().seconds(), body.as_bytes()));
        for (name, value) in signed.map_err(Failure::data)? {
            headers.insert(name, header_value(name, value)?);
        }
    }
    headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
    Ok(request.headers(headers).body(body))
}

/// A failure's message is left out, since it is not scrubbed yet. The run's history has it.
fn log_attempt(call: &Call, end: &CallEnd) {
    let (run, workflow, step, attempt) = (call.run.id, &call.run.workflow, &call.step().name, call.stored.attempt);
    match end {
        Ok(_) => tracing::debug!(%run, %workflow, %step, attempt, "call succeeded"),
        Err(CallError { failure: Failure { r#type, status, .. }, .. }) => {
            tracing::warn!(%run, %workflow, %step, attempt, error_type = r#type.as_str(), error_status = status, "call failed")
        }
    }
}

fn header_value(name: &str, value: String) -> Result<HeaderValue, Failure> {
    // From a string, the library would take only ASCII.
    HeaderValue::from_bytes(value.as_bytes())
        .map_err(|_| Failure::data(format!("the header {name} would hold a line break or another control character")))
}

pub fn headers(call: &Call, secrets: &Secrets) -> Result<HeaderMap, Failure> {
    // It goes on unchanged. We export no spans, so one of our own would be a parent that no tracer can find.
    let traceparent = call.run.state.origin.traceparent.clone().map(|parent| ("traceparent", parent));
    let ours = [
        ("idempotency-key", call.idempotency_key()),
        ("x-hookwright-run", call.run.id.to_string()),
        ("x-hookwright-step", call.step().name.to_string()),
        ("x-hookwright-attempt", call.stored.attempt.to_string()),
    ];
    let mut headers = HeaderMap::with_capacity(8 + call.stored.request.headers.len());
    for (name, value) in ours.into_iter().chain(traceparent) {
        headers.insert(HeaderName::from_static(name), header_value(name, value)?);
    }
    for (name, value) in &call.stored.request.headers {
        let value = header_value(name, value.reveal(|secret| secrets.value_of(secret)).map_err(Failure::data)?)?;
        headers.insert(
            HeaderName::try_from(name).map_err(|_| Failure::data(format!("{name:?} is not a header name")))?,
            value,
        );
    }
    Ok(headers)
}

/// The content type and the body.
pub fn encode(encoding: Encoding, json: String) -> Result<(&'static str, String), Failure> {
    let parsed = |json| Json::from_text(json).map_err(Failure::data);
    Ok(match encoding {
        Encoding::Json => ("application/json", json),
        Encoding::Text => ("text/plain; charset=utf-8", as_text(parsed(json)?.value()).into()),
        Encoding::Form => {
            let json = parsed(json)?;
            let fields = json.value().as_object().ok_or_else(|| Failure::data("a form needs an object as its body"))?;
            let mut form = form_urlencoded::Serializer::new(String::new());
            fields.iter().for_each(|(name, value)| append_field(&mut form, name, value));
            ("application/x-www-form-urlencoded", form.finish())
        }
    })
}

/// Nested values get the bracketed names that Stripe, Rails and PHP read: `a[b]` and `a[0]`. A name that ends in `[]`
/// is repeated for each item instead. Null is left out.
fn append_field(form: &mut form_urlencoded::Serializer<String>, name: &str, value: &Value) {
    match value {
        Value::Null => {}
        Value::Array(items) if name.ends_with("[]") => items.iter().for_each(|item| append_field(form, name, item)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| append_field(form, &format!("{name}[{index}]"), item))
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| append_field(form, &format!("{name}[{key}]"), field))
        }
        scalar => drop(form.append_pair(name, &as_text(scalar))),
    }
}
