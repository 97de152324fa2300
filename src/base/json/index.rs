//! Where things are in a JSON text that is known to be valid, so that finding one does not take reading all before it.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use foldhash::fast::FixedState;

/// A shorter value is skipped by reading it.
const LONG: usize = 128;
/// An array or an object with more entries gets a table. Of an array's items, every so many are in it.
const WIDE: usize = 64;
/// More white space in a row would slow every look past it.
const LONGEST_GAP: usize = 64;
/// Far more than any limit allows. Indexing stops here, so that the depth of what is refused takes no memory.
const DEEPEST: usize = 4096;

#[derive(Default)]
pub struct Index {
    /// The long values, by their start.
    long: Vec<Range<usize>>,
    /// By the start of their array or object.
    tables: Vec<(usize, Table)>,
    pub escaped: Vec<Range<usize>>,
    pub depth: usize,
    /// Whether it has spaces, or escapes that a writer need not use.
    pub is_loose: bool,
    pub has_long_gap: bool,
    /// Whether an object has a key twice, or two with one hash.
    pub has_repeats: bool,
}

enum Table {
    Items {
        count: usize,
        starts: Vec<usize>,
    },
    /// The hash and the start of each key, sorted.
    Keys(RandomState, Vec<(u64, usize)>),
}

/// An item, or a field with its key as it is written.
pub struct Entry {
    pub key: Range<usize>,
    pub value: Range<usize>,
}

impl Index {
    pub fn of(text: &str) -> Self {
        let (bytes, mut index, mut at) = (text.as_bytes(), Self::default(), 0);
        // Each array or object that is open: its place in `long`, its commas so far, and its place in `keys`.
        let (mut open, mut wide) = (Vec::<(usize, usize, usize)>::new(), Vec::new());
        let (mut keys, mut last_string) = (Vec::new(), 0..0);
        let run_end =
            |from: usize, is_part: fn(&u8) -> bool| from + bytes[from..].iter().take_while(|it| is_part(it)).count();
        while let Some(byte) = bytes.get(at) {
            let start = at;
            at += 1;
            match byte {
                b'"' => {
                    let mut is_escaped = false;
                    at = string_end(bytes, start, |escape| {
                        is_escaped = true;
                        index.is_loose |= matches!(escape, b'u' | b'/');
                    });
                    index.escaped.extend(is_escaped.then_some(start..at));
                    index.long.extend((at - start >= LONG).then_some(start..at));
                    last_string = start..at;
                }
                // A collision only sets `has_repeats`, so a weak hash will do.
                b':' => keys.push(FixedState::default().hash_one(&*decode(&text[last_string.clone()]))),
                b'-' | b'0'..=b'9' => {
                    at = run_end(at, |byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'));
                    index.long.extend((at - start >= LONG).then_some(start..at));
                }
                b'[' | b'{' if open.len() == DEEPEST => return Self { depth: usize::MAX / 2, ..Self::default() },
                b'[' | b'{' => {
                    open.push((index.long.len(), 0, keys.len()));
                    index.long.push(start..start);
                    index.depth = index.depth.max(open.len());
                }
                b']' | b'}' => {
                    let Some((place, commas, first_key)) = open.pop() else { continue };
                    keys[first_key..].sort_unstable();
                    index.has_repeats |= keys[first_key..].windows(2).any(|pair| pair[0] == pair[1]);
                    keys.truncate(first_key);
                    index.long[place].end = at;
                    wide.extend((commas >= WIDE).then_some(index.long[place].start));
                    if index.long[place].len() < LONG {
                        index.long.truncate(place);
                    }
                }
                b',' => open.last_mut().into_iter().for_each(|(_, commas, _)| *commas += 1),
                b' ' | b'\t' | b'\r' | b'\n' => {
                    at = run_end(at, u8::is_ascii_whitespace);
                    index.is_loose = true;
                    index.has_long_gap |= at - start > LONGEST_GAP;
                }
                _ => {}
            }
        }
        wide.sort_unstable();
        index.tables = wide.into_iter().map(|start| (start, index.make_table(text, start))).collect();
        index
    }

    fn make_table(&self, text: &str, start: usize) -> Table {
        if text.as_bytes()[start] == b'[' {
            let mut count = 0;
            let all = self.entries(text, start).inspect(|_| count += 1).enumerate();
            let starts = all.filter(|(at, _)| at % WIDE == 0).map(|(_, item)| item.value.start).collect();
            return Table::Items { count, starts };
        }
        let hasher = RandomState::new();
        let keys = self.entries(text, start).map(|it| (hasher.hash_one(&*decode(&text[it.key.clone()])), it.key.start));
        let mut keys: Vec<_> = keys.collect();
        keys.sort_unstable();
        Table::Keys(hasher, keys)
    }

    fn table(&self, start: usize) -> Option<&Table> {
        self.tables.binary_search_by_key(&start, |(start, _)| *start).ok().map(|at| &self.tables[at].1)
    }

    /// Those of the array or object that starts here.
    pub fn entries<'a>(&'a self, text: &'a str, start: usize) -> impl Iterator<Item = Entry> + 'a {
        self.entries_from(text, start + 1, text.as_bytes()[start] == b'{')
    }

    fn entries_from<'a>(&'a self, text: &'a str, mut at: usize, has_keys: bool) -> impl Iterator<Item = Entry> + 'a {
        let bytes = text.as_bytes();
        let token_from = |from: usize| {
            let gap = bytes[from..].iter().take_while(|byte| matches!(byte, b',' | b':') || byte.is_ascii_whitespace());
            from + gap.count()
        };
        // The next long value, so that the others need no search.
        let mut next = self.long.partition_point(|long| long.start < at);
        let mut skip = move |start: usize| match self.long.get(next).filter(|long| long.start == start) {
            Some(long) => {
                next += 1;
                if self.long.get(next).is_some_and(|inner| inner.start < long.end) {
                    next += self.long[next..].partition_point(|inner| inner.start < long.end);
                }
                long.clone()
            }
            None => start..value_end(bytes, start),
        };
        std::iter::from_fn(move || {
            let start = token_from(at);
            if matches!(bytes.get(start)?, b']' | b'}') {
                return None;
            }
            let key = if has_keys { skip(start) } else { start..start };
            let value = skip(token_from(key.end));
            at = value.end;
            Some(Entry { key, value })
        })
    }

    /// Of a key that is repeated, the last counts.
    pub fn field(&self, text: &str, object: usize, key: &str) -> Option<Range<usize>> {
        let is_it = |entry: &Entry| spells(&text[entry.key.clone()], key);
        let found = match self.table(object) {
            Some(Table::Keys(hasher, keys)) => {
                let hash = hasher.hash_one(key);
                let alike = keys[..keys.partition_point(|(other, _)| *other <= hash)].iter().rev();
                let starts = alike.take_while(|(other, _)| *other == hash).map(|(_, start)| *start);
                starts.filter_map(|start| self.entries_from(text, start, true).next()).find(is_it)
            }
            _ if self.has_repeats => self.entries(text, object).filter(is_it).last(),
            _ => self.entries(text, object).find(is_it),
        };
        found.map(|entry| entry.value)
    }

    pub fn item(&self, text: &str, array: usize, position: usize) -> Option<Range<usize>> {
        let (from, skipped) = match self.table(array) {
            Some(Table::Items { starts, .. }) => (*starts.get(position / WIDE)?, position % WIDE),
            _ => (array + 1, position),
        };
        self.entries_from(text, from, false).nth(skipped).map(|entry| entry.value)
    }

    pub fn count(&self, text: &str, start: usize) -> usize {
        match self.table(start) {
            Some(Table::Items { count, .. }) => *count,
            Some(Table::Keys(_, keys)) => keys.len(),
            None => self.entries(text, start).count(),
        }
    }
}

/// `on_escape` is given the character after each backslash.
pub fn string_end(bytes: &[u8], start: usize, mut on_escape: impl FnMut(u8)) -> usize {
    let mut at = start + 1;
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found + 1;
        if bytes[at - 1] == b'"' {
            return at;
        }
        on_escape(bytes.get(at).copied().unwrap_or_default());
        at += 1;
    }
    bytes.len()
}

fn value_end(bytes: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start, 0);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at, drop) - 1,
            b'[' | b'{' => depth += 1,
            b']' | b'}' | b',' | b' ' | b'\t' | b'\r' | b'\n' if depth == 0 => break,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
        if depth == 0 && matches!(byte, b'"' | b']' | b'}') {
            break;
        }
    }
    at
}

/// Where each string and number is.
pub fn scalars(text: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = at + bytes[at..].iter().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9'))?;
        at = value_end(bytes, start);
        Some(start..at)
    })
}

/// Whether a string, with its quotes, has this content. Its length or its first letter mostly spares decoding it.
pub fn spells(written: &str, content: &str) -> bool {
    (content.len()..=content.len() * r"\u0000".len()).contains(&(written.len() - 2))
        && content.bytes().next().is_none_or(|first| [first, b'\\'].contains(&written.as_bytes()[1]))
        && decode(written) == content
}

/// The content of a string that is written with its quotes.
pub fn decode(written: &str) -> Cow<'_, str> {
    match memchr::memchr(b'\\', written.as_bytes()) {
        None => written.get(1..written.len() - 1).unwrap_or_default().into(),
        Some(_) => serde_json::from_str::<String>(written).unwrap_or_default().into(),
    }
}
