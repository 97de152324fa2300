//! What a run learns from a result: what to redact, and what must not go unasked to a host that did not give it.

use super::digest::digest;
use super::machine::Machine;
use super::results::result_of_branch;
use super::{Context, Sensitive};
use crate::base::Json;
use crate::lang::{Budget, EventScope, Path, cost};
use crate::model::{Action, Call, Failure, ResultPath, Sensitivity, Step};

/// What the paths select in a result. If that is nothing, they may be misspelt, so it is the whole result.
pub fn sensitive_parts(paths: &[Path], result: &Json, budget: &Budget) -> Result<Json, String> {
    let scope = EventScope::of(result, budget);
    let found: Vec<_> = paths.iter().filter_map(|path| path.selected(&scope).transpose()).collect::<Result<_, _>>()?;
    let nodes: Vec<_> = found.iter().map(|found| found.read(budget)).collect::<Result<_, _>>()?;
    Ok(if nodes.is_empty() { result.clone() } else { Json::array(nodes) })
}

pub(super) fn host_of(call: &Call, context: Context) -> String {
    let connection = call.connection.as_ref().and_then(|name| context.config.connection(name));
    let host = connection.map_or(&call.url, |it| &it.url).revealed_host(|secret| context.secrets.value_of(secret));
    format!("{:032x}", digest(&[&host.unwrap_or_default()]))
}

impl Machine<'_, '_> {
    /// To be called while the payload is still that from before the step. Returns whether all of it is sensitive.
    pub fn learn_from(&mut self, step: &Step, result: &Json) -> Result<bool, String> {
        let (budget, payload, sensitive) = (&self.budget, &self.data.payload, &mut self.data.sensitive);
        if sensitive.known(budget).is_some_and(|known| known.confines_ordinary_values()) {
            let is_of_steps = step.child().is_some() || step.has_bodies();
            let is_answer = !matches!(step.action, Action::Pass { .. }) && !is_of_steps;
            let keeps_payload = !is_answer || step.result_path != ResultPath::Replace;
            let holders: Vec<_> =
                keeps_payload.then_some(payload).into_iter().chain(is_of_steps.then_some(result)).collect();
            sensitive.change(payload.size() + result.size(), budget, |draft| draft.free_those_outside(&holders))?;
        }
        self.hide(step, result)
    }

    /// The part of that which also holds for what a step has got before it failed.
    pub fn hide(&mut self, step: &Step, result: &Json) -> Result<bool, String> {
        let (context, budget, confines) = (self.world.context, &self.budget, self.at.run.state.confines);
        let (payload, sensitive) = (&self.data.payload, &mut self.data.sensitive);
        let bytes = payload.size() + result.size();
        let hidden = match &step.sensitive {
            _ if self.at.hides_every_result() => result.clone(),
            Sensitivity::None => return context.redactor.learn_secrets(result, sensitive, budget).map(|()| false),
            Sensitivity::Whole => result.clone(),
            Sensitivity::Parts(paths) => {
                context.redactor.learn_secrets(result, sensitive, budget)?;
                sensitive_parts(paths, result, budget)?
            }
        };
        let is_whole = hidden.is_same(result);
        let learnt = sensitive.change(bytes, budget, |draft| {
            let giver = step.call(0).filter(|_| step.branches().is_empty()).map(|call| host_of(call, context));
            draft.learn(&hidden, giver.as_deref());
            for branch in step.branches() {
                if let Some((call, given)) = branch.task.call().zip(result_of_branch(step, result.node(), &branch.name))
                {
                    draft.credit(&given.to_json(), &host_of(call, context));
                }
            }
            if (step.sensitive.is_any() || self.at.is_marked_sensitive()) && confines {
                // What the config spells out is no secret, and a `pass` step has nothing but the payload to mark.
                let templates = self.workflow.all_steps().flat_map(Step::payload_templates);
                let spelled_out = Json::of(&templates.map(|template| template.outline()).collect::<Vec<_>>());
                let is_pass = matches!(step.action, Action::Pass { .. });
                draft.confine(&hidden, &if is_pass { vec![] } else { vec![payload, &spelled_out] });
            }
        });
        learnt.map(|()| is_whole)
    }

    /// To be called before anything is recorded that this move has computed.
    pub fn learn_derived(&mut self) -> Result<(), Failure> {
        self.data.sensitive.learn_derived(&std::mem::take(&mut self.derived), &self.budget).map_err(Failure::data)
    }

    pub fn inherit_sensitive(&mut self) -> Result<(), Failure> {
        if let Some(derived) = self.data.kept.derived.take().filter(|it| self.budget.allows(it.size() * 8 * cost::SCAN))
        {
            self.derived.add_json(&derived.text()).map_err(Failure::data)?;
        }
        let layers = Sensitive::of(std::mem::take(&mut self.data.kept.inherited).iter().map(Json::flattened).collect());
        let Some(known) = layers.known(&self.budget) else { return Ok(()) };
        self.data.sensitive.change(layers.size(), &self.budget, |draft| draft.absorb(&known)).map_err(Failure::data)
    }
}
