//! The tables, as each write names the one that it changes.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Table {
    Meta,
    Definitions,
    Resources,
    Stops,
    Revisions,
    TreeRevisions,
    Changes,
    Tokens,
    Secrets,
    Refusals,
    Events,
    Seen,
    Runs,
    RunData,
    Frames,
    History,
    Calls,
    Results,
    Deliveries,
    Documents,
    Uses,
    Effects,
    RawEvents,
    RefusedEvents,
    Subscriptions,
    EventKeys,
    Listeners,
    Waits,
    Dedupes,
    Permits,
    Holds,
    SigningKeys,
    Attempts,
    Checkpoints,
    Labels,
}

impl Table {
    /// The column whose value a write of one row has as its first parameter.
    pub fn key(self) -> &'static str {
        match self {
            Self::RunData => "frame",
            Self::Uses => "document",
            Self::Effects | Self::RawEvents | Self::EventKeys => "event",
            Self::Listeners | Self::Waits | Self::Checkpoints | Self::Labels => "run",
            Self::Permits => "number",
            _ => "id",
        }
    }

    /// Whether every process has a copy, which a write makes stale.
    pub fn is_kept_in_memory(self) -> bool {
        matches!(
            self,
            Self::Revisions | Self::Tokens | Self::Secrets | Self::Subscriptions | Self::Holds | Self::SigningKeys
        )
    }
}
