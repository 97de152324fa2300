//! Every expression of a step, and what each has to go by.

use super::{Action, Call, Delay, Gate, Repeat, Step};
use crate::lang::{Condition, Expr, Template, Text};

pub struct Site<'a> {
    pub expr: &'a Expr,
    /// The key under which it is written.
    pub field: &'static str,
    /// The position of the branch that it belongs to.
    pub branch: Option<usize>,
    pub stage: Stage,
}

/// When in a step an expression is evaluated.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Start,
    /// For each call or body, and so for each item of a map.
    Request,
    /// For each answer to one.
    Response,
    /// Once the step has its result.
    End,
}

/// The sites of a step so far, and the branch that further ones belong to.
#[derive(Default)]
struct Sites<'a> {
    all: Vec<Site<'a>>,
    branch: Option<usize>,
}

impl Step {
    /// Its own, without those of the steps inside it.
    pub fn sites(&self) -> Vec<Site<'_>> {
        let mut sites = Sites::default();
        sites.add("if", Stage::Start, self.condition.iter().flat_map(Condition::exprs));
        sites.add("approval", Stage::Start, self.gate.iter().flat_map(Gate::exprs));
        sites.add_action(&self.action);
        sites.add("output", Stage::End, self.output.iter().flat_map(Template::exprs));
        for at in 0..self.branches().len().max(1) {
            sites.branch = self.branches().get(at).map(|_| at);
            self.call(at as u32).into_iter().for_each(|call| sites.add_call(call));
            let input = self.body(at as u32).and_then(|body| body.input.as_ref());
            sites.add("input", Stage::Request, input.into_iter().flat_map(Template::exprs));
        }
        sites.all
    }
}

impl<'a> Sites<'a> {
    fn add(&mut self, field: &'static str, stage: Stage, exprs: impl IntoIterator<Item = &'a Expr>) {
        exprs.into_iter().for_each(|expr| self.all.push(Site { expr, field, branch: self.branch, stage }));
    }

    fn add_action(&mut self, action: &'a Action) {
        let stage = Stage::Start;
        match action {
            Action::Map(map) => self.add("items", stage, map.items.exprs()),
            Action::Child { input, .. } | Action::Pass { input } => {
                self.add("input", stage, input.iter().flat_map(Template::exprs));
            }
            Action::Choice { choices, .. } => self.add("choices", stage, choices.iter().flat_map(|it| it.when.exprs())),
            Action::Await { rule, .. } => self.add("match", stage, rule.r#match.iter().flat_map(Condition::exprs)),
            Action::WaitFor(Delay::Computed(text)) => self.add("seconds", stage, text.exprs()),
            Action::WaitUntil(time) => self.add("timestamp_path", stage, [time]),
            Action::Fail { error } => self.add("error", stage, error.iter().flat_map(Text::exprs)),
            Action::Call(_) | Action::Group(_) | Action::Parallel(_) | Action::Callback { .. } | Action::WaitFor(_) => {
            }
        }
    }

    fn add_call(&mut self, call: &'a Call) {
        self.add("url", Stage::Request, call.url.text().exprs());
        self.add("query", Stage::Request, call.query.iter().flat_map(|query| query.0.exprs()));
        self.add("headers", Stage::Request, call.headers.values().flat_map(Text::exprs));
        self.add("input", Stage::Request, call.input.iter().flat_map(Template::exprs));
        self.add("succeed_if", Stage::Response, call.succeed_if.iter().flat_map(Condition::exprs));
        self.add("retry", Stage::Response, call.retry(None).r#if.iter().flat_map(Condition::exprs));
        self.add("result", Stage::Response, call.result.iter().flat_map(Template::exprs));
        match &call.repeat {
            Some(Repeat::Poll(poll)) => self.add("poll", Stage::Response, poll.until.exprs()),
            Some(Repeat::Pages(pages)) => {
                let templates = pages.items.iter().chain(pages.query.iter().map(|it| &it.0));
                self.add("pages", Stage::Response, templates.flat_map(Template::exprs));
            }
            None => {}
        }
    }
}
