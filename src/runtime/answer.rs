//! Reads an HTTP response into a step's result, or into the failure that it stands for.

use encoding_rs::{Encoding, UTF_8};
use http::HeaderMap;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::Response;
use tokio::time::{Instant, timeout_at};

use super::network::transport_failure;
use super::{UnpackError, unpack};
use crate::base::{Duration, Json};
use crate::engine::CallError;
use crate::model::Failure;

/// How much of a failed response is read. It is scrubbed before it is shortened for the record.
const ERROR_BODY_BYTES: usize = 16 * 1024;

pub fn too_large(limit: usize) -> Failure {
    Failure::data(format!("the response is larger than {limit} bytes (limits.max_body_bytes)"))
}

pub fn unfit(problem: impl std::fmt::Display) -> Failure {
    Failure::data(format!("the response is unfit: {problem}"))
}

/// `None` for an empty body.
pub async fn result(mut response: Response, limit: usize, max_depth: usize) -> Result<Option<Json>, Failure> {
    let mut body = Vec::new();
    let is_declared_too_large = response.content_length().is_some_and(|length| length > limit as u64);
    if is_declared_too_large || !read(&mut response, &mut body, limit).await.map_err(|it| transport_failure(&it))? {
        return Err(too_large(limit));
    }
    if !body.is_empty() {
        unpack(response.headers(), &mut body, limit).map_err(|error| match error {
            UnpackError::TooLarge => too_large(limit),
            other => unfit(other),
        })?;
    }
    if body.is_empty() { Ok(None) } else { parse(&ContentType::of(response.headers()), &body, max_depth).map(Some) }
}

fn parse(content_type: &ContentType, body: &[u8], max_depth: usize) -> Result<Json, Failure> {
    let encoding = content_type.encoding().ok_or_else(|| unfit("its charset is not known"))?;
    let (text, used, is_malformed) = encoding.decode(body);
    if is_malformed {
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

/// The status is the news. A body that breaks off, is late or is damaged is reported as far as it can be read.
pub async fn refusal(mut response: Response, deadline: Instant) -> CallError {
    let (status, mut body) = (response.status(), Vec::new());
    let _ = timeout_at(deadline, read(&mut response, &mut body, ERROR_BODY_BYTES)).await;
    let headers = response.headers();
    let _ = unpack(headers, &mut body, ERROR_BODY_BYTES);
    let text = ContentType::of(headers).encoding().unwrap_or(UTF_8).decode(&body).0;
    let separator = if text.trim().is_empty() { "" } else { ": " };
    CallError {
        failure: Failure::status(status.as_u16(), format!("HTTP {status}{separator}{}", text.trim_end())),
        retry_after: headers.get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?.trim())),
    }
}

fn retry_after(value: &str) -> Option<Duration> {
    value.parse().map(Duration::seconds).ok().or_else(|| {
        let wait = httpdate::parse_http_date(value).ok()?.duration_since(std::time::SystemTime::now()).ok()?;
        Some(Duration::millis(wait.as_millis().try_into().ok()?))
    })
}

/// Reads the body into `body`, and returns false if it stopped because there is more than `limit`.
async fn read(response: &mut Response, body: &mut Vec<u8>, limit: usize) -> reqwest::Result<bool> {
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body.len() <= limit)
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
