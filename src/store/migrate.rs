//! Carries the runs of a store from format 1 to format 2. It is the only code that reads format 1.
//!
//! It runs in the transaction that changes the tables, and holds one run's data at a time. Finished history stays as it
//! is, since a value that stands in its row is still a valid one.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::sql::{Connection, FromJson, Tx, cells, unreadable};
use super::{Lane, Local, StoredCall, Table, Target};
use crate::base::{Error, ErrorKind, Id, Json, Result, from_json, number};
use crate::engine::{Arrived, Data, FrameId, Phase, Round, Run, RunState, Sensitive, result_field};
use crate::lang::{Budget, EventScope, Expr, Path, Root};
use crate::model::{Action, Items, Key, Map, RunStatus, Step, StepType};

const RUNS_AT_A_TIME: u32 = 1000;
const REPORT_EVERY: Duration = Duration::from_secs(1);
/// What the column `owner` held for a call that waited for its turn in a map, and for a result.
const HELD: i64 = -1;
const FINISHED: i64 = -2;

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldKept {
    callbacks: BTreeMap<String, Json>,
    results: BTreeMap<String, Json>,
    child: Option<Id>,
    sensitive: OldSensitive,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldSensitive {
    strings: Vec<String>,
    numbers: Vec<String>,
}

/// Calls with consecutive ids.
#[derive(Clone, Copy, Deserialize)]
struct OldCalls {
    first: Id,
    count: u32,
}

/// To be called once the tables have that format.
pub(super) fn carry_over_to(format: i64, connection: &mut dyn Connection) -> Result<()> {
    if format == 2 { to_format_2(connection) } else { Ok(()) }
}

fn to_format_2(connection: &mut dyn Connection) -> Result<()> {
    // Ids from the dawn of time cannot meet any other, whatever the clock says.
    let mut local = Local::default();
    let mut tx = Tx::writing(connection, &mut local);
    let total: u64 = tx.value("SELECT count(*) FROM runs", &[])?.unwrap_or(0);
    let (mut after, mut progress) = (Id::default(), Progress { done: 0, total, began: Instant::now(), reported: None });
    progress.add(0);
    loop {
        let sql = "SELECT id, state, status <> 'completed' FROM runs WHERE id > ?1 ORDER BY id LIMIT ?2";
        let page: Vec<(Id, String, bool)> =
            tx.all(sql, cells![after, RUNS_AT_A_TIME], |row| Ok((row.next()?, row.next()?, row.next()?)))?;
        let Some((last, ..)) = page.last() else { break };
        after = *last;
        for (id, state, may_have_data) in page {
            match carry_over(&mut tx, id, &state, may_have_data) {
                // It is given up like any damaged run, when its turn comes.
                Err(error) if error.kind == ErrorKind::Internal => wake(&mut tx, id, &error)?,
                carried => carried?,
            }
            tx.forget_documents();
            progress.add(1);
        }
    }
    tx.write(Table::RunData, "DROP TABLE old_payloads", &[])?;
    tx.write(Table::Calls, "DROP TABLE old_calls", &[])
}

struct Progress {
    done: u64,
    total: u64,
    began: Instant,
    reported: Option<Instant>,
}

impl Progress {
    /// A small store is done without a word.
    fn add(&mut self, runs: u64) {
        self.done += runs;
        let is_due = match self.reported {
            None => self.total >= RUNS_AT_A_TIME.into() || self.began.elapsed() >= REPORT_EVERY,
            Some(at) => self.done == self.total || at.elapsed() >= REPORT_EVERY,
        };
        if is_due {
            say(&format!("migrating the store to format 2: {} of {} runs", self.done, self.total));
            self.reported = Some(Instant::now());
        }
    }
}

/// A command has no log, and says it on the terminal.
fn say(message: &str) {
    if tracing::dispatcher::has_been_set() { tracing::info!("{message}") } else { eprintln!("{message}") }
}

fn wake(tx: &mut Tx, id: Id, error: &Error) -> Result<()> {
    say(&format!("the run {id} cannot go on: {error}"));
    tx.write_row(Table::Runs, "UPDATE runs SET wake_at = 0 WHERE id = ?1 AND ended_at IS NULL", cells![id])
}

fn read<T: serde::de::DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).map_err(unreadable)
}

fn carry_over(tx: &mut Tx, id: Id, old_state: &str, may_have_data: bool) -> Result<()> {
    let mut state: serde_json::Map<String, Value> = from_json(old_state).map_err(unreadable)?;
    let mut root: serde_json::Map<_, _> =
        ["step", "visit", "deadline", "spent_tokens"].iter().filter_map(|key| state.remove_entry(*key)).collect();
    let visits = root.get("visit").cloned().unwrap_or_default();
    root.insert("entered".into(), visits.clone());
    state.insert("visits".into(), visits);
    let old = state.remove("phase").unwrap_or_default();
    let (phase, calls) = match old.as_object().and_then(|variant| variant.iter().next()) {
        Some((name, call)) if name == "call" => (json!("call"), json!({"first": call, "count": 1})),
        Some((name, wait)) if name == "callback" => {
            let (expires, call) = (&wait["expires"], wait.get("notifying").filter(|call| !call.is_null()));
            let phase = json!({"callback": {"expires": expires, "is_notifying": call.is_some()}});
            (phase, call.map(|call| json!({"first": call, "count": 1})).into())
        }
        Some((name, all)) if name == "fan_out" => {
            let new = json!({"waiting": [], "unfinished": all["unfinished"], "result_bytes": all["result_bytes"]});
            (json!({"fan_out": new}), all["calls"].clone())
        }
        Some((name, end)) if name == "ended" => {
            root.insert("child".into(), end["child"].clone());
            (json!({"ended": {"resumable": end["resumable"], "entered": end["entered"]}}), end["calls"].clone())
        }
        _ => (old.clone(), Value::Null),
    };
    root.insert("phase".into(), phase);
    state.insert("root".into(), root.into());
    let state: RunState = read(&state.into())?;
    if !may_have_data {
        let sql = "UPDATE runs SET state = ?2 WHERE id = ?1";
        return tx.write_row(Table::Runs, sql, cells![id, super::sql::to_json(&state)]);
    }
    let mut run = tx.run_with_state(id, state)?.ok_or_else(|| unreadable("the run is gone"))?;
    run.state.root.is_paused = run.status == RunStatus::Paused;
    let carried = carry_data(tx, &mut run, read(&calls)?);
    // A run that was given up had kept its last phase.
    if run.status.has_ended() && !matches!(run.state.root.phase, Phase::Ended { .. }) {
        run.state.root.phase = Phase::Ended { resumable: false, entered: false };
    }
    tx.save_progress(&run).and(carried)
}

fn carry_data(tx: &mut Tx, run: &mut Run, calls: Option<OldCalls>) -> Result<()> {
    if run.status.has_ended() && !run.is_resumable() {
        return Ok(());
    }
    let sql = "SELECT input, payload, kept FROM old_payloads WHERE run = ?1";
    let found = tx.one(sql, cells![run.id], |row| Ok((row.next()?, row.next()?, row.next()?)))?;
    let (input, payload, kept): (Json, Option<Json>, Option<FromJson<OldKept>>) =
        found.ok_or_else(|| unreadable("the run has no payload"))?;
    // Row by row, so that its room is used again at once, and dropping the table is little work.
    tx.write_row(Table::RunData, "DELETE FROM old_payloads WHERE run = ?1", cells![run.id])?;
    let OldKept { callbacks, mut results, child, sensitive } = kept.map(|it| it.0).unwrap_or_default();
    let mut data = Data::new(input, Sensitive::default());
    (data.payload, data.kept.callbacks) = (payload.unwrap_or(data.payload), callbacks);
    let numbers = sensitive.numbers.iter().map(|it| number::canonical(it));
    let values = Json::of(&Vec::from_iter(sensitive.strings.into_iter().chain(numbers)));
    let learnt = data.sensitive.change(0, &Budget::unlimited(), |draft| draft.learn(&values, None));
    learnt.map_err(unreadable)?;
    run.state.root.child = run.state.root.child.or(child);
    if calls.is_some() || !results.is_empty() {
        let definition = tx.definition(Key::runnable(&run.workflow).kind, &run.definition)?;
        let step = definition.workflow().and_then(|workflow| workflow.steps.get(run.state.root.step));
        let step = step.ok_or_else(|| unreadable("the run's step is not in its definition"))?;
        if step.r#type() == StepType::Workflow {
            data.kept.answer = results.remove("child").map(|output| Arrived::Result(Some(output)));
        }
        if let Action::Map(Map { items: Items::Expr(Expr::Path(items)), .. }) = &step.action {
            data.kept.items = items_as_they_were(items, &data, calls)?;
        }
        run.state.root.has_results = step.fans_out();
        results.iter().try_for_each(|(name, it)| tx.add_result(run.id, &result_field(name, &it.text()), true))?;
        calls.map(|calls| carry_calls(tx, run, step, calls)).transpose()?;
    }
    tx.save_data(FrameId::root(run.id), &data, true)
}

/// Results and keys go by an item's index, so a map that has begun must keep its items. In a filter, `$` was the value
/// before the path's first wildcard, slice or filter.
fn items_as_they_were(path: &Path, data: &Data, calls: Option<OldCalls>) -> Result<Option<Json>> {
    let Some((head, query)) = path.split_at_query() else { return Ok(None) };
    let budget = Budget::unlimited();
    let get = |path: &Path, payload: &Json| {
        let scope = EventScope::of(payload, &budget);
        path.get(&scope).map(|found| found.map_or_else(Json::null, |it| it.node().to_json())).map_err(unreadable)
    };
    let items = get(&query, &get(&head, if *head.root() == Root::Input { &data.input } else { &data.payload })?)?;
    if calls.is_some_and(|calls| items.node().count() != Some(calls.count as usize)) {
        return Err(unreadable(format!("{path} no longer selects the items that its map began with")));
    }
    Ok(Some(items))
}

/// Those that were in flight are queued, with the same attempt and so the same key.
fn carry_calls(tx: &mut Tx, run: &mut Run, step: &Step, calls: OldCalls) -> Result<()> {
    let sql = "SELECT id, item, attempt, host, last_error, owner, due, CASE owner WHEN -2 THEN body END FROM old_calls
        WHERE id BETWEEN ?1 AND ?2 ORDER BY id";
    for offset in (0..calls.count).step_by(RUNS_AT_A_TIME as usize) {
        let last = calls.first.plus(calls.count.min(offset + RUNS_AT_A_TIME) - 1);
        let rows = tx.all(sql, cells![calls.first.plus(offset), last], |row| {
            let (id, item, attempt, host, last_error): (_, _, _, String, _) =
                (row.next()?, row.next()?, row.next()?, row.next()?, row.next()?);
            let lane = Lane::new(&Target::host(host), &run.workflow, 0);
            let call = StoredCall {
                attempt,
                last_error,
                ..StoredCall::new(id, FrameId::root(run.id), item, Round::default(), lane)
            };
            Ok((call, row.next::<i64>()?, row.next()?, row.next::<Option<String>>()?))
        })?;
        for (call, owner, due, result) in rows {
            tx.write_row(Table::Calls, "DELETE FROM old_calls WHERE id = ?1", cells![call.id])?;
            match (owner, &mut run.state.root.phase) {
                (HELD, Phase::FanOut(fan_out)) => fan_out.add_waiting(call.item),
                (FINISHED, _) => {
                    tx.add_result(run.id, &result_field(&step.item_name(call.item), &result.unwrap_or_default()), true)?
                }
                _ => tx.add_call(&call, None, due)?,
            }
        }
        tx.join_results(run.id)?;
    }
    Ok(())
}
