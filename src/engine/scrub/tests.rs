use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::*;
use crate::base::Id;
use crate::model::token::TokenKind;

fn scrubbed(secrets: &[&str], text: &str) -> String {
    Scrubber::new(secrets.iter().copied()).text(text, &Sensitive::default()).into()
}

fn sensitive(result: Value) -> Sensitive {
    let mut sensitive = Sensitive::default();
    sensitive.learn(&result);
    sensitive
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
        assert_eq!(scrubbed(&[secret], &format!("bad key {echo}!")), "bad key [REDACTED]!", "{echo}");
    }
    assert_eq!(scrubbed(&[" padded-key "], "got:padded-key."), "got:[REDACTED].");
}

#[test]
fn a_secret_is_found_inside_base64_at_any_offset() {
    for user in ["ab:", "abc:", "abcd:"] {
        let clean =
            scrubbed(&["correct-horse-battery"], &BASE64_STANDARD.encode(format!("{user}correct-horse-battery")));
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
    assert_eq!(scrubbed(&secrets, "Cannot POST /services/T01/aaaabbbbccccdddd"), "Cannot POST [REDACTED]");
    for part in ["aaaabbbbccccdddd", "eeeeffffgggghhhh", "iiiijjjjkkkkllll", "mmmmnnnnoooopppp"] {
        assert_eq!(scrubbed(&secrets, part), REDACTED);
    }
    assert_eq!(scrubbed(&secrets, "services account BEGIN"), "services account BEGIN");
}

#[test]
fn five_characters_are_left_and_six_are_not() {
    assert_eq!(scrubbed(&["äbcde", "uvwxyz", ""], "äbcde uvwxyz"), "äbcde [REDACTED]");
}

#[test]
fn secrets_that_overlap_leave_nothing_of_either() {
    assert_eq!(scrubbed(&["abcdefgh", "efghijkl", "cdefgh"], "<abcdefghijkl>"), "<[REDACTED]>");
}

#[test]
fn a_long_secret_is_found_whole_or_cut_short_and_no_further() {
    let secret: String = (0..400).map(|number| format!("{number}é/")).collect();
    assert_eq!(scrubbed(&[&secret], &format!("<{secret}>")), "<[REDACTED]>");
    assert_eq!(scrubbed(&[&secret], &format!("<{}è", &secret[..secret.find("300é").unwrap() + 3])), "<[REDACTED]è");
    let repetitive = "a".repeat(20_000);
    assert_eq!(scrubbed(&[&repetitive], &format!("<{repetitive}aaa>")), "<[REDACTED]>");
}

#[test]
fn an_error_is_shortened_only_after_it_is_scrubbed() {
    let message = format!("{}the-secret-value{}", "x".repeat(LONGEST_ERROR - 8), "y".repeat(100));
    let failure = Scrubber::new(["the-secret-value"]).failure(Failure::data(message), &Sensitive::default());
    assert!(failure.message.ends_with("x[REDACTE…"), "{}", failure.message);
}

#[test]
fn tokens_of_every_kind_are_found_by_their_shape() {
    for kind in [TokenKind::Api, TokenKind::Run, TokenKind::Callback] {
        let token = Token { kind, id: Id(7), proof: 99 };
        assert_eq!(scrubbed(&[], &format!("/callback/{token}?x")), "/callback/[REDACTED]?x");
    }
    let lookalike = format!("hwt_{}", "é".repeat(40));
    assert_eq!(scrubbed(&[], &lookalike), lookalike);
}

#[test]
fn json_is_scrubbed_in_keys_numbers_and_escapes() {
    let text = r#"{"s3cret-value": [12345678, "s3cret\u002dvalue", 1.10]}"#;
    let scrubber = Scrubber::new(["s3cret-value", "12345678"]);
    let clean = scrubber.json(&Json::from_text(text.into()).unwrap(), &Sensitive::default());
    assert_eq!(clean.text(), r#"{"[REDACTED]":["[REDACTED]","[REDACTED]",1.10]}"#);
    let escaped = Json::from_text(r#""s3cret\u002dvalue""#.into()).unwrap();
    assert_eq!(scrubber.json(&escaped, &Sensitive::default()).value(), REDACTED);
}

#[test]
fn a_sensitive_value_goes_where_it_stands_whole_and_a_long_one_inside_text_too() {
    let sensitive = sensitive(json!({"pin": 4242, "code": "ab", "nested": [{"key": "long-enough"}], "ok": true}));
    let recorded = json!([4242.0, 42420, "ab", "about", "use long-enough here", true]);
    assert_eq!(
        *Scrubber::new([]).json(&recorded.into(), &sensitive).value(),
        json!([SENSITIVE, 42420, SENSITIVE, "about", "use [REDACTED:sensitive] here", true])
    );
}

#[test]
fn a_sensitive_number_goes_as_text_too_and_a_string_of_digits_as_a_number() {
    let sensitive = sensitive(json!([4242, 47114711, "99"]));
    let recorded = json!(["4242", "room 4242", "card 47114711", 99]);
    assert_eq!(
        *Scrubber::new([]).json(&recorded.into(), &sensitive).value(),
        json!([SENSITIVE, "room 4242", "card [REDACTED:sensitive]", SENSITIVE])
    );
}

#[test]
fn the_parts_of_a_part_are_found_alone() {
    let secret = json!({"key": "BEGIN\nqqqqrrrrsssstttt\nEND", "db": {"url": "postgres://u:uuuuvvvvwwwwxxxx@h/d"}});
    for part in ["qqqqrrrrsssstttt", "uuuuvvvvwwwwxxxx"] {
        assert_eq!(scrubbed(&[&secret.to_string()], part), REDACTED);
    }
}

#[test]
fn a_sensitive_key_goes_if_it_is_data_and_stays_if_it_is_a_name() {
    let sensitive = sensitive(json!({"tokens": {"tok_9f8e7d6c5b4a": {"expires_in": true, "SecretAccessKey": true}}}));
    let recorded = json!({"tok_9f8e7d6c5b4a": "tokens", "expires_in": "SecretAccessKey of tok_9f8e7d6c5b4a"});
    assert_eq!(
        *Scrubber::new([]).json(&recorded.into(), &sensitive).value(),
        json!({SENSITIVE: "tokens", "expires_in": "SecretAccessKey of [REDACTED:sensitive]"})
    );
}
