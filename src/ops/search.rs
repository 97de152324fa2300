//! Looking for a text, in any case.

use std::sync::Arc;
use std::time::{Duration, Instant};

use regex::{Regex, RegexBuilder};

use crate::base::{Document, Error, Json, Result, side_by_side};
use crate::runtime::Metrics;

const REST_PER_WORK: u32 = 20;
const LONGEST_REST: Duration = Duration::from_millis(100);

pub(super) struct Search(Regex);

impl Search {
    pub fn of(text: Option<&str>) -> Result<Option<Self>> {
        let regex = text.map(|text| RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build());
        Ok(regex.transpose().map_err(|_| Error::invalid("the text to search for is too long"))?.map(Self))
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    pub fn is_in_json(&self, json: &Json) -> bool {
        let has_it = |it: &Arc<Document>| self.is_in(it.text()) || it.escaped_strings().any(|text| self.is_in(&text));
        json.documents().any(has_it)
    }
}

/// Does long work on a thread that gives way to the daemon's others. A thread cannot take its priority back.
pub(super) fn in_the_background<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let lowly = || {
        #[cfg(target_os = "linux")]
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 19);
        work()
    };
    side_by_side(|| (), lowly)?.1
}

/// Rests after a piece of long work during which the writer has had work too. A low priority is not enough, since cores
/// share their caches, and a read keeps the store's log from being reused.
pub(super) fn giving_way<T>(metrics: &Metrics, piece: impl FnOnce() -> T) -> T {
    let (commits, began, outcome) = (metrics.commits(), Instant::now(), piece());
    if metrics.commits() != commits {
        std::thread::sleep((began.elapsed() * REST_PER_WORK).min(LONGEST_REST));
    }
    outcome
}
