//! Where one instance of a list of steps has got to. These types are part of the store's format.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::base::{Id, Time, is_default, words};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Frame {
    /// The position of the current step.
    pub step: usize,
    /// How many steps have been entered, which also numbers the current visit.
    pub visit: u32,
    pub phase: Phase,
    /// Set while its next move, which was too much for the writer, is being made elsewhere.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_evaluating: bool,
    /// Whether results of the current step's branches or items may be stored. A redrive does not repeat those.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_results: bool,
    /// Whether the current step's `if` has held. A redrive does not ask again, or it could skip a step that is half done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_met_condition: bool,
    /// Set if it has moved to another definition in the middle of a sensitive step, until it leaves that step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stays_sensitive: bool,
    /// The child that it was waiting for when it ended, for a redrive to take up again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub child: Option<Id>,
    /// For each callback step, how many of its tokens are used or expired.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent_tokens: BTreeMap<String, u32>,
}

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
    Call,
    /// Its step makes several calls, or one in several rounds.
    FanOut(FanOut),
    Wait {
        until: Time,
    },
    Callback {
        expires: Option<Time>,
        is_notifying: bool,
    },
    Child(Id),
    /// Its turn to go on with what it waited for, which is in its data.
    Resuming,
    /// `entered` is whether a redrive repeats the visit of the current step.
    Ended {
        resumable: bool,
        entered: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FanOut {
    /// The items that have not been started, in order.
    pub waiting: Vec<Range<u32>>,
    /// Those, and the ones that are under way.
    pub unfinished: u32,
    pub result_bytes: usize,
}

words! {
    WaitingFor {
        Approval = "approval",
        Callback = "callback",
        Time = "time",
        Child = "child",
        Call = "call",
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
        matches!(self.phase, Phase::Ready { .. } | Phase::Approved | Phase::Resuming) && !self.is_evaluating
    }

    /// Whether calls of it may be queued or in flight.
    pub(super) fn has_calls(&self) -> bool {
        self.is_evaluating
            || matches!(self.phase, Phase::Call | Phase::FanOut(_) | Phase::Callback { is_notifying: true, .. })
    }
}

impl Phase {
    pub(super) fn waiting_for(&self) -> Option<WaitingFor> {
        match self {
            Self::Approval { .. } => Some(WaitingFor::Approval),
            Self::Callback { .. } => Some(WaitingFor::Callback),
            Self::Wait { .. } => Some(WaitingFor::Time),
            Self::Child(_) => Some(WaitingFor::Child),
            Self::Call | Self::FanOut(_) => Some(WaitingFor::Call),
            Self::Ready { .. } | Self::Approved | Self::Resuming | Self::Ended { .. } => None,
        }
    }

    pub(super) fn until(&self) -> Option<Time> {
        match *self {
            Self::Approval { expires } | Self::Callback { expires, .. } => expires,
            Self::Wait { until } => Some(until),
            _ => None,
        }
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
        let next = self.waiting.first_mut()?.next();
        self.waiting.retain(|range| !range.is_empty());
        next
    }
}
