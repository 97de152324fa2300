//! How a tree's syncing stands: the root's on the overview, and any one's on its page.

use maud::{Markup, html};

use crate::base::{Result, count};
use crate::config::Diagnostic;
use crate::model::{Key, Kind, Permission, TreeName};
use crate::ops::{Status, SyncState};
use crate::plan::edit::lift_command;
use crate::server::console::Viewer;
use crate::server::console::parts::{self, Question, Tone, fact, moment};

const MOST_UNFOLDED: usize = 5;

/// Its colour, its word and what that means.
pub(super) fn verdict(status: &Status, is_followed: bool) -> (Tone, &'static str, &'static str) {
    let word = status.state.as_str();
    match status.state {
        SyncState::Paused => (Tone::Waiting, word, "Changes to the source are not applied."),
        _ if !is_followed => {
            (Tone::Idle, "not syncing", "No daemon follows a source, so only apply changes the config.")
        }
        _ if status.reading_since.is_some() => {
            (Tone::Waiting, "not synced yet", "The source has not answered since the daemon started.")
        }
        SyncState::Pending => (Tone::Waiting, word, "It has yet to be read as it is declared now."),
        SyncState::Synced if !status.problems.is_empty() => {
            (Tone::Bad, "synced, with problems", "Another tree has deleted something that this one uses.")
        }
        SyncState::Synced if status.applied.revision == 0 => (Tone::Idle, word, "The source declares nothing yet."),
        SyncState::Synced if !status.warnings.is_empty() => (Tone::Waiting, "synced, with warnings", ""),
        SyncState::Synced => (Tone::Good, word, ""),
        SyncState::Refused => (Tone::Bad, word, "The latest change was refused. The last good state keeps running."),
        SyncState::Invalid => (Tone::Bad, word, "The latest change has errors. The last good state keeps running."),
        SyncState::Unreachable => (Tone::Bad, word, "The source cannot be read. The last good state keeps running."),
    }
}

pub(super) fn is_followed(viewer: &Viewer, status: &Status) -> Result<bool> {
    viewer.service.is_followed(&status.name.clone().unwrap_or_default())
}

/// `here` is the address of the page that has it.
pub(super) fn card(viewer: &Viewer, status: &Status, here: &str) -> Result<Markup> {
    let (Status { applied, source, .. }, is_followed) = (status, is_followed(viewer, status)?);
    let tree = status.name.clone().unwrap_or_default();
    let (tone, word, meaning) = verdict(status, is_followed);
    Ok(html! {
        section.card #sync {
            header {
                h2 { "Sync" } (parts::badge(tone, word)) span.quiet.meaning { (meaning) }
                @if let Some(pause) = &status.paused { .actions { (resume(viewer, &tree, here, pause.store_changed && source.is_some())) } }
            }
            dl.facts {
                (fact(if is_followed { "Source" } else { "Last source" }, html! {
                    @if let Some(source) = source {
                        (source) @if let Some(reference) = &source.reference { " at " code { (reference) } }
                    } @else { "None" }
                }))
                @if let Some(since) = status.reading_since.filter(|_| is_followed) { (fact("Reading began", moment(since))) }
                @if applied.revision > 0 {
                    (fact("Applied", html! {
                        (parts::revision_link(viewer, applied.revision, &tree))
                        @if let Some(at) = applied.at { span.quiet { ", " (moment(at)) } }
                    }))
                }
                @if let Some(commit) = &applied.commit { (fact("Commit", parts::commit(commit))) }
                @if let Some(by) = &applied.by { (fact("Judged as", html! { (by) })) }
                @if let Some(attempted) = &status.attempted {
                    (fact("Not applied", html! {
                        @if let Some(commit) = &attempted.commit { (parts::commit(commit)) }
                        @else { "Revision " (attempted.revision) }
                        span.quiet { ", " (moment(attempted.at)) }
                    }))
                }
                @if status.backlog > 0 { (fact("Backlog", html! { (count(status.backlog as usize, "commit")) })) }
                @if let Some(pause) = &status.paused {
                    (fact("Paused by", html! { (pause.by) span.quiet { ", " (moment(pause.at)) } }))
                }
            }
            (findings(status))
        }
    })
}

fn resume(viewer: &Viewer, tree: &TreeName, here: &str, is_an_apply: bool) -> Markup {
    let question = Question::new("Resume syncing", "Whatever the source has by now is judged and applied.");
    html! {
        @if is_an_apply {
            p.quiet.lacking { "The config has changed meanwhile, so " code { "hookwright sync resume" (tree.flag()) } " shows a plan before it resumes." }
        } @else if let Some(lacking) = parts::lacking(viewer, "Resuming, here or with hookwright sync resume,", [Permission::steer_tree(tree)]) {
            (lacking)
        } @else {
            (parts::guarded(viewer, &format!("{}/resume", parts::tree_path(tree)), here, Question { is_dangerous: false, ..question }))
        }
    }
}

/// What says what to do comes first, and the last of that is the most urgent.
fn findings(Status { problems, warnings, .. }: &Status) -> Markup {
    let (advice, others): (Vec<_>, Vec<_>) = problems.iter().partition(|it| it.message.contains("`hookwright "));
    let callouts = |all: Vec<&Diagnostic>, tone| Vec::from_iter(all.into_iter().map(|it| callout(it, tone)));
    html! {
        @if !problems.is_empty() {
            .problems #problems {
                @for advice in advice.into_iter().rev() { (callout(advice, Tone::Bad)) }
                (parts::few_then_rest(callouts(others, Tone::Bad), MOST_UNFOLDED))
            }
        }
        @if !warnings.is_empty() {
            .problems #warnings {
                h3 { (count(warnings.len(), "warning")) }
                (parts::few_then_rest(callouts(warnings.iter().collect(), Tone::Waiting), MOST_UNFOLDED))
            }
        }
    }
}

fn callout(finding: &Diagnostic, tone: Tone) -> Markup {
    html! {
        .callout.(tone.class()) {
            @if let Some(file) = &finding.file {
                span.id.place { (parts::prose(file)) @if let Some(line) = finding.line { ":" (line) } }
            }
            (parts::prose(&finding.message))
            @if let Some(line) = &finding.source_line { pre { (parts::excerpt(line.trim(), 400)) } }
        }
    }
}

/// Of a workflow or a principal. Hooks and connections have rows of their own.
pub(super) fn stop_row(viewer: &Viewer, key: &Key) -> Option<Markup> {
    let (name, word, way_on) = match key.workflow_name() {
        Some(name) => (
            parts::workflow_link(viewer, &name),
            "paused",
            html! { "Its runs start no further step. Resume it on its page." },
        ),
        None if key.kind == Kind::Principal => {
            (html! { (&*key.name) }, "stopped", html! { code { (lift_command(key)) } " lifts that." })
        }
        None => return None,
    };
    Some(html! {
        li id={ "stop-" (key.kind) "-" (&*key.name) } {
            div { span.quiet { (key.kind) } " " span.name { (name) } p.quiet { (way_on) } }
            (parts::badge(Tone::Waiting, word))
        }
    })
}
