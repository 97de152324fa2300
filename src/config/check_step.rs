//! One step: the fields that its type takes, and what they may hold.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::Surroundings;
use super::diagnostic::Report;
use super::yaml::{Node, Shape};
use crate::base::{Duration, suggestion};
use crate::lang::{Path, Root, Template, Text};
use crate::model::proto::{self, ProtoFiles, Rpc};
use crate::model::{Action, Call, Encoding, Method, Protocol, Step, StepForm, StepType};

/// Headers that describe the connection or that the engine vouches for.
const OWN_HEADERS: [&str; 6] = [
    "content-length",
    "transfer-encoding",
    "connection",
    "x-hookwright-run",
    "x-hookwright-step",
    "x-hookwright-attempt",
];

pub(super) type FieldTable = [(&'static str, Vec<&'static str>)];

static STEP_FIELDS: LazyLock<Vec<(&str, Vec<&str>)>> =
    LazyLock::new(|| StepType::all().map(|it| (it.as_str(), it.fields())).collect());

/// Reports and removes the fields that belong only to other types, and reports the required ones that are missing.
pub(super) fn check_field_table(
    node: &mut Node,
    what: &str,
    r#type: &str,
    table: &FieldTable,
    required: &[&str],
    report: &mut Report,
) {
    let at = node.get("name").map_or(node.at, |name| name.at);
    let Shape::Map(fields) = &mut node.shape else { return };
    for field in required {
        let is_given = |key: &str| key == *field || !suggestion(key, [*field]).is_empty();
        if !fields.iter().any(|given| is_given(&given.key) && !given.value.is_null()) {
            report.error(at, format!("a {what} of type {type} needs {field:?}; add it{}", other_type(what, r#type)));
        }
    }
    fields.retain(|field| {
        let takers = table.iter().filter(|(_, fields)| fields.contains(&&*field.key)).map(|(name, _)| *name);
        let takers: Vec<&str> = takers.collect();
        let is_misplaced = !takers.is_empty() && !takers.contains(&r#type);
        if is_misplaced {
            let (key, takers) = (&field.key, takers.join(", "));
            report.error(field.at, format!("{key:?} does not belong to a {what} of type {type}; it is for {takers}"));
        }
        !is_misplaced
    });
}

/// A step is `http` by default, which may not be what was meant.
fn other_type(what: &str, r#type: &str) -> &'static str {
    if (what, r#type) == ("step", "http") { ", or give the step another type" } else { "" }
}

/// The checks that go by which fields are written, before any is decoded.
pub(super) fn check_fields(node: &mut Node, report: &mut Report) {
    let Ok(r#type) = node.get("type").and_then(Node::text).unwrap_or("http").parse::<StepType>() else { return };
    check_field_table(node, "step", r#type.as_str(), &STEP_FIELDS, r#type.required_fields(), report);
    let has = |field| node.get(field).is_some_and(|value| !value.is_null());
    if r#type == StepType::Wait && has("seconds") == has("timestamp_path") && !node.fields().is_empty() {
        report.error(node.place_of("name"), "a wait step needs exactly one of \"seconds\" and \"timestamp_path\"");
    }
    for list in ["choices", "branches"] {
        if matches!(node.get(list), Some(Node { shape: Shape::List(items), .. }) if items.is_empty()) {
            report.error(node.place_of(list), format!("{list} cannot be empty"));
        }
    }
    if r#type == StepType::Callback && !has("url") {
        for field in ["method", "headers", "encoding", "sign", "input"].into_iter().filter(|field| has(field)) {
            report.warning(node.place_of(field), format!("{field} has no effect without a url to notify"));
        }
    }
}

pub(super) fn check_step(
    form: &mut StepForm,
    node: &Node,
    callbacks: &HashSet<String>,
    surroundings: &Surroundings,
    report: &mut Report,
) {
    load_proto(&form.rpc, &mut form.proto, &mut form.proto_files, node, surroundings, report);
    if form.end && form.goto.is_some() {
        report.error(node.place_of("goto"), "a step cannot both end the run and go to another; remove goto or end");
    }
    if form.approval_timeout.is_some() && !form.requires_approval && node.get("requires_approval").is_none() {
        report
            .error(node.place_of("approval_timeout"), "there is no approval to wait for; add requires_approval: true");
    }
    if form.max_concurrency == Some(0) {
        report.error(node.place_of("max_concurrency"), "max_concurrency is at least 1");
    }
    check_attempts(form, node, report);
    let Some(step) = form.lower() else { return };
    check_action(&step.action, node, report);
    let stays_json = form.input.iter().filter(|_| step.calls().next().is_none()).map(|input| ("input", input));
    for (field, template) in stays_json.chain(step.output.iter().map(|output| ("output", output))) {
        forbid_prose(template, node, field, report);
        // A JSON escape can spell a reference that the check of the raw text did not see.
        if let Some(secret) = template.texts().into_iter().flat_map(Text::secrets).next()
            && node.get(field).and_then(Node::text).is_some()
        {
            report.error(node.place_of(field), format!("the secret {} cannot stand in a payload", secret.name));
        }
    }
    for (field, path) in paths(&step, form) {
        let in_item = form.r#type == StepType::Map && matches!(field, "url" | "headers" | "input");
        match path.root() {
            Root::Index if !in_item => {
                report.error(node.place_of(field), "$$.index has a value only in a map's request")
            }
            Root::CallbackUrl(name) | Root::CallbackToken(name) if !callbacks.contains(name) => {
                let hint = suggestion(name, callbacks.iter().map(String::as_str));
                report.error(node.place_of(field), format!("there is no callback step {name:?}{hint}"));
            }
            _ => {}
        }
    }
}

fn check_action(action: &Action, node: &Node, report: &mut Report) {
    match action {
        Action::Call(call) | Action::Map { call, .. } => check_call(call, node, "input", report),
        Action::Callback { notify: Some(call), .. } => {
            check_call(call, node, "input", report);
            if call.method() == Method::Get && !call.texts().flat_map(Text::paths).any(is_of_a_callback) {
                let hint = "put {{$$.callbacks.<step>.token}} into the url's query, or give another method";
                report.warning(node.place_of("method"), format!("a GET has no body for the callback's token; {hint}"));
            }
        }
        Action::Parallel(branches) => {
            let (mut has_taker, nodes) = (false, node.items_of("branches"));
            for (branch, node) in branches.iter().zip(nodes) {
                check_call(&branch.call, node, "input", report);
                has_taker |= branch.call.method() != Method::Get && node.get("input").is_none();
            }
            if node.get("input").is_some_and(|input| !input.is_null()) && !has_taker {
                report.warning(node.place_of("input"), "input is not sent, since each branch is a GET or has its own");
            }
        }
        Action::Choice { choices, .. } => {
            for (choice, node) in choices.iter().zip(node.items_of("choices")) {
                let at = node.get("when").or(node.get("condition")).map_or(node.at, |when| when.at);
                choice.when.foregone().for_each(|problem| report.error(at, problem));
            }
        }
        _ => {}
    }
}

fn is_of_a_callback(path: &Path) -> bool {
    matches!(path.root(), Root::CallbackUrl(_) | Root::CallbackToken(_))
}

/// Every path in a step, with the field that holds it as it is written.
fn paths<'a>(step: &'a Step, form: &'a StepForm) -> Vec<(&'static str, &'a Path)> {
    let mut found = Vec::new();
    let mut add = |field, paths: Vec<_>| found.extend(paths.into_iter().map(|path| (field, path)));
    for call in step.calls() {
        add("url", call.url.text().paths().collect());
        add("headers", call.headers.values().flat_map(Text::paths).collect());
    }
    add("branches", form.branches.iter().flat_map(|branch| &branch.input).flat_map(Template::paths).collect());
    add("input", form.input.iter().flat_map(Template::paths).collect());
    add("output", form.output.iter().flat_map(Template::paths).collect());
    add("error", form.error.iter().flat_map(Text::paths).collect());
    add("choices", form.choices.iter().flat_map(|choice| choice.when.paths()).collect());
    add("items_path", form.items_path.iter().collect());
    add("timestamp_path", form.timestamp_path.iter().collect());
    found
}

fn forbid_prose(template: &Template, node: &Node, field: &str, report: &mut Report) {
    if template.is_prose() {
        let hint = "write JSON text or a YAML mapping, with paths as {{$.path}}; plain words need encoding: text";
        report.error(node.place_of(field), format!("the template does not make JSON; {hint}"));
    }
}

pub(super) fn check_attempts(step: &StepForm, node: &Node, report: &mut Report) {
    if step.timeout == Some(Duration::ZERO) {
        report.error(node.place_of("timeout"), "a timeout of 0 would fail every attempt");
    }
    if step.retry.max == 0 {
        let at = node.get("retry").map_or(node.at, |retry| retry.place_of("max"));
        report.error(at, "max counts all attempts, the first included; write 1 for no retry");
    }
}

/// The request of a step, a branch or a handler.
pub(super) fn check_call(call: &Call, node: &Node, input_field: &str, report: &mut Report) {
    super::check_grpc::check_input(call, node.get(input_field), report);
    let mut seen = HashSet::new();
    for header in node.get("headers").map_or(&[][..], Node::fields) {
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
    if call.signing_key().is_some_and(|key| key.paths().next().is_some()) {
        report.error(node.place_of("sign"), "a signing key cannot hold a placeholder; write ${NAME}");
    }
    if call.method() == Method::Get && node.get(input_field).is_some_and(|input| !input.is_null()) {
        let hint = "put its values into the url's query, or give another method";
        report
            .warning(node.place_of(input_field), format!("{input_field} is not sent, since a GET has no body; {hint}"));
    }
    if let Some(input) =
        call.input.as_ref().filter(|_| !matches!(call.protocol, Protocol::Http { encoding: Encoding::Text, .. }))
    {
        forbid_prose(input, node, input_field, report);
    }
}

/// Takes the `.proto` files of a gRPC call from the tree into the definition, and checks the method.
pub(super) fn load_proto(
    rpc: &Option<String>,
    entry: &mut Option<String>,
    files: &mut ProtoFiles,
    node: &Node,
    surroundings: &Surroundings,
    report: &mut Report,
) {
    let (rpc, entry) = match (rpc, entry) {
        (Some(rpc), Some(entry)) => (rpc, entry),
        (None, None) => return,
        (Some(_), None) => return report.error(node.place_of("rpc"), "rpc needs proto, the file that declares it"),
        (None, Some(_)) => return report.error(node.place_of("proto"), "proto needs rpc, the method to call"),
    };
    *entry = entry.trim_start_matches("./").into();
    if files.is_empty() {
        let read = |path: &str| Some(encoding_rs::UTF_8.decode(surroundings.protos.get(path)?).0.replace("\r\n", "\n"));
        match proto::collect(entry, &read) {
            Ok(found) => *files = found,
            Err(problem) => return report.error(node.place_of("proto"), problem),
        }
    }
    if let Err(problem) = Rpc::compile(entry, files, rpc) {
        report.error(node.place_of("rpc"), problem);
    }
}
