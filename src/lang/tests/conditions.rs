use serde_json::{Value, json};

use super::{know_their_names, refuses, with_payload};
use crate::lang::Condition;

const PAYLOAD: &str = r#"{"n": 10, "zero": 0.0, "neg": -2.5, "big": 1234567890123456789012345, "digits": "10",
    "amount": "9000.00",
    "tier": "premium", "ref": "refs/heads/main", "odd": "a >= b", "empty": "", "yes": true, "no": false,
    "word": "true", "nothing": null, "tags": ["a", 2], "none": [], "a b": "it's", "shell": "${X}"}"#;

fn read(value: Value) -> Result<Condition, String> {
    serde_json::from_value(value).map_err(|error| error.to_string())
}

/// The normal form, which is what is stored, must mean the same.
#[track_caller]
fn check(value: Value, expected: bool) {
    let condition = read(value.clone()).unwrap();
    for form in [read(json!(condition)).unwrap(), condition] {
        assert_eq!(with_payload(PAYLOAD, |scope| form.holds(scope)), Ok(expected), "{value} as {form}");
    }
}

#[test]
fn these_hold_and_their_negations_do_not() {
    let cases = [
        "$.n == 10",
        "$.n==10.0",
        "$.n == 1e1",
        "$.n != 11",
        "$.n >= 10",
        "$.n > 9.99",
        "$.n <= 10",
        "$.neg < -2",
        "$.zero == -0",
        "$.big > 1234567890123456789012344",
        "$.big < 1e99999999999999999999",
        "$.digits == 10",
        "$.digits > 9",
        "$.amount >= 500",
        "$.amount < 9000.000000000000000001",
        "$.tags[?@ == 'a']",
        "$.word == true",
        "$.yes == true",
        "$.nothing == null",
        "$.absent == null",
        "$.absent != x",
        "$.tier == premium",
        "$.tier == \"premium\"",
        "$.ref == refs/heads/main",
        "$.odd == a >= b",
        "$.odd == 'a >= b'",
        "$.empty == ''",
        "$.shell == '$${X}'",
        r"$['a b'] == 'it\'s'",
        "$.tier in [basic, premium]",
        "$.n in [9, 10.0,]",
        "$.odd in ['x, y', 'a >= b']",
        "$.ref contains heads",
        "$.tags contains a",
        "$.tags contains 2",
        "$.tags[*] contains a",
        "$.ref starts_with refs/",
        "$.ref ends_with /main",
        r"$.ref matches ^refs/\w+/(main|master)$",
        r"$.digits matches '^\d{2}$'",
        "$.nothing exists",
        "$.no exists",
        "$.yes",
        "$.n",
        "$.none",
        "not not $.tier",
        "$$.event.type == order.created",
    ];
    for text in cases {
        check(text.into(), true);
        check(format!("not {text}").into(), false);
    }
}

#[test]
fn these_do_not_hold() {
    let cases = [
        "$.absent",
        "$.nothing",
        "$.no",
        "$.zero",
        "$.empty",
        "$.absent exists",
        "$.n == '10'",
        "$.digits == 10.0",
        "$.nothing >= 0",
        "$.tags[?@ == 'b']",
        "$.tags[?@ == 'b'] exists",
        "$..absent",
        "$.absent < 1",
        "$.big == 1234567890123456789012346",
        "$.yes == 'true'",
        "$.tier == Premium",
        "$.tier in []",
        "$.n contains 1",
        "$.n starts_with 1",
        "$.n matches 10",
        "$.tags contains b",
    ];
    for text in cases {
        check(text.into(), false);
    }
}

#[test]
fn ordering_what_is_no_number_is_an_error_that_does_not_quote_it() {
    for text in ["$.tier > 1", "$.empty <= 1", "$.yes >= 1", "$.tags < 1", "$ > 1", "not $.tier > 1"] {
        let error = with_payload(PAYLOAD, |scope| read(text.into()).unwrap().holds(scope)).unwrap_err();
        assert!(error.contains("cannot tell whether") && !error.contains("premium"), "{error}");
    }
}

#[test]
fn a_comparison_that_no_data_can_change_is_found() {
    let count = |text: &str| text.parse::<crate::lang::comparison::Comparison>().unwrap().foregone().iter().count();
    for text in ["$.a[*].b == page", "$..b != 1", "$.a[1:] > 2", "$.a[*] in [x]", "$.a[*] matches x", "$.a in []"] {
        assert_eq!(count(text), 1, "{text}");
    }
    for text in ["$.a[*].b contains page", "$.a[?@.b == 1]", "$.a[*] exists", "$.a[0].b == page"] {
        assert_eq!(count(text), 0, "{text}");
    }
}

#[test]
fn a_bare_word_that_is_plainly_syntax_is_refused_and_can_be_quoted() {
    for word in ["[]", "{}", "[1, 2]", "$['b']", "$[0]", "$$.input", "x&&y", "x||y", "x or ($.b == y)", "“a”", "‘a’"]
    {
        assert!(read(format!("$.a == {word}").into()).is_err(), "{word}");
        let quoted = read(format!("$.a == \"{word}\"").into()).unwrap();
        assert_eq!(with_payload(&json!({"a": word}).to_string(), |scope| quoted.holds(scope)), Ok(true), "{word}");
    }
    for word in ["$5", "R&D", "black or white", "dependabot[bot]", "it’s"] {
        let bare = read(format!("$.a == {word}").into()).unwrap();
        assert_eq!(with_payload(&json!({"a": word}).to_string(), |scope| bare.holds(scope)), Ok(true), "{word}");
    }
}

#[test]
fn all_and_any_combine_and_nest() {
    check(json!({"all": ["$.yes", {"any": ["$.no", "$.n == 10"]}]}), true);
    check(json!({"all": ["$.yes", "$.no"]}), false);
    check(json!({"any": ["$.no", "$.absent"]}), false);
    // A part that cannot tell does not matter once another decides, wherever it stands.
    check(json!({"any": ["$.tier > 1", "$.yes"]}), true);
    check(json!({"all": ["$.tier > 1", "$.no"]}), false);
    let undecided = read(json!({"any": ["$.tier > 1", "$.no"]})).unwrap();
    assert!(with_payload(PAYLOAD, |scope| undecided.holds(scope)).is_err());
    for value in [json!({"all": []}), json!({"all": ["$.a"], "any": ["$.b"]}), json!(["$.a"]), json!(1)] {
        assert!(read(value).unwrap_err().contains("this is not a condition"));
    }
    let nested = |depth| (0..depth).fold(json!("$.yes"), |inner, _| json!({"all": [inner]}));
    check(nested(32), true);
    assert!(read(nested(33)).unwrap_err().contains("at most 32 levels"));
}

#[test]
fn habits_from_other_languages_are_refused_and_never_compared_as_text() {
    let cases = [
        ("$.a = 1", r#"did you mean "=="?"#),
        ("$.a === 1", r#"did you mean "=="?"#),
        ("$.a !== 1", r#"did you mean "!="?"#),
        ("$.a <> 1", r#"did you mean "!="?"#),
        ("$.a => 1", r#"did you mean ">="?"#),
        ("$.a =~ x", r#"did you mean "matches"?"#),
        ("$.a startsWith x", r#"did you mean "starts_with"?"#),
        ("$.a resembles x", "use one of ==, !="),
        ("!$.a", "not $.draft"),
        ("$.a not in [1]", "not comes before the path"),
        ("$.a == 1 && $.b == 2", "all: […]"),
        ("$.a == 1&&$.b", "all: […]"),
        ("$.a == x OR $.b", "all: […]"),
        ("$.a == x and not $.b", "all: […]"),
        ("$.a == 'x' and $.b", "all: […]"),
        ("$.a && $.b", "all: […]"),
        ("$.a or $.b", "all: […]"),
        ("$.a exists and $.b", "nothing follows exists"),
        ("$.a == $.b", "a value cannot be a path"),
        ("$.a == {{$.b}}", "a value cannot be a path"),
        ("{{$.a}} == 1", "leave out the braces"),
        ("total > 1", "payload.total"),
        ("$.a ==", "a value is missing"),
        ("$.a == 'x", "a quote is not closed"),
        ("$.a > high", "only between numbers"),
        ("$.a in a, b", "needs a list"),
        ("$.a in [a, b", "needs a list"),
        ("$.a matches (", "unclosed group"),
    ];
    refuses(|text| know_their_names(text.parse::<Condition>()?.exprs()), &cases);
}
