//! Runs that events can wake or cancel: each wait looks at the events with its key, oldest first.
//!
//! That is the one way in which an event reaches a run, whether it came before the wait began or after.

use super::Work;
use super::follow_up::FollowUp;
use super::metrics::Note;
use super::runs::Open;
use crate::base::{Error, Id, Json, Result};
use crate::engine::{Cancel, Derived, FrameId, Input, Phase, Run, RunScope, Trigger};
use crate::lang::{Budget, EventScope};
use crate::model::{EventRule, Failure, Listener};
use crate::store::{StoredSubscription, Wait};

/// A wait that has more to look at goes on in a later turn.
const EVENTS_PER_LOOK: u32 = 32;
/// A run that ends sees to this many. Retention does the rest.
const RAW_EVENTS_PER_END: u32 = 100;

/// What a look has come to.
enum Found {
    /// The payload is a failure if only its redacted form is left.
    Event(Id, std::result::Result<Json, Failure>),
    Nothing,
    NothingYet,
}

/// What tells the events that one step has taken from those of the run's other steps, items and keys.
fn place_of(Open { at, .. }: &Open, listener: &Listener, key: i64) -> String {
    match listener {
        Listener::Step(step) => format!("{step}/{}/{key:x}", at.item().unwrap_or_default()),
        Listener::CancelOn(_) => String::new(),
    }
}

impl Work<'_> {
    /// For a run that is new, or is redriven.
    pub(super) fn listen(&mut self, Open { at, data, workflow, saved_status, .. }: &mut Open) -> Result<()> {
        let (run, budget) = (&mut at.run, Budget::on_the_writer());
        if run.state.listens {
            self.tx.delete_listeners(run.id)?;
        }
        if !workflow.reads.events {
            return Ok(());
        }
        run.state.listens = true;
        let own_event = if let Trigger::Event { id, .. } = run.state.trigger { Some(id) } else { None };
        for (listener, rule) in workflow.event_rules() {
            let subscription = self.subscribe(rule.subscription((&run.workflow, workflow), listener.clone()))?;
            let Listener::CancelOn(_) = listener else {
                self.tx.add_listener(run.id, subscription, run.beginning())?;
                continue;
            };
            self.tx.add_listener(run.id, subscription, Id::MAX)?;
            // Someone who reruns or redrives it has decided that it is to run, whatever has come so far.
            let seen_to = own_event.filter(|_| saved_status.is_none()).unwrap_or_else(|| self.new_id());
            match (rule.key_of(&run.event_scope(&data.input, &budget)), own_event) {
                (Ok(key), _) => {
                    self.tx.add_wait(&Wait {
                        of: Wait::of_cancels(run.id),
                        subscription,
                        key,
                        seen_to,
                        is_due: false,
                    })?;
                }
                (Err(problem), event) => {
                    let (place, workflow) = (listener.to_string(), run.workflow.clone());
                    event.map(|event| self.note_error(event, &workflow, Some(run.id), &place, &problem)).transpose()?;
                    let problem = self.snapshot.secrets.redactor.message(&problem);
                    self.notes.push(Note::Uncancellable { run: run.id, workflow, problem });
                }
            }
        }
        Ok(())
    }

    /// For a run that has just ended.
    pub(super) fn stop_listening(&mut self, run: &Run) -> Result<()> {
        self.tx.delete_waits_of_run(run.id)?;
        if run.is_over() {
            self.tx.delete_listeners(run.id)?;
            if self.tx.delete_raw_events(run.beginning(), RAW_EVENTS_PER_END)? {
                self.notes.push(Note::Erased);
            }
        }
        Ok(())
    }

    /// For a frame that has come to an `await` step.
    pub(super) fn begin_wait(&mut self, open: &Open, key: i64) -> Result<()> {
        let (Open { at, workflow, .. }, of) = (open, open.at.frame_id());
        let step = at.step(workflow).and_then(|step| Some((Listener::Step(step.name.to_string()), step.awaited()?)));
        let (listener, rule) = step.ok_or_else(|| Error::internal("the run's step awaits no event"))?;
        let last_taken = match rule.parts().can_change_its_mind {
            true => None,
            false => self.tx.last_taken(of.run, (&place_of(open, &listener, key), at.frame().visit))?,
        };
        let subscription = self.subscribe(rule.subscription((&at.run.workflow, workflow), listener))?;
        let seen_to = last_taken.unwrap_or(at.run.beginning());
        self.tx.add_wait(&Wait { of, subscription, key, seen_to, is_due: false })?;
        self.follow_ups.push_back(FollowUp::Look(of));
        Ok(())
    }

    /// One event can cancel more runs than its transaction sees to. None of the rest may go on meanwhile, so this comes
    /// before all that moves a run. Returns whether it has looked, and so may have left follow-ups.
    pub(super) fn heed_cancels(&mut self, run: Id) -> Result<bool> {
        let of = Wait::of_cancels(run);
        let is_due =
            self.memory.agenda.has_due_waits && !self.snapshot.subscriptions.is_empty() && self.tx.has_due_wait(of)?;
        is_due.then(|| self.look_or_abandon(of)).transpose().map(|_| is_due)
    }

    /// Has the waits of a frame look at the events that they have not seen.
    pub(super) fn look(&mut self, of: FrameId) -> Result<()> {
        self.tx.take_turn()?;
        let cancels = of == Wait::of_cancels(of.run);
        let is_waiting = |Open { at, .. }: &Open| match cancels {
            true => at.run.outcome().is_none(),
            false => matches!(at.frame().phase, Phase::Await { .. }),
        };
        let Some(open) = self.open_or_abandon(if cancels { FrameId::root(of.run) } else { of })?.filter(is_waiting)
        else {
            return self.tx.delete_waits(of);
        };
        let mut is_behind = false;
        for wait in self.tx.waits_of(of)? {
            let stored = self.snapshot.subscriptions.get(wait.subscription).cloned();
            let stored = stored.ok_or_else(|| Error::internal("the subscription that the run waits on is gone"))?;
            let (mut after, subscription) = (wait, &stored.subscription);
            match self.find_event(&open, &stored, &mut after)? {
                Found::Event(id, payload) => {
                    // One that is lost counts as that of another visit, so that a redrive takes the next.
                    let visit = if payload.is_ok() { open.at.frame().visit } else { u32::MAX };
                    let place = place_of(&open, &subscription.listener, wait.key);
                    self.tx.add_effect(id, of.run, &place, (!cancels).then_some(visit))?;
                    if !cancels {
                        return self.transition(open, Input::Event(id, payload));
                    }
                    let cancel =
                        Cancel { by: format!("the event {id} from {}", subscription.source), ..Cancel::default() };
                    self.tx.delete_waits(of)?;
                    return self.transition(open, Input::Cancel(cancel.into()));
                }
                found => after.is_due = matches!(found, Found::NothingYet),
            }
            is_behind |= after.is_due;
            if after != wait {
                self.tx.save_wait(&after)?;
            }
        }
        self.memory.agenda.has_due_waits |= is_behind;
        let has_news = !open.at.frame().is_paused || open.at.is_due(self.now);
        if cancels || is_behind || !has_news { Ok(()) } else { self.transition(open, Input::NoEvent) }
    }

    /// Moves the wait past the events that are not for it.
    fn find_event(&mut self, open: &Open, stored: &StoredSubscription, wait: &mut Wait) -> Result<Found> {
        let (Open { at, workflow, .. }, listener) = (open, &stored.subscription.listener);
        let rule =
            workflow.event_rule(listener).ok_or_else(|| Error::internal("the run's definition lacks its wait"))?;
        if !self.index_back(stored, wait.seen_to)? {
            return Ok(Found::NothingYet);
        }
        let is_step = matches!(listener, Listener::Step(_));
        let expired_at = at.frame().waiting_until().filter(|until| is_step && *until <= self.now);
        let ids = self.tx.events_for(wait, (&place_of(open, listener, wait.key), at.frame().visit), EVENTS_PER_LOOK)?;
        let (has_more, mut cost) = (ids.len() == EVENTS_PER_LOOK as usize, 0);
        for (position, id) in ids.into_iter().enumerate() {
            if expired_at.is_some_and(|until| until < id.time()) {
                return Ok(Found::Nothing);
            }
            if position > 0 && (self.tx.is_heavy() || cost > Budget::ON_THE_WRITER) {
                return Ok(Found::NothingYet);
            }
            wait.seen_to = id;
            let Some(event) = self.tx.event(id)? else { continue };
            let raw = event.record.is_redacted.then(|| self.tx.raw_event(id)).transpose()?.flatten();
            let (is_lost, budget) = (event.record.is_redacted && raw.is_none(), Budget::on_the_writer());
            let payload = raw.map_or_else(|| self.tx.payload_of(&event), Ok)?;
            match self.is_for(open, (rule, is_step), &payload, &budget) {
                Ok(true) if is_lost => {
                    let failure = Failure::data(format!(
                        "the event {id} is on record only redacted; have it sent again, and redrive the run"
                    ));
                    return Ok(Found::Event(id, Err(failure)));
                }
                Ok(true) => return Ok(Found::Event(id, Ok(payload))),
                Ok(false) => {}
                Err(problem) => {
                    self.note_error(id, &at.run.workflow, Some(at.run.id), &listener.to_string(), &problem)?
                }
            }
            cost += budget.used();
        }
        Ok(if has_more { Found::NothingYet } else { Found::Nothing })
    }

    fn is_for(
        &self,
        Open { at, data, .. }: &Open,
        (rule, is_step): (&EventRule, bool),
        payload: &Json,
        budget: &Budget,
    ) -> std::result::Result<bool, String> {
        let context =
            self.snapshot.context(&self.settings().limits, self.memory.public_url.as_deref().unwrap_or_default());
        let verdict = match is_step {
            true => rule.is_for(&RunScope::new((at, data), self.now, &Derived::default(), context, budget), payload),
            false => rule.is_for(&EventScope { now: self.now, ..at.run.event_scope(&data.input, budget) }, payload),
        };
        // It goes on the event's record, and may list the keys of a sensitive result.
        verdict.map_err(|problem| {
            context
                .redactor
                .failure(Failure::data(problem), &data.sensitive.with(&data.pool), &Budget::unlimited())
                .message
        })
    }
}
