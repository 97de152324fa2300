//! Plans and diagnostics, for a terminal and for a pull request comment.

use std::fmt::Write;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use anstyle::Style;

use super::screen::{Screen, cell, harmless, style};
use crate::base::{ErrorKind, count, is_deceptive, shortened};
use crate::config::Diagnostic;
use crate::ops::{ChangeView, Report};
use crate::plan::Verb;
use crate::plan::reach::{Reach, ReachKind};
use crate::rehearsal::ReplayedRuns;

/// Forges refuse a comment of more than 65,536 characters.
const LONGEST_COMMENT: usize = 60_000;
const MOST_OF_A_KIND: usize = 20;
const LONGEST_MESSAGE: usize = 300;

fn mark(verb: Verb) -> (&'static str, Style) {
    match verb {
        Verb::Create => ("+", style::GOOD),
        Verb::Update => ("~", style::NOTE),
        Verb::Delete => ("-", style::BAD),
    }
}

fn summary(changes: &[ChangeView]) -> String {
    let [create, update, delete] = [Verb::Create, Verb::Update, Verb::Delete]
        .map(|verb| changes.iter().filter(|change| change.action == verb).count());
    format!("{create} to create, {update} to update, {delete} to delete.")
}

fn in_tree(change: &ChangeView) -> String {
    if change.tree.is_root() { String::new() } else { format!(" in {}", change.tree.title()) }
}

pub fn changes(screen: &mut Screen, changes: &[ChangeView]) {
    for change in changes {
        let (sign, colour) = mark(change.action);
        screen.styled(colour.bold(), format_args!("{sign} {} {}", change.kind, change.name));
        screen.styled(style::DIM, format_args!("  ({}{})", change.action, in_tree(change))).end();
        for line in change.diff.lines() {
            let colour = match line.as_bytes().first() {
                Some(b'+') => style::GOOD,
                Some(b'-') => style::BAD,
                _ if line.trim_start().starts_with('#') => style::DIM,
                _ => style::PLAIN,
            };
            screen.text("  ").styled(colour, line).end();
        }
        if !change.needs.is_empty() {
            screen.styled(style::DIM, format_args!("  needs {}", change.needs.join(", "))).end();
        }
        if !change.missing.is_empty() {
            screen.styled(style::ERROR, format_args!("  missing {}", change.missing.join(", "))).end();
        }
        screen.end();
    }
}

/// A kind and a message for each of the first few of every kind, so that no kind crowds out another.
fn reach(all: &[Reach]) -> impl Iterator<Item = (ReachKind, String)> {
    all.chunk_by(|one, other| one.kind == other.kind).flat_map(|of_kind| {
        let more = of_kind
            .get(MOST_OF_A_KIND..)
            .and_then(|rest| Some((rest.first()?.kind, format!("… and {} more; --format json has all", rest.len()))));
        of_kind.iter().take(MOST_OF_A_KIND).map(|it| (it.kind, shortened(&it.message, LONGEST_MESSAGE))).chain(more)
    })
}

/// A line for each example, and one if not all runs were played.
fn remarks(runs: &ReplayedRuns) -> impl Iterator<Item = String> {
    let examples = runs.examples.iter().map(|it| {
        let step = it.step.as_ref().map(|step| format!(" at {step}")).unwrap_or_default();
        format!("{:<11}run {}{step}: {}", it.verdict, it.run, it.difference)
    });
    examples.chain(runs.truncated.then(|| format!("only the newest {} runs were played", runs.played())))
}

/// Those with failing runs come first, since a comment has room for only so many.
fn replayed_runs(all: &[ReplayedRuns]) -> String {
    let mut all = Vec::from_iter(all.iter().filter(|it| it.played() > 0));
    all.sort_by_key(|it| (it.failing == 0, it.different == 0, it.unknown == 0));
    let mut text = String::new();
    for (position, runs @ ReplayedRuns { workflow, same, different, failing, unknown, .. }) in all.iter().enumerate() {
        if text.len() > LONGEST_COMMENT / 4 {
            return text + &format!("… and {} more; --format json has all\n", all.len() - position);
        }
        let _ = writeln!(text, "{workflow}: {same} same, {different} different, {failing} failing, {unknown} unknown");
        text.extend(remarks(runs).map(|remark| format!("  {}\n", harmless(&remark))));
    }
    text
}

pub fn plan(report: &Report) -> Screen {
    let mut screen = Screen::new();
    if !report.reach.is_empty() {
        screen.styled(style::STRONG, "Newly possible:").end();
        for (kind, message) in reach(&report.reach) {
            screen.styled(style::NOTE, format_args!("  {kind:<12}")).line(message);
        }
        screen.end();
    }
    changes(&mut screen, &report.changes);
    if let Some(replay) = report.replay.as_ref().filter(|replay| !replay.is_empty()) {
        let rows =
            replay.iter().map(|it| [cell(format_args!("{} {}", it.kind, it.name)), cell(it.before), cell(it.after)]);
        screen.table(["REPLAYED", "FIRED", "WOULD HAVE"], rows, "");
        screen.end();
    }
    let runs = Vec::from_iter(report.replayed_runs.iter().flatten().filter(|it| it.played() > 0));
    if !runs.is_empty() {
        let count = |number: u32, colour| (if number > 0 { colour } else { style::DIM }, number.to_string());
        let rows = runs.iter().map(|it| {
            [
                cell(&it.workflow),
                cell(it.same),
                count(it.different, style::NOTE),
                count(it.failing, style::ERROR),
                cell(it.unknown),
            ]
        });
        screen.table(["RUNS OF", "SAME", "DIFFERENT", "FAILING", "UNKNOWN"], rows, "");
        screen.end();
        for runs in runs.iter().filter(|it| remarks(it).next().is_some()) {
            screen.styled(style::STRONG, &runs.workflow).end();
            remarks(runs).fold(&mut screen, |screen, remark| screen.text("  ").line(remark)).end();
        }
    }
    if !report.changes.is_empty() {
        screen.styled(style::STRONG, "Plan: ").line(summary(&report.changes));
    } else if report.failure.is_none() {
        screen.styled(style::GOOD.bold(), "No changes.").line(" The store matches the config.");
    }
    if !report.missing.is_empty() && report.failure.is_none() {
        screen.styled(style::ERROR, "Would be refused: ").line(format_args!(
            "{} lacks {}.",
            report.actor,
            report.missing.join(", ")
        ));
    }
    screen
}

pub fn findings(errors: &[Diagnostic], warnings: &[Diagnostic]) -> Screen {
    let mut screen = Screen::new();
    let all = warnings.iter().map(|it| (Level::WARNING, it)).chain(errors.iter().map(|it| (Level::ERROR, it)));
    for (level, diagnostic) in all {
        screen.rendered(&snippet(level, diagnostic)).end();
        if diagnostic.file.is_some() {
            screen.end();
        }
    }
    if errors.len() > 1 {
        screen
            .styled(style::ERROR, count(errors.len(), "error"))
            .line("; nothing can be applied until all are mended.");
    }
    screen
}

/// The part of a message after its first semicolon is the hint, and goes under the source line.
pub fn snippet(level: Level, diagnostic: &Diagnostic) -> String {
    let message = harmless(&diagnostic.message);
    let Diagnostic { file: Some(file), line: Some(line), column: Some(column), source_line: Some(source), .. } =
        diagnostic
    else {
        return Renderer::styled().render(&[Group::with_title(level.primary_title(message))]);
    };
    let is_outside_quotes = |at: &usize| message[..*at].replace("\\\"", "").matches('"').count().is_multiple_of(2);
    let semicolon = message.match_indices("; ").map(|(at, _)| at).find(is_outside_quotes);
    let (title, hint) = semicolon.map_or((&*message, None), |at| (&message[..at], Some(&message[at + 2..])));
    let source: String =
        source.chars().map(|c| if is_deceptive(c) && c != '\t' { char::REPLACEMENT_CHARACTER } else { c }).collect();
    let offset = |characters: u32| source.char_indices().nth(characters as usize).map_or(source.len(), |(at, _)| at);
    let span = offset(column.saturating_sub(1))..offset(column.saturating_sub(1) + diagnostic.width.unwrap_or(1));
    let code = Snippet::source(&*source)
        .line_start(*line as usize)
        .path(harmless(file))
        .annotation(AnnotationKind::Primary.span(span));
    Renderer::styled()
        .render(&[level.primary_title(title).element(code).elements(hint.map(|hint| Level::HELP.message(hint)))])
}

/// Text in a fence that nothing in it can close.
fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, lines) = ("`".repeat(longest_run.max(2) + 1), text.lines().map(|line| harmless(line) + "\n"));
    format!("{fence}{language}\n{}{fence}\n\n", lines.collect::<String>())
}

/// All that comes from the tree stands in code spans or fences. Names and permissions cannot hold a backtick.
pub fn markdown(report: &Report) -> String {
    let mut text = String::from("### hookwright plan\n\n");
    if !report.changes.is_empty() {
        let _ = write!(text, "**Plan:** {}\n\n", summary(&report.changes));
    } else if report.failure.is_none() {
        text += "**No changes.** The store matches the config.\n\n";
    }
    let listed = |diagnostics: &[Diagnostic]| {
        diagnostics.iter().take(50).map(|it| harmless(&it.to_string()) + "\n").collect::<String>()
    };
    // The errors say what a tree's principal lacks.
    let is_said = report.failure.as_ref().is_some_and(|failure| failure.kind == ErrorKind::Forbidden)
        && !report.changes.is_empty();
    let refusal = (!report.missing.is_empty() && !is_said)
        .then(|| format!("{} lacks\n{}", report.actor, report.missing.join("\n")));
    let replay = report
        .replay
        .iter()
        .flatten()
        .map(|it| format!("{} {}: fired {}, would have {}\n", it.kind, it.name, it.before, it.after));
    let notes = [
        ("Newly possible", reach(&report.reach).map(|(kind, it)| format!("{kind:<12}{}\n", harmless(&it))).collect()),
        ("Errors", listed(&report.errors)),
        ("Would be refused", refusal.unwrap_or_default()),
        ("Warnings", listed(&report.warnings)),
        ("Replay", replay.collect()),
        ("Replayed runs", replayed_runs(report.replayed_runs.as_deref().unwrap_or_default())),
    ];
    let notes = notes
        .into_iter()
        .filter(|(_, body)| !body.is_empty())
        .map(|(title, body)| format!("**{title}**\n\n{}", fenced("text", &body)));
    let changes = report.changes.iter().map(|change| {
        let spans =
            |permissions: &[String]| permissions.iter().map(|it| format!("`{it}`")).collect::<Vec<_>>().join(", ");
        let rights = [("Needs", &change.needs), ("**Missing**", &change.missing)]
            .into_iter()
            .filter(|(_, list)| !list.is_empty());
        let rights: String = rights.map(|(label, list)| format!("{label} {}\n\n", spans(list))).collect();
        let (ChangeView { action, kind, name, tree, .. }, diff) = (change, fenced("diff", &change.diff));
        let tree = if tree.is_root() { String::new() } else { format!(" in the tree `{tree}`") };
        format!("#### {action} {kind} `{name}`{tree}\n\n{diff}{rights}")
    });
    let mut left_out = 0;
    for section in notes.chain(changes) {
        if text.len() + section.len() > LONGEST_COMMENT { left_out += 1 } else { text += &section }
    }
    if left_out > 0 {
        let _ = writeln!(text, "**{} did not fit.** Run `hookwright plan` to see all.", count(left_out, "section"));
    }
    text
}
