//! What is kept of a run between transitions. These types are part of the store's format.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Frame, Phase, WaitingFor};
use crate::base::{Id, Json, Time, is_default};
use crate::lang::{Budget, Event, EventScope};
use crate::model::token::{Token, TokenKind};
use crate::model::{Actor, Failure, RunStatus, Step, Workflow, WorkflowName};

#[derive(Clone, Debug)]
pub struct Run {
    pub id: Id,
    pub workflow: WorkflowName,
    /// The hash of the definition that it runs on.
    pub definition: String,
    /// The revision that it started under, which also fixes the definitions of its children.
    pub revision: u64,
    pub status: RunStatus,
    pub principal: Option<String>,
    pub created_at: Time,
    pub ended_at: Option<Time>,
    pub state: RunState,
}

/// What started a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Event {
        id: Id,
        source: String,
    },
    /// `delivery` is null for `hook test`, and `cause` for that and for a sync event.
    Hook {
        name: String,
        delivery: Option<Id>,
        cause: Option<Id>,
    },
    Parent(Id),
    Manual {
        by: String,
    },
}

impl Trigger {
    pub fn event<'a>(&'a self, r#type: Option<&'a str>) -> Event<'a> {
        match self {
            Self::Event { id, source } => Event { r#type, source: Some(source), id: Some(*id) },
            _ => Event { r#type, ..Event::default() },
        }
    }

    /// Who started the run by hand.
    pub fn subject(&self) -> Option<&str> {
        if let Self::Manual { by } = self { Some(Actor::subject_in(by)) } else { None }
    }
}

/// What a run hands down to the runs that it causes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    #[serde(skip_serializing_if = "is_default")]
    pub hop: u32,
    /// How many parents it has.
    #[serde(skip_serializing_if = "is_default")]
    pub depth: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub event_type: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub traceparent: Option<String>,
    /// For a child, what started the first of its ancestors.
    #[serde(skip_serializing_if = "is_default")]
    pub first_trigger: Option<Box<Trigger>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunState {
    /// Random. The run's tokens and idempotency keys are derived from it.
    seed: String,
    pub trigger: Trigger,
    pub origin: Origin,
    /// Where it is in the workflow's own steps.
    pub root: Frame,
    /// How many events have been recorded.
    pub events: u32,
    /// How often it has moved to a newer definition.
    #[serde(default, skip_serializing_if = "is_default")]
    pub epoch: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deadline: Option<Time>,
    /// A hash of the workflow and its concurrency key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slot: Option<String>,
    /// Set on the child of a sensitive step, since any of its results may end up in that step's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub all_sensitive: bool,
    /// Whether its sensitive values are kept from other hosts. A run that began without that rule goes on without it.
    #[serde(default)]
    pub confines: bool,
    /// That of its revision, if an expression reads it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: Option<String>,
    /// Why it failed, redacted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<Failure>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_step: Option<String>,
}

impl RunState {
    pub fn new(seed: u128, trigger: Trigger, origin: Origin) -> Self {
        Self {
            seed: format!("{seed:032x}"),
            trigger,
            origin,
            root: Frame::default(),
            events: 0,
            epoch: 0,
            deadline: None,
            slot: None,
            all_sensitive: false,
            confines: true,
            commit: None,
            error: None,
            failed_step: None,
        }
    }
}

/// 128 bits that depend on every part.
pub(super) fn digest(parts: &[&str]) -> u128 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part.as_bytes());
        hasher.update([0]);
    }
    hasher.finalize()[..16].iter().fold(0, |number, byte| number << 8 | u128::from(*byte))
}

impl Run {
    pub fn parent(&self) -> Option<Id> {
        if let Trigger::Parent(parent) = self.state.trigger { Some(parent) } else { None }
    }

    /// `workflow` is the definition that it runs on.
    pub fn current_step<'a>(&self, workflow: &'a Workflow) -> Option<&'a Step> {
        workflow.steps.get(self.state.root.step)
    }

    /// The number of its current visit of a step.
    pub fn visit(&self) -> u32 {
        self.state.root.visit
    }

    pub fn waiting_for(&self) -> Option<WaitingFor> {
        self.state.root.phase.waiting_for()
    }

    /// When its wait ends or expires.
    pub fn waiting_until(&self) -> Option<Time> {
        self.state.root.phase.until()
    }

    /// The child that it waits for.
    pub fn child(&self) -> Option<Id> {
        if let Phase::Child(child) = self.state.root.phase { Some(child) } else { None }
    }

    /// Whether its next move is being made away from the writer.
    pub fn is_evaluating(&self) -> bool {
        self.state.root.is_evaluating
    }

    /// When a [`Tick`](super::Input::Tick) next has something to do.
    pub fn wake_at(&self) -> Option<Time> {
        if self.status == RunStatus::Queued || self.status.has_ended() {
            return None;
        }
        let now = self.state.root.can_move().then(Time::default);
        now.into_iter().chain(self.waiting_until()).chain(self.state.deadline).min()
    }

    /// Makes this new run a child of `parent`. `sensitive` is whether the parent's step is.
    pub fn descend_from(&mut self, parent: &Run, sensitive: bool) {
        self.state.all_sensitive = sensitive;
        self.state.confines = parent.state.confines;
        self.state.epoch = parent.state.epoch;
        self.state.origin.first_trigger = Some(parent.first_trigger().clone().into());
    }

    /// The revision that this child has to move to, if its parent was redriven with `--latest` since it began.
    pub fn revision_to_follow(&self, parent: &Run) -> Option<u64> {
        (self.state.epoch < parent.state.epoch || self.revision != parent.revision).then_some(parent.revision)
    }

    /// A delivery's envelope is made from what is on record.
    pub fn has_redacted_input(&self) -> bool {
        matches!(self.state.trigger, Trigger::Hook { delivery: Some(_), .. })
    }

    pub fn is_sensitive_at(&self, step: &Step) -> bool {
        step.sensitive.is_any() || self.hides_every_result()
    }

    /// Whether all of its current step's result is sensitive, whatever that step says.
    pub fn hides_every_result(&self) -> bool {
        self.state.all_sensitive || self.state.root.stays_sensitive
    }

    /// What started it, or the first of its ancestors.
    pub fn first_trigger(&self) -> &Trigger {
        self.state.origin.first_trigger.as_deref().unwrap_or(&self.state.trigger)
    }

    pub fn event(&self) -> Event<'_> {
        self.first_trigger().event(self.state.origin.event_type.as_deref())
    }

    /// For what is decided before its first step, and must come out the same each time.
    pub(super) fn event_scope<'a>(&'a self, input: &'a Json, budget: &'a Budget) -> EventScope<'a> {
        EventScope { payload: input, event: self.event(), now: self.created_at, budget }
    }

    /// Whether a redrive would take that child up again, or has and is about to.
    pub fn will_resume(&self, child: Id) -> bool {
        self.state.root.child == Some(child) && (self.is_resumable() || !self.status.has_ended())
    }

    pub fn is_resumable(&self) -> bool {
        matches!(self.state.root.phase, Phase::Ended { resumable: true, .. })
    }

    /// Whether it has failed in the visit that `earlier` was in, and keeps that step's results for a redrive.
    pub fn keeps_results_of(&self, earlier: &Self) -> bool {
        let is_same_visit = (self.state.epoch, self.visit()) == (earlier.state.epoch, earlier.visit());
        self.is_resumable() && self.state.root.has_results && is_same_visit
    }

    /// Works out which runs this one shares a concurrency limit with.
    pub fn choose_slot(&mut self, workflow: &Workflow, input: &Json) {
        self.state.slot = workflow.concurrency.as_ref().map(|_| {
            // A key that is an error fails the run at its first step.
            let key = workflow.concurrency_key(&self.event_scope(input, &Budget::on_the_writer()));
            format!("{:032x}", digest(&[&self.workflow, &key.unwrap_or_default()]))
        });
    }

    /// The API token that acts as the run's principal.
    pub fn token(&self) -> Token {
        Token { kind: TokenKind::Run, id: self.id, proof: digest(&[&self.state.seed, "run"]) }
    }

    /// The token for the current or next visit of a callback step.
    pub fn callback_token(&self, step: &str) -> Token {
        let spent = self.state.root.spent_tokens.get(step).copied().unwrap_or(0).to_string();
        Token { kind: TokenKind::Callback, id: self.id, proof: digest(&[&self.state.seed, "callback", step, &spent]) }
    }

    /// The same across retries, crashes and redrives. `item` is a branch's name or an item's index.
    pub fn idempotency_key(&self, item: &str, round: u32) -> String {
        let mut visit = format!("{}.{}", self.state.epoch, self.visit());
        visit.extend((round > 0).then(|| format!(".{round}")));
        format!("{:032x}", digest(&[&self.state.seed, "call", &visit, item]))
    }
}
