//! `parallel`, `map`, and a call with rounds: many calls or bodies, each of which is saved on its own.
//!
//! Only those under way are stored.

use super::gather::gather;
use super::{Arrived, Effect, Exit, Machine, Phase, Progress};
use crate::base::{self, Json, JsonType};
use crate::engine::results::{Saved, failure_fields, learnt_field, round_fields};
use crate::engine::scope::RunScope;
use crate::engine::{Answer, BodyEnd, FanOut, Request, Round};
use crate::lang::Found;
use crate::model::{Branch, ErrorType, Failure, Items, Map, OnItemFailure, Step};

/// A template can copy the whole payload into every item's request. This many payloads' worth is allowed.
const REQUESTS_PER_PAYLOAD: usize = 4;
/// Each request has the budget of one evaluation, until they have had this many together.
const BUDGETS_PER_STEP: usize = 30;
/// However wide a map is, it has no more items under way than this.
const WIDEST: u32 = 2048;
/// What it costs to make one request, beside its placeholders.
const REQUEST: usize = 1000;

pub fn describe_item(step: &Step, item: u32) -> String {
    format!("{} {}", if step.branches().is_empty() { "item" } else { "branch" }, step.item_name(item))
}

pub(super) fn start_parallel<'a>(machine: &mut Machine, step: &Step, branches: &[Branch]) -> Progress<'a> {
    let calls = (0..).zip(branches).filter_map(|(item, branch)| Some((item, branch.task.call()?)));
    check(machine, step, calls.map(|(item, call)| (item, Request::fill(call, &machine.scope()))))?;
    // The end of a call can start only another call.
    start(machine, step, branches.len(), if step.has_bodies() { u32::MAX } else { WIDEST })
}

pub(super) fn start_map<'a>(machine: &mut Machine, step: &Step, map: &Map) -> Progress<'a> {
    let scope = machine.scope();
    let quoted = || if let Items::Expr(expr) = &map.items { expr.quoted() } else { "items".into() };
    let found = machine.data.map_items(&map.items, &scope).map_err(Failure::data)?;
    let found = found.filter(|found| found.node().is(JsonType::Array));
    let found = found.ok_or_else(|| Failure::data(format!("{} is not an array", quoted())))?;
    let (count, limit) = (found.node().count().unwrap_or(0), machine.world.context.limits.max_map_items);
    if count > limit {
        return Err(Failure::data(format!("{} has {count} items, more than {limit} (limits.max_map_items)", quoted())));
    }
    if let Some(call) = map.task.call() {
        let fill = |item| Request::fill(call, &RunScope { item: Some(item), alias: map.alias.as_deref(), ..scope });
        check(machine, step, (0..).zip(found.node().items()).map(|item| (item.0, fill(item))))?;
    }
    // What is computed may cost much, or depend on the time, so it is not worked out again for each item.
    let is_computed = map.items.exprs().iter().filter_map(|it| it.as_program()).any(|it| it.selection().is_none());
    if machine.data.kept.items.is_none() && (is_computed || matches!(found, Found::Made(_))) {
        machine.data.kept.items = Some(found.into_json(&machine.budget).map_err(Failure::data)?);
    }
    // Each body starts with a copy of what the frame knows.
    machine.learn_derived()?;
    start(machine, step, count, map.width.min(WIDEST))
}

/// All requests are made before any is sent, so an unfit item fails the step before it has had any effect. Where the
/// others go on, it fails only itself, in its turn.
fn check<'c>(
    machine: &Machine,
    step: &Step,
    requests: impl Iterator<Item = (u32, Result<Request<'c>, String>)>,
) -> Result<(), Failure> {
    if step.on_item_failure == OnItemFailure::Continue {
        return Ok(());
    }
    let mut room = machine.budget.max_bytes.saturating_mul(REQUESTS_PER_PAYLOAD);
    let mut spare = machine.world.context.limits.max_expression_cost.saturating_mul(BUDGETS_PER_STEP);
    for (item, request) in requests {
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
    let saved = Saved::read(machine.data.results.as_deref(), &machine.budget).map_err(Failure::data)?;
    let (mut fan_out, mut begun) = (FanOut { total: count as u32, ..FanOut::default() }, Vec::new());
    let is_fresh = saved.is_empty();
    for item in 0..count as u32 {
        let (round, bytes) =
            if is_fresh { (Some(Round::default()), 0) } else { left_of(&saved, step, item).map_err(Failure::data)? };
        fan_out.result_bytes += bytes;
        fan_out.unfinished += u32::from(round.is_some());
        match round {
            Some(Round { number: 0, .. }) => fan_out.add_waiting(item),
            Some(round) => begun.push((item, round)),
            None => {}
        }
    }
    if fan_out.unfinished == 0 {
        return gather(machine, step);
    }
    let fresh = (begun.len()..width as usize).map_while(|_| fan_out.take_next());
    for (item, round) in begun.into_iter().chain(fresh.map(|item| (item, Round::default()))) {
        match step.call(item) {
            Some(_) => machine.outcome.effects.push(Effect::Call(item, round)),
            None => machine.start_body(step, item),
        }
    }
    (machine.frame().phase, machine.frame().has_results) = (Phase::FanOut(fan_out), true);
    machine.data.results = None;
    Ok(Exit::Pending)
}

/// The round that an item has to go on with, unless it has finished, and the bytes that are saved of it.
fn left_of(saved: &Saved, step: &Step, item: u32) -> Result<(Option<Round>, usize), String> {
    let name = step.item_name(item);
    let error = || saved.error_of(&name).filter(|_| step.on_item_failure == OnItemFailure::Continue);
    match (saved.size_of(&name).or_else(|| Some(error()?.size())), step.call(item)) {
        (Some(bytes), _) => Ok((None, bytes)),
        (None, Some(call)) => saved.next_round(&name, call).map(|(round, bytes)| (Some(round), bytes)),
        (None, None) => Ok((Some(Round::default()), 0)),
    }
}

impl FanOut {
    /// Counts an answer towards the limit on all results together, and returns what is to be saved of it.
    pub(crate) fn make_room(
        &mut self,
        step: &Step,
        item: u32,
        answer: Answer,
        limit: usize,
    ) -> Result<Answer, Failure> {
        let size = answer.value().map_or(0, Json::size);
        if !step.drops_result() || step.call(item).is_some_and(|call| call.pages().is_some()) {
            return self.add_bytes(size, limit).map(|()| answer);
        }
        // A result that is dropped is kept only for the record, and only while there is room.
        if size > 0 && self.result_bytes + size > limit {
            return Ok(Answer::Last(None));
        }
        self.result_bytes += size;
        Ok(answer)
    }

    pub(crate) fn add_bytes(&mut self, bytes: usize, limit: usize) -> Result<(), Failure> {
        self.result_bytes += bytes;
        if self.result_bytes <= limit {
            return Ok(());
        }
        Err(Failure::data(format!("the results are larger than {limit} bytes together (limits.max_payload_bytes)")))
    }
}

impl Machine<'_, '_> {
    fn fan_out(&mut self) -> Option<&mut FanOut> {
        if let Phase::FanOut(fan_out) = &mut self.frame().phase { Some(fan_out) } else { None }
    }

    /// For the body of a branch or an item.
    pub fn item_ended(&mut self, step: &Step, mut end: BodyEnd) -> base::Result<()> {
        self.take_over_from(step, &mut end);
        let (finished, is_stopping) = (self.fields_of(step, &mut end), self.at.frame().is_stopping);
        let event = self.at.run.state.events;
        let learnt = (!end.learnt.is_empty()).then(|| learnt_field(step, end.index, event, &end.learnt));
        let is_private = learnt.is_some() || self.data.is_private();
        let Some(fan_out) = self.fan_out() else { return Ok(()) };
        fan_out.unfinished -= 1;
        fan_out.is_halted |= finished.is_err();
        let next = (!is_stopping).then(|| fan_out.take_next()).flatten();
        let (unfinished, is_halted) = (fan_out.unfinished, fan_out.is_halted);
        let (fields, failure) = finished.map_or_else(|failure| (None, Some(failure)), |fields| (Some(fields), None));
        if let Some(fields) = fields.into_iter().chain(learnt).reduce(|first, second| first + "," + &second) {
            self.outcome.effects.push(Effect::KeepResult { fields, is_private, unfinished });
        }
        next.into_iter().for_each(|item| self.start_body(step, item));
        match failure {
            Some(failure) => self.arrive(Arrived::Failure(failure)),
            None if unfinished == 0 && !is_halted => self.arrive(Arrived::AllResults),
            None => self.settle(),
        }
    }

    /// What is to be saved of a body that has finished, or else the failure of the step.
    fn fields_of(&mut self, step: &Step, end: &mut BodyEnd) -> Result<String, Failure> {
        let (item, limit) = (end.index, self.world.context.limits.max_payload_bytes);
        let mut failure = match end.result.take() {
            Some(Ok(output)) => {
                let answer = self.fan_out().map(|it| it.make_room(step, item, Answer::Last(Some(output)), limit));
                return Ok(round_fields(step, item, 0, &answer.unwrap_or(Ok(Answer::Last(None)))?, None));
            }
            Some(Err(failure)) if step.on_item_failure == OnItemFailure::Continue => {
                self.drop_body(end);
                let fields = failure_fields(step, item, 0, failure, None);
                return self.fan_out().map_or(Ok(()), |it| it.add_bytes(fields.len(), limit)).map(|()| fields);
            }
            Some(Err(failure)) => failure,
            None => Failure::new(ErrorType::Timeout, "it was interrupted by a timeout around it"),
        };
        self.keep_body(end);
        failure.message.insert_str(0, &(describe_item(step, item) + ": "));
        Err(failure)
    }
}
