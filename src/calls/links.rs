//! The `Link` header (RFC 8288).

use std::collections::BTreeMap;

use http::HeaderMap;
use http::header::LINK;
use url::Url;

/// Each is a copy of an address, which may be long.
pub const MOST_LINKS: usize = 32;

/// The first link for each `rel`, resolved against the address that was asked, and without credentials.
pub fn links(headers: &HeaderMap, asked: &Url) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for value in headers.get_all(LINK).iter().map(|value| String::from_utf8_lossy(value.as_bytes())) {
        let mut rest = &*value;
        while let Some((target, after)) = split_target(rest) {
            let (parameters, next) = split_outside_quotes(after, ',');
            for rel in relations(parameters).split_whitespace().map(str::to_ascii_lowercase) {
                if found.len() < MOST_LINKS || rel == "next" {
                    found.entry(rel).or_insert_with(|| absolute(asked, target.trim()));
                }
            }
            rest = next;
        }
    }
    found
}

/// Some servers leave out the angle brackets. Missing their link would take the first page for the whole list.
fn split_target(link: &str) -> Option<(&str, &str)> {
    let link = link.trim_start_matches([' ', '\t', ',']);
    link.strip_prefix('<').map_or(link.split_once(';'), |inside| inside.split_once('>'))
}

/// One that is not valid stays as it is, so that paging fails on it rather than ends.
fn absolute(asked: &Url, target: &str) -> String {
    let Ok(mut url) = asked.join(target) else { return target.into() };
    let _ = url.set_username("").and(url.set_password(None));
    url.into()
}

fn relations(mut parameters: &str) -> &str {
    while !parameters.is_empty() {
        let parameter;
        (parameter, parameters) = split_outside_quotes(parameters, ';');
        if let Some((_, value)) = parameter.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("rel"))
        {
            return value.trim().trim_matches(['"', '\'']);
        }
    }
    ""
}

fn split_outside_quotes(text: &str, separator: char) -> (&str, &str) {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_end = |c| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = is_quoted && c == '\\' && !is_escaped;
        c == separator && !is_quoted
    };
    text.split_once(is_end).unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(values: &[&str]) -> Option<String> {
        let headers = values.iter().map(|value| (LINK, value.parse().unwrap())).collect();
        links(&headers, &"https://me:pass@api.example/v1/users?page=1".parse().unwrap()).remove("next")
    }

    #[test]
    fn the_next_link_is_found_however_it_is_written() {
        for values in [
            &[r#"<https://api.example/v1/users?ids=1,2;3>; rel="next", <https://api.example/z>; rel="last""#][..],
            &["</self>; rel=self", "<?ids=1,2;3>;REL=Next"],
            &[r#"</a>; title="x, <b>; rel=next \" ,"; rel=prev,<users?ids=1,2;3> ; a=b; rel = "last next""#],
        ] {
            assert_eq!(next(values).as_deref(), Some("https://api.example/v1/users?ids=1,2;3"), "{values:?}");
        }
        assert_eq!(next(&["/a; rel=prev, /b?p=2; rel=next"]).as_deref(), Some("https://api.example/b?p=2"));
        for value in ["", "<", "</a>", "</a>; rel=nextpage", r#"</a>; title="rel=next""#, "</a>; rel=prev; rel=next"] {
            assert_eq!(next(&[value]), None, "{value}");
        }
    }
}
