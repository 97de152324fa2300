//! Reading headers and cookies, and setting a cookie.

use http::HeaderMap;
use http::header::{COOKIE, ORIGIN, SET_COOKIE};

use super::HOME;
use crate::base::Duration;

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Other programs on the same host set cookies too, and not all of those are ASCII.
pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let cookies = headers.get_all(COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(name)?.strip_prefix('=')).next()
}

pub type SetCookie = [(http::HeaderName, String); 1];

/// `Lax`, so that a link in a chat message or a page opens signed in. No `GET` acts on a session.
pub fn set_cookie(headers: &HeaderMap, name: &str, value: &str, lifetime: Duration) -> SetCookie {
    // TLS ends at a proxy, so only the browser knows whether it is in use.
    let is_https = header(headers, ORIGIN.as_str()).is_some_and(|origin| origin.starts_with("https://"));
    let (seconds, secure) = (lifetime.as_millis() / 1000, if is_https { "; Secure" } else { "" });
    [(SET_COOKIE, format!("{name}={value}; Path={HOME}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"))]
}
