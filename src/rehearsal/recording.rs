//! What the store has of a run that is to be played again.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::{Id, Json, Node, Result};
use crate::engine::{CallRecord, RecordedEvent, Redactor, Run, result_of_branch};
use crate::model::{Action, OnItemFailure, Step};
use crate::settings::Settings;
use crate::store::Store;

/// Where real runs are read from. Nothing is written there.
#[derive(Clone, Copy)]
pub struct Archive<'a> {
    pub store: &'a Store,
    pub settings: &'a Arc<Settings>,
    /// A secret may have been set since a run.
    pub redactor: &'a Redactor,
}

/// One run up to its first end, and so without any redrive.
pub struct Recording {
    pub events: Vec<RecordedEvent>,
    pub attempts: Vec<CallRecord>,
}

impl Archive<'_> {
    /// `None` if it has more attempts than that, or its history more bytes than are left.
    pub fn recording(&self, run: &Run, most_attempts: u32, room: &mut usize) -> Result<Option<Recording>> {
        let (mut events, attempts) = self.store.read(|tx| {
            Ok((tx.history(run.id, 0, 2 * *room)?, tx.attempts(run.id, Id::default(), most_attempts + 1)?))
        })?;
        events.truncate(events.iter().position(|it| it.end().is_some()).map_or(events.len(), |end| end + 1));
        events.iter_mut().for_each(|event| event.value = event.value.take().map(|value| self.redactor.json(&value)));
        let bytes = events.iter().map(|event| size_of_val(event) + event.value.as_ref().map_or(0, Json::size)).sum();
        let Some(left) = room.checked_sub(bytes).filter(|_| attempts.len() <= most_attempts as usize) else {
            return Ok(None);
        };
        *room = left;
        let attempts = attempts.into_iter().map(|(_, attempt)| attempt);
        let attempts = attempts.filter(|attempt| events.last().and_then(|end| end.at) >= Some(attempt.at)).collect();
        Ok(Some(Recording { events, attempts }))
    }

    pub fn input(&self, run: &Run) -> Result<Option<Json>> {
        Ok(self.store.read(|tx| tx.recorded_input(run.id))?.map(|input| self.redactor.json(&input)))
    }

    pub fn child(&self, event: &RecordedEvent) -> Result<Option<Run>> {
        event.child.map_or(Ok(None), |child| self.store.read(|tx| tx.run(child)))
    }
}

/// That of one call, from that of its step. `of_visit` are all attempts of the step's calls.
pub fn result_of<'a, 'r>(
    step: &Step,
    attempt: &CallRecord,
    whole: Node<'a>,
    of_visit: impl Iterator<Item = &'r CallRecord>,
) -> Option<Node<'a>> {
    let own = |attempt: &CallRecord| attempt.item.as_deref().unwrap_or_default().rsplit('/').next().map(String::from);
    let index = |attempt: &CallRecord| own(attempt)?.parse::<usize>().ok();
    match (&step.action, step.on_item_failure) {
        (Action::Callback { .. }, _) => None,
        (Action::Parallel(_), _) => result_of_branch(step, whole, &own(attempt)?),
        (Action::Map(_), OnItemFailure::Stop) => whole.item(index(attempt)?),
        (Action::Map(_), OnItemFailure::Continue) => {
            // The last attempt of each says whether it is among those that have succeeded.
            let ends = BTreeMap::from_iter(of_visit.map(|other| (index(other), other.failure.is_none())));
            whole
                .get("succeeded")?
                .item(ends.range(..index(attempt)).filter(|(_, is_good)| **is_good).count())?
                .get("result")
        }
        _ => Some(whole),
    }
}
