//! JSON for reading. It is laid out from its text and never parsed into numbers, so every digit stays as it came.

use std::cell::Cell;

use maud::{Markup, html};

use super::parts::excerpt;
use crate::base::Json;

/// About how many bytes of one value are shown, and of all the folded values of a page.
const MOST_OF_ONE: usize = 16 << 10;
const MOST_OF_PAGE: usize = 256 << 10;
/// What a folded value gets when the page has no room left.
const LEAST_OF_ONE: usize = 400;
/// Deeper levels are not indented further, so that the text grows no faster than the value.
const DEEPEST_INDENT: usize = 16;
const PREVIEW_LENGTH: usize = 120;

/// Strings, other scalars and single punctuation marks, without the space between them.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let length = match rest.bytes().next()? {
            b'{' | b'}' | b'[' | b']' | b',' | b':' => 1,
            b'"' => {
                let mut is_escaped = true;
                let is_end = |byte| {
                    !std::mem::replace(&mut is_escaped, false) && {
                        is_escaped = byte == b'\\';
                        byte == b'"'
                    }
                };
                rest.bytes().position(is_end).map_or(rest.len(), |end| end + 1)
            }
            _ => rest.find([',', '}', ']', ' ', '\t', '\r', '\n']).unwrap_or(rest.len()),
        };
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}

/// Letters that the sender escaped are shown as letters. What would reorder or hide text is shown as an escape, so
/// that an approver reads what is there.
fn legible(string: &str) -> String {
    let plain = serde_json::from_str::<String>(string).and_then(|text| serde_json::to_string(&text));
    crate::base::unmasked(plain.as_deref().unwrap_or(string))
}

/// Pieces of text, each with its class.
fn pieces(text: &str) -> impl Iterator<Item = (Option<&'static str>, String)> {
    let (mut depth, mut tokens) = (0, tokens(text).peekable());
    let line = |depth: usize| format!("\n{}", "  ".repeat(depth.min(DEEPEST_INDENT)));
    std::iter::from_fn(move || {
        let token = tokens.next()?;
        Some(match token {
            "{" | "[" => match tokens.next_if(|next| matches!(*next, "}" | "]")) {
                Some(close) => (None, format!("{token}{close}")),
                None => {
                    depth += 1;
                    (None, format!("{token}{}", line(depth)))
                }
            },
            "}" | "]" => {
                depth -= 1;
                (None, line(depth) + token)
            }
            "," => (None, format!(",{}", line(depth))),
            ":" => (None, ": ".into()),
            _ if tokens.peek() == Some(&":") => (Some("key"), legible(token)),
            _ if token.starts_with('"') => (Some("string"), legible(token)),
            _ => (Some("scalar"), token.into()),
        })
    })
}

/// Up to about `room` bytes of them. The flag says whether that is all.
fn lay_out(text: &str, mut room: usize) -> (Vec<(Option<&'static str>, String)>, bool) {
    let mut shown = Vec::new();
    for (class, piece) in pieces(text) {
        if piece.len() > room {
            shown.push((class, format!("{}…", &piece[..piece.floor_char_boundary(room)])));
            return (shown, false);
        }
        room -= piece.len();
        shown.push((class, piece));
    }
    (shown, true)
}

/// All of a value, as a document of its own.
pub fn whole(json: &Json) -> String {
    pieces(&json.text()).map(|(_, piece)| piece).chain(["\n".into()]).collect()
}

fn preview(text: &str) -> String {
    let (pieces, _) = lay_out(text, PREVIEW_LENGTH * 8);
    let text: String = pieces.into_iter().map(|(_, piece)| piece).collect();
    excerpt(&text.lines().map(str::trim_start).collect::<Vec<_>>().join(" "), PREVIEW_LENGTH)
}

/// Shows the values of one page.
pub struct Values {
    room: Cell<usize>,
}

impl Default for Values {
    fn default() -> Self {
        Self { room: MOST_OF_PAGE.into() }
    }
}

impl Values {
    /// `whole` is the address of all of it. One that is open is what its page is about, and so never lacks room.
    pub fn show(&self, label: &str, json: &Json, whole: &str, is_open: bool) -> Markup {
        let room = if is_open { MOST_OF_ONE } else { self.room.get().clamp(LEAST_OF_ONE, MOST_OF_ONE) };
        let text = json.text();
        let (pieces, is_whole) = lay_out(&text, room);
        self.room.update(|room| room.saturating_sub(pieces.iter().map(|(_, piece)| piece.len()).sum()));
        html! {
            details.value open[is_open] {
                summary { span.label { (label) } span.preview { (preview(&text)) } }
                pre tabindex="0" {
                    @for (class, piece) in &pieces {
                        @if let Some(class) = class { span class=(class) { (piece) } } @else { (piece) }
                    }
                }
                @if !is_whole { a.whole href=(whole) { "Open all " (text.len()) " bytes" } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str, room: usize) -> (String, bool) {
        let (pieces, is_whole) = lay_out(text, room);
        (pieces.into_iter().map(|(_, piece)| piece).collect(), is_whole)
    }

    #[test]
    fn the_layout_is_the_usual_one() {
        let text = "{ \"a\\\\\" :[1 ,{},[ ],\"x\\\",:]\"],\r\n\"\":{\"b\":null}}";
        let usual = serde_json::to_string_pretty(&text.parse::<serde_json::Value>().unwrap()).unwrap();
        assert_eq!(shown(text, 1000), (usual, true));
    }

    #[test]
    fn numbers_keep_their_spelling_and_strings_become_legible() {
        let text = r#"[1234567890123456789012345,1.10,1E400,"gr\u00f6\u00dfer\u202e"]"#;
        assert_eq!(preview(text), r#"[ 1234567890123456789012345, 1.10, 1E400, "größer\u202e" ]"#);
    }

    #[test]
    fn a_long_value_is_cut_between_letters() {
        assert_eq!(shown("\"ööö\"", 4), ("\"ö…".into(), false));
    }
}
