//! The commands. Each is a client of the routes, whether a daemon serves them or this process does.

mod access;
mod args;
mod bulk;
mod calls;
mod client;
mod committed;
mod config;
mod connections;
mod eval;
mod events;
mod follow;
mod graph;
mod history;
mod hooks;
mod init;
mod migrate;
mod offline;
mod plan_view;
mod rehearse;
mod runs;
mod screen;
mod serve;
mod sources;
mod standing;
mod steer;
mod sync;
mod timeline;
mod workflows;

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::CommandFactory;
use serde::Serialize;

use crate::base::{Error, ErrorKind, Json, Result, STACK_BYTES};
use crate::settings::Settings;
use crate::tree::shell_word;
use args::{Cli, Command, Format, Global};
use client::Client;
use screen::{Screen, style};

/// The exit statuses.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Success = 0,
    Failure = 1,
    ChangesPending = 2,
    Refused = 3,
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        if error.kind == ErrorKind::Forbidden { Self::Refused } else { Self::Failure }
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let cli = match Cli::read() {
        Ok(cli) => cli,
        Err(message) => {
            // There is nowhere left to report a failure to print.
            let _ = message.print();
            return ExitCode::from(u8::from(message.use_stderr()));
        }
    };
    let command = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| {
        let exit = run(cli).unwrap_or_else(|error| report(&error));
        let lost = screen::LOST_OUTPUT.get().map(|cause| Error::invalid(format!("cannot write the result: {cause}")));
        lost.as_ref().map_or(exit, report)
    });
    ExitCode::from(command.ok().and_then(|thread| thread.join().ok()).unwrap_or(Exit::Failure) as u8)
}

fn report(error: &Error) -> Exit {
    Screen::new().styled(style::ERROR, "error").text(": ").lines(&error.message).to_stderr();
    error.into()
}

fn run(Cli { command, global }: Cli) -> Result<Exit> {
    if global.format == Format::Markdown && !matches!(command, Command::Plan(_)) {
        return Err(Error::invalid("only `plan` takes --format markdown"));
    }
    let promises_json = global.format == Format::Json
        && matches!(command, Command::Validate { .. } | Command::Plan(_) | Command::Apply { .. });
    let context = &mut Context::new(global).inspect_err(|error| {
        if promises_json {
            print_json(&config::failed(error.clone()));
        }
    })?;
    match command {
        Command::Init { dir } => init::init(context, &dir),
        Command::Validate { source, around } => config::validate(context, &source, &around),
        Command::Schema { tests: false } => Ok(print_json(&crate::config::schema())),
        Command::Schema { tests: true } => Ok(print_json(&crate::rehearsal::schema())),
        Command::Test { dir, paths, around } => rehearse::test(context, &dir, &paths, &around),
        Command::Graph { dir, workflow, paths, around } => graph::graph(context, &dir, &paths, &around, workflow),
        Command::Lsp { .. } => crate::lsp::serve(&context.settings.limits).map(|()| Exit::Success),
        Command::Eval { expression, input, run } => eval::eval(context, &expression, input, run),
        Command::Migrate { to } => migrate::migrate(context, &to),
        Command::Plan(args) => config::plan(context, &args),
        Command::Apply { source, tree, consent, dry_run } => {
            config::apply(context, &source, tree.name, consent, dry_run)
        }
        Command::Serve(args) => serve::serve(context, args),
        Command::Status(tree) => sync::status(context, tree.name),
        Command::Sync { command, tree } => sync::run(context, command, tree),
        Command::Revisions(command) => history::revisions(context, command),
        Command::Rollback { revision, tree, consent } => config::rollback(context, revision, tree.name, consent),
        Command::Export(tree) => history::export(context, tree.name),
        Command::Send { source, r#type, json, wait, idempotency_key } => {
            events::send(context, (&source, &r#type), json, wait, idempotency_key)
        }
        Command::Events(command) => events::run(context, command),
        Command::Runs(command) => runs::run(context, command),
        Command::Workflow(command) => workflows::run(context, command),
        Command::Hook(command) => hooks::run(context, command),
        Command::Connection(command) => connections::run(context, command),
        Command::Identity(command) => connections::identity(context, command),
        Command::Principal(command) => access::principal(context, command),
        Command::Token(command) => access::token(context, command),
        Command::Secret(command) => access::secret(context, command),
        Command::Backup { file } => history::backup(context, &file),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "hookwright", &mut script);
            screen::print_raw(&String::from_utf8_lossy(&script));
            Ok(Exit::Success)
        }
        Command::Man { dir } => {
            let written = std::fs::create_dir_all(&dir).and_then(|()| clap_mangen::generate_to(Cli::command(), &dir));
            written.map(|()| Exit::Success).map_err(Error::io("write in", &dir))
        }
    }
}

/// What every command has.
struct Context {
    global: Global,
    settings: Arc<Settings>,
    client: Client,
    /// The folder that the command names, from which the paths in diagnostics go on.
    folder: Option<PathBuf>,
}

impl Context {
    fn new(global: Global) -> Result<Self> {
        let settings = Arc::new(Settings::load(global.settings.as_deref())?);
        Ok(Self { client: Client::new(&global, &settings)?, global, settings, folder: None })
    }

    fn wants_json(&self) -> bool {
        self.global.format == Format::Json
    }

    /// Prints a result as JSON, or as `simple` draws it.
    fn show<T: Serialize>(&self, value: &T, simple: impl FnOnce(&mut Screen, &T)) -> Result<Exit> {
        if self.wants_json() {
            return Ok(print_json(value));
        }
        let mut screen = Screen::new();
        simple(&mut screen, value);
        screen.to_stdout();
        Ok(Exit::Success)
    }

    fn tell<T: Serialize>(&self, value: &T, sentence: String) -> Result<Exit> {
        self.show(value, |screen, _| {
            screen.line(sentence);
        })
    }

    fn confirm(&mut self, question: &str) -> Result<()> {
        if !std::io::stdin().is_terminal() {
            return Err(Error::invalid("there is no terminal to ask on; give --yes to go ahead"));
        }
        // A daemon can start while the user thinks.
        self.client.release();
        Screen::new().styled(style::STRONG, question).text(" [y/N] ").to_stderr();
        let mut answer = String::new();
        let agrees =
            std::io::stdin().read_line(&mut answer).is_ok() && matches!(&*answer.trim().to_lowercase(), "y" | "yes");
        if agrees { Ok(()) } else { Err(Error::invalid("cancelled; nothing was changed")) }
    }

    /// JSON that the user has given, held to the limits on a body.
    fn parse(&self, bytes: &[u8], what: &str) -> Result<Json> {
        let (limits, most) = (&self.settings.limits, self.settings.limits.body_bytes());
        if bytes.len() > most {
            return Err(Error::invalid(format!("{what} is larger than {most} bytes (limits.max_body_bytes)")));
        }
        Json::parse(bytes, limits.max_depth)
            .map_err(|problem| Error::invalid(format!("{what} is not valid JSON: {problem}")))
    }

    /// An argument that is JSON, or `-` for standard input. None at all counts as `{}`.
    fn payload(&self, json: Option<String>) -> Result<Vec<u8>> {
        let text = json.unwrap_or_else(|| "{}".into());
        if text == "-" {
            return self.read_stdin();
        }
        if let Err(problem) = Json::from_text(text.trim_start_matches('\u{feff}').into()) {
            let hint = match text.trim_start_matches('@') {
                file if Path::new(file).is_file() => format!("to send a file, write - < {}", shell_word(file)),
                _ => r#"put it in single quotes, with double quotes inside, as in '{"id": 7}'"#.into(),
            };
            return Err(Error::invalid(format!("the payload is not valid JSON: {problem}; {hint}")));
        }
        Ok(text.into_bytes())
    }

    /// Likewise, for an option that is sent as part of a body.
    fn json_option(&self, json: Option<String>, what: &str) -> Result<Option<Json>> {
        json.map(|json| self.parse(&self.payload(Some(json))?, what)).transpose()
    }

    /// Reads one byte more than a body may have, so that endless input is refused like any that is too large.
    fn read_stdin(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = std::io::stdin().take(self.settings.limits.body_bytes() as u64 + 1).read_to_end(&mut bytes);
        match read.map_err(|cause| Error::invalid(format!("cannot read standard input: {cause}")))? {
            // It would otherwise start a run without its input, or wipe a secret.
            length if length <= self.settings.limits.body_bytes() && bytes.trim_ascii().is_empty() => {
                Err(Error::invalid("standard input is empty; did the command that feeds it fail?"))
            }
            _ => Ok(bytes),
        }
    }
}

fn print_json(value: &impl Serialize) -> Exit {
    let json = serde_json::to_string_pretty(value).expect("our types have string keys only");
    screen::print_raw(&(crate::base::unmasked(&json) + "\n"));
    Exit::Success
}
