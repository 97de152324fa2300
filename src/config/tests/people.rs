//! Parameters, gates, titles, labels, accounts, and sources that vouch for their users.

use super::{check, with_steps};

#[test]
fn parameters() {
    check(
        |params| format!("workflows: {{w: {{params: [{params}], steps: [{{name: a, type: pass}}]}}}}"),
        &[
            ("{name: a, default: 1.10, enum: [1.10, no], min: 2, pattern: '[0-9no.]+'}", &[]),
            (
                "{name: a}, {name: a, type: number}",
                &["a, type => the parameter name \"a\" is used twice; it is also at"],
            ),
            ("{name: a, type: integer, default: 1.5}", &["1.5 => must be of type integer"]),
            ("{name: a, enum: [x, y], default: z}", &["z => must be one of"]),
            ("{name: a, enum: [x, yy], max: 1}", &["[x => at most 1"]),
            ("{name: a, type: number, min: 2, max: 1}", &["1} => nothing would fit"]),
            ("{name: a, type: number, pattern: x}", &["pattern => does not apply"]),
            ("{name: a, type: boolean, min: 1}", &["min => does not apply"]),
            ("{name: a, pattern: 'a)(b'}", &["'a) => not a regular expression"]),
        ],
    );
}

#[test]
fn gates() {
    check(
        |fields| with_steps(&format!("{{name: a, type: pass, {fields}}}")),
        &[
            ("approval: {}, approval_timeout: 1h", &[]),
            ("approval: {exclude: 'github:{{ input.login }}'}, requires_approval: true", &[]),
            ("approval: {}, requires_approval: false", &["false => a gate whatever this says"]),
            ("approval: {count: 0}", &["0 => from 1 to 100"]),
            ("approval: {exclude: ['github:input.login']}", &["['github => write {{ input.login }}"]),
            ("approval: {exclude: ['github:']}", &["['github => is not a subject"]),
            ("approval: {message: '{{ steps.nope }}'}", &["nope => nope"]),
            ("approval: {fields: [{name: n, type: integer, default: x}]}", &["x} => must be of type integer"]),
        ],
    );
}

#[test]
fn a_title_and_labels_have_only_what_there_is_before_the_run() {
    check(
        |fields| format!("workflows: {{w: {{{fields}, steps: [{{name: a, type: pass}}]}}}}"),
        &[
            ("title: '{{ input.a }} {{ event.type }}', labels: {a: 1, b: '{{$.b}}'}", &[]),
            ("title: '{{ steps.a }}'", &["steps => steps"]),
            ("labels: {a: '{{ run.id }}'}", &["run.id => before a run starts"]),
        ],
    );
}

#[test]
fn accounts_and_vouching() {
    check(
        str::to_owned,
        &[
            ("principals: {a: {type: user, accounts: {github: '@a'}}}", &["'@a' => with no @"]),
            (
                "principals: {a: {type: user, accounts: {github: Ab}}, b: {type: user, accounts: {github: aB}}}",
                &["{github: aB => github:ab"],
            ),
            ("principals: {a: {type: user, accounts: {github: ab}}, b: {type: user, accounts: {slack: ab}}}", &[]),
            (
                "sources: {s: {type: webhook, verify: github, secret: '${S}', vouches_for_users: true}}",
                &["vouches_for_users => only a source with verify: slack"],
            ),
            (
                "sources: {s: {type: webhook, verify: slack, secret: '${S:-known}', vouches_for_users: true}}",
                &["'${S => "],
            ),
        ],
    );
}
