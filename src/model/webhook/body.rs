//! A request's body as a payload.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use serde_json::Value;

use crate::base::{Error, Json, Result};

/// Without its parameters, and in lower case.
pub(super) fn media_type(content_type: Option<&str>) -> String {
    content_type.and_then(|it| it.split(';').next()).unwrap_or_default().trim().to_ascii_lowercase()
}

pub(super) fn is_form(content_type: Option<&str>) -> bool {
    media_type(content_type) == "application/x-www-form-urlencoded"
}

pub fn read_json(body: &[u8], max_depth: usize) -> Result<Json> {
    Json::parse(body, max_depth).map_err(|problem| Error::invalid(format!("the body is not valid JSON: {problem}")))
}

/// A form or a query string. A name that is repeated gets a list.
pub fn read_form(form: &[u8]) -> Json {
    let mut fields = IndexMap::<_, Vec<_>>::new();
    form_urlencoded::parse(form).for_each(|(name, value)| fields.entry(name).or_default().push(value));
    let one_or_many = |mut values: Vec<_>| if values.len() == 1 { Value::from(values.pop()) } else { values.into() };
    Json::of(&IndexMap::<_, _>::from_iter(fields.into_iter().map(|(name, values)| (name, one_or_many(values)))))
}

fn is_text(content_type: Option<&str>) -> bool {
    let r#type = media_type(content_type);
    r#type.starts_with("text/") || r#type.ends_with("/xml") || r#type.ends_with("+xml")
}

fn read_text<'a>(content_type: Option<&str>, body: &'a [u8]) -> Result<Cow<'a, str>> {
    let charset = content_type.into_iter().flat_map(|it| it.split(';')).find_map(|parameter| {
        let (name, label) = parameter.split_once('=')?;
        encoding_rs::Encoding::for_label(label.trim().trim_matches('"').as_bytes())
            .filter(|_| name.trim().eq_ignore_ascii_case("charset"))
    });
    match charset.unwrap_or(encoding_rs::UTF_8).decode(body) {
        (text, _, false) => Ok(text),
        (_, encoding, true) => {
            Err(Error::invalid(format!("the body is not {} text; name its charset", encoding.name())))
        }
    }
}

/// JSON is read as that whatever its label, since `curl -d` calls it a form.
pub(super) fn read_body(content_type: Option<&str>, body: &[u8], max_depth: usize) -> Result<Json> {
    let problem = match read_json(body, max_depth) {
        Ok(json) => return Ok(json),
        Err(_) if body.trim_ascii().is_empty() => return Ok(Json::object([])),
        Err(problem) => problem,
    };
    let refuse = |hint: &str| Err(Error::invalid(format!("{problem}{hint}")));
    if !is_text(content_type) && !is_form(content_type) {
        let hint = "; any other needs the Content-Type of text, of XML or application/x-www-form-urlencoded";
        return refuse(if media_type(content_type).ends_with("json") { "" } else { hint });
    }
    match read_text(content_type, body)? {
        // JSON that is cut short must not pass for something else.
        text if text.trim_start().starts_with(['{', '[']) => refuse("; one that starts with { or [ has to be"),
        text if is_text(content_type) => Ok(Json::of(&text)),
        text => Ok(read_form(text.trim().as_bytes())),
    }
}

/// A CloudEvent may have any data, and its type says which. What is neither JSON nor text is given in base64.
pub(super) fn read_data(content_type: Option<&str>, data: &[u8], max_depth: usize) -> Result<Json> {
    read_body(content_type, data, max_depth).or_else(|problem| match &*media_type(content_type) {
        _ if is_text(content_type) => read_text(content_type, data).map(|text| Json::of(&text)),
        other if other.is_empty() || other.ends_with("json") || is_form(content_type) => Err(problem),
        _ => Ok(Json::of(&BASE64_STANDARD.encode(data))),
    })
}
