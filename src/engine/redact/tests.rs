use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::*;
use crate::base::Id;
use crate::model::token::TokenKind;

fn redacted(secrets: &[&str], text: &str) -> String {
    Redactor::new(secrets.iter().copied()).text(text).into()
}

fn sensitive(result: Value) -> Sensitive {
    let mut sensitive = Sensitive::default();
    sensitive.change(0, &Budget::unlimited(), |draft| draft.learn(&result.into(), None)).unwrap();
    sensitive
}

fn without(sensitive: &Sensitive, recorded: Value) -> Value {
    Redactor::new([]).json_with(&recorded.into(), sensitive, &Budget::unlimited()).to_value()
}

#[test]
fn a_secret_is_found_however_a_backend_spells_it() {
    let secret = "p/ä \"w\"<&>'😀";
    for echo in [
        secret,
        r#"p/ä \"w\"<&>'😀"#,
        r#"p\/ä \"w\"<&>'😀"#,
        r#"p/\u00e4 \"w\"<&>'\ud83d\ude00"#,
        r#"p/ä \"w\"\u003c\u0026\u003e'😀"#,
        r#"p/ä \\\"w\\\"<&>'😀"#,
        "p%2F%C3%A4%20%22w%22%3C%26%3E%27%F0%9F%98%80",
        "p%2F%C3%A4+%22w%22%3C%26%3E%27%F0%9F%98%80",
        "p/%C3%A4%20%22w%22%3C&%3E'%F0%9F%98%80",
        "p/%C3%A4%20%22w%22%3C&%3E%27%F0%9F%98%80",
        "p/ä &quot;w&quot;&lt;&amp;&gt;&#39;😀",
    ] {
        assert_eq!(redacted(&[secret], &format!("bad key {echo}!")), "bad key [REDACTED]!", "{echo}");
    }
    assert_eq!(redacted(&[" padded-key "], "got:padded-key."), "got:[REDACTED].");
}

#[test]
fn a_secret_is_found_inside_base64_at_any_offset() {
    for user in ["ab:", "abc:", "abcd:"] {
        let clean =
            redacted(&["correct-horse-battery"], &BASE64_STANDARD.encode(format!("{user}correct-horse-battery")));
        let (before, after) = clean.split_once(REDACTED).unwrap();
        assert!(before.len() <= (user.len() * 8).div_ceil(6) && after.len() <= 3, "{clean}");
    }
}

#[test]
fn the_telling_parts_of_an_address_or_a_key_file_are_found_alone() {
    let secrets = [
        "https://chat.example/services/T01/aaaabbbbccccdddd?sig=eeeeffffgggghhhh",
        "BEGIN\niiiijjjjkkkkllll\nEND",
        r#"{"type": "account", "key": "mmmmnnnnoooopppp"}"#,
    ];
    assert_eq!(redacted(&secrets, "Cannot POST /services/T01/aaaabbbbccccdddd"), "Cannot POST [REDACTED]");
    for part in ["aaaabbbbccccdddd", "eeeeffffgggghhhh", "iiiijjjjkkkkllll", "mmmmnnnnoooopppp"] {
        assert_eq!(redacted(&secrets, part), REDACTED);
    }
    assert_eq!(redacted(&secrets, "services account BEGIN"), "services account BEGIN");
}

#[test]
fn five_characters_are_left_and_six_are_not() {
    assert_eq!(redacted(&["äbcde", "uvwxyz", ""], "äbcde uvwxyz"), "äbcde [REDACTED]");
}

#[test]
fn secrets_that_overlap_leave_nothing_of_either() {
    assert_eq!(redacted(&["abcdefgh", "efghijkl", "cdefgh"], "<abcdefghijkl>"), "<[REDACTED]>");
}

#[test]
fn a_long_secret_is_found_whole_or_cut_short_and_no_further() {
    let secret: String = (0..400).map(|number| format!("{number}é/")).collect();
    assert_eq!(redacted(&[&secret], &format!("<{secret}>")), "<[REDACTED]>");
    assert_eq!(redacted(&[&secret], &format!("<{}è", &secret[..secret.find("300é").unwrap() + 3])), "<[REDACTED]è");
    let repetitive = "a".repeat(20_000);
    assert_eq!(redacted(&[&repetitive], &format!("<{repetitive}aaa>")), "<[REDACTED]>");
}

#[test]
fn an_error_is_shortened_only_after_it_is_redacted() {
    let message = format!("{}the-secret-value{}", "x".repeat(LONGEST_ERROR - 8), "y".repeat(100));
    let failure = Redactor::new(["the-secret-value"]).failure(
        Failure::data(message),
        &Sensitive::default(),
        &Budget::unlimited(),
    );
    assert!(failure.message.ends_with("x[REDACTE…"), "{}", failure.message);
}

#[test]
fn tokens_of_every_kind_are_found_by_their_shape() {
    for kind in [TokenKind::Api, TokenKind::Run, TokenKind::Callback] {
        let token = Token { kind, id: Id(7), proof: 99 };
        assert_eq!(redacted(&[], &format!("/callback/{token}?x")), "/callback/[REDACTED]?x");
    }
    let lookalike = format!("hwt_{}", "é".repeat(40));
    assert_eq!(redacted(&[], &lookalike), lookalike);
}

#[test]
fn json_is_redacted_in_keys_numbers_and_escapes() {
    let text = r#"{"s3cret-value": [12345678, "s3cret\u002dvalue", 1.10]}"#;
    let redactor = Redactor::new(["s3cret-value", "12345678"]);
    let clean = redactor.json(&Json::from_text(text.into()).unwrap());
    assert_eq!(clean.text(), r#"{"[REDACTED]": ["[REDACTED]", "[REDACTED]", 1.10]}"#);
    let escaped = Json::from_text(r#""s3cret\u002dvalue""#.into()).unwrap();
    assert_eq!(redactor.json(&escaped).to_value(), REDACTED);
}

#[test]
fn a_sensitive_value_goes_where_it_stands_whole_and_a_long_one_inside_text_too() {
    let sensitive = sensitive(json!({"pin": 4242, "code": "ab", "nested": [{"key": "long-enough"}], "ok": true}));
    let recorded = json!([4242.0, 42420, "ab", "about", "use long-enough here", true]);
    assert_eq!(
        without(&sensitive, recorded),
        json!([SENSITIVE, 42420, SENSITIVE, "about", "use [REDACTED:sensitive] here", true])
    );
}

#[test]
fn a_sensitive_number_goes_as_text_too_and_a_string_of_digits_as_a_number() {
    let sensitive = sensitive(json!([4242, 47114711, "99"]));
    let recorded = json!(["4242", "room 4242", "card 47114711", 99]);
    assert_eq!(without(&sensitive, recorded), json!([SENSITIVE, "room 4242", "card [REDACTED:sensitive]", SENSITIVE]));
}

#[test]
fn the_parts_of_a_part_are_found_alone() {
    let secret = json!({"key": "BEGIN\nqqqqrrrrsssstttt\nEND", "db": {"url": "postgres://u:uuuuvvvvwwwwxxxx@h/d"}});
    for part in ["qqqqrrrrsssstttt", "uuuuvvvvwwwwxxxx"] {
        assert_eq!(redacted(&[&secret.to_string()], part), REDACTED);
    }
}

#[test]
fn a_sensitive_key_goes_if_it_is_data_and_stays_if_it_is_a_name() {
    let sensitive = sensitive(json!({"tokens": {"tok_9f8e7d6c5b4a": {"expires_in": true, "SecretAccessKey": true}}}));
    let recorded = json!({"tok_9f8e7d6c5b4a": "tokens", "expires_in": "SecretAccessKey of tok_9f8e7d6c5b4a"});
    assert_eq!(
        without(&sensitive, recorded),
        json!({SENSITIVE: "tokens", "expires_in": "SecretAccessKey of [REDACTED:sensitive]"})
    );
}

#[test]
fn a_part_of_a_sensitive_value_goes_too_and_so_does_its_base64() {
    let sensitive = sensitive(json!({"header": "Bearer aaaabbbbccccdddd1234"}));
    let encoded = BASE64_STANDARD.encode("Bearer aaaabbbbccccdddd1234");
    assert_eq!(without(&sensitive, json!(["aaaabbbbccccdddd1234", encoded])), json!([SENSITIVE, SENSITIVE]));
}

#[test]
fn each_of_many_sensitive_values_is_found_inside_text_and_nothing_else_is() {
    let values: Vec<String> = (0..3000).map(|number| format!("key-{}", number * 7)).collect();
    let sensitive = sensitive(json!(values));
    let found = without(&sensitive, json!(["<key-14 key-1400>", "key-20993.", "key-15, key-3"]));
    assert_eq!(found, json!([format!("<{SENSITIVE} {SENSITIVE}>"), format!("{SENSITIVE}."), "key-15, key-3"]));
}

#[test]
fn a_document_with_nothing_to_redact_is_not_copied() {
    let json = Json::of(&json!({"message": "line\n\"quoted\""}));
    assert!(Redactor::new(["s3cret-value"]).json(&json).is_same(&json));
}

#[test]
fn a_set_that_grows_for_long_forgets_nothing_and_stores_each_value_a_few_times() {
    const ROUNDS: usize = 2000;
    let token = |round: usize| format!("token-{round:04}-{}", "x".repeat(30));
    let (mut sensitive, mut written) = (Sensitive::default(), 0);
    for round in 0..ROUNDS {
        let (before, result) = (sensitive.clone(), Json::of(&token(round)));
        let learnt = sensitive.change(0, &Budget::unlimited(), |draft| {
            draft.learn(&result, Some(["even", "odd"][round % 2]));
            draft.confine(&result, &[]);
        });
        learnt.unwrap();
        written += Sensitive::of(sensitive.layers_beyond(&before).to_vec()).size();
    }
    assert!(written < 4096 * ROUNDS, "{written} bytes for a set of {}", sensitive.size());
    assert!((2..10).contains(&sensitive.layers.len()));
    let stored = sensitive.layers.iter().map(|layer| Json::from_text(layer.text().into()).unwrap().flattened());
    let stored = Sensitive::of(stored.collect());
    let texts = Value::from_iter((0..ROUNDS).map(|round| format!("<{}>", token(round))));
    assert_eq!(without(&stored, texts), json!(vec![format!("<{SENSITIVE}>"); ROUNDS]));
    let known = stored.known(&Budget::unlimited()).unwrap();
    for round in 0..ROUNDS {
        let bars = |host| known.bars(&Json::of(&token(round)), host);
        assert_eq!([bars("even"), bars("odd"), bars("other")], [round % 2 == 1, round % 2 == 0, true]);
    }
}

#[test]
fn a_newer_layer_adds_a_giver_or_frees_an_ordinary_value_and_a_parent_takes_in_both() {
    let budget = Budget::unlimited();
    let result = Json::of(&json!(["token-12345", "hunter", vec!["filler".repeat(1000)]]));
    let mut child = Sensitive::default();
    let learnt = child.change(0, &budget, |draft| {
        draft.learn(&result, Some("first"));
        draft.confine(&result, &[]);
    });
    learnt.unwrap();
    let barred = |set: &Sensitive, host| {
        ["token-12345", "in token-12345", "hunter"].map(|it| set.known(&budget).unwrap().bars(&Json::of(&it), host))
    };
    assert_eq!(barred(&child, "second"), [true; 3]);
    child.change(0, &budget, |draft| draft.learn(&Json::of(&"token-12345"), Some("second"))).unwrap();
    assert_eq!((child.layers.len(), barred(&child, "second")), (2, [false, false, true]));
    child.change(0, &budget, |draft| draft.free_those_outside(&[])).unwrap();

    let mut parent = Sensitive::default();
    parent.change(0, &budget, |draft| draft.learn(&Json::of(&"its own"), Some("third"))).unwrap();
    parent.change(0, &budget, |draft| draft.absorb(&child.known(&budget).unwrap())).unwrap();
    for set in [child, parent] {
        assert_eq!(["first", "second"].map(|host| barred(&set, host)), [[false; 3]; 2]);
        assert_eq!(barred(&set, "third"), [true, true, false]);
    }
}
