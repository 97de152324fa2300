//! Every expression of a step, and what each has to go by.

use super::{Action, Call, Delay, Repeat, Step};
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
    /// For each call, and so for each item of a map.
    Request,
    /// For each answer to one.
    Response,
    /// Once the step has its result.
    End,
}

type Fields<'a> = Vec<(&'static str, Stage, Vec<&'a Expr>)>;

fn of_template(template: &Option<Template>) -> Vec<&Expr> {
    template.iter().flat_map(Template::exprs).collect()
}

fn of_condition(condition: &Option<Condition>) -> Vec<&Expr> {
    condition.iter().flat_map(Condition::exprs).collect()
}

impl Step {
    pub fn sites(&self) -> Vec<Site<'_>> {
        let (field, exprs) = match &self.action {
            Action::Map { items, .. } => ("items_path", vec![items]),
            Action::Child { input, .. } | Action::Pass { input } => ("input", of_template(input)),
            Action::Choice { choices, .. } => ("choices", choices.iter().flat_map(|it| it.when.exprs()).collect()),
            Action::WaitFor(Delay::Computed(text)) => ("seconds", text.exprs().collect()),
            Action::WaitUntil(time) => ("timestamp_path", vec![time]),
            Action::Fail { error } => ("error", error.iter().flat_map(Text::exprs).collect()),
            Action::Call(_) | Action::Parallel(_) | Action::Callback { .. } | Action::WaitFor(_) => ("", Vec::new()),
        };
        let own = vec![
            ("if", Stage::Start, of_condition(&self.condition)),
            (field, Stage::Start, exprs),
            ("output", Stage::End, of_template(&self.output)),
        ];
        let calls = self.calls().enumerate().map(|(at, call)| (self.branches().get(at).map(|_| at), call.fields()));
        let mut sites = Vec::new();
        for (branch, fields) in [(None, own)].into_iter().chain(calls) {
            for (field, stage, exprs) in fields {
                sites.extend(exprs.into_iter().map(|expr| Site { expr, field, branch, stage }));
            }
        }
        sites
    }
}

impl Call {
    fn fields(&self) -> Fields<'_> {
        let (field, exprs) = match &self.repeat {
            Some(Repeat::Poll(poll)) => ("poll", poll.until.exprs()),
            Some(Repeat::Pages(pages)) => (
                "pages",
                pages.items.iter().chain(pages.query.iter().map(|it| &it.0)).flat_map(Template::exprs).collect(),
            ),
            None => ("", Vec::new()),
        };
        vec![
            ("url", Stage::Request, self.url.text().exprs().collect()),
            ("query", Stage::Request, self.query.iter().flat_map(|query| query.0.exprs()).collect()),
            ("headers", Stage::Request, self.headers.values().flat_map(Text::exprs).collect()),
            ("input", Stage::Request, of_template(&self.input)),
            ("succeed_if", Stage::Response, of_condition(&self.succeed_if)),
            ("retry", Stage::Response, of_condition(&self.retry.r#if)),
            ("result", Stage::Response, of_template(&self.result)),
            (field, Stage::Response, exprs),
        ]
    }
}
