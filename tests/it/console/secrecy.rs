//! What the console and its operations do not tell.

use http::Method;

use super::lists::order;
use super::{MARKUP, Session, all, header, run_until, shop, words};
use crate::support::{Backend, Reply, Site, assert_has, assert_lacks, items, json, text};

#[test]
fn another_teams_run_is_the_same_as_one_that_does_not_exist() {
    let (_backend, site) = shop();
    let daemon = site.serve();
    let (theirs, own) =
        (order(&daemon, 1, 500, "eu"), run_until(&daemon, "shop/refund", json!({"order": 1}), "paused"));
    let (ada, token) = (Session::of(&daemon, "ada"), daemon.token_for("ada"));
    let answers = |id: &str| {
        let pages = ["", "/calls", "/data/0", "/test", "/calls/0/request", "/gates/1/0"]
            .map(|it| ada.get(&format!("/ui/runs/{id}{it}")));
        let verbs = ["cancel", "redrive", "rerun", "skip", "steps/charge/approve"];
        let forms = verbs.map(|verb| ada.post(&format!("/ui/runs/{id}/{verb}"), &[("reason", "why")]));
        let body = |verb| if verb == "skip" { json!({"reason": "why"}) } else { json!({}) };
        let posts =
            verbs.map(|verb| daemon.call_as(&token, Method::POST, &format!("/runs/{id}/{verb}"), Some(&body(verb))));
        let reads =
            ["", "/calls", "/test"].map(|it| daemon.call_as(&token, Method::GET, &format!("/runs/{id}{it}"), None));
        let all = pages.iter().chain(&forms).chain(&posts).chain(&reads);
        Vec::from_iter(all.map(|answer| (answer.status, words(&answer.text).replace(id, "ID"))))
    };
    let of_none = answers("0123456789abcdef");
    assert!(of_none.iter().all(|(status, _)| *status == 404), "{of_none:?}");
    assert_eq!([answers(&theirs), answers(&theirs[..15])], [of_none.clone(), of_none]);
    // Both runs start with this.
    assert_has(ada.page(&format!("/ui/runs/{}", &own[..2])), &own);
    assert_eq!(items(&daemon.get("/refusals"))[0]["missing"], json!(["workflow:shop:order:read"]));
}

#[test]
fn only_an_action_of_this_session_makes_a_notice_and_only_for_its_own_page() {
    let (_backend, site) = shop();
    let daemon = site.serve();
    let page = format!("/ui/runs/{}", run_until(&daemon, "shop/refund", json!({"order": 1}), "paused"));
    let (ada, bo) = (Session::of(&daemon, "ada"), Session::of(&daemon, "bo"));
    assert_lacks(ada.page(&format!("{page}?done=approved")), "notice");
    let answer = ada.post(&format!("{page}/steps/pay_back/approve"), &[("field:cents", "5")]);
    assert_has(ada.follow(&answer), "Your approval is counted.");
    assert_lacks(bo.follow(&answer), "notice");
    let notice = header(&answer, "set-cookie").split(';').next().unwrap();
    let with_notice = Session { cookie: format!("{}; {notice}", ada.cookie), ..ada.clone() };
    assert_lacks(with_notice.page("/ui/runs"), "notice");
    assert_has(header(&with_notice.get(&page), "set-cookie"), "hookwright_notice=; Path=/ui; Max-Age=0");
}

#[test]
fn the_request_that_a_gate_shows_is_the_one_that_is_sent_but_for_secrets_and_sensitive_values() {
    let yaml = r#"
workflows:
  w:
    steps:
      - { name: login, url: BACKEND/login, sensitive: true }
      - name: go
        requires_approval: true
        url: BACKEND/go/{{ input.who }}
        headers: { X-Key: "${KEY}" }
        input: { session: "{{ steps.login.session }}", packed: "{{ base64.encode(bytes(steps.login.session)) }}", who: "{{ input.who }}", by: "{{ approvals.go.by }}" }
  each: { steps: [{ name: go, requires_approval: true, type: map, items: "{{ input }}", url: "BACKEND/drop/{{ item }}" }] }
  hidden: { steps: [{ name: go, requires_approval: true, sensitive: true, url: BACKEND/hidden }] }
  unfit: { steps: [{ name: go, requires_approval: true, url: "BACKEND/{{ input.missing }}" }] }
"#;
    let backend = Backend::start();
    backend.on("/login", |_| Reply::json(json!({"session": "a-private-session"})));
    let site = Site::with_config(yaml, &backend).env("HOOKWRIGHT_SECRET_KEY", "opensesame-opensesame");
    let daemon = site.serve();
    let owner = Session::of(&daemon, "owner");
    let run = run_until(&daemon, "default/w", json!({"who": "ö"}), "paused");
    let (page, body) = (owner.reads("/ui/approvals"), owner.get(&format!("/ui/runs/{run}/gates/2/0")).expect(200));
    ["/go/%C3%B6", "x-key : ${KEY}"].into_iter().for_each(|part| assert_has(&page, part));
    ["opensesame", "a-private", "YS1wcml2"].into_iter().for_each(|part| assert_lacks(&page, part));
    owner.acts(&format!("/ui/runs/{run}/steps/go/approve"), &[]);
    let sent = backend.wait("/go/%C3%B6", 1).remove(0);
    assert_has(page, sent.header("idempotency-key"));
    assert_eq!((&body["who"], &body["by"]), (&sent.json()["who"], &sent.json()["by"]));

    run_until(&daemon, "default/hidden", json!({}), "paused");
    assert_has(owner.reads("/ui/approvals"), "so no body that it sends is shown");
    run_until(&daemon, "default/each", json!(Vec::from_iter(0..40)), "paused");
    run_until(&daemon, "default/unfit", json!({}), "paused");
    let page = owner.reads("/ui/approvals");
    assert_eq!(all(r"/drop/(\d+)", &page), ["0", "1", "2"]);
    ["40 requests , starting with", "this request cannot be made"].into_iter().for_each(|part| assert_has(&page, part));
}

#[test]
fn what_senders_and_people_write_stays_text_on_every_page() {
    let (_backend, site) = shop();
    let daemon = site.serve();
    let admin = Session::of(&daemon, "on-call");
    let payload = json!({"id": MARKUP, "customer": MARKUP, "cents": 500, "region": MARKUP, "after": MARKUP});
    let runs = [("app", "order.placed"), ("github", "push")]
        .map(|(source, r#type)| daemon.send(source, r#type, payload.clone()));
    runs.iter().zip(["failed", "paused"]).for_each(|(run, status)| _ = daemon.wait_run(run, status));
    admin.acts("/ui/events/send", &[("source", "app"), ("type", MARKUP), ("payload", &payload.to_string())]);
    let (encoded, event) =
        (String::from_iter(form_urlencoded::byte_serialize(MARKUP.as_bytes())), daemon.get("/events")[0]["id"].take());
    daemon.post(&format!("/events/{}/x", encoded.replace('+', "%20")), json!({})).expect(404);
    let paths = format!(
        "/ui /ui/runs /ui/runs?search={encoded} /ui/runs/{0} /ui/runs/{1} /ui/runs/{1}/calls /ui/approvals /ui/workflows/shop/order \
         /ui/events /ui/events/{2} /ui/events/refused",
        runs[0],
        runs[1],
        text(&event)
    );
    let refused = admin.post("/ui/workflows/shop/refund/start", &[("field:lines", MARKUP), ("input", MARKUP)]).text;
    for page in paths.split(' ').map(|path| admin.page(path)).chain([refused]) {
        assert_has(words(&page), MARKUP);
        ["<script>", "<img src=x"].into_iter().for_each(|part| assert_lacks(&page, part));
    }
}
