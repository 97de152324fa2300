//! Feeds the engine, and saves each transition whole: the run's new state, its events, their deliveries, its calls.

use std::sync::Arc;

use rand::RngExt;

use super::Work;
use super::follow_up::FollowUp;
use super::metrics::Note;
use super::work::bring_forward;
use crate::base::{Error, Id, Json, Result, is_default};
use crate::engine::{self, Data, Effect, Event, Input, Origin, Phase, Run, RunState, Trigger};
use crate::model::{Definition, Durability, Failure, Key, RunStatus, Workflow, WorkflowName};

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
        let run = Run {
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
        Ok(Open { run, data: Data::new(input), workflow: runnable(&definition)?, saved: None })
    }

    pub(super) fn open(&mut self, run: Run) -> Result<Open> {
        let data = self.tx.data(run.id)?;
        Ok(Open { workflow: self.workflow_of(&run)?, saved: Some((run.status, data.clone())), run, data })
    }

    /// `revision` is the one to move to, if any.
    pub(super) fn reopen(&mut self, run: Run, revision: Option<u64>) -> Result<OpenOrWhyNot> {
        let Phase::Ended { resumable: true, calls, .. } = run.state.phase else {
            return Ok(Err(format!("run {} is {}; only a failed run can be redriven", run.id, run.status)));
        };
        let mut open = self.open(run)?;
        let latest = match revision {
            None => None,
            Some(revision) => match self.definition_at(&open.run.workflow, revision)? {
                None => return Ok(Err(format!("{} no longer exists", open.run.workflow))),
                Some(definition) => Some((revision, definition.hash.clone(), runnable(&definition)?)),
            },
        };
        let results = calls.map(|calls| self.tx.results(calls)).transpose()?.unwrap_or_default();
        let new_workflow = latest.as_ref().map(|(revision, _, workflow)| (*revision, &**workflow));
        if let Err(problem) =
            engine::prepare_redrive(&mut open.run, &mut open.data, &open.workflow, new_workflow, results)
        {
            return Ok(Err(problem));
        }
        if let Some(latest) = latest {
            (open.run.revision, open.run.definition, open.workflow) = latest;
        }
        if let Some(child) = open.data.kept.child
            && !self.tx.run(child)?.is_some_and(|child| child.is_resumable())
        {
            open.data.kept.child = None;
        }
        calls.map(|calls| self.tx.delete_calls(calls, false)).transpose()?;
        Ok(Ok(open))
    }

    pub(super) fn definition_at(&mut self, workflow: &WorkflowName, revision: u64) -> Result<Option<Arc<Definition>>> {
        if revision == self.snapshot.catalog.revision {
            return Ok(self.snapshot.state().runnable(workflow).cloned());
        }
        Ok(self.tx.version_at(&Key::runnable(workflow), revision)?.map(|version| version.entry.definition))
    }

    pub(super) fn transition(&mut self, mut open: Open, input: Input) -> Result<()> {
        let Open { run, data, workflow, .. } = &mut open;
        let outcome = engine::advance(run, data, workflow, input, &mut self.world());
        self.save(&open)?;
        let is_new = open.saved.is_none();
        let input = is_new.then(|| self.snapshot.secrets.scrubber.json(&open.data.input, &open.data.kept.sensitive));
        self.record(&open.run, &outcome.events, input.as_ref())?;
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
        match saved {
            _ if run.status.has_ended() && !run.is_resumable() => {
                self.notes.extend((!is_default(&data.kept)).then_some(Note::Erased));
                self.tx.delete_data(run.id)
            }
            Some((_, old)) if old.payload.text() == data.payload.text() && old.kept == data.kept => Ok(()),
            _ => self.tx.save_data(run.id, data, saved.is_none()),
        }
    }

    pub(super) fn record(&mut self, run: &Run, events: &[Event], input: Option<&Json>) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        self.notes.extend(events.iter().filter_map(Note::of_step));
        let id = self.new_id();
        self.tx.add_history(id, run, self.now, events, input)?;
        self.announce(run, events)
    }

    fn carry_out(&mut self, open: &Open, effect: Effect) -> Result<()> {
        let parent = || Box::new(open.run.clone());
        let follow_up = match effect {
            Effect::Call(call) => return self.add_call(open, call),
            Effect::KeepResult { id, item, result } => return self.tx.add_result(id, open.run.id, item, &result),
            Effect::DropCalls { calls, keep_results } => {
                self.calls.retain(|call| !calls.contains(call.stored.id));
                // The results of branches and items are stored before anyone looks for secrets in them.
                self.notes.extend((calls.count > 1).then_some(Note::Erased));
                return self.tx.delete_calls(calls, keep_results);
            }
            Effect::StartChild { id, workflow, input, sensitive } => {
                let mut data = Data::new(input);
                data.kept.sensitive = open.data.kept.sensitive.clone();
                FollowUp::StartChild { id, parent: parent(), workflow, data: data.into(), sensitive }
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
            let sensitive = data.kept.sensitive.into();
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
