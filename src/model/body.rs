//! Bodies: the lists of steps that stand inside a step, and those that clean up.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Action, Call, Name, Retry, Step, Workflow};
use crate::base::{Duration, is_default, words};
use crate::lang::{Expr, Template};

/// How many bodies may stand around a step, the workflow's own not counted.
pub const MAX_BODY_DEPTH: usize = 8;

words! {
    #[derive(Default)]
    BodyKind {
        /// Those of a workflow, a group, a branch or an item.
        #[default]
        Steps = "steps",
        Undo = "undo",
        Finally = "finally",
    }
}

/// Names one of a workflow's bodies in any of its definitions. It is part of the store's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BodyName {
    /// `None` for the workflow's own.
    #[serde(skip_serializing_if = "is_default")]
    pub step: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub kind: BodyKind,
    #[serde(skip_serializing_if = "is_default")]
    pub branch: Option<String>,
}

/// That of a group, a branch or an item.
#[derive(Debug)]
pub struct Body {
    /// Makes its first payload.
    pub input: Option<Template>,
    pub steps: Vec<Step>,
}

/// What is done for a branch, or for each item.
#[derive(Debug)]
pub enum Task {
    Call(Box<Call>),
    Body(Body),
}

#[derive(Debug)]
pub struct Group {
    pub body: Body,
    /// For one attempt.
    pub timeout: Option<Duration>,
    pub retry: Option<Retry>,
    pub finally: Vec<Step>,
}

#[derive(Debug)]
pub struct Map {
    pub items: Items,
    /// A second name for `item`.
    pub alias: Option<Name>,
    pub width: u32,
    pub task: Task,
}

#[derive(Debug, PartialEq)]
pub enum Items {
    Expr(Expr),
    /// One that is more than a placeholder, such as a list that is spelled out.
    Template(Template),
}

/// One of the bodies of a step.
#[derive(Clone, Copy)]
pub struct Nested<'a> {
    pub kind: BodyKind,
    /// The position of its branch.
    pub branch: Option<usize>,
    pub steps: &'a [Step],
}

/// For each step, the way to it: which body, and which step of that, from the outside in.
pub type Index = HashMap<Name, Vec<(usize, usize)>>;

impl Task {
    pub fn call(&self) -> Option<&Call> {
        if let Self::Call(call) = self { Some(call) } else { None }
    }

    pub fn body(&self) -> Option<&Body> {
        if let Self::Body(body) = self { Some(body) } else { None }
    }
}

impl Items {
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Expr(expr) => vec![expr],
            Self::Template(template) => template.exprs(),
        }
    }
}

impl std::fmt::Display for Items {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Expr(expr) => expr.fmt(f),
            Self::Template(template) => template.outline().fmt(f),
        }
    }
}

impl Step {
    /// The body of a branch or an item. A group's is item 0.
    pub fn body(&self, item: u32) -> Option<&Body> {
        match &self.action {
            Action::Group(group) => Some(&group.body),
            Action::Map(map) => map.task.body(),
            Action::Parallel(branches) => branches.get(item as usize)?.task.body(),
            Action::Call(_)
            | Action::Callback { .. }
            | Action::Await { .. }
            | Action::Child { .. }
            | Action::Pass { .. }
            | Action::Choice { .. }
            | Action::WaitFor(_)
            | Action::WaitUntil(_)
            | Action::Fail { .. } => None,
        }
    }

    /// Whether it runs steps of its own, apart from its `undo`.
    pub fn has_bodies(&self) -> bool {
        self.nested().any(|body| body.kind == BodyKind::Steps)
    }

    pub fn group(&self) -> Option<&Group> {
        if let Action::Group(group) = &self.action { Some(group) } else { None }
    }

    /// Every body that it has: its own or its branches', then its `finally`, then its `undo`.
    pub fn nested(&self) -> impl Iterator<Item = Nested<'_>> {
        let own = (0..self.branches().len().max(1)).filter_map(|at| {
            let branch = self.branches().get(at).map(|_| at);
            Some(Nested { kind: BodyKind::Steps, branch, steps: &self.body(at as u32)?.steps })
        });
        own.chain(cleanup(BodyKind::Finally, self.group().map_or(&[], |it| &it.finally)))
            .chain(cleanup(BodyKind::Undo, &self.undo))
    }

    /// Whether the results of its bodies of this kind can be read after it: those of a group or a branch.
    pub fn shows(&self, kind: BodyKind) -> bool {
        kind == BodyKind::Steps && !matches!(self.action, Action::Map(_))
    }

    /// The steps inside it whose results can be read after it, at any depth.
    pub fn shown_steps(&self) -> Vec<&Self> {
        self.nested().filter(|body| self.shows(body.kind)).flat_map(|body| with_shown(body.steps)).collect()
    }

    /// Itself and all steps inside it.
    pub(super) fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        fn of_task(task: &mut Task) -> Option<&mut Vec<Step>> {
            if let Task::Body(body) = task { Some(&mut body.steps) } else { None }
        }
        let bodies = match &mut self.action {
            Action::Group(group) => vec![&mut group.body.steps, &mut group.finally],
            Action::Map(map) => of_task(&mut map.task).into_iter().collect(),
            Action::Parallel(branches) => branches.iter_mut().filter_map(|it| of_task(&mut it.task)).collect(),
            _ => Vec::new(),
        };
        bodies.into_iter().flatten().chain(&mut self.undo).for_each(|step| step.visit_mut(visit));
    }
}

fn cleanup(kind: BodyKind, steps: &[Step]) -> Option<Nested<'_>> {
    (!steps.is_empty()).then_some(Nested { kind, branch: None, steps })
}

/// These steps, and those inside them whose results can be read after them.
pub fn with_shown(steps: &[Step]) -> impl Iterator<Item = &Step> {
    steps.iter().flat_map(|step| [step].into_iter().chain(step.shown_steps()))
}

impl Workflow {
    /// Its own steps, and its `finally` if it has one.
    pub fn nested(&self) -> impl Iterator<Item = Nested<'_>> {
        let own = Nested { kind: BodyKind::Steps, branch: None, steps: &self.steps };
        [own].into_iter().chain(cleanup(BodyKind::Finally, &self.finally))
    }

    /// Every step at any depth, each before those inside it. Whatever must not miss one goes by this.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        let mut pending: Vec<&Step> = self.steps.iter().chain(&self.finally).rev().collect();
        std::iter::from_fn(move || {
            let (step, below) = (pending.pop()?, pending.len());
            pending.extend(step.nested().flat_map(|body| body.steps));
            pending[below..].reverse();
            Some(step)
        })
    }

    fn way_to(&self, step: &str) -> Option<&[(usize, usize)]> {
        let index = self.index.get_or_init(|| {
            let mut index = Index::new();
            add_to_index(&mut index, &[], self.nested().collect());
            index
        });
        index.get(step).map(Vec::as_slice)
    }

    /// Those that a step stands in, from the outside in.
    pub fn bodies_around(&self, step: &str) -> Option<Vec<BodyName>> {
        let (mut names, mut owner) = (Vec::new(), None::<&Step>);
        for &(body, position) in self.way_to(step)? {
            let body = owner.map_or_else(|| self.nested().nth(body), |owner| owner.nested().nth(body))?;
            let branch = owner.zip(body.branch).map(|(owner, at)| owner.item_name(at as u32));
            names.push(BodyName { step: owner.map(|owner| owner.name.to_string()), kind: body.kind, branch });
            owner = body.steps.get(position);
        }
        Some(names)
    }

    /// At any depth.
    pub fn step(&self, name: &str) -> Option<&Step> {
        let (&(body, position), inside) = self.way_to(name)?.split_first()?;
        let outermost = self.nested().nth(body)?.steps.get(position)?;
        inside.iter().try_fold(outermost, |step, &(body, position)| step.nested().nth(body)?.steps.get(position))
    }

    /// Whether the step overrules the type checker, or stands among the `steps` or the `finally` of one that does.
    pub fn is_unchecked(&self, step: &str) -> bool {
        let around = self.bodies_around(step).unwrap_or_default();
        let owners = around.iter().filter(|body| body.kind != BodyKind::Undo).filter_map(|body| body.step.as_deref());
        owners.chain([step]).any(|name| self.step(name).is_some_and(|it| it.is_unchecked))
    }

    pub fn body(&self, name: &BodyName) -> Option<&[Step]> {
        let Some(step) = &name.step else { return Some(self.nested().find(|it| it.kind == name.kind)?.steps) };
        let step = self.step(step)?;
        let branch = |body: &Nested| body.branch.map(|at| &*step.branches()[at].name);
        Some(step.nested().find(|it| it.kind == name.kind && branch(it) == name.branch.as_deref())?.steps)
    }
}

fn add_to_index(index: &mut Index, way: &[(usize, usize)], bodies: Vec<Nested>) {
    for (body, nested) in bodies.iter().enumerate() {
        for (position, step) in nested.steps.iter().enumerate() {
            let way = [way, &[(body, position)]].concat();
            add_to_index(index, &way, step.nested().collect());
            index.insert(step.name.clone(), way);
        }
    }
}
