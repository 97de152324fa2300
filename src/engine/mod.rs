//! One run's state machine: (run, what happened, now) to (run, events, effects).
//!
//! Nothing here touches a clock, a socket or the store. Time and ids come in through [`World`].

mod calls;
mod confinement;
mod data;
mod event;
mod frame;
pub mod hooks;
mod inputs;
mod lifecycle;
mod machine;
mod redact;
mod request;
mod results;
mod run;
mod scope;
mod steps;
pub mod variables;

pub use calls::{CallEnd, CallError, Verdict, call_ended, call_prefix, retry_began};
pub use confinement::sensitive_parts;
pub use data::{Arrived, Data, Decision, Kept};
pub use event::RecordedEvent;
pub use frame::{FanOut, Frame, Phase, WaitingFor};
pub use lifecycle::{GIVEN_UP, give_up, prepare_redrive};
pub use redact::{Derived, Redactor, SENSITIVE, Sensitive, looks_redacted};
pub use request::{Body, Request};
pub use results::{Answer, Cursor, NextPage, Round, result_field, round_fields};
pub use run::{Origin, Run, RunState, Trigger};
pub use scope::RunScope;

use crate::base::{Id, Json, Result, Time};
use crate::lang::SecretRef;
use crate::model::{Failure, Limits, Workflow, WorkflowName};

pub trait SecretValues: Sync {
    fn value_of(&self, secret: &SecretRef) -> std::result::Result<String, String>;
}

/// What is the same for all runs.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub limits: &'a Limits,
    /// The base of callback addresses.
    pub public_url: &'a str,
    pub redactor: &'a Redactor,
    /// The engine asks only to tell which host an address names.
    pub secrets: &'a dyn SecretValues,
}

pub struct World<'a> {
    pub context: Context<'a>,
    pub now: Time,
    pub new_id: &'a mut dyn FnMut() -> Id,
    /// How many more steps may be entered before runs yield, so that a loop cannot hog a transaction.
    pub fuel: &'a mut u32,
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
    Answer {
        answer: std::result::Result<Option<Json>, Failure>,
        derived: Option<Json>,
    },
    /// All calls of a step that makes several have succeeded.
    AllAnswered,
    Callback {
        step: String,
        body: Json,
    },
    Decision(Decision),
    ChildEnded {
        child: Id,
        result: std::result::Result<Json, Failure>,
        sensitive: Sensitive,
    },
    Evaluated(Box<Evaluated>),
    /// `resumable` if its parent failed, and may be redriven.
    Cancel {
        by: String,
        resumable: bool,
    },
}

/// What must happen in the same transaction as the run's new state.
#[derive(Clone)]
pub enum Effect {
    /// Make this round of the call of this branch or item. Any other call is item 0.
    Call(u32, Round),
    /// Have [`evaluate`] make the run's next move away from the writer, and give the run what comes of it.
    Evaluate,
    DropCalls,
    DropResults,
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

#[derive(Clone, Default)]
pub struct Outcome {
    /// Already redacted.
    pub events: Vec<RecordedEvent>,
    pub effects: Vec<Effect>,
}

/// A run as it is after one move.
#[derive(Clone)]
pub struct Evaluated {
    run: Run,
    data: Data,
    outcome: Outcome,
}

impl Evaluated {
    pub fn size(&self) -> usize {
        self.data.size()
    }
}

/// The one transition function. An input that can come late changes nothing then, and any other is an error if the run
/// does not wait for it.
pub fn advance(
    run: &mut Run,
    data: &mut Data,
    workflow: &Workflow,
    input: Input,
    world: &mut World,
) -> Result<Outcome> {
    let budget = world.context.limits.trial();
    let (outcome, derived) = Default::default();
    let mut machine = machine::Machine { run, data, workflow, world, budget, outcome, derived };
    machine.take(input).map(|()| machine.outcome)
}

/// Makes the move that [`Effect::Evaluate`] was for, with the full budget. It takes at most one id.
pub fn evaluate(mut run: Run, mut data: Data, workflow: &Workflow, world: &mut World) -> Result<Evaluated> {
    run.state.root.is_evaluating = false;
    let (budget, (outcome, derived)) = (world.context.limits.budget(), Default::default());
    let mut machine = machine::Machine { run: &mut run, data: &mut data, workflow, world, budget, outcome, derived };
    machine.make_move()?;
    let outcome = machine.outcome;
    Ok(Evaluated { run, data, outcome })
}
