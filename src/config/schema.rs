//! The JSON Schema for editors, generated from the types that load the files.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::outline::BODY_KEYS;
use super::plain_file::QHOOK_SETTINGS;
use crate::model::sops::EncryptedSecret;
use crate::model::{
    AuthType, BUILT_IN_ROLES, Connection, Handler, Hook, Method, Name, Principal, Role, RunStatus, Source, SourceType,
    StepType, SyncOutcome, TaskEvent, Tree, WorkflowForm,
};

const NAME: &str = "^([A-Za-z0-9_.-]{1,128}|.*\\$\\{.*)$";
const VARIABLE: &str = "\\$\\{";

type Section<T> = Option<BTreeMap<String, T>>;

/// One YAML document of a hookwright config tree.
#[derive(JsonSchema)]
#[schemars(title = "hookwright config", deny_unknown_fields)]
#[expect(dead_code, reason = "the loader reads a document one resource at a time")]
struct Document {
    /// The namespace of this document's workflows, and of references without one. Default: `default`.
    namespace: Option<Name>,
    /// Plain values that replace `${NAME}` anywhere in the tree.
    vars: Section<Value>,
    /// Where events come from, by name.
    sources: Section<Source>,
    /// Services that calls go to, by name.
    connections: Section<Connection>,
    /// Encrypted secrets, as `export` writes them. Declare others in a file named `*.sops.yaml`.
    secrets: Section<EncryptedSecret>,
    /// Workflows, by name.
    workflows: Section<WorkflowForm>,
    /// One-step deliveries of events, by name.
    handlers: Section<Handler>,
    /// Hooks on the engine's own events, by name.
    hooks: Section<Hook>,
    /// People and service accounts, by subject.
    principals: Section<Principal>,
    /// Sets of permissions, by name.
    roles: Section<Role>,
    /// Teams' own trees, by name. Only the root declares them.
    trees: Section<Tree>,
}

/// A draft 7 schema, which is what editors know, for a type that is read from YAML.
pub fn editor_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(|schema: &mut schemars::Schema| {
        schema.remove("format");
        schema.remove("writeOnly");
        if let Some(Value::String(description)) = schema.get_mut("description") {
            *description = description.replace('\n', " ");
        }
    }));
    settings.into_generator().into_root_schema_for::<T>().into()
}

pub fn schema() -> Value {
    let mut schema = editor_schema::<Document>();
    schema["patternProperties"] = json!({"^x-": {"description": "Free, to hold YAML anchors."}});
    for section in schema["properties"].as_object_mut().into_iter().flat_map(|sections| sections.values_mut()) {
        if section.get("additionalProperties").is_some() {
            section["propertyNames"] = json!({"pattern": NAME});
        }
    }
    schema["properties"]["vars"]["additionalProperties"] = plain_value();
    schema["properties"]["secrets"]["doNotSuggest"] = true.into();
    for key in QHOOK_SETTINGS {
        schema["properties"][key] =
            json!({"description": "A qhook setting. It is ignored, with a warning.", "doNotSuggest": true});
    }

    let definitions = &mut schema["definitions"];
    let choice = &mut definitions["Choice"];
    choice["properties"]["condition"] = choice["properties"]["when"].clone();
    choice["properties"]["condition"]["description"] = "Another spelling of `when`.".into();
    choice["required"] = json!(["goto"]);
    choice["oneOf"] = one_of(["when", "condition"]);
    // The derived schema cannot see the default of `finally`, whose type is generic.
    definitions["Workflow"]["required"] = json!(["steps"]);
    definitions["Branch"]["oneOf"] = one_of(["url", "steps"]);
    definitions["Tree"]["anyOf"] = one_of(["git", "paths"]);
    definitions["Tree"]["properties"]["vars"]["additionalProperties"] = plain_value();
    definitions["Handler"]["allOf"] = json!([has("url")]);

    let endings = [RunStatus::WORDS, TaskEvent::WORDS, SyncOutcome::WORDS].concat().join("|");
    let selector = json!({
        "pattern": format!("{VARIABLE}|(^|:)\\*$|:({endings})$"),
        "patternErrorMessage": "A selector ends in *, a run's status, a task event or a sync outcome.",
        "examples": ["execution:*:*:failed", "task:*:*:*:awaiting_approval", "sync:refused"],
    });
    let on = &mut definitions["Hook"]["properties"]["on"];
    for (keyword, value) in selector.as_object().into_iter().flatten() {
        (on[keyword], on["items"][keyword]) = (value.clone(), value.clone());
    }
    definitions["Principal"]["properties"]["roles"]["items"]["examples"] = json!(BUILT_IN_ROLES.map(|(name, _)| name));

    let objects = definitions.as_object_mut().into_iter().flat_map(|all| all.values_mut());
    let fields =
        objects.filter_map(|object| object.get_mut("properties")?.as_object_mut()).flat_map(|all| all.values_mut());
    fields.for_each(widen);
    for (holder, bodies) in [("Workflow", &["finally"][..]), ("Step", &BODY_KEYS), ("Branch", &["steps"])] {
        bodies.iter().for_each(|body| definitions[holder]["properties"][body]["minItems"] = 1.into());
    }
    for optional in ["Approval", "Retry", "Role", "Tls"] {
        definitions[optional]["type"] = json!(["object", "null"]);
    }
    let lowercase_method = format!("{VARIABLE}|^({})$", Method::WORDS.join("|").to_lowercase());
    let words = [
        "Scheme",
        "Durability",
        "Encoding",
        "Backoff",
        "OnFailure",
        "WhenBusy",
        "Algorithm",
        "SignatureEncoding",
        "ClientAuth",
    ]
    .map(|name| (name, VARIABLE));
    for (name, pattern) in words.into_iter().chain([("Method", &*lowercase_method)]) {
        definitions[name] = json!({"anyOf": [definitions[name], {"type": "string", "pattern": pattern}]});
    }

    let steps = StepType::all().map(|it| (it.as_str(), it.fields(), it.required_fields()));
    let mut rules = rules_by_type(&mut definitions["Step"], steps, Some(StepType::Http.as_str()));
    let pairs = [("wait", ["seconds", "timestamp_path"]), ("map", ["items", "items_path"]), ("map", ["url", "steps"])];
    rules.extend(pairs.map(|(word, pair)| {
        json!({"if": {"properties": {"type": {"const": word}}, "required": ["type"]}, "then": {"oneOf": one_of(pair)}})
    }));
    definitions["Step"]["allOf"] = rules.into();
    let sources = SourceType::all().map(|it| (it.as_str(), it.fields(), it.required_fields()));
    definitions["Source"]["allOf"] = rules_by_type(&mut definitions["Source"], sources, None).into();
    let credentials = AuthType::all().map(|it| (it.as_str(), it.fields(), it.required_fields()));
    definitions["Auth"]["allOf"] = rules_by_type(&mut definitions["Auth"], credentials, None).into();
    schema
}

fn plain_value() -> Value {
    json!({"type": ["string", "number", "boolean", "null"]})
}

fn one_of(fields: [&str; 2]) -> Value {
    fields.into_iter().map(has).collect()
}

/// A connection has a `url` of its own.
fn has(field: &str) -> Value {
    let required = |field| json!({"required": [field]});
    if field == "url" { json!({"anyOf": [required(field), required("connection")]}) } else { required(field) }
}

/// Says which fields an object may and must have for each word of its `type`. An editor offers the fields of every
/// schema that applies, so those that depend on the type are offered by its rule alone.
fn rules_by_type<'a>(
    object: &mut Value,
    types: impl Iterator<Item = (&'a str, Vec<&'a str>, &'a [&'a str])> + Clone,
    default: Option<&str>,
) -> Vec<Value> {
    let is_common = |field: &str| types.clone().all(|(_, fields, _)| fields.contains(&field));
    let rules = types.clone().map(|(word, fields, required)| {
        let mut condition = json!({"properties": {"type": {"const": word}}});
        if default != Some(word) {
            condition["required"] = json!(["type"]);
        }
        let field = |name: &str| if is_common(name) { true.into() } else { object["properties"][name].clone() };
        let fields: Value = fields.into_iter().map(|name| (name, field(name))).collect();
        let mut then = if required == ["url"] { has("url") } else { json!({"required": required}) };
        (then["title"], then["properties"], then["additionalProperties"]) = (word.into(), fields, false.into());
        json!({"if": condition, "then": then})
    });
    let rules = rules.collect();
    for (_, field) in object["properties"].as_object_mut().into_iter().flatten().filter(|(name, _)| !is_common(name)) {
        field["doNotSuggest"] = true.into();
    }
    rules
}

/// Lets through what the loader does: a variable for a number or a boolean, and nothing for a list or a mapping.
fn widen(field: &mut Value) {
    let first_type = field["type"].as_str().or(field["type"][0].as_str()).map(String::from);
    match first_type.as_deref() {
        Some(scalar @ ("integer" | "boolean")) => {
            field["type"] = json!([scalar, "string"]);
            field["pattern"] = VARIABLE.into();
        }
        Some(collection @ ("array" | "object")) if field["type"].is_string() && field.get("minItems").is_none() => {
            field["type"] = json!([collection, "null"]);
        }
        _ => {}
    }
}
