//! Connections, the calls that go through them, and where secrets may be declared.

use serde_json::json;

use super::{check, load, state, stored, survives, with_steps};
use crate::model::Kind;

const API: &str =
    "connections: {api: {url: 'https://h', auth: {type: bearer, token: '${T}'}, headers: {X-Key: '${K}', X-Plain: a}}}";

#[test]
fn connections() {
    check(
        |fields| format!("connections: {{api: {{url: 'https://h', {fields}}}}}"),
        &[
            ("rate_limit: 100 / m, max_concurrency: 1, succeed_if: response.status < 500, tls: ", &[]),
            ("rate_limit: 5", &["5 => as in 5/s"]),
            ("rate_limit: 0/s", &["0/s => from 1 up"]),
            ("rate_limit: 5/min", &["5/min => not a rate"]),
            (
                "max_concurrency: 0, timeout: 0, retry: {max: 0}",
                &["0 => at least 1", "0 => every attempt", "0 => write 1"],
            ),
            ("succeed_if: input.ok", &["input => read only response and now"]),
            ("retry: {if: $.again}", &["$.again => a path has no value"]),
            ("headers: {X-Run: '{{$$.run.token}}'}", &["{X-Run => cannot hold a placeholder"]),
            ("headers: {Content-Length: 1}", &["Content-Length => hookwright sets"]),
            ("tls: {certificate: '${C}'}", &["{certificate => give both"]),
            ("tls: {ca: ca.pem}", &["ca.pem => not the name of a file"]),
            ("auth: {type: bearer, token: '${T}'}, headers: {authorization: a}", &["authorization => auth sets"]),
        ],
    );
    check(
        |fields| format!("connections: {{api: {{{fields}}}}}"),
        &[
            ("url: /v1", &["/v1 => a whole address"]),
            ("url: 'https://h/{{ input.a }}'", &["'https => cannot hold a placeholder"]),
            ("url: 'https://me:${P}@h'", &["'https => give those under auth"]),
            ("url: 'http://h', tls: {ca: '${C}'}", &["tls => no effect on plain HTTP"]),
        ],
    );
}

#[test]
fn credentials() {
    let oauth = "type: oauth2, token_url: 'https://t', client_id: a";
    check(
        |fields| format!("connections: {{api: {{url: 'https://h', auth: {{{fields}}}}}}}"),
        &[
            ("type: basic, username: '${KEY}'", &[]),
            ("type: oauth", &["oauth => did you mean \"oauth2\"?"]),
            ("type: bearer", &["{type => needs \"token\""]),
            ("type: bearer, token: abc", &["warning abc => whoever can read this file"]),
            ("type: bearer, token: '${T}', audience: a", &["audience => it is for oauth2, identity"]),
            ("type: identity, audience: '${SECRET}'", &["'${SECRET}' => a secret cannot stand here"]),
            ("type: identity, audience: ''", &["'' => cannot be empty"]),
            (
                "type: github_app, app_id: 1, installation_id: 2, private_key: app.pem",
                &["app.pem => not the name of a file"],
            ),
            (oauth, &["oauth2 => exactly one of"]),
            (&format!("{oauth}, client_secret: '${{S}}', private_key: '${{K}}'"), &["oauth2 => exactly one of"]),
            (&format!("{oauth}, client_secret: '${{S}}', key_id: k"), &["key_id => without private_key"]),
        ],
    );
}

#[test]
fn calls() {
    check(
        |fields| format!("{API}\n{}", with_steps(&format!("{{name: s, {fields}}}"))),
        &[
            ("connection: api", &[]),
            ("connection: api, type: grpc", &[]),
            ("connection: api, url: '/a/{{ input.b }}?c=${D}', headers: {x-plain: b}", &[]),
            ("connection: api, url: '{{ input.url }}/comments'", &[]),
            ("connection: apo", &["apo => did you mean \"api\"?"]),
            ("connection: api, url: 'https://h/a'", &["'https => a path below"]),
            ("connection: api, url: '${ELSEWHERE}'", &["'${ELSE => a path below"]),
            ("connection: api, url: users", &["users => in a call with a connection, with /"]),
            ("connection: api, url: /a/../../b", &["/a => cannot hold .."]),
            ("connection: api, headers: {HOST: a}", &["HOST => take the call elsewhere"]),
            ("connection: api, headers: {X-Original-URL: /a}", &["X-Original => take the call elsewhere"]),
            ("connection: api, headers: {authorization: a}", &["authorization => auth sets it"]),
            (
                "type: parallel, branches: [{name: b, connection: api, headers: {x-key: a}}]",
                &["x-key => holds a secret"],
            ),
            ("type: map, items: [1], connection: api, steps: [{name: t, type: pass}]", &["s, => exactly one of"]),
            ("type: pass, connection: api", &["connection => does not belong"]),
            ("url: /a", &["/a => or name a connection"]),
            ("url: '{{ input.url }}'", &["'{{ => could choose where the request goes"]),
        ],
    );
}

#[test]
fn a_default_that_is_spelt_out_counts_only_against_a_connections() {
    let handler = |fields| {
        let tree = format!(
            "{API}\nsources: {{a: {{type: event}}}}\nhandlers: {{h: {{source: a, timeout: 30s, retry: {{}}, {fields}}}}}"
        );
        stored(&tree, Kind::Handler, "h")
    };
    assert_eq!(handler("url: 'https://h'"), json!({"source": "a", "url": "https://h"}));
    assert_eq!(handler("connection: api"), json!({"source": "a", "connection": "api", "timeout": "30s", "retry": {}}));
}

#[test]
fn secrets_stand_in_a_sops_file_or_as_they_are_exported_and_are_never_quoted() {
    let file = include_str!("../../../fixtures/sops/first.sops.yaml");
    let state = state(&format!("\n=== team.SOPS.yml\n{file}"));
    assert_eq!(Vec::from_iter(state.of_kind(Kind::Secret).map(|(key, _)| &*key.name)), ["API_KEY", "NOTE", "PIN"]);
    survives(&state).unwrap();
    for (tree, problem) in [
        ("secrets: {A: hunter2}".into(), "put them in a file named *.sops.yaml"),
        (file.into(), "put them in a file named *.sops.yaml"),
        (format!("\n=== a.sops.yaml\n{file}\n=== b.sops.yaml\n{file}"), "secret API_KEY is declared twice"),
        (format!("\n=== a.sops.yaml\n{file}hunter2: a"), "only the mapping secrets"),
        (format!("\n=== a.sops.yaml\n{file}---\n{file}"), "one YAML document"),
        (format!("\n=== a.sops.yaml\n{}", file.replace("    age:", "    pgp:")), "not encrypted to an age key"),
        ("\n=== a.sops.yaml\nsecrets: {A: *hunter2}".into(), "not valid YAML"),
        ("\n=== a.sops.yaml\nsecrets:\n  A: !hunter2".into(), "not valid YAML"),
    ] {
        let errors = load(&tree).diagnostics.errors;
        assert!(
            errors[0].message.contains(problem) && !format!("{errors:?}").contains("hunter2"),
            "{tree}: {errors:?}"
        );
    }
}
