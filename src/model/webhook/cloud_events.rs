//! The three modes of CloudEvents' HTTP binding. In each, the payload is the event's data.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderValue};

use super::body::{media_type, read_data, read_json};
use super::{Message, field, header};
use crate::base::{Error, ErrorKind, Json, JsonType, Node, Result};
use crate::model::Source;

/// `None` if the request is not one.
pub fn read_cloud_events(headers: &HeaderMap, body: &[u8], max_depth: usize) -> Result<Option<Vec<Message>>> {
    let content_type = header(headers, "Content-Type");
    match &*media_type(content_type) {
        "application/cloudevents+json" => Ok(Some(vec![structured(read_json(body, max_depth)?.node(), max_depth)?])),
        "application/cloudevents-batch+json" => batch(read_json(body, max_depth)?.node(), max_depth).map(Some),
        other if other.starts_with("application/cloudevents") => Err(Error::new(
            ErrorKind::UnsupportedFormat,
            "CloudEvents are read only in their JSON format, or in binary mode",
        )),
        _ if !headers.contains_key("ce-specversion") && header(headers, "ce-type").is_none() => Ok(None),
        _ => {
            let own = headers.iter().filter(|(name, _)| name.as_str().starts_with("ce-"));
            let attributes = own.map(|(name, value)| {
                let unfit = || Error::invalid(format!("the {name} header is not percent-encoded UTF-8"));
                Ok((name.to_string(), decode(value).ok_or_else(unfit)?))
            });
            // Without a version it only borrows the header for its type.
            let is_whole = headers.contains_key("ce-specversion");
            let payload = read_data(content_type, body, max_depth)?;
            Ok(Some(vec![message(attributes.collect::<Result<_>>()?, payload, is_whole)?]))
        }
    }
}

/// Quotes come off first, and then one round of percent-encoding.
fn decode(value: &HeaderValue) -> Option<String> {
    let mut bytes = value.as_bytes().to_vec();
    if let [b'"', inside @ .., b'"'] = value.as_bytes() {
        let mut rest = inside.iter().copied();
        bytes = std::iter::from_fn(|| rest.next().and_then(|it| if it == b'\\' { rest.next() } else { Some(it) }))
            .collect();
    }
    percent_encoding::percent_decode(&bytes).decode_utf8().ok().map(Into::into)
}

fn batch(events: Node, max_depth: usize) -> Result<Vec<Message>> {
    let count = events.count().filter(|_| events.is(JsonType::Array));
    Source::check_count(count.ok_or_else(|| Error::invalid("a batch of CloudEvents is a JSON array"))?)?;
    let read = |(event, number)| {
        structured(event, max_depth).map_err(|it| Error { message: format!("event {number} of the batch: {it}"), ..it })
    };
    events.items().zip(1..).map(read).collect()
}

fn structured(event: Node, max_depth: usize) -> Result<Message> {
    let content_type = field(event, "/datacontenttype");
    let content_type = content_type.as_deref();
    let is_json = content_type.is_none() || media_type(content_type).ends_with("json");
    let payload = match (event.get("data"), event.get("data_base64").filter(|it| !it.is_null())) {
        (None, None) => Json::object([]),
        (Some(data), None) => match data.as_str().filter(|_| !is_json) {
            // It is UTF-8 by now, whatever charset it had.
            Some(text) => read_data(Some(&media_type(content_type)), text.as_bytes(), max_depth)?,
            None => data.to_json(),
        },
        (Some(data), Some(_)) if !data.is_null() => {
            return Err(Error::invalid("a CloudEvent has data or data_base64, not both"));
        }
        (_, Some(encoded)) => {
            let bytes = BASE64_STANDARD.decode(&*encoded.as_text());
            read_data(
                content_type.or(Some("application/octet-stream")),
                &bytes.map_err(|_| Error::invalid("data_base64 is not base64"))?,
                max_depth,
            )?
        }
    };
    let attributes =
        event.fields().filter(|(name, value)| !matches!(&**name, "data" | "data_base64") && !value.is_null());
    let attributes = attributes.map(|(name, value)| match &*name {
        "datacontenttype" => ("content-type".into(), value.as_text().into()),
        _ => (format!("ce-{name}"), value.as_text().into()),
    });
    message(attributes.collect(), payload, true)
}

fn message(attributes: Vec<(String, String)>, payload: Json, must_be_whole: bool) -> Result<Message> {
    let [r#type, source, id] = ["type", "source", "id"].map(|name| {
        let found =
            attributes.iter().find(|(header, value)| header.strip_prefix("ce-") == Some(name) && !value.is_empty());
        match found {
            None if must_be_whole => Err(Error::invalid(format!("the CloudEvent has no {name}, which each one needs"))),
            found => Ok(found.map(|(_, value)| value.clone())),
        }
    });
    // An `id` is unique only within its `source`.
    let (r#type, id) = (r#type?, source?.zip(id?).map(|(source, id)| format!("{source} {id}")));
    Ok(Message { payload, r#type, id, attributes })
}
