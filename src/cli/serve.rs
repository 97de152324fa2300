//! `serve`: the log, and what is printed once the daemon is up.

use std::io::IsTerminal;
use std::sync::Arc;

use serde_json::{Map, Value};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::args::{Global, ServeArgs};
use super::screen::{Screen, style};
use super::{Context, Exit, client, committed};
use crate::base::Result;
use crate::daemon::{self, Options};
use crate::model::{Kind, SourceType, State};
use crate::runtime::Log;
use crate::settings::{LogFormat, Settings};
use crate::store::Location;
use crate::tree::shell_word;

pub fn serve(context: &mut Context, args: ServeArgs) -> Result<Exit> {
    let (global, mut settings) = (&context.global, Settings::clone(&context.settings));
    if global.settings.is_none() {
        committed::forbid_settings(&args.source)?;
    }
    settings.server.listen = args.listen.unwrap_or(settings.server.listen);
    if context.wants_json() {
        settings.log.format = LogFormat::Json;
    }
    let store = Location::parse(&global.store)?;
    store.file().map_or(Ok(()), |file| committed::forbid_store(&args.source, file))?;
    start_log(&settings);
    let options = Options {
        store,
        settings: Arc::new(settings),
        source: args.source.address(),
        subject: global.subject.as_ref().map(ToString::to_string),
        trust_root: args.trust_root,
    };
    let is_for_people = options.settings.log.format == LogFormat::Text;
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    // One core is left to the writer, which all the others wait for.
    builder.worker_threads(std::thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1)));
    let runtime = client::runtime(builder)?;
    let served = daemon::serve(options, runtime.handle(), |service, console, url| {
        if is_for_people {
            let link = std::io::stdout().is_terminal().then(|| console.one_time_path());
            let console = format!("{url}{}", link.as_deref().unwrap_or("/ui"));
            greet(
                service.snapshot().state(),
                url,
                &console,
                &Global { server_url: None, ..global.clone() }.same_target(),
            )
            .to_stdout();
        }
    });
    runtime.shutdown_background();
    served.map(|()| Exit::Success)
}

/// Libraries log only their warnings: at other levels they can quote addresses and headers, and so secrets.
fn start_log(settings: &Settings) {
    let level = settings.log.level.parse().unwrap_or(tracing::Level::INFO);
    let targets = Targets::new().with_default(level.min(tracing::Level::WARN)).with_target("hookwright", level);
    let colours = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Log).with_target(false).log_internal_errors(false);
    let lines = match settings.log.format {
        LogFormat::Text => lines.with_ansi(colours).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(targets).init();
}

fn greet(state: &State, url: &str, console: &str, target: &str) -> Screen {
    let mut screen = Screen::new();
    screen.styled(style::STRONG, "hookwright").line(format_args!(" is serving at {url}"));
    screen.line(format_args!("The console is at {console}"));
    if let Some(event) = sample_event(state) {
        let program = shell_word(&std::env::args_os().next().unwrap_or_default().to_string_lossy());
        screen.end().line("To start a run, paste this into another terminal in this folder:").end();
        screen.text("    ").styled(style::LIVE, format_args!("{program} send {event} --wait{target}")).end().end();
    }
    screen
}

/// The arguments of `send` for an event that some workflow takes.
fn sample_event(state: &State) -> Option<String> {
    state.runnables().find_map(|(_, definition)| {
        let workflow = definition.workflow()?;
        let source = workflow.source.as_ref()?;
        state.named(Kind::Source, source)?.source().filter(|source| source.r#type == SourceType::Event)?;
        let r#type = workflow.events.sample();
        let payload: Map<String, Value> =
            workflow.params.iter().map(|param| (param.name.clone(), param.sample())).collect();
        Some(format!("{source} {} {}", shell_word(&r#type), shell_word(&Value::from(payload).to_string())))
    })
}
