use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::config::schema;

fn fields_of(object: &Value) -> BTreeSet<&str> {
    object["properties"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn the_committed_schema_is_current() {
    let is_current = include_str!("../../../schema/config.schema.json") == format!("{:#}\n", schema());
    assert!(is_current, "run `cargo run -- schema > schema/config.schema.json`");
}

#[test]
fn every_field_has_a_description_and_no_object_takes_unknown_keys() {
    let schema = schema();
    let objects = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let objects: Vec<&Value> = objects.filter(|object| object["properties"].is_object()).collect();
    assert!(objects.len() > 10);
    for object in objects {
        assert_eq!(object["additionalProperties"], false, "{object}");
        for (name, field) in object["properties"].as_object().unwrap() {
            assert!(field["description"].as_str().is_some_and(|text| text.len() > 10), "{name}: {field}");
        }
    }
}

fn url_or_connection() -> Value {
    json!({"anyOf": [{"required": ["url"]}, {"required": ["connection"]}]})
}

#[test]
fn each_step_type_has_its_own_fields() {
    let every = "name type if requires_approval approval approval_timeout catch on_failure unchecked";
    let result = "goto end input result_path output sensitive undo";
    let request = format!("{result} retry timeout connection url method headers encoding sign");
    let terms = "query follow_redirects succeed_if result poll pages";
    let cases = [
        ("http", format!("{request} {terms}"), Value::Null),
        ("grpc", format!("{result} retry timeout connection url headers rpc proto proto_files"), Value::Null),
        ("choice", "choices default".into(), json!(["choices"])),
        ("parallel", format!("{result} retry timeout branches on_item_failure"), json!(["branches"])),
        ("group", format!("{result} retry timeout steps finally"), json!(["steps"])),
        ("map", format!("{request} {terms} items items_path as steps max_concurrency on_item_failure"), json!([])),
        ("wait", "goto end seconds timestamp_path".into(), json!([])),
        ("callback", format!("{request} callback_timeout"), json!([])),
        ("await", format!("{} source events match timeout", result.replace(" input", "")), json!(["source"])),
        ("workflow", format!("{result} workflow"), json!(["workflow"])),
        ("pass", result.into(), json!([])),
        ("fail", "error".into(), json!([])),
    ];
    let (step, mut taken) = (&schema()["definitions"]["Step"], BTreeSet::new());
    for (r#type, fields, required) in cases {
        let mut rules = step["allOf"].as_array().unwrap().iter();
        let rule = &rules.find(|rule| rule["if"]["properties"]["type"]["const"] == r#type).unwrap()["then"];
        let allowed = fields_of(rule);
        assert_eq!(rule["additionalProperties"], false);
        assert_eq!(allowed, every.split(' ').chain(fields.split(' ')).collect(), "{type}");
        assert_eq!(rule["required"], required, "{type}");
        assert_eq!(rule["anyOf"] == url_or_connection()["anyOf"], required.is_null(), "{type}");
        taken.extend(allowed);
    }
    assert_eq!(taken, fields_of(step));
}

#[test]
fn a_workflow_needs_only_its_steps() {
    assert_eq!(schema()["definitions"]["Workflow"]["required"], json!(["steps"]));
}

#[test]
fn fields_that_exclude_each_other_are_marked() {
    let definitions = &schema()["definitions"];
    let call_or_steps = json!([url_or_connection(), {"required": ["steps"]}]);
    let rules = definitions["Step"]["allOf"].as_array().unwrap().iter();
    let of_a_map = rules.filter(|rule| rule["if"]["properties"]["type"]["const"] == "map");
    let pairs: Vec<Value> = of_a_map.filter_map(|rule| rule["then"].get("oneOf").cloned()).collect();
    assert_eq!(pairs, [json!([{"required": ["items"]}, {"required": ["items_path"]}]), call_or_steps.clone()]);
    assert_eq!(definitions["Branch"]["oneOf"], call_or_steps);
}

#[test]
fn a_selector_with_a_misspelt_ending_is_marked() {
    let on = &schema()["definitions"]["Hook"]["properties"]["on"];
    for place in [on, &on["items"]] {
        let pattern = regex::Regex::new(place["pattern"].as_str().unwrap()).unwrap();
        let valid = ["*", "execution:*", "task:a:b:c:retry_started", "sync:refused", "execution:a:b:${STATUS}"];
        assert!(valid.iter().all(|selector| pattern.is_match(selector)));
        assert!(!["execution:a:b:complete", "execution:rel*"].iter().any(|selector| pattern.is_match(selector)));
    }
}
