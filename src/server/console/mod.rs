//! The console: pages that the server renders, for a session that is made from a token.
//!
//! It is a client of [`Service`], like the API. A page asks only for what its viewer may read, so looking around
//! records no refusal. An action goes straight to its operation, which makes the check.

mod actions;
mod assets;
mod data;
mod fields;
#[cfg(test)]
mod fuzz;
mod graph;
mod headers;
mod layout;
mod notice;
mod once;
mod pages;
mod parts;
mod request;
mod routes;
mod session;
mod sign_in;
mod viewer;

use std::sync::Arc;

use axum::Router;
use axum::middleware::map_response;
use axum::response::Response;
use http::HeaderValue;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};

use crate::ops::Service;
use fields::{Fields, address};
use viewer::Viewer;

const HOME: &str = "/ui";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone)]
pub struct Console {
    service: Arc<Service>,
    link: Arc<sign_in::OneTimeLink>,
    sent: Arc<once::SentForms>,
}

impl Console {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, link: Arc::default(), sent: Arc::default() }
    }

    pub fn router(&self) -> Router {
        routes::all().route_layer(map_response(protect)).with_state(self.clone())
    }

    /// The path of a link that signs in as `owner`, once.
    pub fn one_time_path(&self) -> String {
        format!("/ui/enter/{}", self.link.issue())
    }
}

async fn protect(mut response: Response) -> Response {
    let defaults = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // With `no-referrer`, browsers would send the console's own forms with `Origin: null`.
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in defaults {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
