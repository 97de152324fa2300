//! Each kind of resource, and the references between them.

use super::{check, state, stored};
use crate::model::Kind;

const STEPS: &str = "steps: [{name: s, type: pass}]";

#[test]
fn sources() {
    check(
        |fields| format!("sources: {{app: {{{fields}}}}}"),
        &[
            ("", &["app => \"type\" is missing"]),
            ("type: evnt", &["evnt => did you mean \"event\"?"]),
            ("type: sns, skip_verify: true", &["sns => the source type \"sns\" is unsupported"]),
            ("type: event, allowed_ips: []", &["allowed_ips => qhook's allowed_ips is unsupported"]),
            ("type: event, schedule: '@daily'", &["schedule => it is for cron"]),
            ("type: webhook", &["app => needs \"secret\"", "app => needs \"verify\""]),
            ("type: webhook, verify: gihtub, secret: '${S}'", &["gihtub => did you mean \"github\"?"]),
            ("type: webhook, verify: hmac, secret: '${S}', public: true", &["public => it is for event"]),
            ("type: webhook, verify: hmac, secret: literal", &["warning literal => write ${NAME}"]),
            ("type: webhook, verify: hmac, secret: '{{$.s}}'", &["'{{ => cannot hold a placeholder"]),
            ("type: webhook, verify: hmac, secret: '${S}', event_type: $$.run.id", &["$$ => no run yet"]),
            ("type: cron, schedule: 'every day'", &["'every => every day"]),
            ("type: cron, schedule: '@daily', timezone: Berlin", &["Berlin => Berlin"]),
        ],
    );
}

#[test]
fn workflows() {
    check(
        |fields| format!("sources: {{app: {{type: event}}}}\nworkflows: {{w: {{{STEPS}, {fields}}}}}"),
        &[
            ("source: apps", &["apps => there is no source \"apps\"; did you mean \"app\"?"]),
            ("source: app, events: [a, 'a*', '*.b']", &["'a*' => prefix.* or *", "'*.b' => prefix.* or *"]),
            ("events: a, filter: $.a", &["warning events => without a source", "warning filter => without a source"]),
            ("source: app, filter: $$.run.id", &["$$.run.id => before a run starts"]),
            ("url: 'http://h'", &["url => it belongs to a step"]),
            ("timeout: 0", &["0 => leave it out for no limit"]),
            ("concurrency: {limit: 0}", &["0 => at least 1"]),
            ("concurrency: {key: $.service}", &["$.service => write \"{{$.service}}\""]),
            ("concurrency: {key: '{{$$.run.id}}'}", &["$$.run => before a run starts"]),
            ("params: [{name: p}, {name: p, type: int}]", &["p, type => used twice", "int => use one of string"]),
            ("durability: forever", &["forever => use one of durable, transient"]),
        ],
    );
    check(
        |workflow| format!("workflows:\n  w: {workflow}"),
        &[
            ("", &["w: => \"steps\" is missing"]),
            ("{steps: []}", &["w: => at least one step"]),
            ("{step: []}", &["step: => did you mean \"steps\"?"]),
            ("{steps: {name: s}}", &["{name => start each item with a dash"]),
        ],
    );
}

#[test]
fn handlers() {
    check(
        |fields| format!("sources: {{app: {{type: event}}}}\nhandlers: {{h: {{{fields}}}}}"),
        &[
            ("url: 'http://h'", &["h: => \"source\" is missing"]),
            ("source: other, url: 'http://h'", &["other => there is no source"]),
            ("source: app, url: 'http://h', rate_limit: 5", &["rate_limit => unsupported"]),
            ("source: app, url: 'http://h', type: grpc, sign: '${K}'", &["sign => it is for http"]),
            ("source: app, url: 'http://h', transform: words", &["words => does not make JSON"]),
            ("source: app, url: 'http://h', idempotency_key: id", &["id} => write input.id"]),
        ],
    );
}

#[test]
fn a_handler_is_a_workflow_with_the_step_deliver() {
    let state = state("sources: {app: {type: event}}\nhandlers: {audit: {source: app, url: 'http://h'}}");
    let workflow = state.runnable(&"handlers/audit".parse().unwrap()).unwrap().workflow().unwrap().clone();
    assert_eq!(workflow.steps.iter().map(|step| &*step.name).collect::<Vec<_>>(), ["deliver"]);
}

#[test]
fn hooks() {
    check(
        |fields| {
            let principals = "sa: {type: service_account, roles: [operator]}, person: {type: user, roles: [admin]}, \
                idle: {type: service_account}, off: {type: service_account, enabled: false}, \
                gone: {type: service_account, banned: true}";
            format!("hooks: {{h: {{{fields}}}}}\nworkflows: {{w: {{{STEPS}}}}}\nprincipals: {{{principals}}}")
        },
        &[
            ("on: ['execution:*:w:failed', 'task:default:*:s:*', 'sync:*', '*'], workflow: w, principal: sa", &[]),
            ("on: [], workflow: w, principal: sa", &["[] => at least one selector"]),
            ("on: ['execution:*:*:faild'], workflow: w, principal: sa", &["'exec => did you mean \"failed\"?"]),
            ("on: 'execution:rel*', workflow: w, principal: sa", &["'exec => partial wildcard"]),
            ("on: 'execution:other:*', workflow: w, principal: sa", &["warning 'exec => matches no declared"]),
            ("on: 'task:*:w:other:*', workflow: w, principal: sa", &["warning 'task => matches no declared"]),
            ("on: '*', workflow: w, principal: sa, max_attempts: 0", &["0 => at least 1"]),
            ("on: '*', workflow: other, principal: sa", &["other => there is no workflow"]),
            ("on: '*', workflow: other, principal: sa, enabled: false", &["warning other => there is no workflow"]),
            ("on: '*', workflow: w, principal: nobody", &["nobody => does not exist"]),
            ("on: '*', workflow: w, principal: person", &["person => is a user"]),
            ("on: '*', workflow: w, principal: owner", &["owner => is a user"]),
            ("on: '*', workflow: w, principal: idle", &["warning idle => workflow:default:w:run"]),
            ("on: '*', workflow: w, principal: off", &["warning off => is disabled"]),
            ("on: '*', workflow: w, principal: gone", &["warning gone => is banned"]),
        ],
    );
}

#[test]
fn principals_roles_and_reserved_names() {
    check(
        str::to_owned,
        &[
            ("principals: {p: {type: user, roles: [amdin]}}", &["amdin => did you mean \"admin\"?"]),
            ("principals: {p: {type: user, roles: admin}}", &["admin => put it in [ ]"]),
            ("principals: {p: {type: user, keys: [nonsense]}}", &["nonsense => key"]),
            ("principals: {p: {type: user, emails: [lead]}}", &["lead => not an e-mail address"]),
            (
                "principals: {p: {type: user, emails: [A@x.example]}, q: {type: user, emails: [a@x.example]}}",
                &["[a@x => also belongs to principal p"],
            ),
            ("roles: {r: {permissions: ['workflow:*:*:rnu']}}", &["'workflow => did you mean \"run\"?"]),
            ("roles: {admin: {}}", &["admin => reserved"]),
            ("principals: {owner: {type: user}}", &["owner => reserved"]),
            ("hooks: {deliveries: {}}", &["deliveries => reserved"]),
        ],
    );
}

#[test]
fn a_key_belongs_to_one_principal() {
    let key = serde_json::json!(include_str!("../../../fixtures/signatures/ed25519.asc"));
    let tree = format!("principals:\n  p: {{type: user, keys: [{key}]}}\n  q: {{type: user, keys: [{key}]}}");
    check(str::to_owned, &[(&tree, &["[ => also belongs to principal p"])]);
}

#[test]
fn a_name_declared_twice_shows_both_places() {
    check(
        str::to_owned,
        &[
            (
                "roles: {r: {}}\n=== b.yaml\nroles:\n  r: {}",
                &["r: {} => role r is declared twice; it is also at a.yaml:1:9"],
            ),
            ("roles: {r: {}}\n---\nroles: {r: {}}", &["r: {} => it is also at a.yaml:1:9"]),
            (
                &format!(
                    "workflows: {{r: {{{STEPS}}}}}\nroles: {{r: {{}}}}\n---\nnamespace: n\nworkflows: {{r: {{{STEPS}}}}}"
                ),
                &[],
            ),
        ],
    );
}

#[test]
fn a_reference_without_a_namespace_means_that_of_its_document() {
    let parent = "namespace: ops\nworkflows: {parent: {steps: [{name: s, type: workflow, workflow: child}]}}";
    let child = format!("workflows: {{child: {{{STEPS}}}}}");
    let tree = format!("{parent}\n---\nnamespace: ops\n{child}");
    assert_eq!(stored(&tree, Kind::Workflow, "ops/parent")["steps"][0]["workflow"], "ops/child");
    check(str::to_owned, &[(&format!("{parent}\n---\n{child}"), &["child => did you mean \"default/child\"?"])]);
}

#[test]
fn what_a_broken_part_may_declare_is_not_called_unknown() {
    check(
        |broken| format!("{broken}\n=== b.yaml\nworkflows: {{w: {{source: app, {STEPS}}}}}"),
        &[
            ("sources: {app: {type: event}", &["{app => not valid YAML"]),
            ("sources: {app: {typ: event}}", &["typ => did you mean"]),
            ("sorces: {app: {type: event}}", &["sorces => did you mean"]),
            ("sources: [app]", &["[app] => a mapping by name"]),
            ("hook: {}", &["hook => did you mean", "app => there is no source"]),
        ],
    );
}

#[test]
fn a_hook_that_cannot_be_read_still_has_its_references_checked() {
    let findings = ["bad => bad", "nope => there is no workflow", "nobody => principal"];
    check(str::to_owned, &[("hooks: {h: {on: bad, workflow: nope, principal: nobody}}", &findings)]);
}
