//! The three modes of CloudEvents' HTTP binding.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const CONFIG: &str = r#"
sources:
  bus: { type: webhook, verify: token, secret: "${KEY}", headers: [ce-subject] }
workflows:
  all: { source: bus, steps: [{ name: keep, type: pass }] }
"#;
const BEARER: (&str, &str) = ("authorization", "Bearer shared-with-the-bus");
const STRUCTURED: &str = "application/cloudevents+json; charset=utf-8";
const BATCH: &str = "Application/CloudEvents-Batch+JSON";

fn site() -> Site {
    site_with(CONFIG, &Backend::start()).env("HOOKWRIGHT_SECRET_KEY", "shared-with-the-bus")
}

fn envelope(id: &str, mut rest: Value) -> Value {
    let attributes =
        [("specversion", "1.0"), ("type", "größe.changed"), ("source", "/a b"), ("id", id), ("subject", "\"€\"")];
    attributes.into_iter().for_each(|(name, value)| rest[name] = value.into());
    rest
}

fn send(daemon: &Daemon, content_type: &str, body: Value) -> Answer {
    post(daemon, "/webhooks/bus", &[BEARER, ("content-type", content_type)], body.to_string())
}

fn send_binary(daemon: &Daemon, id: &str, content_type: &str, body: &str) -> Answer {
    let headers = [
        BEARER,
        ("content-type", content_type),
        ("ce-specversion", "1.0"),
        ("ce-type", "gr%C3%B6%c3%9fe.changed"),
        ("ce-source", "\"/a b\""),
        ("ce-id", id),
        ("ce-subject", "%22%E2%82%AC%22"),
    ];
    post(daemon, "/webhooks/bus", &headers, body)
}

#[test]
fn an_event_is_the_same_in_every_mode() {
    let site = site();
    let daemon = site.serve();
    let seen = |answer: Answer| {
        let event = logged(&daemon, &answer.expect(200));
        json!([event["type"], event["headers"], event["payload"], event["matches"][0]["reason"]])
    };
    for (content_type, data) in
        [("application/json", json!({"a": [1]})), ("text/plain", json!("[a] b")), ("text/xml", json!("<a/>"))]
    {
        let expected = json!(["größe.changed", {"ce-subject": "\"€\""}, data, "started"]);
        let (bytes, id) =
            (data.as_str().map_or(data.to_string(), String::from), |mode| format!("{content_type}{mode}"));
        let plain = json!({"datacontenttype": content_type, "data": data});
        let encoded = json!({"datacontenttype": content_type, "data_base64": BASE64_STANDARD.encode(&bytes)});
        assert_eq!(seen(send_binary(&daemon, &id(0), content_type, &bytes)), expected);
        assert_eq!(seen(send(&daemon, STRUCTURED, envelope(&id(1), plain.clone()))), expected);
        assert_eq!(seen(send(&daemon, BATCH, json!([envelope(&id(2), encoded)]))), expected);
        assert_eq!(send(&daemon, STRUCTURED, envelope(&id(0), plain)).expect(200)["duplicate"], true);
    }
    assert_eq!(seen(send_binary(&daemon, "bytes", "image/png", "\0{"))[2], "AHs=");
    assert_eq!(seen(send(&daemon, STRUCTURED, envelope("bytes too", json!({"data_base64": "AHs="}))))[2], "AHs=");
    assert_eq!(seen(send_binary(&daemon, "bare", "application/json", ""))[2], json!({}));
    assert_eq!(seen(send(&daemon, STRUCTURED, envelope("bare too", json!({}))))[2], json!({}));

    let to_app =
        post(&daemon, "/events/app/go", &[("content-type", STRUCTURED)], envelope("1", json!({"data": 7})).to_string());
    assert_eq!(logged(&daemon, &to_app.expect(202))["payload"], 7);
}

#[test]
fn a_batch_starts_a_run_for_each_new_event_or_is_refused_whole() {
    let site = site();
    let daemon = site.serve();
    let batch = |ids: &[&str]| Value::from_iter(ids.iter().map(|id| envelope(id, json!({"data": id}))));
    let started = |ids| {
        let accepted = send(&daemon, BATCH, batch(ids)).expect(200);
        Vec::from_iter(items(&accepted["runs"]).iter().map(|run| output_of(&daemon, text(run))))
    };
    assert_eq!(started(&["a", "b", "a"]), ["a", "b"]);
    assert_eq!(started(&["b", "c"]), ["c"]);
    assert_eq!(started(&[]), [""; 0]);

    let cause = |answer: Answer, status| text(&answer.expect(status)["detail"]).to_owned();
    assert_has(cause(send(&daemon, BATCH, batch(&["d", ""])), 400), "event 2 of the batch: the CloudEvent has no id");
    assert_has(cause(send(&daemon, BATCH, envelope("d", json!({}))), 400), "a JSON array");
    assert_has(
        cause(send(&daemon, STRUCTURED, envelope("d", json!({"data": 1, "data_base64": "MQ=="}))), 400),
        "not both",
    );
    assert_has(cause(send(&daemon, "application/cloudevents+avro", json!({})), 415), "JSON format");
    assert_has(cause(send_binary(&daemon, "%C0%A0", "text/plain", ""), 400), "ce-id");
    assert_eq!(items(&daemon.get("/events")).len(), 3);
}
