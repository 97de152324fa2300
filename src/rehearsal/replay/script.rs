//! What the world did to a run and its children, arranged for whoever comes to the same steps again.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Finding, Judged};
use crate::base::{Duration, Id, Json, Time};
use crate::engine::{RecordedEvent, Run, Trigger};
use crate::model::{Action, BodyKind, RunStatus, State, TaskEvent, Workflow};
use crate::rehearsal::recording::{Archive, Recording};
use crate::runtime::NewEvent;

/// Of one run, and of the histories of a run and its children together.
const MOST_ATTEMPTS: u32 = 5000;
const MOST_BYTES: usize = 64 << 20;
/// A step that ends later than this after its last answer has ended of something else.
const LONGEST_SAVE: Duration = Duration::seconds(1);

/// A step, and the branches and items that lead to it or to one of its calls.
pub type Spot = (String, Option<String>);

pub struct Script {
    /// The run's own, and then those of its children.
    pub takes: Vec<Take>,
    pub input: Json,
    /// Those that have woken or cancelled a run, as far as the log still has them.
    pub events: HashMap<Id, NewEvent>,
}

/// One recorded run. Each list in it has an entry for each visit, in order.
pub struct Take {
    pub run: Run,
    pub workflow: Arc<Workflow>,
    pub recording: Recording,
    /// The positions of the attempts.
    pub calls: HashMap<Spot, Vec<Vec<usize>>>,
    /// At a gate, or else for an event or a callback: the positions of the events from the wait's start on.
    pub waits: HashMap<(Spot, bool), Vec<Vec<usize>>>,
    /// The positions of the takes. `None` if retention has removed the run.
    pub children: HashMap<Spot, Vec<Option<usize>>>,
    /// By visit, the position of the event that has its result.
    pub completions: HashMap<u32, usize>,
    /// By the position of an attempt that has ended its step, that of the event which tells of this.
    ends: HashMap<usize, usize>,
}

pub fn spot(event: &RecordedEvent) -> Option<Spot> {
    Some((event.step.clone()?, event.item.clone()))
}

impl Script {
    /// `state` has the definitions that the run was on.
    pub fn read(archive: Archive, run: &Run, state: &State) -> Judged<Self> {
        let input = archive.input(run)?.unwrap_or_else(Json::null);
        let (mut script, mut room) = (Self { takes: Vec::new(), input, events: HashMap::new() }, MOST_BYTES);
        script.add(archive, run.clone(), state, &mut room)?;
        // The recorded input has the defaults of its time filled in, and the event has not.
        let has_defaults = script.takes[0].workflow.params.iter().any(|param| param.default.is_some());
        let own =
            if let Trigger::Event { id, .. } = run.state.trigger { Some(id).filter(|_| has_defaults) } else { None };
        let waking = script.takes.iter().flat_map(|take| &take.recording.events).filter_map(|event| event.event_id);
        for id in Vec::from_iter(waking.chain(script.cancelling_event()).chain(own)) {
            let stored = archive.store.read(|tx| tx.event(id)?.map(|it| Ok((tx.payload_of(&it)?, it))).transpose())?;
            let Some((payload, stored)) = stored else { continue };
            let event = NewEvent::stored(&stored, archive.redactor.json(&payload));
            if own == Some(id) && !stored.record.is_redacted {
                script.input = event.payload.clone();
            }
            script.events.insert(id, event);
        }
        Ok(script)
    }

    fn add(&mut self, archive: Archive, run: Run, state: &State, room: &mut usize) -> Judged<usize> {
        let workflow = state.runnable(&run.workflow).and_then(|definition| definition.workflow()).cloned();
        let workflow =
            workflow.ok_or_else(|| Finding::unknown("a definition that it ran on is not in its revision"))?;
        let recording = archive.recording(&run, MOST_ATTEMPTS, room)?;
        let recording = recording.ok_or_else(|| Finding::unknown("it is too large to be played"))?;
        let started = Vec::from_iter(recording.events.iter().filter(|event| event.child.is_some()).cloned());
        let position = self.takes.len();
        self.takes.push(Take::new(run, workflow, recording));
        for (spot, event) in started.iter().filter_map(|event| Some((spot(event)?, event))) {
            let child = archive.child(event)?.map(|child| self.add(archive, child, state, room)).transpose()?;
            self.takes[position].children.entry(spot).or_default().push(child);
        }
        Ok(position)
    }

    /// When the run has left the queue, if it has.
    pub fn start(&self) -> Option<Time> {
        self.takes[0].recording.events.iter().find(|it| it.status() == Some(RunStatus::Running))?.at
    }

    /// History names it only in words.
    pub fn cancelling_event(&self) -> Option<Id> {
        let by = self.takes[0].recording.events.last()?.by.as_ref()?;
        by.strip_prefix("the event ")?.split(' ').next()?.parse().ok()
    }

    /// The cancel itself is not on record, so this is when the first thing came of it.
    pub fn cancelled_at(&self, take: usize) -> Option<Time> {
        let Take { recording: Recording { events, .. }, children, .. } = &self.takes[take];
        let last = events.last().filter(|last| last.end() == Some(RunStatus::Cancelled))?;
        let begins_a_step = |it: &RecordedEvent| {
            it.body.is_none() && matches!(it.task(), Some(TaskEvent::Started | TaskEvent::AwaitingApproval))
        };
        let of_last_step = &events[events.iter().rposition(begins_a_step).unwrap_or(0)..];
        let is_effect = |it: &&RecordedEvent| {
            it.task() == Some(TaskEvent::Cancelled) || it.body.is_some_and(|body| body != BodyKind::Steps)
        };
        let own = of_last_step.iter().find(is_effect).unwrap_or(last).at;
        let of_children = children.values().flatten().flatten().filter_map(|child| self.cancelled_at(*child));
        of_children.filter(|at| Some(*at) >= of_last_step.first().and_then(|it| it.at)).chain(own).min()
    }
}

impl Take {
    fn new(run: Run, workflow: Arc<Workflow>, recording: Recording) -> Self {
        let (mut calls, mut waits, mut completions) =
            (HashMap::<_, Vec<Vec<usize>>>::new(), HashMap::<_, Vec<Vec<_>>>::new(), HashMap::new());
        for (position, attempt) in recording.attempts.iter().enumerate() {
            let visits = calls.entry((attempt.step.clone(), attempt.item.clone())).or_default();
            match visits.iter_mut().rfind(|visit| recording.attempts[visit[0]].visit == attempt.visit) {
                Some(visit) => visit.push(position),
                None => visits.push(vec![position]),
            }
        }
        let (mut open, mut ends, mut last_attempts) = (HashMap::new(), HashMap::new(), HashMap::new());
        for (position, attempt) in recording.attempts.iter().enumerate() {
            let last = last_attempts.entry(attempt.visit).or_insert((attempt.at + attempt.duration, position));
            *last = (attempt.at + attempt.duration, position).max(*last);
        }
        for (position, event) in recording.events.iter().enumerate() {
            let (Some(kind), Some(spot), Some(visit)) = (event.task(), spot(event), event.visit) else { continue };
            let waits_itself = || {
                workflow
                    .step(&spot.0)
                    .is_some_and(|it| matches!(it.action, Action::Callback { .. } | Action::Await { .. }))
            };
            if kind.ends_visit() && !waits_itself() {
                let last = last_attempts.get(&visit).filter(|(ended, _)| event.at <= Some(*ended + LONGEST_SAVE));
                ends.extend(last.map(|(_, attempt)| (*attempt, position)));
            }
            match kind {
                TaskEvent::Completed => drop(completions.insert(visit, position)),
                TaskEvent::Started if !waits_itself() => drop(open.remove(&visit)),
                TaskEvent::Started | TaskEvent::AwaitingApproval => {
                    let key = (spot, kind == TaskEvent::AwaitingApproval);
                    waits.entry(key.clone()).or_default().push(Vec::new());
                    open.insert(visit, key);
                }
                _ => {}
            }
            if let Some(wait) = open.get(&visit).and_then(|key| waits.get_mut(key)?.last_mut()) {
                wait.push(position);
            }
        }
        Self { run, workflow, recording, calls, waits, children: HashMap::new(), completions, ends }
    }

    /// When the run has taken an attempt's answer in, and after which of its events. Bodies can race for that.
    pub fn arrival(&self, attempt: usize) -> (Time, u32) {
        let (record, end) =
            (&self.recording.attempts[attempt], self.ends.get(&attempt).map(|at| &self.recording.events[*at]));
        ((record.at + record.duration).max(end.and_then(|it| it.at).unwrap_or_default()), end.map_or(0, |it| it.id))
    }
}
