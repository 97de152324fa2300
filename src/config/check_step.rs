//! One step: what its fields may hold.

use super::Surroundings;
use super::check_call::{check_attempts, check_call};
use super::check_events::check_rule;
use super::check_template::{check_list, check_value_template};
use super::check_uses::{self, Names};
use super::diagnostic::Report;
use super::nesting::Nesting;
use super::yaml::Node;
use crate::base::Duration;
use crate::lang::{Expr, Path, Root, Text, check_alias};
use crate::model::proto::{self, ProtoFiles, Rpc};
use crate::model::{Action, Group, Items, Map, StepForm, Task};

/// `nesting` is that of the step, and `inner` that of its calls and bodies, which differs for a map.
pub(super) fn check_step(
    form: &mut StepForm,
    node: &Node,
    names: &Names,
    [nesting, inner]: [&Nesting; 2],
    surroundings: &Surroundings,
    report: &mut Report,
) {
    super::check_people::check_gate(form, node, report);
    form.normalise();
    load_proto(&form.rpc, &mut form.proto, &mut form.proto_files, node, surroundings, report);
    if form.end && form.goto.is_some() {
        report.error(node.place_of("goto"), "a step cannot both end its body and go to another; remove goto or end");
    }
    if form.max_concurrency == Some(0) {
        report.error(node.place_of("max_concurrency"), "max_concurrency is at least 1");
    }
    let Some(step) = form.lower() else { return };
    check_action(&step.action, node, &inner.aliases, report);
    if let Action::Map(map) = &step.action {
        check_map(map, node, nesting, report);
    }
    if let Some(input) = form.input.as_ref().filter(|_| step.calls().next().is_none() && step.branches().is_empty()) {
        check_value_template(input, node, "input", &inner.aliases, report);
    }
    step.output.iter().for_each(|output| check_value_template(output, node, "output", &nesting.aliases, report));
    check_uses::check_step(&step, node, names, [nesting, inner], report);
}

fn check_action(action: &Action, node: &Node, aliases: &[&str], report: &mut Report) {
    match action {
        Action::Call(call) => check_call(call, node, None, aliases, report),
        Action::Await { rule, .. } => check_rule(rule, node, report),
        Action::Group(group) => check_group(group, node, report),
        Action::Map(Map { task: Task::Call(call), .. }) => check_call(call, node, None, aliases, report),
        Action::Callback { notify: Some(call), .. } => {
            check_call(call, node, None, aliases, report);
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
            for (at, (branch, own)) in branches.iter().zip(node.items_of("branches")).enumerate() {
                match &branch.task {
                    Task::Call(call) => check_call(call, node, Some(at), aliases, report),
                    Task::Body(body) => {
                        let holder = if own.get("input").is_some() { own } else { node };
                        body.input.iter().for_each(|it| check_value_template(it, holder, "input", aliases, report));
                    }
                }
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

fn check_group(group: &Group, node: &Node, report: &mut Report) {
    if group.timeout == Some(Duration::ZERO) {
        report.error(node.place_of("timeout"), "a timeout of 0 would fail every attempt; leave it out for no limit");
    }
    if let Some((retry, node)) = group.retry.as_ref().zip(node.get("retry")) {
        check_attempts(retry, node, report);
        if retry.r#if.is_some() {
            let hint = "list what to retry under errors";
            report
                .error(node.place_of("if"), format!("retry.if reads a call's response, and a group has none; {hint}"));
        }
    }
}

fn check_map(map: &Map, node: &Node, nesting: &Nesting, report: &mut Report) {
    if let Items::Template(items) = &map.items {
        check_list(items, node, "items", &nesting.aliases, report);
    }
    let Some(alias) = &map.alias else { return };
    if let Err(problem) = check_alias(alias) {
        report.error(node.place_of("as"), problem);
    } else if nesting.aliases.contains(&&**alias) {
        report.error(
            node.place_of("as"),
            format!("a map around this one calls its item {alias} too; choose another name"),
        );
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
