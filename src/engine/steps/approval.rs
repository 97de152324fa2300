//! The gate before a step of any type.

use std::collections::BTreeSet;

use crate::base::{Json, JsonType, Node};
use crate::engine::event::StepEvent;
use crate::engine::frame::GateState;
use crate::engine::machine::{Exit, Machine, Progress};
use crate::engine::{Ballot, Decision, Phase, variables};
use crate::lang::{Scope, Text};
use crate::model::{Actor, ErrorType, Failure, Gate, Person, Step};

const MOST_EXCLUDED: usize = 100;

pub(super) fn ask<'a>(machine: &mut Machine<'a, '_>, step: &'a Step, gate: &Gate) -> Progress<'a> {
    machine.data.kept.approvals.remove(&*step.name);
    // A redrive asks again whatever the condition says by then, or it could undo a rejection.
    if !matches!(machine.at.frame().gate, GateState::Asked | GateState::Approved)
        && !machine.at.run.state.barred_gates.contains(&*step.name)
        && let Some(condition) = &gate.terms.r#if
    {
        machine.frame().gate = GateState::Closed;
        if !condition.holds(&machine.scope()).map_err(Failure::data)? {
            machine.frame().gate = GateState::Waived;
            return super::start(machine, step);
        }
    }
    machine.frame().gate = GateState::Asked;
    let unfit = |field| move |problem| Failure::data(format!("approval.{field}: {problem}"));
    let excluded = excluded(machine, &gate.terms.exclude).map_err(unfit("exclude"))?;
    let message = match gate.terms.message.as_ref().map(|text| machine.words(text)) {
        Some((_, Some(problem))) => return Err(unfit("message")(problem)),
        words => words.map(|(message, _)| message),
    };
    machine.learn_derived()?;
    let expires = gate.timeout.map(|it| machine.world.now.after(it));
    let is_plain = gate.terms.count == 1 && excluded.is_empty();
    machine.data.kept.ballot = (!is_plain).then(|| Ballot { expires, excluded, ..Ballot::default() }.into());
    machine.frame().phase = Phase::Approval { expires };
    machine.note(step, StepEvent::AwaitingApproval { payload: machine.data.payload.clone(), message });
    machine.set_paused(true);
    Ok(Exit::Pending)
}

/// Whatever is in doubt is an error, since the one who was meant could otherwise approve.
fn excluded(machine: &Machine, entries: &[Text]) -> Result<BTreeSet<Person>, String> {
    let (scope, state, mut people) = (machine.scope(), machine.world.context.config, BTreeSet::new());
    for entry in entries {
        for name in names(entry, &scope)? {
            let person = Person::read(&name).ok_or_else(|| format!("{entry} is empty"))?;
            match state.subject_of(&person) {
                Some(subject) => drop(people.insert(Person::Subject(subject.into()))),
                None if matches!(person, Person::Account { .. }) => {}
                None => return Err(format!("{name:?} names no principal")),
            }
            people.insert(person);
        }
    }
    // Whoever has approved an earlier gate as one of them is that person too.
    for approval in machine.data.kept.approvals.values() {
        let subjects = |key| {
            let all = approval.node().get(key).into_iter().flat_map(|all| all.items());
            Vec::from_iter(all.map(|it| Person::Subject(it.as_text().into())))
        };
        if subjects("by").iter().any(|subject| people.contains(subject)) {
            people.extend(subjects("via"));
        }
    }
    Ok(people)
}

/// A placeholder by itself may give a list. One that is null stands for nobody.
fn names(entry: &Text, scope: &dyn Scope) -> Result<Vec<String>, String> {
    let mut has_null = false;
    for expr in entry.exprs() {
        let found = expr.get(scope)?.ok_or_else(|| format!("{} is missing", expr.quoted()))?;
        let value = found.read(scope.budget())?;
        let is_list = value.is(JsonType::Array) && entry.sole_placeholder().is_some();
        let parts = if is_list { Vec::from_iter(value.items().take(MOST_EXCLUDED + 1)) } else { vec![value] };
        if parts.len() > MOST_EXCLUDED || parts.iter().any(|it| it.count().is_some() || it.is(JsonType::Boolean)) {
            return Err(format!("{} is not a name, or a list of up to {MOST_EXCLUDED}", expr.quoted()));
        }
        if is_list {
            return Ok(parts.into_iter().filter(|it| !it.is_null()).map(|it| Node::as_text(it).into()).collect());
        }
        has_null |= value.is_null();
    }
    Ok(if has_null { Vec::new() } else { vec![entry.fill(scope)?.text] })
}

pub(super) fn decide<'a>(machine: &mut Machine, step: &Step, decision: Decision) -> Progress<'a> {
    let Decision { approved, by, reason, voters, fields } = decision;
    let mut ballot = machine.data.kept.ballot.take().unwrap_or_default();
    if !approved {
        let why = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        machine.note(step, StepEvent::Rejected(variables::decision(&by, reason.as_deref())));
        machine.set_paused(false);
        return Err(Failure::new(ErrorType::Rejected, format!("rejected by {by}{why}")));
    }
    let (mut value, count) =
        (variables::decision(&by, reason.as_deref()), step.gate.as_ref().map_or(1, |it| it.terms.count));
    ballot.approvers.push(Actor::subject_in(&by).into());
    ballot.spent.extend(voters);
    (ballot.reason, ballot.fields) = (reason.or(ballot.reason), fields.or(ballot.fields));
    let fields = ballot.fields.clone().map(Json::from_text).transpose().map_err(Failure::data)?;
    if count > 1 {
        value.put(&["approvers"], Json::of(&ballot.approvers));
    }
    if let Some(fields) = &fields {
        let redactor = machine.world.context.redactor;
        redactor.learn_secrets(fields, &mut machine.data.sensitive, &machine.budget).map_err(Failure::data)?;
        value.put(&["fields"], fields.clone());
    }
    let value = value.flattened().into();
    if ballot.approvers.len() < count as usize {
        machine.note(step, StepEvent::PartlyApproved(value));
        machine.frame().phase = Phase::Approval { expires: ballot.expires };
        machine.data.kept.ballot = Some(ballot);
        return Ok(Exit::Pending);
    }
    machine.note(step, StepEvent::Approved(value));
    machine.set_paused(false);
    let mut approval = variables::approval(&ballot.approvers, ballot.reason.as_deref(), fields);
    ballot.spent.retain(|subject| !ballot.approvers.contains(subject));
    if !ballot.spent.is_empty() {
        approval.put(&["via"], Json::of(&ballot.spent));
        approval = approval.flattened().into();
    }
    machine.data.kept.approvals.insert(step.name.to_string(), approval);
    (machine.frame().phase, machine.frame().gate) = (Phase::Approved, GateState::Approved);
    Ok(Exit::Pending)
}

pub(super) fn expire(machine: &mut Machine, step: &Step) -> Failure {
    machine.set_paused(false);
    let timeout = step.gate.as_ref().and_then(|gate| gate.timeout).unwrap_or_default();
    let message = match machine.data.kept.ballot.take().filter(|ballot| !ballot.approvers.is_empty()) {
        Some(ballot) => format!("only {} approved within {timeout}", ballot.approvers.join(" and ")),
        None => format!("nobody decided within {timeout}"),
    };
    Failure::new(ErrorType::Timeout, message)
}
