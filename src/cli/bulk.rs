//! Cancelling, redriving and rerunning all runs that some filters find.
//!
//! Each is a request of its own, one at a time, so that the daemon's other work goes on between them.

use std::collections::{BTreeMap, HashSet};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::args::{RunFilters, Selection};
use super::client::{Client, Route, route};
use super::screen::{Screen, count, style};
use super::{Context, Exit};
use crate::base::{ErrorKind, Id, Result};
use crate::model::RunStatus;
use crate::store::RunSummary;

const MOST_NAMED: usize = 10;

pub struct Task<'a> {
    /// As in `Redrive` and `Redrove`.
    pub verb: [&'static str; 2],
    /// Those that it is for, unless the filters name one.
    pub statuses: &'a [RunStatus],
    /// Whether doing it to a parent takes care of its children.
    pub covers_children: bool,
}

impl Task<'_> {
    fn statuses_with<'a>(&'a self, filters: &'a RunFilters) -> &'a [RunStatus] {
        filters.status.as_ref().map_or(self.statuses, std::slice::from_ref)
    }
}

#[derive(Default, Serialize)]
struct Outcome {
    done: Vec<Id>,
    failed: Vec<Failed>,
}

#[derive(Serialize)]
struct Failed {
    id: Id,
    error: String,
}

impl RunFilters {
    pub fn route(&self) -> Route {
        let route = route("/runs").query("status", self.status).query("workflow", self.workflow.as_ref());
        let route = self.labels.iter().fold(route, |route, label| route.query("label", Some(label)));
        let route = route.query("search", self.search.as_ref()).query("since", self.since).query("until", self.until);
        route
            .query("needs_approval", self.needs_approval.then_some(true))
            .query("top_level", self.top_level.then_some(true))
    }
}

/// Oldest first.
fn find(client: &mut Client, filters: &RunFilters, task: &Task) -> Result<Vec<RunSummary>> {
    let mut runs = BTreeMap::new();
    for status in task.statuses_with(filters) {
        let found: Vec<RunSummary> =
            client.list(RunFilters { status: Some(*status), ..filters.clone() }.route(), u32::MAX)?;
        runs.extend(found.into_iter().map(|run| (run.id, run)));
    }
    let covered: HashSet<Id> = runs.keys().copied().filter(|_| task.covers_children).collect();
    Ok(runs.into_values().filter(|run| run.parent.is_none_or(|parent| !covered.contains(&parent))).collect())
}

fn ask(context: &mut Context, runs: &[RunSummary], verb: &str, yes: bool) -> Result<()> {
    let (mut groups, mut screen) = (BTreeMap::<_, usize>::new(), Screen::new());
    runs.iter().for_each(|run| *groups.entry((&run.workflow, run.status)).or_default() += 1);
    screen.line(format_args!("The filters find {}:", count(runs.len(), "run")));
    for ((workflow, status), number) in groups.iter().take(MOST_NAMED) {
        screen.line(format_args!("{number:>8} {status} of {workflow}"));
    }
    if groups.len() > MOST_NAMED {
        screen.line("         and more of other workflows");
    }
    screen.to_stderr();
    if yes { Ok(()) } else { context.confirm(&format!("{verb} {}?", count(runs.len(), "run"))) }
}

pub fn run(
    context: &mut Context,
    which: &Selection,
    task: &Task,
    act: impl Fn(&mut Client, &str) -> Result<()>,
) -> Result<Exit> {
    let (runs, mut outcome, mut exit) =
        (find(&mut context.client, &which.filters, task)?, Outcome::default(), Exit::Success);
    if runs.is_empty() {
        let statuses =
            Vec::from_iter(task.statuses_with(&which.filters).iter().map(|status| status.as_str())).join(" or ");
        let children = if which.filters.top_level { ", leaving out child runs" } else { "" };
        return context.tell(&outcome, format!("No {statuses} run fits these filters{children}."));
    }
    ask(context, &runs, task.verb[0], which.yes)?;
    let look = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left").expect("the template is fixed");
    let bar = ProgressBar::new(runs.len() as u64).with_style(look);
    for (position, RunSummary { id, .. }) in runs.iter().enumerate() {
        match act(&mut context.client, &id.to_string()) {
            Ok(()) => outcome.done.push(*id),
            // The rest would fail alike, and each only after its wait.
            Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Unauthenticated) => {
                let untried =
                    runs[position + 1..].iter().map(|run| Failed { id: run.id, error: "it was not tried".into() });
                exit = Exit::Failure;
                outcome.failed.extend([Failed { id: *id, error: error.message }].into_iter().chain(untried));
                break;
            }
            Err(error) => {
                exit = if exit == Exit::Failure { exit } else { Exit::from(&error) };
                outcome.failed.push(Failed { id: *id, error: error.message });
            }
        }
        bar.inc(1);
    }
    bar.finish_and_clear();
    context.show(&outcome, |screen, Outcome { done, failed }| {
        failed
            .iter()
            .for_each(|Failed { id, error }| _ = screen.styled(style::BAD, id).line(format_args!("  {error}")));
        screen.line(format_args!("{} {} of {}.", task.verb[1], done.len(), count(runs.len(), "run")));
    })?;
    Ok(exit)
}
