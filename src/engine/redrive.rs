//! How a run or a body that has ended starts again where it stopped, perhaps on a newer definition.

use super::results::series;
use super::{Cause, Data, Ending, Frame, Instance, Phase, Run};
use crate::model::{Action, BodyKind, Failure, RunStatus, Step, Workflow};

/// What is to be tried again.
#[derive(Clone, Copy, PartialEq)]
pub enum Redrive {
    /// The steps that had not finished.
    Steps,
    /// Only the undos and the `finally` bodies that have failed.
    Cleanup,
}

/// Who has asked for a redrive, and for what beside the usual.
#[derive(Clone, Debug, Default)]
pub struct Redriving {
    pub by: String,
    /// An earlier step to go back to.
    pub from: Option<String>,
    pub new_keys: bool,
    /// The step that is taken as done.
    pub skips: Option<String>,
}

/// A frame that is to be taken up again.
pub struct Ended<'a> {
    pub at: &'a mut Instance,
    pub data: &'a mut Data,
    /// Whether an item of its current step has finished, or a step in one. It matters only on another definition.
    pub has_progress: bool,
}

impl Run {
    /// Why it cannot be redriven so, if it cannot.
    pub fn check_redrive(&self, redrive: Redrive) -> Result<(), String> {
        let (id, status, state) = (self.id, self.status, &self.state);
        Err(match redrive {
            Redrive::Cleanup if !status.has_ended() => format!("run {id} is {status}; wait for its end"),
            Redrive::Cleanup if !state.has_failed_cleanup => format!("no undo and no finally of run {id} has failed"),
            Redrive::Steps if !self.is_resumable() => {
                format!("run {id} is {status}; only a failed run can be redriven")
            }
            Redrive::Steps if !self.can_go_on() => format!(
                "run {id} would go on after steps that have since been undone; go back before them with --from, or \
                 start {} anew with `hookwright runs rerun {}`{}",
                if self.parent().is_some() { "its parent" } else { "it" },
                self.parent().unwrap_or(id),
                if state.has_failed_cleanup { ", after `--cleanup` for what has failed to clean up" } else { "" }
            ),
            _ => return Ok(()),
        })
    }
}

/// Makes an ended run ready to be admitted again. Returns whether what is stored of its step's branches, items and
/// bodies must be dropped.
///
/// `latest` is the revision and definition to move to, if any.
pub fn prepare_redrive(
    mut ended: Ended,
    workflow: &Workflow,
    latest: Option<(u64, &Workflow)>,
    redrive: Redrive,
) -> Result<bool, String> {
    let (target, which) = latest.map_or((workflow, "run's"), |(_, latest)| (latest, "current"));
    let at = &mut *ended.at;
    let failed_step = at.run.state.failed_step.as_deref().filter(|_| at.run.can_go_on());
    if let Some(step) = failed_step.filter(|step| target.bodies_around(step) != workflow.bodies_around(step)) {
        let place = if target.step(step).is_some() { " where the run stopped" } else { "" };
        return Err(format!("the {which} {} has no step {step}{place}", at.run.workflow));
    }
    // A name means the same in every definition, which a position does not.
    at.run.state.root.step = failed_step.and_then(|it| workflow.position(it)).unwrap_or(at.run.state.root.step);
    let is_stale = at.run.can_go_on() && move_to(&mut ended, workflow, target)?;
    let run = &mut ended.at.run;
    match (redrive, &mut run.state.root.ending) {
        (Redrive::Cleanup, Some(ending)) => {
            (ending.retries_before, run.state.root.phase) = (Some(run.state.events), Phase::Closing);
        }
        _ => restart(&mut run.state.root),
    }
    // The same move, asked for twice, must not repeat a call under yet another key.
    if latest.is_some_and(|(revision, _)| run.state.epoch == 0 || revision != run.revision) {
        run.state.epoch += 1;
    }
    (run.status, run.ended_at, run.state.error, run.state.failed_step) = (RunStatus::Queued, None, None, None);
    Ok(is_stale)
}

/// The same for an inner frame, which had ended on `old`. `outer` is the data of the frame that takes it up. If it
/// does not fit `new`, it stays ended, and has failed of that.
pub fn resume_body(mut ended: Ended, old: &Workflow, new: &Workflow, outer: &Data) -> bool {
    let (moved, Ended { at, data, .. }) = (move_to(&mut ended, old, new), ended);
    match moved {
        Ok(is_stale) => {
            let newly_named = outer.kept.steps.iter().filter(|(name, _)| old.step(name).is_none_or(|it| !it.is_named));
            data.kept.steps.extend(newly_named.map(|(name, result)| (name.clone(), result.clone())));
            if let Some(owner) = at.owner(new) {
                let alias = if let Action::Map(map) = &owner.action { map.alias.as_ref() } else { None };
                let own = alias.zip(data.kept.item.clone()).map(|(alias, (_, item))| (alias.to_string(), item));
                data.kept.aliases.extend(outer.kept.aliases.clone().into_iter().chain(own));
            }
            restart(at.frame_mut());
            is_stale
        }
        Err(problem) => {
            let entered = matches!(at.frame().phase, Phase::Ended { entered: true, .. });
            at.frame_mut().ending = Some(Ending::new(Cause::Failed(Failure::data(problem)), entered).into());
            false
        }
    }
}

/// One that has been through its steps has only its `finally` left.
fn restart(frame: &mut Frame) {
    if frame.has_completed() {
        frame.ending.iter_mut().for_each(|ending| ending.has_begun_finally = false);
        (frame.phase, frame.undos) = (Phase::Closing, 0);
    } else {
        let again = matches!(frame.phase, Phase::Ended { entered: true, .. });
        (frame.phase, frame.ending, frame.woken_by) = (Phase::Ready { again }, None, None);
    }
}

/// Finds its step in `new`. Returns whether that does something else there.
fn move_to(Ended { at, data, has_progress }: &mut Ended, old: &Workflow, new: &Workflow) -> Result<bool, String> {
    let (old, workflow) = (at.step(old), &at.run.workflow);
    let Some(steps) = at.steps(new) else {
        let body = at.inner.as_ref().map(|inner| inner.body.clone()).unwrap_or_default();
        let what = body.branch.map_or_else(|| body.kind.to_string(), |branch| format!("branch {branch}"));
        let whose = body.step.map(|step| format!(" of {step}")).unwrap_or_default();
        let article = if body.kind == BodyKind::Steps { "" } else { "body " };
        return Err(format!("the current {workflow} lacks the {article}{what}{whose}"));
    };
    let position = match old {
        _ if at.frame().entered == 0 => 0,
        None => steps.len(),
        Some(old) => (steps.iter().position(|step| step.name == old.name))
            .ok_or_else(|| format!("the current {workflow} has no step {} where the run stopped", old.name))?,
    };
    let both = old.zip(steps.get(position));
    let is_stale = both.is_some_and(|(old, new)| !does_the_same(old, new));
    if let Some(Step { name, action: Action::Map(_), .. }) = old.filter(|_| is_stale && *has_progress) {
        return Err(format!(
            "the current {workflow} would start the map {name} afresh, and repeat what its items have done; give it \
             back its items and its kind of work, or rerun the run"
        ));
    }
    let frame = at.frame_mut();
    frame.step = position;
    let Some((old, new)) = both else { return Ok(false) };
    if is_stale {
        (frame.has_results, frame.has_kept_bodies, frame.child, data.kept.items, data.kept.answer) = Default::default();
    }
    frame.has_met_condition &= old.condition == new.condition;
    // What has come in under the old step has not been learnt yet.
    let has_taken_in =
        frame.has_results || frame.child.is_some() || data.kept.answer.is_some() || !data.kept.callbacks.is_empty();
    frame.stays_sensitive |= has_taken_in && old.sensitive.is_any() && old.sensitive != new.sensitive;
    Ok(is_stale)
}

/// Whether what one has finished counts for the other.
fn does_the_same(old: &Step, new: &Step) -> bool {
    match (&old.action, &new.action) {
        (Action::Map(old), Action::Map(new)) => {
            old.items == new.items && old.task.call().is_some() == new.task.call().is_some()
        }
        (Action::Call(old), Action::Call(new)) if old.repeat.is_some() || new.repeat.is_some() => {
            (old.repeat.is_some(), series(old), &old.result) == (new.repeat.is_some(), series(new), &new.result)
        }
        _ => old.r#type() == new.r#type() && old.child() == new.child(),
    }
}
