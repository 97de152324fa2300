//! Expressions that do not parse or have an unknown name, each reported at the place inside it.

use std::str::FromStr;

use serde::de::IgnoredAny;

use super::diagnostic::Report;
use super::locate;
use super::outline::holds_steps;
use super::yaml::{Node, Shape};
use crate::lang::{Condition, Expr, Flaw, Member, Template, Text, UrlTemplate};

/// The fields of a map that are not evaluated for an item.
const BESIDE_THE_ITEMS: [&str; 6] = ["if", "approval", "items", "items_path", "output", "undo"];

/// The fields that are no bodies, and have fields with expressions of their own.
const WITH_FIELDS: [&str; 9] =
    ["approval", "choices", "retry", "poll", "pages", "concurrency", "dedupe", "debounce", "cancel_on"];

#[derive(Clone, Copy)]
struct Syntax {
    /// Whether all of a string is an expression, as against its placeholders.
    is_bare: bool,
    /// What is wrong with a string where these aliases are in reach.
    fault: fn(&str, &[&str]) -> Option<String>,
}

const EXPR: Syntax = Syntax { is_bare: true, fault: |text, aliases| fault::<Expr>(text, aliases, |it| vec![it]) };
const CONDITION: Syntax = Syntax { is_bare: true, fault: |text, aliases| fault(text, aliases, Condition::exprs) };
const TEMPLATE: Syntax = Syntax { is_bare: false, fault: |text, aliases| fault(text, aliases, Template::exprs) };
const TEXT: Syntax =
    Syntax { is_bare: false, fault: |text, aliases| fault::<Text>(text, aliases, |it| it.exprs().collect()) };
const URL: Syntax = Syntax {
    is_bare: false,
    fault: |text, aliases| fault::<UrlTemplate>(text, aliases, |it| it.text().exprs().collect()),
};

fn fault<T: FromStr<Err = String>>(text: &str, aliases: &[&str], exprs: fn(&T) -> Vec<&Expr>) -> Option<String> {
    match text.parse() {
        Ok(parsed) => exprs(&parsed).into_iter().find_map(|expr| expr.unknown_name(aliases)).map(|flaw| flaw.message),
        Err(problem) => Some(problem),
    }
}

/// `around` are the aliases of the maps around the node.
pub(super) fn pinpoint(node: &mut Node, around: &[&str], report: &mut Report) {
    let alias = node.get("as").and_then(Node::text).map(String::from);
    let for_item = alias.as_deref().map(|alias| [around, &[alias]].concat());
    match &mut node.shape {
        Shape::List(items) => items.iter_mut().for_each(|item| pinpoint(item, around, report)),
        Shape::Map(fields) => {
            for field in fields {
                let (key, value) = (field.key.as_str(), &mut field.value);
                let aliases = for_item.as_deref().filter(|_| !BESIDE_THE_ITEMS.contains(&key)).unwrap_or(around);
                if holds_steps(key) || WITH_FIELDS.contains(&key) {
                    pinpoint(value, aliases, report);
                } else if let Some(syntax) = syntax_of(key, value) {
                    check_strings(value, syntax, !matches!(value.shape, Shape::Scalar { .. }), aliases, report);
                }
            }
        }
        Shape::Scalar { .. } => {}
    }
}

fn syntax_of(key: &str, value: &Node) -> Option<Syntax> {
    Some(match key {
        "when" | "condition" | "filter" | "match" | "if" | "succeed_if" | "until" => CONDITION,
        "items_path" | "timestamp_path" | "idempotency_key" | "event_type" => EXPR,
        "items" | "split" if value.text().is_some_and(is_bare_expression) => EXPR,
        "input" | "output" | "transform" | "result" | "query" | "items" | "split" | "reply" => {
            if matches!(value.shape, Shape::Scalar { .. }) { TEMPLATE } else { TEXT }
        }
        "headers" | "error" | "seconds" | "key" | "message" | "exclude" | "title" | "labels" => TEXT,
        "url" => URL,
        _ => return None,
    })
}

/// Whether a string that lies along this way from a step or a resource is all an expression, or has them only in
/// placeholders. `None` if it holds none.
pub fn is_bare_at(holder: &Node, way: &[Member]) -> Option<bool> {
    let (first, rest) = way.split_first()?;
    match (first, holder.at_member(first)?) {
        (Member::Key(key), value) if !WITH_FIELDS.contains(&&**key) => Some(syntax_of(key, value)?.is_bare),
        (_, inner) => is_bare_at(inner, rest),
    }
}

/// As against a template, which may be a list in JSON that is no valid CEL.
fn is_bare_expression(items: &str) -> bool {
    let is_json_list = items.starts_with('[') && serde_json::from_str::<IgnoredAny>(items).is_ok();
    !is_json_list && !items.contains("{{")
}

fn check_strings(node: &mut Node, syntax: Syntax, is_nested: bool, aliases: &[&str], report: &mut Report) {
    match &mut node.shape {
        Shape::List(items) => items.iter_mut().for_each(|item| check_strings(item, syntax, true, aliases, report)),
        Shape::Map(fields) => {
            fields.iter_mut().for_each(|it| check_strings(&mut it.value, syntax, true, aliases, report));
        }
        // Decoding finds the faults of paths. Only CEL is worth reading twice.
        Shape::Scalar { text, .. } if !is_nested && flaws(text, syntax, aliases).next().is_none() => {}
        Shape::Scalar { text, .. } => {
            let Some(problem) = (syntax.fault)(text, aliases).filter(|_| !report.is_full()) else { return };
            // An unknown name may come before the syntax error that parsing has met, and tells more.
            let is_the_cause = |(inside, flaw): &(&str, Flaw)| {
                flaw.message == problem || inside.parse::<Expr>().is_err_and(|it| it == problem)
            };
            let cause = flaws(text, syntax, aliases).find(is_the_cause);
            match cause {
                Some((_, flaw)) => report.error(locate::in_scalar(node, flaw.span, report.source), flaw.message),
                None if is_nested => report.error(node.at, problem),
                None => return,
            }
            // A string among others becomes one that parses, so that the rest of its field can still be decoded.
            // One by itself becomes one that does not, so that decoding leaves the field out.
            node.shape = Shape::Scalar { text: if is_nested { "$" } else { "{{" }.into(), plain: false };
            if !is_nested {
                report.excuse(node.at);
            }
        }
    }
}

/// Each expression of the text that has a flaw, as far as they can be told apart. The span is in the whole text.
fn flaws<'a>(text: &'a str, syntax: Syntax, aliases: &[&str]) -> impl Iterator<Item = (&'a str, Flaw)> {
    let (whole, with_placeholders) = if syntax.is_bare { (Some((0, text)), "") } else { (None, text) };
    whole.into_iter().chain(Text::insides(with_placeholders)).filter_map(move |(at, inside)| {
        let Flaw { span, message } = Expr::flaw_in(inside, aliases)?;
        let at = at + inside.len() - inside.trim_start().len();
        Some((inside, Flaw { span: at + span.start..at + span.end, message }))
    })
}
