//! `status` and `sync`.

use http::Method;

use super::args::{Consent, SyncCommand};
use super::client::route;
use super::screen::{Cell, Screen, cell, moment, optional, style};
use super::{Context, Exit, config};
use crate::base::Result;
use crate::config::Diagnostic;
use crate::model::{Kind, TreeName};
use crate::ops::{Status, SyncState, TreeRequest};
use crate::plan::edit::lift_command;

/// How many of a tree's problems the status of all trees shows.
const MOST_PROBLEMS: usize = 5;

pub fn status(context: &mut Context, tree: Option<TreeName>) -> Result<Exit> {
    context.client.mention_missing_store();
    let status = context.client.get(route("/status").query("tree", tree.as_ref()))?;
    show(context, &status, tree)
}

pub fn run(context: &mut Context, command: SyncCommand, tree: Option<TreeName>) -> Result<Exit> {
    let route = match command {
        SyncCommand::Now => route("/sync").query("wait", Some(true)),
        SyncCommand::Pause => {
            context.client.may_create_store();
            route("/sync/pause")
        }
        SyncCommand::Resume(consent) => return resume(context, consent, tree),
    };
    let status = context.client.call(Method::POST, route.query("tree", tree.as_ref()))?;
    show(context, &status, tree)
}

fn resume(context: &mut Context, consent: Consent, tree: Option<TreeName>) -> Result<Exit> {
    let status = match context.client.call(Method::POST, route("/sync/resume").query("tree", tree.as_ref())) {
        Err(error) if error.kind == crate::base::ErrorKind::Conflict => {
            let (status, tree) = (route("/status").query("tree", tree.as_ref()), tree.unwrap_or_default());
            let source = context.client.get::<Status>(status)?.of_tree(&tree).and_then(|it| it.source.clone());
            let request = config::request(context, &source.ok_or(error)?.into(), Some(tree));
            return config::apply_tree(context, request.map(|it| TreeRequest { resume: true, ..it }), consent, false);
        }
        status => status?,
    };
    show(context, &status, tree)
}

fn show(context: &Context, status: &Status, tree: Option<TreeName>) -> Result<Exit> {
    let target = &context.global.same_target();
    context.show(status, |screen, status| match (tree.and_then(|tree| status.of_tree(&tree)), &status.trees[..]) {
        (Some(only), _) => draw(screen, only, target),
        (None, [only]) if status.root_is_hidden => draw(screen, only, target),
        (None, trees) => {
            if !status.root_is_hidden {
                draw(screen, status, target);
            }
            draw_trees(if status.root_is_hidden || trees.is_empty() { screen } else { screen.end() }, trees, target);
        }
    })
}

/// Adds `target` to each command that the text quotes, or pasting one would work on another store.
fn aimed(text: &str, target: &str) -> String {
    let aim = |part: &str| format!("{part}{}", if part.starts_with("hookwright ") { target } else { "" });
    text.split('`').map(aim).collect::<Vec<_>>().join("`")
}

fn state(status: &Status) -> Cell {
    let colour = match status.state {
        SyncState::Synced => style::GOOD,
        SyncState::Paused | SyncState::Pending => style::NOTE,
        _ => style::BAD,
    };
    let is_untouched = status.state == SyncState::Synced && status.source.is_none() && status.applied.revision == 0;
    match status.reading_since {
        Some(since) => (style::NOTE, format!("reading the source, since {}", moment(since))),
        None if is_untouched => cell("no source yet"),
        None => (colour.bold(), status.state.to_string()),
    }
}

fn draw_trees(screen: &mut Screen, trees: &[Status], target: &str) {
    if trees.is_empty() {
        return;
    }
    let rows = trees.iter().map(|it| {
        let revision = optional(Some(it.applied.revision).filter(|revision| *revision > 0));
        let commit = optional(it.applied.commit.as_ref().and_then(|commit| commit.get(..12)));
        [optional(it.name.as_ref()), state(it), revision, commit, cell(it.warnings.len()), optional(it.source.as_ref())]
    });
    screen.table(["TREE", "STATE", "REVISION", "COMMIT", "WARNINGS", "SOURCE"], rows, "");
    for Status { name, problems, .. } in trees.iter().filter(|it| !it.problems.is_empty()) {
        let name = name.clone().unwrap_or_default();
        let rest = (problems.len() > MOST_PROBLEMS)
            .then(|| Diagnostic::new(format!("`hookwright status --tree {name}` has the rest")));
        screen.end().styled(style::STRONG, format_args!("Problems of {name}")).end();
        list(screen, problems.iter().take(MOST_PROBLEMS).chain(&rest), target);
    }
}

fn list<'a>(screen: &mut Screen, findings: impl IntoIterator<Item = &'a Diagnostic>, target: &str) {
    findings.into_iter().for_each(|finding| _ = screen.text("  ").line(aimed(&finding.to_string(), target)));
}

fn draw(screen: &mut Screen, status: &Status, target: &str) {
    if let Some(name) = &status.name {
        screen.field("Tree", cell(name));
    }
    screen.field("State", state(status));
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
        let flag = status.name.clone().unwrap_or_default().flag();
        screen.field(
            "Paused",
            cell(format_args!(
                "by {} at {}; `hookwright sync resume{flag}{target}` goes on",
                pause.by,
                moment(pause.at)
            )),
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
        list(screen, findings, target);
    }
}
