//! Starts queued calls as there is room for them. The lanes of a target take turns.

use super::Work;
use super::dispatch::Start;
use super::pacing::{Permit, provisional};
use super::pump::FailedRow;
use crate::base::Result;
use crate::store::{Lane, Owner, Pace, Target};

/// What one round of turns at a target has to go by.
pub(super) struct Round<'a> {
    pub target: &'a Target,
    pub owner: Owner,
    /// How many more calls its connection allows.
    pub allowed: u32,
    pub needs_permits: bool,
    pub pace: Pace,
}

impl Work<'_> {
    pub(super) fn start_queued_calls(&mut self) -> Result<()> {
        let Some(owner) = self.memory.owner else { return Ok(()) };
        for target in &self.memory.agenda.queues.ready(&self.memory.slots, self.now) {
            let turn = self.memory.turns.get(target).cloned().unwrap_or_default();
            let pace = Pace { turn, ..Pace::default() };
            let mut round = Round { target, owner, allowed: u32::MAX, needs_permits: false, pace };
            match target.connection() {
                Some(name) => self.take_turns_at_connection(name, &mut round)?,
                None => self.take_turns(&mut round)?,
            }
            self.memory.turns.insert(target.clone(), round.pace.turn);
            self.memory.agenda.queues.drop_if_empty(target);
        }
        Ok(())
    }

    /// They go round in the order of their names, so a lane that keeps emptying gets no more than one that does not.
    pub(super) fn take_turns(&mut self, round: &mut Round) -> Result<()> {
        let lanes = self.memory.agenda.queues.of(round.target).lanes.iter();
        let mut due = Vec::from_iter(lanes.filter(|(_, due)| **due <= self.now).map(|(lane, _)| lane.clone()));
        let had_theirs = due.partition_point(|lane| *lane <= round.pace.turn);
        due.rotate_left(had_theirs);
        for (left, lane) in (1..=due.len() as u32).rev().zip(due) {
            let share = self.memory.slots.room(&lane).min(round.allowed).div_ceil(left);
            if share > 0 {
                self.take_turn(lane, share, round)?;
            }
        }
        Ok(())
    }

    fn take_turn(&mut self, lane: Lane, share: u32, round: &mut Round) -> Result<()> {
        let calls = self.tx.due_calls(&lane, self.now, share)?;
        let found = calls.len();
        for (of, call) in calls {
            self.current_row = Some(FailedRow::Run(of.run));
            let connection = lane.connection().filter(|_| round.needs_permits);
            let permit = connection.map(|name| Permit::new(name, round.pace.last_permit + 1, self.now));
            match self.start_call(call?, round.owner, permit)? {
                Start::RunMoved => break,
                Start::Dropped => {}
                Start::Launched => {
                    (round.allowed, round.pace.turn) = (round.allowed - 1, lane.clone());
                    let add = |name| self.tx.add_permit(name, &mut round.pace, provisional(self.now));
                    connection.map(add).transpose()?;
                }
            }
            if self.memory.slots.room(&lane) == 0 || self.tx.is_heavy() {
                break;
            }
        }
        self.current_row = None;
        let next = self.tx.next_call_due(&lane)?.map(|at| self.next_look(at, found));
        let lanes = &mut self.memory.agenda.queues.of(round.target).lanes;
        match next {
            Some(due) => lanes.insert(lane, due),
            None => lanes.remove(&lane),
        };
        Ok(())
    }
}
