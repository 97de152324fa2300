//! The trees, and how each one's syncing stands.

use maud::{Markup, html};

use super::{revisions, sync};
use crate::base::{Error, Result, count};
use crate::model::{Permission, Tree, TreeName};
use crate::ops::{Paging, Status, SyncState, TreeQuery};
use crate::server::console::layout::{Page, Section};
use crate::server::console::parts::{self, Question, Tone, card, fact, moment, tree_link, tree_path};
use crate::server::console::{Fields, Viewer};

const ROWS: u32 = 6;

/// The root comes first, if it may be read.
fn all(status: &Status) -> impl Iterator<Item = (TreeName, &Status)> {
    let trees = (!status.root_is_hidden).then_some(status).into_iter().chain(&status.trees);
    trees.map(|status| (status.name.clone().unwrap_or_default(), status))
}

fn last_error(status: &Status) -> Markup {
    html! { @if let Some(problem) = status.problems.first() { (parts::prose(&parts::excerpt(&problem.to_string(), 200))) } }
}

pub fn trees(viewer: &Viewer, _: &Fields) -> Result<Page> {
    viewer.needs_some_tree()?;
    let (status, mut rows) = (viewer.service.status(&viewer.caller, &TreeQuery::default())?, Vec::new());
    for (name, status) in all(&status) {
        let (tone, word, _) = sync::verdict(status, sync::is_followed(viewer, status)?);
        let row = html! {
            tr id={ "tree-" (name) } {
                td.lead.name { (tree_link(viewer, &name)) }
                td { (parts::badge(tone, word)) }
                td.quiet { @if let Some(at) = status.applied.at { (moment(at)) } @else { "Nothing yet" } }
                td.number { @if status.backlog > 0 { (count(status.backlog as usize, "commit")) } }
                td.quiet { (last_error(status)) }
            }
        };
        rows.push((tone != Tone::Bad, row));
    }
    // Among a hundred, those that need someone must not have to be looked for.
    rows.sort_by_key(|(is_well, _)| *is_well);
    let body = html! {
        header.heading { h1 { "Trees" } }
        .card { (parts::table(&["Tree", "State", "Applied", "Backlog", "Last error"], html! { @for (_, row) in rows { (row) } })) }
    };
    Ok(Page::new(Section::Trees, "Trees", body))
}

/// For the overview: the declared trees that have a problem or are paused.
pub(super) fn troubled_rows(viewer: &Viewer, status: &Status) -> Vec<Markup> {
    let troubled =
        all(status).filter(|(name, it)| !name.is_root() && (!it.problems.is_empty() || it.state == SyncState::Paused));
    let rows = troubled.map(|(name, status)| {
        let (tone, word, meaning) = sync::verdict(status, true);
        html! {
            li id={ "tree-" (name) } {
                div {
                    span.quiet { "tree" } " " span.name { (tree_link(viewer, &name)) }
                    p.quiet { @if status.problems.is_empty() { (meaning) } @else { (last_error(status)) } }
                }
                (parts::badge(tone, word))
            }
        }
    });
    rows.collect()
}

pub fn tree(viewer: &Viewer, fields: &Fields) -> Result<Page> {
    let (Viewer { service, caller, .. }, name) = (viewer, fields.required::<TreeName>("name")?);
    viewer.needs(&Permission::read_tree(&name))?;
    let (query, here, snapshot) = (TreeQuery { tree: Some(name.clone()) }, tree_path(&name), service.snapshot());
    let status = service.status(caller, &query)?;
    let status = status.of_tree(&name).ok_or_else(|| Error::not_found(format!("there is no tree {name}")))?;
    let (applied, refused) = (
        service.revisions(caller, &query, &Paging::first(ROWS))?,
        service.refusals(caller, &query, &Paging::first(ROWS))?,
    );
    let steers = status.paused.is_none() && sync::is_followed(viewer, status)?;
    let body = html! {
        header.heading {
            h1 { span.quiet { "Tree" } " " (name) }
            @if steers { .actions { (steering(viewer, &name, &here)) } }
        }
        (sync::card(viewer, status, &here)?)
        @if let Some(tree) = snapshot.state().tree(&name) { (declaration(tree, snapshot.state().resources_of(&name).count())) }
        (card("Recent revisions", Some(&format!("/ui/revisions?tree={name}")), revisions::revision_list(viewer, &applied.items)))
        (card("Recent refusals", Some(&format!("/ui/refusals?tree={name}")), revisions::refusal_list(&refused.items)))
    };
    Ok(Page::new(Section::Trees, format!("Tree {name}"), body))
}

fn steering(viewer: &Viewer, tree: &TreeName, here: &str) -> Markup {
    let question =
        Question::new("Pause syncing", "Changes to its source are not applied until it is resumed. Its runs go on.");
    parts::lacking(viewer, "Syncing or pausing it", [Permission::steer_tree(tree)]).unwrap_or_else(|| {
        html! {
            (parts::form(viewer, &format!("{here}/sync"), here, html! { button { "Sync now" } }))
            (parts::guarded(viewer, &format!("{here}/pause"), here, question))
        }
    })
}

fn declaration(tree: &Tree, resources: usize) -> Markup {
    card(
        "Declaration",
        None,
        html! {
            dl.facts {
                (fact("Principal", html! { (tree.principal) }))
                (fact("Signatures", html! { @if tree.signatures { "Checked, in a repository" } @else { "Not checked" } }))
                @if let Some(commit) = &tree.trust_root { (fact("Trust root", parts::commit(commit))) }
                (fact("Resources", html! { (resources) }))
            }
        },
    )
}
