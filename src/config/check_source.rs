//! One source: how it verifies requests, and what it makes of them.

use http::HeaderName;

use super::check_fields::check_field_table;
use super::check_template::check_list;
use super::check_uses::{Moment, check_before_run};
use super::decode::decode;
use super::diagnostic::Report;
use super::yaml::Node;
use crate::base::suggestion;
use crate::model::schedule::{Flaw, Schedule};
use crate::model::webhook::{Scheme, holds_a_credential};
use crate::model::{Source, SourceType};
use crate::types::Documents;

pub(super) fn load(node: &mut Node, documents: &Documents, report: &mut Report) -> Option<Source> {
    if let Some(word) = node.get("type").and_then(Node::text) {
        let Ok(r#type) = word.parse::<SourceType>() else {
            let hint = suggestion(word, SourceType::WORDS.iter().copied());
            let hint = if hint.is_empty() { "; use event, webhook or cron" } else { &hint };
            report.error(node.place_of("type"), format!("the source type {word:?} is unsupported{hint}"));
            return None;
        };
        let table: Vec<_> = SourceType::all().map(|it| (it.as_str(), it.fields())).collect();
        check_field_table(node, "source", r#type.as_str(), &table, r#type.required_fields(), report);
    }
    let mut source: Source = decode(node, report)?;
    super::documents::load_source(&mut source, node, documents, report);
    check_proof(&source, node, report);
    if source.vouches_for_users {
        check_vouching(&source, node, report);
    }
    check_headers(&source, node, report);
    source.headers = source.headers.iter().map(|name| name.to_ascii_lowercase()).collect();
    for flaw in source.schedule.iter().flat_map(Schedule::flaws) {
        match flaw {
            Flaw::Error(message) => report.error(node.place_of("schedule"), message),
            Flaw::Warning(message) => report.warning(node.place_of("schedule"), message),
        }
    }
    check_before_run(&source.event_type, node, "event_type", Moment::Arrival, report);
    if let Some(split) = &source.split {
        check_before_run(split.exprs(), node, "split", Moment::Arrival, report);
        if split.sole_placeholder().is_none() {
            check_list(split, node, "split", &[], report);
        }
    }
    Some(source)
}

fn check_vouching(source: &Source, node: &Node, report: &mut Report) {
    if source.verify.is_some_and(|scheme| scheme != Scheme::Slack) {
        report.error(node.place_of_key("vouches_for_users"), "only a source with verify: slack can vouch for users");
    }
    if source.secret.as_ref().is_some_and(|text| text.secrets().all(|secret| secret.default.is_some())) {
        let message = "whoever can read this file could approve as anyone; write ${NAME}, with no default";
        report.error(node.place_of("secret"), message);
    }
}

fn check_proof(source: &Source, node: &Node, report: &mut Report) {
    if let Some(secret) = &source.secret {
        if secret.exprs().next().is_some() {
            report.error(node.place_of("secret"), "a secret cannot hold a placeholder");
        } else if secret.secrets().next().is_none() {
            let message =
                "whoever can read this file can sign events; write ${NAME}, and set it with `hookwright secret set`";
            report.warning(node.place_of("secret"), message);
        }
    }
    let Some(scheme) = source.verify.filter(|scheme| *scheme != Scheme::Hmac) else { return };
    for field in Source::HMAC_FIELDS.into_iter().filter(|field| node.get(field).is_some()) {
        let takers = if field == "header" { "hmac and token" } else { "hmac" };
        if (scheme, field) != (Scheme::Token, "header") {
            report.error(node.place_of_key(field), format!("verify: {scheme} takes no {field}; that is for {takers}"));
        }
    }
}

fn check_headers(source: &Source, node: &Node, report: &mut Report) {
    let kept = node.items_of("headers").iter().map(|name| (name, true));
    for (written, is_kept) in kept.chain(node.get("header").map(|name| (name, false))) {
        let Some(text) = written.text() else { continue };
        let is_the_proof = source.header.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(text));
        match text.parse::<HeaderName>() {
            Err(_) => report.error(written.at, format!("{text:?} is not a header's name")),
            Ok(name) if is_kept && (is_the_proof || holds_a_credential(name.as_str())) => {
                report.error(written.at, format!("{text} may hold a credential, so it cannot be kept; remove it"));
            }
            Ok(_) => {}
        }
    }
}
