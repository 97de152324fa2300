//! `callback`: waits until someone posts to a one-time address.

use serde_json::json;

use super::{Attempt, Exit, Machine, Phase, call};
use crate::base::{Json, Time};
use crate::engine::Request;
use crate::model::{CallSpec, ErrorType, Failure, Step, StepType};

pub(super) fn start<'a>(machine: &mut Machine, step: &Step, notify: Option<CallSpec>) -> Attempt<'a> {
    if let Some(body) = machine.data.kept.callbacks.get(&*step.name) {
        return Ok(Exit::Result(Some(body.clone())));
    }
    let expires = step.callback_timeout.map(|timeout| machine.world.now.after(timeout));
    let Some(spec) = notify else { return wait(machine, expires) };
    let request = notification(machine, step, spec)?;
    machine.run.state.phase = Phase::Callback { expires, notifying: Some(call::send(machine, request)) };
    Ok(Exit::Pending)
}

/// The step's `input`, or else the payload, goes under `payload`.
fn notification(machine: &Machine, step: &Step, spec: CallSpec) -> Result<Request, Failure> {
    let mut request = call::request(machine, spec)?;
    let fields = json!({
        "callback_token": machine.run.callback_token(&step.name).to_string(),
        "callback_url": machine.scope().callback_url(&step.name),
        "workflow": machine.run.workflow,
        "step": step.name,
        "run_id": machine.run.id,
    });
    let opening = format!("{},\"payload\":", fields.to_string().trim_end_matches('}'));
    let payload = match request.body {
        Some(body) if body.is_empty() => "null".to_owned().into(),
        body => body.unwrap_or_else(|| machine.data.payload.text().to_owned().into()),
    };
    request.body = Some(payload.between(&opening, "}"));
    Ok(request)
}

pub(super) fn wait<'a>(machine: &mut Machine, expires: Option<Time>) -> Attempt<'a> {
    machine.pause(Phase::Callback { expires, notifying: None });
    Ok(Exit::Pending)
}

/// The body is kept until the run leaves its step, so that neither an early callback nor a redrive loses it.
pub(super) fn receive<'a>(machine: &mut Machine, current: &Step, step: String, body: Json) -> Attempt<'a> {
    let is_awaited = *current.name == *step && matches!(machine.run.state.phase, Phase::Callback { .. });
    machine.world.scrubber.find_secrets(&body, &mut machine.data.kept.sensitive);
    machine.data.kept.callbacks.insert(step, body.clone());
    if !is_awaited {
        return Ok(Exit::Pending);
    }
    machine.unpause();
    Ok(Exit::Result(Some(body)))
}

/// If this fails the run, a redrive waits on the same token: the steps that handed it out are not repeated.
pub(super) fn expire<'a>(machine: &mut Machine, step: &Step) -> Attempt<'a> {
    machine.unpause();
    Err(Failure::new(
        ErrorType::Timeout,
        format!("no callback came within {}", step.callback_timeout.unwrap_or_default()),
    ))
}

/// Ends the step's token, so that its next visit has a new one.
pub(super) fn forget(machine: &mut Machine, step: &Step) {
    if step.r#type == StepType::Callback {
        machine.data.kept.callbacks.remove(&*step.name);
        *machine.run.state.spent_tokens.entry(step.name.to_string()).or_default() += 1;
    }
}
