//! What a process's writer keeps from one transaction to the next.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};

use super::Table;
use super::data::Stored;
use crate::base::{Document, Id, Ids};
use crate::engine::{InnerFrame, Run};

/// Documents of this size stay in memory for a while after their last use there, up to about so many bytes of them.
const LARGE: usize = 256 << 10;
const LARGE_KEPT: usize = 16 << 20;
/// Twice the calls that are in flight by default.
const MOST_ROWS: usize = 1024;

#[derive(Default)]
pub struct Local {
    pub ids: Ids,
    /// The stored documents that are in memory, as for a call in flight. A document never changes, so this is true
    /// whatever other processes do, and a map does not read its payload again for each item.
    documents: HashMap<Id, Weak<Document>>,
    /// When `documents` is next rid of those that are no longer in memory.
    tidy_at: usize,
    recent: VecDeque<Arc<Document>>,
    pub(super) cache: Cache,
    pub(super) is_only_writer: bool,
}

/// Rows as this process last read or wrote them, so that the answer to a call finds its run in memory. Where
/// other processes write too, they last for one transaction, which has locked their runs.
#[derive(Default)]
pub(super) struct Cache {
    pub runs: Rows<Run>,
    pub frames: Rows<InnerFrame>,
    pub data: Rows<Arc<Stored>>,
}

pub(super) struct Rows<T>(HashMap<Id, T>);

impl Local {
    pub fn new(ids: Ids, is_only_writer: bool) -> Self {
        Self { ids, is_only_writer, ..Self::default() }
    }

    /// To be called after a rollback.
    pub fn forget_writes(&mut self) {
        self.cache = Cache::default();
    }

    pub(super) fn document(&self, id: Id) -> Option<Arc<Document>> {
        self.documents.get(&id)?.upgrade()
    }

    pub(super) fn remember(&mut self, id: Id, document: &Arc<Document>) {
        if self.documents.len() >= self.tidy_at {
            self.documents.retain(|_, document| document.strong_count() > 0);
            self.tidy_at = 2 * self.documents.len() + 256;
        }
        self.documents.insert(id, Arc::downgrade(document));
        if document.text().len() >= LARGE {
            self.recent.push_back(document.clone());
            while self.recent.iter().skip(1).map(|it| it.text().len()).sum::<usize>() >= LARGE_KEPT {
                self.recent.pop_front();
            }
        }
    }
}

impl Cache {
    /// Before every write. Without a key, it may concern any row.
    pub fn invalidate(&mut self, table: Table, key: Option<Id>) {
        match (table, key) {
            (Table::Runs, Some(key)) => drop(self.runs.0.remove(&key)),
            (Table::Runs, None) => self.runs.0.clear(),
            (Table::Frames, Some(key)) => drop(self.frames.0.remove(&key)),
            (Table::Frames, None) => self.frames.0.clear(),
            (Table::RunData, Some(key)) => drop(self.data.0.remove(&key)),
            (Table::RunData, None) => self.data.0.clear(),
            _ => {}
        }
    }
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> Rows<T> {
    pub fn keep(&mut self, id: Id, row: T) {
        if self.0.len() >= MOST_ROWS {
            self.0.clear();
        }
        self.0.insert(id, row);
    }

    pub fn get(&self, id: Id) -> Option<&T> {
        self.0.get(&id)
    }
}
