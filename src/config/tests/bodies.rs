//! Steps inside steps, `undo` and `finally`.

use super::{check, load, stored, with_steps};
use crate::model::Kind;

/// Steps, in which `<a, …>` is a `pass` step and `GROUP`, `MAP` and `PARALLEL` stand for the fields that say so. The
/// workflow's `finally` comes after `FINALLY`.
fn workflow(steps: &str) -> String {
    let words = [
        ("<", "{type: pass, name: "),
        (">", "}"),
        ("GROUP", "type: group"),
        ("MAP", "type: map, items: event.query.all"),
        ("PARALLEL", "type: parallel"),
        (" FINALLY ", "]\n    finally: ["),
    ];
    with_steps(&words.iter().fold(steps.into(), |steps: String, (word, meaning)| steps.replace(word, meaning)))
}

const PLACES: [&str; 7] = [
    "{name: o, GROUP, steps: [STEPS]}",
    "{name: o, MAP, steps: [STEPS]}",
    "{name: o, PARALLEL, branches: [{name: x, url: 'http://h'}, {name: y, steps: [STEPS]}]}",
    "<o, undo: [STEPS]>",
    "{name: o, GROUP, steps: [<i>], finally: [STEPS]}",
    "<o> FINALLY STEPS",
    "{name: o, MAP, steps: [{name: i, GROUP, steps: [<j, undo: [STEPS]>]}]}",
];

#[test]
fn every_check_of_a_step_holds_in_every_body() {
    let cases: &[(&str, &[&str])] = &[
        ("<a, url: 'http://h'>, {name: b}", &["url => does not belong", "b} => needs \"url\""]),
        ("<a, gotto: a>, <b, end: 3>", &["gotto => did you mean \"goto\"", "3} => true or false"]),
        ("<a, if: inptu.a>, <b, if: input.a +>", &["inptu => did you mean", "+} => ends where"]),
        ("<a, input: ['${KEY}']>", &["'${KEY} => a secret cannot stand here"]),
        ("{name: a, url: 'http://h/${KEY}', timeout: 0}", &["0} => a timeout of 0"]),
        ("{name: a, type: grpc, url: 'http://h', rpc: a.B/C, proto: no.proto}", &["no.proto => no.proto"]),
        ("{name: a, type: workflow, workflow: nobody}", &["nobody => no workflow \"default/nobody\""]),
        ("<a, if: steps.b.ok>, <b>", &["b.ok => cannot have run before"]),
        ("<a, catch: [{goto: c}]>, <b, if: input.x, end: true>, <c>", &["input.x => a skip would go on into c"]),
        ("<a, end: true>, <b>", &["warning b} => unreachable"]),
        ("<a, goto: o>", &["o} => in another body, at a.yaml:3:"]),
        ("<fetch, catch: [{goto: fetsh}]>", &["fetsh => did you mean \"fetch\""]),
        ("<o>", &["o} => used twice"]),
        (
            "{name: a, url: 'http://one', sensitive: true}, {name: b, url: 'http://two'}",
            &["warning b, => would send the sensitive result of a"],
        ),
    ];
    for place in PLACES {
        cases.iter().for_each(|(steps, found)| check(workflow, &[(&place.replace("STEPS", steps), found)]));
        check(workflow, &[(&place.replace("STEPS", ""), &["[] => cannot be empty"])]);
    }
}

#[test]
fn an_error_hides_none_around_it_or_inside_it() {
    check(
        workflow,
        &[
            ("{name: g, GROUP, timeout: 0, steps: [{name: a}]}", &["0, => a timeout of 0", "a} => needs \"url\""]),
            ("{name: 'g g', GROUP, steps: [<a, if: item.x>]}", &["'g g' => name", "item => only in a map"]),
            (
                "{name: p, PARALLEL, branches: [{steps: [<a, if: index == 1>]}, {name: b, steps: [<c, if: item.x>]}]}",
                &["{steps => \"name\" is missing", "index => only in a map", "item => only in a map"],
            ),
        ],
    );
}

#[test]
fn a_step_has_the_fields_that_its_bodies_need_and_no_others() {
    check(
        workflow,
        &[
            ("{name: g, GROUP}", &["g, => needs \"steps\""]),
            ("{name: m, MAP, items_path: $.l, url: 'http://h'}", &["m, => one of \"items\" and \"items_path\""]),
            ("{name: m, MAP, url: 'http://h', steps: [<a>]}", &["m, => one of \"url\" and \"steps\""]),
            ("{name: m, MAP, step: [<a>]}", &["step: => did you mean \"steps\""]),
            ("{name: m, MAP, steps: [<a>], method: GET, retry: {}}", &["method => steps inside", "retry => a group"]),
            ("{name: m, type: map, items: {a: 1}, url: 'http://h'}", &["{a: => not a list"]),
            ("{name: m, type: map, items: 3, url: 'http://h'}", &["3, => not a list"]),
            ("{name: m, type: map, items: 'a {{ input.l }}', url: 'http://h'}", &["'a { => text, not a list"]),
            ("{name: m, type: map, items: users, url: 'http://h'}", &["users => write input.users"]),
            ("{name: p, PARALLEL, branches: [{name: b, url: 'http://h', steps: [<a>]}]}", &["b, => exactly one"]),
            ("{name: p, PARALLEL, branches: [{name: b, steps: [<a>], pages: }]}", &["pages => is for a call"]),
            ("{name: p, PARALLEL, timeout: 1, branches: [{name: b, steps: [<a>]}]}", &["timeout => no branch makes"]),
            ("{name: p, PARALLEL, timeout: 1, branches: [{name: b, steps: [<a>]}, {name: c, url: 'http://h'}]}", &[]),
            ("{name: g, GROUP, steps: [<a>], retry: {max: 0, if: input.a}}", &["0, => write 1", "input.a => has none"]),
            ("{name: g, GROUP, steps: [<a>], retry: {max: unlimited, interval: 0}}", &["unlimited => need a delay"]),
            ("<a, undo: [<b, undo: [<c>]>]>", &["undo: [{type: pass, name: c => never undone"]),
            ("<a> FINALLY {name: g, GROUP, steps: [<b, undo: [<c>]>]}", &["undo => never undone"]),
            ("<a, undo: [{name: g, GROUP, steps: [<b>], finally: [<c>]}]>", &[]),
            ("<a, goto: b>, {name: g, GROUP, steps: [<b>]}", &["b} => in another body"]),
        ],
    );
}

#[test]
fn what_makes_a_payload_holds_no_secret_and_is_no_bare_expression() {
    let holders = [
        "{name: g, GROUP, input: INPUT, steps: [<a>]}",
        "{name: m, MAP, input: INPUT, steps: [<a>]}",
        "{name: p, PARALLEL, branches: [{name: b, input: INPUT, steps: [<a>]}, {name: c, url: 'http://h'}]}",
        "{name: p, PARALLEL, input: INPUT, branches: [{name: b, steps: [<a>]}, {name: c, url: 'http://h', input: 1}]}",
    ];
    for holder in holders {
        let [plain, escaped, bare] =
            ["['${KEY}']", r#"'["\u0024{KEY}"]'"#, "input.a"].map(|it| holder.replace("INPUT", it));
        check(
            workflow,
            &[
                (&plain, &["'${KEY} => a secret cannot stand here"]),
                (&escaped, &["'[ => cannot stand in a payload"]),
                (&bare, &["input.a => plain text"]),
            ],
        );
    }
    check(
        workflow,
        &[
            ("{name: m, type: map, items: ['${KEY}'], url: 'http://h'}", &["'${KEY} => cannot stand here"]),
            (
                r#"{name: m, type: map, items: '["\u0024{KEY}"]', url: 'http://h'}"#,
                &["'[ => cannot stand in a payload"],
            ),
            (
                "{name: p, PARALLEL, input: ['${KEY}'], branches: [{name: b, input: 1, steps: [<a>]}, {name: c, url: 'http://h'}]}",
                &[],
            ),
        ],
    );
}

#[test]
fn an_item_and_an_outcome_have_their_places() {
    check(
        workflow,
        &[
            ("{name: m, MAP, input: '{{ item }}', steps: [<a, if: item.x, undo: [<b, input: '{{$$.index}}'>]>]}", &[]),
            (
                "{name: m, MAP, steps: [{name: n, type: map, items: item.l, url: 'http://h', undo: [<u, if: item.x>]}]}",
                &[],
            ),
            ("{name: m, MAP, steps: [<a>], undo: [<u, if: item.x>]}", &["item.x => only in a map"]),
            ("{name: m, MAP, steps: [<a>], output: '{{ index }}'}", &["index => only in a map"]),
            ("<a> FINALLY {name: g, GROUP, if: outcome == 'failed', steps: [<b, input: '{{ outcome }}'>]}", &[]),
            ("<a, undo: [<u, if: outcome == 'failed'>]>", &["outcome => only in a finally"]),
            (
                "{name: g, GROUP, steps: [<a>], finally: [<b>], output: '{{ outcome }}'}",
                &["outcome => only in a finally"],
            ),
        ],
    );
}

#[test]
fn an_alias_is_in_reach_where_its_item_is() {
    check(
        workflow,
        &[
            ("{name: m, MAP, as: env, url: 'http://h/{{ env }}', pages: {items: 'response.body[env]'}}", &[]),
            (
                "{name: m, MAP, as: env, steps: [{name: n, type: map, items: env.l, as: x, url: 'http://h/{{ env + x }}'}]}",
                &[],
            ),
            ("{name: m, MAP, as: region, steps: [<a, if: regoin.x>]}", &["regoin => did you mean \"region\""]),
            ("{name: m, MAP, as: region, steps: [<a, if: region.x.lenght()>]}", &["lenght => unknown function"]),
            ("{name: m, MAP, as: region, steps: [<a, input: region.name>]}", &["region.name => plain text"]),
            ("{name: m, MAP, as: region, if: region.x, steps: [<a>]}", &["region.x => unknown variable"]),
            ("{name: m, MAP, as: region, steps: [<a>], undo: [<u, if: region.x>]}", &["region.x => unknown variable"]),
            ("{name: m, MAP, as: region, steps: [<a>]}, <b, if: region.x>", &["region.x => unknown variable"]),
            (r#"<a, input: '["{{ \u0078 }}"]'>"#, &["'[ => unknown variable \"x\""]),
            ("<a, input: example.com>", &[]),
            ("{name: m, MAP, as: input, steps: [<a>]}", &["input, => is a variable"]),
            ("{name: m, MAP, as: x, steps: [{name: n, MAP, as: x, url: 'http://h'}]}", &["x, url => around this one"]),
        ],
    );
    let filtered = "sources: {app: {type: event}}\nworkflows: {w: {source: app, filter: x, steps: [{name: m, type: map, \
                    items: [1], as: x, url: 'http://h'}]}}";
    check(str::to_owned, &[(filtered, &["x, steps => unknown variable"])]);
}

#[test]
fn a_step_sees_those_that_can_have_run_in_the_bodies_that_it_can_see() {
    const TOO_SOON: &[&str] = &["t) => cannot have run before"];
    let cases: &[(&str, &[&str])] = &[
        ("<t>, {name: m, MAP, steps: [{name: g, GROUP, steps: [<r, READS>]}]}", &[]),
        ("{name: g, GROUP, steps: [<r, READS>]}, <t>", TOO_SOON),
        ("{name: t, GROUP, steps: [<r, READS>]}", TOO_SOON),
        ("{name: g, GROUP, READS, steps: [<t>]}", TOO_SOON),
        ("{name: g, GROUP, output: '{{ has(steps.t) }}', steps: [<t>]}", &[]),
        ("{name: p, PARALLEL, branches: [{name: b, steps: [{name: g, GROUP, steps: [<t>]}]}]}, <r, READS>", &[]),
        ("{name: g, GROUP, steps: [<t>], catch: [{goto: r}], end: true}, <r, READS>", &[]),
        ("{name: p, PARALLEL, branches: [{name: a, steps: [<t>]}, {name: b, steps: [<r, READS>]}]}", TOO_SOON),
        ("{name: p, PARALLEL, goto: p, branches: [{name: a, steps: [<t>]}, {name: b, steps: [<r, READS>]}]}", &[]),
        ("{name: m, MAP, steps: [<t>]}, <r, READS>", &["t) => for each item of m"]),
        ("{name: m, MAP, goto: m, steps: [<r, READS>, <t>]}", TOO_SOON),
        ("{name: m, MAP, steps: [<t>], undo: [<r, READS>]}", &["t) => for each item of m"]),
        ("<a, undo: [<t>]>, <r, READS>", &["t) => in the undo of a"]),
        ("{name: g, GROUP, steps: [<a>], finally: [<t>]}, <r, READS>", &["t) => in the finally of g"]),
        ("<r, READS> FINALLY <t>", &["t) => in the workflow's finally"]),
        ("<t, undo: [<r, READS>]>", &[]),
        ("{name: g, GROUP, steps: [<t>], undo: [<r, READS>]}", &[]),
        ("<a, undo: [<r, READS>]>, <t>", TOO_SOON),
        ("{name: g, GROUP, steps: [<a>, {name: h, GROUP, steps: [<t>]}], finally: [<r, READS>]}", &[]),
        ("{name: t, GROUP, steps: [<a>], finally: [<r, READS>]}", TOO_SOON),
        ("<a>, {name: g, GROUP, steps: [<t>]} FINALLY <r, READS>", &[]),
        ("{name: m, MAP, steps: [<t>]} FINALLY <r, READS>", &["t) => for each item of m"]),
        ("<a> FINALLY <r, READS>, <t>", TOO_SOON),
        (
            "{name: t, GROUP, requires_approval: true, steps: [<a, if: has(approvals.t)>], finally: [<b, if: has(approvals.t)>]}",
            &[],
        ),
        ("{name: g, GROUP, input: '{{ has(approvals.t) }}', steps: [<t, requires_approval: true>]}", TOO_SOON),
    ];
    check(|steps| workflow(&steps.replace("READS", "if: has(steps.t)")), cases);
}

#[test]
fn a_callback_is_named_from_its_own_body_or_from_one_inside_that() {
    let expand = |steps: &str| {
        workflow(
            &steps
                .replace("WAITS", "{name: c, type: callback}")
                .replace("TELLS", "{name: t, url: 'http://h/{{$$.callbacks.c.token}}'}"),
        )
    };
    check(
        expand,
        &[
            ("{name: m, MAP, steps: [TELLS]}, WAITS", &[]),
            ("TELLS, {name: g, GROUP, steps: [WAITS]}", &["$$.callbacks => directly in this body"]),
            ("WAITS, <a, undo: [TELLS]>", &["$$.callbacks => no more callbacks"]),
            ("WAITS FINALLY TELLS", &["$$.callbacks => no more callbacks"]),
            ("<a> FINALLY {name: g, GROUP, steps: [<b>], finally: [TELLS]}, WAITS", &[]),
        ],
    );
}

#[test]
fn a_sensitive_result_is_followed_into_later_bodies() {
    let after_login = |steps: &str| workflow(&format!("{{name: login, url: 'http://one', sensitive: true}}, {steps}"));
    check(
        after_login,
        &[
            ("{name: g, GROUP, steps: [{name: b, url: 'http://two'}]}", &["warning b, => sensitive result of login"]),
            ("{name: g, GROUP, input: {}, steps: [{name: b, url: 'http://two'}]}", &[]),
            ("{name: m, MAP, steps: [{name: b, url: 'http://two'}]}", &[]),
        ],
    );
}

#[test]
fn a_child_in_any_body_gets_the_namespace_of_its_document() {
    for place in PLACES {
        let steps = workflow(&place.replace("STEPS", "{name: c, type: workflow, workflow: w}"));
        let stored = stored(&format!("namespace: ops\n{steps}"), Kind::Workflow, "ops/w").to_string();
        assert!(stored.contains(r#""workflow":"ops/w""#), "{stored}");
    }
}

#[test]
fn a_hook_can_select_a_step_in_any_body() {
    let hook = "hooks: {h: {on: 'task:default:w:inner:failed', workflow: w, principal: bot}}\n\
                principals: {bot: {type: service_account, roles: [admin]}}\n";
    for place in PLACES {
        let warnings =
            |steps| load(&(hook.to_owned() + &workflow(&place.replace("STEPS", steps)))).diagnostics.warnings.len();
        assert_eq!(["<inner>", "<other>"].map(warnings), [0, 1], "{place}");
    }
}
