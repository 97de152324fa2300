//! The console: pages that the server renders, for a session that is made from a token.
//!
//! It is a client of [`Service`], like the API. A page asks only for what its viewer may read, so looking around
//! records no refusal. An action goes straight to its operation, which makes the check.

mod actions;
mod assets;
mod data;
mod layout;
mod pages;
mod parts;
mod request;
mod session;

use std::sync::Arc;

use axum::Router;
use axum::middleware::map_response;
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use http::HeaderValue;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};

use crate::base::Error;
use crate::ops::Service;
use request::{action, page};

const HOME: &str = "/ui";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone)]
pub struct Console {
    service: Arc<Service>,
    link: Arc<session::OneTimeLink>,
}

impl Console {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, link: Arc::default() }
    }

    pub fn router(&self) -> Router {
        Router::new()
            .route(HOME, page(pages::overview))
            .route("/ui/", get(async || Redirect::permanent(HOME)))
            .route("/ui/runs", page(pages::runs))
            .route("/ui/runs/{id}", page(pages::run))
            .route("/ui/runs/{id}/data/{event}", request::document(pages::run_data))
            .route("/ui/runs/{id}/steps/{step}/approve", action(actions::approve))
            .route("/ui/runs/{id}/steps/{step}/reject", action(actions::reject))
            .route("/ui/runs/{id}/cancel", action(actions::cancel))
            .route("/ui/runs/{id}/redrive", action(actions::redrive))
            .route("/ui/runs/{id}/rerun", action(actions::rerun))
            .route("/ui/hooks", page(pages::hooks))
            .route("/ui/hooks/{name}", page(pages::hook))
            .route("/ui/hooks/{name}/stop", action(actions::stop_hook))
            .route("/ui/hooks/{name}/deliveries/{id}/retry", action(actions::retry_delivery))
            .route("/ui/revisions", page(pages::revisions))
            .route("/ui/revisions/{number}", page(pages::revision))
            .route("/ui/refusals", page(pages::refusals))
            .route(session::SIGN_IN, get(session::form).post(session::sign_in))
            .route("/ui/sign-out", post(session::sign_out))
            .route("/ui/enter/{code}", get(session::enter))
            .route("/ui/assets/{name}", get(assets::serve))
            .route("/ui/{*rest}", page(|_, _| Err(Error::not_found("the console has no such page"))))
            .route_layer(map_response(protect))
            .with_state(self.clone())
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
