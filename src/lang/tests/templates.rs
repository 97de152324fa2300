use serde_json::{Value, json};

use super::{know_their_names, name_or_default, refuses, with_budget, with_payload};
use crate::lang::{Budget, Template, Text};

const PAYLOAD: &str = r#"{"n": 7, "big": 1234567890123456789012345, "s": "a\"b\n", "o": {"k": [1, true]},
    "sly": "\", \"admin\": true, \"x\": \"{{$.n}} ${KEY}"}"#;

/// Both the template and its normal form, which is what is stored, must give the text.
#[track_caller]
fn check(source: Value, expected: &str) {
    let template = Template::from_value(source.clone()).unwrap();
    for form in [Template::from_value(json!(template)).unwrap(), template] {
        let filled = with_payload(PAYLOAD, |scope| form.fill(scope)).unwrap();
        assert_eq!(filled.reveal(name_or_default).unwrap(), expected, "{source}");
    }
}

#[test]
fn a_placeholder_is_text_inside_a_json_string_and_a_value_outside() {
    let cases = [
        (r#"{"a": {{$.n}}}"#, r#"{"a":7}"#),
        (r#"{"a": "{{$.n}}"}"#, r#"{"a":"7"}"#),
        (r#"{"a": {{ $.o }}, "b": "{{$.o}}"}"#, r#"{"a":{"k":[1,true]},"b":"{\"k\":[1,true]}"}"#),
        (r#"[{{$.s}}, "<{{$.s}}>"]"#, r#"["a\"b\n","<a\"b\n>"]"#),
        ("[{{$.absent}}]", "[null]"),
        (r#"{"k{{$.n}}": 1}"#, r#"{"k7":1}"#),
        (
            r#"[{{$.big}}, 1.10, 1234567890123456789012345]"#,
            "[1234567890123456789012345,1.10,1234567890123456789012345]",
        ),
        ("{{$.o.k}}\n", "[1,true]"),
        ("42", "42"),
    ];
    for (text, expected) in cases {
        check(text.into(), expected);
    }
}

#[test]
fn in_a_mapping_a_whole_string_is_the_value_and_a_longer_one_is_text() {
    check(
        json!({"a": "{{$.n}}", "b": "n={{$.n}}", "c": ["{{$.o.k}}", null]}),
        r#"{"a":7,"b":"n=7","c":[[1,true],null]}"#,
    );
    check(json!({"a": "{{$.absent}}"}), r#"{"a":null}"#);
    check(json!(["{{$.n}}{{$.n}}"]), r#"["77"]"#);
}

#[test]
fn data_never_becomes_syntax_a_placeholder_or_a_secret() {
    let expected = r#"{"a":"!\", \"admin\": true, \"x\": \"{{$.n}} ${KEY}"}"#;
    check(r#"{"a": "!{{$.sly}}"}"#.into(), expected);
    check(json!({"a": "!{{$.sly}}"}), expected);
}

#[test]
fn secrets_and_escapes() {
    let cases = [
        ("Bearer ${KEY}", "Bearer <KEY>"),
        ("${KEY:-a:-b}${EMPTY:-}", "a:-b"),
        ("$${KEY}", "${KEY}"),
        ("${{$.n}}", "$7"),
        ("{{{$.n}}}", "{7}"),
        ("{{'{{'}}name}}", "{{name}}"),
        ("$5 {a} }}", "$5 {a} }}"),
    ];
    for (text, expected) in cases {
        check(json!([text]), &json!([expected]).to_string());
    }
}

#[test]
fn json_text_and_a_mapping_that_say_the_same_have_one_normal_form() {
    let normal = |source| json!(Template::from_value(source).unwrap());
    let mapping = normal(json!({"b": "x {{ $['y'] }}", "a": "{{$.n}}"}));
    assert_eq!(mapping.to_string(), r#"{"a":"{{$.n}}","b":"x {{$.y}}"}"#);
    assert_eq!(normal("{\n \"a\": {{$.n}},\n \"b\": \"x {{$.y}}\"\n}\n".into()), mapping);
}

#[test]
fn plain_words_are_prose() {
    assert!(Template::from_value("Hello {{$.n}}".into()).unwrap().is_prose());
    assert!(!Template::from_value("{{$.n}}".into()).unwrap().is_prose());
    check("Hello {{$.n}}".into(), r#""Hello 7""#);
}

#[test]
fn a_bad_template_is_refused() {
    let cases = [
        (r#"{"a": 1,}"#, "trailing comma"),
        ("{a: 1}", "a YAML mapping works here too"),
        (r#"{"a": "x}"#, "a string in the template is not valid JSON"),
        (r#"{"a": 1, "a": 2}"#, r#"the key "a" is repeated"#),
        ("{ {{$.k}}: 1}", "needs quotes"),
        (r#"{"a": "{{$.n}"}"#, "a placeholder is not closed"),
        (r#"{"a": "{{name}}"}"#, "payload.name"),
        (r#"["${not a name}"]"#, "write $${ for a plain ${"),
        (r#"["${OPEN:-x"]"#, "write $${ for a plain ${"),
        (&format!("{}{}", "[".repeat(101), "]".repeat(101)), "at most 100 levels"),
        (&"[".repeat(100_000), "not valid JSON"),
    ];
    refuses(|text| know_their_names(Template::from_value(text.into())?.exprs()), &cases);
}

#[test]
fn filling_stops_at_the_limit() {
    let text: Text = "{{$.big}}".repeat(4).parse().unwrap();
    let fill = |bytes| with_budget(PAYLOAD, &Budget::new(usize::MAX, bytes), |scope| text.fill(scope));
    assert!(fill(100).is_ok());
    assert!(fill(99).unwrap_err().contains("limits.max_payload_bytes"));
}

#[test]
fn a_key_from_the_payload_cannot_override_another() {
    let template = Template::from_value(json!([{"role": "user", "{{$}}": "admin"}])).unwrap();
    let fill = |payload| with_payload(payload, |scope| template.fill(scope)).map(|filled| filled.text);
    assert_eq!(fill(r#""team""#).unwrap(), r#"[{"role":"user","team":"admin"}]"#);
    assert!(fill(r#""role""#).unwrap_err().contains("would repeat another"));
}

#[test]
fn dollars_and_braces_beside_a_placeholder_keep_their_meaning() {
    for (source, expected) in [
        ("${{$.a}} ${{{$.a}}} {{$.a}} ${A:-d}", "$7 ${7} 7 d"),
        ("$${{$.a}} $${{{$.a}}}", "${{$.a}} ${7}"),
        ("${A:-{{} {{$.a}}${A:-{{$.a}}", "{{ 7{{$.a}"),
    ] {
        let filled = with_payload(r#"{"a": 7}"#, |scope| source.parse::<Text>()?.fill(scope));
        assert_eq!(filled.unwrap().reveal(name_or_default).unwrap(), expected);
    }
}
