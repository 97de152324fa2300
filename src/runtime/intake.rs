//! Takes an event from a source, and starts what listens to it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::metrics::Note;
use super::{NewRun, Work};
use crate::base::{Error, Id, Json, Result};
use crate::engine::{Origin, Trigger};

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

    pub fn accept(&mut self, event: &NewEvent) -> Result<Accepted> {
        let NewEvent { source, r#type, payload, key, hop, traceparent } = event;
        let id = self.new_id();
        let snapshot = self.snapshot.clone();
        let (scrubber, nothing_more) = (&snapshot.secrets.scrubber, &Default::default());
        let recorded_type = scrubber.text(r#type, nothing_more);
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
        self.tx.add_event(id, source, &recorded_type, &scrubber.json(payload, nothing_more))?;
        self.notes.push(Note::Event(source.clone()));
        let mut runs = Vec::new();
        for (name, definition) in snapshot.catalog.subscribers(source) {
            let Some(workflow) = definition.workflow() else { continue };
            let verdict = workflow.accepts(r#type, payload);
            if verdict != Ok(true) {
                let undecided = |problem| Note::FilterFailed { event: id, workflow: name.clone(), problem };
                self.notes.extend(verdict.err().map(undecided));
                continue;
            }
            if let Some(key) = workflow.delivery_key(r#type, payload)
                && self.tx.claim_key(&scoped_key(name, &key), id)?.is_some()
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
                    depth: 0,
                    event_type: Some(r#type.clone()),
                    traceparent: traceparent.clone(),
                },
            })?);
        }
        Ok(Accepted { event_id: id, duplicate: false, runs })
    }
}
