//! What senders send: how each provider signs, and where it puts an event, its type and its id.

mod body;
mod cloud_events;
mod signature;

use std::borrow::Cow;

use http::HeaderMap;
use sha2::{Digest, Sha256};

use body::read_body;
pub use body::{read_form, read_json};
pub use cloud_events::read_cloud_events;
pub use signature::{Algorithm, SignatureEncoding, Signed, Verifier, check_fresh, sign};

use crate::base::{Error, Json, Node, Result, words};

words! {
    /// How the sender proves that a webhook is its own.
    Scheme {
        /// GitHub's `X-Hub-Signature-256`. The event type is `X-GitHub-Event`, such as `push`.
        Github = "github",
        /// GitLab's signing token, or its secret token in `X-Gitlab-Token`. The event type is the payload's
        /// `object_kind`, such as `merge_request`.
        Gitlab = "gitlab",
        /// Bitbucket's `X-Hub-Signature`. The event type is `X-Event-Key`, such as `repo:push`.
        Bitbucket = "bitbucket",
        /// Stripe's `Stripe-Signature`. The event type is the payload's `type`, such as `invoice.paid`.
        Stripe = "stripe",
        /// Paddle Billing's `Paddle-Signature`. The event type is the payload's `event_type`, such as
        /// `transaction.completed`.
        Paddle = "paddle",
        /// Shopify's `X-Shopify-Hmac-SHA256`. The event type is `X-Shopify-Topic`, such as `orders/create`.
        Shopify = "shopify",
        /// PagerDuty's `X-PagerDuty-Signature` (v3 webhooks). The event type is the payload's `event.event_type`, such
        /// as `incident.triggered`.
        Pagerduty = "pagerduty",
        /// Grafana's `X-Grafana-Alerting-Signature`, or the secret as with `token`. The event type is the payload's
        /// `status`: `firing` or `resolved`.
        Grafana = "grafana",
        /// HCP Terraform's `X-TFE-Notification-Signature`. The event type is the trigger, such as `run:completed`.
        Terraform = "terraform",
        /// Linear's `Linear-Signature`. The event type is the payload's `type`, such as `Issue`.
        Linear = "linear",
        /// Slack's `X-Slack-Signature`. The event type is the command, such as `/access`, or the `type` of the event or
        /// the interaction.
        Slack = "slack",
        /// Twilio's `X-Twilio-Signature`, which covers `server.public_url`. The event type is `EventType`, or the status,
        /// as in `message.received` and `call.completed`.
        Twilio = "twilio",
        /// The `webhook-signature` of the Standard Webhooks specification, or Svix's `svix-signature`. The event type is
        /// the payload's `type`.
        StandardWebhooks = "standard-webhooks",
        /// An HMAC of the body, as `header`, `algorithm`, `encoding` and `prefix` say. The event type is that of a
        /// CloudEvent, or else `event`.
        Hmac = "hmac",
        /// The secret itself: as a bearer token, as Basic authentication's password, or in `header`. The event type is
        /// that of a CloudEvent, or else `event`.
        Token = "token",
    }
}

/// One payload of a request, with what its sender says of it.
pub struct Message {
    pub payload: Json,
    pub r#type: Option<String>,
    /// It stays the same when the sender retries.
    pub id: Option<String>,
    /// A CloudEvent's attributes, as the headers that binary mode has for them.
    pub attributes: Vec<(String, String)>,
}

impl Scheme {
    /// The largest body that the provider says it sends, or 0 if that is small or unknown.
    pub fn documented_body_bytes(self) -> usize {
        if matches!(self, Self::Github | Self::Gitlab) { 25 << 20 } else { 0 }
    }

    /// Another provider's events are what it says, whatever unsigned headers are added to them.
    pub fn takes_cloud_events(self) -> bool {
        matches!(self, Self::Hmac | Self::Token | Self::StandardWebhooks)
    }

    /// For a body that has been verified.
    pub fn read(self, headers: &HeaderMap, body: &[u8], max_depth: usize) -> Result<Message> {
        let mut payload = read_body(header(headers, "Content-Type"), body, max_depth)?;
        // `curl -d` labels JSON as a form too.
        let is_form = body::is_form(header(headers, "Content-Type")) && !body.trim_ascii().starts_with(b"{");
        match field(payload.node(), "/payload").filter(|_| is_form) {
            Some(json) if matches!(self, Self::Github | Self::Slack) => {
                payload = read_json(json.as_bytes(), max_depth)?
            }
            None if is_form && self == Self::Github => {
                return Err(Error::invalid(
                    "the form has no \"payload\" field; send the JSON there, or as application/json",
                ));
            }
            _ => {}
        }
        let (r#type, id) = (self.event_type(headers, payload.node()), self.delivery_id(headers, payload.node()));
        Ok(Message { payload, r#type, id, attributes: Vec::new() })
    }

    /// The event's type, from where the provider puts it.
    pub fn event_type(self, headers: &HeaderMap, payload: Node) -> Option<String> {
        let (header, field) = (|name| header(headers, name).map(Cow::from), |pointer| field(payload, pointer));
        let status = |of: &str, pointer| field(pointer).map(|status| format!("{of}.{status}").into());
        let found = match self {
            Self::Github => header("X-GitHub-Event"),
            // System hooks have an `event_name` in place of an `object_kind`.
            Self::Gitlab => field("/object_kind").or_else(|| field("/event_name")),
            Self::Bitbucket => header("X-Event-Key"),
            Self::Stripe | Self::StandardWebhooks => field("/type"),
            Self::Paddle => field("/event_type"),
            Self::Shopify => header("X-Shopify-Topic"),
            Self::Pagerduty => field("/event/event_type"),
            Self::Grafana => field("/status"),
            Self::Terraform => field("/trigger").or_else(|| field("/notifications/0/trigger")),
            Self::Linear => field("/type").or_else(|| header("Linear-Event")),
            Self::Slack => field("/command").or_else(|| field("/event/type")).or_else(|| field("/type")),
            Self::Twilio => field("/EventType")
                .or_else(|| status("message", "/MessageStatus"))
                .or_else(|| status("message", "/SmsStatus"))
                .or_else(|| status("call", "/CallStatus")),
            Self::Hmac | Self::Token => None,
        };
        found.map(Cow::into_owned)
    }

    /// The id that stays the same when the provider retries. One that the signature covers is preferred, because a
    /// replay cannot change it.
    pub fn delivery_id(self, headers: &HeaderMap, payload: Node) -> Option<String> {
        let (header, field) = (|name| header(headers, name).map(Cow::from), |pointer| field(payload, pointer));
        let found = match self {
            Self::Github => header("X-GitHub-Delivery"),
            // Not `X-Gitlab-Event-UUID`, which an event shares with those that its webhook causes.
            Self::Gitlab => header("webhook-id").or_else(|| header("Idempotency-Key")),
            // Not `X-Hook-UUID`, which is the webhook's.
            Self::Bitbucket => header("X-Request-UUID").or_else(|| header("X-Request-Id")),
            Self::Stripe => field("/id"),
            Self::Paddle => field("/event_id"),
            // Not `X-Shopify-Event-Id`, which all deliveries caused by one action share.
            Self::Shopify => header("X-Shopify-Webhook-Id"),
            Self::Pagerduty => field("/event/id").or_else(|| header("X-Webhook-Id")),
            Self::Linear => header("Linear-Delivery"),
            // A command or a click has no id, but its `trigger_id` makes its payload like no other.
            Self::Slack => field("/event_id")
                .or_else(|| field("/trigger_id").map(|_| hex::encode(Sha256::digest(payload.to_string())).into())),
            Self::Twilio => header("I-Twilio-Idempotency-Token"),
            Self::StandardWebhooks => header(signature::standard_names(headers)[0]),
            Self::Grafana | Self::Terraform | Self::Hmac | Self::Token => None,
        };
        found.map(Cow::into_owned)
    }

    /// When the payload says that it was sent, in Unix seconds, for a provider that signs no timestamp beside it.
    pub fn sent_at(self, payload: Node) -> Option<i64> {
        let millis = payload.get("webhookTimestamp").filter(|_| self == Self::Linear)?;
        Some(millis.as_number()?.parse::<i64>().ok()? / 1000)
    }

    /// Whether the request only tries the address out. Slack need not sign that.
    pub fn is_probe(self, body: &[u8]) -> bool {
        const LONGEST: usize = 256;
        self == Self::Slack && body.len() <= LONGEST && body.split(|byte| *byte == b'&').any(|it| it == b"ssl_check=1")
    }

    /// What the provider wants back before it sends any event, if this payload asks for it.
    pub fn challenge(self, payload: Node) -> Option<Json> {
        let is_asking = self == Self::Slack && field(payload, "/type").as_deref() == Some("url_verification");
        payload.get("challenge").filter(|_| is_asking).map(|challenge| Json::object([("challenge", challenge)]))
    }

    /// The content type and the body of the answer, for a provider that would show ours to someone, or refuse it.
    pub fn acknowledgement(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Slack => Some(("text/plain", "")),
            Self::Twilio => Some(("text/xml", "<Response/>")),
            _ => None,
        }
    }
}

/// Whether a header or a query's field is, by its name, of a kind that proves who the sender is.
pub fn holds_a_credential(name: &str) -> bool {
    const WORDS: &str = "authorization cookie token secret signature password credential hmac \
        apikey accesskey functionskey subscriptionkey privatekey";
    let name = name.to_ascii_lowercase();
    let (joined, has_part) = (name.replace(['-', '_'], ""), |part| name.split(['-', '_']).any(|it| it == part));
    let is_suspect =
        WORDS.split(' ').any(|word| joined.contains(word)) || ["auth", "jwt", "sig"].into_iter().any(has_part);
    name == "key" || (is_suspect && !name.contains("idempotency"))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
}

fn field<'a>(payload: Node<'a>, pointer: &str) -> Option<Cow<'a, str>> {
    payload.at_pointer(pointer)?.as_str().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests;
