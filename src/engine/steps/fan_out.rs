//! `parallel` and `map`: many calls, each retried and saved on its own. Only those under way are stored.

use super::{Effect, Exit, Machine, Phase, Progress};
use crate::base::{Json, JsonType, Node};
use crate::engine::scope::RunScope;
use crate::engine::{FanOut, Request};
use crate::lang::{Found, Path, cost};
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
    check(machine, step, branches.iter().map(|it| Request::fill(&it.call, &machine.scope(), &machine.data.sensitive)))?;
    start(machine, step, branches.len(), WIDEST)
}

pub(super) fn start_map<'a>(machine: &mut Machine, step: &Step, path: &Path, width: u32, call: &Call) -> Progress<'a> {
    let scope = machine.scope();
    let found =
        machine.data.map_items(path, &scope).map_err(Failure::data)?.filter(|found| found.node().is(JsonType::Array));
    let found = found.ok_or_else(|| Failure::data(format!("{path} is not an array")))?;
    let (count, limit) = (found.node().count().unwrap_or(0), machine.world.context.limits.max_map_items);
    if count > limit {
        return Err(Failure::data(format!("{path} has {count} items, more than {limit} (limits.max_map_items)")));
    }
    let fill = |item| Request::fill(call, &RunScope { item: Some(item), ..scope }, &machine.data.sensitive);
    check(machine, step, (0..).zip(found.node().items()).map(fill))?;
    if let Found::Made(items) = found {
        machine.data.kept.items = Some(items);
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

fn start<'a>(machine: &mut Machine, step: &Step, count: usize, width: u32) -> Progress<'a> {
    let finished = finished(machine)?;
    let mut fan_out = FanOut { waiting: Vec::new(), unfinished: 0, result_bytes: 0 };
    for item in 0..count as u32 {
        match finished.node().get(&step.item_name(item)) {
            Some(result) => fan_out.result_bytes += result.size(),
            None => {
                fan_out.unfinished += 1;
                fan_out.add_waiting(item);
            }
        }
    }
    if fan_out.unfinished == 0 {
        return gather(machine, step);
    }
    machine.outcome.effects.extend((0..width).map_while(|_| fan_out.take_next()).map(Effect::Call));
    (machine.frame().phase, machine.frame().has_results) = (Phase::FanOut(fan_out), true);
    machine.data.results.clear();
    Ok(Exit::Pending)
}

/// The results so far, by the names of their branches or items.
fn finished(machine: &Machine) -> Result<Json, Failure> {
    let bytes: usize = machine.data.results.iter().map(|fields| fields.len()).sum();
    if !machine.budget.allows(bytes * 16 * cost::SCAN) {
        return Err(Failure::data("the results are too large for a trial"));
    }
    Json::from_text(format!("{{{}}}", machine.data.results.join(","))).map_err(Failure::data)
}

pub(super) fn gather<'a>(machine: &Machine, step: &Step) -> Progress<'a> {
    let (finished, null) = (finished(machine)?, Json::null());
    let result_of = |name: &str| finished.node().get(name).unwrap_or(null.node());
    let Action::Map { items, .. } = &step.action else {
        let mut named: Vec<(&str, Node)> = step.branches().iter().map(|it| (&*it.name, result_of(&it.name))).collect();
        named.sort_by_key(|(name, _)| *name);
        return Ok(Exit::Result(Some(Json::object(named))));
    };
    let scope = machine.scope();
    let count = machine.data.map_items(items, &scope).map_err(Failure::data)?.and_then(|items| items.node().count());
    Ok(Exit::Result(Some(Json::array((0..count.unwrap_or(0)).map(|item| result_of(&item.to_string()))))))
}
