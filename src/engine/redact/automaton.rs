//! Finds the secrets in a text, in one fast pass. It takes too much room and time to build for any large set.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use aho_corasick::AhoCorasick;
use regex_automata::MatchKind;
use regex_automata::util::prefilter::Prefilter;

/// A longer needle is searched for by this much of its start, and then followed for as long as the text agrees. That
/// keeps the automaton small, and finds a needle that a limit has cut short.
pub const OPENING: usize = 256;
/// So much of each needle is enough to rule out nearly every text.
const START: usize = 12;

#[derive(Clone, Debug)]
pub struct Automaton {
    /// It uses SIMD where it can. The automaton's own prefilter looks for single bytes, which JSON is full of.
    starts: Option<Prefilter>,
    openings: AhoCorasick,
    needles: Vec<String>,
}

impl Automaton {
    pub fn new(needles: impl Iterator<Item = String>) -> Self {
        let needles: Vec<String> = needles.collect();
        let cut = |length| needles.iter().map(move |needle: &String| &needle[..needle.floor_char_boundary(length)]);
        let starts = Prefilter::new(MatchKind::LeftmostFirst, &Vec::from_iter(BTreeSet::from_iter(cut(START))));
        let openings = AhoCorasick::builder().prefilter(false).build(cut(OPENING));
        let openings = openings.expect("the limit on a secret keeps the needles far below the automaton's");
        Self { starts, openings, needles }
    }

    pub fn finds_any(&self, text: &str) -> bool {
        let may_find = |starts: &Prefilter| starts.find(text.as_bytes(), (0..text.len()).into()).is_some();
        self.starts.as_ref().is_none_or(may_find) && self.openings.is_match(text)
    }

    /// Each needle's position in the list, and where it stands in the text. The ranges may overlap.
    pub fn find(&self, text: &str) -> impl Iterator<Item = (usize, Range<usize>)> {
        // A needle that repeats itself would otherwise be followed again from each of its bytes.
        let mut followed_to = HashMap::new();
        self.openings.find_overlapping_iter(text).filter_map(move |hit| {
            let needle = hit.pattern().as_usize();
            let rest = &self.needles[needle][hit.len()..];
            if rest.is_empty() {
                return Some((needle, hit.range()));
            }
            let end = followed_to.entry(needle).or_insert(0);
            if hit.end() <= *end {
                return None;
            }
            let agreeing = rest.bytes().zip(text[hit.end()..].bytes()).take_while(|(ours, theirs)| ours == theirs);
            *end = text.floor_char_boundary(hit.end() + agreeing.count());
            Some((needle, hit.start()..*end))
        })
    }
}
