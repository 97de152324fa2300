//! `fail`: ends the run as failed, usually after a rollback.

use super::Machine;
use crate::lang::{Found, Text};
use crate::model::{ErrorType, Failure, Step};

/// Without an `error` of its own, the step raises again the one that a `catch` put in the payload.
pub(super) fn failure(machine: &Machine, step: &Step, error: Option<&Text>) -> Failure {
    let raised = match error {
        Some(text) => text.fill(&machine.scope()).map(|filled| Failure::data(filled.text)),
        None => caught(machine, step),
    };
    raised.unwrap_or_else(Failure::data)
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
    })
}
