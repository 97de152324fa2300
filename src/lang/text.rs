//! Strings with `{{$.path}}` placeholders and `${NAME}` secrets.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use super::{Budget, EventScope, Path, Scope};
use crate::base::Json;

/// The way to write two opening braces that are not a placeholder.
const LITERAL_BRACES: &str = "{{'{{'}}";

#[derive(Clone, Debug, PartialEq)]
pub struct SecretRef {
    pub name: String,
    pub default: Option<String>,
}

/// What a `${` starts.
pub enum Reference {
    Named(SecretRef),
    /// `$${`, which stands for a literal `${`.
    Escape,
    Malformed,
}

/// Finds the first `${…}` or `$${`. A dollar sign before a placeholder, as in `${{$.price}}`, is neither.
pub fn next_reference(text: &str) -> Option<(Range<usize>, Reference)> {
    text.match_indices("${").find_map(|(at, _)| {
        if text[..at].ends_with('$') {
            return Some((at - 1..at + 2, Reference::Escape));
        }
        let rest = &text[at + 2..];
        if rest.starts_with('{') {
            return None;
        }
        let (name, after) = rest.split_at(rest.find(|c| !is_name_character(c)).unwrap_or(rest.len()));
        if !SecretRef::is_name(name) || !(after.starts_with('}') || after.starts_with(":-")) {
            return Some((at..at + 2, Reference::Malformed));
        }
        // With no brace left there is no later reference either, and looking for each would take quadratic time.
        let Some(end) = after.find('}') else { return Some((at..text.len(), Reference::Malformed)) };
        let secret = SecretRef { name: name.into(), default: after[..end].strip_prefix(":-").map(Into::into) };
        Some((at..at + name.len() + end + 3, Reference::Named(secret)))
    })
}

/// A secret's value, less the line end that a file or an `echo` adds.
pub fn without_final_newline(value: &str) -> &str {
    value.strip_suffix("\r\n").or(value.strip_suffix('\n')).unwrap_or(value)
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

impl SecretRef {
    pub fn is_name(name: &str) -> bool {
        (1..=128).contains(&name.len()) && name.chars().all(is_name_character)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Part {
    Literal(String),
    Placeholder(Path),
    Secret(SecretRef),
}

/// It is cheap to copy, since a step is kept both as it was written and lowered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text {
    /// As written, but with each placeholder in its normal form.
    source: Arc<str>,
    pub(super) parts: Arc<[Part]>,
}

/// A text that is being read.
#[derive(Default)]
struct Draft {
    source: String,
    parts: Vec<Part>,
}

impl Text {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.parts.iter().filter_map(|part| if let Part::Placeholder(path) = part { Some(path) } else { None })
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.parts.iter().filter_map(|part| if let Part::Secret(secret) = part { Some(secret) } else { None })
    }

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    /// The placeholder, if the text is one and nothing else.
    pub(super) fn sole_placeholder(&self) -> Option<&Path> {
        if let [Part::Placeholder(path)] = &*self.parts { Some(path) } else { None }
    }

    pub fn fill(&self, scope: &dyn Scope) -> Result<Filled, String> {
        let mut filled = Filled::default();
        self.fill_into(&mut filled, scope, |text| text.into())?;
        Ok(filled)
    }

    /// The value of a key, which has secrets but no placeholders.
    pub fn reveal(&self, value_of: impl Fn(&SecretRef) -> Result<String, String>) -> Result<String, String> {
        self.fill(&EventScope { payload: &Json::null(), event_type: None, budget: &Budget::unlimited() })?
            .reveal(value_of)
    }

    pub(super) fn fill_into(
        &self,
        filled: &mut Filled,
        scope: &dyn Scope,
        escape: fn(&str) -> Cow<'_, str>,
    ) -> Result<(), String> {
        for part in &*self.parts {
            match part {
                Part::Literal(text) => filled.push(&escape(text)),
                Part::Placeholder(path) => match path.get(scope)? {
                    Some(found) => filled.push(&escape(&found.read(scope.budget())?.as_text())),
                    None => filled.push("null"),
                },
                Part::Secret(secret) => filled.push_secret(secret),
            }
            filled.check_length(scope.budget())?;
        }
        Ok(())
    }
}

impl Draft {
    fn push_literal(&mut self, text: &str, written_as: &str) {
        self.source.push_str(written_as);
        match self.parts.last_mut() {
            Some(Part::Literal(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.parts.push(Part::Literal(text.into())),
        }
    }

    /// Takes text that holds no `${`.
    fn push_placeholders(&mut self, mut rest: &str) -> Result<(), String> {
        while let Some(mut at) = rest.find("{{") {
            while rest[at..].starts_with("{{{") {
                at += 1;
            }
            self.push_literal(&rest[..at], &rest[..at]);
            rest = &rest[at..];
            if let Some(after) = rest.strip_prefix(LITERAL_BRACES) {
                self.push_literal("{{", LITERAL_BRACES);
                rest = after;
            } else {
                let (path, after) = placeholder(rest)?;
                self.source.push_str(&format!("{{{{{path}}}}}"));
                self.parts.push(Part::Placeholder(path));
                rest = after;
            }
        }
        self.push_literal(rest, rest);
        Ok(())
    }
}

/// Reads the `{{…}}` that `text` starts with.
pub(super) fn placeholder(text: &str) -> Result<(Path, &str), String> {
    let (inside, rest) = text[2..].split_at(Path::extent(&text[2..], |c| c == '}'));
    let rest = rest.strip_prefix("}}").ok_or_else(|| {
        format!("a placeholder is not closed; end it with }}}}, or write {LITERAL_BRACES} for two plain braces")
    })?;
    Ok((inside.parse()?, rest))
}

impl FromStr for Text {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        let mut text = Draft::default();
        while let Some((range, reference)) = next_reference(rest) {
            text.push_placeholders(&rest[..range.start])?;
            match reference {
                Reference::Escape => text.push_literal("${", "$${"),
                Reference::Malformed => return Err("${ does not start a ${NAME}; write $${ for a plain ${".into()),
                Reference::Named(secret) => {
                    text.source.push_str(&rest[range.clone()]);
                    text.parts.push(Part::Secret(secret));
                }
            }
            rest = &rest[range.end..];
        }
        text.push_placeholders(rest)?;
        Ok(Self { source: text.source.into(), parts: text.parts.into() })
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

crate::base::string_form!(Text, {"type": ["string", "number", "boolean"]});

/// Text whose placeholders are filled and whose secrets are not. Data in it can never be taken for a secret's name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filled {
    pub text: String,
    /// Each secret, with the byte offset in `text` at which it belongs.
    pub secrets: Vec<(usize, SecretRef)>,
}

impl Filled {
    pub(super) fn push(&mut self, text: &str) {
        self.text.push_str(text);
    }

    pub(super) fn push_secret(&mut self, secret: &SecretRef) {
        self.secrets.push((self.text.len(), secret.clone()));
    }

    pub(super) fn check_length(&self, budget: &Budget) -> Result<(), String> {
        budget.grow(self.text.len(), 0, "a template")
    }

    pub fn between(mut self, before: &str, after: &str) -> Self {
        self.secrets.iter_mut().for_each(|(at, _)| *at += before.len());
        Self { text: [before, &self.text, after].concat(), ..self }
    }

    /// The whole text, with each secret's value put in.
    pub fn reveal(&self, value_of: impl Fn(&SecretRef) -> Result<String, String>) -> Result<String, String> {
        self.reveal_by_place(|_, secret| value_of(secret))
    }

    /// `value_at` is also told the secret's offset.
    pub(super) fn reveal_by_place(
        &self,
        value_at: impl Fn(usize, &SecretRef) -> Result<String, String>,
    ) -> Result<String, String> {
        let (mut revealed, mut from) = (String::new(), 0);
        for (at, secret) in &self.secrets {
            revealed.push_str(&self.text[from..*at]);
            revealed.push_str(&value_at(*at, secret)?);
            from = *at;
        }
        Ok(revealed + &self.text[from..])
    }
}

impl From<String> for Filled {
    fn from(text: String) -> Self {
        Self { text, secrets: Vec::new() }
    }
}
