use super::{PLACE, read, shop};
use crate::base::testing::{fuzz, fuzz_bytes};
use crate::base::{Json, number};
use crate::model::proto::numbers;

const ORDER: &str = r#"{"orderId": "-7", "serial": 1.5e2, "prices": [{"amount": 0.1}], "due": "2030-01-01T00:00:00Z",
    "extra": {"a": [1, null, "b"]}}"#;

#[test]
fn integers() {
    fuzz(4000, &["150", "-1.50e2", "18446744073709551615", "-9223372036854775808", "0.0e-3"], |text| {
        let integer = numbers::is_number(text).then(|| numbers::integer(text).ok()).flatten();
        assert!(integer.is_some() || (text.parse::<i64>().is_err() && text.parse::<u64>().is_err()));
        integer.inspect(|it| assert!(number::compare(&it.to_string(), text).is_eq())).is_some()
    });
}

#[test]
fn messages() {
    let rpc = shop(PLACE).unwrap();
    let decode = |message: &[u8]| rpc.decode(message, usize::MAX).map(|text| read(&text));
    fuzz_bytes(1500, &[ORDER], |input| {
        let Some(message) = Json::parse(input, 9).ok().and_then(|json| rpc.encode(&json).ok()) else { return false };
        let json = decode(&message).unwrap();
        assert_eq!(decode(&rpc.encode(&json).unwrap()).unwrap().to_value(), json.to_value());
        true
    });
    fuzz_bytes(1500, &[rpc.encode(&read(ORDER)).unwrap()], |message| decode(message).is_ok());
}
