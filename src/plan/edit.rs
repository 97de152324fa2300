//! Plans for the commands that change one hook, principal, connection or workflow.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Plan, plan};
use crate::base::{Error, Result, even_null};
use crate::config::reserved;
use crate::lang::Condition;
use crate::model::{
    Actor, Definition, Entry, HANDLERS, Hook, Key, Kind, Name, OWNER, Permission, Resource, Selector, State,
    WorkflowName,
};

/// The fields of a hook to change. Those left out stay as they are.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HookPatch {
    /// Required to create a hook. In an update it must be the hook's own.
    pub name: Option<Name>,
    #[serde(deserialize_with = "selectors")]
    pub on: Option<Vec<Selector>>,
    /// Null removes it.
    #[serde(deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub filter: Option<Option<Condition>>,
    pub workflow: Option<WorkflowName>,
    pub principal: Option<Name>,
    pub max_attempts: Option<u32>,
    pub enabled: Option<bool>,
    /// Ignored, so that what `GET` gives can be sent back.
    pub managed: Option<bool>,
    /// Ignored, like `managed`.
    pub stopped: Option<bool>,
    /// Ignored, like `managed`.
    pub warnings: Option<Vec<String>>,
}

fn selectors<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Option<Vec<Selector>>, D::Error> {
    #[derive(Deserialize)]
    struct Given(#[serde(deserialize_with = "crate::model::one_or_many")] Vec<Selector>);
    Ok(Option::<Given>::deserialize(deserializer)?.map(|given| given.0))
}

impl HookPatch {
    fn over(&self, hook: &Hook) -> Hook {
        let patch = self.clone();
        Hook {
            on: patch.on.unwrap_or_else(|| hook.on.clone()),
            filter: patch.filter.unwrap_or_else(|| hook.filter.clone()),
            workflow: patch.workflow.unwrap_or_else(|| hook.workflow.clone()),
            principal: patch.principal.unwrap_or_else(|| hook.principal.clone()),
            max_attempts: patch.max_attempts.unwrap_or(hook.max_attempts),
            enabled: patch.enabled.unwrap_or(hook.enabled),
        }
    }
}

pub fn stop_command(key: &Key) -> String {
    command(key, "disable")
}

pub fn lift_command(key: &Key) -> String {
    command(key, "enable")
}

fn command(Key { kind, name }: &Key, switch: &str) -> String {
    let verb = if switch == "enable" { "resume" } else { "pause" };
    match kind {
        Kind::Hook => format!("hookwright hook update {name} --{switch}"),
        Kind::Connection => format!("hookwright connection {verb} {name}"),
        Kind::Workflow => format!("hookwright workflow {verb} {name}"),
        Kind::Handler => format!("hookwright workflow {verb} {HANDLERS}/{name}"),
        _ => format!("hookwright {kind} {switch} {name}"),
    }
}

pub fn existing<'a>(state: &'a State, key: &Key) -> Result<&'a Entry> {
    state.entries.get(key).ok_or_else(|| {
        let hint = crate::base::suggestion(&key.name, state.of_kind(key.kind).map(|(other, _)| &*other.name));
        Error::not_found(format!("there is no {} {:?}{hint}", key.kind, key.name))
    })
}

fn with_unmanaged(state: &State, key: &Key, hook: Hook) -> Result<State> {
    if let Some((_, fault)) = hook.faults().next() {
        return Err(Error::invalid(fault));
    }
    let mut target = state.clone();
    target.entries.insert(key.clone(), Entry { definition: Definition::new(Resource::Hook(hook)), tree: None });
    Ok(target)
}

fn with_stop(state: &State, key: &Key, stopped: bool) -> State {
    let mut target = state.clone();
    target.stops.retain(|other| other != key);
    target.stops.extend(stopped.then(|| key.clone()));
    target
}

pub fn create_hook(state: &State, patch: &HookPatch, actor: &Actor) -> Result<Plan> {
    let (Some(name), Some(on), Some(workflow), Some(principal)) =
        (&patch.name, patch.on.clone(), patch.workflow.clone(), patch.principal.clone())
    else {
        return Err(Error::invalid("a new hook needs name, on, workflow and principal"));
    };
    let key = Key::new(Kind::Hook, name);
    if let Some(problem) = reserved(Kind::Hook, name) {
        return Err(Error::invalid(problem));
    }
    if state.entries.contains_key(&key) {
        return Err(Error::conflict(format!("{key} exists already; change it with `hookwright hook update`")));
    }
    let hook = patch.over(&Hook {
        on,
        filter: None,
        workflow,
        principal,
        max_attempts: Hook::default_attempts(),
        enabled: true,
    });
    Ok(plan(state, with_unmanaged(&with_stop(state, &key, false), &key, hook)?, actor))
}

/// `file` is where a managed hook is declared.
pub fn update_hook(state: &State, key: &Key, patch: &HookPatch, file: &str, actor: &Actor) -> Result<Plan> {
    let entry = existing(state, key)?;
    let old = entry.definition.hook().ok_or_else(|| Error::internal(format!("{key} is not a hook")))?;
    if patch.name.as_ref().is_some_and(|name| **name != *key.name) {
        return Err(Error::invalid("a hook cannot be renamed; create another and delete this one"));
    }
    if !entry.is_managed() {
        return Ok(plan(state, with_unmanaged(state, key, patch.over(old))?, actor));
    }
    let is_stopped = state.stops.contains(key);
    let enables_against_the_file = patch.enabled == Some(true) && !old.enabled && !is_stopped;
    if (Hook { enabled: old.enabled, ..patch.over(old) }) != *old || enables_against_the_file {
        return Err(Error::conflict(format!("{key} is declared in {file}; edit it there, or stop it with --disable")));
    }
    Ok(plan(state, with_stop(state, key, patch.enabled.map_or(is_stopped, |enabled| !enabled)), actor))
}

/// A hook from the tree would come back with the next sync, so it is stopped instead.
pub fn delete_hook(state: &State, key: &Key, actor: &Actor) -> Result<Plan> {
    let managed = existing(state, key)?.is_managed();
    let mut target = with_stop(state, key, managed);
    if !managed {
        target.entries.remove(key);
    }
    let mut plan = plan(state, target, actor);
    for change in &mut plan.changes {
        change.needs = [Permission::hook(&key.name, "delete")].into();
        change.missing = actor.lacks(&change.needs);
    }
    Ok(plan)
}

pub fn switch_principal(state: &State, key: &Key, enabled: bool, actor: &Actor) -> Result<Plan> {
    if *key.name == *OWNER {
        return Err(Error::invalid(
            "owner is whoever can open the store, and cannot be stopped; revoke its tokens instead",
        ));
    }
    existing(state, key)?;
    if enabled
        && !state.stops.contains(key)
        && let Some(fault) = state.inactive(&key.name)
    {
        return Err(Error::conflict(format!("{key} {fault} in the config tree; edit it there")));
    }
    Ok(plan(state, with_stop(state, key, !enabled), actor))
}

/// For a connection, a workflow or a handler.
pub fn pause(state: &State, key: &Key, paused: bool, actor: &Actor) -> Result<Plan> {
    existing(state, key).map(|_| plan(state, with_stop(state, key, paused), actor))
}
