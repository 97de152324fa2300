//! `fail`: ends the run as failed, usually after a rollback.

use super::Machine;
use crate::base::as_text;
use crate::model::{ErrorType, Failure, Step};

/// Without an `error` of its own, the step raises again the one that a `catch` put in the payload.
pub(super) fn failure(machine: &Machine, step: &Step) -> Failure {
    if let Some(text) = &step.error {
        let filled = text.fill(&machine.scope(), machine.world.limits.max_payload_bytes);
        return Failure::data(filled.map_or_else(|problem| problem, |filled| filled.text));
    }
    let payload = machine.data.payload.value();
    Failure {
        r#type: payload["error_type"].as_str().and_then(|word| word.parse().ok()).unwrap_or(ErrorType::Data),
        status: payload["error_status"].as_u64().and_then(|status| status.try_into().ok()),
        message: match &payload["error"] {
            serde_json::Value::Null => format!("the run reached the fail step {}", step.name),
            error => as_text(error).into(),
        },
    }
}
