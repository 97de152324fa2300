//! `poll` and `pages`.

use std::collections::HashSet;

use http::header::LINK;

use super::*;

fn parameter(call: &Request, name: &str) -> Option<String> {
    form_urlencoded::parse(call.query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into())
}

fn page_of(call: &Request) -> u32 {
    parameter(call, "page").map_or(1, |page| page.parse().unwrap())
}

/// Five pages of two items, as GitHub links them.
fn linked_page(call: &Request) -> Reply {
    let page = page_of(call);
    let next = (page < 5)
        .then(|| [(LINK, format!("<{}?page={}>; rel=\"next\", <?page=5>; rel=\"last\"", call.path, page + 1))]);
    Reply::raw((next, axum::Json(json!([2 * page - 1, 2 * page]))))
}

fn pages_asked(backend: &Backend, path: &str) -> Vec<u32> {
    backend.requests(path).iter().map(page_of).collect()
}

fn keys(calls: &[Request]) -> usize {
    calls.iter().map(key).collect::<HashSet<_>>().len()
}

const LIST: &str =
    "workflows: {w: {steps: [{name: list, method: GET, url: BACKEND/list, pages: {}, retry: {max: 2, interval: 0}}]}}";

fn all_ten() -> Value {
    (1..=10).collect()
}

#[test]
fn each_page_has_its_own_key_and_its_own_retries() {
    let (site, backend) = set_up(LIST);
    site.configure(&LIST.replace("BACKEND", &backend.url.replace("//", "//me:pass@")), &backend);
    backend.on("/list", |call| if attempt(call) == 1 { Reply::text(503, "busy") } else { linked_page(call) });
    let daemon = site.serve();
    assert_eq!(daemon.wait_run(&daemon.start_run("default/w", json!({})), "completed")["output"], all_ten());
    let calls = backend.all();
    assert_eq!((pages_asked(&backend, "/list"), keys(&calls)), (vec![1, 1, 2, 2, 3, 3, 4, 4, 5, 5], 5));
    assert!(calls.chunks(2).all(|pair| key(&pair[0]) == key(&pair[1])));
    assert!(calls.iter().all(|call| call.header("authorization") == "Basic bWU6cGFzcw=="));
}

#[test]
fn a_crash_and_a_redrive_go_on_from_the_saved_pages() {
    let (site, backend) = set_up(LIST);
    let gate = Gate::default();
    let held = gate.clone();
    backend.on("/list", move |call| match page_of(call) {
        3 => linked_page(call).after(&held),
        4 => Reply::text(500, "down"),
        _ => linked_page(call),
    });
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    backend.wait("/list", 3);
    assert_has(site.ok(&["runs", "show", &id]), "Page 3 is under way");
    let daemon = daemon.crash_and_restart();
    backend.wait("/list", 4);
    gate.open();
    assert_has(text(&daemon.wait_run(&id, "failed")["error"]), "page 4: HTTP 500");
    backend.on("/list", linked_page);
    steer(&daemon, &id, "redrive").expect(200);
    assert_eq!(daemon.wait_run(&id, "completed")["output"], all_ten());
    assert_eq!((pages_asked(&backend, "/list"), keys(&backend.all())), (vec![1, 2, 3, 3, 4, 4, 4, 5], 5));
}

#[test]
fn too_many_pages_are_never_a_short_list_and_saved_ones_count_only_for_their_own_list() {
    let (site, backend) = set_up(&LIST.replace("{}", "{max: 3}"));
    ["/list", "/other"].into_iter().for_each(|path| backend.on(path, linked_page));
    let daemon = site.serve();
    let ids = [(); 2].map(|()| daemon.start_run("default/w", json!({})));
    for id in &ids {
        assert_has(text(&daemon.wait_run(id, "failed")["error"]), "more than 3 pages");
    }
    let configs = [LIST.replace("{}", "{max: 5}"), LIST.replace("/list", "/other")];
    for ((id, config), expected) in ids.iter().zip(configs).zip([&[3, 4, 5][..], &[1, 2, 3, 4, 5]]) {
        reconfigure(&site, &daemon, &backend, &config);
        redrive_latest(&daemon, id).expect(200);
        assert_eq!(daemon.wait_run(id, "completed")["output"], all_ten());
        assert_eq!(calls_of(&backend, id)[3..].iter().map(page_of).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_next_page_elsewhere_gets_no_request() {
    let ((site, backend), elsewhere) = (set_up(LIST), Backend::start());
    let link = format!("<{}/list>; rel=next", elsewhere.url);
    backend.on("/list", move |_| Reply::raw(([(LINK, link.clone())], "[1]")));
    let daemon = site.serve();
    let run = daemon.wait_run(&daemon.start_run("default/w", json!({})), "failed");
    assert_has(text(&run["error"]), "another scheme, host or port");
    assert_eq!((text(&run["error_type"]), elsewhere.all().len()), ("data", 0));
}

#[test]
fn each_item_of_a_map_pages_by_its_own_cursor() {
    let (site, backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - name: members
        type: map
        items_path: input
        max_concurrency: 2
        method: GET
        url: BACKEND/members?cursor=0
        query: { of: "{{ item }}" }
        pages: { items: "{{ response.body.members }}", query: { cursor: "{{ response.body.next }}" } }
"#,
    );
    backend.on("/members", |call| {
        let [of, at] = ["of", "cursor"].map(|name| parameter(call, name).unwrap().parse::<u32>().unwrap());
        let next = if at + 1 < of { (at + 1).to_string() } else { String::new() };
        Reply::json(json!({"members": (at != 1).then(|| [format!("{of}.{at}")]), "next": next}))
    });
    let daemon = site.serve();
    let run = daemon.wait_run(&daemon.start_run("default/w", json!([4, 1, 2])), "completed");
    assert_eq!(run["output"], json!([["4.0", "4.2", "4.3"], ["1.0"], ["2.0"]]));
    assert_eq!((backend.all().len(), keys(&backend.all())), (7, 7));
}

#[test]
fn a_poll_times_out_for_good_and_a_redrive_gives_it_as_many_rounds_again() {
    let (site, backend) = set_up(
        r#"
workflows:
  w:
    steps:
      - name: job
        method: GET
        url: BACKEND/job
        poll: { until: response.body.round == 5, interval: 50ms, max: 3 }
        result: "{{ response.body.round }}"
        retry: { interval: 0 }
"#,
    );
    backend.on("/job", |call| Reply::json(json!({"round": call.earlier})));
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    let run = daemon.wait_run(&id, "failed");
    assert_eq!((text(&run["error_type"]), backend.count("/job")), ("timeout", 3));
    assert!(millis(&run["ended_at"]) - millis(&run["created_at"]) >= 100, "{run}");
    steer(&daemon, &id, "redrive").expect(200);
    assert_eq!(daemon.wait_run(&id, "completed")["output"], 5);
    assert_eq!(keys(&backend.all()), 5);
}

#[test]
fn a_poll_between_rounds_survives_a_crash_and_shows_when_it_is_due() {
    let (site, backend) = set_up(
        "workflows: {w: {steps: [{name: job, url: BACKEND/job, poll: {until: response.body.done, interval: 1h}}]}}",
    );
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({"done": false}));
    let round = |daemon: &Daemon| daemon.get(&format!("/runs/{id}"))["rounds"].get(0).cloned();
    let before = wait_for("the second round", || round(&daemon));
    let daemon = daemon.crash_and_restart();
    assert_eq!((&before["round"], round(&daemon)), (&json!(2), Some(before.clone())));
    assert_has(site.ok(&["runs", "show", &id]), "Round 2 is due at");
    steer(&daemon, &id, "cancel").expect(200);
    assert_eq!((round(&daemon), backend.count("/job")), (None, 1));
}

#[test]
fn now_is_the_same_for_all_pages_of_a_list() {
    let (site, backend) = set_up(&LIST.replace("pages:", "headers: {Since: '{{ now }}'}, pages:"));
    backend
        .on("/list", |call| if matches!(call.earlier, 2 | 3) { Reply::text(500, "down") } else { linked_page(call) });
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    daemon.wait_run(&id, "failed");
    steer(&daemon, &id, "redrive").expect(200);
    daemon.wait_run(&id, "completed");
    assert_eq!(backend.all().iter().map(|call| call.header("since")).collect::<HashSet<_>>().len(), 1);
}

#[test]
fn a_list_that_has_ended_is_read_again_only_if_a_newer_definition_changes_it() {
    let config = |terms: &str| LIST.replace("pages: {}", terms);
    let (site, backend) = set_up(&config("pages: {}, output: '{{ payload[0].n }}'"));
    backend.on("/list", linked_page);
    let daemon = site.serve();
    let id = daemon.start_run("default/w", json!({}));
    for (terms, status, calls) in [
        ("pages: {}, output: '{{ payload[1].n }}'", "failed", 5),
        ("pages: {items: \"response.body.map(n, {'n': n})\"}, output: '{{ payload[1].n }}'", "completed", 10),
    ] {
        daemon.wait_run(&id, "failed");
        reconfigure(&site, &daemon, &backend, &config(terms));
        redrive_latest(&daemon, &id).expect(200);
        daemon.wait_run(&id, status);
        assert_eq!(backend.count("/list"), calls);
    }
}
