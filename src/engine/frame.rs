//! Where one instance of a body has got to. These types are part of the store's format.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::base::{Id, Time, is_default, words};
use crate::model::{Failure, RunStatus, Step};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Frame {
    /// The position of the current step, or the number of steps once none is left.
    pub step: usize,
    /// The number of its current visit of a step, which no other visit in the run has.
    pub visit: u32,
    /// How many steps it has entered.
    pub entered: u32,
    pub phase: Phase,
    /// Set while its next move, which was too much for the writer, is being made elsewhere.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_evaluating: bool,
    /// Set from the start of a wait, a callback, an `await` or a gate until it has gone on from that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_paused: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deadline: Option<Time>,
    /// Whether results of the current step's branches or items may be stored. A redrive does not repeat those.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_results: bool,
    /// Whether the current step's `if` has held. A redrive does not ask again, or it could skip a step that is half done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_met_condition: bool,
    /// The branch or item whose call has failed the current step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_call: Option<u32>,
    /// How it stands with the gate of its current step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gate: GateState,
    /// Set while it would go on, but for a pause of its workflow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_held: bool,
    /// Set if it has moved to another definition in the middle of a sensitive step, until it leaves that step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stays_sensitive: bool,
    /// The child that it was waiting for when it ended, for a redrive to take up again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub child: Option<Id>,
    /// For each callback step, how many of its tokens are used or expired.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent_tokens: BTreeMap<String, u32>,
    /// The event that its current step has taken.
    #[serde(default, skip_serializing_if = "is_default")]
    pub woken_by: Option<Id>,
    /// How many of the frames directly inside it are live.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bodies: u32,
    /// Whether unfinished bodies of the current step are stored, for a redrive to go on in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_kept_bodies: bool,
    /// Set while it waits for what its step has under way to end, and starts nothing more of that step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_stopping: bool,
    /// Set while calls in flight are among that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_draining: bool,
    /// Whether something around it may clean up after it, and so must not find its calls still in flight.
    #[serde(default, skip_serializing_if = "is_default")]
    pub always_drains: bool,
    /// Whether the current step is to be undone, even if it does not complete.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_have_effect: bool,
    /// Whether a step in it, at any depth, may have had an effect for which it has no undo. That is then left to the
    /// undo of a step around it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_left_effect: bool,
    /// Whether an undo has failed in it, at any depth.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_failed_undo: bool,
    /// How many undos it would have to run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub undos: u32,
    /// Whether an undo has begun that a redrive would go on after.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_undone: bool,
    /// The frame of its `finally`, if that has failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_finally: Option<Id>,
    /// Set once it is certain to enter no further step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Box<Ending>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// It is an undo that may never be needed.
    Dormant,
    /// Its turn to make its first payload, from the data of the frame around it.
    Opening,
    /// Its turn to enter the current step. `again` after a redrive, which repeats a visit and so keeps its keys.
    Ready {
        again: bool,
    },
    Approval {
        expires: Option<Time>,
    },
    /// Its turn to start the current step, whose gate it has passed.
    Approved,
    Call,
    /// Its step has branches or items, or makes one call in several rounds.
    FanOut(FanOut),
    Group {
        attempt: u32,
    },
    /// Between two attempts at a group. `attempt` is the next.
    Backoff {
        attempt: u32,
        until: Time,
        error: String,
    },
    Wait {
        until: Time,
    },
    Callback {
        expires: Option<Time>,
        is_notifying: bool,
    },
    /// It is paused only once the events that have come so far are known not to be for it.
    Await {
        expires: Option<Time>,
    },
    Child(Id),
    /// Its turn to go on with what it waited for, which is in its data.
    Resuming,
    /// It waits for an undo or its `finally`.
    Cleaning,
    /// Its turn to start the next of those, or to end.
    Closing,
    /// `entered` is whether a redrive repeats the visit of the current step.
    Ended {
        resumable: bool,
        entered: bool,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GateState {
    #[default]
    Closed,
    Asked,
    Approved,
    /// Its `if` was false.
    Waived,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FanOut {
    /// The items that have not been started, in order.
    pub waiting: Vec<Range<u32>>,
    /// Those, and the ones that are under way.
    pub unfinished: u32,
    /// Those, and the ones that have ended. It is 0 if format 1 has begun the step.
    #[serde(default)]
    pub total: u32,
    pub result_bytes: usize,
    /// Set once a body is known not to finish, after which no other is started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_halted: bool,
}

/// Why a frame ends, and how far it has cleaned up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub cause: Cause,
    /// Whether it is in the middle of its current step.
    pub entered: bool,
    pub skips_cleanup: bool,
    pub has_begun_finally: bool,
    pub finally_error: Option<Failure>,
    /// Set while it tries again what has failed to clean up before this event of the run.
    pub retries_before: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Completed,
    Failed(Failure),
    Cancelled(Cancel),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cancel {
    pub by: String,
    /// Set if what is around it has failed, and may be redriven.
    pub resumable: bool,
    /// Whether it cuts cleaning up short.
    pub is_forced: bool,
    /// The failure that has led to it, if one has.
    pub error: Option<Failure>,
}

words! {
    WaitingFor {
        Approval = "approval",
        Callback = "callback",
        Event = "event",
        Time = "time",
        Child = "child",
        Call = "call",
        /// Its workflow is paused.
        Resume = "resume",
    }
}

impl Default for Phase {
    fn default() -> Self {
        Self::Ready { again: false }
    }
}

impl Frame {
    /// Whether it needs nothing but its turn on the writer.
    pub(super) fn can_move(&self) -> bool {
        use Phase::{Approved, Closing, Opening, Ready, Resuming};
        matches!(self.phase, Opening | Ready { .. } | Approved | Resuming | Closing)
            && !self.is_evaluating
            && !self.is_held
    }

    /// For its current step.
    pub(super) fn is_past_gate_of(&self, step: &Step) -> bool {
        step.gate.is_none() || matches!(self.gate, GateState::Approved | GateState::Waived)
    }

    /// For its current step. Where nothing could undo that, nothing is noted.
    pub(super) fn note_effect(&mut self, step: &Step, may_have_effect: bool) {
        self.may_have_effect |= may_have_effect && (self.always_drains || !step.undo.is_empty());
    }

    /// Whether its next move may read the stored results of its step.
    pub fn needs_results(&self) -> bool {
        self.has_results && self.phase != Phase::Closing && (self.can_move() || self.is_evaluating)
    }

    /// Whether calls of its step may be queued or in flight.
    pub(super) fn has_calls(&self) -> bool {
        match &self.phase {
            _ if self.is_stopping => self.is_draining,
            Phase::FanOut(fan_out) => fan_out.under_way() > self.bodies,
            phase => matches!(phase, Phase::Call | Phase::Callback { is_notifying: true, .. }),
        }
    }

    /// `None` if it only waits for its turn, or for the frames inside it.
    pub fn waiting_for(&self) -> Option<WaitingFor> {
        match self.phase {
            _ if self.is_held => Some(WaitingFor::Resume),
            Phase::Child(_) => Some(WaitingFor::Child),
            Phase::Callback { .. } if !self.is_stopping => Some(WaitingFor::Callback),
            Phase::Approval { .. } => Some(WaitingFor::Approval),
            Phase::Await { .. } => Some(WaitingFor::Event),
            Phase::Wait { .. } => Some(WaitingFor::Time),
            _ => self.has_calls().then_some(WaitingFor::Call),
        }
    }

    /// When its wait ends or expires.
    pub fn waiting_until(&self) -> Option<Time> {
        match self.phase {
            _ if self.is_stopping => None,
            Phase::Approval { expires } | Phase::Callback { expires, .. } | Phase::Await { expires } => expires,
            Phase::Wait { until } | Phase::Backoff { until, .. } => Some(until),
            _ => None,
        }
    }

    /// When a [`Tick`](super::Input::Tick) next has something to do.
    pub fn wake_at(&self) -> Option<Time> {
        let now = self.can_move().then(Time::default);
        now.into_iter().chain(self.waiting_until()).chain(self.deadline).min()
    }

    /// The child that it waits for.
    pub fn live_child(&self) -> Option<Id> {
        if let Phase::Child(child) = self.phase { Some(child) } else { None }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended { .. })
    }

    pub fn is_resumable(&self) -> bool {
        matches!(self.phase, Phase::Ended { resumable: true, .. })
    }

    /// Whether it has been through all its steps, whatever has become of its `finally`.
    pub fn has_completed(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| matches!(ending.cause, Cause::Completed))
    }
}

impl FanOut {
    pub fn add_waiting(&mut self, item: u32) {
        match self.waiting.last_mut() {
            Some(last) if last.end == item => last.end += 1,
            _ => self.waiting.push(item..item + 1),
        }
    }

    pub(super) fn take_next(&mut self) -> Option<u32> {
        let next = self.waiting.first_mut().filter(|_| !self.is_halted)?.next();
        self.waiting.retain(|range| !range.is_empty());
        next
    }

    pub fn under_way(&self) -> u32 {
        self.unfinished.saturating_sub(self.waiting.iter().map(|range| range.len() as u32).sum())
    }
}

impl Ending {
    pub(super) fn new(cause: Cause, entered: bool) -> Self {
        let (skips_cleanup, has_begun_finally, finally_error, retries_before) = Default::default();
        Self { cause, entered, skips_cleanup, has_begun_finally, finally_error, retries_before }
    }

    /// A `finally` fails a body that had completed, and never hides an earlier error.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.cause {
            Cause::Completed => self.finally_error.as_ref(),
            Cause::Failed(failure) => Some(failure),
            Cause::Cancelled(_) => None,
        }
    }
}

impl Cancel {
    pub fn in_favour_of(run: Id) -> Self {
        Self { by: format!("run {run}, which replaces it"), ..Self::default() }
    }
}

impl Cause {
    /// The variable `outcome`.
    pub fn outcome(&self) -> RunStatus {
        match self {
            Self::Completed => RunStatus::Completed,
            Self::Failed(_) => RunStatus::Failed,
            Self::Cancelled(_) => RunStatus::Cancelled,
        }
    }

    /// The failure that is being unwound.
    pub(super) fn error(&self) -> Option<&Failure> {
        match self {
            Self::Completed => None,
            Self::Failed(failure) => Some(failure),
            Self::Cancelled(cancel) => cancel.error.as_ref(),
        }
    }
}
