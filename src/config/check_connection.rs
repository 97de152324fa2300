//! One connection: its address, its credentials and its defaults.

use super::check_call::{check_attempts, check_headers};
use super::check_fields::check_field_table;
use super::check_uses::check_on_response;
use super::decode::decode;
use super::diagnostic::Report;
use super::yaml::Node;
use crate::base::Duration;
use crate::lang::{Text, UrlTemplate};
use crate::model::{Auth, AuthType, Connection, drop_defaults};
use crate::types::Documents;

/// The fields that are credentials, as against names and certificates.
const CREDENTIALS: [&str; 5] = ["token", "password", "client_secret", "private_key", "key"];

pub(super) fn load(node: &mut Node, documents: &Documents, report: &mut Report) -> Option<Connection> {
    if let Some(auth) = node.get_mut("auth")
        && let Some(r#type) = auth.get("type").and_then(Node::text).and_then(|word| word.parse::<AuthType>().ok())
    {
        let table: Vec<_> = AuthType::all().map(|it| (it.as_str(), it.fields())).collect();
        check_field_table(auth, "credential", r#type.as_str(), &table, r#type.required_fields(), report);
    }
    let mut connection: Connection = decode(node, report)?;
    drop_defaults(&mut connection.timeout, &mut connection.retry);
    let Connection { url, auth, headers, retry, timeout, succeed_if, max_concurrency, tls, .. } = &connection;
    check_base(url, node, "url", report);
    super::documents::check_connection(&connection, node, documents, report);
    check_headers(node, report);
    check_texts([("url", url.text())].into_iter().chain(headers.values().map(|text| ("headers", text))), node, report);
    if let Some((auth, holder)) = auth.as_ref().zip(node.get("auth")) {
        check_auth(auth, holder, report);
        let given = node.fields_of("headers");
        for header in given.iter().filter(|header| header.key.eq_ignore_ascii_case("authorization")) {
            report.error(header.at, "auth sets Authorization; remove one of the two");
        }
    }
    if let Some(holder) = node.get("tls").filter(|_| tls.texts().next().is_some()) {
        check_texts(tls.texts(), holder, report);
        if tls.certificate.is_some() != tls.key.is_some() {
            report.error(holder.at, "a client's certificate and its key go together; give both");
        }
        if url.to_string().starts_with("http:") {
            report.error(node.place_of_key("tls"), "tls has no effect on plain HTTP; start the url with https://");
        }
    }
    if let Some((retry, holder)) = retry.as_ref().zip(node.get("retry")) {
        check_attempts(retry, holder, report);
        check_on_response(retry.r#if.as_ref(), holder, "if", report);
    }
    check_on_response(succeed_if.as_ref(), node, "succeed_if", report);
    if *timeout == Some(Duration::ZERO) {
        report.error(node.place_of("timeout"), "a timeout of 0 would fail every attempt");
    }
    if *max_concurrency == Some(0) {
        report.error(node.place_of("max_concurrency"), "max_concurrency is at least 1");
    }
    Some(connection)
}

fn check_base(url: &UrlTemplate, holder: &Node, field: &str, report: &mut Report) {
    let written = url.to_string();
    let authority = written.split_once("://").and_then(|(_, rest)| rest.split(['/', '?', '#']).next());
    if !url.is_absolute() {
        report.error(holder.place_of(field), "this is a whole address; start it with http:// or https://");
    } else if authority.is_some_and(|authority| authority.contains('@')) {
        report.error(holder.place_of(field), "this address cannot hold a user or a password; give those under auth");
    }
}

fn check_texts<'a>(texts: impl Iterator<Item = (&'static str, &'a Text)>, holder: &Node, report: &mut Report) {
    for (field, text) in texts {
        let (at, is_literal) = (holder.place_of(field), text.secrets().next().is_none());
        let is_pem = matches!(field, "private_key" | "key" | "ca" | "certificate");
        if text.exprs().next().is_some() {
            report.error(at, "a connection is the same for every run, so it cannot hold a placeholder");
        } else if is_literal && is_pem && !text.to_string().contains("-----BEGIN ") {
            report.error(at, format!("{field} is PEM text, not the name of a file; paste it, or write ${{NAME}}"));
        } else if is_literal && CREDENTIALS.contains(&field) && !text.to_string().is_empty() {
            report.warning(at, format!("whoever can read this file has the {field}; write ${{NAME}} for a secret"));
        }
    }
}

fn check_auth(auth: &Auth, node: &Node, report: &mut Report) {
    check_texts(auth.texts(), node, report);
    auth.token_url.iter().for_each(|url| check_base(url, node, "token_url", report));
    if auth.audience.as_ref().is_some_and(|audience| audience.trim().is_empty()) {
        report.error(node.place_of("audience"), "the audience cannot be empty");
    }
    if auth.r#type != AuthType::Oauth2 {
        return;
    }
    if auth.client_secret.is_some() == auth.private_key.is_some() {
        report.error(node.place_of("type"), "oauth2 needs exactly one of \"client_secret\" and \"private_key\"");
    }
    for (field, goes_with) in [("client_auth", "client_secret"), ("key_id", "private_key")] {
        if node.get(field).is_some() && node.get(goes_with).is_none() {
            report.error(node.place_of_key(field), format!("{field} has no effect without {goes_with}; remove it"));
        }
    }
}
