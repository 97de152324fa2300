//! The arguments of `hook`.

use clap::{Args, Subcommand};

use super::Limit;
use crate::engine::hooks::DeliveryStatus;
use crate::model::{Name, Selector, WorkflowName};

#[derive(Args)]
pub struct HookFields {
    /// The hook's name
    pub name: Name,
    /// The events to fire on. May be repeated
    #[arg(long, value_name = "SELECTOR", num_args = 1..)]
    pub on: Option<Vec<Selector>>,
    /// A condition on the envelope, as input. An empty one removes it
    #[arg(long, value_name = "CONDITION")]
    pub filter: Option<String>,
    /// The workflow to start
    #[arg(long, value_name = "NS/NAME")]
    pub workflow: Option<WorkflowName>,
    /// The service account to run it as
    #[arg(long, value_name = "SUBJECT")]
    pub principal: Option<Name>,
    /// How often a delivery is tried; 5 for a new hook
    #[arg(long, value_name = "N")]
    pub max_attempts: Option<u32>,
}

#[derive(Subcommand)]
pub enum HookCommand {
    /// Create a hook that syncing leaves alone
    #[command(mut_arg("on", |arg| arg.required(true)), mut_arg("workflow", |arg| arg.required(true)))]
    #[command(mut_arg("principal", |arg| arg.required(true)))]
    Create(HookFields),
    /// Change a hook. One from the tree can only be stopped and started again
    Update {
        #[command(flatten)]
        fields: HookFields,
        /// Enable it, or lift its stop
        #[arg(long, conflicts_with = "disable")]
        enable: bool,
        /// Disable it. On a hook from the tree this puts a stop, which no commit lifts
        #[arg(long)]
        disable: bool,
    },
    /// List hooks
    List {
        /// Leave out those that are disabled or stopped
        #[arg(long)]
        enabled_only: bool,
    },
    /// Show a hook
    Get {
        /// The hook's name
        name: Name,
    },
    /// Delete a hook, or put a stop on one from the tree
    Delete {
        /// The hook's name
        name: Name,
        /// Do not ask. Needed without a terminal
        #[arg(long, short)]
        yes: bool,
    },
    /// Run a hook's target for real, on a made-up event
    Test {
        /// The hook's name
        name: Name,
        /// The event's value, or - to read it from standard input [default: {"test": true}]
        #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
        value: Option<String>,
    },
    /// List a hook's deliveries, newest first, 200 at most
    Deliveries {
        /// The hook's name
        name: Name,
        /// One of pending, delivered and dead
        #[arg(long)]
        status: Option<DeliveryStatus>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Return a dead delivery to the outbox
    Retry {
        /// The hook's name
        name: Name,
        /// An id from `hook deliveries`, or a unique prefix of it
        delivery_id: String,
    },
}
