use std::collections::BTreeMap;

use serde_json::Value;

use super::*;
use crate::base::testing::{fuzz, fuzz_bytes, message, plain_json};

/// Whatever passes has each of the signed values in it, and passes neither with another secret nor with another body.
fn fuzz_headers(scheme: Scheme, genuine: Signed) {
    let lines = genuine.headers.iter().map(|(name, value)| format!("{name}: {}\n", value.to_str().unwrap()));
    fuzz(400, &[String::from_iter(lines)], |text| {
        let (verifier, headers) = (Verifier::from(scheme), &message(text.as_bytes()).0);
        let request = Signed { headers, ..genuine };
        if verifier.verify(request).is_err() {
            return false;
        }
        for (name, value) in genuine.headers {
            let proof = value.to_str().unwrap().trim_end_matches('=').rsplit(['=', ',']).next().unwrap();
            assert!(headers[name].to_str().unwrap().to_lowercase().contains(&proof.to_lowercase()));
        }
        assert!(verifier.verify(Signed { secret: "another", ..request }).is_err());
        assert!(verifier.verify(Signed { body: b"a=1", ..request }).is_err());
        true
    });
}

#[test]
fn signatures() {
    for (scheme, secret, headers) in &signed() {
        fuzz_headers(*scheme, Signed { secret, url: ["", ""], headers, body: BODY, now: NOW });
    }
    let headers = &headers(&[("x-twilio-signature", "RSOYDt4T1cUTdK1PDd93/VVr8B8=")]);
    let body = b"To=%2B18005551212&Digits=1234&From=%2B14158675309&Caller=%2B14158675309&CallSid=CA1234567890ABCDE";
    let url = ["https://mycompany.com", "/myapp.php?foo=1&bar=2"];
    fuzz_headers(Twilio, Signed { secret: "12345", url, headers, body, now: NOW });
}

#[test]
fn tokens() {
    // The second is `ab:s3cret`.
    let samples = ["authorization: Bearer s3cret", "authorization: Basic YWI6czNjcmV0", "x-gitlab-token: s3cret"];
    fuzz(2000, &samples, |text| {
        let headers = message(text.as_bytes()).0;
        let passes = |secret| [Token, Grafana, Gitlab].iter().any(|it| it.verify(secret, &headers, BODY, NOW).is_ok());
        let is_accepted = passes("s3cret");
        assert!(!is_accepted || ((text.contains("s3cret") || text.contains("czNjcmV0")) && !passes("3cret!")));
        is_accepted
    });
}

#[test]
fn forms() {
    fuzz_bytes(2000, &["a=1&b=%C3%A9+x&a=%26&c", "a[]=1&=&a%5B]=2"], |input| {
        let mut oracle = BTreeMap::<String, Vec<String>>::new();
        for (name, value) in serde_html_form::from_bytes::<Vec<(String, String)>>(input).unwrap() {
            oracle.entry(name).or_default().push(value);
        }
        let form = read_form(input);
        let values = |node: Node| node.items().chain([node]).filter_map(|it| it.as_str().map(String::from)).collect();
        assert_eq!(BTreeMap::from_iter(form.node().fields().map(|(name, it)| (name.into(), values(it)))), oracle);
        oracle.values().any(|values| values.len() > 1)
    });
}

#[test]
fn bodies() {
    let samples: [&[u8]; 5] = [
        b"content-type: application/json\n\n{\"type\": \"a\", \"event\": {\"id\": [1]}, \"trigger_id\": \"t\"}",
        b"content-type: application/x-www-form-urlencoded\n\npayload=%7B%22type%22%3A%5B%22a%22%5D%7D&a=1",
        b"content-type: text/plain; charset=\"latin1\"\n\ncaf\xe9",
        b"content-type: application/soap+xml;charset=utf-16le\n\n<\0a\0/\0>\0",
        b"content-type: text/plain\n\n [[[\"a\"]]]",
    ];
    fuzz_bytes(3000, &samples, |input| {
        let (headers, body) = message(input);
        let read = [Hmac, Github, Slack].map(|scheme| scheme.read(&headers, body, 3).ok().map(|it| it.payload));
        assert!(read.iter().flatten().all(|payload| payload.depth() <= 3));
        let Some(payload) = &read[0] else { return false };
        match plain_json(body) {
            Some(oracle) => assert_eq!(payload.to_value(), oracle),
            None => assert!(payload.node().as_str().is_none_or(|text| {
                !text.trim_start().starts_with(['{', '[']) || payload.text().as_bytes().ends_with(body.trim_ascii())
            })),
        }
        true
    });
}

#[test]
fn cloud_events() {
    let event = r#"{"type":"a.b","source":"/s","id":"1","data":{"k":[1]}}"#;
    let packed = r#"{"type":"a","source":"s","id":2,"datacontenttype":"text/plain","data_base64":"YQ=="}"#;
    let samples = [
        format!("content-type: application/cloudevents+json\n\n{event}"),
        format!("content-type: application/cloudevents-batch+json\n\n[{event},{packed}]"),
        "ce-specversion: 1.0\nce-type: \"a\\\"%C3%A9\"\nce-source: s\nce-id: 1\ncontent-type: image/png\n\nPNG".into(),
    ];
    fuzz_bytes(3000, &samples, |input| {
        let (headers, body) = message(input);
        let Ok(Some(events)) = read_cloud_events(&headers, body, 9) else { return false };
        if let Some(Value::Array(oracle)) = plain_json(body).filter(|_| !headers.contains_key("ce-type")) {
            assert_eq!(events.len(), oracle.len());
        }
        // Each is the same event when it is sent again in binary mode.
        for event in events {
            let own = event.attributes.iter().filter(|(name, _)| matches!(&**name, "ce-type" | "ce-source" | "ce-id"));
            let lines = own.map(|(name, value)| format!("{name}: {}\n", crate::lang::percent_encode(value)));
            let binary = format!("{}\n{}", String::from_iter(lines), event.payload.text());
            let (headers, body) = message(binary.as_bytes());
            let again = read_cloud_events(&headers, body, 9).unwrap().unwrap().remove(0);
            assert_eq!(
                (again.r#type, again.id, again.payload.to_value()),
                (event.r#type, event.id, event.payload.to_value())
            );
        }
        true
    });
}
