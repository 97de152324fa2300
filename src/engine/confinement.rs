//! What a run learns from a result: what to redact, and what must not go unasked to a host that did not give it.

use super::machine::Machine;
use super::run::digest;
use super::{Context, Sensitive};
use crate::base::Json;
use crate::model::{Action, Call, Failure, ResultPath, Step};

pub(super) fn host_of(call: &Call, context: Context) -> String {
    let host = call.url.revealed_host(|secret| context.secrets.value_of(secret));
    format!("{:032x}", digest(&[&host.unwrap_or_default()]))
}

impl Machine<'_, '_> {
    /// To be called while the payload is still that from before the step.
    pub fn learn_from(&mut self, step: &Step, result: &Json) -> Result<(), String> {
        let (context, budget, confines) = (self.world.context, &self.budget, self.run.state.confines);
        let (payload, sensitive) = (&self.data.payload, &mut self.data.sensitive);
        let bytes = payload.size() + result.size();
        if sensitive.known(budget).is_some_and(|known| known.confines_ordinary_values()) {
            let is_answer = !matches!(step.action, Action::Pass { .. } | Action::Child { .. });
            let keeps_payload = !is_answer || step.result_path != ResultPath::Replace;
            let holders: Vec<_> =
                keeps_payload.then_some(payload).into_iter().chain(step.child().map(|_| result)).collect();
            sensitive.change(bytes, budget, |draft| draft.free_those_outside(&holders))?;
        }
        if !self.run.is_sensitive_at(step) {
            return context.redactor.learn_secrets(result, sensitive, budget);
        }
        sensitive.change(bytes, budget, |draft| {
            let giver = step.call(0).filter(|_| step.branches().is_empty()).map(|call| host_of(call, context));
            draft.learn(result, giver.as_deref());
            for (branch, given) in step.branches().iter().filter_map(|it| Some((it, result.node().get(&it.name)?))) {
                draft.learn(&given.to_json(), Some(&host_of(&branch.call, context)));
            }
            if step.sensitive && confines {
                // What the config spells out is no secret, and a `pass` step has nothing but the payload to mark.
                let templates = self.workflow.all_steps().flat_map(Step::payload_templates);
                let spelled_out = Json::of(&templates.map(|template| template.outline()).collect::<Vec<_>>());
                let is_pass = matches!(step.action, Action::Pass { .. });
                draft.confine(result, &if is_pass { vec![] } else { vec![payload, &spelled_out] });
            }
        })
    }

    pub fn inherit_sensitive(&mut self) -> Result<(), Failure> {
        let layers = Sensitive(std::mem::take(&mut self.data.kept.inherited).iter().map(Json::flattened).collect());
        let Some(known) = layers.known(&self.budget) else { return Ok(()) };
        self.data.sensitive.change(layers.size(), &self.budget, |draft| draft.absorb(&known)).map_err(Failure::data)
    }
}
