//! A hook, as declared.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Name, Selector, WorkflowName, is_yes, one_or_many, one_or_many_schema, yes};
use crate::lang::{Condition, Expr, Root, Variable};

/// Starts a workflow, as a service account, when one of the engine's own events matches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    /// Selectors: `execution:<namespace>:<workflow>:<status>`, `task:<namespace>:<workflow>:<step>:<event>` or
    /// `sync:<outcome>`. A last `*` stands for all remaining segments, any other for one.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(schema_with = "one_or_many_schema")]
    pub on: Vec<Selector>,
    /// A condition that the envelope must meet, as `input`, such as `input.event.value.env == "prod"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<Condition>,
    /// The workflow to start, with a description of the event as its input.
    pub workflow: WorkflowName,
    /// The service account that the workflow runs as.
    pub principal: Name,
    /// How often a delivery is tried before it is dead. Default: 5.
    #[serde(default = "Hook::default_attempts", skip_serializing_if = "is_default_attempts")]
    #[schemars(range(min = 1))]
    pub max_attempts: u32,
    /// A disabled hook matches nothing, and its backlog is dead. Default: true.
    #[serde(default = "yes", skip_serializing_if = "is_yes")]
    pub enabled: bool,
}

impl Hook {
    pub const fn default_attempts() -> u32 {
        5
    }

    /// Faults that the field types let through, each with the field's name.
    pub fn faults(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let no_selector = self.on.is_empty().then_some(("on", "a hook needs at least one selector"));
        let no_attempt = (self.max_attempts == 0).then_some(("max_attempts", "max_attempts is at least 1"));
        let strays = self.filter.iter().flat_map(Condition::exprs).any(|expr| !reads_only_the_envelope(expr));
        let hint = "a hook's filter reads only the envelope, which is input; its event is input.event";
        no_selector.into_iter().chain(no_attempt).chain(strays.then_some(("filter", hint)))
    }
}

fn reads_only_the_envelope(expr: &Expr) -> bool {
    expr.unknown_name(&[]).is_none()
        && expr.uses().iter().all(|it| matches!(it.variable, Variable::Input | Variable::Now))
        && expr.path().is_none_or(|path| matches!(path.root(), Root::Current | Root::Payload | Root::Input))
}

fn is_default_attempts(attempts: &u32) -> bool {
    *attempts == Hook::default_attempts()
}
