use std::io::Read;

use flate2::read::{GzEncoder, ZlibEncoder};
use http::{HeaderValue, StatusCode};
use url::Url;

use super::address::{confine, resolve};
use super::links::links;
use super::{HttpResponse, Response, unpack};
use crate::base::testing::{fuzz, fuzz_bytes, message, plain_json};
use crate::base::{Duration, Time};
use crate::lang::Budget;

fn asked() -> Url {
    "https://me:pass@api.example/v1/users?page=1".parse().unwrap()
}

fn response(status: StatusCode, input: &[u8]) -> HttpResponse {
    let (headers, body) = message(input);
    HttpResponse { url: asked(), status, headers, body: body.to_vec().into(), unread: None, max_bytes: 1000 }
}

#[test]
fn link_headers() {
    let samples =
        [r#"<//u:p@h/a?b=1,2;3>; rel="next last", </z>; title="x, \"; y"; rel=prev"#, "/a; REL = next, /b;rel=up"];
    let links_in = |value: &str| links(&message(format!("link: {value}").as_bytes()).0, &asked());
    fuzz(2000, &samples, |text| {
        // Nothing in a quoted parameter is a link, or hides one.
        let quoted = format!("</a>; title=\"{}\", </b>; rel=next", text.replace('\\', "\\\\").replace('"', "\\\""));
        if HeaderValue::from_bytes(text.as_bytes()).is_ok() {
            assert_eq!(links_in(&quoted), [("next".into(), "https://api.example/b".into())].into());
        }
        let found = links_in(text);
        assert!(found.values().flat_map(|it| Url::parse(it)).all(|url| url.password().is_none()));
        found.contains_key("next")
    });
}

#[test]
fn addresses_that_an_answer_names() {
    let base: Url = "https://api.example/v1?key=k".parse().unwrap();
    fuzz(2000, &["https://api.example:443/v1/a?key=x&b=1", "//api.example/v1/%2e/a;b", "a/../b", "?page=2"], |text| {
        let Ok(url) = resolve(&base.join("/v1/users").unwrap(), text, "it").and_then(|it| confine(it, &base, "it"))
        else {
            return false;
        };
        let url = Url::parse(url.as_str()).unwrap();
        assert!(url.origin() == base.origin() && url.path_segments().unwrap().next() == Some("v1"));
        assert!(url.query_pairs().filter(|(name, _)| name == "key").map(|(_, value)| value).eq(["k"]));
        true
    });
}

#[test]
fn times_to_wait() {
    let samples = [
        "retry-after: 120",
        "retry-after: Tue, 01 Jan 2030 00:01:00 GMT",
        "x-ratelimit-remaining: 0\nx-ratelimit-reset: 1893456060\ndate: Tue, 01 Jan 2030 00:00:00 GMT",
        "x-rate-limit-remaining: 0\nx-rate-limit-reset: 1893456060",
    ];
    fuzz_bytes(3000, &samples, |input| {
        let hold = |status| Response::Http(response(status, input).into()).hold(Time(1_893_456_000_000));
        let (named, headers) = (hold(StatusCode::FORBIDDEN), message(input).0);
        assert!(hold(StatusCode::TOO_MANY_REQUESTS).is_some_and(|it| named.is_none_or(|named| named == it)));
        if let Some(seconds) = headers.get("retry-after").and_then(|it| it.to_str().ok()?.parse().ok()) {
            assert_eq!(named, Some(Duration::seconds(seconds)));
        }
        named.is_some()
    });
}

#[test]
fn bodies_and_charsets() {
    let samples: [&[u8]; 4] = [
        b"content-type: application/json\n\n{\"a\": [1.0, \"\xc3\xa9\"]}",
        b"content-type: text/plain\n\n1.10",
        b"content-type: text/html; charset=\"ISO-8859-1\"\n\ncaf\xe9",
        b"content-type: text/plain;charset=utf-16be\n\n\0a\xd8\x3d\xde\0",
    ];
    fuzz_bytes(4000, &samples, |input| {
        let response = response(StatusCode::OK, input);
        assert!(response.refusal(Time::default()).retry_after.is_none());
        let Ok(Some(json)) = response.read(Duration::ZERO, 9, &Budget::unlimited()) else { return false };
        match (response.headers.get("content-type").map(HeaderValue::as_bytes), plain_json(&response.body)) {
            (Some(b"application/json"), Some(oracle)) => assert_eq!(json.to_value(), oracle),
            (Some(b"text/plain"), Some(oracle)) if oracle.is_number() => {
                assert_eq!(json.node().as_str().unwrap().as_bytes(), response.body);
            }
            _ => {}
        }
        true
    });
}

#[test]
fn content_encodings() {
    let plain = b"to and fro, and to and fro again".to_vec();
    let all = |reader: &mut dyn Read| {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        bytes
    };
    let gzip = |bytes: &[u8]| all(&mut GzEncoder::new(bytes, Default::default()));
    let deflated = all(&mut ZlibEncoder::new(&*plain, Default::default()));
    let undone = |codings: &str, packed: &[u8]| {
        let (headers, mut bytes) = (message(format!("content-encoding: {codings}").as_bytes()).0, packed.to_vec());
        let outcome = unpack(&headers, &mut bytes, 100);
        assert!(bytes.len() <= packed.len().max(101));
        outcome.ok().map(|()| bytes)
    };
    // These have checksums.
    for (coding, packed) in [("gzip", gzip(&plain)), ("deflate", deflated.clone())] {
        fuzz_bytes(500, &[packed], |input| undone(coding, input).inspect(|it| assert_eq!(*it, plain)).is_some());
    }
    for (coding, packed) in [("zstd", zstd::encode_all(&*plain, 1).unwrap()), ("br", b"\x0b\x02\x80hello\x03".into())] {
        fuzz_bytes(200, &[packed], |input| undone(coding, input).is_some());
    }
    let twice = gzip(&deflated);
    fuzz(500, &["deflate, GZIP", "identity,deflate,,x-gzip"], |codings| {
        undone(codings, &twice).inspect(|it| assert!([&plain, &deflated, &twice].contains(&it))).is_some()
    });
}
