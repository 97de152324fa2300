//! What counts as a change, and that what is stored can be read again.

use super::{EVERY_FIELD, load, state, survives, with_steps};

#[test]
fn every_field_survives_the_store_and_an_export() {
    assert_eq!(load(EVERY_FIELD).diagnostics.warnings, []);
    survives(&state(EVERY_FIELD)).unwrap();
}

#[test]
fn templates_at_the_edges_survive_too() {
    let inputs = [
        format!("'{}{}'", "[".repeat(100), "]".repeat(100)),
        r#"'{"$serde_json::private::Number": "x", "<<": 1}'"#.into(),
        "['1e999', 'null', '0x1F', '~', '', '{{$.a}}', 1e999, 18446744073709551616, -0, 1.0]".into(),
        "['1e999']".into(),
        r#"["a\u2028b\n c\r\n", "\e\0\uFEFF"]"#.into(),
    ];
    for input in inputs {
        survives(&state(&with_steps(&format!("{{name: s, type: pass, input: {input}}}")))).unwrap();
    }
}

#[test]
fn reformatting_or_writing_out_a_default_is_no_change() {
    let plain = state(&with_steps("{name: s, url: 'http://h/{{$.a}}', headers: {A: 1, B: 2}, input: {a: 1, b: 2}}"));
    let spelled_out = r#"
=== moved/elsewhere.yml
namespace: default
workflows:
  w:
    events: ["*"]
    params: []
    durability: durable
    steps:
      - url: "http://h/{{ $['a'] }}"
        name: s
        type: http
        method: post
        encoding: json
        headers: { B: "2", A: "1" }
        input: '{ "b": 2, "a": 1 }'
        result_path: $
        timeout: 0.5m
        retry: { max: 5, errors: [all], interval: 10, backoff: exponential, max_interval: 60m }
        catch: []
        on_failure: stop
        requires_approval: false
        sensitive: false
        end: false
"#;
    assert!(state(spelled_out) == plain);
}

#[test]
fn a_call_has_its_defaults_at_any_depth_and_a_group_has_none() {
    let terms = ", timeout: 30s, retry: {max: 5}";
    let tree = |of_calls: &str, of_group: &str| {
        let call = |name| format!("[{{name: {name}, url: 'http://h'{of_calls}}}]");
        let parallel = format!("{{name: p, type: parallel, branches: [{{name: b, steps: {}}}]}}", call("a"));
        let group = format!(
            "{{name: g, type: group, steps: [{parallel}], undo: {}, finally: {}{of_group}}}",
            call("b"),
            call("c")
        );
        state(&format!("{}    finally: {}", with_steps(&group), call("d")))
    };
    assert!(tree(terms, "") == tree("", ""));
    for kept in [", timeout: 30s", ", retry: {max: 5}"] {
        assert!(tree("", kept) != tree("", ""));
        assert_eq!(survives(&tree("", kept)), Ok(()));
    }
}

#[test]
fn items_survive_however_they_are_written() {
    let lists = ["[us, eu]", "[]", "['1e999', 18446744073709551616]", "['{{ input.a }}', 'input.a']", "'[\"a\"]'"];
    for items in lists.into_iter().chain(["input.l", "'{{ input.l }}'", "$.l", "'[1].map(x, x)'"]) {
        let step = format!("{{name: s, type: map, items: {items}, url: 'http://h'}}");
        assert_eq!(survives(&state(&with_steps(&step))), Ok(()));
    }
}

#[test]
fn a_bare_null_drops_the_result_as_the_word_does() {
    let [absent, bare, word] = ["", "result_path: null", "result_path: 'null'"]
        .map(|it| state(&with_steps(&format!("{{name: s, type: pass, {it}}}"))));
    assert!(bare == word && bare != absent);
}

#[test]
fn the_manuals_examples_load() {
    let examples = include_str!("../../../docs/config.md").split("```yaml\n").skip(1);
    let resources = examples.map(|example| state(example.split("```").next().unwrap()).entries.len());
    assert_eq!(resources.sum::<usize>(), 6);
}

#[test]
fn an_export_escapes_what_would_break_a_line_or_reorder_text() {
    let state = state(&with_steps(r#"{name: s, url: 'http://h', encoding: text, input: "a\u202e\n\u2028"}"#));
    assert_eq!(survives(&state), Ok(()));
    assert!(crate::config::export(&state).contains(r"a\u202e\n\u2028"));
}

#[test]
fn an_export_keeps_every_digit_of_a_number() {
    for number in ["1.10", "1.5e6", "-0.0", "12345678901234567890123", "0.1000000000000000000001"] {
        let param = format!("{{name: n, type: number, default: {number}, max: {number}}}");
        let state = state(&format!("workflows: {{w: {{params: [{param}], steps: [{{name: s, type: pass}}]}}}}"));
        assert_eq!(survives(&state), Ok(()));
    }
}
