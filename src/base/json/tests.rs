mod fuzz;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::base::{Json, Node, from_json};

#[test]
fn numbers_keep_their_digits_and_a_byte_order_mark_is_dropped() {
    let json = Json::parse("\u{feff}[1.10, 1234567890123456789012345]\r\n".as_bytes(), 100).unwrap();
    assert_eq!(json.node().to_string(), "[1.10,1234567890123456789012345]");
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
    assert_eq!(json.node().to_string(), "[\"a\u{fffd}\",\"\u{fffd}😀\",\"\\\\ud83d\",{\"\u{fffd}A\":1}]");
}

#[test]
fn no_key_is_special_however_it_is_spelled() {
    for key in ["$serde_json::private::Number", "$serde_json::private::RawValue", "$serde_json::~private::Number"] {
        for spelling in [key.to_owned(), key.replace('$', "\\u0024"), key.replace('_', "\\u005f")] {
            let json =
                Json::parse(format!(r#"[{{"{spelling}":"1"}},{{"{spelling}":{{}},"b":2}}]"#).as_bytes(), 9).unwrap();
            let stored: Vec<Json> = from_json(&Json::of(&[&json]).text()).unwrap();
            for json in [&json, &stored[0], &Json::from(json.to_value())] {
                assert_eq!(json.node().to_string(), format!(r#"[{{"{key}":"1"}},{{"{key}":{{}},"b":2}}]"#));
            }
        }
    }
}

/// Its strings, arrays and objects fall on both sides of the sizes at which the index changes its ways.
fn any_value(random: &mut StdRng, depth: u32) -> Value {
    let mut text =
        |most| (0..random.random_range(0..most)).map(|at| ['a', '"', '\\', 'é', '}', ',', '\n'][at % 7]).collect();
    let (short, long): (String, String) = (text(9), text(200));
    let width = if depth == 2 && random.random() { random.random_range(60..200) } else { random.random_range(0..5) };
    match random.random_range(if depth == 0 { 0..5 } else { 3..9 }) {
        0 => Value::Null,
        1 => random.random::<bool>().into(),
        2 => random.random::<i32>().into(),
        3 => short.into(),
        4 => long.into(),
        5 | 6 => (0..width).map(|_| any_value(random, depth - 1)).collect(),
        _ => (0..width).map(|key| (format!("{short}{key}"), any_value(random, depth - 1))).collect(),
    }
}

fn agrees(node: Node, value: &Value) {
    assert_eq!(node.to_string(), value.to_string());
    assert_eq!(node.count(), value.as_array().map(Vec::len).or(value.as_object().map(|it| it.len())));
    value.as_array().into_iter().flatten().enumerate().for_each(|(at, item)| agrees(node.item(at).unwrap(), item));
    value.as_object().into_iter().flatten().for_each(|(key, field)| agrees(node.get(key).unwrap(), field));
    assert!(node.get("absent").is_none() && node.item(node.count().unwrap_or(0)).is_none());
}

#[test]
fn reading_by_offsets_and_putting_agree_with_a_tree() {
    for seed in 0..150 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut tree = any_value(random, 3);
        let text = if random.random() { format!(" {tree:#}\r\n") } else { tree.to_string() };
        let mut json = Json::parse(text.as_bytes(), 100).unwrap();
        agrees(json.node(), &tree);
        for _ in 0..3 {
            let keys: Vec<&str> =
                (0..random.random_range(1..4)).map(|_| ["0", "a0", "b"][random.random_range(0..3)]).collect();
            let value = any_value(random, 1);
            json.put(&keys, value.clone().into());
            *keys.iter().fold(&mut tree, |place, key| {
                if !place.is_object() {
                    *place = json!({});
                }
                &mut place[key]
            }) = value;
        }
        agrees(json.node(), &tree);
        let mut stored = Json::null();
        json.parts().into_iter().for_each(|(keys, document)| stored.put(&keys, document.clone().into()));
        assert_eq!(stored.to_value(), tree, "seed {seed}");
    }
}

#[test]
fn of_a_repeated_key_only_the_last_value_is_left_however_wide_its_object_is() {
    for others in [0, 100] {
        let others: String = (0..others).map(|key| format!(r#","k{key}":0"#)).collect();
        let json = Json::parse(format!(r#"[{{"a":1{others},"\u0061":{{"a":2}}}}]"#).as_bytes(), 9).unwrap();
        assert_eq!(json.text(), format!(r#"[{{"a":{{"a":2}}{others}}}]"#));
    }
}

#[test]
fn text_stays_as_it_came_unless_it_has_a_long_gap() {
    for (gap, kept) in [(64, 64), (65, 0)] {
        let text = |gap| format!(r#"{{"a":{}1E5,"b":{}}}"#, " ".repeat(gap), "7".repeat(500));
        let json = Json::parse(text(gap).as_bytes(), 9).unwrap();
        assert_eq!((json.text(), json.node().get("b").unwrap().size()), (text(kept).into(), 500));
    }
}
