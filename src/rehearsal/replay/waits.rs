//! Gives a played run the decisions, callbacks and events that the real one got, as long after it began to wait.

use super::player::{Need, Player, Proviso, Turn};
use super::script::Take;
use super::{Judged, cast};
use crate::base::{Duration, Json, Node};
use crate::engine::{Decision, Input, Instance, RecordedEvent, Voter, WaitingFor};
use crate::model::{Action, Actor, ErrorType, Gate, Step, TaskEvent};
use crate::rehearsal::rig::{Cue, Wait, live_frames};
use crate::runtime::NewEvent;

/// One recorded wait.
struct Waited<'a> {
    step: &'a Step,
    events: Vec<&'a RecordedEvent>,
}

impl<'a> Waited<'a> {
    fn of(take: &'a Take, turn: &Turn) -> Option<Self> {
        let positions = take.waits.get(&(turn.spot.clone(), turn.kind == Need::Decision))?.get(turn.number)?;
        let events = positions.iter().map(|at| &take.recording.events[*at]).collect();
        Some(Self { step: take.workflow.step(&turn.spot.0)?, events })
    }

    fn find(&self, kind: TaskEvent) -> Option<&'a RecordedEvent> {
        self.events.iter().copied().find(|event| event.task() == Some(kind))
    }

    /// A callback step waits only once it has made its own call.
    fn delay(&self, event: &RecordedEvent) -> Duration {
        let since = self.find(TaskEvent::Paused).or(self.events.first().copied()).and_then(|it| it.at);
        event.at.zip(since).map(|(at, since)| at - since).unwrap_or_default()
    }

    /// Whether it is on record that nothing more came within the time that `step` allows.
    fn has_outlasted(&self, step: &Step, kind: Need) -> bool {
        let has_expired = self.find(TaskEvent::Failed).is_some_and(|it| it.error_type == Some(ErrorType::Timeout));
        has_expired && timeout(step, kind).zip(timeout(self.step, kind)).is_some_and(|(now, then)| now <= then)
    }
}

fn timeout(step: &Step, kind: Need) -> Option<Duration> {
    match (&step.action, kind) {
        (_, Need::Decision) => step.gate.as_ref()?.timeout,
        (Action::Callback { timeout, .. } | Action::Await { timeout, .. }, _) => *timeout,
        _ => None,
    }
}

impl<'a> Player<'a> {
    pub(super) fn has_waits(&self) -> bool {
        let mut steps = self.cast.catalog.state.runnables().flat_map(|(_, definition)| definition.steps());
        steps.any(|step| step.gate.is_some() || matches!(step.action, Action::Callback { .. } | Action::Await { .. }))
    }

    pub(super) fn notice_waits(&mut self) -> Judged {
        for at in self.rig.store.read(live_frames)?.into_iter().filter(|at| at.frame().is_paused) {
            let kind = match at.frame().waiting_for() {
                Some(WaitingFor::Approval) => Need::Decision,
                Some(WaitingFor::Callback | WaitingFor::Event) => Need::Message,
                _ => continue,
            };
            let step = cast::workflow(self.cast, &at.run.workflow).and_then(|workflow| at.step(workflow));
            let is_new = self.noticed.insert((at.run.id, at.frame().visit, kind == Need::Decision));
            if let Some(step) = step.filter(|_| is_new) {
                self.notice(&at, step, kind)?;
            }
        }
        Ok(())
    }

    fn notice(&mut self, at: &Instance, step: &Step, kind: Need) -> Judged {
        let mut turn =
            self.turn(&at.run, (step.name.to_string(), at.item().map(Into::into)), kind, at.frame().visit)?;
        let (take, now) = (turn.take.map(|take| &self.script.takes[take]), self.rig.now);
        let waited = loop {
            let waited = take.and_then(|take| Waited::of(take, &turn));
            // A visit that has found its event there already was never seen to wait.
            let event = waited.as_ref().and_then(|it| it.find(TaskEvent::Completed)?.event_id);
            match event.and_then(|id| self.sent_events.get(&id)).is_some_and(|sent| *sent < now) {
                true => self.skip_turn(at.run.id, &mut turn),
                false => break waited,
            }
        };
        let gate = step.gate.as_ref().filter(|_| kind == Need::Decision);
        let is_settled = match (&waited, gate) {
            (None, _) => false,
            (Some(waited), Some(gate)) => self.vote(at, gate, waited, &turn)?,
            (Some(waited), None) => self.send(at, step, waited, &turn),
        };
        if is_settled || waited.is_some_and(|waited| waited.has_outlasted(step, kind)) {
            return Ok(());
        }
        let what = if gate.is_some() {
            "a decision"
        } else if step.awaited().is_some() {
            "an event"
        } else {
            "a callback"
        };
        self.leave_waiting(&at.run, turn, format!("it waits for {what} that is not on record"))
    }

    /// Returns whether that decides the gate.
    fn vote(&mut self, at: &Instance, gate: &Gate, waited: &Waited, turn: &Turn) -> Judged<bool> {
        let Some(wait) = Wait::of(at) else { return Ok(false) };
        let ballot = self.rig.store.read(|tx| tx.data(wait.frame))?.kept.ballot.unwrap_or_default();
        let is_vote = |it: &&&RecordedEvent| {
            matches!(it.task(), Some(TaskEvent::PartlyApproved | TaskEvent::Approved | TaskEvent::Rejected))
        };
        for (event, count) in waited.events.iter().filter(is_vote).zip(1..) {
            let (value, approved) =
                (event.value.clone().unwrap_or_else(Json::null), event.task() != Some(TaskEvent::Rejected));
            let text = |field| value.node().get(field).and_then(Node::as_str).map(String::from);
            let (by, mut fields) = (text("by").unwrap_or_default(), None);
            let voter = Voter::in_person(Actor::subject_in(&by));
            if approved {
                let declared = gate
                    .terms
                    .fields
                    .iter()
                    .filter_map(|it| Some((&*it.name, value.node().get("fields")?.get(&it.name)?)));
                let allowed = ballot.check(gate, &voter, &self.cast.catalog.state);
                let settled = allowed.and_then(|()| ballot.fields_with(gate, &Json::object(declared)));
                fields = settled
                    .map_err(|why| self.unknown(&at.run, &turn.spot, format!("its approval would not count: {why}")))?;
            }
            let vote = Decision { approved, by, reason: text("reason"), voters: voter.subjects(), fields };
            self.rig.cue(waited.delay(event), Cue::Reply(wait, Box::new(move || Input::Decision(vote.clone()))));
            if !approved || count >= gate.terms.count {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether there was a callback or an event.
    fn send(&mut self, at: &Instance, step: &Step, waited: &Waited, turn: &Turn) -> bool {
        let Some(end) = waited.find(TaskEvent::Completed) else { return false };
        let (payload, delay) = (end.value.clone().unwrap_or_else(Json::null), waited.delay(end));
        match (Wait::of(at), waited.step.awaited().zip(end.event_id)) {
            (Some(wait), None) => {
                let step = step.name.to_string();
                self.rig.cue(
                    delay,
                    Cue::Reply(wait, Box::new(move || Input::Callback { step: step.clone(), body: payload.clone() })),
                );
            }
            // It goes in as any event does, so the new `match` has its say.
            (None, Some((rule, id))) => {
                if self.sent_events.insert(id, self.rig.now + delay).is_none() {
                    let r#type =
                        self.script.events.get(&id).map_or_else(|| rule.events.sample(), |it| it.r#type.clone());
                    self.rig.cue(
                        delay,
                        Cue::Events(vec![NewEvent::plain(&rule.source, &r#type, payload)], Some(Vec::new())),
                    );
                }
                if step.awaited().map(Json::of).is_none_or(|new| new.text() != Json::of(rule).text()) {
                    let otherwise =
                        self.unknown(&at.run, &turn.spot, "the event that woke it no longer does, and another may");
                    self.provisos.push(Proviso { run: at.run.id, visit: at.frame().visit, completes: true, otherwise });
                }
            }
            _ => return false,
        }
        true
    }
}
