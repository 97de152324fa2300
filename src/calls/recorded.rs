//! A request as its record has it: for reading, and as a `curl` command.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::encode;
use super::prepared::origin_headers;
use crate::base::{Id, Json, is_deceptive};
use crate::engine::{CallRecord, Redactor};
use crate::lang::Budget;
use crate::model::Method;

pub struct RecordedRequest<'a> {
    pub run: Id,
    pub record: &'a CallRecord,
    /// A secret may have been set since.
    pub redactor: &'a Redactor,
}

impl RecordedRequest<'_> {
    /// Writes what is literal and the names of secrets, each in its own way.
    fn write(&self, text: &str, literal: fn(&str) -> String, secret: fn(&str) -> String) -> String {
        let (mut written, mut rest) = (String::new(), text);
        while let Some((before, after)) = self.record.marker.as_ref().and_then(|marker| rest.split_once(marker)) {
            let (name, after) = after.split_once('x').unwrap_or_default();
            written.extend([literal(before), secret(&String::from_utf8_lossy(&hex::decode(name).unwrap_or_default()))]);
            rest = after;
        }
        written + &literal(rest)
    }

    fn shown(&self, text: &str) -> String {
        self.write(&self.redactor.text(text), str::to_owned, |name| format!("${{{name}}}"))
    }

    /// Only a secret is expanded. Data that looks like a variable stays text.
    fn shell_word(&self, text: &str) -> String {
        let word =
            self.write(&self.redactor.text(text), quoted, |name| format!("\"${{{}}}\"", name.replace(['-', '.'], "_")));
        if word.is_empty() { "''".into() } else { word }
    }

    pub fn url(&self) -> String {
        let url = self.shown(&self.record.url);
        self.record.rpc.iter().fold(url, |url, path| url.trim_end_matches('/').to_owned() + path)
    }

    /// One that was cut short is a string.
    fn marked_body(&self) -> Option<Json> {
        let body = self.record.body.as_ref()?;
        let text = body.whole()?;
        let json = if body.is_cut { Json::of(&text) } else { Json::from_text(text).ok()? };
        Some(self.redactor.json(&json))
    }

    pub fn body(&self) -> Option<Json> {
        let body = self.marked_body()?;
        if self.record.marker.is_none() { Some(body) } else { Json::from_text(self.shown(&body.text())).ok() }
    }

    fn marked_headers(&self) -> BTreeMap<String, String> {
        let CallRecord { step, attempt, encoding, body, rpc, .. } = self.record;
        let ours = origin_headers(self.run, step, *attempt).map(|(name, value)| (name.to_owned(), value));
        let r#type =
            (body.is_some() && rpc.is_none()).then(|| ("content-type".into(), encode::content_type(*encoding).into()));
        ours.into_iter().chain(r#type).chain(self.record.headers.clone()).collect()
    }

    pub fn headers(&self) -> BTreeMap<String, String> {
        self.marked_headers().into_iter().map(|(name, value)| (name, self.shown(&value))).collect()
    }

    /// An error says why there can be none.
    pub fn curl(&self) -> Result<String, String> {
        let CallRecord { method, url, encoding, body, .. } = self.record;
        match self.record {
            CallRecord { rpc: Some(_), .. } => return Err("it is a gRPC call".into()),
            CallRecord { is_hidden: true, .. } if method.takes_body() => {
                return Err("a sensitive step keeps no bodies".into());
            }
            _ if body.as_ref().is_some_and(|body| body.is_cut) => {
                return Err("only the start of its body is kept".into());
            }
            _ => {}
        }
        let method = if *method == Method::Head { "--head".into() } else { format!("-X {method}") };
        let mut lines = vec![format!("curl --globoff {method} {}", self.shell_word(url))];
        for (name, value) in self.marked_headers() {
            // With a colon and no value, curl would leave it out.
            let header = if value.is_empty() { format!("{name};") } else { format!("{name}: {value}") };
            lines.push(format!("-H {}", self.shell_word(&header)));
        }
        if let Some(body) = self.marked_body() {
            let (_, bytes) = encode::body(*encoding, &body, &Budget::unlimited())?;
            lines.push(format!("--data-raw {}", self.shell_word(&String::from_utf8_lossy(&bytes))));
        }
        Ok(lines.join(" \\\n  "))
    }
}

/// For any POSIX shell, and with nothing in it that a terminal would obey.
fn quoted(text: &str) -> String {
    let mut inside = String::new();
    for character in text.chars() {
        match character {
            '\'' => inside.push_str(r"'\''"),
            _ if character != '\n' && is_deceptive(character) => {
                inside.push_str("'\"$(printf '");
                character.to_string().bytes().for_each(|byte| _ = write!(inside, "\\{byte:03o}"));
                inside.push_str("')\"'");
            }
            _ => inside.push(character),
        }
    }
    if inside.is_empty() { inside } else { format!("'{inside}'") }
}
