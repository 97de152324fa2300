use serde_json::{Value, json};

use super::super::{files, load, state, stored, survives};
use super::{FORGE, check, steps, with_forge};
use crate::config::Loader;
use crate::lang::Budget;
use crate::model::{Kind, Limits};

#[test]
fn a_document_that_cannot_be_used_is_named_where_it_is_asked_for() {
    fn naming(case: &str) -> String {
        let (path, content) = case.split_once(' ').unwrap();
        format!(
            "connections: {{c: {{url: 'https://a.example', openapi: '{path}'}}}}\n=== api.json\n{content}\n=== api.openapi.yaml\n{content}"
        )
    }
    check(
        naming,
        &[
            ("api.json \u{feff}{\"openapi\": \"3.1.0\", \"paths\": {\"/a\": {}}}\r\n", &[]),
            ("api.openapi.yaml openapi: 3.0\r\npaths: {/a: {}}", &[]),
            ("other.json {}", &["'other => there is no file \"other.json\" in the config tree"]),
            ("api.yaml {}", &["'api => name it *.json or *.openapi.yaml"]),
            ("https://a.example/api.json {}", &["'https => a document is never fetched"]),
            ("api.json {\"openapi\": ", &["'api => api.json is not valid JSON"]),
            ("api.json {\"swagger\": \"2.0\"}", &["'api => convert it to OpenAPI 3.0 or 3.1"]),
            ("api.json []", &["'api => is not an OpenAPI 3.0 or 3.1 document"]),
            ("api.json {\"openapi\": \"3.0.0\"}", &["'api => lists no paths"]),
            ("api.openapi.yaml a: [", &["'api => cannot be read: api.openapi.yaml:1:5"]),
            ("api.openapi.yaml a: 1\n---\nb: 2", &["'api => has 2 YAML documents"]),
            (&format!("api.json {}{}", "[".repeat(5000), "]".repeat(5000)), &["'api => limits.max_depth"]),
        ],
    );
    fn source(fields: &str) -> String {
        with_forge(&format!("sources: {{s: {{type: event, {fields}}}}}"))
    }
    check(
        source,
        &[
            (
                "payloads: {a: 'specs/forge.openapi.yaml#/components/schemas/hook-psh'}",
                &["'specs => did you mean \"hook-push\"?"],
            ),
            ("payloads: {a: [specs/forge.openapi.yaml]}", &["specs => point into it"]),
            ("schema: {type: obect}", &["{type => not a valid JSON Schema"]),
            ("schema: {properties: {a: {pattern: '('}}}", &["{prop => not a valid JSON Schema"]),
            ("schema: {$ref: 'file:///etc/passwd'}", &["{$ref => is not a pointer into the same file"]),
            ("schema: {$schema: 'file:///etc/passwd'}", &["{$schema => unsupported scheme"]),
            ("schema: {$ref: '#'}", &["{$ref => lead in a circle"]),
            ("schema: 'specs/forge.openapi.yaml#/components/schemas/repository'", &["'specs => cannot be enforced"]),
            (
                "schema: 'specs/forge.openapi.yaml#/components/schemas/hook-pull-*'",
                &["'specs => only payloads takes a *"],
            ),
            ("schema: '{\"required\": [\"id\"]}'", &[]),
        ],
    );
}

#[test]
fn documents_are_no_part_of_a_resource_but_a_schema_is() {
    let tree = with_forge(
        "sources: {s: {type: event, schema: 'specs/forge.openapi.yaml#/components/schemas/hook-pull-opened'}}",
    );
    assert_eq!(stored(&tree, Kind::Connection, "forge"), json!({"url": "https://forge.example/api/v3"}));
    assert_eq!(stored(&tree, Kind::Source, "hooks"), json!({"type": "event"}));
    assert_eq!(survives(&state(&tree)), Ok(()));
    assert!(state(&tree) == state(&tree.replace("List pull requests", "All pull requests")));
    assert!(state(&tree) != state(&tree.replace("enum: [opened]", "enum: [opened, reopened]")));

    let state = state(&tree);
    let schema = state.named(Kind::Source, "s").unwrap().source().unwrap().schema.as_ref().unwrap();
    let check = |event: Value| schema.check(&[&event.into()], &Budget::unlimited());
    assert_eq!(check(json!({"action": "opened", "pull": {"user": null}})), Ok(()));
    let problems = check(json!({"pull": {"number": "7", "user": {"login": 1}}})).unwrap_err();
    for part in ["missing properties 'action'", "at /pull/number: want integer", "at /pull/user/login: want string"] {
        assert!(problems.contains(part), "{problems}");
    }
}

#[test]
fn a_document_that_leads_in_circles_or_explodes_is_let_through() {
    let reference = |name: String| json!({"$ref": format!("#/s/{name}")});
    let level = |keyword: &str, at: usize| {
        let below = reference(format!("{keyword}{}", at + 1));
        let own = |name: String| json!({"allOf": [below, {"properties": {name: below, "next": below}}]});
        (format!("{keyword}{at}"), json!({keyword: [own(format!("a{at}")), own(format!("b{at}")), below]}))
    };
    let mut schemas = Value::from_iter(
        ["allOf", "oneOf"]
            .into_iter()
            .flat_map(|keyword| (0..200).map(move |at| (keyword, at)))
            .map(|(keyword, at)| level(keyword, at)),
    );
    schemas["circle"] = json!({"allOf": [reference("round".into())]});
    schemas["round"] = reference("circle".into());
    for start in ["allOf0", "oneOf0", "circle", "missing"] {
        let content = json!({"content": {"application/json": {"schema": reference(start.into())}}});
        let operation =
            json!({"requestBody": content, "responses": {"200": content}, "parameters": [reference("round".into())]});
        let document = json!({"openapi": "3.1.0", "s": schemas, "paths": {"/a": {"post": operation}, "/b": {"$ref": "#/paths/~1b"}}});
        let step = "{name: c, connection: c, url: /a, query: {any: 1}, input: {next: {next: {any: 1}}}, output: '{{ payload.next.next.next.any }}'}";
        let tree = format!(
            "connections: {{c: {{url: 'https://a.example', openapi: api.json}}}}\nworkflows: {{w: {{steps: [{step}]}}}}\n=== api.json\n{document}"
        );
        assert_eq!(load(&tree).diagnostics.errors, [], "{start}");
    }
}

#[test]
fn a_workflow_cannot_make_its_types_explode() {
    let doubling = (0..2000).map(|at| {
        format!("{{name: s{at}, type: pass, if: input.a, input: {{a: '{{{{ payload }}}}', b: ['{{{{ payload }}}}']}}}}")
    });
    let growing = (0..2000).map(|at| format!("{{name: t{at}, type: pass, input: 1, result_path: $.k{at}}}"));
    let tree = steps(
        &Vec::from_iter(["{name: first, type: pass, input: {}}".into()].into_iter().chain(doubling).chain(growing))
            .join(", "),
    );
    assert_eq!(load(&tree).diagnostics.errors, []);
}

#[test]
fn a_loader_checks_a_file_again_when_what_it_rests_on_changes() {
    let mut loader = Loader::new(&Limits::default());
    let parent = "{name: c, connection: forge, url: /repos/a/b/pulls, input: {title: a}}, {name: d, type: workflow, workflow: child, input: {}}";
    let tree = steps(parent) + "\n=== child.yaml\nworkflows: {child: {params: [], steps: [{name: p, type: pass}]}}";
    assert!(FORGE.contains("[title, id"));
    for (old, new, errors) in [
        ("", "", 0),
        ("[title, id", "[title, draft, id", 1),
        ("", "", 0),
        ("params: []", "params: [{name: a}]", 1),
        ("/pulls:", "/changes:", 1),
        (", openapi: ./specs/forge.openapi.yaml", "", 0),
    ] {
        let files = files(&tree.replacen(old, new, 1));
        assert_eq!(loader.load(&files).alone().diagnostics.errors.len(), errors, "{new}");
    }
}
