//! Starts or queues each call, and saves how they end.

use std::sync::Arc;

use rand::RngExt;
use sha2::{Digest, Sha256};

use super::follow_up::FollowUp;
use super::runs::Open;
use super::{Call, End, Permit, Work};
use crate::base::{Json, Result, Time};
use crate::calls::Attempt;
use crate::engine::{self, Answer, CallEnd, Data, FrameId, Input, Instance, Phase, Round, Verdict};
use crate::model::{Step, Workflow};
use crate::store::{Lane, Owner, StoredCall, Target};

/// A run that is under way goes ahead of its host's queue, since finishing is better than starting. At each such
/// step it queues like the rest, so that a loop cannot keep its slot for good.
const QUEUES_EVERY: u32 = 16;
const LONGEST_HOST: usize = 260;
/// Small results are joined each time that a map has finished this many items, or a call this many rounds.
const JOINED_AT_ONCE: u32 = 512;

/// What has come of a queued call's turn.
pub(super) enum Start {
    Launched,
    /// Its frame no longer waits for it.
    Dropped,
    /// Its run has moved instead, which may have dropped other calls that were read with it.
    RunMoved,
}

impl Work<'_> {
    /// For the frame's evaluation if it waits for one, and otherwise for this round and item of its step.
    pub(super) fn add_call(&mut self, Open { at, data, workflow, .. }: &Open, item: u32, round: Round) -> Result<()> {
        let step = at.step(workflow);
        let target = match at.frame().is_evaluating {
            true => Target::workers_of(&at.run.workflow),
            false => self.target_of(at.try_step(workflow)?, item),
        };
        let is_under_way = !step.is_some_and(Step::fans_out) && at.frame().entered % QUEUES_EVERY != 1;
        let call = StoredCall::new(
            self.new_id(),
            at.frame_id(),
            item,
            round,
            Lane::new(&target, &at.run.workflow, data.size()),
        );
        self.begin_call(call, (at, data, workflow), is_under_way)
    }

    /// A call that this transaction has begun has not been sent either.
    pub(super) fn drain_calls(&mut self, of: FrameId) -> Result<()> {
        let is_unsent = |call: &mut Call| call.stored.of == of && !call.attempt.is_repeat;
        for call in self.calls.extract_if(.., is_unsent).collect::<Vec<_>>() {
            self.memory.owner.map(|owner| self.tx.settle_call(&call.stored, owner)).transpose()?;
        }
        self.tx.delete_waiting_calls(of)
    }

    fn begin_call(
        &mut self,
        mut call: StoredCall,
        of: (&Instance, &Data, &Arc<Workflow>),
        is_under_way: bool,
    ) -> Result<()> {
        let agenda = &self.memory.agenda;
        let others_wait = || !agenda.is_current || agenda.queues.has_rivals_of(&call.lane, self.now);
        let is_paced = call.lane.connection().is_some_and(|name| {
            self.snapshot.closed_until(name, self.now).is_some()
                || self.snapshot.state().connection(name).is_some_and(|connection| connection.is_paced())
        });
        match self.memory.owner {
            Some(owner) if !is_paced && (is_under_way || !others_wait()) && self.memory.slots.room(&call.lane) > 0 => {
                call.began = Some(self.now);
                // No time is earlier, so after a crash it goes first, whatever the clock then says.
                self.tx.add_call(&call, Some(owner), Time::default())?;
                self.launch(call, (of.0.clone(), of.1.clone(), of.2.clone()), false, None)
            }
            // It takes no other workflow's turn, but goes ahead of its own workflow's later runs.
            _ if is_paced && is_under_way => self.queue(call, of.0.run.created_at.min(self.now)),
            _ => self.queue(call, self.now),
        }
    }

    /// A host is its name and port, or a hash of them if they come from a secret or are too long for an index.
    fn target_of(&self, step: &Step, item: u32) -> Target {
        if let Some(connection) = step.call(item).and_then(|call| call.connection.as_ref()) {
            return Target::of_connection(connection);
        }
        let url = step.call(item).map(|call| &call.url);
        url.and_then(|url| url.host()).filter(|host| host.len() <= LONGEST_HOST).map(Target::host).unwrap_or_else(
            || {
                let host = url.and_then(|url| url.revealed_host(|secret| self.snapshot.secrets.value_of(secret)));
                Target::host(hex::encode(&Sha256::digest(host.unwrap_or_default())[..8]))
            },
        )
    }

    fn queue(&mut self, call: StoredCall, due: Time) -> Result<()> {
        self.tx.add_call(&call, None, due)?;
        self.memory.agenda.queues.add(call.lane, due);
        Ok(())
    }

    fn launch(
        &mut self,
        stored: StoredCall,
        (at, data, workflow): (Instance, Data, Arc<Workflow>),
        is_repeat: bool,
        permit: Option<Permit>,
    ) -> Result<()> {
        let (item, number, began) = (stored.item, stored.attempt, stored.began.unwrap_or(self.now));
        let connection = stored.lane.connection().and_then(|name| self.snapshot.state().connection(name)).cloned();
        let attempt =
            Attempt { at, data, workflow, connection, item, round: stored.round.clone(), number, began, is_repeat };
        let provenance = self.provenance_for(&attempt)?;
        let slot = Some(self.memory.slots.take(&stored.lane, stored.of.run, attempt.data.size())).into();
        let spare_id = self.new_id();
        self.calls.push(Call { stored, attempt, permit, provenance, spare_id, slot });
        Ok(())
    }

    pub(super) fn start_call(&mut self, mut call: StoredCall, owner: Owner, permit: Option<Permit>) -> Result<Start> {
        if self.heed_cancels(call.of.run)? {
            return self.follow_up().map(|()| Start::RunMoved);
        }
        let Some(mut at) = self.tx.instance(call.of)?.filter(Instance::is_live) else {
            return self.tx.delete_calls(call.of).map(|()| Start::Dropped);
        };
        // Its time is up, which drops its calls.
        if at.is_due(self.now) {
            return self.feed(call.of, Input::Tick).map(|()| Start::RunMoved);
        }
        let (workflow, mut data) = (self.workflow_of(&at.run)?, self.tx.data_of(&at)?);
        if at.frame().needs_results() {
            data.results = Some(self.tx.results(call.of.frame)?);
        }
        let is_repeat = call.began.is_some() && call.last_error.is_none();
        if let Some(error) = call.last_error.take() {
            let step = at.try_step(&workflow)?;
            let event = engine::retry_began(&mut at, step, call.item, call.attempt, error);
            self.tx.save_progress(&at.run)?;
            self.record(&at.run, &[event], None)?;
        }
        call.began.get_or_insert(self.now);
        self.tx.take_call(&call, owner)?;
        self.launch(call, (at, data, workflow), is_repeat, permit).map(|()| Start::Launched)
    }

    /// Saves the outcome of what `owner` did, and goes on from there.
    pub fn end_call(&mut self, call: &Call, owner: Owner, end: End) -> Result<()> {
        // Its run's end may wake a parent, or the next in a queue.
        self.tx.postpone_if_heavy()?;
        call.slot.lock().take();
        self.memory.agenda.queues.note_end(&call.stored.lane);
        if let (End::Answered(CallEnd { hold: Some(hold), .. }), Some(connection)) =
            (&end, call.stored.lane.connection())
        {
            self.extend_hold(connection, *hold)?;
        }
        self.heed_cancels(call.stored.of.run)?.then(|| self.follow_up()).transpose()?;
        let (of, at) = (call.stored.of, self.tx.instance(call.stored.of)?);
        let counts = at.is_some() && self.tx.settle_call(&call.stored, owner)?;
        // One that nothing waits for any more has still been made.
        if let End::Answered(CallEnd { record: Some(record), .. }) = &end
            && (at.is_some() || self.tx.run(of.run)?.is_some())
        {
            self.tx.add_attempt(call.spare_id, of.run, counts.then_some(of), record)?;
        }
        let Some(mut at) = at else { return Ok(()) };
        let input = match (counts, end) {
            (true, End::Evaluated(evaluated)) => Some(Input::Evaluated(evaluated)),
            (true, End::Answered(end)) => self.take_answer(call, &mut at, end)?,
            // A branch or item that succeeds after another has failed the run need not be repeated by a redrive.
            (false, End::Answered(CallEnd { outcome: Ok(answer), derived, .. }))
                if at.keeps_results_of(&call.attempt.at) =>
            {
                let Attempt { item, round, .. } = &call.attempt;
                let fields = engine::round_fields(call.attempt.step(), *item, round.number, &answer, derived.as_ref());
                return self.tx.add_result(call.stored.of.frame, &fields, true);
            }
            (false, _) => None,
        };
        self.follow_ups.extend(at.frame().is_draining.then_some(FollowUp::CheckDrained(call.stored.of)));
        if let Some(input) = input {
            let open = self.open(at)?;
            self.transition(open, input)?;
        }
        self.follow_up()
    }

    /// Returns what the step has to go on with, if anything. Nothing here reads the frame's data.
    fn take_answer(
        &mut self,
        Call { stored, attempt, .. }: &Call,
        at: &mut Instance,
        end: CallEnd,
    ) -> Result<Option<Input>> {
        let (chance, max_bytes) = ((self.now, self.memory.random.random()), self.settings().limits.max_payload_bytes);
        // The data is the same for as long as the step's calls are under way.
        let (step, Attempt { data, workflow, connection, .. }) = (attempt.step(), attempt);
        let is_private = matches!(at.frame().phase, Phase::FanOut(_)) && self.is_private(attempt, &end);
        match engine::call_ended(
            at,
            (step, connection.as_deref()),
            (stored.item, &stored.round, stored.attempt),
            end,
            chance,
            max_bytes,
        ) {
            Verdict::Step(input) => return Ok(Some(input)),
            Verdict::Retry { at: due, error } => {
                self.queue(StoredCall { attempt: stored.attempt + 1, last_error: Some(error), ..stored.clone() }, due)?;
                if at.frame().may_have_effect {
                    self.save_progress(at)?;
                }
            }
            Verdict::Repeat { fields, round, at: due } => {
                self.keep_result(stored.of, &fields, is_private, round.number)?;
                self.save_progress(at)?;
                let call = StoredCall::new(self.new_id(), stored.of, stored.item, round, stored.lane.clone());
                if due > self.now {
                    self.queue(call, due)?
                } else {
                    self.begin_call(call, (at, data, workflow), false)?
                }
            }
            Verdict::Last { fields } => {
                return self.tx.add_result(stored.of.frame, &fields, is_private).map(|()| Some(Input::AllAnswered));
            }
            Verdict::Keep { fields, next, unfinished } => {
                self.keep_result(stored.of, &fields, is_private, unfinished)?;
                self.save_progress(at)?;
                if let Some(item) = next {
                    let lane = Lane::new(&self.target_of(step, item), &at.run.workflow, data.size());
                    let call = StoredCall::new(self.new_id(), stored.of, item, Round::default(), lane);
                    self.begin_call(call, (at, data, workflow), false)?;
                }
            }
        }
        Ok(None)
    }

    /// `count` goes up or down by one from each time to the next.
    pub(super) fn keep_result(&mut self, of: FrameId, fields: &str, is_private: bool, count: u32) -> Result<()> {
        self.tx.add_result(of.frame, fields, is_private)?;
        if count > 0 && count.is_multiple_of(JOINED_AT_ONCE) { self.tx.join_results(of.frame) } else { Ok(()) }
    }

    fn is_private(&self, attempt: &Attempt, end: &CallEnd) -> bool {
        let has_secret = |value: &Json| !self.snapshot.secrets.redactor.json(value).is_same(value);
        attempt.at.is_sensitive_at(attempt.step())
            || attempt.data.is_private()
            || end.derived.is_some()
            // The address of a next page can hold a credential.
            || matches!(end.outcome, Ok(Answer::Again { cursor: Some(_), .. }))
            || end.outcome.iter().filter_map(Answer::value).any(has_secret)
    }
}
