//! The values behind `$`, `$$` and the variables of CEL in a run.

use super::variables::{RunFacts, by_step, run_url};
use super::{Context, Data, Derived, Instance, Sensitive};
use crate::base::{Json, Node, Time};
use crate::lang::{Budget, Found, Root, Scope, Taint, Value, Variable};
use crate::model::{Action, Step};

#[derive(Clone, Copy)]
pub struct RunScope<'a> {
    pub at: &'a Instance,
    pub data: &'a Data,
    pub payload: &'a Json,
    /// The index and the item, for what the current step does with each, if it is a map. That is then `$` too.
    pub item: Option<(u32, Node<'a>)>,
    /// That map's `as`.
    pub alias: Option<&'a str>,
    pub response: Option<&'a Json>,
    pub now: Time,
    pub sensitive: &'a Sensitive,
    /// Takes what is computed here from those.
    pub derived: &'a Derived,
    pub context: Context<'a>,
    pub budget: &'a Budget,
}

impl<'a> RunScope<'a> {
    pub fn new(
        (at, data): (&'a Instance, &'a Data),
        now: Time,
        derived: &'a Derived,
        context: Context<'a>,
        budget: &'a Budget,
    ) -> Self {
        let (payload, sensitive) = (&data.payload, &data.sensitive);
        Self { at, data, payload, item: None, alias: None, response: None, now, sensitive, derived, context, budget }
    }

    /// Gives `evaluate` the scope of one of the step's calls or bodies, which in a map has its item.
    pub fn for_item<T>(&self, step: &Step, item: u32, evaluate: impl FnOnce(&RunScope) -> T) -> Result<T, String> {
        let Action::Map(map) = &step.action else { return Ok(evaluate(self)) };
        let items = self.data.map_items(&map.items, self)?;
        let found = items.as_ref().and_then(|items| items.node().item(item as usize)).ok_or("there is no such item")?;
        Ok(evaluate(&RunScope { item: Some((item, found)), alias: map.alias.as_deref(), ..*self }))
    }

    /// How many branches or items a step has that is about to start. Any other step counts as one.
    pub fn count_items(&self, step: &Step) -> Result<usize, String> {
        let Action::Map(map) = &step.action else { return Ok(step.branches().len().max(1)) };
        let items = self.data.map_items(&map.items, self)?;
        Ok(items.and_then(|items| items.node().count()).unwrap_or(0))
    }

    fn index(&self) -> Option<u32> {
        self.item.map(|(index, _)| index).or(self.data.kept.item.as_ref().map(|(index, _)| *index))
    }

    pub fn callback_url(&self, step: &str) -> String {
        format!("{}/callback/{}", self.context.public_url, self.at.callback_token(step))
    }
}

impl Scope for RunScope<'_> {
    fn root(&self, root: &Root) -> Result<Found<'_>, String> {
        let run = &self.at.run;
        Ok(match (root, self.item) {
            (Root::Current, Some((_, item))) => Found::Borrowed(item),
            (Root::Current | Root::Payload, _) => Found::open(self.payload, self.budget)?,
            (Root::Input, _) => Found::open(&self.data.input, self.budget)?,
            (Root::RunId, _) => Found::of(&run.id),
            (Root::RunWorkflow, _) => Found::of(&run.workflow),
            (Root::RunPrincipal, _) => Found::of(&run.principal),
            (Root::RunToken, _) if run.principal.is_none() => {
                return Err("$$.run.token needs a principal, and only a hook's run and its children have one".into());
            }
            (Root::RunToken, _) => Found::of(&run.token().to_string()),
            (Root::EventType, _) => Found::of(&run.state.origin.event_type),
            (Root::Index, _) => Found::of(&self.index()),
            (Root::CallbackUrl(step), _) => Found::of(&self.callback_url(step)),
            (Root::CallbackToken(step), _) => Found::of(&self.at.callback_token(step).to_string()),
        })
    }

    fn variable(&self, variable: Variable) -> Result<Value<'_>, String> {
        let (run, kept, budget) = (&self.at.run, &self.data.kept, self.budget);
        let absent = || format!("{variable} has no value here");
        match variable {
            Variable::Input => Value::open(&self.data.input, budget),
            Variable::Payload => Value::open(self.payload, budget),
            Variable::Steps => by_step(&kept.steps, budget),
            Variable::Approvals => by_step(&kept.approvals, budget),
            Variable::Error => kept.error.as_ref().map_or(Ok(Value::Null), |error| Value::open(error, budget)),
            Variable::Event => run.event().value(budget),
            Variable::Item => match self.item {
                Some((_, item)) => Value::read(item, budget),
                None => Value::open(&kept.item.as_ref().ok_or_else(absent)?.1, budget),
            },
            Variable::Index => Ok(Value::Int(self.index().ok_or_else(absent)?.into())),
            Variable::Response => Value::open(self.response.ok_or_else(absent)?, budget),
            Variable::Outcome => Ok(kept.outcome.ok_or_else(absent)?.as_str().into()),
            Variable::Incoming => Err(absent()),
            Variable::Now => Ok(self.now.into()),
            Variable::Run => RunFacts {
                id: run.id,
                workflow: &run.workflow,
                url: Some(run_url(self.context.public_url, run.id)),
                started_at: run.created_at,
                started_by: run.first_trigger().subject(),
                principal: run.principal.as_deref(),
                revision: run.revision,
                commit: run.state.commit.as_deref(),
            }
            .value(budget),
        }
    }

    fn alias(&self, name: &str) -> Result<Value<'_>, String> {
        match self.data.kept.aliases.get(name) {
            _ if self.alias == Some(name) => self.variable(Variable::Item),
            Some(item) => Value::open(item, self.budget),
            None => Err(format!("{name} has no value here")),
        }
    }

    fn current(&self) -> Variable {
        if self.item.is_some() { Variable::Item } else { Variable::Payload }
    }

    fn taint(&self) -> Option<Box<dyn Taint + '_>> {
        Some(self.context.redactor.taint(self.sensitive, self.derived, self.budget))
    }

    fn budget(&self) -> &Budget {
        self.budget
    }
}
