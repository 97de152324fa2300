//! Approving and rejecting.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::gates::Gate;
use super::too_late::{fate_of_gate, too_late};
use super::{Caller, Service};
use crate::base::{Error, ErrorKind, Id, Json, JsonType, Result};
use crate::engine::{self, Input, Run, Voter, WaitingFor};
use crate::model::Permission;
use crate::runtime::Work;
use crate::store::RunSummary;

const LONGEST_REASON: usize = 4000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Decision {
    pub reason: Option<String>,
    /// The `item` of the `awaiting_approval` event that is answered. It is needed once the step has asked for another.
    pub item: Option<String>,
    /// The `visit` of that event. It is needed once a loop has brought the run to the same gate again.
    pub visit: Option<u32>,
    /// An object with the values of the gate's `fields`.
    pub fields: Option<Json>,
    /// More of them, as a person types them. Each is read as the type of its field.
    pub typed_fields: BTreeMap<String, String>,
    /// Refuse an approval if another approver has set the fields meanwhile, since those left out would be theirs.
    pub sets_fields: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Decided {
    #[serde(flatten)]
    pub run: RunSummary,
    /// How many more must approve before the step runs.
    pub approvals_needed: u32,
}

/// A decision by someone who holds the gate's permission.
pub(super) struct Vote {
    gate: Gate,
    approved: bool,
    by: String,
    voter: Voter,
    decision: Decision,
}

fn verb(approved: bool) -> &'static str {
    if approved { "approve" } else { "reject" }
}

pub(super) fn check_reason(reason: Option<&str>) -> Result<()> {
    match reason.is_some_and(|reason| reason.len() > LONGEST_REASON) {
        true => Err(Error::invalid(format!("a reason is at most {LONGEST_REASON} bytes long"))),
        false => Ok(()),
    }
}

impl Vote {
    pub fn run(&self) -> Id {
        self.gate.frame.run
    }

    /// What a refusal says that its caller may not do.
    pub fn action(&self, objection: &Error) -> String {
        format!("approve the step {} of run {}: {objection}", self.gate.step, self.run())
    }

    /// Returns how many more must approve. After a refusal the gate is as it was.
    pub fn cast(&self, work: &mut Work) -> Result<u32> {
        let Self { gate: Gate { frame, step, current_visit, .. }, approved, voter, decision, .. } = self;
        let at = work.current(*frame)?.filter(|at| at.frame().waiting_for() == Some(WaitingFor::Approval));
        let Some(at) = at.filter(|at| at.frame().visit == *current_visit) else {
            return Err(too_late(&mut work.tx, frame.run, step, (None, Some(*current_visit)), ""));
        };
        let (workflow, mut fields, mut needed) = (work.workflow_of(&at.run)?, None, 0);
        if let Some(gate) = at.step(&workflow).and_then(|step| step.gate.as_ref()).filter(|_| *approved) {
            let ballot = work.tx.data(*frame)?.kept.ballot.unwrap_or_default();
            ballot.check(gate, voter, work.snapshot.state()).map_err(|why| Error::new(ErrorKind::Forbidden, why))?;
            if decision.sets_fields && ballot.settled_fields().is_some() {
                let first = ballot.first_approver().unwrap_or_default();
                return Err(Error::conflict(format!(
                    "{first} has set the fields of {step} meanwhile; read them, and decide again"
                )));
            }
            let given = decision.fields.clone().unwrap_or_else(|| Json::object([]));
            let typed = decision.typed_fields.iter().map(|(name, text)| (&**name, &**text));
            let given = gate.fields().with_typed(given, typed, work.settings().limits.max_depth);
            fields = given.and_then(|given| ballot.fields_with(gate, &given)).map_err(Error::invalid)?;
            needed = ballot.approvals_needed(gate) - 1;
        }
        let (by, reason, voters) = (self.by.clone(), decision.reason.clone(), voter.subjects());
        work.feed(*frame, Input::Decision(engine::Decision { approved: *approved, by, reason, voters, fields }))?;
        Ok(needed)
    }
}

impl Service {
    pub(super) fn vote(
        &self,
        caller: &Caller,
        run: Run,
        named: Option<String>,
        approved: bool,
        decision: Decision,
    ) -> Result<Vote> {
        let (id, verb, item) = (run.id, verb(approved), decision.item.as_deref());
        let Some(step) = named.clone().map_or_else(|| self.first_gate(&run, item), |step| Ok(Some(step)))? else {
            self.require_some(caller, Permission::approve(&run.workflow, "*"), format_args!("{verb} run {id}"))?;
            let is_theirs = |step: &str| caller.actor.holds(&Permission::approve(&run.workflow, step));
            let fate = self.store.read(|tx| fate_of_gate(tx, &run, |it| it.step.as_deref().is_some_and(is_theirs)))?;
            let fate = fate.map(|fate| format!(": {fate}")).unwrap_or_default();
            return Err(Error::conflict(format!("run {id} is {}, and is not waiting for approval{fate}", run.status)));
        };
        let needed = Permission::approve(&run.workflow, &step);
        self.require(caller, [needed], format_args!("{verb} the step {step} of run {id}"))?;
        check_reason(decision.reason.as_deref())?;
        if decision.fields.as_ref().is_some_and(|fields| !fields.node().is(JsonType::Object)) {
            return Err(Error::invalid("fields is an object, with a value for each name"));
        }
        let gate = self.gate_meant(&run, verb, (&step, named.is_some()), item, decision.visit)?;
        Ok(Vote { gate, approved, by: caller.actor.to_string(), voter: caller.voter(&self.snapshot())?, decision })
    }

    pub fn decide(
        &self,
        caller: &Caller,
        id: &str,
        named: Option<String>,
        approved: bool,
        decision: Decision,
    ) -> Result<Decided> {
        let run = self.run_for(caller, id, verb(approved), "task:*:approve")?;
        let vote = Arc::new(self.vote(caller, run, named, approved, decision)?);
        let cast = vote.clone();
        match self.steer_for(caller, vote.run(), move |work, _| cast.cast(work)) {
            Ok((run, approvals_needed)) => Ok(Decided { run, approvals_needed }),
            Err(error) if error.kind == ErrorKind::Forbidden => {
                Err(self.refuse(&caller.actor, vote.action(&error), &[]))
            }
            Err(error) => Err(error),
        }
    }
}
