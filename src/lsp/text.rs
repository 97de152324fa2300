//! Places in a text. Findings count characters from 1, and editors count UTF-16 units from 0.

use gen_lsp_types as lsp;

use crate::config::diagnostic::{Position, SourceFile};

pub fn line_of(source: &SourceFile, line: u32) -> &str {
    source.text_from(line).split('\n').next().unwrap_or_default()
}

pub fn units(text: &str) -> u32 {
    text.encode_utf16().count() as u32
}

/// `text` is the line. It may have been cut short.
pub fn range(text: &str, Position { line, column, width }: Position) -> lsp::Range {
    let at = |characters: u32| {
        let wide = text.chars().take(characters as usize).filter(|c| c.len_utf16() > 1).count();
        lsp::Position { line: line.saturating_sub(1), character: characters + wide as u32 }
    };
    let start = column.saturating_sub(1);
    lsp::Range { start: at(start), end: at(start + width) }
}

/// The offset of a cursor, which is at the end of its line if it is past that.
pub fn offset(source: &SourceFile, at: lsp::Position) -> usize {
    let number = at.line.saturating_add(1);
    let (line, mut passed) = (line_of(source, number), 0);
    let within = line.char_indices().find(|(_, c)| {
        passed += c.len_utf16() as u32;
        passed > at.character
    });
    source.text.len() - source.text_from(number).len() + within.map_or(line.len(), |(at, _)| at)
}
