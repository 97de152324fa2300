//! Playing recorded runs again, offline: as a test file, and on the definitions of a plan.

use std::collections::BTreeSet;

use super::{Caller, Service};
use crate::base::{Duration, Result};
use crate::engine::Run;
use crate::model::{Permission, WorkflowName};
use crate::plan::{Plan, reach};
use crate::rehearsal::{Archive, ReplayedRuns, Replayer, Transcript, transcribe};
use crate::runtime::{Snapshot, now};

impl Service {
    fn archive<'a>(&'a self, snapshot: &'a Snapshot) -> Archive<'a> {
        Archive { store: &self.store, settings: &self.settings, redactor: &snapshot.secrets.redactor }
    }

    pub fn transcript(&self, caller: &Caller, id: &str) -> Result<Transcript> {
        let check_read = |run: &Run| self.require_to_read(caller, run);
        transcribe(self.archive(&self.snapshot()), &self.run_to_read(caller, id)?, &check_read)
    }

    /// A workflow that changes only through a child or a connection is listed only if it has had runs.
    pub(super) fn replay_runs(
        &self,
        caller: &Caller,
        snapshot: &Snapshot,
        plan: &Plan,
        period: Duration,
    ) -> Result<Vec<ReplayedRuns>> {
        let states = [snapshot.state(), &plan.target];
        let workflows = reach::altered(states, &plan.changes, &caller.actor, &self.settings.limits);
        self.require(caller, workflows.iter().map(|name| Permission::workflow(name, "read")), "replay runs")?;
        let changed: BTreeSet<WorkflowName> = plan.changes.iter().filter_map(|it| it.key.workflow_name()).collect();
        let (mut replayer, since) = (Replayer::new(self.archive(snapshot), states, &caller.actor), now() - period);
        let mut all = workflows.iter().map(|name| replayer.replay(name, since)).collect::<Result<Vec<_>>>()?;
        all.retain(|runs| runs.played() > 0 || changed.contains(&runs.workflow));
        Ok(all)
    }
}
