use super::{check, state, survives, with_steps};

#[test]
fn a_fault_is_reported_at_its_place_inside_the_expression() {
    check(
        |fields| {
            format!("workflows:\n  w:\n    steps:\n      - name: s\n        {}\n", fields.replace('\n', "\n        "))
        },
        &[
            ("url: http://h/{{ input.a }}/{{+inptu.b}}", &["inptu.b => did you mean \"input\"?"]),
            ("type: pass\nif: input.a > 1 && input.b.lenght() > 2", &["lenght => unknown function"]),
            ("type: pass\nif: \"input[\\\"ü\\\"] == 'x' and true\"", &["and true => write &&"]),
            ("type: pass\nif: 'input.a == ''x'' + y'", &["y' => unknown variable"]),
            ("type: pass\nif: >-\n  input.a &&\n    input.b = 1", &["= 1 => did you mean"]),
            ("type: pass\nif: \"{{ input.a }}\"", &["{{ => leave out the braces"]),
            ("type: pass\nif: {all: [$.a, {any: [input.a +]}]}", &["+] => ends where a value is expected"]),
            ("type: pass\ninput: |\n  {\"a\": 1,\n   \"b\": {{ size(input.b, 2) }}}", &["size( => takes 1 argument"]),
            ("type: pass\ninput: {a: ['x {{ a }}'], b: '{{ 1 }} {{ b }}'}", &["a }} => unknown", "b }} => unknown"]),
            (
                "type: pass\ninput: ['{{ run.idd }}', '{{ run.token }}']",
                &["idd => did you mean", "token => $$.run.token"],
            ),
            ("type: wait\nseconds: '{{ input.a * }}'", &["* }} => ends where"]),
            ("type: wait\ntimestamp_path: timestamp('soon')", &["'soon' => not a time"]),
            ("url: http://h\nheaders: {a: \"{{ '${KEY}' }}\"}", &["${KEY} => cannot stand in an expression"]),
            ("url: http://h\nresult: \"{{ response.headers['ETag'] }}\"", &["'ETag' => write etag"]),
            ("type: pass\nif: input.a / 2 > 1.0", &["warning input.a / 2 => drops the remainder"]),
            (
                "type: pass\nif: input.a / 2.0 + double(input.a) / input.b + size(input.a) / 2 + (input.a * 1.5) / 2 > 1",
                &[],
            ),
        ],
    );
}

#[test]
fn a_variable_has_its_places() {
    check(
        with_steps,
        &[
            ("{name: s, url: 'http://h/{{ item }}'}", &["item => only in a map's call"]),
            ("{name: s, type: map, items_path: 'input.l[index]', url: 'http://h'}", &["index => only in a map's call"]),
            ("{name: s, type: map, items_path: input.l, url: 'http://h/{{ index }}', result: '{{ item }}'}", &[]),
            ("{name: s, url: 'http://h', output: '{{ response.body }}'}", &["response => only in a call's"]),
            ("{name: s, type: pass, input: '{{ input.l.map(item, item) }}'}", &[]),
            (
                "{name: s, type: parallel, input: ['{{ item }}'], branches: [{name: b, url: 'http://h'}]}",
                &["item => map"],
            ),
        ],
    );
    check(
        |fields| {
            format!(
                "sources: {{app: {{type: event}}}}\nworkflows: {{w: {{source: app, {fields}, steps: [{{name: s, type: pass}}]}}}}"
            )
        },
        &[
            ("filter: event.type == input.kind && now.getHours() > 8", &[]),
            ("filter: payload.a", &["payload => write input"]),
            ("filter: true || has(steps.s)", &["steps => before a run starts"]),
            ("filter: event.id != ''", &["event => before the event is stored"]),
            ("concurrency: {key: '{{ event.id }} {{ run.id }}'}", &["run => before a run starts"]),
            ("concurrency: {key: input.service}", &["warning input => the same text for every run"]),
        ],
    );
}

#[test]
fn a_step_that_is_named_exists_and_can_have_run() {
    check(
        |steps| with_steps(&steps.replace('<', "{type: pass, name: ").replace('>', "}")),
        &[
            ("<fetch>, <b, if: has(steps.fetsh)>", &["fetsh => did you mean \"fetch\"?"]),
            ("<step-1>, <b, if: steps.step-1 == 0>", &["step-1 == => steps['step-1']"]),
            ("<my-step>, <b, if: \"steps['my-step'].ok\">", &[]),
            ("<a, if: steps.b.ok>, <b>", &["b.ok => cannot have run before"]),
            ("<a, input: '{{ steps.a }}'>", &["a }} => cannot have run before"]),
            ("<a, output: '{{ steps.a }}'>", &[]),
            ("<a, if: has(steps.b)>, <b, goto: a>", &[]),
            (
                "{name: c, type: choice, choices: [{when: input.x, goto: a}], default: b}, <a, end: true>, <b, if: steps.a.ok>",
                &["a.ok => cannot have run before"],
            ),
            ("<a>, <b, if: has(approvals.a)>", &["a) => requires no approval"]),
            ("<a, requires_approval: true, input: '{{ approvals.a.by }}'>", &[]),
            ("<a, if: input.x, end: true>, <b>", &[]),
            ("<a, catch: [{goto: c}]>, <b, if: input.x, end: true>, <c>", &["input.x => a skip would go on into c"]),
        ],
    );
}

#[test]
fn the_terms_of_a_call_make_sense_together() {
    check(
        |fields| with_steps(&format!("{{name: s, url: 'http://h', {fields}}}")),
        &[
            ("result: response.body.id", &["response => write \"{{ response.body.id }}\""]),
            ("result: '{{ response.status }} items', output: all done", &[]),
            ("query: limit=1", &["limit => a mapping of names to values"]),
            (
                "query: {key: '${KEY}'}, pages: {query: {c: '${KEY} {{ response.body }}'}}",
                &["'${KEY} { => cannot stand here"],
            ),
            ("pages: {items: response.body.list}", &[]),
            ("pages: true", &["true => {} for their defaults"]),
            ("pages: {query: {cursor: response.body.next}}", &["{cursor => the same for every page"]),
            ("pages: {query: {c: '{{ response.body.c }}', limit: 100}}", &["100 => would not end"]),
            (
                "result: '{{$.user}}', retry: {if: error.status == 503}",
                &["warning '{{$ => $ is the", "warning {if => earlier"],
            ),
            ("if: $.a != input.a", &["warning $.a != => compares with the text"]),
            ("if: $.a != 'input.a'", &[]),
            ("pages: {max: 0}, result: 1", &["0} => at least 1", "1} => pages.items"]),
            ("pages: {}, poll: {until: response.body}", &["{}, => both poll and page"]),
            ("poll: {until: $.state == done}", &["$.state => does not read the answer"]),
            ("poll: {}", &["{}} => \"until\" is missing"]),
            ("succeed_if: $.ok", &["warning $.ok => does not read the answer"]),
            ("retry: {max: forever}", &["forever => or unlimited"]),
            ("retry: {max: unlimited, interval: 0}", &["unlimited => need a delay"]),
            ("type: grpc, retry: {if: response.status == 1}", &["response => for gRPC"]),
            ("type: grpc, poll: {until: response.body}", &["poll => does not belong"]),
            ("method: HEAD, input: {}", &["warning {} => a HEAD has no body"]),
            ("sensitive: $.token", &["$.token => a list of paths"]),
            ("sensitive: []", &["[] => a list of paths"]),
            ("sensitive: [$$.input]", &["[$$ => not in the result"]),
        ],
    );
}

#[test]
fn expressions_survive_the_store_and_an_export() {
    let steps = r#"{name: s, if: true, url: "http://h/{{+input.a}}/${B:-{{}", pages: , result_path: null,
        query: {a: 1.10, b: '{job="{{ input.a }}"}', c: ["{{ {'k': '$${'} }}", null], d: '"quoted"'}},
        {name: t, type: pass, input: "[x] {{ 1 // }} y", output: '{"a": "{{ 1 }}"}', sensitive: [$.a]}"#;
    survives(&state(&with_steps(steps))).unwrap();
}
