//! What people give and are shown: parameters, gates, titles and labels.

use serde_json::Value;

use super::check_fields::unique_names;
use super::check_uses::{Moment, check_before_run};
use super::diagnostic::Report;
use super::yaml::Node;
use crate::base::Json;
use crate::lang::{Budget, Text};
use crate::model::{Gate, Literal, Param, ParamType, Person, StepForm, WorkflowForm};

/// Each is in the run's row, and a row in an index.
const MOST_LABELS: usize = 20;

pub(super) fn check_workflow(workflow: &mut WorkflowForm, node: &Node, report: &mut Report) {
    check_params(&mut workflow.params, node.items_of("params"), "parameter", report);
    check_before_run(workflow.title.iter().flat_map(Text::exprs), node, "title", Moment::Creation, report);
    check_before_run(workflow.labels.values().flat_map(Text::exprs), node, "labels", Moment::Creation, report);
    if workflow.labels.len() > MOST_LABELS {
        report.error(node.place_of_key("labels"), format!("a workflow has at most {MOST_LABELS} labels"));
    }
}

pub(super) fn check_gate(form: &mut StepForm, step: &Node, report: &mut Report) {
    let written = step.get("requires_approval");
    if form.approval_timeout.is_some() && written.is_none() && step.get("approval").is_none() {
        report
            .error(step.place_of("approval_timeout"), "there is no approval to wait for; add requires_approval: true");
    }
    let Some((gate, node)) = form.approval.as_mut().zip(step.get("approval")) else { return };
    if let Some(written) = written.filter(|_| !form.requires_approval) {
        report.error(written.at, "approval is a gate whatever this says; remove one, or give the approval an if");
    }
    if !(1..=Gate::MOST_APPROVERS).contains(&gate.count) {
        report.error(node.place_of("count"), format!("count is from 1 to {}", Gate::MOST_APPROVERS));
    }
    for entry in gate.exclude.iter().filter(|entry| entry.exprs().next().is_none()).map(Text::to_string) {
        let id = entry.split_once(':').map_or(&*entry, |(_, id)| id);
        // As an account it would exclude nobody, and nothing would tell.
        if ["$.", "$$.", "input.", "steps.", "run.", "payload.", "item."].iter().any(|it| id.trim().starts_with(it)) {
            let message = format!("{entry:?} is plain text; write {{{{ {} }}}} for its value", id.trim());
            report.error(node.place_of("exclude"), message);
        } else if Person::read(&entry).is_none() {
            let message = format!("{entry:?} is not a subject, an address, or an account such as github:octocat");
            report.error(node.place_of("exclude"), message);
        }
    }
    check_params(&mut gate.fields, node.items_of("fields"), "field", report);
}

fn check_params(params: &mut [Param], nodes: &[Node], what: &str, report: &mut Report) {
    unique_names(nodes, what, report);
    for (param, node) in params.iter_mut().zip(nodes) {
        if param.r#type == ParamType::String {
            let written = node.get("default").into_iter().zip(&mut param.default);
            written.chain(node.items_of("enum").iter().zip(&mut param.r#enum)).for_each(take_as_typed);
        }
        let is_nested = matches!(param.r#type, ParamType::Object | ParamType::Array);
        let has_size = !matches!(param.r#type, ParamType::Object | ParamType::Boolean);
        let applies = [
            ("enum", !is_nested),
            ("pattern", param.r#type == ParamType::String),
            ("min", has_size),
            ("max", has_size),
        ];
        for (field, _) in applies.into_iter().filter(|(field, applies)| !applies && node.get(field).is_some()) {
            report.error(node.place_of_key(field), format!("{field} does not apply to the type {}", param.r#type));
        }
        if param.min.as_ref().zip(param.max.as_ref()).is_some_and(|(min, max)| min.as_f64() > max.as_f64()) {
            report.error(node.place_of("max"), "max is less than min, so nothing would fit");
        }
        let default = param.default.iter().map(|value| ("default", value));
        for (field, Literal(value)) in default.chain(param.r#enum.iter().map(|value| ("enum", value))) {
            let faults = param.faults(Json::from(value.clone()).node(), &Budget::unlimited());
            faults.iter().for_each(|fault| report.error(node.place_of(field), format!("{value} {fault}")));
        }
    }
}

/// Where text is wanted, `1.10` and `true` are text.
fn take_as_typed((node, Literal(value)): (&Node, &mut Literal)) {
    if let Some(text) = node.text() {
        *value = Value::from(text);
    }
}
