//! Tokens that a connection fetches: from an OAuth server, and for a GitHub App.

use std::collections::HashMap;

use jsonwebtoken::{Algorithm, DecodingKey, Validation};

use super::{RSA_KEY, bearer, error_of, reply, run, sync};
use crate::support::backend::Request;
use crate::support::*;

const SECRET: &str = "s3cret: with/odd+characters";

fn config(auth: &str) -> String {
    format!(
        "connections: {{ api: {{ url: BACKEND/api, auth: {{ {auth} }}, retry: {{ max: 1 }} }} }}
workflows:
  one: {{ steps: [{{ name: call, connection: api, url: /x }}] }}
  many: {{ steps: [{{ name: each, type: map, items: '{{{{ input }}}}', max_concurrency: 20, connection: api, url: /x }}] }}
  keep: {{ steps: [{{ name: keep, type: pass }}] }}"
    )
}

const OAUTH: &str = "type: oauth2, token_url: BACKEND/token, client_id: the client, client_secret: '${SECRET}'";

/// Its tokens are numbered from 0.
fn oauth_site(auth: &str, expires_in: Value) -> (Backend, Site) {
    let backend = Backend::start();
    backend.on("/token", move |it| Reply::json(json!({"access_token": token(it.earlier), "expires_in": expires_in})));
    let pem = String::from_utf8(RSA_KEY.private_key_to_pem().unwrap()).unwrap();
    let site = Site::with_config(&config(auth), &backend).env("HOOKWRIGHT_SECRET_SECRET", SECRET);
    (backend, site.env("HOOKWRIGHT_SECRET_PEM", pem))
}

fn token(number: usize) -> String {
    format!("fetched-token-number-{number}-end")
}

fn form(request: &Request) -> HashMap<String, String> {
    assert_eq!(request.header("content-type"), "application/x-www-form-urlencoded");
    form_urlencoded::parse(request.body.as_bytes()).into_owned().collect()
}

fn verified(jwt: &str, key: &DecodingKey, algorithm: Algorithm) -> Value {
    let mut validation = Validation::new(algorithm);
    validation.validate_aud = false;
    jsonwebtoken::decode(jwt, key, &validation).unwrap().claims
}

fn rsa_public_key() -> DecodingKey {
    DecodingKey::from_rsa_der(&RSA_KEY.public_key_to_der_pkcs1().unwrap())
}

#[test]
fn one_token_serves_all_calls_until_the_credentials_change_and_is_never_kept() {
    let (backend, site) =
        oauth_site(&format!("{OAUTH}, scopes: [read, write], audience: 'https://api'"), json!("3600"));
    backend.on("/api/x", |request| Reply::json(json!({"seen": bearer(request)})));
    let daemon = site.serve();
    let many = run(&daemon, "many", Value::from_iter(0..40), "completed");
    assert_eq!(many["output"][39], json!({"seen": "[REDACTED]"}));
    assert!(backend.requests("/api/x").iter().all(|request| bearer(request) == token(0)));
    let [request] = &backend.requests("/token")[..] else { panic!("{:?}", backend.requests("/token")) };
    // RFC 6749, 2.3.1: "the+client:s3cret%3A+with%2Fodd%2Bcharacters".
    assert_eq!(request.header("authorization"), "Basic dGhlK2NsaWVudDpzM2NyZXQlM0Erd2l0aCUyRm9kZCUyQmNoYXJhY3RlcnM=");
    assert_eq!(
        json!(form(request)),
        json!({"grant_type": "client_credentials", "scope": "read write", "audience": "https://api"})
    );
    assert_eq!(run(&daemon, "keep", json!([token(0)]), "completed")["output"], json!(["[REDACTED]"]));

    site.run_with_input(&["secret", "set", "OTHER"], "of no concern").exits(0);
    site.configure(
        &config(&format!("{OAUTH}, scopes: [read, write], audience: 'https://api'")).replace("max: 1", "max: 2"),
        &backend,
    );
    sync(&daemon);
    run(&daemon, "one", json!({}), "completed");
    assert_eq!(backend.count("/token"), 1);
    site.run_with_input(&["secret", "set", "SECRET"], "a-rotated-secret").exits(0);
    run(&daemon, "one", json!({}), "completed");
    assert_eq!(bearer(backend.requests("/api/x").last().unwrap()), token(1));
    let files =
        ["state.db", "state.db-wal"].map(|it| std::fs::read(site.path(".hookwright").join(it)).unwrap_or_default());
    assert_lacks(String::from_utf8_lossy(&files.concat()) + &*daemon.log(), &token(1));
}

#[test]
fn a_token_is_replaced_before_it_expires() {
    let (backend, site) = oauth_site(&format!("{OAUTH}, client_auth: body"), json!(1));
    let daemon = site.serve();
    wait_until("a second token", || {
        run(&daemon, "one", json!({}), "completed").is_object() && backend.count("/token") > 1
    });
    let request = backend.requests("/token").remove(0);
    assert_eq!(request.header("authorization"), "");
    assert_eq!(
        json!(form(&request)),
        json!({"grant_type": "client_credentials", "client_id": "the client", "client_secret": SECRET})
    );
    assert_ne!(bearer(backend.requests("/api/x").last().unwrap()), token(0));
}

#[test]
fn a_401_fetches_one_new_token_for_all_and_costs_no_attempt_but_a_second_one_does() {
    let (backend, site) = oauth_site(OAUTH, json!(3600));
    let gate = Gate::default();
    let held = gate.clone();
    backend.on("/api/x", move |it| Reply::text(if bearer(it) == token(0) { 401 } else { 200 }, "").after(&held));
    let daemon = site.serve();
    let id = daemon.start_run("default/many", Value::from_iter(0..20));
    backend.wait("/api/x", 20);
    gate.open();
    assert!(!history(&daemon.wait_run(&id, "completed")).iter().any(|event| event.contains("retry")));
    assert_eq!([backend.count("/token"), backend.count("/api/x")], [2, 40]);
    assert!(backend.requests("/api/x").iter().all(|request| request.header("x-hookwright-attempt") == "1"));

    backend.on("/api/x", |request| Reply::text(401, format!("{} is no good", bearer(request))));
    assert_eq!(error_of(&daemon, "one", json!({})), "HTTP 401 Unauthorized: [REDACTED] is no good");
    assert_eq!([backend.count("/token"), backend.count("/api/x")], [3, 42]);
}

#[test]
fn a_token_that_cannot_be_had_fails_the_call_and_check_says_why() {
    let (backend, site) = oauth_site(OAUTH, json!(3600));
    let daemon = site.serve();
    assert_eq!(site.ok(&["connection", "check", "api"]), "ok: it got a token that lasts 1h\n");
    let refusal = json!({"error": "invalid_client", "error_description": format!("{SECRET} is wrong")}).to_string();
    for (status, body, r#type, why) in [
        (401, refusal, "4xx", "HTTP 401 Unauthorized: invalid_client: [REDACTED] is wrong"),
        (503, "<html>".into(), "5xx", "HTTP 503 Service Unavailable"),
        (307, String::new(), "3xx", "HTTP 307 Temporary Redirect"),
        (200, "access_token=in-another-format".into(), "data", "the answer has no usable access_token"),
        (200, r#"{"access_token": "two\nlines"}"#.into(), "data", "the answer has no usable access_token"),
    ] {
        backend.on("/token", move |_| reply(status, &[("location", "/elsewhere")], &body));
        let (failed, message) =
            (run(&daemon, "one", json!({}), "failed"), format!("cannot get a token for the connection api: {why}"));
        assert_eq!([&failed["error"], &failed["error_type"]], [&message, r#type]);
        assert_eq!(site.run(&["connection", "check", "api"]).exits(1).stdout, format!("failed: {message}\n"));
    }
    assert!(backend.all().iter().all(|request| request.path == "/token"));
}

#[test]
fn a_request_for_a_token_obeys_the_deny_list_also_without_a_daemon() {
    let (backend, site) = oauth_site(OAUTH, json!(3600));
    site.ok(&["apply", "config", "--yes"]);
    assert_eq!(site.json(&["connection", "check", "api"])["ok"], true);
    let site = site.env("HOOKWRIGHT_STEPS__DENY_NETWORKS", "127.0.0.0/8");
    assert_has(site.run(&["connection", "check", "api"]).exits(1).stdout, "denied network");
    assert_has(
        error_of(&site.serve(), "one", json!({})),
        "cannot get a token for the connection api: the address is in the denied",
    );
    assert_eq!(backend.all().len(), 1);
}

#[test]
fn a_client_proves_itself_with_an_assertion_signed_by_either_kind_of_key() {
    let auth = "type: oauth2, token_url: BACKEND/token, client_id: me, private_key: '${PEM}', key_id: k1";
    let (backend, site) = oauth_site(auth, Value::Null);
    let (daemon, curve) = (site.serve(), rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
    run(&daemon, "one", json!({}), "completed");
    site.run_with_input(&["secret", "set", "PEM"], curve.serialize_pem()).exits(0);
    run(&daemon, "one", json!({}), "completed");
    let keys =
        [(rsa_public_key(), Algorithm::RS256), (DecodingKey::from_ec_der(curve.public_key_raw()), Algorithm::ES256)];
    let ids = Vec::from_iter(backend.wait("/token", 2).iter().map(form).zip(keys).map(|(form, (key, algorithm))| {
        assert_eq!(form["client_assertion_type"], "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
        assert_eq!(jsonwebtoken::decode_header(&form["client_assertion"]).unwrap().kid.unwrap(), "k1");
        let claims = verified(&form["client_assertion"], &key, algorithm);
        assert_eq!([&claims["iss"], &claims["sub"], &claims["aud"]], ["me", "me", &format!("{}/token", backend.url)]);
        text(&claims["jti"]).to_owned()
    }));
    assert_ne!(ids[0], ids[1]);
    site.run_with_input(&["secret", "set", "PEM"], "not a key at all").exits(0);
    assert_has(error_of(&daemon, "one", json!({})), "the private key is not an RSA key");
}

#[test]
fn a_github_app_gets_its_installations_token_from_below_the_url() {
    let (backend, site) =
        oauth_site("type: github_app, app_id: 1234, installation_id: 42, private_key: '${PEM}'", Value::Null);
    let path = "/api/app/installations/42/access_tokens";
    backend.on(path, |it| {
        reply(201, &[], &json!({"token": token(it.earlier), "expires_at": "2999-01-01T00:00:00Z"}).to_string())
    });
    let daemon = site.serve();
    run(&daemon, "many", json!([1, 2]), "completed");
    let [request] = &backend.requests(path)[..] else { panic!("{:?}", backend.all()) };
    let (claims, now) =
        (verified(bearer(request), &rsa_public_key(), Algorithm::RS256), jiff::Timestamp::now().as_second());
    assert_eq!((&*request.method, request.header("content-length"), &claims["iss"]), ("POST", "0", &json!(1234)));
    assert!(claims["iat"].as_i64().unwrap() <= now - 60 && claims["exp"].as_i64().unwrap() < now + 600, "{claims}");
    assert_eq!(bearer(&backend.requests("/api/x")[1]), token(0));
}
