//! `parallel`, `map`, and a call with rounds: many calls, each retried and saved on its own.
//!
//! Only those under way are stored.

use std::collections::BTreeSet;

use super::{Effect, Exit, Machine, Phase, Progress};
use crate::base::{Json, JsonType};
use crate::engine::results::{Saved, result_field};
use crate::engine::scope::RunScope;
use crate::engine::{FanOut, Request, Round};
use crate::lang::{Expr, Found};
use crate::model::{Action, Branch, Call, Failure, Step};

/// A template can copy the whole payload into every item's request. This many payloads' worth is allowed.
const REQUESTS_PER_PAYLOAD: usize = 4;
/// Each request has the budget of one evaluation, until they have had this many together.
const BUDGETS_PER_STEP: usize = 30;
/// However wide a map is, it queues no more calls than this.
const WIDEST: u32 = 2048;
/// What it costs to make one request, beside its placeholders.
const REQUEST: usize = 1000;

pub fn describe_item(step: &Step, item: u32) -> String {
    format!("{} {}", if step.branches().is_empty() { "item" } else { "branch" }, step.item_name(item))
}

pub(super) fn start_parallel<'a>(machine: &mut Machine, step: &Step, branches: &[Branch]) -> Progress<'a> {
    check(machine, step, branches.iter().map(|it| Request::fill(&it.call, &machine.scope())))?;
    start(machine, step, branches.len(), WIDEST)
}

pub(super) fn start_map<'a>(machine: &mut Machine, step: &Step, expr: &Expr, width: u32, call: &Call) -> Progress<'a> {
    let scope = machine.scope();
    let found =
        machine.data.map_items(expr, &scope).map_err(Failure::data)?.filter(|found| found.node().is(JsonType::Array));
    let found = found.ok_or_else(|| Failure::data(format!("{} is not an array", expr.quoted())))?;
    let (count, limit) = (found.node().count().unwrap_or(0), machine.world.context.limits.max_map_items);
    if count > limit {
        let problem = format!("{} has {count} items, more than {limit} (limits.max_map_items)", expr.quoted());
        return Err(Failure::data(problem));
    }
    let fill = |item| Request::fill(call, &RunScope { item: Some(item), ..scope });
    check(machine, step, (0..).zip(found.node().items()).map(fill))?;
    // What is computed may cost much, or depend on the time, so it is not worked out again for each call.
    let is_computed = expr.as_program().is_some_and(|program| program.selection().is_none());
    if machine.data.kept.items.is_none() && (is_computed || matches!(found, Found::Made(_))) {
        machine.data.kept.items = Some(found.into_json(&machine.budget).map_err(Failure::data)?);
    }
    start(machine, step, count, width.min(WIDEST))
}

/// All requests are made before any is sent, so an unfit item fails the step before it has had any effect.
fn check<'c>(
    machine: &Machine,
    step: &Step,
    requests: impl Iterator<Item = Result<Request<'c>, String>>,
) -> Result<(), Failure> {
    let mut room = machine.budget.max_bytes.saturating_mul(REQUESTS_PER_PAYLOAD);
    let mut spare = machine.world.context.limits.max_expression_cost.saturating_mul(BUDGETS_PER_STEP);
    for (item, request) in (0..).zip(requests) {
        let request = request.map_err(|problem| Failure::data(format!("{}: {problem}", describe_item(step, item))))?;
        room = room.checked_sub(request.size()).ok_or_else(|| {
            Failure::data(format!(
                "the requests are larger together than {REQUESTS_PER_PAYLOAD} times limits.max_payload_bytes"
            ))
        })?;
        machine.budget.spend(REQUEST).map_err(Failure::data)?;
        spare = spare.saturating_sub(machine.budget.used());
        if spare > 0 {
            machine.budget.refill();
        }
    }
    Ok(())
}

/// A call that a redrive finds between two rounds was under way, and so goes on at once.
pub(super) fn start<'a>(machine: &mut Machine, step: &Step, count: usize, width: u32) -> Progress<'a> {
    let saved = Saved::read(&machine.data.results, &machine.budget).map_err(Failure::data)?;
    let (mut fan_out, mut calls) = (FanOut { waiting: Vec::new(), unfinished: 0, result_bytes: 0 }, Vec::new());
    let is_fresh = saved.is_empty();
    for item in 0..count as u32 {
        let (round, bytes) = match step.call(item).filter(|_| !is_fresh) {
            Some(_) if let Some(bytes) = saved.size_of(&step.item_name(item)) => (None, bytes),
            Some(call) => {
                let (round, bytes) = saved.next_round(&step.item_name(item), call).map_err(Failure::data)?;
                (Some(round), bytes)
            }
            None => (Some(Round::default()), 0),
        };
        fan_out.result_bytes += bytes;
        fan_out.unfinished += u32::from(round.is_some());
        match round {
            Some(Round { number: 0, .. }) => fan_out.add_waiting(item),
            Some(round) => calls.push(Effect::Call(item, round)),
            None => {}
        }
    }
    if fan_out.unfinished == 0 {
        return gather(machine, step);
    }
    let fresh = (calls.len()..width as usize).map_while(|_| fan_out.take_next());
    machine.outcome.effects.extend(calls.into_iter().chain(fresh.map(|item| Effect::Call(item, Round::default()))));
    (machine.frame().phase, machine.frame().has_results) = (Phase::FanOut(fan_out), true);
    machine.data.results.clear();
    Ok(Exit::Pending)
}

pub(super) fn gather<'a>(machine: &Machine, step: &Step) -> Progress<'a> {
    let saved = Saved::read(&machine.data.results, &machine.budget).map_err(Failure::data)?;
    saved.add_derived_to(&machine.derived).map_err(Failure::data)?;
    let mut text = String::new();
    match &step.action {
        Action::Map { items, .. } => {
            let scope = machine.scope();
            let items = machine.data.map_items(items, &scope).map_err(Failure::data)?;
            for item in 0..items.and_then(|items| items.node().count()).unwrap_or(0) {
                text.extend((item > 0).then_some(','));
                saved.write(&item.to_string(), &mut text);
            }
            text = format!("[{text}]");
        }
        Action::Parallel(branches) => {
            for name in BTreeSet::from_iter(branches.iter().map(|branch| &*branch.name)) {
                text.extend([if text.is_empty() { "" } else { "," }, &result_field(name, "")]);
                saved.write(name, &mut text);
            }
            text = format!("{{{text}}}");
        }
        _ => saved.write(&step.item_name(0), &mut text),
    }
    Ok(Exit::Result(Some(Json::from_text(text).map_err(Failure::data)?)))
}
