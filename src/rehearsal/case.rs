//! A `*.test.yaml` file, as declared. The doc comments are the editor's hover text.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::expect::{ByStep, Expect};
use super::forms::{Script, Short, Shorthand, present};
use crate::base::{Duration, Time, words};
use crate::model::{Literal, Name, SyncOutcome, one_or_many, one_or_many_schema};

pub type SecretValues = BTreeMap<String, Option<String>>;

/// One YAML document of cases for `hookwright test`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "hookwright tests")]
pub struct Document {
    /// The cases. Each starts from an empty store.
    #[serde(default)]
    pub tests: Vec<Case>,
    /// Answers for the calls that a case does not list itself.
    #[serde(default)]
    pub steps: ByStep<Script<Answer>>,
    /// Values for the secrets that a case does not list itself.
    #[serde(default)]
    pub secrets: SecretValues,
}

/// What happens, how the world answers, and what should come of it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// What the case shows.
    pub name: String,
    /// The event that starts the case, or a list of it and later ones, which can wake and cancel its runs.
    pub event: Option<Script<Event>>,
    /// An outcome of syncing that starts the case, for hooks on `sync:…`.
    pub sync: Option<Short<Sync>>,
    /// The workflow whose first run `expect` is about. With `input`, or without `event` and `sync`, the case
    /// starts it.
    pub workflow: Option<String>,
    /// The input of `workflow`, if the case starts it. Default: `{}`.
    #[serde(default, deserialize_with = "present")]
    #[schemars(!default)]
    pub input: Option<Value>,
    /// When the case begins, as RFC 3339. Default: 2030-01-01T00:00:00Z.
    pub now: Option<Time>,
    /// Play only `workflow` and its children: no hook fires, and no event starts anything else.
    #[serde(default)]
    pub isolated: bool,
    /// Stop the clock after this long. Default: when nothing more can happen.
    pub stop_after: Option<Duration>,
    /// Values of secrets, by name. `null` leaves one unset. One that is not listed gets its default, or a stand-in.
    #[serde(default)]
    pub secrets: SecretValues,
    /// How calls are answered, by `step` or `namespace/workflow/step`, which branches and indexes may follow, as in
    /// `step/eu/3`. In a list each call takes the next answer, and the last one repeats. A call that is not listed fails
    /// the case.
    #[serde(default)]
    pub steps: ByStep<Script<Answer>>,
    /// What is decided at each gate, by step. A list has an entry for each visit. At other gates nobody decides.
    #[serde(default)]
    pub approvals: ByStep<Script<Approval>>,
    /// What is posted to each callback step. A list has an entry for each visit. To other steps nobody posts.
    #[serde(default)]
    pub callbacks: ByStep<Script<Callback>>,
    /// When the run that `expect` is about is cancelled, or a list of such times.
    pub cancel: Option<Script<Cancel>>,
    /// What should come of it. Default: `{status: completed}`.
    #[serde(default)]
    pub expect: Expect,
}

/// An event, as it is once its sender has been checked.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Event {
    /// A source of the tree, of any type.
    pub source: Name,
    /// The event's type. A cron source needs none, and nor does one with an `event_type`.
    pub r#type: Option<String>,
    /// Its JSON, before any `split`. Default: `{}`, or what a cron source sends.
    #[serde(default, deserialize_with = "present")]
    #[schemars(!default)]
    pub payload: Option<Value>,
    /// Whether its source's `split` applies. If false, the payload is one of the items. Default: true.
    pub split: Option<bool>,
    /// Its query string's values, for `event.query`.
    #[serde(default)]
    pub query: BTreeMap<String, String>,
    /// Some of the headers that its source keeps, for `event.headers`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// A step, named as under `approvals`. The event comes when a run first waits there.
    pub at: Option<String>,
    /// How long after that it arrives, or without `at` after the case begins. Default: at once.
    pub after: Option<Duration>,
}

impl Shorthand for Event {
    const EXPECTED: &str = "a mapping such as { source: app, type: order.created, payload: {} }";
}

/// An outcome of syncing.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sync {
    /// How the sync ended.
    pub outcome: SyncOutcome,
    /// The status, which a hook gets as `$.event.value`. Default: `{}`.
    #[serde(default, deserialize_with = "present")]
    #[schemars(!default)]
    pub value: Option<Value>,
}

impl Shorthand for Sync {
    const EXPECTED: &str = "applied, refused, invalid, unreachable, or a mapping such as { outcome: refused }";

    fn from_word(word: &str) -> Option<Self> {
        Some(Self { outcome: word.parse().ok()?, value: None })
    }

    fn words() -> Option<Value> {
        Some(json!({"enum": SyncOutcome::WORDS}))
    }
}

words! {
    Silence {
        /// No answer comes within the step's `timeout`.
        Timeout = "timeout",
        /// The connection breaks off, so the call may have taken effect. A `network` error.
        Network = "network",
        /// No connection is made, so the call has had no effect. A `network` error.
        Refused = "refused",
    }
}

/// The answer to one attempt at a call.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    /// The HTTP status, or for gRPC the one that its code maps to. Default: 200.
    #[schemars(range(min = 200, max = 599))]
    pub status: Option<u16>,
    /// The response body, as a value. Default: an empty response.
    #[serde(default, deserialize_with = "present")]
    #[schemars(!default)]
    pub body: Option<Value>,
    /// The response's headers, such as `Link` or `Location`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Answer with the request's body.
    #[serde(default)]
    pub echo: bool,
    /// The call's result, in place of a response. Its `succeed_if`, `result`, `poll` and `pages` are then not evaluated.
    #[serde(default, deserialize_with = "present")]
    #[schemars(!default)]
    pub result: Option<Value>,
    /// Fail without a response.
    pub error: Option<Silence>,
    /// How long the answer takes. Past the step's `timeout` that is a `timeout` error. Default: no time.
    pub after: Option<Duration>,
    /// The response's `Retry-After`.
    pub retry_after: Option<Duration>,
}

impl Shorthand for Answer {
    const EXPECTED: &str = "a status, echo, timeout, network, refused, or a mapping such as { status: 200, body: {} }";

    fn from_word(word: &str) -> Option<Self> {
        let answer =
            Self { status: word.parse().ok(), error: word.parse().ok(), echo: word == "echo", ..Self::default() };
        (answer.status.is_some() || answer.error.is_some() || answer.echo).then_some(answer)
    }

    fn words() -> Option<Value> {
        let words = [Silence::WORDS, &["echo"]].concat();
        Some(json!({"anyOf": [{"enum": words}, {"type": "integer", "minimum": 200, "maximum": 599}]}))
    }
}

words! {
    Decision {
        /// The step runs.
        Approve = "approve",
        /// The step fails with a `rejected` error.
        Reject = "reject",
        /// Nobody decides, and the time runs out.
        Expire = "expire",
    }
}

/// What happens at one visit of a gate.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    /// What is decided.
    pub decision: Decision,
    /// Who decides, or a list of those who approve in turn. The case fails if one may not. Default: `owner`, for as
    /// many as the gate needs, whomever it excludes.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schemars(schema_with = "one_or_many_schema")]
    pub by: Vec<Name>,
    /// The values of the gate's `fields`.
    #[serde(default)]
    pub fields: BTreeMap<String, Literal>,
    /// Why.
    pub reason: Option<String>,
    /// How long after the run reaches the gate. Default: at once.
    pub after: Option<Duration>,
}

impl Shorthand for Approval {
    const EXPECTED: &str = "approve, reject, expire, or a mapping such as { decision: approve, after: 2h }";

    fn from_word(word: &str) -> Option<Self> {
        Some(Self { decision: word.parse().ok()?, by: Vec::new(), fields: BTreeMap::new(), reason: None, after: None })
    }

    fn words() -> Option<Value> {
        Some(json!({"enum": Decision::WORDS}))
    }
}

/// What is posted at one visit of a callback step.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Callback {
    /// The JSON that is posted. Default: `{}`.
    #[serde(default, deserialize_with = "present")]
    #[schemars(!default)]
    pub body: Option<Value>,
    /// How long after the step begins to wait. Default: at once.
    pub after: Option<Duration>,
    #[serde(skip)]
    pub expires: bool,
}

impl Shorthand for Callback {
    const EXPECTED: &str = "expire, or a mapping such as { body: {}, after: 2h }";

    fn from_word(word: &str) -> Option<Self> {
        (word == "expire").then_some(Self { body: None, after: None, expires: true })
    }

    fn words() -> Option<Value> {
        Some(json!({"const": "expire", "description": "Nobody posts, and the time runs out."}))
    }
}

/// One `runs cancel`. The case fails if it does not come, or would be refused.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    /// A step, named as under `approvals`. The cancel comes when a run first waits there, at its gate or for its end.
    pub at: Option<String>,
    /// How long after that, or without `at` after the case begins. Default: at once.
    pub after: Option<Duration>,
    /// Run no `undo` and no `finally`, and cut short those that have begun.
    #[serde(default)]
    pub force: bool,
}

impl Shorthand for Cancel {
    const EXPECTED: &str = "a mapping such as { after: 5m } or { at: deploy, force: true }";
}
