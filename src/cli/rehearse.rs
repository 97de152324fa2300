//! `test`.

use std::path::Path;

use annotate_snippets::Level;
use serde::Serialize;

use super::args::Surroundings;
use super::screen::{Screen, status_style, style};
use super::{Context, Exit, offline, plan_view, print_json};
use crate::base::{Result, count};
use crate::config::{Diagnostic, Diagnostics};
use crate::engine::Trigger;
use crate::rehearsal::{Mistake, Played, Suite, Verdict};
use crate::tree::Address;

/// How much is told of what happened in a case that fails.
const MOST_RUNS: usize = 10;
const MOST_STEPS: usize = 20;
const MOST_CLEANUPS: usize = 5;

#[derive(Default, Serialize)]
struct Report {
    #[serde(flatten)]
    found: Diagnostics,
    passed: usize,
    failed: usize,
    cases: Vec<Verdict>,
}

pub fn test(context: &mut Context, dir: &Path, paths: &[String], around: &Surroundings) -> Result<Exit> {
    let read = offline::load(context, &Address::folder(dir, paths), around);
    let (suite, found) = read.and_then(|tree| Suite::load(tree, context.settings.clone())).unwrap_or_else(|error| {
        (None, Diagnostics { errors: vec![Diagnostic::new(error.message)], warnings: Vec::new() })
    });
    let mut report = Report { found, ..Report::default() };
    let mut findings = Screen::new();
    for (level, found) in [(Level::WARNING, &report.found.warnings), (Level::ERROR, &report.found.errors)] {
        for diagnostic in found {
            findings.rendered(&plan_view::snippet(level.clone(), diagnostic)).end().end();
        }
    }
    findings.to_stderr();

    for verdict in suite.iter().flat_map(Suite::verdicts) {
        let verdict = verdict?;
        *(if verdict.passed { &mut report.passed } else { &mut report.failed }) += 1;
        if context.wants_json() { report.cases.push(verdict) } else { case(&verdict).to_stdout() }
    }
    if context.wants_json() {
        print_json(&report);
    } else if suite.is_some() {
        summary(&report).to_stdout();
    }
    Ok(if suite.is_some() && report.failed == 0 { Exit::Success } else { Exit::Failure })
}

fn summary(Report { passed, failed, .. }: &Report) -> Screen {
    let mut screen = Screen::new();
    match (passed, failed) {
        (0, 0) => screen.line("There are no cases. They go in files named *.test.yaml."),
        (_, 0) => screen.end().styled(style::GOOD.bold(), format_args!("{} passed.", count(*passed, "case"))).end(),
        _ => screen
            .end()
            .styled(style::ERROR, format_args!("{} failed", count(*failed, "case")))
            .line(format_args!(", {passed} passed.")),
    };
    screen
}

fn case(verdict: &Verdict) -> Screen {
    let mut screen = Screen::new();
    let (colour, word) = if verdict.passed { (style::GOOD, "ok  ") } else { (style::ERROR, "FAIL") };
    screen.styled(colour, word).text("  ").text(&verdict.name);
    screen.styled(style::DIM, format_args!("  ({}:{})", verdict.file, verdict.line)).end();
    if verdict.passed {
        return screen;
    }
    verdict.failures.iter().for_each(|it| mistake(screen.end(), it));
    if !verdict.runs.is_empty() || !verdict.dead_deliveries.is_empty() {
        screen.end().styled(style::STRONG, "What happened:").end();
    }
    verdict.runs.iter().take(MOST_RUNS).for_each(|it| run(&mut screen, it));
    if verdict.runs.len() > MOST_RUNS {
        screen.line(format_args!("  and {}", count(verdict.runs.len() - MOST_RUNS, "more run")));
    }
    for delivery in verdict.dead_deliveries.iter().take(MOST_RUNS) {
        let reason = delivery.error.as_deref().unwrap_or_default();
        screen.line(format_args!("  a delivery of the hook {} is dead: {reason}", delivery.hook));
    }
    screen.end();
    screen
}

fn mistake(screen: &mut Screen, Mistake { diagnostic, diff }: &Mistake) {
    screen.rendered(&plan_view::snippet(Level::ERROR, diagnostic)).end();
    if diff.iter().any(|line| line.starts_with('-')) {
        screen.text("  ").styled(style::BAD, "- expected").text("  ").styled(style::GOOD, "+ actual").end();
    }
    for line in diff {
        let colour = [("-", style::BAD), ("+", style::GOOD)].into_iter().find(|(sign, _)| line.starts_with(sign));
        screen.text("  ").styled(colour.map_or(style::DIM, |(_, colour)| colour), line).end();
    }
}

fn run(screen: &mut Screen, run: &Played) {
    screen.text(format_args!("  {} ", run.workflow));
    match &run.trigger {
        Trigger::Hook { name, .. } => screen.styled(style::DIM, format_args!("(hook {name}) ")),
        Trigger::Parent(_) => screen.styled(style::DIM, "(child) "),
        _ => screen.text(""),
    };
    screen.styled(status_style(run.status), run.status);
    let skipped = run.path.len().saturating_sub(MOST_STEPS);
    if !run.path.is_empty() {
        screen.text(if skipped > 0 { ": … → " } else { ": " }).text(run.path[skipped..].join(" → "));
    }
    screen.end();
    if let Some(error) = &run.error {
        screen.text("    ").styled(style::DIM, error).end();
    }
    for failed in run.failed_cleanups.iter().take(MOST_CLEANUPS) {
        screen.text("    ").styled(style::BAD, format_args!("{} {} failed: ", failed.body, failed.step));
        screen.styled(style::DIM, &failed.error).end();
    }
    if run.failed_cleanups.len() > MOST_CLEANUPS {
        screen.line(format_args!("    and {} more", run.failed_cleanups.len() - MOST_CLEANUPS));
    }
}
