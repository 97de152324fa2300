//! A request that is ready to be sent, and the one that a redirect makes of it.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, StatusCode};
use url::Url;

use super::Response;
use super::address::{confine, resolve};
use crate::base::{Duration, Id, Json};
use crate::engine::CallRecord;
use crate::model::{Failure, Method};

pub(super) const MOST_REDIRECTS: u8 = 5;

#[derive(Clone)]
pub struct Prepared {
    pub method: Method,
    pub url: Url,
    /// Its connection's `url`, if it may be redirected.
    pub(super) base: Option<Url>,
    /// The path of its method, if it is a gRPC call.
    pub rpc: Option<String>,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The body before it was encoded.
    pub json: Option<Json>,
    pub timeout: Duration,
    pub max_answer_bytes: usize,
    /// If false, an answer that cannot be read does not fail the call.
    pub needs_answer: bool,
    /// If false, only the start of an answer that is not 2xx is read.
    pub reads_refusals: bool,
    /// `None` if it follows none.
    pub redirects_left: Option<u8>,
    /// What it holds that was computed from sensitive values, and that the answer may repeat.
    pub derived: Option<Json>,
    /// Its part of the attempt's record.
    pub record: Option<Arc<CallRecord>>,
}

impl Prepared {
    /// The request to make instead, if the response is a redirect and the call follows those.
    pub fn redirected(mut self, response: &Response) -> Option<Result<Self, Failure>> {
        let (Response::Http(answer), Some(left)) = (response, self.redirects_left) else { return None };
        let location =
            answer.headers.get(LOCATION).filter(|_| matches!(answer.status.as_u16(), 301..=303 | 307 | 308))?;
        let Some(left) = left.checked_sub(1) else {
            let message = format!("HTTP {}, after {MOST_REDIRECTS} redirects", answer.status);
            return Some(Err(Failure::status(answer.status.as_u16(), message)));
        };
        // Unlike a browser's, a POST stays one after a 301, or the step would succeed without having been carried out.
        let is_fetch = match answer.status {
            StatusCode::SEE_OTHER => self.method != Method::Head,
            status => status == StatusCode::FOUND && self.method == Method::Post,
        };
        if is_fetch {
            (self.method, self.body, self.json) = (Method::Get, Default::default(), None);
            [CONTENT_LENGTH, CONTENT_TYPE].into_iter().for_each(|name| drop(self.headers.remove(name)));
        }
        let url = resolve(&self.url, &String::from_utf8_lossy(location.as_bytes()), "the redirect");
        let url = url.and_then(|url| self.base.iter().try_fold(url, |url, base| confine(url, base, "the redirect")));
        Some(url.map(|url| Self { url, redirects_left: Some(left), ..self }).map_err(Failure::data))
    }
}

pub(super) fn header_value(name: &str, value: String) -> Result<HeaderValue, String> {
    // From a string, the library would take only ASCII.
    HeaderValue::from_maybe_shared(Bytes::from(value))
        .map_err(|_| format!("the header {name} would hold a line break or another control character"))
}

/// Those that say which attempt a request is.
pub(super) fn origin_headers(run: Id, step: &str, attempt: u32) -> [(&'static str, String); 3] {
    [
        ("x-hookwright-run", run.to_string()),
        ("x-hookwright-step", step.into()),
        ("x-hookwright-attempt", attempt.to_string()),
    ]
}
