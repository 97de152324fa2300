//! `parallel` and `map`: many calls, each retried and saved on its own.

use std::collections::BTreeMap;

use super::{Attempt, Exit, Machine, Phase};
use crate::base::Json;
use crate::engine::scope::RunScope;
use crate::engine::{Calls, Effect, NewCall, Request};
use crate::lang::Path;
use crate::model::{CallSpec, Failure, Step};

/// A template can copy the whole payload into every item's request. This many payloads' worth is allowed.
const REQUESTS_PER_PAYLOAD: usize = 4;

/// A branch's name, or an item's index.
pub fn item_name(step: &Step, item: u32) -> String {
    step.branches.get(item as usize).map_or_else(|| item.to_string(), |branch| branch.name.to_string())
}

pub fn describe_item(step: &Step, item: u32) -> String {
    format!("{} {}", if step.branches.is_empty() { "item" } else { "branch" }, item_name(step, item))
}

pub(super) fn start_parallel<'a>(machine: &mut Machine, step: &Step) -> Attempt<'a> {
    let requests = collect(machine, step, step.calls().map(|spec| super::call::request(machine, spec)))?;
    Ok(start(machine, step, requests, u32::MAX))
}

pub(super) fn start_map<'a>(machine: &mut Machine, step: &Step, path: &Path, spec: CallSpec) -> Attempt<'a> {
    let scope = machine.scope();
    let found = path.get(&scope).map_err(Failure::data)?;
    let items = found.as_ref().and_then(|found| found.as_array());
    let items = items.ok_or_else(|| Failure::data(format!("{path} is not an array")))?;
    let limit = machine.world.limits.max_map_items;
    if items.len() > limit {
        return Err(Failure::data(format!(
            "{path} has {} items, more than {limit} (limits.max_map_items)",
            items.len()
        )));
    }
    let requests = {
        let (barred, limit) = (machine.barred_from(spec), machine.world.limits.max_payload_bytes);
        let fill = |item| Request::fill(spec, &RunScope { item: Some(item), ..scope }, barred.as_ref(), limit);
        collect(machine, step, (0..).zip(items).map(fill))?
    };
    Ok(start(machine, step, requests, step.map_width()))
}

/// All requests are made before any is sent, so an unfit item fails the step before it has had any effect.
fn collect(
    machine: &Machine,
    step: &Step,
    requests: impl Iterator<Item = Result<Request, Failure>>,
) -> Result<Vec<Request>, Failure> {
    let mut budget = machine.world.limits.max_payload_bytes.saturating_mul(REQUESTS_PER_PAYLOAD);
    let requests = (0..).zip(requests).map(|(item, request)| {
        let request =
            request.map_err(|failure| Failure::data(format!("{}: {}", describe_item(step, item), failure.message)))?;
        budget = budget.checked_sub(request.size()).ok_or_else(|| {
            Failure::data(format!(
                "the requests are larger together than {REQUESTS_PER_PAYLOAD} times limits.max_payload_bytes"
            ))
        })?;
        Ok(request)
    });
    requests.collect()
}

fn start<'a>(machine: &mut Machine, step: &Step, requests: Vec<Request>, width: u32) -> Exit<'a> {
    let count = requests.len() as u32;
    let mut kept = std::mem::take(&mut machine.data.kept.results);
    let (mut finished, mut pending) = (Vec::new(), Vec::new());
    for (item, request) in (0..).zip(requests) {
        match (!kept.is_empty()).then(|| kept.remove(&item_name(step, item))).flatten() {
            Some(result) => finished.push((item, result)),
            None => pending.push((item, request)),
        }
    }
    if pending.is_empty() {
        let results: Vec<Json> = finished.iter().map(|(_, result)| result.clone()).collect();
        // Should `output` fail again, the next redrive still has them.
        machine.data.kept.results =
            finished.into_iter().map(|(item, result)| (item_name(step, item), result)).collect();
        return gather(step, &results);
    }
    let (first, unfinished) = (machine.world.take_ids(count), pending.len() as u32);
    machine.run.state.phase = Phase::FanOut {
        calls: Calls { first, count },
        held: width.min(unfinished)..unfinished,
        unfinished,
        result_bytes: finished.iter().map(|(_, result)| result.text().len()).sum(),
    };
    let effects = &mut machine.outcome.effects;
    effects.extend((0..).zip(pending).map(|(offset, (item, request))| {
        Effect::Call(NewCall { id: first.plus(offset), item, held: offset >= width, request })
    }));
    effects.extend((unfinished..).zip(finished).map(|(offset, (item, result))| Effect::KeepResult {
        id: first.plus(offset),
        item,
        result,
    }));
    Exit::Pending
}

pub(super) fn gather<'a>(step: &Step, results: &[Json]) -> Exit<'a> {
    Exit::Result(Some(if step.branches.is_empty() {
        Json::of(&results)
    } else {
        Json::of(&step.branches.iter().map(|branch| &branch.name).zip(results).collect::<BTreeMap<_, _>>())
    }))
}
