//! The ways in for events and callbacks.

use bytes::Bytes;
use http::HeaderMap;

use super::{Caller, Service};
use crate::base::{Error, ErrorKind, Json, Result, suggestion};
use crate::engine::{Input, Instance};
use crate::lang::{Budget, cost};
use crate::model::token::Token;
use crate::model::webhook::Scheme;
use crate::model::{Kind, Permission, Source, SourceType, StepType};
use crate::runtime::{Accepted, NewEvent, Snapshot, now};

/// An event is matched again if the config has changed before it is saved.
const MOST_MATCHINGS: usize = 20;
const LONGEST_TYPE: usize = 256;

/// A request that carries an event.
pub struct Incoming {
    pub source: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into())
}

/// A sender whose variable is unset sends an empty key with everything. The header's draft standard puts it in quotes.
pub fn idempotency_key(headers: &HeaderMap) -> Option<String> {
    header(headers, "idempotency-key").filter(|key| !matches!(key.trim(), "" | "\"\""))
}

impl Incoming {
    /// A W3C trace context of version 00, the only one there is. Anything else is dropped.
    fn traceparent(&self) -> Option<String> {
        header(&self.headers, "traceparent").filter(|text| {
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

fn parse(body: &[u8], max_depth: usize, budget: &Budget) -> Result<Json> {
    pay_for(body, budget)?;
    Json::parse(body, max_depth).map_err(|problem| Error::invalid(format!("the body is not valid JSON: {problem}")))
}

fn pay_for(body: &[u8], budget: &Budget) -> Result<()> {
    budget
        .allows(body.len() * cost::SCAN)
        .then_some(())
        .ok_or_else(|| Error::unavailable("the body is too large for a trial"))
}

impl Service {
    pub fn parse_body(&self, body: &[u8]) -> Result<Json> {
        parse(body, self.settings.limits.max_depth, &Budget::unlimited())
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

    pub async fn send_event(&self, incoming: Incoming, r#type: String, hop: u32) -> Result<Accepted> {
        let max_depth = self.settings.limits.max_depth;
        let read = move |incoming: &Incoming, _: &Snapshot, budget: &Budget| {
            Ok((parse(&incoming.body, max_depth, budget)?, r#type.clone(), idempotency_key(&incoming.headers)))
        };
        self.accept(incoming, hop, read).await
    }

    pub async fn receive_webhook(&self, incoming: Incoming) -> Result<Accepted> {
        let (max_depth, metrics) = (self.settings.limits.max_depth, self.writer.metrics.clone());
        let read = move |Incoming { source: name, headers, body }: &Incoming, snapshot: &Snapshot, budget: &Budget| {
            let source = source_of(snapshot, name, SourceType::Webhook)?;
            let (Some(scheme), Some(secret)) = (source.verify, &source.secret) else {
                return Err(Error::internal("the source's definition is incomplete"));
            };
            pay_for(body, budget)?;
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
            verified.inspect_err(|_| metrics.count_refused_webhook(name))?;
            let payload = parse(&scheme.json_body(headers, body).map_err(Error::invalid)?, max_depth, budget)?;
            // Refusing the event would lose it, so it gets the type that it would have had anyway.
            let chosen = source.type_of(name, &payload, now(), budget).unwrap_or_else(|problem| {
                if !(budget.is_trial() && budget.is_spent()) {
                    let problem = snapshot.secrets.redactor.text(&problem);
                    tracing::warn!(
                        source = name,
                        "an event has its provider's type, since event_type fails: {problem}"
                    );
                }
                None
            });
            let r#type =
                chosen.or_else(|| scheme.event_type(headers, payload.node())).unwrap_or_else(|| "event".into());
            // The provider's id comes first: anyone who replays a request can add the other header.
            let key = scheme.delivery_id(headers, payload.node()).or_else(|| idempotency_key(headers));
            Ok((payload, r#type, key))
        };
        self.accept(incoming, 0, read).await
    }

    /// `read` gives the event's payload, type and key. It and the filters are done with before the writer is asked.
    async fn accept(
        &self,
        incoming: Incoming,
        hop: u32,
        read: impl Fn(&Incoming, &Snapshot, &Budget) -> Result<(Json, String, Option<String>)> + Send + 'static,
    ) -> Result<Accepted> {
        let (snapshot, lane) = (self.snapshot(), incoming.source.clone());
        let matching = self.writer.workers.run(&lane, move |budget| {
            let (payload, r#type, key) = read(&incoming, &snapshot, budget)?;
            if r#type.len() > LONGEST_TYPE || r#type.contains(char::is_control) {
                let message = format!("an event type is at most {LONGEST_TYPE} bytes, with no control character");
                return Err(Error::invalid(message));
            }
            let (source, traceparent) = (incoming.source.clone(), incoming.traceparent());
            Ok(NewEvent { source, r#type, payload, key, hop, traceparent }.matched(&snapshot, now(), budget))
        });
        let mut matched = matching.await?;
        for _ in 0..MOST_MATCHINGS {
            let event = matched.event.clone();
            let saving = self.writer.write_value(event.payload.size(), move |work| work.accept_matched(&matched));
            if let Some(accepted) = saving.done().await? {
                return Ok(accepted);
            }
            let snapshot = self.snapshot();
            matched = self
                .writer
                .workers
                .run(&lane, move |budget| Ok(event.clone().matched(&snapshot, now(), budget)))
                .await?;
        }
        Err(Error::unavailable("the config keeps changing; send the event again"))
    }

    /// An empty body counts as `{}`, so that a bare POST can be the signal.
    pub async fn receive_callback(&self, token: &str, body: Bytes) -> Result<()> {
        let unknown = || Error::not_found("the callback token is unknown, used or expired");
        let token: Token = token.parse().map_err(|()| unknown())?;
        let (snapshot, max_depth) = (self.snapshot(), self.settings.limits.max_depth);
        let reading = self.writer.workers.run("/callback", move |budget| {
            let body = parse(if body.is_empty() { b"{}" } else { &body }, max_depth, budget)?;
            snapshot.secrets.redactor.json_with(&body, &Default::default(), budget);
            Ok(body)
        });
        let body = reading.await?;
        let taken = self.writer.write_value(body.size(), move |work| {
            let id = work.tx.locate_frame(token.id)?;
            // A body that is ending will not come to the step.
            let is_open = |at: &Instance| at.is_live() && at.frame().ending.is_none();
            let Some(at) = work.current(id)?.filter(is_open) else { return Ok(false) };
            let workflow = work.workflow_of(&at.run)?;
            let mut callbacks =
                at.steps(&workflow).into_iter().flatten().filter(|it| it.r#type() == StepType::Callback);
            let Some(step) = callbacks.find(|step| at.callback_token(&step.name).is(&token)) else { return Ok(false) };
            if work.tx.has_callback(id.frame, &step.name)? {
                return Ok(false);
            }
            work.feed(id, Input::Callback { step: step.name.to_string(), body: body.clone() }).map(|()| true)
        });
        taken.done().await?.then_some(()).ok_or_else(unknown)
    }
}
