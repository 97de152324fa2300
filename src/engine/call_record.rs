//! What is kept of one attempt at a call. It is redacted, and is part of the store's format.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::Redactor;
use crate::base::{Document, Duration, Json, Time, is_default};
use crate::model::{Encoding, ErrorType, Method};

/// Of an answer, and of the part of a request that is nowhere else on record.
pub const LONGEST_BODY: usize = 64 << 10;
/// So many bytes of a request are looked for at a time, and so often.
const PROBE: usize = 32;
const MOST_PROBES: usize = 32;
const SHORTEST_SLICE: usize = 128;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CallRecord {
    pub step: String,
    #[serde(skip_serializing_if = "is_default")]
    pub item: Option<String>,
    pub visit: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub round: u32,
    pub attempt: u32,
    pub at: Time,
    #[serde(skip_serializing_if = "is_default")]
    pub method: Method,
    #[serde(skip_serializing_if = "is_default")]
    pub rpc: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub encoding: Encoding,
    pub url: String,
    /// Without those that follow from the rest.
    pub headers: BTreeMap<String, String>,
    /// Set if it has sent a secret. Each stands as this, its name in hex, and an `x`, which no data can pass for.
    #[serde(skip_serializing_if = "is_default")]
    pub marker: Option<String>,
    /// Set if its step is sensitive, and so has kept no bodies.
    #[serde(skip_serializing_if = "is_default")]
    pub is_hidden: bool,
    pub status: Option<u16>,
    pub duration: Duration,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<FailureRecord>>,
    /// As JSON, before any `encoding`.
    #[serde(skip)]
    pub body: Option<Excerpt<Arc<Document>>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FailureRecord {
    pub r#type: ErrorType,
    pub message: String,
    /// Whether no connection was made.
    pub is_unsent: bool,
    pub headers: Option<BTreeMap<String, String>>,
    /// As JSON. One that is cut short is a string.
    pub body: Option<String>,
    pub is_cut: bool,
}

impl FailureRecord {
    /// A secret may have been set since it was recorded.
    pub fn redacted_body(&self, redactor: &Redactor) -> Option<Json> {
        Some(redactor.json(&Json::from_text(self.body.clone()?).ok()?))
    }
}

/// A text, most of which may be slices of documents. `D` says where one of those is.
#[derive(Clone, Serialize, Deserialize)]
pub struct Excerpt<D> {
    /// It is stored by itself.
    #[serde(skip)]
    pub text: String,
    /// Each with the offset in `text` at which it belongs.
    pub slices: Vec<(usize, D, Range<usize>)>,
    pub is_cut: bool,
}

impl<D> Default for Excerpt<D> {
    fn default() -> Self {
        Self { text: String::new(), slices: Vec::new(), is_cut: false }
    }
}

impl<D> Excerpt<D> {
    fn push(&mut self, text: &str) {
        let room = if self.is_cut { 0 } else { LONGEST_BODY - self.text.len() };
        self.text.push_str(&text[..text.floor_char_boundary(room)]);
        self.is_cut |= text.len() > room;
    }

    fn push_slice(&mut self, document: D, range: Range<usize>) {
        self.slices.extend((!self.is_cut).then_some((self.text.len(), document, range)));
    }
}

impl Excerpt<Arc<Document>> {
    /// Finds what a request has taken whole from the run's documents, wherever a template has put it.
    pub fn of(text: &str, sources: &[&Arc<Document>]) -> Self {
        let (mut excerpt, mut done, mut at, mut stride) = (Self::default(), 0, 0, PROBE);
        for _ in 0..if sources.is_empty() { 0 } else { MOST_PROBES } {
            let Some(probe) = text.as_bytes().get(at..at + PROBE) else { break };
            let finder = Finder::new(probe);
            let hits =
                sources.iter().flat_map(|it| finder.find_iter(it.text().as_bytes()).take(4).map(move |hit| (*it, hit)));
            let matches = hits.map(|(source, hit)| (source, hit, widened(text, done, at, source.text(), hit)));
            match matches.max_by_key(|(.., range)| range.len()).filter(|(.., range)| range.len() >= SHORTEST_SLICE) {
                Some((source, hit, range)) => {
                    excerpt.push(&text[done..range.start]);
                    excerpt.push_slice(source.clone(), hit + range.start - at..hit + range.end - at);
                    (done, at, stride) = (range.end, range.end, PROBE);
                }
                None => (at, stride) = (at + stride, stride * 2),
            }
        }
        excerpt.push(&text[done..]);
        excerpt
    }

    /// The slices of a document that `locate` does not know become text.
    pub fn located<D>(&self, mut locate: impl FnMut(&Arc<Document>) -> Option<D>) -> Excerpt<D> {
        let (mut located, mut done) = (Excerpt::default(), 0);
        for (at, document, range) in &self.slices {
            located.push(&self.text[std::mem::replace(&mut done, *at)..*at]);
            match locate(document) {
                Some(place) => located.push_slice(place, range.clone()),
                None => located.push(&document.text()[range.clone()]),
            }
        }
        located.push(&self.text[done..]);
        Excerpt { is_cut: located.is_cut || self.is_cut, ..located }
    }

    /// `None` if it does not fit its documents.
    pub fn whole(&self) -> Option<String> {
        let (mut whole, mut done) = (String::new(), 0);
        for (at, document, range) in &self.slices {
            whole.extend([self.text.get(std::mem::replace(&mut done, *at)..*at)?, document.text().get(range.clone())?]);
        }
        Some(whole + self.text.get(done..)?)
    }
}

/// The part of `text` around `at`, from `first` on, that `source` has around `hit`.
fn widened(text: &str, first: usize, at: usize, source: &str, hit: usize) -> Range<usize> {
    let (ours, theirs) = (text.as_bytes(), source.as_bytes());
    let before = ours[first..at].iter().rev().zip(theirs[..hit].iter().rev()).take_while(|(a, b)| a == b).count();
    let chunks = ours[at..].chunks_exact(PROBE).zip(theirs[hit..].chunks_exact(PROBE)).take_while(|(a, b)| a == b);
    let most = PROBE * chunks.count();
    let rest = ours[at + most..].iter().zip(&theirs[hit + most..]).take_while(|(a, b)| a == b).count();
    text.ceil_char_boundary(at - before)..text.floor_char_boundary(at + most + rest)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn any_text_comes_back_whole_and_what_it_has_copied_takes_no_room() {
        let random = &mut StdRng::seed_from_u64(1);
        let mut words = |most: usize| -> String {
            (0..random.random_range(most / 2..most))
                .map(|_| ['a', 'é', 'è', '語', '🙂'][random.random_range(0..5)])
                .collect()
        };
        for _ in 0..200 {
            let [one, other] = [(); 2].map(|()| Json::of(&words(4000)).flattened());
            let own = [(); 3].map(|()| words(60));
            let part = &other.text()[other.text().ceil_char_boundary(100)..];
            let text = [&own[0], one.text(), &own[1], part, &own[2]].concat();
            let excerpt = Excerpt::of(&text, &[&other, &one]);
            assert!(excerpt.text.len() <= own.concat().len());
            assert_eq!(excerpt.whole().unwrap(), text);
            let partly = excerpt.located(|it| Arc::ptr_eq(it, &one).then(|| it.clone()));
            assert_eq!((partly.slices.len(), partly.whole().unwrap()), (1, text));
        }
    }

    #[test]
    fn what_is_nowhere_else_is_cut_at_the_limit() {
        let text = "語".repeat(LONGEST_BODY);
        let excerpt = Excerpt::of(&text, &[]);
        assert!(excerpt.is_cut && excerpt.text.len() > LONGEST_BODY - 3 && text.starts_with(&excerpt.text));
    }
}
