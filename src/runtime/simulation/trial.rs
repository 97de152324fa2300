//! One pass through a scenario. It stands in for the writer's thread, the network and the clock.

use std::ops::Range;
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::audit::Ledger;
use super::cleanup::check_nothing_overtakes;
use super::faults::{Disk, Fault, Faults};
use super::outside::{self, Errand};
use super::scenario::Scenario;
use crate::base::{Duration, ErrorKind, Id, Result, Time};
use crate::engine::Instance;
use crate::model::{OWNER, State};
use crate::plan;
use crate::runtime::{Call, Catalog, Core, End, Job, NewEvent, Permit, Setup, Vault, Work};
use crate::store::Owner;

const START: Time = Time(1_800_000_000_000);
/// Far more than any scenario needs.
const MOST_ROUNDS: u32 = 100_000;

/// What waits for its turn at the writer, and is tried again until it is acknowledged.
enum Task {
    Send {
        number: usize,
        accepted: Option<Id>,
    },
    /// `counts` is whether the run still waited for it. `is_in_flight` until it is first offered to the store.
    Answer {
        call: Box<Call>,
        end: End,
        counts: bool,
        is_in_flight: bool,
    },
    Errand(Box<Instance>, Errand),
    /// A request under a rate limit has left at this time.
    Sent(Permit, Time),
}

impl Task {
    fn run(&mut self, work: &mut Work, scenario: &Scenario, owner: Owner) -> Result<()> {
        match self {
            Self::Send { number, accepted } => {
                let event = NewEvent { key: Some(number.to_string()), ..scenario.events[*number].clone() };
                work.accept(&[event], &work.settings().limits.budget()).map(|answer| *accepted = answer.event_id)
            }
            Self::Answer { call, end, counts, .. } => {
                // The answer to a call that is waited for counts even after a timeout.
                let is_in_time = |at: Instance| !at.is_due(work.now) || at.frame().is_draining;
                *counts = work.tx.instance(call.stored.of)?.is_some_and(is_in_time)
                    && work.tx.holds_call(&call.stored, owner)?;
                work.end_call(call, owner, end.clone())
            }
            Self::Errand(seen, errand) => errand.run(work, seen),
            Self::Sent(permit, at) => work.use_permit(permit, *at),
        }
    }
}

pub struct Trial<'a> {
    scenario: &'a Scenario,
    faults: Faults,
    disk: Disk,
    core: Core,
    random: StdRng,
    now: Time,
    tasks: Vec<Task>,
    /// The events that nobody has tried to send yet.
    unsent: Range<usize>,
    pub ledger: Ledger,
    pub commits: u32,
}

fn start_daemon(disk: &Disk, scenario: &Scenario, random: &mut StdRng) -> Core {
    let setup = Setup {
        settings: scenario.settings.clone(),
        vault: Vault { outside: [("KEY".into(), outside::SECRET.into())].into(), ..Vault::default() },
        public_url: Some("http://daemon".into()),
        random: Box::new(StdRng::from_rng(random)),
    };
    Core::open(Box::new(disk.clone()), setup).unwrap()
}

fn in_flight(tasks: &[Task]) -> impl Iterator<Item = &Call> {
    tasks.iter().filter_map(|task| match task {
        Task::Answer { call, is_in_flight: true, .. } => Some(&**call),
        _ => None,
    })
}

fn apply(work: &mut Work, state: &State) -> Result<()> {
    let plan = plan::plan(&State::default(), state.clone(), &state.actor(OWNER));
    work.install(Arc::new(Catalog::new(1, plan.target)), &plan.changes)
}

impl<'a> Trial<'a> {
    pub fn new(scenario: &'a Scenario, faults: Faults) -> Self {
        let (disk, mut random) = (Disk::new(), StdRng::seed_from_u64(!scenario.seed));
        let mut core = start_daemon(&disk, scenario, &mut random);
        core.commit(&mut [&mut |work: &mut Work| apply(work, &scenario.state)], START).results.remove(0).unwrap();
        let (tasks, unsent) = (Vec::new(), 0..scenario.events.len());
        Self { scenario, faults, disk, core, random, now: START, tasks, unsent, ledger: Ledger::default(), commits: 0 }
    }

    /// Goes on until nothing is left to do. Like the writer, it commits only for a job or when the core asks for it,
    /// so work that the core has lost sight of stays undone, and the audit finds it.
    pub fn play(&mut self) {
        for _ in 0..MOST_ROUNDS {
            let count = if self.scenario.is_steered {
                self.random.random_range(0..8usize).saturating_sub(5)
            } else {
                usize::MAX
            };
            self.tasks.extend(self.unsent.by_ref().take(count).map(|number| Task::Send { number, accepted: None }));
            if self.tasks.is_empty() || self.random.random_ratio(1, 4) {
                let whim = self.random.random();
                let errands = self.disk.read(|tx| outside::errands(tx, self.scenario, whim));
                self.tasks.extend(errands.into_iter().map(|(run, errand)| Task::Errand(Box::new(run), errand)));
            }
            self.pass_time();
            match self.core.next_due(self.now) {
                _ if !self.unsent.is_empty() => {}
                None if self.tasks.is_empty() => return,
                Some(due) if self.tasks.is_empty() => self.now = self.now.max(due),
                _ => {}
            }
            self.tasks.shuffle(&mut self.random);
            let rest = self.tasks.len().saturating_sub(self.random.random_range(0..4));
            let batch = self.tasks.split_off(rest);
            if !batch.is_empty() || self.core.next_due(self.now).is_some_and(|due| due <= self.now) {
                self.commit(batch);
            }
        }
        panic!("the scenario does not come to an end");
    }

    fn pass_time(&mut self) {
        let jump = Duration::seconds(self.random.random_range(0..7200));
        self.now = match self.random.random_range(0..60) {
            0 if self.faults == Faults::Storm => self.now + jump,
            1 if self.faults == Faults::Storm => self.now - jump,
            2..20 => self.now,
            _ => self.now + Duration::millis(self.random.random_range(0..1000)),
        };
    }

    fn commit(&mut self, mut batch: Vec<Task>) {
        let (fault, scenario, owner) =
            (self.faults.at(self.commits, &mut self.random), self.scenario, self.core.owner());
        self.commits += 1;
        self.disk.suffer(fault);
        let mut jobs: Vec<_> =
            batch.iter_mut().map(|task| move |work: &mut Work| task.run(work, scenario, owner)).collect();
        let committed = self.core.commit(&mut jobs.iter_mut().map(|job| job as &mut Job).collect::<Vec<_>>(), self.now);
        self.disk.suffer(None);

        let crashes = matches!(fault, Some(Fault::CrashBeforeCommit | Fault::CrashAfterCommit));
        for (mut task, result) in batch.into_iter().zip(committed.results) {
            match (&mut task, &result) {
                (_, Err(error)) => {
                    assert!(fault.is_some() && error.kind == ErrorKind::Unavailable, "a job failed: {error}")
                }
                (Task::Send { accepted, .. }, Ok(())) => self.ledger.events.extend(*accepted),
                (Task::Answer { call, end, counts, .. }, Ok(())) => {
                    self.ledger.service.note_end(end, self.now);
                    self.ledger.save(call, *counts && matches!(end, End::Answered(end) if end.outcome.is_ok()))
                }
                (Task::Errand(..) | Task::Sent(..), Ok(())) => {}
            }
            if let Task::Answer { is_in_flight, .. } = &mut task {
                *is_in_flight = false;
            }
            if result.is_err() || crashes {
                self.tasks.push(task);
            }
        }
        for call in committed.calls {
            self.disk.read(|tx| self.ledger.check_call(tx, &call, owner));
            if call.stored.lane.connection().is_some() {
                self.ledger.service.receive(in_flight(&self.tasks), self.now, self.faults != Faults::Storm);
                self.tasks.push(Task::Sent(call.permit.clone().expect("it has a rate limit"), self.now));
            }
            let end = match call.is_evaluation() {
                true => call.evaluate(self.core.context(), self.now).unwrap(),
                false => {
                    check_nothing_overtakes(&call.attempt, in_flight(&self.tasks).map(|call| &call.attempt));
                    let (context, witness) = (self.core.context(), &mut self.ledger.witness);
                    End::Answered(self.disk.read(|tx| outside::answer(tx, scenario, &call.attempt, context, witness)))
                }
            };
            self.tasks.push(Task::Answer { call: Box::new(call), end, counts: false, is_in_flight: true });
        }
        self.disk.read(|tx| super::audit::check_caps(tx, scenario, &Vec::from_iter(in_flight(&self.tasks))));
        if crashes {
            // Senders try again, and all that the daemon held in memory is gone.
            self.tasks.retain(|task| matches!(task, Task::Send { .. }));
            self.core = start_daemon(&self.disk, scenario, &mut self.random);
        }
    }

    /// Checks the store, and returns the story of each run.
    pub fn audit(&mut self) -> Vec<String> {
        super::audit::check_leaks(&self.disk);
        self.disk.read(|tx| self.ledger.audit(tx, self.scenario, self.faults != Faults::Storm))
    }
}
