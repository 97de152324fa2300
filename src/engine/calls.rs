//! What follows from the end of one attempt at one call.
//!
//! This needs no payload, so the cost of finishing one item does not grow with the size of its map.

use super::event::StepEvent;
use super::results::round_fields;
use super::{Answer, Input, Phase, RecordedEvent, Round, Run, steps};
use crate::base::{Duration, Json, Time};
use crate::model::{Call, Failure, Repeat, Step};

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
    /// The step has something to go on with.
    Step(Input),
}

/// What goes before the error of one of a step's calls, to say which.
pub fn call_prefix(step: &Step, item: u32, round: u32) -> String {
    let page = step.call(item).and_then(Call::pages).filter(|_| round > 0).map(|_| format!("page {}: ", round + 1));
    let item = step.fans_out().then(|| steps::describe_item(step, item) + ": ");
    item.into_iter().chain(page).collect()
}

/// `jitter` is a random number below 1, and `max_bytes` the limit on all results of a step together.
pub fn call_ended(
    run: &mut Run,
    step: &Step,
    (item, round, attempt): (u32, &Round, u32),
    CallEnd { outcome, derived }: CallEnd,
    (now, jitter): (Time, f64),
    max_bytes: usize,
) -> Verdict {
    let call = step.call(item);
    let answer = match (outcome, &mut run.state.root.phase) {
        (Ok(mut answer), Phase::FanOut(fan_out)) => {
            // A result that is dropped is kept only for the record, and only while there is room.
            let is_dropped = step.drops_result() && call.is_some_and(|call| call.pages().is_none());
            let size = answer.value().map_or(0, Json::size);
            if is_dropped && size > 0 && fan_out.result_bytes + size > max_bytes {
                answer = Answer::Last(None);
            } else {
                fan_out.result_bytes += size;
            }
            if fan_out.result_bytes <= max_bytes || is_dropped {
                let fields = round_fields(step, item, round.number, &answer, derived.as_ref());
                let Answer::Again { cursor, .. } = answer else {
                    fan_out.unfinished -= 1;
                    return Verdict::Keep { fields, next: fan_out.take_next(), unfinished: fan_out.unfinished };
                };
                let at = match call.and_then(|call| call.repeat.as_ref()) {
                    Some(Repeat::Poll(poll)) => now.after(poll.interval),
                    _ => now,
                };
                return Verdict::Repeat { fields, round: Round { number: round.number + 1, cursor, ..*round }, at };
            }
            Err(Failure::data(format!(
                "the results are larger than {max_bytes} bytes together (limits.max_payload_bytes)"
            )))
        }
        (Ok(answer), _) => Ok(answer.value().cloned()),
        (Err(CallError { failure, retry_after, is_final }), _) => {
            match call.filter(|_| !is_final).and_then(|call| call.retry.delay(&failure, attempt, retry_after, jitter)) {
                Some(delay) => return Verdict::Retry { at: now.after(delay), error: failure.message },
                None => Err(failure),
            }
        }
    };
    Verdict::Step(Input::Answer { answer, derived })
}

/// The event for the start of attempt 2 or later.
pub fn retry_began(run: &mut Run, step: &Step, item: u32, attempt: u32, last_error: String) -> RecordedEvent {
    run.note(step, StepEvent::RetryStarted { attempt, item: step.fans_out().then(|| step.item_name(item)), last_error })
}
