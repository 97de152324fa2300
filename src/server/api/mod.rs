//! HTTP in front of the operations. The commands use it too, over a socket or in process.

mod body;
mod intake;
mod openapi;
mod problem;
mod room;
mod route;
mod routes;

use std::sync::Arc;

use axum::Router;

pub use body::Bounds;
pub use intake::RECEIPT;
pub use problem::Problem;
pub use route::{ACT_AS, NEXT_CURSOR};

use crate::base::{Error, Result};
use crate::ops::Service;

/// Addresses that people paste into other programs, often with a slash at the end. No sender follows a redirect.
const PASTED: [&str; 4] = ["/events/{source}/{type}", "/webhooks/{source}", "/callback/{token}", "/sync"];

/// `/_echo` is served only if `echoes`, which is when the daemon listens on loopback.
pub fn router(service: Arc<Service>, echoes: bool) -> Router {
    let routes = routes::table().into_iter().filter(|route| echoes || route.path != "/_echo");
    routes
        .fold(Router::new(), |mut router, route| {
            if PASTED.contains(&route.path) {
                router = router.route(&format!("{}/", route.path), route.handler.clone());
            }
            router.route(route.path, route.handler)
        })
        .fallback(async || no_such_route())
        .method_not_allowed_fallback(async || Problem::of_method())
        .with_state(service)
}

pub fn no_such_route() -> Error {
    Error::not_found("there is no such route; /openapi.json lists them")
}

pub async fn blocking<T: Send + 'static>(operation: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let ended = tokio::task::spawn_blocking(operation).await;
    ended.unwrap_or_else(|_| Err(Error::internal("hookwright has a fault; its log says where")))
}
