//! From one request to the events that it carries.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Uri};

use crate::base::{Error, ErrorKind, Json, Result};
use crate::engine::{REDACTED, Redactor};
use crate::lang::{Budget, RequestParts};
use crate::model::webhook::{Message, Signed, check_fresh, holds_a_credential, read_cloud_events, read_form};
use crate::model::{Item, Source};
use crate::runtime::{NewEvent, Snapshot, now};

const LONGEST_TYPE: usize = 256;
/// Of the query and the kept headers together, which each run of the event carries from step to step.
const MOST_KEPT_BYTES: usize = 16 << 10;

/// A request to a source.
pub struct Incoming {
    pub source: String,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub(super) enum Reading {
    Events(Vec<Message>),
    /// The sender only tries the address out, and may want this back.
    Handshake(Option<Json>),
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

    /// For a webhook source. Nothing of the body is read before its sender is known.
    pub(super) fn verified(
        &self,
        source: &Source,
        snapshot: &Snapshot,
        public_url: &str,
        max_depth: usize,
    ) -> Result<Reading> {
        let (Some(verifier), Some(secret)) = (source.verifier(), &source.secret) else {
            return Err(Error::internal("the source's definition is incomplete"));
        };
        let (Self { source: name, uri, headers, body }, scheme) = (self, verifier.scheme);
        if scheme.is_probe(body) {
            return Ok(Reading::Handshake(None));
        }
        let secret = secret.reveal(|secret| snapshot.secrets.value_of(secret)).map_err(|problem| {
            tracing::warn!(source = name, "cannot verify a webhook: {problem}");
            Error::unavailable("the source's secret is not set")
        })?;
        let refuse = |problem| {
            // Anyone can cause this, so it must not be able to fill the log.
            tracing::debug!(source = name, "refused a webhook: {problem}");
            Error::new(ErrorKind::Unauthenticated, problem)
        };
        let (url, now) = ([public_url, uri.path_and_query().map_or("", |it| it.as_str())], now().seconds());
        verifier.verify(Signed { secret: &secret, url, headers, body, now }).map_err(refuse)?;
        if scheme.takes_cloud_events()
            && let Some(mut messages) = read_cloud_events(headers, body, max_depth)?
        {
            // What is signed comes first: anyone who replays a request can change the `ce-` headers.
            if let [only] = &mut messages[..] {
                let is_binary =
                    !header(headers, "content-type").is_some_and(|it| it.to_lowercase().contains("cloudevents"));
                only.r#type =
                    scheme.event_type(headers, only.payload.node()).filter(|_| is_binary).or(only.r#type.take());
                only.id = scheme.delivery_id(headers, only.payload.node()).or(only.id.take());
            }
            return Ok(Reading::Events(messages));
        }
        let message = scheme.read(headers, body, max_depth)?;
        scheme.sent_at(message.payload.node()).map_or(Ok(()), |sent_at| check_fresh(sent_at, now)).map_err(refuse)?;
        Ok(match scheme.challenge(message.payload.node()) {
            None => Reading::Events(vec![message]),
            challenge => Reading::Handshake(challenge),
        })
    }

    pub(super) fn events(
        &self,
        messages: Vec<Message>,
        source: &Source,
        snapshot: &Snapshot,
        budget: &Budget,
    ) -> Result<Vec<NewEvent>> {
        let (redactor, mut events) = (&snapshot.secrets.redactor, Vec::new());
        for Message { payload, r#type, id, attributes } in messages {
            let whole = NewEvent {
                request: self.kept_parts(source, &attributes, redactor)?,
                // The provider's id comes first: anyone who replays a request can add the other header.
                key: id.or_else(|| idempotency_key(&self.headers)),
                traceparent: self.traceparent(),
                ..NewEvent::plain(&self.source, r#type.as_deref().unwrap_or("event"), payload)
            };
            for (position, Item { payload, r#type }) in
                source.items(&whole.scope(None, now(), budget))?.into_iter().enumerate()
            {
                // Refusing the event would lose it, so it gets the type that it would have had anyway.
                let chosen = r#type.unwrap_or_else(|problem| {
                    if !(budget.is_trial() && budget.is_spent()) {
                        let (source, problem) = (&self.source, redactor.text(&problem));
                        tracing::warn!(source, "an event has its provider's type, since event_type fails: {problem}");
                    }
                    None
                });
                let r#type = chosen.unwrap_or_else(|| whole.r#type.clone());
                if r#type.len() > LONGEST_TYPE || r#type.contains(char::is_control) {
                    let message = format!("an event type is at most {LONGEST_TYPE} bytes, with no control character");
                    return Err(Error::invalid(message));
                }
                let key = whole
                    .key
                    .as_ref()
                    .map(|key| if position == 0 { key.clone() } else { format!("{key}\n{position}") });
                events.push(NewEvent { r#type, payload, key, ..whole.clone() });
            }
            Source::check_count(events.len())?;
        }
        Ok(events)
    }

    /// A CloudEvent's attributes count as the headers that they are in binary mode, decoded.
    fn kept_parts(
        &self,
        source: &Source,
        attributes: &[(String, String)],
        redactor: &Redactor,
    ) -> Result<Option<Arc<RequestParts>>> {
        let value_of = |name: &String| match attributes.iter().find(|(header, _)| header == name) {
            Some((_, value)) => Some(value.clone()),
            None => {
                let values = self.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
                Some(Vec::from_iter(values)).filter(|values| !values.is_empty()).map(|values| values.join(", "))
            }
        };
        let headers: serde_json::Map<_, _> =
            source.headers.iter().filter_map(|name| Some((name.clone(), value_of(name)?.into()))).collect();
        let query = self.uri.query().unwrap_or_default();
        if query.is_empty() && headers.is_empty() {
            return Ok(None);
        }
        let mut clean = form_urlencoded::Serializer::new(String::new());
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            clean.append_pair(&name, if holds_a_credential(&name) { REDACTED } else { &value });
        }
        let (query, headers) = (read_form(clean.finish().as_bytes()), Json::of(&headers));
        if query.size() + headers.size() > MOST_KEPT_BYTES {
            let message =
                format!("the query and the headers that the source keeps may come to {MOST_KEPT_BYTES} bytes");
            return Err(Error::invalid(message));
        }
        Ok(Some(RequestParts { query: redactor.json(&query), headers: redactor.json(&headers) }.into()))
    }
}
