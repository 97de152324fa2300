//! Writes a delivery for each hook that an event matches, and turns each delivery into exactly one run.

use std::sync::Arc;

use super::metrics::Note;
use super::work::bring_forward;
use super::{NewRun, Work};
use crate::base::{Error, ErrorKind, Id, Json, Result};
use crate::engine::hooks::{self, Delivery, DeliveryStatus, Envelope, Occurrence};
use crate::engine::{Origin, RecordedEvent, Run, Trigger};
use crate::model::{Definition, Hook, Key, Kind, SyncOutcome, TreeName};
use crate::store::SYNC_SOURCE;

impl NewRun {
    /// `delivery` is `None` for a rehearsal.
    pub fn of_hook(hook: &Hook, definition: &Arc<Definition>, envelope: &Envelope, delivery: Option<Id>) -> Self {
        let cause = delivery.and(envelope.event.execution_id);
        Self {
            workflow: hook.workflow.clone(),
            definition: definition.clone(),
            input: envelope.to_json(),
            principal: Some(hook.principal.to_string()),
            trigger: Trigger::Hook { name: envelope.hook.clone(), delivery, cause },
            origin: Origin { hop: envelope.hop + 1, ..Origin::default() },
        }
    }
}

impl Work<'_> {
    pub(super) fn announce(&mut self, run: &Run, events: &[RecordedEvent]) -> Result<()> {
        if self.snapshot.catalog.hooks.is_empty() {
            return Ok(());
        }
        let now = self.now;
        events.iter().try_for_each(|event| {
            let describe = || (format!("{}:{}", run.id, event.id), Occurrence::of_run(run, event, now));
            self.add_deliveries(&event.key(&run.workflow), run.state.origin.hop, None, describe)
        })
    }

    pub fn announce_sync(&mut self, tree: &TreeName, outcome: SyncOutcome, status: &Json) -> Result<()> {
        let (id, now) = (self.new_id(), self.now);
        let status = self.snapshot.secrets.redactor.json(status);
        self.tx.add_event(
            (id, SYNC_SOURCE, outcome.as_str()),
            &status,
            self.snapshot.catalog.revision,
            &Default::default(),
        )?;
        let describe = || (format!("sync:{id}"), Occurrence::of_sync(outcome, status.clone(), now));
        self.add_deliveries(&hooks::sync_key(outcome.as_str()), 0, Some(tree), describe)
    }

    /// `synced` is the tree that a `sync` event is about.
    fn add_deliveries(
        &mut self,
        key: &str,
        hop: u32,
        synced: Option<&TreeName>,
        describe: impl Fn() -> (String, Occurrence),
    ) -> Result<()> {
        if !self.settings().hooks.enabled {
            return Ok(());
        }
        let catalog = self.snapshot.catalog.clone();
        let may_hear = |hook: &Key| {
            let trees = synced.and_then(|synced| Some((synced, catalog.state.tree_of(hook)?)));
            trees.is_none_or(|(synced, own)| synced == own || catalog.state.hears_every_sync(own))
        };
        for found in catalog.hooks.matches(key).into_iter().filter(|found| may_hear(found.key)) {
            let (event_key, event) = describe();
            let (hook, selector) = (found.key.name.to_string(), found.selector.clone());
            let envelope = Envelope { hook, selector, delivery_id: self.new_id(), event_key, attempt: 1, hop, event };
            // One that the filter fails on becomes a dead delivery, which says why.
            if envelope.passes(found.hook) == Ok(false) {
                continue;
            }
            self.tx.add_delivery(&envelope, self.now)?;
            bring_forward(&mut self.memory.agenda.deliveries, self.now);
        }
        Ok(())
    }

    /// The run is created and the row marked in one transaction.
    pub(super) fn deliver(&mut self, id: Id) -> Result<()> {
        let read = self.tx.delivery(id).and_then(|delivery| Ok(delivery.zip(self.tx.envelope(id)?)));
        let (mut delivery, mut envelope) = match read {
            Ok(Some(found)) => found,
            Ok(None) => return Ok(()),
            Err(error) if error.kind == ErrorKind::Internal => {
                tracing::warn!(delivery = %id, error = error.message, "delivery is dead");
                return self.tx.kill_delivery(id, &error.message);
            }
            Err(error) => return Err(error),
        };
        delivery.attempts += 1;
        envelope.attempt = delivery.attempts;
        envelope.hop = delivery.hop;
        let snapshot = self.snapshot.clone();
        let started = match hooks::verdict(snapshot.state(), &envelope, self.settings().hooks.hop_limit) {
            Ok((hook, definition)) => {
                self.try_start(NewRun::of_hook(hook, definition, &envelope, Some(id)))?.map_err(|busy| busy.to_string())
            }
            Err(reason) => Err(snapshot.secrets.redactor.message(&reason)),
        };
        let status = if started.is_ok() { DeliveryStatus::Delivered } else { DeliveryStatus::Dead };
        let (run_id, error) = (started.as_ref().ok().copied(), started.err());
        self.settle_delivery(Delivery { status, run_id, error, next_attempt_at: None, ..delivery })
    }

    /// Counts an attempt that met a passing fault.
    pub(super) fn postpone_delivery(&mut self, id: Id, fault: &Error) -> Result<()> {
        // Another replica may have delivered it since the rollback.
        let pending = self.tx.delivery(id)?.filter(|delivery| delivery.status == DeliveryStatus::Pending);
        let Some(mut delivery) = pending else { return Ok(()) };
        let hook = self.snapshot.state().named(Kind::Hook, &delivery.hook).and_then(|definition| definition.hook());
        delivery.attempts += 1;
        let delay = hooks::retry_delay(delivery.attempts, hook.map_or(0, |hook| hook.max_attempts));
        self.settle_delivery(Delivery {
            status: if delay.is_some() { DeliveryStatus::Pending } else { DeliveryStatus::Dead },
            error: Some(fault.message.clone()),
            next_attempt_at: delay.map(|delay| self.now + delay),
            ..delivery
        })
    }

    /// Returns a dead delivery to the outbox, with all its attempts.
    pub fn revive_delivery(&mut self, delivery: Delivery) -> Result<Delivery> {
        let next_attempt_at = Some(self.now);
        let delivery =
            Delivery { status: DeliveryStatus::Pending, attempts: 0, error: None, next_attempt_at, ..delivery };
        self.settle_delivery(delivery.clone()).map(|()| delivery)
    }

    fn settle_delivery(&mut self, delivery: Delivery) -> Result<()> {
        self.tx.save_delivery(&delivery)?;
        match delivery.next_attempt_at {
            Some(due) => bring_forward(&mut self.memory.agenda.deliveries, due),
            None => self.notes.push(Note::DeliveryEnded(Box::new(delivery))),
        }
        Ok(())
    }
}
