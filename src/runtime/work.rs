//! One transaction in progress, and what it will cause once it commits.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use rand::Rng;

use super::follow_up::FollowUp;
use super::metrics::Note;
use super::pump::FailedRow;
use super::queues::Queues;
use super::slots::Slots;
use super::{Call, Catalog, Snapshot, Vault, snapshot, without_panics};
use crate::base::{Error, Id, Result, Time};
use crate::engine::{self, Data, Input, Instance, Outcome, Run, World};
use crate::model::{Key, OWNER, Workflow, WorkflowName};
use crate::plan::Change;
use crate::settings::Settings;
use crate::store::{Lane, Owner, Revision, Target, Tx};

/// How many steps one operation may enter before its runs yield to others.
const FUEL: u32 = 256;
/// Once a transaction's operations have entered this many, each further one may enter only a few.
const FUEL_PER_TRANSACTION: u32 = 4096;
const LAST_FUEL: u32 = 4;
const MOST_OLD_DEFINITIONS: usize = 1000;

/// The earliest time at which there may be work of each kind. Too early is harmless, and too late is never so.
#[derive(Default)]
pub(super) struct Agenda {
    pub timers: Option<Time>,
    pub deliveries: Option<Time>,
    /// False only if there are none, also while the rest is not current.
    pub has_due_waits: bool,
    pub queues: Queues,
    /// False at the start and after a rollback, until it has been read from the store.
    pub is_current: bool,
}

pub(super) fn bring_forward(hint: &mut Option<Time>, to: Time) {
    *hint = Some(hint.map_or(to, |at| at.min(to)));
}

/// What lasts from one transaction to the next.
pub(super) struct Memory {
    pub settings: Arc<Settings>,
    pub public_url: Option<String>,
    pub vault: Vault,
    pub random: Box<dyn Rng + Send>,
    pub agenda: Agenda,
    pub slots: Arc<Slots>,
    /// The lane that has had the last turn at each target.
    pub turns: HashMap<Target, Lane>,
    /// Who makes calls. `None` for a command without a daemon, and for a daemon that is shutting down.
    pub owner: Option<Owner>,
    /// Definitions that runs still use, by hash.
    pub definitions: HashMap<String, Arc<Workflow>>,
}

pub struct Work<'a> {
    pub tx: Tx<'a>,
    pub now: Time,
    /// Includes what this transaction has changed so far.
    pub snapshot: Arc<Snapshot>,
    pub(super) memory: &'a mut Memory,
    pub(super) calls: Vec<Call>,
    pub(super) notes: Vec<Note>,
    pub(super) follow_ups: VecDeque<FollowUp>,
    /// The runs whose inner frames have changed in this operation, and which may so have become idle.
    pub(super) maybe_idle: BTreeSet<Id>,
    fuel: u32,
    burnt: u32,
    /// What the pump is handling, to take the blame if that fails.
    pub(super) current_row: Option<FailedRow>,
}

impl<'a> Work<'a> {
    pub(super) fn new(tx: Tx<'a>, now: Time, snapshot: Arc<Snapshot>, memory: &'a mut Memory) -> Self {
        let (calls, notes, follow_ups, maybe_idle) = Default::default();
        Self {
            tx,
            now,
            snapshot,
            memory,
            calls,
            notes,
            follow_ups,
            maybe_idle,
            fuel: FUEL,
            burnt: 0,
            current_row: None,
        }
    }

    pub(super) fn refuel(&mut self) {
        self.fuel = if self.burnt < FUEL_PER_TRANSACTION { FUEL } else { LAST_FUEL };
    }

    pub fn settings(&self) -> &Settings {
        &self.memory.settings
    }

    pub fn is_daemon(&self) -> bool {
        self.memory.public_url.is_some()
    }

    pub fn new_id(&mut self) -> Id {
        self.tx.new_id()
    }

    pub(super) fn advance(
        &mut self,
        at: &mut Instance,
        data: &mut Data,
        workflow: &Workflow,
        input: Input,
    ) -> Result<Outcome> {
        let Memory { settings, public_url, .. } = &*self.memory;
        // Without a daemon no step is entered, so the callback addresses that steps hand out are always a daemon's.
        self.fuel *= u32::from(public_url.is_some());
        let (context, before) =
            (self.snapshot.context(&settings.limits, public_url.as_deref().unwrap_or_default()), self.fuel);
        let mut world = World { context, now: self.now, new_id: &mut || self.tx.new_id(), fuel: &mut self.fuel };
        let outcome = without_panics(|| engine::advance(at, data, workflow, input, &mut world));
        self.burnt += before - self.fuel;
        outcome
    }

    /// The definition that a run is pinned to.
    pub fn workflow_of(&mut self, run: &Run) -> Result<Arc<Workflow>> {
        self.workflow_by_hash(&run.workflow, &run.definition)
    }

    pub(super) fn workflow_by_hash(&mut self, name: &WorkflowName, hash: &str) -> Result<Arc<Workflow>> {
        if let Some(known) = self.memory.definitions.get(hash) {
            return Ok(known.clone());
        }
        let definition = self.tx.definition(Key::runnable(name).kind, hash)?;
        let workflow = definition.workflow().ok_or_else(|| Error::internal("a run's definition is not a workflow"))?;
        if self.memory.definitions.len() >= MOST_OLD_DEFINITIONS {
            self.memory.definitions.clear();
        }
        self.memory.definitions.insert(hash.into(), workflow.clone());
        Ok(workflow.clone())
    }

    pub fn set_catalog(&mut self, catalog: Arc<Catalog>) {
        Arc::make_mut(&mut self.snapshot).catalog = catalog;
        // A connection may now let through what it has held.
        self.memory.agenda.is_current = false;
    }

    /// Makes a tree the first revision of an empty store, with no checks. It is for stores that are thrown away.
    pub fn install(&mut self, catalog: Arc<Catalog>, changes: &[Change]) -> Result<()> {
        let revision = Revision {
            revision: catalog.revision,
            created_at: self.now,
            actor: OWNER.into(),
            source: "test".into(),
            commit: None,
            created: changes.len() as u64,
            updated: 0,
            deleted: 0,
            tree: Default::default(),
        };
        self.tx.add_revision(&revision, &[], changes)?;
        self.set_catalog(catalog);
        Ok(())
    }

    /// Also deletes those that were made with them.
    pub fn delete_tokens(&mut self, ids: &[Id]) -> Result<()> {
        ids.iter().try_for_each(|id| self.tx.delete_token(*id))?;
        if ids.is_empty() { Ok(()) } else { self.reload_tokens() }
    }

    pub fn reload_tokens(&mut self) -> Result<()> {
        Arc::make_mut(&mut self.snapshot).tokens = snapshot::load_tokens(&mut self.tx)?;
        Ok(())
    }
}
