//! `send` and `events`.

use http::Method;

use super::args::{EventFilters, EventsCommand};
use super::client::{route, with_key};
use super::follow::{Awaited, announce};
use super::screen::{Cell, Screen, cell, moment, optional, style};
use super::{Context, Exit};
use crate::base::{Error, Json, Result, count, shortened};
use crate::ops::{EventQuery, EventView, ReplayEntry, ReplayReport, ReplayRequest, Upshot};
use crate::runtime::Accepted;
use crate::server::api::RECEIPT;
use crate::store::{Reason, RefusedEvent};

const LONGEST_PAYLOAD: usize = 2000;

pub fn send(
    context: &mut Context,
    (source, r#type): (&str, &str),
    json: Option<String>,
    wait: bool,
    key: Option<String>,
) -> Result<Exit> {
    let (body, mut headers) = (context.payload(json)?, with_key(key)?);
    headers.insert(RECEIPT, http::HeaderValue::from_static("true"));
    context.client.mention_missing_store();
    let accepted: Accepted =
        context.client.send_bytes(Method::POST, route("/events").segment(source).segment(r#type), headers, body)?;
    let Accepted { event_id, duplicate, runs, woke, cancelled, reply, .. } = &accepted;
    let mut screen = Screen::new();
    match event_id {
        None => screen.line("The source splits this into no events."),
        Some(id) if *duplicate => screen.line(format_args!("This repeats event {id}, so nothing starts.")),
        Some(id) if [runs, woke, cancelled].iter().all(|runs| runs.is_empty()) => {
            screen.line(format_args!("Accepted event {id}. It starts no run; `hookwright events show {id}` says why."))
        }
        Some(_) => &mut screen,
    };
    for (verb, run) in woke.iter().map(|run| ("Woke", run)).chain(cancelled.iter().map(|run| ("Cancelled", run))) {
        screen.line(format_args!("{verb} run {run}."));
    }
    if let Some(reply) = reply {
        screen.line(format_args!("Reply: {}", reply.node().as_text()));
    }
    if !context.wants_json() {
        screen.to_stdout();
    }
    match runs.is_empty() {
        true => context.show(&Awaited { answer: &accepted, results: wait.then(Vec::new) }, |_, _| {}),
        false => announce(context, &accepted, runs, wait),
    }
}

pub fn run(context: &mut Context, command: EventsCommand) -> Result<Exit> {
    match command {
        EventsCommand::List { filters: EventFilters { source, r#type, unmatched, since, search }, limit } => {
            let route = route("/events").query("source", source).query("type", r#type).query("since", since);
            let route = route.query("unmatched", unmatched.then_some(true)).query("search", search);
            let events = context.client.list(route, limit.limit)?;
            context.show(&events, |screen, events| draw_list(screen, events))
        }
        // These would be another route.
        EventsCommand::Show { id } if matches!(&*id, "" | "." | ".." | "refused") => {
            Err(Error::not_found(format!("there is no event {id:?}")))
        }
        EventsCommand::Show { id } => {
            let event = context.client.get(route("/events").segment(id))?;
            context.show(&event, draw_event)
        }
        EventsCommand::Refused { source, limit } => {
            let refused = context.client.list(route("/events/refused").query("source", source), limit.limit)?;
            context.show(&refused, |screen, refused| draw_refused(screen, refused))
        }
        EventsCommand::Replay { ids, filters, workflow, dry_run } => {
            let request = ReplayRequest { ids, workflow, dry_run, ..ReplayRequest::of(query(filters)) };
            let send = |request: &ReplayRequest| context.client.send(Method::POST, route("/replays"), request);
            let (report, failure) = ReplayReport::gather(request, send, |_| false)?;
            let exit = context.show(&report, draw_replay)?;
            failure.map_or(Ok(exit), Err)
        }
    }
}

fn query(EventFilters { source, r#type, unmatched, since, search }: EventFilters) -> EventQuery {
    EventQuery { source: source.map(|name| name.to_string()), r#type, unmatched, since, search }
}

fn reason(reason: Reason) -> Cell {
    let colour = match reason {
        Reason::Started => style::GOOD,
        Reason::Type | Reason::Filter => style::DIM,
        Reason::Dedupe | Reason::Busy => style::NOTE,
        Reason::Error => style::BAD,
    };
    (colour, reason.to_string())
}

fn outcome(event: &EventView) -> Cell {
    let colour = match event.upshot() {
        Upshot::Unknown => style::DIM,
        Upshot::Error => style::BAD,
        Upshot::Nothing => style::NOTE,
        Upshot::Something => style::PLAIN,
    };
    (colour, event.outcome())
}

fn draw_list(screen: &mut Screen, events: &[EventView]) {
    let rows = events
        .iter()
        .map(|it| [cell(it.id), (style::DIM, moment(it.received_at)), cell(&it.source), cell(&it.r#type), outcome(it)]);
    screen.table(["ID", "RECEIVED", "SOURCE", "TYPE", "OUTCOME"], rows, "No events.");
}

fn draw_event(screen: &mut Screen, event: &EventView) {
    screen.field("Event", (style::STRONG, format!("{}  {} from {}", event.id, event.r#type, event.source)));
    screen.field("Received", cell(moment(event.received_at)));
    let shown = |json: &Json| match json.node().to_string() {
        text if text.chars().nth(LONGEST_PAYLOAD).is_none() => cell(text),
        text => cell(shortened(&text, LONGEST_PAYLOAD) + " (--format json has all of it)"),
    };
    for (label, part) in [("Query", &event.query), ("Headers", &event.headers)] {
        if part.node().count() != Some(0) {
            screen.field(label, shown(part));
        }
    }
    screen.field("Payload", shown(&event.payload));
    for (label, runs) in [("Woke", &event.effects.woke), ("Cancelled", &event.effects.cancelled)] {
        for run in runs {
            screen.field(label, cell(format_args!("run {run}")));
        }
    }
    for error in &event.effects.errors {
        let run = error.run.map(|run| format!(", run {run}")).unwrap_or_default();
        screen.field("Error", (style::BAD, format!("{}{run}: {}", error.workflow, error.message)));
    }
    for it in &event.listeners {
        screen.field("Listening", cell(format_args!("{}, {}: {}", it.workflow, it.place(), it.message)));
    }
    let none = match event.revision {
        Some(_) => format!("No workflow or handler was started by events from {} then.", event.source),
        None => "It was stored by 0.1.0, which did not record what it started.".into(),
    };
    let rows = event.matches.iter().map(|it| [cell(&it.workflow), reason(it.reason), cell(&it.message)]);
    screen.end().table(["WORKFLOW", "REASON", "DETAIL"], rows, &none);
}

fn draw_refused(screen: &mut Screen, refused: &[RefusedEvent]) {
    let rows = refused.iter().map(|it| {
        [(style::DIM, moment(it.received_at)), cell(&it.source), (style::BAD, it.status.to_string()), cell(&it.cause)]
    });
    screen.table(["RECEIVED", "SOURCE", "STATUS", "CAUSE"], rows, "No request was refused.");
}

fn draw_replay(screen: &mut Screen, report @ ReplayReport { dry_run, started, left_out, .. }: &ReplayReport) {
    let rows = report.entries().into_iter().map(|ReplayEntry { event_id, workflow, run, message }| {
        let outcome = match (run, message) {
            (_, Some(why)) => (style::NOTE, format!("left out: {why}")),
            (Some(run), _) => (style::GOOD, format!("started run {run}")),
            (None, None) => (style::GOOD, "would start".into()),
        };
        [cell(event_id), optional(workflow.as_ref()), outcome]
    });
    screen.table(
        ["EVENT", "WORKFLOW", "OUTCOME"],
        rows,
        "These events start nothing that they have not started already.",
    );
    if !started.is_empty() || !left_out.is_empty() {
        let verb = if *dry_run { "Would start" } else { "Started" };
        screen.end().line(format_args!("{verb} {}; {} left out.", count(started.len(), "run"), left_out.len()));
    }
}
