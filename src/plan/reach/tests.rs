//! What each kind of change is said to allow, word for word.

use super::reach;
use crate::model::{Limits, OWNER};
use crate::plan::tests::tree;

/// Both are patches on the tree of the plan's tests, the second on top of the first.
#[track_caller]
fn assert_reach(before: &str, change: &str, expected: &[&str]) {
    let (current, target) = (tree(&[before]), tree(&[before, change]));
    let owner = current.actor(OWNER);
    let plan = crate::plan::plan(&current, target, &owner);
    assert!(!plan.changes.is_empty(), "{change} changes nothing");
    let found = reach([&current, &plan.target], &plan.changes, &owner, &Limits::default());
    assert_eq!(Vec::from_iter(found.iter().map(|it| format!("{}: {}", it.kind, it.message))), expected, "{change}");
}

fn steps(steps: &str) -> String {
    format!("workflows: {{ w: {{ steps: [{steps}] }} }}")
}

#[track_caller]
fn assert_steps(before: &str, after: &str, expected: &[&str]) {
    assert_reach(&steps(before), &steps(after), expected);
}

#[test]
fn a_host_goes_by_its_scheme_and_port_and_a_secret_by_its_name() {
    let call = |fields: &str| format!("{{ name: s, {fields} }}");
    for (fields, expected) in [
        ("url: 'https://A.example:443/other'", &[][..]),
        ("url: 'http://a.example/'", &["host: ops/w now calls http://a.example"]),
        ("url: 'https://a.example:8443/'", &["host: ops/w now calls a.example:8443"]),
        ("url: '${BASE}/x'", &["host: ops/w now calls ${BASE}"]),
        ("url: '${BASE:-https://b.example}/x'", &["host: ops/w now calls ${BASE:-https://b.example}"]),
        ("url: 'https://me:hunter2@${ZONE}.example/'", &["host: ops/w now calls ${ZONE}.example"]),
        ("url: 'https://me:${PASS}@a.example/'", &["secret: PASS is now sent to a.example by ops/w"]),
        ("url: 'https://a.example/?k=${KEY}'", &["secret: KEY is now sent to a.example by ops/w"]),
        (
            "url: 'https://a.example', sign: '${KEY}'",
            &["secret: a token or a signature made with KEY is now sent to a.example by ops/w"],
        ),
        (
            "url: 'https://a.example', headers: { t: '{{ $$.run.token }}' }",
            &["secret: the run's own token is now sent to a.example by ops/w"],
        ),
        ("url: 'https://b.example', if: '1 == 2'", &[]),
    ] {
        assert_steps(&call("url: 'https://a.example/'"), &call(fields), expected);
    }
}

#[test]
fn a_call_counts_for_each_ancestor_and_for_a_new_hook() {
    let calling = "workflows: { grandchild: { steps: [{ name: work, type: pass }], finally: [{ name: f, url: 'https://f.example' }] } }";
    let expected = [
        "host: ops/child now calls f.example, in ops/grandchild",
        "host: ops/grandchild now calls f.example",
        "host: ops/notify now calls f.example, in ops/grandchild",
    ];
    assert_reach("", calling, &expected);
    let expected = [
        "host: the hook bill now calls pay.example, in ops/pay",
        "secret: PAY_KEY is now sent to pay.example by the hook bill, in ops/pay",
        "entry: the hook bill now starts ops/pay as bot on task:ops:build:*",
        "entry: ops/pay can now be started by the source app, through the hook bill",
    ];
    let hook = "hooks: { bill: { on: 'task:ops:build:*', workflow: pay, principal: bot } }";
    assert_reach("workflows: { build: { source: app } }", hook, &expected);
}

#[test]
fn a_connection_moves_the_workflows_that_use_it() {
    let before = "
connections: { c: { url: 'https://a.example', auth: { type: oauth2, token_url: 'https://id.example/t', client_id: me, client_secret: '${S}' } } }
workflows: { w: { steps: [{ name: s, connection: c, method: GET, url: '/repos/{{ input.a }}/x' }] } }";
    let expected = [
        "host: the connection c now calls other.example",
        "host: ops/w now calls other.example",
        "secret: S is now sent to other.example by the connection c",
        "secret: S is now sent to other.example by ops/w",
    ];
    assert_reach(before, "connections: { c: { auth: { token_url: 'https://other.example/t' } } }", &expected);
    let below = ["connection: the connection c now makes its requests below a.example/admin"];
    assert_reach(before, "connections: { c: { url: 'https://a.example/admin' } }", &below);
    assert_reach(before, "connections: { c: { rate_limit: 5/s } }", &[]);
    for (fields, expected) in [
        ("method: GET, url: '/repos/mine/x?page=2'", &[][..]),
        ("method: GET, url: '/repos/{{+input.a}}/x'", &["connection: ops/w now makes GET /repos/{+}/x through c"]),
        (
            "method: GET, url: '/repos/{{ input.a }}/{{+input.a}}'",
            &["connection: ops/w now makes GET /repos/{}/{+} through c"],
        ),
        (
            "method: DELETE, url: '/repos/{{ input.a }}/{{ input.b }}'",
            &["connection: ops/w now makes DELETE /repos/{}/{} through c"],
        ),
    ] {
        assert_reach(before, &steps(&format!("{{ name: s, connection: c, {fields} }}")), expected);
    }
}

const DEPLOY: &str = "{ name: deploy, url: 'https://d.example' }";

#[test]
fn a_gate_that_is_gone_around_or_asks_for_less() {
    let with = |gate: &str| format!("{{ name: review, type: pass, {gate} }}, {DEPLOY}");
    let terms = "count: 2, exclude: [ann], fields: [{ name: ticket }]";
    let before = with(&format!("approval: {{ {terms} }}"));
    let bypassed = ["gate: in ops/w, deploy can now be reached without the approval at review"];
    for after in [
        DEPLOY.into(),
        with("result_path: null"),
        with(&format!("approval: {{ {terms} }}, on_failure: continue")),
        with(&format!("approval: {{ {terms} }}, approval_timeout: 1h, catch: [{{ errors: [timeout], goto: deploy }}]")),
        format!("{{ name: c, type: choice, choices: [{{ when: input.a, goto: deploy }}], default: review }}, {before}"),
        format!("{DEPLOY}, {{ name: review, type: pass, approval: {{ {terms} }} }}"),
    ] {
        assert_steps(&before, &after, &bypassed);
    }
    let copied = ["gate: in ops/w, early can now be reached without the approval at review"];
    assert_steps(&before, &format!("{}, {before}", DEPLOY.replace("deploy", "early")), &copied);
    let conditional = ["gate: in ops/w, the approval at review is now asked for only if input.big"];
    assert_steps(&before, &with(&format!("if: input.big, approval: {{ {terms} }}")), &conditional);
    assert_steps(&before, &with(&format!("approval: {{ if: input.big, {terms} }}")), &conditional);
    let weaker = [
        "gate: in ops/w, the gate at review no longer excludes ann",
        "gate: in ops/w, the gate at review no longer needs the field ticket",
        "gate: in ops/w, the gate at review now takes 1 approval, not 2",
    ];
    assert_steps(&before, &with("requires_approval: true"), &weaker);
    for after in [
        before.replace("count: 2", "count: 3"),
        before.replace("review", "check"),
        format!("{{ name: all, type: group, steps: [{before}] }}"),
        with(&format!("approval: {{ {terms} }}, approval_timeout: 1h, catch: [{{ errors: [5xx], goto: deploy }}]")),
    ] {
        assert_steps(&before, &after, &[]);
    }
}

#[test]
fn a_renamed_gate_is_another_if_others_may_approve_it() {
    let gated = |name: &str| steps(&format!("{{ name: {name}, type: pass, requires_approval: true }}, {DEPLOY}"));
    let access = "\nroles: { runner: { permissions: ['workflow:ops:*:run', 'workflow:ops:w:task:check:approve'] } }";
    let expected = ["gate: in ops/w, deploy can now be reached without the approval at review"];
    assert_reach(&(gated("review") + access), &gated("check"), &expected);
}

#[test]
fn more_runs_around_a_gate_that_some_went_around() {
    let routed = |limit: u32| {
        format!(
            "{{ name: route, type: choice, choices: [{{ when: input.total < {limit}, goto: deploy }}], default: review }},
             {{ name: review, type: pass, requires_approval: true }}, {DEPLOY}"
        )
    };
    let expected = ["gate: in ops/w, more runs may now get from route to deploy without the approval at review"];
    assert_steps(&routed(100), &routed(5000), &expected);
    assert_steps(&routed(100), &routed(50), &[]);
    assert_steps(&routed(100), &format!("{{ name: first, type: pass, if: input.a }}, {}", routed(100)), &[]);
}

#[test]
fn a_gate_in_a_child_or_before_a_hook_or_a_cleanup() {
    let before = format!(
        "workflows:
  w: {{ steps: [{{ name: ask, type: workflow, workflow: asking }}, {DEPLOY}] }}
  asking: {{ steps: [{{ name: review, type: pass, requires_approval: true }}] }}
hooks: {{ next: {{ on: 'execution:ops:asking:completed', workflow: build, principal: bot }} }}"
    );
    let expected = [
        "gate: in ops/asking, the end, on which a hook waits, can now be reached without the approval at review",
        "gate: in ops/w, deploy can now be reached without the approval at review of ops/asking",
    ];
    assert_reach(&before, "workflows: { asking: { steps: [{ name: review, type: pass }] } }", &expected);
    let cleaning = |condition: &str| {
        let finally = format!("{{ name: revoke, if: '{condition}', url: 'https://d.example' }}");
        format!(
            "workflows: {{ w: {{ steps: [{{ name: grant, type: pass, requires_approval: true }}], finally: [{finally}] }} }}"
        )
    };
    let expected = ["gate: in ops/w, revoke can now be reached without the approval at grant"];
    assert_reach(&cleaning("has(approvals.grant)"), &cleaning("true"), &expected);
    assert_reach(&cleaning("outcome == \"completed\""), &cleaning("true"), &expected);
}

#[test]
fn sources_events_and_filters() {
    let before = "
sources: { form: { type: webhook, verify: github, secret: '${A}' } }
workflows: { child: { source: form, events: [order.*], filter: input.total > 100 && input.paid } }";
    let source = |fields: &str| format!("sources: {{ form: {{ {fields} }} }}");
    let child = |fields: &str| format!("workflows: {{ child: {{ {fields} }} }}");
    let public = [
        "entry: the source form now takes events from anyone",
        "entry: ops/child can now be started by the public source form",
        "entry: ops/grandchild can now be started by the public source form, through ops/child",
    ];
    for (change, expected) in [
        (source("type: event, public: true, verify: null, secret: null"), &public[..]),
        (source("verify: token"), &["entry: the source form now has verify: token, not github"]),
        (source("secret: '${B}'"), &["entry: the source form now trusts whoever has B"]),
        (source("secret: hunter2"), &["entry: the source form now trusts a key that stands in the config"]),
        (child("events: [order.paid, refund]"), &["entry: ops/child can now be started by refund from form"]),
        (child("events: null"), &["entry: ops/child can now be started by any event from form"]),
        (
            child("filter: input.total > 10 && input.paid"),
            &["entry: ops/child no longer takes only events where input.total > 100"],
        ),
        (child("cancel_on: [{ source: app }]"), &["entry: ops/child can now be cancelled by the source app"]),
        (child("events: [order.paid], filter: input.paid && input.total >= 500"), &[]),
        ("sources: { unused: { type: event, public: true } }".into(), &[]),
        ("hooks: { alert: { on: 'execution:ops:build:failed' } }".into(), &[]),
    ] {
        assert_reach(before, &change, expected);
    }
}

#[test]
fn principals_gain_through_their_roles() {
    let role = |permissions: &str| format!("roles: {{ runner: {{ permissions: [{permissions}] }} }}");
    let gains = ["permission: bot gains secret:PAY_KEY:read", "permission: spare gains secret:PAY_KEY:read"];
    assert_reach("", &role("'workflow:ops:*:run', 'secret:PAY_KEY:read'"), &gains);
    assert_reach("", &role("'workflow:ops:notify:run'"), &[]);
    assert_reach("", "principals: { ann: { roles: [admin] } }", &["permission: ann gains *"]);
    assert_reach("", "principals: { ann: { roles: [admin], enabled: false } }", &[]);
    let address = ["permission: ann is now also whoever has the address ann@example.com"];
    assert_reach("", "principals: { ann: { emails: [ann@example.com] } }", &address);
}

#[test]
fn a_workflow_of_very_many_gates_and_branches_ends_in_an_answer() {
    let many = |limit: u32| {
        let round = |at| {
            format!(
                "{{ name: c{at}, type: choice, choices: [{{ when: input.n < {limit}, goto: s{at} }}], default: g{at} }},
                 {{ name: g{at}, type: pass, requires_approval: true }}, {{ name: s{at}, type: pass }}"
            )
        };
        tree(&[&steps(&Vec::from_iter((0..300).map(round)).join(", "))])
    };
    let (current, target) = (many(1), many(2));
    let owner = current.actor(OWNER);
    let changes = crate::plan::plan(&current, target.clone(), &owner).changes;
    let found = reach([&current, &target], &changes, &owner, &Limits::default());
    assert!(found.iter().any(|it| it.message.contains("too many ways")), "{found:#?}");
}

#[test]
fn a_source_that_loses_or_changes_its_schema_may_take_more() {
    let source = |schema: &str| format!("sources: {{ form: {{ type: event, public: true, schema: {schema} }} }}");
    let (strict, loose) = (source("{ required: [id] }"), source("{ required: [] }"));
    assert_reach(&strict, &source("null"), &["entry: the source form no longer holds its events to a schema"]);
    assert_reach(&strict, &loose, &["entry: the source form has another schema, which may take more events"]);
    assert_reach(&source("null"), &strict, &[]);
}
