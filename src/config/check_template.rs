//! Templates whose values stay inside the daemon.

use super::diagnostic::Report;
use super::yaml::Node;
use crate::lang::{Template, Text};

pub(super) fn check_value_template(
    template: &Template,
    node: &Node,
    field: &str,
    aliases: &[&str],
    report: &mut Report,
) {
    if let Some(expr) = template.unbraced(aliases) {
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

/// For a template that is more than a placeholder, and has to give a list.
pub(super) fn check_list(template: &Template, node: &Node, field: &str, aliases: &[&str], report: &mut Report) {
    check_value_template(template, node, field, aliases, report);
    if !template.outline().is_array() {
        let hint = "write one, such as [a, b], or a placeholder that gives one";
        report.error(node.place_of(field), format!("{field} is not a list; {hint}"));
    }
}
