//! Queues calls by host, starts them as slots come free, and saves how they end.

use std::sync::Arc;

use rand::RngExt;
use sha2::{Digest, Sha256};

use super::pump::FailedRow;
use super::runs::Open;
use super::{Call, End, Work, slots};
use crate::base::{Error, Json, Result, Time};
use crate::calls::Attempt;
use crate::engine::{self, Answer, CallEnd, Data, Input, Phase, Round, Run, Verdict};
use crate::model::{Step, Workflow};
use crate::store::{Owner, StoredCall};

/// A run that is under way goes ahead of its host's queue, since finishing is better than starting. At each such
/// step it queues like the rest, so that a loop cannot keep its slot for good.
const QUEUES_EVERY: u32 = 16;
const LONGEST_HOST: usize = 260;
/// Small results are joined each time that a map has finished this many items, or a call this many rounds.
const JOINED_AT_ONCE: u32 = 512;

impl Work<'_> {
    /// For the run's evaluation if it waits for one, and otherwise for this round and item of its step.
    pub(super) fn add_call(&mut self, Open { run, data, workflow, .. }: &Open, item: u32, round: Round) -> Result<()> {
        let step = step_of(run, workflow)?;
        let host =
            if run.is_evaluating() { format!("evaluation of {}", run.workflow) } else { self.host_of(step, item) };
        let is_under_way = !step.fans_out() && run.visit() % QUEUES_EVERY != 1;
        let call = StoredCall::new(self.new_id(), run.id, item, round, slots::queue_for(&host, data.size()));
        self.begin_call(call, (run, data, workflow), is_under_way)
    }

    fn begin_call(
        &mut self,
        mut call: StoredCall,
        of: (&Run, &Data, &Arc<Workflow>),
        is_under_way: bool,
    ) -> Result<()> {
        let agenda = &self.memory.agenda;
        let others_wait = !agenda.is_current || agenda.hosts.get(&call.host).is_some_and(|due| *due <= self.now);
        match self.memory.owner {
            Some(owner) if (is_under_way || !others_wait) && self.memory.slots.room(&call.host) > 0 => {
                call.began = Some(self.now);
                // No time is earlier, so after a crash it goes first, whatever the clock then says.
                self.tx.add_call(&call, Some(owner), Time::default())?;
                self.launch(call, of.0.clone(), of.1.clone(), of.2.clone());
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

    fn launch(&mut self, stored: StoredCall, run: Run, data: Data, workflow: Arc<Workflow>) {
        let (item, number, began) = (stored.item, stored.attempt, stored.began.unwrap_or(self.now));
        let attempt = Attempt { run, data, workflow, item, round: stored.round.clone(), number, began };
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
        call.began.get_or_insert(self.now);
        self.tx.take_call(&call, owner)?;
        self.launch(call, run, data, workflow);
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
            (false, End::Answered(CallEnd { outcome: Ok(answer), derived }))
                if run.keeps_results_of(&call.attempt.run) =>
            {
                let Attempt { item, round, .. } = &call.attempt;
                let fields = engine::round_fields(call.attempt.step(), *item, round.number, &answer, derived.as_ref());
                return self.tx.add_result(run.id, &fields, true);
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
        // The data is the same for as long as the step's calls are under way.
        let (step, Attempt { data, workflow, .. }) = (attempt.step(), attempt);
        let is_private = matches!(run.state.root.phase, Phase::FanOut(_)) && self.is_private(attempt, &end);
        match engine::call_ended(run, step, (stored.item, &stored.round, stored.attempt), end, chance, max_bytes) {
            Verdict::Step(input) => return Ok(Some(input)),
            Verdict::Retry { at, error } => {
                self.queue(StoredCall { attempt: stored.attempt + 1, last_error: Some(error), ..stored.clone() }, at)?;
            }
            Verdict::Repeat { fields, round, at } => {
                self.save_round(run, &fields, is_private || round.cursor.is_some(), round.number)?;
                let call = StoredCall::new(self.new_id(), run.id, stored.item, round, stored.host.clone());
                if at > self.now { self.queue(call, at)? } else { self.begin_call(call, (run, data, workflow), false)? }
            }
            Verdict::Keep { fields, unfinished: 0, .. } => {
                return self.tx.add_result(run.id, &fields, is_private).map(|()| Some(Input::AllAnswered));
            }
            Verdict::Keep { fields, next, unfinished } => {
                self.save_round(run, &fields, is_private, unfinished)?;
                if let Some(item) = next {
                    let host = slots::queue_for(&self.host_of(step, item), data.size());
                    let call = StoredCall::new(self.new_id(), run.id, item, Round::default(), host);
                    self.begin_call(call, (run, data, workflow), false)?;
                }
            }
        }
        Ok(None)
    }

    /// `count` goes up or down by one from each time to the next.
    fn save_round(&mut self, run: &Run, fields: &str, is_private: bool, count: u32) -> Result<()> {
        self.tx.add_result(run.id, fields, is_private)?;
        if count.is_multiple_of(JOINED_AT_ONCE) {
            self.tx.join_results(run.id)?;
        }
        self.tx.save_progress(run)
    }

    fn is_private(&self, attempt: &Attempt, end: &CallEnd) -> bool {
        let has_secret = |value: &Json| !self.snapshot.secrets.redactor.json(value).is_same(value);
        attempt.run.is_sensitive_at(attempt.step())
            || attempt.data.is_private()
            || end.derived.is_some()
            || end.outcome.iter().filter_map(Answer::value).any(has_secret)
    }
}

fn step_of<'a>(run: &Run, workflow: &'a Workflow) -> Result<&'a Step> {
    run.current_step(workflow).ok_or_else(|| Error::internal("a run's step is not in its definition"))
}
