//! Queues calls by host, starts them as slots come free, and saves how they end.

use rand::RngExt;
use sha2::{Digest, Sha256};

use super::pump::FailedRow;
use super::runs::Open;
use super::{Call, End, Work, slots};
use crate::base::{Error, Json, Result, Time};
use crate::calls::Attempt;
use crate::engine::{self, CallEnd, Input, Run, Verdict};
use crate::model::{Step, Workflow};
use crate::store::{Owner, StoredCall};

/// A run that is under way goes ahead of its host's queue, since finishing is better than starting. At each such
/// step it queues like the rest, so that a loop cannot keep its slot for good.
const QUEUES_EVERY: u32 = 16;
const LONGEST_HOST: usize = 260;
/// A map's small results are joined each time that it has finished this many.
const JOINED_AT_ONCE: u32 = 512;

impl Work<'_> {
    /// For the run's evaluation if it waits for one, and otherwise for this item of its step.
    pub(super) fn add_call(&mut self, Open { run, data, workflow, .. }: &Open, item: u32) -> Result<()> {
        let attempt = || Attempt { run: run.clone(), data: data.clone(), workflow: workflow.clone(), item, number: 1 };
        let step = step_of(run, workflow)?;
        let host =
            if run.is_evaluating() { format!("evaluation of {}", run.workflow) } else { self.host_of(step, item) };
        let is_under_way = !step.fans_out() && run.visit() % QUEUES_EVERY != 1;
        self.begin_call(slots::queue_for(&host, data.size()), run, item, is_under_way, attempt)
    }

    fn begin_call(
        &mut self,
        host: String,
        run: &Run,
        item: u32,
        is_under_way: bool,
        attempt: impl FnOnce() -> Attempt,
    ) -> Result<()> {
        let call = StoredCall { id: self.new_id(), run: run.id, item, attempt: 1, host, last_error: None };
        let agenda = &self.memory.agenda;
        let others_wait = !agenda.is_current || agenda.hosts.get(&call.host).is_some_and(|due| *due <= self.now);
        match self.memory.owner {
            Some(owner) if (is_under_way || !others_wait) && self.memory.slots.room(&call.host) > 0 => {
                // No time is earlier, so after a crash it goes first, whatever the clock then says.
                self.tx.add_call(&call, Some(owner), Time::default())?;
                self.launch(call, attempt());
                Ok(())
            }
            _ => self.queue(call, self.now),
        }
    }

    /// The host's name and port, or a hash of them if they come from a secret or are too long for an index.
    fn host_of(&self, step: &Step, item: u32) -> String {
        let url = step.call(item).map(|call| &call.url);
        url.and_then(|url| url.host()).filter(|host| host.len() <= LONGEST_HOST).map(Into::into).unwrap_or_else(|| {
            let host = url.and_then(|url| url.revealed_host(|secret| self.snapshot.secrets.value_of(secret)));
            hex::encode(&Sha256::digest(host.unwrap_or_default())[..8])
        })
    }

    fn queue(&mut self, call: StoredCall, due: Time) -> Result<()> {
        self.tx.add_call(&call, None, due)?;
        self.memory.agenda.hosts.entry(call.host).and_modify(|first| *first = due.min(*first)).or_insert(due);
        Ok(())
    }

    fn launch(&mut self, stored: StoredCall, attempt: Attempt) {
        let slot = Some(self.memory.slots.take(&stored.host, stored.run, attempt.data.size())).into();
        let spare_id = if attempt.run.is_evaluating() { self.new_id() } else { stored.id };
        self.calls.push(Call { stored, attempt, spare_id, slot });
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
                if self.memory.slots.room(&host) == 0 || self.tx.is_heavy() {
                    break;
                }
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
        let Some(mut run) = self.tx.run(call.run)?.filter(|run| !run.status.has_ended()) else {
            return self.tx.delete_calls(call.run);
        };
        // Its time is up, which drops its calls.
        if run.wake_at().is_some_and(|at| at <= self.now) {
            return self.feed(run.id, Input::Tick);
        }
        let (workflow, mut data) = (self.workflow_of(&run)?, self.tx.data(run.id)?);
        let step = step_of(&run, &workflow)?;
        if run.is_evaluating() && run.state.root.has_results {
            data.results = self.tx.results(run.id)?;
        }
        if let Some(error) = call.last_error.take() {
            let event = engine::retry_began(&mut run, step, call.item, call.attempt, error);
            self.tx.save_progress(&run)?;
            self.record(&run, &[event], None)?;
        }
        self.tx.take_call(&call, owner)?;
        let (item, number) = (call.item, call.attempt);
        self.launch(call, Attempt { run, data, workflow, item, number });
        Ok(())
    }

    /// Saves the outcome of what `owner` did, and goes on from there.
    pub fn end_call(&mut self, call: &Call, owner: Owner, end: End) -> Result<()> {
        // Its run's end may wake a parent, or the next in a queue.
        self.tx.postpone_if_heavy()?;
        call.slot.lock().take();
        let Some(mut run) = self.tx.run(call.stored.run)? else { return Ok(()) };
        let input = match (self.tx.settle_call(&call.stored, owner)?, end) {
            (true, End::Evaluated(evaluated)) => Some(Input::Evaluated(evaluated)),
            (true, End::Answered(end)) => self.take_answer(call, &mut run, end)?,
            // A branch or item that succeeds after another has failed the run need not be repeated by a redrive.
            (false, End::Answered(Ok(result))) if run.keeps_results_of(&call.attempt.run) => {
                return self.keep_result(&call.attempt, &result.unwrap_or_else(Json::null));
            }
            (false, _) => None,
        };
        let Some(input) = input else { return Ok(()) };
        let open = self.open(run)?;
        self.transition(open, input)?;
        self.follow_up()
    }

    /// Returns what the step has to go on with, if anything. Nothing here reads the run's data.
    fn take_answer(
        &mut self,
        Call { stored, attempt, .. }: &Call,
        run: &mut Run,
        end: CallEnd,
    ) -> Result<Option<Input>> {
        let (chance, max_bytes) = ((self.now, self.memory.random.random()), self.settings().limits.max_payload_bytes);
        match engine::call_ended(run, attempt.step(), (stored.item, stored.attempt), end, chance, max_bytes) {
            Verdict::Step(input) => return Ok(Some(input)),
            Verdict::Retry { at, error } => {
                self.queue(StoredCall { attempt: stored.attempt + 1, last_error: Some(error), ..stored.clone() }, at)?;
            }
            Verdict::Keep { result, next, unfinished } => {
                self.keep_result(attempt, &result)?;
                if unfinished == 0 {
                    return Ok(Some(Input::AllAnswered));
                }
                if unfinished.is_multiple_of(JOINED_AT_ONCE) {
                    self.tx.join_results(run.id)?;
                }
                self.tx.save_progress(run)?;
                if let Some(item) = next {
                    // The data is the same for as long as the step's calls are under way.
                    let Attempt { data, workflow, .. } = attempt;
                    let host = slots::queue_for(&self.host_of(attempt.step(), item), data.size());
                    let next = || Attempt {
                        run: run.clone(),
                        data: data.clone(),
                        workflow: workflow.clone(),
                        item,
                        number: 1,
                    };
                    self.begin_call(host, run, item, false, next)?;
                }
            }
        }
        Ok(None)
    }

    fn keep_result(&mut self, attempt: &Attempt, result: &Json) -> Result<()> {
        let is_private = attempt.run.is_sensitive_at(attempt.step())
            || attempt.data.is_private()
            || !self.snapshot.secrets.redactor.json(result).is_same(result);
        let field = engine::result_field(&attempt.step().item_name(attempt.item), &result.text());
        self.tx.add_result(attempt.run.id, &field, is_private)
    }
}

fn step_of<'a>(run: &Run, workflow: &'a Workflow) -> Result<&'a Step> {
    run.current_step(workflow).ok_or_else(|| Error::internal("a run's step is not in its definition"))
}
