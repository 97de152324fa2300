//! What was applied, and what was refused.

use maud::{Markup, html};

use crate::base::{Result, unmasked};
use crate::model::Permission;
use crate::ops::{ChangeView, RevisionDetail};
use crate::plan::Verb;
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Listing, Tone, badge, fact, moment};
use crate::server::console::{Fields, Viewer};
use crate::store::{Refusal, Revision};

const CHANGES_PER_PAGE: usize = 100;
const MOST_UNFOLDED: usize = 3;

fn tally(revision: &Revision) -> Markup {
    let counts = [
        (revision.created, "created", Tone::Good),
        (revision.updated, "updated", Tone::Waiting),
        (revision.deleted, "deleted", Tone::Bad),
    ];
    html! {
        .chips {
            @for (count, verb, tone) in counts {
                @if count > 0 { span.tinted.(tone.class()) { (count) " " (verb) } }
            }
        }
    }
}

pub fn revisions(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    viewer.needs(&Permission::sync("read"))?;
    let found = viewer.service.revisions(&viewer.caller, &fields.paging()?)?;
    let body = html! {
        header.heading { h1 { "Revisions" } }
        .card {
            @if found.items.is_empty() && fields.text("cursor").is_empty() {
                p.empty { "No revisions yet. A sync or " code { "hookwright apply" } " makes the first." }
            } @else {
                (parts::table(&["Revision", "Changes", "By", "From", "Applied"], html! {
                    @for revision in &found.items {
                        tr id={ "revision-" (revision.revision) } {
                            td.lead.name { (parts::revision_link(viewer, revision.revision)) }
                            td { (tally(revision)) }
                            td { (revision.actor) }
                            td.quiet.minor {
                                @if let Some(commit) = &revision.commit { (parts::commit(commit)) } @else { (revision.source) }
                            }
                            td.quiet { (moment(revision.created_at)) }
                        }
                    }
                }))
            }
        }
        (Listing::new("/ui/revisions", fields, &[]).pager(found.next.as_deref()))
    };
    Ok(Page::new(Section::Revisions, "Revisions", body))
}

pub fn revision(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    viewer.needs(&Permission::sync("read"))?;
    let (number, skipped) = (fields.required("number")?, fields.optional::<usize>("cursor")?.unwrap_or(0));
    let RevisionDetail { summary, changes } = viewer.service.revision(&viewer.caller, number)?;
    let next = Some(skipped.saturating_add(CHANGES_PER_PAGE)).filter(|next| *next < changes.len());
    let (latest, path) = (viewer.service.snapshot().catalog.revision, format!("/ui/revisions/{number}"));
    let body = html! {
        header.heading {
            h1 { "Revision " (number) }
            @if number == latest { (badge(Tone::Good, "current")) }
            .actions {
                @if number > 1 { a.button href={ "/ui/revisions/" (number - 1) } { "Older" } }
                @if number < latest { a.button href={ "/ui/revisions/" (number + 1) } { "Newer" } }
            }
        }
        .card { dl.facts {
            (fact("Applied", moment(summary.created_at)))
            (fact("By", html! { (summary.actor) }))
            (fact("From", html! { (summary.source) }))
            @if let Some(commit) = &summary.commit { (fact("Commit", parts::commit(commit))) }
            (fact("Changes", tally(&summary)))
        } }
        @for change in changes.iter().skip(skipped).take(CHANGES_PER_PAGE) { (diff(change)) }
        (Listing::new(&path, fields, &[]).pager(next.map(|next| next.to_string()).as_deref()))
    };
    Ok(Page::new(Section::Revisions, format!("Revision {number}"), body))
}

fn diff(change: &ChangeView) -> Markup {
    let (tone, verb) = match change.action {
        Verb::Create => (Tone::Good, "created"),
        Verb::Update => (Tone::Waiting, "updated"),
        Verb::Delete => (Tone::Bad, "deleted"),
    };
    html! {
        section.card {
            header { h2 { span.quiet { (change.kind) } " " (change.name) } (badge(tone, verb)) }
            pre.diff tabindex="0" {
                @for line in change.diff.lines() {
                    @match line.as_bytes().first() {
                        Some(b'+') => ins { (line) },
                        Some(b'-') => del { (line) },
                        _ => span { (line) },
                    }
                }
            }
        }
    }
}

pub fn refusals(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    viewer.needs(&Permission::sync("read"))?;
    let found = viewer.service.refusals(&viewer.caller, &fields.paging()?)?;
    let body = html! {
        header.heading { h1 { "Refusals" } }
        .card { (refusal_list(&found.items)) }
        (Listing::new("/ui/refusals", fields, &[]).pager(found.next.as_deref()))
    };
    Ok(Page::new(Section::Refusals, "Refusals", body))
}

pub(super) fn refusal_list(refusals: &[Refusal]) -> Markup {
    let rows = refusals.iter().map(|refusal| {
        let missing = Vec::from_iter(refusal.missing.iter().map(|permission| html! { code { (unmasked(permission)) } " " }));
        html! {
            li id={ "refusal-" (refusal.id) } {
                div {
                    strong { (unmasked(&refusal.actor)) } " may not " (parts::prose(&refusal.action))
                    @if !missing.is_empty() { .quiet.missing { "Missing " (parts::few_then_rest(missing, MOST_UNFOLDED)) } }
                }
                span.quiet { (moment(refusal.created_at)) }
            }
        }
    });
    parts::rows(rows, "Nothing has been refused.")
}
