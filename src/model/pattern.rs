//! The `:`-separated patterns that selectors and permissions share.
//!
//! A `*` at the end stands for all remaining segments, or none. Anywhere else it stands for exactly one.

use super::Name;
use crate::base::unknown;

/// A `*` in `key` stands for any one segment, so only a `*` matches it.
pub fn matches<'a>(pattern: &str, key: impl IntoIterator<Item = &'a str>) -> bool {
    let (mut segments, mut key) = (pattern.split(':').peekable(), key.into_iter());
    while let Some(segment) = segments.next() {
        if segment == "*" && segments.peek().is_none() {
            return true;
        }
        if !key.next().is_some_and(|other| segment == "*" || segment == other) {
            return false;
        }
    }
    key.next().is_none()
}

/// Whether `pattern` matches all that `other` matches.
pub fn covers(pattern: &str, other: &str, shapes: &[Shape]) -> bool {
    if other.rsplit(':').next() != Some("*") {
        return matches(pattern, other.split(':'));
    }
    // Keys differ in width, so a row of wildcards may match less than one does: `workflow:*:*:*:*:*` is only approvals.
    let mut keys = expansions(other, shapes).peekable();
    keys.peek().is_some() && keys.all(|key| matches(pattern, key))
}

/// The pattern once for each shape that it can match, at that shape's full width. In these, every `*` stands for
/// exactly one segment.
pub fn expansions<'a>(pattern: &'a str, shapes: &[Shape]) -> impl Iterator<Item = Vec<&'a str>> {
    let domain = pattern.split(':').next().unwrap_or_default();
    let fits = move |shape: &&Shape| (domain == "*" || domain == shape.0) && check(pattern, &[**shape]).is_ok();
    shapes.iter().filter(fits).map(move |(domain, slots)| {
        let given = pattern.split(':').skip(1).chain(std::iter::repeat("*"));
        let rest =
            given.zip(*slots).map(|(segment, slot)| if let Slot::Word(_, [only]) = slot { *only } else { segment });
        std::iter::once(*domain).chain(rest).collect()
    })
}

/// What may stand in one segment of a key.
#[derive(Clone, Copy)]
pub enum Slot {
    Name(&'static str),
    Word(&'static str, &'static [&'static str]),
}

/// The keys of one domain: its first segment, and the slots of the others.
pub type Shape = (&'static str, &'static [Slot]);

/// Refuses a pattern that no key of the given shapes could match.
pub fn check(pattern: &str, shapes: &[Shape]) -> Result<(), String> {
    let segments: Vec<&str> = pattern.split(':').collect();
    for segment in &segments {
        match *segment {
            "" => return Err(format!("{pattern:?} has an empty segment")),
            "*" => {}
            _ if segment.contains('*') => {
                return Err(format!("{segment:?} is a partial wildcard; a * stands for a whole segment"));
            }
            _ => drop(segment.parse::<Name>()?),
        }
    }
    let (domain, rest) = (segments[0], &segments[1..]);
    let candidates: Vec<&Shape> = shapes.iter().filter(|(name, _)| domain == "*" || domain == *name).collect();
    if candidates.is_empty() {
        let mut domains: Vec<&str> = shapes.iter().map(|(name, _)| *name).collect();
        domains.dedup();
        return Err(unknown("domain", domain, &domains));
    }
    let open_ended = segments.last() == Some(&"*");
    let mut problem = None;
    for (_, slots) in &candidates {
        if rest.len() == slots.len() || (open_ended && rest.len() <= slots.len() + 1) {
            let unknown_word = rest.iter().zip(*slots).find_map(|(segment, slot)| match slot {
                Slot::Word(what, words) if *segment != "*" && !words.contains(segment) => {
                    Some(unknown(what, segment, words))
                }
                _ => None,
            });
            match unknown_word {
                None => return Ok(()),
                Some(message) => problem = problem.or(Some(message)),
            }
        }
    }
    Err(problem.unwrap_or_else(|| {
        let forms: Vec<String> = candidates.into_iter().map(describe).collect();
        format!("{pattern:?} has the wrong number of segments; the form is {}", forms.join(" or "))
    }))
}

fn describe((domain, slots): &Shape) -> String {
    slots.iter().fold(domain.to_string(), |form, slot| match slot {
        Slot::Word(_, [only]) => format!("{form}:{only}"),
        Slot::Name(what) | Slot::Word(what, _) => format!("{form}:<{what}>"),
    })
}
