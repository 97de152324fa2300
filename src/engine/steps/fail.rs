//! `fail`: fails the body that it stands in.

use super::Machine;
use crate::engine::SENSITIVE;
use crate::lang::{Budget, Found, Scope, Text};
use crate::model::{ErrorType, Failure, Step};

/// Without an `error` of its own, the step raises again the one that a `catch` put in the payload.
pub(super) fn failure(machine: &Machine, step: &Step, error: Option<&Text>) -> Failure {
    let raised = match error {
        Some(text) => Ok(Failure::data(message(machine, text))),
        None => caught(machine, step),
    };
    raised.unwrap_or_else(Failure::data)
}

/// A placeholder that cannot be filled stays as it is written, since the words around it say why the run has failed.
fn message(machine: &Machine, text: &Text) -> String {
    let (scope, mut problem) = (machine.scope(), None);
    let filled = text.fill_with(&Budget::new(usize::MAX, machine.budget.max_bytes), |expr| {
        Ok(match expr.text(&scope) {
            Ok(text) if scope.taint().is_some_and(|taint| taint.marks_lost_in_text(&text) != 0) => SENSITIVE.into(),
            Ok(text) => text,
            Err(cause) => {
                problem.get_or_insert(cause);
                expr.as_placeholder("").into()
            }
        })
    });
    match (filled, problem) {
        (Ok(filled), None) => filled.text,
        (Ok(filled), Some(problem)) => format!("{} ({problem})", filled.text),
        (Err(problem), _) => format!("{text} ({problem})"),
    }
}

fn caught(machine: &Machine, step: &Step) -> Result<Failure, String> {
    let payload = Found::open(&machine.data.payload, &machine.budget)?;
    let text = |key| {
        let field = payload.node().get(key).filter(|field| !field.is_null()).map(Found::Borrowed);
        field.map(|field| field.read(&machine.budget).map(|node| node.as_text().into_owned())).transpose()
    };
    Ok(Failure {
        r#type: text("error_type")?.and_then(|word| word.parse().ok()).unwrap_or(ErrorType::Data),
        status: text("error_status")?.and_then(|status| status.parse().ok()),
        message: text("error")?.unwrap_or_else(|| format!("the run reached the fail step {}", step.name)),
        body: None,
        step: None,
    })
}
