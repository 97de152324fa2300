use crate::base::{Json, from_json};

#[test]
fn numbers_keep_their_digits_and_a_byte_order_mark_is_dropped() {
    let json = Json::parse("\u{feff}[1.10, 1234567890123456789012345]\r\n".as_bytes(), 100).unwrap();
    assert_eq!(json.value().to_string(), "[1.10,1234567890123456789012345]");
}

#[test]
fn what_is_not_json_is_refused() {
    let cases: [&[u8]; 5] = [b"", b"{a: 1}", b"{} {}", b"[1,]", b"\"\xff\""];
    for bytes in cases {
        assert!(!Json::parse(bytes, 100).unwrap_err().is_too_deep);
    }
}

#[test]
fn the_depth_limit_is_exact_and_ignores_brackets_in_strings() {
    let nested = |depth| format!(r#"{}"\"[[["{}"#, "[".repeat(depth), "]".repeat(depth));
    assert!(Json::parse(nested(100).as_bytes(), 100).is_ok());
    for depth in [101, 100_000] {
        assert!(Json::parse(nested(depth).as_bytes(), 100).unwrap_err().is_too_deep);
    }
}

#[test]
fn half_a_surrogate_pair_becomes_the_replacement_character() {
    let json = Json::parse(br#"["a\ud83d", "\ude00\ud83d\ude00", "\\ud83d", {"\ud83d\u0041": 1}]"#, 100).unwrap();
    assert_eq!(json.value().to_string(), "[\"a\u{fffd}\",\"\u{fffd}😀\",\"\\\\ud83d\",{\"\u{fffd}A\":1}]");
}

#[test]
fn no_key_is_special_however_it_is_spelled() {
    for key in ["$serde_json::private::Number", "$serde_json::private::RawValue", "$serde_json::~private::Number"] {
        for spelling in [key.to_owned(), key.replace('$', "\\u0024"), key.replace('_', "\\u005f")] {
            let json =
                Json::parse(format!(r#"[{{"{spelling}":"1"}},{{"{spelling}":{{}},"b":2}}]"#).as_bytes(), 9).unwrap();
            let stored: Vec<Json> = from_json(Json::of(&[&json]).text()).unwrap();
            for json in [&json, &stored[0], &Json::from(json.value().clone())] {
                assert_eq!(json.value().to_string(), format!(r#"[{{"{key}":"1"}},{{"{key}":{{}},"b":2}}]"#));
            }
        }
    }
}
