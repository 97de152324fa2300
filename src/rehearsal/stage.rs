//! Plays one case on the daemon's own [`Core`], with a store in memory and a clock that jumps to what is due next.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use rand::SeedableRng;
use serde_json::json;

use super::backend::{self, Sent};
use super::cancels::{self, Cancels, Pending};
use super::case::{Answer, ByStep, Case, Decision, Document, Event};
use super::compare::Mistake;
use super::file::Spot;
use super::forms::Script;
use super::names::{Place, find_workflow};
use super::record::Record;
use super::votes::votes;
use super::{Tree, opening};
use crate::base::{Duration, Error, Id, Json, Result, Time};
use crate::calls::{self, Attempt, Exchange, Prepared, Response, Unread};
use crate::engine::{self, CallEnd, FrameId, Input, Instance, Origin, Phase, Trigger, WaitingFor};
use crate::model::TreeName;
use crate::model::{Gate, Key, OWNER, RunStatus, SyncOutcome, WorkflowName};
use crate::runtime::{Call, Core, End, NewEvent, NewRun, Permit, Setup, Vault, Work};
use crate::store::{Owner, RunFilter, Store, Tx};

/// 2030-01-01T00:00:00Z.
const USUAL_START: Time = Time(1_893_456_000_000);
/// A case may take this many transactions for each step that a run may enter. That ends retries that never do.
const TRANSACTIONS_PER_STEP: u32 = 3;
const FEWEST_TRANSACTIONS: u32 = 1000;

/// Something that the world does to the daemon.
enum Cue {
    /// With the only workflows that they may start, if that is not all.
    Events(Vec<NewEvent>, Option<Vec<WorkflowName>>),
    Sync(TreeName, SyncOutcome, Json),
    Start(WorkflowName, Json),
    /// A request under a rate limit has left.
    Sent(Permit),
    Answer(Box<Call>, End),
    /// A decision or a callback, for one visit of a step. It comes to nothing if the run has moved on.
    Reply(Wait, Box<dyn Fn() -> Input + Send + Sync>),
}

/// One visit of a frame to a gate, or to a callback step behind it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Wait {
    frame: FrameId,
    visit: u32,
    is_gate: bool,
}

impl Wait {
    fn of(at: &Instance) -> Option<Self> {
        let (frame, is_gate) = (at.frame(), at.frame().waiting_for() == Some(WaitingFor::Approval));
        let waits = frame.is_paused && (is_gate || frame.waiting_for() == Some(WaitingFor::Callback));
        waits.then_some(Self { frame: at.frame_id(), visit: frame.visit, is_gate })
    }
}

/// Why a case was not played to its end.
enum Halt {
    Mistake(Box<Mistake>),
    Fault(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

struct Stage<'a> {
    tree: &'a Tree,
    document: &'a Document,
    case: &'a Case,
    spot: Spot<'a>,
    store: Store,
    core: Core,
    now: Time,
    /// By time, and then in the order that they were made.
    cues: BTreeMap<Time, Vec<Cue>>,
    /// How often each script has been drawn on, by its section and key.
    turns: HashMap<(&'static str, &'a str), usize>,
    noticed: HashSet<Wait>,
    cancels: Cancels<'a>,
    /// Those that wait for a step, each with its position in the case.
    later_events: Vec<(usize, &'a Event)>,
    sent: Vec<Sent>,
    replies: Vec<Json>,
}

/// What happened, and the mistake that cut the case short, if one did.
pub fn play(tree: &Tree, document: &Document, case: &Case, spot: Spot) -> Result<(Record, Option<Mistake>)> {
    let (store, connection) = Store::in_memory()?;
    let outside = opening::secrets(&tree.stand_ins, [&document.secrets, &case.secrets]);
    let mut settings = tree.settings.clone();
    if case.isolated {
        Arc::make_mut(&mut settings).hooks.enabled = false;
    }
    let setup = Setup {
        settings,
        vault: Vault { outside, ..Vault::default() },
        public_url: Some("https://hookwright.invalid".into()),
        random: Box::new(rand::rngs::StdRng::seed_from_u64(0)),
    };
    let (core, now) = (Core::open(connection, setup)?, case.now.unwrap_or(USUAL_START));
    let (cues, turns, noticed, later_events, sent, replies) = Default::default();
    let cancels = Cancels::of(case, now);
    let mut stage = Stage {
        tree,
        document,
        case,
        spot,
        store,
        core,
        now,
        cues,
        turns,
        noticed,
        cancels,
        later_events,
        sent,
        replies,
    };
    let mistake = match stage.open().and_then(|()| stage.run()).and_then(|()| stage.close()) {
        Ok(()) => None,
        Err(Halt::Mistake(mistake)) => Some(*mistake),
        Err(Halt::Fault(error)) => return Err(error),
    };
    let record = stage.store.read(|tx| Record::read(tx, &tree.catalog.state, stage.sent, stage.now))?;
    Ok((Record { replies: stage.replies, ..record }, mistake))
}

impl<'a> Stage<'a> {
    fn open(&mut self) -> std::result::Result<(), Halt> {
        let (tree, case) = (self.tree, self.case);
        self.commit(|work| tree.install(work))?;
        let events = case.event.iter().flat_map(Script::entries);
        let is_started_otherwise = case.sync.is_some() || events.clone().any(|event| event.at.is_none());
        if let Some(name) = case.workflow.as_ref().filter(|_| case.input.is_some() || !is_started_otherwise) {
            let (name, _) = find_workflow(&tree.catalog.state, name).map_err(Error::invalid)?;
            self.cue(Duration::ZERO, Cue::Start(name, case.input.clone().unwrap_or(json!({})).into()));
        }
        for (position, event) in events.enumerate() {
            if event.at.is_some() { self.later_events.push((position, event)) } else { self.send(event)? }
        }
        if let Some(sync) = case.sync.as_ref().map(|sync| &sync.0) {
            let value = sync.value.clone().unwrap_or(json!({}));
            let named = value.get("tree").and_then(|name| name.as_str()?.parse().ok());
            let synced = named.unwrap_or_else(|| tree.home_of(&self.spot.says("").file.unwrap_or_default()));
            self.cue(Duration::ZERO, Cue::Sync(synced, sync.outcome, value.into()));
        }
        Ok(())
    }

    fn send(&mut self, event: &Event) -> Result<()> {
        let delay = event.after.unwrap_or_default();
        let events = opening::events(&self.tree.catalog.state, event, self.now + delay);
        let played = self.case.workflow.iter().filter_map(|name| find_workflow(&self.tree.catalog.state, name).ok());
        let only = self.case.isolated.then(|| played.map(|(name, _)| name).filter(|_| event.at.is_none()).collect());
        events.map(|events| self.cue(delay, Cue::Events(events, only))).map_err(|(_, problem)| Error::invalid(problem))
    }

    fn cue(&mut self, delay: Duration, cue: Cue) {
        self.cues.entry(self.now + delay).or_default().push(cue);
    }

    fn run(&mut self) -> std::result::Result<(), Halt> {
        let end = self.case.stop_after.map(|length| self.now + length);
        let most = self.tree.settings.limits.max_steps_per_run.saturating_mul(TRANSACTIONS_PER_STEP);
        for _ in 0..most.max(FEWEST_TRANSACTIONS) {
            let due = self.core.next_due(self.now);
            let times = [due, self.cancels.next_due(), self.cues.keys().next().copied()];
            let Some(next) = times.into_iter().flatten().min() else { return Ok(()) };
            if let Some(end) = end.filter(|end| next > *end) {
                self.now = end;
                return Ok(());
            }
            self.now = self.now.max(next);
            // The daemon goes first, so that the order of things does not depend on how much fits in a transaction.
            let is_busy = due.is_some_and(|due| due <= self.now);
            // A cancel goes next, so that one at a step comes before an answer that takes no time.
            if !is_busy && let Some(cancel) = self.cancels.take_due(self.now) {
                self.cancel(cancel)?;
            } else {
                let cues = if is_busy { Vec::new() } else { self.cues.remove(&self.now).unwrap_or_default() };
                let (owner, mut replies) = (self.core.owner(), Vec::new());
                self.commit(|work| {
                    let made = cues.iter().filter_map(|cue| perform(cue, work, owner).transpose());
                    made.collect::<Result<_>>().map(|made| replies = made)
                })?;
                self.replies.append(&mut replies);
            }
            self.notice_waits()?;
        }
        let message = "this case does not come to an end; give it stop_after, or answers that end its retries";
        Err(Halt::Mistake(Box::new(Mistake::plain(self.spot.key("name").says(message)))))
    }

    fn close(&self) -> std::result::Result<(), Halt> {
        if let Some((position, _)) = self.later_events.first() {
            let spot = self.spot.key("event").index(*position).key("at");
            return Err(Halt::Mistake(
                Mistake::plain(spot.says("this event is never sent: no run waited at that step")).into(),
            ));
        }
        self.cancels.missed().map_or(Ok(()), |(position, reason)| Err(self.not_cancelled(position, reason)))
    }

    fn cancel(&mut self, Pending { position, cancel, .. }: Pending) -> std::result::Result<(), Halt> {
        let named = self.case.workflow.as_ref().and_then(|name| find_workflow(&self.tree.catalog.state, name).ok());
        let target = self.store.read(|tx| cancels::target(tx, named.as_ref().map(|(name, _)| name), cancel.force))?;
        let run = target.map_err(|reason| self.not_cancelled(position, &reason))?;
        let cancel = engine::Cancel { by: OWNER.into(), is_forced: cancel.force, ..Default::default() };
        self.commit(|work| work.feed(FrameId::root(run), Input::Cancel(cancel.clone().into())))
    }

    fn not_cancelled(&self, position: usize, reason: &str) -> Halt {
        let spot = self.spot.key("cancel").index(position);
        Halt::Mistake(Box::new(Mistake::plain(spot.says(format!("this cancels nothing: {reason}")))))
    }

    fn commit(&mut self, mut job: impl FnMut(&mut Work) -> Result<()> + Send) -> std::result::Result<(), Halt> {
        let committed = self.core.commit(&mut [&mut job], self.now);
        committed.results.into_iter().collect::<Result<()>>()?;
        committed.calls.into_iter().try_for_each(|call| self.answer(call))
    }

    /// The next entry of the script whose key fits the place best, with that key and the entry's position.
    fn draw<T>(
        &mut self,
        section: &'static str,
        scripts: &'a ByStep<Script<T>>,
        place: &Place,
    ) -> Option<(&'a str, usize, &'a T)> {
        let (key, script) = place.keys().iter().find_map(|key| scripts.get_key_value(key))?;
        let turn = self.turns.entry((section, key)).or_default();
        let (position, entry) = script.at(*turn);
        *turn += 1;
        Some((key, position, entry))
    }

    fn answer(&mut self, call: Call) -> std::result::Result<(), Halt> {
        let budget = self.tree.settings.limits.budget();
        if call.is_evaluation() {
            let end = call.evaluate(self.core.context(), self.now)?;
            self.cue(Duration::ZERO, Cue::Answer(Box::new(call), end));
            return Ok(());
        }
        let (prepared, credentials) = calls::prepare_offline(&call.attempt, self.core.context(), self.now, &budget);
        let mut next = Some(prepared);
        call.permit.iter().for_each(|permit| self.cue(Duration::ZERO, Cue::Sent(permit.clone())));
        let derived = next.iter().flatten().find_map(|request| request.derived.clone());
        let (mut delay, mut response) = (Duration::ZERO, Response::None(Unread::TooLate));
        // A redirect that is followed takes the next answer.
        while let Some(request) = next.take() {
            match request {
                Err(failure) => response = Response::None(Unread::Failed(failure)),
                Ok(request) => {
                    let answer = self.answer_to(&call.attempt, &request)?;
                    if let Some(result) = &answer.result {
                        let (outcome, hold, record) =
                            (Ok(engine::Answer::Last(Some(result.clone().into()))), None, None);
                        let end = End::Answered(CallEnd { outcome, derived, may_have_effect: true, hold, record });
                        self.cue(answer.after.unwrap_or_default(), Cue::Answer(Box::new(call), end));
                        return Ok(());
                    }
                    let took;
                    (took, response) = backend::respond(answer, &call.attempt, &request);
                    (delay, next) =
                        (Duration::millis(delay.as_millis() + took.as_millis()), request.redirected(&response));
                }
            }
        }
        let exchange = Exchange { response, derived, credentials, record: None };
        let end = calls::judge(&call.attempt, &exchange, self.core.context(), self.now + delay, &budget);
        self.cue(delay, Cue::Answer(Box::new(call), End::Answered(end)));
        Ok(())
    }

    fn answer_to(&mut self, attempt: &Attempt, request: &Prepared) -> std::result::Result<&'a Answer, Halt> {
        let sent = Sent::of(attempt, request);
        let own = self.draw("steps", &self.case.steps, &sent.place);
        let Some((.., answer)) = own.or_else(|| self.draw("shared steps", &self.document.steps, &sent.place)) else {
            return Err(Halt::Mistake(Box::new(self.unlisted(&sent))));
        };
        self.sent.push(sent);
        Ok(answer)
    }

    fn unlisted(&self, Sent { place, method, url, body, .. }: &Sent) -> Mistake {
        let message = format!("{place} makes a call that has no answer; add \"{}: 200\" under steps", place.step);
        let spot = if self.case.steps.is_empty() { self.spot.key("name") } else { self.spot.key("steps") };
        Mistake::showing(spot.says(message), [format!("+ {method} {url}"), format!("+ {}", body.text())])
    }

    fn notice_waits(&mut self) -> std::result::Result<(), Halt> {
        if self.case.approvals.is_empty()
            && self.case.callbacks.is_empty()
            && !self.cancels.await_a_step()
            && self.later_events.is_empty()
        {
            return Ok(());
        }
        for at in self.store.read(live_frames)? {
            let tree = self.tree;
            let workflow = tree.catalog.state.runnable(&at.run.workflow).and_then(|it| it.workflow());
            let Some(step) = workflow.and_then(|workflow| at.step(workflow)).filter(|_| is_in_step(&at)) else {
                continue;
            };
            let (item, gate, step) = (at.item().map(Into::into), step.gate.as_ref(), step.name.to_string());
            let place = Place { workflow: at.run.workflow.clone(), step, item };
            self.cancels.reached(&place, self.now);
            let is_due = |(_, event): &mut (usize, &Event)| event.at.as_ref().is_some_and(|key| place.is_called(key));
            for (_, event) in Vec::from_iter(self.later_events.extract_if(.., is_due)) {
                self.send(event)?;
            }
            let Some(wait) = Wait::of(&at).filter(|wait| self.noticed.insert(*wait)) else { continue };
            if let Some(gate) = gate.filter(|_| wait.is_gate) {
                self.decide(wait, &place, gate)?;
            } else if let Some((.., callback)) = self.draw("callbacks", &self.case.callbacks, &place)
                && !callback.expires
            {
                let body = Json::from(callback.body.clone().unwrap_or(json!({})));
                let post = move || Input::Callback { step: place.step.clone(), body: body.clone() };
                self.cue(callback.after.unwrap_or_default(), Cue::Reply(wait, Box::new(post)));
            }
        }
        Ok(())
    }

    fn decide(&mut self, wait: Wait, place: &Place, gate: &Gate) -> std::result::Result<(), Halt> {
        let drawn = self.draw("approvals", &self.case.approvals, place);
        let Some((key, position, approval)) = drawn.filter(|(.., it)| it.decision != Decision::Expire) else {
            return Ok(());
        };
        let ballot = self.store.read(|tx| tx.data(wait.frame))?.kept.ballot.unwrap_or_default();
        let votes = votes(approval, (place, gate, &ballot), &self.tree.catalog.state).map_err(|(field, problem)| {
            Halt::Mistake(
                Mistake::plain(self.spot.key("approvals").key(key).index(position).key(field).says(problem)).into(),
            )
        })?;
        for vote in votes {
            self.cue(
                approval.after.unwrap_or_default(),
                Cue::Reply(wait, Box::new(move || Input::Decision(vote.clone()))),
            );
        }
        Ok(())
    }
}

/// A frame that is between steps, or cleans up, still has the position of one.
fn is_in_step(at: &Instance) -> bool {
    at.frame().waiting_for().is_some() || matches!(at.frame().phase, Phase::FanOut(_) | Phase::Group { .. })
}

/// The oldest run's first.
fn live_frames(tx: &mut Tx) -> Result<Vec<Instance>> {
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
        Cue::Sent(permit) => work.use_permit(permit, work.now),
        Cue::Answer(call, end) => work.end_call(call, owner, end.clone()),
        Cue::Reply(wait, input) => match work.current(wait.frame)? {
            Some(at) if Wait::of(&at) == Some(*wait) => work.feed(wait.frame, input()),
            _ => Ok(()),
        },
    };
    done.map(|()| None)
}
