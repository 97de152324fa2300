//! How many calls a connection lets through: its pause, its service's hold, `max_concurrency` and `rate_limit`.
//!
//! A server counts a request when it arrives, and that can be well after its call was started. So a permit is first
//! dated ahead, and then moved to when its request has really left.

use std::sync::Arc;

use super::turns::Round;
use super::{Snapshot, Work};
use crate::base::{Duration, Result, Time};
use crate::model::{Key, Kind, RateLimit, State};
use crate::store::StoredCall;

/// How far ahead a permit is dated. After a crash, nobody says when its request left.
const TIME_TO_LEAVE: Duration = Duration::seconds(5);
/// How often one whose request has not left is dated ahead again.
pub(super) const RENEWAL: Duration = Duration::seconds(2);
/// An older permit is renewed first, so that there is time to connect.
const FRESH: Duration = Duration::seconds(1);
/// Requests take different times on their way, so a permit counts a twentieth of a window longer, and at most this.
const LONGEST_MARGIN: Duration = Duration::seconds(1);
/// How soon to look again while other replicas have all of a `max_concurrency`.
const WHILE_BUSY: Duration = Duration::millis(100);
/// A hold is rounded up to this, so that a burst of refusals writes it once or twice.
const HOLD_STEP_MILLIS: u64 = 100;

/// The right to send one request under a rate limit.
#[derive(Clone)]
pub struct Permit {
    connection: Arc<str>,
    number: u64,
    granted_at: Time,
}

/// What a call that is under way is told when it asks for a permit.
pub(super) enum Ruling {
    /// With when to ask again, if it must wait.
    Permit(Permit, Option<Time>),
    NoLimit,
    /// Its step has stopped.
    Unwanted,
}

impl Permit {
    pub(super) fn new(connection: &str, number: u64, granted_at: Time) -> Self {
        Self { connection: connection.into(), number, granted_at }
    }

    pub(super) fn is_fresh(&self, now: Time) -> bool {
        now <= self.granted_at + FRESH
    }
}

pub(super) fn provisional(now: Time) -> Time {
    now + TIME_TO_LEAVE
}

fn counts_for(rate: RateLimit) -> Duration {
    let window = rate.window.as_millis();
    Duration::millis(window + (window / 20).min(LONGEST_MARGIN.as_millis()))
}

impl Snapshot {
    /// Until when it lets no call through, if that is past `now`. A pause lasts until [`Time::LAST`].
    pub fn closed_until(&self, connection: &str, now: Time) -> Option<Time> {
        let State { stops, entries } = self.state();
        let key = (!stops.is_empty()).then(|| Key::new(Kind::Connection, connection));
        let is_paused = key.is_some_and(|key| stops.contains(&key) && entries.contains_key(&key));
        if is_paused { Some(Time::LAST) } else { self.holds.get(connection).copied().filter(|until| *until > now) }
    }
}

impl Work<'_> {
    pub(super) fn take_turns_at_connection(&mut self, name: &str, round: &mut Round) -> Result<()> {
        if let Some(until) = self.snapshot.closed_until(name, self.now) {
            self.memory.agenda.queues.of(round.target).not_before = until;
            return Ok(());
        }
        let Some(connection) = self.snapshot.state().connection(name).filter(|it| it.is_paced()).cloned() else {
            return self.take_turns(round);
        };
        let saved = self.tx.pace(name)?;
        round.pace = saved.clone();
        // Those that other replicas have filled get their turns too.
        self.memory.agenda.queues.of(round.target).lanes =
            self.tx.queued_lanes(Some(round.target))?.into_iter().collect();
        let mut not_before = Time::default();
        if let Some(most) = connection.max_concurrency {
            // A call that was cancelled on its way has no row.
            let ours = self.memory.slots.held(round.target);
            round.allowed = most.saturating_sub(self.tx.count_calls_in_flight(round.target)?.max(ours));
            if round.allowed == 0 {
                not_before = self.now + WHILE_BUSY;
            }
        }
        if let Some(rate) = connection.rate_limit {
            self.tx.delete_permits_used_by(name, &mut round.pace, self.now - counts_for(rate))?;
            let free = u64::from(rate.count).saturating_sub(round.pace.permits);
            (round.allowed, round.needs_permits) = (round.allowed.min(free as u32), true);
        }
        self.take_turns(round)?;
        if let Some(rate) = connection.rate_limit.filter(|rate| round.pace.permits >= rate.count.into()) {
            not_before = not_before.max(self.next_free_permit(name, rate)?);
        }
        let queue = self.memory.agenda.queues.of(round.target);
        (queue.not_before, queue.most_at_once) = (not_before, connection.max_concurrency);
        if round.pace == saved { Ok(()) } else { self.tx.save_pace(name, &round.pace) }
    }

    /// One that is dated ahead may turn out to have been used just now.
    fn next_free_permit(&mut self, name: &str, rate: RateLimit) -> Result<Time> {
        Ok(self.tx.first_permit_use(name)?.map_or(self.now, |used| used.min(self.now)) + counts_for(rate))
    }

    /// For a call that is under way, and has a further request to make or has been slow to make its first. It gets
    /// its place in line at once, so that a backlog cannot starve it.
    pub(super) fn ask_for_permit(&mut self, call: &StoredCall, held: Option<&Permit>) -> Result<Ruling> {
        let is_wanted = self.tx.instance(call.of)?.is_some_and(|at| at.is_live() && !at.frame().is_stopping);
        if !is_wanted || !self.tx.has_call(call)? {
            return Ok(Ruling::Unwanted);
        }
        let name = call.lane.connection().unwrap_or_default();
        let Some(rate) = self.snapshot.state().connection(name).and_then(|it| it.rate_limit) else {
            return Ok(Ruling::NoLimit);
        };
        let mut pace = self.tx.pace(name)?;
        self.tx.delete_permits_used_by(name, &mut pace, self.now - counts_for(rate))?;
        let number = match held {
            Some(&Permit { number, .. }) if self.tx.has_permit(name, number)? => {
                self.tx.move_permit(name, number, provisional(self.now)).map(|()| number)?
            }
            _ => self.tx.add_permit(name, &mut pace, provisional(self.now)).map(|()| pace.last_permit)?,
        };
        self.tx.save_pace(name, &pace)?;
        let must_wait = self.tx.count_permits_before(name, number)? >= rate.count.into();
        let again = must_wait.then(|| self.next_free_permit(name, rate)).transpose()?;
        let again = again.max(self.snapshot.closed_until(name, self.now)).map(|at| at.min(self.now + RENEWAL));
        Ok(Ruling::Permit(Permit::new(name, number, self.now), again))
    }

    /// Its request has left, or never will.
    pub fn use_permit(&mut self, permit: &Permit, at: Time) -> Result<()> {
        self.tx.move_permit(&permit.connection, permit.number, at)
    }

    pub(super) fn extend_hold(&mut self, name: &str, length: Duration) -> Result<()> {
        let until = Time((self.now.after(length).0 as u64).next_multiple_of(HOLD_STEP_MILLIS) as i64);
        let is_longer = length > Duration::ZERO && self.snapshot.holds.get(name).is_none_or(|known| *known < until);
        if is_longer && self.snapshot.state().connection(name).is_some() {
            self.set_hold(name, Some(until))
        } else {
            Ok(())
        }
    }

    pub fn end_hold(&mut self, name: &str) -> Result<()> {
        self.memory.agenda.is_current = false;
        if self.snapshot.holds.contains_key(name) { self.set_hold(name, None) } else { Ok(()) }
    }

    fn set_hold(&mut self, name: &str, until: Option<Time>) -> Result<()> {
        self.tx.set_hold(name, until)?;
        Arc::make_mut(&mut self.snapshot).holds = self.tx.holds()?.into();
        Ok(())
    }
}
