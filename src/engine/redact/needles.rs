//! Finds any of a large set of strings in a text. It takes little more room than they do, and a sort to build.

use std::ops::Range;

use super::automaton::OPENING;

/// No needle is shorter.
const START: usize = 6;

/// Each needle has a number, by which its owner knows it.
pub struct Needles {
    sorted: Vec<(Box<str>, u32)>,
    /// A bit for each hash of a needle's start, so that most places in a text need no search.
    starts: Vec<u64>,
}

fn shared_length(left: &[u8], right: &[u8]) -> usize {
    left.iter().zip(right).take_while(|(left, right)| left == right).count()
}

impl Needles {
    pub fn new(needles: impl Iterator<Item = (String, u32)>) -> Self {
        let long_enough = needles.filter(|(needle, _)| needle.len() >= START);
        let mut sorted: Vec<(Box<str>, u32)> = long_enough.map(|(needle, number)| (needle.into(), number)).collect();
        sorted.sort_unstable();
        let mut needles = Self { starts: vec![0; sorted.len().next_power_of_two()], sorted: Vec::new() };
        for (needle, _) in &sorted {
            let (word, bit) = needles.bit_of(needle.as_bytes());
            needles.starts[word] |= bit;
        }
        Self { sorted, ..needles }
    }

    fn bit_of(&self, text: &[u8]) -> (usize, u64) {
        let start = text[..START].iter().fold(0, |start, byte| start << 8 | u64::from(*byte));
        let hash = start.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24;
        ((hash >> 6) as usize & (self.starts.len() - 1), 1 << (hash & 63))
    }

    /// The longest needle at each place that has one, and its number. The ranges may overlap.
    pub fn find(&self, text: &str) -> impl Iterator<Item = (Range<usize>, u32)> {
        let (bytes, mut at) = (text.as_bytes(), 0);
        std::iter::from_fn(move || {
            while at + START <= bytes.len() && !self.sorted.is_empty() {
                let (start, (word, bit)) = (at, self.bit_of(&bytes[at..]));
                at += 1;
                if self.starts[word] & bit != 0
                    && let Some((length, number)) = self.at_start_of(&bytes[start..])
                {
                    // A needle that repeats itself would otherwise be followed again from each of its bytes.
                    at = at.max(start + length.saturating_sub(OPENING));
                    return Some((start..text.floor_char_boundary(start + length), number));
                }
            }
            None
        })
    }

    /// A long needle counts for as far as the text agrees with it, since a limit may have cut it short.
    fn at_start_of(&self, mut text: &[u8]) -> Option<(usize, u32)> {
        let agreement =
            |at: usize, text| self.sorted.get(at).map(|(it, number)| (shared_length(it.as_bytes(), text), *number));
        while text.len() >= START {
            let after = self.sorted.partition_point(|(needle, _)| needle.as_bytes() <= text);
            let before = agreement(after.wrapping_sub(1), text);
            if let Some(long) = before.max(agreement(after, text)).filter(|(length, _)| *length >= OPENING) {
                return Some(long);
            }
            let (length, number) = before?;
            if length == self.sorted[after - 1].0.len() {
                return Some((length, number));
            }
            // Any shorter needle that fits is also the start of that one.
            text = &text[..length];
        }
        None
    }
}
