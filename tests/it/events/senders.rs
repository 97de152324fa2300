//! Bodies, queries, headers, probes, `split` and `reply`.

use super::*;
use crate::services::providers::{mac, unix_now};

const KEY: &str = "shared-with-the-sender";
const BEARER: (&str, &str) = ("authorization", "Bearer shared-with-the-sender");
const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");
const CONFIG: &str = r#"
sources:
  any: { type: webhook, verify: token, secret: "${KEY}", headers: [X-Team] }
  alerts: { type: webhook, verify: token, secret: "${KEY}", split: "{{ input.alerts }}", event_type: input.status }
  chat: { type: webhook, verify: slack, secret: "${KEY}" }
  closed: { type: event }
workflows:
  any: { source: any, steps: [{ name: tell, type: pass, input: "{{ [input, event.query, event.headers] }}" }] }
  page: { source: alerts, events: firing, steps: [{ name: keep, type: pass }] }
  mention: { source: chat, events: [app_mention, block_actions], steps: [{ name: keep, type: pass }] }
  access: { source: chat, events: /access, reply: "Asked for {{ input.text }}", steps: [{ name: keep, type: pass }] }
  a_first: { source: app, filter: has(input.n), reply: { run: "{{ run.id }}", half: "{{ 10 / input.n }}" }, steps: [{ name: keep, type: pass }] }
  as_xml: { source: closed, reply: "<Say to='{{ input }}'/>", steps: [{ name: keep, type: pass }] }
  b_second: { source: app, reply: second, steps: [{ name: keep, type: pass }] }
"#;

fn site() -> Site {
    site_with(CONFIG, &Backend::start()).env("HOOKWRIGHT_SECRET_KEY", KEY)
}

#[test]
fn a_body_is_read_by_its_content_type_unless_it_is_json() {
    let site = site();
    let daemon = site.serve();
    let send = |r#type, body: &[u8]| post(&daemon, "/webhooks/any", &[BEARER, ("content-type", r#type)], body);
    for (r#type, body, payload) in [
        (FORM.1, &b"a=1+%2B+1&b=caf%C3%A9&b=&c\r\n"[..], json!({"a": "1 + 1", "b": ["café", ""], "c": ""})),
        (FORM.1, br#"{"a": "b=c"}"#, json!({"a": "b=c"})),
        ("text/plain", b"[1]", json!([1])),
        ("text/plain", b"disk full\n", json!("disk full\n")),
        ("Text/Plain; charset=\"ISO-8859-1\"", b"caf\xe9", json!("café")),
        ("application/atom+xml", b"\xef\xbb\xbf<feed/>", json!("<feed/>")),
        ("application/json", b"", json!({})),
        ("image/png", b" \r\n", json!({})),
    ] {
        assert_eq!(logged(&daemon, &send(r#type, body).expect(200))["payload"], payload, "{type}");
    }
    for (r#type, body, cause) in [
        (FORM.1, &br#"{"cut": "#[..], "not valid JSON"),
        ("text/plain", b" [1, 2", "starts with { or ["),
        ("application/json", b"a=1", "not valid JSON"),
        ("application/octet-stream", b"a=1", "needs the Content-Type of text"),
        ("text/plain", b"caf\xe9", "name its charset"),
    ] {
        assert_has(text(&send(r#type, body).expect(400)["detail"]), cause);
    }
    assert_eq!(items(&daemon.get("/events")).len(), 8);
}

#[test]
fn the_query_and_the_listed_headers_reach_the_run_and_no_secret_is_kept_with_them() {
    let site = site();
    let daemon = site.serve();
    let headers = [BEARER, ("X-TEAM", "db"), ("x-team", "web"), ("x-other", "dropped")];
    let accepted =
        post(&daemon, &format!("/webhooks/any?env=a+b&n=1&n=2&note={KEY}&Access_Token=unknown-to-us"), &headers, "{}")
            .expect(200);
    let seen = output_of(&daemon, text(&accepted["runs"][0]));
    assert_eq!((&seen[1]["env"], &seen[1]["n"]), (&json!("a b"), &json!(["1", "2"])));
    assert_eq!(seen[2], json!({"x-team": "db, web"}));
    let event = logged(&daemon, &accepted);
    assert_eq!((&event["query"], &event["headers"]), (&seen[1], &seen[2]));
    [KEY, "unknown-to-us"].into_iter().for_each(|key| assert_lacks(event.to_string(), key));

    let bare = Answer::to(daemon.request(Method::PUT, "/webhooks/any").bearer_auth(KEY)).expect(200);
    assert_eq!(output_of(&daemon, text(&bare["runs"][0])), json!([{}, {}, {}]));
    post(&daemon, &format!("/webhooks/any?a={}", "x".repeat(17 << 10)), &[BEARER], "").expect(400);
}

#[test]
fn a_probe_is_answered_and_starts_nothing() {
    let site = site();
    let daemon = site.serve();
    for method in [Method::GET, Method::HEAD] {
        let status = |path| Answer::to(daemon.request(method.clone(), path)).status;
        let paths = [
            "/webhooks/any",
            "/webhooks/any/",
            "/events/app/go",
            "/webhooks/none",
            "/events/closed/go",
            "/events/none/go",
        ];
        assert_eq!(paths.map(status), [200, 200, 200, 404, 405, 405]);
    }
    assert_eq!(daemon.get("/events"), json!([]));
    let asked = post(&daemon, "/webhooks/any", &[], "{}");
    assert!(asked.headers.get_all("www-authenticate").iter().any(|it| it.as_bytes().starts_with(b"Basic")));
}

#[test]
fn each_item_of_a_split_is_an_event_and_they_are_taken_together_or_not_at_all() {
    let site = site();
    let daemon = site.serve();
    let send =
        |key, body: Value| post(&daemon, "/webhooks/alerts", &[BEARER, ("idempotency-key", key)], body.to_string());
    let alerts = json!([{"status": "firing", "n": 1}, {"status": "resolved"}, {"status": "firing", "n": 3}]);
    let accepted = send("k", json!({"alerts": alerts})).expect(200);
    let outputs: Vec<_> = items(&accepted["runs"]).iter().map(|run| output_of(&daemon, text(run))).collect();
    assert_eq!(outputs, [alerts[0].clone(), alerts[2].clone()]);
    let again = send("k", json!({"alerts": alerts})).expect(200);
    assert_eq!((&again["duplicate"], &again["event_ids"]), (&json!(true), &accepted["event_ids"]));

    assert_eq!(send("", json!({"alerts": []})).expect(200)["event_id"], Value::Null);
    assert_has(text(&send("", json!({"alert": []})).expect(400)["detail"]), "cannot split");
    assert_has(text(&send("", json!({"alerts": "one"})).expect(400)["detail"]), "no list");
    send("", json!({"alerts": [{"status": "firing"}, {"status": "a\ttab"}]})).expect(400);
    send("", json!({"alerts": vec![0; 10_001]})).expect(413);
    let types: Vec<_> = items(&daemon.get("/events")).iter().map(|event| event["type"].clone()).collect();
    assert_eq!(types, ["firing", "resolved", "firing"]);
}

#[test]
fn the_first_workflow_by_name_that_starts_gives_the_reply() {
    let site = site();
    let daemon = site.serve();
    let reply = emit(&daemon, "go", json!({"n": 2}));
    assert_eq!(reply["half"], 5);
    assert_eq!(daemon.get(&format!("/runs/{}", text(&reply["run"])))["workflow"], "default/a_first");
    let plain = post(&daemon, "/events/app/go", &[], "{}");
    assert_eq!((plain.status, &*plain.text), (202, "second"));
    assert_eq!(plain.headers["content-type"], "text/plain; charset=utf-8");
    assert_has(site.ok(&["send", "app", "go", "--wait"]), "Reply: second");

    let xml = daemon.post("/events/closed/go", json!("'<&>\u{0}é"));
    assert_eq!(xml.text, "<Say to='&#39;&#60;&#38;&#62;\u{fffd}é'/>");
    assert_eq!(xml.headers["content-type"], "text/xml; charset=utf-8");

    // One that fails costs the sender its reply, and nothing else.
    let accepted = emit(&daemon, "go", json!({"n": 0}));
    assert_eq!(items(&accepted["runs"]).len(), 2);
    assert_has(text(&logged(&daemon, &accepted)["errors"][0]["message"]), "reply fails");
}

#[test]
fn slack_gets_its_challenge_an_empty_answer_or_the_reply_and_its_retries_start_nothing() {
    let site = site();
    let daemon = site.serve();
    let send = |content_type: &str, body: &str| {
        let now = unix_now().to_string();
        let signature = format!("v0={}", hex::encode(mac(KEY, &format!("v0:{now}:{body}"))));
        let headers =
            [("content-type", content_type), ("x-slack-request-timestamp", &now), ("x-slack-signature", &signature)];
        let answer = post(&daemon, "/webhooks/chat", &headers, body);
        assert_eq!(answer.status, 200, "{}", answer.text);
        answer.text
    };
    let challenge = r#"{"type": "url_verification", "challenge": "abc"}"#;
    assert_eq!(send("application/json", challenge), r#"{"challenge":"abc"}"#);
    post(&daemon, "/webhooks/chat", &[], challenge).expect(401);
    assert_eq!(post(&daemon, "/webhooks/chat", &[FORM], "ssl_check=1&token=x").status, 200);
    assert_eq!(daemon.get("/events"), json!([]));

    let click = r#"{"type": "block_actions", "trigger_id": "1.2"}"#;
    let click = form_urlencoded::Serializer::new(String::new()).append_pair("payload", click).finish();
    for _ in 0..2 {
        assert_eq!(
            send(
                "application/json",
                r#"{"type": "event_callback", "event_id": "Ev1", "event": {"type": "app_mention"}}"#
            ),
            ""
        );
        assert_eq!(send(FORM.1, &click), "");
    }
    assert_eq!(send(FORM.1, "command=%2Faccess&text=prod+db&trigger_id=1.3"), "Asked for prod db");
    let types: Vec<_> = items(&daemon.get("/runs")).iter().map(|run| text(&run["id"]).to_owned()).collect();
    let types: Vec<_> = types.iter().map(|id| daemon.wait_run(id, "completed")["event_type"].take()).collect();
    assert_eq!(types, ["/access", "block_actions", "app_mention"]);
}
