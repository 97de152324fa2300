//! Cancelling, redriving and rerunning all runs that some filters find.

use std::collections::BTreeMap;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::args::{RunFilters, Selection};
use super::client::{Client, Route, route};
use super::screen::{Screen, style};
use super::{Context, Exit};
use crate::base::{Id, Result, count};
use crate::ops::Batch;
use crate::store::RunSummary;

const MOST_NAMED: usize = 10;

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
            .query("failed_cleanup", self.failed_cleanup.then_some(true))
            .query("top_level", self.top_level.then_some(true))
    }
}

fn find(client: &mut Client, filters: &RunFilters, batch: Batch) -> Result<Vec<RunSummary>> {
    let mut runs = Vec::new();
    for status in batch.statuses(filters.status) {
        runs.extend(
            client.list::<RunSummary>(RunFilters { status: Some(status), ..filters.clone() }.route(), u32::MAX)?,
        );
    }
    Ok(batch.choose(runs))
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
    batch: Batch,
    act: impl Fn(&mut Client, Id) -> Result<()>,
) -> Result<Exit> {
    let mut filters = which.filters.clone();
    filters.top_level |= batch.implies_top_level();
    filters.failed_cleanup |= batch.implies_failed_cleanup();
    let (runs, mut outcome, mut exit) =
        (find(&mut context.client, &filters, batch)?, Outcome::default(), Exit::Success);
    if runs.is_empty() {
        let statuses = Vec::from_iter(batch.statuses(filters.status).iter().map(|status| status.as_str())).join(" or ");
        let unclean = if filters.failed_cleanup { " that has failed to clean up" } else { "" };
        let children = if filters.top_level { ", leaving out child runs" } else { "" };
        return context.tell(&outcome, format!("No {statuses} run{unclean} fits these filters{children}."));
    }
    ask(context, &runs, batch.verbs()[0], which.yes)?;
    let look = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left").expect("the template is fixed");
    let bar = ProgressBar::new(runs.len() as u64).with_style(look);
    for (position, RunSummary { id, .. }) in runs.iter().enumerate() {
        match act(&mut context.client, *id) {
            Ok(()) => outcome.done.push(*id),
            Err(error) if Batch::is_ended_by(&error) => {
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
        screen.line(format_args!("{} {} of {}.", batch.verbs()[1], done.len(), count(runs.len(), "run")));
    })?;
    Ok(exit)
}
