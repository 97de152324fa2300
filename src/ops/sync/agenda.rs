//! The state of one job that is run again and again.

use std::time::Instant;

/// When a job is to run, and who waits for it.
pub(super) struct Agenda<W> {
    pub due: Option<Instant>,
    pub is_urgent: bool,
    pub waiting: Vec<W>,
    /// Since when it has been running, and who waits for that run.
    running: Option<(Instant, Vec<W>)>,
}

impl<W> Agenda<W> {
    pub fn idle() -> Self {
        Self { due: None, is_urgent: false, waiting: Vec::new(), running: None }
    }

    pub fn ask(&mut self, at: Instant, is_urgent: bool, waiting: impl IntoIterator<Item = W>) {
        self.due = Some(self.due.map_or(at, |due| due.min(at)));
        self.is_urgent |= is_urgent;
        self.waiting.extend(waiting);
    }

    /// `turn` is when jobs that are not urgent may start.
    pub fn start(&self, turn: Instant) -> Option<Instant> {
        self.due.filter(|_| self.running.is_none()).map(|due| if self.is_urgent { due } else { due.max(turn) })
    }

    pub fn begin(&mut self) {
        (self.due, self.is_urgent) = (None, false);
        self.running = Some((Instant::now(), std::mem::take(&mut self.waiting)));
    }

    pub fn running_since(&self) -> Option<Instant> {
        self.running.as_ref().map(|(since, _)| *since)
    }

    /// Gives those who have waited for that run.
    pub fn end(&mut self) -> Vec<W> {
        self.running.take().map(|(_, waiting)| waiting).unwrap_or_default()
    }
}
