//! libpq's grammar of a `postgres://` address. It is not that of other URLs: there may be several hosts, `#` means
//! nothing, and a password may hold a `?`.
//!
//! A password that should have been percent-encoded can end up in any part, so no error quotes the address.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use percent_encoding::percent_decode_str;

pub const ADVICE: &str = "in a password, write @ as %40, / as %2F, & as %26, = as %3D and % as %25";

pub struct Uri {
    /// Keywords and their values. A later one overrides an earlier one.
    pub options: Vec<(String, OsString)>,
    /// What reads as the user, the host or the database may be meant as a part of the password.
    pub is_ambiguous: bool,
    /// The position of the first option whose very keyword may be a part of the password.
    pub first_in_doubt: usize,
}

pub fn after_scheme(text: &str) -> Option<&str> {
    text.strip_prefix("postgres://").or_else(|| text.strip_prefix("postgresql://"))
}

pub fn parse(text: &str) -> Result<Uri, String> {
    let rest = after_scheme(text).ok_or("it must start with postgres://")?;
    let (credentials, rest) = rest.split_once('@').filter(|(before, _)| !before.contains('/')).unwrap_or(("", rest));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
    if servers.contains('@') {
        return Err(format!("its host has an @; {ADVICE}"));
    }
    let servers = servers.split(',').map(host_and_port).collect::<Option<(Vec<_>, Vec<_>)>>();
    let (hosts, ports) = servers.ok_or("an IPv6 host is written as in [::1]:5432")?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let mut options = Vec::new();
    for (keyword, value) in
        [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)]
    {
        if !value.is_empty() {
            options.push((keyword.into(), decode(value)?));
        }
    }
    let start_of_query = options.len();
    for pair in query.split_terminator('&') {
        let pair = pair.split_once('=').filter(|(_, value)| !value.contains('='));
        let (keyword, value) = pair.ok_or_else(|| format!("each option needs exactly one =; {ADVICE}"))?;
        let (keyword, value) = (decode(keyword)?.to_string_lossy().into_owned(), decode(value)?);
        options.push(match &*keyword {
            "ssl" if value == "true" => ("sslmode".into(), "require".into()),
            "requiressl" if value.as_encoded_bytes().starts_with(b"1") => ("sslmode".into(), "require".into()),
            "requiressl" => ("sslmode".into(), "prefer".into()),
            _ => (keyword, value),
        });
    }
    let is_ambiguous = database.contains('@') || credentials.contains("password=");
    let password = (start_of_query..options.len()).find(|position| options[*position].0.ends_with("password"));
    let first_in_doubt = if is_ambiguous || query.contains('@') { 0 } else { password.unwrap_or(options.len()) };
    Ok(Uri { options, is_ambiguous, first_in_doubt })
}

fn host_and_port(server: &str) -> Option<(&str, &str)> {
    let Some(bracketed) = server.strip_prefix('[') else { return Some(server.split_once(':').unwrap_or((server, ""))) };
    match bracketed.split_once(']')? {
        ("", _) => None,
        (host, "") => Some((host, "")),
        (host, port) => Some((host, port.strip_prefix(':')?)),
    }
}

fn decode(text: &str) -> Result<OsString, String> {
    let is_byte = |digits: &str| digits != "00" && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    if !text.split('%').skip(1).all(|rest| rest.get(..2).is_some_and(is_byte)) {
        return Err(format!("it has a % that does not encode a character; {ADVICE}"));
    }
    Ok(OsString::from_vec(percent_decode_str(text).collect()))
}
