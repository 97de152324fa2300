//! Reading and steering runs.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, MOST_DELIVERIES, Page, Paging, Service, unique_id};
use crate::base::{Error, Id, Json, Result, Time};
use crate::engine::hooks::Delivery;
use crate::engine::variables::run_url;
use crate::engine::{GIVEN_UP, Input, Origin, RecordedEvent, Run, Trigger, WaitingFor};
use crate::lang::Budget;
use crate::model::{Definition, ErrorType, Failure, Key, Permission, RunStatus, WorkflowName};
use crate::plan::edit::existing;
use crate::runtime::{NewRun, Work};
use crate::store::{AwaitedRetry, CurrentRound, RunFilter, RunSummary};

/// About how much history one answer holds.
const HISTORY_BYTES: usize = 8 << 20;
/// How many runs one request looks through for those that its caller may read.
const MOST_SKIPPED: usize = 20_000;
/// Of the items of one map.
const MOST_RETRIES: u32 = 3;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct RunQuery {
    pub status: Option<RunStatus>,
    pub workflow: Option<WorkflowName>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunDetail {
    #[serde(flatten)]
    pub summary: RunSummary,
    pub trigger: Trigger,
    /// For a child, what started the first of its ancestors.
    pub first_trigger: Option<Trigger>,
    /// Its page in the console, if a daemon is running.
    pub url: Option<String>,
    /// That of its revision.
    pub commit: Option<String>,
    pub event_type: Option<String>,
    pub hop: u32,
    pub input: Option<Json>,
    /// The final payload of a completed run.
    pub output: Option<Json>,
    pub error: Option<String>,
    pub error_type: Option<ErrorType>,
    pub error_status: Option<u16>,
    pub failed_step: Option<String>,
    /// The step that a live run is at.
    pub step: Option<String>,
    pub waiting_for: Option<WaitingFor>,
    /// What a decision must give as its `visit`, if a loop has brought the run to this gate before.
    pub visit: Option<u32>,
    /// When the wait ends or expires.
    pub waiting_until: Option<Time>,
    /// Some of the step's calls that have failed and will be tried again. History tells of one only when that begins.
    pub retries: Vec<AwaitedRetry>,
    /// Some of the step's calls that poll or page, and are past their first round.
    #[serde(default)]
    pub rounds: Vec<CurrentRound>,
    /// Shown only to someone who may run the workflow.
    pub callback_token: Option<String>,
    pub callback_url: Option<String>,
    pub events: Vec<RecordedEvent>,
    /// If set, there are more events: ask again with this as `after`.
    pub more_after: Option<u32>,
    /// Those that its events made, for someone who may read deliveries.
    pub deliveries: Vec<Delivery>,
}

impl RunDetail {
    pub fn first_trigger(&self) -> &Trigger {
        self.first_trigger.as_ref().unwrap_or(&self.trigger)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Started {
    pub run_id: Id,
    /// Whether the run is that of an earlier request with the same `Idempotency-Key`.
    #[serde(default)]
    pub duplicate: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RedriveOptions {
    /// Move to the current definition.
    pub latest: bool,
}

fn summary(run: &Run) -> RunSummary {
    let Run { id, workflow, status, principal, revision, created_at, ended_at, .. } = run.clone();
    RunSummary { id, workflow, status, principal, revision, created_at, ended_at }
}

fn gone(id: Id) -> Error {
    Error::not_found(format!("there is no run {id}"))
}

/// A failed child that its parent will take up again must not be redriven beside it.
fn check_is_its_own(work: &mut Work, run: &Run) -> Result<()> {
    let Some(parent) = run.parent().map(|parent| work.tx.run(parent)).transpose()?.flatten() else { return Ok(()) };
    let (id, parent_id) = (run.id, parent.id);
    if !parent.will_resume(id) {
        return Ok(());
    }
    Err(Error::conflict(match parent.status.has_ended() {
        true => format!("run {id} failed its parent; redrive {parent_id}, which takes it up again"),
        false => format!("run {id} is about to be taken up again by its parent {parent_id}"),
    }))
}

impl Service {
    pub fn find_run(&self, prefix: &str) -> Result<Run> {
        self.store.read(|tx| {
            let id = unique_id("run", prefix, |ids| tx.runs_within(ids))?;
            tx.run(id)?.ok_or_else(|| gone(id))
        })
    }

    /// The definition that a run is pinned to. The caller must have been allowed to see the run.
    pub fn definition_of(&self, run: &Run) -> Result<Arc<Definition>> {
        self.store.read(|tx| tx.definition(Key::runnable(&run.workflow).kind, &run.definition))
    }

    /// Newest first, and only those that the caller may read.
    pub fn runs(&self, caller: &Caller, query: &RunQuery, paging: &Paging) -> Result<Page<RunSummary>> {
        let needed =
            query.workflow.as_ref().map_or_else(Permission::read_all_runs, |it| Permission::workflow(it, "read"));
        if !caller.actor.holds_some(&needed) {
            self.require(caller, [needed], "list runs")?;
        }
        let filter = RunFilter { status: query.status, workflow: query.workflow.as_ref() };
        let (mut before, wanted) = (paging.cursor(Id::MAX)?, paging.limit() as usize + 1);
        let (mut found, mut seen) = (Vec::new(), 0);
        while found.len() < wanted {
            if seen >= MOST_SKIPPED {
                return Ok(Page { items: found, next: Some(before.to_string()) });
            }
            let batch =
                self.store.read(|tx| tx.runs(filter, before, if seen == 0 { wanted as u32 } else { Paging::MOST }))?;
            let Some(last) = batch.last() else { break };
            (before, seen) = (last.id, seen + batch.len());
            found.extend(
                batch.into_iter().filter(|run| caller.actor.holds(&Permission::workflow(&run.workflow, "read"))),
            );
        }
        Ok(paging.page(found, |run| run.id.to_string()))
    }

    /// `after` leaves out the events up to that one.
    pub fn run(&self, caller: &Caller, id: &str, after: u32) -> Result<RunDetail> {
        let Run { id, workflow, .. } = self.find_run(id)?;
        self.require(caller, [Permission::workflow(&workflow, "read")], format_args!("read run {id}"))?;
        let sees_deliveries = caller.actor.holds(&Permission::hook("deliveries", "read"));
        let (run, input, mut events, last, deliveries, (mut retries, rounds), commit) = self.store.read(|tx| {
            let run = tx.run(id)?.ok_or_else(|| gone(id))?;
            let last =
                (run.status == RunStatus::Completed).then(|| tx.history(id, run.state.events - 1, 0)).transpose()?;
            let deliveries = if sees_deliveries { tx.deliveries_caused_by(id, MOST_DELIVERIES)? } else { Vec::new() };
            let calls = (tx.awaited_retries(id, MOST_RETRIES)?, tx.current_rounds(id, MOST_RETRIES)?);
            let commit = tx.commit_of(run.revision)?;
            let (input, events) = (tx.recorded_input(id)?, tx.history(id, after, HISTORY_BYTES)?);
            Ok((run, input, events, last, deliveries, calls, commit))
        })?;
        // History was redacted when it was written. A secret may have been set since.
        let snapshot = self.snapshot();
        let redact = |json: Json| snapshot.secrets.redactor.json(&json);
        let redact_text = |text: &str| snapshot.secrets.redactor.text(text).into_owned();
        retries.iter_mut().for_each(|retry| retry.error = redact_text(&retry.error));
        events.iter_mut().for_each(|event| event.value = event.value.take().map(redact));
        let error = run
            .state
            .error
            .clone()
            .map(|error| snapshot.secrets.redactor.failure(error, &Default::default(), &Budget::unlimited()));
        let error = error.or_else(|| (run.status == RunStatus::Failed).then(|| Failure::data(GIVEN_UP)));
        let step = self.current_step(&run)?;
        let (waiting_for, waiting_until) = (run.waiting_for(), run.waiting_until());
        let reveals =
            waiting_for == Some(WaitingFor::Callback) && caller.actor.holds(&Permission::workflow(&workflow, "run"));
        let token = step.as_ref().filter(|_| reveals).map(|step| run.callback_token(step).to_string());
        Ok(RunDetail {
            summary: summary(&run),
            hop: run.state.origin.hop,
            input: input.map(redact),
            output: last.and_then(|mut events| events.pop()?.value).map(redact),
            error_type: error.as_ref().map(|error| error.r#type),
            error_status: error.as_ref().and_then(|error| error.status),
            error: error.map(|error| error.message),
            step,
            waiting_for,
            visit: self.gate_of(&run)?.and_then(|gate| gate.visit),
            waiting_until,
            retries,
            rounds,
            commit,
            url: self.public_url.as_ref().map(|base| run_url(base, id)),
            first_trigger: run.state.origin.first_trigger.map(|trigger| *trigger),
            callback_url: self
                .public_url
                .as_ref()
                .zip(token.as_ref())
                .map(|(base, token)| format!("{base}/callback/{token}")),
            callback_token: token,
            more_after: events.last().map(|event| event.id).filter(|id| *id < run.state.events),
            events,
            deliveries,
            trigger: run.state.trigger,
            event_type: run.state.origin.event_type.as_deref().map(redact_text),
            failed_step: run.state.failed_step,
        })
    }

    pub(super) fn current_step(&self, run: &Run) -> Result<Option<String>> {
        let definition = (!run.status.has_ended()).then(|| self.definition_of(run)).transpose()?;
        Ok(definition.and_then(|definition| Some(run.current_step(definition.workflow()?)?.name.to_string())))
    }

    pub fn start_run(
        &self,
        caller: &Caller,
        workflow: WorkflowName,
        input: Json,
        key: Option<String>,
    ) -> Result<Started> {
        self.require(caller, [Permission::workflow(&workflow, "run")], format_args!("start {workflow}"))?;
        let (by, hop) = (caller.actor.to_string(), caller.hop.unwrap_or(0));
        // The writer then finds it searched.
        self.snapshot().secrets.redactor.json(&input);
        let started = self.writer.write_value(input.size(), move |work| {
            let definition = existing(work.snapshot.state(), &Key::runnable(&workflow))?.definition.clone();
            let (trigger, origin) = (Trigger::Manual { by: by.clone() }, Origin { hop, ..Origin::default() });
            let (workflow, input) = (workflow.clone(), input.clone());
            work.start_once(NewRun { workflow, definition, input, principal: None, trigger, origin }, key.as_deref())
        });
        started.wait().map(|(run_id, duplicate)| Started { run_id, duplicate })
    }

    /// Runs `steer` on the run as it stands in the transaction, and returns it as it stands after.
    pub(super) fn steer(
        &self,
        id: Id,
        steer: impl Fn(&mut Work, Run) -> Result<()> + Send + 'static,
    ) -> Result<RunSummary> {
        let steered = self.writer.write(move |work| {
            let run = work.current(id)?.ok_or_else(|| gone(id))?;
            // A transient run that completes is dropped at once.
            let dropped = RunSummary { status: RunStatus::Completed, ended_at: Some(work.now), ..summary(&run) };
            steer(work, run)?;
            Ok(work.tx.run(id)?.map_or(dropped, |run| summary(&run)))
        });
        steered.wait()
    }

    pub fn cancel_run(&self, caller: &Caller, id: &str) -> Result<RunSummary> {
        let Run { id, workflow, .. } = self.find_run(id)?;
        self.require_in_person(caller, [Permission::workflow(&workflow, "run")], format_args!("cancel run {id}"))?;
        let by = caller.actor.to_string();
        self.steer(id, move |work, run| {
            if run.status.has_ended() {
                return Err(Error::conflict(format!("run {id} has already ended: it is {}", run.status)));
            }
            work.feed(id, Input::Cancel { by: by.clone(), resumable: false })
        })
    }

    pub fn redrive_run(&self, caller: &Caller, id: &str, options: RedriveOptions) -> Result<RunSummary> {
        let Run { id, workflow, principal, .. } = self.find_run(id)?;
        let needs = [Permission::workflow(&workflow, "run")]
            .into_iter()
            .chain(principal.as_deref().map(Permission::impersonate));
        self.require_in_person(caller, needs, format_args!("redrive run {id}"))?;
        self.steer(id, move |work, run| {
            if run.status != RunStatus::Failed {
                return Err(Error::conflict(format!("run {id} is {}; only a failed run can be redriven", run.status)));
            }
            if let Some(subject) = &run.principal {
                work.snapshot.state().check_runs_as(subject, &run.workflow).map_err(Error::conflict)?;
            }
            if !run.is_resumable() {
                return Err(Error::conflict(format!("run {id} cannot be redriven: {GIVEN_UP}")));
            }
            check_is_its_own(work, &run)?;
            work.redrive(run, options.latest)
        })
    }
}
