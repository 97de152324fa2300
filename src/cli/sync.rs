//! `status` and `sync`.

use http::Method;

use super::args::{Consent, SyncCommand};
use super::client::route;
use super::screen::{Screen, cell, moment, style};
use super::{Context, Exit, config};
use crate::base::Result;
use crate::model::Kind;
use crate::ops::{Status, SyncState, TreeRequest};
use crate::plan::edit::lift_command;

pub fn status(context: &mut Context) -> Result<Exit> {
    context.client.mention_missing_store();
    let status = context.client.get(route("/status"))?;
    show(context, &status)
}

pub fn run(context: &mut Context, command: SyncCommand) -> Result<Exit> {
    let path = match command {
        SyncCommand::Now => "/sync?wait=true",
        SyncCommand::Pause => {
            context.client.may_create_store();
            "/sync/pause"
        }
        SyncCommand::Resume(consent) => return resume(context, consent),
    };
    let status = context.client.call(Method::POST, route(path))?;
    show(context, &status)
}

fn resume(context: &mut Context, consent: Consent) -> Result<Exit> {
    let status = match context.client.call(Method::POST, route("/sync/resume")) {
        Err(error) if error.kind == crate::base::ErrorKind::Conflict => {
            let source = context.client.get::<Status>(route("/status"))?.source.ok_or(error)?;
            let request =
                config::request(context, &source.into(), false).map(|request| TreeRequest { resume: true, ..request });
            return config::apply_tree(context, request, consent, false);
        }
        status => status?,
    };
    show(context, &status)
}

fn show(context: &Context, status: &Status) -> Result<Exit> {
    context.show(status, |screen, status| draw(screen, status, &context.global.same_target()))
}

/// Adds `target` to each command that the text quotes, or pasting one would work on another store.
fn aimed(text: &str, target: &str) -> String {
    let aim = |part: &str| format!("{part}{}", if part.starts_with("hookwright ") { target } else { "" });
    text.split('`').map(aim).collect::<Vec<_>>().join("`")
}

fn draw(screen: &mut Screen, status: &Status, target: &str) {
    let colour = match status.state {
        SyncState::Synced => style::GOOD,
        SyncState::Paused => style::NOTE,
        _ => style::BAD,
    };
    let is_untouched = status.state == SyncState::Synced && status.source.is_none() && status.applied.revision == 0;
    let state = match status.reading_since {
        Some(since) => (style::NOTE, format!("reading the source, since {}", moment(since))),
        None if is_untouched => cell("no source yet"),
        None => (colour.bold(), status.state.to_string()),
    };
    screen.field("State", state);
    screen.field("Daemon", cell(if status.daemon { "running" } else { "not running" }));
    if let Some(source) = &status.source {
        let reference = source.reference.as_ref().map(|reference| format!(" at {reference}")).unwrap_or_default();
        screen.field("Source", cell(format_args!("{source}{reference}")));
    }
    let revision = |number, commit: &Option<String>| {
        format!("revision {number}{}", commit.as_ref().map(|commit| format!(", commit {commit}")).unwrap_or_default())
    };
    let applied = &status.applied;
    let at = applied.at.map(|at| format!(", at {}", moment(at))).unwrap_or_default();
    screen.field(
        "Applied",
        cell(if applied.revision == 0 {
            "nothing yet".into()
        } else {
            revision(applied.revision, &applied.commit) + &at
        }),
    );
    if let Some(by) = &applied.by {
        screen.field("Judged as", cell(by));
    }
    if let Some(attempted) = &status.attempted {
        screen.field(
            "Attempted",
            cell(format_args!("{}, since {}", revision(attempted.revision, &attempted.commit), moment(attempted.at))),
        );
    }
    if let Some(pause) = &status.paused {
        screen.field(
            "Paused",
            cell(format_args!("by {} at {}; `hookwright sync resume{target}` goes on", pause.by, moment(pause.at))),
        );
    }
    for key in &status.stops {
        let label = if matches!(key.kind, Kind::Hook | Kind::Principal) { "Stopped" } else { "Paused" };
        screen.field(label, cell(format_args!("{key}; `{}{target}` lifts that", lift_command(key))));
    }
    if !status.unmanaged_hooks.is_empty() {
        screen.field("Unmanaged", cell(status.unmanaged_hooks.join(", ")));
    }
    let lists =
        [("Problems", " (the last good state keeps running)", &status.problems), ("Warnings", "", &status.warnings)];
    for (heading, remark, findings) in lists.into_iter().filter(|(.., findings)| !findings.is_empty()) {
        screen.end().styled(style::STRONG, heading).line(remark);
        findings.iter().for_each(|finding| _ = screen.text("  ").line(aimed(&finding.to_string(), target)));
    }
}
