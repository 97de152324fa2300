//! What has happened to each run: one row for each transition.

use super::Table;
use super::documents::{Parts, is_inline};
use super::sql::{FromJson, Tx, cells, to_json, unreadable};
use crate::base::{Id, Json, Result, Time, from_json};
use crate::engine::{RecordedEvent, Run};
use crate::model::{TaskEvent, WorkflowName};

/// A history can be long and its rows large, so it is read this many rows at a time.
const PAGE: u32 = 64;
/// The number under which the run's input is among a row's parts.
const INPUT: u32 = 0;

/// The values of a row that do not stand in it, by the numbers of their events.
type Elsewhere = Vec<(u32, Parts)>;

impl Tx<'_> {
    /// `input` is given with a run's first transition, redacted.
    pub fn add_history(&mut self, run: &Run, now: Time, events: &[RecordedEvent], input: Option<&Json>) -> Result<()> {
        let (mut elsewhere, mut stored) = (Elsewhere::new(), Vec::new());
        let values = events.iter().filter_map(|event| Some((event.id, event.value.as_ref()?)));
        self.documents.last_inline.0 = run.id;
        self.documents.last_inline.1.clear();
        for (number, value) in input.map(|input| (INPUT, input)).into_iter().chain(values) {
            match is_inline(value) {
                true => self.documents.last_inline.1.push((number, value.clone())),
                false => elsewhere.push((number, self.record(run.id, value)?)),
            }
        }
        if !elsewhere.is_empty() {
            stored.extend(
                events.iter().map(|it| RecordedEvent { value: it.value.clone().filter(is_inline), ..it.clone() }),
            );
        }
        let (id, parts) = (self.new_id(), (!elsewhere.is_empty()).then(|| to_json(&elsewhere)));
        let (events, input) =
            (to_json(&if parts.is_some() { &stored } else { events }), input.filter(|it| is_inline(it)));
        let (sql, input) = ("INSERT INTO history VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)", input.map(Json::text));
        self.write_row(Table::History, sql, cells![id, run.id, run.state.events, now, events, input.as_deref(), parts])
    }

    /// A run's events after the given one, up to about `budget` bytes of them, and at least one.
    pub fn history(&mut self, run: Id, after_event: u32, mut budget: usize) -> Result<Vec<RecordedEvent>> {
        let sql = "SELECT created_at, events, parts FROM history WHERE run = ?1 AND last_event > ?2 ORDER BY last_event LIMIT ?3";
        let mut found: Vec<RecordedEvent> = Vec::new();
        loop {
            let (after, mut page, mut room) = (found.last().map_or(after_event, |last| last.id), Vec::new(), budget);
            self.scan(sql, cells![run, after, PAGE], |row| {
                let (at, text, parts): (Time, String, Option<FromJson<Elsewhere>>) =
                    (row.next()?, row.next()?, row.next()?);
                let (events, parts) =
                    (from_json::<Vec<RecordedEvent>>(&text).map_err(unreadable)?, parts.map(|it| it.0));
                page.extend(events.into_iter().filter(|event| event.id > after).map(|event| {
                    let parts =
                        parts.iter().flatten().find(|(number, _)| *number == event.id).map(|(_, it)| it.clone());
                    (RecordedEvent { at: Some(at), ..event }, parts)
                }));
                room = room.saturating_sub(text.len());
                Ok(room > 0)
            })?;
            if page.is_empty() {
                return Ok(found);
            }
            for (mut event, parts) in page {
                event.value = parts.map(|parts| self.unpack(&parts)).transpose()?.or(event.value);
                budget = budget.saturating_sub(size_of_val(&event) / 2 + event.value.as_ref().map_or(0, Json::size));
                found.push(event);
                if budget == 0 {
                    return Ok(found);
                }
            }
        }
    }

    /// One event of a run, by its number.
    pub fn history_event(&mut self, run: Id, number: u32) -> Result<Option<RecordedEvent>> {
        Ok(self.history(run, number.saturating_sub(1), 0)?.pop())
    }

    /// That of an event, or the run's input.
    pub(super) fn recorded_value(&mut self, run: Id, number: u32) -> Result<Option<Json>> {
        if number == INPUT {
            self.recorded_input(run)
        } else {
            Ok(self.history_event(run, number)?.and_then(|it| it.value))
        }
    }

    /// The run's input, redacted.
    pub fn recorded_input(&mut self, run: Id) -> Result<Option<Json>> {
        let sql = "SELECT input, parts FROM history WHERE run = ?1 ORDER BY last_event LIMIT 1";
        let first = self.one(sql, cells![run], |row| Ok((row.next()?, row.next::<Option<FromJson<Elsewhere>>>()?)))?;
        let Some((inline, parts)) = first else { return Ok(None) };
        let parts = parts.into_iter().flat_map(|it| it.0).find(|(number, _)| *number == INPUT);
        Ok(parts.map(|(_, parts)| self.unpack(&parts)).transpose()?.or(inline))
    }

    pub fn last_event(&mut self, run: Id) -> Result<u32> {
        Ok(self.value("SELECT max(last_event) FROM history WHERE run = ?1", cells![run])?.unwrap_or(0))
    }

    /// Each time that a run has asked for approval or got it, without the values.
    pub fn gate_events(&mut self, run: Id) -> Result<Vec<RecordedEvent>> {
        let types =
            [TaskEvent::AwaitingApproval, TaskEvent::PartlyApproved, TaskEvent::Approved].map(TaskEvent::as_str);
        Ok(self.events_with(run, 0, "approv")?.into_iter().filter(|event| types.contains(&&*event.r#type)).collect())
    }

    /// The events after the given one of each transition that has this in its JSON, without their values.
    pub fn events_with(&mut self, run: Id, after_event: u32, text: &str) -> Result<Vec<RecordedEvent>> {
        let sql = "SELECT created_at, events FROM history WHERE run = ?1 AND last_event > ?2 AND events LIKE ?3
            ORDER BY last_event";
        let transitions = self.all(sql, cells![run, after_event, format!("%{text}%")], |row| {
            let (at, events) = (Some(row.next()?), row.json::<Vec<RecordedEvent>>()?);
            let later = events.into_iter().filter(|event| event.id > after_event);
            Ok(Vec::from_iter(later.map(|event| RecordedEvent { at, value: None, ..event })))
        })?;
        Ok(transitions.concat())
    }

    /// Calls `each` for up to `limit` transitions of any runs, oldest first. Their long values are left out.
    pub fn scan_history(
        &mut self,
        after: Id,
        limit: u32,
        mut each: impl FnMut(Id, (Id, WorkflowName), Vec<RecordedEvent>),
    ) -> Result<()> {
        let sql = "SELECT history.id, run, workflow, events FROM history JOIN runs ON runs.id = run
            WHERE history.id > ?1 ORDER BY history.id LIMIT ?2";
        self.scan(sql, cells![after, limit], |row| {
            each(row.next()?, (row.next()?, row.next()?), row.json()?);
            Ok(true)
        })
    }
}
