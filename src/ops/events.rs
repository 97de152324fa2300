//! The ways in for events and callbacks.

use http::HeaderMap;

use super::{Caller, Service};
use crate::base::{Error, ErrorKind, Json, Result, suggestion};
use crate::engine::Input;
use crate::lang::EventScope;
use crate::model::token::Token;
use crate::model::webhook::Scheme;
use crate::model::{Kind, Permission, Source, SourceType, StepType};
use crate::runtime::{Accepted, NewEvent, Snapshot, now};

const LONGEST_TYPE: usize = 256;

/// A request that carries an event.
pub struct Incoming<'a> {
    pub source: String,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
}

fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into())
}

/// A sender whose variable is unset sends an empty key with everything. The header's draft standard puts it in quotes.
pub fn idempotency_key(headers: &HeaderMap) -> Option<String> {
    header(headers, "idempotency-key").filter(|key| !matches!(key.trim(), "" | "\"\""))
}

impl Incoming<'_> {
    /// A W3C trace context of version 00, the only one there is. Anything else is dropped.
    fn traceparent(&self) -> Option<String> {
        header(self.headers, "traceparent").filter(|text| {
            let is_hex = |part: &str, length| part.len() == length && part.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
            let is_id = |part: &str, length| is_hex(part, length) && part.bytes().any(|digit| digit != b'0');
            matches!(text.split('-').collect::<Vec<_>>()[..], ["00", trace, span, flags] if is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2))
        })
    }
}

fn source_of<'a>(snapshot: &'a Snapshot, name: &str, r#type: SourceType) -> Result<&'a Source> {
    let source = snapshot.state().named(Kind::Source, name).and_then(|definition| definition.source());
    source
        .filter(|source| source.r#type == r#type)
        .ok_or_else(|| Error::not_found(format!("there is no {type} source {name:?}")))
}

impl Service {
    pub fn parse_body(&self, body: &[u8]) -> Result<Json> {
        Json::parse(body, self.settings.limits.max_depth)
            .map_err(|problem| Error::invalid(format!("the body is not valid JSON: {problem}")))
    }

    /// Until its config has loaded, a daemon cannot tell which sources there are, and a 404 would not be sent again.
    fn check_has_config(&self, snapshot: &Snapshot) -> Result<()> {
        if self.public_url.is_some() && snapshot.catalog.revision == 0 {
            return Err(Error::unavailable("no config has been applied yet; `hookwright status` says why"));
        }
        Ok(())
    }

    /// Decides before the body is read, and returns how many bytes that may have.
    pub fn admit_webhook(&self, source: &str) -> Result<usize> {
        let snapshot = self.snapshot();
        self.check_has_config(&snapshot)?;
        let scheme = source_of(&snapshot, source, SourceType::Webhook)?.verify;
        Ok(self.settings.limits.body_bytes_for(scheme.map_or(0, Scheme::documented_body_bytes)))
    }

    /// Decides before the body is read, and returns the hop that the event's runs start with.
    pub fn admit_sender(&self, source: &str, caller: Result<Caller>) -> Result<u32> {
        let snapshot = self.snapshot();
        self.check_has_config(&snapshot)?;
        let found = source_of(&snapshot, source, SourceType::Event);
        let hop = caller.as_ref().ok().and_then(|caller| caller.hop).unwrap_or(0);
        if !found.as_ref().is_ok_and(|source| source.public) {
            let caller = caller.as_ref().map_err(Error::clone)?;
            self.require(caller, [Permission::source(source, "send")], format_args!("send to the source {source}"))?;
        }
        let may_send = |name: &str| caller.as_ref().is_ok_and(|it| it.actor.holds(&Permission::source(name, "send")));
        found.map(|_| hop).map_err(|error| {
            let names = snapshot.state().of_kind(Kind::Source).map(|(key, _)| &*key.name);
            let open = names.filter(|name| *name != source && may_send(name));
            Error { message: error.message + &suggestion(source, open), ..error }
        })
    }

    pub async fn send_event(&self, incoming: Incoming<'_>, r#type: String, hop: u32) -> Result<Accepted> {
        let payload = self.parse_body(incoming.body)?;
        let key = idempotency_key(incoming.headers);
        self.accept(NewEvent {
            traceparent: incoming.traceparent(),
            source: incoming.source,
            r#type,
            payload,
            key,
            hop,
        })
        .await
    }

    pub async fn receive_webhook(&self, incoming: Incoming<'_>) -> Result<Accepted> {
        let Incoming { source: name, headers, body } = &incoming;
        let snapshot = self.snapshot();
        let source = source_of(&snapshot, name, SourceType::Webhook)?;
        let (Some(scheme), Some(secret)) = (source.verify, &source.secret) else {
            return Err(Error::internal("the source's definition is incomplete"));
        };
        let verified = match secret.reveal(|secret| snapshot.secrets.value_of(secret)) {
            Ok(secret) => scheme.verify(&secret, headers, body, now().seconds()).map_err(|problem| {
                // Anyone can cause this, so it must not be able to fill the log.
                tracing::debug!(source = name, "refused a webhook: {problem}");
                Error::new(ErrorKind::Unauthenticated, problem)
            }),
            Err(problem) => {
                tracing::warn!(source = name, "cannot verify a webhook: {problem}");
                Err(Error::unavailable("the source's secret is not set"))
            }
        };
        verified.inspect_err(|_| self.writer.metrics.count_refused_webhook(name))?;
        let payload = self.parse_body(&scheme.json_body(headers, body).map_err(Error::invalid)?)?;
        let scope = EventScope { payload: &payload, event_type: None };
        let chosen = source.event_type.as_ref().and_then(|path| path.name(&scope));
        let r#type = chosen.or_else(|| scheme.event_type(headers, payload.value()));
        // The provider's id comes first: anyone who replays a request can add the other header.
        let key = scheme.delivery_id(headers, payload.value()).or_else(|| idempotency_key(headers));
        let (r#type, traceparent) = (r#type.unwrap_or_else(|| "event".into()), incoming.traceparent());
        self.accept(NewEvent { source: incoming.source, r#type, payload, key, hop: 0, traceparent }).await
    }

    async fn accept(&self, event: NewEvent) -> Result<Accepted> {
        if event.r#type.len() > LONGEST_TYPE || event.r#type.contains(char::is_control) {
            return Err(Error::invalid(format!(
                "an event type is at most {LONGEST_TYPE} bytes, with no control character"
            )));
        }
        self.writer.write(move |work| work.accept(&event)).done().await
    }

    /// An empty body counts as `{}`, so that a bare POST can be the signal.
    pub async fn receive_callback(&self, token: &str, body: &[u8]) -> Result<()> {
        let unknown = || Error::not_found("the callback token is unknown, used or expired");
        let token: Token = token.parse().map_err(|()| unknown())?;
        let body = self.parse_body(if body.is_empty() { b"{}" } else { body })?;
        let taken = self.writer.write(move |work| {
            let Some(run) = work.current(token.id)?.filter(|run| !run.status.has_ended()) else { return Ok(false) };
            let workflow = work.workflow_of(&run)?;
            let mut callbacks = workflow.steps.iter().filter(|step| step.r#type == StepType::Callback);
            let Some(step) = callbacks.find(|step| run.callback_token(&step.name).is(&token)) else { return Ok(false) };
            if work.tx.kept(run.id)?.callbacks.contains_key(&*step.name) {
                return Ok(false);
            }
            work.feed(run.id, Input::Callback { step: step.name.to_string(), body: body.clone() }).map(|()| true)
        });
        taken.done().await?.then_some(()).ok_or_else(unknown)
    }
}
