//! The frame around every page.

use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use maud::{DOCTYPE, Markup, html};

use super::notice::Notice;
use super::{HOME, Viewer, assets, parts};
use crate::base::{Error, ErrorKind};
use crate::model::Permission;
use crate::server::api::Problem;

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    None,
    Overview,
    Runs,
    Approvals,
    Workflows,
    Events,
    Connections,
    Hooks,
    Trees,
    Revisions,
    Refusals,
}

/// Where the script fetches a page again, to patch in what has changed.
#[derive(Clone)]
enum Source {
    ItsOwnAddress,
    Address(String),
    Nowhere,
}

#[derive(Clone)]
pub struct Page {
    section: Section,
    title: String,
    body: Markup,
    status: StatusCode,
    source: Source,
    /// For the browser to show in place of that of a form's action.
    address: Option<String>,
    /// Whether there is more to be had from its source at once.
    pub is_unfinished: bool,
}

impl Page {
    pub fn new(section: Section, title: impl Into<String>, body: Markup) -> Self {
        let (status, source) = (StatusCode::OK, Source::ItsOwnAddress);
        Self { section, title: title.into(), body, status, source, address: None, is_unfinished: false }
    }

    /// For a question or a report, which must stay as it was read.
    pub fn still(self) -> Self {
        Self { source: Source::Nowhere, ..self }
    }

    /// Has it follow this address, unless it has been told otherwise.
    pub fn following(self, address: &str) -> Self {
        let is_open = matches!(self.source, Source::ItsOwnAddress);
        if is_open { Self { source: Source::Address(address.into()), ..self } } else { self }
    }

    /// Gives it the status that the API would answer with.
    pub fn failing(self, error: &Error) -> Self {
        let status = StatusCode::from_u16(Problem::from(error.clone()).status);
        Self { status: status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), ..self }
    }

    pub fn at(self, address: &str) -> Self {
        Self { address: Some(address.into()), ..self }
    }
}

fn navigation(viewer: &Viewer, current: Section) -> Markup {
    let (reads_runs, reads_config) = (viewer.may_read_some_runs(), viewer.may_read_config());
    let reads_trees = viewer.may_read_some_tree();
    let sections = [
        (Section::Overview, "Overview", HOME, true),
        (Section::Runs, "Runs", "/ui/runs", reads_runs),
        (Section::Approvals, "Approvals", "/ui/approvals", reads_runs),
        (Section::Workflows, "Workflows", "/ui/workflows", reads_runs),
        (Section::Events, "Events", "/ui/events", viewer.may_some("source:*:read")),
        (Section::Connections, "Connections", "/ui/connections", reads_config),
        (Section::Hooks, "Hooks", "/ui/hooks", viewer.may(&Permission::hook("*", "read"))),
        (Section::Trees, "Trees", "/ui/trees", reads_trees && viewer.service.snapshot().state().has_trees()),
        (Section::Revisions, "Revisions", "/ui/revisions", reads_trees),
        (Section::Refusals, "Refusals", "/ui/refusals", reads_trees),
    ];
    html! {
        nav aria-label="Sections" {
            @for (section, name, path, _) in sections.into_iter().filter(|(.., is_open)| *is_open) {
                a href=(path) aria-current=[(section == current).then_some("page")] { (name) }
            }
        }
        .account {
            span.subject title="Signed in as" { (viewer.subject()) }
            (parts::form(viewer, "/ui/sign-out", HOME, html! { button.small { "Sign out" } }))
        }
    }
}

pub fn respond(viewer: Option<&Viewer>, page: Page, notice: Option<Notice>) -> Response {
    let source = if let Source::Address(address) = &page.source { Some(address) } else { None };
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
            body data-once=[viewer.map(|it| &it.once)] data-address=[&page.address] {
                header.top {
                    a.skip.button href="#main" { "Skip to the content" }
                    .bar #bar {
                        a.brand href=(HOME) { img src=(assets::address("icon.svg")) alt="" width="24" height="24"; "hookwright" }
                        @if let Some(viewer) = viewer { (navigation(viewer, page.section)) }
                    }
                }
                main #main tabindex="-1" {
                    @if let Some(notice) = notice { (notice.render()) }
                    .stack #page data-live=[source] data-unfinished[page.is_unfinished] { (page.body) }
                    .toasts {
                        p.toast #offline role="alert" hidden { "The daemon does not answer, so this page may be out of date." }
                        button.toast #behind type="button" hidden { "The list has changed. Update it" }
                    }
                }
            }
        }
    };
    (page.status, Html(document.into_string())).into_response()
}

pub fn failure(viewer: Option<&Viewer>, error: Error, back: &str) -> Response {
    let title = match error.kind {
        ErrorKind::Unauthenticated | ErrorKind::Forbidden => "Not allowed",
        ErrorKind::NotFound => "Not found",
        ErrorKind::Conflict => "Not possible",
        ErrorKind::Invalid | ErrorKind::UnsupportedFormat | ErrorKind::TooLarge | ErrorKind::TooSlow => {
            "The request is unfit"
        }
        ErrorKind::Unavailable | ErrorKind::Postponed | ErrorKind::Internal => "Something went wrong",
    };
    let body = html! {
        .card.door {
            h1 { (title) }
            p role="alert" { (parts::prose(&parts::sentence(&error.message))) }
            a.button href=(back) { @if back == HOME { "Go to the overview" } @else { "Go back" } }
        }
    };
    respond(viewer, Page::new(Section::None, title, body).failing(&error), None)
}
