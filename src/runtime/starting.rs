//! Whether and when an event starts a workflow that takes it: repeats, `dedupe` and `debounce`.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::follow_up::FollowUp;
use super::metrics::Note;
use super::runs::{Open, runnable};
use super::{NewEvent, NewRun, Work};
use crate::base::{Duration, Id, Result, Time, shortened};
use crate::engine::{Cancel, Debouncing, FrameId, Input, Origin, Trigger};
use crate::lang::EventScope;
use crate::model::{Debounce, Definition, Keys, Workflow, WorkflowName};
use crate::store::{EventMatch, Reason, Tx, Wait};

const LONGEST_SHOWN_KEY: usize = 80;

/// A workflow or a handler that takes an event's type, and whose filter is not false.
pub struct Taker {
    pub workflow: WorkflowName,
    pub(super) definition: Arc<Definition>,
    /// The event's keys, or why the filter cannot tell.
    pub keys: std::result::Result<Keys, String>,
}

/// Who has an event matched again.
#[derive(Clone)]
pub struct Replay {
    pub by: String,
    /// Whether they have asked for this very event, and so for it even if it was dropped.
    pub is_named: bool,
}

/// Keys are hashed, which bounds their length and keeps payload data out of the index.
pub(super) fn scoped_key(scope: &str, key: &str) -> String {
    hex::encode(&Sha256::digest(format!("{scope}:{key}"))[..20])
}

/// Why a workflow that listens to an event's source does not take it.
pub fn why_not(workflow: &Workflow, event: &EventScope) -> (Reason, String) {
    if let Some(why) = workflow.events.why_not(event.event.r#type.unwrap_or_default()) {
        return (Reason::Type, why);
    }
    let Some(filter) = &workflow.filter else { return (Reason::Filter, String::new()) };
    (Reason::Filter, filter.why_false(event).unwrap_or_else(|| format!("its filter was false: {filter}")))
}

impl Taker {
    pub(super) fn of(name: &WorkflowName, definition: &Arc<Definition>, event: &EventScope) -> Option<Self> {
        let workflow = definition.workflow()?;
        event.budget.refill();
        let keys = workflow.accepts(event).map(|accepts| accepts.then(|| workflow.keys_of(event)));
        Some(Self { workflow: name.clone(), definition: definition.clone(), keys: keys.transpose()? })
    }

    pub fn dedupe_key(&self) -> Option<String> {
        Some(scoped_key(&format!("{}/dedupe", self.workflow), self.keys.as_ref().ok()?.dedupe.as_ref()?))
    }

    pub fn delivery_key(&self) -> Option<String> {
        Some(scoped_key(&self.workflow, self.keys.as_ref().ok()?.delivery.as_ref()?))
    }

    pub fn dedupe_window(&self) -> Option<Duration> {
        Some(self.definition.workflow()?.dedupe.as_ref()?.window)
    }

    /// The run within whose `dedupe` window an event of that time falls, and the end of that. A replayed one is also a
    /// repeat if it came as shortly before.
    pub fn dedupe_holder(&self, tx: &mut Tx, at: Time, is_replayed: bool) -> Result<Option<(Id, Time)>> {
        let Some((key, window)) = self.dedupe_key().zip(self.dedupe_window()) else { return Ok(None) };
        let of_replays = is_replayed.then(|| tx.dedupe_holder(&key_for_replays(&key))).transpose()?.flatten();
        let is_near = |(_, began): &(Id, Time)| at < *began + window && (!is_replayed || *began < at + window);
        Ok(tx
            .dedupe_holder(&key)?
            .into_iter()
            .chain(of_replays)
            .find(is_near)
            .map(|(run, began)| (run, began + window)))
    }
}

/// What a replayed event holds while a newer one has its `dedupe` key.
fn key_for_replays(key: &str) -> String {
    scoped_key("replayed", key)
}

impl Work<'_> {
    /// Starts a run, unless one of its workflow was started with the same key. Returns it, and whether it is that one.
    pub fn start_once(&mut self, new: NewRun, key: Option<&str>) -> Result<(Id, bool)> {
        let id = self.new_id();
        if let Some(key) = key
            && let Some(first) = self.tx.claim_key(&scoped_key(&format!("{}/runs", new.workflow), key), id)?
        {
            return Ok((first, true));
        }
        Ok((self.start_as(id, new)??, false))
    }

    pub(super) fn start_for_event(
        &mut self,
        (id, event): (Id, &NewEvent),
        taker: &Taker,
        replay: Option<&Replay>,
    ) -> Result<EventMatch> {
        let (Taker { workflow: name, definition, keys }, snapshot) = (taker, self.snapshot.clone());
        let outcome = |run, reason, message: &str| {
            Ok(EventMatch { workflow: name.clone(), run, reason, message: snapshot.secrets.redactor.message(message) })
        };
        let keys = match keys {
            Ok(keys) => keys,
            Err(problem) => {
                let message = snapshot.secrets.redactor.message(problem);
                self.notes.push(Note::FilterFailed { event: id, workflow: name.clone(), problem: message });
                return outcome(None, Reason::Error, &format!("its filter fails: {problem}"));
            }
        };
        let came_at = replay.map_or(self.now, |_| id.time());
        if let Some(why) =
            self.why_a_repeat((id, came_at), taker, keys, replay)?.filter(|_| !replay.is_some_and(|it| it.is_named))
        {
            return outcome(None, Reason::Dedupe, &why);
        }
        let NewEvent { source, r#type, payload, request, hop, traceparent, .. } = event.clone();
        let new = NewRun {
            workflow: name.clone(),
            definition: definition.clone(),
            input: payload,
            principal: None,
            trigger: Trigger::Event { id, source },
            origin: Origin { hop, event_type: Some(r#type), request, traceparent, ..Origin::default() },
        };
        let (run, workflow, mut dedupe) = (self.new_id(), runnable(definition)?, taker.dedupe_key());
        let mut open = self.create(run, snapshot.catalog.revision, new)?;
        let burst = keys.debounce.as_ref().map(|key| scoped_key(&format!("{name}/debounce"), key));
        if replay.is_some() {
            if let Some(newer) = self.newer_rival(&mut open, burst.as_deref())? {
                return outcome(None, Reason::Busy, &format!("it would replace run {newer}, which is newer"));
            }
            let holder = dedupe.as_ref().map(|key| self.tx.dedupe_holder(key)).transpose()?.flatten();
            dedupe = dedupe
                .map(|key| if holder.is_some_and(|(_, began)| came_at < began) { key_for_replays(&key) } else { key });
        }
        open.at.run.state.dedupe = dedupe.clone();
        if let Some((debounce, key)) = workflow.debounce.as_ref().zip(burst) {
            self.debounce(open, debounce, key)?;
        } else if let Err(busy) = self.admit(open)? {
            return outcome(None, Reason::Busy, &busy.to_string());
        }
        if let Some((key, window)) = dedupe.zip(taker.dedupe_window()) {
            self.tx.hold_dedupe(&key, run, came_at, self.now + window)?;
        }
        // What would have cancelled it then does so now.
        self.follow_ups.extend(replay.filter(|_| workflow.reads.events).map(|_| FollowUp::Look(Wait::of_cancels(run))));
        self.follow_up()?;
        let remarks = replay.map(|replay| format!("{} replayed it", replay.by)).into_iter().chain(keys.remarks.clone());
        outcome(Some(run), Reason::Started, &Vec::from_iter(remarks).join("; "))
    }

    /// A run that a replayed event's would replace, though it began later. An old push must not undo a new one.
    fn newer_rival(&mut self, open: &mut Open, burst: Option<&str>) -> Result<Option<Id>> {
        let replaced = self.place_for(open, true)?.map(|place| place.replaces).unwrap_or_default();
        open.at.run.state.slot = None;
        let debounced = burst.map(|key| self.tx.slot(key)).transpose()?.and_then(|(_, queued)| queued);
        for id in replaced.into_iter().chain(debounced) {
            if self.tx.run(id)?.is_some_and(|rival| rival.beginning() > open.at.run.beginning()) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// A handler's key is used up by this.
    fn why_a_repeat(
        &mut self,
        (event, came_at): (Id, Time),
        taker: &Taker,
        keys: &Keys,
        replay: Option<&Replay>,
    ) -> Result<Option<String>> {
        let snapshot = self.snapshot.clone();
        let shown = |key: &Option<String>| {
            shortened(&snapshot.secrets.redactor.message(key.as_deref().unwrap_or_default()), LONGEST_SHOWN_KEY)
        };
        if let Some(first) = taker.delivery_key().map(|key| self.tx.claim_key(&key, event)).transpose()?.flatten() {
            return Ok(Some(format!("the event {first} had the same idempotency_key, {:?}", shown(&keys.delivery))));
        }
        Ok(taker.dedupe_holder(&mut self.tx, came_at, replay.is_some())?.map(|(run, end)| {
            let key =
                Some(shown(&keys.dedupe)).filter(|key| !key.is_empty()).map(|key| format!(" for the key {key:?}"));
            format!(
                "run {run} was started{}, so no other is until {end}, unless that is cancelled",
                key.unwrap_or_default()
            )
        }))
    }

    /// Queues a new run until its key has been quiet, in place of any that waits for that.
    fn debounce(&mut self, mut open: Open, debounce: &Debounce, key: String) -> Result<()> {
        // One whose time has come starts first, even if its timer is late.
        let earlier = self.tx.slot(&key)?.1.map(|id| self.current(FrameId::root(id))).transpose()?.flatten();
        let mut since = self.now;
        if let Some((id, debouncing)) = earlier.and_then(|at| Some((at.run.id, at.run.debouncing()?.clone()))) {
            since = debouncing.since.min(self.now);
            self.feed(FrameId::root(id), Input::Cancel(Cancel::in_favour_of(open.at.run.id).into()))?;
        }
        open.at.run.state.debouncing = Some(Debouncing { key, since, until: debounce.end(since, self.now) }.into());
        self.listen(&mut open)?;
        self.transition(open, Input::Queue)
    }
}
