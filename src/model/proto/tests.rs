mod fuzz;

use serde_json::json;

use super::*;

const SHOP: &str = r#"syntax = "proto3";
package shop.v1;
import "money.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
message Order {
  int64 order_id = 1;
  uint64 serial = 2;
  repeated Money prices = 3;
  bool paid = 4;
  google.protobuf.Timestamp due = 5;
  google.protobuf.Struct extra = 6;
}
service Orders {
  rpc Place(Order) returns (Order);
  rpc Watch(Order) returns (stream Order);
  rpc Upload(stream Order) returns (Order);
}"#;
const MONEY: &str = r#"syntax = "proto3"; package shop.v1; message Money { double amount = 1; }"#;
const PLACE: &str = "shop.v1.Orders/Place";

fn gather(entry: &str, tree: &[(&str, &str)]) -> Result<ProtoFiles, String> {
    collect(entry, &|path| tree.iter().find(|(name, _)| *name == path).map(|(_, text)| text.to_string()))
}

fn compile(tree: &[(&str, &str)], rpc: &str) -> Result<Rpc, String> {
    Rpc::compile(tree[0].0, &gather(tree[0].0, tree)?, rpc)
}

fn shop(rpc: &str) -> Result<Rpc, String> {
    compile(&[("api/shop.proto", SHOP), ("api/money.proto", MONEY)], rpc)
}

fn read(json: &str) -> Json {
    Json::from_text(json.into()).unwrap()
}

fn round_trip(json: &str) -> Value {
    let rpc = shop(PLACE).unwrap();
    serde_json::from_str(&rpc.decode(&rpc.encode(&read(json)).unwrap(), usize::MAX).unwrap()).unwrap()
}

#[track_caller]
fn check_error<T>(result: Result<T, String>, expected: &str) {
    let error = result.err().expect("an error");
    assert!(error.contains(expected), "{error}");
}

#[test]
fn imports_are_found_from_the_root_and_then_beside_the_entry() {
    let tree = [("api/shop.proto", SHOP), ("api/money.proto", MONEY), ("unused.proto", ""), ("money.proto", MONEY)];
    let paths = |tree| gather("./api/shop.proto", tree).unwrap().into_keys().collect::<Vec<_>>();
    assert_eq!(paths(&tree), ["api/shop.proto", "money.proto"]);
    assert_eq!(paths(&tree[..3]), ["api/money.proto", "api/shop.proto"]);
}

#[test]
fn imports_may_be_relative_to_any_folder_above_the_entry() {
    let shop = SHOP.replace("money.proto", "common/v1/money.proto");
    let money = "syntax = 'proto3'; package shop.v1; import 'common/v1/cents.proto'; message Money { Cents c = 1; }";
    let tree = [
        ("team/proto/shop/v1/shop.proto", &*shop),
        ("team/proto/common/v1/money.proto", money),
        ("team/proto/common/v1/cents.proto", "syntax = 'proto3'; package shop.v1; message Cents { int32 n = 1; }"),
        ("team/common/v1/money.proto", "further away"),
    ];
    assert_eq!(
        compile(&tree, PLACE).unwrap().encode(&read(r#"{"prices":[{"c":{"n":7}}]}"#)).unwrap(),
        b"\x1a\x04\x0a\x02\x08\x07"
    );
}

#[test]
fn a_file_imported_by_two_spellings_is_compiled_once() {
    let entry = "\u{feff}syntax = 'proto3'; import 'shop.proto'; import 'api/money.proto';";
    let tree = [("api/all.proto", entry), ("api/shop.proto", SHOP), ("api/money.proto", MONEY)];
    assert_eq!(compile(&tree, PLACE).unwrap().path(), "/shop.v1.Orders/Place");
}

#[test]
fn no_path_outside_the_tree_is_read() {
    let read = |path: &str| {
        assert_eq!(path, "a.proto");
        Some("import '../b.proto';".to_owned())
    };
    check_error(collect("a.proto", &read), "a.proto:1:8: invalid import path");
    check_error(collect("../a.proto", &read), "there is no file");
    check_error(collect("/a.proto", &read), "there is no file");
}

#[test]
fn errors_give_the_file_and_line() {
    let with_money = |money| compile(&[("api/shop.proto", SHOP), ("api/money.proto", money)], PLACE);
    check_error(with_money("syntax = 'proto3';\nmesage Money {}"), "api/money.proto:2:1: expected");
    check_error(
        with_money("syntax = 'proto3';\n\nmessage Money { Cents c = 1; }"),
        "api/money.proto:3:17: name 'Cents'",
    );
    check_error(with_money("import 'shop.proto';"), "api/shop.proto -> api/money.proto -> api/shop.proto");
    check_error(compile(&[("api/shop.proto", SHOP)], PLACE), "api/shop.proto:3: the import \"money.proto\"");
}

#[test]
fn a_chain_of_imports_compiles_up_to_the_limit_and_is_refused_past_it() {
    let chain = |length: usize| {
        collect("1", &|path| {
            let number: usize = path.parse().ok()?;
            let last = "message M {} service S { rpc R(M) returns (M); }";
            Some(if number < length { format!("import '{}';", number + 1) } else { last.to_owned() })
        })
    };
    assert_eq!(Rpc::compile("1", &chain(MAX_FILES).unwrap(), "S/R").unwrap().path(), "/S/R");
    check_error(chain(MAX_FILES + 1), "more than 200 files");
}

#[test]
fn only_a_declared_unary_method_can_be_called() {
    check_error(shop("shop.v1.Orders/Plaec"), "did you mean \"shop.v1.Orders/Place\"?");
    check_error(shop("Orders.Place"), "did you mean \"shop.v1.Orders/Place\"?");
    check_error(shop("shop.v1.Orders/Watch"), "streaming");
    check_error(shop("shop.v1.Orders/Upload"), "streaming");
    check_error(compile(&[("money.proto", MONEY)], PLACE), "the file that declares the service");
}

#[test]
fn a_request_takes_either_spelling_of_a_field_and_ignores_unknown_ones() {
    let rpc = shop(PLACE).unwrap();
    for json in [r#"{"order_id":150,"note":{"a":1e999}}"#, r#"{"orderId":"150","paid":null}"#, r#"{"orderId":1.5e2}"#] {
        assert_eq!(rpc.encode(&read(json)).unwrap(), [0x08, 0x96, 0x01], "{json}");
    }
}

#[test]
fn unknown_fields_are_ignored_at_any_depth_but_an_unknown_enum_name_is_refused() {
    let proto = "syntax = 'proto3'; import 'google/protobuf/empty.proto';
        enum Size { SMALL = 0; LARGE = 1; }
        message Box { Size size = 1; Box lid = 2; repeated Box inside = 3; map<string, Box> by_name = 4; }
        service Post { rpc Send(Box) returns (Box); rpc Ping(google.protobuf.Empty) returns (Box); }";
    let [send, ping] = ["Post/Send", "Post/Ping"].map(|rpc| compile(&[("post.proto", proto)], rpc).unwrap());
    for (nest, place) in [
        ("X", "at size"),
        (r#"{"lid":X}"#, "at lid.size"),
        (r#"{"inside":[X]}"#, "at inside[0].size"),
        (r#"{"byName":{"a":X}}"#, "at byName.a.size"),
    ] {
        let encode = |inner| send.encode(&read(&nest.replace('X', inner)));
        let large = encode(r#"{"size":"LARGE","colour":"red"}"#).unwrap();
        assert!(large.ends_with(&[0x08, 1]), "{large:?}");
        assert_eq!(encode(r#"{"size":1}"#).unwrap(), large);
        check_error(encode(r#"{"size":"large"}"#), &format!("{place}: unrecognized enum value 'large'"));
    }
    assert_eq!(ping.encode(&read(r#"{"colour":"red"}"#)).unwrap(), b"");
}

#[test]
fn integers_of_64_bits_stay_exact() {
    let order = round_trip(r#"{"order_id":-9007199254740993.0,"serial":18446744073709551615}"#);
    assert_eq!(order["orderId"], json!(-9007199254740993_i64));
    assert_eq!(order["serial"], json!(u64::MAX));
    check_error(shop(PLACE).unwrap().encode(&read(r#"{"serial":18446744073709551616}"#)), "at serial");
}

#[test]
fn fractions_and_well_known_types_go_both_ways() {
    let order = round_trip(
        r#"{"prices":[{"amount":1.50},{"amount":25e-2},{"amount":100000000000000000000000}],
            "due":"2026-01-01T09:00:00+09:00","extra":{"rate":0.10}}"#,
    );
    let amounts: Vec<_> = (0..3).map(|index| order["prices"][index]["amount"].as_f64().unwrap()).collect();
    assert_eq!(amounts, [1.5, 0.25, 1e23]);
    assert_eq!(order["due"], "2026-01-01T00:00:00Z");
    assert_eq!(order["extra"], json!({"rate": 0.1}));
}

const NUMBERS: &str = "syntax = 'proto3';
    import 'google/protobuf/any.proto'; import 'google/protobuf/struct.proto'; import 'google/protobuf/wrappers.proto';
    message N {
        optional double d = 1; optional float f = 2; optional int64 i = 3; optional string s = 4;
        google.protobuf.Value v = 5; google.protobuf.Struct o = 6; google.protobuf.DoubleValue w = 7;
        google.protobuf.Any a = 8; Many many = 9;
    }
    message Many { repeated double list = 1; map<string, double> map = 2; }
    service S { rpc Echo(N) returns (N); }";

fn echo(json: &str) -> Result<String, String> {
    let rpc = compile(&[("n.proto", NUMBERS)], "S/Echo").unwrap();
    rpc.decode(&rpc.encode(&read(json))?, usize::MAX)
}

/// Each place that holds a `double`, with `X` for it.
const DOUBLES: [(&str, &str); 8] = [
    (r#"{"d":X}"#, "d"),
    (r#"{"v":X}"#, "v"),
    (r#"{"o":{"ids":[X]}}"#, "o.ids[0]"),
    (r#"{"w":X}"#, "w"),
    (r#"{"a":{"@type":"type.googleapis.com/N","d":X}}"#, "a.d"),
    (r#"{"a":{"@type":"type.googleapis.com/google.protobuf.Value","value":X}}"#, "a.value"),
    (r#"{"many":{"list":[X],"map":{}}}"#, "many.list[0]"),
    (r#"{"many":{"list":[],"map":{"k":X}}}"#, "many.map.k"),
];

#[test]
fn a_double_comes_back_with_the_value_that_was_sent_and_whole_without_a_fraction() {
    for (sent, back) in [
        ("42", "42"),
        ("-42.00", "-42"),
        ("0", "0"),
        ("1.50", "1.5"),
        ("0.1", "0.1"),
        ("0.10000000000000001", "0.1"),
        ("0.1234567890123456789", "0.12345678901234568"),
        ("0.30000000000000004", "0.30000000000000004"),
        ("1e16", "10000000000000000"),
        ("1152921504606846976", "1152921504606846976"),
        ("18446744073709551616", "18446744073709551616"),
        ("6.02e23", "6.02e+23"),
    ] {
        for (nest, _) in DOUBLES {
            assert_eq!(echo(&nest.replace('X', sent)), Ok(nest.replace('X', back)));
        }
    }
    for json in [r#"{"f":42}"#, r#"{"f":0.1}"#, r#"{"f":16777216}"#, r#"{"d":"NaN"}"#, r#"{"v":"9007199254740993"}"#] {
        assert_eq!(echo(json).as_deref(), Ok(json));
    }
}

#[test]
fn a_whole_number_that_would_be_rounded_is_refused() {
    let long = ["9007199254740993", "1152921504606847000", "123456789012345678901234567890"];
    for number in long.into_iter().chain(["9007199254740993.0", "1e999"]) {
        for (nest, place) in DOUBLES {
            check_error(echo(&nest.replace('X', number)), &format!("at {place}: a double cannot hold"));
        }
    }
    check_error(echo(r#"{"d":"9007199254740993"}"#), "a double cannot hold");
    for number in ["16777217", "1e39"] {
        check_error(echo(&format!(r#"{{"f":{number}}}"#)), "at f: a float cannot hold");
    }
    assert_eq!(echo(r#"{"i":9.007199254740993e15}"#).unwrap(), r#"{"i":9007199254740993}"#);
    for number in ["1.0000000000000000001", "9223372036854775808", "1e99999999999999999999", "1e-99999999999999999999"]
    {
        check_error(echo(&format!(r#"{{"i":{number}}}"#)), "at i");
    }
}

#[test]
fn a_number_never_becomes_an_object_or_a_string() {
    for json in [r#"{"o":1.50}"#, r#"{"many":{"map":1.50}}"#, r#"{"s":123456789012345678901234567890}"#] {
        check_error(echo(json), "does not fit N");
    }
}

#[test]
fn no_key_is_special() {
    for key in ["$serde_json::private::Number", "$serde_json::private::RawValue"] {
        for nest in [r#"{"o":{"K":"1"}}"#, r#"{"v":[{"K":"x"}]}"#, r#"{"many":{"list":[],"map":{"K":1}}}"#] {
            assert_eq!(echo(&nest.replace('K', key)), Ok(nest.replace('K', key)));
        }
        assert_eq!(echo(&format!(r#"{{"{key}":"1","i":2}}"#)).unwrap(), r#"{"i":2}"#);
    }
}

#[test]
fn a_response_shows_fields_at_their_default() {
    assert_eq!(
        shop(PLACE).unwrap().decode(&[], usize::MAX).unwrap(),
        r#"{"orderId":0,"serial":0,"prices":[],"paid":false}"#
    );
}

#[test]
fn what_does_not_fit_the_message_is_named() {
    let rpc = shop(PLACE).unwrap();
    check_error(rpc.encode(&read(r#"{"prices":[{"amount":true}]}"#)), "does not fit shop.v1.Order at prices[0].amount");
    check_error(rpc.encode(&read(r#"{"order_id":1.5}"#)), "at order_id");
    check_error(rpc.encode(&read("[]")), "does not fit shop.v1.Order: ");
    check_error(rpc.decode(&[0x08], usize::MAX), "not a valid shop.v1.Order");
}

#[test]
fn qhook_messages_have_their_published_field_numbers() {
    let request = qhook::Request {
        event_id: "i".into(),
        event_type: "t".into(),
        handler: "h".into(),
        payload: "p".into(),
        metadata: [("k".into(), "v".into())].into(),
        attempt: 2,
    };
    assert_eq!(request.encode_to_vec(), b"\x0a\x01i\x12\x01t\x1a\x01h\x22\x01p\x2a\x06\x0a\x01k\x12\x01v\x30\x02");
    let response = qhook::Response::decode(&b"\x08\x01\x12\x02ok"[..]).unwrap();
    assert_eq!(response, qhook::Response { success: true, message: "ok".into() });
}
