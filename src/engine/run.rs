//! What is kept of a run between transitions. These types are part of the store's format.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Sensitive;
use crate::base::{Id, Json, Time, is_default};
use crate::lang::EventScope;
use crate::model::token::{Token, TokenKind};
use crate::model::{ErrorType, Failure, RunStatus, Step, Workflow, WorkflowName};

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
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunState {
    /// Random. The run's tokens and idempotency keys are derived from it.
    seed: String,
    pub trigger: Trigger,
    pub origin: Origin,
    pub phase: Phase,
    /// The position of the current step.
    pub step: usize,
    /// How many steps have been entered, which also numbers the current visit.
    pub visit: u32,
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
    /// For each callback step, how many of its tokens are used or expired.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent_tokens: BTreeMap<String, u32>,
    /// Set on the child of a sensitive step, since any of its results may end up in that step's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub all_sensitive: bool,
    /// Whether its sensitive values are kept from other hosts. A run that began without that rule goes on without it.
    #[serde(default)]
    pub confines: bool,
    /// Why it failed, scrubbed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<Failure>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_step: Option<String>,
}

/// Calls with consecutive ids.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    pub first: Id,
    pub count: u32,
}

impl Calls {
    pub fn one(id: Id) -> Self {
        Self { first: id, count: 1 }
    }

    pub fn last(self) -> Id {
        self.first.plus(self.count.saturating_sub(1))
    }

    pub fn contains(self, id: Id) -> bool {
        (self.first..=self.last()).contains(&id)
    }
}

/// What a run is waiting for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Its turn to enter the current step. `again` after a redrive, which repeats a visit and so keeps its keys.
    Ready {
        again: bool,
    },
    Approval {
        expires: Option<Time>,
    },
    /// Its turn to start the current step, whose gate it has passed.
    Approved,
    Call(Id),
    /// `held` are the offsets of the calls that wait for one of the others to finish.
    FanOut {
        calls: Calls,
        held: std::ops::Range<u32>,
        unfinished: u32,
        result_bytes: usize,
    },
    Wait {
        until: Time,
    },
    Callback {
        expires: Option<Time>,
        notifying: Option<Id>,
    },
    Child(Id),
    /// Nothing. The fields are what a redrive can take up again.
    Ended {
        resumable: bool,
        entered: bool,
        calls: Option<Calls>,
        child: Option<Id>,
    },
}

impl Phase {
    pub fn calls(&self) -> Option<Calls> {
        match *self {
            Self::Call(id) | Self::Callback { notifying: Some(id), .. } => Some(Calls::one(id)),
            Self::FanOut { calls, .. } => Some(calls),
            _ => None,
        }
    }
}

/// The part of a run that can be large. It is the only part that is stored unscrubbed, and is dropped once the run
/// can no longer go on.
#[derive(Clone, Debug)]
pub struct Data {
    pub input: Json,
    pub payload: Json,
    pub kept: Kept,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Kept {
    /// Callbacks that came before their step was reached.
    pub callbacks: BTreeMap<String, Json>,
    /// After a redrive: the results of finished branches by name, of items by index, or of a completed child.
    pub results: BTreeMap<String, Json>,
    /// After a redrive: the child to take up again.
    pub child: Option<Id>,
    /// What must be scrubbed from all that the run records.
    #[serde(skip_serializing_if = "is_default")]
    pub sensitive: Sensitive,
}

impl Data {
    pub fn new(input: Json) -> Self {
        Self { payload: input.clone(), input, kept: Kept::default() }
    }
}

/// One line of a run's history.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Event {
    /// Counts from 1 in each run.
    pub id: u32,
    /// When it happened. It is filled in when the history is read, since a transition's events share it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
    /// A task event if there is a `step`, and otherwise the run's new status.
    pub r#type: Cow<'static, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub visit: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    /// The branch's name or the item's index.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_type: Option<ErrorType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<Id>,
    /// Who cancelled the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

impl RunState {
    pub fn new(seed: u128, trigger: Trigger, origin: Origin) -> Self {
        Self {
            seed: format!("{seed:032x}"),
            trigger,
            origin,
            phase: Phase::Ready { again: false },
            step: 0,
            visit: 0,
            events: 0,
            epoch: 0,
            deadline: None,
            slot: None,
            spent_tokens: BTreeMap::new(),
            all_sensitive: false,
            confines: true,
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

    /// When a [`Tick`](super::Input::Tick) next has something to do.
    pub fn wake_at(&self) -> Option<Time> {
        let step = match self.state.phase {
            _ if self.status == RunStatus::Queued || self.status.has_ended() => return None,
            Phase::Ready { .. } | Phase::Approved => Some(Time::default()),
            Phase::Wait { until } => Some(until),
            Phase::Approval { expires } | Phase::Callback { expires, .. } => expires,
            _ => None,
        };
        step.into_iter().chain(self.state.deadline).min()
    }

    /// Makes this new run a child of `parent`. `sensitive` is whether the parent's step is.
    pub fn descend_from(&mut self, parent: &Run, sensitive: bool) {
        self.state.all_sensitive = sensitive;
        self.state.confines = parent.state.confines;
        self.state.epoch = parent.state.epoch;
    }

    /// The revision that this child has to move to, if its parent was redriven with `--latest` since it began.
    pub fn revision_to_follow(&self, parent: &Run) -> Option<u64> {
        (self.state.epoch < parent.state.epoch || self.revision != parent.revision).then_some(parent.revision)
    }

    pub fn is_sensitive_at(&self, step: &Step) -> bool {
        step.sensitive || self.state.all_sensitive
    }

    /// Whether it ended while it waited for that child.
    pub fn ended_on(&self, child: Id) -> bool {
        matches!(self.state.phase, Phase::Ended { child: Some(last), .. } if last == child)
    }

    pub fn is_resumable(&self) -> bool {
        matches!(self.state.phase, Phase::Ended { resumable: true, .. })
    }

    /// Works out which runs this one shares a concurrency limit with.
    pub fn choose_slot(&mut self, workflow: &Workflow, input: &Json, limit: usize) {
        self.state.slot = workflow.concurrency.as_ref().map(|concurrency| {
            let scope = EventScope { payload: input, event_type: self.state.origin.event_type.as_deref() };
            let key = concurrency.key.as_ref().and_then(|key| key.fill(&scope, limit).ok()).unwrap_or_default();
            format!("{:032x}", digest(&[&self.workflow, &key.text]))
        });
    }

    /// The API token that acts as the run's principal.
    pub fn token(&self) -> Token {
        Token { kind: TokenKind::Run, id: self.id, proof: digest(&[&self.state.seed, "run"]) }
    }

    /// The token for the current or next visit of a callback step.
    pub fn callback_token(&self, step: &str) -> Token {
        let spent = self.state.spent_tokens.get(step).copied().unwrap_or(0).to_string();
        Token { kind: TokenKind::Callback, id: self.id, proof: digest(&[&self.state.seed, "callback", step, &spent]) }
    }

    /// The same across retries, crashes and redrives. `item` is a branch's name or an item's index.
    pub fn idempotency_key(&self, item: &str) -> String {
        let visit = format!("{}.{}", self.state.epoch, self.state.visit);
        format!("{:032x}", digest(&[&self.state.seed, "call", &visit, item]))
    }
}
