//! Where events come from.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schedule::{Schedule, Zone};
use super::webhook::{Algorithm, Scheme, SignatureEncoding, Verifier};
use super::{Contract, one_or_many, one_or_many_schema};
use crate::base::{Error, ErrorKind, Json, JsonType, Node, Result, inline_schema, is_default, string_form, words};
use crate::lang::{EventScope, Expr, Template, Text, cost};

string_form!(Schedule, {"type": "string"});
string_form!(Zone, {"type": "string"});

words! {
    SourceType {
        /// `POST /events/{source}/{type}`, by a caller with `source:<name>:send`.
        Event = "event",
        /// `POST /webhooks/{source}`, signed by a provider.
        Webhook = "webhook",
        /// The clock. The event type is `cron.tick`.
        Cron = "cron",
    }
}

impl SourceType {
    pub fn fields(self) -> Vec<&'static str> {
        match self {
            Self::Event => vec!["type", "public", "event_type", "headers", "split", "payloads", "schema"],
            Self::Webhook => [
                &[
                    "type",
                    "verify",
                    "secret",
                    "vouches_for_users",
                    "event_type",
                    "headers",
                    "split",
                    "payloads",
                    "schema",
                ],
                &Source::HMAC_FIELDS[..],
            ]
            .concat(),
            Self::Cron => vec!["type", "schedule", "timezone"],
        }
    }

    pub fn required_fields(self) -> &'static [&'static str] {
        match self {
            Self::Event => &[],
            Self::Webhook => &["verify", "secret"],
            Self::Cron => &["schedule"],
        }
    }
}

/// Where events come from.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// How the events arrive.
    pub r#type: SourceType,
    /// Accept events without a token. Default: false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub public: bool,
    /// The provider's signature scheme.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Scheme>,
    /// The key that the provider signs with, as `${NAME}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Text>,
    /// For `slack`: a click on a button decides a gate, as the principal with that account. It needs `*`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vouches_for_users: bool,
    /// For `hmac`, the header that has the signature. Default: `X-Webhook-Signature`. For `token`, one that may have the
    /// secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// The hash of an `hmac` signature. Default: `sha256`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub algorithm: Algorithm,
    /// How an `hmac` signature is written. Default: `hex`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub encoding: SignatureEncoding,
    /// What comes before an `hmac` signature, such as `sha256=`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: String,
    /// An expression or a path that gives the event's type. Default: where the sender puts it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_type: Option<Expr>,
    /// The request headers to keep, for `event.headers`. None may hold a credential.
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(schema_with = "one_or_many_schema")]
    pub headers: BTreeSet<String>,
    /// A template that gives a list, such as `"{{ input.alerts }}"`. Each item becomes an event of its own.
    #[serde(default, deserialize_with = "Template::or_expr", skip_serializing_if = "Option::is_none")]
    pub split: Option<Template>,
    /// By event type, the JSON Schema of its payload, such as `specs/hooks.json#/components/schemas/push`. Workflows are
    /// checked against it, and events are not.
    // It bears only on checking, so it is not stored.
    #[serde(default, skip_serializing)]
    #[schemars(!default)]
    pub payloads: BTreeMap<String, Pointers>,
    /// A JSON Schema that each event must fit, or a path to one in the config tree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Contract>,
    /// A cron expression of 5 fields, or 6 with seconds first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    /// An IANA name such as `Europe/Berlin`, or an offset such as `+09:00`. Default: UTC.
    #[serde(skip_serializing_if = "is_utc")]
    pub timezone: Option<Zone>,
}

/// Schemas, each as `FILE` or `FILE#POINTER`, of which a payload fits one.
#[derive(Clone, Debug, Hash, Deserialize)]
pub struct Pointers(#[serde(deserialize_with = "one_or_many")] pub Vec<String>);

inline_schema!(Pointers, {"type": ["string", "array"], "items": {"type": "string"}});

/// One of the events that a payload is.
pub struct Item {
    pub payload: Json,
    /// What the source makes of it, if that is not the type of the whole.
    pub r#type: std::result::Result<Option<String>, String>,
}

impl Source {
    /// Those that say how `verify: hmac` is signed.
    pub const HMAC_FIELDS: [&str; 4] = ["header", "algorithm", "encoding", "prefix"];
    /// They are stored in one transaction, which everything else waits for.
    pub const MOST_EVENTS_AT_ONCE: usize = 10_000;

    /// `None` unless it is a webhook source.
    pub fn verifier(&self) -> Option<Verifier<'_>> {
        let Self { header, algorithm, encoding, prefix, .. } = self;
        Some(Verifier {
            scheme: self.verify?,
            header: header.as_deref(),
            algorithm: *algorithm,
            encoding: *encoding,
            prefix,
        })
    }

    /// The payload itself, or the items that `split` makes of it. If one does not fit the `schema`, none is taken.
    pub fn items(&self, whole: &EventScope) -> Result<Vec<Item>> {
        let items = self.unchecked_items(whole)?;
        if let Some(schema) = &self.schema {
            whole.budget.refill();
            let payloads = Vec::from_iter(items.iter().map(|item| &item.payload));
            schema.check(&payloads, whole.budget).map_err(Error::invalid)?;
        }
        Ok(items)
    }

    fn unchecked_items(&self, whole: &EventScope) -> Result<Vec<Item>> {
        let item = |payload: Json| {
            whole.budget.refill();
            let scope = EventScope { payload: &payload, ..*whole };
            let chosen = self.event_type.as_ref().map_or(Ok(None), |expr| expr.name(&scope));
            // Each of Grafana's alerts has a status of its own, which need not be that of its group.
            let own =
                || self.verify.filter(|it| *it == Scheme::Grafana)?.event_type(&Default::default(), payload.node());
            Item { r#type: chosen.map(|chosen| chosen.or_else(own)), payload }
        };
        let Some(split) = &self.split else { return Ok(vec![item(whole.payload.clone())]) };
        let unfit = |problem| Error::invalid(format!("the source cannot split the body: {problem}"));
        let list = split.render(whole).map_err(unfit)?;
        whole.budget.open(&list).and_then(|()| whole.budget.spend(list.size() * cost::SCAN)).map_err(unfit)?;
        match list.node().count().filter(|_| list.node().is(JsonType::Array)) {
            None => Err(unfit("split gives no list".into())),
            Some(count) => {
                Self::check_count(count).map(|()| list.node().items().map(Node::to_json).map(item).collect())
            }
        }
    }

    pub fn check_count(events: usize) -> Result<()> {
        let message = || format!("a request may hold at most {} events; send fewer at once", Self::MOST_EVENTS_AT_ONCE);
        if events > Self::MOST_EVENTS_AT_ONCE { Err(Error::new(ErrorKind::TooLarge, message())) } else { Ok(()) }
    }
}

fn is_utc(zone: &Option<Zone>) -> bool {
    zone.as_ref().is_none_or(|zone| zone.to_string() == Zone::default().to_string())
}
