//! What decides which events start, wake and cancel a workflow's runs, and what their senders are answered.

use super::check_template::check_value_template;
use super::check_uses::{Moment, check_before_run};
use super::diagnostic::Report;
use super::yaml::Node;
use crate::base::Duration;
use crate::lang::{Condition, Text, Variable};
use crate::model::{EventRule, WorkflowForm};

/// For a workflow or a handler.
pub(super) fn check_subscription(workflow: &WorkflowForm, node: &Node, report: &mut Report) {
    check_patterns(node, report);
    for field in ["events", "filter", "dedupe", "debounce", "reply"] {
        if workflow.source.is_none() && node.get("source").is_none() && node.get(field).is_some() {
            report.warning(node.place_of_key(field), format!("{field} has no effect without a source"));
        }
    }
    check_before_run(workflow.filter.iter().flat_map(Condition::exprs), node, "filter", Moment::Arrival, report);
    check_before_run(&workflow.idempotency_key, node, "idempotency_key", Moment::Arrival, report);
    if let Some(reply) = &workflow.reply {
        check_value_template(reply, node, "reply", &[], report);
        check_before_run(reply.exprs(), node, "reply", Moment::Reply, report);
    }
    for (rule, node) in workflow.cancel_on.iter().zip(node.items_of("cancel_on")) {
        check_rule(rule, node, report);
        check_before_run(rule.r#match.iter().flat_map(Condition::exprs), node, "match", Moment::Cancel, report);
    }
    check_admission(workflow, node, report);
}

fn check_patterns(holder: &Node, report: &mut Report) {
    for pattern in holder.items_of("events") {
        let text = pattern.text().unwrap_or_default();
        // After a letter, as in `order*`, a star would also take `orders.paid`.
        let stem = text.strip_suffix('*').filter(|stem| !stem.ends_with(char::is_alphanumeric)).unwrap_or(text);
        if text.is_empty() || stem.contains('*') {
            let hint = "write an exact type, prefix/*, prefix.* or *";
            report.error(pattern.at, format!("{text:?} is not an event pattern; {hint}"));
        }
    }
}

/// For an `await` step, or an entry of `cancel_on`.
pub(super) fn check_rule(rule: &EventRule, node: &Node, report: &mut Report) {
    check_patterns(node, report);
    if node.get("timeout").and_then(Node::text).is_some_and(|text| text.parse() == Ok(Duration::ZERO)) {
        report.error(node.place_of("timeout"), "a timeout of 0 would not wait at all; leave it out for no limit");
    }
    let (Some(condition), at) = (&rule.r#match, node.place_of("match")) else { return };
    let exprs = condition.exprs();
    if exprs.iter().any(|expr| expr.path().is_some()) {
        report.error(at, "a $ path cannot read the event here; write the match in CEL, as in incoming.id == input.id");
    } else if !exprs.iter().flat_map(|expr| expr.uses()).any(|it| it.variable == Variable::Incoming) {
        report.warning(at, "this does not read the event; its payload is incoming, and input is the run's own");
    } else if exprs
        .iter()
        .flat_map(|expr| expr.uses())
        .any(|it| it.variable == Variable::Event && it.keys.first().is_some_and(|key| key.0 == "type"))
    {
        report.warning(at, "event.type is that of the event which has started the run; choose types with events");
    } else if rule.parts().lacks_a_key() {
        let hint = "join an equality to it with &&, such as incoming.id == input.id";
        report.warning(at, format!("this match has no key, so each event is tried on every run that waits; {hint}"));
    }
}

fn check_admission(workflow: &WorkflowForm, node: &Node, report: &mut Report) {
    let check_length = |length: Duration, holder: &Node, field: &str, report: &mut Report| {
        if length == Duration::ZERO {
            report.error(holder.place_of(field), format!("a {field} of 0 has no effect; give a length such as 5m"));
        }
    };
    if let Some((dedupe, node)) = workflow.dedupe.as_ref().zip(node.get("dedupe")) {
        check_length(dedupe.window, node, "window", report);
        check_key(dedupe.key.as_ref(), node, Moment::Arrival, report);
    }
    if let Some((debounce, node)) = workflow.debounce.as_ref().zip(node.get("debounce")) {
        check_length(debounce.period, node, "period", report);
        if debounce.max_wait.is_some_and(|most| most < debounce.period) {
            report.warning(node.place_of("max_wait"), "max_wait is shorter than period, so it alone decides");
        }
        if workflow.dedupe.as_ref().is_some_and(|dedupe| dedupe.key == debounce.key) {
            let message = "dedupe has the same key, and lets only the first event get here; remove one of the two";
            report.warning(node.at, message);
        }
        check_key(debounce.key.as_ref(), node, Moment::Arrival, report);
    }
    if let Some((concurrency, node)) = workflow.concurrency.as_ref().zip(node.get("concurrency")) {
        if concurrency.limit == 0 {
            report.error(node.place_of("limit"), "limit is at least 1");
        }
        check_key(concurrency.key.as_ref(), node, Moment::Creation, report);
    }
}

fn check_key(key: Option<&Text>, holder: &Node, moment: Moment, report: &mut Report) {
    let text = key.map(ToString::to_string).unwrap_or_default();
    let message = format!("this key is the same text for every run; write \"{{{{{text}}}}}\"");
    let lacks_braces =
        ["input.", "input[", "event."].iter().any(|start| text.starts_with(start)) && !text.contains("{{");
    // Where it drops events, it would drop those of all other keys too.
    let drops =
        moment == Moment::Arrival || holder.get("when_busy").and_then(Node::text).is_some_and(|it| it != "queue");
    if text.starts_with("$.") || (lacks_braces && drops) {
        report.error(holder.place_of("key"), message);
    } else if lacks_braces {
        report.warning(holder.place_of("key"), message);
    } else if drops && key.is_some_and(|key| key.exprs().next().is_none()) {
        let hint = format!("write \"{{{{ input.{text} }}}}\", or leave it out");
        report.warning(holder.place_of("key"), format!("this key is the same text for every event; {hint}"));
    }
    check_before_run(key.into_iter().flat_map(Text::exprs), holder, "key", moment, report);
}
