//! What was applied, and what was refused.

use maud::{Markup, html};

use crate::base::{Result, unmasked};
use crate::model::Permission;
use crate::ops::{ChangeView, RevisionDetail, TreeQuery};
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

fn tree_query(viewer: &Viewer, fields: &Fields) -> Result<TreeQuery> {
    let tree = fields.optional("tree")?;
    tree.as_ref().map_or_else(|| viewer.needs_some_tree(), |tree| viewer.needs(&Permission::read_tree(tree)))?;
    Ok(TreeQuery { tree })
}

fn heading(title: &str, query: &TreeQuery) -> Markup {
    html! { header.heading { h1 { (title) @if let Some(tree) = &query.tree { " of " (tree.title()) } } } }
}

pub(super) fn revision_list(viewer: &Viewer, revisions: &[Revision]) -> Markup {
    let has_trees = revisions.iter().any(|revision| !revision.tree.is_root());
    let headings = ["Revision", "Tree", "Changes", "By", "From", "Applied"].into_iter();
    let headings = Vec::from_iter(headings.filter(|heading| has_trees || *heading != "Tree"));
    html! {
        @if revisions.is_empty() {
            p.empty { "No revisions yet. A sync or " code { "hookwright apply" } " makes the first." }
        } @else {
            (parts::table(&headings, html! {
                @for revision in revisions {
                    tr id={ "revision-" (revision.revision) } {
                        td.lead.name { (parts::revision_link(viewer, revision.revision, &revision.tree)) }
                        @if has_trees { td { (parts::tree_link(viewer, &revision.tree)) } }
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
}

pub fn revisions(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    let query = tree_query(viewer, fields)?;
    let found = viewer.service.revisions(&viewer.caller, &query, &fields.paging()?)?;
    let is_past_the_end = found.items.is_empty() && !fields.text("cursor").is_empty();
    let body = html! {
        (heading("Revisions", &query))
        .card { @if is_past_the_end { (parts::empty("There are no older ones.")) } @else { (revision_list(viewer, &found.items)) } }
        (Listing::new("/ui/revisions", fields, &["tree"]).pager(found.next.as_deref()))
    };
    Ok(Page::new(Section::Revisions, "Revisions", body))
}

pub fn revision(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    viewer.needs_some_tree()?;
    let (number, skipped) = (fields.required("number")?, fields.optional::<usize>("cursor")?.unwrap_or(0));
    let RevisionDetail { summary, changes } = viewer.service.revision(&viewer.caller, number)?;
    let next = Some(skipped.saturating_add(CHANGES_PER_PAGE)).filter(|next| *next < changes.len());
    let (latest, path) = (viewer.service.snapshot().catalog.revision, format!("/ui/revisions/{number}"));
    let body = html! {
        header.heading {
            h1 { "Revision " (number) }
            @if number == latest { (badge(Tone::Good, "current")) }
            @if viewer.may_read_config() { .actions {
                @if number > 1 { a.button href={ "/ui/revisions/" (number - 1) } { "Older" } }
                @if number < latest { a.button href={ "/ui/revisions/" (number + 1) } { "Newer" } }
            } }
        }
        .card { dl.facts {
            (fact("Applied", moment(summary.created_at)))
            @if !summary.tree.is_root() { (fact("Tree", parts::tree_link(viewer, &summary.tree))) }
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
            header { h2 { span.quiet { (change.kind) } " " (change.name) } (badge(tone, verb)) @if !change.tree.is_root() { span.quiet { "in " (change.tree.title()) } } }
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
    let query = tree_query(viewer, fields)?;
    let found = viewer.service.refusals(&viewer.caller, &query, &fields.paging()?)?;
    let body = html! {
        (heading("Refusals", &query))
        .card { (refusal_list(&found.items)) }
        (Listing::new("/ui/refusals", fields, &["tree"]).pager(found.next.as_deref()))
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
                span.quiet { @if let Some(tree) = refusal.tree.as_ref().filter(|it| !it.is_root()) { (tree) " · " } (moment(refusal.created_at)) }
            }
        }
    });
    parts::rows(rows, "Nothing has been refused.")
}
