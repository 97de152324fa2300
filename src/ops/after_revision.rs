//! What a revision brings about beside its resources.

use std::collections::BTreeSet;

use super::SyncRecord;
use crate::base::{Id, Result};
use crate::model::{Kind, RunStatus, TreeName, WorkflowName};
use crate::plan::Change;
use crate::runtime::Work;

/// What must not outlast a resource as it was, or enabling or declaring it again would bring it back.
pub(super) fn clean_up(work: &mut Work, changes: &[Change]) -> Result<()> {
    let queued = work.tx.count_runs(RunStatus::Queued)?.into_iter().map(|(workflow, _)| workflow).collect();
    // A cron source that only passes to another tree keeps its next tick, for one.
    changes
        .iter()
        .filter(|change| !change.is_only_handed_over())
        .try_for_each(|change| clean_up_after(work, change, &queued))?;
    let changes_authority = changes.iter().any(|change| matches!(change.key.kind, Kind::Principal | Kind::Role));
    if changes_authority { super::access::close_ended_sessions(work) } else { Ok(()) }
}

/// `queued` are the workflows that have runs in a queue.
fn clean_up_after(work: &mut Work, change: &Change, queued: &BTreeSet<WorkflowName>) -> Result<()> {
    let Change { key, before, after, .. } = change;
    if let Some(workflow) = key.workflow_name().filter(|_| before.as_ref().is_some_and(|it| it.stopped))
        && !work.snapshot.state().is_paused(&workflow)
    {
        work.resume_workflow(&workflow)?;
    }
    match key.kind {
        Kind::Hook if before.is_some() && !work.snapshot.state().is_firing(key) => {
            let reason = crate::engine::hooks::why_silent(work.snapshot.state(), key);
            work.tx.kill_backlog(&key.name, reason)
        }
        Kind::Principal if after.is_none() => {
            let tokens = work.snapshot.tokens.values().filter(|token| *token.subject == *key.name);
            let tokens: Vec<Id> = tokens.map(|token| token.id).collect();
            work.delete_tokens(&tokens)
        }
        Kind::Connection => {
            let connection = after.as_ref().and_then(|it| it.entry.definition.connection());
            connection.is_none_or(|it| it.rate_limit.is_none()).then(|| work.tx.delete_pace(&key.name)).transpose()?;
            after.is_none().then(|| work.tx.set_last_failed_call(&key.name, None)).transpose()?;
            if after.is_none() { work.end_hold(&key.name) } else { Ok(()) }
        }
        Kind::Tree => {
            let [old, new] = [before, after].map(|it| it.as_ref()?.entry.definition.tree());
            SyncRecord::redeclare(work, &TreeName::of(key), old, new)
        }
        Kind::Source => work.reset_cron(&key.name),
        Kind::Workflow => {
            let Some(name) = key.workflow_name() else { return Ok(()) };
            let sides = [before, after].map(|it| it.as_ref()?.entry.definition.workflow());
            let [old, new] = sides.map(|it| it?.concurrency.as_ref());
            // While a workflow does not exist, each of its runs goes by the limit of its own definition.
            let is_updated = before.is_some() && after.is_some();
            if old != new || (!is_updated && queued.contains(&name)) {
                work.regroup(&name)?;
            }
            let [old, new] = sides.map(|it| it?.debounce.as_ref());
            let has_changed = after.is_some() && queued.contains(&name) && (old != new || !is_updated);
            if has_changed { work.end_debounces(&name) } else { Ok(()) }
        }
        _ => Ok(()),
    }
}
