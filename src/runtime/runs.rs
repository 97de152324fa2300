//! Feeds the engine, and saves each transition whole: the frame's new state, its events, their deliveries, its calls.

use std::collections::BTreeSet;
use std::sync::Arc;

use rand::RngExt;

use super::Work;
use super::concurrency::Admitted;
use super::follow_up::{FollowUp, NewChild};
use super::metrics::Note;
use super::work::bring_forward;
use crate::base::{Error, Id, Json, Result};
use crate::engine::{
    Aftermath, Caption, ChildEnd, Data, Effect, FrameId, Input, Instance, Origin, RecordedEvent, Run, RunState,
    Sensitive, Trigger,
};
use crate::lang::Budget;
use crate::model::{BodyKind, Definition, Durability, Failure, RunStatus, Workflow, WorkflowName};

pub struct NewRun {
    pub workflow: WorkflowName,
    pub definition: Arc<Definition>,
    pub input: Json,
    pub principal: Option<String>,
    pub trigger: Trigger,
    pub origin: Origin,
}

/// A frame in the middle of a transition.
pub(super) struct Open {
    pub at: Instance,
    pub data: Data,
    pub workflow: Arc<Workflow>,
    /// What the store has of its data, unless it is new.
    pub saved: Option<Data>,
    /// That of the run in the store, unless that is new.
    pub saved_status: Option<RunStatus>,
}

pub(super) type OpenOrWhyNot = std::result::Result<Open, String>;

pub(super) fn runnable(definition: &Definition) -> Result<Arc<Workflow>> {
    definition.workflow().cloned().ok_or_else(|| Error::internal("only a workflow can be run"))
}

impl Work<'_> {
    pub fn start(&mut self, new: NewRun) -> Result<Id> {
        Ok(self.try_start(new)??)
    }

    pub(super) fn try_start(&mut self, new: NewRun) -> Result<Admitted<Id>> {
        let id = self.new_id();
        self.start_as(id, new)
    }

    pub(super) fn start_as(&mut self, id: Id, new: NewRun) -> Result<Admitted<Id>> {
        let open = self.create(id, self.snapshot.catalog.revision, new)?;
        let admitted = self.admit(open)?;
        self.follow_up().map(|()| admitted.map(|()| id))
    }

    /// Tells a frame what has happened. One that is gone or has ended is left alone.
    pub fn feed(&mut self, id: FrameId, input: Input) -> Result<()> {
        self.follow_ups.push_back(FollowUp::Feed(id, input));
        self.follow_up()
    }

    /// The frame as it stands now, with any cancel or timer that is due taken into account.
    pub fn current(&mut self, id: FrameId) -> Result<Option<Instance>> {
        self.heed_cancels(id.run)?.then(|| self.follow_up()).transpose()?;
        match self.tx.instance(id)? {
            Some(at) if at.is_due(self.now) => {
                self.feed(id, Input::Tick)?;
                self.tx.instance(id)
            }
            at => Ok(at),
        }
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
        let input = workflow.params().with_defaults(input);
        self.note_commit(&mut run, &workflow)?;
        Ok(Open {
            at: run.into(),
            data: Data::new(input, Sensitive::default()),
            workflow,
            saved: None,
            saved_status: None,
        })
    }

    pub(super) fn note_commit(&mut self, run: &mut Run, workflow: &Workflow) -> Result<()> {
        run.state.commit = if workflow.reads.commit { self.tx.commit_of(&run.workflow, run.revision)? } else { None };
        Ok(())
    }

    pub(super) fn open(&mut self, at: Instance) -> Result<Open> {
        let (data, workflow) = (self.tx.data_of(&at)?, self.workflow_of(&at.run)?);
        Ok(Open { workflow, saved: Some(data.clone()), saved_status: Some(at.run.status), at, data })
    }

    pub(super) fn transition(&mut self, mut open: Open, input: Input) -> Result<()> {
        let (is_new, Open { at, data, workflow, .. }) = (open.saved_status.is_none(), &mut open);
        let is_about_to_move = matches!(input, Input::Tick) && at.frame().needs_results() && !at.frame().is_evaluating;
        if is_about_to_move || matches!(input, Input::AllAnswered) {
            data.results = Some(self.tx.results(at.frame_id().frame)?);
        }
        let known = at.inner.as_ref().map(|_| data.sensitive.clone());
        let outcome = match self.advance(at, data, workflow, input) {
            Ok(outcome) => outcome,
            Err(fault) => return self.abandon_in_transition(&at.run, is_new, &fault),
        };
        let redactor = &self.snapshot.secrets.redactor;
        let input = is_new.then(|| match at.run.has_redacted_input() {
            true => data.input.clone(),
            false => redactor.json_with(&data.input, &data.sensitive, &Budget::unlimited()),
        });
        if let Some(input) = &input {
            at.run.state.caption = Caption::of(&at.run, workflow, input, redactor, &data.sensitive).map(Arc::new);
        }
        // The history comes first, so that the data need not hold what that does.
        self.record(&at.run, &outcome.events, input.as_ref())?;
        self.save_checkpoints(&mut at.run, &outcome.effects)?;
        if at.run.status == RunStatus::Queued && at.frame().is_held && !at.is_held_by(self.snapshot.state()) {
            self.follow_ups.push_back(FollowUp::Release(at.run.id));
        }
        known.map(|known| self.pool_sensitive(&mut at.run, &data.sensitive, &known)).transpose()?;
        let is_cancelled = |run: &Run| run.outcome().unwrap_or(run.status) == RunStatus::Cancelled;
        if at.run.state.dedupe.is_some() && is_cancelled(&at.run) {
            at.run.state.dedupe.take().map(|key| self.tx.release_dedupe(&key, at.run.id)).transpose()?;
        }
        let has_run_ended = at.run.status.has_ended();
        if !has_run_ended {
            self.save(&mut open)?;
        }
        for effect in outcome.effects {
            self.carry_out(&open, effect)?;
        }
        match has_run_ended {
            true => self.close(open),
            false if open.at.frame().has_ended() => self.close_frame(&open),
            false => Ok(()),
        }
    }

    /// Of a loop that has gone round in one transition, only the last round counts.
    fn save_checkpoints(&mut self, run: &mut Run, effects: &[Effect]) -> Result<()> {
        let (mut saved, is_over) = (BTreeSet::new(), run.is_over());
        for effect in effects.iter().rev().filter(|_| !is_over) {
            if let Effect::Checkpoint(checkpoint) = effect
                && saved.insert(&checkpoint.step)
            {
                self.tx.save_checkpoint(run.id, checkpoint, &mut run.state.checkpoints)?;
            }
        }
        Ok(())
    }

    fn save(&mut self, Open { at, data, saved, saved_status, .. }: &mut Open) -> Result<()> {
        let id = at.frame_id();
        at.recount();
        let run = &at.run;
        match *saved_status {
            // A redrive may have moved the run to another definition, even if it has failed again at once.
            Some(status) if status == run.status && !status.has_ended() => self.tx.save_progress(run)?,
            _ => {
                let turn = (run.status == RunStatus::Queued).then(|| self.new_id());
                if saved_status.is_some() { self.tx.save_run(run, turn)? } else { self.tx.add_run(run, turn)? }
            }
        }
        let is_over = if id.is_root() { run.is_over() } else { at.frame().has_ended() && !at.frame().is_resumable() };
        if is_over {
            id.is_root().then(|| self.tx.delete_checkpoints(run.id, 0, run.state.checkpoints)).transpose()?;
            let Some(old) = saved else { return Ok(()) };
            self.notes.extend((old.is_private() || data.is_private()).then_some(Note::Erased));
            self.tx.delete_data(id.frame)?;
            return if id.is_root() { Ok(()) } else { self.tx.delete_frame(id.frame) };
        }
        self.save_frame(at, saved.is_none())?;
        match saved {
            Some(old) if old.is_same(data) => Ok(()),
            _ => self.tx.save_data(id, data, saved.is_none()),
        }
    }

    /// For a change that leaves the run's status and the frame's data as they are.
    pub(super) fn save_progress(&mut self, at: &mut Instance) -> Result<()> {
        at.recount();
        self.tx.save_progress(&at.run)?;
        self.save_frame(at, false)
    }

    fn save_frame(&mut self, at: &Instance, is_new: bool) -> Result<()> {
        at.wake_at().into_iter().for_each(|time| bring_forward(&mut self.memory.agenda.timers, time));
        self.maybe_idle.extend(at.run.state.has_frames.then_some(at.run.id));
        self.tx.save_frame(at, is_new)
    }

    pub(super) fn record(&mut self, run: &Run, events: &[RecordedEvent], input: Option<&Json>) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        self.notes.extend(events.iter().filter_map(Note::of_step));
        self.tx.add_history(run, self.now, events, input)?;
        self.announce(run, events)
    }

    pub(super) fn drop_results(&mut self, of: FrameId) -> Result<()> {
        self.notes.push(Note::Erased);
        self.tx.delete_results(of.frame)
    }

    fn carry_out(&mut self, open: &Open, effect: Effect) -> Result<()> {
        let (id, approvals) = (open.at.frame_id(), || open.at.run.approvals(&open.data).concat());
        let follow_up = match effect {
            Effect::Call(item, round) => return self.add_call(open, item, round),
            Effect::Evaluate => return self.add_call(open, 0, Default::default()),
            Effect::ReadResults => FollowUp::Feed(id, Input::Tick),
            Effect::DropCalls => {
                self.calls.retain(|call| call.stored.of != id);
                return self.tx.delete_calls(id);
            }
            Effect::DrainCalls => self.drain_calls(id).map(|()| FollowUp::CheckDrained(id))?,
            Effect::KeepResult { fields, is_private, unfinished } => {
                return self.keep_result(id, &fields, is_private, unfinished);
            }
            Effect::DropResults => return self.drop_results(id),
            Effect::Listen(key) => return self.begin_wait(open, key),
            Effect::LookForEvent => FollowUp::Look(id),
            Effect::StopListening => return self.tx.delete_waits(id),
            Effect::StartChild { id: child, workflow, input, sensitive, drains } => {
                let data = Data::new(input, open.data.sensitive.clone());
                FollowUp::StartChild(
                    id,
                    NewChild { id: child, workflow, data, sensitive, drains, approvals: approvals() }.into(),
                )
            }
            Effect::ResumeChild(child) => FollowUp::ResumeChild(id, child, approvals()),
            Effect::CancelChild(child, cancel) => FollowUp::CancelChild(id, child, cancel),
            Effect::StartBody { body, may_be_kept } => FollowUp::StartBody { parent: id, body, may_be_kept },
            Effect::StopBodies(cancel) => FollowUp::StopBodies(id, cancel),
            Effect::DropBody(frame) => return self.drop_body(id.beside(frame)),
            Effect::DropBodies => return self.drop_bodies(id),
            Effect::WarnParent => match (&open.at.inner, open.at.run.parent_frame()) {
                (Some(inner), _) if inner.body.kind == BodyKind::Steps => {
                    FollowUp::Feed(id.beside(inner.parent), Input::BodyFailing)
                }
                (None, Some(parent)) => FollowUp::Feed(parent, Input::ChildFailing(id.run)),
                _ => return Ok(()),
            },
            Effect::Checkpoint(_) => return Ok(()),
            Effect::KeepUndo(body) => return self.keep_undo(open, *body),
            Effect::StartUndo(unwinding) => FollowUp::StartUndo(id, unwinding),
            Effect::RetryCleanup(which, outer) => FollowUp::RetryCleanup(id, which, outer),
        };
        self.follow_ups.push_back(follow_up);
        Ok(())
    }

    /// What follows from the end of a run. It is saved only now, since that says which of its frames are left.
    fn close(&mut self, mut open: Open) -> Result<()> {
        if open.at.run.state.has_frames {
            self.clear_frames(&mut open.at.run)?;
        }
        self.save(&mut open)?;
        let Open { at: Instance { run, .. }, data, workflow, .. } = open;
        if run.state.listens {
            self.stop_listening(&run)?;
        }
        if let Some(parent) = run.parent_frame() {
            let result = match &run.state.error {
                _ if run.status == RunStatus::Completed => Ok(data.payload),
                Some(error) => Err(error.of_child(&run.workflow)),
                None => Err(Failure::data(format!("the child run {} was cancelled", run.id))),
            };
            let own = run.state.has_failed_cleanup.then_some(run.id);
            let end = ChildEnd {
                child: run.id,
                result,
                sensitive: data.sensitive,
                aftermath: Aftermath::of(&run.state.root),
                unclean: own.into_iter().chain(run.state.unclean_children.iter().copied()).collect(),
            };
            self.follow_ups.push_back(FollowUp::Feed(parent, Input::ChildEnded(end.into())));
        }
        self.follow_ups.extend(run.state.slot.clone().map(FollowUp::FillSlot));
        if run.status == RunStatus::Completed && workflow.durability == Durability::Transient && run.is_over() {
            self.tx.delete_run(&run)?;
        }
        self.notes.push(Note::RunEnded(Box::new(run)));
        Ok(())
    }
}
