//! What a case decides at a gate, held to the rules that hold for people.

use std::collections::BTreeMap;

use super::case::{Approval, Decision};
use super::names::Place;
use crate::base::Json;
use crate::engine::{self, Ballot, Voter};
use crate::model::{Gate, OWNER, Permission, State};

/// One decision for each who makes one. An error has the case's field that is wrong, and why.
pub fn votes(
    approval: &Approval,
    (place, gate, ballot): (&Place, &Gate, &Ballot),
    state: &State,
) -> Result<Vec<engine::Decision>, (&'static str, String)> {
    let (approved, needed) =
        (approval.decision == Decision::Approve, Permission::approve(&place.workflow, &place.step));
    let most = if approved { gate.terms.count as usize } else { 1 };
    if approval.by.len() > most {
        return Err(("by", format!("the gate is decided once {most} of these have had their say")));
    }
    for (position, by) in approval.by.iter().enumerate() {
        let objection = match state.inactive(by) {
            Some(fault) => Some(format!("that principal {fault}")),
            None if !state.actor(by).holds(&needed) => Some(format!("that principal lacks {needed}")),
            None if approval.by[..position].contains(by) => Some("each counts once".into()),
            None => ballot.check(gate, &Voter::in_person(by), state).err().filter(|_| approved),
        };
        objection.map_or(Ok(()), |why| Err(("by", format!("{by} may not decide: {why}"))))?;
    }
    let given = Json::of(&BTreeMap::from_iter(approval.fields.iter().map(|(name, value)| (name, &value.0))));
    let fields =
        approved.then(|| ballot.fields_with(gate, &given)).transpose().map_err(|problem| ("fields", problem))?;
    let all = if approval.by.is_empty() { vec![OWNER; most] } else { approval.by.iter().map(|by| &**by).collect() };
    let vote = |by: &str| engine::Decision {
        approved,
        by: by.into(),
        reason: approval.reason.clone(),
        voters: [by.into()].into(),
        fields: fields.clone().flatten(),
    };
    Ok(all.into_iter().map(vote).collect())
}
