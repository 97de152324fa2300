//! Opens again a run that has ended.

use std::sync::Arc;

use super::Work;
use super::runs::{Open, OpenOrWhyNot, runnable};
use crate::base::{Error, Result};
use crate::engine::variables::Recollection;
use crate::engine::{self, Answer, Data, Ended, Frame, Instance, Redrive, Redriving, Run, Skip, round_fields};
use crate::model::{Definition, Key, Workflow, WorkflowName};
use crate::store::Stage;

/// In bytes.
const HISTORY_AT_ONCE: usize = 1 << 20;

impl Work<'_> {
    /// On its own definition, or on the current one.
    pub fn redrive(&mut self, mut run: Run, redrive: Redrive, latest: bool, asked: Redriving) -> Result<()> {
        run.state.renewals += u32::from(asked.new_keys);
        run.state.redriving = Some(asked.into());
        let revision = latest.then_some(self.snapshot.catalog.revision);
        let open = self.reopen(run, redrive, revision)?.map_err(Error::conflict)?;
        self.admit(open)??;
        self.follow_up()
    }

    /// `revision` is the one to move to, if any.
    pub(super) fn reopen(&mut self, run: Run, redrive: Redrive, revision: Option<u64>) -> Result<OpenOrWhyNot> {
        let from = run.state.redriving.as_ref().and_then(|it| it.from.clone()).filter(|_| run.is_resumable());
        if let Some(problem) = run.check_redrive(redrive).err().filter(|_| from.is_none()) {
            return Ok(Err(problem));
        }
        let latest = match revision {
            None => None,
            Some(revision) => match self.definition_at(&run.workflow, revision)? {
                None => return Ok(Err(format!("{} no longer exists", run.workflow))),
                Some(definition) => Some((revision, definition.hash.clone(), runnable(&definition)?)),
            },
        };
        let mut open = self.open(run.into())?;
        let visit = match from.map(|step| self.rewind(&mut open, &step)).transpose()?.transpose() {
            Ok(visit) => visit,
            Err(problem) => return Ok(Err(problem)),
        };
        if let Some((.., workflow)) = &latest
            && let Err(problem) = self.recall_results(&mut open, workflow, visit)?
        {
            return Ok(Err(problem));
        }
        let new_workflow = latest.as_ref().map(|(revision, _, workflow)| (*revision, &**workflow));
        let ended = self.ended(&mut open.at, &mut open.data, latest.is_some())?;
        match engine::prepare_redrive(ended, &open.workflow, new_workflow, redrive) {
            Ok(is_stale) => self.take_up(&mut open.at, is_stale)?,
            Err(problem) => return Ok(Err(problem)),
        }
        if let Some(latest) = latest {
            (open.at.run.revision, open.at.run.definition, open.workflow) = latest;
            self.note_commit(&mut open.at.run, &open.workflow)?;
        }
        Ok(Ok(open))
    }

    /// What the run has had since is forgotten, or a later redrive could go on from there, past a gate that now says no.
    fn rewind(
        &mut self,
        Open { at, data, workflow, .. }: &mut Open,
        step: &str,
    ) -> Result<std::result::Result<u32, String>> {
        let checkpoint = self.tx.checkpoint(at.run.id, step)?;
        let gate_events = self.tx.gate_events(at.run.id)?;
        let rewound = engine::rewind(&mut at.run, data, workflow, step, checkpoint)
            .and_then(|visit| engine::heed_refusals(&mut at.run, workflow, visit, &gate_events).map(|()| visit));
        if let Ok(visit) = rewound {
            self.tx.delete_checkpoints(at.run.id, visit, at.run.state.checkpoints)?;
            self.take_up(at, true)?;
        }
        Ok(rewound)
    }

    /// Has a frame of a failed run take its step as done, once it is redriven.
    pub fn leave_skip(&mut self, at: &Instance, skip: Skip) -> Result<()> {
        let (frame, workflow) = (at.frame_id(), self.workflow_of(&at.run)?);
        if let Some((step, item)) = at.step(&workflow).zip(at.frame().failed_call) {
            let fields = round_fields(step, item, 0, &Answer::Last(skip.result.clone()), None);
            self.tx.add_result(frame.frame, &fields, true)?;
        }
        let mut data = self.tx.data(frame)?;
        data.kept.skip = Some(skip.into());
        self.tx.save_data(frame, &data, false)
    }

    /// `may_move` is whether it may go on in another definition, which alone makes its progress worth reading.
    pub(super) fn ended<'a>(&mut self, at: &'a mut Instance, data: &'a mut Data, may_move: bool) -> Result<Ended<'a>> {
        let has_progress = may_move && self.has_progress(at)?;
        Ok(Ended { at, data, has_progress })
    }

    fn has_progress(&mut self, at: &Instance) -> Result<bool> {
        let (id, frame) = (at.frame_id(), at.frame());
        if frame.has_results && self.tx.has_results(id.frame)? {
            return Ok(true);
        }
        let is_on_its_way = |it: &Frame| it.entered > 1 || it.has_results || it.has_kept_bodies || it.child.is_some();
        for body in if frame.has_kept_bodies { self.tx.frames_in(id, Stage::Kept)? } else { Vec::new() } {
            if self.tx.instance(body)?.is_some_and(|it| is_on_its_way(it.frame())) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn definition_at(&mut self, workflow: &WorkflowName, revision: u64) -> Result<Option<Arc<Definition>>> {
        if revision == self.snapshot.catalog.revision {
            return Ok(self.snapshot.state().runnable(workflow).cloned());
        }
        Ok(self.tx.version_at(&Key::runnable(workflow), revision)?.map(|version| version.entry.definition))
    }

    /// A newer definition may name steps whose results the run has not kept. Its history has them, though it cannot
    /// say which instance of a body had seen which. `before` is the visit that the run has gone back to, if any.
    fn recall_results(
        &mut self,
        open: &mut Open,
        latest: &Workflow,
        before: Option<u32>,
    ) -> Result<std::result::Result<(), String>> {
        let is_named = |workflow: &Workflow, name: &str| workflow.step(name).is_some_and(|step| step.is_named);
        let is_wanted = |name: &str| is_named(latest, name) && !is_named(&open.workflow, name);
        let (mut recollection, mut after) = (Recollection::default(), 0);
        let wants_any = latest.all_steps().any(|step| is_wanted(&step.name));
        while wants_any
            && let events = self.tx.history(open.at.run.id, after, HISTORY_AT_ONCE)?
            && let Some(last) = events.last()
        {
            after = last.id;
            events.iter().filter(|it| before.is_none() || it.visit < before).for_each(|event| recollection.add(event));
            recollection.steps.retain(|name, _| is_wanted(name));
        }
        for (name, result) in &recollection.steps {
            let why = match open.workflow.position(name) {
                None => "which stands in a body, and which this run has not kept",
                Some(_) if engine::looks_redacted(result) => "which this run has kept only redacted",
                Some(_) => continue,
            };
            return Ok(Err(format!("the current {} reads steps.{name}, {why}", open.at.run.workflow)));
        }
        open.data.kept.steps.retain(|name, _| is_named(latest, name));
        open.data.kept.steps.append(&mut recollection.steps);
        Ok(Ok(()))
    }
}
