//! Feeds the engine, and saves each transition whole: the run's new state, its events, their deliveries, its calls.

use std::sync::Arc;

use rand::RngExt;

use super::Work;
use super::follow_up::FollowUp;
use super::metrics::Note;
use super::work::bring_forward;
use crate::base::{Error, Id, Json, Result};
use crate::engine::variables::Recollection;
use crate::engine::{self, Data, Effect, Input, Origin, Phase, RecordedEvent, Run, RunState, Sensitive, Trigger};
use crate::lang::Budget;
use crate::model::{Definition, Durability, Failure, Key, RunStatus, Workflow, WorkflowName};

/// In bytes.
const HISTORY_AT_ONCE: usize = 1 << 20;

pub struct NewRun {
    pub workflow: WorkflowName,
    pub definition: Arc<Definition>,
    pub input: Json,
    pub principal: Option<String>,
    pub trigger: Trigger,
    pub origin: Origin,
}

/// A run in the middle of a transition.
pub(super) struct Open {
    pub run: Run,
    pub data: Data,
    pub workflow: Arc<Workflow>,
    /// What the store has, unless the run is new.
    saved: Option<(RunStatus, Data)>,
}

pub(super) type OpenOrWhyNot = std::result::Result<Open, String>;

fn runnable(definition: &Definition) -> Result<Arc<Workflow>> {
    definition.workflow().cloned().ok_or_else(|| Error::internal("only a workflow can be run"))
}

impl Work<'_> {
    pub fn start(&mut self, new: NewRun) -> Result<Id> {
        let id = self.new_id();
        self.start_as(id, new)
    }

    pub(super) fn start_as(&mut self, id: Id, new: NewRun) -> Result<Id> {
        let open = self.create(id, self.snapshot.catalog.revision, new)?;
        self.admit(open)?;
        self.follow_up().map(|()| id)
    }

    /// Tells a run what has happened. One that is gone or has ended is left alone.
    pub fn feed(&mut self, id: Id, input: Input) -> Result<()> {
        self.follow_ups.push_back(FollowUp::Feed(id, input));
        self.follow_up()
    }

    /// The run as it stands now, with any timer that is due but has not fired taken into account.
    pub fn current(&mut self, id: Id) -> Result<Option<Run>> {
        match self.tx.run(id)? {
            Some(run) if run.wake_at().is_some_and(|at| at <= self.now) => {
                self.feed(id, Input::Tick)?;
                self.tx.run(id)
            }
            run => Ok(run),
        }
    }

    /// Restarts a failed run at its failed step, on its own definition or on the current one.
    pub fn redrive(&mut self, run: Run, latest: bool) -> Result<()> {
        let revision = latest.then_some(self.snapshot.catalog.revision);
        let open = self.reopen(run, revision)?.map_err(Error::conflict)?;
        self.admit(open)?;
        self.follow_up()
    }

    pub(super) fn create(&mut self, id: Id, revision: u64, new: NewRun) -> Result<Open> {
        let NewRun { workflow, definition, input, principal, trigger, origin } = new;
        let mut run = Run {
            id,
            workflow,
            definition: definition.hash.clone(),
            revision,
            status: RunStatus::Queued,
            principal,
            created_at: self.now,
            ended_at: None,
            state: RunState::new(self.memory.random.random(), trigger, origin),
        };
        let workflow = runnable(&definition)?;
        self.note_commit(&mut run, &workflow)?;
        Ok(Open { run, data: Data::new(input, Sensitive::default()), workflow, saved: None })
    }

    fn note_commit(&mut self, run: &mut Run, workflow: &Workflow) -> Result<()> {
        run.state.commit = if workflow.reads.commit { self.tx.commit_of(run.revision)? } else { None };
        Ok(())
    }

    /// A newer definition may name steps whose results the run has not kept. Its history has them.
    fn recall_results(&mut self, open: &mut Open, latest: &Workflow) -> Result<std::result::Result<(), String>> {
        let is_kept = |name: &str| open.workflow.all_steps().any(|step| step.is_named && *step.name == *name);
        let wanted: Vec<&str> =
            latest.all_steps().filter(|it| it.is_named && !is_kept(&it.name)).map(|it| &*it.name).collect();
        let (mut recollection, mut after) = (Recollection::default(), 0);
        while !wanted.is_empty()
            && let events = self.tx.history(open.run.id, after, HISTORY_AT_ONCE)?
            && let Some(last) = events.last()
        {
            after = last.id;
            events.iter().for_each(|event| recollection.add(event));
            recollection.steps.retain(|name, _| wanted.contains(&&**name));
        }
        if let Some((name, _)) = recollection.steps.iter().find(|(_, result)| engine::looks_redacted(result)) {
            let workflow = &open.run.workflow;
            return Ok(Err(format!(
                "the current {workflow} reads steps.{name}, which this run has kept only redacted"
            )));
        }
        open.data.kept.steps.retain(|name, _| latest.all_steps().any(|step| step.is_named && *step.name == **name));
        open.data.kept.steps.append(&mut recollection.steps);
        Ok(Ok(()))
    }

    pub(super) fn open(&mut self, run: Run) -> Result<Open> {
        let data = self.tx.data(run.id)?;
        Ok(Open { workflow: self.workflow_of(&run)?, saved: Some((run.status, data.clone())), run, data })
    }

    /// `revision` is the one to move to, if any.
    pub(super) fn reopen(&mut self, run: Run, revision: Option<u64>) -> Result<OpenOrWhyNot> {
        if !run.is_resumable() {
            return Ok(Err(format!("run {} is {}; only a failed run can be redriven", run.id, run.status)));
        }
        let mut open = self.open(run)?;
        let latest = match revision {
            None => None,
            Some(revision) => match self.definition_at(&open.run.workflow, revision)? {
                None => return Ok(Err(format!("{} no longer exists", open.run.workflow))),
                Some(definition) => Some((revision, definition.hash.clone(), runnable(&definition)?)),
            },
        };
        if let Some((.., workflow)) = &latest
            && let Err(problem) = self.recall_results(&mut open, workflow)?
        {
            return Ok(Err(problem));
        }
        let new_workflow = latest.as_ref().map(|(revision, _, workflow)| (*revision, &**workflow));
        match engine::prepare_redrive(&mut open.run, &mut open.data, &open.workflow, new_workflow) {
            Ok(drops_results) => drop(drops_results.then(|| self.drop_results(open.run.id)).transpose()?),
            Err(problem) => return Ok(Err(problem)),
        }
        if let Some(latest) = latest {
            (open.run.revision, open.run.definition, open.workflow) = latest;
            self.note_commit(&mut open.run, &open.workflow)?;
        }
        if let Some(child) = open.run.state.root.child
            && !self.tx.run(child)?.is_some_and(|child| child.is_resumable())
        {
            open.run.state.root.child = None;
        }
        Ok(Ok(open))
    }

    pub(super) fn definition_at(&mut self, workflow: &WorkflowName, revision: u64) -> Result<Option<Arc<Definition>>> {
        if revision == self.snapshot.catalog.revision {
            return Ok(self.snapshot.state().runnable(workflow).cloned());
        }
        Ok(self.tx.version_at(&Key::runnable(workflow), revision)?.map(|version| version.entry.definition))
    }

    pub(super) fn transition(&mut self, mut open: Open, input: Input) -> Result<()> {
        let Open { run, data, workflow, saved } = &mut open;
        let is_fanning_out = matches!(run.state.root.phase, Phase::FanOut(_));
        let needs_results =
            matches!(input, Input::AllAnswered) || !(is_fanning_out || matches!(input, Input::Evaluated(_)));
        if run.state.root.has_results && needs_results {
            data.results = self.tx.results(run.id)?;
        }
        let outcome = match self.advance(run, data, workflow, input) {
            Ok(outcome) => outcome,
            Err(fault) => return self.abandon_in_transition(run, saved.is_none(), &fault),
        };
        let redactor = &self.snapshot.secrets.redactor;
        let input = saved.is_none().then(|| match run.has_redacted_input() {
            true => data.input.clone(),
            false => redactor.json_with(&data.input, &data.sensitive, &Budget::unlimited()),
        });
        // The history comes first, so that the data need not hold what that does.
        self.record(run, &outcome.events, input.as_ref())?;
        self.save(&open)?;
        for effect in outcome.effects {
            self.carry_out(&open, effect)?;
        }
        if open.run.status.has_ended() { self.close(open) } else { Ok(()) }
    }

    fn save(&mut self, Open { run, data, saved, .. }: &Open) -> Result<()> {
        match saved {
            // A redrive may have moved the run to another definition, even if it has failed again at once.
            Some((status, _)) if *status == run.status && !status.has_ended() => self.tx.save_progress(run)?,
            _ => {
                let turn = (run.status == RunStatus::Queued).then(|| self.new_id());
                if saved.is_some() { self.tx.save_run(run, turn)? } else { self.tx.add_run(run, turn)? }
            }
        }
        run.wake_at().into_iter().for_each(|at| bring_forward(&mut self.memory.agenda.timers, at));
        let is_over = run.status.has_ended() && !run.is_resumable();
        match saved {
            None if is_over => Ok(()),
            Some((_, old)) if is_over => {
                self.notes.extend((old.is_private() || data.is_private()).then_some(Note::Erased));
                self.tx.delete_data(run.id)
            }
            Some((_, old)) if old.is_same(data) => Ok(()),
            _ => self.tx.save_data(run.id, data, saved.is_none()),
        }
    }

    pub(super) fn record(&mut self, run: &Run, events: &[RecordedEvent], input: Option<&Json>) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        self.notes.extend(events.iter().filter_map(Note::of_step));
        self.tx.add_history(run, self.now, events, input)?;
        self.announce(run, events)
    }

    fn drop_results(&mut self, run: Id) -> Result<()> {
        self.notes.push(Note::Erased);
        self.tx.delete_results(run)
    }

    fn carry_out(&mut self, open: &Open, effect: Effect) -> Result<()> {
        let parent = || Box::new(open.run.clone());
        let follow_up = match effect {
            Effect::Call(item, round) => return self.add_call(open, item, round),
            Effect::Evaluate => return self.add_call(open, 0, Default::default()),
            Effect::DropCalls => {
                self.calls.retain(|call| call.stored.run != open.run.id);
                return self.tx.delete_calls(open.run.id);
            }
            Effect::DropResults => return self.drop_results(open.run.id),
            Effect::StartChild { id, workflow, input, sensitive } => {
                let data = Data::new(input, open.data.sensitive.clone()).into();
                FollowUp::StartChild { id, parent: parent(), workflow, data, sensitive }
            }
            Effect::ResumeChild(id) => FollowUp::ResumeChild { id, parent: parent() },
            Effect::CancelChild { id, resumable } => {
                FollowUp::Feed(id, Input::Cancel { by: format!("its parent {}", open.run.id), resumable })
            }
        };
        self.follow_ups.push_back(follow_up);
        Ok(())
    }

    /// What follows from the end of a run.
    fn close(&mut self, Open { run, data, workflow, .. }: Open) -> Result<()> {
        if let Some(parent) = run.parent() {
            let result = match &run.state.error {
                _ if run.status == RunStatus::Completed => Ok(data.payload),
                Some(error) => {
                    Err(Failure { message: format!("{} failed: {}", run.workflow, error.message), ..error.clone() })
                }
                None => Err(Failure::data(format!("the child run {} was cancelled", run.id))),
            };
            let sensitive = data.sensitive;
            self.follow_ups.push_back(FollowUp::Feed(parent, Input::ChildEnded { child: run.id, result, sensitive }));
        }
        self.follow_ups.extend(run.state.slot.clone().map(FollowUp::FillSlot));
        if run.status == RunStatus::Completed && workflow.durability == Durability::Transient {
            self.tx.delete_run(run.id)?;
        }
        self.notes.push(Note::RunEnded(Box::new(run)));
        Ok(())
    }
}
