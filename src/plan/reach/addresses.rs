//! The host and the path of an address, as they are written. No secret has its value here.

use crate::lang::{Filled, SecretRef, UrlTemplate};

/// Stands for a placeholder, and for one that may be several segments.
const ANY_SEGMENT: &str = "{}";
const ANY_PATH: &str = "{+}";

/// An address, taken apart where its host ends.
pub struct Address<'a> {
    /// Without a user or a password, and without `https://` and the usual port.
    pub host: String,
    /// Without its query.
    pub path: String,
    /// Those that go to the host, as against those that name it.
    pub secrets: Vec<&'a SecretRef>,
}

impl<'a> Address<'a> {
    pub fn of(url: &'a UrlTemplate) -> Self {
        let mark = |_, is_several| String::from(if is_several { ANY_PATH } else { ANY_SEGMENT });
        let Filled { text: outline, secrets } = url.outline(mark);
        let end_of = |from: usize, ends: &[char]| outline[from..].find(ends).map_or(outline.len(), |at| from + at);
        let scheme = outline.find("://").filter(|at| url.is_absolute() && end_of(0, &['/', '?', '#']) > *at);
        let authority = scheme.map_or(0, |at| at + "://".len());
        let end = if url.is_absolute() { end_of(authority, &['/', '?', '#']) } else { 0 };
        let start = outline[authority..end].rfind('@').map_or(authority, |at| authority + at + 1);
        let names_host = |at: usize| url.is_absolute() && (at < authority || (start..=end).contains(&at));
        let spelled = |from: usize, to: usize, is_host: bool| {
            let inside = secrets.iter().filter(|(at, _)| (from..=to).contains(at) && names_host(*at) == is_host);
            let part = Filled {
                text: outline[from..to].into(),
                secrets: inside.map(|(at, it)| (at - from, it.clone())).collect(),
            };
            part.reveal(|secret| Ok(reference(secret, is_host))).unwrap_or_default()
        };
        let scheme = if authority == 0 { String::new() } else { spelled(0, authority - 1, true).to_lowercase() + "/" };
        let host = match (url.host(), &*scheme) {
            (Some(host), "https://") => host.strip_suffix(":443").unwrap_or(host).into(),
            (Some(host), _) => format!("{scheme}{}", host.strip_suffix(":80").unwrap_or(host)),
            (None, "https://") => spelled(start, end, true),
            (None, _) if authority == 0 => spelled(start, end, true),
            (None, _) => format!("{}/{}", spelled(0, authority - 1, true), spelled(start, end, true)),
        };
        let sent = secrets.iter().zip(url.text().secrets()).filter(|((at, _), _)| !names_host(*at));
        Self { host, path: spelled(end, end_of(end, &['?', '#']), false), secrets: sent.map(|(_, it)| it).collect() }
    }
}

/// A default can name a host as well as a value can.
fn reference(SecretRef { name, default }: &SecretRef, with_default: bool) -> String {
    match default.as_ref().filter(|_| with_default) {
        Some(default) => format!("${{{name}:-{default}}}"),
        None => format!("${{{name}}}"),
    }
}

/// Whether `path` can be all that `other` can.
pub fn covers(path: &str, other: &str) -> bool {
    let (own, others) = (path.split('/'), other.split('/'));
    let takes = |(own, other): (&str, &str)| own == other || (own == ANY_SEGMENT && !other.contains(ANY_PATH));
    path == ANY_PATH || (own.clone().count() == others.clone().count() && own.zip(others).all(takes))
}
