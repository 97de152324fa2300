//! The OpenAPI document, made from the route table and the types that the routes use.

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::route::{Route, Who, referenced};
use super::{NEXT_CURSOR, Problem};

/// What a request that carries an event may have beside it.
const EVENT_HEADERS: [(&str, &str); 3] = [
    ("Idempotency-Key", "An event that repeats the key of an earlier one from its source starts nothing."),
    ("traceparent", "A W3C trace context, which is passed on to the calls of the event's runs."),
    ("X-Hookwright-Receipt", "With any value, asks for the usual answer, even if a workflow has a `reply`."),
];

/// What such a request may be, beside JSON.
const OTHER_EVENT_BODIES: [&str; 5] = [
    "application/x-www-form-urlencoded",
    "text/*",
    "application/xml",
    "application/cloudevents+json",
    "application/cloudevents-batch+json",
];

pub fn document(routes: &[Route]) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut generator = settings.into_generator();
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route, &mut generator);
    }
    let problem = json!({"application/problem+json": {"schema": referenced::<Problem>(&mut generator)}});
    let mut document = json!({
        "openapi": "3.1.0",
        "info": {"title": "hookwright", "version": env!("CARGO_PKG_VERSION"), "description": env!("CARGO_PKG_DESCRIPTION")},
        "paths": paths,
        "components": {
            "schemas": generator.take_definitions(true),
            "responses": {"Problem": {"description": "An error", "content": problem}},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    });
    tighten(&mut document);
    document
}

/// Types that config files use too describe what only YAML allows: `${VARIABLE}`, and a name that reads as a number.
/// And the generator leaves out the upper bound of a `u32`.
fn tighten(value: &mut Value) {
    const OR_A_VARIABLE: &str = r"|.*\$\{.*";
    if let Some(pattern) = value["pattern"].as_str().filter(|pattern| pattern.contains(OR_A_VARIABLE)) {
        value["pattern"] = pattern.replace(OR_A_VARIABLE, "").into();
        if let Some(Value::Array(types)) = value.get_mut("type") {
            types.retain(|r#type| r#type != "integer");
        }
    }
    if value["format"] == "uint32" && value["maximum"].is_null() {
        value["maximum"] = u32::MAX.into();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(tighten),
        Value::Object(fields) => fields.values_mut().for_each(tighten),
        _ => {}
    }
}

fn operation(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let (needs, security) = match route.who {
        Who::Anyone(proof) => (proof, json!([])),
        // The empty requirement makes the token optional: a source can be public, and a push webhook is signed.
        Who::Holder(permission) if matches!(route.path, "/events/{source}/{type}" | "/sync") => {
            (permission, json!([{"token": []}, {}]))
        }
        Who::Holder(permission) => (permission, json!([{"token": []}])),
    };
    let words: Vec<&str> =
        route.path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut parameters = parameters(route, generator);
    let takes_events = route.body.is_some() && matches!(words[..], ["events" | "webhooks", ..]);
    if takes_events {
        parameters.extend(EVENT_HEADERS.map(
            |(name, meaning)| json!({"name": name, "in": "header", "description": meaning, "schema": {"type": "string"}}),
        ));
    }
    let (content_type, reply) = route.reply;
    let mut success = json!({"description": "Success", "content": {content_type: {"schema": reply(generator)}}});
    if parameters.iter().any(|parameter| parameter["name"] == "cursor") {
        let meaning = "The `cursor` of the next page. The last page has none.";
        success["headers"][NEXT_CURSOR] = json!({"description": meaning, "schema": {"type": "string"}});
    }
    let mut operation = json!({
        "operationId": format!("{}_{}", route.method.as_str().to_lowercase(), words.join("_")),
        "tags": words[..1],
        "summary": route.summary,
        // Descriptions are Markdown, in which `<name>` would vanish and `*` would stress.
        "description": format!("Needs {}.", needs.replace('<', "\\<").replace('*', "\\*")),
        "security": security,
        "parameters": parameters,
        "responses": {route.status.as_str(): success, "default": {"$ref": "#/components/responses/Problem"}},
    });
    if let Some(body) = route.body {
        let mut schema = body(generator);
        // Creating a hook takes the same type as changing one, where every field is optional.
        if route.path == "/hooks" {
            let needed = ["name", "on", "workflow", "principal"];
            schema.insert("required".into(), json!(needed));
            let not_null = needed.map(|name| (name, json!({"not": {"type": "null"}})));
            schema.insert("properties".into(), Value::from_iter(not_null));
        }
        // Only this route does not read a missing body as `{}`.
        let required = words[0] == "echo" || has_required_fields(&schema, generator);
        let others = OTHER_EVENT_BODIES.into_iter().filter(|_| takes_events).map(|name| (name, json!({})));
        let content = Value::from_iter([("application/json", json!({"schema": schema}))].into_iter().chain(others));
        operation["requestBody"] = json!({"required": required, "content": content});
    }
    operation
}

fn has_required_fields(schema: &Schema, generator: &SchemaGenerator) -> bool {
    let name = schema.get("$ref").and_then(|reference| reference.as_str()?.rsplit('/').next());
    let definition = name.and_then(|name| generator.definitions().get(name));
    schema.get("required").or_else(|| definition?.get("required")).is_some()
}

fn parameters(route: &Route, generator: &mut SchemaGenerator) -> Vec<Value> {
    let mut parameters = Vec::new();
    for object in route.parameters.iter().map(|describe| describe(generator).to_value()) {
        for (name, schema) in object["properties"].as_object().into_iter().flatten() {
            let place = if route.path.contains(&format!("{{{name}}}")) { "path" } else { "query" };
            let required = object["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
            let mut parameter = json!({"name": name, "in": place, "required": required, "schema": never_null(schema)});
            if let Some(description) = schema.get("description") {
                parameter["description"] = description.clone();
            }
            parameters.push(parameter);
        }
    }
    parameters
}

/// An optional field may be null, but an address has no way to say that: the parameter is left out instead.
fn never_null(schema: &Value) -> Value {
    if let Some([inner, null]) = schema["anyOf"].as_array().map(Vec::as_slice)
        && null["type"] == "null"
    {
        return inner.clone();
    }
    let mut schema = schema.clone();
    schema
        .as_object_mut()
        .into_iter()
        .for_each(|it| it.retain(|keyword, value| keyword != "default" || !value.is_null()));
    for keyword in ["type", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.retain(|choice| !choice.is_null() && (keyword != "type" || choice != "null"));
        }
    }
    schema
}
