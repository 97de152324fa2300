//! Runs: their states, the lists of them, their timers and their concurrency slots.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Table;
use super::sql::{Columns, Tx, cells, to_json};
use crate::base::{Duration, Id, Result, Time};
use crate::engine::{Caption, Checkpoints, FrameId, Redactor, Run, RunState, Trigger, WaitingFor};
use crate::model::{Failure, HANDLERS, RunStatus, WorkflowName};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunSummary {
    pub id: Id,
    pub workflow: WorkflowName,
    pub status: RunStatus,
    pub principal: Option<String>,
    pub revision: u64,
    pub created_at: Time,
    pub ended_at: Option<Time>,
    #[serde(flatten)]
    pub caption: Caption,
    /// Set for a child.
    #[serde(default)]
    pub parent: Option<Id>,
    /// Whether, as of its last end, an undo or a `finally` of its own has failed.
    #[serde(default)]
    pub has_failed_cleanup: bool,
    /// Why it failed.
    #[serde(skip)]
    pub error: Option<String>,
}

/// What a list needs of a run's state.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    trigger: Option<Trigger>,
    caption: Caption,
    error: Option<Failure>,
    has_failed_cleanup: bool,
}

impl RunSummary {
    /// A secret may have been set since it was written.
    pub fn redact(&mut self, redactor: &Redactor) {
        self.caption.redact(redactor);
        self.error.iter_mut().for_each(|error| *error = redactor.text(error).into());
    }
}

/// How one run has ended.
pub struct Outcome {
    pub id: Id,
    pub status: RunStatus,
    pub took: Duration,
}

impl From<&Run> for RunSummary {
    fn from(run: &Run) -> Self {
        let Run { id, workflow, status, principal, revision, created_at, ended_at, state, .. } = run.clone();
        let (caption, error) =
            (state.caption.as_deref().cloned().unwrap_or_default(), state.error.map(|it| it.message));
        let (parent, has_failed_cleanup) = (run.parent(), state.has_failed_cleanup);
        Self {
            id,
            workflow,
            status,
            principal,
            revision,
            created_at,
            ended_at,
            caption,
            parent,
            has_failed_cleanup,
            error,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct RunFilter<'a> {
    pub status: Option<RunStatus>,
    pub workflow: Option<&'a WorkflowName>,
}

macro_rules! select_summary {
    ($rest:literal) => {
        concat!("SELECT id, workflow, status, principal, revision, created_at, ended_at, state", $rest)
    };
}

pub(super) const RUN: &str = select_summary!(", definition FROM runs WHERE id = ?1 /*lock FOR UPDATE */");

/// A run whose state cannot be read is still listed.
fn summary(row: &mut Columns) -> Result<RunSummary> {
    let (id, workflow, status, principal) = (row.next()?, row.next()?, row.next()?, row.next()?);
    let (revision, created_at, ended_at) = (row.next()?, row.next()?, row.next()?);
    let Listed { trigger, caption, error, has_failed_cleanup } = row.json().unwrap_or_default();
    let parent = if let Some(Trigger::Parent(parent)) = trigger { Some(parent) } else { None };
    let error = error.map(|error| error.message);
    Ok(RunSummary {
        id,
        workflow,
        status,
        principal,
        revision,
        created_at,
        ended_at,
        caption,
        parent,
        has_failed_cleanup,
        error,
    })
}

fn run(row: &mut Columns, state: impl Fn(Result<RunState>) -> Result<RunState>) -> Result<Run> {
    Ok(Run {
        id: row.next()?,
        workflow: row.next()?,
        status: row.next()?,
        principal: row.next()?,
        revision: row.next()?,
        created_at: row.next()?,
        ended_at: row.next()?,
        state: state(row.json())?,
        definition: row.next()?,
    })
}

/// A run takes a place in its concurrency slot, or in that slot's queue, until it ends. Before, it may be the only one
/// in the queue of its `debounce` key.
fn held_slot(run: &Run) -> Option<&String> {
    run.debouncing().map(|it| &it.key).or(run.state.slot.as_ref()).filter(|_| !run.status.has_ended())
}

/// A run that is running changes what it waits for too often to be worth an index, but for a gate in one of its bodies
/// and a pause of its workflow.
fn paused_for(run: &Run) -> Option<WaitingFor> {
    run.waiting_for()
        .filter(|what| run.status == RunStatus::Paused || matches!(what, WaitingFor::Approval | WaitingFor::Resume))
}

impl Tx<'_> {
    /// `turn` is the run's place in the queue, if it is queued.
    pub fn add_run(&mut self, run: &Run, turn: Option<Id>) -> Result<()> {
        let Run { id, workflow, status, definition, revision, principal, created_at, ended_at, state } = run;
        let (wake_at, slot, state) = (run.wake_at(), held_slot(run), to_json(state));
        self.write_row(
            Table::Runs,
            "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)",
            cells![
                id,
                workflow,
                status,
                definition,
                revision,
                principal,
                created_at,
                ended_at,
                wake_at,
                slot,
                turn,
                state,
                paused_for(run)
            ],
        )?;
        self.remember_run(run);
        run.state.caption.iter().try_for_each(|caption| self.add_labels(run.id, caption))
    }

    pub fn save_run(&mut self, run: &Run, turn: Option<Id>) -> Result<()> {
        let Run { id, status, definition, revision, ended_at, state, .. } = run;
        let sql = "UPDATE runs SET status = ?2, definition = ?3, revision = ?4, ended_at = ?5, wake_at = ?6, slot = ?7,
            turn = ?8, state = ?9, waiting_for = ?10 WHERE id = ?1";
        let (wake_at, slot, state, wait) = (run.wake_at(), held_slot(run), to_json(state), paused_for(run));
        self.write_row(
            Table::Runs,
            sql,
            cells![id, status, definition, revision, ended_at, wake_at, slot, turn, state, wait],
        )
    }

    /// Cheaper than [`Tx::save_run`], for a run whose status is the same.
    pub fn save_progress(&mut self, run: &Run) -> Result<()> {
        let sql = "UPDATE runs SET wake_at = ?2, state = ?3, waiting_for = ?4 WHERE id = ?1";
        self.write_row(Table::Runs, sql, cells![run.id, run.wake_at(), to_json(&run.state), paused_for(run)])?;
        self.remember_run(run);
        Ok(())
    }

    /// Saves its state and its concurrency slot. If it is queued, it keeps its turn.
    pub fn save_state(&mut self, run: &Run) -> Result<()> {
        let sql = "UPDATE runs SET slot = ?2, state = ?3 WHERE id = ?1";
        self.write_row(Table::Runs, sql, cells![run.id, held_slot(run), to_json(&run.state)])
    }

    /// A writer has the run, with its data and its calls, to itself from here on.
    pub fn run(&mut self, id: Id) -> Result<Option<Run>> {
        if let Some(known) = self.cache().and_then(|cache| cache.runs.get(id)) {
            return Ok(Some(known.clone()));
        }
        Ok(self.one(RUN, cells![id], |row| run(row, |state| state))?.inspect(|run| self.remember_run(run)))
    }

    /// One that is paused or has ended will not be read soon.
    fn remember_run(&mut self, run: &Run) {
        if let Some(cache) = self.cache().filter(|_| run.status == RunStatus::Running) {
            cache.runs.keep(run.id, run.clone());
        }
    }

    /// For a run whose own state cannot be read.
    pub fn run_with_state(&mut self, id: Id, state: RunState) -> Result<Option<Run>> {
        self.one(RUN, cells![id], |row| run(row, |_| Ok(state.clone())))
    }

    /// For a child whose own state cannot be read. It reads every live run.
    pub fn parent_of(&mut self, child: Id) -> Result<Option<FrameId>> {
        let sql = "SELECT id, id FROM runs WHERE status IN (?1, ?2) AND state LIKE ?3
            UNION ALL SELECT run, id FROM frames WHERE stage = 'live' AND state LIKE ?3";
        let phase = format!(r#"%"child":"{child}"%"#);
        self.one(sql, cells![RunStatus::Running, RunStatus::Paused, phase], |row| {
            Ok(FrameId { run: row.next()?, frame: row.next()? })
        })
    }

    pub fn runs_within(&mut self, ids: &RangeInclusive<Id>, limit: u32) -> Result<Vec<(Id, WorkflowName)>> {
        let sql = "SELECT id, workflow FROM runs WHERE id BETWEEN ?1 AND ?2 LIMIT ?3";
        self.all(sql, cells![ids.start(), ids.end(), limit], |row| Ok((row.next()?, row.next()?)))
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

    pub fn summary_of(&mut self, id: Id) -> Result<Option<RunSummary>> {
        self.one(select_summary!(" FROM runs WHERE id = ?1"), cells![id], summary)
    }

    /// Of its newest runs that have completed or failed, newest first.
    pub fn outcomes(&mut self, workflow: &WorkflowName, limit: u32) -> Result<Vec<Outcome>> {
        macro_rules! newest {
            ($status:literal) => {
                concat!(
                    "SELECT * FROM (SELECT id, status, created_at, ended_at FROM runs WHERE workflow = ?1 AND status = '",
                    $status,
                    "' ORDER BY id DESC LIMIT ?2) AS newest"
                )
            };
        }
        let sql = concat!(newest!("completed"), " UNION ALL ", newest!("failed"), " ORDER BY id DESC LIMIT ?2");
        self.all(sql, cells![workflow, limit], |row| {
            let (id, status, began, ended): (_, _, Time, Time) = (row.next()?, row.next()?, row.next()?, row.next()?);
            Ok(Outcome { id, status, took: ended - began })
        })
    }

    /// Those that have been deleted at some time, and have runs.
    pub fn once_deleted_workflows(&mut self) -> Result<Vec<WorkflowName>> {
        let sql =
            "SELECT deleted.name FROM (SELECT DISTINCT CASE kind WHEN 'handler' THEN ?1 || name ELSE name END AS name
                FROM changes WHERE kind IN ('workflow', 'handler') AND hash IS NULL) AS deleted
            WHERE (SELECT id FROM runs WHERE workflow = deleted.name LIMIT 1) IS NOT NULL";
        self.all(sql, cells![format!("{HANDLERS}/")], |row| row.next())
    }

    /// Makes the timers due of all that a pause of the workflow has held, so that they go on a few at a time.
    pub fn wake_held(&mut self, workflow: &WorkflowName, now: Time) -> Result<()> {
        let sql = "UPDATE runs SET wake_at = ?2 WHERE waiting_for = 'resume' AND workflow = ?1";
        self.write(Table::Runs, sql, cells![workflow, now])?;
        let sql = "UPDATE frames SET wake_at = ?2 WHERE stage = 'live' AND waiting_for = 'resume'
                   AND run IN (SELECT id FROM runs WHERE workflow = ?1 AND status IN ('running', 'paused'))";
        self.write(Table::Frames, sql, cells![workflow, now])
    }

    /// The paused runs that wait for this, newest first.
    pub fn runs_waiting_for(&mut self, what: WaitingFor, before: Id, limit: u32) -> Result<Vec<RunSummary>> {
        let sql = select_summary!(" FROM runs WHERE waiting_for = ?3 AND id < ?1 ORDER BY id DESC LIMIT ?2");
        self.all(sql, cells![before, limit, what], summary)
    }

    /// How many runs of each workflow have a status. Meant for the live statuses, since it reads every such run.
    pub fn count_runs(&mut self, status: RunStatus) -> Result<Vec<(WorkflowName, u64)>> {
        let sql = "SELECT workflow, count(*) FROM runs WHERE status = ?1 GROUP BY workflow";
        self.all(sql, cells![status], |row| Ok((row.next()?, row.next()?)))
    }

    pub fn count_status(&mut self, status: RunStatus) -> Result<u64> {
        Ok(self.value("SELECT count(*) FROM runs WHERE status = ?1", cells![status])?.unwrap_or(0))
    }

    /// Their root frames.
    pub fn due_runs(&mut self, now: Time, limit: u32) -> Result<Vec<FrameId>> {
        let sql = "SELECT id FROM runs WHERE wake_at <= ?1 ORDER BY wake_at LIMIT ?2 /*lock FOR UPDATE SKIP LOCKED */";
        let due = self.all(sql, cells![now, limit], |row| row.next().map(FrameId::root))?;
        self.preload_frames(&due, &[]).map(|()| due)
    }

    /// Of any frame.
    pub fn next_wake(&mut self) -> Result<Option<Time>> {
        let sql = "SELECT min(wake_at) FROM (SELECT min(wake_at) AS wake_at FROM runs WHERE wake_at IS NOT NULL
            UNION ALL SELECT min(wake_at) FROM frames WHERE wake_at IS NOT NULL) AS earliest";
        self.value(sql, &[])
    }

    /// How many runs hold the slot, and the first that waits for it.
    pub fn slot(&mut self, slot: &str) -> Result<(u32, Option<Id>)> {
        self.take_turn()?;
        let holders = self.value("SELECT count(*) FROM runs WHERE slot = ?1 AND turn IS NULL", cells![slot])?;
        let next =
            self.value("SELECT id FROM runs WHERE slot = ?1 AND turn IS NOT NULL ORDER BY turn LIMIT 1", cells![slot])?;
        Ok((holders.unwrap_or(0), next))
    }

    pub fn oldest_holder(&mut self, slot: &str) -> Result<Option<Id>> {
        self.value("SELECT min(id + 0) FROM runs WHERE slot = ?1 AND turn IS NULL", cells![slot])
    }

    /// Some of the runs that hold a run's slot, and how many wait for it before that run.
    pub fn queue_of(&mut self, run: Id, slot: &str, most_holders: u32) -> Result<(Vec<Id>, u64)> {
        let sql = "SELECT id FROM runs WHERE slot = ?1 AND turn IS NULL LIMIT ?2";
        let holders = self.all(sql, cells![slot, most_holders], |row| row.next())?;
        let sql = "SELECT count(*) FROM runs WHERE slot = ?1 AND turn < (SELECT turn FROM runs WHERE id = ?2)";
        Ok((holders, self.value(sql, cells![slot, run])?.unwrap_or(0)))
    }

    pub fn queued_for(&mut self, slot: &str) -> Result<Vec<Id>> {
        self.all("SELECT id FROM runs WHERE slot = ?1 AND turn IS NOT NULL ORDER BY turn", cells![slot], |row| {
            row.next()
        })
    }

    /// Fails a run that cannot be read, so that it stops holding up others. Returns the slot that it held.
    pub fn give_up_run(&mut self, id: Id, now: Time) -> Result<Option<String>> {
        let slot = self.value("SELECT slot FROM runs WHERE id = ?1", cells![id])?;
        let sql = "UPDATE runs SET status = 'failed', ended_at = ?2, wake_at = NULL, slot = NULL, turn = NULL,
            waiting_for = NULL WHERE id = ?1 AND ended_at IS NULL";
        self.write(Table::Runs, sql, cells![id, now])?;
        self.discard_frames(id, true)?;
        self.delete_checkpoints(id, 0, Checkpoints::Heavy)?;
        self.delete_waits_of_run(id)?;
        self.delete_listeners(id)?;
        self.delete_calls_of_run(id).map(|()| slot)
    }

    /// For a run that has just ended, and has no data.
    pub fn delete_run(&mut self, run: &Run) -> Result<()> {
        self.end_holder(run.id);
        run.state.caption.iter().try_for_each(|caption| self.delete_labels(run.id, caption))?;
        self.delete_record(run.id)
    }

    /// For retention. The documents of its history are left to [`Tx::delete_unused_documents`].
    pub fn expire_run(&mut self, run: &RunSummary, has_data: bool) -> Result<()> {
        if has_data {
            self.discard_frames(run.id, true)?;
            self.discard_data(run.id)?;
            self.delete_checkpoints(run.id, 0, Checkpoints::Heavy)?;
            self.delete_listeners(run.id)?;
        }
        self.expire_holder(run.id)?;
        self.delete_labels(run.id, &run.caption)?;
        self.delete_record(run.id)
    }

    fn delete_record(&mut self, id: Id) -> Result<()> {
        self.write_row(Table::Runs, "DELETE FROM runs WHERE id = ?1", cells![id])?;
        self.write(Table::Attempts, "DELETE FROM attempts WHERE run = ?1", cells![id])?;
        self.write(Table::History, "DELETE FROM history WHERE run = ?1", cells![id])
    }

    /// Runs between two ids, oldest first.
    pub fn runs_between(&mut self, after: Id, before: Id, limit: u32) -> Result<Vec<RunSummary>> {
        let sql = select_summary!(
            " FROM runs WHERE id > ?1 AND id < ?2 ORDER BY id LIMIT ?3 /*lock FOR UPDATE SKIP LOCKED */"
        );
        self.all(sql, cells![after, before, limit], summary)
    }
}
