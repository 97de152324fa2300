//! One resource from its top to its end: the payload's type along every way, and each expression in its scope.

use std::collections::{HashMap, HashSet};

use super::checker::Checker;
use super::expr::Typer;
use super::finding::{Finding, Mark, Place, Problem};
use super::fit::Misfit;
use super::inquiry::Inquiry;
use super::shape::{Kind, Object, Origin, Others, Type};
use super::variables::{Results, Scope, envelope, string, with_failure};
use crate::lang::{Condition, Expr, Template, TemplateNode, Text};
use crate::model::{Action, Definition, EventTypes, Key, Name, Next, OnFailure, Step, Workflow};

/// More than anyone reads about one workflow.
const MOST_FINDINGS: usize = 1000;

pub struct Flow<'c, 'a> {
    pub checker: &'c Checker<'a>,
    pub results: Results<'a>,
    pub found: Vec<Finding<'a>>,
    pub inquiry: Option<Inquiry<'a>>,
}

impl<'c, 'a> Flow<'c, 'a> {
    pub fn new(checker: &'c Checker<'a>, inquiry: Option<Inquiry<'a>>) -> Self {
        Self { checker, results: Results::default(), found: Vec::new(), inquiry }
    }

    pub fn resource(&mut self, key: &Key, definition: &'a Definition) {
        let at = |field| Place { field, ..Place::default() };
        if let Some(hook) = definition.hook() {
            self.conditions(&hook.filter, &Scope { input: envelope(), ..Scope::default() }, at("filter"));
        }
        let Some(workflow) = definition.workflow() else { return };
        let [of_event, of_run] = self.checker.inputs(key, workflow).map(|input| Scope { input, ..Scope::default() });
        workflow.source.iter().for_each(|source| self.check_events(source, &workflow.events, at("events")));
        self.conditions(&workflow.filter, &of_event, at("filter"));
        self.exprs(&workflow.idempotency_key, &of_event, at("idempotency_key"));
        self.exprs(workflow.reply.iter().flat_map(Template::exprs), &of_event, at("reply"));
        self.exprs(workflow.dedupe.iter().flat_map(|it| &it.key).flat_map(Text::exprs), &of_run, at("dedupe"));
        self.exprs(workflow.debounce.iter().flat_map(|it| &it.key).flat_map(Text::exprs), &of_run, at("debounce"));
        self.exprs(
            workflow.concurrency.iter().flat_map(|it| &it.key).flat_map(Text::exprs),
            &of_run,
            at("concurrency"),
        );
        self.exprs(workflow.title.iter().flat_map(Text::exprs), &of_run, at("title"));
        self.exprs(workflow.labels.values().flat_map(Text::exprs), &of_run, at("labels"));
        for (position, rule) in workflow.cancel_on.iter().enumerate() {
            let scope = Scope { incoming: Some(self.checker.payload(&rule.source, &rule.events)), ..of_run.clone() };
            self.check_events(&rule.source, &rule.events, at("cancel_on"));
            self.conditions(&rule.r#match, &scope, Place { part: Some(position), ..at("cancel_on") });
        }
        self.run(workflow, &of_run);
    }

    /// Gives the type of its output.
    pub fn run(&mut self, workflow: &'a Workflow, scope: &Scope<'a>) -> Type<'a> {
        let output = self.body(&workflow.steps, scope.input.clone(), scope);
        self.hidden_body(&workflow.finally, Type::Any, &Scope { has_outcome: true, ..scope.clone() });
        output
    }

    /// For one whose steps cannot be read outside it.
    pub fn hidden_body(&mut self, steps: &'a [Step], payload: Type<'a>, around: &Scope<'a>) -> Type<'a> {
        let before = (self.results.steps.len(), self.results.gates.len());
        let last = self.body(steps, payload, around);
        self.results.steps.truncate(before.0);
        self.results.gates.truncate(before.1);
        last
    }

    /// Gives the type of its last payload. That of a step which a loop leads back to is unknown.
    pub fn body(&mut self, steps: &'a [Step], payload: Type<'a>, around: &Scope<'a>) -> Type<'a> {
        let (mut looped, mut below_here) = (HashSet::new(), HashSet::new());
        let may_loop = steps.iter().any(jumps);
        for step in steps.iter().rev().take_while(|_| may_loop) {
            looped.extend(step.exits().flatten().filter(|target| !below_here.contains(target)));
            below_here.insert(&step.name);
        }
        let (mut below, mut named, mut last) = (vec![payload], HashMap::<&Name, Vec<Type>>::new(), Vec::new());
        for step in steps {
            let arriving = std::mem::take(&mut below).into_iter().chain(named.remove(&step.name).into_iter().flatten());
            let before = if looped.contains(&step.name) { Type::Any } else { Type::union(arriving) };
            let after = self.step(step, &Scope { is_item_current: false, ..around.with_payload(before.clone()) });
            let mut go = |exit: Option<&'a Name>, payload| {
                exit.map_or(&mut below, |it| named.entry(it).or_default()).push(payload)
            };
            step.successors().into_iter().for_each(|exit| go(exit, after.clone()));
            step.fallbacks().for_each(|exit| go(exit, with_failure(&before)));
            if step.next == Next::End {
                last.push(after);
                last.extend((step.on_failure == OnFailure::Continue).then(|| with_failure(&before)));
            }
            step.condition.iter().for_each(|_| go(None, before.clone()));
        }
        Type::union(last.into_iter().chain(below))
    }

    pub fn report(&mut self, place: Place<'a>, mark: Mark, problem: Problem) {
        if self.found.len() < MOST_FINDINGS {
            self.found.push(Finding { place, mark, problem });
        }
    }

    pub fn check_events(&mut self, source: &str, events: &EventTypes, place: Place<'a>) {
        for problem in self.checker.doubtful_events(source, events) {
            self.report(place, Mark::Value(Vec::new()), problem);
        }
    }

    pub fn report_all(&mut self, place: Place<'a>, misfits: impl IntoIterator<Item = Misfit>) {
        misfits.into_iter().for_each(|Misfit { mark, problem }| self.report(place, mark, problem));
    }

    fn typed(&mut self, expr: &'a Expr, is_condition: bool, scope: &Scope<'a>, place: Place<'a>) -> Type<'a> {
        self.answer_in(scope, place);
        let mut typer = Typer::new(self.checker, scope, &self.results);
        let found = typer.expr(expr, is_condition);
        for (span, problem) in typer.problems {
            self.report(place, Mark::Inside { expression: expr.to_string(), span }, problem);
        }
        found
    }

    /// The type of its value as JSON, in which an empty optional is null.
    pub fn expr(&mut self, expr: &'a Expr, scope: &Scope<'a>, place: Place<'a>) -> Type<'a> {
        self.typed(expr, false, scope, place).as_json()
    }

    pub fn exprs(&mut self, exprs: impl IntoIterator<Item = &'a Expr>, scope: &Scope<'a>, place: Place<'a>) {
        exprs.into_iter().for_each(|expr| drop(self.typed(expr, false, scope, place)));
    }

    pub fn conditions(&mut self, all: impl IntoIterator<Item = &'a Condition>, scope: &Scope<'a>, place: Place<'a>) {
        all.into_iter().flat_map(Condition::exprs).for_each(|expr| drop(self.typed(expr, true, scope, place)));
    }

    pub fn template(&mut self, template: &'a Template, scope: &Scope<'a>, place: Place<'a>) -> Type<'a> {
        self.template_node(template.root(), scope, place)
    }

    fn template_node(&mut self, node: &'a TemplateNode, scope: &Scope<'a>, place: Place<'a>) -> Type<'a> {
        match node {
            TemplateNode::Scalar(value) => Type::constant(value.clone()),
            TemplateNode::Text(text) => {
                self.exprs(text.exprs(), scope, place);
                text.as_literal().map_or_else(string, |it| Type::constant(it.into()))
            }
            TemplateNode::Value(expr) => self.expr(expr, scope, place),
            TemplateNode::Array(items) => Type::new(
                Kind::List(items.iter().map(|it| self.template_node(it, scope, place)).collect()),
                Origin::Written,
            ),
            TemplateNode::Object(fields) => {
                let mut object = Object::empty();
                for (key, value) in fields {
                    self.exprs(key.exprs(), scope, place);
                    let value = self.template_node(value, scope, place);
                    match key.as_literal() {
                        Some(name) => drop(object.fields.insert(name.into(), value.into())),
                        None => object.others = Others::Some(Type::Any),
                    }
                }
                Type::object(object, Origin::Written)
            }
        }
    }
}

fn jumps(step: &Step) -> bool {
    matches!(step.next, Next::Goto(_)) || !step.catch.is_empty() || matches!(step.action, Action::Choice { .. })
}
