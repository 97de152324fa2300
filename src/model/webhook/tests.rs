mod fuzz;

use serde_json::json;

use super::Scheme::*;
use super::*;
use std::result::Result;

const BODY: &[u8] = br#"{"id":"evt_1","type":"invoice.paid"}"#;
const NOW: i64 = 1_700_000_000;

// Each is from `openssl dgst -sha256 -hmac KEY`.
/// `s3cret` over the body.
const BODY_HEX: &str = "d579137ed67e8887b6f1e73249179ebf9642fc42774193ad8f5aeaa9bdcc0068";
const BODY_BASE64: &str = "1XkTftZ+iIe28ecySReev5ZC/EJ3QZOtj1rqqb3MAGg=";
/// The same with `-sha1` and `-sha512`.
const SHA1_HEX: &str = "e33b6fb3caa27fe4ee47b3b58ee37b4a7b82d9c2";
const SHA512_HEX: &str = "107f869911b4e49c28db38fa979b82d52035326a2f1d0c08b0c6eb99382a44af\
                          35b4e2c85c577d630c5caaec416abee9213dbe5192dfd169b7a738383f9023bb";
/// `s3cret` over `1700000000:` and the body, and then with `v0:` before those.
const STAMPED_HEX: &str = "cacf744b8d301807171416f0a042f83fb195a934dfe807f3e4aa5d9e235efa53";
const SLACK_HEX: &str = "608c145b5a9df73f2d79115fd5d9c348ad63c69fd679f5d657753e83ab01a554";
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
fn signed() -> [(Scheme, &'static str, HeaderMap); 15] {
    let svix = [("svix-id", "msg_1"), ("svix-timestamp", "1700000000"), ("svix-signature", PLAIN_KEY_SIGNATURE)];
    [
        (Github, "s3cret", headers(&[("x-hub-signature-256", &format!("sha256={BODY_HEX}"))])),
        (Gitlab, ENCODED_KEY, standard(ENCODED_KEY_SIGNATURE)),
        (Stripe, "whsec_stripe", stripe(&format!("v1={STRIPE_HEX}"))),
        (Shopify, "s3cret", headers(&[("x-shopify-hmac-sha256", BODY_BASE64)])),
        (Pagerduty, "s3cret", headers(&[("x-pagerduty-signature", &format!("v1={BODY_HEX}"))])),
        (StandardWebhooks, "s3cret", standard(PLAIN_KEY_SIGNATURE)),
        (StandardWebhooks, "s3cret", headers(&svix)),
        (Hmac, "s3cret", headers(&[("x-webhook-signature", BODY_HEX)])),
        (Bitbucket, "s3cret", headers(&[("x-hub-signature", &format!("sha256={BODY_HEX}"))])),
        (Paddle, "s3cret", headers(&[("paddle-signature", &format!("ts={NOW};h1={STAMPED_HEX}"))])),
        (Grafana, "s3cret", headers(&[("x-grafana-alerting-signature", BODY_HEX)])),
        (
            Grafana,
            "s3cret",
            headers(&[("x-grafana-alerting-signature", STAMPED_HEX), ("x-grafana-alerting-timestamp", "1700000000")]),
        ),
        (Terraform, "s3cret", headers(&[("x-tfe-notification-signature", SHA512_HEX)])),
        (Linear, "s3cret", headers(&[("linear-signature", BODY_HEX)])),
        (
            Slack,
            "s3cret",
            headers(&[("x-slack-signature", &format!("v0={SLACK_HEX}")), ("x-slack-request-timestamp", "1700000000")]),
        ),
    ]
}

impl Scheme {
    fn verify(self, secret: &str, headers: &HeaderMap, body: &[u8], now: i64) -> Result<(), String> {
        Verifier::from(self).verify(Signed {
            secret,
            url: ["https://hooks.example", "/webhooks/s"],
            headers,
            body,
            now,
        })
    }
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
fn twilio_signs_the_address_with_or_without_its_port_and_the_sorted_fields_or_a_bodys_hash() {
    let verify = |signature, base, target: &str, body: &str| {
        let headers = &headers(&[("x-twilio-signature", signature)]);
        Verifier::from(Twilio).verify(Signed {
            secret: "12345",
            url: [base, target],
            headers,
            body: body.as_bytes(),
            now: NOW,
        })
    };
    // The address, the fields and the signatures are those of Twilio's own examples.
    let (base, target) = ("https://mycompany.com", "/myapp.php?foo=1&bar=2");
    let form = "To=%2B18005551212&Digits=1234&From=%2B14158675309&Caller=%2B14158675309&CallSid=CA1234567890ABCDE";
    for signature in ["RSOYDt4T1cUTdK1PDd93/VVr8B8=", "kvajT1Ptam85bY51eRf/AJRuM3w="] {
        assert_eq!(verify(signature, base, target, form), Ok(()));
        check_refused(verify(signature, base, target, &format!("{form}&Digits=5")), "does not match");
        check_refused(verify(signature, base, "/myapp.php?foo=2&bar=2", form), "does not match");
        check_refused(verify(signature, "http://127.0.0.1:8888", target, form), "server.public_url");
    }
    let hashed = format!("{target}&bodySHA256=0a1ff7634d9ab3b95db5c9a2dfe9416e41502b283a80c7cf19632632f96e6620");
    let with_body = |body| verify("a9nBmqA0ju/hNViExpshrM61xv4=", base, &hashed, body);
    assert_eq!(with_body(r#"{"property": "value", "boolean": true}"#), Ok(()));
    check_refused(with_body("{}"), "not the hash");
}

#[test]
fn hmac_takes_a_header_an_algorithm_an_encoding_and_a_prefix() {
    let own = Verifier { header: Some("X-Own"), ..Hmac.into() };
    let cases = [
        (Verifier { algorithm: Algorithm::Sha1, prefix: "sha1=", ..own }, format!("sha1={SHA1_HEX}")),
        (Verifier { algorithm: Algorithm::Sha512, ..own }, SHA512_HEX.to_uppercase()),
        (Verifier { encoding: SignatureEncoding::Base64, prefix: "v1,", ..own }, format!("v1,{BODY_BASE64}")),
    ];
    for (verifier, signature) in &cases {
        for (_, offered) in &cases {
            let headers = &headers(&[("x-own", offered)]);
            let verdict = verifier.verify(Signed { secret: "s3cret", url: ["", ""], headers, body: BODY, now: NOW });
            assert_eq!(verdict.is_ok(), offered == signature, "{offered}");
        }
    }
}

#[test]
fn a_token_is_a_bearer_token_a_password_or_in_the_named_header() {
    let verify = |header, fields: &[(&str, &str)]| {
        let request = Signed { secret: "a:b", url: ["", ""], headers: &headers(fields), body: BODY, now: NOW };
        Verifier { header, ..Token.into() }.verify(request)
    };
    // `anyone:a:b` and `:a:b`.
    for value in ["Bearer a:b", "bearer  a:b", "Basic YW55b25lOmE6Yg==", "basic OmE6Yg=="] {
        assert_eq!(verify(None, &[("authorization", value)]), Ok(()), "{value}");
        assert_eq!(Grafana.verify("a:b", &headers(&[("authorization", value)]), BODY, NOW), Ok(()));
    }
    assert_eq!(verify(Some("X-Key"), &[("x-key", "a:b"), ("authorization", "Bearer of-a-proxy")]), Ok(()));
    // The last is `a:b`, whose password is `b`.
    for value in ["Bearer a:", "Bearer a:bc", "Basic YTpi"] {
        check_refused(verify(None, &[("authorization", value)]), "not the source's secret");
    }
    check_refused(verify(None, &[("x-key", "a:b")]), "neither a bearer token nor a password");
    check_refused(verify(Some("X-Key"), &[("authorization", "a:b")]), "no X-Key header");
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
        if matches!(scheme, Gitlab | Stripe | Paddle | Slack | StandardWebhooks) || headers.len() > 1 {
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
fn each_provider_has_its_own_place_for_the_type_and_the_id() {
    let headers = headers(&[
        ("x-github-event", "pull_request"),
        ("x-github-delivery", "github-1"),
        ("x-shopify-topic", "orders/create"),
        ("x-shopify-webhook-id", "shopify-1"),
        ("x-webhook-id", "unsigned"),
        ("idempotency-key", "unsigned"),
        ("webhook-id", "msg_1"),
        ("x-event-key", "repo:push"),
        ("x-request-uuid", "bitbucket-1"),
        ("linear-delivery", "linear-1"),
        ("i-twilio-idempotency-token", "twilio-1"),
    ]);
    let payload = json!({
        "id": "evt_1", "type": "invoice.paid", "action": "opened", "object_kind": "merge_request",
        "event": {"id": "pagerduty-1", "event_type": "incident.triggered", "type": "app_mention"},
        "event_type": "transaction.completed", "event_id": "Ev1", "status": "firing", "SmsStatus": "received",
        "notifications": [{"trigger": "run:completed"}],
    });
    for (scheme, event_type, id) in [
        (Github, "pull_request", Some("github-1")),
        (Gitlab, "merge_request", Some("msg_1")),
        (Stripe, "invoice.paid", Some("evt_1")),
        (Shopify, "orders/create", Some("shopify-1")),
        (Pagerduty, "incident.triggered", Some("pagerduty-1")),
        (StandardWebhooks, "invoice.paid", Some("msg_1")),
        (Bitbucket, "repo:push", Some("bitbucket-1")),
        (Paddle, "transaction.completed", Some("Ev1")),
        (Grafana, "firing", None),
        (Terraform, "run:completed", None),
        (Linear, "invoice.paid", Some("linear-1")),
        (Slack, "app_mention", Some("Ev1")),
        (Twilio, "message.received", Some("twilio-1")),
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
