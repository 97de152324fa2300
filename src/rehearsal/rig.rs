//! The daemon's own [`Core`], with a store in memory, no network, and a clock that jumps to what is due next.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rand::Rng;

use super::{backend, case};
use crate::base::{Duration, Error, Id, Json, Result, Time};
use crate::calls::{self, Attempt, Exchange, Prepared, Response, Unread};
use crate::engine::{Answer, CallEnd, Cancel, FrameId, Input, Instance, Origin, Phase, Trigger, WaitingFor};
use crate::model::{Key, OWNER, RunStatus, SyncOutcome, TreeName, WorkflowName};
use crate::runtime::{Call, Core, End, NewEvent, NewRun, Permit, Setup, Snapshot, Vault, Work};
use crate::settings::Settings;
use crate::store::{Owner, RunFilter, Store, Tx};

const PUBLIC_URL: &str = "https://hookwright.invalid";
/// A play may take this many transactions for each step that a run may enter. That ends retries that never do.
const TRANSACTIONS_PER_STEP: u32 = 3;
const FEWEST_TRANSACTIONS: u32 = 1000;

/// Something that the world does to the daemon.
pub enum Cue {
    /// With the only workflows that they may start, if that is not all.
    Events(Vec<NewEvent>, Option<Vec<WorkflowName>>),
    Sync(TreeName, SyncOutcome, Json),
    Start(WorkflowName, Json),
    Cancel(Id, Cancel),
    /// A request under a rate limit has left.
    Sent(Permit),
    Answer(Box<Call>, End),
    /// A decision or a callback, for one visit of a step. It comes to nothing if the run has moved on.
    Reply(Wait, Box<dyn Fn() -> Input + Send + Sync>),
}

/// One visit of a frame to a gate, or to a callback step behind it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Wait {
    pub frame: FrameId,
    visit: u32,
    pub is_gate: bool,
}

impl Wait {
    pub fn of(at: &Instance) -> Option<Self> {
        let (frame, is_gate) = (at.frame(), at.frame().waiting_for() == Some(WaitingFor::Approval));
        let waits = frame.is_paused && (is_gate || frame.waiting_for() == Some(WaitingFor::Callback));
        waits.then_some(Self { frame: at.frame_id(), visit: frame.visit, is_gate })
    }
}

/// What comes back for a request.
pub enum Reply {
    Response(Response),
    /// What the call's own terms would make of a response.
    Result(Answer),
}

impl Reply {
    /// With how long it takes.
    pub fn of(answer: &case::Answer, attempt: &Attempt, request: &Prepared) -> (Duration, Self) {
        let (took, response) = backend::respond(answer, attempt, request);
        (took, Self::Response(response))
    }
}

pub struct Rig {
    pub store: Store,
    core: Core,
    settings: Arc<Settings>,
    pub now: Time,
    /// By time, then by rank, and then in the order that they were made.
    cues: BTreeMap<Time, Vec<(u32, Cue)>>,
    /// What workflows have answered events.
    pub replies: Vec<Json>,
}

/// What an attempt at a call needs of the rig, so that whoever answers it is free to use that.
pub struct Caller {
    /// Whether a response may repeat the credentials of its connection, which then have to be taken out.
    pub may_echo: bool,
    snapshot: Arc<Snapshot>,
    settings: Arc<Settings>,
    now: Time,
}

impl Rig {
    pub fn open(
        settings: Arc<Settings>,
        secrets: HashMap<String, String>,
        random: Box<dyn Rng + Send>,
        now: Time,
    ) -> Result<Self> {
        let (store, connection) = Store::in_memory()?;
        let (vault, public_url) = (Vault { outside: secrets, ..Vault::default() }, Some(PUBLIC_URL.into()));
        let core = Core::open(connection, Setup { settings: settings.clone(), vault, public_url, random })?;
        Ok(Self { store, core, settings, now, cues: BTreeMap::new(), replies: Vec::new() })
    }

    /// As it was when it was opened, which costs far less than another.
    pub fn start_over(self, now: Time) -> Result<Self> {
        Ok(Self { core: self.core.start_over()?, now, cues: BTreeMap::new(), replies: Vec::new(), ..self })
    }

    pub fn most_turns(&self) -> u32 {
        self.settings.limits.max_steps_per_run.saturating_mul(TRANSACTIONS_PER_STEP).max(FEWEST_TRANSACTIONS)
    }

    pub fn cue(&mut self, delay: Duration, cue: Cue) {
        self.cue_ranked(delay, 0, cue);
    }

    fn cue_ranked(&mut self, delay: Duration, rank: u32, cue: Cue) {
        let cues = self.cues.entry(self.now + delay).or_default();
        cues.insert(cues.partition_point(|(other, _)| *other <= rank), (rank, cue));
    }

    /// `None` if nothing more can happen.
    pub fn next_due(&self) -> Option<Time> {
        self.core.next_due(self.now).into_iter().chain(self.cues.keys().next().copied()).min()
    }

    /// Whether the daemon itself has something to do now.
    pub fn is_busy(&self) -> bool {
        self.core.next_due(self.now).is_some_and(|due| due <= self.now)
    }

    /// One transaction, with what is due now. Returns the calls to make.
    pub fn turn(&mut self) -> Result<Vec<Call>> {
        // The daemon goes first, so that the order of things does not depend on how much fits in a transaction.
        let cues = if self.is_busy() { Vec::new() } else { self.cues.remove(&self.now).unwrap_or_default() };
        let (owner, mut replies) = (self.core.owner(), Vec::new());
        let calls = self.commit(|work| {
            let made = cues.iter().filter_map(|(_, cue)| perform(cue, work, owner).transpose());
            made.collect::<Result<_>>().map(|made| replies = made)
        });
        self.replies.append(&mut replies);
        calls
    }

    pub fn commit(&mut self, mut job: impl FnMut(&mut Work) -> Result<()> + Send) -> Result<Vec<Call>> {
        let committed = self.core.commit(&mut [&mut job], self.now);
        committed.results.into_iter().collect::<Result<()>>().map(|()| committed.calls)
    }

    pub fn caller(&self) -> Caller {
        Caller {
            may_echo: true,
            snapshot: self.core.snapshot().clone(),
            settings: self.settings.clone(),
            now: self.now,
        }
    }

    /// Of calls that end at the same time, that with the lowest `rank` does so first.
    pub fn end_call(&mut self, call: Call, (delay, end): (Duration, End), rank: u32) {
        call.permit.iter().for_each(|permit| self.cue(Duration::ZERO, Cue::Sent(permit.clone())));
        self.cue_ranked(delay, rank, Cue::Answer(Box::new(call), end));
    }
}

impl Caller {
    /// How long the call takes and how it ends, with `reply` in place of the network.
    pub fn attempt<E: From<Error>>(
        &self,
        call: &Call,
        mut reply: impl FnMut(&Attempt, &Prepared) -> std::result::Result<(Duration, Reply), E>,
    ) -> std::result::Result<(Duration, End), E> {
        let (context, budget) =
            (self.snapshot.context(&self.settings.limits, PUBLIC_URL), self.settings.limits.budget());
        if call.is_evaluation() {
            return Ok((Duration::ZERO, call.evaluate(context, self.now)?));
        }
        let (prepared, access) = calls::prepare_offline(&call.attempt, context, self.now, &budget);
        let mut next = Some(prepared);
        let derived = next.iter().flatten().find_map(|request| request.derived.clone());
        let (mut delay, mut response) = (Duration::ZERO, Response::None(Unread::TooLate));
        // A redirect that is followed takes the next reply.
        while let Some(request) = next.take() {
            match request {
                Err(failure) => response = Response::None(Unread::Failed(failure)),
                Ok(request) => match reply(&call.attempt, &request)? {
                    (took, Reply::Result(answer)) => {
                        let end =
                            CallEnd { outcome: Ok(answer), derived, may_have_effect: true, hold: None, record: None };
                        return Ok((took, End::Answered(end)));
                    }
                    (took, Reply::Response(given)) => {
                        delay = Duration::millis(delay.as_millis() + took.as_millis());
                        (next, response) = (request.redirected(&given), given);
                    }
                },
            }
        }
        let credentials = access.filter(|_| self.may_echo).map(|access| access.redactor([]).into());
        let exchange = Exchange { response, derived, credentials, record: None };
        Ok((delay, End::Answered(calls::judge(&call.attempt, &exchange, context, self.now + delay, &budget))))
    }
}

/// A frame that is between steps, or cleans up, still has the position of one.
pub fn is_in_step(at: &Instance) -> bool {
    at.frame().waiting_for().is_some() || matches!(at.frame().phase, Phase::FanOut(_) | Phase::Group { .. })
}

/// The oldest run's first.
pub fn live_frames(tx: &mut Tx) -> Result<Vec<Instance>> {
    let (mut runs, mut frames) = (Vec::new(), Vec::new());
    for status in [RunStatus::Running, RunStatus::Paused] {
        runs.extend(tx.runs(RunFilter { status: Some(status), ..RunFilter::default() }, Id::MAX, u32::MAX)?);
    }
    runs.sort_by_key(|run| run.id);
    for run in runs {
        let Some(run) = tx.run(run.id)? else { continue };
        let inner = tx.live_frames(run.id, u32::MAX)?.into_iter().map(|inner| Some(inner.into()));
        frames.extend([None].into_iter().chain(inner).map(|inner| Instance { run: run.clone(), inner }));
    }
    Ok(frames)
}

/// Returns the reply, if it is an event that gets one.
fn perform(cue: &Cue, work: &mut Work, owner: Owner) -> Result<Option<Json>> {
    let done = match cue {
        Cue::Events(events, only) => {
            let budget = work.settings().limits.budget();
            let mut matched =
                Vec::from_iter(events.iter().map(|it| it.clone().matched(&work.snapshot, work.now, &budget)));
            for (event, only) in matched.iter_mut().zip(only.iter().cycle()) {
                event.takers.retain(|taker| only.contains(&taker.workflow));
            }
            return work.accept_matched(&matched).map(|accepted| accepted?.reply);
        }
        Cue::Sync(tree, outcome, status) => work.announce_sync(tree, *outcome, status),
        Cue::Start(workflow, input) => {
            let definition = work.snapshot.state().get(&Key::runnable(workflow)).map(Arc::clone);
            let new = NewRun {
                workflow: workflow.clone(),
                definition: definition.ok_or_else(|| Error::internal("the case's workflow is not in its store"))?,
                input: input.clone(),
                principal: None,
                trigger: Trigger::Manual { by: OWNER.into(), rerun_of: None },
                origin: Origin::default(),
            };
            work.start(new).map(drop)
        }
        Cue::Cancel(run, cancel) => work.feed(FrameId::root(*run), Input::Cancel(cancel.clone().into())),
        Cue::Sent(permit) => work.use_permit(permit, work.now),
        Cue::Answer(call, end) => work.end_call(call, owner, end.clone()),
        Cue::Reply(wait, input) => match work.current(wait.frame)? {
            Some(at) if Wait::of(&at) == Some(*wait) => work.feed(wait.frame, input()),
            _ => Ok(()),
        },
    };
    done.map(|()| None)
}
