//! Finding a run or an event by the start of its id. Another team's is the same as one that does not exist.

use std::ops::RangeInclusive;

use super::{Caller, Service};
use crate::base::{Error, ErrorKind, Id, Result};
use crate::engine::Run;
use crate::model::{Permission, WorkflowName};

/// A prefix that so many have is too short, whoever may see them.
pub(super) const MOST_CANDIDATES: u32 = 1000;

pub(super) fn gone(id: Id) -> Error {
    Error::not_found(format!("there is no run {id}"))
}

/// The one id that starts with `prefix`. `find` returns those in a range, or at least two of them.
pub(super) fn unique_id(
    what: &str,
    prefix: &str,
    find: impl FnOnce(&RangeInclusive<Id>) -> Result<Vec<Id>>,
) -> Result<Id> {
    match Id::with_prefix(prefix).map(|range| find(&range)).transpose()?.unwrap_or_default()[..] {
        [id] => Ok(id),
        [] => Err(Error::not_found(format!("there is no {what} {prefix:?}"))),
        _ => Err(Error::conflict(format!("more than one {what} starts with {prefix}; give more of the id"))),
    }
}

pub(super) fn visible_ids<T>(candidates: Vec<(Id, T)>, is_visible: impl Fn(&T) -> bool) -> Vec<Id> {
    let is_cut = candidates.len() >= MOST_CANDIDATES as usize;
    candidates.into_iter().filter(|(_, owner)| is_cut || is_visible(owner)).map(|(id, _)| id).collect()
}

/// Says why there may be one all the same, to whoever does not hold `all`.
pub(super) fn hedged(error: Error, caller: &Caller, all: &Permission) -> Error {
    match error.kind == ErrorKind::NotFound && !caller.actor.holds(all) {
        true => Error::not_found(format!("{error} that {} may see", caller.actor.subject)),
        false => error,
    }
}

impl Service {
    /// Whoever acts as another is told what that other lacks.
    fn may_know(&self, caller: &Caller, workflow: (&str, &str)) -> bool {
        caller.actor.via.is_some() || caller.actor.has_say_in_workflow(workflow)
    }

    fn run_among(&self, prefix: &str, is_visible: impl Fn(&WorkflowName) -> bool) -> Result<Run> {
        self.store.read(|tx| {
            let id =
                unique_id("run", prefix, |ids| Ok(visible_ids(tx.runs_within(ids, MOST_CANDIDATES)?, &is_visible)))?;
            tx.run(id)?.ok_or_else(|| gone(id))
        })
    }

    /// For anyone.
    pub fn find_run(&self, id: Id) -> Result<Option<Run>> {
        self.store.read(|tx| tx.run(id))
    }

    /// Among those of the workflows on which the caller holds any permission. It records no refusal.
    pub fn visible_run(&self, caller: &Caller, prefix: &str) -> Result<Run> {
        let found = self.run_among(prefix, |workflow| self.may_know(caller, workflow.parts()));
        found.map_err(|error| hedged(error, caller, &Permission::read_all_runs()))
    }

    /// The same, for an operation that goes on to check `right`, as the end of a workflow's permission.
    pub(super) fn run_for(&self, caller: &Caller, prefix: &str, verb: &str, right: &str) -> Result<Run> {
        if !self.may_know(caller, ("*", "*")) {
            self.require(caller, [Permission::of(&["workflow", "*", "*", right])], format_args!("{verb} runs"))?;
        }
        self.visible_run(caller, prefix).inspect_err(|_| {
            // The record is for those who may know.
            if let Ok(Run { id, workflow, .. }) = self.run_among(prefix, |_| true) {
                self.refuse(&caller.actor, format!("{verb} run {id}"), &[Permission::workflow(&workflow, right)]);
            }
        })
    }

    pub fn run_to_read(&self, caller: &Caller, prefix: &str) -> Result<Run> {
        let run = self.run_for(caller, prefix, "read", "read")?;
        self.require_to_read(caller, &run).map(|()| run)
    }

    pub(super) fn require_to_read(&self, caller: &Caller, run: &Run) -> Result<()> {
        self.require(caller, [Permission::workflow(&run.workflow, "read")], format_args!("read run {}", run.id))
    }
}
