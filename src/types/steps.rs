//! One step: its expressions, its result, and the payload that it leaves.

use super::describe::families;
use super::finding::{Mark, Place, Problem};
use super::fit::Fitting;
use super::flow::Flow;
use super::shape::{Kind, Origin, Others, Type, is_documented};
use super::variables::{self, Scope, error, record, string};
use crate::lang::{Expr, Member, Template, Text};
use crate::model::{Action, Body, Delay, Items, Key, Map, OnItemFailure, ResultPath, Step, Task, WorkflowName};

/// A step's result, and whether it may be an empty answer, which leaves the payload as it is.
pub type Outcome<'a> = (Type<'a>, bool);

impl<'a> Flow<'_, 'a> {
    /// Gives the payload after it.
    pub fn step(&mut self, step: &'a Step, scope: &Scope<'a>) -> Type<'a> {
        let (at, findings) = (Place { step: Some(&step.name), ..Place::default() }, self.found.len());
        let payload = scope.payload.clone().unwrap_or_default();
        self.conditions(&step.condition, scope, at.field("if"));
        if let Some(gate) = &step.gate {
            self.conditions(&gate.terms.r#if, scope, at.field("approval"));
            let texts = gate.terms.message.iter().chain(&gate.terms.exclude);
            self.exprs(texts.flat_map(Text::exprs), scope, at.field("approval"));
            self.results.gates.insert(&step.name, gate);
        }
        let outcome = self.action(step, scope, at).map(|it| if step.is_unchecked { (Type::Any, false) } else { it });
        self.results.steps.insert(&step.name, outcome.clone().unwrap_or_default().0);
        let mut after = match (outcome, &step.result_path) {
            (None, _) | (_, ResultPath::Drop) => payload,
            (Some((result, true)), ResultPath::Replace) => Type::union([result, payload]),
            (Some((result, false)), ResultPath::Replace) => result,
            (Some((result, _)), ResultPath::At(path)) => {
                let keys = path.members().iter().map(|it| if let Member::Key(key) = it { Some(&**key) } else { None });
                keys.collect::<Option<Vec<_>>>().map_or(Type::Any, |keys| payload.with(&keys, result))
            }
        };
        if let Some(output) = &step.output {
            after = self.template(output, &scope.with_payload(after), at.field("output"));
        }
        if step.is_unchecked {
            self.found.truncate(findings);
        }
        // Its own steps say for themselves whether they are checked.
        self.hidden_body(&step.undo, Type::Any, scope);
        after
    }

    /// `None` for one that has no result.
    fn action(&mut self, step: &'a Step, scope: &Scope<'a>, at: Place<'a>) -> Option<Outcome<'a>> {
        let result = match &step.action {
            Action::Call(call) => return Some(self.call(call, scope, at, false)),
            Action::Group(group) => {
                let first = self.given(&group.body.input, scope, at);
                let last = self.body(&group.body.steps, first, scope);
                self.hidden_body(&group.finally, Type::Any, &Scope { has_outcome: true, ..scope.clone() });
                last
            }
            Action::Parallel(branches) => {
                let each = Vec::from_iter(branches.iter().enumerate().map(|(position, branch)| {
                    let at = Place { part: Some(position), ..at };
                    let result = match &branch.task {
                        Task::Call(call) => self.call(call, scope, at, false).0,
                        Task::Body(Body { input, steps }) => {
                            let first = self.given(input, scope, at);
                            self.body(steps, first, scope)
                        }
                    };
                    (&*branch.name, result)
                }));
                match step.on_item_failure {
                    OnItemFailure::Stop => record(each),
                    OnItemFailure::Continue => tally(string(), Type::union(each.into_iter().map(|(_, it)| it))),
                }
            }
            Action::Map(map) => self.map(map, step.on_item_failure, scope, at),
            Action::Callback { notify, .. } => {
                notify.iter().for_each(|call| drop(self.call(call, scope, at, true)));
                Type::Any
            }
            Action::Await { rule, .. } => {
                self.check_events(&rule.source, &rule.events, at.field("events"));
                let incoming = self.checker.payload(&rule.source, &rule.events);
                self.conditions(
                    &rule.r#match,
                    &Scope { incoming: Some(incoming.clone()), ..scope.clone() },
                    at.field("match"),
                );
                incoming
            }
            Action::Child { workflow, input } => self.child(workflow, input, scope, at),
            Action::Pass { input } => self.given(input, scope, at),
            Action::Choice { choices, .. } => {
                self.conditions(choices.iter().map(|it| &it.when), scope, at.field("choices"));
                return None;
            }
            Action::WaitFor(Delay::Fixed(_)) => return None,
            Action::WaitFor(Delay::Computed(text)) => return self.only(text.exprs(), scope, at.field("seconds")),
            Action::WaitUntil(time) => return self.only([time], scope, at.field("timestamp_path")),
            Action::Fail { error } => return self.only(error.iter().flat_map(Text::exprs), scope, at.field("error")),
        };
        Some((result, false))
    }

    fn only(
        &mut self,
        exprs: impl IntoIterator<Item = &'a Expr>,
        scope: &Scope<'a>,
        at: Place<'a>,
    ) -> Option<Outcome<'a>> {
        self.exprs(exprs, scope, at);
        None
    }

    /// Its `input`, or else what `$` is.
    pub fn given(&mut self, input: &'a Option<Template>, scope: &Scope<'a>, at: Place<'a>) -> Type<'a> {
        match input {
            Some(input) => self.template(input, scope, at.field("input")),
            None => if scope.is_item_current { &scope.item } else { &scope.payload }.clone().unwrap_or_default(),
        }
    }

    fn map(&mut self, map: &'a Map, on_failure: OnItemFailure, scope: &Scope<'a>, at: Place<'a>) -> Type<'a> {
        let items = match &map.items {
            Items::Expr(expr) => self.expr(expr, scope, at.field("items")),
            Items::Template(template) => self.template(template, scope, at.field("items")),
        };
        let item = self.item_of(&items, at.field("items"), "items is");
        let mut inner = Scope { item: Some(item.clone()), is_item_current: true, ..scope.clone() };
        inner.aliases.extend(map.alias.as_deref().map(|alias| (alias, item.clone())));
        let result = match &map.task {
            Task::Call(call) => self.call(call, &inner, at, false).0,
            Task::Body(Body { input, steps }) => {
                let first = self.given(input, &inner, at);
                self.hidden_body(steps, first, &inner)
            }
        };
        match on_failure {
            OnItemFailure::Stop => Type::plain(Kind::list(result)),
            OnItemFailure::Continue => tally(item, result),
        }
    }

    /// For what has to be a list.
    pub fn item_of(&mut self, list: &Type<'a>, at: Place<'a>, subject: &str) -> Type<'a> {
        if let Some(shapes) = list.present().filter(|all| all.iter().all(|it| !matches!(it.kind, Kind::List(_)))) {
            let fields = shapes.iter().filter_map(|it| it.as_object()).flat_map(|it| &it.fields);
            let is_list =
                |it: &Type| it.present().is_some_and(|all| all.iter().any(|it| matches!(it.kind, Kind::List(_))));
            let hint = fields
                .into_iter()
                .find(|(_, it)| is_list(&it.r#type))
                .map(|(name, _)| format!("; its field {name:?} is one"));
            let message = format!("{subject} {}, and not a list{}", families(&shapes), hint.unwrap_or_default());
            self.report(at, Mark::Key(Vec::new()), Problem::new(is_documented(&shapes), message));
        }
        list.items()
    }

    fn child(
        &mut self,
        name: &'a WorkflowName,
        input: &'a Option<Template>,
        scope: &Scope<'a>,
        at: Place<'a>,
    ) -> Type<'a> {
        let (given, key) = (self.given(input, scope, at), Key::runnable(name));
        if let Some(child) = self.checker.workflow(&key).filter(|it| !it.params.is_empty()) {
            // They are enforced, as a schema is.
            let mut params = variables::params(&child.params, Origin::Document);
            let is_needed = !params.required.is_empty();
            params.others = Others::Some(Type::Any);
            let wanted = Type::object(params, Origin::Document);
            self.answer_about(&wanted, at.field("input"));
            let misfits = Fitting::new(name, ["its input", "parameter"], false).fit(&given, &wanted).into_iter();
            let is_about_the_whole = |mark: &Mark| matches!(mark, Mark::Value(way) if way.is_empty());
            self.report_all(at.field("input"), misfits.filter(|it| is_needed || !is_about_the_whole(&it.mark)));
        }
        self.checker.output(&key)
    }
}

/// The result under `on_item_failure: continue`.
fn tally<'a>(item: Type<'a>, result: Type<'a>) -> Type<'a> {
    let list_of = |name, value| Type::plain(Kind::list(record([("item", item.clone()), (name, value)])));
    record([("succeeded", list_of("result", result)), ("failed", list_of("error", error()))])
}
