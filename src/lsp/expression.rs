//! The start of an expression, up to the cursor: what is being typed there, and a whole expression that says the same.

use std::sync::LazyLock;

use regex::Regex;

use crate::lang::Expr;
use crate::types::CURSOR;

pub enum Typing<'t> {
    /// A variable or a function, where these loop variables are in reach.
    Name(Vec<&'t str>),
    /// A field or a method. `receiver` is the word before the dot.
    Member { receiver: &'t str, expr: Option<Expr> },
    /// A string, which is a key in brackets or else a value.
    String { is_key: bool, expr: Option<Expr> },
}

/// A bracket that is open, where it is, and how many `?` inside it still lack their `:`.
struct Open {
    closer: &'static str,
    at: usize,
    questions: usize,
}

pub fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Also gives the part of the word that has been typed.
pub fn read(start: &str) -> (Typing<'_>, &str) {
    let (mut open, mut quote) = (vec![Open { closer: "", at: 0, questions: 0 }], None);
    let mut letters = start.char_indices();
    while let Some((at, c)) = letters.next() {
        let depth = open.len();
        let inner = &mut open[depth - 1];
        match (quote, c) {
            (Some(_), '\\') => drop(letters.next()),
            (Some((_, own)), _) => quote = quote.filter(|_| c != own),
            (_, '\'' | '"' | '`') => quote = Some((at, c)),
            (_, '(') => open.push(Open { closer: ")", at, questions: 0 }),
            (_, '[') => open.push(Open { closer: "]", at, questions: 0 }),
            (_, '{') => open.push(Open { closer: "}", at, questions: 0 }),
            (_, ')' | ']' | '}') if depth > 1 => drop(open.pop()),
            (_, '?') if !start[..at].trim_end().ends_with(['.', '[', '{', ',']) => inner.questions += 1,
            (_, ':') => inner.questions = inner.questions.saturating_sub(1),
            _ => {}
        }
    }
    let closers = String::from_iter(open.iter().rev().map(|it| " : 0".repeat(it.questions) + it.closer));
    if let Some((at, _)) = quote {
        let (before, typed) = (&start[..at], &start[at + 1..]);
        let is_key = before
            .trim_end_matches('?')
            .strip_suffix('[')
            .is_some_and(|it| it.ends_with(|c| is_in_word(c) || "])".contains(c)));
        return (Typing::String { is_key, expr: format!("{before}'{CURSOR}'{closers}").parse().ok() }, typed);
    }
    let before = start.trim_end_matches(is_in_word);
    let typed = &start[before.len()..];
    let Some(holder) = before.trim_end_matches('?').strip_suffix('.') else {
        return (Typing::Name(open.iter().skip(1).flat_map(|it| bound_at(start, it.at)).collect()), typed);
    };
    // A call that still lacks an argument does not parse, and the selection by itself does.
    let chain = &before[before.trim_end_matches(|c| is_in_word(c) || ".?$".contains(c)).len()..];
    let wholes =
        [format!("{before}{CURSOR}{closers}"), format!("{before}{CURSOR}, 0{closers}"), format!("{chain}{CURSOR}")];
    let receiver = &holder[holder.trim_end_matches(|c| is_in_word(c) || c == '.').len()..];
    (Typing::Member { receiver, expr: wholes.iter().find_map(|it| it.parse().ok()) }, typed)
}

/// The variables of a loop whose bracket is here.
fn bound_at(text: &str, bracket: usize) -> impl Iterator<Item = &str> {
    static BINDING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\(\s*([A-Za-z_]\w*)\s*,(?:\s*([A-Za-z_]\w*)\s*,)?").expect("this is a valid pattern")
    });
    let is_method = text[..bracket].trim_end_matches(is_in_word).ends_with('.');
    let found = BINDING.captures(&text[bracket..]).filter(|_| is_method);
    found.into_iter().flat_map(|found| [1, 2].map(|at| found.get(at))).flatten().map(|it| it.as_str())
}
