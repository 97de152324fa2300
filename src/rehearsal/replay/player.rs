//! Plays one recorded run on a cast, and answers its calls from the record.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::answers::{NO_ANSWER, answer};
use super::script::{Script, Spot, spot};
use super::{Finding, Judged, Verdict};
use crate::base::{Duration, Error, Id, Result, Time};
use crate::calls::{Attempt, Prepared};
use crate::engine::{Cancel, Origin, RecordedEvent, Run};
use crate::model::{Name, RunStatus, TaskEvent, WorkflowName};
use crate::rehearsal::Tree;
use crate::rehearsal::backend::Sent;
use crate::rehearsal::names::key_within;
use crate::rehearsal::rig::{Cue, Reply, Rig};
use crate::runtime::{Call, NewRun};

/// One visit of a step to a call or a wait, in a way that means the same in both plays.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Turn {
    /// `None` in a child that the run did not have.
    pub take: Option<usize>,
    pub spot: Spot,
    pub kind: Need,
    /// From 0.
    pub number: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Need {
    Answer,
    Decision,
    /// An event or a callback.
    Message,
    Child,
}

/// What came of a play.
#[derive(Default)]
pub struct Outcome {
    /// The run itself, and then its children.
    pub runs: Vec<Ran>,
    /// The first request of each call, in order, with the name of its connection.
    pub requests: Vec<(Turn, Sent, Option<Name>)>,
    /// What it has waited for that is not on record.
    gaps: BTreeMap<Turn, Finding>,
    /// By take and attempt, how much later than its own duration says an answer came, as after a queue or a restart.
    lags: HashMap<(usize, usize), Duration>,
    contexts: HashMap<(usize, usize), String>,
}

pub struct Ran {
    pub run: Run,
    pub take: Option<usize>,
    pub events: Vec<RecordedEvent>,
}

impl Outcome {
    pub fn first_gap(&self) -> Option<Finding> {
        self.gaps.values().next().cloned()
    }
}

/// A visit whose end shows whether the record was enough for it.
pub(super) struct Proviso {
    pub run: Id,
    pub visit: u32,
    pub completes: bool,
    pub otherwise: Finding,
}

pub struct Player<'a> {
    pub(super) script: &'a Script,
    old: &'a Tree,
    pub(super) cast: &'a Tree,
    /// The play on the old definitions, unless this is that.
    first: Option<&'a Outcome>,
    pub(super) rig: &'a mut Rig,
    outcome: Outcome,
    /// For each played run, its take, and how far its history has been read for its children.
    takes: HashMap<Id, (Option<usize>, u32)>,
    visits: HashMap<(Id, Spot, Need), Vec<u32>>,
    pub(super) noticed: HashSet<(Id, u32, bool)>,
    /// When each recorded event has been sent, or will be.
    pub(super) sent_events: HashMap<Id, Time>,
    pub(super) provisos: Vec<Proviso>,
}

/// Why a call gets no reply.
enum Silent {
    Gap,
    Halt(Finding),
}

impl From<Error> for Silent {
    fn from(error: Error) -> Self {
        Self::Halt(error.into())
    }
}

impl<'a> Player<'a> {
    /// `old` is the cast that the run was on.
    pub fn play(
        script: &'a Script,
        [old, cast]: [&'a Tree; 2],
        first: Option<&'a Outcome>,
        rig: &'a mut Rig,
    ) -> Judged<Outcome> {
        let (outcome, takes, visits, noticed, sent_events, provisos) = Default::default();
        let mut player = Self { script, old, cast, first, rig, outcome, takes, visits, noticed, sent_events, provisos };
        player.run().and_then(|()| player.read_runs()).map(|()| player.outcome)
    }

    fn run(&mut self) -> Judged {
        let (mut calls, waits) = (self.start()?, self.has_waits());
        for _ in 0..self.rig.most_turns() {
            calls.into_iter().try_for_each(|call| self.make(call))?;
            if waits && self.rig.next_due().is_none_or(|due| due > self.rig.now) {
                self.notice_waits()?;
            }
            let Some(next) = self.rig.next_due() else { return Ok(()) };
            self.rig.now = self.rig.now.max(next);
            calls = self.rig.turn()?;
        }
        Err(Finding::unknown("it does not come to an end"))
    }

    fn start(&mut self) -> Result<Vec<Call>> {
        let (script, cast, mut id) = (self.script, self.cast, Id::default());
        let run = &script.takes[0].run;
        let definition =
            cast.catalog.state.runnable(&run.workflow).ok_or_else(|| Error::internal("its workflow is gone"))?;
        let calls = self.rig.commit(|work| {
            cast.install(work)?;
            // A child is played without its parent.
            let new = NewRun {
                workflow: run.workflow.clone(),
                definition: definition.clone(),
                input: script.input.clone(),
                principal: run.principal.clone(),
                trigger: run.first_trigger().clone(),
                origin: Origin { first_trigger: None, beginning: Some(Id::default()), ..run.state.origin.clone() },
            };
            work.start(new).map(|started| id = started)
        })?;
        self.takes.insert(id, (Some(0), 0));
        if let Some((at, last)) = script.cancelled_at(0).zip(script.takes[0].recording.events.last()) {
            let cue = match script.cancelling_event().and_then(|id| script.events.get(&id)) {
                Some(event) => Cue::Events(vec![event.clone()], Some(Vec::new())),
                None => Cue::Cancel(
                    id,
                    Cancel { by: last.by.clone().unwrap_or_default(), is_forced: last.forced, ..Cancel::default() },
                ),
            };
            self.rig.cue(at - self.rig.now, cue);
        }
        Ok(calls)
    }

    /// The recorded run that a played one stands for.
    fn take_of(&mut self, run: &Run) -> Result<Option<usize>> {
        if !self.takes.contains_key(&run.id)
            && let Some(parent) = run.parent().map(|id| self.rig.store.read(|tx| tx.run(id))).transpose()?.flatten()
        {
            let take = self.take_of(&parent)?;
            let read = self.takes.get(&parent.id).map_or(0, |(_, read)| *read);
            for event in self.rig.store.read(|tx| tx.history(parent.id, read, usize::MAX))? {
                self.takes.insert(parent.id, (take, event.id));
                let (Some(child), Some(spot), Some(visit)) = (event.child, spot(&event), event.visit) else { continue };
                let Turn { spot, number, .. } = self.turn(&parent, spot, Need::Child, visit)?;
                self.takes
                    .insert(child, (take.and_then(|it| *self.script.takes[it].children.get(&spot)?.get(number)?), 0));
            }
        }
        let take = self.takes.get(&run.id).and_then(|(take, _)| *take);
        Ok(take.filter(|take| self.script.takes[*take].run.workflow == run.workflow))
    }

    pub(super) fn turn(&mut self, run: &Run, spot: Spot, kind: Need, visit: u32) -> Result<Turn> {
        let take = self.take_of(run)?;
        let visits = self.visits.entry((run.id, spot.clone(), kind)).or_default();
        visits.extend((visits.last() != Some(&visit)).then_some(visit));
        Ok(Turn { take, spot, kind, number: visits.len() - 1 })
    }

    /// Passes over the recorded visit that a wait has just been taken for.
    pub(super) fn skip_turn(&mut self, run: Id, turn: &mut Turn) {
        let visits = self.visits.entry((run, turn.spot.clone(), turn.kind)).or_default();
        visits.extend(visits.last().copied());
        turn.number += 1;
    }

    pub(super) fn unknown(&self, run: &Run, spot: &Spot, why: impl Into<String>) -> Finding {
        Finding::new(Verdict::Unknown, Some(place(self.script, &run.workflow, spot)), why)
    }

    /// The real run has left some things waiting too, when it was cancelled or failed elsewhere. Any other gap ends the play.
    pub(super) fn leave_waiting(&mut self, run: &Run, turn: Turn, why: impl Into<String>) -> Judged {
        let finding = self.unknown(run, &turn.spot, why);
        if self.first.is_some_and(|first| !first.gaps.contains_key(&turn)) {
            return Err(self.certain_failure()?.unwrap_or(finding));
        }
        self.outcome.gaps.insert(turn, finding);
        Ok(())
    }

    /// A run that completed, and is now cleaning up after a failure, fails whatever its cleaning up is answered.
    fn certain_failure(&self) -> Result<Option<Finding>> {
        let has_completed =
            self.first.and_then(|it| it.runs.first()).is_some_and(|it| it.run.status == RunStatus::Completed);
        let root = self.takes.keys().min().filter(|_| has_completed && self.outcome.gaps.is_empty());
        let run = root.map(|id| self.rig.store.read(|tx| tx.run(*id))).transpose()?.flatten();
        let failure = run.as_ref().and_then(|run| run.state.root.ending.as_ref()?.failure());
        Ok(failure.map(|failure| Finding::new(Verdict::Failing, failure.step.clone(), &failure.message)))
    }

    fn make(&mut self, call: Call) -> Judged {
        let (mut caller, mut rank) = (self.rig.caller(), 0);
        // They were taken out before anything was recorded.
        caller.may_echo = false;
        match caller.attempt(&call, |attempt, request| self.reply(attempt, request, &mut rank)) {
            Ok(end) => self.rig.end_call(call, end, rank),
            Err(Silent::Gap) => {}
            Err(Silent::Halt(finding)) => return Err(finding),
        }
        Ok(())
    }

    fn reply(
        &mut self,
        attempt: &Attempt,
        request: &Prepared,
        rank: &mut u32,
    ) -> std::result::Result<(Duration, Reply), Silent> {
        let (run, visit, sent) = (&attempt.at.run, attempt.at.frame().visit, Sent::of(attempt, request));
        let turn = self.turn(run, (sent.place.step.clone(), sent.place.item.clone()), Need::Answer, visit)?;
        if (attempt.round.number, attempt.number) == (0, 1) {
            self.outcome.requests.push((turn.clone(), sent, attempt.call().connection.clone()));
        }
        let script = self.script;
        let found = turn.take.ok_or(NO_ANSWER).and_then(|at| {
            let take = &script.takes[at];
            let attempts = take.calls.get(&turn.spot).and_then(|visits| visits.get(turn.number)).ok_or(NO_ANSWER)?;
            let is_it = |it: &&usize| {
                let record = &take.recording.attempts[**it];
                (record.round, record.attempt) == (attempt.round.number, attempt.number)
            };
            // After a crash an attempt is made again, and only the last has counted.
            let position = *attempts.iter().rfind(is_it).ok_or(NO_ANSWER)?;
            Ok(((at, position), answer((take, &self.old.catalog.state), (attempts, position), attempt, request)?))
        });
        let (key @ (take, position), answered) = match found {
            Ok(found) => found,
            Err(why) => return Err(self.leave_waiting(run, turn, why).map_or_else(Silent::Halt, |()| Silent::Gap)),
        };
        if let Some(context) = answered.context {
            if self.first.is_some_and(|first| first.contexts.get(&key).is_some_and(|then| *then != context)) {
                let why = "what it makes of the response depends on other data now, and the response is not on record";
                return Err(Silent::Halt(self.unknown(run, &turn.spot, why)));
            }
            self.outcome.contexts.insert(key, context);
        }
        if answered.is_made_up {
            let otherwise = self.unknown(run, &turn.spot, "its step did not complete, so its result is not on record");
            self.provisos.push(Proviso { run: run.id, visit, completes: false, otherwise });
        }
        let arrived;
        (arrived, *rank) = script.takes[take].arrival(position);
        let lag = match self.first {
            Some(first) => first.lags.get(&key).copied().unwrap_or_default(),
            None => *self.outcome.lags.entry(key).or_insert(arrived - (self.rig.now + answered.took)),
        };
        Ok((Duration::millis(answered.took.as_millis() + lag.as_millis()), answered.reply))
    }

    fn read_runs(&mut self) -> Judged {
        let runs = self.rig.store.read(|tx| {
            let ids = tx.runs_within(&(Id::default()..=Id::MAX), u32::MAX)?.into_iter().map(|(id, _)| id);
            let mut ids = Vec::from_iter(ids);
            ids.sort();
            ids.into_iter().map(|id| Ok((tx.run(id)?, tx.history(id, 0, usize::MAX)?))).collect::<Result<Vec<_>>>()
        })?;
        for (run, events) in runs.into_iter().filter_map(|(run, events)| Some((run?, events))) {
            let take = self.take_of(&run)?;
            self.outcome.runs.push(Ran { run, take, events });
        }
        let events = self.outcome.runs.iter().flat_map(|ran| ran.events.iter().map(|event| (ran.run.id, event)));
        let completions = events.filter(|(_, event)| event.task() == Some(TaskEvent::Completed));
        let completed: HashSet<_> = completions.map(|(run, event)| (run, event.visit)).collect();
        if let Some(broken) =
            self.provisos.iter().find(|it| completed.contains(&(it.run, Some(it.visit))) != it.completes)
        {
            return Err(broken.otherwise.clone());
        }
        match self.outcome.runs.first().is_some_and(|ran| ran.run.status.has_ended()) {
            true => Ok(()),
            false => Err(self.outcome.first_gap().unwrap_or_else(|| Finding::unknown("it does not come to an end"))),
        }
    }
}

/// As a case names it.
pub fn place(script: &Script, workflow: &WorkflowName, (step, item): &Spot) -> String {
    key_within(&script.takes[0].run.workflow, workflow, step, item.as_deref())
}
