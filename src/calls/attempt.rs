//! All that an attempt at a call depends on.

use std::sync::Arc;

use crate::base::{Duration, Json, Time};
use crate::engine::{CallError, Data, Instance, Round};
use crate::lang::Condition;
use crate::model::{Action, Call, Connection, Failure, HANDLERS, Retry, Step, Workflow};

pub struct Attempt {
    /// The run and the frame, as they were when the attempt began.
    pub at: Instance,
    pub data: Data,
    pub workflow: Arc<Workflow>,
    /// That of its call, as it was when the attempt began.
    pub connection: Option<Arc<Connection>>,
    /// The position of its branch or item.
    pub item: u32,
    pub round: Round,
    /// From 1, in each round.
    pub number: u32,
    /// When the round's first attempt began.
    pub began: Time,
    /// Whether a daemon that has ended may have made this same attempt.
    pub is_repeat: bool,
}

impl Attempt {
    pub fn step(&self) -> &Step {
        self.at.step(&self.workflow).expect("an attempt is made only for a step")
    }

    pub fn call(&self) -> &Call {
        self.step().call(self.item).expect("an attempt is made only for a step's call")
    }

    pub fn timeout(&self) -> Duration {
        self.call().timeout(self.connection.as_deref())
    }

    pub(super) fn retry(&self) -> &Retry {
        self.call().retry(self.connection.as_deref())
    }

    pub(super) fn succeed_if(&self) -> Option<&Condition> {
        self.call().succeed_if(self.connection.as_deref())
    }

    /// What `now` is in its request, which so stays the same under its key.
    pub(super) fn now(&self) -> Time {
        self.round.cursor.as_ref().map_or(self.began, |cursor| cursor.now)
    }

    pub fn idempotency_key(&self) -> String {
        self.at.idempotency_key(&self.step().item_name(self.item), self.round.number)
    }

    /// Whether an expression may read the body of an answer that is not 2xx.
    pub(super) fn reads_refusals(&self) -> bool {
        self.succeed_if().is_some() || self.retry().r#if.is_some() || self.keeps_error_body()
    }

    /// A child does not know what its parent reads.
    pub(super) fn keeps_error_body(&self) -> bool {
        self.workflow.reads.error_body || self.at.run.parent().is_some()
    }

    /// Whether nothing but the record has a use for the body of a successful answer.
    pub(super) fn discards_answer(&self) -> bool {
        let step = self.step();
        step.drops_result()
            || matches!(step.action, Action::Callback { .. })
            || self.at.run.workflow.parts().0 == HANDLERS
    }

    /// The call has taken effect, and failing over an answer that nobody needs would only have it made again.
    pub(super) fn unless_discarded(&self, result: Result<Option<Json>, Failure>) -> Result<Option<Json>, CallError> {
        result.or_else(|failure| if self.discards_answer() { Ok(None) } else { Err(failure.into()) })
    }
}
