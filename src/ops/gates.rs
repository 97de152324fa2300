//! Approving and rejecting. A decision is for one gate, so one that is late or sent twice never passes the next.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, Service};
use crate::base::{Error, Id, Result};
use crate::engine::{self, Input, Run, WaitingFor};
use crate::model::{Permission, TaskEvent};
use crate::store::RunSummary;

const LONGEST_REASON: usize = 4000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Decision {
    pub reason: Option<String>,
    /// The `visit` of the `awaiting_approval` event that is answered. It is needed once a loop has brought the run to
    /// the same gate again.
    pub visit: Option<u32>,
}

/// Where a run waits for approval, and what a decision must say to be for that.
pub(super) struct Gate {
    step: String,
    /// Whether a decision that names no step can have been meant for no other.
    is_first: bool,
    /// Set if the step's name is not enough.
    pub visit: Option<u32>,
}

/// The command that decides one gate and no other.
pub fn decision_command(verb: &str, run: Id, step: &str, visit: Option<u32>) -> String {
    let visit = visit.map(|visit| format!(" --visit {visit}")).unwrap_or_default();
    format!("hookwright runs {verb} {run} --step {step}{visit}")
}

impl Service {
    pub(super) fn gate_of(&self, run: &Run) -> Result<Option<Gate>> {
        let Some(WaitingFor::Approval) = run.waiting_for() else { return Ok(None) };
        let Some(step) = self.current_step(run)? else { return Ok(None) };
        let (visit, events) = (Some(run.visit()), self.store.read(|tx| tx.gate_events(run.id))?);
        let is_first = events.iter().all(|it| it.visit == visit && it.r#type != TaskEvent::Approved.as_str());
        let is_again = events.iter().any(|it| it.visit != visit && it.step.as_ref() == Some(&step));
        Ok(Some(Gate { step, is_first, visit: visit.filter(|_| is_again) }))
    }

    pub fn decide(
        &self,
        caller: &Caller,
        id: &str,
        named: Option<String>,
        approved: bool,
        Decision { reason, visit }: Decision,
    ) -> Result<RunSummary> {
        let run = self.find_run(id)?;
        let (id, verb) = (run.id, if approved { "approve" } else { "reject" });
        let Some(step) = named.clone().map_or_else(|| self.current_step(&run), |step| Ok(Some(step)))? else {
            let any_gate = Permission::approve(&run.workflow, "*");
            if !caller.actor.holds_some(&any_gate) {
                self.require(caller, [any_gate], format_args!("{verb} run {id}"))?;
            }
            return Err(Error::conflict(format!("run {id} is {}, and waits for no approval", run.status)));
        };
        let needed = Permission::approve(&run.workflow, &step);
        self.require(caller, [needed], format_args!("{verb} the step {step} of run {id}"))?;
        if reason.as_ref().is_some_and(|reason| reason.len() > LONGEST_REASON) {
            return Err(Error::invalid(format!("a reason is at most {LONGEST_REASON} bytes long")));
        }
        let elsewhere =
            |detail: &str| Error::conflict(format!("run {id} is not waiting for approval at the step {step}{detail}"));
        let gate = self.gate_of(&run)?.ok_or_else(|| elsewhere(""))?;
        if gate.step != step {
            return Err(elsewhere(&format!(", but at {}", gate.step)));
        }
        if visit.is_some_and(|visit| visit != run.visit()) {
            return Err(elsewhere(" in that round; it has come to it again since"));
        }
        if visit.is_none() && (gate.visit.is_some() || (named.is_none() && !gate.is_first)) {
            return Err(Error::conflict(format!(
                "run {id} has waited for approval before, so say which gate is meant; for the one at which it waits \
                 now, run `{}`",
                decision_command(verb, id, &step, gate.visit)
            )));
        }
        let (by, moved_on) = (caller.actor.to_string(), elsewhere(""));
        self.steer(id, move |work, current| {
            if current.visit() != run.visit() || current.waiting_for() != Some(WaitingFor::Approval) {
                return Err(moved_on.clone());
            }
            work.feed(id, Input::Decision(engine::Decision { approved, by: by.clone(), reason: reason.clone() }))
        })
    }
}
