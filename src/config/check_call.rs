//! The call of a step, a branch or a handler.

use std::collections::HashSet;

use super::check_template::check_value_template;
use super::diagnostic::Report;
use super::yaml::{Field, Node};
use super::{check_grpc, outline};
use crate::base::Duration;
use crate::lang::{Condition, Expr, Root, Template, Variable};
use crate::model::{Attempts, Call, Encoding, Protocol, Repeat, Retry};

/// Headers that describe the connection or that the engine vouches for.
const OWN_HEADERS: [&str; 6] = [
    "content-length",
    "transfer-encoding",
    "connection",
    "x-hookwright-run",
    "x-hookwright-step",
    "x-hookwright-attempt",
];

/// `step` is the node of the step or the handler, from which a `branch` has some of its fields.
pub(super) fn check_call(call: &Call, step: &Node, branch: Option<usize>, aliases: &[&str], report: &mut Report) {
    let node = branch.and_then(|at| step.items_of("branches").get(at)).unwrap_or(step);
    let own_input = outline::field_of(node, None, "input");
    check_grpc::check_input(call, own_input, report);
    check_address(call, node, report);
    check_headers(node, report);
    let retry = outline::field_of(step, branch, "retry").map_or(node, |it| &it.value);
    check_attempts(call.retry(None), retry, report);
    if call.retry(None).r#if.is_some() && matches!(call.protocol, Protocol::Grpc(_)) {
        report.error(retry.place_of("if"), "retry.if reads an HTTP response; for gRPC, list the statuses under errors");
    }
    check_terms(call, node, aliases, report);
    if call.timeout == Some(Duration::ZERO) {
        report.error(step.place_of("timeout"), "a timeout of 0 would fail every attempt");
    }
    if call.signing_key().is_some_and(|key| key.exprs().next().is_some()) {
        report.error(node.place_of("sign"), "a signing key cannot hold a placeholder; write ${NAME}");
    }
    if let Some(Field { key, value, .. }) = own_input.filter(|it| !call.method().takes_body() && !it.value.is_null()) {
        let (method, hint) = (call.method(), "put its values into the url's query, or give another method");
        let message = format!("{key} is not sent, since a {method} has no body; {hint}");
        report.warning(value.at, message);
    }
    let is_text = matches!(call.protocol, Protocol::Http { encoding: Encoding::Text, .. });
    if call.input.as_ref().is_some_and(|input| input.is_prose() && !is_text) {
        let hint =
            "write JSON text or a YAML mapping, with values as {{ payload.id }}; plain words need encoding: text";
        report.error(own_input.map_or(node.at, |it| it.value.at), format!("the template does not make JSON; {hint}"));
    }
}

pub(super) fn check_headers(node: &Node, report: &mut Report) {
    let mut seen = HashSet::new();
    for header in node.fields_of("headers") {
        let (name, lowercase) = (&header.key, header.key.to_lowercase());
        if http::HeaderName::try_from(name).is_err() {
            report.error(header.at, format!("{name:?} is not a valid header name"));
        } else if OWN_HEADERS.contains(&&*lowercase) {
            report.error(header.at, format!("hookwright sets {name} itself; remove it"));
        } else if !seen.insert(lowercase) {
            report.error(header.at, format!("the header {name} is repeated"));
        } else if header.value.text().is_some_and(|value| http::HeaderValue::from_bytes(value.as_bytes()).is_err()) {
            report.error(header.value.at, "a header value cannot hold a line break");
        }
    }
}

pub(super) fn check_attempts(retry: &Retry, node: &Node, report: &mut Report) {
    let is_at_once = retry.interval.min(retry.max_interval) == Duration::ZERO;
    let problem = match retry.max {
        Attempts::AtMost(0) => Some("max counts all attempts, the first included; write 1 for no retry"),
        Attempts::Unlimited if is_at_once => {
            Some("unlimited attempts need a delay between them; give an interval above 0")
        }
        _ => None,
    };
    problem.into_iter().for_each(|problem| report.error(node.place_of("max"), problem));
}

fn reads_response(exprs: Vec<&Expr>) -> bool {
    exprs.into_iter().flat_map(Expr::uses).any(|it| it.variable == Variable::Response)
}

/// What one of them reads that its author may take for the answer.
fn mistaken_for_response(exprs: &[&Expr]) -> Option<&'static str> {
    exprs.iter().find_map(|expr| match expr.path() {
        Some(path) => (*path.root() == Root::Current).then_some("$ is the payload or the item"),
        None => expr.uses().iter().any(|it| it.variable == Variable::Error).then_some("error is an earlier step's"),
    })
}

fn check_terms(call: &Call, node: &Node, aliases: &[&str], report: &mut Report) {
    call.result.iter().for_each(|result| check_value_template(result, node, "result", aliases, report));
    let conditions = [("succeed_if", &call.succeed_if), ("retry", &call.retry(None).r#if)];
    let conditions = conditions.map(|(field, it)| (field, it.iter().flat_map(Condition::exprs).collect::<Vec<_>>()));
    for (field, exprs) in
        conditions.into_iter().chain([("result", call.result.iter().flat_map(Template::exprs).collect())])
    {
        if let Some(hint) = mistaken_for_response(&exprs).filter(|_| !reads_response(exprs)) {
            report
                .warning(node.place_of(field), format!("this does not read the answer; {hint}, and that is response"));
        }
    }
    let (repeat, max) = match &call.repeat {
        None => return,
        Some(Repeat::Poll(poll)) => {
            let repeat = node.get("poll").unwrap_or(node);
            if !reads_response(poll.until.exprs()) {
                report.error(
                    repeat.place_of("until"),
                    "until does not read the answer; that is response, as in response.body.state == \"done\"",
                );
            }
            if node.get("pages").is_some() {
                report.error(node.place_of("pages"), "a call cannot both poll and page; make it two steps");
            }
            (repeat, poll.max)
        }
        Some(Repeat::Pages(pages)) => {
            let repeat = node.get("pages").unwrap_or(node);
            for (field, template) in [("items", pages.items.as_ref()), ("query", pages.query.as_ref().map(|it| &it.0))]
            {
                let Some(template) = template else { continue };
                check_value_template(template, repeat, field, aliases, report);
                if !reads_response(template.exprs()) {
                    let hint = "make it from the answer, as in \"{{ response.body.… }}\"";
                    report.error(repeat.place_of(field), format!("{field} would be the same for every page; {hint}"));
                } else if field == "query" {
                    forbid_constants(repeat.fields_of(field), report);
                }
            }
            if call.result.is_some() {
                report.error(node.place_of("result"), "the result of pages is their items; shape those in pages.items");
            }
            (repeat, pages.max)
        }
    };
    if max == 0 {
        report.error(repeat.place_of("max"), "max is at least 1");
    }
}

/// Paging ends when all values of its query are empty.
fn forbid_constants(query: &[Field], report: &mut Report) {
    for Field { key, value, .. } in query {
        if value.text().is_some_and(|text| !text.is_empty() && !text.contains("{{")) {
            report.error(
                value.at,
                format!("{key} is never empty, so the pages would not end; move it to the call's query"),
            );
        }
    }
}

/// A call's `url` is absolute if, and only if, it has no connection.
fn check_address(call: &Call, node: &Node, report: &mut Report) {
    let (written, first) = (call.url.to_string(), call.url.text().exprs().next());
    let path = written.split('?').next().unwrap_or_default();
    let problem = match (call.connection.is_some(), call.url.is_absolute()) {
        (true, true) => "with a connection, url is a path below that one's; start it with /".into(),
        (true, false) if path.split('/').any(|segment| segment == "..") => {
            "a call cannot leave its connection's url, so its path cannot hold ..".into()
        }
        (false, false) => match first.filter(|_| !written.starts_with('/')) {
            Some(expr) => format!(
                "{} could choose where the request goes; put it after the / or ? that ends the host, or name a \
                 connection that it must lie below",
                expr.as_placeholder("")
            ),
            None => format!(
                "{written:?} is not a valid URL: it has no scheme; start it with http:// or https://, or name a connection"
            ),
        },
        _ => return,
    };
    report.error(node.place_of("url"), problem);
}
