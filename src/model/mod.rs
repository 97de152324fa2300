//! The resources that a config tree declares, and the small values that they are made of.
//!
//! One set of types loads the YAML, generates the JSON Schema and is stored. Their doc comments are the editor's
//! hover text, and serialising one gives its normal form: defaults are left out and sets are sorted.

mod access;
mod admission;
mod body;
mod call_form;
mod connection;
mod contract;
mod event_rule;
mod failure;
mod gate;
mod hook;
pub mod key;
mod limits;
mod name;
mod param;
mod pattern;
pub mod proto;
mod resource;
pub mod schedule;
mod selector;
pub mod sops;
mod source;
mod state;
mod step;
mod step_exprs;
mod step_form;
mod step_values;
#[cfg(test)]
mod tests;
pub mod token;
mod tree;
pub mod webhook;
mod workflow;

pub use access::{Actor, BUILT_IN_ROLES, OWNER, Permission, Principal, PrincipalType, Role};
pub use admission::{Concurrency, Debounce, Dedupe, Keys, WhenBusy};
pub use body::{Body, BodyKind, BodyName, Group, Items, MAX_BODY_DEPTH, Map, Nested, Task, with_shown};
pub use call_form::{Pages, Poll};
pub use connection::{Auth, AuthType, ClientAuth, Connection, RateLimit, Tls};
pub use contract::Contract;
pub use event_rule::{EventRule, EventTypes, Listener, Subscription};
pub use failure::{Attempts, Catch, ErrorType, Failure, OnFailure, OnItemFailure, Retry};
pub use gate::{Gate, GateForm, Person};
pub use hook::Hook;
pub use limits::Limits;
pub use name::{HANDLERS, Name, WorkflowName};
pub use param::{Literal, Param, ParamType, Params};
pub use resource::{Definition, Key, Kind, Resource};
pub use selector::{RunStatus, Selector, SyncOutcome, TaskEvent};
pub use source::{Item, Pointers, Source, SourceType};
pub use state::{Entry, State};
pub use step::{Action, Branch, Call, GrpcMethod, Next, Protocol, Repeat, Step};
pub use step_exprs::{Site, Stage};
pub use step_form::{BranchForm, Choice, Encoding, Headers, Method, StepForm, StepType, TIMEOUT, drop_defaults};
pub use step_values::{Delay, ResultPath, Sensitivity};
pub use tree::{Tree, TreeName, is_within, tidy_path};
pub use workflow::{Durability, Handler, Workflow, WorkflowForm};

use serde::de::{self, Deserialize, Deserializer};

fn yes() -> bool {
    true
}

fn is_yes(value: &bool) -> bool {
    *value
}

fn usual<const USUAL: u32>() -> u32 {
    USUAL
}

fn is_usual<const USUAL: u32>(number: &u32) -> bool {
    *number == USUAL
}

/// Reads a list, for which one string may stand.
pub fn one_or_many<'de, D, T, C>(deserializer: D) -> Result<C, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
    C: FromIterator<T>,
{
    struct Visitor<T>(std::marker::PhantomData<T>);

    impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a string or a list of strings")
        }

        fn visit_unit<E>(self) -> Result<Vec<T>, E> {
            Ok(Vec::new())
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
            Ok(vec![T::deserialize(de::value::StrDeserializer::new(text))?])
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
        }
    }

    deserializer.deserialize_any(Visitor(std::marker::PhantomData)).map(C::from_iter)
}

/// The schema that goes with [`one_or_many`].
pub fn one_or_many_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": ["string", "array", "null"], "items": {"type": "string"}})
}
