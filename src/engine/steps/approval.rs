//! The gate that `requires_approval` puts before a step of any type.

use super::{Exit, Machine, Phase, Progress, StepEvent};
use crate::engine::{Decision, variables};
use crate::model::{ErrorType, Failure, Gate, Step};

pub(super) fn ask<'a>(machine: &mut Machine, step: &Step, gate: &Gate) -> Progress<'a> {
    machine.data.kept.approvals.remove(&*step.name);
    machine.frame().phase = Phase::Approval { expires: gate.timeout.map(|it| machine.world.now.after(it)) };
    machine.note(step, StepEvent::AwaitingApproval { payload: machine.data.payload.clone() });
    machine.set_paused(true);
    Ok(Exit::Pending)
}

pub(super) fn decide<'a>(machine: &mut Machine, step: &Step, decision: Decision) -> Progress<'a> {
    machine.note(step, StepEvent::Decided(decision.clone()));
    machine.set_paused(false);
    if decision.approved {
        let approval = variables::approval(&decision.by, decision.reason.as_deref());
        machine.data.kept.approvals.insert(step.name.to_string(), approval);
        machine.frame().phase = Phase::Approved;
        return Ok(Exit::Pending);
    }
    let reason = decision.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    Err(Failure::new(ErrorType::Rejected, format!("rejected by {}{reason}", decision.by)))
}

pub(super) fn expire(machine: &mut Machine, step: &Step) -> Failure {
    machine.set_paused(false);
    let timeout = step.gate.as_ref().and_then(|gate| gate.timeout).unwrap_or_default();
    Failure::new(ErrorType::Timeout, format!("nobody decided within {timeout}"))
}
