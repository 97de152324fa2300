//! URL templates, in which no payload can choose where a request goes.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::text::Part;
use super::{Expr, Filled, Scope, SecretRef, Text};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const IN_SEGMENTS: &AsciiSet = &RESERVED.remove(b'/');
/// One secret may be all of `user:password`.
const IN_USER_INFO: &AsciiSet = &RESERVED.remove(b':');
/// Not `%`, since a value that is copied from an address is encoded already.
const IN_QUERY_VALUE: &AsciiSet = &CONTROLS.add(b'#').add(b'&').add(b'+');
/// HTTP libraries refuse anything longer.
pub const MAX_LENGTH: usize = 65_000;

/// The default is the empty path, which names a connection's own `url`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UrlTemplate {
    text: Text,
    /// `name:port`, unless a secret has a say in it.
    host: Option<String>,
    /// If false it is a path, or starts with a placeholder, and means something only below a connection's `url`.
    is_absolute: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FilledUrl {
    /// All that comes before the first placeholder, which alone decides the host, or else that placeholder's value.
    base: Filled,
    rest: Option<Filled>,
}

/// The `name:port` that calls are limited by.
pub fn host_of(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

pub fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn in_query_value(secret: &str) -> String {
    utf8_percent_encode(secret, IN_QUERY_VALUE).to_string()
}

/// A secret, as it must be written between these two texts to arrive whole. One that stands for the start of the
/// address, or for a part of its path or query, keeps its own structure.
fn placed(secret: &str, before: &str, after: &str) -> String {
    const ENDS_HOST: [char; 3] = ['/', '?', '#'];
    let is_in_authority =
        before.split_once("://").is_some_and(|(scheme, rest)| !scheme.contains(ENDS_HOST) && !rest.contains(ENDS_HOST));
    let field = before.split_once('?').and_then(|(_, query)| query.rsplit('&').next());
    if is_in_authority && after.split(ENDS_HOST).next().is_some_and(|authority| authority.contains('@')) {
        utf8_percent_encode(secret, IN_USER_INFO).to_string()
    } else if field.is_some_and(|field| field.contains('=')) {
        in_query_value(secret)
    } else if before.is_empty() || is_in_authority {
        secret.into()
    } else {
        secret.replace('#', "%23")
    }
}

/// Whether what stands between these two texts is all of one segment of the path.
fn is_whole_segment(before: &str, after: &str) -> bool {
    !before.contains(['?', '#']) && before.ends_with('/') && (after.is_empty() || after.starts_with(['/', '?', '#']))
}

fn parse_http(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| match error {
        _ if text.starts_with('$') => "write a variable or a secret as ${NAME}, with the braces".into(),
        url::ParseError::RelativeUrlWithoutBase => {
            "it has no scheme; start it with http:// or https://, or, in a call with a connection, with /".into()
        }
        other => other.to_string(),
    })?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("it is not an HTTP address; start it with http:// or https://".into());
    }
    Ok(url)
}

impl UrlTemplate {
    pub fn text(&self) -> &Text {
        &self.text
    }

    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    pub fn is_absolute(&self) -> bool {
        self.is_absolute
    }

    /// Its text with a mark for each placeholder. `mark` is also told whether that can be several segments.
    pub fn outline<'a>(&'a self, mut mark: impl FnMut(&'a Expr, bool) -> String) -> Filled {
        let mut outline = Filled::default();
        for (position, part) in self.text.parts.iter().enumerate() {
            match part {
                Part::Literal(text) => outline.push(text),
                Part::Secret(secret) => outline.push_secret(secret),
                Part::Placeholder { expr, keeps_slashes } => outline.push(&mark(expr, *keeps_slashes || position == 0)),
            }
        }
        outline
    }

    /// The address of one that has no placeholder.
    pub fn reveal(&self, value_of: impl Fn(&SecretRef) -> Result<String, String>) -> Result<Url, String> {
        self.base().reveal(value_of)
    }

    /// The `name:port`, whether or not a secret has a say in it.
    pub fn revealed_host(&self, value_of: impl Fn(&SecretRef) -> Result<String, String>) -> Option<String> {
        self.host.clone().or_else(|| Some(host_of(&self.reveal(value_of).ok()?)))
    }

    fn base(&self) -> FilledUrl {
        let mut base = Filled::default();
        for part in &*self.text.parts {
            match part {
                Part::Literal(text) => base.push(text),
                Part::Secret(secret) => base.push_secret(secret),
                Part::Placeholder { .. } => break,
            }
        }
        FilledUrl { base, rest: None }
    }

    pub fn fill(&self, scope: &dyn Scope) -> Result<FilledUrl, String> {
        let (mut url, mut empties) = (self.base(), Vec::new());
        let text_of = |expr: &Expr| {
            let missing = || format!("the URL needs {}, which is missing", expr.quoted());
            let text = expr.present_text(scope)?.ok_or_else(missing)?;
            Ok::<_, String>(text[..text.ceil_char_boundary(MAX_LENGTH + 1)].to_owned())
        };
        let mut parts = self.text.parts.iter().skip_while(|part| !matches!(part, Part::Placeholder { .. }));
        if let Some(Part::Placeholder { expr, .. }) = self.text.parts.first() {
            let given = text_of(expr)?;
            if given.len() > MAX_LENGTH || !(given.starts_with('/') || parse_http(&given).is_ok()) {
                return Err(format!("{} is neither an address nor a path that starts with /", expr.quoted()));
            }
            url.base.push(&given);
            parts.next();
        }
        for part in parts {
            let rest = url.rest.get_or_insert_default();
            match part {
                Part::Literal(text) => rest.push(text),
                Part::Secret(secret) => rest.push_secret(secret),
                Part::Placeholder { expr, keeps_slashes } => {
                    let text = &text_of(expr)?;
                    if *keeps_slashes && text.split('/').any(|segment| matches!(segment, "" | "." | "..")) {
                        return Err(format!("{} has a segment that is empty, . or ..", expr.quoted()));
                    }
                    empties.extend(text.is_empty().then_some((rest.text.len(), expr)));
                    rest.text.extend(utf8_percent_encode(text, if *keeps_slashes { IN_SEGMENTS } else { RESERVED }));
                    if rest.text.len() > MAX_LENGTH {
                        return Err(format!("{} makes the URL longer than {MAX_LENGTH} bytes", expr.quoted()));
                    }
                }
            }
        }
        match empties.into_iter().find(|(at, _)| url.has_empty_segment_at(*at)) {
            Some((_, expr)) => Err(format!("{} is empty, so the URL would name something else", expr.quoted())),
            None => Ok(url),
        }
    }
}

impl FilledUrl {
    pub fn size(&self) -> usize {
        self.base.text.len() + self.rest.as_ref().map_or(0, |rest| rest.text.len())
    }

    /// `at` is an offset in `rest`.
    fn has_empty_segment_at(&self, at: usize) -> bool {
        let Some(rest) = &self.rest else { return false };
        let (before, after) = ([&self.base.text, &rest.text[..at]].concat(), &rest.text[at..]);
        is_whole_segment(&before, after)
    }

    /// Puts a path below that of `base`. Whether the result lies below that is for the caller to check.
    pub fn below(self, base: &Url) -> Self {
        let base = &base[..url::Position::AfterPath];
        let prefix = match self.base.text.chars().next() {
            None => base,
            Some('/') => base.trim_end_matches('/'),
            Some(_) => "",
        };
        Self { base: self.base.between(prefix, ""), ..self }
    }

    /// The real address. Errors never quote it, since it may hold a secret.
    pub fn reveal(&self, value_of: impl Fn(&SecretRef) -> Result<String, String>) -> Result<Url, String> {
        let parse = |text: &str| parse_http(text).map_err(|problem| format!("the URL is not valid: {problem}"));
        let reveal = |part: &Filled, earlier: &str| {
            part.reveal_by_place(|at, secret| {
                let (value, before) = (value_of(secret)?, [earlier, &part.text[..at]].concat());
                if value.is_empty() && secret.default.is_none() && is_whole_segment(&before, &part.text[at..]) {
                    return Err(format!("the secret {} is empty, so the URL would name something else", secret.name));
                }
                Ok(placed(&value, &before, &part.text[at..]))
            })
        };
        let base = reveal(&self.base, "")?;
        let Some(rest) = &self.rest else { return parse(&base) };
        let whole = format!("{base}{}", reveal(rest, &self.base.text)?);
        let path_end = whole.find(['?', '#']).unwrap_or(whole.len());
        if path_end >= base.len() {
            let mut segments = whole[base.rfind('/').unwrap_or(0)..path_end].split(['/', '\\']);
            if segments.any(|segment| matches!(segment.to_lowercase().replace("%2e", ".").as_str(), "." | "..")) {
                return Err("a placeholder makes . or .. a whole segment of the URL".into());
            }
        }
        let url = parse(&whole)?;
        // An empty or cut-off secret could leave the host to the first placeholder.
        if parse(&base)?.origin() != url.origin() {
            return Err("the URL's host is not complete before its first placeholder".into());
        }
        Ok(url)
    }
}

impl FromStr for UrlTemplate {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let text = Text::parse(source.trim(), true)?;
        let is_absolute = match text.parts.first() {
            Some(Part::Literal(start)) => !start.starts_with('/'),
            first => matches!(first, Some(Part::Secret(_))),
        };
        let (mut sample, mut secret_host) = (String::from(if is_absolute { "" } else { "http://base/" }), false);
        for part in &*text.parts {
            let host_has_ended = sample
                .split_once("://")
                .is_some_and(|(_, rest)| !rest.starts_with(['/', '?', '\\']) && rest.contains(['/', '?']));
            secret_host |= !host_has_ended && matches!(part, Part::Secret(_));
            sample += match part {
                Part::Literal(literal) if literal.contains(char::is_control) => {
                    return Err("a URL cannot hold a line break or a tab".into());
                }
                Part::Literal(literal) => literal,
                Part::Secret(_) if sample.is_empty() => "http://secret",
                Part::Secret(_) if sample.ends_with(':') => "1",
                Part::Secret(_) => "secret",
                Part::Placeholder { .. } if host_has_ended => "value",
                Part::Placeholder { expr, .. } => {
                    let hint = match sample.is_empty() || sample.contains(':') {
                        true => "put it after the / or ? that ends the host",
                        false => "start the URL with https://, or with / for a path under a connection",
                    };
                    return Err(format!("{} could choose where the request goes; {hint}", expr.as_placeholder("")));
                }
            };
        }
        let url = parse_http(&sample).map_err(|problem| format!("{source:?} is not a valid URL: {problem}"))?;
        Ok(Self { text, host: (is_absolute && !secret_host).then(|| host_of(&url)), is_absolute })
    }
}

impl fmt::Display for UrlTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

crate::base::string_form!(UrlTemplate, {"type": "string"});
