//! Where a run and its bodies stand, and what of its cleaning up has failed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::gates::Gate;
use super::{ConnectionStanding, cleanup_title};
use crate::base::{Id, Result, Time};
use crate::engine::variables::approvers;
use crate::engine::{InnerFrame, Instance, Phase, RecordedEvent, Redactor, Run, WaitingFor};
use crate::model::{BodyKind, EventRule, Literal, Param, RunStatus, Step, TaskEvent, Workflow};
use crate::runtime::{Snapshot, now};
use crate::store::{AwaitedRetry, CurrentRound, Lane, Tx};

pub(super) const MOST_BODIES: u32 = 50;
pub(super) const MOST_FAILED_CLEANUPS: u32 = 100;
/// Of the items of one map.
const MOST_RETRIES: u32 = 3;
const MOST_HOLDERS: u32 = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Position {
    /// The step that it is at, if it is live.
    pub step: Option<String>,
    /// The branches and items that this stands in, as history has them.
    pub item: Option<String>,
    /// What the step stands in, unless that is the workflow's own steps.
    pub body: Option<BodyKind>,
    pub waiting_for: Option<WaitingFor>,
    /// What a decision must give as its `visit`, if a loop has brought the run to this gate before.
    pub visit: Option<u32>,
    /// At a gate, the `id` of the `awaiting_approval` event, which has the payload.
    pub asked_in: Option<u32>,
    /// At a gate, what it asks for.
    pub approval: Option<GateView>,
    /// At an `await` step, the events that it takes.
    pub awaits: Option<EventRule>,
    /// At a `workflow` step, the run that it waits for.
    pub child: Option<Id>,
    /// When the wait ends or expires.
    pub waiting_until: Option<Time>,
    /// Set while the step is a `map` or a `parallel` that has begun.
    pub items: Option<Items>,
    /// Some of the step's calls that have failed and will be tried again. History tells of one only when that begins.
    pub retries: Vec<AwaitedRetry>,
    /// Some of the step's calls that poll or page, and are past their first round.
    pub rounds: Vec<CurrentRound>,
    /// The connections at which calls of the step wait their turn.
    pub connections: Vec<ConnectionStanding>,
    /// Shown only to someone who may run the workflow.
    pub callback_token: Option<String>,
    pub callback_url: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Gate")]
pub struct GateView {
    pub message: Option<String>,
    /// How many must approve in all.
    pub count: u32,
    pub approved_by: Vec<String>,
    /// What the first approver supplies.
    pub fields: Vec<Param>,
    /// Their values, once someone has.
    pub values: Option<Literal>,
}

/// The runs that a queued one waits for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Queue {
    /// Up to 5 of those that are under way with its key.
    pub holders: Vec<Id>,
    /// How many wait before it.
    pub ahead: u64,
}

/// How far a step is with its branches or items.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Items {
    #[serde(default)]
    pub done: u32,
    pub under_way: u32,
    pub not_started: u32,
}

/// An undo or a `finally` that has failed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FailedCleanup {
    pub body: BodyKind,
    /// The step whose body it is. The workflow's `finally` has none.
    pub of: Option<String>,
    pub item: Option<String>,
    pub failed_step: Option<String>,
    pub error: String,
}

impl Position {
    pub fn needs_someone(&self) -> bool {
        matches!(self.waiting_for, Some(WaitingFor::Approval | WaitingFor::Callback))
    }
}

impl std::fmt::Display for Items {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} done, {} under way and {} not started", self.done, self.under_way, self.not_started)
    }
}

impl Queue {
    pub(super) fn of(tx: &mut Tx, run: &Run) -> Result<Option<Self>> {
        let slot = run.state.slot.as_ref().filter(|_| run.status == RunStatus::Queued && run.debouncing().is_none());
        let found = slot.map(|slot| tx.queue_of(run.id, slot, MOST_HOLDERS)).transpose()?;
        Ok(found.map(|(holders, ahead)| Self { holders, ahead }).filter(|it| !it.holders.is_empty()))
    }
}

impl FailedCleanup {
    pub fn title(&self) -> String {
        cleanup_title(self.body, self.of.as_deref())
    }
}

/// What it takes to describe the frames of one run to one caller.
pub(super) struct View<'a> {
    pub workflow: &'a Workflow,
    pub snapshot: &'a Snapshot,
    pub public_url: Option<&'a str>,
    pub shows_tokens: bool,
}

impl View<'_> {
    /// That of the root frame, and those of some of the others, with the ones that need someone first.
    pub fn positions(&self, tx: &mut Tx, run: &Run) -> Result<(Position, Vec<Position>)> {
        let mut frames: Vec<InnerFrame> = Vec::new();
        if run.state.root.bodies > 0 {
            for what in WaitingFor::all() {
                frames.extend(tx.frames_waiting_for(run.id, what, MOST_BODIES - frames.len() as u32)?);
            }
            let others = tx.live_frames(run.id, MOST_BODIES)?.into_iter().filter(|it| it.frame.waiting_for().is_none());
            frames.extend(others.take(MOST_BODIES as usize - frames.len()));
        }
        let asked = if run.waiting_for() == Some(WaitingFor::Approval) { tx.gate_events(run.id)? } else { Vec::new() };
        let mut describe = |at: Instance| {
            let gate = Gate::of(&at, self.workflow, &asked);
            let asking = gate.as_ref().and_then(|_| asking_of(&at, &asked));
            let (visit, asked_in) = (gate.and_then(|gate| gate.visit), asking.map(|event| event.id));
            let approval = asking.map(|asking| self.gate(tx, &at, asking, &asked)).transpose()?.flatten();
            self.position(tx, &at).map(|position| Position { visit, asked_in, approval, ..position })
        };
        let root = describe(run.clone().into())?;
        let inner = frames.into_iter().map(|inner| describe(Instance { run: run.clone(), inner: Some(inner.into()) }));
        Ok((root, inner.collect::<Result<_>>()?))
    }

    /// `all` are the run's gate events.
    pub fn gate(
        &self,
        tx: &mut Tx,
        at: &Instance,
        asking: &RecordedEvent,
        all: &[RecordedEvent],
    ) -> Result<Option<GateView>> {
        let Some(gate) = at.step(self.workflow).and_then(|step| step.gate.as_ref()) else { return Ok(None) };
        let latest = all.iter().rfind(|event| event.id > asking.id && event.visit == asking.visit);
        let latest = latest.map(|event| tx.history_event(at.run.id, event.id)).transpose()?.flatten();
        let redactor = &self.snapshot.secrets.redactor;
        let decision = latest.and_then(|event| event.value).map(|value| redactor.json(&value));
        Ok(Some(GateView {
            message: asking.message.as_deref().map(|message| redactor.text(message).into()),
            count: gate.terms.count,
            approved_by: decision.as_ref().map(|it| approvers(it.node())).unwrap_or_default(),
            fields: gate.terms.fields.clone(),
            values: decision.and_then(|it| Some(Literal(it.node().get("fields")?.to_value()))),
        }))
    }

    fn position(&self, tx: &mut Tx, at: &Instance) -> Result<Position> {
        let (frame, id) = (at.frame(), at.frame_id());
        let step = at.step(self.workflow).filter(|_| !matches!(frame.phase, Phase::Cleaning | Phase::Closing));
        let awaits_callback = self.shows_tokens && frame.waiting_for() == Some(WaitingFor::Callback);
        let token = step.filter(|_| awaits_callback).map(|step| at.callback_token(&step.name).to_string());
        let (mut retries, mut items) = (tx.awaited_retries(id, MOST_RETRIES)?, None);
        match &frame.phase {
            Phase::Backoff { attempt, until, error } => {
                retries.push(AwaitedRetry { attempt: *attempt, due: *until, error: error.clone() });
            }
            Phase::FanOut(left) if step.is_some_and(|step| step.fans_out()) && !frame.is_stopping => {
                let (done, under_way) = (left.total.saturating_sub(left.unfinished), left.under_way());
                items = Some(Items { done, under_way, not_started: left.unfinished - under_way });
            }
            _ => {}
        }
        retries
            .iter_mut()
            .for_each(|retry| retry.error = self.snapshot.secrets.redactor.text(&retry.error).into_owned());
        let has_connection = step.is_some_and(|step| step.calls().any(|call| call.connection.is_some()));
        let lanes = if has_connection { tx.lanes_awaited_by(id, now())? } else { Vec::new() };
        let connections =
            lanes.iter().filter_map(Lane::connection).map(|name| ConnectionStanding::of(name, self.snapshot));
        Ok(Position {
            step: step.map(|step| step.name.to_string()),
            item: at.item().map(Into::into),
            body: at.inner.as_ref().map(|inner| inner.body.kind),
            waiting_for: frame.waiting_for(),
            visit: None,
            asked_in: None,
            approval: None,
            awaits: step.and_then(Step::awaited).filter(|_| frame.waiting_for() == Some(WaitingFor::Event)).cloned(),
            child: frame.live_child(),
            waiting_until: frame.waiting_until(),
            items,
            retries,
            rounds: tx.current_rounds(id, MOST_RETRIES)?,
            connections: connections.collect(),
            callback_url: self.public_url.zip(token.as_ref()).map(|(base, token)| format!("{base}/callback/{token}")),
            callback_token: token,
        })
    }
}

/// The last of a run's gate events with which a frame has asked. A redrive asks again under the same visit.
pub(super) fn asking_of<'a>(at: &Instance, gate_events: &'a [RecordedEvent]) -> Option<&'a RecordedEvent> {
    let mut askings = gate_events.iter().filter(|it| it.r#type == TaskEvent::AwaitingApproval.as_str());
    askings.rfind(|it| it.visit.is_none_or(|visit| visit == at.frame().visit))
}

/// Oldest first.
pub(super) fn failed_cleanups(tx: &mut Tx, run: &Run, redactor: &Redactor) -> Result<Vec<FailedCleanup>> {
    let frames =
        if run.state.has_frames { tx.failed_cleanups(run.id, u32::MAX, MOST_FAILED_CLEANUPS)? } else { vec![] };
    let describe = |InnerFrame { body, item, frame, .. }| {
        let failure = frame.ending.as_ref()?.failure()?;
        let error = redactor.text(&failure.message).into_owned();
        Some(FailedCleanup { body: body.kind, of: body.step, item, failed_step: failure.step.clone(), error })
    };
    Ok(frames.into_iter().filter_map(describe).collect())
}

/// Those that have cleaned up since, or that retention has removed, are left out.
pub(super) fn unclean_children(tx: &mut Tx, run: &Run) -> Result<Vec<Id>> {
    let children = run.state.unclean_children.iter().filter_map(|id| tx.run(*id).transpose());
    let children: Vec<Run> = children.collect::<Result<_>>()?;
    Ok(children.iter().filter(|child| child.state.has_failed_cleanup).map(|child| child.id).collect())
}
