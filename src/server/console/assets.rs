//! The files that are built into the binary.

use std::sync::LazyLock;

use axum::extract::{Path, RawQuery};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use sha2::{Digest, Sha256};

const FILES: [(&str, &str, &str); 3] = [
    (
        "console.css",
        "text/css; charset=utf-8",
        concat!(include_str!("assets/base.css"), include_str!("assets/run.css")),
    ),
    ("console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

static VERSION: LazyLock<String> = LazyLock::new(|| {
    hex::encode(&FILES.iter().fold(Sha256::new(), |hash, (_, _, text)| hash.chain_update(text)).finalize()[..6])
});

pub fn address(name: &str) -> String {
    format!("/ui/assets/{name}?{}", *VERSION)
}

pub async fn serve(Path(name): Path<String>, RawQuery(version): RawQuery) -> Response {
    let Some((_, content_type, text)) = FILES.into_iter().find(|(known, ..)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    // During an upgrade, one replica can be asked for another's version.
    let caching = if version.as_ref() == Some(&*VERSION) { "max-age=31536000, immutable" } else { "no-store" };
    ([(CONTENT_TYPE, content_type), (CACHE_CONTROL, caching)], text).into_response()
}
