//! A step as it is written, stored and hashed: one flat set of fields, of which its type takes some.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::proto::ProtoFiles;
use super::{
    Catch, Delay, EventTypes, GateForm, Name, OnFailure, OnItemFailure, Pages, Poll, ResultPath, Retry, Sensitivity,
    WorkflowName,
};
use crate::base::{Duration, even_null, is_default, words};
use crate::lang::{Condition, Expr, Query, Template, Text, UrlTemplate};

pub type Headers = BTreeMap<String, Text>;

words! {
    #[derive(Default)]
    StepType {
        /// Calls a URL. The result is the response body.
        #[default]
        Http = "http",
        /// Calls a gRPC method. The result is the response message, as JSON.
        Grpc = "grpc",
        /// Goes to the step of the first choice that holds.
        Choice = "choice",
        /// Runs its `steps` as one. The result is their last payload.
        Group = "group",
        /// Makes several calls, or runs several lists of steps, at once. The result is an object keyed by branch name.
        Parallel = "parallel",
        /// Makes a call, or runs `steps`, for each item of an array. The result is an array in item order.
        Map = "map",
        /// Pauses for a while, or until a time.
        Wait = "wait",
        /// Pauses until someone posts to its callback address. The result is what they post.
        Callback = "callback",
        /// Pauses until a matching event comes, unless one has since the run was created. The result is its payload.
        Await = "await",
        /// Runs another workflow. The result is its final payload.
        Workflow = "workflow",
        /// Calls nothing. The result is its `input`, or the payload.
        Pass = "pass",
        /// Fails the body that it stands in.
        Fail = "fail",
    }
}

impl StepType {
    /// The fields that a step of this type takes. The loader and the schema both go by this table.
    pub fn fields(self) -> Vec<&'static str> {
        const EVERY: &[&str] = &[
            "name",
            "type",
            "if",
            "requires_approval",
            "approval",
            "approval_timeout",
            "catch",
            "on_failure",
            "unchecked",
        ];
        const FLOW: &[&str] = &["goto", "end"];
        const RESULT: &[&str] = &["input", "result_path", "output", "sensitive", "undo"];
        const CALLS: &[&str] = &["retry", "timeout"];
        const REQUEST: &[&str] = &["connection", "url", "method", "headers", "encoding", "sign"];
        const API: &[&str] = &["query", "follow_redirects", "succeed_if", "result", "poll", "pages"];
        const ITEMS: &[&str] = &["items", "items_path", "as", "max_concurrency", "on_item_failure", "steps"];
        let groups: &[&[&str]] = match self {
            Self::Http => &[FLOW, RESULT, CALLS, REQUEST, API],
            Self::Grpc => &[FLOW, RESULT, CALLS, &["connection", "url", "headers", "rpc", "proto", "proto_files"]],
            Self::Choice => &[&["choices", "default"]],
            Self::Group => &[FLOW, RESULT, CALLS, &["steps", "finally"]],
            Self::Parallel => &[FLOW, RESULT, CALLS, &["branches", "on_item_failure"]],
            Self::Map => &[FLOW, RESULT, CALLS, REQUEST, API, ITEMS],
            Self::Wait => &[FLOW, &["seconds", "timestamp_path"]],
            Self::Callback => &[FLOW, RESULT, CALLS, REQUEST, &["callback_timeout"]],
            Self::Await => {
                &[FLOW, &["source", "events", "match", "timeout", "result_path", "output", "sensitive", "undo"]]
            }
            Self::Workflow => &[FLOW, RESULT, &["workflow"]],
            Self::Pass => &[FLOW, RESULT],
            Self::Fail => &[&["error"]],
        };
        [EVERY, &groups.concat()].concat()
    }

    /// A `connection` can stand for a `url`.
    pub fn required_fields(self) -> &'static [&'static str] {
        match self {
            Self::Http | Self::Grpc => &["url"],
            Self::Choice => &["choices"],
            Self::Parallel => &["branches"],
            Self::Group => &["steps"],
            Self::Await => &["source"],
            Self::Workflow => &["workflow"],
            Self::Map | Self::Wait | Self::Callback | Self::Pass | Self::Fail => &[],
        }
    }
}

words! {
    #[derive(Default)]
    Method {
        #[serde(alias = "get")]
        Get = "GET",
        #[default]
        #[serde(alias = "post")]
        Post = "POST",
        #[serde(alias = "put")]
        Put = "PUT",
        #[serde(alias = "patch")]
        Patch = "PATCH",
        #[serde(alias = "delete")]
        Delete = "DELETE",
        #[serde(alias = "head")]
        Head = "HEAD",
    }
}

impl Method {
    pub fn takes_body(self) -> bool {
        !matches!(self, Self::Get | Self::Head)
    }
}

words! {
    #[derive(Default)]
    Encoding {
        /// `application/json`.
        #[default]
        Json = "json",
        /// `application/x-www-form-urlencoded`, from an object.
        Form = "form",
        /// `text/plain`: a string as it is, any other value as its JSON.
        Text = "text",
    }
}

pub const TIMEOUT: Duration = Duration::seconds(30);
pub(super) const MAX_CONCURRENCY: u32 = 10;

/// Leaves out what only spells out a call's defaults, so that it does not change the hash.
pub fn drop_defaults(timeout: &mut Option<Duration>, retry: &mut Option<Retry>) {
    timeout.take_if(|timeout| *timeout == TIMEOUT);
    retry.take_if(|retry| is_default(retry));
}

fn is_default_concurrency(limit: &Option<u32>) -> bool {
    limit.is_none_or(|limit| limit == MAX_CONCURRENCY)
}

/// One step of a workflow.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Step")]
pub struct StepForm {
    /// Unique in the workflow.
    pub name: Name,
    /// What the step does. Default: `http`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#type: StepType,
    /// A condition. If it is false the step is skipped, and the run goes on with the step below.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#if: Option<Condition>,
    /// Pause before the step until someone with `workflow:<ns>:<name>:task:<step>:approve` decides.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requires_approval: bool,
    /// The same gate, with a condition, a message, several approvers, exclusions or fields.
    // A bare one counts too, or the step would have no gate.
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub approval: Option<Box<GateForm>>,
    /// How long to wait for the decision, before a `timeout` error. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_timeout: Option<Duration>,
    /// The connection to call through, which gives the host, the credentials and some defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<Name>,
    /// The address to call. Placeholders may follow the host, and `${NAME}` secrets may stand anywhere. With a
    /// `connection` it is a path below that one's `url`, or starts with a placeholder whose value lies below it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<UrlTemplate>,
    /// The HTTP method. `GET` and `HEAD` send no body, and `DELETE` only its `input`. Default: `POST`.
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
    /// Values to add to the URL's query. They may hold placeholders and secrets. `null` leaves a name out, and a list
    /// repeats it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<Query>,
    /// Follow up to five redirects, on the same origin.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follow_redirects: bool,
    /// A condition on `response` that says whether the call has succeeded. Default: its status is 2xx.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub succeed_if: Option<Condition>,
    /// A template that makes the result from `response`. Default: the body.
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub result: Option<Template>,
    /// Repeat the call until a condition holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub poll: Option<Box<Poll>>,
    /// Repeat the call for each page, and give the items of all. `{}` follows the `Link` header.
    // A bare one counts too, or the first page would pass for the whole list.
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub pages: Option<Box<Pages>>,
    /// The method, as `package.Service/Method`. Without it the step calls `qhook.v1.EventReceiver/Deliver`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rpc: Option<String>,
    /// The `.proto` file that declares `rpc`, as a path in the config tree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proto: Option<String>,
    /// The text of `proto` and its imports, by path. Read from the tree unless given here, as `export` does.
    #[serde(default, skip_serializing_if = "ProtoFiles::is_empty")]
    pub proto_files: ProtoFiles,
    /// The conditions to try, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<Choice>,
    /// The step to go to if no choice holds. Without it, that is a `data` error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Name>,
    /// What to do at once: each branch makes a call or runs `steps`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub branches: Vec<BranchForm>,
    /// The steps of a group, or those to run for each item in place of a `url`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepForm>,
    /// A list, or a template that gives one.
    #[serde(default, deserialize_with = "Template::or_expr", skip_serializing_if = "Option::is_none")]
    pub items: Option<Template>,
    /// A second name for `item`, which stays in reach inside other maps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#as: Option<Name>,
    /// What a branch or an item that fails for good does to the others. Default: `stop`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_item_failure: OnItemFailure,
    /// An expression or a path that gives the list, in place of `items`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items_path: Option<Expr>,
    /// How many items may be under way at once. Default: 10.
    #[serde(skip_serializing_if = "is_default_concurrency")]
    #[schemars(range(min = 1))]
    pub max_concurrency: Option<u32>,
    /// How long to wait. It may hold a placeholder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<Delay>,
    /// An expression or a path that gives the time to wait for: RFC 3339, ISO 8601 without a zone (UTC), or Unix seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp_path: Option<Expr>,
    /// How long to wait for the callback, before a `timeout` error. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callback_timeout: Option<Duration>,
    /// The source whose event is awaited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Name>,
    /// The event types that count: an exact type, `prefix.*`, `prefix/*` or `*`. Default: all.
    #[serde(default, skip_serializing_if = "EventTypes::is_all")]
    pub events: EventTypes,
    /// A condition on the event's payload, `incoming`, such as `incoming.id == steps.create.id`. Default: any event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#match: Option<Condition>,
    /// The workflow to run as a child.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workflow: Option<WorkflowName>,
    /// The run's error: text, with placeholders. Default: the payload's `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Text>,
    /// A template that builds what is sent, or `null` for no body, or the first payload of the step's `steps`. It does
    /// not change the running payload.
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub input: Option<Template>,
    /// Where the result goes in the payload. `$`, the default, replaces the payload, and `null` drops the result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result_path: ResultPath,
    /// A template that reshapes the merged payload for the next step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Template>,
    /// Keep the result, or the parts of it that these paths select, out of history, errors and envelopes. Later steps
    /// still get it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sensitive: Sensitivity,
    /// The time allowed for each attempt, or for the event to come. Default: 30s for a call, and otherwise no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// When a failed call is made again, or a failed group run again. Default: 5 attempts, 10s apart at first,
    /// doubling; for a group, only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// Steps that reverse this one. They run if it has or may have taken effect, and its body then fails or is cancelled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undo: Vec<StepForm>,
    /// Steps that run at the group's end, whatever its `outcome`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub finally: Vec<StepForm>,
    /// Once no retry is left, the first entry whose `errors` match sends the run to its `goto`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub catch: Vec<Catch>,
    /// What a failure that nothing caught does. Default: `stop`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    /// The next step, if not the one below.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goto: Option<Name>,
    /// Complete the body that this step stands in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub end: bool,
    /// Overrule the type checker for this step and those inside it, where a document is wrong.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unchecked: bool,
}

/// One way out of a `choice` step.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    /// The condition, such as `payload.total >= 500`.
    #[serde(alias = "condition")]
    pub when: Condition,
    /// The step to go to if it holds.
    pub goto: Name,
}

/// One part of a `parallel` step: a call, or a list of steps.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Branch")]
pub struct BranchForm {
    /// The key of this branch's result in the step's.
    pub name: Name,
    /// The steps to run, in place of a `url`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepForm>,
    /// The connection to call through, which gives the host, the credentials and some defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<Name>,
    /// The address to call. Placeholders may follow the host, and `${NAME}` secrets may stand anywhere. With a
    /// `connection` it is a path below that one's `url`, or starts with a placeholder whose value lies below it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<UrlTemplate>,
    /// The HTTP method. `GET` and `HEAD` send no body, and `DELETE` only its `input`. Default: `POST`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub method: Method,
    /// Request headers. Values may hold placeholders and secrets.
    #[serde(default, skip_serializing_if = "Headers::is_empty")]
    pub headers: Headers,
    /// How the body is written. Default: `json`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub encoding: Encoding,
    /// A key, as `${NAME}`, with which to add a Standard Webhooks signature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sign: Option<Text>,
    /// Values to add to the URL's query. They may hold placeholders and secrets. `null` leaves a name out, and a list
    /// repeats it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<Query>,
    /// Follow up to five redirects, on the same origin.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follow_redirects: bool,
    /// A condition on `response` that says whether the call has succeeded. Default: its status is 2xx.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub succeed_if: Option<Condition>,
    /// A template that makes the result from `response`. Default: the body.
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub result: Option<Template>,
    /// Repeat the call until a condition holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub poll: Option<Box<Poll>>,
    /// Repeat the call for each page, and give the items of all. `{}` follows the `Link` header.
    // A bare one counts too, or the first page would pass for the whole list.
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub pages: Option<Box<Pages>>,
    /// When a failed call is made again. Default: the step's `retry`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// A template that builds what this branch sends, or `null` for no body, or the first payload of its `steps`.
    /// Default: the step's `input`, or the payload.
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub input: Option<Template>,
}

impl StepForm {
    /// Only calls have defaults for these, and a connection may give others.
    pub fn normalise(&mut self) {
        self.requires_approval &= self.approval.is_none();
        let has_connection = self.connection.is_some() || self.branches.iter().any(|it| it.connection.is_some());
        if !matches!(self.r#type, StepType::Group | StepType::Await) && !has_connection {
            drop_defaults(&mut self.timeout, &mut self.retry);
        }
    }

    /// A step with every field at its default.
    pub(super) fn named(name: &str) -> Self {
        serde_json::from_value(serde_json::json!({"name": name})).expect("a name is all that a step needs")
    }
}
