//! Where events come from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schedule::{Schedule, Zone};
use crate::base::{Json, Time, is_default, string_form, words};
use crate::lang::{Budget, Event, EventScope, Expr, Text};
use crate::model::webhook::Scheme;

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
            Self::Event => vec!["type", "public"],
            Self::Webhook => vec!["type", "verify", "secret", "event_type"],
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
    /// An expression or a path that gives the event's type. Default: where the provider puts it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_type: Option<Expr>,
    /// A cron expression of 5 fields, or 6 with seconds first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    /// An IANA name such as `Europe/Berlin`, or an offset such as `+09:00`. Default: UTC.
    #[serde(skip_serializing_if = "is_utc")]
    pub timezone: Option<Zone>,
}

impl Source {
    /// What its `event_type` makes of a payload. `name` is its own.
    pub fn type_of(&self, name: &str, payload: &Json, now: Time, budget: &Budget) -> Result<Option<String>, String> {
        let scope = EventScope { payload, event: Event { source: Some(name), ..Event::default() }, now, budget };
        self.event_type.as_ref().map_or(Ok(None), |expr| expr.name(&scope))
    }
}

fn is_utc(zone: &Option<Zone>) -> bool {
    zone.as_ref().is_none_or(|zone| zone.to_string() == Zone::default().to_string())
}
