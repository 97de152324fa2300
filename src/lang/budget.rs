//! The bound on the work and the memory of one evaluation.

use std::cell::Cell;

use crate::base::Json;

/// Costs are in units of about a nanosecond, or one byte copied.
pub mod cost {
    /// Finding one field or item.
    pub const LOOKUP: usize = 150;
    /// Passing over one value.
    pub const VISIT: usize = 40;
    /// Holding one value in a selection, which is what bounds its memory.
    pub const SELECT: usize = 200;
    /// Reading one byte closely, as to check, index or search it.
    pub const SCAN: usize = 4;
    /// Holding one byte. Nothing is paid back, so the limit divided by this bounds an evaluation's memory.
    pub const HOLD: usize = 8;
}

pub struct Budget {
    limit: usize,
    left: Cell<Option<usize>>,
    is_trial: bool,
    /// The most that anything may come to that is made.
    pub max_bytes: usize,
}

impl Budget {
    /// About 10 ms.
    pub const ON_THE_WRITER: usize = 10_000_000;

    pub fn new(limit: usize, max_bytes: usize) -> Self {
        Self { limit, left: Some(limit).into(), is_trial: false, max_bytes }
    }

    pub fn unlimited() -> Self {
        Self::new(usize::MAX, usize::MAX)
    }

    /// For the little that only the writer can evaluate, such as a concurrency key or the filters of a cron tick.
    pub fn on_the_writer() -> Self {
        Self::new(Self::ON_THE_WRITER, usize::MAX)
    }

    /// A small one, for a thread that others wait for. Once it [is spent](Self::is_spent), whatever was made with it
    /// must be thrown away, and made again with a full one on another thread.
    pub fn trial(limit: usize, max_bytes: usize) -> Self {
        Self { is_trial: true, ..Self::new(limit, max_bytes) }
    }

    pub fn spend(&self, cost: usize) -> Result<(), String> {
        self.left.set(self.left.get().and_then(|left| left.checked_sub(cost)));
        if self.is_spent() {
            return Err(format!("the evaluation costs more than {} (limits.max_expression_cost)", self.limit));
        }
        Ok(())
    }

    /// For one piece of memory that is about to be taken.
    pub fn hold(&self, bytes: usize) -> Result<(), String> {
        self.spend(bytes.saturating_mul(cost::HOLD).saturating_add(cost::VISIT))
    }

    /// For work that other limits bound, and that only a trial must not take on.
    pub fn allows(&self, cost: usize) -> bool {
        !self.is_trial || self.spend(cost).is_ok()
    }

    /// To be asked before a look into a value, whose documents may have to be indexed for it.
    pub fn open(&self, json: &Json) -> Result<(), String> {
        let unread = json.documents().filter(|it| !it.is_indexed()).map(|it| it.text().len());
        if self.allows(unread.sum::<usize>() * cost::SCAN) { Ok(()) } else { self.spend(0) }
    }

    /// For text that has grown to `length` by `more` bytes.
    pub fn grow(&self, length: usize, more: usize, what: &str) -> Result<(), String> {
        if length > self.max_bytes {
            return Err(format!("{what} makes more than {} bytes (limits.max_payload_bytes)", self.max_bytes));
        }
        self.spend(more * cost::SCAN)
    }

    /// Starts the next evaluation. A trial is for all of them together.
    pub fn refill(&self) {
        if !self.is_trial {
            self.left.set(Some(self.limit));
        }
    }

    pub fn is_trial(&self) -> bool {
        self.is_trial
    }

    pub fn is_spent(&self) -> bool {
        self.left.get().is_none()
    }

    pub fn used(&self) -> usize {
        self.limit - self.left.get().unwrap_or(0)
    }
}
