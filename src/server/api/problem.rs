//! Errors as `application/problem+json`.

use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{Error, ErrorKind};
use crate::ops::Report;

const STATUSES: [(ErrorKind, StatusCode); 10] = [
    (ErrorKind::Invalid, StatusCode::BAD_REQUEST),
    (ErrorKind::Unauthenticated, StatusCode::UNAUTHORIZED),
    (ErrorKind::Forbidden, StatusCode::FORBIDDEN),
    (ErrorKind::NotFound, StatusCode::NOT_FOUND),
    (ErrorKind::TooSlow, StatusCode::REQUEST_TIMEOUT),
    (ErrorKind::Conflict, StatusCode::CONFLICT),
    (ErrorKind::TooLarge, StatusCode::PAYLOAD_TOO_LARGE),
    (ErrorKind::UnsupportedFormat, StatusCode::UNSUPPORTED_MEDIA_TYPE),
    (ErrorKind::Internal, StatusCode::INTERNAL_SERVER_ERROR),
    (ErrorKind::Unavailable, StatusCode::SERVICE_UNAVAILABLE),
];

/// An error, as RFC 9457 describes it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    pub detail: String,
    /// The permissions whose lack caused a 403.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// For a plan or an apply that did not get through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Report>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default().into();
        Self { title, status: status.as_u16(), detail: detail.into(), missing: Vec::new(), report: None }
    }

    pub(super) fn of_method() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method")
    }

    pub fn to_error(&self) -> Error {
        let kind =
            STATUSES.iter().find(|(_, status)| *status == self.status).map_or(ErrorKind::Invalid, |(kind, _)| *kind);
        Error { kind, message: self.detail.clone(), missing: self.missing.clone() }
    }
}

impl From<Error> for Problem {
    fn from(Error { kind, message, missing }: Error) -> Self {
        let status = STATUSES.iter().find(|(known, _)| *known == kind).map(|(_, status)| *status);
        Self { missing, ..Self::new(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), message) }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, [(CONTENT_TYPE, "application/problem+json")], axum::Json(self)).into_response();
        response.headers_mut().extend(match status {
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, HeaderValue::from(1))),
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            _ => None,
        });
        response
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        Problem::from(self).into_response()
    }
}
