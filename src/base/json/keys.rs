//! serde_json takes an object with a key such as `$serde_json::private::Number` for a value of its own. So it is never
//! shown such a key: each gets a mask on the way in, and loses it in the tree that comes out.

use std::borrow::Cow;

use serde_json::Value;

const RESERVED: &str = "$serde_json::";
const MASKED: &str = "$serde_json::~";

pub fn mask_key(key: &str) -> Cow<'_, str> {
    key.strip_prefix(RESERVED).map_or(key.into(), |rest| format!("{MASKED}{rest}").into())
}

fn unmask_key(key: &str) -> Cow<'_, str> {
    key.strip_prefix(MASKED).map_or(key.into(), |rest| format!("{RESERVED}{rest}").into())
}

/// Masks the keys in JSON text, however they are spelled.
pub(super) fn mask(text: &str) -> Cow<'_, str> {
    if text.contains(RESERVED) || text.contains("\\u00") { rewrite(text, mask_key) } else { text.into() }
}

pub(super) fn unmask(text: &str) -> Cow<'_, str> {
    if text.contains(MASKED) { rewrite(text, unmask_key) } else { text.into() }
}

fn rewrite(text: &str, change: fn(&str) -> Cow<'_, str>) -> Cow<'_, str> {
    let (mut changed, mut done) = (String::new(), 0);
    for string in super::index::scalars(text) {
        if text[string.clone()].strip_prefix('"').is_some_and(|content| content.starts_with(['$', '\\']))
            && text[string.end..].trim_start().starts_with(':')
            && let Ok(key) = serde_json::from_str::<String>(&text[string.clone()])
            && let Cow::Owned(key) = change(&key)
        {
            changed.extend([&text[done..string.start], &Value::from(key).to_string()]);
            done = string.end;
        }
    }
    if done == 0 { text.into() } else { (changed + &text[done..]).into() }
}

pub(super) fn unmask_value(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(unmask_value),
        Value::Object(fields) => {
            fields.values_mut().for_each(unmask_value);
            if fields.keys().any(|key| key.starts_with(MASKED)) {
                *fields = std::mem::take(fields).into_iter().map(|(key, it)| (unmask_key(&key).into(), it)).collect();
            }
        }
        _ => {}
    }
}
