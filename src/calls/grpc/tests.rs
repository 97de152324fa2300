mod fuzz;

use std::io::Read;

use bytes::Bytes;
use http_body_util::Full;

use super::*;

type Fields<'a> = &'a [(&'static str, &'static str)];

const GRPC: Fields = &[("content-type", "application/grpc+proto")];
const GZIP: Fields = &[("content-type", "application/grpc"), ("grpc-encoding", "gzip")];
const OK: Fields = &[("grpc-status", "0")];
const MAX_BYTES: usize = 100;

fn header_map(fields: Fields) -> HeaderMap {
    fields.iter().map(|&(name, value)| (name.parse().unwrap(), HeaderValue::from_static(value))).collect()
}

async fn read(status: u16, headers: Fields<'_>, body: &[u8], trailers: Fields<'_>) -> Result<Vec<u8>, GrpcError> {
    let trailers = (!trailers.is_empty()).then(|| Ok(header_map(trailers)));
    let body = Full::new(Bytes::copy_from_slice(body)).with_trailers(std::future::ready(trailers));
    let mut response = http::Response::builder().status(status).body(reqwest::Body::wrap(body)).unwrap();
    *response.headers_mut() = header_map(headers);
    let allowance = crate::calls::Allowance::new(MAX_BYTES);
    read_response(response, Reading { max_bytes: MAX_BYTES, is_needed: true, portion: &mut allowance.portion() })
        .await
        .map(Option::unwrap)
}

#[track_caller]
fn status_of<T: std::fmt::Debug>(result: Result<T, GrpcError>) -> (u16, String) {
    match result {
        Err(GrpcError::Status { http_status, message }) => (http_status, message),
        other => panic!("expected a status, got {other:?}"),
    }
}

#[tokio::test]
async fn a_message_travels_behind_its_length() {
    assert_eq!(frame(b"abc").unwrap(), b"\0\0\0\0\x03abc");
    assert_eq!(read(200, GRPC, b"\0\0\0\0\x03abc", OK).await.unwrap(), b"abc");
    assert_eq!(read(200, GRPC, b"\0\0\0\0\0", OK).await.unwrap(), b"");
}

#[tokio::test]
async fn an_oversized_message_is_refused_on_its_prefix_alone() {
    assert!(matches!(read(200, GRPC, &[0, 0, 0, 0, 101], OK).await, Err(GrpcError::TooLarge)));
}

#[tokio::test]
async fn a_gzip_message_is_unpacked_up_to_the_limit() {
    let packed = |length: usize| {
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(&*vec![7; length], Default::default()).read_to_end(&mut packed).unwrap();
        [&[1], &frame(&packed).unwrap()[1..]].concat()
    };
    assert_eq!(read(200, GZIP, &packed(MAX_BYTES), OK).await.unwrap(), [7; MAX_BYTES]);
    assert!(matches!(read(200, GZIP, &packed(MAX_BYTES + 1), OK).await, Err(GrpcError::TooLarge)));
    // The header only says how a message is packed if it is.
    assert_eq!(read(200, GZIP, b"\0\0\0\0\x01a", OK).await.unwrap(), b"a");
}

#[tokio::test]
async fn a_response_that_breaks_the_protocol_is_explained() {
    let cases: [(Fields, &[u8], Fields, &str); 8] = [
        (GRPC, b"", OK, "without a whole message"),
        (GRPC, b"\0\0\0", OK, "without a whole message"),
        (GRPC, b"\0\0\0\0\x03ab", OK, "without a whole message"),
        (GRPC, b"\0\0\0\0\x01a\0\0\0\0\x01b", OK, "more than one message"),
        (GRPC, b"\x01\0\0\0\x01a", OK, "not with gzip"),
        (GZIP, b"\x01\0\0\0\x01a", OK, "not valid gzip"),
        (GRPC, b"\0\0\0\0\x01a", &[], "without a status"),
        (&[("content-type", "text/html")], b"<html>", &[], "content type \"text/html\""),
    ];
    for (headers, body, trailers, expected) in cases {
        let result = read(200, headers, body, trailers).await;
        assert!(matches!(&result, Err(GrpcError::Malformed(fault)) if fault.contains(expected)), "{result:?}");
    }
}

#[tokio::test]
async fn an_error_status_counts_in_the_headers_or_after_a_message() {
    let failed = &[("grpc-status", "5"), ("grpc-message", "no caf%C3%A9 is 100% open")];
    let expected = (404, "gRPC NOT_FOUND: no café is 100% open".to_owned());
    assert_eq!(status_of(read(200, failed, b"", &[]).await), expected);
    assert_eq!(status_of(read(200, GRPC, b"\0\0\0\0\x01a", failed).await), expected);
}

#[tokio::test]
async fn an_http_error_keeps_its_own_status() {
    let expected = (502, "HTTP 502 Bad Gateway in place of a gRPC response".to_owned());
    assert_eq!(status_of(read(502, &[], b"upstream is down", &[]).await), expected);
}

#[test]
fn codes_follow_the_standard_http_mapping() {
    let status =
        |code: u16| status_of(check_status(&HeaderMap::from_iter([("grpc-status".parse().unwrap(), code.into())])));
    let mapped: Vec<_> = (1..=16).map(|code| status(code).0).collect();
    assert_eq!(mapped, [499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401]);
    assert_eq!(status(99), (500, "gRPC UNKNOWN".to_owned()));
}

#[test]
fn a_timeout_is_rounded_up_and_fits_eight_digits() {
    assert_eq!(timeout_header(Duration::from_micros(1500)), "2m");
    assert_eq!(timeout_header(Duration::from_secs(100_000)), "100000S");
    assert_eq!(timeout_header(Duration::MAX), "99999999S");
}

#[test]
fn the_method_goes_after_any_path_in_the_url() {
    let url = |base: &str| method_url(&base.parse().unwrap(), "/a.B/C").to_string();
    assert_eq!(url("http://orders.example:50051"), "http://orders.example:50051/a.B/C");
    assert_eq!(url("https://gateway.example/orders/"), "https://gateway.example/orders/a.B/C");
}
