//! serde_json takes an object with a key such as `$serde_json::private::Number` for a value of its own. So it is never
//! shown such a key: each gets a mask on the way in, and loses it in the tree that comes out.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

const RESERVED: &str = "$serde_json::";
const MASKED: &str = "$serde_json::~";

pub fn mask_key(key: &str) -> Cow<'_, str> {
    key.strip_prefix(RESERVED).map_or(key.into(), |rest| format!("{MASKED}{rest}").into())
}

/// Masks the keys in JSON text, however they are spelled.
pub(super) fn mask(text: &str) -> Cow<'_, str> {
    if !may_be_reserved(text) && !text.contains("\\u00") {
        return text.into();
    }
    let (mut masked, mut done) = (String::new(), 0);
    for string in strings(text) {
        if text[string.start + 1..].starts_with(['$', '\\'])
            && text[string.end..].trim_start().starts_with(':')
            && let Ok(key) = serde_json::from_str::<String>(&text[string.clone()])
            && let Cow::Owned(key) = mask_key(&key)
        {
            masked.extend([&text[done..string.start], &Value::from(key).to_string()]);
            done = string.end;
        }
    }
    if done == 0 { text.into() } else { (masked + &text[done..]).into() }
}

pub(super) fn may_be_reserved(text: &str) -> bool {
    text.contains(RESERVED)
}

pub(super) fn may_be_masked(text: &str) -> bool {
    text.contains(MASKED)
}

pub(super) fn unmask(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(unmask),
        Value::Object(fields) => {
            fields.values_mut().for_each(unmask);
            if fields.keys().any(|key| key.starts_with(MASKED)) {
                let bare = |key: String| if key.starts_with(MASKED) { key.replacen(MASKED, RESERVED, 1) } else { key };
                *fields = std::mem::take(fields).into_iter().map(|(key, field)| (bare(key), field)).collect();
            }
        }
        _ => {}
    }
}

/// Where each string stands, with its quotes.
fn strings(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut bytes = text.bytes().enumerate();
    std::iter::from_fn(move || {
        let (start, _) = bytes.find(|(_, byte)| *byte == b'"')?;
        loop {
            match bytes.next()? {
                (_, b'\\') => drop(bytes.next()),
                (end, b'"') => return Some(start..end + 1),
                _ => {}
            }
        }
    })
}
