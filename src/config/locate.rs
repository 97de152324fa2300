//! From a place in an expression to the place in the file, past YAML's quotes, escapes and indentation.

use std::ops::Range;

use super::diagnostic::{Position, SourceFile};
use super::yaml::{Node, Shape};

/// Quotes and escapes make no more characters in a row than this. A variable may have.
const LONGEST_DETOUR: usize = 4;
/// Past this many bytes of a line, of a scalar or of a field, the field's own place will do.
const LONGEST_SEARCH: usize = 16 * 1024;

/// `expression` is written somewhere in the node.
pub(super) fn in_expression(node: &Node, expression: &str, span: &Range<usize>, source: &SourceFile) -> Position {
    let (mut pending, mut room) = (vec![node], LONGEST_SEARCH);
    while let Some(node) = pending.pop() {
        let text = node.text().unwrap_or_default();
        let Some(left) = room.checked_sub(1 + text.len() + node.items().len() + node.fields().len()) else { break };
        room = left;
        let is_whole = |at: &usize| {
            let (before, after) = (text[..*at].trim_end(), text[at + expression.len()..].trim_start());
            (before.is_empty() && after.is_empty()) || (before.ends_with(['{', '+']) && after.starts_with("}}"))
        };
        if let Some(at) = text.match_indices(expression).map(|(at, _)| at).find(is_whole) {
            return in_scalar(node, at + span.start..at + span.end, source);
        }
        match &node.shape {
            Shape::List(items) => pending.extend(items.iter().rev()),
            _ => pending.extend(node.fields().iter().rev().map(|field| &field.value)),
        }
    }
    node.at
}

/// `span` is in the scalar's text. White space may have been folded, so only other characters are lined up.
pub(super) fn in_scalar(node: &Node, span: Range<usize>, source: &SourceFile) -> Position {
    let text = node.text().unwrap_or_default();
    if node.at.column as usize + span.start > LONGEST_SEARCH {
        return node.at;
    }
    // An expression that ends too soon is marked at its last character.
    let start = if span.is_empty() { text[..span.start].trim_end().len().saturating_sub(1) } else { span.start };
    let (mut line, mut column) = (node.at.line, 0);
    let places = source.text_from(line).chars().map(|c| {
        (line, column) = if c == '\n' { (line + 1, 0) } else { (line, column + 1) };
        (c, line, column)
    });
    let mut places = places.skip(node.at.column as usize - 1).filter(|(c, ..)| !c.is_whitespace());
    let wanted = text.char_indices().take_while(|(at, _)| *at <= start).filter(|(_, c)| !c.is_whitespace());
    let mut found = wanted.map(|(_, wanted)| places.by_ref().take(LONGEST_DETOUR).find(|(c, ..)| *c == wanted));
    let last = found.try_fold(None, |_, place| place.map(Some)).flatten();
    let width = text[span].lines().next().map_or(1, |marked| marked.chars().count().max(1) as u32);
    last.map_or(node.at, |(_, line, column)| Position { line, column, width })
}
