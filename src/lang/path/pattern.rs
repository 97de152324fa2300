//! The regular expressions of a filter's `match` and `search` (RFC 9485).

use crate::lang::regex::Regex;

/// `None` if it is not valid, in which case it matches nothing.
pub fn compile(source: &str, is_anchored: bool) -> Option<Regex> {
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
    if is_anchored { Regex::new(&format!(r"\A(?:{translated})\z")).ok() } else { Some(regex) }
}
