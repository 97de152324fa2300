//! The arguments of `runs`.

use clap::{Args, Subcommand};

use super::Limit;
use crate::model::{Name, RunStatus, WorkflowName};

#[derive(Subcommand)]
pub enum RunsCommand {
    /// List runs, newest first
    List {
        /// One of queued, running, paused, completed, failed and cancelled
        #[arg(long)]
        status: Option<RunStatus>,
        /// Only the runs of this workflow
        #[arg(long, value_name = "NS/NAME")]
        workflow: Option<WorkflowName>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show a run as a timeline
    Show {
        /// The run's id, or a unique prefix of it
        id: String,
        /// Go on until the run ends
        #[arg(long)]
        follow: bool,
    },
    /// Start a run
    Start {
        /// The workflow, or handlers/NAME for a handler
        #[arg(value_name = "NS/NAME")]
        workflow: WorkflowName,
        /// The input, or - to read it from standard input [default: {}]
        #[arg(allow_negative_numbers = true)]
        json: Option<String>,
        /// Follow the run to its end
        #[arg(long)]
        wait: bool,
        /// Start nothing if a run of this workflow was started with the same key
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<String>,
    },
    /// Stop a run and its children, and have them clean up
    Cancel {
        /// The run's id, or a unique prefix of it
        id: String,
        /// End it at once, and cut short or leave out its undos and its finally
        #[arg(long)]
        force: bool,
    },
    /// Restart a failed run at its failed step
    Redrive {
        /// The run's id, or a unique prefix of it
        id: String,
        /// Move to the current definition
        #[arg(long)]
        latest: bool,
        /// Try again only the undos and the finally that have failed, also for a cancelled run
        #[arg(long)]
        cleanup: bool,
    },
    /// Start a run of the current definition, with the input of one that has ended
    Rerun {
        /// The run's id, or a unique prefix of it
        id: String,
        /// Follow the new run to its end
        #[arg(long)]
        wait: bool,
    },
    /// Let a run pass its gate
    Approve(DecisionArgs),
    /// Refuse a run at its gate
    Reject(DecisionArgs),
}

#[derive(Args)]
pub struct DecisionArgs {
    /// The run's id, or a unique prefix of it
    pub id: String,
    /// The gate that is meant. It may be left out at a run's first gate
    #[arg(long, value_name = "NAME")]
    pub step: Option<Name>,
    /// The item's index or the branch's name, if the step waits more than once; inside others, as in eu/3
    #[arg(long)]
    pub item: Option<String>,
    /// The round that is meant, if a loop has brought the run to the gate again
    #[arg(long, value_name = "NUMBER", requires = "step")]
    pub visit: Option<u32>,
    /// Why, for the record
    #[arg(long)]
    pub reason: Option<String>,
}
