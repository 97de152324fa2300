//! Expressions that do not parse, each reported at the place inside it.

use std::str::FromStr;

use super::diagnostic::Report;
use super::locate;
use super::yaml::{Node, Shape};
use crate::lang::{Condition, Expr, Flaw, Template, Text, UrlTemplate};

#[derive(Clone, Copy)]
struct Syntax {
    /// Whether all of a string is an expression, as against its placeholders.
    is_bare: bool,
    fault: fn(&str) -> Option<String>,
}

const fn syntax<T: FromStr<Err = String>>(is_bare: bool) -> Syntax {
    Syntax { is_bare, fault: |text| text.parse::<T>().err() }
}

pub(super) fn pinpoint(node: &mut Node, report: &mut Report) {
    match &mut node.shape {
        Shape::List(items) => items.iter_mut().for_each(|item| pinpoint(item, report)),
        Shape::Map(fields) => {
            for field in fields {
                let (is_nested, value) = (!matches!(field.value.shape, Shape::Scalar { .. }), &mut field.value);
                let syntax = match field.key.as_str() {
                    "steps" | "branches" | "choices" | "retry" | "poll" | "pages" | "concurrency" => {
                        pinpoint(value, report);
                        continue;
                    }
                    "when" | "condition" | "filter" | "if" | "succeed_if" | "until" => syntax::<Condition>(true),
                    "items_path" | "timestamp_path" | "idempotency_key" | "event_type" => syntax::<Expr>(true),
                    "items" if value.text().is_some_and(|text| !text.contains("{{")) => syntax::<Expr>(true),
                    "input" | "output" | "transform" | "result" | "query" | "items" if !is_nested => {
                        syntax::<Template>(false)
                    }
                    "input" | "output" | "transform" | "result" | "query" | "items" => syntax::<Text>(false),
                    "headers" | "error" | "seconds" | "key" => syntax::<Text>(false),
                    "url" => syntax::<UrlTemplate>(false),
                    _ => continue,
                };
                check_strings(value, syntax, is_nested, report);
            }
        }
        Shape::Scalar { .. } => {}
    }
}

/// A string among others is replaced by one that parses, so that the rest of its field can still be decoded.
fn check_strings(node: &mut Node, syntax: Syntax, is_nested: bool, report: &mut Report) {
    match &mut node.shape {
        Shape::List(items) => items.iter_mut().for_each(|item| check_strings(item, syntax, true, report)),
        Shape::Map(fields) => fields.iter_mut().for_each(|it| check_strings(&mut it.value, syntax, true, report)),
        // Decoding finds the faults of paths. Only CEL is worth reading twice.
        Shape::Scalar { text, .. } if !is_nested && first_flaw(text, syntax).is_none() => {}
        Shape::Scalar { text, .. } => {
            let Some(problem) = (syntax.fault)(text).filter(|_| !report.is_full()) else { return };
            let flaw = first_flaw(text, syntax).filter(|flaw| flaw.message == problem);
            if flaw.is_none() && !is_nested {
                return;
            }
            report.error(flaw.map_or(node.at, |flaw| locate::in_scalar(node, flaw.span, report.source)), problem);
            match &mut node.shape {
                Shape::Scalar { text, .. } if is_nested => *text = "$".into(),
                _ => report.excuse(node.at),
            }
        }
    }
}

/// Its span is in the whole text.
fn first_flaw(text: &str, syntax: Syntax) -> Option<Flaw> {
    let flaw_in = |(at, inside): (usize, &str)| {
        let (Flaw { span, message }, at) = (Expr::flaw_in(inside)?, at + inside.len() - inside.trim_start().len());
        Some(Flaw { span: at + span.start..at + span.end, message })
    };
    if syntax.is_bare { flaw_in((0, text)) } else { Text::insides(text).find_map(flaw_in) }
}
