//! From a place in an expression or a template to the place in the file, past YAML's quotes, escapes and indentation.

use std::ops::Range;

use super::diagnostic::{Position, SourceFile};
use super::yaml::{Field, Node, Shape};
use crate::lang::Member;

/// Quotes and escapes make no more characters in a row than this. A variable may have.
const LONGEST_DETOUR: usize = 4;
/// Past this many bytes of a line, of a scalar or of a field, the field's own place will do.
const LONGEST_SEARCH: usize = 16 * 1024;

/// `expression` is written somewhere in the node. So many `earlier` times of it are passed over.
pub(super) fn in_expression(
    node: &Node,
    (expression, mut earlier): (&str, usize),
    span: &Range<usize>,
    source: &SourceFile,
) -> Position {
    let (mut pending, mut room) = (vec![node], LONGEST_SEARCH);
    while let Some(node) = pending.pop() {
        let text = node.text().unwrap_or_default();
        let Some(left) = room.checked_sub(1 + text.len() + node.items().len() + node.fields().len()) else { break };
        room = left;
        let is_whole = |at: &usize| {
            let (before, after) = (text[..*at].trim_end(), text[at + expression.len()..].trim_start());
            (before.is_empty() && after.is_empty()) || (before.ends_with(['{', '+']) && after.starts_with("}}"))
        };
        for at in text.match_indices(expression).map(|(at, _)| at).filter(is_whole) {
            let Some(left) = earlier.checked_sub(1) else {
                return in_scalar(node, at + span.start..at + span.end, source);
            };
            earlier = left;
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

/// A segment of an address, or a name in its query.
pub(super) fn in_address(node: &Node, word: &str, source: &SourceFile) -> Position {
    let text = node.text().unwrap_or_default();
    let is_whole = |at: &usize| {
        text[..*at].ends_with(['/', '?', '&'])
            && text[at + word.len()..].chars().next().is_none_or(|c| "/?&=#".contains(c))
    };
    let found = text.match_indices(word).map(|(at, _)| at).find(is_whole);
    found.map_or(node.at, |at| in_scalar(node, at..at + word.len(), source))
}

/// As near as the YAML leads, since a template may also be one string. A value that is no scalar is shown by its key.
pub(super) fn at_way(field: &Field, way: &[Member], wants_key: bool, source: &SourceFile) -> Position {
    let (mut heading, mut node) = (field.at, &field.value);
    for member in way {
        let Some(inner) = node.at_member(member) else {
            let key = if let Some(Member::Key(key)) = way.last() { key.as_str() } else { return node.at };
            let quoted = ['"', '\''].into_iter().find_map(|quote| node.text()?.find(&format!("{quote}{key}{quote}")));
            return quoted.map_or(node.at, |at| in_scalar(node, at + 1..at + 1 + key.len(), source));
        };
        heading = if let Member::Key(key) = member { node.place_of_key(key) } else { inner.at };
        node = inner;
    }
    if wants_key || node.text().is_none() { heading } else { node.at }
}
