use super::{check, with_steps};

#[test]
fn a_step_has_the_fields_of_its_type() {
    check(
        with_steps,
        &[
            ("{name: s}", &["s} => needs \"url\"; add it, or give the step another type"]),
            ("{name: s, ulr: 'http://h'}", &["ulr => did you mean \"url\"?"]),
            ("{type: pass}", &["{type => \"name\" is missing"]),
            ("{nmae: s, type: pass}", &["nmae => did you mean \"name\"?"]),
            ("{name: s, type: choise}", &["choise => did you mean \"choice\"?"]),
            ("{name: s, type: pass, customer: 1}", &["customer => under input or headers"]),
            (
                "{name: s, type: pass, url: 'http://h'}",
                &["url => does not belong to a step of type pass; it is for http"],
            ),
            ("{name: s, type: fail, end: true}", &["end => does not belong"]),
            ("{name: s, type: wait, seconds: 1, input: {}}", &["input => does not belong"]),
            (
                "{name: s, type: workflow, workflow: w, retry: {}, timeout: 1}",
                &["retry => belong", "timeout => belong"],
            ),
            ("{name: s, type: grpc, url: 'http://h', method: GET}", &["method => does not belong"]),
            ("{name: s, type: map}", &["s, => one of \"items\" and", "s, => one of \"url\" and"]),
            ("{name: s, type: wait}", &["s, => exactly one of"]),
            ("{name: s, type: wait, seconds: 1, timestamp_path: $.t}", &["s, => exactly one of"]),
            ("{name: s, type: choice, choices: []}", &["[] => cannot be empty"]),
            ("{name: s, type: parallel, branches: [{name: b}]}", &["b} => one of \"url\" and \"steps\""]),
            ("{name: s, type: callback, input: {}}", &["warning {} => no effect without a url"]),
            ("charge", &["charge => a mapping is expected here"]),
        ],
    );
}

#[test]
fn each_value_is_checked() {
    check(
        |fields| with_steps(&format!("{{name: s, url: 'http://h', {fields}}}")),
        &[
            ("method: post", &[]),
            ("method: PSOT", &["PSOT => did you mean \"POST\"?"]),
            ("timeout: 5 minutes", &["5 minutes => 250ms, 30s"]),
            ("timeout: 0", &["0 => would fail every attempt"]),
            ("end: yes", &["yes => true or false is expected here"]),
            ("end: ~", &["end => give a value, or remove the key"]),
            ("end: true, goto: s", &["s} => remove goto or end"]),
            ("retry: 3", &["3 => a mapping is expected here"]),
            ("retry: {max: 0}", &["0 => write 1 for no retry"]),
            ("retry: {max: -1, intervall: 1}", &["-1 => a whole number", "intervall => did you mean \"interval\"?"]),
            ("retry: {errors: 5xx}", &["5xx => put it in [ ]"]),
            ("retry: {errors: [200, timout]}", &["200 => from 300 to 599", "timout => did you mean \"timeout\"?"]),
            ("catch: {goto: s}", &["{goto => start each item with a dash"]),
            ("approval_timeout: 1h", &["1h => add requires_approval: true"]),
            ("result_path: payment", &["payment => as in $.payment"]),
            ("result_path: '$.a[*]'", &["'$.a => not one place"]),
            ("result_path: $$.input", &["$$ => not one place"]),
            ("headers: [a]", &["[a] => with no dash"]),
            ("headers: {a b: 1}", &["a b => not a valid header name"]),
            ("headers: {A: 1, a: 2}", &["a: 2 => repeated"]),
            ("headers: {A: \"1\\n2\"}", &["\"1 => line break"]),
            ("headers: {Content-Length: 1}", &["Content => sets Content-Length itself"]),
            ("sign: '{{$.key}}'", &["'{{ => cannot hold a placeholder"]),
        ],
    );
}

#[test]
fn a_fault_in_a_template_or_condition_is_shown_where_it_is() {
    check(
        with_steps,
        &[
            (
                "{name: s, type: pass, input: {a: ['{{a}}'], b: '{{$.b}'}}",
                &["a}} => payload.a", "'{{$.b} => not closed"],
            ),
            (
                "{name: s, type: pass, input: {a: {{$.a}} }}",
                &["{{$.a}} => put quotes around a value that starts with {{"],
            ),
            ("{name: s, url: {{$.a}} }", &["{{$.a}} => put quotes"]),
            ("{name: s, url: 'http://{{$.a}}/'}", &["'http => could choose where the request goes"]),
            ("{name: s, type: pass, output: $.a}", &["$.a => this is plain text; write \"{{$.a}}\""]),
            ("{name: s, url: 'http://h', input: Hello}", &["Hello => plain words need encoding: text"]),
            ("{name: s, url: 'http://h', input: Hello, encoding: text}", &[]),
            ("{name: s, url: 'http://h/{{$$.index}}'}", &["$$.index => only in a map's request"]),
            (
                "{name: s, type: pass, input: ['{{$$.callbacks.wiat.url}}']}, {name: wait, type: callback}",
                &["$$.callbacks => no callback step \"wiat\"; did you mean \"wait\"?"],
            ),
            ("{name: s, type: choice, choices: [{condition: $.a = 1, goto: s}]}", &["$.a = 1 => did you mean \"==\"?"]),
            ("{name: s, type: choice, choices: [{when: {all: [$.a, b]}, goto: s}]}", &["b] => payload.b"]),
            ("{name: s, type: choice, choices: [{when: $.a, condition: $.b, goto: s}]}", &["{when => given twice"]),
            ("{name: s, type: grpc, url: 'http://h', rpc: a.B/C}", &["a.B/C => rpc needs proto"]),
            ("{name: s, type: grpc, url: 'http://h', proto: a.proto}", &["a.proto => proto needs rpc"]),
            ("{name: s, type: grpc, url: 'http://h', rpc: a.B/C, proto: a.proto}", &["a.proto => a.proto"]),
        ],
    );
}

#[test]
fn steps_must_connect() {
    check(
        with_steps,
        &[
            (
                "{name: a, type: pass}, {name: a, type: pass}",
                &["a, type: pass}] => used twice; it is also at a.yaml:3:20"],
            ),
            (
                "{name: a, type: pass, catch: [{goto: handle_error}]}, {name: handle-error, type: pass}",
                &["handle_error => there is no step \"handle_error\"; did you mean \"handle-error\"?"],
            ),
            (
                "{name: s, type: choice, choices: [{when: $.a, goto: one}], default: two}",
                &["one => no step", "two => no step"],
            ),
            ("{name: a, type: pass, end: true}, {name: b, type: pass}", &["warning b, => unreachable"]),
            ("{name: a, type: fail}, {name: b, type: pass}", &["warning b, => unreachable"]),
            ("{name: a, type: fail, on_failure: continue}, {name: b, type: pass, goto: a}", &[]),
            (
                "{name: a, type: workflow, workflow: ww}",
                &["ww => no workflow \"default/ww\"; did you mean \"default/w\"?"],
            ),
            (
                "{name: s, type: parallel, branches: [{name: b, url: 'http://h'}, {name: b, url: 'http://i'}]}",
                &["b, url: 'http://i' => the branch name \"b\" is used twice"],
            ),
        ],
    );
}

#[test]
fn one_pass_reports_every_error_and_nothing_that_only_follows_from_one() {
    let steps =
        "{name: a, url: nowhere, timeout: soon, retyr: {}, goto: b}, {name: b, type: wait, seconds: x, goto: zzz}";
    let expected = ["nowhere => URL", "soon => duration", "retyr => \"retry\"", "x, => duration", "zzz => no step"];
    check(with_steps, &[(steps, &expected)]);
}

#[test]
fn what_would_silently_do_nothing_is_reported() {
    check(
        with_steps,
        &[
            ("{name: a, url: 'http://h', method: GET, input: {q: 1}}", &["warning {q: 1} => input is not sent"]),
            ("{name: a, url: 'http://h', method: GET, input: null}", &[]),
            ("{name: a, type: callback, url: 'http://h', method: GET}", &["warning GET => no body for the callback's"]),
            (
                "{name: a, type: parallel, branches: [{name: b, url: 'http://h', method: GET, input: [1]}]}",
                &["warning [1] => input is not sent"],
            ),
            (
                "{name: a, type: parallel, input: [1], branches: [{name: b, url: 'http://h', method: GET}]}",
                &["warning [1] => input is not sent"],
            ),
            (
                "{name: a, type: choice, choices: [{when: '$.a[*] == 1', goto: a}]}",
                &["$.a[*] == 1' => whatever the data"],
            ),
        ],
    );
    check(
        |fields| format!("sources: {{s: {{type: event}}}}\nhandlers: {{h: {{source: s, url: 'http://h', {fields}}}}}"),
        &[
            ("filter: {any: [$.a, $..b > 1]}", &["$..b => whatever the data"]),
            ("method: GET, transform: [1]", &["warning [1] => transform is not sent"]),
        ],
    );
}

#[test]
fn a_sensitive_result_is_followed_to_a_call_that_would_take_it_to_another_host() {
    let warned: &[&str] = &["warning b, => the sensitive result of a"];
    check(
        |steps| {
            with_steps(&format!("{{name: a, url: 'http://vault', sensitive: true, result_path: $.login}}, {steps}"))
        },
        &[
            ("{name: b, url: 'http://other'}", warned),
            ("{name: b, url: 'http://vault:81'}", warned),
            ("{name: b, type: callback, url: 'http://other'}", warned),
            ("{name: x, url: 'http://vault', result_path: $.x}, {name: b, url: 'http://other'}", warned),
            ("{name: x, type: pass, input: ['{{$.login.token}}']}, {name: b, url: 'http://other'}", warned),
            ("{name: x, url: 'http://vault', catch: [{goto: b}], end: true}, {name: b, url: 'http://other'}", warned),
            ("{name: b, url: 'http://vault/again'}", &[]),
            ("{name: b, url: 'http://other', input: '{{$}}'}", &[]),
            ("{name: b, url: 'http://other', method: GET}", &[]),
            ("{name: b, url: '${SOMEWHERE}'}", &[]),
            ("{name: b, type: map, items_path: $.lines, url: 'http://other'}", &[]),
            ("{name: x, url: 'http://vault'}, {name: b, url: 'http://other'}", &[]),
            ("{name: x, type: pass, input: ['{{$.id}}']}, {name: b, url: 'http://other'}", &[]),
        ],
    );
}
