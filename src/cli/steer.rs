//! The commands of `runs` that change one, or many.

use http::Method;
use serde::Serialize;

use super::args::{DecisionArgs, Selection};
use super::bulk::{self, Task};
use super::client::Client;
use super::runs::{announce, payload, run_route, with_key};
use super::screen::{count, warn};
use super::{Context, Exit};
use crate::base::{Error, Result};
use crate::model::RunStatus::{Failed, Paused, Queued, Running};
use crate::ops::{CancelOptions, Decided, Decision, RedriveOptions, Redriven, SkipOptions, Started};
use crate::store::RunSummary;

fn tell(context: &Context, answer: &impl Serialize, done: &str, run: &RunSummary) -> Result<Exit> {
    context.tell(answer, format!("{done} run {} of {}. It is {}.", run.id, run.workflow, run.status))
}

pub fn cancel(context: &mut Context, which: &Selection, options: &CancelOptions) -> Result<Exit> {
    let cancel = |client: &mut Client, id: &str| {
        client.send::<RunSummary>(Method::POST, run_route(id)?.segment("cancel"), options)
    };
    let Some(id) = &which.id else {
        let task = Task { verb: ["Cancel", "Cancelled"], statuses: &[Queued, Running, Paused], covers_children: true };
        return bulk::run(context, which, &task, |client, id| cancel(client, id).map(drop));
    };
    match cancel(&mut context.client, id)? {
        run if run.status.has_ended() => tell(context, &run, "Cancelled", &run),
        run => {
            context.tell(&run, format!("Cancelled run {} of {}. It ends once it has cleaned up.", run.id, run.workflow))
        }
    }
}

pub fn redrive(context: &mut Context, which: &Selection, options: &RedriveOptions) -> Result<Exit> {
    let redrive = |client: &mut Client, id: &str| {
        client.send::<Redriven>(Method::POST, run_route(id)?.segment("redrive"), options)
    };
    let Some(id) = &which.id else {
        let task = Task { verb: ["Redrive", "Redrove"], statuses: &[Failed], covers_children: !options.cleanup };
        return bulk::run(context, which, &task, |client, id| {
            redrive(client, id)?.warning.map(Error::conflict).map_or(Ok(()), Err)
        });
    };
    let redriven = redrive(&mut context.client, id)?;
    redriven.warning.iter().for_each(warn);
    tell(context, &redriven, "Redrove", &redriven.run)
}

pub fn rerun(context: &mut Context, mut which: Selection, wait: bool) -> Result<Exit> {
    let rerun = |client: &mut Client, id: &str, key| {
        client.send_bytes::<Started>(Method::POST, run_route(id)?.segment("rerun"), with_key(key)?, Vec::new())
    };
    let Some(id) = &which.id else {
        which.filters.top_level = true;
        let task = Task { verb: ["Rerun", "Reran"], statuses: &[Failed], covers_children: true };
        // The same command, given again after it was cut off, must not do anything twice.
        return bulk::run(context, &which, &task, |client, id| {
            match rerun(client, id, Some(format!("rerun of {id}")))? {
                Started { run_id, duplicate: true } => {
                    Err(Error::conflict(format!("it has been rerun as {run_id}; name it to rerun it again")))
                }
                _ => Ok(()),
            }
        });
    };
    let started = rerun(&mut context.client, id, None)?;
    announce(context, &started, &[started.run_id], wait)
}

pub fn skip(context: &mut Context, id: &str, reason: String, result: Option<String>) -> Result<Exit> {
    let result = result.map(|json| context.parse(&payload(context, Some(json))?, "the result")).transpose()?;
    let (has_result, route) = (result.is_some(), run_route(id)?.segment("skip"));
    let run: RunSummary = context.client.send(Method::POST, route, &SkipOptions { reason, result })?;
    if run.status == Failed && !has_result {
        warn("it has failed again; if that is for want of the step's result, give one with --result");
    }
    tell(context, &run, "Skipped the step, and redrove", &run)
}

pub fn decide(context: &mut Context, args: DecisionArgs, approves: bool) -> Result<Exit> {
    let (DecisionArgs { id, step, item, visit, reason, fields }, (verb, done)) =
        (args, if approves { ("approve", "Approved") } else { ("reject", "Rejected") });
    let gate = step.into_iter().fold(run_route(&id)?, |run, step| run.segment("steps").segment(step));
    let decision = Decision { reason, item, visit, fields: None, typed_fields: fields.into_iter().collect() };
    let decided: Decided = context.client.send(Method::POST, gate.segment(verb), &decision)?;
    let Decided { run, approvals_needed: needed @ 1.. } = &decided else {
        return tell(context, &decided, done, &decided.run);
    };
    let more = count(*needed as usize, "more approval");
    context.tell(&decided, format!("Approved run {} of {}. Its gate needs {more}.", run.id, run.workflow))
}
