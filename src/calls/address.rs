//! Where a request goes, beyond its `url`: its query, its next page, and redirects. None of them leaves its origin,
//! or its connection's `url`.

use percent_encoding::percent_decode_str;
use url::Url;

use super::Attempt;
use super::encode::{ValueOf, revealed};
use crate::base::{JsonType, Node};
use crate::engine::{NextPage, Request};
use crate::lang::{MAX_URL_LENGTH, percent_encode};

/// Each name with its values.
pub type Pairs = Vec<(String, Vec<String>)>;

/// `base` is the `url` of its connection.
pub fn of_request(attempt: &Attempt, request: &Request, base: Option<&Url>, value_of: ValueOf) -> Result<Url, String> {
    let below = base.map(|base| request.url.clone().below(base));
    let mut url = below.as_ref().unwrap_or(&request.url).reveal(value_of)?;
    if let Some(query) = &request.query {
        add_query(&mut url, &pairs(revealed(query, value_of)?.node())?)?;
    }
    if let Some(cursor) = &attempt.round.cursor {
        url = of_page(url, &cursor.next)?;
    }
    let what = if attempt.round.cursor.is_some() { "the next page" } else { "the URL" };
    base.into_iter().try_fold(url, |url, base| confine(url, base, what))
}

/// `null` gives no value, and a list one for each item.
pub fn pairs(query: Node) -> Result<Pairs, String> {
    if !query.is(JsonType::Object) {
        return Err("the query is not a map".into());
    }
    if query.size() > 2 * MAX_URL_LENGTH {
        return Err(too_long());
    }
    let values = |value: Node| {
        let each = value.items().chain((!value.is(JsonType::Array)).then_some(value));
        each.filter(|value| !value.is_null()).map(|value| value.as_text().into_owned()).collect()
    };
    Ok(query.fields().map(|(name, value)| (name.into_owned(), values(value))).collect())
}

fn too_long() -> String {
    format!("the query makes the URL longer than {MAX_URL_LENGTH} bytes")
}

fn add_query(url: &mut Url, pairs: &Pairs) -> Result<(), String> {
    let mut query = url.query().unwrap_or_default().to_owned();
    for (name, value) in pairs.iter().flat_map(|(name, values)| values.iter().map(move |value| (name, value))) {
        query.extend([if query.is_empty() { "" } else { "&" }, &percent_encode(name), "=", &percent_encode(value)]);
        if query.len() + url.path().len() > MAX_URL_LENGTH {
            return Err(too_long());
        }
    }
    url.set_query(Some(&*query).filter(|query| !query.is_empty()));
    Ok(())
}

/// The address of a later page, from that of the first.
fn of_page(mut first: Url, next: &NextPage) -> Result<Url, String> {
    match next {
        NextPage::Url(next) => resolve(&first, next, "the next page"),
        NextPage::Query(pairs) => {
            let others = fields_but(&first, |name| pairs.iter().any(|(ours, _)| ours == name));
            first.set_query(Some(&others));
            add_query(&mut first, pairs).map(|()| first)
        }
    }
}

/// Its query as it is written, without the fields of those names.
fn fields_but(url: &Url, is_left_out: impl Fn(&str) -> bool) -> String {
    let is_kept = |field: &&str| !form_urlencoded::parse(field.as_bytes()).any(|(name, _)| is_left_out(&name));
    Vec::from_iter(url.query().unwrap_or_default().split('&').filter(is_kept)).join("&")
}

/// An address that an answer has named, with the credentials of the one that was asked. Errors quote neither.
pub fn resolve(asked: &Url, named: &str, what: &str) -> Result<Url, String> {
    let mut url = asked.join(named).ok().filter(|url| url.as_str().len() <= MAX_URL_LENGTH);
    let url = url.as_mut().ok_or_else(|| format!("the address of {what} is not valid"))?;
    let is_at_home = (url.scheme(), url.origin()) == (asked.scheme(), asked.origin());
    if !is_at_home || url.set_username(asked.username()).and(url.set_password(asked.password())).is_err() {
        return Err(format!("{what} is on another scheme, host or port, where the request's credentials must not go"));
    }
    Ok(url.clone())
}

/// Gives it the query of `base`, in place of any fields of the same names. Errors quote neither address, since either
/// may hold a secret.
pub fn confine(mut url: Url, base: &Url, what: &str) -> Result<Url, String> {
    let rest = url.path().strip_prefix(base.path().trim_end_matches('/'));
    let is_below = rest.is_some_and(|rest| rest.is_empty() || (rest.starts_with('/') && !may_climb(rest)));
    let is_at_home = (url.scheme(), url.host(), url.port()) == (base.scheme(), base.host(), base.port());
    if is_at_home && is_below && url.username().is_empty() && url.password().is_none() {
        if let Some(fixed) = base.query().filter(|query| !query.is_empty()) {
            let others = fields_but(&url, |name| base.query_pairs().any(|(ours, _)| ours == name));
            url.set_query(Some(&[fixed, &others].join(if others.is_empty() { "" } else { "&" })));
        }
        return Ok(url);
    }
    Err(format!("{what} does not lie below the connection's url, which its credentials must not leave"))
}

/// Whether some server would find a `..` in the path. A proxy and the server behind it may each decode it once, and
/// Java's drop what follows a `;`.
fn may_climb(path: &str) -> bool {
    let once = percent_decode_str(path).decode_utf8_lossy();
    let twice = percent_decode_str(&once).decode_utf8_lossy();
    twice.split(['/', '\\']).any(|segment| segment.split([';', '?', '#', '\0']).next().map(str::trim) == Some(".."))
}
