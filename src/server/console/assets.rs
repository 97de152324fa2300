//! The files that are built into the binary.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use sha2::{Digest, Sha256};

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLES: &str =
    concat!(include_str!("assets/base.css"), include_str!("assets/lists.css"), include_str!("assets/run.css"));
const FILES: [(&str, &str, &str); 8] = [
    ("console.css", "text/css; charset=utf-8", STYLES),
    ("console.js", SCRIPT, include_str!("assets/console.js")),
    ("clicks.js", SCRIPT, include_str!("assets/clicks.js")),
    ("drafts.js", SCRIPT, include_str!("assets/drafts.js")),
    ("follow.js", SCRIPT, include_str!("assets/follow.js")),
    ("patch.js", SCRIPT, include_str!("assets/patch.js")),
    ("times.js", SCRIPT, include_str!("assets/times.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

static VERSION: LazyLock<String> = LazyLock::new(|| {
    hex::encode(&FILES.iter().fold(Sha256::new(), |hash, (_, _, text)| hash.chain_update(text)).finalize()[..6])
});

pub fn address(name: &str) -> String {
    format!("/ui/assets/{}/{name}", *VERSION)
}

pub async fn serve(Path((version, name)): Path<(String, String)>) -> Response {
    let Some((_, content_type, text)) = FILES.into_iter().find(|(known, ..)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    // During an upgrade, one replica can be asked for another's version.
    let caching = if version == *VERSION { "max-age=31536000, immutable" } else { "no-store" };
    ([(CONTENT_TYPE, content_type), (CACHE_CONTROL, caching)], text).into_response()
}
