//! What a case expects, as declared. The doc comments are the editor's hover text.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::forms::{Shorthand, Tally, present};
use crate::base::Duration;
use crate::model::{ErrorType, Method, RunStatus};

/// By `step` or `namespace/workflow/step`, either of which branches and indexes may follow, as in `step/eu/3`.
pub type ByStep<T> = BTreeMap<String, T>;

/// Declares a mapping with the fields about one run. `serde(flatten)` would lose the places of errors.
macro_rules! about_a_run {
    ($(#[$meta:meta])* $name:ident { $($more:tt)* }) => {
        $(#[$meta])*
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// The run's status when the case ends.
            status: Option<RunStatus>,
            /// The steps that the run reached, in order. Retries do not repeat a step. A step's bodies follow it, item by
            /// item, as in `deploy/0`. Cleaning up reads `undo roll_back/0` or `finally report`.
            path: Option<Vec<String>>,
            /// The run's final payload. In a mapping, only the listed fields must match.
            #[serde(default, deserialize_with = "present")]
            #[schemars(!default)]
            output: Option<Value>,
            /// The run's title.
            title: Option<String>,
            /// Labels that the run has.
            #[serde(default)]
            labels: BTreeMap<String, String>,
            /// Text that the run's error contains.
            error: Option<String>,
            /// The type of the run's error.
            error_type: Option<ErrorType>,
            /// How long the run took on the virtual clock, or has taken so far.
            elapsed: Option<Span>,
            $($more)*
        }

        impl $name {
            pub fn of_run(&self) -> RunFacts<'_> {
                let Self { status, path, output, title, labels, error, error_type, elapsed, .. } = self;
                RunFacts {
                    status: *status,
                    path: path.as_deref(),
                    output: output.as_ref(),
                    title: title.as_deref(),
                    labels: Some(labels).filter(|labels| !labels.is_empty()),
                    error: error.as_deref(),
                    error_type: *error_type,
                    elapsed: *elapsed,
                }
            }
        }
    };
}

about_a_run! {
    /// What should come of a case. Only what is listed is checked, and that nothing else fails to clean up.
    Expect {
        /// The body of every request that a step sends, by step. In a mapping, only the listed fields must match.
        #[serde(default)]
        pub requests: ByStep<crate::model::Literal>,
        /// A step's calls, retries included: how many there are, what all are like, or a list with an entry for each.
        #[serde(default)]
        pub calls: ByStep<Tally<ExpectedCall>>,
        /// All the hooks that start a run, in any order.
        pub hooks: Option<Vec<String>>,
        /// All the workflows that the case's events start, in any order. A handler is `handlers/<name>`.
        pub started: Option<Vec<String>>,
        /// The first `reply` that one of the case's events gets. In a mapping, only the listed fields must match.
        #[serde(default, deserialize_with = "present")]
        #[schemars(!default)]
        pub reply: Option<Value>,
        /// A workflow's runs, whatever starts them: how many there are, what all are like, or a list with an entry
        /// for each.
        #[serde(default)]
        pub runs: BTreeMap<String, Tally<ExpectedRun>>,
        /// All the steps at which an `undo` or a `finally` fails, in any run and any order. Default: none may.
        pub failed_cleanups: Option<Vec<String>>,
    }
}

about_a_run! {
    /// What a run should be like. Only what is listed is checked, and that nothing else fails to clean up.
    ExpectedRun {}
}

impl Shorthand for ExpectedRun {
    const EXPECTED: &str = "a count, a mapping such as { status: completed }, or a list of mappings";
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct RunFacts<'a> {
    pub status: Option<RunStatus>,
    pub path: Option<&'a [String]>,
    pub output: Option<&'a Value>,
    pub title: Option<&'a str>,
    pub labels: Option<&'a BTreeMap<String, String>>,
    pub error: Option<&'a str>,
    pub error_type: Option<ErrorType>,
    pub elapsed: Option<Span>,
}

impl Expect {
    pub fn is_empty(&self) -> bool {
        let lists_nothing = self.requests.is_empty() && self.calls.is_empty() && self.runs.is_empty();
        let names_nothing = self.hooks.is_none() && self.started.is_none() && self.failed_cleanups.is_none();
        lists_nothing && names_nothing && self.reply.is_none() && self.of_run() == RunFacts::default()
    }
}

/// Bounds on a length of time. Timers round up, and retries add up to a fifth.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Span {
    /// At least this long.
    pub min: Option<Duration>,
    /// At most this long.
    pub max: Option<Duration>,
}

/// What one attempt at a call should be like. Only what is listed is checked.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExpectedCall {
    /// The whole address or, if this starts with `/`, its path and query.
    pub url: Option<String>,
    /// The HTTP method.
    pub method: Option<Method>,
    /// Headers that it has, by name in any case. `null` is one that it lacks.
    #[serde(default)]
    pub headers: BTreeMap<String, Option<String>>,
    /// The body, before any `encoding`. In a mapping, only the listed fields must match.
    #[serde(default, deserialize_with = "present")]
    #[schemars(!default)]
    pub body: Option<Value>,
}

impl Shorthand for ExpectedCall {
    const EXPECTED: &str = "a count, a mapping such as { url: /charges, body: {} }, or a list of mappings";
}
