//! The tokens that say which run is calling, who wrote its workflow, and who approved it.

use http::Method;
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};

use super::{bearer, run};
use crate::git::repository::{Repository, applies};
use crate::support::daemon::Answer;
use crate::support::*;

const CONNECTION: &str = "connections: { deployer: { url: BACKEND, auth: { type: identity, audience: deployer } } }";
const CALL: &str = "workflows: { w: { steps: [{ name: call, connection: deployer, url: /w }] } }";

fn keys(daemon: &Daemon) -> JwkSet {
    serde_json::from_value(Answer::to(daemon.request(Method::GET, "/.well-known/jwks.json")).expect(200)).unwrap()
}

/// Those of the newest request to the path.
#[track_caller]
fn claims(backend: &Backend, path: &str, keys: &JwkSet) -> Value {
    let request = backend.wait(path, 1).pop().unwrap();
    let id = jsonwebtoken::decode_header(bearer(&request)).unwrap().kid.unwrap();
    let (key, mut validation) =
        (DecodingKey::from_jwk(keys.find(&id).unwrap()).unwrap(), Validation::new(Algorithm::RS256));
    validation.set_audience(&["deployer"]);
    jsonwebtoken::decode(bearer(&request), &key, &validation).unwrap().claims
}

#[test]
fn a_token_names_the_gates_that_its_call_stands_behind_and_no_others() {
    let (backend, yaml) = (Backend::start(), "
principals: { ann: { type: user, roles: [admin] }, bob: { type: user, roles: [admin] } }
workflows:
  parent:
    steps:
      - { name: early, connection: deployer, url: /early }
      - { name: refused, type: pass, requires_approval: true, on_failure: continue }
      - { name: items, type: map, items: [1], steps: [{ name: of_item, type: pass, requires_approval: true }] }
      - { name: outer, type: group, requires_approval: true, steps: [{ name: inner, connection: deployer, url: /inner }] }
      - { name: down, type: workflow, workflow: child }
  child:
    steps:
      - { name: ungated, connection: deployer, url: /ungated }
      - { name: gated, requires_approval: true, connection: deployer, url: /gated }
");
    let site = Site::with_config(&format!("{CONNECTION}{yaml}"), &backend)
        .env("HOOKWRIGHT_SERVER__PUBLIC_URL", "https://hw.example/");
    let daemon = site.serve();
    // A verifier may fetch them before any token is made.
    let (keys, id) = (keys(&daemon), daemon.start_run("default/parent", json!({})));
    let decide = |verb: &str, run: &str, step: &str, by: &str| {
        wait_until(step, || site.run(&["runs", verb, run, "--step", step, "--as", by]).code == 0);
    };
    decide("reject", &id, "refused", "bob");
    decide("approve", &id, "of_item", "bob");
    decide("approve", &id, "outer", "ann");
    let child = text(&daemon.wait_runs("default/child", "paused", 1)[0]["id"]).to_owned();
    decide("approve", &child, "gated", "bob");
    daemon.wait_run(&id, "completed");

    let [early, inner, ungated, gated] =
        ["/early", "/inner", "/ungated", "/gated"].map(|path| claims(&backend, path, &keys));
    let expected = json!({
        "iss": "https://hw.example", "aud": "deployer", "sub": "workflow:default/parent", "run": id, "step": "early",
        "principal": null, "revision": 1, "commit": null, "tree": "root", "changed_by": ["owner"], "approved_by": [],
        "approvals": [], "iat": early["iat"], "exp": early["iat"].as_i64().unwrap() + 300, "jti": text(&early["jti"]),
    });
    assert_eq!(early, expected);
    assert_ne!(early["jti"], inner["jti"]);
    let outer = json!({"workflow": "default/parent", "step": "outer", "by": ["ann"]});
    let own = json!({"workflow": "default/child", "step": "gated", "by": ["bob"]});
    let gates = |claims: &Value| json!([claims["approved_by"], claims["approvals"]]);
    assert_eq!(gates(&inner), json!([["ann"], [outer]]));
    assert_eq!(gates(&ungated), json!([[], [outer]]));
    assert_eq!(gates(&gated), json!([["bob"], [outer, own]]));
    assert_eq!([&gated["sub"], &gated["run"]], ["workflow:default/child", &child]);

    let discovery = Answer::to(daemon.request(Method::GET, "/.well-known/openid-configuration")).expect(200);
    assert_eq!(
        [&discovery["issuer"], &discovery["jwks_uri"]],
        ["https://hw.example", "https://hw.example/.well-known/jwks.json"]
    );
    let names = |claims: &Value| std::collections::BTreeSet::from_iter(claims.as_object().unwrap().keys().cloned());
    assert_eq!(names(&early), items(&discovery["claims_supported"]).iter().map(|it| text(it).to_owned()).collect());
}

#[test]
fn changed_by_is_who_signed_the_last_change_to_the_runs_own_definition() {
    let (backend, repo) = (Backend::start(), Repository::new());
    let daemon = repo.follow();
    let dev = "principals: { dev: { type: user, roles: [operator, user], keys: [KEY_dev] } }
roles: { user: { permissions: ['connection:deployer:use'] } }";
    let gated = CALL.replace("name: call,", "name: call, requires_approval: true,");
    repo.commit(
        "lead",
        &[("dev.yaml", dev), ("connection.yaml", &CONNECTION.replace("BACKEND", &backend.url)), ("w.yaml", CALL)],
    );
    repo.commit("dev", &[("w.yaml", &gated)]);
    let first = repo.commit("lead", &[("other.yaml", "sources: { app: { type: event } }")]);
    applies(&daemon, &first);
    let waiting = run(&daemon, "w", json!({}), "paused");
    let second = repo.commit("lead", &[("w.yaml", CALL)]);
    applies(&daemon, &second);
    let origin = || {
        let claims = claims(&backend, "/w", &keys(&daemon));
        json!([claims["changed_by"], claims["revision"], claims["commit"]])
    };
    run(&daemon, "w", json!({}), "completed");
    assert_eq!(origin(), json!([["lead"], 3, second]));
    repo.ok(&["runs", "approve", text(&waiting["id"])]);
    backend.wait("/w", 2);
    assert_eq!(origin(), json!([["dev"], 2, first]));
    ["pause", "resume"].iter().for_each(|verb| drop(repo.ok(&["connection", verb, "deployer"])));
    run(&daemon, "w", json!({}), "completed");
    assert_eq!(origin(), json!([["lead"], 5, second]));
}

#[test]
fn the_key_outlasts_a_restart_and_stays_published_after_a_rotation_and_no_token_is_recorded() {
    let backend = Backend::start();
    backend.on("/w", |request| Reply::json(json!({"seen": format!("<{}>", bearer(request))})));
    let site = Site::with_config(&format!("{CONNECTION}\n{CALL}"), &backend);
    let daemon = site.serve();
    assert_eq!(run(&daemon, "w", json!({}), "completed")["output"]["seen"], "<[REDACTED]>");
    let (old, daemon) = (keys(&daemon), daemon.crash_and_restart());
    let token = bearer(&backend.requests("/w")[0]).to_owned();
    assert_eq!(run(&daemon, "w", json!([token]), "completed")["input"], json!(["[REDACTED]"]));
    claims(&backend, "/w", &old);

    let rotation = site.json(&["identity", "rotate"]);
    let both = keys(&daemon);
    claims(&backend, "/w", &both);
    run(&daemon, "w", json!({}), "completed");
    let header = jsonwebtoken::decode_header(bearer(&backend.requests("/w")[2])).unwrap();
    assert_eq!((both.keys.len(), header.kid.as_deref()), (2, rotation["key_id"].as_str()));
    assert!(old.find(&header.kid.unwrap()).is_none());
    claims(&backend, "/w", &both);
    assert_eq!(site.json(&["secret", "list"]), json!([]));
}

#[test]
fn a_store_gets_a_signing_key_only_if_it_needs_one_and_can_give_that_up_when_its_own_key_is_lost() {
    let (backend, site) = (Backend::start(), Site::on_sqlite());
    assert!(keys(&site.serve_with(&[])).keys.is_empty());
    assert!(!site.path(".hookwright/state.db.key").exists());
    site.configure(&format!("{CONNECTION}\n{CALL}"), &backend);
    let daemon = site.serve();
    assert_eq!(keys(&daemon).keys.len(), 1);
    daemon.stop();
    assert_lacks(String::from_utf8_lossy(&std::fs::read(site.path(".hookwright/state.db")).unwrap()), "PRIVATE KEY");

    std::fs::remove_file(site.path(".hookwright/state.db.key")).unwrap();
    assert_has(site.fails(1, &["serve", "config", "--listen", "127.0.0.1:0"]), "hookwright identity rotate");
    assert_has(site.ok(&["identity", "rotate"]), "given up");
    let daemon = site.serve();
    run(&daemon, "w", json!({}), "completed");
    claims(&backend, "/w", &keys(&daemon));

    let database = rusqlite::Connection::open(site.path(".hookwright/state.db")).unwrap();
    daemon.stop();
    assert_eq!(
        database.execute("UPDATE signing_keys SET retired_at = retired_at - 360000 WHERE sealed IS NULL", []),
        Ok(1)
    );
    assert_eq!(keys(&site.serve()).keys.len(), 1);
}
