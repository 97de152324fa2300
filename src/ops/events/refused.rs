//! The latest requests that were turned away. Anyone can send one, so all about them is bounded.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::{Id, Result, shortened};
use crate::model::{Kind, Permission};
use crate::ops::{Caller, Page, Paging, Service};
use crate::runtime::now;
use crate::store::{MOST_REFUSED, RefusedEvent};

/// That of a name.
const LONGEST_SOURCE: usize = 128;

/// Oldest first. `None` once the writer has taken them.
type Batch = Mutex<Option<Vec<RefusedEvent>>>;

/// Those that wait for the writer, which has one job for all of them.
#[derive(Default)]
pub struct UnsavedRefusals(Mutex<Weak<Batch>>);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct RefusedQuery {
    pub source: Option<String>,
}

impl Service {
    /// The answer does not wait for the record.
    pub fn note_refused(&self, source: &str, status: u16, cause: &str) {
        let snapshot = self.snapshot();
        // A path can have a NUL, which PostgreSQL cannot store.
        let clean = |text: &str| snapshot.secrets.redactor.message(text).replace('\0', "\u{fffd}");
        let refused = RefusedEvent {
            id: Id::default(),
            is_of_known_source: snapshot.state().named(Kind::Source, source).is_some(),
            source: shortened(&clean(source), LONGEST_SOURCE),
            received_at: now(),
            status: status.into(),
            cause: clean(cause),
        };
        let mut unsaved = self.unsaved_refusals.0.lock();
        if let Some(batch) = unsaved.upgrade()
            && let Some(waiting) = &mut *batch.lock()
        {
            let own = Vec::from_iter((0..waiting.len()).filter(|at| waiting[*at].bucket() == refused.bucket()));
            if own.len() >= MOST_REFUSED as usize {
                waiting.remove(own[0]);
            }
            return waiting.push(refused);
        }
        let (batch, mut taken) = (Arc::new(Mutex::new(Some(vec![refused]))), None);
        *unsaved = Arc::downgrade(&batch);
        drop(self.writer.write(move |work| {
            let all = taken.get_or_insert_with(|| batch.lock().take().unwrap_or_default());
            let mut runs = all.chunk_by(|one, other| one.bucket() == other.bucket());
            runs.try_for_each(|refused| work.tx.add_refused(refused[0].bucket(), refused))
        }));
    }

    /// Newest first, and only those of the sources that the caller may read.
    pub fn refused_events(&self, caller: &Caller, query: &RefusedQuery, paging: &Paging) -> Result<Page<RefusedEvent>> {
        self.require_to_read_events(caller, query.source.as_deref())?;
        // What this daemon has just refused is saved by then, unless the store fails.
        drop(self.writer.write(|_| Ok(())).wait());
        let is_wanted = |refused: &RefusedEvent| {
            let source = if refused.is_of_known_source { &refused.source } else { "*" };
            query.source.as_ref().is_none_or(|wanted| *wanted == refused.source)
                && caller.actor.holds(&Permission::source(source, "read"))
        };
        let (before, limit) = (paging.cursor(Id::MAX)?, paging.limit() as usize + 1);
        Ok(paging.page(self.store.read(|tx| tx.refused(before, limit, is_wanted))?, |refused| refused.id.to_string()))
    }
}
