//! The ways in which a backend may write a value when it echoes it.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use url::{Position, Url};

use super::data::{data_of, is_long_enough};
use crate::base::Json;
use crate::lang::{Template, in_query_value, percent_encode};

/// A part of a secret that is shorter than this is more likely a word of its format than what makes it secret.
pub const SHORTEST_PART: usize = 16;
/// How often a part is split again, as for a line of a key in a field of JSON that is itself a field's text.
const DEEPEST_PART: usize = 4;

pub fn of_value(value: &str) -> BTreeSet<String> {
    if is_long_enough(value) { of_any_length(value) } else { BTreeSet::new() }
}

/// As it is, and as it stands in JSON, a URL, a form or an HTML page.
pub fn of_any_length(value: &str) -> BTreeSet<String> {
    if value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        return [value.into()].into();
    }
    let (json, html) = (Template::escape(value).into_owned(), maud::html!((value)).into_string());
    BTreeSet::from([
        value.into(),
        // The defaults of PHP, Python and Go, and a JSON body quoted in a JSON string.
        json.replace('/', "\\/"),
        with_unicode_escapes(&json, |c| !c.is_ascii()),
        with_unicode_escapes(&json, |c| "<>&".contains(c)),
        Template::escape(&json).into(),
        json,
        percent_encode(value),
        form_urlencoded::byte_serialize(value.as_bytes()).collect(),
        html.replace('\'', "&#39;"),
        html.replace('\'', "&#x27;"),
        html,
    ])
}

/// Those of a value, and of each part of it that is worth having alone.
pub fn of_secret(secret: &str) -> BTreeSet<String> {
    if !is_long_enough(secret) {
        return BTreeSet::new();
    }
    // HTTP drops the white space around a header's value.
    let forms =
        [secret, secret.trim()].map(String::from).into_iter().chain(as_sent_in_a_url(secret)).chain(all_parts(secret));
    forms.flat_map(|form| of_value(&form)).chain(inside_base64(secret)).collect()
}

/// Of a large result's strings, only one that is a whole file, such as a key, is split.
pub fn of_one_of_many(value: &str) -> BTreeSet<String> {
    let parts = (value.contains('\n') || value.starts_with('{')).then(|| all_parts(value));
    parts.iter().flatten().flat_map(|part| of_value(part)).chain(of_value(value)).collect()
}

fn with_unicode_escapes(json: &str, escapes: fn(char) -> bool) -> String {
    let escaped = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    json.chars().map(|c| if escapes(c) { escaped(c) } else { c.to_string() }).collect()
}

/// The URL's parser encodes some characters, by where they stand.
fn as_sent_in_a_url(secret: &str) -> impl Iterator<Item = String> {
    let places = [
        ("http://host/", secret.replace('#', "%23")),
        ("http://host/?", secret.into()),
        ("http://host/?", in_query_value(secret)),
    ];
    places.into_iter().filter_map(|(base, placed)| {
        let url = Url::parse(&format!("{base}{placed}")).ok()?;
        url[..Position::AfterQuery].strip_prefix(base).map(String::from)
    })
}

fn all_parts(secret: &str) -> BTreeSet<String> {
    let (mut all, mut newest) = (BTreeSet::new(), vec![secret.to_owned()]);
    for _ in 0..DEEPEST_PART {
        let found = newest.iter().flat_map(|whole| parts(whole.trim()));
        newest = found.filter(|part| part.len() >= SHORTEST_PART && all.insert(part.clone())).collect();
    }
    all
}

/// A 404 page echoes only the path of a webhook's address, and a parser only one line or field of a key file.
fn parts(whole: &str) -> Vec<String> {
    const MAX_DEPTH: usize = 32;
    if let Ok(json) = Json::parse(whole.as_bytes(), MAX_DEPTH) {
        return data_of(&json.flattened())
            .map(|(it, _)| it.into())
            .chain(whole.lines().map(|line| line.trim().into()))
            .collect();
    }
    if whole.contains('\n') {
        return whole.lines().map(|line| line.trim().into()).collect();
    }
    let Some(url) = Url::parse(whole).ok().filter(Url::has_host) else {
        // As in `Bearer …`, `user:password`, or `name=value;other=value`. An address in there is split as one.
        let words = whole.split([' ', '\t', ',', ';', '&', '"', '\'']);
        let halves = whole.split_once(['=', ':']).into_iter().flat_map(<[&str; 2]>::from);
        return words.chain(halves.filter(|half| !half.starts_with("//"))).map(String::from).collect();
    };
    let pieces = url.path().split('/').chain([url.path(), &url[Position::BeforePath..], url.username()]);
    let pieces: Vec<&str> = pieces.chain(url.password()).collect();
    let decoded = pieces.iter().map(|piece| percent_encoding::percent_decode_str(piece).decode_utf8_lossy());
    let values = url.query_pairs().map(|(_, value)| value);
    decoded.chain(values).map(String::from).chain(pieces.iter().map(ToString::to_string)).collect()
}

/// As in `Authorization: Basic …`. For each offset at which it can start, the characters that depend on it alone.
fn inside_base64(secret: &str) -> impl Iterator<Item = String> {
    (0..3).map(move |offset: usize| {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], secret.as_bytes()].concat());
        encoded[(offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6].into()
    })
}
