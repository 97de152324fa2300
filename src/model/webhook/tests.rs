use serde_json::json;

use super::Scheme::*;
use super::*;
use crate::base::Json;

const BODY: &[u8] = br#"{"id":"evt_1","type":"invoice.paid"}"#;
const NOW: i64 = 1_700_000_000;

// Each is from `openssl dgst -sha256 -hmac KEY`.
/// `s3cret` over the body.
const BODY_HEX: &str = "d579137ed67e8887b6f1e73249179ebf9642fc42774193ad8f5aeaa9bdcc0068";
const BODY_BASE64: &str = "1XkTftZ+iIe28ecySReev5ZC/EJ3QZOtj1rqqb3MAGg=";
/// `whsec_stripe` over `1700000000.` and the body.
const STRIPE_HEX: &str = "6ae821b8c923d3040d9cd0c93bdbd5602cdb25848a422c91c0fd17c3952b74ac";
/// `s3cret`, then `s3cret!`, then the empty key, over `msg_1.1700000000.` and the body.
const PLAIN_KEY_SIGNATURE: &str = "v1,9I9Wrsa4H8DkM6V+p0vO2E9uJeRNrW3KWUIj496aoUQ=";
const ENCODED_KEY_SIGNATURE: &str = "v1,aCXhuNF2BLtIL98dxy2j0VxT1tIQp4Rs4vq8inGQOmU=";
const EMPTY_KEY_SIGNATURE: &str = "v1,CyTgQsyMC5TYvqtBrOrLrbnRB32mhvEjg4/LW/4ggj0=";
/// The empty key over the body.
const EMPTY_KEY_HEX: &str = "6e0d5f0361b007a7b13c4525d57bb88f73fb9510576e3b57b02cf31288a61988";
/// `s3cret!` as base64.
const ENCODED_KEY: &str = "whsec_czNjcmV0IQ==";

fn headers(fields: &[(&str, &str)]) -> HeaderMap {
    fields.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

fn standard(signature: &str) -> HeaderMap {
    headers(&[("webhook-id", "msg_1"), ("webhook-timestamp", "1700000000"), ("webhook-signature", signature)])
}

fn stripe(signatures: &str) -> HeaderMap {
    headers(&[("stripe-signature", &format!("t={NOW},{signatures}"))])
}

/// For each scheme, a secret and the headers that sign `BODY` with it at `NOW`.
fn signed() -> [(Scheme, &'static str, HeaderMap); 7] {
    [
        (Github, "s3cret", headers(&[("x-hub-signature-256", &format!("sha256={BODY_HEX}"))])),
        (Gitlab, ENCODED_KEY, standard(ENCODED_KEY_SIGNATURE)),
        (Stripe, "whsec_stripe", stripe(&format!("v1={STRIPE_HEX}"))),
        (Shopify, "s3cret", headers(&[("x-shopify-hmac-sha256", BODY_BASE64)])),
        (Pagerduty, "s3cret", headers(&[("x-pagerduty-signature", &format!("v1={BODY_HEX}"))])),
        (StandardWebhooks, "s3cret", standard(PLAIN_KEY_SIGNATURE)),
        (Hmac, "s3cret", headers(&[("x-webhook-signature", BODY_HEX)])),
    ]
}

#[track_caller]
fn check_refused(result: Result<(), String>, expected: &str) {
    let error = result.unwrap_err();
    assert!(error.contains(expected), "{error}");
}

#[test]
fn the_example_in_githubs_documentation_verifies() {
    let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    let headers = headers(&[("x-hub-signature-256", signature)]);
    assert_eq!(Github.verify("It's a Secret to Everybody", &headers, b"Hello, World!", NOW), Ok(()));
}

#[test]
fn the_standard_webhooks_example_is_signed_and_verified() {
    let (secret, body) = ("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", br#"{"test": 2432232314}"#);
    let published = [
        ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
        ("webhook-timestamp", "1614265330"),
        ("webhook-signature", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
    ];
    let made = sign(secret, published[0].1, 1614265330, body).unwrap();
    assert_eq!(made, published.map(|(name, value)| (name, value.to_owned())));
    assert_eq!(StandardWebhooks.verify(secret, &headers(&published), body, 1614265330), Ok(()));
}

#[test]
fn a_signing_secret_is_plain_or_base64_with_or_without_padding() {
    let signature = |secret| sign(secret, "msg_1", NOW, BODY).map(|[_, _, (_, signature)]| signature);
    assert_eq!(signature("s3cret").unwrap(), PLAIN_KEY_SIGNATURE);
    assert_eq!(signature(ENCODED_KEY).unwrap(), ENCODED_KEY_SIGNATURE);
    assert_eq!(signature(ENCODED_KEY.trim_end_matches('=')).unwrap(), ENCODED_KEY_SIGNATURE);
    check_refused(signature("whsec_not base64").map(drop), "not base64");
    check_refused(signature("").map(drop), "empty");
}

#[test]
fn every_scheme_accepts_only_its_secret_over_the_same_body() {
    for (scheme, secret, headers) in signed() {
        assert_eq!(scheme.verify(secret, &headers, BODY, NOW), Ok(()), "{scheme:?}");
        check_refused(scheme.verify("another", &headers, BODY, NOW), "does not match");
        check_refused(scheme.verify(secret, &headers, &[BODY, b"\n"].concat(), NOW), "does not match");
        check_refused(scheme.verify(secret, &HeaderMap::new(), BODY, NOW), "header");
    }
}

#[test]
fn a_header_that_is_cut_short_is_refused_without_revealing_the_signature() {
    for (scheme, secret, headers) in signed() {
        for (name, value) in &headers {
            let value = value.to_str().unwrap().trim_end_matches('=');
            for length in 0..value.len() {
                let mut cut = headers.clone();
                cut.insert(name, value[..length].parse().unwrap());
                let error = scheme.verify(secret, &cut, BODY, NOW).unwrap_err();
                assert!(
                    !error.contains(&value[value.len().saturating_sub(16)..]) && !error.contains(secret),
                    "{error}"
                );
            }
        }
    }
}

#[test]
fn an_empty_secret_verifies_nothing() {
    check_refused(Hmac.verify("", &headers(&[("x-webhook-signature", EMPTY_KEY_HEX)]), BODY, NOW), "empty");
    check_refused(Gitlab.verify("", &headers(&[("x-gitlab-token", "")]), BODY, NOW), "empty");
    check_refused(StandardWebhooks.verify("whsec_", &standard(EMPTY_KEY_SIGNATURE), BODY, NOW), "empty");
}

#[test]
fn a_signed_timestamp_may_be_five_minutes_off_either_way() {
    for (scheme, secret, headers) in signed() {
        let verify_at = |now| scheme.verify(secret, &headers, BODY, now);
        assert_eq!((verify_at(NOW - 300), verify_at(NOW + 300)), (Ok(()), Ok(())));
        if matches!(scheme, Gitlab | Stripe | StandardWebhooks) {
            check_refused(verify_at(NOW + 301), "301 s in the past");
            check_refused(verify_at(NOW - 301), "301 s in the future");
            check_refused(verify_at(i64::MIN), "in the future");
        }
    }
}

#[test]
fn a_second_timestamp_does_not_freshen_an_old_stripe_signature() {
    let later = NOW + 1000;
    for list in [format!("t={NOW},t={later},v1={STRIPE_HEX}"), format!("t={later},t={NOW},v1={STRIPE_HEX}")] {
        assert!(Stripe.verify("whsec_stripe", &headers(&[("stripe-signature", &list)]), BODY, later).is_err());
    }
}

#[test]
fn any_one_of_several_signatures_is_enough_during_a_rotation() {
    let other = EMPTY_KEY_HEX;
    for list in [format!("v1={other},v1={STRIPE_HEX}"), format!("v1={STRIPE_HEX},v1={other},v0={other}")] {
        assert_eq!(Stripe.verify("whsec_stripe", &stripe(&list), BODY, NOW), Ok(()));
    }
    for list in [format!("v1={other}, v1={BODY_HEX}"), format!("v1={BODY_HEX},v1={other}")] {
        assert_eq!(Pagerduty.verify("s3cret", &headers(&[("x-pagerduty-signature", &list)]), BODY, NOW), Ok(()));
    }
    let both = standard(&format!("v1a,AAAA {PLAIN_KEY_SIGNATURE} {ENCODED_KEY_SIGNATURE}"));
    for secret in ["s3cret", ENCODED_KEY] {
        assert_eq!(StandardWebhooks.verify(secret, &both, BODY, NOW), Ok(()));
    }
}

#[test]
fn signatures_of_other_versions_do_not_count() {
    check_refused(Stripe.verify("whsec_stripe", &stripe(&format!("v0={STRIPE_HEX}")), BODY, NOW), "no signature");
    let asymmetric = standard(&PLAIN_KEY_SIGNATURE.replace("v1,", "v1a,"));
    check_refused(StandardWebhooks.verify("s3cret", &asymmetric, BODY, NOW), "no signature");
}

#[test]
fn a_gitlab_secret_is_the_secret_token_or_the_signing_token() {
    let token = headers(&[("x-gitlab-token", "shared")]);
    assert_eq!(Gitlab.verify("shared", &token, BODY, NOW), Ok(()));
    check_refused(Gitlab.verify("shared2", &token, BODY, NOW), "X-Gitlab-Token is not");

    let mut both = standard(ENCODED_KEY_SIGNATURE);
    both.extend(token);
    assert_eq!(Gitlab.verify("shared", &both, BODY, NOW), Ok(()));
    assert_eq!(Gitlab.verify(ENCODED_KEY, &both, BODY, NOW), Ok(()));
    check_refused(Gitlab.verify("another", &both, BODY, NOW), "does not match");
}

#[test]
fn a_github_form_yields_its_payload_field() {
    let form = headers(&[("content-type", "application/x-www-form-urlencoded; charset=utf-8")]);
    let body = b"payload=%7B%22title%22%3A%22caf%C3%A9+%2B+tea%22%7D";
    assert_eq!(Github.json_body(&form, body).unwrap(), r#"{"title":"café + tea"}"#.as_bytes());
    assert_eq!(Github.json_body(&form, BODY).unwrap(), BODY);
    assert_eq!(Github.json_body(&HeaderMap::new(), body).unwrap(), &body[..]);
    assert_eq!(Stripe.json_body(&form, body).unwrap(), &body[..]);
    check_refused(Github.json_body(&form, b"other=1").map(drop), "no \"payload\" field");
}

#[test]
fn each_provider_has_its_own_place_for_the_type_and_the_id() {
    let headers = headers(&[
        ("x-github-event", "pull_request"),
        ("x-github-delivery", "github-1"),
        ("x-shopify-topic", "orders/create"),
        ("x-shopify-webhook-id", "shopify-1"),
        ("x-webhook-id", "unsigned"),
        ("idempotency-key", "unsigned"),
        ("webhook-id", "msg_1"),
    ]);
    let payload = json!({
        "id": "evt_1", "type": "invoice.paid", "action": "opened", "object_kind": "merge_request",
        "event": {"id": "pagerduty-1", "event_type": "incident.triggered"},
    });
    for (scheme, event_type, id) in [
        (Github, "pull_request", Some("github-1")),
        (Gitlab, "merge_request", Some("msg_1")),
        (Stripe, "invoice.paid", Some("evt_1")),
        (Shopify, "orders/create", Some("shopify-1")),
        (Pagerduty, "incident.triggered", Some("pagerduty-1")),
        (StandardWebhooks, "invoice.paid", Some("msg_1")),
        (Hmac, "event", None),
    ] {
        assert_eq!(scheme.event_type(&headers, Json::of(&payload).node()).as_deref(), Some(event_type));
        assert_eq!(scheme.delivery_id(&headers, Json::of(&payload).node()).as_deref(), id);
        assert_eq!(scheme.delivery_id(&HeaderMap::new(), Json::of(&json!({"id": ""})).node()), None);
    }
}

#[test]
fn a_gitlab_system_hook_without_a_signing_token_has_a_type_and_an_id() {
    let (headers, payload) = (headers(&[("idempotency-key", "key-1")]), json!({"event_name": "user_create"}));
    assert_eq!(Gitlab.event_type(&headers, Json::of(&payload).node()).unwrap(), "user_create");
    assert_eq!(Gitlab.delivery_id(&headers, Json::of(&payload).node()).unwrap(), "key-1");
}

#[test]
fn a_cloud_event_keeps_its_type_in_either_mode() {
    let (binary, payload) = (headers(&[("ce-type", "from.header")]), json!({"type": "from.body"}));
    let structured = headers(&[("content-type", "application/cloudevents+json; charset=utf-8")]);
    assert_eq!(Hmac.event_type(&binary, Json::of(&payload).node()).unwrap(), "from.header");
    assert_eq!(Hmac.event_type(&structured, Json::of(&payload).node()).unwrap(), "from.body");
    assert_eq!(StandardWebhooks.event_type(&binary, Json::of(&json!({})).node()).unwrap(), "from.header");
    assert_eq!(Stripe.event_type(&binary, Json::of(&payload).node()).unwrap(), "from.body");
}

#[test]
fn a_cloud_event_is_known_by_its_source_and_id_in_either_mode() {
    let (binary, payload) = (headers(&[("ce-source", "/a"), ("ce-id", "1")]), json!({"source": "/b", "id": "2"}));
    let structured = headers(&[("content-type", "application/cloudevents+json")]);
    assert_eq!(Hmac.delivery_id(&binary, Json::of(&payload).node()).unwrap(), "/a 1");
    assert_eq!(Hmac.delivery_id(&structured, Json::of(&payload).node()).unwrap(), "/b 2");
    assert_eq!(Hmac.delivery_id(&HeaderMap::new(), Json::of(&payload).node()), None);
}

#[test]
fn schemes_are_spelled_as_in_the_config() {
    assert_eq!(
        json!(signed().map(|(scheme, ..)| scheme)),
        json!(["github", "gitlab", "stripe", "shopify", "pagerduty", "standard-webhooks", "hmac"])
    );
}
