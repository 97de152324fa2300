//! Keeps a sensitive value from going, unasked, to a host other than the one that gave it.

use serde_json::Value;

use super::machine::Machine;
use super::run::digest;
use super::scrub::Barred;
use crate::base::Json;
use crate::model::{CallSpec, ResultPath, Step, StepType};

impl Machine<'_, '_> {
    /// To be called while the payload is still that from before the step.
    pub fn trace_result(&mut self, step: &Step, result: &Json) {
        if !self.run.state.confines {
            return;
        }
        let is_answer = !matches!(step.r#type, StepType::Pass | StepType::Workflow);
        let givers: Vec<(String, &Value)> = match self.run.is_sensitive_at(step) {
            true => step.calls().enumerate().map(|(at, call)| (self.host_of(call), share(step, at, result))).collect(),
            false => Vec::new(),
        };
        let (payload, origins) = (&self.data.payload, &mut self.data.kept.sensitive.origins);
        let holders = [
            (!is_answer || step.result_path != ResultPath::Replace).then_some(payload),
            (step.r#type == StepType::Workflow).then_some(result),
        ];
        origins.free_those_outside(holders.into_iter().flatten().map(Json::value));
        givers.into_iter().for_each(|(host, given)| origins.note(host, given));
        if step.sensitive {
            // A `pass` step has nothing but the payload to mark.
            origins.confine(result.value(), if step.r#type == StepType::Pass { &Value::Null } else { payload.value() });
        }
    }

    /// What the body of this call may not hold, if there is any such thing.
    pub fn barred_from(&self, call: CallSpec) -> Option<Barred<'_>> {
        let origins = call.sends_everything().then_some(&self.data.kept.sensitive.origins)?;
        origins.barred_from(|| self.host_of(call))
    }

    fn host_of(&self, call: CallSpec) -> String {
        let host = call.url.revealed_host(|secret| self.world.secrets.value_of(secret));
        format!("{:032x}", digest(&[&host.unwrap_or_default()]))
    }
}

/// The part of a step's result that one of its branches gave.
fn share<'a>(step: &Step, branch: usize, result: &'a Json) -> &'a Value {
    step.branches.get(branch).map_or(result.value(), |branch| &result.value()[&*branch.name])
}
