//! What follows from the end of one attempt at one call.
//!
//! This needs no payload, so the cost of finishing one item does not grow with the size of its map.

use rand::RngExt;

use super::run::Phase;
use super::scrub::SENSITIVE;
use super::{Event, Input, Run, World, steps};
use crate::base::{Duration, Id, Json, Time};
use crate::model::{Failure, ResultPath, Step, TaskEvent};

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
    /// Try again then. The failure is not scrubbed yet.
    Retry { at: Time, failure: Failure },
    /// Keep the result of one branch or item, and start the given held call.
    Keep { result: Json, release: Option<Id>, is_last: bool },
    /// The step has something to go on with.
    Step(Input),
}

pub fn call_ended(run: &mut Run, step: &Step, item: u32, attempt: u32, end: CallEnd, world: &mut World) -> Verdict {
    let (limit, is_sensitive) = (world.limits.max_payload_bytes, run.is_sensitive_at(step));
    match (end, &mut run.state.phase) {
        (Ok(result), Phase::FanOut { calls, held, unfinished, result_bytes }) => {
            // A result that is dropped is kept only for the record, and only while there is room.
            let is_dropped = step.result_path == ResultPath::Drop;
            let result = result.filter(|result| !is_dropped || *result_bytes + result.text().len() <= limit);
            let result = result.unwrap_or_else(Json::null);
            *result_bytes += result.text().len();
            if *result_bytes > limit && !is_dropped {
                let message = format!("the results are larger than {limit} bytes together (limits.max_payload_bytes)");
                return Verdict::Step(Input::Answer(Err(Failure::data(message))));
            }
            *unfinished -= 1;
            Verdict::Keep {
                result,
                release: held.next().map(|offset| calls.first.plus(offset)),
                is_last: *unfinished == 0,
            }
        }
        (Ok(result), _) => Verdict::Step(Input::Answer(Ok(result))),
        (Err(CallError { mut failure, retry_after }), phase) => {
            // What it holds is as secret as a result, and is never learnt.
            if let Some(status) = failure.status.filter(|_| is_sensitive) {
                failure.message = format!("HTTP {status}: {SENSITIVE}");
            }
            if matches!(phase, Phase::FanOut { .. }) {
                failure.message = format!("{}: {}", steps::describe_item(step, item), failure.message);
            }
            match step.retry.delay(&failure, attempt, retry_after, world.random.random()) {
                Some(delay) => Verdict::Retry { at: world.now.after(delay), failure },
                None => Verdict::Step(Input::Answer(Err(failure))),
            }
        }
    }
}

/// The event for the start of attempt 2 or later.
pub fn retry_began(run: &mut Run, step: &Step, item: u32, attempt: u32, last_error: &str) -> Event {
    run.state.events += 1;
    Event {
        id: run.state.events,
        r#type: TaskEvent::RetryStarted.as_str().into(),
        step: Some(step.name.to_string()),
        visit: Some(run.state.visit),
        value: Some(Json::of(&last_error)),
        attempt: Some(attempt),
        item: matches!(run.state.phase, Phase::FanOut { .. }).then(|| steps::item_name(step, item)),
        ..Event::default()
    }
}
