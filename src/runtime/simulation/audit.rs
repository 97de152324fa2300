//! The promises, checked against a record that is kept outside the store.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::cleanup::{Coverage, Witness};
use super::events::{self, Tally};
use super::faults::Disk;
use super::outside::{FORCE, SECRET, frames, history, runs};
use super::pacing::Service;
use super::scenario::{HOOKS, Scenario};
use crate::base::{Id, Json, Node, Result};
use crate::calls::Attempt;
use crate::engine::hooks::DeliveryStatus;
use crate::engine::{FrameId, RecordedEvent, Run, Trigger, WaitingFor};
use crate::model::{RunStatus, StepType};
use crate::runtime::Call;
use crate::store::{Owner, Tx};

/// A run, the number of times it has moved to the latest definition or got new keys, a visit of a step, a branch or item, and a round.
type Purpose = (Id, u32, u32, u32, u32);

#[derive(Default)]
pub struct Ledger {
    /// The ids under which events were accepted.
    pub events: BTreeSet<Id>,
    pub evaluations: u32,
    pub witness: Witness,
    pub coverage: Coverage,
    pub tally: Tally,
    pub service: Service,
    keys: BTreeMap<String, Purpose>,
    purposes: BTreeMap<Purpose, String>,
    /// Each call and attempt whose outcome is saved.
    settled: BTreeSet<(Id, u32)>,
    /// The run, the key and the number of each attempt whose success is saved.
    answered: BTreeSet<(Id, String, u32)>,
    /// Each run, visit, item and round whose success is saved.
    succeeded: BTreeSet<(Id, u32, u32, u32)>,
}

impl Ledger {
    pub fn save(&mut self, Call { stored, attempt, .. }: &Call, has_succeeded: bool) {
        self.settled.insert((stored.id, stored.attempt));
        if has_succeeded {
            self.answered.insert((attempt.at.run.id, attempt.idempotency_key(), stored.attempt));
        }
        // A callback's step can still fail after its notification has succeeded.
        if has_succeeded && attempt.step().r#type() != StepType::Callback {
            self.succeeded.insert((attempt.at.run.id, attempt.at.frame().visit, stored.item, stored.round.number));
        }
    }

    /// For each call, as it is handed to the network or to a worker.
    pub fn check_call(&mut self, tx: &mut Tx, call: &Call, owner: Owner) -> Result<()> {
        let Call { stored, attempt: attempt @ Attempt { at, .. }, .. } = call;
        let (run, visit) = (&at.run, at.frame().visit);
        assert!(tx.holds_call(stored, owner)?, "a call is made that no saved run waits for");
        assert!(!self.settled.contains(&(stored.id, stored.attempt)), "a saved attempt is made again");
        if call.is_evaluation() {
            self.evaluations += 1;
            return Ok(());
        }
        let is_repeat = self.succeeded.contains(&(run.id, visit, stored.item, stored.round.number));
        assert!(!is_repeat, "a saved step is repeated: {run:?} after {:?}", history(tx, run.id)?);
        let (key, purpose) = (
            attempt.idempotency_key(),
            (run.id, run.state.epoch + run.state.renewals, visit, stored.item, stored.round.number),
        );
        assert_eq!(*self.keys.entry(key.clone()).or_insert(purpose), purpose, "two calls share a key");
        assert_eq!(*self.purposes.entry(purpose).or_insert(key.clone()), key, "a repeated call has a new key");
        Ok(())
    }

    /// For the store, once nothing is left to do. Returns the runs' stories, sorted. `is_steady` if the clock has
    /// never jumped.
    pub fn audit(&mut self, tx: &mut Tx, scenario: &Scenario, is_steady: bool) -> Result<Vec<String>> {
        let mut all = Vec::new();
        for run in runs(tx, None)? {
            let events = history(tx, run.id)?;
            assert!(run.status.has_ended(), "a run is stuck: {run:?}");
            assert!(events.iter().map(|event| event.id).eq(1..=run.state.events), "history has a gap: {events:?}");
            assert_eq!(events.last().unwrap().r#type, run.status.as_str());
            let completed = events.iter().filter(|event| event.r#type == "completed");
            let mut visits = BTreeSet::new();
            assert!(
                completed.filter_map(|it| it.visit).all(|it| visits.insert(it)),
                "a step has completed twice: {events:?}"
            );
            assert_eq!(tx.data(FrameId::root(run.id)).is_ok(), !run.is_over(), "a payload is kept just for a redrive");
            assert!(!format!("{events:?}").contains(SECRET), "a secret is on record: {events:?}");
            assert!(!format!("{events:?}").contains(&BASE64_STANDARD.encode(SECRET)), "its base64 is: {events:?}");
            events.iter().filter_map(|event| event.value.as_ref()).for_each(|value| check_pages(value.node()));
            check_gates(scenario, &run, &events);
            self.check_attempts(tx, &run)?;
            all.push((run, events));
        }
        assert_eq!((tx.next_wake()?, tx.next_delivery_due()?, tx.queued_lanes(None)?), (None, None, Vec::new()));
        assert_eq!(self.events.len(), scenario.events.len(), "an event was accepted twice");
        if scenario.is_steered {
            return events::audit(tx, &all, is_steady, &mut self.tally).map(|()| Vec::new());
        }
        self.check_events(scenario, &all);
        let mut forced = BTreeSet::new();
        // Parents come first.
        for (run, events) in all.iter().rev() {
            let is_forced = events.iter().any(|event| event.by.as_deref() == Some(FORCE))
                || run.parent().is_some_and(|parent| forced.contains(&parent));
            forced.extend(is_forced.then_some(run.id));
            let workflow = scenario.state.runnable(&run.workflow).unwrap().workflow().unwrap();
            self.witness.audit((run, is_forced), events, workflow, &mut self.coverage);
        }
        check_deliveries(tx, &all)?;
        let mut stories: Vec<String> = all.iter().map(|(run, events)| story(run, events)).collect();
        stories.sort();
        Ok(stories)
    }

    fn check_attempts(&self, tx: &mut Tx, run: &Run) -> Result<()> {
        let mut recorded = BTreeSet::new();
        for (_, record) in tx.attempts(run.id, Id::default(), u32::MAX)? {
            let body = record.body.as_ref().map(|body| Json::from_text(body.whole().unwrap()).unwrap());
            assert!(
                !format!("{body:?} {}", Json::of(&record).text()).contains(SECRET),
                "a secret is in a call's record"
            );
            recorded.insert((run.id, record.headers["idempotency-key"].clone(), record.attempt));
        }
        assert!(self.answered.iter().all(|it| it.0 != run.id || recorded.contains(it)), "an attempt is not on record");
        Ok(())
    }

    fn check_events(&self, scenario: &Scenario, all: &[(Run, Vec<RecordedEvent>)]) {
        let mut started = Vec::new();
        for (run, _) in all {
            if let Trigger::Event { id, .. } = run.state.trigger {
                started.push((id, run.workflow.clone()));
            }
        }
        started.sort();
        let listeners = || scenario.state.runnables().filter(|(_, it)| it.workflow().unwrap().source.is_some());
        let expected = self.events.iter().flat_map(|id| listeners().map(|(name, _)| (*id, name)));
        assert_eq!(started, expected.collect::<Vec<_>>(), "an event does not have one run for each listener");
    }
}

/// Whatever was redriven or skipped, no visit of a step starts or completes unless as many as its gate needs have approved.
fn check_gates(scenario: &Scenario, run: &Run, events: &[RecordedEvent]) {
    let (workflow, mut approvals) =
        (scenario.state.runnable(&run.workflow).unwrap().workflow().unwrap(), BTreeMap::new());
    for event in events {
        let Some(gate) = event.step.as_ref().and_then(|step| workflow.step(step)?.gate.as_ref()) else { continue };
        let count = approvals.entry(event.visit).or_insert(0);
        match &*event.r#type {
            "awaiting_approval" => *count = 0,
            "partly_approved" | "approved" => *count += 1,
            "started" | "completed" => assert_eq!(*count, gate.terms.count, "a gate was passed: {events:?}"),
            _ => {}
        }
    }
}

/// A list of pages has each once, in order. A number that a sensitive result also had is redacted.
fn check_pages(value: Node) {
    for (position, page) in value.items().enumerate().filter_map(|(at, item)| Some((at, item.get("page")?))) {
        assert!(
            page.as_number().is_none_or(|number| number == position.to_string()),
            "a page is out of place: {value}"
        );
    }
    value.children().for_each(check_pages);
}

/// Once nothing is left to do, the store keeps nothing that no record and no redrive needs.
pub fn check_leaks(disk: &Disk) {
    for sql in [
        "SELECT count(*) FROM calls",
        "SELECT count(*) FROM waits",
        "SELECT count(*) FROM listeners WHERE run NOT IN (SELECT frame FROM run_data)",
        "SELECT count(*) FROM raw_events WHERE event <= coalesce((SELECT min(since) FROM listeners), event)",
        "SELECT count(*) FROM results WHERE frame NOT IN (SELECT frame FROM run_data)",
        "SELECT count(*) FROM run_data WHERE frame NOT IN (SELECT id FROM runs UNION SELECT id FROM frames)",
        "SELECT count(*) FROM frames WHERE stage = 'live' OR id NOT IN (SELECT frame FROM run_data)",
        "SELECT count(*) FROM frames WHERE parent NOT IN (SELECT frame FROM run_data)",
        "SELECT count(*) FROM uses WHERE holder < 0 AND -holder NOT IN (SELECT frame FROM run_data UNION SELECT id FROM checkpoints)",
        "SELECT count(*) FROM checkpoints WHERE run NOT IN (SELECT frame FROM run_data)",
        "SELECT count(*) FROM uses WHERE document NOT IN (SELECT id FROM documents)",
        "SELECT count(*) FROM documents WHERE id NOT IN (SELECT document FROM uses)",
    ] {
        assert_eq!(disk.count(sql), 0, "{sql}");
    }
}

/// After each commit.
pub fn check_caps(tx: &mut Tx, scenario: &Scenario, in_flight: &[&Call]) -> Result<()> {
    let caps = &scenario.settings.steps;
    assert!(in_flight.len() <= caps.max_in_flight as usize, "too many calls are in flight");
    for call in in_flight {
        let to_host = in_flight.iter().filter(|other| other.stored.lane.target() == call.stored.lane.target()).count();
        assert!(to_host <= caps.max_per_host as usize, "a host has too many calls");
    }
    let live = [tx.count_runs(RunStatus::Running)?, tx.count_runs(RunStatus::Paused)?].concat();
    for (name, definition) in scenario.state.runnables() {
        let count: u64 = live.iter().filter(|(workflow, _)| *workflow == name).map(|(_, count)| count).sum();
        let concurrency = definition.workflow().unwrap().concurrency.as_ref();
        assert!(concurrency.is_none_or(|it| count <= it.limit.into()), "{name} has too many live runs");
    }
    for run in [runs(tx, Some(RunStatus::Running))?, runs(tx, Some(RunStatus::Paused))?].concat() {
        let workflow = scenario.state.runnable(&run.workflow).unwrap().workflow().unwrap();
        assert_eq!(run.state.slot.is_some(), workflow.concurrency.is_some(), "a live run does not hold its slot");
        let is_idle = frames(tx, &run)?.iter().map(|at| at.frame()).all(|frame| match frame.waiting_for() {
            Some(WaitingFor::Call | WaitingFor::Child | WaitingFor::Resume) => false,
            Some(_) => frame.is_paused,
            None => frame.bodies > 0,
        });
        let is_paused = run.status == RunStatus::Paused;
        assert!(
            run.state.root.bodies == 0 || is_paused == is_idle,
            "it is not paused just while its bodies are: {run:?}"
        );
    }
    Ok(())
}

fn check_deliveries(tx: &mut Tx, all: &[(Run, Vec<RecordedEvent>)]) -> Result<()> {
    let mut delivered = Vec::new();
    for (hook, is_task, r#type) in HOOKS {
        let mut expected = Vec::new();
        for (run, events) in all.iter().filter(|(run, _)| run.workflow.starts_with("app/")) {
            let matching = events.iter().filter(|event| event.step.is_some() == is_task && event.r#type == r#type);
            expected.extend(matching.map(|event| format!("{}:{}", run.id, event.id)));
        }
        let deliveries = tx.deliveries(hook, None, Id::MAX, u32::MAX)?;
        assert!(deliveries.iter().all(|it| it.status == DeliveryStatus::Delivered), "{deliveries:?}");
        let mut keys: Vec<String> = deliveries.iter().map(|it| it.event_key.clone()).collect();
        keys.sort();
        expected.sort();
        assert_eq!(keys, expected, "an event does not have exactly one delivery");
        delivered.extend(deliveries.iter().map(|it| (Some(it.id), it.run_id)));
    }
    let hook_runs = all.iter().filter_map(|(run, _)| match run.state.trigger {
        Trigger::Hook { delivery, .. } => Some((delivery, Some(run.id))),
        _ => None,
    });
    let mut hook_runs: Vec<_> = hook_runs.collect();
    hook_runs.sort();
    delivered.sort();
    assert_eq!(hook_runs, delivered, "a delivery does not have exactly one run");
    Ok(())
}

/// A run's history, less what rightly depends on timing: ids, queueing, how far a failed map's other calls got, and how
/// its bodies' events interleave.
fn story(run: &Run, events: &[RecordedEvent]) -> String {
    let mut told: Vec<_> = events.iter().collect();
    told.retain(|it| it.r#type != "queued" && (it.item.is_none() || it.r#type != "retry_started"));
    told.retain(|it| !(run.state.has_frames && it.step.is_none() && ["paused", "running"].contains(&&*it.r#type)));
    told.sort_by_key(|it| &it.item);
    let lines = told.iter().map(|it| {
        let visit = it.visit.filter(|_| !run.state.has_frames);
        format!("{visit:?} {:?} {:?} {} {:?} {:?}", it.item, it.step, it.r#type, it.attempt, it.value)
    });
    format!("{}: {}", run.workflow, lines.collect::<Vec<_>>().join("; "))
}
