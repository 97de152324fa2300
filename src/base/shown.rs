//! Users' text, made fit to be shown to people.

use std::fmt::Write;

pub fn shortened(text: &str, letters: usize) -> String {
    text.char_indices().nth(letters).map_or_else(|| text.into(), |(cut, _)| format!("{}…", text[..cut].trim_end()))
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Control characters, those that reorder the text around them, and invisible ones that could hide a change.
pub fn is_deceptive(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{200e}' | '\u{200f}' | '\u{61c}')
        || matches!(c, '\u{200b}' | '\u{2060}' | '\u{feff}')
}

/// Writes the deceptive characters that JSON leaves as they are as `\u` escapes, which in JSON mean the same.
pub fn unmasked(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{7f}'.. if is_deceptive(c) => drop(write!(shown, "\\u{:04x}", u32::from(c))),
            _ => shown.push(c),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_hides_or_reorders_text_is_spelled_out_and_letters_are_left() {
        assert_eq!(unmasked("é\u{202e}\u{200f}\u{2060}\u{61c}\n"), "é\\u202e\\u200f\\u2060\\u061c\n");
    }
}
