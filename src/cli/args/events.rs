//! The arguments of `events`.

use clap::{Args, Subcommand};

use super::Limit;
use crate::base::Duration;
use crate::model::{Name, WorkflowName};

const REPLAY_EXAMPLES: &str = "\
Examples:
  hookwright events replay --source github --since 2h --dry-run
  hookwright events replay 1a2af80b7515dbd7 --workflow deploy/canary";

#[derive(Args)]
#[group(id = "filters", multiple = true)]
pub struct EventFilters {
    /// Only the events of this source
    #[arg(long, value_name = "NAME")]
    pub source: Option<Name>,
    /// Only those of this type, which may end in *
    #[arg(long)]
    pub r#type: Option<String>,
    /// Only those that started, woke and cancelled no run
    #[arg(long)]
    pub unmatched: bool,
    /// Only those of this last period, such as 2h
    #[arg(long, value_name = "DURATION")]
    pub since: Option<Duration>,
    /// Only those with this text in their id, type or payload, in any case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub search: Option<String>,
}

#[derive(Subcommand)]
pub enum EventsCommand {
    /// List events, newest first
    List {
        #[command(flatten)]
        filters: EventFilters,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show an event, what it started, and why not the rest
    Show {
        /// The event's id, or a unique prefix of it
        id: String,
    },
    /// List the latest requests that were turned away
    Refused {
        /// Only those for this source
        #[arg(long, value_name = "NAME")]
        source: Option<Name>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Match stored events against today's config, and start what they have not started yet
    #[command(after_help = REPLAY_EXAMPLES)]
    Replay {
        /// Events' ids, or unique prefixes. These are replayed even if they were dropped as dedupe or busy
        #[arg(value_name = "ID", conflicts_with = "filters")]
        ids: Vec<String>,
        #[command(flatten)]
        filters: EventFilters,
        /// Start only this workflow
        #[arg(long, value_name = "NS/NAME")]
        workflow: Option<WorkflowName>,
        /// Start nothing, and show what would be
        #[arg(long)]
        dry_run: bool,
    },
}
