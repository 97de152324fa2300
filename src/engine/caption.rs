//! What a run is called, and is found by. It is part of the store's format.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Redactor, Run, Sensitive};
use crate::base::{Json, shortened};
use crate::lang::Budget;
use crate::model::Workflow;

const LONGEST: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Caption {
    pub title: Option<String>,
    pub labels: BTreeMap<String, String>,
}

impl Caption {
    /// `input` is redacted, so that nothing is computed from a secret. What cannot be filled is a `?` in the title, and
    /// leaves a label out.
    pub fn of(
        run: &Run,
        workflow: &Workflow,
        input: &Json,
        redactor: &Redactor,
        sensitive: &Sensitive,
    ) -> Option<Self> {
        if workflow.title.is_none() && workflow.labels.is_empty() {
            return None;
        }
        let budget = Budget::on_the_writer();
        let scope = run.event_scope(input, &budget);
        let clean = |text: String| Self::fitted(&redactor.text_of_run(&text, sensitive, &Budget::unlimited()));
        let labels =
            workflow.labels.iter().filter_map(|(name, text)| Some((name.to_string(), clean(text.name(&scope).ok()??))));
        let labels = labels.collect();
        let title = workflow.title.as_ref().and_then(|title| {
            title.fill_with(&budget, |expr| Ok(expr.present_text(&scope).ok().flatten().unwrap_or("?".into()))).ok()
        });
        Some(Self { title: title.map(|filled| clean(filled.text)), labels })
    }

    /// A title or a label's value as it is kept.
    pub fn fitted(text: &str) -> String {
        shortened(text.trim(), LONGEST)
    }

    /// A secret may have been set since it was made.
    pub fn redact(&mut self, redactor: &Redactor) {
        self.title.iter_mut().chain(self.labels.values_mut()).for_each(|text| *text = redactor.text(text).into());
    }
}
