use serde_json::{Value, json};

use super::{refuses, with_budget, with_payload};
use crate::lang::{Budget, Path, Root};

fn path(text: &str) -> Path {
    text.parse().unwrap()
}

#[test]
fn a_path_selects_one_value_and_a_query_an_array() {
    let payload = r#"{"a": {"b": 1}, "odd key": 2, "odd-key": 3, "it's": 4, "größe": 5, "0": 6, "nothing": null,
        "items": [{"n": 1}, {"n": 2}, {"n": 3}]}"#;
    let cases = [
        ("$.a.b", Some("1")),
        (" $.a ", Some(r#"{"b":1}"#)),
        ("$['odd key']", Some("2")),
        (r#"$[ "odd key" ]"#, Some("2")),
        ("$.odd-key", Some("3")),
        (r"$['it\'s']", Some("4")),
        ("$.größe", Some("5")),
        ("$.0", Some("6")),
        ("$.nothing", Some("null")),
        ("$.items[0].n", Some("1")),
        ("$.items[-1].n", Some("3")),
        ("$.items[*].n", Some("[1,2,3]")),
        ("$.items[1:].n", Some("[2,3]")),
        ("$.items[?@.n > 2]", Some(r#"[{"n":3}]"#)),
        ("$.items[?@.n > 9]", Some("[]")),
        ("$..b", Some("[1]")),
        ("$$.input.a.b", Some("1")),
        ("$$.event.type", Some(r#""order.created""#)),
        ("$.absent.b", None),
        ("$.a.b.c", None),
        ("$.a[0]", None),
        ("$.items[3]", None),
        ("$.items[-4]", None),
        ("$.items[-9223372036854775808]", None),
    ];
    for (text, expected) in cases {
        let found = with_payload(payload, |scope| path(text).get(scope).unwrap().map(|value| value.node().to_string()));
        assert_eq!(found.as_deref(), expected, "{text}");
    }
}

#[test]
fn the_context_has_these_roots() {
    let cases = [
        ("$$.payload.a", Root::Payload),
        ("$$.run.id", Root::RunId),
        ("$$.run.workflow", Root::RunWorkflow),
        ("$$.run.principal", Root::RunPrincipal),
        ("$$['run']['token']", Root::RunToken),
        ("$$.index", Root::Index),
        ("$$.callbacks.wait-here.url", Root::CallbackUrl("wait-here".into())),
        ("$$.callbacks.v1.2.token", Root::CallbackToken("v1.2".into())),
    ];
    for (text, root) in cases {
        assert_eq!(*path(text).root(), root);
        assert_eq!(path(&path(text).to_string()), path(text));
    }
}

#[test]
fn spellings_of_one_path_have_one_normal_form() {
    assert_eq!(path(r#"$["a"][ 0 ]["b c"]"#).to_string(), "$.a[0]['b c']");
}

#[test]
fn a_bad_path_says_how_to_write_one() {
    let cases = [
        ("order.id", "start it with $, as in $.order.id"),
        ("", "as in $.a.b"),
        ("{{$.a}}", "leave out the braces"),
        ("$a", r#"from "a" on"#),
        ("$.a b", r#"from " b" on"#),
        ("$.a.", "a path looks like"),
        ("$.a[", "a path looks like"),
        ("$['${A}']", "cannot hold ${"),
        ("$$.run.idd", r#"did you mean "$$.run.id"?"#),
        ("$$", "it has $$.input"),
        ("$$.callbacks.url", "the run's context has no"),
        (&format!("$.{}", "a".repeat(511)), "at most 512 bytes"),
        (&format!("$[\"{}\"]", "'".repeat(300)), "at most 512 bytes"),
        (&format!("$[?{}@.a{}]", "(".repeat(60), ")".repeat(60)), "cannot read"),
    ];
    refuses(str::parse::<Path>, &cases);
    path(&format!("$.{}", "a".repeat(510)));
}

#[test]
fn setting_creates_objects_and_overwrites_only_the_last_place() {
    let cases: [(&str, Value, Result<Value, &str>); 6] = [
        ("$.a.b", json!({"x": 1}), Ok(json!({"x": 1, "a": {"b": 7}}))),
        ("$.a", json!({"a": {"old": 1}}), Ok(json!({"a": 7}))),
        ("$.a", json!(null), Ok(json!({"a": 7}))),
        ("$.a[-1]", json!({"a": [1, 2]}), Ok(json!({"a": [1, 7]}))),
        ("$.a.b", json!({"a": 1}), Err(r#"cannot set $.a.b: what holds "b" is not an object"#)),
        ("$.a[2]", json!({"a": [1]}), Err("cannot set $.a[2]: there is no item 2")),
    ];
    for (text, target, expected) in cases {
        let outcome = path(text).set(&target.into(), json!(7).into(), &Budget::unlimited());
        assert_eq!(outcome.map(|set| set.to_value()), expected.map_err(String::from));
    }
}

#[test]
fn a_query_means_what_rfc_9535_says() {
    let payload = r#"{"limit": 5, "sizes": [1, 9], "ids": [9007199254740992, 9007199254740993], "o": {"b": 1, "c": 2},
        "mixed": [null, false, 0, "", "a\nb", "abc", [], [1.0], {"k": 1}], "rows": [{"odd-key": 1}, {"x": [1, 2]}]}"#;
    let cases = [
        ("$.sizes[?@ > $.limit]", "[9]"),
        ("$$.input.sizes[?@ < $.limit]", "[1]"),
        ("$.ids[?@ == 9007199254740993]", "[9007199254740993]"),
        ("$.sizes[?@ == 1e0]", "[1]"),
        ("$.sizes[::-1]", "[9,1]"),
        ("$.sizes[::0]", "[]"),
        ("$.sizes[-9:9]", "[1,9]"),
        ("$.sizes[1, 0, 1]", "[9,1,9]"),
        ("$.o[?@ > 1]", "[2]"),
        (r"$.o['\u0062', 'c']", "[1,2]"),
        ("$.mixed[?@ == null]", "[null]"),
        ("$.mixed[?@ <= false]", "[false]"),
        ("$.mixed[?@ > '']", r#"["a\nb","abc"]"#),
        ("$.mixed[?match(@, 'a.*')]", r#"["abc"]"#),
        ("$.mixed[?search(@, 'b')]", r#"["a\nb","abc"]"#),
        ("$.mixed[?length(@) == 1]", r#"[[1.0],{"k":1}]"#),
        ("$.rows[?@.a == @.b && !@.x]", r#"[{"odd-key":1}]"#),
        ("$.rows[?count(@.x[*]) == 2 || value(@..y) == 1].x[0]", "[1]"),
        ("$.rows[*].odd-key", "[1]"),
    ];
    for (text, expected) in cases {
        for form in [path(text), path(&path(text).to_string())] {
            assert_eq!(
                with_payload(payload, |scope| form.get(scope).unwrap().unwrap().node().to_string()),
                expected,
                "{text}"
            );
        }
    }
}

fn cost_of(text: &str, payload: &Value) -> usize {
    let budget = Budget::unlimited();
    with_budget(&payload.to_string(), &budget, |scope| path(text).get(scope).map(drop)).unwrap();
    budget.used()
}

#[test]
fn what_is_the_same_for_every_item_is_paid_for_once() {
    for text in ["$.items[?match(@, $.pattern)]", "$.items[?count($.items[*]) > 1]", "$.items[?@ == $.pattern]"] {
        let cost = |count| cost_of(text, &json!({"pattern": "a{1,40}b", "items": vec!["aab"; count]}));
        assert!(cost(2000) - cost(1000) < 1000 * 2000, "{text}");
    }
}

#[test]
fn a_selection_that_swells_ends_at_a_limit_that_it_names() {
    let nested = (0..90).fold(json!("x".repeat(1000)), |inner, _| json!({"id": inner})).to_string();
    for (text, budget, limit) in [
        ("$..id", Budget::new(usize::MAX, 50_000), "limits.max_payload_bytes"),
        ("$..*..*..*..*..*..*", Budget::new(1_000_000, usize::MAX), "limits.max_expression_cost"),
        ("$..[?search(@, $.id.id)]..[?match('a', '(a{99}){99}')]", Budget::new(1000, 9), "limits.max_expression_cost"),
    ] {
        let error = with_budget(&nested, &budget, |scope| path(text).get(scope).map(drop)).unwrap_err();
        assert!(error.contains(limit), "{text}: {error}");
    }
}
