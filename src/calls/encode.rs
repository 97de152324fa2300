//! A request's JSON as the bytes that are sent.

use std::fmt::Write;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use super::Attempt;
use crate::base::{Document, Json, JsonType, Node};
use crate::engine::Trigger;
use crate::lang::{Budget, Filled, Found, SecretRef, Template, cost};
use crate::model::proto::qhook;
use crate::model::{Encoding, GrpcMethod};

/// What each value of a gRPC message costs. It goes through three trees, and this bounds their memory.
const PROTOBUF_VALUE: usize = 1500;

struct Text(Arc<Document>);

impl AsRef<[u8]> for Text {
    fn as_ref(&self) -> &[u8] {
        self.0.text().as_bytes()
    }
}

pub type ValueOf<'a> = &'a dyn Fn(&SecretRef) -> Result<String, String>;

/// With the values of its secrets put in.
pub fn revealed(json: &Filled, value_of: ValueOf) -> Result<Json, String> {
    Json::from_text(json.reveal(|secret| Ok(Template::escape(&value_of(secret)?).into()))?)
}

/// The content type and the body. A document that goes out as it is, is not copied.
pub fn body(encoding: Encoding, json: &Json, budget: &Budget) -> Result<(&'static str, Bytes), String> {
    if encoding != Encoding::Json || json.documents().nth(1).is_some() {
        Found::open(json, budget)?.read(budget)?;
    }
    let bytes = match encoding {
        Encoding::Json => Bytes::from_owner(Text(json.flattened())),
        Encoding::Text => json.node().as_text().into_owned().into(),
        Encoding::Form if !json.node().is(JsonType::Object) => return Err("a form needs an object as its body".into()),
        Encoding::Form => {
            let mut form = String::new();
            json.node().fields().try_for_each(|(name, value)| add_field(&mut form, &mut name.into(), value, budget))?;
            form.into()
        }
    };
    Ok((content_type(encoding), bytes))
}

pub fn content_type(encoding: Encoding) -> &'static str {
    match encoding {
        Encoding::Json => "application/json",
        Encoding::Text => "text/plain; charset=utf-8",
        Encoding::Form => "application/x-www-form-urlencoded",
    }
}

/// Nested values get the bracketed names that Stripe, Rails and PHP read: `a[b]` and `a[0]`. A name that ends in `[]`
/// is repeated for each item instead. Null is left out.
fn add_field(form: &mut String, name: &mut String, value: Node, budget: &Budget) -> Result<(), String> {
    let (length, before) = (name.len(), form.len());
    budget.spend(cost::VISIT)?;
    let repeats = name.ends_with("[]");
    let mut add_inner = |suffix: std::fmt::Arguments, inner| {
        name.write_fmt(suffix).expect("a string takes any text");
        add_field(form, name, inner, budget).map(|()| name.truncate(length))
    };
    match value.r#type() {
        JsonType::Null => Ok(()),
        JsonType::Array if repeats => value.items().try_for_each(|item| add_inner(format_args!(""), item)),
        JsonType::Array => (0..).zip(value.items()).try_for_each(|(at, item)| add_inner(format_args!("[{at}]"), item)),
        JsonType::Object => value.fields().try_for_each(|(key, field)| match key.strip_suffix("[]") {
            Some(stem) => add_inner(format_args!("[{stem}][]"), field),
            None => add_inner(format_args!("[{key}]"), field),
        }),
        JsonType::Boolean | JsonType::Number | JsonType::String => {
            form_urlencoded::Serializer::for_suffix(&mut *form, 0).append_pair(name, &value.as_text());
            budget.grow(form.len(), form.len() - before, "the form")
        }
    }
}

/// The path of the method, and the request message.
pub fn message<'a>(
    attempt: &Attempt,
    method: Option<&'a GrpcMethod>,
    json: Option<&Json>,
    budget: &Budget,
) -> Result<(&'a str, Vec<u8>), String> {
    json.map(|json| Found::open(json, budget)?.read(budget).map(drop)).transpose()?;
    let Some(method) = method else {
        let payload = json.map(|json| json.text().into()).unwrap_or_default();
        return Ok((qhook::PATH, qhook_request(attempt, payload).encode_to_vec()));
    };
    let (rpc, empty) = (method.rpc()?, Json::object([]));
    let json = json.unwrap_or(&empty);
    pay_for_values(json.node(), budget)?;
    Ok((rpc.path(), rpc.encode(json)?))
}

fn pay_for_values(node: Node, budget: &Budget) -> Result<(), String> {
    budget.spend(PROTOBUF_VALUE)?;
    node.children().try_for_each(|child| pay_for_values(child, budget))
}

fn qhook_request(attempt: &Attempt, payload: String) -> qhook::Request {
    let run = &attempt.at.run;
    let event_id = if let Trigger::Event { id, .. } = run.state.trigger { id } else { run.id };
    let metadata = [
        ("run_id", run.id.to_string()),
        ("step", attempt.step().name.to_string()),
        ("idempotency_key", attempt.idempotency_key()),
    ];
    qhook::Request {
        event_id: event_id.to_string(),
        event_type: run.state.origin.event_type.clone().unwrap_or_default(),
        handler: run.workflow.parts().1.into(),
        payload,
        metadata: metadata.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        attempt: attempt.number.try_into().unwrap_or(i32::MAX),
    }
}
