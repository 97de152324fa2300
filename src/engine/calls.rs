//! What follows from the end of one attempt at one call.
//!
//! This needs no payload, so the cost of finishing one item does not grow with the size of its map.

use super::event::StepEvent;
use super::redact::SENSITIVE;
use super::{Context, Data, Input, Phase, RecordedEvent, Run, steps};
use crate::base::{Duration, Json, Time};
use crate::lang::Budget;
use crate::model::{Failure, ResultPath, Step};

#[derive(Clone, Debug)]
pub struct CallError {
    pub failure: Failure,
    pub retry_after: Option<Duration>,
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        Self { failure, retry_after: None }
    }
}

/// The response body, which is `None` if it was empty.
pub type CallEnd = Result<Option<Json>, CallError>;

pub enum Verdict {
    Retry {
        at: Time,
        error: String,
    },
    /// Keep the result of one branch or item, and start the next, if one waits.
    Keep {
        result: Json,
        next: Option<u32>,
        unfinished: u32,
    },
    /// The step has something to go on with.
    Step(Input),
}

/// The error of a call as it may be stored.
pub fn redact_error(
    mut failure: Failure,
    (run, data, step): (&Run, &Data, &Step),
    item: u32,
    context: Context,
    budget: &Budget,
) -> Failure {
    // What it holds is as secret as a result, and is never learnt.
    if let Some(status) = failure.status.filter(|_| run.is_sensitive_at(step)) {
        failure.message = format!("HTTP {status}: {SENSITIVE}");
    }
    if step.fans_out() {
        failure.message = format!("{}: {}", steps::describe_item(step, item), failure.message);
    }
    context.redactor.failure(failure, &data.sensitive, budget)
}

/// `jitter` is a random number below 1, and `max_bytes` the limit on all results of a step together.
pub fn call_ended(
    run: &mut Run,
    step: &Step,
    (item, attempt): (u32, u32),
    end: CallEnd,
    (now, jitter): (Time, f64),
    max_bytes: usize,
) -> Verdict {
    match (end, &mut run.state.root.phase) {
        (Ok(result), Phase::FanOut(fan_out)) => {
            // A result that is dropped is kept only for the record, and only while there is room.
            let is_dropped = step.result_path == ResultPath::Drop;
            let result = result.filter(|result| !is_dropped || fan_out.result_bytes + result.size() <= max_bytes);
            let result = result.unwrap_or_else(Json::null);
            fan_out.result_bytes += result.size();
            if fan_out.result_bytes > max_bytes && !is_dropped {
                let message =
                    format!("the results are larger than {max_bytes} bytes together (limits.max_payload_bytes)");
                return Verdict::Step(Input::Answer(Err(Failure::data(message))));
            }
            fan_out.unfinished -= 1;
            Verdict::Keep { result, next: fan_out.take_next(), unfinished: fan_out.unfinished }
        }
        (Ok(result), _) => Verdict::Step(Input::Answer(Ok(result))),
        (Err(CallError { failure, retry_after }), _) => {
            match step.call(item).and_then(|call| call.retry.delay(&failure, attempt, retry_after, jitter)) {
                Some(delay) => Verdict::Retry { at: now.after(delay), error: failure.message },
                None => Verdict::Step(Input::Answer(Err(failure))),
            }
        }
    }
}

/// A result as it is stored, and as [`Data::results`] has it.
pub fn result_field(item_name: &str, result: &str) -> String {
    format!("{}:{result}", serde_json::Value::from(item_name))
}

/// The event for the start of attempt 2 or later.
pub fn retry_began(run: &mut Run, step: &Step, item: u32, attempt: u32, last_error: String) -> RecordedEvent {
    run.note(step, StepEvent::RetryStarted { attempt, item: step.fans_out().then(|| step.item_name(item)), last_error })
}
