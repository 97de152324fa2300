//! Strings with `{{ … }}` placeholders and `${NAME}` secrets.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use super::{Budget, EventScope, Expr, Scope};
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
    starts_of(b"${", text).find_map(|at| {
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
    /// It keeps its slashes if it is written `{{+…}}`, in a URL.
    Placeholder {
        expr: Expr,
        keeps_slashes: bool,
    },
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
    /// What it says, if it has no placeholder and no secret.
    pub fn as_literal(&self) -> Option<&str> {
        match &*self.parts {
            [] => Some(""),
            [Part::Literal(text)] => Some(text),
            _ => None,
        }
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.parts.iter().filter_map(|part| if let Part::Placeholder { expr, .. } = part { Some(expr) } else { None })
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.parts.iter().filter_map(|part| if let Part::Secret(secret) = part { Some(secret) } else { None })
    }

    pub fn leading_secret(&self) -> Option<&SecretRef> {
        if let Some(Part::Secret(secret)) = self.parts.first() { Some(secret) } else { None }
    }

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    /// The placeholder, if the text is one and nothing else.
    pub fn sole_placeholder(&self) -> Option<&Expr> {
        if let [Part::Placeholder { expr, .. }] = &*self.parts { Some(expr) } else { None }
    }

    pub fn fill(&self, scope: &dyn Scope) -> Result<Filled, String> {
        self.fill_with(scope.budget(), |expr| expr.text(scope))
    }

    /// The same, but what placeholders put in stays text in XML.
    pub fn fill_as_xml(&self, scope: &dyn Scope) -> Result<Filled, String> {
        let escape = |character| match character {
            '<' | '>' | '&' | '"' | '\'' => format!("&#{};", u32::from(character)),
            '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'.. => character.into(),
            _ => char::REPLACEMENT_CHARACTER.into(),
        };
        self.fill_with(scope.budget(), |expr| Ok(String::from_iter(expr.text(scope)?.chars().map(escape)).into()))
    }

    /// `text_of` says what each placeholder becomes.
    pub fn fill_with<'a>(
        &'a self,
        budget: &Budget,
        text_of: impl FnMut(&'a Expr) -> Result<Cow<'a, str>, String>,
    ) -> Result<Filled, String> {
        let mut filled = Filled::default();
        self.fill_into(&mut filled, budget, text_of, |text| text.into())?;
        Ok(filled)
    }

    /// Its text as a name for something. `None` if a placeholder is missing or `null`, or if all of them are empty.
    pub fn name(&self, scope: &dyn Scope) -> Result<Option<String>, String> {
        if let Some(expr) = self.sole_placeholder() {
            return expr.name(scope);
        }
        let (mut lacks_one, mut has_one) = (false, self.exprs().next().is_none());
        let filled = self.fill_with(scope.budget(), |expr| {
            let text = expr.present_text(scope)?;
            lacks_one |= text.is_none();
            has_one |= text.as_ref().is_some_and(|text| !text.trim().is_empty());
            Ok(text.unwrap_or_default())
        })?;
        Ok(Some(filled.text).filter(|text| has_one && !lacks_one && !text.is_empty()))
    }

    /// The value of a key, which has secrets but no placeholders.
    pub fn reveal(&self, value_of: impl Fn(&SecretRef) -> Result<String, String>) -> Result<String, String> {
        self.fill(&EventScope::of(&Json::null(), &Budget::unlimited()))?.reveal(value_of)
    }

    pub(super) fn fill_into<'a>(
        &'a self,
        filled: &mut Filled,
        budget: &Budget,
        mut text_of: impl FnMut(&'a Expr) -> Result<Cow<'a, str>, String>,
        escape: fn(&str) -> Cow<'_, str>,
    ) -> Result<(), String> {
        for part in &*self.parts {
            match part {
                Part::Literal(text) => filled.push(&escape(text)),
                Part::Placeholder { expr, .. } => filled.push(&escape(&text_of(expr)?)),
                Part::Secret(secret) => filled.push_secret(secret),
            }
            filled.check_length(budget)?;
        }
        Ok(())
    }

    pub(super) fn parse(source: &str, is_url: bool) -> Result<Self, String> {
        let (mut text, mut done, mut braces) = (Draft::default(), 0, next_placeholder(source));
        loop {
            // Whichever starts first counts: a placeholder can hold a `${`, and a secret's default can hold braces.
            let (rest, before_inside) = (&source[done..], braces.map_or(source.len(), |at| at + 2));
            if let Some((range, reference)) =
                next_reference(&source[done..before_inside]).and_then(|_| next_reference(rest))
            {
                text.push_literal(&rest[..range.start], &rest[..range.start]);
                text.push_reference(reference, &rest[range.clone()])?;
                done += range.end;
            } else {
                let plain = &source[done..braces.unwrap_or(source.len())];
                text.push_literal(plain, plain);
                let Some(at) = braces else { return Ok(Self { source: text.source.into(), parts: text.parts.into() }) };
                done = source.len() - text.push_placeholder(&source[at..], is_url)?.len();
            }
            if braces.is_some_and(|at| at < done) {
                braces = next_placeholder(&source[done..]).map(|at| done + at);
            }
        }
    }

    /// The inside of each placeholder, with its offset, as far as they can be told apart. It is for finding a fault.
    pub fn insides(text: &str) -> impl Iterator<Item = (usize, &str)> {
        let mut from = 0;
        std::iter::from_fn(move || {
            let start = from + next_placeholder(&text[from..])? + 2;
            let start = start + usize::from(text[start..].starts_with('+'));
            from = start + Expr::extent(&text[start..]);
            Some((start, &text[start..from]))
        })
    }
}

/// Of more than two braces, the last two open it. In `$${{`, the first belongs to the escape.
fn next_placeholder(text: &str) -> Option<usize> {
    starts_of(b"{{", text).find(|&at| !text[..at].ends_with("$$") && !text[at..].starts_with("{{{"))
}

/// Overlaps included. Most texts are so short that setting up `str::find` would cost more than the search.
fn starts_of(mark: &[u8; 2], text: &str) -> impl Iterator<Item = usize> {
    text.as_bytes().windows(2).enumerate().filter(move |(_, pair)| *pair == mark).map(|(at, _)| at)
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

    fn push_reference(&mut self, reference: Reference, written_as: &str) -> Result<(), String> {
        match reference {
            Reference::Escape => self.push_literal("${", written_as),
            Reference::Malformed => return Err("${ does not start a ${NAME}; write $${ for a plain ${".into()),
            Reference::Named(secret) => {
                self.source.push_str(written_as);
                self.parts.push(Part::Secret(secret));
            }
        }
        Ok(())
    }

    /// Takes the one that `text` starts with, and returns the rest.
    fn push_placeholder<'a>(&mut self, text: &'a str, is_url: bool) -> Result<&'a str, String> {
        if let Some(rest) = text.strip_prefix(LITERAL_BRACES) {
            self.push_literal("{{", LITERAL_BRACES);
            return Ok(rest);
        }
        let sign = if is_url && text.starts_with("{{+") { "+" } else { "" };
        let (expr, rest) = placeholder(&text[2 + sign.len()..])?;
        self.source.push_str(&expr.as_placeholder(sign));
        self.parts.push(Part::Placeholder { expr, keeps_slashes: !sign.is_empty() });
        Ok(rest)
    }
}

/// Reads a placeholder from after its opening braces.
pub(super) fn placeholder(text: &str) -> Result<(Expr, &str), String> {
    if text.starts_with('+') {
        return Err("{{+…}} keeps the slashes in a URL, and means nothing here; leave out the +".into());
    }
    let (inside, rest) = text.split_at(Expr::extent(text));
    let rest = rest.strip_prefix("}}").ok_or_else(|| {
        format!("a placeholder is not closed; end it with }}}}, or write {LITERAL_BRACES} for two plain braces")
    })?;
    Ok((inside.parse()?, rest))
}

impl FromStr for Text {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, false)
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
