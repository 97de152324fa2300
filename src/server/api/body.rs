//! Reads a request's body, within the limits on size and time.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, EXPECT};
use http_body_util::BodyExt;

use crate::base::{Error, ErrorKind, Result};
use crate::model::Limits;
use crate::runtime::{UnpackError, unpack};

/// How long the rest of a refused body is still taken and thrown away.
const LINGER: Duration = Duration::from_secs(2);

/// Most clients read no answer until they have sent all, and would see a broken connection instead of the refusal.
fn discard(headers: &HeaderMap, mut body: Body) {
    if !body.is_end_stream() && !headers.contains_key(EXPECT) {
        tokio::spawn(tokio::time::timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

pub async fn read(headers: &HeaderMap, body: Body, limits: &Limits) -> Result<Vec<u8>> {
    read_large(headers, body, limits, limits.body_bytes()).await
}

/// For a kind of body that has a default limit of its own.
pub async fn read_large(headers: &HeaderMap, body: Body, limits: &Limits, bound: usize) -> Result<Vec<u8>> {
    read_up_to(headers, body, limits, (bound, "max_body_bytes")).await
}

/// Passes on a verdict that was reached without the body.
pub fn unless_refused<T>(verdict: Result<T>, headers: &HeaderMap, body: Body) -> Result<(T, Body)> {
    match verdict {
        Ok(admitted) => Ok((admitted, body)),
        Err(error) => {
            discard(headers, body);
            Err(error)
        }
    }
}

/// The bound is a number of bytes, and the name of its setting.
pub async fn read_up_to(
    headers: &HeaderMap,
    mut body: Body,
    limits: &Limits,
    (bound, setting): (usize, &str),
) -> Result<Vec<u8>> {
    let too_large =
        || Error::new(ErrorKind::TooLarge, format!("the body is larger than {bound} bytes (limits.{setting})"));
    let mut bytes = Vec::new();
    let receive = async {
        while bytes.len() as u64 + body.size_hint().lower() <= bound as u64 {
            let Some(frame) = body.frame().await else { return Ok(()) };
            let frame = frame.map_err(|error| Error::invalid(format!("the body broke off: {error}")))?;
            bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
        Err(too_large())
    };
    let timeout = limits.request_timeout;
    let too_slow = |_| {
        Error::new(ErrorKind::TooSlow, format!("the body did not arrive within {timeout} (limits.request_timeout)"))
    };
    if let Err(error) = tokio::time::timeout(timeout.into(), receive).await.map_err(too_slow)? {
        discard(headers, body);
        return Err(error);
    }
    if !headers.contains_key(CONTENT_ENCODING) {
        return Ok(bytes);
    }
    let headers = headers.clone();
    match super::blocking(move || Ok(unpack(&headers, &mut bytes, bound).map(|()| bytes))).await? {
        Err(UnpackError::TooLarge) => Err(too_large()),
        unpacked => unpacked.map_err(|problem| Error::invalid(format!("the body cannot be read, since {problem}"))),
    }
}
