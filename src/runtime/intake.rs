//! Takes an event from a source, and starts what listens to it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::metrics::Note;
use super::{Catalog, NewRun, Snapshot, Work};
use crate::base::{Error, Id, Json, Result, Time};
use crate::engine::{Origin, Trigger};
use crate::lang::{Budget, Event, EventScope};
use crate::model::{Definition, WorkflowName};

#[derive(Clone)]
pub struct NewEvent {
    pub source: String,
    pub r#type: String,
    pub payload: Json,
    /// An event of the same source with the same key is a repeat.
    pub key: Option<String>,
    pub hop: u32,
    pub traceparent: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Accepted {
    /// For a repeat, the id of the first.
    pub event_id: Id,
    pub duplicate: bool,
    pub runs: Vec<Id>,
}

/// An event, with all that can be worked out about it before its transaction.
pub struct Matched {
    pub event: NewEvent,
    catalog: Arc<Catalog>,
    /// The workflows that take its type.
    takers: Vec<(WorkflowName, Arc<Definition>, Verdict)>,
}

/// A workflow's delivery key for an event, or why its filter cannot tell.
type Verdict = std::result::Result<Option<String>, String>;

impl NewEvent {
    pub fn matched(self, snapshot: &Snapshot, now: Time, budget: &Budget) -> Matched {
        // The writer then finds it searched.
        snapshot.secrets.redactor.json_with(&self.payload, &Default::default(), budget);
        let event = Event { r#type: Some(&self.r#type), source: Some(&self.source), id: None };
        let scope = EventScope { payload: &self.payload, event, now, budget };
        let takers = snapshot.catalog.subscribers(&self.source).iter().filter_map(|(name, definition)| {
            let workflow = definition.workflow()?;
            budget.refill();
            // A key that is an error fails the run at its first step.
            let key = || workflow.delivery_key(&scope).unwrap_or_default();
            let verdict = workflow.accepts(&scope).map(|accepts| accepts.then(key));
            Some((name.clone(), definition.clone(), verdict.transpose()?))
        });
        Matched { takers: takers.collect(), catalog: snapshot.catalog.clone(), event: self }
    }
}

/// Keys are hashed, which bounds their length and keeps payload data out of the index.
fn scoped_key(scope: &str, key: &str) -> String {
    hex::encode(&Sha256::digest(format!("{scope}:{key}"))[..20])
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
        Ok((self.start_as(id, new)?, false))
    }

    /// For an event that the daemon makes itself, and whose filters so run on the writer.
    pub fn accept(&mut self, event: &NewEvent, budget: &Budget) -> Result<Accepted> {
        let matched = event.clone().matched(&self.snapshot, self.now, budget);
        self.take_event(&matched)
    }

    /// `None` if the config has changed since, so that it has to be matched again.
    pub fn accept_matched(&mut self, matched: &Matched) -> Result<Option<Accepted>> {
        Arc::ptr_eq(&matched.catalog, &self.snapshot.catalog).then(|| self.take_event(matched)).transpose()
    }

    fn take_event(&mut self, Matched { event, takers, .. }: &Matched) -> Result<Accepted> {
        let NewEvent { source, r#type, payload, key, hop, traceparent } = event;
        let (id, snapshot) = (self.new_id(), self.snapshot.clone());
        let redactor = &snapshot.secrets.redactor;
        let recorded_type = redactor.text(r#type);
        if let Some(key) = key
            && let Some(first) = self.tx.claim_key(&scoped_key(source, key), id)?
        {
            if self.tx.event_type(first)?.is_some_and(|known| known != recorded_type && known != *r#type) {
                return Err(Error::conflict(format!(
                    "the event {first} had the same idempotency key and another type; give each event a key of its own"
                )));
            }
            return Ok(Accepted { event_id: first, duplicate: true, runs: Vec::new() });
        }
        self.tx.add_event(id, source, &recorded_type, &redactor.json(payload))?;
        self.notes.push(Note::Event(source.clone()));
        let mut runs = Vec::new();
        for (name, definition, key) in takers {
            if let Err(problem) = key {
                self.notes.push(Note::FilterFailed {
                    event: id,
                    workflow: name.clone(),
                    problem: redactor.text(problem).into(),
                });
                continue;
            }
            if let Ok(Some(key)) = key
                && self.tx.claim_key(&scoped_key(name, key), id)?.is_some()
            {
                continue;
            }
            runs.push(self.start(NewRun {
                workflow: name.clone(),
                definition: definition.clone(),
                input: payload.clone(),
                principal: None,
                trigger: Trigger::Event { id, source: source.clone() },
                origin: Origin {
                    hop: *hop,
                    event_type: Some(r#type.clone()),
                    traceparent: traceparent.clone(),
                    ..Origin::default()
                },
            })?);
        }
        Ok(Accepted { event_id: id, duplicate: false, runs })
    }
}
