//! What differs between webhook providers: how they sign, and where they put an event's type and id.

mod signature;

use std::borrow::Cow;

use http::HeaderMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use signature::sign;

use crate::base::Node;

/// How the sender proves that a webhook is its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    /// GitHub's `X-Hub-Signature-256`. The event type is `X-GitHub-Event`, such as `push`.
    Github,
    /// GitLab's signing token, or its secret token in `X-Gitlab-Token`. The event type is the payload's
    /// `object_kind`, such as `merge_request`.
    Gitlab,
    /// Stripe's `Stripe-Signature`. The event type is the payload's `type`, such as `invoice.paid`.
    Stripe,
    /// Shopify's `X-Shopify-Hmac-SHA256`. The event type is `X-Shopify-Topic`, such as `orders/create`.
    Shopify,
    /// PagerDuty's `X-PagerDuty-Signature` (v3 webhooks). The event type is the payload's `event.event_type`, such as
    /// `incident.triggered`.
    Pagerduty,
    /// The `webhook-signature` of the Standard Webhooks specification. The event type is the payload's `type`.
    StandardWebhooks,
    /// The body's HMAC-SHA256, as hex, in `X-Webhook-Signature`. The event type is that of a CloudEvent, or else
    /// `event`.
    Hmac,
}

impl Scheme {
    /// Checks that the holder of `secret` sent `body`. The error is safe to show to the sender.
    pub fn verify(self, secret: &str, headers: &HeaderMap, body: &[u8], now_unix_seconds: i64) -> Result<(), String> {
        if secret.is_empty() {
            return Err("the source's secret is empty, so no request can be verified".into());
        }
        let request = signature::Request { secret, headers, body, now: now_unix_seconds };
        match self {
            Scheme::Github => request.verify_hex("X-Hub-Signature-256", "sha256="),
            Scheme::Gitlab => request.verify_gitlab(),
            Scheme::Stripe => request.verify_stripe(),
            Scheme::Shopify => request.verify_shopify(),
            Scheme::Pagerduty => request.verify_hex("X-PagerDuty-Signature", "v1="),
            Scheme::StandardWebhooks => request.verify_standard(),
            Scheme::Hmac => request.verify_hex("X-Webhook-Signature", ""),
        }
    }

    /// The largest body that the provider says it sends, or 0 if that is small or unknown.
    pub fn documented_body_bytes(self) -> usize {
        if matches!(self, Scheme::Github | Scheme::Gitlab) { 25 << 20 } else { 0 }
    }

    /// The JSON in a verified body. GitHub can send it as the `payload` field of a form.
    pub fn json_body<'a>(self, headers: &HeaderMap, body: &'a [u8]) -> Result<Cow<'a, [u8]>, String> {
        // `curl -d` labels JSON as a form too.
        let is_form =
            has_media_type(headers, "application/x-www-form-urlencoded") && !body.trim_ascii().starts_with(b"{");
        if self != Scheme::Github || !is_form {
            return Ok(Cow::Borrowed(body));
        }
        form_urlencoded::parse(body)
            .find(|(name, _)| name == "payload")
            .map(|(_, json)| Cow::Owned(json.into_owned().into_bytes()))
            .ok_or_else(|| "the form has no \"payload\" field; send the JSON there, or as application/json".into())
    }

    /// The event's type, from where the provider puts it.
    pub fn event_type(self, headers: &HeaderMap, payload: Node) -> Option<String> {
        let header = |name| header(headers, name).map(Cow::from);
        let found = match self {
            Scheme::Github => header("X-GitHub-Event"),
            // System hooks have an `event_name` in place of an `object_kind`.
            Scheme::Gitlab => field(payload, "/object_kind").or_else(|| field(payload, "/event_name")),
            Scheme::Stripe => field(payload, "/type"),
            Scheme::Shopify => header("X-Shopify-Topic"),
            Scheme::Pagerduty => field(payload, "/event/event_type"),
            Scheme::StandardWebhooks => field(payload, "/type").or_else(|| header("ce-type")),
            Scheme::Hmac => cloud_event(headers, payload, "type").or(Some("event".into())),
        };
        found.map(Cow::into_owned)
    }

    /// The id that stays the same when the provider retries. One that the signature covers is preferred, because a
    /// replay cannot change it.
    pub fn delivery_id(self, headers: &HeaderMap, payload: Node) -> Option<String> {
        let header = |name| header(headers, name).map(Cow::from);
        let found = match self {
            Scheme::Github => header("X-GitHub-Delivery"),
            // Not `X-Gitlab-Event-UUID`, which an event shares with those that its webhook causes.
            Scheme::Gitlab => header("webhook-id").or_else(|| header("Idempotency-Key")),
            Scheme::Stripe => field(payload, "/id"),
            // Not `X-Shopify-Event-Id`, which all deliveries caused by one action share.
            Scheme::Shopify => header("X-Shopify-Webhook-Id"),
            Scheme::Pagerduty => field(payload, "/event/id").or_else(|| header("X-Webhook-Id")),
            Scheme::StandardWebhooks => header("webhook-id"),
            Scheme::Hmac => return cloud_event_id(headers, payload),
        };
        found.map(Cow::into_owned)
    }
}

/// An attribute of a CloudEvent, which is in the body in structured mode and in a header in binary mode.
fn cloud_event<'a>(headers: &'a HeaderMap, payload: Node<'a>, attribute: &str) -> Option<Cow<'a, str>> {
    if has_media_type(headers, "application/cloudevents+json") {
        field(payload, &format!("/{attribute}"))
    } else {
        header(headers, &format!("ce-{attribute}")).map(Cow::from)
    }
}

/// A CloudEvent's `id` is unique only within its `source`.
fn cloud_event_id(headers: &HeaderMap, payload: Node) -> Option<String> {
    Some(format!("{} {}", cloud_event(headers, payload, "source")?, cloud_event(headers, payload, "id")?))
}

fn has_media_type(headers: &HeaderMap, expected: &str) -> bool {
    header(headers, "Content-Type")
        .is_some_and(|it| it.split(';').next().is_some_and(|it| it.trim().eq_ignore_ascii_case(expected)))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
}

fn field<'a>(payload: Node<'a>, pointer: &str) -> Option<Cow<'a, str>> {
    pointer.split('/').skip(1).try_fold(payload, Node::get)?.as_str().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests;
