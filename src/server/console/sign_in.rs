//! The pages that sign in, with a token or by the link that `serve` prints, and out.

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use parking_lot::Mutex;

use super::layout::{self, Page, Section};
use super::request::answer;
use super::session::{SIGN_IN, begin, end, is_same, viewer};
use super::{Console, HOME, parts};
use crate::base::{Duration, Error, ErrorKind, Time};
use crate::model::OWNER;
use crate::ops::Caller;
use crate::runtime::now;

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
    let answered = answer(console, request, |Console { service, .. }, parts, _| end(service, &parts.headers));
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
