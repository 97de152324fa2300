//! Runs, their working data and their history.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::{Columns, FromJson, Tx, cells, to_json, unreadable};
use crate::base::{Id, Json, Result, Time, from_json, is_default};
use crate::engine::{Data, Event, Kept, Run, RunState};
use crate::model::{RunStatus, TaskEvent, WorkflowName};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunSummary {
    pub id: Id,
    pub workflow: WorkflowName,
    pub status: RunStatus,
    pub principal: Option<String>,
    pub revision: u64,
    pub created_at: Time,
    pub ended_at: Option<Time>,
}

#[derive(Clone, Copy, Default)]
pub struct RunFilter<'a> {
    pub status: Option<RunStatus>,
    pub workflow: Option<&'a WorkflowName>,
}

macro_rules! select_summary {
    ($rest:literal) => {
        concat!("SELECT id, workflow, status, principal, revision, created_at, ended_at", $rest)
    };
}

pub(super) const RUN: &str = select_summary!(", definition, state FROM runs WHERE id = ?1 /*lock FOR UPDATE */");
pub(super) const DATA: &str = "SELECT input, payload, kept FROM payloads WHERE run = ?1";
/// A history can be long and its rows large, so it is read this many rows at a time.
const HISTORY_PAGE: u32 = 64;

fn summary(row: &mut Columns) -> Result<RunSummary> {
    Ok(RunSummary {
        id: row.next()?,
        workflow: row.next()?,
        status: row.next()?,
        principal: row.next()?,
        revision: row.next()?,
        created_at: row.next()?,
        ended_at: row.next()?,
    })
}

fn run(row: &mut Columns, state: impl Fn(&mut Columns) -> Result<RunState>) -> Result<Run> {
    let RunSummary { id, workflow, status, principal, revision, created_at, ended_at } = summary(row)?;
    let (definition, state) = (row.next()?, state(row)?);
    Ok(Run { id, workflow, definition, revision, status, principal, created_at, ended_at, state })
}

/// A run takes a place in its concurrency slot, or in that slot's queue, until it ends.
fn held_slot(run: &Run) -> Option<&String> {
    run.state.slot.as_ref().filter(|_| !run.status.has_ended())
}

impl Tx<'_> {
    /// `turn` is the run's place in the queue, if it is queued.
    pub fn add_run(&mut self, run: &Run, turn: Option<Id>) -> Result<()> {
        let Run { id, workflow, status, definition, revision, principal, created_at, ended_at, state } = run;
        let (wake_at, slot, state) = (run.wake_at(), held_slot(run), to_json(state));
        self.write_row(
            "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)",
            cells![
                id, workflow, status, definition, revision, principal, created_at, ended_at, wake_at, slot, turn, state
            ],
        )
    }

    pub fn save_run(&mut self, run: &Run, turn: Option<Id>) -> Result<()> {
        let Run { id, status, definition, revision, ended_at, state, .. } = run;
        self.write_row(
            "UPDATE runs SET status = ?2, definition = ?3, revision = ?4, ended_at = ?5, wake_at = ?6, slot = ?7,
                turn = ?8, state = ?9 WHERE id = ?1",
            cells![id, status, definition, revision, ended_at, run.wake_at(), held_slot(run), turn, to_json(state)],
        )
    }

    /// Cheaper than [`Tx::save_run`], for a run whose status is the same.
    pub fn save_progress(&mut self, run: &Run) -> Result<()> {
        self.write_row(
            "UPDATE runs SET wake_at = ?2, state = ?3 WHERE id = ?1",
            cells![run.id, run.wake_at(), to_json(&run.state)],
        )
    }

    /// Moves a live run to another concurrency slot. If it is queued, it keeps its turn.
    pub fn save_slot(&mut self, run: &Run) -> Result<()> {
        let sql = "UPDATE runs SET slot = ?2, state = ?3 WHERE id = ?1";
        self.write_row(sql, cells![run.id, held_slot(run), to_json(&run.state)])
    }

    /// A writer has the run, with its data and its calls, to itself from here on.
    pub fn run(&mut self, id: Id) -> Result<Option<Run>> {
        self.one(RUN, cells![id], |row| run(row, |row| row.json()))
    }

    /// For a run whose own state cannot be read.
    pub fn run_with_state(&mut self, id: Id, state: RunState) -> Result<Option<Run>> {
        self.one(RUN, cells![id], |row| run(row, |_| Ok(state.clone())))
    }

    /// The parent that waits for this child. It reads every live run.
    pub fn run_waiting_for(&mut self, child: Id) -> Result<Option<Id>> {
        let (sql, phase) =
            ("SELECT id FROM runs WHERE status IN (?1, ?2) AND state LIKE ?3", format!(r#"%"child":"{child}"%"#));
        self.value(sql, cells![RunStatus::Running, RunStatus::Paused, phase])
    }

    /// Of those that are live or can be redriven.
    pub fn oldest_unfinished_run(&mut self) -> Result<Option<Id>> {
        self.value("SELECT min(run) FROM payloads", &[])
    }

    /// Up to two, which is enough to tell whether a prefix is unique.
    pub fn runs_within(&mut self, ids: &RangeInclusive<Id>) -> Result<Vec<Id>> {
        self.all("SELECT id FROM runs WHERE id BETWEEN ?1 AND ?2 LIMIT 2", cells![ids.start(), ids.end()], |row| {
            row.next()
        })
    }

    /// Newest first. Every filter is answered from an index, so the time does not depend on the store's size.
    pub fn runs(&mut self, filter: RunFilter, before: Id, limit: u32) -> Result<Vec<RunSummary>> {
        match (filter.workflow, filter.status) {
            (None, None) => self.all(
                select_summary!(" FROM runs WHERE id < ?1 ORDER BY id DESC LIMIT ?2"),
                cells![before, limit],
                summary,
            ),
            (None, Some(status)) => {
                let sql = select_summary!(" FROM runs WHERE status = ?3 AND id < ?1 ORDER BY id DESC LIMIT ?2");
                self.all(sql, cells![before, limit, status], summary)
            }
            (Some(workflow), Some(status)) => {
                let sql = select_summary!(
                    " FROM runs WHERE workflow = ?4 AND status = ?3 AND id < ?1 ORDER BY id DESC LIMIT ?2"
                );
                self.all(sql, cells![before, limit, status, workflow], summary)
            }
            (Some(_), None) => {
                let mut runs = Vec::new();
                for status in RunStatus::all() {
                    runs.extend(self.runs(RunFilter { status: Some(status), ..filter }, before, limit)?);
                }
                runs.sort_by_key(|run| std::cmp::Reverse(run.id));
                runs.truncate(limit as usize);
                Ok(runs)
            }
        }
    }

    /// The paused runs that wait for approval, newest first. It may read every paused run.
    pub fn runs_at_gates(&mut self, before: Id, limit: u32) -> Result<Vec<RunSummary>> {
        let sql =
            select_summary!(" FROM runs WHERE status = ?3 AND id < ?1 AND state LIKE ?4 ORDER BY id DESC LIMIT ?2");
        self.all(sql, cells![before, limit, RunStatus::Paused, r#"%"phase":{"approval":%"#], summary)
    }

    /// How many runs of each workflow have a status. Meant for the live statuses, since it reads every such run.
    pub fn count_runs(&mut self, status: RunStatus) -> Result<Vec<(WorkflowName, u64)>> {
        let sql = "SELECT workflow, count(*) FROM runs WHERE status = ?1 GROUP BY workflow";
        self.all(sql, cells![status], |row| Ok((row.next()?, row.next()?)))
    }

    pub fn count_status(&mut self, status: RunStatus) -> Result<u64> {
        Ok(self.value("SELECT count(*) FROM runs WHERE status = ?1", cells![status])?.unwrap_or(0))
    }

    pub fn due_runs(&mut self, now: Time, limit: u32) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM runs WHERE wake_at <= ?1 ORDER BY wake_at LIMIT ?2 /*lock FOR UPDATE SKIP LOCKED */";
        let due = self.all(sql, cells![now, limit], |row| row.next())?;
        self.preload(&[(RUN, &due), (DATA, &due)]).map(|()| due)
    }

    pub fn next_wake(&mut self) -> Result<Option<Time>> {
        self.value("SELECT min(wake_at) FROM runs WHERE wake_at IS NOT NULL", &[])
    }

    /// How many runs hold the slot, and the first that waits for it.
    pub fn slot(&mut self, slot: &str) -> Result<(u32, Option<Id>)> {
        // One lock for all slots, since two batches would take several in different orders.
        self.hold("slots");
        let holders = self.value("SELECT count(*) FROM runs WHERE slot = ?1 AND turn IS NULL", cells![slot])?;
        let next =
            self.value("SELECT id FROM runs WHERE slot = ?1 AND turn IS NOT NULL ORDER BY turn LIMIT 1", cells![slot])?;
        Ok((holders.unwrap_or(0), next))
    }

    /// Fails a run that cannot be read, so that it stops holding up others. Returns the slot that it held.
    pub fn give_up_run(&mut self, id: Id, now: Time) -> Result<Option<String>> {
        let slot = self.value("SELECT slot FROM runs WHERE id = ?1", cells![id])?;
        let sql = "UPDATE runs SET status = 'failed', ended_at = ?2, wake_at = NULL, slot = NULL, turn = NULL
            WHERE id = ?1 AND ended_at IS NULL";
        self.write(sql, cells![id, now])?;
        self.write("DELETE FROM calls WHERE run = ?1", cells![id])?;
        Ok(slot)
    }

    pub fn delete_run(&mut self, id: Id) -> Result<()> {
        self.write_row("DELETE FROM runs WHERE id = ?1", cells![id])?;
        self.write("DELETE FROM history WHERE run = ?1", cells![id])?;
        self.delete_data(id)
    }

    /// Runs between two ids, oldest first.
    pub fn runs_between(&mut self, after: Id, before: Id, limit: u32) -> Result<Vec<RunSummary>> {
        let sql = select_summary!(
            " FROM runs WHERE id > ?1 AND id < ?2 ORDER BY id LIMIT ?3 /*lock FOR UPDATE SKIP LOCKED */"
        );
        self.all(sql, cells![after, before, limit], summary)
    }

    pub fn data(&mut self, run: Id) -> Result<Data> {
        let found = self.one(DATA, cells![run], |row| {
            let (input, payload, kept): (Json, Option<Json>, Option<FromJson<_>>) =
                (row.next()?, row.next()?, row.next()?);
            Ok(Data {
                payload: payload.unwrap_or_else(|| input.clone()),
                input,
                kept: kept.map(|it| it.0).unwrap_or_default(),
            })
        });
        found?.ok_or_else(|| unreadable(format!("run {run} has no payload")))
    }

    /// That part of the data, without reading the payload.
    pub fn kept(&mut self, run: Id) -> Result<Kept> {
        let kept = self.value::<FromJson<Kept>>("SELECT kept FROM payloads WHERE run = ?1", cells![run])?;
        Ok(kept.map(|it| it.0).unwrap_or_default())
    }

    pub fn save_data(&mut self, run: Id, data: &Data, is_new: bool) -> Result<()> {
        let payload = (data.payload.text() != data.input.text()).then_some(&data.payload);
        let kept = (!is_default(&data.kept)).then(|| to_json(&data.kept));
        if is_new {
            return self
                .write_row("INSERT INTO payloads VALUES (?1, ?2, ?3, ?4)", cells![run, kept, payload, data.input]);
        }
        self.write_row("UPDATE payloads SET kept = ?2, payload = ?3 WHERE run = ?1", cells![run, kept, payload])
    }

    pub fn delete_data(&mut self, run: Id) -> Result<()> {
        self.write_row("DELETE FROM payloads WHERE run = ?1", cells![run])
    }

    pub fn add_history(&mut self, id: Id, run: &Run, now: Time, events: &[Event], input: Option<&Json>) -> Result<()> {
        let sql = "INSERT INTO history VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        self.write_row(sql, cells![id, run.id, run.state.events, now, to_json(&events), input])
    }

    /// A run's events after the given one, up to about `budget` bytes of them.
    pub fn history(&mut self, run: Id, after_event: u32, mut budget: usize) -> Result<Vec<Event>> {
        let sql = "SELECT last_event, created_at, events FROM history WHERE run = ?1 AND last_event > ?2
            ORDER BY last_event LIMIT ?3";
        let (mut found, mut after) = (Vec::new(), after_event);
        loop {
            let mut rows = 0;
            self.scan(sql, cells![run, { after }, HISTORY_PAGE], |row| {
                let (last_event, at, text): (u32, Time, String) = (row.next()?, row.next()?, row.next()?);
                let events: Vec<Event> = from_json(&text).map_err(unreadable)?;
                let events = events.into_iter().filter(|event| event.id > after_event);
                found.extend(events.map(|event| Event { at: Some(at), ..event }));
                (rows, after, budget) = (rows + 1, last_event, budget.saturating_sub(text.len()));
                Ok(budget > 0)
            })?;
            if rows < HISTORY_PAGE || budget == 0 {
                return Ok(found);
            }
        }
    }

    pub fn last_event(&mut self, run: Id) -> Result<u32> {
        Ok(self.value("SELECT max(last_event) FROM history WHERE run = ?1", cells![run])?.unwrap_or(0))
    }

    /// Each time that a run has asked for approval or got it, without the values.
    pub fn gate_events(&mut self, run: Id) -> Result<Vec<Event>> {
        let sql = "SELECT events FROM history WHERE run = ?1 AND events LIKE '%approv%' ORDER BY last_event";
        let types = [TaskEvent::AwaitingApproval, TaskEvent::Approved].map(TaskEvent::as_str);
        let transitions = self.all(sql, cells![run], |row| {
            let events = row.json::<Vec<Event>>()?.into_iter().filter(|event| types.contains(&&*event.r#type));
            Ok(events.map(|event| Event { value: None, ..event }).collect::<Vec<_>>())
        })?;
        Ok(transitions.concat())
    }

    /// Calls `each` for up to `limit` transitions of any runs, oldest first.
    pub fn scan_history(
        &mut self,
        after: Id,
        limit: u32,
        mut each: impl FnMut(Id, WorkflowName, Vec<Event>),
    ) -> Result<()> {
        let sql = "SELECT history.id, workflow, events FROM history JOIN runs ON runs.id = run
            WHERE history.id > ?1 ORDER BY history.id LIMIT ?2";
        self.scan(sql, cells![after, limit], |row| {
            each(row.next()?, row.next()?, row.json()?);
            Ok(true)
        })
    }

    /// The run's input, scrubbed.
    pub fn recorded_input(&mut self, run: Id) -> Result<Option<Json>> {
        self.value("SELECT input FROM history WHERE run = ?1 ORDER BY last_event LIMIT 1", cells![run])
    }
}
