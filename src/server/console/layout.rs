//! The frame around every page.

use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use maud::{DOCTYPE, Markup, html};

use super::request::Viewer;
use super::{HOME, assets, parts};
use crate::base::{Error, ErrorKind};
use crate::model::Permission;
use crate::server::api::Problem;

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    None,
    Overview,
    Runs,
    Hooks,
    Revisions,
    Refusals,
}

pub struct Page {
    section: Section,
    title: String,
    body: Markup,
    is_live: bool,
}

impl Page {
    pub fn new(section: Section, title: impl Into<String>, body: Markup) -> Self {
        Self { section, title: title.into(), body, is_live: false }
    }

    /// The script fetches a live page again and again, and patches in what has changed.
    pub fn live(self, is_live: bool) -> Self {
        Self { is_live, ..self }
    }
}

fn navigation(viewer: &Viewer, current: Section) -> Markup {
    let reads_config = viewer.may(&Permission::sync("read"));
    let sections = [
        (Section::Overview, "Overview", HOME, true),
        (Section::Runs, "Runs", "/ui/runs", viewer.may_read_some_runs()),
        (Section::Hooks, "Hooks", "/ui/hooks", viewer.may(&Permission::hook("*", "read"))),
        (Section::Revisions, "Revisions", "/ui/revisions", reads_config),
        (Section::Refusals, "Refusals", "/ui/refusals", reads_config),
    ];
    html! {
        nav aria-label="Sections" {
            @for (section, name, path, _) in sections.into_iter().filter(|(.., is_open)| *is_open) {
                a href=(path) aria-current=[(section == current).then_some("page")] { (name) }
            }
        }
        .account {
            span.subject title="Signed in as" { (viewer.caller.actor.subject) }
            (parts::form(viewer, "/ui/sign-out", HOME, html! { button.small { "Sign out" } }))
        }
    }
}

pub fn respond(status: StatusCode, viewer: Option<&Viewer>, page: Page, notice: Option<&str>) -> Response {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (page.title) " · hookwright" }
                link rel="icon" href=(assets::address("icon.svg"));
                link rel="stylesheet" href=(assets::address("console.css"));
                script type="module" src=(assets::address("console.js")) {}
            }
            body {
                header.top { .bar {
                    a.brand href=(HOME) { img src=(assets::address("icon.svg")) alt="" width="24" height="24"; "hookwright" }
                    @if let Some(viewer) = viewer { (navigation(viewer, page.section)) }
                } }
                main data-live[page.is_live] { (page.body) }
                @if let Some(notice) = notice { p.toast #notice role="status" { (notice) } }
                p.toast #offline role="alert" hidden { "The daemon does not answer, so this page may be out of date." }
            }
        }
    };
    (status, Html(document.into_string())).into_response()
}

pub fn status_of(error: &Error) -> StatusCode {
    StatusCode::from_u16(Problem::from(error.clone()).status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

pub fn failure(viewer: Option<&Viewer>, error: Error, back: &str) -> Response {
    let title = match error.kind {
        ErrorKind::Unauthenticated | ErrorKind::Forbidden => "Not allowed",
        ErrorKind::NotFound => "Not found",
        ErrorKind::Conflict => "Nothing was done",
        ErrorKind::Invalid | ErrorKind::UnsupportedFormat | ErrorKind::TooLarge | ErrorKind::TooSlow => {
            "The request is unfit"
        }
        ErrorKind::Unavailable | ErrorKind::Postponed | ErrorKind::Internal => "Something went wrong",
    };
    let body = html! {
        .card.door {
            h1 { (title) }
            p role="alert" { (parts::sentence(&error.message)) }
            a.button href=(back) { @if back == HOME { "Go to the overview" } @else { "Go back" } }
        }
    };
    respond(status_of(&error), viewer, Page::new(Section::None, title, body), None)
}
