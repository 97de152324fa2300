//! Signing in and out, and telling the console's own posts from other sites'.
//!
//! A session is a short-lived token, made with the one that was typed in. So it is in the store, where every replica
//! finds it, and whatever ends its maker ends it too.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Redirect, Response};
use http::HeaderMap;
use http::header::{COOKIE, HOST, ORIGIN, SET_COOKIE};
use maud::html;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::layout::{self, Page, Section};
use super::request::answer;
use super::{Console, Fields, HOME, Viewer, address, parts};
use crate::base::{Duration, Error, ErrorKind, Result, Time};
use crate::model::OWNER;
use crate::model::token::Token;
use crate::ops::{Caller, Service};
use crate::runtime::now;

pub const SIGN_IN: &str = "/ui/sign-in";
const COOKIE_NAME: &str = "hookwright_session";
const SESSION_LIFETIME: Duration = Duration::seconds(12 * 3600);
const LINK_LIFETIME: Duration = Duration::seconds(3600);

/// The code of the link that `serve` prints, and when it expires. Only this process knows it.
#[derive(Default)]
pub struct OneTimeLink(Mutex<Option<(String, Time)>>);

impl OneTimeLink {
    pub fn issue(&self) -> String {
        let code = format!("{:032x}", rand::random::<u128>());
        *self.0.lock() = Some((code.clone(), now() + LINK_LIFETIME));
        code
    }

    fn redeem(&self, code: &str, now: Time) -> bool {
        self.0.lock().take_if(|(issued, _)| is_same(issued, code)).is_some_and(|(_, expiry)| now < expiry)
    }
}

fn is_same(secret: &str, given: &str) -> bool {
    secret.as_bytes().ct_eq(given.as_bytes()).into()
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Other programs on the same host set cookies too, and not all of those are ASCII.
pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let cookies = headers.get_all(COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(name)?.strip_prefix('=')).next()
}

fn session_token(headers: &HeaderMap) -> Option<&str> {
    cookie(headers, COOKIE_NAME)
}

pub type SetCookie = [(http::HeaderName, String); 1];

/// `Lax`, so that a link in a chat message or a page opens signed in. No `GET` acts on a session.
pub fn set_cookie(headers: &HeaderMap, name: &str, value: &str, lifetime: Duration) -> SetCookie {
    // TLS ends at a proxy, so only the browser knows whether it is in use.
    let is_https = header(headers, ORIGIN.as_str()).is_some_and(|origin| origin.starts_with("https://"));
    let (seconds, secure) = (lifetime.as_millis() / 1000, if is_https { "; Secure" } else { "" });
    [(SET_COOKIE, format!("{name}={value}; Path={HOME}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"))]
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

fn begin(service: &Service, caller: &Caller, headers: &HeaderMap, next: &str) -> Result<Response> {
    let session = service.begin_session(caller, SESSION_LIFETIME)?;
    Ok((set_cookie(headers, COOKIE_NAME, &session.token, SESSION_LIFETIME), Redirect::to(next)).into_response())
}

fn form_page(next: &str, problem: Option<&str>) -> Page {
    let body = html! {
        form.card.door method="post" action=(SIGN_IN) {
            h1 { "Sign in" }
            @if let Some(problem) = problem { p.callout.bad role="alert" { (parts::sentence(problem)) } }
            label for="token" { "Token" }
            input #token name="token" type="password" placeholder="hwt_…" autocomplete="current-password"
                required autofocus;
            input type="hidden" name="next" value=(next);
            button.primary { "Sign in" }
            p.quiet { code { "hookwright token create SUBJECT" } " makes one. You can do here what that subject may." }
        }
    };
    Page::new(Section::None, "Sign in", body)
}

fn refuse(next: &str, error: &Error) -> Response {
    layout::respond(None, form_page(next, Some(&error.message)).failing(error), None)
}

pub async fn form(State(console): State<Console>, request: Request) -> Response {
    let answered = answer(console, request, |console, parts, fields| {
        let next = fields.destination("next").unwrap_or(HOME);
        if viewer(&console.service, &parts.headers)?.is_some() {
            return Ok(Redirect::to(next).into_response());
        }
        let problem = (!fields.text("ended").is_empty()).then_some("your session has ended");
        Ok(layout::respond(None, form_page(next, problem), None))
    });
    answered.await
}

pub async fn sign_in(State(console): State<Console>, request: Request) -> Response {
    let answered = answer(console, request, |Console { service, .. }, parts, fields| {
        let next = fields.destination("next").unwrap_or(HOME);
        let caller = service.authenticate(Some(fields.text("token")));
        let begun = caller.and_then(|caller| begin(service, &caller, &parts.headers, next));
        Ok(begun.unwrap_or_else(|error| refuse(next, &error)))
    });
    answered.await
}

pub async fn enter(State(console): State<Console>, request: Request) -> Response {
    let answered = answer(console, request, |Console { service, link, .. }, parts, fields| {
        if link.redeem(fields.text("code"), now()) {
            return begin(service, &Caller::internal(service.snapshot().state().actor(OWNER)), &parts.headers, HOME);
        }
        if viewer(service, &parts.headers)?.is_some() {
            return Ok(Redirect::to(HOME).into_response());
        }
        Ok(refuse(HOME, &Error::new(ErrorKind::Unauthenticated, "this link has been used, or has expired")))
    });
    answered.await
}

/// It takes no form key, since an older tab has that of an earlier session. Its origin is checked like any post's.
pub async fn sign_out(State(console): State<Console>, request: Request) -> Response {
    let answered = answer(console, request, |Console { service, .. }, parts, _| {
        let token = session_token(&parts.headers).and_then(|token| token.parse::<Token>().ok());
        if let Some((viewer, token)) = viewer(service, &parts.headers)?.zip(token) {
            service.revoke_token(&viewer.caller, &token.id.to_string())?;
        }
        Ok((set_cookie(&parts.headers, COOKIE_NAME, "", Duration::ZERO), Redirect::to(SIGN_IN)).into_response())
    });
    answered.await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_expires_and_a_wrong_code_does_not_spend_it() {
        let link = OneTimeLink::default();
        assert!(!link.redeem("", now()));
        let code = link.issue();
        assert!(!link.redeem("wrong", now()));
        assert!(link.redeem(&code, now()));
        assert!(!link.redeem(&link.issue(), now() + LINK_LIFETIME));
    }
}
