//! CEL's own conformance cases, from the npm package `@bufbuild/cel-spec`, put to `hookwright eval`.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;

use crate::support::site::finish;
use crate::support::{Site, Value, json, text};

/// These are about protobuf messages or the type checker throughout.
const LEFT_OUT: [&str; 7] = ["dynamic", "enums", "proto2", "proto2_ext", "proto3", "type_deductions", "wrappers"];
/// The figures in `docs/cel.md`.
const CASES: usize = 1625;
const PASSED: usize = 1559;

fn list<'a>(holder: &'a Value, key: &str) -> &'a [Value] {
    holder[key].as_array().map_or(&[], Vec::as_slice)
}

fn collect<'a>(suite: &'a Value, name: &str, cases: &mut Vec<(String, &'a Value)>) {
    cases.extend(list(suite, "tests").iter().map(|test| (name.into(), &test["original"])));
    list(suite, "suites").iter().for_each(|inner| collect(inner, &format!("{name}/{}", text(&inner["name"])), cases));
}

/// A value of the cases' own form as a literal, the JSON that `eval` must print for it, and its type.
fn read(value: &Value) -> (String, Value, &'static str) {
    let (kind, inner) = value.as_object().unwrap().iter().next().unwrap();
    let word = inner.as_str().map_or_else(|| inner.to_string(), Into::into);
    match kind.as_str() {
        "nullValue" => ("null".into(), Value::Null, "null_type"),
        "boolValue" => (word, inner.clone(), "bool"),
        "int64Value" => (word.clone(), word.parse().unwrap(), "int"),
        "uint64Value" => (format!("{word}u"), word.parse().unwrap(), "uint"),
        "doubleValue" => {
            let number: f64 = word.parse().unwrap();
            (format!("double('{word}')"), if number.is_finite() { number.into() } else { word.into() }, "double")
        }
        "stringValue" => (inner.to_string(), inner.clone(), "string"),
        "bytesValue" => {
            let escapes = BASE64_STANDARD.decode(&word).unwrap().into_iter().map(|byte| format!("\\x{byte:02x}"));
            (format!("b'{}'", String::from_iter(escapes)), inner.clone(), "bytes")
        }
        "typeValue" => (word, inner.clone(), "type"),
        "listValue" => {
            let items = list(inner, "values").iter().map(read).map(|(literal, json, _)| (literal, json));
            let (literals, items): (Vec<_>, Vec<_>) = items.unzip();
            (format!("[{}]", literals.join(", ")), items.into(), "list")
        }
        "mapValue" => {
            let entries = list(inner, "entries").iter().map(|entry| {
                let ((key, name, _), (literal, json, _)) = (read(&entry["key"]), read(&entry["value"]));
                (format!("{key}: {literal}"), (name.as_str().map_or_else(|| name.to_string(), Into::into), json))
            });
            let (literals, fields): (Vec<_>, serde_json::Map<_, _>) = entries.unzip();
            (format!("{{{}}}", literals.join(", ")), fields.into(), "map")
        }
        _ => {
            let function = text(&inner["@type"]).rsplit('.').next().unwrap().to_lowercase();
            (format!("{function}({})", inner["value"]), inner["value"].clone(), "time")
        }
    }
}

fn passes(site: &Site, case: &Value) -> bool {
    let mut source = format!("({}\n)", text(&case["expr"]));
    // Three cases show that a variable cannot hide these words, and here none can even be given such a name.
    let is_name = |(name, _): &(&String, _)| !matches!(name.as_str(), "true" | "false" | "null");
    for (name, binding) in case["bindings"].as_object().into_iter().flatten().filter(is_name) {
        source = format!("[{}].map({name}, {source})[0]", read(&binding["value"]).0);
    }
    let shown = "type(v) == double && !math.isFinite(v) ? string(v) : v";
    let output = site.run(&["eval", &format!("[{source}].map(v, [{shown}, type(v)])[0]").replace('\0', "\\x00")]);
    if case.get("evalError").is_some() {
        return output.code == 1;
    }
    let (_, value, r#type) = read(case.get("value").unwrap_or(&json!({"boolValue": true})));
    output.code == 0 && output.json() == json!([value, r#type])
}

#[test]
fn the_share_of_cases_that_pass_is_as_the_manual_says() {
    let (site, package) = (Site::on_sqlite(), std::env::var("CEL_SPEC").expect("set CEL_SPEC to the package's folder"));
    let script = "const signed = (_, value) => Object.is(value, -0) ? '-0.0' : value;
        import(process.argv[1]).then(it => console.log(JSON.stringify(it.tests, signed)))";
    let module = format!("{package}/dist/esm/testdata/conformance.js");
    let all = finish(&mut site.program("node", &["-e", script, &module]), b"").exits(0).json();
    let mut cases = Vec::new();
    for suite in list(&all, "suites").iter().filter(|suite| !LEFT_OUT.contains(&text(&suite["name"]))) {
        collect(suite, text(&suite["name"]), &mut cases);
    }
    let message = Regex::new(r"TestAllTypes|protobuf\.\w+\s*\{|protobuf\.(Any|\w*Value|Struct)\b").unwrap();
    cases.retain(|(_, case)| !message.is_match(&case.to_string()) && case["checkOnly"] != true);
    let mut failed = BTreeMap::<&str, Vec<&str>>::new();
    for (section, case) in cases.iter().filter(|(_, case)| !passes(&site, case)) {
        failed.entry(section).or_default().push(text(&case["expr"]));
    }
    let passed = cases.len() - failed.values().map(Vec::len).sum::<usize>();
    assert_eq!((passed, cases.len()), (PASSED, CASES), "{failed:#?}");
}
