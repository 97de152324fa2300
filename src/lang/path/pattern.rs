//! The regular expressions of a filter's `match` and `search` (RFC 9485).

use std::sync::Arc;

use parking_lot::Mutex;
use regex::Regex;

/// The expression may come from the data. It is seldom another for each item, so the last one is kept compiled.
#[derive(Clone, Debug)]
pub struct Pattern {
    is_anchored: bool,
    last: Arc<Mutex<Option<Compiled>>>,
}

#[derive(Debug)]
struct Compiled {
    source: String,
    /// `None` if it is not valid, in which case it matches nothing.
    regex: Option<Regex>,
}

impl Pattern {
    pub fn new(is_anchored: bool) -> Self {
        Self { is_anchored, last: Arc::default() }
    }

    pub fn matches(&self, source: &str, text: &str) -> bool {
        let mut last = self.last.lock();
        last.take_if(|compiled| compiled.source != source);
        let compiled = last.get_or_insert_with(|| Compiled { source: source.into(), regex: self.compile(source) });
        compiled.regex.as_ref().is_some_and(|regex| regex.is_match(text))
    }

    fn compile(&self, source: &str) -> Option<Regex> {
        let (mut translated, mut characters, mut in_class) = (String::new(), source.chars(), false);
        while let Some(c) = characters.next() {
            match c {
                '\\' => translated.extend([c, characters.next()?]),
                '.' if !in_class => translated += "[^\n\r]",
                // The library would take two of either for an operation on sets.
                '&' | '~' => translated.extend(['\\', c]),
                _ => {
                    in_class = c == '[' || (in_class && c != ']');
                    translated.push(c);
                }
            }
        }
        // It is compiled alone first, since the group around it could make sense of a stray `)(`.
        let regex = Regex::new(&translated).ok()?;
        if self.is_anchored { Regex::new(&format!(r"\A(?:{translated})\z")).ok() } else { Some(regex) }
    }
}
