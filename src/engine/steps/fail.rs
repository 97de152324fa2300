//! `fail`: fails the body that it stands in.

use super::Machine;
use crate::engine::SENSITIVE;
use crate::lang::{Budget, Found, Scope, Text};
use crate::model::{ErrorType, Failure, Step};

/// Without an `error` of its own, the step raises again the one that a `catch` put in the payload.
pub(super) fn failure(machine: &Machine, step: &Step, error: Option<&Text>) -> Failure {
    let raised = match error.map(|text| machine.words(text)) {
        // The words around the placeholder still say why the run has failed.
        Some((message, Some(problem))) => Ok(Failure::data(format!("{message} ({problem})"))),
        Some((message, None)) => Ok(Failure::data(message)),
        None => caught(machine, step),
    };
    raised.unwrap_or_else(Failure::data)
}

impl Machine<'_, '_> {
    /// A text for people, and what was wrong with it. A placeholder that cannot be filled stays as it is written.
    pub(super) fn words(&self, text: &Text) -> (String, Option<String>) {
        let (scope, mut problem) = (self.scope(), None);
        let filled = text.fill_with(&Budget::new(usize::MAX, self.budget.max_bytes), |expr| {
            Ok(match expr.text(&scope) {
                Ok(text) if scope.taint().is_some_and(|taint| taint.marks_lost_in_text(&text) != 0) => SENSITIVE.into(),
                Ok(text) => match self.data.sensitive.known(&self.budget) {
                    Some(known) => {
                        known.short_values_in(&text).iter().fold(text, |text, it| text.replace(it, SENSITIVE).into())
                    }
                    None => text,
                },
                Err(cause) => {
                    problem.get_or_insert(cause);
                    expr.as_placeholder("").into()
                }
            })
        });
        filled.map_or_else(|problem| (text.to_string(), Some(problem)), |filled| (filled.text, problem))
    }
}

fn caught(machine: &Machine, step: &Step) -> Result<Failure, String> {
    let payload = Found::open(&machine.data.payload, &machine.budget)?;
    let text = |key| {
        let field = payload.node().get(key).filter(|field| !field.is_null()).map(Found::Borrowed);
        field.map(|field| field.read(&machine.budget).map(|node| node.as_text().into_owned())).transpose()
    };
    Ok(Failure {
        r#type: text("error_type")?.and_then(|word| word.parse().ok()).unwrap_or(ErrorType::Data),
        status: text("error_status")?.and_then(|status| status.parse().ok()),
        message: text("error")?.unwrap_or_else(|| format!("the run reached the fail step {}", step.name)),
        body: None,
        step: None,
    })
}
