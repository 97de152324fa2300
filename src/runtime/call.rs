//! One attempt at one call, ready to be made once its transaction has committed.

use std::sync::Arc;

use super::Secrets;
use super::slots::Slot;
use crate::base::Json;
use crate::engine::{Run, item_name};
use crate::lang::Template;
use crate::model::{CallSpec, Failure, HANDLERS, Method, ResultPath, Step, StepType, Workflow};
use crate::store::StoredCall;

pub struct Call {
    pub stored: StoredCall,
    /// The run as it was when the attempt began.
    pub run: Run,
    pub workflow: Arc<Workflow>,
    /// Set if the body is the run's payload.
    pub payload: Option<Json>,
    /// Held until the outcome is being saved, which bounds how many calls a crash can repeat.
    pub(super) slot: parking_lot::Mutex<Option<Slot>>,
}

impl Call {
    pub fn step(&self) -> &Step {
        &self.workflow.steps[self.run.state.step]
    }

    pub fn spec(&self) -> Result<CallSpec<'_>, Failure> {
        self.step().call(self.stored.item as usize).ok_or_else(|| Failure::data("the step has no url"))
    }

    /// The branch's name or the item's index. An ordinary call is item 0.
    pub fn item(&self) -> String {
        item_name(self.step(), self.stored.item)
    }

    pub fn idempotency_key(&self) -> String {
        self.run.idempotency_key(&self.item())
    }

    /// The body as JSON text, with its secrets put in, if it has one.
    pub fn body(&self, secrets: &Secrets) -> Result<Option<String>, Failure> {
        let escaped = |secret: &_| Ok(Template::escape(&secrets.value_of(secret)?).into());
        match &self.stored.request.body {
            Some(body) if body.is_empty() || self.spec()?.method == Method::Get => Ok(None),
            Some(body) => body.reveal(escaped).map(Some).map_err(Failure::data),
            None => Ok(Some(self.payload.as_ref().map_or("null", Json::text).into())),
        }
    }

    /// Whether nothing but the record has a use for the body of a successful answer.
    pub fn discards_answer(&self) -> bool {
        let step = self.step();
        step.result_path == ResultPath::Drop
            || step.r#type == StepType::Callback
            || self.run.workflow.parts().0 == HANDLERS
    }
}
