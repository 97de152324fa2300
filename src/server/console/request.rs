//! From a request to a page or an action: who asks, what becomes of an error, and when to ask again.

use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use http::Method;
use http::header::CONTENT_TYPE;
use http::request::Parts;

use super::actions::Outcome;
use super::headers::header;
use super::layout::{self, Page};
use super::notice::Notice;
use super::{Console, Fields, HOME, Viewer, pages, session};
use crate::base::Result;
use crate::server::api::blocking;

/// Set by the script when it fetches its page again, to that page's `once`. So what has not changed is the same text.
const REFRESH: &str = "x-refresh";
/// How many milliseconds the script waits before it does.
const REFRESH_AFTER: &str = "x-refresh-after";

type Render = fn(&Viewer, &Fields) -> Result<Page>;
type Act = fn(&Viewer, &Fields) -> Result<Outcome>;

/// A page takes a two-hundredth of a core while that lets it follow within seconds, and at most a twentieth.
fn pause_after(cost: Duration) -> Duration {
    let [shortest, usual, longest] = [1, 4, 30].map(Duration::from_secs);
    (cost * 200).clamp(shortest, usual).max(cost * 20).min(longest)
}

/// Answers on a thread that may block. An error becomes a page.
pub async fn answer(
    console: Console,
    request: Request,
    respond: impl FnOnce(&Console, &Parts, Fields) -> Result<Response> + Send + 'static,
) -> Response {
    let answered = async {
        let (parts, fields) = Fields::read(&console.service, request).await?;
        if parts.method == Method::POST {
            session::check_origin(&console.service, &parts.headers)?;
        }
        blocking(move || respond(&console, &parts, fields)).await
    };
    answered.await.unwrap_or_else(|error| layout::failure(None, error, HOME))
}

fn address_of(parts: &Parts) -> &str {
    parts.uri.path_and_query().map_or(HOME, |here| here.as_str())
}

async fn signed_in(
    console: Console,
    request: Request,
    respond: impl FnOnce(&Console, &Viewer, &Parts, Fields) -> Result<Response> + Send + 'static,
) -> Response {
    let answered = answer(console, request, |console, parts, fields| {
        let is_post = parts.method == Method::POST;
        let back = fields.destination("back").filter(|_| is_post).unwrap_or(HOME).to_owned();
        let Some(mut viewer) = session::viewer(&console.service, &parts.headers)? else {
            return Ok(session::ask_to_sign_in(&parts.headers, if is_post { &back } else { address_of(parts) }));
        };
        if let Some(once) = header(&parts.headers, REFRESH) {
            viewer.once = once.into();
        }
        let checked = if is_post { session::check_form(&viewer, &fields) } else { Ok(()) };
        let response = checked.and_then(|()| respond(console, &viewer, parts, fields));
        Ok(response.unwrap_or_else(|error| layout::failure(Some(&viewer), error, &back)))
    });
    answered.await
}

pub fn page(render: Render) -> MethodRouter<Console> {
    get(move |State(console), request| {
        signed_in(console, request, move |_, viewer, parts, mut fields| {
            let is_opened = !parts.headers.contains_key(REFRESH);
            let (notice, forget) = Notice::take(viewer, &parts.headers, parts.uri.path()).filter(|_| is_opened).unzip();
            fields.follows_action = notice.is_some();
            let (began, page) = (Instant::now(), render(viewer, &fields)?.following(address_of(parts)));
            let is_unfinished = page.is_unfinished;
            let response = layout::respond(Some(viewer), page, notice);
            let pause = if is_unfinished { Duration::ZERO } else { pause_after(began.elapsed()) };
            Ok((forget, [(REFRESH_AFTER, pause.as_millis().to_string())], response).into_response())
        })
    })
}

/// Plain text, since a browser's own view of JSON rounds long numbers.
pub fn document(read: fn(&Viewer, &Fields) -> Result<String>) -> MethodRouter<Console> {
    get(move |State(console), request| {
        signed_in(console, request, move |_, viewer, _, fields| {
            Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], read(viewer, &fields)?).into_response())
        })
    })
}

/// The lists that have forms of what has a page of its own.
fn list_at(path: &str) -> Option<Render> {
    let lists: [(&str, Render); 3] =
        [(HOME, pages::overview), (pages::APPROVALS, pages::approvals), (pages::DEAD, pages::dead_deliveries)];
    lists.into_iter().find(|(known, _)| *known == path).map(|(_, render)| render)
}

/// If it fails, the list that its form is on, or else the page at `route`, is shown as it now is, with the reason and with
/// what was typed.
pub fn action(act: Act, (route, render): (&'static str, Render)) -> MethodRouter<Console> {
    post(move |State(console), request| {
        signed_in(console, request, move |console, viewer, parts, fields| {
            match console.sent.answer(parts.uri.path(), &fields, || act(viewer, &fields)) {
                Ok(Outcome::Go { to, notice }) => {
                    Ok((notice.cookie(viewer, &parts.headers, &to), Redirect::to(&to)).into_response())
                }
                Ok(Outcome::Show(page)) => Ok(layout::respond(Some(viewer), page, None)),
                Err(error) => {
                    let (own, back) = (fields.fill(route), fields.destination("back").unwrap_or_default());
                    let (path, query) = back.split_once('?').unwrap_or((back, ""));
                    let (render, address, query) = match list_at(path).or((path == own).then_some(render)) {
                        Some(render) => (render, back.to_owned(), query.to_owned()),
                        None => (render, own, String::new()),
                    };
                    let fields = fields.into_origin(&query);
                    let page = render(viewer, &fields).map_err(|_| error.clone())?.following(&address).at(&address);
                    Ok(layout::respond(Some(viewer), page.failing(&error), Some(Notice::of_failure(&error))))
                }
            }
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_costly_page_is_asked_for_less_often() {
        let pauses = [1, 10, 100, 1000, 9000].map(|cost| pause_after(Duration::from_millis(cost)).as_secs());
        assert_eq!(pauses, [1, 2, 4, 20, 30]);
    }
}
