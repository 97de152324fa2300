//! Events that are within the limits and make much work. The tests check their outcomes, and a benchmark their cost.

use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use super::{Daemon, Site, Value, items, json, text};

/// `BACKEND/echo` must answer with the body that it gets.
const WORKFLOWS: &str = r#"
sources:
  heavy: { type: event, public: true }
  light: { type: event, public: true }
  forge: { type: webhook, verify: gitlab, secret: "${FORGE}" }
workflows:
  light: { source: light, steps: [{ name: a, type: pass }] }
  push: { source: forge, steps: [{ name: a, url: BACKEND/echo, input: "{{$.ref}}", result_path: $.ref }] }
  form: { source: heavy, events: form, steps: [{ name: a, url: BACKEND/echo, encoding: form }] }
  descent: { source: heavy, events: descent, steps: [{ name: a, type: pass, input: "{{$..id}}" }] }
  product: { source: heavy, events: product, steps: [{ name: a, type: pass, input: "{{$..*..*..*..*..*..*..none}}" }] }
  pattern: { source: heavy, events: pattern, steps: [{ name: a, type: pass, input: "{{$.all[?match(@, $.one)]}}" }] }
  patterns: { source: heavy, events: patterns, steps: [{ name: a, type: pass, input: "{{$[?match(@, @)]}}" }] }
  loops: { source: heavy, events: loops, steps: [{ name: a, type: pass, if: "input.all(a, input.all(b, a + b >= 0)) || true" }] }
  lists: { source: heavy, events: lists, steps: [{ name: a, type: pass, input: "{{ input.map(a, input.map(b, [a])) }}" }] }
  text: { source: heavy, events: text, steps: [{ name: a, type: pass, input: "{{ input.replace('', input) }}" }] }
  sensitive:
    source: heavy
    events: sensitive
    steps: [{ name: a, url: BACKEND/echo, sensitive: true }, { name: b, type: pass, input: "{{$[::2]}}" }]
  lookups:
    source: heavy
    events: lookups
    steps: [{ name: a, type: choice, choices: [{ when: "$.id == 1", goto: a }], default: a }]
  map:
    source: heavy
    events: map
    steps: [{ name: a, type: map, items_path: $.items, url: BACKEND/echo, input: ["{{$}}", "{{$$.payload.tag}}"] }]
"#;

const TOKEN: &str = "a-made-up-token";

pub fn prepare(site: Site, backend: &str) -> Site {
    let step = r#"{ name: a, url: BACKEND/echo, input: "{{$.tag}}", result_path: $.answer }"#;
    let shared = (0..30).map(|at| format!("  shared-{at}: {{ source: heavy, events: shared, steps: [{step}] }}\n"));
    site.write("config/strain.yaml", format!("{WORKFLOWS}{}", String::from_iter(shared)).replace("BACKEND", backend));
    site.env("HOOKWRIGHT_SECRET_FORGE", TOKEN)
}

pub struct Strain {
    pub r#type: &'static str,
    pub payload: Value,
    /// `completed`, or the limit that the error names.
    pub outcome: &'static str,
}

/// Most come close to `bytes`, and none is larger.
pub fn strains(bytes: usize) -> Vec<Strain> {
    let ballast = "x".repeat(bytes * 9 / 10);
    let nested = |core: &str| (0..90).fold(json!(core), |inner, _| json!({"id": inner}));
    let numbered = |count: usize, text: fn(usize) -> String| (0..count).map(text).collect();
    [
        ("form", json!({"k".repeat(bytes / 4): vec![0; bytes / 4]}), "limits.max_payload_bytes"),
        ("descent", nested(&ballast), "limits.max_payload_bytes"),
        ("product", nested(""), "limits.max_expression_cost"),
        ("pattern", json!({"one": "[a-z]{1,30}", "all": vec!["word"; bytes / 50]}), "completed"),
        ("patterns", numbered(bytes / 20, |at| format!("a{{9}}{at}")), "limits.max_expression_cost"),
        ("loops", json!(vec![1; bytes / 4]), "limits.max_expression_cost"),
        ("lists", json!(vec![1; bytes / 4]), "limits.max_expression_cost"),
        ("text", json!(ballast), "limits.max_expression_cost"),
        ("sensitive", numbered(bytes / 12, |at| format!("t/{at:07}")), "completed"),
        ("map", json!({"tag": 1, "items": vec![0; bytes / 2500], "ballast": ballast}), "completed"),
        ("lookups", json!({"id": 1, "\n".repeat(bytes / 3): 1}), "limits.max_steps_per_run"),
        ("shared", json!({"tag": 1, "ballast": ballast, "echo": TOKEN}), "completed"),
    ]
    .map(|(r#type, payload, outcome)| Strain { r#type, payload, outcome })
    .into()
}

impl Strain {
    /// Returns the ids of its runs.
    pub fn send(&self, daemon: &Daemon) -> Vec<String> {
        let request = daemon.request(http::Method::POST, &format!("/events/heavy/{}", self.r#type));
        let accepted = super::daemon::Answer::to(request.json(&self.payload)).expect(202);
        items(&accepted["runs"]).iter().map(|id| text(id).into()).collect()
    }
}

/// A push of this many bytes, with the source's token.
pub fn push(daemon: &Daemon, bytes: usize) -> super::daemon::Answer {
    let request = daemon.request(http::Method::POST, "/webhooks/forge").header("x-gitlab-token", TOKEN);
    super::daemon::Answer::to(request.body(format!(r#"{{"ref":"main","diff":"{}"}}"#, "x".repeat(bytes - 24))))
}

/// Each announces a webhook of 24 MiB, and sends all of it but the end, or as much as the daemon takes.
pub fn strangers(daemon: &Daemon, count: usize) -> Vec<TcpStream> {
    const BYTES: usize = 24 << 20;
    let (address, spaces) = (daemon.url.trim_start_matches("http://"), [b' '; 1 << 16]);
    let begin = |_| {
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "POST /webhooks/forge HTTP/1.1\r\nHost: a\r\nContent-Length: {BYTES}\r\n\r\n").unwrap();
        stream.set_nonblocking(true).unwrap();
        (stream, BYTES - 1)
    };
    let (mut all, mut last_taken): (Vec<_>, _) = ((0..count).map(begin).collect(), Instant::now());
    while last_taken.elapsed() < Duration::from_millis(100) {
        for (stream, left) in &mut all {
            if let Ok(taken @ 1..) = stream.write(&spaces[..spaces.len().min(*left)]) {
                (*left, last_taken) = (*left - taken, Instant::now());
            }
        }
    }
    all.into_iter().map(|(stream, _)| stream).collect()
}
