//! A line of YAML that is half typed, made whole enough to parse.

use crate::types::CURSOR;

/// Ways to write the line with [`CURSOR`] in it, the likeliest first.
pub fn lines(before: &str, after: &str) -> Vec<String> {
    let (whole, closers) = closed(before);
    let mut all = vec![
        format!("{before}{CURSOR}{after}"),
        format!("{whole}{CURSOR}{closers}"),
        format!("{before}{CURSOR}: ~{after}"),
        format!("{whole}{CURSOR}: ~{closers}"),
    ];
    // A word by itself would be read as the value of the line above.
    if !before.contains(':') && !after.contains(':') && closers.is_empty() {
        all.rotate_left(3);
    }
    all
}

/// The start of a line, with the quote that a bare `{{` lacks, and what closes all that is open in it.
fn closed(start: &str) -> (String, String) {
    let (mut line, mut open, mut is_at_value) = (String::new(), Vec::new(), true);
    let mut rest = start.chars();
    while let Some(c) = rest.next() {
        let (next, is_in_flow) = (rest.clone().next(), !open.is_empty());
        match (open.last(), c) {
            (Some('"'), '\\') => line.extend([c].into_iter().chain(rest.next())),
            (Some('\''), '\'') if next == Some(c) => line.extend([c].into_iter().chain(rest.next())),
            (Some(&quote @ ('"' | '\'')), _) => {
                open.truncate(open.len() - usize::from(c == quote));
                line.push(c);
            }
            (_, '{') if is_at_value && next == Some('{') => {
                let quoted = rest.as_str().replace('\'', "''");
                return (format!("{line}'{{{quoted}"), ['\''].into_iter().chain(open.into_iter().rev()).collect());
            }
            _ => {
                match c {
                    '"' | '\'' if is_at_value => open.push(c),
                    '{' if is_at_value => open.push('}'),
                    '[' if is_at_value => open.push(']'),
                    '}' | ']' => drop(open.pop()),
                    _ => {}
                }
                is_at_value = match c {
                    ' ' | '\t' | '{' | '[' => is_at_value,
                    '-' => is_at_value && next == Some(' '),
                    ':' => next == Some(' '),
                    ',' => is_in_flow,
                    _ => false,
                };
                line.push(c);
            }
        }
    }
    (line, open.into_iter().rev().collect())
}
