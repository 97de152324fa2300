//! What someone on call asks about runs first. Each answer holds only what the caller may read, so none refuses.

use super::{Caller, Page, Paging, Service};
use crate::base::{Id, Result};
use crate::engine::WaitingFor;
use crate::model::{Permission, RunStatus, WorkflowName};
use crate::store::RunSummary;

/// How many waiting runs one request looks through for those that its caller wants and may read.
const MOST_SEARCHED: u32 = 5000;

impl Service {
    /// Those that wait for approval, newest first.
    pub fn runs_at_gates(
        &self,
        caller: &Caller,
        workflow: Option<&WorkflowName>,
        paging: &Paging,
    ) -> Result<Page<RunSummary>> {
        let before = paging.cursor(Id::MAX)?;
        let mut waiting = self.store.read(|tx| tx.runs_waiting_for(WaitingFor::Approval, before, MOST_SEARCHED))?;
        let searched_to = waiting.get(MOST_SEARCHED as usize - 1).map(|last| last.id.to_string());
        waiting.retain(|run| {
            workflow.is_none_or(|wanted| *wanted == run.workflow)
                && caller.actor.holds(&Permission::workflow(&run.workflow, "read"))
        });
        let page = paging.page(waiting, |run| run.id.to_string());
        Ok(Page { next: page.next.or(searched_to), ..page })
    }

    /// It reads every run that has the status, so it is not for those of ended runs.
    pub fn count_live_runs(&self, caller: &Caller, status: RunStatus) -> Result<u64> {
        let counts = self.store.read(|tx| tx.count_runs(status))?.into_iter();
        let readable = counts.filter(|(workflow, _)| caller.actor.holds(&Permission::workflow(workflow, "read")));
        Ok(readable.map(|(_, count)| count).sum())
    }
}
