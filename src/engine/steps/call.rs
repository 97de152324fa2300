//! `http` and `grpc`: one call.

use super::{Attempt, Exit, Machine, Phase};
use crate::base::Id;
use crate::engine::{Effect, NewCall, Request};
use crate::model::{CallSpec, Failure};

pub(super) fn start<'a>(machine: &mut Machine, spec: CallSpec) -> Attempt<'a> {
    let request = request(machine, spec)?;
    machine.run.state.phase = Phase::Call(send(machine, request));
    Ok(Exit::Pending)
}

pub(super) fn request(machine: &Machine, spec: CallSpec) -> Result<Request, Failure> {
    Request::fill(spec, &machine.scope(), machine.barred_from(spec).as_ref(), machine.world.limits.max_payload_bytes)
}

pub(super) fn send(machine: &mut Machine, request: Request) -> Id {
    let id = machine.world.take_ids(1);
    machine.outcome.effects.push(Effect::Call(NewCall { id, item: 0, held: false, request }));
    id
}
