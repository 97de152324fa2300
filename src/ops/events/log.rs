//! The event log: what has come in, what it has started, and why not the rest.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{Duration, Error, Id, Json, Result, Time, count};
use crate::lang::Budget;
use crate::model::{EventRule, EventTypes, Key, Kind, Listener, Name, Permission, WorkflowName};
use crate::ops::lookup::{MOST_CANDIDATES, hedged, unique_id, visible_ids};
use crate::ops::search::Search;
use crate::ops::{Caller, Page, Paging, Service};
use crate::plan::edit::existing;
use crate::runtime::{Catalog, NewEvent, now, why_not};
use crate::store::{Effects, EventMatch, Reason, SYNC_SOURCE, Span, StoredEvent};

/// How many reads of the store one request makes, before it answers with a cursor.
const MOST_SCANS: usize = 40;
/// About how much of payloads one request reads, and how much one answer holds.
const MOST_READ: usize = 256 << 20;
pub(super) const ANSWER_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EventQuery {
    pub source: Option<String>,
    /// An exact type, or a prefix that ends in `*`.
    pub r#type: Option<String>,
    /// Only those that have started, woken and cancelled no run.
    #[serde(default)]
    pub unmatched: bool,
    /// Only those of this last period, such as `2h`.
    pub since: Option<Duration>,
    /// Text in the id, the type or the payload, in any case.
    pub search: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ReceivedEvent")]
pub struct EventView {
    pub id: Id,
    pub source: String,
    pub r#type: String,
    pub received_at: Time,
    pub payload: Json,
    pub query: Json,
    pub headers: Json,
    /// Whether redaction has changed it, so that it cannot be replayed.
    pub is_redacted: bool,
    /// The revision that it was matched against. Null if 0.1.0 has stored it, and then what came of it is not known.
    pub revision: Option<u64>,
    /// For each workflow and handler that listened to its source then, or that a replay has tried since.
    pub matches: Vec<EventMatch>,
    /// The `await` steps and `cancel_on` entries that had its source then. A list of events leaves them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listeners: Vec<EventListener>,
    #[serde(flatten)]
    pub effects: Effects,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EventListener {
    pub workflow: WorkflowName,
    /// Null for `cancel_on`.
    pub step: Option<String>,
    /// Which of its runs the event is for, or why it is for none.
    pub message: String,
}

impl EventListener {
    pub fn place(&self) -> String {
        self.step.as_ref().map_or("cancel_on".into(), |step| format!("await {step}"))
    }

    fn new(workflow: &WorkflowName, listener: Listener, rule: &EventRule, r#type: &str) -> Self {
        let message = rule.events.why_not(r#type).unwrap_or_else(|| match &rule.r#match {
            Some(condition) => format!("it is for each run in which `{condition}`"),
            None => "it is for every run".into(),
        });
        let step = if let Listener::Step(name) = listener { Some(name) } else { None };
        Self { workflow: workflow.clone(), step, message }
    }
}

/// Whether an event has started, woken or cancelled a run.
#[derive(Clone, Copy, PartialEq)]
pub enum Upshot {
    Something,
    Nothing,
    /// An expression has failed on it, whatever else it has done.
    Error,
    Unknown,
}

impl EventView {
    fn deeds(&self) -> Vec<String> {
        let started: Vec<_> = self.matches.iter().filter(|it| it.run.is_some()).collect();
        let mut done = Vec::from_iter(match started[..] {
            [] => None,
            [only] => Some(format!("started {}", only.workflow)),
            _ => Some(format!("started {}", count(started.len(), "run"))),
        });
        for (verb, runs) in [("woke", &self.effects.woke), ("cancelled", &self.effects.cancelled)] {
            let more = if runs.len() == Effects::MOST { " or more" } else { "" };
            done.extend((!runs.is_empty()).then(|| format!("{verb} {}{more}", count(runs.len(), "run"))));
        }
        done
    }

    fn reasons(&self) -> BTreeSet<Reason> {
        self.matches.iter().map(|it| it.reason).chain(self.effects.errors.iter().map(|_| Reason::Error)).collect()
    }

    pub fn upshot(&self) -> Upshot {
        match self.revision {
            None => Upshot::Unknown,
            _ if self.reasons().contains(&Reason::Error) => Upshot::Error,
            _ if self.deeds().is_empty() => Upshot::Nothing,
            _ => Upshot::Something,
        }
    }

    /// In a few words.
    pub fn outcome(&self) -> String {
        let (deeds, reasons) =
            (self.deeds().join(", "), Vec::from_iter(self.reasons().into_iter().map(Reason::as_str)));
        match self.upshot() {
            Upshot::Unknown => "not recorded".into(),
            Upshot::Something => deeds,
            _ if !deeds.is_empty() => deeds + ", with an error",
            _ if reasons.is_empty() => "nothing".into(),
            _ => format!("nothing: {}", reasons.join(", ")),
        }
    }
}

/// A stored event, with all that belongs to it.
pub(super) struct Found {
    pub stored: StoredEvent,
    pub event: NewEvent,
    effects: Effects,
}

fn has_text(Found { stored, event, .. }: &Found, search: &Search) -> bool {
    search.is_in(&stored.id.to_string()) || search.is_in(&stored.r#type) || search.is_in_json(&event.payload)
}

impl Service {
    pub(super) fn require_to_read_events(&self, caller: &Caller, source: Option<&str>) -> Result<()> {
        let name = source.map(|name| name.parse::<Name>().map_err(Error::invalid)).transpose()?;
        self.require_some(caller, Permission::source(name.as_deref().unwrap_or("*"), "read"), "read events")
    }

    /// Newest first, and only those that the caller may read.
    pub fn events(&self, caller: &Caller, query: &EventQuery, paging: &Paging) -> Result<Page<EventView>> {
        let span = Span { after: Id::default(), before: paging.cursor(Id::MAX)?, is_newest_first: true };
        let (mut items, mut bytes, mut catalog) = (Vec::new(), 0, self.snapshot().catalog.clone());
        let last = self.search_events(caller, query, (span, paging.deadline), |found| {
            let view = self.view(caller, found, &mut catalog)?;
            bytes += view.payload.size() + view.matches.iter().map(|it| it.message.len()).sum::<usize>();
            items.push(view);
            Ok(items.len() < paging.limit() as usize && bytes < ANSWER_BYTES)
        })?;
        // A misspelt source must not pass for one that has had no events.
        if let Some(source) =
            query.source.as_ref().filter(|_| items.is_empty() && last.is_none() && span.before == Id::MAX)
        {
            existing(self.snapshot().state(), &Key::new(Kind::Source, source))?;
        }
        Ok(Page { items, next: last.map(|id| id.to_string()) })
    }

    pub fn event(&self, caller: &Caller, id: &str) -> Result<EventView> {
        let mut catalog = self.snapshot().catalog.clone();
        let mut view = self.view(caller, self.find_event(caller, id)?, &mut catalog)?;
        for (name, definition) in catalog.state.runnables().filter(|_| view.revision.is_some()) {
            let rules = definition.workflow().into_iter().flat_map(|workflow| workflow.event_rules());
            let may_read = || caller.actor.holds(&Permission::workflow(&name, "read"));
            for (listener, rule) in rules.filter(|(_, rule)| *rule.source == *view.source && may_read()) {
                view.listeners.push(EventListener::new(&name, listener, rule, &view.r#type));
            }
        }
        Ok(view)
    }

    pub(super) fn find_event(&self, caller: &Caller, prefix: &str) -> Result<Found> {
        self.require_to_read_events(caller, None)?;
        let may_read = |source: &String| caller.actor.holds(&Permission::source(source, "read"));
        let stored = self.store.read(|tx| {
            let id =
                unique_id("event", prefix, |ids| Ok(visible_ids(tx.events_within(ids, MOST_CANDIDATES)?, may_read)))?;
            tx.event(id)?.ok_or_else(|| Error::not_found(format!("there is no event {id}")))
        });
        let stored = stored.map_err(|error| hedged(error, caller, &Permission::source("*", "read")))?;
        let id = stored.id;
        self.complete(stored, false)?.ok_or_else(|| Error::not_found(format!("there is no event {id}")))
    }

    /// `None` if retention has just removed it, or if it must be unmatched and is not.
    fn complete(&self, stored: StoredEvent, must_be_unmatched: bool) -> Result<Option<Found>> {
        let has_started = stored.revision.is_none() || stored.record.matches.iter().any(|it| it.run.is_some());
        if must_be_unmatched && has_started {
            return Ok(None);
        }
        self.store.read(|tx| {
            let effects = tx.effects(stored.id)?;
            if must_be_unmatched && !(effects.woke.is_empty() && effects.cancelled.is_empty()) {
                return Ok(None);
            }
            let payload = match tx.payload_of(&stored) {
                Err(_) if tx.event(stored.id)?.is_none() => return Ok(None),
                payload => payload?,
            };
            Ok(Some(Found { event: NewEvent::stored(&stored, payload), stored, effects }))
        })
    }

    /// Calls `each` for the events that fit, until it returns false or one request has done its share. Returns the id of
    /// the last that it has looked at, if there may be more.
    pub(super) fn search_events(
        &self,
        caller: &Caller,
        query: &EventQuery,
        (span, deadline): (Span, Option<Instant>),
        mut each: impl FnMut(Found) -> Result<bool>,
    ) -> Result<Option<Id>> {
        self.require_to_read_events(caller, query.source.as_deref())?;
        let search = Search::of(query.search.as_deref())?;
        let types = EventTypes::from_iter(query.r#type.clone());
        let is_wanted = |source: &str, r#type: &str| {
            query.source.as_ref().is_none_or(|wanted| wanted == source)
                && types.take(r#type)
                && source != SYNC_SOURCE
                && caller.actor.holds(&Permission::source(source, "read"))
        };
        let earliest = query.since.map(|period| Id::floor(now() - period)).unwrap_or_default();
        let (mut span, mut bytes, snapshot) = (Span { after: span.after.max(earliest), ..span }, 0, self.snapshot());
        let is_late = || deadline.is_some_and(|deadline| Instant::now() > deadline);
        for _ in 0..MOST_SCANS {
            let (events, rest) = self.store.read(|tx| tx.scan_events(span, is_wanted))?;
            let last = events.last().map(|event| event.id).filter(|_| rest.is_none());
            for stored in events {
                let id = stored.id;
                let Some(mut found) = self.complete(stored, query.unmatched)? else { continue };
                bytes += found.event.payload.size();
                // A search must not tell what a secret is that has been set since.
                let clean = snapshot.secrets.redactor.json(&found.event.payload);
                let payload = std::mem::replace(&mut found.event.payload, clean);
                let fits = search.as_ref().is_none_or(|search| has_text(&found, search));
                found.event.payload = payload;
                if (fits && !each(found)?) || bytes > MOST_READ || is_late() {
                    return Ok(Some(id).filter(|id| Some(*id) != last));
                }
            }
            let Some(rest) = rest else { return Ok(None) };
            span = rest;
            if is_late() {
                break;
            }
        }
        Ok(Some(if span.is_newest_first { span.before } else { span.after }))
    }

    /// `catalog` is that of any revision, and becomes that of the event's.
    fn view(
        &self,
        caller: &Caller,
        Found { stored, mut event, mut effects }: Found,
        catalog: &mut Arc<Catalog>,
    ) -> Result<EventView> {
        let StoredEvent { id, source, revision, record, .. } = stored;
        if let Some(revision) = revision.filter(|revision| *revision != catalog.revision) {
            *catalog = Catalog::new(revision, self.store.read(|tx| tx.state_at(revision))?).into();
        }
        // It was redacted when it was stored. A secret may have been set since.
        let snapshot = self.snapshot();
        let redactor = &snapshot.secrets.redactor;
        event.payload = redactor.json(&event.payload);
        let mut matches = record.matches;
        for found in &mut matches {
            let remarks = Some(&found.message).filter(|it| !it.is_empty()).map(|it| format!(" ({it})"));
            let of_run = found.run.map(|run| format!("it started run {run}{}", remarks.unwrap_or_default()));
            found.message = of_run.unwrap_or(std::mem::take(&mut found.message));
        }
        let recorded: BTreeSet<_> = matches.iter().map(|it| it.workflow.clone()).collect();
        for (name, definition) in catalog.subscribers(&source).iter().filter(|_| revision.is_some()) {
            if let Some(workflow) = definition.workflow().filter(|_| !recorded.contains(name)) {
                let (reason, message) = why_not(workflow, &event.scope(None, id.time(), &Budget::on_the_writer()));
                matches.push(EventMatch { workflow: name.clone(), run: None, reason, message });
            }
        }
        matches.sort_by(|left, right| left.workflow.cmp(&right.workflow));
        // It can name what is in the run's data.
        for error in effects.errors.iter_mut().filter(|error| error.run.is_some()) {
            let needed = Permission::workflow(&error.workflow, "read");
            if !caller.actor.holds(&needed) {
                error.message = format!("an expression fails on this event; to see which and why takes {needed}");
            }
        }
        let messages =
            matches.iter_mut().map(|it| &mut it.message).chain(effects.errors.iter_mut().map(|it| &mut it.message));
        messages.for_each(|message| *message = redactor.message(message));
        let part = |json: Option<&Json>| json.map_or_else(|| Json::object([]), |json| redactor.json(json));
        Ok(EventView {
            id,
            source,
            r#type: redactor.text(&event.r#type).into(),
            received_at: id.time(),
            query: part(record.request.as_ref().map(|request| &request.query)),
            headers: part(record.request.as_ref().map(|request| &request.headers)),
            payload: event.payload,
            is_redacted: record.is_redacted,
            revision,
            matches,
            listeners: Vec::new(),
            effects,
        })
    }
}
