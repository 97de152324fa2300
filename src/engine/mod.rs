//! One run's state machine: (run, what happened, now) to (run, events, effects).
//!
//! Nothing here touches a clock, a socket or the store. Time, ids and randomness come in through [`World`].

mod calls;
mod confinement;
pub mod hooks;
mod lifecycle;
mod machine;
mod request;
mod run;
mod scope;
mod scrub;
mod steps;

use rand::Rng;

pub use calls::{CallEnd, CallError, Verdict, call_ended, retry_began};
pub use lifecycle::{GIVEN_UP, give_up, prepare_redrive};
pub use request::{NewCall, Request};
pub use run::{Calls, Data, Event, Kept, Origin, Phase, Run, RunState, Trigger};
pub use scrub::{Scrubber, Sensitive};
pub use steps::item_name;

use crate::base::{Id, Ids, Json, Time};
use crate::lang::SecretRef;
use crate::model::{Failure, Limits, Workflow, WorkflowName};

/// The engine asks only to tell which host an address names.
pub trait SecretValues {
    fn value_of(&self, secret: &SecretRef) -> Result<String, String>;
}

pub struct World<'a> {
    pub now: Time,
    pub limits: &'a Limits,
    /// The base of callback addresses.
    pub public_url: &'a str,
    pub scrubber: &'a Scrubber,
    pub secrets: &'a dyn SecretValues,
    pub ids: &'a mut Ids,
    pub random: &'a mut dyn Rng,
    /// How many more steps may be entered before runs yield, so that a loop cannot hog a transaction.
    pub fuel: &'a mut u32,
}

impl World<'_> {
    fn take_ids(&mut self, count: u32) -> Id {
        self.ids.take(count, self.now, self.random)
    }
}

/// What happened to a run.
pub enum Input {
    /// It is new or redriven, and has to wait for a concurrency slot.
    Queue,
    /// It may start, or go on from where it failed.
    Admit,
    /// Time has passed.
    Tick,
    /// The step's only call has ended for good, or one of its many has failed for good.
    Answer(Result<Option<Json>, Failure>),
    /// All calls of a `parallel` or `map` step have succeeded. These are their results, in order.
    Gathered(Vec<Json>),
    Callback {
        step: String,
        body: Json,
    },
    Decision {
        approved: bool,
        by: String,
        reason: Option<String>,
    },
    ChildEnded {
        child: Id,
        result: Result<Json, Failure>,
        sensitive: Box<Sensitive>,
    },
    /// `resumable` if its parent failed, and may be redriven.
    Cancel {
        by: String,
        resumable: bool,
    },
}

/// What must happen in the same transaction as the run's new state.
pub enum Effect {
    Call(NewCall),
    /// A result from before a redrive, to stand among the step's new calls.
    KeepResult {
        id: Id,
        item: u32,
        result: Json,
    },
    DropCalls {
        calls: Calls,
        keep_results: bool,
    },
    StartChild {
        id: Id,
        workflow: WorkflowName,
        input: Json,
        sensitive: bool,
    },
    ResumeChild(Id),
    CancelChild {
        id: Id,
        resumable: bool,
    },
}

#[derive(Default)]
pub struct Outcome {
    /// Already scrubbed.
    pub events: Vec<Event>,
    pub effects: Vec<Effect>,
}

/// The one transition function. An input that the run is not waiting for changes nothing.
pub fn advance(run: &mut Run, data: &mut Data, workflow: &Workflow, input: Input, world: &mut World) -> Outcome {
    let mut machine = machine::Machine { run, data, workflow, world, outcome: Outcome::default() };
    machine.take(input);
    machine.outcome
}
