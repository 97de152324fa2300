//! The arguments of `runs` and `workflow`.

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};

use super::Limit;
use crate::model::{Name, RunStatus, WorkflowName};
use crate::ops::{Label, Moment};

const REDRIVE_EXAMPLES: &str = "\
Examples:
  hookwright runs redrive 1a2af80b7515dbd7 --from fetch
  hookwright runs redrive --workflow shop/order --since 2h --search 'HTTP 503'";

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE")
}

#[derive(Args, Clone)]
#[group(id = "filters", multiple = true)]
pub struct RunFilters {
    /// One of queued, running, paused, completed, failed and cancelled
    #[arg(long)]
    pub status: Option<RunStatus>,
    /// Only the runs of this workflow
    #[arg(long, value_name = "NS/NAME")]
    pub workflow: Option<WorkflowName>,
    /// Only those with this label. May be repeated
    #[arg(long = "label", value_name = "NAME=VALUE")]
    pub labels: Vec<Label>,
    /// Only those with this text in their id, title, labels, error or input, in any case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
    pub search: Option<String>,
    /// Only those created since then: 2h for two hours ago, a day in UTC, or a time such as 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME")]
    pub since: Option<Moment>,
    /// Only those created before then
    #[arg(long, value_name = "TIME")]
    pub until: Option<Moment>,
    /// Only those that wait at a gate
    #[arg(long)]
    pub needs_approval: bool,
    /// Only those in which an undo or a finally has failed
    #[arg(long)]
    pub failed_cleanup: bool,
    /// Leave out child runs
    #[arg(long)]
    pub top_level: bool,
}

/// One run, or all that some filters find.
#[derive(Args)]
pub struct Selection {
    /// The run's id, or a unique prefix of it. Filters in its place take many runs
    #[arg(conflicts_with = "filters", required_unless_present = "filters")]
    pub id: Option<String>,
    #[command(flatten)]
    pub filters: RunFilters,
    /// Do not ask. Needed for filters without a terminal
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Subcommand)]
pub enum WorkflowCommand {
    /// List workflows and handlers, with their live runs and whether they are paused
    List,
    /// Have new runs wait in the queue, and live ones before their next step, until it is resumed, which no commit does
    Pause {
        /// The workflow, or handlers/NAME for a handler
        #[arg(value_name = "NS/NAME")]
        workflow: WorkflowName,
    },
    /// Let a paused workflow's runs go on
    Resume {
        /// The workflow, or handlers/NAME for a handler
        #[arg(value_name = "NS/NAME")]
        workflow: WorkflowName,
    },
}

#[derive(Subcommand)]
pub enum RunsCommand {
    /// List runs, newest first
    List {
        #[command(flatten)]
        filters: RunFilters,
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
        /// List each attempt at a call instead: what was sent, and what came back if it failed
        #[arg(long, conflicts_with = "follow")]
        calls: bool,
        /// Print the attempt with this number in --calls as a command [default: the last that failed, or else the last]
        #[arg(long, value_name = "N", conflicts_with = "follow")]
        curl: Option<Option<usize>>,
    },
    /// Start a run
    Start {
        /// The workflow, or handlers/NAME for a handler
        #[arg(value_name = "NS/NAME")]
        workflow: WorkflowName,
        /// The input, or - to read it from standard input [default: {}]
        #[arg(allow_negative_numbers = true)]
        json: Option<String>,
        /// Give one of the workflow's parameters. May be repeated
        #[arg(long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
        params: Vec<(String, String)>,
        /// Follow the run to its end
        #[arg(long)]
        wait: bool,
        /// Start nothing if a run of this workflow was started with the same key
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<String>,
    },
    /// Stop a run and its children, and have them clean up
    Cancel {
        #[command(flatten)]
        which: Selection,
        /// End it at once, and cut short or leave out its undos and its finally
        #[arg(long)]
        force: bool,
    },
    /// Restart a failed run at its failed step
    #[command(after_help = REDRIVE_EXAMPLES)]
    Redrive {
        #[command(flatten)]
        which: Selection,
        /// Move to the current definition
        #[arg(long)]
        latest: bool,
        /// Try again only the undos and the finally that have failed, also for a cancelled run
        #[arg(long)]
        cleanup: bool,
        /// Change the idempotency keys, for a backend that replays a saved failure. A call that had worked may then work twice
        #[arg(long)]
        new_keys: bool,
        /// Go on from this earlier top-level step, with the payload that it had, with new keys, and asking at gates again
        #[arg(long, value_name = "STEP", conflicts_with = "cleanup")]
        from: Option<Name>,
    },
    /// Take the step at which a run has failed as done, and go on
    Skip {
        /// The run's id, or a unique prefix of it
        id: String,
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// What later steps get as its result, or - to read it from standard input
        #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
        result: Option<String>,
    },
    /// Print a file for `hookwright test` that plays a run again, with its recorded answers
    ToTest {
        /// The run's id, or a unique prefix of it
        id: String,
    },
    /// Start a run of the current definition, with the input of one that has ended
    Rerun {
        #[command(flatten)]
        which: Selection,
        /// Follow the new run to its end
        #[arg(long, conflicts_with = "filters")]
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
    /// Give one of the gate's fields. May be repeated
    #[arg(long = "field", value_name = "NAME=VALUE", value_parser = assignment)]
    pub fields: Vec<(String, String)>,
}
