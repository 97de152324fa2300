//! A run's state machine: (one of its frames, what happened, now) to (that frame, events, effects).
//!
//! Nothing here touches a clock, a socket or the store. Time and ids come in through [`World`].

mod ballot;
mod bodies;
mod call_record;
mod calls;
mod caption;
mod cleanup;
mod confinement;
mod data;
mod digest;
mod event;
mod frame;
pub mod hooks;
mod inputs;
mod instance;
mod interrupt;
mod machine;
mod redact;
mod redrive;
mod request;
mod results;
mod rewind;
mod run;
mod scope;
mod steps;
pub mod variables;
mod warning;

pub use ballot::{Ballot, Decision, Voter};
pub use bodies::{Aftermath, BodyEnd, NewBody};
pub use call_record::{CallRecord, Excerpt, FailureRecord, LONGEST_BODY};
pub use calls::{CallEnd, CallError, Verdict, call_ended, call_prefix, retry_began};
pub use caption::Caption;
pub use cleanup::{GIVEN_UP, give_up, pause_if_idle, wake_undo};
pub use confinement::sensitive_parts;
pub use data::{Arrived, Data, Kept, Shown, Skip};
pub use event::RecordedEvent;
pub use frame::{Cancel, Cause, Ending, FanOut, Frame, Phase, WaitingFor};
pub use instance::{FrameId, InnerFrame, Instance};
pub use redact::{Derived, REDACTED, Redactor, SENSITIVE, Sensitive, before_the_cut, looks_redacted};
pub use redrive::{Ended, Redrive, Redriving, prepare_redrive, resume_body};
pub use request::{Body, Request};
pub use results::{Answer, Cursor, NextPage, Round, result_field, result_of_branch, round_fields};
pub use rewind::{Checkpoint, Checkpoints, Gates, heed_refusals, rewind};
pub use run::{Approval, Debouncing, Origin, Run, RunState, Trigger};
pub use scope::RunScope;

use crate::base::{Id, Json, Result, Time};
use crate::lang::SecretRef;
use crate::model::{Failure, Limits, State, Workflow, WorkflowName};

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
    /// It is read for the same reason.
    pub config: &'a State,
}

pub struct World<'a> {
    pub context: Context<'a>,
    pub now: Time,
    pub new_id: &'a mut dyn FnMut() -> Id,
    /// How many more steps may be entered before runs yield, so that a loop cannot hog a transaction.
    pub fuel: &'a mut u32,
}

/// What happened to a frame.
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
    /// None of the calls that [`Effect::DrainCalls`] has left is in flight any more.
    Drained,
    Callback {
        step: String,
        body: Json,
    },
    /// The event that its step awaits. It is a failure if the payload is lost.
    Event(Id, std::result::Result<Json, Failure>),
    /// None of the events so far is the one.
    NoEvent,
    Decision(Decision),
    ChildEnded(Box<ChildEnd>),
    BodyEnded(Box<BodyEnd>),
    /// One of its bodies is certain to fail, once that has cleaned up.
    BodyFailing,
    ChildFailing(Id),
    /// [`Effect::RetryCleanup`] has found no such frame.
    NothingToRetry,
    Evaluated(Box<Evaluated>),
    Cancel(Box<Cancel>),
}

pub struct ChildEnd {
    pub child: Id,
    pub result: std::result::Result<Json, Failure>,
    pub sensitive: Sensitive,
    pub aftermath: Aftermath,
    /// Itself and those below it, as far as they have failed to clean up.
    pub unclean: Vec<Id>,
}

impl Input {
    /// For a child that could not start, or has left nothing to go by.
    pub fn child_failed(child: Id, problem: String) -> Self {
        let (sensitive, aftermath, unclean) = Default::default();
        Self::ChildEnded(ChildEnd { child, result: Err(Failure::data(problem)), sensitive, aftermath, unclean }.into())
    }
}

/// What must happen in the same transaction as the run's new state.
#[derive(Clone)]
pub enum Effect {
    /// Make this round of the call of this branch or item. Any other call is item 0.
    Call(u32, Round),
    /// Have [`evaluate`] make the run's next move away from the writer, and give the run what comes of it.
    Evaluate,
    /// Give it a [`Input::Tick`], with the stored results of its step.
    ReadResults,
    DropCalls,
    /// Drop the calls that are not in flight, and tell it once the others have ended.
    DrainCalls,
    /// Save these fields of a body that has ended. `unfinished` is how many others are left.
    KeepResult {
        fields: String,
        is_private: bool,
        unfinished: u32,
    },
    DropResults,
    /// Have it wait for the events of its step that have this key, and answer with [`Input::Event`] or
    /// [`Input::NoEvent`].
    Listen(i64),
    /// Answer so once more, since its time is up.
    LookForEvent,
    StopListening,
    StartChild {
        id: Id,
        workflow: WorkflowName,
        input: Json,
        sensitive: bool,
        drains: bool,
    },
    ResumeChild(Id),
    CancelChild(Id, Box<Cancel>),
    /// If `may_be_kept`, one that had not finished may be stored under that index, and goes on in its place.
    StartBody {
        body: Box<NewBody>,
        may_be_kept: bool,
    },
    StopBodies(Box<Cancel>),
    /// Forget a frame that was kept for a redrive, or all of those that are directly inside this one.
    DropBody(Id),
    DropBodies,
    /// Give the frame around it [`Input::BodyFailing`] or [`Input::ChildFailing`].
    WarnParent,
    KeepUndo(Box<NewBody>),
    Checkpoint(Box<Checkpoint>),
    /// Have [`wake_undo`] start the newest of its undos.
    StartUndo(Box<Data>),
    /// Have [`resume_body`] take up an undo or a `finally` that has failed.
    RetryCleanup(FailedCleanup, Box<Data>),
}

#[derive(Clone, Copy)]
pub enum FailedCleanup {
    Frame(Id),
    /// The first that had failed before this event of the run, and has not been tried since.
    Before(u32),
}

#[derive(Clone, Default)]
pub struct Outcome {
    /// Already redacted.
    pub events: Vec<RecordedEvent>,
    pub effects: Vec<Effect>,
}

/// A frame as it is after one move.
#[derive(Clone)]
pub struct Evaluated {
    at: Instance,
    data: Data,
    outcome: Outcome,
}

impl Evaluated {
    pub fn size(&self) -> usize {
        self.data.size()
    }
}

/// The one transition function. An input that can come late changes nothing then, and any other is an error if the frame
/// does not wait for it.
pub fn advance(
    at: &mut Instance,
    data: &mut Data,
    workflow: &Workflow,
    input: Input,
    world: &mut World,
) -> Result<Outcome> {
    let budget = world.context.limits.trial();
    let (outcome, derived) = Default::default();
    let mut machine = machine::Machine { at, data, workflow, world, budget, outcome, derived };
    machine.take(input).map(|()| machine.outcome)
}

/// Makes the move that [`Effect::Evaluate`] was for, with the full budget. It takes at most one id.
pub fn evaluate(mut at: Instance, mut data: Data, workflow: &Workflow, world: &mut World) -> Result<Evaluated> {
    at.frame_mut().is_evaluating = false;
    let (budget, (outcome, derived)) = (world.context.limits.budget(), Default::default());
    let mut machine = machine::Machine { at: &mut at, data: &mut data, workflow, world, budget, outcome, derived };
    machine.make_move()?;
    let outcome = machine.outcome;
    Ok(Evaluated { at, data, outcome })
}
