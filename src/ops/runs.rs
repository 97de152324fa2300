//! Reading and starting runs.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lookup::gone;
use super::positions::{
    FailedCleanup, MOST_BODIES, MOST_FAILED_CLEANUPS, Position, Queue, View, failed_cleanups, unclean_children,
};
use super::{Caller, Service};
use crate::base::{Id, Json, Result, Time};
use crate::engine::hooks::Delivery;
use crate::engine::variables::run_url;
use crate::engine::{GIVEN_UP, Origin, RecordedEvent, Run, Trigger};
use crate::lang::{Budget, RequestParts};
use crate::model::{Definition, ErrorType, Failure, Key, Permission, RunStatus, StepType, TreeName, WorkflowName};
use crate::plan::edit::existing;
use crate::runtime::NewRun;
use crate::store::RunSummary;

/// About how much history one answer holds.
const HISTORY_BYTES: usize = 8 << 20;
/// Of those that one run's events have made.
const MOST_DELIVERIES: u32 = 200;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunDetail {
    #[serde(flatten)]
    pub summary: RunSummary,
    pub trigger: Trigger,
    /// For a child, what started the first of its ancestors.
    pub first_trigger: Option<Trigger>,
    /// Its page in the console, if a daemon is running.
    pub url: Option<String>,
    /// The one that its workflow belonged to.
    #[serde(default)]
    pub tree: TreeName,
    /// The one that its tree stood at.
    pub commit: Option<String>,
    pub event_type: Option<String>,
    /// The query and the kept headers of its event, if that had any.
    #[serde(default)]
    pub event_request: Option<RequestParts>,
    /// Set while it is queued by `debounce`: when it goes on, unless a newer event's run replaces it.
    #[serde(default)]
    pub debounced_until: Option<Time>,
    /// Set while it waits for a place under its workflow's `concurrency`.
    #[serde(default)]
    pub queue: Option<Queue>,
    pub hop: u32,
    pub input: Option<Json>,
    /// The final payload of a completed run.
    pub output: Option<Json>,
    pub error: Option<String>,
    pub error_type: Option<ErrorType>,
    pub error_status: Option<u16>,
    pub failed_step: Option<String>,
    /// Where it stands. If one of its bodies waits for something, that is where the first of them does.
    #[serde(flatten)]
    pub position: Position,
    /// Up to 50 of the bodies that are under way, with those that need someone first, and then the run's own steps.
    #[serde(default)]
    pub bodies: Vec<Position>,
    /// Set while it cleans up: how its steps have ended.
    pub outcome: Option<RunStatus>,
    /// Whether a redrive is refused, since it would go on after steps that have been undone.
    #[serde(default)]
    pub is_undone: bool,
    /// Whether it has failed in a `fail` step, as a plain redrive would again.
    #[serde(default)]
    pub is_at_fail_step: bool,
    /// The newest runs that repeat it.
    #[serde(default)]
    pub reruns: Vec<Id>,
    /// Up to 100, oldest first.
    #[serde(default)]
    pub failed_cleanups: Vec<FailedCleanup>,
    /// Up to 100 of its children, and theirs, that have `failed_cleanups`.
    #[serde(default)]
    pub unclean_children: Vec<Id>,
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

    /// Everywhere that it stands, as far as that is listed.
    pub fn positions(&self) -> &[Position] {
        if self.bodies.is_empty() { std::slice::from_ref(&self.position) } else { &self.bodies }
    }

    /// Whether bodies that need someone fill the list, so that there may be others.
    pub fn may_wait_for_more(&self) -> bool {
        self.bodies.get(MOST_BODIES as usize - 1).is_some_and(Position::needs_someone)
    }

    pub fn has_failed_to_clean_up(&self) -> bool {
        !self.failed_cleanups.is_empty() || !self.unclean_children.is_empty()
    }

    pub fn may_have_more_failed_cleanups(&self) -> bool {
        self.failed_cleanups.len() >= MOST_FAILED_CLEANUPS as usize
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Started {
    pub run_id: Id,
    /// Whether the run is that of an earlier request with the same `Idempotency-Key`.
    #[serde(default)]
    pub duplicate: bool,
}

impl Service {
    /// The definition that a run is pinned to. The caller must have been allowed to see the run.
    pub fn definition_of(&self, run: &Run) -> Result<Arc<Definition>> {
        self.store.read(|tx| tx.definition(Key::runnable(&run.workflow).kind, &run.definition))
    }

    pub fn is_at_fail_step(&self, run: &Run) -> bool {
        let r#type = |step| Some(self.definition_of(run).ok()?.workflow()?.step(step)?.r#type());
        run.state.failed_step.as_deref().and_then(r#type) == Some(StepType::Fail)
    }

    /// Whether a redrive on the current definition would differ, in the run's own steps or in those of a child.
    pub fn has_newer_definition(&self, run: &Run) -> Result<bool> {
        let snapshot = self.snapshot();
        let state = snapshot.state();
        if run.revision == snapshot.catalog.revision || state.runnable(&run.workflow).is_none() {
            return Ok(false);
        }
        for key in state.family(&run.workflow).iter().map(Key::runnable) {
            let then = self.store.read(|tx| tx.version_at(&key, run.revision))?;
            if then.as_ref().map(|it| &it.entry.definition.hash) != state.get(&key).map(|it| &it.hash) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The runs that hooks have started on a run's events, oldest first.
    pub fn runs_caused_by(&self, run: Id) -> Result<Vec<Id>> {
        let deliveries = self.store.read(|tx| tx.deliveries_caused_by(run, MOST_DELIVERIES))?;
        Ok(deliveries.into_iter().filter_map(|delivery| delivery.run_id).collect())
    }

    /// One event of a run that the caller must have been allowed to see.
    pub fn event_of(&self, run: &Run, number: u32) -> Result<Option<RecordedEvent>> {
        let event = self.store.read(|tx| tx.history_event(run.id, number))?;
        let (event, snapshot) = (event.filter(|event| event.id == number), self.snapshot());
        Ok(event.map(|it| RecordedEvent { value: it.value.map(|value| snapshot.secrets.redactor.json(&value)), ..it }))
    }

    /// `after` leaves out the events up to that one.
    pub fn run(&self, caller: &Caller, id: &str, after: u32) -> Result<RunDetail> {
        let Run { id, workflow, .. } = self.run_to_read(caller, id)?;
        let sees_deliveries = caller.actor.holds(&Permission::hook("deliveries", "read"));
        let (snapshot, shows_tokens) = (self.snapshot(), caller.actor.holds(&Permission::workflow(&workflow, "run")));
        let (redactor, public_url) = (&snapshot.secrets.redactor, self.public_url.as_deref());
        let (run, input, mut events, last, deliveries, frames, provenance) = self.store.read(|tx| {
            let run = tx.run(id)?.ok_or_else(|| gone(id))?;
            let last =
                (run.status == RunStatus::Completed).then(|| tx.history_event(id, run.state.events)).transpose()?;
            let deliveries = if sees_deliveries { tx.deliveries_caused_by(id, MOST_DELIVERIES)? } else { Vec::new() };
            let kind = Key::runnable(&workflow).kind;
            let definition = (!run.status.has_ended()).then(|| tx.definition(kind, &run.definition)).transpose()?;
            let view = definition.as_ref().and_then(|it| it.workflow()).map(|workflow| View {
                workflow,
                snapshot: &snapshot,
                public_url,
                shows_tokens,
            });
            let positions = view.map(|view| view.positions(tx, &run)).transpose()?.unwrap_or_default();
            let frames =
                (positions, failed_cleanups(tx, &run, redactor)?, unclean_children(tx, &run)?, Queue::of(tx, &run)?);
            let provenance = tx.provenance(&Key::runnable(&workflow), run.revision)?;
            let (input, events) = (tx.recorded_input(id)?, tx.history(id, after, HISTORY_BYTES)?);
            Ok((run, input, events, last, deliveries, frames, provenance))
        })?;
        let ((root, mut bodies), failed_cleanups, unclean_children, queue) = frames;
        // History was redacted when it was written. A secret may have been set since.
        let redact = |json: Json| redactor.json(&json);
        for event in &mut events {
            event.value = event.value.take().map(redact);
            event.message.iter_mut().for_each(|message| *message = redactor.text(message).into());
        }
        let error = run.state.error.clone().map(|it| redactor.failure(it, &Default::default(), &Budget::unlimited()));
        let error = error.or_else(|| (run.status == RunStatus::Failed).then(|| Failure::data(GIVEN_UP)));
        let position = bodies.first().filter(|first| first.waiting_for.is_some()).unwrap_or(&root).clone();
        bodies.extend((!bodies.is_empty() && root.step.is_some()).then_some(root));
        let (mut summary, is_at_fail_step) = (RunSummary::from(&run), self.is_at_fail_step(&run));
        summary.caption.redact(redactor);
        Ok(RunDetail {
            summary,
            reruns: run.state.reruns.clone(),
            is_at_fail_step,
            event_request: (run.state.origin.request.as_deref())
                .map(|it| RequestParts { query: redactor.json(&it.query), headers: redactor.json(&it.headers) }),
            debounced_until: run.debouncing().map(|debouncing| debouncing.until),
            queue,
            hop: run.state.origin.hop,
            input: input.map(redact),
            output: last.flatten().and_then(|event| event.value).map(redact),
            error_type: error.as_ref().map(|error| error.r#type),
            error_status: error.as_ref().and_then(|error| error.status),
            error: error.map(|error| error.message),
            position,
            bodies,
            outcome: run.outcome(),
            is_undone: run.is_resumable() && !run.can_go_on(),
            failed_cleanups,
            unclean_children,
            tree: provenance.tree,
            commit: provenance.commit,
            url: self.public_url.as_ref().map(|base| run_url(base, id)),
            first_trigger: run.state.origin.first_trigger.map(|trigger| *trigger),
            more_after: events.last().map(|event| event.id).filter(|id| *id < run.state.events),
            events,
            deliveries,
            trigger: run.state.trigger,
            event_type: run.state.origin.event_type.as_deref().map(|it| redactor.text(it).into_owned()),
            failed_step: run.state.failed_step,
        })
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
            let (trigger, origin) =
                (Trigger::Manual { by: by.clone(), rerun_of: None }, Origin { hop, ..Origin::default() });
            let (workflow, input) = (workflow.clone(), input.clone());
            work.start_once(NewRun { workflow, definition, input, principal: None, trigger, origin }, key.as_deref())
        });
        started.wait().map(|(run_id, duplicate)| Started { run_id, duplicate })
    }
}
