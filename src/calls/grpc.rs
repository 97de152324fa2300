//! A unary gRPC call over the HTTP client, so that it obeys the same deny list, roots and proxy as HTTP steps.

use std::time::Duration;

use http::header::{CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use url::Url;

use super::allowance::{FREE_BYTES, Portion};
use super::pacer::{Ticket, body_with};
use super::unpack::{UnpackError, undo};

/// A message is preceded by a compression flag and its length in four bytes.
const PREFIX_BYTES: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum GrpcError {
    #[error(transparent)]
    Transport(#[from] reqwest::Error),
    /// The server answered with a gRPC error, or something in front of it with an HTTP one.
    #[error("{message}")]
    Status { http_status: u16, message: String },
    #[error("the gRPC message is too large")]
    TooLarge,
    #[error("{0}")]
    Malformed(String),
}

/// What is done with the response message.
pub struct Reading<'a> {
    pub max_bytes: usize,
    /// If false, one that cannot be read is `None` rather than an error, and the status alone decides.
    pub is_needed: bool,
    pub portion: &'a mut Portion,
}

/// Sends `message` to the method at `path` and returns the response message. `client` must speak HTTP/2 from the
/// start. `timeout` is only told to the server: enforcing it is up to the caller.
pub async fn unary(
    client: &reqwest::Client,
    base: &Url,
    path: &str,
    mut headers: HeaderMap,
    (message, ticket): (&[u8], Option<Ticket>),
    timeout: Duration,
    reading: Reading<'_>,
) -> Result<Option<Vec<u8>>, GrpcError> {
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert(TE, HeaderValue::from_static("trailers"));
    headers.insert("grpc-accept-encoding", HeaderValue::from_static("identity,gzip"));
    headers.remove("grpc-timeout");
    let request = client.post(method_url(base, path)).headers(headers).header("grpc-timeout", timeout_header(timeout));
    let response = request.body(body_with(frame(message)?.into(), ticket)).send().await?;
    read_response(response.into(), reading).await
}

/// A path in `base` stays as a prefix, for gateways that route by one.
fn method_url(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
    url
}

/// The protocol allows eight digits, so longer times take a coarser unit.
fn timeout_header(timeout: Duration) -> String {
    const MAX: u128 = 99_999_999;
    let millis = timeout.as_nanos().div_ceil(1_000_000);
    if millis <= MAX { format!("{millis}m") } else { format!("{}S", millis.div_ceil(1000).min(MAX)) }
}

fn frame(message: &[u8]) -> Result<Vec<u8>, GrpcError> {
    let length = u32::try_from(message.len()).map_err(|_| GrpcError::TooLarge)?;
    Ok([&[0][..], &length.to_be_bytes(), message].concat())
}

async fn read_response(
    response: http::Response<reqwest::Body>,
    Reading { max_bytes, is_needed, portion }: Reading<'_>,
) -> Result<Option<Vec<u8>>, GrpcError> {
    let (head, mut body) = response.into_parts();
    // A call that fails at once has its status among the headers, and no trailers.
    let mut finished = check_status(&head.headers)?;
    check_is_grpc(head.status, &head.headers)?;
    let mut received = Ok(Vec::new());
    while let Some(part) = body.frame().await.transpose()? {
        if let Some(data) = part.data_ref() {
            received = received.and_then(|mut received| {
                received.extend_from_slice(data);
                check_length(&received, max_bytes).map(|()| received)
            });
            if is_needed && received.is_err() {
                return received.map(Some);
            }
            if received.as_ref().is_ok_and(|received| received.len() > FREE_BYTES) {
                portion.reserve(max_bytes).await;
            }
        } else if let Some(trailers) = part.trailers_ref() {
            finished = check_status(trailers)?;
        }
    }
    if !finished {
        return Err(malformed("ended without a status; a proxy on the way may drop HTTP/2 trailers"));
    }
    let message = received.and_then(unframe).and_then(|(is_compressed, message)| match is_compressed {
        true => unpack(&head.headers, message, max_bytes),
        false => Ok(message),
    });
    if is_needed { message.map(Some) } else { Ok(message.ok()) }
}

fn check_is_grpc(status: StatusCode, headers: &HeaderMap) -> Result<(), GrpcError> {
    if !status.is_success() {
        let message = format!("HTTP {status} in place of a gRPC response");
        return Err(GrpcError::Status { http_status: status.as_u16(), message });
    }
    let content_type = String::from_utf8_lossy(headers.get(CONTENT_TYPE).map_or(&[], HeaderValue::as_bytes));
    match content_type.split(['+', ';']).next() {
        Some("application/grpc") => Ok(()),
        _ => Err(malformed(&format!("has the content type {content_type:?}; is the url that of a gRPC server?"))),
    }
}

/// Fails on an error status, and otherwise tells whether there was a status at all.
fn check_status(headers: &HeaderMap) -> Result<bool, GrpcError> {
    let Some(code) = headers.get("grpc-status") else { return Ok(false) };
    let (name, http_status) = match code.as_bytes() {
        b"0" => return Ok(true),
        b"1" => ("CANCELLED", 499),
        b"3" => ("INVALID_ARGUMENT", 400),
        b"4" => ("DEADLINE_EXCEEDED", 504),
        b"5" => ("NOT_FOUND", 404),
        b"6" => ("ALREADY_EXISTS", 409),
        b"7" => ("PERMISSION_DENIED", 403),
        b"8" => ("RESOURCE_EXHAUSTED", 429),
        b"9" => ("FAILED_PRECONDITION", 400),
        b"10" => ("ABORTED", 409),
        b"11" => ("OUT_OF_RANGE", 400),
        b"12" => ("UNIMPLEMENTED", 501),
        b"13" => ("INTERNAL", 500),
        b"14" => ("UNAVAILABLE", 503),
        b"15" => ("DATA_LOSS", 500),
        b"16" => ("UNAUTHENTICATED", 401),
        _ => ("UNKNOWN", 500),
    };
    let message = match headers.get("grpc-message").filter(|detail| !detail.is_empty()) {
        Some(detail) => {
            format!("gRPC {name}: {}", percent_encoding::percent_decode(detail.as_bytes()).decode_utf8_lossy())
        }
        None => format!("gRPC {name}"),
    };
    Err(GrpcError::Status { http_status, message })
}

fn announced_length(received: &[u8]) -> Option<usize> {
    let [_, length @ ..] = *received.first_chunk::<PREFIX_BYTES>()?;
    Some(u32::from_be_bytes(length) as usize)
}

/// Refuses a response as soon as its prefix shows that it is too long, or it runs past its one message.
fn check_length(received: &[u8], max_bytes: usize) -> Result<(), GrpcError> {
    match announced_length(received) {
        Some(length) if length > max_bytes => Err(GrpcError::TooLarge),
        Some(length) if received.len() - PREFIX_BYTES > length => {
            Err(malformed("has more than one message; a step can call only a unary method"))
        }
        _ => Ok(()),
    }
}

/// Whether the message is compressed, and its bytes.
fn unframe(mut received: Vec<u8>) -> Result<(bool, Vec<u8>), GrpcError> {
    if announced_length(&received).is_none_or(|length| length != received.len() - PREFIX_BYTES) {
        return Err(malformed("ended without a whole message"));
    }
    let is_compressed = received[0] != 0;
    received.drain(..PREFIX_BYTES);
    Ok((is_compressed, received))
}

fn unpack(headers: &HeaderMap, mut message: Vec<u8>, max_bytes: usize) -> Result<Vec<u8>, GrpcError> {
    if headers.get("grpc-encoding").is_none_or(|encoding| encoding != "gzip") {
        return Err(malformed("is compressed, but not with gzip, which is all that the request accepted"));
    }
    undo("gzip", &mut message, max_bytes).map(|()| message).map_err(|error| match error {
        UnpackError::TooLarge => GrpcError::TooLarge,
        other => malformed(&format!("is unfit: {other}")),
    })
}

fn malformed(fault: &str) -> GrpcError {
    GrpcError::Malformed(format!("the gRPC response {fault}"))
}

#[cfg(test)]
mod tests;
