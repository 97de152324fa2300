//! Workflows, and the handlers that stand for one-step workflows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::body::Index;
use super::proto::ProtoFiles;
use super::step::lower_all;
use super::{
    Concurrency, Debounce, Dedupe, Encoding, EventRule, EventTypes, Headers, Listener, Method, Name, Param, Retry,
    Step, StepForm, StepType,
};
use crate::base::{Duration, even_null, is_default, words};
use crate::lang::{Condition, EventScope, Expr, Template, Text, UrlTemplate, Variable};

/// Steps that carry a JSON payload from one to the next.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Workflow")]
pub struct Workflow<S = Step> {
    /// What the workflow is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// What a run is called in lists: text with placeholders over `input` and `event`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<Text>,
    /// Texts with such placeholders, by which `runs list --label` finds a run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<Name, Text>,
    /// The source whose events start it. A hook's target or a child workflow needs none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Name>,
    /// The event types that start it: an exact type, `prefix.*`, `prefix/*` or `*`. Default: all.
    #[serde(default, skip_serializing_if = "EventTypes::is_all")]
    pub events: EventTypes,
    /// A condition that an event must meet to start it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<Condition>,
    /// After a run starts, events with the same key start none for a while.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dedupe: Option<Dedupe>,
    /// A run waits until no event with its key has come for a while, and a newer event's run replaces it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debounce: Option<Debounce>,
    /// The events that cancel a run, queued or not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cancel_on: Vec<EventRule>,
    /// A template over `input`, `event` and `run`: what the sender of an event that starts it is answered. It needs
    /// `source:<name>:manage`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Template>,
    /// Fields that the input must have. An input that does not fit fails the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub params: Vec<Param>,
    /// The time allowed for the whole run, waiting included. It cannot be caught. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// How many runs may be live at once. By default the rest are queued, first in, first out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<Concurrency>,
    /// Whether a completed run's record is kept. Default: `durable`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub durability: Durability,
    /// The steps, in order.
    #[schemars(length(min = 1))]
    pub steps: Vec<S>,
    /// Steps that run at the end of every run that has left the queue, whatever its `outcome`.
    #[serde(default = "Vec::<S>::new", skip_serializing_if = "Vec::is_empty")]
    #[schemars(!default)]
    pub finally: Vec<S>,
    /// Set only for a handler.
    #[serde(skip)]
    pub idempotency_key: Option<Expr>,
    /// Set once it is lowered.
    #[serde(skip)]
    pub reads: Reads,
    #[serde(skip)]
    pub index: OnceLock<Index>,
}

/// What its expressions read that a run would not otherwise keep.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reads {
    pub commit: bool,
    pub error_body: bool,
    /// Whether an event can wake or cancel its runs.
    pub events: bool,
}

/// A workflow as it is written, stored and hashed.
pub type WorkflowForm = Workflow<StepForm>;

impl WorkflowForm {
    /// `None` if a step lacks a field that its type needs.
    pub fn lower(&self) -> Option<Workflow> {
        let mut workflow = Workflow {
            description: self.description.clone(),
            title: self.title.clone(),
            labels: self.labels.clone(),
            source: self.source.clone(),
            events: self.events.clone(),
            filter: self.filter.clone(),
            dedupe: self.dedupe.clone(),
            debounce: self.debounce.clone(),
            cancel_on: self.cancel_on.clone(),
            reply: self.reply.clone(),
            params: self.params.clone(),
            timeout: self.timeout,
            concurrency: self.concurrency.clone(),
            durability: self.durability,
            steps: lower_all(&self.steps)?,
            finally: lower_all(&self.finally)?,
            idempotency_key: self.idempotency_key.clone(),
            reads: Reads::default(),
            index: OnceLock::new(),
        };
        workflow.note_reads();
        Some(workflow)
    }
}

impl Workflow {
    fn note_reads(&mut self) {
        let uses: Vec<_> = self.all_steps().flat_map(Step::sites).flat_map(|site| site.expr.uses()).collect();
        let is_read = |variable, field| uses.iter().any(|it| it.reaches(variable, field));
        let reads = Reads {
            commit: is_read(Variable::Run, "commit"),
            error_body: is_read(Variable::Error, "body"),
            events: self.event_rules().next().is_some(),
        };
        // `None` stands for a name that is computed, and so for any.
        let of_steps = uses.iter().filter(|it| it.variable == Variable::Steps);
        let named: BTreeSet<Option<String>> =
            of_steps.map(|it| it.keys.first().map(|(name, _)| (*name).into())).collect();
        self.reads = reads;
        for step in self.steps.iter_mut().chain(&mut self.finally).filter(|_| !named.is_empty()) {
            step.visit_mut(&mut |it| it.is_named = named.contains(&None) || named.contains(&Some(it.name.to_string())));
        }
    }

    pub fn position(&self, step: &str) -> Option<usize> {
        self.steps.iter().position(|candidate| *candidate.name == *step)
    }

    /// The value of a handler's `idempotency_key`. An event without one is always delivered.
    pub fn delivery_key(&self, event: &EventScope) -> Result<Option<String>, String> {
        self.idempotency_key.as_ref().map_or(Ok(None), |key| key.name(event))
    }

    /// Whether an event of its source starts a run. An error says why the filter cannot tell, and then it does not.
    pub fn accepts(&self, event: &EventScope) -> Result<bool, String> {
        let takes_type = self.events.take(event.event.r#type.unwrap_or_default());
        Ok(takes_type && self.filter.as_ref().map_or(Ok(true), |filter| filter.holds(event))?)
    }

    /// Those of its `cancel_on` and of its `await` steps.
    pub fn event_rules(&self) -> impl Iterator<Item = (Listener, &EventRule)> {
        let awaited =
            self.all_steps().filter_map(|step| Some((Listener::Step(step.name.to_string()), step.awaited()?)));
        self.cancel_on.iter().enumerate().map(|(at, rule)| (Listener::CancelOn(at), rule)).chain(awaited)
    }

    pub fn event_rule(&self, listener: &Listener) -> Option<&EventRule> {
        match listener {
            Listener::Step(name) => self.step(name)?.awaited(),
            Listener::CancelOn(position) => self.cancel_on.get(*position),
        }
    }
}

words! {
    #[derive(Default)]
    Durability {
        /// The record is kept for the retention period.
        #[default]
        Durable = "durable",
        /// The record is dropped once the run completes. It still survives a crash, and a failed run is kept.
        Transient = "transient",
    }
}

words! {
    #[derive(Default)]
    HandlerType {
        /// Calls a URL.
        #[default]
        Http = "http",
        /// Calls a gRPC method.
        Grpc = "grpc",
    }
}

/// Delivers events to one address: a workflow called `handlers/<name>`, with the one step `deliver`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Handler {
    /// The source whose events it delivers.
    pub source: Name,
    /// The event types that it delivers: an exact type, `prefix.*`, `prefix/*` or `*`. Default: all.
    #[serde(default, skip_serializing_if = "EventTypes::is_all")]
    pub events: EventTypes,
    /// A condition that an event must meet to be delivered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<Condition>,
    /// The protocol. Default: `http`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#type: HandlerType,
    /// The connection to call through, which gives the host, the credentials and some defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<Name>,
    /// The address to call. Placeholders may follow the host, and `${NAME}` secrets may stand anywhere. With a
    /// `connection` it is a path below that one's `url`, or starts with a placeholder whose value lies below it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<UrlTemplate>,
    /// The HTTP method. `GET` and `HEAD` send no body, and `DELETE` only its `transform`. Default: `POST`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub method: Method,
    /// Request headers, or gRPC metadata. Values may hold placeholders and secrets.
    #[serde(default, skip_serializing_if = "Headers::is_empty")]
    pub headers: Headers,
    /// How the body is written. Default: `json`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub encoding: Encoding,
    /// A key, as `${NAME}`, with which to add a Standard Webhooks signature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sign: Option<Text>,
    /// The gRPC method, as `package.Service/Method`. Default: `qhook.v1.EventReceiver/Deliver`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rpc: Option<String>,
    /// The `.proto` file that declares `rpc`, as a path in the config tree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proto: Option<String>,
    /// The text of `proto` and its imports, by path. Read from the tree unless given here, as `export` does.
    #[serde(default, skip_serializing_if = "ProtoFiles::is_empty")]
    pub proto_files: ProtoFiles,
    /// A template that builds what is sent, or `null` for no body. Default: the event's payload.
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub transform: Option<Template>,
    /// The time allowed for each attempt. Default: 30s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// When a failed call is made again. Default: 5 attempts, 10s apart at first, doubling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// An expression or a path. Events that repeat its value are delivered once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<Expr>,
    /// Overrule the type checker for its call, where a document is wrong.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unchecked: bool,
}

impl Handler {
    /// The name of its one step.
    pub const STEP: &str = "deliver";

    pub fn to_workflow(&self) -> WorkflowForm {
        let handler = self.clone();
        let mut step = StepForm::named(Self::STEP);
        step.r#type = if handler.r#type == HandlerType::Grpc { StepType::Grpc } else { StepType::Http };
        step.connection = handler.connection;
        step.url = handler.url;
        step.method = handler.method;
        step.headers = handler.headers;
        step.encoding = handler.encoding;
        step.sign = handler.sign;
        step.rpc = handler.rpc;
        step.proto = handler.proto;
        step.proto_files = handler.proto_files;
        step.input = handler.transform;
        step.timeout = handler.timeout;
        step.retry = handler.retry;
        step.unchecked = handler.unchecked;
        Workflow {
            source: Some(handler.source),
            events: handler.events,
            filter: handler.filter,
            idempotency_key: handler.idempotency_key,
            steps: vec![step],
            description: None,
            title: None,
            labels: BTreeMap::new(),
            dedupe: None,
            debounce: None,
            cancel_on: Vec::new(),
            reply: None,
            params: Vec::new(),
            timeout: None,
            concurrency: None,
            durability: Durability::default(),
            reads: Reads::default(),
            finally: Vec::new(),
            index: OnceLock::new(),
        }
    }
}
