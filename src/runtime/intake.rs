//! Takes the events of one request: has each wake and cancel runs, start what listens to it, and go on record.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::metrics::Note;
use super::starting::{Replay, Taker, scoped_key};
use super::subscriptions::EventKeys;
use super::{Catalog, Snapshot, Work};
use crate::base::{Error, Id, Json, Result, Time};
use crate::engine::SENSITIVE;
use crate::engine::variables::{RunFacts, run_url};
use crate::lang::{Budget, Event, EventScope, Extended, RequestParts, Template, Text, Variable};
use crate::model::WorkflowName;
use crate::store::{Effects, EventError, EventMatch, EventRecord, Reason, StoredEvent};

#[derive(Clone)]
pub struct NewEvent {
    pub source: String,
    pub r#type: String,
    pub payload: Json,
    pub request: Option<Arc<RequestParts>>,
    /// An event of the same source with the same key is a repeat.
    pub key: Option<String>,
    pub hop: u32,
    pub traceparent: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Accepted {
    /// For a repeat, the id of the first. Null if the request has held no event.
    pub event_id: Option<Id>,
    /// All of them, if it has held several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub event_ids: Vec<Id>,
    /// Whether all were repeats.
    pub duplicate: bool,
    /// Those that have been started.
    pub runs: Vec<Id>,
    /// Those that have been woken or cancelled by now. Others may follow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub woke: Vec<Id>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cancelled: Vec<Id>,
    /// A workflow's `reply`. It is sent in place of this object, unless the request has `X-Hookwright-Receipt`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<Json>,
    #[serde(skip)]
    pub is_reply_xml: bool,
}

/// An event, with all that can be worked out about it before its transaction.
pub struct Matched {
    pub event: NewEvent,
    pub(super) catalog: Arc<Catalog>,
    /// By name.
    pub takers: Vec<Taker>,
    keys: EventKeys,
}

/// A run that has been started, and whose workflow has a `reply`.
struct Replier<'a> {
    workflow: &'a WorkflowName,
    reply: &'a Template,
    event: (Id, &'a NewEvent),
    run: Id,
}

impl NewEvent {
    pub fn plain(source: &str, r#type: &str, payload: Json) -> Self {
        Self {
            source: source.into(),
            r#type: r#type.into(),
            payload,
            request: None,
            key: None,
            hop: 0,
            traceparent: None,
        }
    }

    pub fn stored(event: &StoredEvent, payload: Json) -> Self {
        Self { request: event.record.request.clone(), ..Self::plain(&event.source, &event.r#type, payload) }
    }

    pub fn scope<'a>(&'a self, id: Option<Id>, now: Time, budget: &'a Budget) -> EventScope<'a> {
        let event =
            Event { r#type: Some(&self.r#type), source: Some(&self.source), id, request: self.request.as_deref() };
        EventScope { payload: &self.payload, event, now, budget }
    }

    pub fn matched(self, snapshot: &Snapshot, now: Time, budget: &Budget) -> Matched {
        // The writer then finds it searched.
        snapshot.secrets.redactor.json_with(&self.payload, &Default::default(), budget);
        let scope = self.scope(None, now, budget);
        let takers =
            snapshot.catalog.subscribers(&self.source).iter().filter_map(|(name, it)| Taker::of(name, it, &scope));
        let (takers, keys) = (takers.collect(), snapshot.subscriptions.keys_of(&self, budget));
        Matched { takers, keys, catalog: snapshot.catalog.clone(), event: self }
    }
}

impl Work<'_> {
    /// For events that the daemon makes itself, and whose filters so run on the writer.
    pub fn accept(&mut self, events: &[NewEvent], budget: &Budget) -> Result<Accepted> {
        let matched = events.iter().map(|event| event.clone().matched(&self.snapshot, self.now, budget));
        self.take_events(&Vec::from_iter(matched))
    }

    /// `None` if the config has changed since, so that they have to be matched again.
    pub fn accept_matched(&mut self, events: &[Matched]) -> Result<Option<Accepted>> {
        events.iter().all(|event| self.is_current(event)).then(|| self.take_events(events)).transpose()
    }

    /// Starts these of the workflows that take a stored event, unless it has started them by now. `None` if the config
    /// has changed since it was matched.
    pub fn replay_event(
        &mut self,
        (id, matched): (Id, &Matched),
        workflows: &[WorkflowName],
        replay: &Replay,
    ) -> Result<Option<Vec<EventMatch>>> {
        if !self.is_current(matched) {
            return Ok(None);
        }
        self.tx.take_turn()?;
        let Some(mut record) = self.tx.event(id)?.map(|event| event.record) else { return Ok(Some(Vec::new())) };
        let mut outcomes = Vec::new();
        for taker in matched.takers.iter().filter(|taker| workflows.contains(&taker.workflow)) {
            let earlier = record.matches.iter().find(|it| it.workflow == taker.workflow).map(|it| it.reason);
            if earlier != Some(Reason::Started) {
                let replay = Replay { is_named: replay.is_named && earlier == Some(Reason::Dedupe), ..replay.clone() };
                let outcome = self.start_for_event((id, &matched.event), taker, Some(&replay))?;
                record.matches.retain(|it| it.workflow != taker.workflow);
                record.matches.push(outcome.clone());
                outcomes.push(outcome);
            }
        }
        self.tx.save_event_record(id, &record).map(|()| Some(outcomes))
    }

    fn is_current(&self, matched: &Matched) -> bool {
        Arc::ptr_eq(&matched.catalog, &self.snapshot.catalog)
    }

    fn take_events(&mut self, events: &[Matched]) -> Result<Accepted> {
        let (mut accepted, mut replier) = (Accepted { duplicate: !events.is_empty(), ..Accepted::default() }, None);
        for matched in events {
            let id = self.new_id();
            let first = self.first_with_key(id, &matched.event)?;
            accepted.event_id.get_or_insert(first.unwrap_or(id));
            accepted.event_ids.extend((events.len() > 1).then_some(first.unwrap_or(id)));
            if first.is_none() {
                accepted.duplicate = false;
                self.take_event(id, matched, &mut accepted, &mut replier)?;
            }
        }
        accepted.is_reply_xml = replier.as_ref().is_some_and(|it| it.reply.as_xml().is_some());
        accepted.reply = replier.map(|replier| self.reply(replier)).transpose()?.flatten();
        Ok(accepted)
    }

    /// The event that has had its key, whatever the type.
    pub fn first_like(&mut self, NewEvent { source, key, .. }: &NewEvent) -> Result<Option<Id>> {
        self.tx.take_turn()?;
        key.as_ref().map_or(Ok(None), |key| self.tx.key_holder(&scoped_key(source, key)))
    }

    /// The event that this one repeats, if it does.
    fn first_with_key(&mut self, id: Id, NewEvent { source, r#type, key, .. }: &NewEvent) -> Result<Option<Id>> {
        let Some(key) = key else { return Ok(None) };
        let Some(first) = self.tx.claim_key(&scoped_key(source, key), id)? else { return Ok(None) };
        let recorded_type = self.snapshot.secrets.redactor.text(r#type);
        if self.tx.event(first)?.is_some_and(|known| known.r#type != recorded_type && known.r#type != *r#type) {
            return Err(Error::conflict(format!(
                "the event {first} had the same idempotency key and another type; give each event a key of its own"
            )));
        }
        Ok(Some(first))
    }

    /// It cancels before it starts, so that its own runs find free what the cancelled ones have held.
    fn take_event<'a>(
        &mut self,
        id: Id,
        Matched { event, takers, keys, .. }: &'a Matched,
        accepted: &mut Accepted,
        replier: &mut Option<Replier<'a>>,
    ) -> Result<()> {
        let snapshot = self.snapshot.clone();
        let redactor = &snapshot.secrets.redactor;
        let r#type = redactor.text(&event.r#type);
        let payload = if snapshot.subscriptions.is_sensitive(event) {
            Json::of(&SENSITIVE)
        } else {
            redactor.json(&event.payload)
        };
        let is_redacted = !payload.is_same(&event.payload) || r#type != event.r#type;
        let mut record = EventRecord { matches: Vec::new(), request: event.request.clone(), is_redacted };
        let (head, revision) = ((id, &*event.source, &*r#type), snapshot.catalog.revision);
        let waiting = self.index_event(id, event, keys, is_redacted)?;
        if !waiting.is_empty() {
            self.tx.add_event(head, &payload, revision, &record)?;
            self.look_for_events(&waiting)?;
            let Effects { woke, cancelled, .. } = self.tx.effects(id)?;
            accepted.woke.extend(woke);
            accepted.cancelled.extend(cancelled);
        }
        for taker in takers {
            let outcome = self.start_for_event((id, event), taker, None)?;
            accepted.runs.extend(outcome.run);
            if let Some((run, reply)) = outcome.run.zip(taker.definition.workflow().and_then(|it| it.reply.as_ref()))
                && replier.as_ref().is_none_or(|earlier| taker.workflow < *earlier.workflow)
            {
                *replier = Some(Replier { workflow: &taker.workflow, reply, event: (id, event), run });
            }
            record.matches.push(outcome);
        }
        self.notes.push(Note::Event(event.source.clone()));
        match (waiting.is_empty(), record.matches.is_empty()) {
            (true, _) => self.tx.add_event(head, &payload, revision, &record),
            (false, true) => Ok(()),
            (false, false) => self.tx.save_event_record(id, &record),
        }
    }

    /// `None` if it cannot be made. The run has started all the same, and the event's record says what is wrong.
    fn reply(&mut self, Replier { workflow, reply, event: (id, event), run }: Replier) -> Result<Option<Json>> {
        let (revision, budget) = (self.snapshot.catalog.revision, Budget::on_the_writer());
        let (commit, url) =
            (self.tx.commit_of(workflow, revision)?, self.memory.public_url.as_ref().map(|base| run_url(base, run)));
        let (started_at, commit) = (self.now, commit.as_deref());
        let facts = |budget: &Budget| {
            RunFacts {
                id: run,
                workflow,
                url: url.clone(),
                started_at,
                started_by: None,
                principal: None,
                revision,
                commit,
            }
            .value(budget)
        };
        let scope = event.scope(Some(id), self.now, &budget);
        let scope = Extended { scope: &scope, variable: Variable::Run, value: &facts };
        let as_xml = |text: &Text| text.fill_as_xml(&scope).map(|filled| Json::of(&filled.text));
        match reply.as_xml().map_or_else(|| reply.render(&scope), as_xml) {
            Ok(reply) => Ok(Some(reply)),
            Err(problem) => self.note_error(id, workflow, Some(run), "reply", &problem).map(|()| None),
        }
    }

    /// Puts on an event's record that an expression of the workflow has failed. `place` says which.
    pub(super) fn note_error(
        &mut self,
        event: Id,
        workflow: &WorkflowName,
        run: Option<Id>,
        place: &str,
        problem: &str,
    ) -> Result<()> {
        let message = self.snapshot.secrets.redactor.message(&format!("{place} fails: {problem}"));
        self.tx.add_event_error(
            event,
            &format!("{workflow} {place}"),
            &EventError { workflow: workflow.clone(), run, message },
        )
    }
}
