//! The ways in for events.

use std::sync::Arc;

use http::HeaderMap;

use super::clicks::Click;
use super::request::{Incoming, Reading};
use crate::base::{Error, ErrorKind, Json, Result, suggestion};
use crate::lang::Budget;
use crate::model::webhook::{Scheme, read_cloud_events};
use crate::model::{Kind, Permission, Source, SourceType};
use crate::ops::{Caller, Service, pay_for};
use crate::runtime::{Accepted, Matched, NewEvent, Snapshot, now};

/// An event is matched again if the config has changed before it is saved.
const MOST_MATCHINGS: usize = 20;

/// What a request turns out to be.
enum Intake {
    Events(Vec<Matched>),
    Click(Click, NewEvent),
    Handshake(Option<Json>),
}

fn source_of<'a>(snapshot: &'a Snapshot, name: &str, r#type: SourceType) -> Result<&'a Source> {
    let source = snapshot.state().named(Kind::Source, name).and_then(|definition| definition.source());
    source
        .filter(|source| source.r#type == r#type)
        .ok_or_else(|| Error::not_found(format!("there is no {type} source {name:?}")))
}

impl Service {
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
            let hint = match source_of(&snapshot, source, SourceType::Webhook) {
                Ok(_) if may_send(source) => {
                    format!("; it is a webhook source, so post to /webhooks/{source} with its signature")
                }
                _ => suggestion(source, open),
            };
            Error { message: error.message + &hint, ..error }
        })
    }

    /// Many senders try an address with a GET before they post to it.
    pub fn probe_webhook(&self, source: &str, headers: &HeaderMap) -> Result<()> {
        self.admit_webhook(source)?;
        // That is an event, and answering it with 200 would lose it.
        match headers.contains_key("x-twilio-signature") {
            true => Err(Error::invalid("Twilio has sent this with GET; set its webhook's method to POST")),
            false => Ok(()),
        }
    }

    pub fn is_public(&self, source: &str) -> bool {
        source_of(&self.snapshot(), source, SourceType::Event).is_ok_and(|source| source.public)
    }

    pub fn scheme_of(&self, source: &str) -> Option<Scheme> {
        source_of(&self.snapshot(), source, SourceType::Webhook).ok()?.verify
    }

    pub async fn send_event(&self, incoming: Incoming, r#type: String, hop: u32) -> Result<Accepted> {
        let max_depth = self.settings.limits.max_depth;
        let read = move |Incoming { headers, body, .. }: &Incoming, _: &Source, _: &Snapshot| {
            let mut messages = match read_cloud_events(headers, body, max_depth)? {
                Some(messages) => messages,
                // It reads a body as that of no provider in particular.
                None => vec![Scheme::Token.read(headers, body, max_depth)?],
            };
            messages.iter_mut().for_each(|message| message.r#type = Some(r#type.clone()));
            Ok(Reading::Events(messages))
        };
        self.accept(incoming, (SourceType::Event, hop), read).await
    }

    pub async fn receive_webhook(&self, incoming: Incoming) -> Result<Accepted> {
        let (max_depth, metrics) = (self.settings.limits.max_depth, self.writer.metrics.clone());
        let public_url = self.public_url.clone().unwrap_or_default();
        let read = move |incoming: &Incoming, source: &Source, snapshot: &Snapshot| {
            let reading = incoming.verified(source, snapshot, &public_url, max_depth);
            reading.inspect_err(|error| {
                if matches!(error.kind, ErrorKind::Unauthenticated | ErrorKind::Unavailable) {
                    metrics.count_refused_webhook(&incoming.source);
                }
            })
        };
        self.accept(incoming, (SourceType::Webhook, 0), read).await
    }

    /// `read` and the filters are done with before the writer is asked.
    async fn accept(
        &self,
        incoming: Incoming,
        (kind, hop): (SourceType, u32),
        read: impl Fn(&Incoming, &Source, &Snapshot) -> Result<Reading> + Send + 'static,
    ) -> Result<Accepted> {
        let (snapshot, lane) = (self.snapshot(), incoming.source.clone());
        let matching = self.writer.workers.run(&lane, move |budget| {
            let source = source_of(&snapshot, &incoming.source, kind)?;
            pay_for(&incoming.body, budget)?;
            let messages = match read(&incoming, source, &snapshot)? {
                Reading::Events(messages) => messages,
                Reading::Handshake(reply) => return Ok(Intake::Handshake(reply)),
            };
            if let ([message], true) = (&messages[..], source.vouches_for_users)
                && let Some(click) = Click::of(&message.payload)
            {
                let event = NewEvent::plain(&incoming.source, "", message.payload.clone());
                return Ok(Intake::Click(click, NewEvent { key: message.id.clone(), ..event }));
            }
            let events = incoming.events(messages, source, &snapshot, budget)?.into_iter();
            Ok(Intake::Events(Vec::from_iter(
                events.map(|event| NewEvent { hop, ..event }.matched(&snapshot, now(), budget)),
            )))
        });
        let mut matched = match matching.await? {
            Intake::Events(matched) => Arc::new(matched),
            Intake::Click(click, event) => return Box::pin(self.take_click(click, event)).await,
            Intake::Handshake(reply) => return Ok(Accepted { reply, ..Accepted::default() }),
        };
        for _ in 0..MOST_MATCHINGS {
            let (events, size) = (matched.clone(), matched.iter().map(|it| it.event.payload.size()).sum());
            if let Some(accepted) =
                self.writer.write_value(size, move |work| work.accept_matched(&events)).done().await?
            {
                return Ok(accepted);
            }
            let snapshot = self.snapshot();
            let again = move |budget: &Budget| {
                Ok(Vec::from_iter(matched.iter().map(|it| it.event.clone().matched(&snapshot, now(), budget))))
            };
            matched = self.writer.workers.run(&lane, again).await?.into();
        }
        Err(Error::unavailable("the config keeps changing; send the event again"))
    }
}
