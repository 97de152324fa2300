//! How a sync can end without applying anything.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::base::{Error, ErrorKind};
use crate::config::Diagnostic;
use crate::model::{Key, SyncOutcome};
use crate::ops::RefusedChange;
use crate::tree::SourceError;

/// How soon a sync is tried again that another change has got in the way of.
pub(super) const MOMENT: Duration = Duration::from_millis(40);

/// A sync that did not get through.
#[derive(Clone)]
pub(super) struct SyncFailure {
    pub outcome: SyncOutcome,
    pub commit: Option<String>,
    pub problems: Vec<Diagnostic>,
    /// These are recorded only the first time.
    pub refusals: Vec<RefusedChange>,
    pub stakes: BTreeSet<Key>,
    pub backlog: u64,
}

impl SyncFailure {
    pub fn new(outcome: SyncOutcome, commit: Option<&str>, problems: Vec<Diagnostic>) -> Self {
        let (refusals, stakes, backlog) = Default::default();
        Self { outcome, commit: commit.map(Into::into), problems, refusals, stakes, backlog }
    }
}

/// Why a sync ended early.
#[derive(Clone)]
pub(super) enum Halt {
    Failure(Box<SyncFailure>),
    /// Nothing is wrong. Look again after this long.
    Later(Duration),
    /// The head that it was given may be out of date.
    Stale,
    /// The store failed, so not even a failure can be recorded.
    Store(Error),
}

pub(super) type Synced<T = ()> = std::result::Result<T, Halt>;

impl Halt {
    pub fn at(commit: Option<&str>, error: &SourceError) -> Self {
        let outcome = match error {
            SourceError::Invalid(_) | SourceError::Missing(_) => SyncOutcome::Invalid,
            SourceError::Unreachable(_) => SyncOutcome::Unreachable,
        };
        SyncFailure::new(outcome, commit, vec![Diagnostic::new(error.to_string())]).into()
    }
}

impl From<SyncFailure> for Halt {
    fn from(failure: SyncFailure) -> Self {
        Self::Failure(failure.into())
    }
}

impl From<SourceError> for Halt {
    fn from(error: SourceError) -> Self {
        Self::at(None, &error)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        if error.kind == ErrorKind::Conflict { Self::Later(MOMENT) } else { Self::Store(error) }
    }
}
