//! Each run-time limit at its default: the most that it allows, one more, and far more, with the daemon's memory capped.

use std::io::{Read, Write};

use super::*;

const CONFIG: &str = r#"
sources: { app: { type: event, public: true } }
workflows:
  fetch: { steps: [{ name: a, method: GET, url: "BACKEND/{{$}}", output: 0 }] }
  hold: { steps: [{ name: a, type: callback, result_path: null }] }
  eightfold:
    steps: [{ name: a, type: pass, input: '["{{$}}{{$}}{{$}}{{$}}{{$}}{{$}}{{$}}{{$}}"]', output: 0 }]
  doubling: { steps: [{ name: a, type: pass, input: ["{{$}}", "{{$}}"], goto: a }] }
  spinning: { steps: [{ name: a, type: pass, goto: a }] }
  wrapping: { steps: [{ name: a, type: pass, input: ["{{$}}"] }] }
  items: { steps: [{ name: a, type: map, items_path: $, url: BACKEND/hang }] }
  copying: { steps: [{ name: a, type: map, items_path: $.items, url: BACKEND/hang, input: "{{$$.payload}}" }] }
  gathering: { steps: [{ name: a, type: map, items_path: $, method: GET, url: BACKEND/most, max_concurrency: 1 }] }
  recursive:
    steps:
      - { name: more, type: choice, choices: [{ when: "$[0] exists", goto: deeper }], default: bottom }
      - { name: deeper, type: workflow, workflow: recursive, input: "{{$[0]}}", end: true }
      - { name: bottom, type: pass }
"#;
const BODY: usize = 5 * MIB;

fn serve_capped(site: &Site) -> Daemon<'_> {
    serve_after(site, "ulimit -d 1048576")
}

fn nested(depth: usize) -> String {
    format!("{}{}", "[".repeat(depth), "]".repeat(depth))
}

/// A JSON document of this many MiB, which is tiny once compressed.
pub fn gzip_of_spaces(mib: usize) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(&vec![b' '; mib * MIB - 1]).and_then(|()| encoder.write_all(b"1")).unwrap();
    encoder.finish().unwrap()
}

fn start(daemon: &Daemon, workflow: &str, input: String) -> String {
    text(&post_bytes(daemon, &format!("/workflows/default/{workflow}/runs"), input).expect(202)["run_id"]).into()
}

/// The error of the run once it has ended, or else its status. It leaves the history, which is large, unread.
fn outcome(daemon: &Daemon, workflow: &str, input: String) -> String {
    let id = start(daemon, workflow, input);
    wait_until("the run to end", || {
        let runs = daemon.get(&format!("/runs?workflow=default/{workflow}&limit=100"));
        items(&runs).iter().any(|run| run["id"] == id && !run["ended_at"].is_null())
    });
    let run = daemon.get(&format!("/runs/{id}?after={}", u32::MAX));
    assert!(run["error"].is_null() || run["error_type"] == "data", "{}", run["error"]);
    run["error"].as_str().unwrap_or(text(&run["status"])).into()
}

#[track_caller]
fn assert_refused(answer: Answer, status: u16, setting: &str) {
    assert_has(text(&answer.expect(status)["detail"]), setting);
}

#[test]
fn bodies_and_their_nesting() {
    let (site, backend) = set_up(CONFIG);
    let daemon = serve_capped(&site);
    let id = daemon.start_run("default/hold", json!({}));
    let callback = format!("/callback/{}", text(&daemon.wait_run(&id, "paused")["callback_token"]));
    let (fits, bomb) = (gzip_of_spaces(5), gzip_of_spaces(1).repeat(1000));
    let post_gzip = |path, body: &[u8]| {
        Answer::to(daemon.request(Method::POST, path).header("content-encoding", "gzip").body(body.to_vec()))
    };
    for path in ["/events/app/go", &callback] {
        assert_refused(post_bytes(&daemon, path, string_of(BODY + 1)), 413, "limits.max_body_bytes");
        let unannounced = reqwest::blocking::Body::new(std::io::repeat(b'1').take(BODY as u64 + 1));
        assert_refused(post_bytes(&daemon, path, unannounced), 413, "limits.max_body_bytes");
        assert_refused(post_gzip(path, &bomb), 413, "limits.max_body_bytes");
        for depth in [101, 1_000_000] {
            assert_refused(post_bytes(&daemon, path, nested(depth)), 400, "limits.max_depth");
        }
    }
    // A terabyte is refused on its word, before any of it is sent.
    let mut stream = std::net::TcpStream::connect(daemon.url.trim_start_matches("http://")).unwrap();
    stream.write_all(b"POST /events/app/go HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000000000\r\n\r\n").unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");

    post_bytes(&daemon, "/events/app/go", string_of(BODY)).expect(202);
    post_bytes(&daemon, "/events/app/go", nested(100)).expect(202);
    post_gzip("/events/app/go", &fits).expect(202);
    post_bytes(&daemon, &callback, string_of(BODY)).expect(200);

    for (body, expected) in [
        (string_of(BODY), "completed"),
        (string_of(BODY + 1), "limits.max_body_bytes"),
        (nested(100), "completed"),
        (nested(101), "limits.max_depth"),
        (nested(1_000_000), "limits.max_depth"),
    ] {
        backend.on("/body", move |_| Reply::text(200, &body));
        assert_has(outcome(&daemon, "fetch", r#""body""#.into()), expected);
    }
    assert_eq!(outcome(&daemon, "wrapping", nested(99)), "completed");
    assert_has(outcome(&daemon, "wrapping", nested(100)), "limits.max_depth");
}

#[test]
fn config_files() {
    let site = Site::on_sqlite();
    let validate = || {
        let arguments = ["-c", r#"ulimit -d 1048576 && exec "$0" validate config"#, BINARY];
        crate::support::site::finish(&mut site.program("sh", &arguments), b"")
    };
    site.write("config/main.yaml", "#".repeat(16 * MIB));
    validate().exits(0);
    let bomb = (1..60).fold("x-0: &a0 x".into(), |text, n| format!("{text}\nx-{n}: &a{n} [*a{0}, *a{0}]", n - 1));
    for (file, setting) in [
        ("#".repeat(16 * MIB + 1), "limits.max_file_bytes"),
        (bomb, "limits.max_file_bytes"),
        (format!("x-a: {}", nested(4 * MIB)), "limits.max_depth"),
    ] {
        site.write("config/main.yaml", file);
        assert_has(validate().exits(1).stderr, setting);
    }
}

#[test]
fn payloads() {
    let (site, backend) = set_up(CONFIG);
    backend.on("/most", |_| Reply::text(200, string_of(BODY)));
    let daemon = serve_capped(&site);
    assert_eq!(outcome(&daemon, "eightfold", string_of(4 * MIB + 1)), "completed");
    assert_has(outcome(&daemon, "eightfold", string_of(4 * MIB + 2)), "limits.max_payload_bytes");
    assert_has(outcome(&daemon, "doubling", string_of(3 * MIB)), "limits.max_payload_bytes");
    let wide = json!({"items": vec![0; 10_000], "ballast": "x".repeat(4 * MIB)});
    assert_has(outcome(&daemon, "copying", wide.to_string()), "limits.max_payload_bytes");
    assert_has(outcome(&daemon, "gathering", json!(vec![0; 1000]).to_string()), "limits.max_payload_bytes");
    assert_eq!((backend.count("/hang"), backend.count("/most")), (0, 7));
}

#[test]
fn a_loop_over_a_large_payload_yields_to_others() {
    let (site, _backend) = set_up(CONFIG);
    let daemon = serve_capped(&site);
    let id = start(&daemon, "spinning", string_of(BODY));
    assert_eq!(daemon.post(&format!("/runs/{id}/cancel"), json!({})).expect(200)["status"], "cancelled");
    assert!(memory(&daemon, "VmHWM") < 300);
}

#[test]
fn items_steps_and_children() {
    let chain = |steps| (0..steps).map(|number| json!({"name": format!("s{number}"), "type": "pass"}));
    let (site, backend) = set_up(CONFIG);
    let _never = backend.hold("/hang");
    // Each round is 100 steps, and peels one level off the input.
    let mut steps: Vec<Value> = chain(97).collect();
    steps.extend([
        json!({"name": "peel", "type": "pass", "input": "{{$[0]}}"}),
        json!({"name": "more", "type": "choice", "choices": [{"when": "$ == 0", "goto": "last"}], "default": "again"}),
        json!({"name": "again", "type": "pass", "goto": "s0"}),
        json!({"name": "last", "type": "pass"}),
    ]);
    site.write("config/counted.yaml", json!({"workflows": {"counted": {"steps": steps}}}).to_string());
    let daemon = serve_capped(&site);

    assert_eq!(outcome(&daemon, "counted", nested(100).replace("[]", "[0]")), "completed");
    assert_has(outcome(&daemon, "spinning", "0".into()), "10000 steps (limits.max_steps_per_run)");

    assert_eq!(outcome(&daemon, "recursive", nested(17)), "completed");
    for depth in [18, 100] {
        let error = outcome(&daemon, "recursive", nested(depth));
        assert_has(&error, "limits.max_child_depth");
        assert_eq!(error.matches("recursive failed").count(), 1, "{error}");
    }

    let zeros = |count: usize| format!("[{}0]", "0,".repeat(count - 1));
    for count in [100_001, 1_000_000] {
        assert_has(outcome(&daemon, "items", zeros(count)), "limits.max_map_items");
    }
    assert_eq!(backend.count("/hang"), 0);
    start(&daemon, "items", zeros(100_000));
    backend.wait("/hang", 10);
}
