//! The commands of `runs` that change one, or many.

use http::Method;
use serde::Serialize;

use super::args::{DecisionArgs, Selection};
use super::bulk;
use super::client::{Client, run_route, with_key};
use super::follow::announce;
use super::screen::warn;
use super::{Context, Exit};
use crate::base::{Error, Result, count};
use crate::model::RunStatus::Failed;
use crate::ops::{Batch, CancelOptions, Decided, Decision, RedriveOptions, Redriven, SkipOptions, Started};
use crate::store::RunSummary;

fn tell(context: &Context, answer: &impl Serialize, done: &str, run: &RunSummary) -> Result<Exit> {
    context.tell(answer, format!("{done} run {} of {}. It is {}.", run.id, run.workflow, run.status))
}

pub fn cancel(context: &mut Context, which: &Selection, options: &CancelOptions) -> Result<Exit> {
    let cancel = |client: &mut Client, id: &str| {
        client.send::<RunSummary>(Method::POST, run_route(id)?.segment("cancel"), options)
    };
    let Some(id) = &which.id else {
        return bulk::run(context, which, Batch::Cancel, |client, id| cancel(client, &id.to_string()).map(drop));
    };
    match cancel(&mut context.client, id)? {
        run if run.status.has_ended() => tell(context, &run, "Cancelled", &run),
        run => {
            context.tell(&run, format!("Cancelled run {} of {}. It ends once it has cleaned up.", run.id, run.workflow))
        }
    }
}

pub fn redrive(context: &mut Context, which: Selection, options: &RedriveOptions) -> Result<Exit> {
    let redrive = |client: &mut Client, id: &str| {
        client.send::<Redriven>(Method::POST, run_route(id)?.segment("redrive"), options)
    };
    let Some(id) = &which.id else {
        let batch = if options.cleanup { Batch::CleanUp } else { Batch::Redrive };
        return bulk::run(context, &which, batch, |client, id| {
            redrive(client, &id.to_string())?.warning.map(Error::conflict).map_or(Ok(()), Err)
        });
    };
    let redriven = redrive(&mut context.client, id)?;
    redriven.warning.iter().for_each(warn);
    if redriven.warning.is_none() && redriven.run.status == Failed {
        warn(format_args!("it has failed again at once; `hookwright runs show {}` says why", redriven.run.id));
    }
    tell(context, &redriven, "Redrove", &redriven.run)
}

pub fn rerun(context: &mut Context, which: Selection, wait: bool) -> Result<Exit> {
    let rerun = |client: &mut Client, id: &str, key| {
        client.send_bytes::<Started>(Method::POST, run_route(id)?.segment("rerun"), with_key(key)?, Vec::new())
    };
    let Some(id) = &which.id else {
        return bulk::run(context, &which, Batch::Rerun, |client, id| {
            rerun(client, &id.to_string(), Some(Batch::rerun_key(id)))?.in_a_batch()
        });
    };
    let started = rerun(&mut context.client, id, None)?;
    announce(context, &started, &[started.run_id], wait)
}

pub fn skip(context: &mut Context, id: &str, reason: String, result: Option<String>) -> Result<Exit> {
    let result = context.json_option(result, "the result")?;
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
    let decision = Decision { reason, item, visit, typed_fields: fields.into_iter().collect(), ..Decision::default() };
    let decided: Decided = context.client.send(Method::POST, gate.segment(verb), &decision)?;
    let Decided { run, approvals_needed: needed @ 1.. } = &decided else {
        return tell(context, &decided, done, &decided.run);
    };
    let more = count(*needed as usize, "more approval");
    context.tell(&decided, format!("Approved run {} of {}. Its gate needs {more}.", run.id, run.workflow))
}
