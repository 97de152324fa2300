//! What sources make of requests, and which events start, wake and cancel runs.

use super::{check, with_steps};

const STEPS: &str = "steps: [{name: s, type: pass}]";
const SOURCES: &str = "sources: {app: {type: event, headers: X-Team}}";

#[test]
fn sources() {
    check(
        |fields| format!("sources: {{app: {{type: webhook, secret: '${{S}}', {fields}}}}}"),
        &[
            ("verify: token, header: X-Key, headers: [X-Team, Idempotency-Key], split: input.alerts", &[]),
            ("verify: token, algorithm: sha1", &["algorithm => verify: token takes no algorithm"]),
            ("verify: github, header: X-Key", &["header => that is for hmac and token"]),
            ("verify: hmac, algorithm: md5", &["md5 => sha256"]),
            ("verify: hmac, header: 'X Key'", &["'X Key' => not a header's name"]),
            ("verify: hmac, header: X-Proof, headers: x-proof", &["x-proof => may hold a credential"]),
            ("verify: hmac, headers: [Cookie, X_Api_Key]", &["Cookie => a credential", "X_Api_Key => a credential"]),
            ("verify: hmac, split: '{{ steps.a }}'", &["steps => before a run starts"]),
        ],
    );
}

#[test]
fn which_runs_start() {
    check(
        |fields| format!("{SOURCES}\nworkflows: {{w: {{{STEPS}, source: app, {fields}}}}}"),
        &[
            ("dedupe: {window: 1h}, concurrency: {when_busy: skip}", &[]),
            ("dedupe: {window: 1h}, debounce: {period: 1s}", &["warning {period => only the first event"]),
            ("dedupe: {key: fingerprint, window: 1h}", &["warning fingerprint => {{ input.fingerprint }}"]),
            ("dedupe: {key: '{{ input.id }}'}", &["{key => \"window\" is missing"]),
            ("dedupe: {key: input.id, window: 1h}", &["input.id => write \"{{input.id}}\""]),
            ("dedupe: {key: '{{ event.id }}', window: 0}", &["event.id => ", "0 => has no effect"]),
            ("debounce: {period: 1m, max_wait: 1s}", &["warning 1s => shorter than period"]),
            ("concurrency: {key: input.id}", &["warning input.id => the same text for every run"]),
            ("concurrency: {key: input.id, when_busy: skip}", &["input.id => the same text for every run"]),
            ("concurrency: {when_busy: cancel}", &["cancel => cancel_running"]),
            ("filter: incoming.id == 1", &["incoming => here the event's payload is input"]),
            ("filter: \"event.headers['x-team'] == event.query.team\"", &[]),
            ("filter: \"event.headers['x-other'] == 'a'\"", &["warning w: => does not keep the header x-other"]),
            ("reply: {at: '{{ run.url }}', of: '{{ [input, event.id] }}'}", &[]),
            ("reply: '{{ steps.s }}'", &["steps => before a run starts"]),
        ],
    );
}

#[test]
fn rules() {
    let both = [
        ("source: app, events: 'a.*', match: incoming.id == input.id && incoming.n > input.n", &[][..]),
        ("source: app, match: incoming.is_done", &[]),
        ("source: apps", &["apps => did you mean \"app\"?"]),
        ("source: app, events: 'a*'", &["'a*' => not an event pattern"]),
        ("source: app, match: $.id == 1", &["$.id => write the match in CEL"]),
        ("source: app, match: input.id == 1", &["warning input.id => does not read the event"]),
        (
            "source: app, match: incoming.a == 1 && event.type == 'a'",
            &["warning incoming.a => choose types with events"],
        ),
        ("source: app, match: incoming.n > input.n", &["warning incoming.n => has no key"]),
        ("source: app, match: incoming.a == input.a || incoming.b", &["warning incoming.a => has no key"]),
    ];
    check(|rule| format!("{SOURCES}\nworkflows: {{w: {{steps: [{{name: s, type: await, {rule}}}]}}}}"), &both);
    check(
        |steps| format!("{SOURCES}\n{}", with_steps(steps)),
        &[("{name: s, type: await, source: app, timeout: 0}", &["0 => no limit"])],
    );
    let cancel_on = |rule: &str| format!("{SOURCES}\nworkflows: {{w: {{{STEPS}, cancel_on: [{{{rule}}}]}}}}");
    check(cancel_on, &both);
    check(
        cancel_on,
        &[("source: app, match: incoming.id == steps.s.id", &["steps => a queued run has only its input"])],
    );
}

#[test]
fn of_two_replies_to_one_event_the_second_draws_a_warning() {
    check(
        |events| {
            let workflow = |events: &str| format!("{{{STEPS}, source: app, reply: hello, events: {events}}}");
            format!("{SOURCES}\nworkflows: {{b: {}, a: {}}}", workflow(events), workflow("'order.*'"))
        },
        &[("order.paid", &["warning b: => starts default/a too"]), ("'*'", &["warning b: => too"]), ("refund", &[])],
    );
}
