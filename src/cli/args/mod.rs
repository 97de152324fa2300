//! The command line. Doc comments here are the help text.

mod access;
mod connections;
mod events;
mod hooks;
mod runs;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, Resettable, TypedValueParser};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgGroup, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

pub use access::{PrincipalCommand, SecretCommand, TokenCommand};
pub use connections::{ConnectionCommand, IdentityCommand};
pub use events::{EventFilters, EventsCommand};
pub use hooks::{HookCommand, HookFields};
pub use runs::{DecisionArgs, RunFilters, RunsCommand, Selection, WorkflowCommand};

use crate::base::Duration;
use crate::model::{Name, TreeName, WorkflowName};
use crate::tree::{Address, shell_word};

pub const DEFAULT_STORE: &str = ".hookwright/state.db";

const AFTER_HELP: &str = "\
To start:
  hookwright init demo      write a small config tree
  hookwright plan demo      see what it declares
  hookwright serve demo     run it, and follow your edits

Exit status: 0 success, 1 error, 2 changes pending (--detailed-exitcode), 3 no permission";

const PLAN_EXAMPLES: &str = "\
Examples:
  hookwright plan config
  hookwright plan config --path shared --path envs/prod --out prod.plan
  hookwright plan --git https://git.example/ops.git --ref topic --as release-lead --format markdown
  hookwright plan --tree payments --ref topic";

const SEND_EXAMPLES: &str = "\
Examples:
  hookwright send app order.created '{\"total\": 42}' --wait
  hookwright send app order.created - < order.json";

const EVAL_EXAMPLES: &str = "\
Examples:
  hookwright eval 'now + duration(\"7d\")'
  hookwright eval 'input.commits.map(c, c.id)' --input push.json
  hookwright eval 'Order {{ steps.charge.id }}' --run RUN";

/// Runs workflows and hooks that are declared in YAML, and keeps them in step with a folder or a Git repository.
#[derive(Parser)]
#[command(name = "hookwright", version, max_term_width = 120, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

impl Cli {
    /// Reads the process's arguments. A `--store` that was typed beats a daemon that the environment names.
    pub fn read() -> Result<Self, clap::Error> {
        let mut command = Self::command();
        let matches = command.try_get_matches_from_mut(std::env::args_os())?;
        let mut cli = Self::from_arg_matches(&matches)?;
        match ["store", "server_url"].map(|flag| matches.value_source(flag) == Some(ValueSource::CommandLine)) {
            [true, true] => {
                return Err(command.error(ErrorKind::ArgumentConflict, "give --store or --server-url, not both"));
            }
            [true, false] => cli.global.server_url = None,
            [false, _] => {}
        }
        Ok(cli)
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// How to print results. Only `plan` takes `markdown`
    #[arg(long, global = true, value_enum, default_value_t = Format::Simple)]
    pub format: Format,
    /// The store: a SQLite file, or a postgres:// URL
    #[arg(long, global = true, env = "HOOKWRIGHT_STORE", default_value = DEFAULT_STORE, hide_env_values = true)]
    #[arg(value_parser = OsStringValueParser::new().map(store_or_default))]
    pub store: PathBuf,
    /// The settings file [default: hookwright.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    pub settings: Option<PathBuf>,
    /// Act with only this subject's permissions
    #[arg(id = "as", long = "as", global = true, value_name = "SUBJECT")]
    pub subject: Option<Name>,
    /// Use this daemon rather than the local store. The token is read from HOOKWRIGHT_TOKEN
    #[arg(long, global = true, env = "HOOKWRIGHT_SERVER_URL", value_name = "URL", hide_env_values = true)]
    pub server_url: Option<String>,
}

/// A variable that is set to nothing counts as unset.
fn store_or_default(given: OsString) -> PathBuf {
    if given.is_empty() { DEFAULT_STORE.into() } else { given.into() }
}

impl Global {
    /// What a command that is printed for pasting needs at its end, to reach the same store as this one.
    pub fn same_target(&self) -> String {
        match (self.server_url.as_ref().filter(|url| !url.is_empty()), self.store.to_string_lossy()) {
            (Some(url), _) => format!(" --server-url {}", shell_word(url)),
            (None, store) if store == DEFAULT_STORE => String::new(),
            // The address may hold a password.
            (None, store) if store.contains("://") => r#" --store "$HOOKWRIGHT_STORE""#.into(),
            (None, store) => format!(" --store {}", shell_word(&store)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Simple,
    Json,
    Markdown,
}

#[derive(Args, Clone)]
#[command(group(ArgGroup::new("source").args(["folder", "git"])))]
pub struct SourceArgs {
    /// A folder of YAML files
    #[arg(value_name = "SOURCE")]
    pub folder: Option<PathBuf>,
    /// A Git repository instead of a folder
    #[arg(long, value_name = "URL")]
    pub git: Option<String>,
    /// The branch, tag or commit [default: main]
    #[arg(long = "ref", value_name = "REF", requires = "git", conflicts_with = "folder")]
    pub reference: Option<String>,
    /// Take only this subfolder. May be repeated
    #[arg(long = "path", value_name = "SUBFOLDER", requires = "source")]
    pub paths: Vec<String>,
}

impl SourceArgs {
    pub fn address(&self) -> Option<Address> {
        let folder = self.folder.as_ref().map(|folder| Address::folder(folder, &self.paths));
        folder.or_else(|| Some(Address::git(self.git.as_ref()?, &self.paths, self.reference.clone())))
    }
}

#[derive(Args, Clone)]
pub struct TreeArg {
    /// A tree that the root declares, or root for that alone
    #[arg(id = "tree", long = "tree", value_name = "NAME")]
    pub name: Option<TreeName>,
}

/// The other trees, for a command that has no store.
#[derive(Args, Clone)]
pub struct Surroundings {
    /// A checkout of the root or of another tree, for what this one refers to. May be repeated
    #[arg(long, value_name = "DIR")]
    pub with: Vec<PathBuf>,
    /// Which of the root's trees this is [default: told from its place]
    #[arg(long, value_name = "NAME")]
    pub tree: Option<TreeName>,
}

/// With `--tree`, the store knows the repository.
fn without_git(reference: Arg) -> Arg {
    reference.requires(Resettable::Reset)
}

#[derive(Args, Clone, Copy)]
pub struct Consent {
    /// Do not ask. Needed without a terminal
    #[arg(long, short)]
    pub yes: bool,
    /// Allow deleting every resource of a tree, or more than half of ten or more
    #[arg(long)]
    pub allow_mass_delete: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Limit {
    /// How many to show
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: u32,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a small working tree, wired to the schema for editors
    Init {
        /// Where to write it
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Report every error in a tree. Needs no store
    Validate {
        #[command(flatten)]
        source: SourceArgs,
        #[command(flatten)]
        around: Surroundings,
    },
    /// Print the JSON Schema of config files
    Schema {
        /// Print that of *.test.yaml files instead
        #[arg(long)]
        tests: bool,
    },
    /// Show what applying a tree would change
    #[command(after_help = PLAN_EXAMPLES, mut_arg("reference", without_git))]
    Plan(PlanArgs),
    /// Apply a tree, or a plan that was saved with `plan --out`
    #[command(mut_arg("folder", |arg| arg.value_name("SOURCE|FILE").help("A folder of YAML files, or a saved plan")))]
    #[command(mut_arg("reference", without_git))]
    Apply {
        #[command(flatten)]
        source: SourceArgs,
        #[command(flatten)]
        tree: TreeArg,
        #[command(flatten)]
        consent: Consent,
        /// Show the plan and check the permissions, but change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Run the daemon, and keep the store in step with a source
    Serve(ServeArgs),
    /// Show what is applied, and what is wrong with the source
    Status(TreeArg),
    /// Sync now, or pause or resume syncing
    Sync {
        #[command(subcommand)]
        command: SyncCommand,
        /// A tree that the root declares [default: the root, and for `now` all trees]
        #[arg(long, global = true, value_name = "NAME")]
        tree: Option<TreeName>,
    },
    /// Show what was applied, and what was refused
    #[command(subcommand)]
    Revisions(RevisionsCommand),
    /// Go back to a revision, and pause syncing
    Rollback {
        /// A number from `revisions list`
        revision: u64,
        #[command(flatten)]
        tree: TreeArg,
        #[command(flatten)]
        consent: Consent,
    },
    /// Print a tree's stored resources as a config file
    Export(TreeArg),
    /// Send an event
    #[command(after_help = SEND_EXAMPLES)]
    Send {
        /// The name of an event source
        source: Name,
        /// The event's type
        r#type: String,
        /// The payload, or - to read it from standard input [default: {}]
        #[arg(allow_negative_numbers = true)]
        json: Option<String>,
        /// Follow its runs, and those that hooks start for them, to their end
        #[arg(long)]
        wait: bool,
        /// A repeat with the same key starts nothing
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<String>,
    },
    /// See what events have started and why not, what was refused, and replay them
    #[command(subcommand)]
    Events(EventsCommand),
    /// List, show and steer runs
    #[command(subcommand, visible_alias = "workflow-runs")]
    Runs(RunsCommand),
    /// List workflows, and pause one
    #[command(subcommand)]
    Workflow(WorkflowCommand),
    /// Manage hooks and their deliveries
    #[command(subcommand)]
    Hook(HookCommand),
    /// List connections, check their credentials, and pause them
    #[command(subcommand)]
    Connection(ConnectionCommand),
    /// Manage the key that signs runs' identity tokens
    #[command(subcommand)]
    Identity(IdentityCommand),
    /// List principals, ask what one can do, and stop one
    #[command(subcommand)]
    Principal(PrincipalCommand),
    /// Manage API tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Manage secrets
    #[command(subcommand)]
    Secret(SecretCommand),
    /// Run a tree's *.test.yaml cases, in memory and on a virtual clock
    Test {
        /// A folder of YAML files
        dir: PathBuf,
        /// Take only this subfolder. May be repeated
        #[arg(long = "path", value_name = "SUBFOLDER")]
        paths: Vec<String>,
        #[command(flatten)]
        around: Surroundings,
    },
    /// Print Mermaid for one workflow, or for how sources, workflows and hooks connect
    Graph {
        /// A folder of YAML files
        dir: PathBuf,
        /// The workflow to draw [default: the whole tree]
        #[arg(value_name = "NS/NAME")]
        workflow: Option<WorkflowName>,
        /// Take only this subfolder. May be repeated
        #[arg(long = "path", value_name = "SUBFOLDER")]
        paths: Vec<String>,
        #[command(flatten)]
        around: Surroundings,
    },
    /// Be an editor's language server, on standard input and output
    Lsp {
        /// Changes nothing. Many editors pass it
        #[arg(long, hide = true)]
        stdio: bool,
    },
    /// Print the value of an expression or a template, as JSON
    #[command(after_help = EVAL_EXAMPLES)]
    Eval {
        /// CEL, a $ path or condition, or text with {{ placeholders }}
        #[arg(allow_hyphen_values = true)]
        expression: String,
        /// A JSON file for `input` and `payload`, or - for standard input [default: {}]
        #[arg(long, value_name = "FILE")]
        input: Option<PathBuf>,
        /// Evaluate it on what `runs show` has of this run
        #[arg(long, value_name = "ID", conflicts_with = "input")]
        run: Option<String>,
    },
    /// Copy a stopped SQLite store into an empty PostgreSQL database, and verify the copy
    Migrate {
        /// The database, as postgres://…
        #[arg(long, value_name = "URL")]
        to: String,
    },
    /// Write a consistent copy of the store, also while it is served
    Backup {
        /// The file to write
        file: PathBuf,
    },
    /// Print shell completions
    Completions {
        /// The shell that will read them
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    Man {
        /// Where to write them, such as /usr/local/share/man/man1
        dir: PathBuf,
    },
}

#[derive(Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub tree: TreeArg,
    /// Save the plan, for `apply FILE`
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Exit with 2 if there are changes
    #[arg(long)]
    pub detailed_exitcode: bool,
    /// Count how often each changed resource fired in this period, and how often it would have, and play the period's
    /// finished runs on the new definitions, offline
    #[arg(long, value_name = "DURATION")]
    pub replay: Option<Duration>,
}

#[derive(Args)]
pub struct ServeArgs {
    #[command(flatten)]
    pub source: SourceArgs,
    /// The address to listen on [default: 127.0.0.1:8888]
    #[arg(long, value_name = "HOST:PORT")]
    pub listen: Option<String>,
    /// A commit for `owner` to apply if none ever was. Later ones are judged by their signers, or --as
    #[arg(long, value_name = "COMMIT", requires = "git", conflicts_with = "folder")]
    pub trust_root: Option<String>,
}

#[derive(Subcommand)]
pub enum SyncCommand {
    /// Read the source now, and show the status after that
    Now,
    /// Stop following the source
    Pause,
    /// Follow the source again. If the store has changed meanwhile, this applies the source on your authority
    Resume(Consent),
}

#[derive(Args)]
pub struct History {
    #[command(flatten)]
    pub limit: Limit,
    #[command(flatten)]
    pub tree: TreeArg,
}

#[derive(Subcommand)]
pub enum RevisionsCommand {
    /// List revisions, newest first
    List(History),
    /// Show a revision's changes
    Show {
        /// A number from `revisions list`
        revision: u64,
    },
    /// List what was refused, newest first
    Refusals(History),
}
