//! Bounds on input. Every refusal names the setting that caused it.

use serde::Deserialize;

use crate::lang::Budget;

const MIB: usize = 1 << 20;
const BODY_BYTES: usize = 5 * MIB;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Unless it is set, the limit depends on the kind of body.
    pub max_body_bytes: Option<usize>,
    pub max_payload_bytes: usize,
    pub max_depth: usize,
    pub max_expression_cost: usize,
    pub max_file_bytes: usize,
    pub max_resources: usize,
    pub max_upload_bytes: usize,
    pub max_map_items: usize,
    pub max_steps_per_run: u32,
    pub max_child_depth: u32,
    pub request_timeout: crate::base::Duration,
    /// What an evaluation may cost before it is handed to a worker. It changes no result, so it is no setting.
    #[serde(skip)]
    pub trial_cost: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_body_bytes: None,
            max_payload_bytes: 32 * MIB,
            max_depth: 100,
            max_expression_cost: 1_000_000_000,
            max_file_bytes: 16 * MIB,
            max_resources: 100_000,
            max_upload_bytes: 256 * MIB,
            max_map_items: 100_000,
            max_steps_per_run: 10_000,
            max_child_depth: 16,
            request_timeout: crate::base::Duration::seconds(30),
            trial_cost: 300_000,
        }
    }
}

impl Limits {
    /// That of one evaluation.
    pub fn budget(&self) -> Budget {
        Budget::new(self.max_expression_cost, self.max_payload_bytes)
    }

    pub fn trial(&self) -> Budget {
        Budget::trial(self.trial_cost.min(self.max_expression_cost), self.max_payload_bytes)
    }

    /// What aliases may add to one file.
    pub fn alias_bytes(&self) -> usize {
        self.max_file_bytes.saturating_mul(2)
    }

    pub fn body_bytes(&self) -> usize {
        self.max_body_bytes.unwrap_or(BODY_BYTES)
    }

    /// The limit on a body from a provider that documents this size.
    pub fn body_bytes_for(&self, documented: usize) -> usize {
        self.max_body_bytes.unwrap_or(documented.max(BODY_BYTES))
    }

    /// The limit on the answer to a request of this size. A backend may return what it was sent, with more added.
    pub fn answer_bytes(&self, request: usize) -> usize {
        self.body_bytes_for(if request > BODY_BYTES { request + BODY_BYTES } else { 0 })
    }
}
