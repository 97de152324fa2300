//! What has come back from a call, and what its bytes say.

use std::collections::BTreeMap;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use http::header::{AsHeaderName, CONTENT_ENCODING, CONTENT_TYPE, DATE, LINK, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use serde_json::json;
use url::Url;

use super::links::{MOST_LINKS, links};
use super::{UnpackError, unpack};
use crate::base::{Duration, Json, Time};
use crate::engine::{CallError, CallRecord, Redactor};
use crate::lang::{Budget, cost};
use crate::model::{ErrorType, Failure};

/// How much of a failed response goes into its error. It is redacted before it is shortened for the record.
const ERROR_BODY_BYTES: usize = 16 * 1024;
/// What a byte of an answer costs, to check, index and search it.
pub(super) const READING: usize = 2 * cost::SCAN;
/// How much larger a packed answer is taken to be, on trial.
pub(super) const SWELLING: usize = 16;
/// After a 429 that names no time.
const SHORTEST_HOLD: Duration = Duration::seconds(1);

#[derive(Clone)]
pub enum Response {
    Http(Box<HttpResponse>),
    /// A gRPC call has succeeded. The message is `None` if it was not needed and could not be read.
    Message(Option<bytes::Bytes>),
    /// It has not come to an answer that could be read.
    None(Unread),
}

#[derive(Clone)]
pub struct HttpResponse {
    /// Where it came from, after any redirects.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// As much as was read. `unread` says why that is not all.
    pub body: bytes::Bytes,
    pub unread: Option<Unread>,
    pub max_bytes: usize,
}

#[derive(Clone)]
pub enum Unread {
    TooLate,
    TooLarge(usize),
    Failed(Failure),
    /// No connection was made, so the backend has seen nothing of it.
    Unsent(Failure),
}

/// A response, and what it may repeat of its request.
pub struct Exchange {
    pub response: Response,
    /// That of the request.
    pub derived: Option<Json>,
    /// Those of the connection. They are taken out before the run sees anything, since it has no right to them.
    pub credentials: Option<Arc<Redactor>>,
    /// That of the request, if one was made.
    pub record: Option<Arc<CallRecord>>,
}

impl Exchange {
    pub fn of(response: Response) -> Self {
        Self { response, derived: None, credentials: None, record: None }
    }

    pub(super) fn without_credentials(&self, json: Json) -> Json {
        self.credentials.iter().fold(json, |json, credentials| credentials.json(&json))
    }
}

impl Response {
    /// For gRPC, the one that its error stands for.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Http(response) => Some(response.status.as_u16()),
            Self::None(Unread::Failed(failure)) => failure.status,
            _ => None,
        }
    }

    /// For how long the service wants no requests, if it says that there have been too many.
    pub(super) fn hold(&self, now: Time) -> Option<Duration> {
        let named = || if let Self::Http(response) = self { response.rest(now) } else { None };
        match self.status()? {
            429 => Some(named().unwrap_or(SHORTEST_HOLD)),
            // GitHub answers with either.
            403 => named(),
            _ => None,
        }
    }

    /// Whether the backend has carried the request out, or may have.
    pub(super) fn may_have_effect(&self) -> bool {
        match self {
            Self::Http(response) => {
                let status = response.status;
                status.is_success() || status.is_server_error() || status == StatusCode::SEE_OTHER
            }
            Self::Message(_) | Self::None(Unread::TooLate | Unread::TooLarge(_)) => true,
            Self::None(Unread::Failed(failure)) => failure.leaves_doubt(),
            Self::None(Unread::Unsent(_)) => false,
        }
    }
}

impl Unread {
    pub(super) fn failure(&self, timeout: Duration) -> Failure {
        match self {
            Self::TooLate => Failure::new(ErrorType::Timeout, format!("no complete answer within {timeout}")),
            Self::TooLarge(limit) => too_large(*limit),
            Self::Failed(failure) | Self::Unsent(failure) => failure.clone(),
        }
    }
}

fn too_large(limit: usize) -> Failure {
    Failure::data(format!("the response is larger than {limit} bytes (limits.max_body_bytes)"))
}

pub(super) fn unfit(problem: impl std::fmt::Display) -> Failure {
    Failure::data(format!("the response is unfit: {problem}"))
}

impl HttpResponse {
    /// `None` for an empty body.
    pub(super) fn read(&self, timeout: Duration, max_depth: usize, budget: &Budget) -> Result<Option<Json>, Failure> {
        let Self { headers, body, max_bytes: limit, unread, .. } = self;
        if let Some(unread) = unread {
            return Err(unread.failure(timeout));
        }
        let is_packed = headers.contains_key(CONTENT_ENCODING) && !body.is_empty();
        if !budget.allows(body.len() * READING * if is_packed { SWELLING } else { 1 }) {
            return Ok(None);
        }
        let mut unpacked = Vec::new();
        if is_packed {
            unpacked = body.to_vec();
            // A trial stops at what it has paid for.
            let room = if budget.is_trial() { (body.len() * SWELLING).min(*limit) } else { *limit };
            unpack(headers, &mut unpacked, room).map_err(|error| match error {
                UnpackError::TooLarge if budget.allows(usize::MAX) => too_large(*limit),
                other => unfit(other),
            })?;
        }
        let body = if is_packed { &unpacked[..] } else { body };
        if body.is_empty() { Ok(None) } else { parse(&ContentType::of(headers), body, max_depth).map(Some) }
    }

    /// The variable `response`, but for its `body`.
    pub(super) fn head(&self, budget: &Budget) -> Json {
        let mut headers = BTreeMap::<&str, String>::new();
        let is_affordable =
            budget.allows(self.headers.values().map(|value| cost::LOOKUP + value.len() * READING).sum());
        for (name, value) in self.headers.iter().filter(|_| is_affordable) {
            let value = String::from_utf8_lossy(value.as_bytes());
            headers.entry(name.as_str()).and_modify(|all| all.extend([", ", &value])).or_insert_with(|| value.into());
        }
        let copies = if self.headers.contains_key(LINK) { MOST_LINKS * self.url.as_str().len() } else { 0 };
        let links = budget.allows(copies * READING).then(|| links(&self.headers, &self.url));
        json!({"status": self.status.as_u16(), "headers": headers, "links": links}).into()
    }

    /// The status is the news. A body that breaks off, is late or is damaged is reported as far as it can be read.
    pub(super) fn refusal(&self, now: Time) -> CallError {
        let (status, (text, _)) = (self.status, self.start(ERROR_BODY_BYTES));
        let why = if status.is_success() { ", but succeed_if is false" } else { "" };
        let separator = if text.trim().is_empty() { "" } else { ": " };
        let message = format!("HTTP {status}{why}{separator}{}", text.trim_end());
        CallError { retry_after: self.retry_after(now), ..Failure::status(status.as_u16(), message).into() }
    }

    /// The text of up to so many bytes of its body, and whether there are more.
    pub(super) fn start(&self, most: usize) -> (String, bool) {
        let mut body = self.body[..self.body.len().min(most)].to_vec();
        let is_cut = matches!(unpack(&self.headers, &mut body, most), Err(UnpackError::TooLarge));
        let text = ContentType::of(&self.headers).encoding().unwrap_or(UTF_8).decode(&body).0;
        (text.into(), is_cut || self.body.len() > most)
    }

    pub(super) fn is_cut_in_errors(&self) -> bool {
        self.start(ERROR_BODY_BYTES).1
    }

    fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().ok()?.trim())
    }

    fn retry_after(&self, now: Time) -> Option<Duration> {
        let value = self.header(RETRY_AFTER)?;
        value.parse().map(Duration::seconds).ok().or_else(|| Some(http_date(value)? - now))
    }

    /// Its `Retry-After`, or else the time until a quota that is used up is reset, as GitHub and Okta tell it.
    fn rest(&self, now: Time) -> Option<Duration> {
        let until_reset = |prefix| {
            let remaining = self.header(format!("{prefix}-remaining"));
            let is_used_up = remaining.map_or(self.status == StatusCode::TOO_MANY_REQUESTS, |it| it == "0");
            let reset = self.header(format!("{prefix}-reset")).filter(|_| is_used_up)?.parse().ok()?;
            // The time is one on the server's clock.
            let now = self.header(DATE).and_then(http_date).unwrap_or(now);
            Some((Time::default() + Duration::seconds(reset) - now).max(SHORTEST_HOLD))
        };
        self.retry_after(now).or_else(|| ["x-ratelimit", "x-rate-limit"].into_iter().find_map(until_reset))
    }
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

fn http_date(value: &str) -> Option<Time> {
    jiff::Timestamp::try_from(httpdate::parse_http_date(value).ok()?).ok().map(Time::from)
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
