//! What follows from the end of one attempt at one call.
//!
//! This needs no payload, so the cost of finishing one item does not grow with the size of its map.

use std::sync::Arc;

use super::CallRecord;
use super::event::StepEvent;
use super::results::{failure_fields, round_fields};
use super::{Answer, Input, Instance, Phase, RecordedEvent, Round, steps};
use crate::base::{Duration, Json, Time};
use crate::model::{Call, Connection, Failure, OnItemFailure, Repeat, Step};

#[derive(Clone, Debug)]
pub struct CallError {
    pub failure: Failure,
    pub retry_after: Option<Duration>,
    /// Set if it is not to be retried, whatever its type.
    pub is_final: bool,
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        Self { failure, retry_after: None, is_final: false }
    }
}

#[derive(Clone)]
pub struct CallEnd {
    pub outcome: Result<Answer, CallError>,
    /// What its expressions have computed from sensitive values.
    pub derived: Option<Json>,
    /// Whether the backend may have carried it out, whatever its outcome.
    pub may_have_effect: bool,
    /// For how long the service wants no call through its connection.
    pub hold: Option<Duration>,
    /// Set if a request was made.
    pub record: Option<Arc<CallRecord>>,
}

impl CallEnd {
    /// About how many bytes saving it takes.
    pub fn size(&self) -> usize {
        self.outcome.iter().filter_map(Answer::value).chain(&self.derived).map(Json::size).sum()
    }
}

pub enum Verdict {
    Retry {
        at: Time,
        error: String,
    },
    /// Save these fields of one round, and make the next.
    Repeat {
        fields: String,
        round: Round,
        at: Time,
    },
    /// Save these fields of a branch or item that has ended, and start the next, if one waits.
    Keep {
        fields: String,
        next: Option<u32>,
        unfinished: u32,
    },
    /// Save these fields of the last to end, and give the step [`Input::AllAnswered`].
    Last {
        fields: String,
    },
    /// The step has something to go on with.
    Step(Input),
}

/// What goes before the error of one of a step's calls, to say which.
pub fn call_prefix(step: &Step, item: u32, round: u32) -> String {
    let page = step.call(item).and_then(Call::pages).filter(|_| round > 0).map(|_| format!("page {}: ", round + 1));
    // An error that stands beside its item need not name that.
    let item = (step.fans_out() && step.on_item_failure == OnItemFailure::Stop)
        .then(|| steps::describe_item(step, item) + ": ");
    item.into_iter().chain(page).collect()
}

/// `jitter` is a random number below 1, and `max_bytes` the limit on all results of a step together.
pub fn call_ended(
    at: &mut Instance,
    (step, through): (&Step, Option<&Connection>),
    (item, round, attempt): (u32, &Round, u32),
    CallEnd { outcome, derived, may_have_effect, .. }: CallEnd,
    (now, jitter): (Time, f64),
    max_bytes: usize,
) -> Verdict {
    let (call, frame) = (step.call(item), at.frame_mut());
    let goes_on = !frame.is_stopping;
    frame.note_effect(step, may_have_effect);
    let outcome = match outcome {
        Ok(answer) => Ok(answer),
        Err(CallError { failure, retry_after, is_final }) => {
            let retry = call.filter(|_| goes_on && !is_final).map(|call| call.retry(through));
            match retry.and_then(|retry| retry.delay(&failure, attempt, retry_after, jitter)) {
                Some(delay) => return Verdict::Retry { at: now.after(delay), error: failure.message },
                None => Err(failure),
            }
        }
    };
    let step_with = |answer| Verdict::Step(Input::Answer { answer, derived: derived.clone() });
    let Phase::FanOut(fan_out) = &mut frame.phase else { return step_with(outcome.map(|it| it.value().cloned())) };
    let (fields, again) = match outcome {
        Ok(answer) => match fan_out.make_room(step, item, answer, max_bytes) {
            Ok(answer) => (round_fields(step, item, round.number, &answer, derived.as_ref()), Some(answer)),
            Err(failure) => return step_with(Err(failure)),
        },
        Err(failure) if goes_on && step.on_item_failure == OnItemFailure::Continue => {
            let fields = failure_fields(step, item, round.number, failure, derived.as_ref());
            match fan_out.add_bytes(fields.len(), max_bytes) {
                Ok(()) => (fields, None),
                Err(failure) => return step_with(Err(failure)),
            }
        }
        Err(failure) => {
            frame.failed_call = frame.failed_call.or((goes_on && step.fans_out()).then_some(item));
            return step_with(Err(failure));
        }
    };
    match again {
        Some(Answer::Again { cursor, .. }) if goes_on => {
            let at = match call.and_then(|call| call.repeat.as_ref()) {
                Some(Repeat::Poll(poll)) => now.after(poll.interval),
                _ => now,
            };
            Verdict::Repeat { fields, round: Round { number: round.number + 1, cursor, ..*round }, at }
        }
        Some(Answer::Again { .. }) => Verdict::Keep { fields, next: None, unfinished: fan_out.unfinished },
        _ => {
            fan_out.unfinished -= 1;
            let next = goes_on.then(|| fan_out.take_next()).flatten();
            match (fan_out.unfinished, fan_out.is_halted) {
                (0, false) => Verdict::Last { fields },
                (unfinished, _) => Verdict::Keep { fields, next, unfinished },
            }
        }
    }
}

/// The event for the start of attempt 2 or later.
pub fn retry_began(at: &mut Instance, step: &Step, item: u32, attempt: u32, last_error: String) -> RecordedEvent {
    at.note(step, StepEvent::RetryStarted { attempt, item: at.item_within(step, item), last_error })
}
