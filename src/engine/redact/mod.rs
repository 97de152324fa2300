//! Takes secrets, tokens and sensitive results out of whatever is recorded.
//!
//! It works on the text of each document, and remembers the outcome there. So a value is searched once, where it
//! enters, and a redacted copy exists only where it differs. With a trial's budget spent, what it returns is worthless.

mod automaton;
mod data;
mod derived;
mod known;
mod needles;
mod sensitive;
mod spellings;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::base::{Document, Json, shortened};
use crate::lang::{Budget, cost};
use crate::model::Failure;
use crate::model::token::{self, Token};
use automaton::Automaton;
pub use derived::Derived;
use known::Known;
pub use sensitive::Sensitive;

pub const REDACTED: &str = "[REDACTED]";
pub const SENSITIVE: &str = "[REDACTED:sensitive]";
const LONGEST_ERROR: usize = 500;
/// An error is searched this far. Even if all of that is redacted, the rest is not shown.
const SEARCHED_ERROR: usize = 64 * 1024;
/// A private key is shorter.
const NEAR_A_CUT: usize = 4096;
/// What it costs to look at each string and number of a document, by the byte.
const REWRITING: usize = 8 * cost::SCAN;

pub struct Redactor {
    /// Tells what this one has found out from what one with other secrets has.
    id: u64,
    /// The token prefixes, of which that of identity tokens is the first, and then every spelling of every secret.
    automaton: Automaton,
    prefixes: usize,
}

/// What a search of a document for secrets and tokens has found.
struct Searched {
    by: u64,
    redacted: Option<Arc<Document>>,
    secrets: BTreeSet<String>,
}

/// A document as it is recorded by runs with these sensitive values.
struct Redacted {
    by: u64,
    sensitive: Sensitive,
    copy: Option<Arc<Document>>,
}

impl Redactor {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        Self::with_prefixes(&token::PREFIXES, secrets)
    }

    /// For what a run goes on with. It leaves our own API, run and callback tokens, which the run may need.
    pub fn of_credentials<'a>(credentials: impl IntoIterator<Item = &'a str>) -> Self {
        Self::with_prefixes(&[], credentials)
    }

    fn with_prefixes<'a>(prefixes: &[&str], secrets: impl IntoIterator<Item = &'a str>) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let prefixes = [&[token::IDENTITY_PREFIX], prefixes].concat();
        let spellings = secrets.into_iter().flat_map(spellings::of_secret);
        let automaton = Automaton::new(prefixes.iter().map(|prefix| String::from(*prefix)).chain(spellings));
        Self { id: COUNT.fetch_add(1, Ordering::Relaxed), automaton, prefixes: prefixes.len() }
    }

    /// For what belongs to no run.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.text_with(text, None)
    }

    pub fn text_of_run<'a>(&self, text: &'a str, sensitive: &Sensitive, budget: &Budget) -> Cow<'a, str> {
        if budget.allows(text.len() * REWRITING) {
            self.text_with(text, sensitive.known(budget).as_ref())
        } else {
            "".into()
        }
    }

    fn text_with<'a>(&self, text: &'a str, known: Option<&Known>) -> Cow<'a, str> {
        let mut jwt_end = 0;
        let hits = self.automaton.find(text).filter_map(|(needle, range)| {
            if needle >= self.prefixes {
                return Some((range, REDACTED));
            }
            if needle == 0 {
                let is_in_jwt = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
                jwt_end = jwt_end.max(range.end);
                jwt_end += text.bytes().skip(jwt_end).take_while(is_in_jwt).count();
                return Some((range.start..jwt_end, REDACTED));
            }
            let range = range.start..range.start + token::LENGTH;
            text.get(range.clone())?.parse::<Token>().is_ok().then_some((range, REDACTED))
        });
        let mut found = Vec::new();
        hits.chain(known.into_iter().flat_map(|known| known.find(text))).for_each(|hit| add_hit(&mut found, hit));
        if found.is_empty() {
            return text.into();
        }
        found.sort_by_key(|(range, _)| range.start);
        let (mut clean, mut done) = (String::new(), 0);
        for (range, mark) in found {
            // A match that overlaps the one before only makes its mark cover more.
            if range.start >= done {
                clean.extend([&text[done..range.start], mark]);
            }
            done = done.max(range.end);
        }
        (clean + &text[done..]).into()
    }

    /// Redacts first and shortens after, so that the cut cannot leave half a secret.
    pub fn failure(&self, failure: Failure, sensitive: &Sensitive, budget: &Budget) -> Failure {
        self.partial_failure(failure, false, sensitive, budget)
    }

    /// `is_cut` says that its message is only the start of a text, and so may end in half a secret. That end is never
    /// shown, however much redaction takes out before it.
    pub fn partial_failure(
        &self,
        mut failure: Failure,
        is_cut: bool,
        sensitive: &Sensitive,
        budget: &Budget,
    ) -> Failure {
        let searched = &failure.message[..failure.message.floor_char_boundary(SEARCHED_ERROR)];
        let clean = self.text_with(searched, sensitive.known(budget).as_ref());
        let shown = if is_cut || searched.len() < failure.message.len() { before_the_cut(&clean) } else { &clean };
        let shown = if shown.is_empty() && !clean.is_empty() { REDACTED } else { shown };
        failure.message = shortened(shown, LONGEST_ERROR);
        failure
    }

    /// The same for words that belong to no run.
    pub fn message(&self, text: &str) -> String {
        self.failure(Failure::data(text), &Sensitive::default(), &Budget::unlimited()).message
    }

    /// For what belongs to no run, or is about to be given to the writer.
    pub fn json(&self, json: &Json) -> Json {
        self.json_with(json, &Sensitive::default(), &Budget::unlimited())
    }

    pub fn json_with(&self, json: &Json, sensitive: &Sensitive, budget: &Budget) -> Json {
        // Runs that have only met secrets then share one copy.
        let adds_nothing = sensitive.is_empty()
            || sensitive.known(budget).is_some_and(|known| known.has_only(|secret| self.text(secret) == REDACTED));
        json.map_documents(&mut |document| {
            let copy = match adds_nothing {
                true => self.search(document, budget).and_then(|found| found.redacted.clone()),
                false => self.without_sensitive(document, sensitive, budget),
            };
            copy.unwrap_or_else(|| document.clone())
        })
    }

    /// Has the run remember the secrets in data that it takes in, since it may outlast their values.
    pub fn learn_secrets(&self, json: &Json, sensitive: &mut Sensitive, budget: &Budget) -> Result<(), String> {
        for found in json.documents().filter_map(|it| self.search(it, budget)).filter(|it| !it.secrets.is_empty()) {
            let bytes = found.secrets.iter().map(String::len).sum();
            sensitive.change(bytes, budget, |draft| found.secrets.iter().for_each(|it| draft.learn_secret(it)))?;
        }
        Ok(())
    }

    fn search(&self, document: &Arc<Document>, budget: &Budget) -> Option<Arc<Searched>> {
        if let Some(found) = document.derived::<Searched>().filter(|found| found.by == self.id) {
            return Some(found);
        }
        let mut found = Searched { by: self.id, redacted: None, secrets: BTreeSet::new() };
        budget.allows(document.text().len() * cost::SCAN).then_some(())?;
        let finds_any = |text: &str| self.automaton.finds_any(text);
        if finds_any(document.text()) || document.escaped_strings().any(|text| finds_any(&text)) {
            budget.allows(document.text().len() * REWRITING).then_some(())?;
            found.redacted = document.replaced(|scalar| {
                let text = Some(&*scalar.text).filter(|text| finds_any(text))?;
                let secrets = self.automaton.find(text).filter(|(needle, _)| *needle >= self.prefixes);
                found.secrets.extend(secrets.map(|(_, range)| text[range].to_owned()));
                changed(self.text(text))
            });
        }
        Some(document.keep_derived(Arc::new(found)))
    }

    fn without_sensitive(
        &self,
        document: &Arc<Document>,
        sensitive: &Sensitive,
        budget: &Budget,
    ) -> Option<Arc<Document>> {
        if let Some(known) =
            document.derived::<Redacted>().filter(|it| it.by == self.id && it.sensitive.is_same(sensitive))
        {
            return known.copy.clone();
        }
        let known = sensitive.known(budget).filter(|_| budget.allows(document.text().len() * REWRITING))?;
        let copy =
            document.replaced(|scalar| match !scalar.is_key && known.has_whole(&scalar.text, scalar.is_number) {
                true => Some(SENSITIVE.into()),
                false => changed(self.text_with(&scalar.text, Some(&known))),
            });
        document.keep_derived(Arc::new(Redacted { by: self.id, sensitive: sensitive.clone(), copy })).copy.clone()
    }
}

/// Of a redacted text that was cut off before, the part that cannot end in half a secret.
pub fn before_the_cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(text.len().saturating_sub(NEAR_A_CUT))]
}

/// Whether something may have been taken out of a value that is on record.
pub fn looks_redacted(json: &Json) -> bool {
    json.documents().any(|document| document.text().contains(REDACTED.trim_end_matches(']')))
}

fn changed(text: Cow<str>) -> Option<String> {
    if let Cow::Owned(text) = text { Some(text) } else { None }
}

/// Hits that overlap are joined as they come, since a text that repeats a needle has one at each byte.
fn add_hit(found: &mut Vec<(Range<usize>, &'static str)>, (range, mark): (Range<usize>, &'static str)) {
    match found.last_mut() {
        Some((last, _)) if last.contains(&range.start) => last.end = last.end.max(range.end),
        _ => found.push((range, mark)),
    }
}
