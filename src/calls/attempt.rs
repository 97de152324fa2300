//! All that an attempt at a call depends on.

use std::sync::Arc;

use crate::engine::{Data, Run};
use crate::model::{Action, Call, HANDLERS, ResultPath, Step, Workflow};

pub struct Attempt {
    /// The run as it was when the attempt began.
    pub run: Run,
    pub data: Data,
    pub workflow: Arc<Workflow>,
    /// The position of its branch or item.
    pub item: u32,
    /// From 1.
    pub number: u32,
}

impl Attempt {
    pub fn step(&self) -> &Step {
        self.run.current_step(&self.workflow).expect("an attempt is made only for a step")
    }

    pub fn call(&self) -> &Call {
        self.step().call(self.item).expect("an attempt is made only for a step's call")
    }

    pub fn idempotency_key(&self) -> String {
        self.run.idempotency_key(&self.step().item_name(self.item))
    }

    /// Whether nothing but the record has a use for the body of a successful answer.
    pub(super) fn discards_answer(&self) -> bool {
        let step = self.step();
        step.result_path == ResultPath::Drop
            || matches!(step.action, Action::Callback { .. })
            || self.run.workflow.parts().0 == HANDLERS
    }
}
