//! Sending an event, and replaying stored ones.

use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderName, HeaderValue};

use super::Outcome;
use crate::base::{Error, Json, Result};
use crate::model::{Name, Permission};
use crate::ops::{Incoming, ReplayReport, ReplayRequest};
use crate::server::console::notice::Notice;
use crate::server::console::pages::{event_query, replay_report};
use crate::server::console::parts::event_path;
use crate::server::console::{Fields, Viewer};

/// After so many lines, or so long, a replay shows what it has done and offers to go on.
const MOST_ENTRIES: usize = 1000;
const LONGEST_REPLAY: Duration = Duration::from_secs(10);

pub fn send(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let (service, source) = (&viewer.service, fields.required::<Name>("source")?);
    let hop = service.admit_sender(&source, Ok(viewer.caller.clone()))?;
    let r#type = fields.optional("type")?.ok_or_else(|| Error::invalid("an event needs a type"))?;
    let body = fields.json("payload", service)?.unwrap_or_else(|| Json::object([])).text().into_owned().into();
    let key = fields.once_key().and_then(|key| HeaderValue::try_from(key).ok());
    let headers = HeaderMap::from_iter(key.map(|key| (HeaderName::from_static("idempotency-key"), key)));
    let incoming = Incoming { source: source.to_string(), uri: Default::default(), headers, body };
    let accepted = tokio::runtime::Handle::current().block_on(service.send_event(incoming, r#type, hop))?;
    let text = accepted
        .event_id
        .map_or("The source splits this into no events.".into(), |id| format!("Event {id} is accepted."));
    let page = accepted.event_id.filter(|_| viewer.may(&Permission::source(&source, "read")));
    Ok(Outcome::Go { to: page.map_or("/ui/events/send".into(), event_path), notice: Notice::done(text) })
}

/// With `dry_run` it is the question, whose form is the same without.
pub fn replay(viewer: &Viewer, fields: &Fields) -> Result<Outcome> {
    let (query, dry_run) = (event_query(fields)?, fields.flag("dry_run")?);
    let request = ReplayRequest {
        ids: fields.all("ids")?,
        workflow: fields.optional("workflow")?,
        dry_run,
        after: fields.optional("after")?,
        only: (!dry_run).then_some(fields.words("events")?.into_iter().zip(fields.words("workflows")?).collect()),
        ..ReplayRequest::of(query)
    };
    let began = Instant::now();
    let (report, failure) = ReplayReport::gather(
        request,
        |request| viewer.service.replay_events(&viewer.caller, request.clone()),
        |all| all.started.len() + all.left_out.len() >= MOST_ENTRIES || began.elapsed() > LONGEST_REPLAY,
    )?;
    Ok(Outcome::Show(replay_report(viewer, fields, &report, failure)))
}
