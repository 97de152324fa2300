//! What can be done to many runs at once. Each is then an operation of its own, so that other work goes on between them.

use std::collections::{BTreeMap, HashSet};

use super::Started;
use crate::base::{Error, ErrorKind, Id, Result, words};
use crate::model::RunStatus::{self, Cancelled, Completed, Failed, Paused, Queued, Running};
use crate::store::RunSummary;

words! {
    Batch {
        Redrive = "redrive",
        CleanUp = "cleanup",
        Rerun = "rerun",
        Cancel = "cancel",
    }
}

impl Batch {
    /// Those that it is for, unless the filters name one.
    pub fn statuses(self, named: Option<RunStatus>) -> Vec<RunStatus> {
        match named {
            Some(status) => vec![status],
            None if self == Self::Cancel => vec![Queued, Running, Paused],
            None if self == Self::CleanUp => vec![Failed, Cancelled, Completed],
            None => vec![Failed],
        }
    }

    /// Only a parent can start a child.
    pub fn implies_top_level(self) -> bool {
        self == Self::Rerun
    }

    pub fn implies_failed_cleanup(self) -> bool {
        self == Self::CleanUp
    }

    /// As in `Redrive` and `Redrove`.
    pub fn verbs(self) -> [&'static str; 2] {
        match self {
            Self::Redrive | Self::CleanUp => ["Redrive", "Redrove"],
            Self::Rerun => ["Rerun", "Reran"],
            Self::Cancel => ["Cancel", "Cancelled"],
        }
    }

    /// Oldest first, and without the children that doing it to their parent takes care of.
    pub fn choose(self, runs: impl IntoIterator<Item = RunSummary>) -> Vec<RunSummary> {
        let runs = BTreeMap::from_iter(runs.into_iter().map(|run| (run.id, run)));
        let covered: HashSet<Id> = runs.keys().copied().filter(|_| self != Self::CleanUp).collect();
        runs.into_values().filter(|run| run.parent.is_none_or(|parent| !covered.contains(&parent))).collect()
    }

    /// A batch that is asked for again after it was cut off must not rerun anything twice.
    pub fn rerun_key(run: Id) -> String {
        format!("rerun of {run}")
    }

    /// Whether the rest would fail alike, and each only after its wait.
    pub fn is_ended_by(error: &Error) -> bool {
        matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Unauthenticated)
    }
}

impl Started {
    pub fn in_a_batch(self) -> Result<()> {
        let repeat =
            || Error::conflict(format!("it has been rerun as {}; rerun it by itself to do so again", self.run_id));
        if self.duplicate { Err(repeat()) } else { Ok(()) }
    }
}
