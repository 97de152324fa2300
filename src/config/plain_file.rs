//! A config file's YAML documents to the resources that they declare.

use std::sync::Arc;

use super::compiled::Compiled;
use super::decode::decode;
use super::diagnostic::{Position, Report, SourceFile};
use super::yaml::{self, Field, Node, Shape};
use super::{Surroundings, resource, secret_file, vars};
use crate::base::{suggestion, unknown};
use crate::model::{HANDLERS, Kind, Limits, Name};

const SECTIONS: [&str; 10] =
    ["namespace", "vars", "sources", "connections", "workflows", "handlers", "hooks", "principals", "roles", "trees"];
pub(super) const QHOOK_SETTINGS: [&str; 5] = ["database", "server", "api", "delivery", "worker"];
const QHOOK_UNSUPPORTED: [&str; 2] = ["queues", "alerts"];
const NOT_OURS: &str = "if this is not a hookwright file, list it in .hookwrightignore";

pub(super) fn compile(source: &Arc<SourceFile>, surroundings: &Surroundings, limits: &Limits) -> Compiled {
    let mut report = Report::new(source);
    let documents = yaml::parse(&mut report, limits);
    let mut unread: Vec<Kind> = Kind::all().filter(|_| documents.is_none()).collect();
    let (mut resources, mut budget, mut has_vars) = (Vec::new(), limits.max_file_bytes, false);
    for mut document in documents.into_iter().flatten().filter(|document| !document.is_null()) {
        if let Some(section) = document.get_mut("vars") {
            has_vars |= !vars::read(section, &mut report).is_empty();
            section.shape = Shape::Map(Vec::new());
        }
        if let Err(at) = surroundings.vars.substitute(&mut document, &mut budget) {
            report.error(at, "the variables expand to more than a file may hold (limits.max_file_bytes)");
            unread.extend(Kind::all());
            break;
        }
        let namespace = namespace_of(&mut document, &mut report);
        let namespace = namespace.unwrap_or_else(|| {
            unread.push(Kind::Workflow);
            Name::fixed("default")
        });
        for (kind, fields) in sections(document, &mut unread, &mut report) {
            // One more than the limit is enough for the tree to be refused.
            let room = limits.max_resources.saturating_add(1).saturating_sub(resources.len());
            let declare = |field| resource::declare(kind, field, &namespace, surroundings, &mut report);
            resources.extend(fields.into_iter().take(room).filter_map(declare));
        }
    }
    resources.shrink_to_fit();
    report.added += limits.max_file_bytes - budget;
    Compiled {
        source: source.clone(),
        resources,
        overgrowth: report.overgrowth(),
        diagnostics: report.found,
        unread,
        has_vars,
        seal: None,
        typed: Default::default(),
    }
}

/// `None` if the one that is given cannot be used.
fn namespace_of(document: &mut Node, report: &mut Report) -> Option<Name> {
    let declared: Option<Name> = document.get_mut("namespace").map_or(Some(None), |node| decode(node, report))?;
    if declared.as_deref() == Some(HANDLERS) {
        report.error(document.place_of("namespace"), "the namespace handlers is reserved; choose another");
        return None;
    }
    Some(declared.unwrap_or(Name::fixed("default")))
}

fn sections(document: Node, unread: &mut Vec<Kind>, report: &mut Report) -> Vec<(Kind, Vec<Field>)> {
    let Shape::Map(fields) = document.shape else {
        report.error(document.at, format!("a config document is a mapping with keys such as workflows; {NOT_OURS}"));
        return Vec::new();
    };
    if let Some(Field { at, .. }) = fields.iter().find(|field| secret_file::is_misplaced(field)) {
        let hint = "put them in a file named *.sops.yaml, and encrypt that with sops";
        report.error_unquoted(*at, format!("secrets cannot be declared here; {hint}, or {NOT_OURS}"));
        unread.push(Kind::Secret);
        return Vec::new();
    }
    if let Some(at) = foreign_key(&fields) {
        let hint =
            if fields.iter().any(|field| field.key == "tests") { "name a file of tests *.test.yaml" } else { NOT_OURS };
        report.error(at, format!("this document has none of hookwright's sections; {hint}"));
        return Vec::new();
    }
    let mut sections = Vec::new();
    for Field { key, at, value } in fields {
        match Kind::all().find(|kind| kind.section() == key) {
            Some(_) if value.is_null() => {}
            Some(kind) => match value.shape {
                Shape::Map(resources) => sections.push((kind, resources)),
                _ => {
                    let hint = format!("put each {kind}'s name on a line, as a key, and indent its fields under that");
                    report.error(value.at, format!("{key} is a mapping by name; {hint}"));
                    unread.push(kind);
                }
            },
            None if SECTIONS.contains(&&*key) || key.starts_with("x-") => {}
            None if QHOOK_SETTINGS.contains(&&*key) => {
                report.warning(at, format!("qhook's {key} section is ignored; daemon settings go in hookwright.toml"));
            }
            None if QHOOK_UNSUPPORTED.contains(&&*key) => {
                report.error(at, format!("qhook's {key} section is unsupported; remove it"));
            }
            None if !suggestion(&key, SECTIONS).is_empty() => {
                report.error(at, unknown("key", &key, &SECTIONS));
                unread.extend(Kind::all().filter(|kind| !suggestion(&key, [&*kind.section()]).is_empty()));
            }
            None => {
                let known = SECTIONS.join(", ");
                report.error(at, format!("unknown key {key:?}; indent it under one of {known}, or start it with x-"));
            }
        }
    }
    sections
}

/// The first unknown key of a document in which nothing looks like ours.
fn foreign_key(fields: &[Field]) -> Option<Position> {
    let is_ours =
        |key: &str| key == "secrets" || QHOOK_UNSUPPORTED.contains(&key) || !suggestion(key, SECTIONS).is_empty();
    let is_neutral = |key: &str| key.starts_with("x-") || QHOOK_SETTINGS.contains(&key);
    // A Compose file's `services` is as close to `sources` as a typo would be.
    if fields.iter().any(|field| field.key != "services" && is_ours(&field.key)) {
        return None;
    }
    fields.iter().find(|field| !is_neutral(&field.key)).map(|field| field.at)
}
