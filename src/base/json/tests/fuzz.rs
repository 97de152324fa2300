use serde_json::{Value, json};

use crate::base::testing::{fuzz, fuzz_bytes, plain_json};
use crate::base::{Json, Node, from_json};

fn is_found(node: Node, value: &Value) {
    assert_eq!(node.to_value(), *value);
    assert_eq!(node.count(), value.as_array().map(Vec::len).or(value.as_object().map(|it| it.len())));
    value.as_array().into_iter().flatten().enumerate().for_each(|(at, item)| is_found(node.item(at).unwrap(), item));
    value.as_object().into_iter().flatten().for_each(|(key, field)| is_found(node.get(key).unwrap(), field));
}

#[test]
fn texts() {
    let short = r#"{"a": [1, -2.50E+3, true, null, {}], "\u0061b": "\"\\\/\ud83d\ude00é", "b": {"": [[]], "a": 0}}"#;
    let keys = r#"{"$serde_json::private::RawValue":"1","ab":{"a":1,"aa":2},"a":"]}"}"#;
    let wide = Value::from_iter((0..66).map(|key| (key.to_string(), key % 10))).to_string();
    let long = json!(["\\".repeat(62), vec![7; 66], {"k": "a".repeat(126)}]).to_string();
    fuzz_bytes(2000, &[short, short, short, keys, keys, &wide, &long], |input| {
        let Ok(json) = Json::parse(input, 100) else {
            assert_eq!(plain_json(input), None);
            return false;
        };
        let (value, text) = (json.to_value(), String::from_utf8_lossy(input).to_lowercase());
        let is_mended = text.starts_with(['\u{feff}', '\u{fffd}']) || text.contains("\\ud");
        match plain_json(input) {
            Some(oracle) => assert_eq!(value, oracle),
            None => assert!(is_mended || text.contains("serde_json")),
        }
        is_found(json.node(), &value);
        assert_eq!(Json::from_text(json.node().to_string()).unwrap().to_value(), value);
        assert_eq!(from_json::<[Json; 1]>(&Json::of(&[&json]).text()).unwrap()[0].to_value(), value);
        true
    });
}

#[test]
fn pointers() {
    let value = json!({"a/b": [0, {"~": 1, "": {"": 2}, "~1": 3}], "é %": {"0": 4}, "a": 5});
    let json = Json::from(value.clone());
    fuzz(4000, &["/a~1b/1/~0", "/a~1b/1//", "/a~1b/1/~01", "/%C3%A9%20%25/0", "/a"], |pointer| {
        let found = json.node().at_pointer(pointer).map(Node::to_value);
        let decoded = percent_encoding::percent_decode_str(pointer).decode_utf8_lossy();
        // serde_json takes no position with a sign or a leading zero.
        let is_loose = decoded.contains("/+") || decoded.contains("/00") || decoded.contains("/01");
        assert!(is_loose || found.as_ref() == value.pointer(&decoded));
        found.is_some()
    });
}
