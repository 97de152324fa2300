//! What backends answer: charsets, content encodings, and bytes or headers that are not quite right.

use std::io::{BufRead, BufReader, Read, Write};

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};

use super::run;
use crate::support::*;

const CONFIG: &str = r#"
sources: { app: { type: event } }
handlers: { deliver: { source: app, url: BACKEND/a } }
workflows:
  keeps: { steps: [{ name: a, url: BACKEND/a, retry: { max: 1 } }] }
  drops: { steps: [{ name: a, url: BACKEND/a, result_path: null }] }
  drops-each: { steps: [{ name: a, type: map, items_path: $, url: BACKEND/a, result_path: null }] }
"#;
const JSON: &str = "application/json";

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).and_then(|()| encoder.finish()).unwrap()
}

fn deflate(plain: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).and_then(|()| encoder.finish()).unwrap()
}

fn answer_with(backend: &Backend, (r#type, coding, body): (&'static str, &'static str, Vec<u8>)) {
    backend.on("/a", move |_| Reply::raw(([("content-type", r#type), ("content-encoding", coding)], body.clone())));
}

#[test]
fn an_answer_is_read_in_its_charset_and_its_content_encoding() {
    let backend = Backend::start();
    let site = Site::with_config(CONFIG, &backend);
    let daemon = site.serve();
    let cases = [
        (("application/json; charset=ISO-8859-15", "identity", b"[\"5 \xa4\"]".to_vec()), json!(["5 €"])),
        (("text/plain; Charset=\"UTF-16LE\"", "identity", b"h\0\xe9\0".to_vec()), json!("hé")),
        ((JSON, "gzip", [gzip(b"[1,"), gzip(b"2]")].concat()), json!([1, 2])),
        ((JSON, "deflate", deflate(b"[3]")), json!([3])),
        ((JSON, "deflate, GZIP", gzip(&deflate(b"[4]"))), json!([4])),
        ((JSON, "zstd", zstd::encode_all(&b"[5]"[..], 1).unwrap()), json!([5])),
        // One uncompressed block, and the empty last one.
        ((JSON, "br", b"\x0b\x01\x80[6]\x03".to_vec()), json!([6])),
        (("text/plain", "identity", b"4021e87".to_vec()), json!("4021e87")),
        (("text/plain", "identity", b"{\"id\": 7}".to_vec()), json!({"id": 7})),
        ((JSON, "identity", b"8".to_vec()), json!(8)),
    ];
    for (answer, expected) in cases {
        answer_with(&backend, answer);
        assert_eq!(run(&daemon, "keeps", json!({}), "completed")["output"], expected);
    }
}

#[test]
fn an_answer_that_cannot_be_read_fails_its_step_unless_it_is_thrown_away() {
    let backend = Backend::start();
    let site = Site::with_config(CONFIG, &backend).env("HOOKWRIGHT_LIMITS__MAX_BODY_BYTES", 1000);
    let daemon = site.serve();
    let cases = [
        (("image/png", "identity", b"\x89PNG\xff".to_vec()), "is not UTF-8 text"),
        ((JSON, "identity", b"[\0]\0".to_vec()), "is not UTF-8 text"),
        (("text/plain; charset=klingon", "identity", b"a".to_vec()), "charset is not known"),
        ((JSON, "compress", b"{}".to_vec()), "Content-Encoding"),
        ((JSON, "gzip", gzip(b"[1, 2, 3]")[..15].to_vec()), "not valid gzip"),
        ((JSON, "gzip", gzip(&[b' '; 1001])), "limits.max_body_bytes"),
        ((JSON, "identity", [[b'['; 101], [b']'; 101]].concat()), "limits.max_depth"),
    ];
    for (answer, reason) in cases {
        answer_with(&backend, answer);
        let failed = run(&daemon, "keeps", json!({}), "failed");
        assert_has(text(&failed["error"]), reason);
        assert_eq!(failed["error_type"], "data");
        for workflow in ["drops", "drops-each"] {
            assert_eq!(run(&daemon, workflow, json!([1, 2]), "completed")["output"], json!([1, 2]));
        }
        daemon.wait_run(&daemon.send("app", "go", json!({})), "completed");
    }
}

#[test]
fn headers_that_a_client_should_put_up_with_do_not_fail_a_call() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let site = Site::new();
    site.write("config/main.yaml", CONFIG.replace("BACKEND", &format!("http://{}", listener.local_addr().unwrap())));
    let daemon = site.serve();
    for odd in ["X-Folded: a\r\n b\r\n".into(), "X-Spaced : a\r\n".into(), "X-Bare: a\n".into(), "X: y\r\n".repeat(200)]
    {
        let id = daemon.start_run("default/keeps", json!("the end"));
        let (stream, _) = listener.accept().unwrap();
        let mut reader = BufReader::new(&stream);
        assert!(reader.by_ref().split(b'"').any(|part| part.unwrap() == b"the end"));
        write!(&stream, "HTTP/1.1 200 OK\r\n{odd}Connection: close\r\nContent-Length: 3\r\n\r\n[1]").unwrap();
        assert_eq!(daemon.wait_run(&id, "completed")["output"], json!([1]), "{odd}");
    }
}
