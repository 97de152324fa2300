use super::{check, steps, with_forge};

const PULL: &str = "name: pull, connection: forge, method: GET, url: /repos/a/b/pulls/7";

fn reading(expression: &str) -> String {
    steps(&format!("{{{PULL}}}, {{name: next, type: pass, input: \"{{{{ {expression} }}}}\"}}"))
}

#[test]
fn an_answer_has_the_fields_that_its_document_lists() {
    check(
        reading,
        &[
            (
                "[steps.pull.head.sha, steps.pull.head.ref, steps.pull.user.login, payload.number, steps.pull.reactions['+1']]",
                &[],
            ),
            ("steps.pull.haed.sha", &["haed.sha => steps.pull has no field \"haed\"; did you mean \"head\"?"]),
            ("steps.pull.head.sah", &["sah => did you mean \"sha\"?"]),
            ("steps.pull['createdAt']", &["'createdAt' => did you mean \"created_at\"?"]),
            ("steps.pull.?user.?logn.orValue('')", &["logn => login"]),
            ("has(steps.pull.titel)", &["titel => title"]),
            (
                "payload.labels.filter(l, l.nmae != '').map(l, l.naem)",
                &["nmae => l has no field", "naem => l has no field"],
            ),
            ("steps.pull.labels.first().optMap(l, l.nam)", &["nam) => name"]),
            ("$.head.shaa", &["shaa => payload.head has no field"]),
            ("steps.pull.labels.name", &["name => is a list, so it has no field \"name\"; take an item"]),
            ("steps.pull.labels.length", &["length => write size(steps.pull.labels)"]),
            ("steps.pull[0]", &["0] => is an object, and not a list"]),
            ("steps.pull.mergeable", &["warning mergeable => if the document lags, write dyn(steps.pull).mergeable"]),
            (
                "[steps.pull.user.uri, steps.pull.user.line2]",
                &["warning uri => lists no field", "warning line2 => lists no field"],
            ),
            ("[dyn(steps.pull).haed, dyn(steps.pull.haed)]", &[]),
        ],
    );
}

#[test]
fn a_value_that_can_never_do_is_an_error() {
    check(
        reading,
        &[
            (
                "steps.pull.number > 1.5 && steps.pull.user != null && steps.pull.state in ['open'] && steps.pull.title + 'x' != ''",
                &[],
            ),
            ("now - timestamp(steps.pull.created_at) > duration('1h') && steps.pull.state < 'p'", &[]),
            (
                "steps.pull.state == 'opened'",
                &["'opened' => \"opened\" is not a value of steps.pull.state; did you mean \"open\"?"],
            ),
            ("steps.pull.state in ['open', 'merged']", &["'merged' => use one of open, closed"]),
            ("steps.pull.number == '7'", &["steps.pull.number => is an integer and '7' is a string"]),
            ("steps.pull.created_at < now", &["steps.pull.created_at => cannot be compared"]),
            ("'bug' in steps.pull.labels", &["'bug' => each item of steps.pull.labels is an object"]),
            ("'#' + steps.pull.number", &["'#' => + does not take a string and an integer"]),
            ("steps.pull.number.startsWith('1')", &["steps.pull.number => is an integer, and not a string"]),
            ("steps.pull.title && true", &["steps.pull.title => is a string, and not a boolean"]),
            ("dyn(steps.pull.number) == '7'", &[]),
        ],
    );
    check(
        steps,
        &[
            (
                &format!("{{{PULL}}}, {{name: n, type: pass, if: $.state == opend}}"),
                &["opend => did you mean \"open\"?"],
            ),
            (
                &format!("{{{PULL}}}, {{name: n, type: map, items: steps.pull, steps: [{{name: p, type: pass}}]}}"),
                &["items => its field \"labels\" is one"],
            ),
            (
                &format!(
                    "{{{PULL}}}, {{name: n, connection: forge, url: /repos/a/b/pulls, input: {{title: '{{{{ steps.pull.head }}}}'}}}}"
                ),
                &["'{{ => takes a string as title, and this is an object"],
            ),
        ],
    );
}

#[test]
fn types_follow_every_way_that_data_takes() {
    let then = |first: &str, read: &str| format!("{first}, {{name: last, type: pass, input: '{{{{ {read} }}}}'}}");
    let (list, wrong): (_, &[&str]) = ("connection: forge, method: GET, url: /repos/a/b/pulls", &["titel => title"]);
    check(
        steps,
        &[
            (&then(&format!("{{{PULL}, result_path: $.a.b}}"), "payload.a.b.titel + payload.other"), wrong),
            (&then(&format!("{{{PULL}, output: {{p: '{{{{ payload }}}}'}}}}"), "payload.p.titel"), wrong),
            (&then(&format!("{{{PULL}, result: {{p: '{{{{ response.body }}}}'}}}}"), "steps.pull.p.titel"), wrong),
            (&format!("{{{PULL}, poll: {{until: response.body.titel != ''}}}}"), wrong),
            (&then(&format!("{{name: all, {list}, pages: {{}}}}"), "steps.all[0].titel"), wrong),
            (&then(&format!("{{name: m, type: map, items: [1], steps: [{{{PULL}}}]}}"), "steps.m[0].titel"), wrong),
            (
                &then(
                    &format!("{{name: m, type: map, items: [1], on_item_failure: continue, steps: [{{{PULL}}}]}}"),
                    "steps.m.succeeded[0].result.titel",
                ),
                wrong,
            ),
            (&then(&format!("{{name: p, type: parallel, branches: [{{{PULL}}}]}}"), "steps.p.pull.titel"), wrong),
            (&then(&format!("{{name: g, type: group, steps: [{{{PULL}}}]}}"), "steps.pull.titel"), wrong),
            (
                &format!(
                    "{{name: all, {list}}}, {{name: m, type: map, items: payload, as: pr, url: 'https://a.example/{{{{ pr.titel }}}}'}}"
                ),
                wrong,
            ),
            (
                &format!(
                    "{{name: all, {list}}}, {{name: m, type: map, items: payload, url: 'https://a.example/{{{{ $.titel }}}}'}}"
                ),
                wrong,
            ),
            (&then("{name: e, type: await, source: hooks, events: pull}", "steps.e.pull.titel"), wrong),
            ("{name: e, type: await, source: hooks, events: pull, match: incoming.pull.titel == input.title}", wrong),
        ],
    );
}

#[test]
fn what_may_be_something_else_is_let_through() {
    let then = |first: &str| format!("{first}, {{name: last, type: pass, input: '{{{{ payload.titel }}}}'}}");
    check(
        steps,
        &[
            (&then(&format!("{{{PULL}, if: input.is_due}}")), &[]),
            (&then(&format!("{{{PULL}, unchecked: true}}")), &[]),
            (&then(&format!("{{{PULL}, headers: {{Accept: application/vnd.forge.raw+json}}}}")), &[]),
            (&then("{name: d, connection: forge, url: '/jobs/1:cancel'}"), &[]),
            (&format!("{}, {{name: other, url: 'https://a.example', goto: last}}", then(&format!("{{{PULL}}}"))), &[]),
            (
                &format!(
                    "{{{PULL}}}, {{name: a, url: 'https://a.example', catch: [{{goto: b}}], end: true}}, {{name: b, type: fail, error: '{{{{ payload.error }}}} {{{{ payload.title }}}}'}}"
                ),
                &[],
            ),
            (&format!("{{{PULL}, succeed_if: response.status == 404 || response.body.title != ''}}"), &[]),
            ("{name: c, connection: forge, url: /repos/a/b/pulls, retry: {if: response.body.message != ''}}", &[]),
            (
                "{name: c, connection: forge, url: /charges, encoding: form, result: '{{ response.body.anything }}'}",
                &[],
            ),
            (
                "{name: c, connection: forge, method: GET, url: /repos/a/b, result: '{{ response.body.parent.parent.license.any }}'}",
                &[],
            ),
        ],
    );
}

#[test]
fn a_payload_is_typed_by_its_events() {
    fn workflow(fields: &str) -> String {
        with_forge(&format!("workflows: {{w: {{source: hooks, {fields}, steps: [{{name: p, type: pass}}]}}}}"))
    }
    check(
        workflow,
        &[
            (
                "events: push, filter: input.aftr != ''",
                &["aftr => input has no field \"aftr\"; did you mean \"after\"?"],
            ),
            ("events: push, title: '{{ input.repository.fullname }}'", &["fullname => full_name"]),
            (
                "events: push, concurrency: {key: '{{ input.aftr }}'}, labels: {a: '{{ input.afer }}'}",
                &["aftr => after", "afer => after"],
            ),
            (
                "events: push, cancel_on: [{source: hooks, events: pull, match: incoming.pull.head.shaa == input.after}]",
                &["shaa => sha"],
            ),
            ("events: pull, filter: input.action == 'closed' && input.merged", &[]),
            ("events: pull, filter: input.action == 'close'", &["'close' => did you mean \"closed\"?"]),
            ("events: [push, pull], filter: has(input.after) || has(input.merged)", &[]),
            ("events: [push, other], filter: input.aftr != ''", &[]),
            ("filter: input.aftr != ''", &[]),
        ],
    );
    let read = "steps: [{name: p, type: pass, input: '{{ input.aftr }}'}]";
    check(
        with_forge,
        &[
            (&format!("workflows: {{w: {{source: hooks, events: push, {read}}}}}"), &["aftr => after"]),
            (
                &format!(
                    "workflows: {{w: {{source: hooks, events: push, {read}}}, parent: {{steps: [{{name: c, type: workflow, workflow: w}}]}}}}"
                ),
                &[],
            ),
            (
                &format!(
                    "sources: {{s: {{type: event, schema: {{properties: {{after: {{}}}}}}}}}}\nworkflows: {{w: {{source: s, {read}}}}}"
                ),
                &["aftr => after"],
            ),
        ],
    );
}

#[test]
fn only_a_slip_counts_in_what_may_be_an_error() {
    check(
        steps,
        &[
            (&format!("{{{PULL}, succeed_if: response.status == 200 || response.body.reason == 'gone'}}"), &[]),
            (&format!("{{{PULL}, succeed_if: response.body.titel != ''}}"), &["titel => title"]),
        ],
    );
}

#[test]
fn a_slip_is_marked_wherever_it_stands() {
    let twice = "{a: '{{ payload.titel }}', b: '{{ payload.titel }}'}";
    check(
        steps,
        &[
            (
                &format!("{{{PULL}, headers: {{Accept: application/vnd.forge.v3+json}}, output: {twice}}}"),
                &["titel }}', b => title", "titel }}'} => title"],
            ),
            (
                "{name: e, type: await, source: hooks, events: [psuh, other]}",
                &["warning events => did you mean \"push\"?"],
            ),
        ],
    );
}
