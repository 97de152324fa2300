//! What a case is given before it begins: its events and its secrets.

use std::collections::HashMap;

use serde_json::json;

use super::case::{Event, SecretValues};
use crate::base::{Json, Time, suggestion};
use crate::model::{Kind, Limits, SourceType, State};
use crate::runtime::NewEvent;

/// The event as its source would hand it on at `now`, or the field that is wrong and why.
pub fn event(state: &State, event: &Event, now: Time) -> Result<NewEvent, (&'static str, String)> {
    let name = &*event.source;
    let source = state.named(Kind::Source, name).and_then(|definition| definition.source()).ok_or_else(|| {
        let hint = suggestion(name, state.of_kind(Kind::Source).map(|(key, _)| &*key.name));
        ("source", format!("there is no source {name:?}{hint}"))
    })?;
    let is_cron = source.r#type == SourceType::Cron;
    let usual = if is_cron { json!({"scheduled_at": now}) } else { json!({}) };
    let payload = Json::from(event.payload.clone().unwrap_or(usual));
    let in_payload = || source.type_of(name, &payload, now, &Limits::default().budget()).ok()?;
    let r#type = event.r#type.clone().or_else(|| is_cron.then(|| "cron.tick".into())).or_else(in_payload);
    let r#type = r#type.ok_or_else(|| ("type", format!("an event of the source {name} needs a type")))?;
    Ok(NewEvent { source: name.into(), r#type, payload, key: None, hop: 0, traceparent: None })
}

/// A value for each secret that has no default, so that a case need list only those that it is about. The real
/// values are never read. A stand-in is the reference itself, except in a URL, which could not hold that.
pub fn stand_ins(state: &State) -> HashMap<String, String> {
    let definitions = || state.entries.values().map(|entry| &entry.definition);
    let needed = definitions().flat_map(|definition| definition.secrets()).filter(|secret| secret.default.is_none());
    let mut values: HashMap<_, _> = needed.map(|it| (it.name.to_string(), format!("${{{}}}", it.name))).collect();
    let steps = definitions().flat_map(|definition| definition.steps());
    for url in steps.flat_map(|step| step.calls()).map(|call| call.url.text()) {
        for name in url.secrets().filter(|secret| secret.default.is_none()).map(|secret| secret.name.to_string()) {
            let (word, written) = (format!("secret-{}", name.to_lowercase().replace('_', "-")), url.to_string());
            let begins_it = written.starts_with(&format!("${{{name}}}"));
            values.insert(name, if begins_it { format!("https://{word}.invalid") } else { word });
        }
    }
    values
}

/// Later layers win.
pub fn secrets(stand_ins: &HashMap<String, String>, layers: [&SecretValues; 2]) -> HashMap<String, String> {
    let mut values = stand_ins.clone();
    for (name, value) in layers.into_iter().flatten() {
        match value {
            Some(value) => values.insert(name.clone(), value.clone()),
            None => values.remove(name),
        };
    }
    values
}
