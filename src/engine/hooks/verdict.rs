//! A row of the outbox, and what becomes of it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Envelope;
use crate::base::{Duration, Id, Time, words};
use crate::model::{Definition, Hook, Key, Kind, State};

words! {
    DeliveryStatus {
        Pending = "pending",
        Delivered = "delivered",
        Dead = "dead",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    pub id: Id,
    pub hook: String,
    pub status: DeliveryStatus,
    pub attempts: u32,
    pub error: Option<String>,
    pub event_key: String,
    /// The run that it started.
    pub run_id: Option<Id>,
    pub hop: u32,
    pub created_at: Time,
    pub next_attempt_at: Option<Time>,
}

/// The hook and the definition to run, or why the delivery is dead.
pub fn verdict<'a>(
    state: &'a State,
    envelope: &Envelope,
    hop_limit: u32,
) -> Result<(&'a Hook, &'a Arc<Definition>), String> {
    let key = Key::new(Kind::Hook, &envelope.hook);
    let hook = state.get(&key).and_then(|definition| definition.hook());
    let hook = hook.filter(|_| state.is_firing(&key)).ok_or_else(|| why_silent(state, &key))?;
    if envelope.hop >= hop_limit {
        return Err(format!(
            "the hop limit of {hop_limit} is reached (hooks.hop_limit); hooks may be triggering each other"
        ));
    }
    let target = check_target(state, hook)?;
    // Whoever aimed the hook last was checked for reading what its selectors cover now, not what they once did.
    if !hook.on.contains(&envelope.selector) {
        let event = envelope.event.key();
        if !hook.on.iter().any(|selector| selector.matches(&event)) {
            return Err("the hook's selectors no longer match the event".into());
        }
    }
    match envelope.passes(hook) {
        Ok(true) => Ok((hook, target)),
        Ok(false) => Err("the hook's filter no longer lets the event through".into()),
        Err(problem) => Err(format!("the hook's filter fails: {problem}")),
    }
}

/// The reason to give for a hook that is not firing.
pub fn why_silent(state: &State, hook: &Key) -> &'static str {
    match state.get(hook) {
        None => "the hook was deleted",
        Some(_) if state.stops.contains(hook) || !state.entries[hook].is_managed() => "the hook is stopped",
        Some(_) => "the hook is disabled",
    }
}

/// The checks that a rehearsal shares with a delivery.
pub fn check_target<'a>(state: &'a State, hook: &Hook) -> Result<&'a Arc<Definition>, String> {
    let target =
        state.runnable(&hook.workflow).ok_or_else(|| format!("the target {} no longer exists", hook.workflow))?;
    state.check_runs_as(&hook.principal, &hook.workflow)?;
    Ok(target)
}

/// How long to wait after a passing fault, or `None` if the attempts are used up.
pub fn retry_delay(attempts: u32, max_attempts: u32) -> Option<Duration> {
    (attempts < max_attempts).then(|| Duration::seconds(1).doubled(attempts).min(Duration::seconds(3600)))
}
