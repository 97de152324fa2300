//! Events from sources, and what each has led to.

use std::ops::RangeInclusive;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Table;
use super::documents::{Parts, is_inline};
use super::sql::{Columns, FromJson, Tx, cells, to_json};
use crate::base::{Id, Json, Result, is_default, words};
use crate::lang::RequestParts;
use crate::model::WorkflowName;

/// The source under which the outcomes of syncing are kept. No declared source can have this name.
pub const SYNC_SOURCE: &str = ":sync";
/// Each read is short, so that it holds up neither the writer nor the store's log.
const ROWS_PER_SCAN: u32 = 500;
const MOST_READ_AHEAD: usize = 8 << 20;

words! {
    /// Why an event has started a workflow, or has not.
    Reason {
        Started = "started",
        /// The workflow does not take events of its type.
        Type = "type",
        /// Its filter is false.
        Filter = "filter",
        /// Its filter cannot be evaluated.
        Error = "error",
        /// An earlier event had the same key.
        Dedupe = "dedupe",
        /// Its concurrency limit is reached, and it skips then. Or a replay would have replaced a newer run.
        Busy = "busy",
    }
}

/// What an event has meant to a workflow or a handler that listens to its source.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EventMatch {
    pub workflow: WorkflowName,
    pub run: Option<Id>,
    pub reason: Reason,
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

/// It is part of the store's format.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EventRecord {
    /// Without those for `type` and `filter`, which can be many, and which follow from the event and its revision.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub matches: Vec<EventMatch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Arc<RequestParts>>,
    /// Whether its payload or its type is not as it was sent.
    #[serde(skip_serializing_if = "is_default")]
    pub is_redacted: bool,
}

/// [`Tx::payload_of`] reads the rest.
pub struct StoredEvent {
    pub id: Id,
    pub source: String,
    pub r#type: String,
    /// That which it was matched against. `None` if it is from format 1, and so has no record.
    pub revision: Option<u64>,
    pub record: EventRecord,
    inline: Json,
    parts: Option<Parts>,
}

/// An expression that has failed on an event, other than a filter.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EventError {
    pub workflow: WorkflowName,
    /// The first run for which it has, unless it fails for all alike.
    pub run: Option<Id>,
    pub message: String,
}

/// What an event has done beside starting runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Effects {
    /// The runs that have taken it at an `await` step, up to 1,000.
    pub woke: Vec<Id>,
    /// The runs that it has cancelled, up to 1,000.
    pub cancelled: Vec<Id>,
    /// Each `match`, and any `reply`, that could not be evaluated on it.
    pub errors: Vec<EventError>,
}

impl Effects {
    pub const MOST: usize = 1000;
}

/// The events between two ids, which are left out.
#[derive(Clone, Copy)]
pub struct Span {
    pub after: Id,
    pub before: Id,
    pub is_newest_first: bool,
}

impl Span {
    /// What is left of it beyond an event.
    pub fn past(self, id: Id) -> Self {
        if self.is_newest_first { Self { before: id, ..self } } else { Self { after: id, ..self } }
    }
}

macro_rules! select_event {
    ($rest:literal) => {
        concat!("SELECT id, source, type, revision, record, payload, parts FROM events ", $rest)
    };
}

/// Whether a run that can go on may yet take the event of this column.
macro_rules! is_wanted {
    ($event:literal) => {
        concat!(
            "EXISTS (SELECT 1 FROM event_keys AS found WHERE found.event = ",
            $event,
            " AND (SELECT min(since) FROM listeners WHERE subscription = found.subscription) < found.event)"
        )
    };
}
pub(super) use is_wanted;

fn rest_of_event((id, source, r#type): (Id, String, String), row: &mut Columns) -> Result<StoredEvent> {
    let (revision, record) = (row.next()?, row.next::<Option<FromJson<_>>>()?.map(|it| it.0).unwrap_or_default());
    let (inline, parts) = (row.next()?, row.next::<Option<FromJson<_>>>()?.map(|it| it.0));
    Ok(StoredEvent { id, source, r#type, revision, record, inline, parts })
}

impl Tx<'_> {
    /// The type and the payload are redacted.
    pub fn add_event(
        &mut self,
        (id, source, r#type): (Id, &str, &str),
        payload: &Json,
        revision: u64,
        record: &EventRecord,
    ) -> Result<()> {
        let parts = (!is_inline(payload)).then(|| self.record(id, payload)).transpose()?.map(|parts| to_json(&parts));
        let inline = if parts.is_none() { payload.text() } else { "null".into() };
        self.write_row(
            Table::Events,
            "INSERT INTO events VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
            cells![id, source, r#type, &*inline, parts, revision, to_json(record)],
        )
    }

    pub fn save_event_record(&mut self, id: Id, record: &EventRecord) -> Result<()> {
        let sql = "UPDATE events SET record = ?2 WHERE id = ?1";
        self.write_row(Table::Events, sql, cells![id, to_json(record)])
    }

    pub fn event(&mut self, id: Id) -> Result<Option<StoredEvent>> {
        self.one(select_event!("WHERE id = ?1"), cells![id], |row| {
            rest_of_event((row.next()?, row.next()?, row.next()?), row)
        })
    }

    /// It is redacted.
    pub fn payload_of(&mut self, event: &StoredEvent) -> Result<Json> {
        event.parts.as_ref().map_or_else(|| Ok(event.inline.clone()), |parts| self.unpack(parts))
    }

    /// Each with its source.
    pub fn events_within(&mut self, ids: &RangeInclusive<Id>, limit: u32) -> Result<Vec<(Id, String)>> {
        let sql = "SELECT id, source FROM events WHERE id BETWEEN ?1 AND ?2 AND source <> ?3 LIMIT ?4";
        self.all(sql, cells![ids.start(), ids.end(), SYNC_SOURCE, limit], |row| Ok((row.next()?, row.next()?)))
    }

    /// Looks at the first events of a span. Returns those whose source and type are wanted, and the rest of the span
    /// unless it is empty.
    pub fn scan_events(
        &mut self,
        span: Span,
        is_wanted: impl Fn(&str, &str) -> bool,
    ) -> Result<(Vec<StoredEvent>, Option<Span>)> {
        let sql = match span.is_newest_first {
            true => select_event!("WHERE id > ?1 AND id < ?2 ORDER BY id DESC LIMIT ?3"),
            false => select_event!("WHERE id > ?1 AND id < ?2 ORDER BY id LIMIT ?3"),
        };
        let (mut found, mut rest, mut rows, mut bytes) = (Vec::new(), span, 0, 0);
        self.scan(sql, cells![span.after, span.before, ROWS_PER_SCAN], |row| {
            let head: (Id, String, String) = (row.next()?, row.next()?, row.next()?);
            (rest, rows) = (span.past(head.0), rows + 1);
            if is_wanted(&head.1, &head.2) {
                bytes += found.push_mut(rest_of_event(head, row)?).inline.size();
            }
            Ok(bytes < MOST_READ_AHEAD)
        })?;
        Ok((found, (rows == ROWS_PER_SCAN || bytes >= MOST_READ_AHEAD).then_some(rest)))
    }

    /// `place` tells apart the steps and items of a run, and `visit` is set unless the event has cancelled it.
    pub fn add_effect(&mut self, event: Id, run: Id, place: &str, visit: Option<u32>) -> Result<()> {
        let sql = "INSERT INTO effects VALUES (?1, ?2, ?3, ?4, NULL) ON CONFLICT DO NOTHING";
        self.write_row(Table::Effects, sql, cells![event, run, place, visit])
    }

    /// Only the first for each `place` is kept, however many runs wait.
    pub fn add_event_error(&mut self, event: Id, place: &str, error: &EventError) -> Result<()> {
        let sql = "INSERT INTO effects VALUES (?1, 0, ?2, NULL, ?3) ON CONFLICT DO NOTHING";
        self.write_row(Table::Effects, sql, cells![event, place, to_json(error)])
    }

    pub fn effects(&mut self, event: Id) -> Result<Effects> {
        let (sql, mut effects) =
            ("SELECT run, visit, note FROM effects WHERE event = ?1 ORDER BY run", Effects::default());
        self.scan(sql, cells![event], |row| {
            let (run, visit, note): (Id, Option<u32>, Option<FromJson<_>>) = (row.next()?, row.next()?, row.next()?);
            let runs = if visit.is_some() { &mut effects.woke } else { &mut effects.cancelled };
            match note {
                Some(error) => effects.errors.push(error.0),
                None => runs.extend((runs.len() < Effects::MOST && runs.last() != Some(&run)).then_some(run)),
            }
            Ok(true)
        })?;
        Ok(effects)
    }

    /// Looks at some of the events between two ids, and deletes those that no run may want. Returns the id to go on
    /// after, if there may be more.
    pub fn delete_old_events(&mut self, after: Id, before: Id, limit: u32) -> Result<Option<Id>> {
        let sql = concat!(
            "SELECT id, parts IS NOT NULL, ",
            is_wanted!("events.id"),
            " FROM events WHERE id > ?1 AND id < ?2 ORDER BY id LIMIT ?3"
        );
        let old: Vec<(Id, bool, bool)> =
            self.all(sql, cells![after, before, limit], |row| Ok((row.next()?, row.next()?, row.next()?)))?;
        let Some(&(last, ..)) = old.last() else { return Ok(None) };
        let unwanted = || old.iter().filter(|(.., is_wanted)| !is_wanted);
        unwanted().filter(|(_, has_parts, _)| *has_parts).try_for_each(|(id, ..)| self.expire_holder(*id))?;
        unwanted()
            .try_for_each(|(id, ..)| self.write_row(Table::Events, "DELETE FROM events WHERE id = ?1", cells![id]))?;
        macro_rules! of_the_deleted {
            ($head:literal) => {
                concat!(
                    $head,
                    " WHERE event > ?1 AND event <= ?2 AND NOT EXISTS (SELECT 1 FROM events WHERE id = event)"
                )
            };
        }
        self.write(Table::Effects, of_the_deleted!("DELETE FROM effects"), cells![after, last])?;
        self.write(Table::EventKeys, of_the_deleted!("DELETE FROM event_keys"), cells![after, last])?;
        Ok(Some(last))
    }
}
