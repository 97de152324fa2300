//! Sessions, and telling the console's own posts from other sites'.
//!
//! A session is a short-lived token, made with the one that was typed in. So it is in the store, where every replica
//! finds it, and whatever ends its maker ends it too.

use std::sync::Arc;

use axum::response::{IntoResponse, Redirect, Response};
use http::HeaderMap;
use http::header::{HOST, ORIGIN};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::headers::{cookie, header, set_cookie};
use super::{Fields, HOME, Viewer, address};
use crate::base::{Duration, Error, ErrorKind, Result};
use crate::model::token::Token;
use crate::ops::{Caller, Service};

pub const SIGN_IN: &str = "/ui/sign-in";
const COOKIE_NAME: &str = "hookwright_session";
const SESSION_LIFETIME: Duration = Duration::seconds(12 * 3600);

pub fn is_same(secret: &str, given: &str) -> bool {
    secret.as_bytes().ct_eq(given.as_bytes()).into()
}

fn session_token(headers: &HeaderMap) -> Option<&str> {
    cookie(headers, COOKIE_NAME)
}

pub fn viewer(service: &Arc<Service>, headers: &HeaderMap) -> Result<Option<Viewer>> {
    let Some(token) = session_token(headers) else { return Ok(None) };
    let form_key = hex::encode(&Sha256::digest(format!("form key of {token}"))[..16]);
    match service.authenticate(Some(token)) {
        Ok(caller) => Ok(Some(Viewer {
            service: service.clone(),
            caller,
            form_key,
            once: format!("{:016x}", rand::random::<u64>()),
        })),
        Err(error) if error.kind == ErrorKind::Unauthenticated => Ok(None),
        Err(error) => Err(error),
    }
}

/// Browsers send `Sec-Fetch-Site` over HTTPS and to loopback, and `Origin` with every post. A client that sends
/// neither is no browser, and has no cookie but its own.
pub fn check_origin(service: &Service, headers: &HeaderMap) -> Result<()> {
    let is_ours = match (header(headers, "sec-fetch-site"), header(headers, ORIGIN.as_str())) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            let public = service.public_url.as_ref().and_then(|url| url::Url::parse(url).ok());
            origin.split_once("://").is_some_and(|(_, host)| Some(host) == header(headers, HOST.as_str()))
                || public.is_some_and(|url| url.origin().ascii_serialization() == origin)
        }
        (None, None) => true,
    };
    if is_ours { Ok(()) } else { Err(Error::new(ErrorKind::Forbidden, "this form was sent from another site")) }
}

pub fn check_form(viewer: &Viewer, fields: &Fields) -> Result<()> {
    if is_same(&viewer.form_key, fields.text("form_key")) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Forbidden, "this form is not from the present session; go back, reload and try again"))
}

pub fn ask_to_sign_in(headers: &HeaderMap, next: &str) -> Response {
    let ended = if session_token(headers).is_some() { "1" } else { "" };
    let next = if next == HOME { "" } else { next };
    Redirect::to(&address(SIGN_IN, &[("next", next), ("ended", ended)])).into_response()
}

pub fn begin(service: &Service, caller: &Caller, headers: &HeaderMap, next: &str) -> Result<Response> {
    let session = service.begin_session(caller, SESSION_LIFETIME)?;
    Ok((set_cookie(headers, COOKIE_NAME, &session.token, SESSION_LIFETIME), Redirect::to(next)).into_response())
}

pub fn end(service: &Arc<Service>, headers: &HeaderMap) -> Result<Response> {
    let token = session_token(headers).and_then(|token| token.parse::<Token>().ok());
    if let Some((viewer, token)) = viewer(service, headers)?.zip(token) {
        service.revoke_token(&viewer.caller, &token.id.to_string())?;
    }
    Ok((set_cookie(headers, COOKIE_NAME, "", Duration::ZERO), Redirect::to(SIGN_IN)).into_response())
}
