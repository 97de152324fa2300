//! Where a call goes: its query, and redirects.

use http::StatusCode;
use http::header::LOCATION;

use super::*;

fn redirect(backend: &Backend, from: &str, status: u16, to: &str) {
    let to = to.to_owned();
    backend.on(from, move |_| Reply::raw((StatusCode::from_u16(status).unwrap(), [(LOCATION, to.clone())])));
}

#[test]
fn a_query_is_encoded_and_added_to_the_urls_own() {
    let (site, backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - name: a
        method: GET
        url: BACKEND/a?own=1
        query:
          q: '{job="{{ input.job }}"}'
          tag: "{{ input.tags }}"
          absent: "{{ input.?nope }}"
          empty: ""
          version: 1.10
          key: ${KEY}
"#,
    );
    let site = site.env("HOOKWRIGHT_SECRET_KEY", "s3cret &=#+%41");
    backend.on("/a", |call| Reply::text(200, call.query.clone()));
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({"job": "a&b=ü #${KEY}", "tags": ["x", null, 2]}));
    let run = daemon.wait_run(&id, "completed");
    let sent: Vec<_> =
        form_urlencoded::parse(backend.all()[0].query.as_bytes()).map(|(k, v)| format!("{k}={v}")).collect();
    let expected =
        ["own=1", "empty=", "key=s3cret &=#+%41", r#"q={job="a&b=ü #${KEY}"}"#, "tag=x", "tag=2", "version=1.10"];
    assert_eq!(sent, expected);
    assert_lacks(run.to_string(), "s3cret");
}

#[test]
fn redirects_are_followed_on_the_same_origin_only() {
    let (site, backend) = set_up(
        "workflows: {w: {steps: [{name: a, url: 'BACKEND/{{ input.to }}', follow_redirects: true, headers: {X-Key: k}}]}}",
    );
    let elsewhere = Backend::start();
    [301, 302, 303, 307, 308].into_iter().for_each(|status| redirect(&backend, &format!("/{status}"), status, "there"));
    redirect(&backend, "/loop", 307, "/loop");
    redirect(&backend, "/away", 302, &elsewhere.url);
    redirect(&backend, "/sly", 302, &elsewhere.url.replace("http:", ""));
    let daemon = site.serve();
    for (status, method) in [(301, "POST"), (302, "GET"), (303, "GET"), (307, "POST"), (308, "POST")] {
        let id = daemon.start_run("default/w", json!({"to": status}));
        daemon.wait_run(&id, "completed");
        let [first, second] = &calls_of(&backend, &id)[..] else { panic!("{status} is not followed once") };
        assert_eq!((&*second.method, &*second.path, second.header("x-key")), (method, "/there", "k"));
        assert_eq!((second.body.is_empty(), key(second)), (method == "GET", key(first)));
    }
    for (to, r#type, calls) in [("loop", "3xx", 6), ("away", "data", 1), ("sly", "data", 1), ("304", "3xx", 1)] {
        let id = daemon.start_run("default/w", json!({"to": to}));
        assert_eq!(
            (text(&daemon.wait_run(&id, "failed")["error_type"]), calls_of(&backend, &id).len()),
            (r#type, calls)
        );
    }
    assert_eq!(elsewhere.all().len(), 0);
}

#[test]
fn a_result_from_the_headers_needs_no_readable_body() {
    let (site, backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - { name: head, method: HEAD, url: BACKEND/file, result: "{{ int(response.headers['content-length']) }}" }
      - { name: get, method: GET, url: BACKEND/file, result: ["{{ steps.head }}", "{{ response.headers['x-tag'] }}"] }
      - { name: read, method: GET, url: BACKEND/file, result: "{{ response.body }}", on_failure: continue }
"#,
    );
    backend.on("/file", |_| {
        Reply::raw((axum::response::AppendHeaders([("X-Tag", "a"), ("X-Tag", "b")]), vec![0xff_u8; 9]))
    });
    let daemon = site.serve();
    let run = daemon.wait_run(&daemon.start_run("default/w", json!({})), "completed");
    assert_eq!((&*backend.all()[0].method, &run["output"]["payload"]), ("HEAD", &json!([9, "a, b"])));
    assert_has(text(&run["output"]["error"]), "not UTF-8 text");
}
