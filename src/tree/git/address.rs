//! A remote's address, split from the credentials in it.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

pub const SSH_PORT: u16 = 22;

/// The address without credentials, and a local one as a canonical path. It is also the source's identity.
pub fn display_url(url: &str) -> String {
    Address::parse(url).url
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Local,
    Ssh,
    /// HTTP(S), and whatever else has a scheme.
    Other,
}

#[derive(Clone)]
pub struct Address {
    /// Safe to show and to store.
    pub url: String,
    pub transport: Transport,
    pub username: Option<String>,
    pub password: Option<String>,
}

impl Address {
    pub fn parse(text: &str) -> Address {
        let local = |path: &Path| Address::bare(canonical(path).to_string_lossy().into_owned(), Transport::Local);
        match text.split_once("://") {
            Some(("file", rest)) => {
                let path = Url::parse(text).ok().and_then(|url| url.to_file_path().ok());
                local(&path.unwrap_or_else(|| rest.into()))
            }
            Some((scheme, rest)) => Address::with_scheme(&scheme.to_ascii_lowercase(), rest, Url::parse(text).ok()),
            // Git's rule for `user@host:path`: a colon before any slash.
            None if text.split_once(':').is_some_and(|(host, _)| !host.contains('/')) => Address::like_scp(text),
            None => local(Path::new(text)),
        }
    }

    /// The host of a remote, and its port if that is SSH's.
    pub fn server(&self) -> Option<(String, u16)> {
        let url = match self.url.split_once("://") {
            Some(("http" | "https", _)) => Url::parse(&self.url),
            Some((_, rest)) => Url::parse(&format!("ssh://{rest}")),
            // Brackets hold an IPv6 address, or a host with a port.
            None => match self.url.split_once("]:") {
                Some((server, _)) => Url::parse(&format!("ssh://{}", server.replace('[', "")))
                    .or_else(|_| Url::parse(&format!("ssh://{server}]"))),
                None => Url::parse(&format!("ssh://{}", self.url.split(':').next()?)),
            },
        };
        let url = url.ok()?;
        Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port().unwrap_or(SSH_PORT)))
    }

    fn bare(url: String, transport: Transport) -> Address {
        Address { url, transport, username: None, password: None }
    }

    fn like_scp(text: &str) -> Address {
        // `user:token@host/path` is a URL whose scheme was forgotten. It cannot work, but must not be shown either.
        let head = text.split('/').next().unwrap_or(text);
        match head.rsplit_once('@') {
            Some((userinfo, _)) if userinfo.contains(':') && !userinfo.contains(['[', '@']) => {
                Address::parse(&text[userinfo.len() + 1..])
            }
            _ => Address::bare(text.trim_end_matches('/').to_owned(), Transport::Ssh),
        }
    }

    /// Split by hand, since a password with an unescaped `/` or `#` spoils the URL and must be hidden all the same.
    fn with_scheme(scheme: &str, rest: &str, parsed: Option<Url>) -> Address {
        let head = rest.split('/').next().unwrap_or(rest);
        // A URL's credentials may also come after stray slashes.
        let has_none = |url: Url| url.username().is_empty() && url.password().is_none();
        let authority = if parsed.is_some_and(|url| head.contains('@') || has_none(url)) { head } else { rest };
        let (userinfo, location) = authority.rfind('@').map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
        let (username, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
        let location = location.split(['?', '#']).next().unwrap_or(location).trim_end_matches('/');
        let transport = if scheme.contains("ssh") { Transport::Ssh } else { Transport::Other };
        // An SSH user is part of the address, but over HTTP a token can stand in its place.
        let url = match transport {
            Transport::Ssh if !username.is_empty() => format!("{scheme}://{username}@{location}"),
            _ => format!("{scheme}://{location}"),
        };
        let decoded = |text: &str| (!text.is_empty()).then(|| percent_decode_str(text).decode_utf8_lossy().into());
        Address { url, transport, username: decoded(username), password: decoded(password) }
    }
}

/// Resolves as much as exists, so that a repository keeps its identity while it is missing.
fn canonical(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path.ancestors().find_map(|ancestor| {
        Some(ancestor.canonicalize().ok()?.components().chain(path.strip_prefix(ancestor).ok()?.components()).collect())
    });
    resolved.unwrap_or(path)
}
