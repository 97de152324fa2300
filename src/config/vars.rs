//! `${NAME}`: variables, which are replaced on loading, and the places where any other name may stand for a secret.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::diagnostic::{Diagnostics, Position, Report, SourceFile};
use super::outline::holds_steps;
use super::yaml::{Node, Shape};
use crate::base::suggestion;
use crate::lang::{Reference, SecretRef, next_reference};
use crate::model::Literal;

/// The fields whose text leaves the daemon, or is a key.
const TAKE_SECRETS: [&str; 11] =
    ["url", "query", "headers", "sign", "input", "transform", "secret", "tls", "token", "username", "ssh_key"];
/// Those of a connection's `auth` that take none.
const PLAIN_IN_AUTH: [&str; 5] = ["type", "scopes", "audience", "client_auth", "key_id"];
/// Shorter names are often one letter apart on purpose.
const SHORTEST_TELLING_NAME: usize = 5;

#[derive(Clone, PartialEq)]
struct Var {
    text: String,
    plain: bool,
}

pub(super) struct Declaration {
    name: String,
    at: Position,
    var: Var,
}

/// The variables that the root gives a tree.
pub type Given = BTreeMap<String, Literal>;

impl Declaration {
    /// A number or a boolean is one only if it stays as it was typed.
    pub fn into_given(self) -> (String, Literal) {
        let Var { text, plain } = self.var;
        let typed = text.parse::<Value>().ok().filter(|value| plain && (value.is_number() || value.is_boolean()));
        (self.name, Literal(typed.filter(|value| *value.to_string() == *text).unwrap_or(text.into())))
    }
}

#[derive(Default, PartialEq)]
pub(super) struct Vars {
    by_name: BTreeMap<String, Var>,
    /// Whether a broken file may declare more.
    is_partial: bool,
}

/// The variables of a file's YAML documents. Their faults are reported later, with the file's others.
pub(super) fn declared_in(documents: &[Node], source: &SourceFile) -> Vec<Declaration> {
    let mut report = Report::new(source);
    let sections = documents.iter().filter_map(|document| document.get("vars"));
    sections.flat_map(|section| read(section, &mut report)).collect()
}

pub(super) fn read(section: &Node, report: &mut Report) -> Vec<Declaration> {
    if !matches!(section.shape, Shape::Map(_)) && !section.is_null() {
        report.error(section.at, "vars is a mapping from names to plain values");
    }
    let mut declarations = Vec::new();
    for field in section.fields() {
        let Shape::Scalar { text, plain } = &field.value.shape else {
            report.error(field.value.at, "a variable is a plain value; use a YAML anchor for a list or a mapping");
            continue;
        };
        if !SecretRef::is_name(&field.key) {
            report
                .error(field.at, format!("{:?} is not a valid name; use ASCII letters, digits, _, - and .", field.key));
        } else if secrets(text).next().is_some() {
            report.error(field.value.at, "a variable cannot refer to another or to a secret; write $${ for a plain ${");
        }
        let var = Var { text: field.value.text().unwrap_or_default().into(), plain: *plain && !field.value.is_null() };
        declarations.push(Declaration { name: field.key.clone(), at: field.at, var });
    }
    declarations
}

fn secrets(mut text: &str) -> impl Iterator<Item = SecretRef> {
    let references = std::iter::from_fn(move || {
        let (range, reference) = next_reference(text)?;
        text = &text[range.end..];
        Some(reference)
    });
    references.filter_map(|reference| if let Reference::Named(secret) = reference { Some(secret) } else { None })
}

/// Whether the `input` of a step or a branch stays inside the daemon, for one of those that take it at least.
fn makes_a_payload(node: &Node) -> bool {
    let has_steps = |node: &Node| node.get("steps").is_some_and(|steps| !steps.is_null());
    matches!(node.get("type").and_then(Node::text), Some("pass" | "workflow"))
        || has_steps(node)
        || node.items_of("branches").iter().any(|branch| has_steps(branch) && branch.get("input").is_none())
}

impl Vars {
    pub fn gather<'a>(
        files: impl Iterator<Item = (&'a SourceFile, Option<&'a [Declaration]>)>,
        given: &Given,
        found: &mut Diagnostics,
    ) -> Self {
        let (mut vars, mut places) = (Self::default(), HashMap::new());
        for (name, Literal(value)) in given {
            let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
            vars.by_name.insert(name.clone(), Var { text, plain: !value.is_string() });
        }
        for (source, declarations) in files {
            vars.is_partial |= declarations.is_none();
            for Declaration { name, at, var } in declarations.unwrap_or_default() {
                if let Some(first) = places.insert(name, source.place(*at)) {
                    let message = format!("the variable {name} is declared twice; it is also at {first}");
                    found.errors.push(source.diagnostic(*at, message));
                } else if given.contains_key(name) {
                    let message = format!("the root gives this tree the variable {name}; remove one of the two");
                    found.errors.push(source.diagnostic(*at, message));
                }
                vars.by_name.insert(name.clone(), var.clone());
            }
        }
        vars
    }

    /// Replaces variables in every key and scalar. `budget` is how many bytes they may still add.
    pub fn substitute(&self, node: &mut Node, budget: &mut usize) -> Result<(), Position> {
        match &mut node.shape {
            Shape::Scalar { text, plain } => *plain &= self.replace(text, budget).ok_or(node.at)?,
            Shape::List(items) => items.iter_mut().try_for_each(|item| self.substitute(item, budget))?,
            Shape::Map(fields) => {
                for field in fields {
                    self.replace(&mut field.key, budget).ok_or(field.at)?;
                    self.substitute(&mut field.value, budget)?;
                }
            }
        }
        Ok(())
    }

    pub fn filled(&self, text: &str, mut budget: usize) -> String {
        let mut text = text.to_owned();
        self.replace(&mut text, &mut budget);
        text
    }

    /// Returns whether all that was put in was unquoted, so that a variable can be a number or a boolean.
    fn replace(&self, text: &mut String, budget: &mut usize) -> Option<bool> {
        let (mut replaced, mut rest, mut plain) = (String::new(), text.as_str(), true);
        while let Some((range, reference)) = next_reference(rest) {
            match &reference {
                Reference::Named(named) if let Some(var) = self.by_name.get(&named.name) => {
                    let value = named.default.as_ref().filter(|_| var.text.is_empty()).unwrap_or(&var.text);
                    *budget = budget.checked_sub(value.len())?;
                    plain &= var.plain;
                    replaced.extend([&rest[..range.start], value]);
                }
                _ => replaced.push_str(&rest[..range.end]),
            }
            rest = &rest[range.end..];
        }
        if rest.len() < text.len() {
            *text = replaced + rest;
        }
        Some(plain)
    }

    /// Reports each field of a resource, step or branch in which a secret could enter a payload.
    pub fn forbid_misplaced_secrets(&self, node: &Node, report: &mut Report) {
        match &node.shape {
            Shape::List(items) => items.iter().for_each(|item| self.forbid_misplaced_secrets(item, report)),
            Shape::Map(fields) => {
                for field in fields {
                    match field.key.as_str() {
                        key if holds_steps(key) => self.forbid_misplaced_secrets(&field.value, report),
                        "input" if makes_a_payload(node) => self.forbid_secrets(&field.value, report),
                        "proto_files" => {}
                        "schema" if field.value.text().is_none() => {}
                        "auth" => {
                            let plain = PLAIN_IN_AUTH.into_iter().filter_map(|key| field.value.get(key));
                            plain.for_each(|value| self.forbid_secrets(value, report));
                            self.warn_of_misspellings(&field.value, report);
                        }
                        key if TAKE_SECRETS.contains(&key) => self.warn_of_misspellings(&field.value, report),
                        _ => self.forbid_secrets(&field.value, report),
                    }
                }
            }
            Shape::Scalar { .. } => {}
        }
    }

    /// A misspelt variable is a valid name for a secret, and would show only when the call is made.
    fn warn_of_misspellings(&self, node: &Node, report: &mut Report) {
        for SecretRef { name, .. } in secrets(node.text().unwrap_or_default()) {
            let is_one_slip_away = |var: &&String| {
                var.len() >= SHORTEST_TELLING_NAME
                    && var.len().abs_diff(name.len()) <= 1
                    && strsim::osa_distance(&var.to_lowercase(), &name.to_lowercase()) <= 1
            };
            if let Some(var) = self.by_name.keys().find(is_one_slip_away) {
                report.warning(node.at, format!("${{{name}}} names a secret; did you mean the variable {var:?}?"));
            }
        }
        match &node.shape {
            Shape::List(items) => items.iter().for_each(|item| self.warn_of_misspellings(item, report)),
            _ => node.fields().iter().for_each(|field| self.warn_of_misspellings(&field.value, report)),
        }
    }

    fn forbid_secrets(&self, node: &Node, report: &mut Report) {
        let mut check = |text: &str, at| match secrets(text).next() {
            Some(_) if self.is_partial => report.excuse(at),
            Some(SecretRef { name, .. }) if !report.is_full() => {
                let mut hint = suggestion(&name, self.by_name.keys().map(String::as_str));
                if hint.is_empty() {
                    hint = "; declare it under vars, since a secret may stand only in a call's url, query, headers, \
                            sign and input, in a source's secret, in a connection's address and credentials, and in a \
                            tree's credentials"
                        .into();
                }
                report.sole_error(at, format!("${{{name}}} is not a variable, and a secret cannot stand here{hint}"));
            }
            _ => {}
        };
        node.text().into_iter().for_each(|text| check(text, node.at));
        node.fields().iter().for_each(|field| check(&field.key, field.at));
        match &node.shape {
            Shape::List(items) => items.iter().for_each(|item| self.forbid_secrets(item, report)),
            _ => node.fields().iter().for_each(|field| self.forbid_secrets(&field.value, report)),
        }
    }
}
