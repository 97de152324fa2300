//! The engine's own events, and the selectors that hooks pick them with.

use std::fmt;
use std::str::FromStr;

use super::Permission;
use super::pattern::{self, Shape, Slot};
use crate::base::words;

words! {
    RunStatus {
        Queued = "queued",
        Running = "running",
        Paused = "paused",
        Completed = "completed",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl RunStatus {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }
}

words! {
    TaskEvent {
        Started = "started",
        Completed = "completed",
        RetryStarted = "retry_started",
        Failed = "failed",
        Paused = "paused",
        Resumed = "resumed",
        AwaitingApproval = "awaiting_approval",
        PartlyApproved = "partly_approved",
        Approved = "approved",
        Rejected = "rejected",
        Cancelled = "cancelled",
        Skipped = "skipped",
    }
}

impl TaskEvent {
    pub fn ends_visit(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled | Self::Skipped)
    }
}

words! {
    SyncOutcome {
        Applied = "applied",
        Refused = "refused",
        Invalid = "invalid",
        Unreachable = "unreachable",
    }
}

const NAMESPACE: Slot = Slot::Name("namespace");
const WORKFLOW: Slot = Slot::Name("workflow");
const SHAPES: [Shape; 3] = [
    ("execution", &[NAMESPACE, WORKFLOW, Slot::Word("status", RunStatus::WORDS)]),
    ("task", &[NAMESPACE, WORKFLOW, Slot::Name("step"), Slot::Word("event", TaskEvent::WORDS)]),
    ("sync", &[Slot::Word("outcome", SyncOutcome::WORDS)]),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selector(String);

impl Selector {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The selector once for each domain that it can match, with each `*` standing for exactly one segment.
    pub fn expansions(&self) -> impl Iterator<Item = Vec<&str>> {
        pattern::expansions(&self.0, &SHAPES)
    }

    pub fn matches(&self, event_key: &str) -> bool {
        pattern::matches(&self.0, event_key.split(':'))
    }

    /// What someone must be allowed to read in order to be sent these events, given what it takes for those of syncs.
    pub fn read_permissions(&self, for_syncs: &Permission) -> impl Iterator<Item = Permission> {
        self.expansions().map(|segments| match segments[..] {
            [_, namespace, workflow, _, ..] => Permission::of(&["workflow", namespace, workflow, "read"]),
            _ => for_syncs.clone(),
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        pattern::check(text, &SHAPES).map(|()| Self(text.into()))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

crate::base::string_form!(Selector, {"type": "string"});
