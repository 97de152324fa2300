mod aliases;
mod cel;
mod conditions;
mod matching;
mod paths;
mod templates;
mod urls;

use std::fmt::Debug;

use super::{Budget, Event, EventScope, Expr, Scope, SecretRef};
use crate::base::Json;

/// Evaluates against a payload whose event type is `order.created`.
fn with_payload<T>(payload: &str, evaluate: impl FnOnce(&dyn Scope) -> T) -> T {
    with_budget(payload, &Budget::unlimited(), evaluate)
}

fn with_budget<T>(payload: &str, budget: &Budget, evaluate: impl FnOnce(&dyn Scope) -> T) -> T {
    let payload = Json::parse(payload.as_bytes(), 100).unwrap();
    let event = Event { r#type: Some("order.created"), source: Some("shop"), ..Event::default() };
    evaluate(&EventScope { payload: &payload, event, now: "2030-01-02T03:04:05Z".parse().unwrap(), budget })
}

fn name_or_default(secret: &SecretRef) -> Result<String, String> {
    Ok(secret.default.clone().unwrap_or_else(|| format!("<{}>", secret.name)))
}

/// As the loader reads them where no map is around.
fn know_their_names(exprs: Vec<&Expr>) -> Result<(), String> {
    exprs.iter().find_map(|expr| expr.unknown_name(&[])).map_or(Ok(()), |flaw| Err(flaw.message))
}

/// Each case is a text and part of the message that refuses it.
#[track_caller]
fn refuses<T: Debug>(parse: impl Fn(&str) -> Result<T, String>, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let outcome = parse(text);
        assert!(outcome.as_ref().is_err_and(|message| message.contains(expected)), "{text}: {outcome:?}");
    }
}
