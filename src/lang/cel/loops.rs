//! The macros that go over a list, a map or an optional.

use super::ast::{Loop, LoopKind};
use super::eval::{Evaluator, Outcome, decide};
use super::library::sorted_by_key;
use super::map::{Entry, Map};
use super::value::Value;

impl<'a> Evaluator<'a> {
    pub(super) fn run_loop(&mut self, it: &'a Loop) -> Outcome<'a> {
        let budget = self.budget;
        if matches!(it.kind, LoopKind::OptMap | LoopKind::OptFlatMap) {
            let mapped = self.optional(&it.over)?.map(|inner| {
                self.with([inner], |this| match it.kind {
                    LoopKind::OptMap => this.value(&it.body).map(Some),
                    _ => this.optional(&it.body),
                })
            });
            return Value::optional(mapped.transpose()?.flatten(), budget);
        }
        let over = self.value(&it.over)?;
        let entries;
        // Each turn has an index or a key, and what is there.
        let turns: Box<dyn Iterator<Item = Result<Entry<'a>, String>>> = match &over {
            Value::List(list) => Box::new((0..).zip(list.items(budget)).map(|(at, item)| Ok((Value::Int(at), item?)))),
            Value::Map(map) if it.kind != LoopKind::SortBy => {
                entries = map.entries(budget)?;
                let value =
                    |(key, value): &Entry<'a>| Ok((key.clone(), if it.binds_two { value } else { key }.clone()));
                Box::new(entries.iter().map(value))
            }
            other => return Err(self.mismatch(&it.over, other, "a list")),
        };
        let mut test = |turn: &Entry<'a>| self.in_turn(it, turn, |this| this.boolean(&it.body));
        match it.kind {
            LoopKind::All | LoopKind::Exists => decide(it.kind == LoopKind::Exists, turns.map(|it| test(&it?)), budget),
            LoopKind::ExistsOne => {
                let count: Result<usize, String> = turns.map(|turn| test(&turn?).map(usize::from)).sum();
                Ok(Value::Bool(count? == 1))
            }
            LoopKind::Filter => {
                let kept = turns.map(|turn| turn.and_then(|turn| Ok(test(&turn)?.then_some(turn.1))));
                Value::list(kept.filter_map(Result::transpose), budget)
            }
            _ => {
                let made = turns.filter_map(|turn| turn.and_then(|turn| self.transform(it, turn)).transpose());
                match it.kind {
                    LoopKind::TransformMap => {
                        Map::of(made.map(|made| made.map(|((key, _), value)| (key, value))), budget).map(Value::Map)
                    }
                    LoopKind::SortBy => {
                        sorted_by_key(made.map(|made| made.map(|((_, item), key)| (key, item))), budget)
                    }
                    _ => Value::list(made.map(|made| made.map(|(_, value)| value)), budget),
                }
            }
        }
    }

    /// `None` if the loop's filter leaves the turn out.
    fn transform(&mut self, it: &'a Loop, turn: Entry<'a>) -> Result<Option<(Entry<'a>, Value<'a>)>, String> {
        let made = self.in_turn(it, &turn, |this| {
            let is_wanted = it.filter.as_ref().map_or(Ok(true), |filter| this.boolean(filter))?;
            is_wanted.then(|| this.value(&it.body)).transpose()
        });
        Ok(made?.map(|value| (turn, value)))
    }

    fn in_turn<T>(&mut self, it: &Loop, (key, value): &Entry<'a>, run: impl FnOnce(&mut Self) -> T) -> T {
        self.with(it.binds_two.then(|| key.clone()).into_iter().chain([value.clone()]), run)
    }

    fn with<T>(&mut self, locals: impl IntoIterator<Item = Value<'a>>, run: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.locals.len();
        self.locals.extend(locals);
        let outcome = run(self);
        self.locals.truncate(outer);
        outcome
    }
}
