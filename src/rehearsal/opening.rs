//! What a case is given before it begins: its events and its secrets.

use std::collections::{BTreeMap, HashMap};

use super::case::{Event, SecretValues};
use crate::base::{Json, Time, suggestion};
use crate::lang::{RequestParts, UrlTemplate};
use crate::model::{Item, Kind, Limits, Source, SourceType, State};
use crate::runtime::NewEvent;

/// The events that its source would make of it at `now`, or the field that is wrong and why.
pub fn events(state: &State, event: &Event, now: Time) -> Result<Vec<NewEvent>, (&'static str, String)> {
    let name = &*event.source;
    let source = state.named(Kind::Source, name).and_then(|definition| definition.source()).ok_or_else(|| {
        let hint = suggestion(name, state.of_kind(Kind::Source).map(|(key, _)| &*key.name));
        ("source", format!("there is no source {name:?}{hint}"))
    })?;
    let tick = (source.r#type == SourceType::Cron).then(|| NewEvent::cron_tick(name, now));
    let (usual_type, usual_payload) = tick.map(|tick| (tick.r#type, tick.payload)).unzip();
    let payload = event.payload.clone().map(Json::from).or(usual_payload).unwrap_or_else(|| Json::object([]));
    let headers: BTreeMap<_, _> =
        event.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect();
    if let Some(header) = headers.keys().find(|header| !source.headers.contains(*header)) {
        return Err((
            "headers",
            format!("the source {name} does not keep the header {header}; list it under its headers"),
        ));
    }
    let request = Some(RequestParts { query: Json::of(&event.query), headers: Json::of(&headers) }.into());
    let given = event.r#type.clone().or(usual_type);
    let whole = NewEvent { request, ..NewEvent::plain(name, given.as_deref().unwrap_or_default(), payload) };
    let source = &Source { split: source.split.clone().filter(|_| event.split != Some(false)), ..source.clone() };
    let items =
        source.items(&whole.scope(None, now, &Limits::default().budget())).map_err(|it| ("payload", it.message))?;
    let typed = |Item { payload, r#type }| {
        // One type cannot be meant for items that each have their own.
        let (own, given) = (r#type.unwrap_or_default(), given.clone());
        let r#type = if source.split.is_some() { own.or(given) } else { given.or(own) };
        let r#type = r#type.ok_or_else(|| ("type", format!("an event of the source {name} needs a type")))?;
        Ok(NewEvent { r#type, payload, ..whole.clone() })
    };
    items.into_iter().map(typed).collect()
}

/// A value for each secret that has no default, so that a case need list only those that it is about. The real
/// values are never read. A stand-in is the reference itself, except in a URL, which could not hold that.
pub fn stand_ins(state: &State) -> HashMap<String, String> {
    let definitions = || state.entries.values().map(|entry| &entry.definition);
    let needed = definitions().flat_map(|definition| definition.secrets()).filter(|secret| secret.default.is_none());
    let mut values: HashMap<_, _> = needed.map(|it| (it.name.to_string(), format!("${{{}}}", it.name))).collect();
    let of_calls = definitions().flat_map(|definition| definition.calls()).map(|call| &call.url);
    let of_connections =
        state.connections().flat_map(|(_, it)| it.auth.iter().flat_map(|auth| &auth.token_url).chain([&it.url]));
    for url in of_calls.chain(of_connections).map(UrlTemplate::text) {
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
