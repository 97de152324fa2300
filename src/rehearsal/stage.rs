//! Plays one case on a [`Rig`].

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rand::SeedableRng;
use serde_json::json;

use super::backend::Sent;
use super::cancels::{self, Cancels, Pending};
use super::case::{Answer, Case, Decision, Document, Event};
use super::compare::Mistake;
use super::expect::ByStep;
use super::file::Spot;
use super::forms::Script;
use super::names::{Place, find_workflow};
use super::record::Record;
use super::rig::{Cue, Reply, Rig, Wait, is_in_step, live_frames};
use super::votes::votes;
use super::{Tree, opening};
use crate::base::{Duration, Error, Json, Result, Time};
use crate::calls::{Attempt, Prepared};
use crate::engine::{self, FrameId, Input};
use crate::model::{Gate, OWNER};
use crate::runtime::{Call, Work};

/// 2030-01-01T00:00:00Z.
const USUAL_START: Time = Time(1_893_456_000_000);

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
    rig: Rig,
    /// How often each script has been drawn on, by its section and key.
    turns: HashMap<(&'static str, &'a str), usize>,
    noticed: HashSet<Wait>,
    cancels: Cancels<'a>,
    /// Those that wait for a step, each with its position in the case.
    later_events: Vec<(usize, &'a Event)>,
    sent: Vec<Sent>,
}

/// What happened, and the mistake that cut the case short, if one did.
pub fn play(tree: &Tree, document: &Document, case: &Case, spot: Spot) -> Result<(Record, Option<Mistake>)> {
    let outside = opening::secrets(&tree.stand_ins, [&document.secrets, &case.secrets]);
    let mut settings = tree.settings.clone();
    if case.isolated {
        Arc::make_mut(&mut settings).hooks.enabled = false;
    }
    let (random, now) = (Box::new(rand::rngs::StdRng::seed_from_u64(0)), case.now.unwrap_or(USUAL_START));
    let (rig, cancels) = (Rig::open(settings, outside, random, now)?, Cancels::of(case, now));
    let (turns, noticed, later_events, sent) = Default::default();
    let mut stage = Stage { tree, document, case, spot, rig, turns, noticed, cancels, later_events, sent };
    let mistake = match stage.open().and_then(|()| stage.run()).and_then(|()| stage.close()) {
        Ok(()) => None,
        Err(Halt::Mistake(mistake)) => Some(*mistake),
        Err(Halt::Fault(error)) => return Err(error),
    };
    let record = stage.rig.store.read(|tx| Record::read(tx, &tree.catalog.state, stage.sent, stage.rig.now))?;
    Ok((Record { replies: stage.rig.replies, ..record }, mistake))
}

impl<'a> Stage<'a> {
    fn open(&mut self) -> std::result::Result<(), Halt> {
        let (tree, case) = (self.tree, self.case);
        self.commit(|work| tree.install(work))?;
        let events = case.event.iter().flat_map(Script::entries);
        let is_started_otherwise = case.sync.is_some() || events.clone().any(|event| event.at.is_none());
        if let Some(name) = case.workflow.as_ref().filter(|_| case.input.is_some() || !is_started_otherwise) {
            let (name, _) = find_workflow(&tree.catalog.state, name).map_err(Error::invalid)?;
            self.rig.cue(Duration::ZERO, Cue::Start(name, case.input.clone().unwrap_or(json!({})).into()));
        }
        for (position, event) in events.enumerate() {
            if event.at.is_some() { self.later_events.push((position, event)) } else { self.send(event)? }
        }
        if let Some(sync) = case.sync.as_ref().map(|sync| &sync.0) {
            let value = sync.value.clone().unwrap_or(json!({}));
            let named = value.get("tree").and_then(|name| name.as_str()?.parse().ok());
            let synced = named.unwrap_or_else(|| tree.home_of(&self.spot.says("").file.unwrap_or_default()));
            self.rig.cue(Duration::ZERO, Cue::Sync(synced, sync.outcome, value.into()));
        }
        Ok(())
    }

    fn send(&mut self, event: &Event) -> Result<()> {
        let delay = event.after.unwrap_or_default();
        let events = opening::events(&self.tree.catalog.state, event, self.rig.now + delay);
        let played = self.case.workflow.iter().filter_map(|name| find_workflow(&self.tree.catalog.state, name).ok());
        let only = self.case.isolated.then(|| played.map(|(name, _)| name).filter(|_| event.at.is_none()).collect());
        events
            .map(|events| self.rig.cue(delay, Cue::Events(events, only)))
            .map_err(|(_, problem)| Error::invalid(problem))
    }

    fn run(&mut self) -> std::result::Result<(), Halt> {
        let end = self.case.stop_after.map(|length| self.rig.now + length);
        for _ in 0..self.rig.most_turns() {
            let Some(next) = self.rig.next_due().into_iter().chain(self.cancels.next_due()).min() else {
                return Ok(());
            };
            if let Some(end) = end.filter(|end| next > *end) {
                self.rig.now = end;
                return Ok(());
            }
            self.rig.now = self.rig.now.max(next);
            // A cancel goes before other cues, so that one at a step comes before an answer that takes no time.
            if !self.rig.is_busy()
                && let Some(cancel) = self.cancels.take_due(self.rig.now)
            {
                self.cancel(cancel)?;
            } else {
                let calls = self.rig.turn()?;
                self.answer(calls)?;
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
        let target =
            self.rig.store.read(|tx| cancels::target(tx, named.as_ref().map(|(name, _)| name), cancel.force))?;
        let run = target.map_err(|reason| self.not_cancelled(position, &reason))?;
        let cancel = engine::Cancel { by: OWNER.into(), is_forced: cancel.force, ..Default::default() };
        self.commit(|work| work.feed(FrameId::root(run), Input::Cancel(cancel.clone().into())))
    }

    fn not_cancelled(&self, position: usize, reason: &str) -> Halt {
        let spot = self.spot.key("cancel").index(position);
        Halt::Mistake(Box::new(Mistake::plain(spot.says(format!("this cancels nothing: {reason}")))))
    }

    fn commit(&mut self, job: impl FnMut(&mut Work) -> Result<()> + Send) -> std::result::Result<(), Halt> {
        let calls = self.rig.commit(job)?;
        self.answer(calls)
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

    fn answer(&mut self, calls: Vec<Call>) -> std::result::Result<(), Halt> {
        for call in calls {
            let end = self.rig.caller().attempt(&call, |attempt, request| {
                let answer = self.answer_to(attempt, request)?;
                Ok::<_, Halt>(match &answer.result {
                    Some(result) => (
                        answer.after.unwrap_or_default(),
                        Reply::Result(engine::Answer::Last(Some(result.clone().into()))),
                    ),
                    None => Reply::of(answer, attempt, request),
                })
            })?;
            self.rig.end_call(call, end, 0);
        }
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
        for at in self.rig.store.read(live_frames)? {
            let tree = self.tree;
            let workflow = tree.catalog.state.runnable(&at.run.workflow).and_then(|it| it.workflow());
            let Some(step) = workflow.and_then(|workflow| at.step(workflow)).filter(|_| is_in_step(&at)) else {
                continue;
            };
            let (item, gate, step) = (at.item().map(Into::into), step.gate.as_ref(), step.name.to_string());
            let place = Place { workflow: at.run.workflow.clone(), step, item };
            self.cancels.reached(&place, self.rig.now);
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
                self.rig.cue(callback.after.unwrap_or_default(), Cue::Reply(wait, Box::new(post)));
            }
        }
        Ok(())
    }

    fn decide(&mut self, wait: Wait, place: &Place, gate: &Gate) -> std::result::Result<(), Halt> {
        let drawn = self.draw("approvals", &self.case.approvals, place);
        let Some((key, position, approval)) = drawn.filter(|(.., it)| it.decision != Decision::Expire) else {
            return Ok(());
        };
        let ballot = self.rig.store.read(|tx| tx.data(wait.frame))?.kept.ballot.unwrap_or_default();
        let votes = votes(approval, (place, gate, &ballot), &self.tree.catalog.state).map_err(|(field, problem)| {
            Halt::Mistake(
                Mistake::plain(self.spot.key("approvals").key(key).index(position).key(field).says(problem)).into(),
            )
        })?;
        for vote in votes {
            self.rig.cue(
                approval.after.unwrap_or_default(),
                Cue::Reply(wait, Box::new(move || Input::Decision(vote.clone()))),
            );
        }
        Ok(())
    }
}
