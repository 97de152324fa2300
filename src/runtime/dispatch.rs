//! Queues calls by host, starts them as slots come free, and saves how they end.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::pump::FailedRow;
use super::runs::Open;
use super::{Call, Work};
use crate::base::{Error, Json, Result, Time};
use crate::engine::{self, CallEnd, Calls, Input, NewCall, Phase, Run, Verdict};
use crate::lang::host_of;
use crate::model::Workflow;
use crate::store::{Owner, StoredCall};

/// A run that is under way goes ahead of its host's queue, since finishing is better than starting. At each such
/// step it queues like the rest, so that a loop cannot keep its slot for good.
const QUEUES_EVERY: u32 = 16;
const LONGEST_HOST: usize = 260;

impl Work<'_> {
    pub(super) fn add_call(&mut self, open: &Open, NewCall { id, item, held, request }: NewCall) -> Result<()> {
        let mut call =
            StoredCall { id, run: open.run.id, item, attempt: 1, host: String::new(), last_error: None, request };
        call.host = self.host_key(open, &call);
        if held {
            return self.tx.add_call(&call, Owner::HELD, self.now);
        }
        let is_under_way = matches!(open.run.state.phase, Phase::Call(_)) && open.run.state.visit % QUEUES_EVERY != 1;
        let agenda = &self.memory.agenda;
        let others_wait = !agenda.is_current || agenda.hosts.get(&call.host).is_some_and(|due| *due <= self.now);
        match self.memory.owner {
            Some(owner) if (is_under_way || !others_wait) && self.memory.slots.room(&call.host) > 0 => {
                // No time is earlier, so after a crash it goes first, whatever the clock then says.
                self.tx.add_call(&call, owner, Time::default())?;
                self.launch(call, open.run.clone(), open.workflow.clone(), Some(open.data.payload.clone()));
                Ok(())
            }
            _ => self.queue(call, self.now),
        }
    }

    /// The host's name and port, or a hash of them if they come from a secret or are too long for an index.
    fn host_key(&self, open: &Open, call: &StoredCall) -> String {
        let spec = open.workflow.steps.get(open.run.state.step).and_then(|step| step.call(call.item as usize));
        spec.and_then(|spec| spec.url.host()).filter(|host| host.len() <= LONGEST_HOST).map(Into::into).unwrap_or_else(
            || {
                let url = call.request.url.reveal(|secret| self.snapshot.secrets.value_of(secret));
                hex::encode(&Sha256::digest(url.map(|url| host_of(&url)).unwrap_or_default())[..8])
            },
        )
    }

    fn queue(&mut self, call: StoredCall, due: Time) -> Result<()> {
        self.tx.add_call(&call, Owner::QUEUED, due)?;
        self.expect_call(call.host, due);
        Ok(())
    }

    fn expect_call(&mut self, host: String, due: Time) {
        self.memory.agenda.hosts.entry(host).and_modify(|first| *first = due.min(*first)).or_insert(due);
    }

    fn launch(&mut self, stored: StoredCall, run: Run, workflow: Arc<Workflow>, payload: Option<Json>) {
        let slot = Some(self.memory.slots.take(&stored.host)).into();
        self.calls.push(Call {
            payload: payload.filter(|_| stored.request.body.is_none()),
            stored,
            run,
            workflow,
            slot,
        });
    }

    pub(super) fn start_queued_calls(&mut self) -> Result<()> {
        let Some(owner) = self.memory.owner else { return Ok(()) };
        let due = self.memory.agenda.hosts.iter().filter(|(_, due)| **due <= self.now);
        let mut hosts: Vec<(Time, String)> = due.map(|(host, due)| (*due, host.clone())).collect();
        hosts.sort();
        for (_, host) in hosts {
            let room = self.memory.slots.room(&host);
            if room == 0 {
                continue;
            }
            let calls = self.tx.due_calls(&host, self.now, room)?;
            let found = calls.len();
            for (run, call) in calls {
                self.current_row = Some(FailedRow::Run(run));
                self.start_call(call?, owner)?;
            }
            self.current_row = None;
            match self.tx.next_call_due(&host)?.map(|at| self.next_look(at, found)) {
                Some(due) => self.memory.agenda.hosts.insert(host, due),
                None => self.memory.agenda.hosts.remove(&host),
            };
        }
        Ok(())
    }

    fn start_call(&mut self, mut call: StoredCall, owner: Owner) -> Result<()> {
        let is_awaited = |run: &Run| run.state.phase.calls().is_some_and(|calls| calls.contains(call.id));
        let Some(mut run) = self.current(call.run)?.filter(is_awaited) else {
            return self.tx.delete_calls(Calls::one(call.id), true);
        };
        let workflow = self.workflow_of(&run)?;
        let step = workflow
            .steps
            .get(run.state.step)
            .ok_or_else(|| Error::internal("a run's step is not in its definition"))?;
        if let Some(error) = call.last_error.take() {
            let event = engine::retry_began(&mut run, step, call.item, call.attempt, &error);
            self.tx.save_progress(&run)?;
            self.record(&run, &[event], None)?;
        }
        self.tx.take_call(call.id, owner)?;
        let payload = call.request.body.is_none().then(|| self.tx.data(run.id)).transpose()?.map(|data| data.payload);
        self.launch(call, run, workflow, payload);
        Ok(())
    }

    /// Saves the outcome of an attempt that `owner` made, and goes on from there.
    pub fn end_call(&mut self, call: &Call, owner: Owner, end: CallEnd) -> Result<()> {
        call.slot.lock().take();
        let stored = &call.stored;
        let Some(mut run) = self.tx.run(stored.run)? else { return Ok(()) };
        if !self.tx.settle_call(stored, owner)? {
            // A branch or item that succeeds after another has failed the run need not be repeated by a redrive.
            if let (Phase::Ended { calls: Some(calls), .. }, Ok(result)) = (&run.state.phase, end)
                && calls.contains(stored.id)
            {
                self.tx.add_result(stored.id, run.id, stored.item, &result.unwrap_or_else(Json::null))?;
            }
            return Ok(());
        }
        let input = match engine::call_ended(&mut run, call.step(), stored.item, stored.attempt, end, &mut self.world())
        {
            Verdict::Retry { at, failure } => {
                let sensitive = self.tx.kept(run.id)?.sensitive;
                let error = self.snapshot.secrets.scrubber.failure(failure, &sensitive).message;
                return self
                    .queue(StoredCall { attempt: stored.attempt + 1, last_error: Some(error), ..stored.clone() }, at);
            }
            Verdict::Keep { result, release, is_last } => {
                self.tx.add_result(stored.id, run.id, stored.item, &result)?;
                if let Some(host) = release.map(|id| self.tx.release_call(id, self.now)).transpose()?.flatten() {
                    self.expect_call(host, self.now);
                }
                let Some(calls) = run.state.phase.calls().filter(|_| is_last) else {
                    return self.tx.save_progress(&run);
                };
                Input::Gathered(self.tx.results(calls)?.into_iter().map(|(_, result)| result).collect())
            }
            Verdict::Step(input) => input,
        };
        let open = self.open(run)?;
        self.transition(open, input)?;
        self.follow_up()
    }
}
