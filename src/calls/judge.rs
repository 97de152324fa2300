//! Reads a whole response into a step's result, or into the failure that it stands for.

use encoding_rs::{Encoding, UTF_8};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use prost::Message;

use super::{Attempt, UnpackError, unpack};
use crate::base::{Duration, Json, Time};
use crate::engine::{CallEnd, CallError, Context, redact_error};
use crate::lang::{Budget, cost};
use crate::model::proto::qhook;
use crate::model::{ErrorType, Failure, Protocol};

/// How much of a failed response is read. It is redacted before it is shortened for the record.
pub(super) const ERROR_BODY_BYTES: usize = 16 * 1024;
/// What a byte of an answer costs, to check, index and search it.
const READING: usize = 2 * cost::SCAN;
/// How much larger a packed answer is taken to be, on trial.
const SWELLING: usize = 16;

#[derive(Clone)]
pub enum Response {
    /// `body` has as much as was read, and `unread` says why that is not all.
    Http { status: StatusCode, headers: HeaderMap, body: bytes::Bytes, unread: Option<Unread>, max_bytes: usize },
    /// A gRPC call has succeeded. The message is `None` if it was not needed and could not be read.
    Message(Option<bytes::Bytes>),
    /// It has not come to an answer that could be read.
    None(Unread),
}

#[derive(Clone)]
pub enum Unread {
    TooLate,
    TooLarge(usize),
    Failed(Failure),
}

/// A result has been searched for secrets, and an error is redacted.
pub fn judge(attempt: &Attempt, response: &Response, context: Context, now: Time, budget: &Budget) -> CallEnd {
    let max_depth = context.limits.max_depth;
    let end = match response {
        Response::Http { status, headers, body, .. } if !status.is_success() => {
            Err(refusal(*status, headers, body, now))
        }
        Response::Http { unread: Some(unread), .. } => unless_discarded(attempt, Err(failure(attempt, unread))),
        Response::Http { headers, body, max_bytes, .. } => {
            unless_discarded(attempt, result(headers, body, *max_bytes, max_depth, budget))
        }
        Response::Message(None) => Ok(None),
        Response::Message(Some(message)) => decode(attempt, message, max_depth, budget),
        Response::None(unread) => Err(failure(attempt, unread).into()),
    };
    let whole = (&attempt.run, &attempt.data, attempt.step());
    let redact = |error: CallError| CallError {
        failure: redact_error(error.failure, whole, attempt.item, context, budget),
        ..error
    };
    end.inspect(|result| drop(result.as_ref().map(|json| context.redactor.json(json)))).map_err(redact)
}

/// The call has taken effect, and failing over an answer that nobody needs would only have it made again.
fn unless_discarded(attempt: &Attempt, result: Result<Option<Json>, Failure>) -> CallEnd {
    result.or_else(|failure| if attempt.discards_answer() { Ok(None) } else { Err(failure.into()) })
}

fn failure(attempt: &Attempt, unread: &Unread) -> Failure {
    match unread {
        Unread::TooLate => {
            Failure::new(ErrorType::Timeout, format!("no complete answer within {}", attempt.call().timeout))
        }
        Unread::TooLarge(limit) => too_large(*limit),
        Unread::Failed(failure) => failure.clone(),
    }
}

fn too_large(limit: usize) -> Failure {
    Failure::data(format!("the response is larger than {limit} bytes (limits.max_body_bytes)"))
}

fn unfit(problem: impl std::fmt::Display) -> Failure {
    Failure::data(format!("the response is unfit: {problem}"))
}

/// `None` for an empty body.
fn result(
    headers: &HeaderMap,
    body: &[u8],
    limit: usize,
    max_depth: usize,
    budget: &Budget,
) -> Result<Option<Json>, Failure> {
    let mut unpacked = Vec::new();
    let is_packed = headers.contains_key(CONTENT_ENCODING) && !body.is_empty();
    if !budget.allows(body.len() * READING * if is_packed { SWELLING } else { 1 }) {
        return Ok(None);
    }
    if is_packed {
        unpacked = body.to_vec();
        // A trial stops at what it has paid for.
        let room = if budget.is_trial() { limit.min(body.len() * SWELLING) } else { limit };
        unpack(headers, &mut unpacked, room).map_err(|error| match error {
            UnpackError::TooLarge if budget.allows(usize::MAX) => too_large(limit),
            other => unfit(other),
        })?;
    }
    let body = if is_packed { &unpacked } else { body };
    if body.is_empty() { Ok(None) } else { parse(&ContentType::of(headers), body, max_depth).map(Some) }
}

fn parse(content_type: &ContentType, body: &[u8], max_depth: usize) -> Result<Json, Failure> {
    let encoding = content_type.encoding().ok_or_else(|| unfit("its charset is not known"))?;
    let (text, used, is_malformed) = encoding.decode(body);
    // Binary data and UTF-16 can pass for UTF-8.
    if is_malformed || (text.contains('\0') && !content_type.0.starts_with("text/")) {
        return Err(unfit(format_args!(
            "it is not {} text; if it is not needed, write result_path: null",
            used.name()
        )));
    }
    match Json::parse(text.as_bytes(), max_depth) {
        // A commit's hash, a version or a code can look like a number, and would lose its spelling as one.
        Ok(json) if content_type.is_json() || !json.text().starts_with(|c: char| c == '-' || c.is_ascii_digit()) => {
            Ok(json)
        }
        Err(problem) if problem.is_too_deep => Err(unfit(problem)),
        _ => Ok(Json::of(&text)),
    }
}

fn decode(attempt: &Attempt, message: &[u8], max_depth: usize, budget: &Budget) -> CallEnd {
    if !budget.allows(message.len() * READING * SWELLING) {
        return Ok(None);
    }
    if let Protocol::Grpc(Some(method)) = &attempt.call().protocol {
        let text = method.rpc().and_then(|rpc| rpc.decode(message, budget.max_bytes)).map_err(Failure::data);
        let json = text.and_then(|text| Json::parse(text.as_bytes(), max_depth).map_err(unfit));
        return unless_discarded(attempt, json.map(Some));
    }
    match qhook::Response::decode(message).map_err(unfit)? {
        qhook::Response { success: true, message } => {
            Ok(Some(serde_json::json!({"success": true, "message": message}).into()))
        }
        qhook::Response { message, .. } => {
            Err(Failure::status(500, format!("the receiver answered success: false: {message}")).into())
        }
    }
}

/// The status is the news. A body that breaks off, is late or is damaged is reported as far as it can be read.
fn refusal(status: StatusCode, headers: &HeaderMap, body: &[u8], now: Time) -> CallError {
    let mut body = body.to_vec();
    let _ = unpack(headers, &mut body, ERROR_BODY_BYTES);
    let text = ContentType::of(headers).encoding().unwrap_or(UTF_8).decode(&body).0;
    let separator = if text.trim().is_empty() { "" } else { ": " };
    CallError {
        failure: Failure::status(status.as_u16(), format!("HTTP {status}{separator}{}", text.trim_end())),
        retry_after: headers.get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?.trim(), now)),
    }
}

fn retry_after(value: &str, now: Time) -> Option<Duration> {
    value.parse().map(Duration::seconds).ok().or_else(|| {
        let date = jiff::Timestamp::try_from(httpdate::parse_http_date(value).ok()?).ok()?;
        Some(Time::from(date) - now)
    })
}

/// In lower case, and empty if there is none.
struct ContentType(String);

impl ContentType {
    fn of(headers: &HeaderMap) -> Self {
        Self(String::from_utf8_lossy(headers.get(CONTENT_TYPE).map_or(&[], |it| it.as_bytes())).to_ascii_lowercase())
    }

    /// JSON is what is expected, so a body that has no type counts as that.
    fn is_json(&self) -> bool {
        let essence = self.0.split(';').next().unwrap_or_default().trim();
        essence.is_empty() || essence.ends_with("json")
    }

    fn encoding(&self) -> Option<&'static Encoding> {
        let label = self.0.split(';').find_map(|parameter| parameter.trim().strip_prefix("charset="));
        label.map_or(Some(UTF_8), |label| Encoding::for_label_no_replacement(label.trim_matches('"').as_bytes()))
    }
}
