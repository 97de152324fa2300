//! One step: the fields that its type takes, and what they may hold.

use std::sync::LazyLock;

use super::Surroundings;
use super::check_call::check_call;
use super::check_uses::{self, Names};
use super::diagnostic::Report;
use super::yaml::{Node, Shape};
use crate::base::suggestion;
use crate::lang::{Expr, Path, Root, Template, Text};
use crate::model::proto::{self, ProtoFiles, Rpc};
use crate::model::{Action, StepForm, StepType};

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
    let own = table.iter().find(|(name, _)| *name == r#type).map_or(&[][..], |(_, fields)| fields);
    fields.retain(|field| {
        if own.contains(&&*field.key) {
            return true;
        }
        let takers = table.iter().filter(|(_, fields)| fields.contains(&&*field.key)).map(|(name, _)| *name);
        let takers: Vec<&str> = takers.collect();
        let is_misplaced = !takers.is_empty();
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
    names: &Names,
    surroundings: &Surroundings,
    report: &mut Report,
) {
    form.normalise();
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
    let Some(step) = form.lower() else { return };
    check_action(&step.action, node, report);
    let stays_json = form.input.iter().filter(|_| step.calls().next().is_none()).map(|input| ("input", input));
    for (field, template) in stays_json.chain(step.output.iter().map(|output| ("output", output))) {
        check_value_template(template, node, field, report);
    }
    check_uses::check_step(&step, node, names, report);
}

/// For one that makes a value for the run's own use.
pub(super) fn check_value_template(template: &Template, node: &Node, field: &str, report: &mut Report) {
    if let Some(expr) = template.unbraced() {
        let message = format!("this is plain text; write \"{}\" for its value", expr.as_placeholder(""));
        report.error(node.place_of(field), message);
    }
    // A JSON escape can spell a reference that the check of the raw text did not see.
    if let Some(secret) = template.texts().into_iter().flat_map(Text::secrets).next()
        && node.get(field).and_then(Node::text).is_some()
    {
        report.error(node.place_of(field), format!("the secret {} cannot stand in a payload", secret.name));
    }
}

fn check_action(action: &Action, node: &Node, report: &mut Report) {
    match action {
        Action::Call(call) => check_call(call, node, node, "input", report),
        Action::Map(map) => map.task.call().into_iter().for_each(|call| check_call(call, node, node, "input", report)),
        Action::Callback { notify: Some(call), .. } => {
            check_call(call, node, node, "input", report);
            if !call.method().takes_body()
                && !call.texts().flat_map(Text::exprs).filter_map(Expr::path).any(is_of_a_callback)
            {
                let hint = "put {{$$.callbacks.<step>.token}} into the url's query, or give another method";
                report.warning(
                    node.place_of("method"),
                    format!("a {} has no body for the callback's token; {hint}", call.method()),
                );
            }
        }
        Action::Parallel(branches) => {
            let mut has_taker = false;
            for (branch, own) in branches.iter().zip(node.items_of("branches")) {
                branch.task.call().into_iter().for_each(|call| check_call(call, own, node, "input", report));
                has_taker |=
                    branch.task.call().is_none_or(|call| call.method().takes_body()) && own.get("input").is_none();
            }
            if node.get("input").is_some_and(|input| !input.is_null()) && !has_taker {
                report.warning(node.place_of("input"), "input is not sent, since each branch is a GET or has its own");
            }
        }
        _ => {}
    }
}

fn is_of_a_callback(path: &Path) -> bool {
    matches!(path.root(), Root::CallbackUrl(_) | Root::CallbackToken(_))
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
