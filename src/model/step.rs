//! A step as everything but the loader sees it: with only the fields that its type takes, and all that it needs.

use std::sync::{LazyLock, OnceLock};

use super::proto::{ProtoFiles, Rpc};
use super::step_form::{BranchForm, Choice, MAX_CONCURRENCY, TIMEOUT};
use super::{
    Body, BodyKind, Catch, Connection, Delay, Encoding, EventRule, Gate, Group, Headers, Items, Map, Method, Name,
    OnFailure, OnItemFailure, Pages, Poll, ResultPath, Retry, Sensitivity, StepForm, StepType, Task, WorkflowName,
};
use crate::base::Duration;
use crate::lang::{Condition, Expr, Query, Template, Text, UrlTemplate};

#[derive(Debug)]
pub struct Step {
    pub name: Name,
    /// If it is false, the step is skipped.
    pub condition: Option<Condition>,
    pub gate: Option<Gate>,
    pub action: Action,
    pub result_path: ResultPath,
    pub output: Option<Template>,
    pub sensitive: Sensitivity,
    /// Whether an expression of its workflow reads its result from `steps`, so that a run has to keep that.
    pub is_named: bool,
    pub next: Next,
    pub catch: Vec<Catch>,
    pub on_failure: OnFailure,
    pub on_item_failure: OnItemFailure,
    pub undo: Vec<Step>,
    /// Whether it, or any step inside it, has an `undo` or a `finally`.
    pub cleans_up: bool,
    pub is_unchecked: bool,
}

/// Where a run goes once a step is done, unless a choice or a `catch` says otherwise.
#[derive(Debug, PartialEq)]
pub enum Next {
    Below,
    Goto(Name),
    End,
}

#[derive(Debug)]
pub enum Action {
    Call(Call),
    Group(Group),
    Parallel(Vec<Branch>),
    Map(Map),
    Callback { timeout: Option<Duration>, notify: Option<Call> },
    Await { rule: EventRule, timeout: Option<Duration> },
    Child { workflow: WorkflowName, input: Option<Template> },
    Pass { input: Option<Template> },
    Choice { choices: Vec<Choice>, default: Option<Name> },
    WaitFor(Delay),
    WaitUntil(Expr),
    Fail { error: Option<Text> },
}

#[derive(Debug)]
pub struct Branch {
    pub name: Name,
    pub task: Task,
}

/// The request of a step, a branch or a handler.
#[derive(Debug)]
pub struct Call {
    pub connection: Option<Name>,
    /// It is absolute unless there is a connection.
    pub url: UrlTemplate,
    pub query: Option<Query>,
    pub headers: Headers,
    pub input: Option<Template>,
    pub protocol: Protocol,
    /// As written. The methods of these names give what holds.
    pub timeout: Option<Duration>,
    pub retry: Option<Retry>,
    pub succeed_if: Option<Condition>,
    pub follows_redirects: bool,
    pub result: Option<Template>,
    pub repeat: Option<Repeat>,
}

/// Why a call that succeeds may be made again, as its next round.
#[derive(Debug)]
pub enum Repeat {
    Poll(Box<Poll>),
    Pages(Box<Pages>),
}

impl Repeat {
    fn of(poll: &Option<Box<Poll>>, pages: &Option<Box<Pages>>) -> Option<Self> {
        poll.clone().map(Self::Poll).or_else(|| pages.clone().map(Self::Pages))
    }
}

#[derive(Debug)]
pub enum Protocol {
    Http {
        method: Method,
        encoding: Encoding,
        sign: Option<Text>,
    },
    /// `None` for qhook's method.
    Grpc(Option<GrpcMethod>),
}

#[derive(Debug)]
pub struct GrpcMethod {
    pub name: String,
    entry: String,
    files: ProtoFiles,
    compiled: OnceLock<Result<Rpc, String>>,
}

impl GrpcMethod {
    pub fn rpc(&self) -> Result<&Rpc, String> {
        self.compiled.get_or_init(|| Rpc::compile(&self.entry, &self.files, &self.name)).as_ref().map_err(String::clone)
    }
}

impl StepForm {
    /// `None` if a field is missing that its type needs, which the loader does not let through.
    pub fn lower(&self) -> Option<Step> {
        let input = || self.input.clone();
        let action = match self.r#type {
            StepType::Http | StepType::Grpc => Action::Call(self.call()?),
            StepType::Group => Action::Group(Group {
                body: body(&self.steps, self.input.as_ref())?,
                timeout: self.timeout,
                retry: self.retry.clone(),
                finally: lower_all(&self.finally)?,
            }),
            StepType::Parallel => {
                Action::Parallel(self.branches.iter().map(|branch| self.branch(branch)).collect::<Option<_>>()?)
            }
            StepType::Map => Action::Map(self.map()?),
            StepType::Callback => Action::Callback { timeout: self.callback_timeout, notify: self.call() },
            StepType::Await => Action::Await {
                rule: EventRule::new(self.source.clone()?, self.events.clone(), self.r#match.clone()),
                timeout: self.timeout,
            },
            StepType::Workflow => Action::Child { workflow: self.workflow.clone()?, input: input() },
            StepType::Pass => Action::Pass { input: input() },
            StepType::Choice => Action::Choice { choices: self.choices.clone(), default: self.default.clone() },
            StepType::Wait => {
                self.seconds.clone().map(Action::WaitFor).or(self.timestamp_path.clone().map(Action::WaitUntil))?
            }
            StepType::Fail => Action::Fail { error: self.error.clone() },
        };
        let mut step = Step {
            name: self.name.clone(),
            condition: self.r#if.clone(),
            gate: (self.approval.clone().or_else(|| self.requires_approval.then(Box::default)))
                .map(|terms| Gate { terms: *terms, timeout: self.approval_timeout }),
            action,
            result_path: self.result_path.clone(),
            output: self.output.clone(),
            sensitive: self.sensitive.clone(),
            is_named: false,
            next: if self.end { Next::End } else { self.goto.clone().map_or(Next::Below, Next::Goto) },
            catch: self.catch.clone(),
            on_failure: self.on_failure,
            on_item_failure: self.on_item_failure,
            undo: lower_all(&self.undo)?,
            cleans_up: false,
            is_unchecked: self.unchecked,
        };
        let cleans_up = step.nested().any(|it| it.kind != BodyKind::Steps || it.steps.iter().any(|it| it.cleans_up));
        step.cleans_up = cleans_up;
        Some(step)
    }

    fn map(&self) -> Option<Map> {
        let items = match &self.items {
            Some(items) => {
                items.sole_placeholder().cloned().map_or_else(|| Items::Template(items.clone()), Items::Expr)
            }
            None => Items::Expr(self.items_path.clone()?),
        };
        let task = match self.call() {
            Some(call) => Task::Call(call.into()),
            None => Task::Body(body(&self.steps, self.input.as_ref())?),
        };
        Some(Map { items, alias: self.r#as.clone(), width: self.max_concurrency.unwrap_or(MAX_CONCURRENCY), task })
    }

    fn call(&self) -> Option<Call> {
        let protocol = match self.r#type {
            StepType::Grpc => Protocol::Grpc(self.rpc.clone().zip(self.proto.clone()).map(|(name, entry)| {
                GrpcMethod { name, entry, files: self.proto_files.clone(), compiled: OnceLock::new() }
            })),
            _ => Protocol::Http { method: self.method, encoding: self.encoding, sign: self.sign.clone() },
        };
        Some(Call {
            url: address(&self.url, &self.connection)?,
            connection: self.connection.clone(),
            query: self.query.clone(),
            headers: self.headers.clone(),
            input: self.input.clone(),
            protocol,
            timeout: self.timeout,
            retry: self.retry.clone(),
            follows_redirects: self.follow_redirects,
            succeed_if: self.succeed_if.clone(),
            result: self.result.clone(),
            repeat: Repeat::of(&self.poll, &self.pages),
        })
    }

    fn branch(&self, branch: &BranchForm) -> Option<Branch> {
        let (name, input) = (branch.name.clone(), branch.input.as_ref().or(self.input.as_ref()));
        let Some(url) = address(&branch.url, &branch.connection) else {
            return Some(Branch { name, task: Task::Body(body(&branch.steps, input)?) });
        };
        let call = Call {
            url,
            connection: branch.connection.clone(),
            query: branch.query.clone(),
            headers: branch.headers.clone(),
            input: input.cloned(),
            protocol: Protocol::Http { method: branch.method, encoding: branch.encoding, sign: branch.sign.clone() },
            timeout: self.timeout,
            retry: branch.retry.as_ref().or(self.retry.as_ref()).cloned(),
            follows_redirects: branch.follow_redirects,
            succeed_if: branch.succeed_if.clone(),
            result: branch.result.clone(),
            repeat: Repeat::of(&branch.poll, &branch.pages),
        };
        Some(Branch { name, task: Task::Call(call.into()) })
    }
}

/// `None` if there is no call.
fn address(url: &Option<UrlTemplate>, connection: &Option<Name>) -> Option<UrlTemplate> {
    url.clone().or_else(|| connection.as_ref().map(|_| UrlTemplate::default()))
}

pub(super) fn lower_all(forms: &[StepForm]) -> Option<Vec<Step>> {
    // A step is large, so spare room for one counts.
    let mut steps = Vec::with_capacity(forms.len());
    forms.iter().try_for_each(|form| form.lower().map(|step| steps.push(step))).map(|()| steps)
}

fn body(steps: &[StepForm], input: Option<&Template>) -> Option<Body> {
    Some(Body { input: input.cloned(), steps: lower_all(steps).filter(|steps| !steps.is_empty())? })
}

impl Step {
    pub fn r#type(&self) -> StepType {
        match &self.action {
            Action::Call(Call { protocol: Protocol::Grpc(_), .. }) => StepType::Grpc,
            Action::Call(_) => StepType::Http,
            Action::Parallel(_) => StepType::Parallel,
            Action::Group(_) => StepType::Group,
            Action::Map(_) => StepType::Map,
            Action::Callback { .. } => StepType::Callback,
            Action::Await { .. } => StepType::Await,
            Action::Child { .. } => StepType::Workflow,
            Action::Pass { .. } => StepType::Pass,
            Action::Choice { .. } => StepType::Choice,
            Action::WaitFor(_) | Action::WaitUntil(_) => StepType::Wait,
            Action::Fail { .. } => StepType::Fail,
        }
    }

    pub fn branches(&self) -> &[Branch] {
        if let Action::Parallel(branches) = &self.action { branches } else { &[] }
    }

    /// The call that is made for a branch or an item. Any other call is item 0.
    pub fn call(&self, item: u32) -> Option<&Call> {
        match &self.action {
            Action::Call(call) => Some(call),
            Action::Map(map) => map.task.call(),
            Action::Callback { notify, .. } => notify.as_ref(),
            Action::Parallel(branches) => branches.get(item as usize)?.task.call(),
            Action::Group(_)
            | Action::Await { .. }
            | Action::Child { .. }
            | Action::Pass { .. }
            | Action::Choice { .. }
            | Action::WaitFor(_)
            | Action::WaitUntil(_)
            | Action::Fail { .. } => None,
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        (0..self.branches().len().max(1) as u32).filter_map(|item| self.call(item))
    }

    pub fn child(&self) -> Option<&WorkflowName> {
        if let Action::Child { workflow, .. } = &self.action { Some(workflow) } else { None }
    }

    pub fn awaited(&self) -> Option<&EventRule> {
        if let Action::Await { rule, .. } = &self.action { Some(rule) } else { None }
    }

    /// Whether it can change something outside, apart from what its bodies do.
    pub fn acts(&self) -> bool {
        self.child().is_some() || self.calls().any(|call| !matches!(call.method(), Method::Get | Method::Head))
    }

    /// Whether a failure inside it is certain to fail the body that it stands in.
    pub fn passes_on_any_failure(&self) -> bool {
        let is_retried = self.group().is_some_and(|group| group.retry.is_some());
        self.catch.is_empty() && self.on_failure != OnFailure::Continue && !is_retried
    }

    /// Whether it only makes one request, and so checks nothing that a skip could defeat.
    pub fn is_plain_call(&self) -> bool {
        matches!(&self.action, Action::Call(call) if call.succeed_if.is_none() && call.repeat.is_none())
    }

    /// A branch's name, or an item's index.
    pub fn item_name(&self, item: u32) -> String {
        self.branches().get(item as usize).map_or_else(|| item.to_string(), |branch| branch.name.to_string())
    }

    pub fn fans_out(&self) -> bool {
        matches!(self.action, Action::Parallel(_) | Action::Map(_))
    }

    /// Whether nothing but the record has a use for its result.
    pub fn drops_result(&self) -> bool {
        self.result_path == ResultPath::Drop && !self.is_named
    }

    /// The templates whose values go into a payload.
    pub fn payload_templates(&self) -> impl Iterator<Item = &Template> {
        let input = if let Action::Pass { input } | Action::Child { input, .. } = &self.action { input } else { &None };
        let of_bodies = (0..self.branches().len().max(1) as u32).filter_map(|item| self.body(item)?.input.as_ref());
        input.iter().chain(of_bodies).chain(&self.output).chain(self.calls().flat_map(|call| &call.result))
    }

    /// Where a run can go if the step succeeds. `None` is the step below.
    pub fn successors(&self) -> Vec<Option<&Name>> {
        match &self.action {
            Action::Choice { choices, default } => choices.iter().map(|it| &it.goto).chain(default).map(Some).collect(),
            Action::Fail { .. } => Vec::new(),
            _ => self.next.target().into_iter().collect(),
        }
    }

    /// Every way on from it: after it has succeeded, has failed or was skipped.
    pub fn exits(&self) -> impl Iterator<Item = Option<&Name>> {
        self.successors().into_iter().chain(self.fallbacks()).chain(self.condition.as_ref().map(|_| None))
    }

    /// Where a run can go if the step fails.
    pub fn fallbacks(&self) -> impl Iterator<Item = Option<&Name>> {
        let onward = self.next.target().filter(|_| self.on_failure == OnFailure::Continue);
        self.catch.iter().map(|catch| Some(&catch.goto)).chain(onward)
    }
}

impl Next {
    fn target(&self) -> Option<Option<&Name>> {
        match self {
            Self::Below => Some(None),
            Self::Goto(name) => Some(Some(name)),
            Self::End => None,
        }
    }
}

impl Call {
    pub fn method(&self) -> Method {
        if let Protocol::Http { method, .. } = self.protocol { method } else { Method::Post }
    }

    /// For one attempt. Here and below, `through` is its connection.
    pub fn timeout(&self, through: Option<&Connection>) -> Duration {
        self.timeout.or_else(|| through?.timeout).unwrap_or(TIMEOUT)
    }

    pub fn retry<'a>(&'a self, through: Option<&'a Connection>) -> &'a Retry {
        static USUAL: LazyLock<Retry> = LazyLock::new(Retry::default);
        self.retry.as_ref().or_else(|| through?.retry.as_ref()).unwrap_or(&USUAL)
    }

    pub fn succeed_if<'a>(&'a self, through: Option<&'a Connection>) -> Option<&'a Condition> {
        let through = through.filter(|_| matches!(self.protocol, Protocol::Http { .. }));
        self.succeed_if.as_ref().or_else(|| through?.succeed_if.as_ref())
    }

    pub fn pages(&self) -> Option<&Pages> {
        if let Some(Repeat::Pages(pages)) = &self.repeat { Some(pages) } else { None }
    }

    pub fn signing_key(&self) -> Option<&Text> {
        if let Protocol::Http { sign, .. } = &self.protocol { sign.as_ref() } else { None }
    }

    pub fn has_body(&self) -> bool {
        let by_default = self.method() != Method::Delete;
        self.method().takes_body() && self.input.as_ref().map_or(by_default, |input| !input.is_nothing())
    }

    /// Whether its body is the payload, or a map's item, for want of an `input`.
    pub fn sends_everything(&self) -> bool {
        self.input.is_none() && self.has_body()
    }

    /// Every string that may hold a secret.
    pub fn texts(&self) -> impl Iterator<Item = &Text> {
        let input = self.input.iter().chain(self.query.iter().map(|query| &query.0)).flat_map(Template::texts);
        self.headers.values().chain([self.url.text()]).chain(self.signing_key()).chain(input)
    }
}
